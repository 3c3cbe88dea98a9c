"""The scenarios of olm-bench that install made-up operators through Subscriptions. Its --help describes them."""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from audit import Cursor
from harness import CATALOG, CATALOG_IMAGE, Bench, in_parallel
from images import pull
from kube import CSVS, Ref
from recording import TENANT_PREFIX, tenant_name
from sampling import time_each
from synthetic import UPGRADE_VERSIONS, VERSIONS, csv_name, package_name, push_bundle, push_catalog

INSTALLS = 15
BURST = 50
COPIED_OPERATORS = 10
IDLE_SECONDS = 60
# The namespace of the operators that watch all namespaces.
EVERYWHERE = "everywhere"


def catalog(bench: Bench) -> None:
    push_catalog(bench.packages, bench.args.opm)

    with bench.meter_from_rest("catalog") as result:
        result["bundles"] = bench.packages * VERSIONS
        bench.add_catalog(CATALOG, CATALOG_IMAGE)

    # This floor needs no cluster of its own, as no implementation notices a pull.
    with tempfile.TemporaryDirectory() as folder:
        cpu_before = time.process_time()
        start = time.monotonic()
        pull(CATALOG_IMAGE, "configs", Path(folder))
        seconds = round(time.monotonic() - start, 3)
        cpu_seconds = round(time.process_time() - cpu_before, 2)
    print(json.dumps({"floor_of": "catalog", "seconds": seconds, "cpu_s": cpu_seconds}), flush=True)


def install(bench: Bench) -> None:
    def install_one(package: str) -> None:
        bench.subscribe(package, package)
        bench.wait_succeeded({csv_name(package)}, package)

    packages = bench.take_packages_with_namespaces(min(INSTALLS, max(3, bench.scaled(INSTALLS))))

    with bench.meter_and_record("install") as result:
        result["installs"] = len(packages)
        result |= time_each(packages, install_one, between=bench.recorder.end_sample)


def upgrade(bench: Bench) -> None:
    package = package_name(0)
    for minor in range(UPGRADE_VERSIONS):
        push_bundle(package, minor, bench.scheduler)
    bench.create_operator_namespace(package, [package])

    with bench.meter_and_record("upgrade") as result:
        result["installs"] = UPGRADE_VERSIONS
        bench.subscribe(package, package, startingCSV=csv_name(package, 0))
        bench.wait_succeeded({csv_name(package, UPGRADE_VERSIONS - 1)}, package)


def burst(bench: Bench) -> None:
    packages = bench.take_packages_with_namespaces(bench.scaled(BURST))

    with bench.meter_and_record("burst") as result:
        result["installs"] = len(packages)
        in_parallel(lambda package: bench.subscribe(package, package), packages)
        bench.wait_succeeded({csv_name(package) for package in packages})


def wait_copies(bench: Bench, cursor: Cursor, count: int) -> None:
    """Waits until so many copied CSVs in the tenants' namespaces have been given their status.

    It reads the audit log, because a watch of every copy would itself slow the API server down.
    """
    copies: set[Ref] = set()
    for request in cursor.follow(bench.api.patience_seconds):
        is_a_copy = request.target.resource == CSVS and request.target.namespace.startswith(TENANT_PREFIX)
        if is_a_copy and request.is_write and request.succeeded and request.subresource == "status":
            copies.add(request.target)
            if len(copies) >= count:
                return
    raise SystemExit(f"timed out with {len(copies)} of {count} copies")


def fanout(bench: Bench) -> None:
    packages = bench.take_packages(COPIED_OPERATORS)
    bench.create_operator_namespace(EVERYWHERE, [])
    for package in packages:
        bench.subscribe(EVERYWHERE, package)
    bench.wait_succeeded({csv_name(package) for package in packages}, EVERYWHERE)

    with bench.meter_and_record("fanout") as result:
        result["namespaces"] = bench.tenants
        result["copies"] = len(packages) * bench.tenants
        bench.recorder.tenants = bench.tenants
        cursor = Cursor()
        in_parallel(bench.create_namespace, map(tenant_name, range(bench.tenants)))
        wait_copies(bench, cursor, result["copies"])


def idle(bench: Bench) -> None:
    bench.settle(quiet_seconds=10)

    with bench.meter("idle"):
        time.sleep(min(IDLE_SECONDS, bench.scaled(IDLE_SECONDS)))


def overtake(bench: Bench) -> None:
    [copied_package] = bench.take_packages(1)
    [overtaking_package] = bench.take_packages_with_namespaces(1)
    bench.settle()

    with ThreadPoolExecutor(1) as pool:
        copying = pool.submit(wait_copies, bench, Cursor(), bench.tenants)
        cursor = Cursor()
        bench.subscribe(EVERYWHERE, copied_package)
        wait_copies(bench, cursor, 1)

        with bench.meter("overtake"):
            bench.subscribe(overtaking_package, overtaking_package)
            bench.wait_succeeded({csv_name(overtaking_package)}, overtaking_package)
            overtook = not copying.done()
        copying.result()

    if not overtook:
        bench.faults.append("the install ended after the copying")
