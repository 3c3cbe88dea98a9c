"""The kustomize tree and the chart: each installs an operator, which outlives the daemon."""

from collections.abc import Callable

from cluster import REGISTRY, apply, get, kubectl, run, wait, wait_deleted
from installation import (
    API_SERVICE,
    Installed,
    apply_crds,
    apply_overlay,
    daemon,
    wait_rolled_out,
    wait_serving_packages,
)
from sample import Operator
from support.objects import manifest
from support.waiting import TIMEOUT_SECONDS, eventually

STOCK = (
    "namespace/olm namespace/operators olmconfig/cluster",
    "clusterrole/aggregate-olm-admin clusterrole/aggregate-olm-edit clusterrole/aggregate-olm-view",
    "-n olm operatorgroup/olm-operators",
    "-n operators operatorgroup/global-operators",
    "-f deploy/quickstart/crds.yaml",
)


def living(targets: tuple[str, ...]) -> dict[str, list[str]]:
    """The UIDs of each target's objects, less those being deleted."""
    uids = {}
    for target in targets:
        found = get(target)
        metadata = [item["metadata"] for item in found.get("items", [found])]
        uids[target] = [each["uid"] for each in metadata if "deletionTimestamp" not in each]
    return uids


class Uninstallable(Installed):
    maxDiff = None

    def assert_operator_outlives(self, operator: Operator, uninstall: Callable[[], object]) -> None:
        name = operator.name
        operator.install()
        wait_serving_packages()
        self.assertEqual(operator.listed_head(), f"{name}.v1.0.0")
        apply(manifest(f"{name}.example.com/v1", "Widget", "data", name))
        kept = (
            *STOCK,
            f"crd/{operator.crd_name}",
            f"-n olm catalogsource/{name}",
            f"-n {name} subscription/{name} {operator.crd_name}/data",
            f"-n {name} pods -l app={name}",
            operator.csv("1.0.0"),
        )
        before = living(kept)

        uninstall()
        wait_deleted("-n olm pods -l app.kubernetes.io/name=olm-controller-manager")
        wait_deleted(API_SERVICE)
        # This command fails while any API group cannot be discovered.
        eventually(lambda: self.assertNotIn("packagemanifests", kubectl("api-resources")))
        self.assertEqual(living(kept), before)
        self.assertEqual(operator.running_version(), "1.0.0")

        self.assertIn("operators.coreos.com/csv-cleanup", get(operator.csv("1.0.0"))["metadata"]["finalizers"])
        daemon("cleanup")
        kubectl(f"delete namespace {name} --timeout={TIMEOUT_SECONDS}s")


class Kustomize(Uninstallable):
    @classmethod
    def install(cls) -> None:
        apply_crds("-k deploy/kustomize/crd")
        apply_overlay("kustomize")
        wait_rolled_out()

    def test_an_operator_installs_and_outlives_undeploy(self) -> None:
        def undeploy() -> None:
            for part in ("manager", "rbac", "policy"):
                kubectl(f"delete --cascade=foreground -k deploy/kustomize/{part}")

        self.assert_operator_outlives(Operator("file"), undeploy)


class Chart(Uninstallable):
    RELEASE = ("olm", "--namespace=default")

    @classmethod
    def install(cls) -> None:
        cls.addClassCleanup(run, "helm", "uninstall", *cls.RELEASE, "--ignore-not-found")
        values = f"replicas=2,publicCatalog.enabled=false,insecureRegistries={{{REGISTRY}}}"
        run("helm", "install", *cls.RELEASE, "deploy/chart", "--set", values)
        wait_rolled_out()

    def test_an_operator_installs_under_two_replicas_and_outlives_the_release(self) -> None:
        wait("-n olm poddisruptionbudget/olm-controller-manager", "jsonpath={.status.disruptionsAllowed}=1")
        self.assert_operator_outlives(Operator("gouge"), lambda: run("helm", "uninstall", *self.RELEASE))
