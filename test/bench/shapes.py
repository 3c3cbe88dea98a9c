"""The scenarios of olm-bench that install published operators, or go through OLM v1. Its --help describes them."""

import published
from harness import CATALOG, CATALOG_IMAGE, Bench, in_parallel
from images import REGISTRY
from kube import CLUSTER_CATALOGS, CLUSTER_EXTENSIONS, has_condition
from scenarios import BURST


def corpus(bench: Bench) -> None:
    operators = published.push_catalog(bench.scaled(len(published.FOLDERS)), bench.args.opm)
    packages = [operator.package for operator in operators]
    bench.add_catalog("corpus", published.CATALOG_IMAGE)
    in_parallel(lambda package: bench.create_operator_namespace(package, []), packages)

    with bench.meter_and_record("corpus") as result:
        result["installs"] = len(packages)
        in_parallel(lambda package: bench.subscribe(package, package, source="corpus"), packages)
        bench.wait_succeeded({operator.csv_name for operator in operators})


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
