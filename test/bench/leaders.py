"""The scenarios of olm-bench in which the leader ends. They know this daemon's Deployment and its Lease."""

import os
import signal
import time
from pathlib import Path

from audit import Cursor, epoch_seconds
from harness import Bench
from kube import DEPLOYMENTS, LEASES, NODES, PODS, Ref, is_rolled_out
from support.objects import Object

DAEMON = "olm-controller-manager"
# A new leader that has sent nothing for this long has looked at everything.
QUIET_SECONDS = 5


def lease(bench: Bench) -> Ref:
    return LEASES.named(DAEMON, bench.args.catalog_namespace)


def lease_spec(bench: Bench) -> Object:
    spec: Object = bench.api.send("GET", lease(bench).path)["spec"]
    return spec


def leader(bench: Bench) -> tuple[Ref, int]:
    """The leader's pod and its process. A holder's identity starts with its host's name, which is the pod's."""
    pod = lease_spec(bench)["holderIdentity"].partition("_")[0]
    for pid in bench.usage().cpu:
        if f"HOSTNAME={pod}".encode() in Path("/proc", pid, "environ").read_bytes().split(b"\0"):
            return PODS.named(pod, bench.args.catalog_namespace), int(pid)
    raise SystemExit(f"the leader's pod {pod} has no process")


def restart(bench: Bench) -> None:
    bench.settle(QUIET_SECONDS)
    old_holder = lease_spec(bench)["holderIdentity"]
    _, pid = leader(bench)
    whole_restart = Cursor()

    with bench.meter("restart", bench.args.rest_seconds) as result:
        cursor = Cursor()
        start = time.time()
        os.kill(pid, signal.SIGKILL)
        bench.api.wait_for(lease(bench), lambda found: found["spec"].get("holderIdentity", "") not in ("", old_holder))

        # The restart is over when the daemon leads and has read the cluster.
        end = time.time()
        while time.time() < min(end + QUIET_SECONDS, start + bench.api.patience_seconds):
            time.sleep(0.5)
            end = max([end, *(request.answered_at for request in cursor.advance() if request.is_read)])
        result["seconds"] = round(end - start, 3)
        bench.settle()

    for request in whole_restart.advance():
        if request.is_write:
            bench.faults.append(f"the restart cost a write: {request.title} {request.target.name}")


def takeover(bench: Bench) -> None:
    take_over(bench, "takeover-stop", kill=False)
    take_over(bench, "takeover-kill", kill=True)
    scale_daemon(bench, 1)


def take_over(bench: Bench, scenario: str, *, kill: bool) -> None:
    """The work that shows a new leader is the status of a new OperatorGroup."""
    scale_daemon(bench, 2)
    bench.create_namespace(scenario)
    pod, pid = leader(bench)
    # The leader's replacement must not start, or it could win the Lease, and its memory would count.
    set_schedulable(bench, False)

    with bench.meter_and_record(scenario) as result:
        if kill:
            os.kill(pid, signal.SIGKILL)
            held = lease_spec(bench)
            expiry = epoch_seconds(held["renewTime"]) + held["leaseDurationSeconds"]
            result["lease_s"] = round(expiry - time.time(), 3)

        bench.api.send("DELETE", pod.path)
        wait_ended(bench, pid)
        bench.create_operator_group(scenario, [scenario])

    set_schedulable(bench, True)


def scale_daemon(bench: Bench, replicas: int) -> None:
    deployment = DEPLOYMENTS.named(DAEMON, bench.args.catalog_namespace)
    bench.api.send("PATCH", deployment.path, {"spec": {"replicas": replicas}})
    bench.api.wait_for(deployment, lambda found: found["spec"]["replicas"] == replicas and is_rolled_out(found))


def set_schedulable(bench: Bench, schedulable: bool) -> None:
    bench.api.send("PATCH", NODES.named("node").path, {"spec": {"unschedulable": not schedulable}})


def wait_ended(bench: Bench, pid: int) -> None:
    deadline = time.monotonic() + bench.api.patience_seconds
    while Path("/proc", str(pid)).exists():
        if time.monotonic() > deadline:
            raise SystemExit("the leader does not stop")
        time.sleep(0.01)
