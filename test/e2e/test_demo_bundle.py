"""Demo as an operator like any other: a bundle of the daemon's own image, under a daemon that leaves Demo alone."""

from cluster import REGISTRY, STATE, apply, exists, get, kubectl, run, wait, wait_deleted
from installation import CLIENT_CACHE, LEASE, Installed, client, create_namespace
from support import demo_webhooks
from support.objects import CONFIGURATIONS, V1ALPHA1, client_configs, manifest

DEMOES = "demoes.v1.operator.cloud.com"


def bundle_image(version: str) -> str:
    return f"{REGISTRY}/e2e/demo-bundle:{version}"


def offer(version: str, replaces: str = "") -> None:
    """Publishes Demo's bundle at a version, in a catalog that also has the version which it replaces."""
    variables = [f"VERSION={version}", f"REPLACES={replaces}", f"BUNDLE_IMG={bundle_image(version)}"]
    run(
        "make",
        "demo-bundle",
        CLIENT_CACHE,
        f"BUNDLE_DIR={STATE}/demo-bundle-{version}",
        *variables,
        "PUSH=1",
        "INSECURE=1",
    )

    bundles = " ".join(bundle_image(offered) for offered in (replaces, version) if offered)
    catalog = f"{REGISTRY}/e2e/demo-catalog:{version}"
    client(f"catalog build {bundles} -t {catalog} --base-image scratch --use-http")
    client(f"catalog push {catalog} --use-http")
    apply(manifest(V1ALPHA1, "CatalogSource", "demo", "olm", spec={"sourceType": "grpc", "image": catalog}))


class DemoBundle(Installed):
    overlay = "without-demo"

    def assert_works(self, version: str, demo: str) -> None:
        """Leaves a Demo of this name running."""
        wait(f"-n operators csv/demo.v{version}", "jsonpath={.status.phase}=Succeeded")
        demos = demo_webhooks.Demos(kubectl, "demo")
        demos.assert_webhooks_work(self)

        configs = client_configs(get(f"crd/{demo_webhooks.CRD}"), get(CONFIGURATIONS)["items"])
        self.assertEqual([config["service"]["namespace"] for config in configs], ["operators"] * 3)

        demos.create(demo_webhooks.V1, demo, {"managementState": "Managed"})
        wait(f"-n demo {DEMOES}/{demo}", "condition=Available")

    def test_a_subscription_installs_and_upgrades_it_with_its_webhooks(self) -> None:
        self.assertEqual(kubectl(f"get {CONFIGURATIONS} -o name"), "")
        create_namespace("demo")
        kubectl(f"annotate crd/{demo_webhooks.CRD} olm.operatorframework.io/replaceable=true")
        offer("0.1.0")
        spec = {"name": "demo", "channel": "stable", "source": "demo", "sourceNamespace": "olm"}
        apply(manifest(V1ALPHA1, "Subscription", "demo", "operators", spec=spec))
        # While the daemon runs to remove the webhooks and the conversion, which would block the tidying.
        self.addCleanup(kubectl, "-n operators delete subscriptions,csv --all")
        self.assert_works("0.1.0", demo="earlier")
        self.assertRegex(get("-n operators lease/demo-operator")["spec"]["holderIdentity"], "^demo-operator-")
        self.assertRegex(get(LEASE)["spec"]["holderIdentity"], "^olm-controller-manager-")

        offer("0.2.0", replaces="0.1.0")
        wait_deleted("-n operators csv/demo.v0.1.0")
        self.assert_works("0.2.0", demo="later")
        self.assertTrue(exists("-n demo deployment/earlier-operand"))
        kubectl(f"-n demo delete {DEMOES} --all")
