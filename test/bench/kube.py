"""The API server of a node-cluster, and a stand-in for its node."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from http.client import HTTPSConnection
from typing import Any

from support.connections import connect_to_api_server, json_headers
from support.objects import Object, manifest

# The scheduler that a pod asks for if it is only to be reported as running.
SIMULATED = "simulated"
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
# The server may have closed a connection that was idle for longer.
MAX_IDLE_SECONDS = 30


class Api:
    """The API server of $KUBECONFIG. Each thread keeps a connection, so that no handshake is measured."""

    def __init__(self) -> None:
        self._thread = threading.local()

    def send(self, method: str, path: str, body: Object | None = None, allowed: tuple[int, ...] = ()) -> Object:
        """The answer to a request. An error ends the benchmark, unless its status is allowed."""
        connection = self._connection()
        connection.request(method, path, json.dumps(body) if body else None, json_headers(method))
        response = connection.getresponse()
        text = response.read()
        if response.status >= 300 and response.status not in allowed:
            raise SystemExit(f"{method} {path}: {response.status} {text.decode()}")

        answer: Object = json.loads(text)
        return answer

    def create(self, path: str, api_version: str, kind: str, name: str, **fields: Any) -> None:
        self.send("POST", path, manifest(api_version, kind, name, **fields))

    def watch(self, path: str, query: str = "", metadata_only: bool = False, seconds: int = 3000) -> Iterator[Object]:
        """Each object as it is now, and after each change. Some may come twice."""
        headers = {"Accept": METADATA_ONLY} if metadata_only else {}
        deadline = time.monotonic() + seconds

        while (seconds_left := int(deadline - time.monotonic())) > 0:
            url = f"{path}?watch=1&resourceVersion=0&timeoutSeconds={seconds_left}&{query}"
            with closing(connect_to_api_server()) as connection:
                connection.request("GET", url, headers=headers)
                for line in connection.getresponse():
                    event = json.loads(line)
                    if event.get("type") in ("ADDED", "MODIFIED"):
                        yield event["object"]

    def wait(
        self, path: str, done: Callable[[Object], object], count: int = 1, query: str = "", metadata_only: bool = False
    ) -> None:
        """Watches until `count` distinct objects have satisfied `done`."""
        uids: set[str] = set()
        for changed in self.watch(path, query, metadata_only):
            if done(changed):
                uids.add(changed["metadata"]["uid"])
                if len(uids) >= count:
                    return
        raise SystemExit(f"timed out with {len(uids)} of {count} at {path}")

    def _connection(self) -> HTTPSConnection:
        now = time.monotonic()
        last_used = getattr(self._thread, "last_used", None)
        if last_used is None or now - last_used > MAX_IDLE_SECONDS:
            self._thread.connection = connect_to_api_server()
        self._thread.last_used = now

        connection: HTTPSConnection = self._thread.connection
        return connection


def simulate_node(api: Api) -> None:
    """Reports each pod that asks for the scheduler SIMULATED as ready. No kubelet hears of it."""
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    query = f"fieldSelector=spec.schedulerName={SIMULATED},status.phase=Pending"
    for pod in api.watch("/api/v1/pods", query, metadata_only=True, seconds=86400):
        path = "/api/v1/namespaces/{namespace}/pods/{name}/status".format(**pod["metadata"])
        api.send("PATCH", path, {"status": status}, allowed=(404,))
