"""Records the objects that each scenario leaves, so that olm-floor can write the same ones.

The audit log says which objects the implementation wrote, and they are read once the clock has stopped. However often
an object was written, only its last state is kept. A recording is a file with one `Step` on each line.
"""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from audit import Cursor, Request
from kube import SERVICES, Api, Ref, Resource
from support.objects import Object

TENANT_PREFIX = "tenant"
# All tenants' namespaces hold the same objects, so only this one's are recorded.
FIRST_TENANT = f"{TENANT_PREFIX}0"
AUTHORED_METADATA = ("name", "labels", "annotations", "ownerReferences", "finalizers")
DEPLOYMENT_REVISION = "deployment.kubernetes.io/revision"


class Action(str, Enum):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"


class Change(NamedTuple):
    """What has to be written of one object. An empty `content` or `status` needs no write."""

    action: Action
    ref: Ref
    # The object's uid in the recorded cluster, by which the objects that it owns refer to it.
    uid: str
    content: Object
    status: Object


class Step(NamedTuple):
    # The steps between the scenarios have no name. They bring the cluster into the state that the next one found.
    scenario: str | None
    # The changes of each part that began only when the part before it had ended.
    samples: list[list[Change]]
    tenants: int
    # For how long the last leader's Lease forbade any write.
    lease_seconds: float


@dataclass
class Written:
    """The objects that were written in one sample, and those of them whose status was."""

    objects: set[Ref] = field(default_factory=set)
    statuses: set[Ref] = field(default_factory=set)


def tenant_name(index: int) -> str:
    return f"{TENANT_PREFIX}{index}"


def is_recorded(request: Request) -> bool:
    target = request.target
    if not (request.is_write and request.succeeded) or request.subresource not in ("", "status"):
        return False
    if target.resource.plural == "events" or target.resource.plural.endswith("reviews"):
        return False
    return target.namespace == FIRST_TENANT or not target.namespace.startswith(TENANT_PREFIX)


def authored_content(ref: Ref, found: Object, recorded_uids: set[str]) -> Object:
    """An object without its status, its namespace, and what the cluster fills in."""
    content = {key: value for key, value in found.items() if key != "status"}
    content["metadata"] = {key: value for key, value in found["metadata"].items() if key in AUTHORED_METADATA}
    content["metadata"].get("annotations", {}).pop(DEPLOYMENT_REVISION, None)

    # An owner that is older than the recording has a uid in the other cluster that the replay never learns.
    if owners := content["metadata"].get("ownerReferences"):
        content["metadata"]["ownerReferences"] = [owner for owner in owners if owner["uid"] in recorded_uids]

    if "aggregationRule" in content:
        content.pop("rules", None)
    if ref.resource == SERVICES and content["spec"].get("clusterIP") != "None":
        content["spec"].pop("clusterIP", None)
        content["spec"].pop("clusterIPs", None)
    return content


def update_between(old: Change, new: Change) -> Change:
    """Takes the creation of an object in two states, and keeps the parts in which the later one differs."""
    content = {key: value for key, value in new.content.items() if value != old.content.get(key)}
    status = {} if new.status == old.status else new.status
    return new._replace(action=Action.UPDATE, content=content, status=status)


class Recorder:
    """Without a file, it reads no objects."""

    def __init__(self, api: Api, file: Path | None) -> None:
        self.tenants = 0
        self._api = api
        self._file = file
        self._cursor = Cursor()
        self._samples = [Written()]
        self._recorded: dict[Ref, Change] = {}
        if file:
            file.write_text("")

    def note(self, ref: Ref) -> None:
        """Adds an object that the benchmark itself has written."""
        self._samples[-1].objects.add(ref)

    def end_sample(self) -> None:
        written = self._samples[-1]
        for request in filter(is_recorded, self._cursor.advance()):
            if not request.target.name and self._file:
                raise SystemExit(f"cannot record a request that names no object: {request.title}")

            written.objects.add(request.target)
            if request.subresource:
                written.statuses.add(request.target)

        self._samples.append(Written())

    def save(self, scenario: str | None, lease_seconds: float = 0) -> None:
        """Ends the last sample, and adds a step with all samples since the last step."""
        self.end_sample()
        *samples, unused = self._samples
        self._samples = [unused]
        if not self._file:
            return

        with_status = {ref for written in samples for ref in written.statuses}
        changes = [self._changes(written, with_status) for written in samples]
        with self._file.open("a") as file:
            print(json.dumps(Step(scenario, changes, self.tenants, lease_seconds)), file=file)

    def _changes(self, written: Written, with_status: set[Ref]) -> list[Change]:
        refs = sorted(written.objects)
        with ThreadPoolExecutor(4) as pool:
            objects = list(pool.map(self._api.find, refs))

        uids = {change.uid for change in self._recorded.values()}
        uids |= {found["metadata"]["uid"] for found in objects if found}

        changes = []
        for ref, found in zip(refs, objects, strict=True):
            old = self._recorded.pop(ref, None)
            if found is None:
                if old:
                    changes.append(Change(Action.DELETE, ref, old.uid, {}, {}))
                continue

            status = found.get("status", {}) if ref in with_status else {}
            new = Change(Action.CREATE, ref, found["metadata"]["uid"], authored_content(ref, found, uids), status)
            self._recorded[ref] = new if status or not old else new._replace(status=old.status)
            changes.append(update_between(old, self._recorded[ref]) if old else new)
        return changes


def change_of(fields: list[Any]) -> Change:
    """Takes a Change as JSON has it."""
    action, (resource, namespace, name), uid, content, status = fields
    return Change(Action(action), Resource(*resource).named(name, namespace), uid, content, status)


def read(file: Path) -> Iterator[Step]:
    with file.open() as lines:
        for line in lines:
            scenario, samples, tenants, lease_seconds = json.loads(line)
            changes = [[change_of(fields) for fields in sample] for sample in samples]
            yield Step(scenario, changes, tenants, lease_seconds)
