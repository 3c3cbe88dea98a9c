"""What the processes of a node-cluster use, from /proc and the API server's audit log."""

import json
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
# Places in /proc/PID/stat, counted from the field after the command's name.
PARENT_PID = 1
USER_TICKS = 11
SYSTEM_TICKS = 12


@dataclass
class Usage:
    """Sums over some processes. `cpu` has the seconds of each, by its id."""

    rss_mib: float = 0
    heap_mib: float = 0
    peak_mib: float = 0
    files: int = 0
    cpu: dict[str, float] = field(default_factory=dict)


class ClusterCpu(NamedTuple):
    """CPU seconds so far."""

    api_server_and_etcd: float
    machine: float


class Request(NamedTuple):
    verb: str
    resource: str


def usage(executables: list[str]) -> Usage:
    """The usage of this cluster's processes that run those executables."""
    total = Usage()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "exe").readlink().name in executables:
                add_if_in_cluster(total, process)
        except OSError:
            # The process has ended, or belongs to the kernel.
            continue

    if not total.cpu:
        raise SystemExit(f"none of {', '.join(executables)} is running")
    return total


def add_if_in_cluster(total: Usage, process: Path) -> None:
    # A command's name is in brackets, and may hold spaces.
    stat = (process / "stat").read_text().rsplit(")", 1)[1].split()

    # A process belongs to this cluster if it or its parent (a container's shim) is in the cluster's network.
    networks = (os.readlink(process / "ns/net"), os.readlink(f"/proc/{stat[PARENT_PID]}/ns/net"))
    if os.readlink("/proc/self/ns/net") not in networks:
        return

    sizes = re.findall(r"(\w+):\s+(\d+) kB", (process / "status").read_text())
    mib = {name: int(kib) / 1024 for name, kib in sizes}

    total.files += len(os.listdir(process / "fd"))
    total.cpu[process.name] = (int(stat[USER_TICKS]) + int(stat[SYSTEM_TICKS])) / TICKS_PER_SECOND
    total.rss_mib += mib.get("VmRSS", 0)
    total.heap_mib += mib.get("RssAnon", 0)
    total.peak_mib += mib.get("VmHWM", 0)


def cluster_cpu() -> ClusterCpu:
    user, nice, system, _idle, _iowait, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    machine = (user + nice + system + irq + softirq) / TICKS_PER_SECOND
    return ClusterCpu(sum(usage(["kube-apiserver", "etcd"]).cpu.values()), machine)


def audit_log() -> Path:
    return Path(os.environ["CLUSTER_DIR"], "log/audit.log")


def audit_offset() -> int:
    """The present end of the audit log."""
    return audit_log().stat().st_size


def is_work(target: dict[str, str]) -> bool:
    """Whether a request is for a resource, and no part of an election or of a delegated check."""
    resource = target.get("resource")
    if resource == "events" and target.get("name", "").startswith("olm-controller-manager."):
        return False
    return resource not in (None, "leases", "subjectaccessreviews", "tokenreviews")


def requests_since(offset: int) -> Counter[Request]:
    """Counts the requests that are work, from an offset in the audit log on."""
    requests: Counter[Request] = Counter()
    with audit_log().open() as log:
        log.seek(offset)
        for line in log:
            # The last line may still be being written.
            if not line.endswith("\n"):
                continue

            event = json.loads(line)
            target = event.get("objectRef", {})
            if is_work(target):
                requests[Request(event["verb"], target["resource"])] += 1
    return requests
