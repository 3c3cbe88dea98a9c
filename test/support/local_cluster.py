"""Runs olm-local-cluster, which starts a control plane, a registry and the daemon on loopback."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class LocalCluster:
    pid: int
    registry: str
    # With --registry-only there is none.
    kubeconfig: str = ""


@contextmanager
def local_cluster(*command: str) -> Iterator[LocalCluster]:
    """`command` is the program and its arguments. Leaving the block closes its input, which makes it clean up."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        announcement = process.stdout.readline()
        if not announcement:
            raise RuntimeError("the local cluster did not start")
        yield LocalCluster(process.pid, **json.loads(announcement))
