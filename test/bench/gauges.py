"""What the processes of a node-cluster use, from /proc."""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
# Places in /proc/PID/stat, counted from the field after the command's name.
PARENT_PID = 1
USER_TICKS = 11
SYSTEM_TICKS = 12
# Written to /proc/PID/clear_refs, this sets the peak of resident memory to its present size.
RESET_PEAK = "5"

CONTROL_PLANE = ["kube-apiserver", "etcd"]
# Processes are calm once they use less than this share of a core for this long.
CALM_CORES = 0.2
CALM_SECONDS = 0.5
# A large cluster may never be calm.
MAX_CALMING_SECONDS = 15


@dataclass
class Usage:
    """Sums over some processes. `cpu` has the seconds of each, by its id."""

    rss_mib: float = 0
    heap_mib: float = 0
    peak_mib: float = 0
    files: int = 0
    cpu: dict[str, float] = field(default_factory=dict)

    def cpu_since(self, earlier: "Usage") -> float:
        return sum(seconds - earlier.cpu.get(pid, 0) for pid, seconds in self.cpu.items())


class ClusterCpu(NamedTuple):
    """CPU seconds so far."""

    api_server_and_etcd: float
    machine: float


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
    return ClusterCpu(sum(usage(CONTROL_PLANE).cpu.values()), machine)


def cluster_cpu_since(earlier: ClusterCpu) -> dict[str, float]:
    """The fields of a result that say what the cluster has spent."""
    now = cluster_cpu()
    return {
        "api_cpu_s": round(now.api_server_and_etcd - earlier.api_server_and_etcd, 2),
        "machine_cpu_s": round(now.machine - earlier.machine, 2),
    }


def reset_peaks(processes: Usage) -> None:
    for pid in processes.cpu:
        # The process may have ended.
        with suppress(FileNotFoundError, ProcessLookupError):
            Path("/proc", pid, "clear_refs").write_text(RESET_PEAK)


def wait_calm(executables: list[str]) -> None:
    """Waits until the control plane and those executables have done the work that they were left with."""
    watched = [*CONTROL_PLANE, *executables]
    deadline = time.monotonic() + MAX_CALMING_SECONDS

    while time.monotonic() < deadline:
        before = usage(watched)
        time.sleep(CALM_SECONDS)
        if usage(watched).cpu_since(before) < CALM_CORES * CALM_SECONDS:
            return
