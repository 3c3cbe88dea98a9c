"""Times a command against another that does the same work."""

import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from support.objects import Object


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


def program(name: str, folder: str | None = None) -> str:
    found = shutil.which(name, path=folder)
    if not found:
        raise SystemExit(f"{name} is not in {folder or 'PATH'}")
    return found


def measure(command: list[str], expected: str) -> Run:
    """Runs a command, which must print `expected`."""
    with tempfile.TemporaryFile("w+") as output, tempfile.NamedTemporaryFile("r") as peak_kib:
        # A direct child's peak would start at this process's size, so the small GNU time stands between.
        timed = [program("time"), "--format=%M", f"--output={peak_kib.name}", *command]

        start = time.monotonic()
        child = os.posix_spawn(timed[0], timed, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, output.fileno(), 1)])
        _, status, usage = os.wait4(child, 0)
        seconds = time.monotonic() - start

        output.seek(0)
        if status or expected not in output.read():
            raise SystemExit(f"{' '.join(command[:3])} failed, or did not print {expected!r}")
        return Run(seconds, usage.ru_utime + usage.ru_stime, int(peak_kib.read()) / 1024)


def summarize(runs: list[Run]) -> Object:
    return {
        "seconds": round(statistics.median(run.seconds for run in runs), 3),
        "cpu_s": round(statistics.median(run.cpu_seconds for run in runs), 3),
        "rss_mib": round(max(run.peak_mib for run in runs)),
    }


def compare(
    ours: list[str], reference: list[str], turns: int, expected: str = "", after_each: Callable[[], None] = lambda: None
) -> Object:
    """Runs the commands by turns. `after_each` checks and undoes what a run did, and is not timed."""

    def run(command: list[str]) -> Run:
        measured = measure(command, expected)
        after_each()
        return measured

    # These runs only fill the caches.
    run(ours)
    run(reference)

    our_runs = []
    reference_runs = []
    for _ in range(turns):
        our_runs.append(run(ours))
        reference_runs.append(run(reference))

    our_summary = summarize(our_runs)
    reference_summary = summarize(reference_runs)
    is_no_slower = our_summary["seconds"] <= reference_summary["seconds"]
    return {**our_summary, Path(reference[0]).name: reference_summary, "met": is_no_slower}
