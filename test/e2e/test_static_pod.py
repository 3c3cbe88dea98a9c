"""The daemon as a static pod, where each controller has only its own role."""

from cluster import NODE_ONLY_REGISTRY, REGISTRY, ROOT, STATE, apply, exists, get, kubectl, wait, wait_deleted
from installation import LEASE, Installed, create_namespace, daemon, wait_serving_packages
from sample import Operator
from support.objects import CONFIGURATION_KINDS, manifest
from support.waiting import eventually

SHIPPED = ROOT / "deploy/static-pod/olm-controller-manager.yaml"
MANIFEST = STATE / "manifests" / SHIPPED.name
MIRROR_POD = "-n kube-system pod/olm-controller-manager-node"
ALL_CONTROLLERS = "--controllers=*"


def start(*flags: str) -> None:
    """Runs the shipped manifest with these flags in the place of ALL_CONTROLLERS."""
    # The kubelet skips dot files, so it never reads half a manifest.
    draft = MANIFEST.with_name(".draft")
    draft.write_text(SHIPPED.read_text().replace(ALL_CONTROLLERS, "\n        - ".join(flags)))
    draft.replace(MANIFEST)

    def running() -> None:
        pod = get(MIRROR_POD)
        assert set(flags) <= set(pod["spec"]["containers"][0]["command"]), "the previous manifest is still in force"
        statuses = pod["status"].get("containerStatuses", [])
        assert any(status["ready"] for status in statuses), statuses

    eventually(running)


def stop() -> None:
    MANIFEST.unlink(missing_ok=True)
    wait_deleted(MIRROR_POD)


class StaticPod(Installed):
    @classmethod
    def install(cls) -> None:
        cls.addClassCleanup(stop)
        authority = ("--ca-cert", STATE / "pki/ca.crt", "--ca-key", STATE / "pki/ca.key")
        daemon("bootstrap", *authority, "--output", STATE / "conf/olm-controller-manager.conf", "--no-public-catalog")

    def test_as_shipped_it_shows_in_kube_system_and_keeps_the_lease(self) -> None:
        start(ALL_CONTROLLERS)
        self.assertIn("olm-controller-manager-node", kubectl("-n kube-system get pods -l tier=control-plane"))
        self.assertFalse(exists("-n olm catalogsource/operatorhubio-catalog"))

        wait(LEASE, "jsonpath={.spec.holderIdentity}")
        first = get(LEASE)["spec"]["renewTime"]
        eventually(lambda: self.assertGreater(get(LEASE)["spec"]["renewTime"], first))

    def test_as_shipped_it_installs_an_operator_and_serves_its_package(self) -> None:
        start(ALL_CONTROLLERS)
        # The shipped flags allow no plain HTTP registry, so the node has to pull.
        operator = Operator("drill", NODE_ONLY_REGISTRY)
        operator.install()
        self.assertEqual(operator.running_version(), "1.0.0")
        wait_serving_packages()
        self.assertEqual(operator.listed_head(), "drill.v1.0.0")

    def test_editing_the_controllers_flag_changes_what_runs(self) -> None:
        operand = "-n edited deployment/example-operand"
        webhooks = [f"{kind}/olm-demo" for kind in CONFIGURATION_KINDS.split(",")]
        start(ALL_CONTROLLERS)
        for configuration in webhooks:
            wait(configuration, "create")

        start("--controllers=*,-demo", f"--insecure-registries={REGISTRY}")
        for configuration in webhooks:
            wait_deleted(configuration)
        create_namespace("edited")
        apply(manifest("operator.cloud.com/v1", "Demo", "example", "edited", spec={"managementState": "Managed"}))
        # A whole install shows that the other controllers run, and gives this one time to act if it did.
        Operator("easel").install()
        self.assertFalse(exists(operand))

        start(ALL_CONTROLLERS)
        wait(operand, "condition=Available")
