"""Published packages, read from OLM_SHARED and offered with the stand-in in the place of their images."""

import functools
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]

import standin
from cluster import REGISTRY, ROOT, publish
from support.bundles import BUNDLE_LABEL_PREFIX, CATALOG_LABELS, catalog_text, channel_document, package_document
from support.objects import Object

CORPUS = Path(os.environ.get("OLM_SHARED", ROOT / "../shared"), "corpus")


class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Leaves dates as text, as Kubernetes does."""


Loader.add_constructor("tag:yaml.org,2002:timestamp", Loader.construct_scalar)


def load(path: Path) -> Object:
    return next(yaml.load_all(path.read_text(), Loader))


@dataclass(frozen=True)
class Bundle:
    """A `registry+v1` folder, or one version's folder of package manifests."""

    folder: Path

    @property
    def is_legacy(self) -> bool:
        return not (self.folder / "metadata").is_dir()

    @functools.cached_property
    def csv_path(self) -> Path:
        pattern = re.compile(r"^kind: \W?ClusterServiceVersion", re.MULTILINE)
        return next(path for path in self.folder.rglob("*.y*ml") if pattern.search(path.read_text()))

    @functools.cached_property
    def csv(self) -> Object:
        return load(self.csv_path)

    @property
    def name(self) -> str:
        return str(self.csv["metadata"]["name"])

    @property
    def webhooks(self) -> list[Object]:
        return self.csv["spec"].get("webhookdefinitions") or []

    @property
    def apis(self) -> list[Object]:
        return self.definitions("apiservicedefinitions", "owned")

    @property
    def examples(self) -> list[Object]:
        return list(json.loads(self.csv["metadata"].get("annotations", {}).get("alm-examples") or "[]"))

    def definitions(self, section: str, side: str) -> list[Object]:
        return (self.csv["spec"].get(section) or {}).get(side) or []

    def supports(self, mode: str) -> bool:
        return {"type": mode, "supported": True} in self.csv["spec"]["installModes"]

    def metadata(self, key: str) -> Any:
        """The value of a key such as `annotations` or `dependencies`, from whichever metadata file has it."""
        for path in self.folder.glob("metadata/*.yaml"):
            if value := load(path).get(key):
                return value
        return []

    def files(self) -> dict[str, str]:
        """The bundle's files, with a CSV that runs the stand-in."""
        csv = load(self.csv_path)
        standin.swap(csv)

        texts = {path: path.read_text() for path in self.folder.rglob("*") if path.is_file()}
        texts[self.csv_path] = json.dumps(csv)
        return {str(path.relative_to(self.folder)): text for path, text in texts.items()}

    def properties(self, package: str) -> list[Object]:
        """The properties of the bundle's document in a catalog."""
        properties = [
            {"type": "olm.package", "value": {"packageName": package, "version": self.csv["spec"]["version"]}}
        ]

        for side, property_type in (("owned", "olm.gvk"), ("required", "olm.gvk.required")):
            for crd in self.definitions("customresourcedefinitions", side):
                group = crd["name"].partition(".")[2]
                api = {"group": group, "version": crd["version"], "kind": crd["kind"]}
                properties.append({"type": property_type, "value": api})

        for dependency in self.metadata("dependencies"):
            value = dependency["value"]
            if dependency["type"] == "olm.package":
                value = {"packageName": value["packageName"], "versionRange": value["version"]}
            properties.append({"type": f"{dependency['type']}.required", "value": value})

        return [*properties, *self.metadata("properties")]


def version_numbers(folder: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", folder.name)]


@dataclass(frozen=True)
class Package:
    folder: Path

    @functools.cached_property
    def bundles(self) -> list[Bundle]:
        """Oldest first."""
        folders = [path for path in self.folder.iterdir() if path.is_dir()]
        return [Bundle(folder) for folder in sorted(folders, key=version_numbers)]

    @functools.cached_property
    def subscription(self) -> Object:
        """The package's name, and a channel that holds every bundle."""
        if self.bundles[0].is_legacy:
            manifest = load(next(self.folder.glob("*.package.yaml")))
            return {"name": manifest["packageName"], "channel": manifest["channels"][0]["name"]}

        annotations = self.bundles[0].metadata("annotations")
        return {"name": annotations[f"{BUNDLE_LABEL_PREFIX}.package.v1"], "channel": "all"}

    @functools.cached_property
    def catalog_files(self) -> dict[str, str]:
        """The package's part of a catalog, in the format that it was published in."""
        if self.bundles[0].is_legacy:
            return self._package_manifests()
        return self._file_based_catalog()

    def _package_manifests(self) -> dict[str, str]:
        files = {path.name: path.read_text() for path in self.folder.glob("*.package.yaml")}
        for bundle in self.bundles:
            for path, text in bundle.files().items():
                files[f"{bundle.folder.name}/{path}"] = text
        return files

    def _file_based_catalog(self) -> dict[str, str]:
        """Publishes the bundles' images. Each bundle replaces the one before it."""
        name = self.subscription["name"]
        channel = self.subscription["channel"]
        documents = [
            package_document(name, channel),
            channel_document(name, [bundle.name for bundle in self.bundles], channel),
        ]

        for bundle in self.bundles:
            image = f"{REGISTRY}/corpus/{name}:{bundle.folder.name}"
            publish(image, bundle.files(), {})
            fields = {"name": bundle.name, "image": image, "properties": bundle.properties(name)}
            documents.append({"schema": "olm.bundle", "package": name, **fields})

        return {f"{name}.json": catalog_text(documents)}


def publish_catalog(*packages: Package) -> str:
    """Returns the image, which is named after the first package."""
    files = {}
    for package in packages:
        for path, text in package.catalog_files.items():
            files[f"configs/{path}"] = text

    image = f"{REGISTRY}/corpus/{packages[0].folder.name}:catalog"
    publish(image, files, CATALOG_LABELS)
    return image
