"""The API server of a node-cluster, and a stand-in for its node."""

import json
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

from support.connections import connect_to_api_server, json_headers
from support.objects import V1ALPHA1, Object
from wire import ANSWER_SECONDS, Answer, Connection

# The scheduler that a pod asks for if it is only to be reported as running.
SIMULATED = "simulated"
METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}
# The server may have closed a connection that was idle for longer.
MAX_IDLE_SECONDS = 75


class Resource(NamedTuple):
    api_version: str
    plural: str

    def path(self, namespace: str = "") -> str:
        root = "/api" if self.api_version == "v1" else "/apis"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}/{self.api_version}{scope}/{self.plural}"

    def named(self, name: str, namespace: str = "") -> "Ref":
        return Ref(self, namespace, name)


class Ref(NamedTuple):
    """Names an object. A cluster-scoped one has an empty namespace."""

    resource: Resource
    namespace: str
    name: str

    @property
    def collection(self) -> str:
        return self.resource.path(self.namespace)

    @property
    def path(self) -> str:
        return f"{self.collection}/{self.name}"


NAMESPACES = Resource("v1", "namespaces")
NODES = Resource("v1", "nodes")
PODS = Resource("v1", "pods")
SECRETS = Resource("v1", "secrets")
SERVICES = Resource("v1", "services")
SERVICE_ACCOUNTS = Resource("v1", "serviceaccounts")
DEPLOYMENTS = Resource("apps/v1", "deployments")
LEASES = Resource("coordination.k8s.io/v1", "leases")
CRDS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions")
CATALOG_SOURCES = Resource(V1ALPHA1, "catalogsources")
CSVS = Resource(V1ALPHA1, "clusterserviceversions")
INSTALL_PLANS = Resource(V1ALPHA1, "installplans")
SUBSCRIPTIONS = Resource(V1ALPHA1, "subscriptions")
OPERATORS = Resource("operators.coreos.com/v1", "operators")
OPERATOR_GROUPS = Resource("operators.coreos.com/v1", "operatorgroups")
CLUSTER_CATALOGS = Resource("olm.operatorframework.io/v1", "clustercatalogs")
CLUSTER_EXTENSIONS = Resource("olm.operatorframework.io/v1", "clusterextensions")


class IdleConnection(NamedTuple):
    connection: Connection
    since: float


class Api:
    """The API server of $KUBECONFIG. Connections are kept, so that no handshake is measured."""

    def __init__(self, patience_seconds: float) -> None:
        """`patience_seconds` is the longest that anything is waited for."""
        self.patience_seconds = patience_seconds
        self._idle: deque[IdleConnection] = deque()

    def open_connections(self, count: int) -> None:
        """Puts so many new connections in the place of the idle ones."""
        while self._idle:
            self._idle.pop().connection.close()

        for _ in range(count):
            self._idle.append(IdleConnection(Connection(), time.monotonic()))

    def request(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], allowed: tuple[int, ...] = ()
    ) -> Answer:
        """An error ends the benchmark, unless its status code is allowed."""
        connection = self._take_connection()
        answer = connection.exchange(method, path, json_headers(method) | headers, body or b"")
        self._idle.append(IdleConnection(connection, time.monotonic()))

        if answer.code >= 300 and answer.code not in allowed:
            raise SystemExit(f"{method} {path}: {answer.code} {answer.text.decode()}")
        return answer

    def send(self, method: str, path: str, body: Object | None = None, allowed: tuple[int, ...] = ()) -> Object:
        """An error that is allowed gives an empty object."""
        answer = self.request(method, path, json.dumps(body).encode() if body else None, {}, allowed)
        return answer.parse() if answer.code < 300 else {}

    def find(self, ref: Ref) -> Object | None:
        return self.send("GET", ref.path, allowed=(404,)) or None

    def watch(self, path: str, query: str, headers: dict[str, str], seconds: float) -> Iterator[Object]:
        """Each object as it is now, and after each change. Some may come twice."""
        deadline = time.monotonic() + seconds

        while (seconds_left := int(deadline - time.monotonic())) > 0:
            url = f"{path}?watch=1&resourceVersion=0&timeoutSeconds={seconds_left}&{query}"
            with closing(connect_to_api_server(seconds_left + ANSWER_SECONDS)) as connection:
                connection.request("GET", url, headers=headers)
                response = connection.getresponse()
                # The server answers 429 while it fills its cache of a kind.
                if response.status not in (200, 429):
                    raise SystemExit(f"GET {url}: {response.status} {response.read().decode()}")

                for line in response if response.status == 200 else ():
                    event = json.loads(line)
                    if event["type"] in ("ADDED", "MODIFIED"):
                        yield event["object"]
            time.sleep(0.1)

    def wait(self, path: str, done: Callable[[Object], object], count: int = 1, query: str = "") -> None:
        """Watches until `count` distinct objects have satisfied `done`."""
        uids: set[str] = set()
        for changed in self.watch(path, query, {}, self.patience_seconds):
            if done(changed):
                uids.add(changed["metadata"]["uid"])
                if len(uids) >= count:
                    return
        raise SystemExit(f"timed out with {len(uids)} of {count} at {path}?{query}")

    def wait_for(self, ref: Ref, done: Callable[[Object], object]) -> None:
        self.wait(ref.collection, done, query=f"fieldSelector=metadata.name={ref.name}")

    def _take_connection(self) -> Connection:
        try:
            idle = self._idle.pop()
        except IndexError:
            return Connection()

        if time.monotonic() - idle.since > MAX_IDLE_SECONDS:
            idle.connection.close()
            return Connection()
        return idle.connection


def has_condition(found: Object, condition_type: str) -> bool:
    conditions = found.get("status", {}).get("conditions", [])
    return any(condition["type"] == condition_type and condition["status"] == "True" for condition in conditions)


def is_rolled_out(deployment: Object) -> bool:
    """Whether all of a Deployment's pods are available, and none is of an older version."""
    status = deployment["status"]
    if status.get("observedGeneration") != deployment["metadata"]["generation"]:
        return False

    counts = ("replicas", "updatedReplicas", "availableReplicas")
    return all(status.get(count, 0) == deployment["spec"]["replicas"] for count in counts)


def start_simulated_node(api: Api) -> None:
    """From now on, each pod that asks for the scheduler SIMULATED is reported as ready. No kubelet hears of it."""
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    query = f"fieldSelector=spec.schedulerName={SIMULATED},status.phase=Pending"

    def report(pod: Ref) -> None:
        try:
            api.send("PATCH", f"{pod.path}/status", {"status": status}, allowed=(404,))
        except SystemExit as error:
            # It would end this thread without a word.
            print(error, file=sys.stderr)

    def report_pods() -> None:
        for pod in api.watch(PODS.path(), query, METADATA_ONLY, seconds=86400):
            ref = PODS.named(pod["metadata"]["name"], pod["metadata"]["namespace"])
            # On a busy server, one report after another would be slower than the pods come.
            threading.Thread(target=report, args=[ref], daemon=True).start()

    threading.Thread(target=report_pods, daemon=True).start()
