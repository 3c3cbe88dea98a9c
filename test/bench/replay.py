"""A plain client that writes recorded changes as fast as the cluster takes them.

Each object takes one write, and one more for its status. Bodies are serialized beforehand, writes run in parallel,
and the server answers with metadata only. A write waits only for what the cluster itself needs first.
"""

import json
import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from kube import (
    CRDS,
    DEPLOYMENTS,
    METADATA_ONLY,
    NAMESPACES,
    SECRETS,
    SERVICE_ACCOUNTS,
    Api,
    Ref,
    Resource,
    is_rolled_out,
)
from recording import FIRST_TENANT, Action, Change, tenant_name
from support.objects import Object

CONNECTIONS = 16
# Stands in a status's body until the object has been created.
RESOURCE_VERSION = b"RESOURCE-VERSION"


class Write(NamedTuple):
    method: str
    ref: Ref
    body: bytes | None
    # The objects that have to be written first, if they are in the same batch.
    after: list[Ref]
    # The uids, in the recorded cluster, of the object and of its owners.
    uid: str
    owners: list[str]


class Batch(NamedTuple):
    """Writes in an order in which each follows those that it waits for."""

    objects: list[Write]
    statuses: list[Write]
    # What its new CRDs define.
    resources: list[Resource]


def owner_uids(change: Change) -> list[str]:
    return [owner["uid"] for owner in change.content.get("metadata", {}).get("ownerReferences", [])]


def object_writes(changes: list[Change]) -> list[Write]:
    methods = {Action.CREATE: "POST", Action.UPDATE: "PATCH", Action.DELETE: "DELETE"}
    refs_by_uid = {change.uid: change.ref for change in changes if change.action != Action.DELETE}

    needed_by_pods = defaultdict(list)
    for change in changes:
        if change.ref.resource in (SERVICE_ACCOUNTS, SECRETS) and change.action == Action.CREATE:
            needed_by_pods[change.ref.namespace].append(change.ref)

    writes = []
    for change in changes:
        if not change.content and change.action != Action.DELETE:
            continue

        owners = owner_uids(change)
        after = [refs_by_uid[uid] for uid in owners if uid in refs_by_uid]
        if change.ref.resource == DEPLOYMENTS:
            after += needed_by_pods[change.ref.namespace]

        body = json.dumps(change.content).encode() if change.content else None
        writes.append(Write(methods[change.action], change.ref, body, after, change.uid, owners))
    return writes


def status_write(change: Change) -> Write:
    if change.action != Action.CREATE:
        return Write("PATCH", change.ref, json.dumps({"status": change.status}).encode(), [], change.uid, [])

    # This costs the server less than a patch, for which it has to encode and decode the whole object.
    body = {
        "apiVersion": change.content["apiVersion"],
        "kind": change.content["kind"],
        "metadata": {"name": change.ref.name, "resourceVersion": RESOURCE_VERSION.decode()},
        "status": change.status,
    }
    return Write("PUT", change.ref, json.dumps(body).encode(), [], change.uid, [])


def for_all_tenants(writes: list[Write], tenants: int) -> list[Write]:
    """Repeats the first tenant's writes for the others. They share their bodies, which name no namespace."""
    templates = [write for write in writes if write.ref.namespace == FIRST_TENANT]
    repeated = [
        write._replace(ref=write.ref._replace(namespace=tenant_name(index)))
        for index in range(1, tenants)
        for write in templates
    ]
    return writes + repeated


def prerequisites(write: Write) -> list[Ref]:
    return [NAMESPACES.named(write.ref.namespace), *write.after]


def in_order(writes: list[Write]) -> list[Write]:
    """Deployments and what they need come early, so that their pods start while the rest is written.

    Only Namespaces come before them, because the server holds a write back if it has not yet seen its namespace.
    """
    ranks = {NAMESPACES: 0, DEPLOYMENTS: 1}
    unplaced = {write.ref: write for write in writes}
    ordered = []

    def place(ref: Ref) -> None:
        if write := unplaced.pop(ref, None):
            for prerequisite in prerequisites(write):
                place(prerequisite)
            ordered.append(write)

    for write in sorted(writes, key=lambda write: ranks.get(write.ref.resource, len(ranks))):
        place(write.ref)
    return ordered


def defined_resource(crd: Object) -> Resource:
    spec = crd["spec"]
    version = next(version["name"] for version in spec["versions"] if version["served"])
    return Resource(f"{spec['group']}/{version}", spec["names"]["plural"])


def prepare(changes: list[Change], tenants: int) -> Batch:
    objects = for_all_tenants(object_writes(changes), tenants)
    statuses = for_all_tenants([status_write(change) for change in changes if change.status], tenants)
    crds = [change.content for change in changes if change.ref.resource == CRDS and change.action == Action.CREATE]
    return Batch(in_order(objects), statuses, [defined_resource(crd) for crd in crds])


class Replayer:
    def __init__(self, api: Api) -> None:
        self.writes = 0
        self._api = api
        self._pool = ThreadPoolExecutor(CONNECTIONS)
        # From uids in the recorded cluster to those in this one.
        self._uids: dict[str, str] = {}

    def run(self, batch: Batch) -> None:
        """Returns once everything is written, its CRDs are served, and the pods of its Deployments are available."""
        deployments = [write.ref for write in batch.objects if write.ref.resource == DEPLOYMENTS and write.body]

        # The pool starts tasks in order, so a task only ever waits for one that has started.
        written: dict[Ref, Future[Object]] = {}
        for write in batch.objects:
            earlier = [written[ref] for ref in prerequisites(write) if ref in written]
            written[write.ref] = self._pool.submit(self._write_object, write, earlier)
            # A pod's start is the longest way, so no other write may delay the Deployments.
            if deployments and write.ref == deployments[-1]:
                written[write.ref].result()

        statuses = [self._pool.submit(self._write_status, write, written.get(write.ref)) for write in batch.statuses]

        for object_written in written.values():
            object_written.result()
        for status_written in statuses:
            status_written.result()
        self.writes += len(written) + len(statuses)

        if deployments:
            self._wait_rolled_out({ref: written[ref].result()["generation"] for ref in deployments})
        for resource in batch.resources:
            self._wait_served(resource)

    def _write_object(self, write: Write, earlier: list[Future[Object]]) -> Object:
        """Returns the object's new metadata."""
        for future in earlier:
            future.result()

        if write.body is None:
            # The garbage collector may have been quicker.
            self._api.request(write.method, write.ref.path, None, {}, allowed=(404,))
            return {}

        body = write.body
        for owner in write.owners:
            body = body.replace(owner.encode(), self._uids[owner].encode())

        path = write.ref.collection if write.method == "POST" else write.ref.path
        answer = self._api.request(write.method, path, body, METADATA_ONLY, allowed=(409,))
        if answer.code == 409:
            # The object came with the cluster or with the implementation's manifests, before the recording began.
            answer = self._api.request("PATCH", write.ref.path, body, METADATA_ONLY)

        metadata: Object = answer.parse()["metadata"]
        self._uids[write.uid] = metadata["uid"]
        return {key: metadata.get(key) for key in ("resourceVersion", "generation")}

    def _write_status(self, write: Write, written: Future[Object] | None) -> None:
        body = write.body
        if written and body:
            body = body.replace(RESOURCE_VERSION, written.result()["resourceVersion"].encode())
        self._api.request(write.method, f"{write.ref.path}/status", body, METADATA_ONLY)

    def _wait_served(self, resource: Resource) -> None:
        """Asks discovery, as reading a CRD of a megabyte for its conditions would be a cost of its own."""
        deadline = time.monotonic() + self._api.patience_seconds
        while time.monotonic() < deadline:
            served = self._api.send("GET", f"/apis/{resource.api_version}", allowed=(404, 503))
            if any(entry["name"] == resource.plural for entry in served.get("resources", [])):
                return
            time.sleep(0.02)
        raise SystemExit(f"{resource.path()} is not served")

    def _wait_rolled_out(self, generations: dict[Ref, int]) -> None:
        def is_done(deployment: Object) -> bool:
            metadata = deployment["metadata"]
            generation = generations.get(DEPLOYMENTS.named(metadata["name"], metadata["namespace"]))
            return generation is not None and metadata["generation"] >= generation and is_rolled_out(deployment)

        namespaces = {ref.namespace for ref in generations}
        namespace = namespaces.pop() if len(namespaces) == 1 else ""
        self._api.wait(DEPLOYMENTS.path(namespace), is_done, len(generations))
