"""The scenarios of olm-bench that install published operators, or go through OLM v1. Its --help describes them."""

import published
from harness import CATALOG, CATALOG_IMAGE, Bench, in_parallel
from images import REGISTRY
from kube import CLUSTER_CATALOGS, CLUSTER_EXTENSIONS, INSTALL_PLANS, has_condition
from scenarios import BURST
from support.objects import Object


def is_complete(plan: Object) -> bool:
    """A plan that has failed ends the benchmark, as there is nothing left to wait for."""
    status = plan.get("status", {})
    if status.get("phase") == "Failed":
        raise SystemExit(f"the InstallPlan in {plan['metadata']['namespace']} failed: {status.get('conditions')}")
    return bool(status.get("phase") == "Complete")


def corpus(bench: Bench) -> None:
    operators = published.push_catalog(bench.scaled(len(published.FOLDERS)), bench.args.opm)
    packages = [operator.package for operator in operators]
    bench.add_catalog("corpus", published.CATALOG_IMAGE)
    in_parallel(lambda package: bench.create_operator_namespace(package, []), packages)

    with bench.meter_and_record("corpus") as result:
        result["installs"] = len(packages)
        for operator in operators:
            bench.subscribe(operator.package, operator.package, source="corpus")
            bench.api.wait(INSTALL_PLANS.path(operator.package), is_complete)
            bench.wait_succeeded({operator.csv_name}, operator.package)
            bench.recorder.end_sample()


def extensions(bench: Bench) -> None:
    def create_extension(package: str) -> None:
        spec = {"namespace": package, "source": {"sourceType": "Catalog", "catalog": {"packageName": package}}}
        bench.create(CLUSTER_EXTENSIONS.named(package), "ClusterExtension", spec=spec)

    catalog = CLUSTER_CATALOGS.named(CATALOG)
    source = {"type": "Image", "image": {"ref": f"{REGISTRY}/{CATALOG_IMAGE}"}}
    bench.create(catalog, "ClusterCatalog", spec={"source": source})
    bench.api.wait_for(catalog, lambda found: has_condition(found, "Serving"))

    packages = bench.take_packages(bench.scaled(BURST))
    in_parallel(bench.create_namespace, packages)

    with bench.meter_and_record("extensions") as result:
        result["installs"] = len(packages)
        in_parallel(create_extension, packages)
        bench.api.wait(CLUSTER_EXTENSIONS.path(), lambda found: has_condition(found, "Ready"), len(packages))
