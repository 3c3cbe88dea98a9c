"""The scenario of olm-bench that churns for a long time, and checks that memory and open files level off."""

import statistics
import sys
import time

import trend
from gauges import Usage
from harness import CATALOG, Bench
from images import REGISTRY
from kube import CATALOG_SOURCES, CRDS, CSVS, NAMESPACES, OPERATORS, SUBSCRIPTIONS, Ref
from support.bundles import crd_name
from synthetic import VERSIONS, csv_name, push_bundle, push_catalog

OPERATORS_EACH_ROUND = 5
# Each round installs this version, and so upgrades twice.
FIRST_MINOR = VERSIONS - 3


def quarterly_medians(values: list[float]) -> list[float]:
    count = len(values)
    quarters = [values[count * quarter // 4 : count * (quarter + 1) // 4] for quarter in range(4)]
    return [round(statistics.median(quarter), 1) for quarter in quarters]


def soak(bench: Bench) -> None:
    packages = bench.take_packages(OPERATORS_EACH_ROUND)
    for package in packages:
        for minor in range(FIRST_MINOR, VERSIONS - 1):
            push_bundle(package, minor, bench.scheduler)

    samples: list[Usage] = []
    at_start = bench.usage()
    end = time.monotonic() + bench.args.soak_minutes * 60

    with bench.meter("soak") as result:
        while time.monotonic() < end or len(samples) < trend.MIN_SAMPLES:
            run_round(bench, len(samples), packages)
            sample = bench.usage()
            samples.append(sample)
            memory = f"{sample.rss_mib:.1f} MiB resident, {sample.heap_mib:.1f} MiB of heap"
            print(f"round {len(samples)}: {memory}, {sample.files} files", file=sys.stderr)

        result["rounds"] = len(samples)
        all_series: dict[str, list[float]] = {
            "rss_mib": [sample.rss_mib for sample in samples],
            "heap_mib": [sample.heap_mib for sample in samples],
            "files": [sample.files for sample in samples],
        }
        for name, series in all_series.items():
            late = trend.of_second_half(series)
            result[f"{name}_by_quarter"] = quarterly_medians(series)
            result[f"{name}_late_rise"] = round(late.rise, 2)
            if late.keeps_rising:
                bench.faults.append(f"{name} does not level off: it rose by {late.rise:.2f} in the second half")

    if samples[-1].cpu.keys() != at_start.cpu.keys():
        bench.faults.append("a process was restarted")


def run_round(bench: Bench, number: int, packages: list[str]) -> None:
    """Reloads the catalog, installs and upgrades the operators in new namespaces, and removes them."""
    push_catalog(bench.packages + number % 3, bench.args.opm, tag=str(number))
    catalog = CATALOG_SOURCES.named(CATALOG, bench.args.catalog_namespace)
    bench.api.send("PATCH", catalog.path, {"spec": {"image": f"{REGISTRY}/bench/catalog:{number}"}})

    installs = {f"{package}-{number}": package for package in packages}
    for index, (namespace, package) in enumerate(installs.items()):
        # The first operator watches all namespaces.
        bench.create_operator_namespace(namespace, [namespace] if index else [])
        bench.subscribe(namespace, package, startingCSV=csv_name(package, FIRST_MINOR))
    bench.wait_succeeded({csv_name(package) for package in packages})

    remove(bench, installs)


def remove(bench: Bench, installs: dict[str, str]) -> None:
    """Takes packages by their namespaces. Every second one is uninstalled, and the rest go with their namespace."""
    for namespace, package in list(installs.items())[::2]:
        bench.api.send("DELETE", SUBSCRIPTIONS.named(package, namespace).path)
        bench.api.send("DELETE", CSVS.named(csv_name(package), namespace).path)
    for namespace in installs:
        bench.api.send("DELETE", NAMESPACES.named(namespace).path)
    for namespace in installs:
        wait_gone(bench, NAMESPACES.named(namespace))

    # OLM leaves the CRDs, with a label for each install, and the Operators. The cluster itself would grow.
    for package in installs.values():
        bench.api.send("DELETE", CRDS.named(crd_name(package)).path)
    for package in installs.values():
        wait_gone(bench, CRDS.named(crd_name(package)))
    bench.settle()
    for namespace, package in installs.items():
        bench.api.send("DELETE", OPERATORS.named(f"{package}.{namespace}").path, allowed=(404,))


def wait_gone(bench: Bench, ref: Ref) -> None:
    deadline = time.monotonic() + bench.api.patience_seconds
    while bench.api.find(ref):
        if time.monotonic() > deadline:
            raise SystemExit(f"{ref.path} does not go")
        time.sleep(0.25)
