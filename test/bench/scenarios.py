"""The scenarios of olm-bench, which its --help describes."""

import argparse
import json
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from gauges import Usage, audit_offset, cluster_cpu, requests_since, usage
from images import REGISTRY
from kube import SIMULATED, Api
from support.bundles import CHANNEL, crd_name
from support.objects import V1ALPHA1, Object
from synthetic import (
    PACKAGES,
    UPGRADE_VERSIONS,
    VERSIONS,
    csv_name,
    deployment_spec,
    package_name,
    push_bundle,
    push_catalog,
)

OLM = "/apis/operators.coreos.com"
CSVS = f"{OLM}/v1alpha1/clusterserviceversions"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
NAMESPACES = "/api/v1/namespaces"
READS = ("get", "list")
# The soak installs this version, and so upgrades twice.
SOAK_FIRST_MINOR = VERSIONS - 3


def median_seconds(action: Callable[[str], None], items: Iterable[str]) -> float:
    times = []
    for item in items:
        start = time.monotonic()
        action(item)
        times.append(time.monotonic() - start)
    return round(statistics.median(times), 2)


def quarterly_medians(values: list[float]) -> list[float]:
    count = len(values)
    quarters = [values[count * quarter // 4 : count * (quarter + 1) // 4] for quarter in range(4)]
    return [statistics.median(quarter) for quarter in quarters]


class Bench:
    """Measuring, and the steps that the scenarios share."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.api = Api()
        self.scheduler = SIMULATED if args.simulate else "default-scheduler"
        self.catalogs = f"{OLM}/v1alpha1/namespaces/{args.catalog_namespace}/catalogsources"
        self.tenants = args.namespaces or 500 * args.scale

    def usage(self) -> Usage:
        return usage(self.args.processes.split(","))

    @contextmanager
    def meter(self, scenario: str) -> Iterator[Object]:
        """Times a block and prints what the implementation spent on it. The block may set its own `seconds`."""
        result: Object = {"scenario": scenario}
        cluster_before = cluster_cpu()
        before = self.usage()
        offset = audit_offset()
        start = time.monotonic()

        yield result

        result.setdefault("seconds", round(time.monotonic() - start, 2))
        after = self.usage()
        cluster_after = cluster_cpu()
        requests = requests_since(offset)

        result |= {
            "rss_mib": round(after.rss_mib),
            "heap_mib": round(after.heap_mib),
            "peak_mib": round(after.peak_mib),
            "cpu_s": round(sum(seconds - before.cpu.get(pid, 0) for pid, seconds in after.cpu.items()), 2),
            "api_cpu_s": round(cluster_after.api_server_and_etcd - cluster_before.api_server_and_etcd, 2),
            "machine_cpu_s": round(cluster_after.machine - cluster_before.machine, 2),
            "reads": sum(count for request, count in requests.items() if request.verb in READS),
            "writes": sum(count for request, count in requests.items() if request.verb not in (*READS, "watch")),
        }
        print(json.dumps(result), flush=True)

        if self.args.verbose:
            for request, count in requests.most_common():
                print(f"{count:7} {request.verb} {request.resource}", file=sys.stderr)

    def wait_quiet(self, seconds: int) -> None:
        """Waits for a period in which nothing is read or written."""
        for _ in range(600 // seconds):
            offset = audit_offset()
            time.sleep(seconds)
            requests = requests_since(offset)
            if all(request.verb == "watch" for request in requests):
                return
        raise SystemExit(f"it does not go quiet: {requests}")

    def create_namespace(self, name: str) -> None:
        self.api.create(NAMESPACES, "v1", "Namespace", name)

    def create_operator_namespace(self, name: str, targets: list[str]) -> None:
        """Makes a namespace with an OperatorGroup, which targets all namespaces if `targets` is empty."""
        self.create_namespace(name)
        path = f"{OLM}/v1/namespaces/{name}/operatorgroups"
        self.api.create(path, "operators.coreos.com/v1", "OperatorGroup", "bench", spec={"targetNamespaces": targets})
        self.api.wait(path, lambda group: group.get("status", {}).get("namespaces"))

    def push_newest_bundles(self, indexes: range) -> list[str]:
        """Returns the packages' names."""
        packages = [package_name(index) for index in indexes]
        for package in packages:
            push_bundle(package, VERSIONS - 1, self.scheduler)
        return packages

    def prepare_own_namespaces(self, indexes: range) -> list[str]:
        """Readies each package for an install in a namespace of its name. Returns the names."""
        packages = [package_name(index) for index in indexes]
        for package in packages:
            push_bundle(package, VERSIONS - 1, self.scheduler)
            self.create_operator_namespace(package, [package])
        return packages

    def subscribe(self, namespace: str, package: str, **settings: str) -> None:
        path = f"{OLM}/v1alpha1/namespaces/{namespace}/subscriptions"
        spec = {"name": package, "channel": CHANNEL, "source": "bench", "sourceNamespace": self.args.catalog_namespace}
        self.api.create(path, V1ALPHA1, "Subscription", package, spec=spec | settings)

    def wait_succeeded(self, csv_names: set[str]) -> None:
        def succeeded(csv: Object) -> bool:
            return csv["metadata"]["name"] in csv_names and csv.get("status", {}).get("phase") == "Succeeded"

        self.api.wait(CSVS, succeeded, len(csv_names), "labelSelector=!olm.copiedFrom")

    def wait_copies(self, count: int, field_selector: str = "") -> None:
        """Waits for so many copied CSVs in the tenants' namespaces."""

        def is_a_tenants(csv: Object) -> bool:
            return bool(csv["metadata"]["namespace"].startswith("tenant"))

        query = f"labelSelector=olm.copiedFrom&fieldSelector={field_selector}"
        self.api.wait(CSVS, is_a_tenants, count, query, metadata_only=True)

    def wait_namespaces_gone(self, names: set[str]) -> None:
        deadline = time.monotonic() + 300
        while True:
            existing = {namespace["metadata"]["name"] for namespace in self.api.send("GET", NAMESPACES)["items"]}
            if not names & existing:
                return
            if time.monotonic() > deadline:
                raise SystemExit(f"these namespaces do not go: {names & existing}")
            time.sleep(0.5)


class Scenarios(Bench):
    """A method for each scenario. Each keeps to packages of its own."""

    def floor(self) -> None:
        path = "/apis/apps/v1/namespaces/default/deployments"

        def deploy(name: str) -> None:
            def available(deployment: Object) -> bool:
                return deployment["metadata"]["name"] == name and bool(deployment["status"].get("availableReplicas"))

            spec = deployment_spec(name, schedulerName=self.scheduler)
            self.api.create(path, "apps/v1", "Deployment", name, spec=spec)
            self.api.wait(path, available)

        with self.meter("floor") as result:
            result["seconds"] = median_seconds(deploy, [f"floor{index}" for index in range(5)])

    def catalog(self) -> None:
        def ready(source: Object) -> bool:
            state = source.get("status", {}).get("connectionState", {}).get("lastObservedState")
            return bool(source["metadata"]["name"] == "bench" and state == "READY")

        push_catalog(PACKAGES * self.args.scale, self.args.opm)
        spec = {"sourceType": "grpc", "image": f"{REGISTRY}/bench/catalog:latest"}

        with self.meter("catalog"):
            self.api.create(self.catalogs, V1ALPHA1, "CatalogSource", "bench", spec=spec)
            self.api.wait(self.catalogs, ready)

    def install(self) -> None:
        def install_one(package: str) -> None:
            self.subscribe(package, package)
            self.wait_succeeded({csv_name(package)})

        packages = self.prepare_own_namespaces(range(1, 6))

        with self.meter("install") as result:
            result["seconds"] = median_seconds(install_one, packages)

    def upgrade(self) -> None:
        package = package_name(0)
        for minor in range(UPGRADE_VERSIONS):
            push_bundle(package, minor, self.scheduler)
        self.create_operator_namespace(package, [package])

        with self.meter("upgrade"):
            self.subscribe(package, package, startingCSV=csv_name(package, 0))
            self.wait_succeeded({csv_name(package, UPGRADE_VERSIONS - 1)})

    def burst(self) -> None:
        packages = self.prepare_own_namespaces(range(100, 100 + 50 * self.args.scale))

        with self.meter("burst"):
            for package in packages:
                self.subscribe(package, package)
            self.wait_succeeded({csv_name(package) for package in packages})

    def fanout(self) -> None:
        packages = self.push_newest_bundles(range(60, 70))
        self.create_operator_namespace("everywhere", [])
        for package in packages:
            self.subscribe("everywhere", package)
        self.wait_succeeded({csv_name(package) for package in packages})
        self.wait_quiet(2)

        with self.meter("fanout"), ThreadPoolExecutor(4) as pool:
            list(pool.map(self.create_namespace, [f"tenant{index}" for index in range(self.tenants)]))
            self.wait_copies(len(packages) * self.tenants)

    def idle(self) -> None:
        time.sleep(30)

        with self.meter("idle"):
            time.sleep(60)

    def overtake(self) -> None:
        [copied_package] = self.push_newest_bundles(range(70, 71))
        [overtaking_package] = self.prepare_own_namespaces(range(71, 72))
        copies = f"metadata.name={csv_name(copied_package)}"

        self.wait_quiet(2)
        self.subscribe("everywhere", copied_package)
        self.wait_copies(1, copies)

        with ThreadPoolExecutor(1) as pool:
            copying = pool.submit(self.wait_copies, self.tenants, copies)
            with self.meter("overtake"):
                self.subscribe(overtaking_package, overtaking_package)
                self.wait_succeeded({csv_name(overtaking_package)})
                overtook = not copying.done()

        if not overtook:
            raise SystemExit("the install ended after the copying")

    def restart(self) -> None:
        def restarts(pod: Object) -> int:
            """Counts only the containers that are ready again."""
            containers = pod["status"].get("containerStatuses", [])
            return sum(container["restartCount"] for container in containers if container["ready"])

        pods = f"{NAMESPACES}/{self.args.catalog_namespace}/pods"
        self.wait_quiet(10)
        before = {pod["metadata"]["uid"]: restarts(pod) for pod in self.api.send("GET", pods)["items"]}

        with self.meter("restart") as result:
            for pid in self.usage().cpu:
                os.kill(int(pid), signal.SIGKILL)
            self.api.wait(pods, lambda pod: restarts(pod) > before[pod["metadata"]["uid"]], len(before))
            # This is longer than a Lease, which the killed leader did not give back.
            self.wait_quiet(30)

        if result["writes"]:
            raise SystemExit(f"the restart cost {result['writes']} writes")

    def soak(self) -> None:
        packages = [package_name(index) for index in range(80, 85)]
        for package in packages:
            for minor in range(SOAK_FIRST_MINOR, VERSIONS):
                push_bundle(package, minor, self.scheduler)

        samples: list[Usage] = []
        at_start = self.usage()
        end = time.monotonic() + self.args.soak_minutes * 60

        with self.meter("soak") as result:
            while time.monotonic() < end or len(samples) < 4:
                self._soak_round(len(samples), packages)
                sample = self.usage()
                samples.append(sample)
                print(f"round {len(samples)}: {sample.heap_mib:.1f} MiB, {sample.files} files", file=sys.stderr)

            heap = [round(mib, 1) for mib in quarterly_medians([sample.heap_mib for sample in samples])]
            files = quarterly_medians([sample.files for sample in samples])
            result |= {"rounds": len(samples), "heap_mib_by_quarter": heap, "files_by_quarter": files}

        if samples[-1].cpu.keys() != at_start.cpu.keys():
            raise SystemExit("a process was restarted")
        # The first quarter is the warm-up.
        if heap[3] > heap[1] * 1.1 or files[3] > files[1] * 1.1:
            raise SystemExit("memory or open files grew by over a tenth between the second quarter and the last")

    def _soak_round(self, number: int, packages: list[str]) -> None:
        """Reloads the catalog, installs and upgrades the operators in new namespaces, and removes them."""
        push_catalog(PACKAGES * self.args.scale + number % 3, self.args.opm, tag=str(number))
        self.api.send("PATCH", f"{self.catalogs}/bench", {"spec": {"image": f"{REGISTRY}/bench/catalog:{number}"}})

        installs = {f"{package}-{number}": package for package in packages}
        for index, (namespace, package) in enumerate(installs.items()):
            # The first operator watches all namespaces.
            self.create_operator_namespace(namespace, [namespace] if index else [])
            self.subscribe(namespace, package, startingCSV=csv_name(package, SOAK_FIRST_MINOR))
        self.wait_succeeded({csv_name(package) for package in packages})

        self._remove(installs)

    def _remove(self, installs: dict[str, str]) -> None:
        """Takes packages by their namespaces. Every second one is uninstalled, and the rest go with their namespace."""
        for namespace, package in list(installs.items())[::2]:
            prefix = f"{OLM}/v1alpha1/namespaces/{namespace}"
            self.api.send("DELETE", f"{prefix}/subscriptions/{package}")
            self.api.send("DELETE", f"{prefix}/clusterserviceversions/{csv_name(package)}")
        for namespace in installs:
            self.api.send("DELETE", f"{NAMESPACES}/{namespace}")
        self.wait_namespaces_gone(set(installs))

        # OLM leaves the CRDs, with a label for each install, and the Operators. The cluster itself would grow.
        for package in installs.values():
            self.api.send("DELETE", f"{CRDS}/{crd_name(package)}")
        self.wait_quiet(2)
        for namespace, package in installs.items():
            self.api.send("DELETE", f"{OLM}/v1/operators/{package}.{namespace}", allowed=(404,))
