"""A catalog of the corpus's own bundles, which are read in place. Only their pods' scheduler is changed."""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from images import REGISTRY, push
from kube import SIMULATED
from support import bundles
from support.objects import Object
from synthetic import push_catalog_image

CORPUS = Path(os.environ.get("OLM_SHARED", "../shared"), "corpus/bundles")
CATALOG_IMAGE = "bench/corpus:latest"
# These have the corpus's largest CRDs and CSVs, and depend on no other package. Half of them have webhooks.
FOLDERS = (
    "argocd-operator",
    "cloudnative-pg",
    "keda",
    "prometheus",
    "strimzi-kafka-operator",
    "cert-manager",
    "elastic-cloud-eck",
    "grafana-operator",
)


class Published(NamedTuple):
    package: str
    csv_name: str
    catalog_file: str


def check_readable() -> None:
    if not CORPUS.is_dir():
        raise SystemExit(f"the corpus is not at {CORPUS}: set OLM_SHARED to the folder that holds corpus/")
    parse_yaml(b"{}")


def parse_yaml(text: bytes) -> Object:
    # No other scenario needs PyYAML.
    try:
        import yaml  # type: ignore[import-untyped]
    except ImportError as error:
        raise SystemExit("PyYAML is missing: install python3-yaml") from error

    document: Object = yaml.safe_load(text)
    return document


def newest_bundle(folder: Path) -> Path:
    versions = [path for path in folder.iterdir() if path.is_dir()]
    return max(versions, key=lambda path: [int(number) for number in re.findall(r"\d+", path.name)])


def push_newest_bundle(folder: Path) -> Published:
    bundle = newest_bundle(folder)
    files = {str(path.relative_to(bundle)): path.read_bytes() for path in bundle.rglob("*") if path.is_file()}
    package = parse_yaml(files["metadata/annotations.yaml"])["annotations"][f"{bundles.BUNDLE_LABEL_PREFIX}.package.v1"]

    csv_path = next(path for path, text in files.items() if re.search(rb"(?m)^kind: ClusterServiceVersion", text))
    csv = parse_yaml(files[csv_path])
    for deployment in csv["spec"]["install"]["spec"]["deployments"]:
        deployment["spec"]["template"]["spec"]["schedulerName"] = SIMULATED
    # PyYAML reads a date that has no quotes as a date, which JSON lacks.
    files[csv_path] = json.dumps(csv, default=str).encode()

    image = f"corpus/{package}:{bundle.name}"
    push(image, [files], Labels=bundles.bundle_labels(package))

    name = csv["metadata"]["name"]
    documents = [
        bundles.package_document(package),
        bundles.channel_document(package, [name]),
        bundles.bundle_document(package, csv["spec"]["version"], f"{REGISTRY}/{image}") | {"name": name},
    ]
    return Published(package, name, bundles.catalog_text(documents))


def push_catalog(count: int, opm: str | None) -> list[Published]:
    """Publishes the newest bundle of so many packages, and their catalog."""
    operators = [push_newest_bundle(CORPUS / folder) for folder in FOLDERS[:count]]
    configs = {f"configs/{operator.package}/catalog.json": operator.catalog_file.encode() for operator in operators}
    push_catalog_image(CATALOG_IMAGE, configs, opm)
    return operators
