"""Measuring, and the steps that olm-bench's scenarios share."""

import argparse
import itertools
import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from audit import Cursor, Request
from gauges import Usage, cluster_cpu, cluster_cpu_since, reset_peaks, usage, wait_calm
from images import REGISTRY
from kube import CATALOG_SOURCES, CSVS, NAMESPACES, OPERATOR_GROUPS, SIMULATED, SUBSCRIPTIONS, Api, Ref
from recording import Recorder
from support.bundles import CHANNEL
from support.objects import Object, manifest
from synthetic import PACKAGES, VERSIONS, package_name, push_bundle

CATALOG = "bench"
CATALOG_IMAGE = "bench/catalog:latest"
# All scenarios together need this many packages at their smallest.
MIN_PACKAGES = 40
# The longest that anything is waited for, at the usual size.
PATIENCE_SECONDS = 900
QUIET_SECONDS = 2


def in_parallel(action: Callable[[str], None], names: Iterable[str]) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(action, names))


def request_counts(requests: list[Request], installs: int | None) -> Object:
    writes = sum(request.is_write for request in requests)
    counts: Object = {"reads": sum(request.is_read for request in requests), "writes": writes}
    if installs:
        counts["writes_each"] = round(writes / installs, 1)
    return counts


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.api = Api(args.patience or PATIENCE_SECONDS * max(1, args.scale))
        self.recorder = Recorder(self.api, args.record)
        self.scheduler = SIMULATED if args.simulate else "default-scheduler"
        self.packages = max(MIN_PACKAGES, self.scaled(PACKAGES))
        self.tenants = args.namespaces or self.scaled(500)
        # The checks that did not hold. They fail the benchmark at its end, so that the other scenarios still run.
        self.faults: list[str] = []
        self._executables = args.processes.split(",")
        self._writes = Cursor()
        self._last_write_at = 0.0
        # The first package is the upgrade scenario's.
        self._unused_packages = map(package_name, itertools.count(1))

    def scaled(self, usual: int) -> int:
        return max(1, round(usual * float(self.args.scale)))

    def usage(self) -> Usage:
        return usage(self._executables)

    @contextmanager
    def meter(self, scenario: str, rest_seconds: float = 0) -> Iterator[Object]:
        """Times a block and prints what the implementation spent on it.

        The block may set its own `seconds`, and the number of its `installs`. Memory is read `rest_seconds` later.
        """
        result: Object = {"scenario": scenario}
        before = self.usage()
        reset_peaks(before)
        cluster_before = cluster_cpu()
        cursor = Cursor()
        start = time.time()

        yield result

        result.setdefault("seconds", round(time.time() - start, 3))
        result["cpu_s"] = round(self.usage().cpu_since(before), 2)
        result |= cluster_cpu_since(cluster_before)

        time.sleep(rest_seconds)
        after = self.usage()
        result |= {
            "rss_mib": round(after.rss_mib, 1),
            "heap_mib": round(after.heap_mib, 1),
            "peak_mib": round(after.peak_mib, 1),
        }

        requests = cursor.advance()
        result |= request_counts(requests, result.get("installs"))
        write_times = [request.answered_at for request in requests if request.is_write]
        if write_times and "samples_s" not in result:
            result["last_write_s"] = round(max(write_times) - start, 2)
        print(json.dumps(result), flush=True)

        if self.args.verbose:
            for title, count in Counter(request.title for request in requests).most_common():
                print(f"{count:7} {title}", file=sys.stderr)

    @contextmanager
    def meter_from_rest(self, scenario: str) -> Iterator[Object]:
        """Like `meter`, but what the block leaves to be done counts too, for all but the time."""
        self.settle()
        with self.meter(scenario, self.args.rest_seconds) as result:
            start = time.monotonic()
            yield result
            result.setdefault("seconds", round(time.monotonic() - start, 3))
            self.settle()

    @contextmanager
    def meter_and_record(self, scenario: str) -> Iterator[Object]:
        """Like `meter_from_rest`, for a scenario whose floor olm-floor measures."""
        if self.args.record:
            self.settle()
            self.recorder.save(None)

        with self.meter_from_rest(scenario) as result:
            yield result
        self.recorder.save(scenario, result.get("lease_s", 0))

    def settle(self, quiet_seconds: float = QUIET_SECONDS) -> None:
        """Waits until the implementation has written nothing for so long, and the cluster is calm."""
        deadline = time.monotonic() + self.api.patience_seconds / 5
        while time.time() - self._last_write() < quiet_seconds:
            if time.monotonic() > deadline:
                print("The implementation does not stop writing. Going on.", file=sys.stderr)
                break
            time.sleep(0.1)
        wait_calm(self._executables)

    def _last_write(self) -> float:
        write_times = [request.answered_at for request in self._writes.advance() if request.is_write]
        self._last_write_at = max([self._last_write_at, *write_times])
        return self._last_write_at

    def create(self, ref: Ref, kind: str, **fields: Any) -> None:
        self.api.send("POST", ref.collection, manifest(ref.resource.api_version, kind, ref.name, **fields))
        self.recorder.note(ref)

    def create_namespace(self, name: str) -> None:
        self.create(NAMESPACES.named(name), "Namespace")

    def create_operator_group(self, namespace: str, targets: list[str]) -> None:
        """Returns once the implementation has seen it. It targets all namespaces if `targets` is empty."""
        group = OPERATOR_GROUPS.named("bench", namespace)
        self.create(group, "OperatorGroup", spec={"targetNamespaces": targets})
        self.api.wait_for(group, lambda found: found.get("status", {}).get("namespaces"))

    def create_operator_namespace(self, name: str, targets: list[str]) -> None:
        self.create_namespace(name)
        self.create_operator_group(name, targets)

    def add_catalog(self, name: str, image: str) -> None:
        """Returns once the CatalogSource is ready."""

        def is_ready(source: Object) -> bool:
            return bool(source.get("status", {}).get("connectionState", {}).get("lastObservedState") == "READY")

        source = CATALOG_SOURCES.named(name, self.args.catalog_namespace)
        self.create(source, "CatalogSource", spec={"sourceType": "grpc", "image": f"{REGISTRY}/{image}"})
        self.api.wait_for(source, is_ready)

    def take_packages(self, count: int) -> list[str]:
        """Returns packages that no scenario has used, and publishes their newest bundles."""
        packages = list(itertools.islice(self._unused_packages, count))
        in_parallel(lambda package: push_bundle(package, VERSIONS - 1, self.scheduler), packages)
        return packages

    def take_packages_with_namespaces(self, count: int) -> list[str]:
        """Also readies each for an install in a namespace of its name."""
        packages = self.take_packages(count)
        in_parallel(lambda package: self.create_operator_namespace(package, [package]), packages)
        return packages

    def subscribe(self, namespace: str, package: str, **settings: str) -> None:
        spec = {"name": package, "channel": CHANNEL, "source": CATALOG, "sourceNamespace": self.args.catalog_namespace}
        self.create(SUBSCRIPTIONS.named(package, namespace), "Subscription", spec=spec | settings)

    def wait_succeeded(self, csv_names: set[str], namespace: str = "") -> None:
        def succeeded(csv: Object) -> bool:
            return csv["metadata"]["name"] in csv_names and csv.get("status", {}).get("phase") == "Succeeded"

        self.api.wait(CSVS.path(namespace), succeeded, len(csv_names), "labelSelector=!olm.copiedFrom")
