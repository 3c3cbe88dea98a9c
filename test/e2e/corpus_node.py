"""Every published package whose pods the API server calls, with stand-in pods. hack/corpus-node.sh runs this."""

import functools
import os
import sys
import time
from collections import Counter

from cluster import apply, kubectl
from corpus import CORPUS, Bundle, Package, publish_catalog
from exercise import Exercise
from installation import Installed, create_namespace, wait_serving_packages
from leftovers import outside, wait_nothing_added
from rest import read, request
from support.objects import V1ALPHA1, manifest
from support.waiting import TIMEOUT_SECONDS, eventually

# The packages that must be in the catalog too, as these depend on them.
PROVIDERS = {
    "cluster-aas-operator": ["argocd-operator"],
    "dbaas-operator": ["ack-rds-controller", "service-binding-operator"],
    "node-healthcheck-operator": ["self-node-remediation"],
    "rabbitmq-messaging-topology-operator": ["rabbitmq-cluster-operator"],
}


def exercise(bundle: Bundle, namespace: str) -> Exercise:
    return Exercise(bundle, namespace).run()


def subscribe(package: Package, namespace: str) -> None:
    """Publishes a package, and subscribes to its oldest bundle with manual approval."""
    first = package.bundles[0]
    providers = [Package(CORPUS / "bundles" / name) for name in PROVIDERS.get(package.folder.name, [])]

    source = {"sourceType": "grpc", "image": publish_catalog(package, *providers)}
    group = {} if first.supports("AllNamespaces") else {"targetNamespaces": [namespace]}
    subscription = {
        **package.subscription,
        "source": "corpus",
        "sourceNamespace": namespace,
        "startingCSV": first.name,
        "installPlanApproval": "Manual",
    }
    apply(
        manifest(V1ALPHA1, "CatalogSource", "corpus", namespace, spec=source),
        manifest("operators.coreos.com/v1", "OperatorGroup", "group", namespace, spec=group),
        manifest(V1ALPHA1, "Subscription", "main", namespace, spec=subscription),
    )


def advance(namespace: str, csv: str) -> None:
    """Approves the plan for a CSV, and waits until it has replaced the one before and all pods are current."""
    olm = f"/apis/{V1ALPHA1}/namespaces/{namespace}"

    def subscription_statuses() -> list[object]:
        return [subscription.get("status") for subscription in read(f"{olm}/subscriptions")["items"]]

    def approve() -> None:
        all_plans = read(f"{olm}/installplans")["items"]
        plans = [plan for plan in all_plans if csv in plan["spec"]["clusterServiceVersionNames"]]
        assert plans, f"no plan for {csv}: {subscription_statuses()}"

        for plan in plans:
            request("PATCH", f"{olm}/installplans/{plan['metadata']['name']}", {"spec": {"approved": True}}).checked()

    def settled() -> None:
        phases = {}
        for installed in read(f"{olm}/clusterserviceversions")["items"]:
            status = installed.get("status", {})
            phases[installed["metadata"]["name"]] = (status.get("phase"), status.get("message"))
        assert csv in phases and all(phase == "Succeeded" for phase, _ in phases.values()), f"{csv}: {phases}"

        pods = read(f"/api/v1/namespaces/{namespace}/pods")["items"]
        assert not any("deletionTimestamp" in pod["metadata"] for pod in pods), "old pods are still there"

    eventually(approve)
    eventually(settled)


def uninstall(namespace: str) -> None:
    delete = f"delete --timeout={TIMEOUT_SECONDS}s"
    for kind in ("subscriptions", "installplans", "clusterserviceversions"):
        kubectl(f"{delete} -n {namespace} {kind}.operators.coreos.com --all")
    kubectl(f"{delete} crd -l olm.managed=true")
    kubectl(f"{delete} -n {namespace} operatorgroups,catalogsources --all")
    kubectl(f"delete namespace {namespace} --wait=false")


def chosen() -> list[Package]:
    """The packages with webhooks or APIServices, narrowed by OLM_PACKAGES."""
    only = set(os.environ.get("OLM_PACKAGES", "").split(",")) - {""}
    folders = [*sorted((CORPUS / "bundles").iterdir()), CORPUS / "packagemanifests/enmasse"]

    packages = []
    for folder in folders:
        if only and folder.name not in only:
            continue
        package = Package(folder)
        if any(bundle.webhooks or bundle.apis for bundle in package.bundles):
            packages.append(package)

    unknown = only - {package.folder.name for package in packages}
    assert not unknown, f"not packages with webhooks or APIServices: {sorted(unknown)}"
    return packages


class Corpus(Installed):
    def test_every_package_installs_upgrades_is_called_and_uninstalls(self) -> None:
        self.figures: Counter[str] = Counter()
        wait_serving_packages()
        for package in chosen():
            with self.subTest(package.folder.name):
                before = eventually(outside)
                self.figures["packages"] += 1
                create_namespace(package.folder.name)
                try:
                    self.walk(package)
                except AssertionError as failure:
                    print(f"\nFAILED: {failure}", kubectl(f"-n {package.folder.name} get pods"), file=sys.stderr)
                    raise
                finally:
                    uninstall(package.folder.name)
                wait_nothing_added(before)
                self.figures["packages passed"] += 1
        print("", *(f"{count:5} {title}" for title, count in self.figures.items()), sep="\n", file=sys.stderr)

    def walk(self, package: Package) -> None:
        """Installs a package's oldest bundle, upgrades through the rest, and exercises each."""
        namespace = package.folder.name
        subscribe(package, namespace)

        for bundle in package.bundles:
            started = time.monotonic()
            advance(namespace, bundle.name)
            # A pod is ready a moment before its Service leads to it.
            result = eventually(functools.partial(exercise, bundle, namespace))

            figures = Counter({title: count for title, count in result.figures.items() if count})
            self.figures.update(figures)
            self.figures["installs" if bundle is package.bundles[0] else "upgrades"] += 1

            summary = f"\n{bundle.name}, {time.monotonic() - started:.0f} s: {dict(figures)}"
            print(summary, *result.notes, sep="\n    ", end="", file=sys.stderr, flush=True)
