"""The implementation's requests, from the audit log of a node-cluster.

The log leaves out the cluster's own parts and the benchmark. Reading it costs the API server nothing.
"""

import json
import os
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from kube import NAMESPACES, Ref, Resource
from support.objects import Object

READS = ("get", "list")
POLL_SECONDS = 0.05


class Request(NamedTuple):
    verb: str
    target: Ref
    subresource: str
    # A dry run asks what the server would make of an object, and stores nothing.
    is_dry_run: bool
    succeeded: bool
    # In seconds since 1970.
    answered_at: float

    @property
    def is_read(self) -> bool:
        return self.verb in READS or self.is_dry_run

    @property
    def is_write(self) -> bool:
        return not self.is_read and self.verb != "watch"

    @property
    def title(self) -> str:
        title = f"{self.verb} {self.target.resource.plural}/{self.subresource}".rstrip("/")
        return f"{title} (dry run)" if self.is_dry_run else title


def epoch_seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()


def is_work(target: dict[str, str]) -> bool:
    """Whether a request is for a resource, and no part of an election or of a delegated check."""
    resource = target.get("resource")
    if resource == "events" and target.get("name", "").startswith("olm-controller-manager."):
        return False
    return resource not in (None, "leases", "subjectaccessreviews", "tokenreviews")


def request_of(event: Object) -> Request:
    target = event["objectRef"]
    api_version = f"{target.get('apiGroup', '')}/{target.get('apiVersion', '')}".lstrip("/")
    resource = Resource(api_version, target["resource"])
    # The log puts a Namespace inside itself.
    namespace = "" if resource == NAMESPACES else target.get("namespace", "")

    return Request(
        verb=event["verb"],
        target=resource.named(target.get("name", ""), namespace),
        subresource=target.get("subresource", ""),
        is_dry_run="dryRun=" in event["requestURI"],
        succeeded=event.get("responseStatus", {}).get("code", 500) < 300,
        answered_at=epoch_seconds(event["stageTimestamp"]),
    )


class Cursor:
    """A place in the log, which is at first its present end."""

    def __init__(self) -> None:
        self._log = Path(os.environ["CLUSTER_DIR"], "log/audit.log")
        self._offset = self._log.stat().st_size

    def advance(self) -> list[Request]:
        """Moves to the end of the log, and returns the requests on the way that are work."""
        requests = []
        with self._log.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                # The last line may still be being written.
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)

                # So may the line have been in which this cursor began.
                if not line.startswith(b'{"kind":"Event"'):
                    continue

                event = json.loads(line)
                if is_work(event.get("objectRef", {})):
                    requests.append(request_of(event))
        return requests

    def follow(self, seconds: float) -> Iterator[Request]:
        """Each request as it is answered, for so many seconds."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            yield from self.advance()
            time.sleep(POLL_SECONDS)
