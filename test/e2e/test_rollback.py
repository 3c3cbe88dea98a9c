"""With `onFailure: Rollback`, an upgrade whose pod crashes undoes itself."""

from contextlib import suppress
from dataclasses import dataclass

from cluster import STATE, apply, exists, get, kubectl, run, wait, wait_deleted
from installation import Installed
from sample import Operator
from support.objects import Object, manifest
from support.waiting import eventually

GOOD, BAD, MENDED = "1.0.0", "1.1.0", "1.2.0"


@dataclass(frozen=True)
class Fragile(Operator):
    """Its containers start only while ConfigMap `gate` exists. That of version BAD runs `crash`."""

    crash: str = "exit 1"

    def _container(self, version: str) -> Object:
        container = super()._container(version)
        container["envFrom"] = [{"configMapRef": {"name": "gate"}}]
        if version == BAD:
            container["command"] = ["sh", "-c", self.crash]
        return container

    def open_gate(self) -> None:
        apply(manifest("v1", "ConfigMap", "gate", self.name))

    def close_gate(self) -> None:
        kubectl(f"-n {self.name} delete configmap/gate")

    def widgets(self) -> list[Object]:
        return list(get(f"-n {self.name} {self.crd_name}")["items"])

    def pods(self) -> list[Object]:
        return list(get(f"-n {self.name} pods")["items"])


def kill_daemon() -> None:
    """With SIGKILL, which the kubelet never sends first. The next pod starts with an empty disk."""
    (pod,) = get("-n olm pods -l app.kubernetes.io/name=olm-controller-manager")["items"]
    container = pod["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")
    on_node = ("nsenter", "--mount", f"--target={(STATE / 'pid').read_text().strip()}")
    run(*on_node, "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", container)
    kubectl(f"-n olm delete pod/{pod['metadata']['name']} --force --grace-period=0")


class Rollback(Installed):
    overlay = "short-lease"
    maxDiff = None

    def install_with_widgets(self, operator: Fragile, stability_period: str, deadline: str) -> list[Object]:
        operator.subscribe(onFailure="Rollback", rollback={"stabilityPeriod": stability_period, "deadline": deadline})
        operator.open_gate()
        wait(operator.subscription, "condition=Ready")
        api = f"{operator.name}.example.com/v1"
        apply(*(manifest(api, "Widget", f"widget-{size}", operator.name, spec={"size": size}) for size in range(3)))
        widgets = operator.widgets()
        self.assertEqual([widget["spec"]["size"] for widget in widgets], [0, 1, 2])
        return widgets

    def assert_rolled_back(self, operator: Fragile, widgets: list[Object]) -> None:
        name = operator.name
        wait(operator.subscription, "condition=RolledBack")
        wait_deleted(operator.csv(BAD))
        operator.wait_succeeded(GOOD)
        wait(operator.subscription, f"jsonpath={{.status.installedCSV}}={name}.v{GOOD}")
        eventually(lambda: self.assertEqual(len(operator.pods()), 1))
        self.assertEqual(operator.running_version(), GOOD)
        kubectl(f"-n {name} auth can-i list {operator.crd_name} --as=system:serviceaccount:{name}:{name}")

        self.assertEqual(get(operator.subscription)["status"]["rejectedCSVs"], [f"{name}.v{BAD}"])
        self.assertIn(f"{name}.v{BAD} did not stay available", operator.condition("RolledBack")["message"])
        # Whole objects, so UIDs and resource versions too.
        self.assertEqual(operator.widgets(), widgets)
        self.assertIn(f"As of {BAD}", kubectl(f"get crd/{operator.crd_name} -o json"), "the CRD was downgraded")

    def test_a_crashing_upgrade_is_undone_and_a_later_version_is_taken(self) -> None:
        operator = Fragile("awl")
        widgets = self.install_with_widgets(operator, stability_period="4s", deadline="12s")
        operator.offer(GOOD, BAD)
        self.assert_rolled_back(operator, widgets)

        kubectl(f"""patch {operator.subscription} --type=merge -p '{{"spec":{{"rollback":{{"deadline":"5m"}}}}}}'""")
        operator.offer(GOOD, BAD, MENDED)
        operator.wait_succeeded(MENDED)
        wait(operator.subscription, "condition=Ready")
        self.assertFalse(exists(operator.csv(BAD)))
        eventually(lambda: self.assertEqual(operator.running_version(), MENDED))
        self.assertEqual(operator.widgets(), widgets)

    def test_a_daemon_killed_during_the_trial_and_on_the_way_back_still_undoes_it(self) -> None:
        # It runs for long enough to replace the old version, of which only the daemon's record then remains.
        operator = Fragile("bevel", crash="until [ -e /tmp/crash ]; do sleep 0.1; done; exit 1")
        widgets = self.install_with_widgets(operator, stability_period="4m", deadline="5m")
        operator.offer(GOOD, BAD)
        wait_deleted(operator.csv(GOOD))
        operator.offer(BAD, tag="without-good")
        wait(operator.subscription, f"jsonpath={{.status.trialCSV}}=bevel.v{BAD}")

        eventually(lambda: self.assertEqual(len(operator.pods()), 1))
        operator.close_gate()
        with suppress(AssertionError):  # The crash may take the command with it.
            kubectl("-n bevel exec deployment/bevel -- touch /tmp/crash")
        wait("-n bevel deployment/bevel", "condition=Available=false")
        kill_daemon()
        short = '{"spec":{"rollback":{"stabilityPeriod":"1s","deadline":"2s"}}}'
        kubectl(f"patch {operator.subscription} --type=merge -p '{short}'")

        # The closed gate keeps the rollback from finishing before the second kill.
        wait(operator.csv(GOOD), "create")
        kill_daemon()
        self.assertTrue(exists(operator.csv(BAD)))
        operator.open_gate()
        self.assert_rolled_back(operator, widgets)
