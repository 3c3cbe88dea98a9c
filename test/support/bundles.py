"""Builds the bundles and the catalog documents of made-up operators.

Each operator owns the API `widgets.<package>.example.com`. Its Deployment and its ServiceAccount are named as its
package, and its one channel is `stable`.
"""

import json
from collections.abc import Iterable
from typing import Any

from .objects import V1ALPHA1, Object, manifest

CHANNEL = "stable"
BUNDLE_LABEL_PREFIX = "operators.operatorframework.io.bundle"
# The labels of an image that has a file-based catalog in /configs.
CATALOG_LABELS = {"operators.operatorframework.io.index.configs.v1": "/configs"}


def api_group(package: str) -> str:
    return f"{package}.example.com"


def crd_name(package: str) -> str:
    return f"widgets.{api_group(package)}"


def csv_name(package: str, version: str) -> str:
    return f"{package}.v{version}"


def crd(package: str, schema: Object) -> Object:
    spec = {
        "group": api_group(package),
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
    }
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", crd_name(package), spec=spec)


def owned_crds(package: str, **fields: str) -> Object:
    """A CSV's `customresourcedefinitions`, with these further fields in the description of its one CRD."""
    return {"owned": [{"name": crd_name(package), "version": "v1", "kind": "Widget", **fields}]}


def install_modes(*supported: str) -> list[Object]:
    return [{"type": mode, "supported": True} for mode in supported]


def permissions(package: str, group: str, resource: str, verbs: list[str]) -> list[Object]:
    """A CSV's `permissions` or `clusterPermissions`, of one rule."""
    rule = {"apiGroups": [group], "resources": [resource], "verbs": verbs}
    return [{"serviceAccountName": package, "rules": [rule]}]


def deployment_spec(name: str, container: Object, **pod_fields: Any) -> Object:
    labels = {"app": name}
    pod = {"terminationGracePeriodSeconds": 0, "containers": [container], **pod_fields}
    return {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}


def csv(package: str, version: str, deployment: Object, rights: Object, **spec_fields: Any) -> Object:
    """`deployment` is a Deployment's spec, and `rights` holds `permissions`, `clusterPermissions` or both."""
    strategy = {**rights, "deployments": [{"name": package, "spec": deployment}]}
    spec = {**spec_fields, "version": version, "install": {"strategy": "deployment", "spec": strategy}}
    return manifest(V1ALPHA1, "ClusterServiceVersion", csv_name(package, version), spec=spec)


def bundle_labels(package: str) -> dict[str, str]:
    """The labels of a bundle's image, which are also the bundle's annotations."""
    return {
        f"{BUNDLE_LABEL_PREFIX}.mediatype.v1": "registry+v1",
        f"{BUNDLE_LABEL_PREFIX}.manifests.v1": "manifests/",
        f"{BUNDLE_LABEL_PREFIX}.metadata.v1": "metadata/",
        f"{BUNDLE_LABEL_PREFIX}.package.v1": package,
        f"{BUNDLE_LABEL_PREFIX}.channels.v1": CHANNEL,
    }


def bundle_files(package: str, manifests: dict[str, Object]) -> dict[str, str]:
    """The text of each file of a bundle, by its path. `manifests` is keyed by file names without their ending."""
    files = {f"manifests/{name}.yaml": json.dumps(document) for name, document in manifests.items()}
    files["metadata/annotations.yaml"] = json.dumps({"annotations": bundle_labels(package)})
    return files


def package_document(package: str, default_channel: str = CHANNEL, **fields: Any) -> Object:
    return {"schema": "olm.package", "name": package, "defaultChannel": default_channel, **fields}


def channel_document(package: str, csv_names: Iterable[str], channel: str = CHANNEL) -> Object:
    """A channel in which each CSV replaces the one before it."""
    entries: list[Object] = []
    for name in csv_names:
        entry = {"name": name}
        if entries:
            entry["replaces"] = entries[-1]["name"]
        entries.append(entry)
    return {"schema": "olm.channel", "package": package, "name": channel, "entries": entries}


def bundle_document(package: str, version: str, image: str, csv_metadata: Object | None = None) -> Object:
    """Without `csv_metadata` it is the least that is valid. With it, it also lists the operator's API."""
    properties: list[Object] = [{"type": "olm.package", "value": {"packageName": package, "version": version}}]
    if csv_metadata:
        properties += [
            {"type": "olm.gvk", "value": {"group": api_group(package), "version": "v1", "kind": "Widget"}},
            {"type": "olm.csv.metadata", "value": csv_metadata},
        ]
    return {
        "schema": "olm.bundle",
        "package": package,
        "name": csv_name(package, version),
        "image": image,
        "properties": properties,
    }


def catalog_text(documents: Iterable[Object]) -> str:
    """A file of a file-based catalog."""
    return "\n".join(json.dumps(document) for document in documents)
