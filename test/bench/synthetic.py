"""The benchmarks' made-up catalog, whose entries are as large as published ones.

Everything is made from seeds, so that each run and each implementation gets the same input.
"""

import base64
import random
import subprocess
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any

from images import REGISTRY, Layer, push
from support import bundles
from support.objects import Object

PAUSE = f"{REGISTRY}/pause:latest"
PACKAGES = 400
VERSIONS = 15
# The first package has fewer versions, all of which the upgrade scenario walks.
UPGRADE_VERSIONS = 10
WORDS = [random.Random(seed).randbytes(4).hex()[: 3 + seed % 6] for seed in range(2000)]


@lru_cache(maxsize=256)
def prose(seed: str | int, words: int) -> str:
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def icon(seed: str) -> Object:
    picture = random.Random(seed).randbytes(6000)
    return {"base64data": base64.b64encode(picture).decode(), "mediatype": "image/png"}


def package_name(index: int) -> str:
    return f"op{index:03}"


def version_of(minor: int) -> str:
    return f"1.{minor}.0"


def csv_name(package: str, minor: int = VERSIONS - 1) -> str:
    return bundles.csv_name(package, version_of(minor))


def bundle_image(package: str, minor: int) -> str:
    """The repository and the tag, without the registry."""
    return f"bench/{package}:v{version_of(minor)}"


def deployment_spec(name: str, version: str, **pod_fields: Any) -> Object:
    # The variable differs between versions, so that each upgrade replaces the pod.
    env = [{"name": "VERSION", "value": version}]
    container = {"name": "main", "image": PAUSE, "imagePullPolicy": "IfNotPresent", "env": env}
    return bundles.deployment_spec(name, container, **pod_fields)


def csv_metadata(package: str) -> Object:
    return {
        "displayName": package,
        "description": prose(package, 800),
        "provider": {"name": "bench"},
        "annotations": {"capabilities": "Basic Install", "description": prose(package, 300)},
        "crdDescriptions": bundles.owned_crds(package, description=prose(package, 60)),
        "installModes": bundles.install_modes("OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"),
    }


def csv_manifest(package: str, minor: int, scheduler: str) -> Object:
    deployment = deployment_spec(package, version_of(minor), serviceAccountName=package, schedulerName=scheduler)
    verbs = ["get", "list", "watch"]
    rights = {
        "permissions": bundles.permissions(package, "", "configmaps", verbs),
        "clusterPermissions": bundles.permissions(package, bundles.api_group(package), "widgets", verbs),
    }

    # A CSV has the fields of its metadata in its spec, but for these two.
    fields = csv_metadata(package)
    annotations = fields.pop("annotations")
    fields["customresourcedefinitions"] = fields.pop("crdDescriptions")

    csv = bundles.csv(package, version_of(minor), deployment, rights, icon=[icon(package)], **fields)
    csv["metadata"]["annotations"] = annotations
    return csv


def crd_manifest(package: str) -> Object:
    fields = {f"field{index}": {"type": "string", "description": prose(index, 30)} for index in range(100)}
    return bundles.crd(package, {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}})


def push_bundle(package: str, minor: int, scheduler: str) -> None:
    manifests = {"csv": csv_manifest(package, minor, scheduler), "crd": crd_manifest(package)}
    layer = {path: text.encode() for path, text in bundles.bundle_files(package, manifests).items()}
    push(bundle_image(package, minor), [layer], Labels=bundles.bundle_labels(package))


def package_catalog(package: str, versions: int) -> str:
    """One package's file of the catalog."""
    documents = [
        bundles.package_document(package, icon=icon(package)),
        bundles.channel_document(package, [csv_name(package, minor) for minor in range(versions)]),
    ]
    for minor in range(versions):
        image = f"{REGISTRY}/{bundle_image(package, minor)}"
        documents.append(bundles.bundle_document(package, version_of(minor), image, csv_metadata(package)))
    return bundles.catalog_text(documents)


def opm_cache(opm: str, configs: Layer) -> Layer:
    """The cache that `opm serve` builds of a catalog."""
    with tempfile.TemporaryDirectory() as root:
        for name, content in configs.items():
            Path(root, name).parent.mkdir(parents=True)
            Path(root, name).write_bytes(content)

        command = [opm, "serve", "configs", "--cache-dir=tmp/cache", "--cache-only", "--pprof-addr="]
        subprocess.run(command, cwd=root, check=True, capture_output=True, timeout=1800)

        files = [path for path in Path(root, "tmp").rglob("*") if path.is_file()]
        return {str(path.relative_to(root)): path.read_bytes() for path in files}


def push_catalog(packages: int, opm: str | None, tag: str = "latest") -> None:
    configs = {}
    for index in range(packages):
        package = package_name(index)
        versions = UPGRADE_VERSIONS if index == 0 else VERSIONS
        configs[f"configs/{package}/catalog.json"] = package_catalog(package, versions).encode()

    push_catalog_image(f"bench/catalog:{tag}", configs, opm)


def push_catalog_image(name: str, configs: Layer, opm: str | None) -> None:
    layers = [configs]
    if opm:
        # As in a published catalog image, the server is below the content, and its prebuilt cache is above.
        layers = [{"bin/opm": Path(opm).read_bytes()}, configs, opm_cache(opm, configs)]

    push(
        name,
        layers,
        Labels=bundles.CATALOG_LABELS,
        User="1001",
        Cmd=["/bin/opm", "serve", "/configs", "--cache-dir=/tmp/cache", "--termination-log=/dev/termination-log"],
    )
