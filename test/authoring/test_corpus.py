"""Published catalogs, templates and bundles."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from author import CORPUS, Author
from documents import Edges, edges, files_below, of_schema, read_documents, unordered, yaml_stream
from support.objects import Object

CATALOGS = sorted(CORPUS.glob("fbc/*/catalog"))


@cache
def published(catalog: Path) -> list[Object]:
    return read_documents(*files_below(catalog))


def template_images(template: Object) -> list[str]:
    if "entries" in template:
        return [entry["image"] for entry in template["entries"] if entry["schema"] == "olm.bundle"]
    tiers = [tier for tier in template.values() if isinstance(tier, dict)]
    return [bundle["Image"] for tier in tiers for bundle in tier["Bundles"]]


def as_published(path: Path) -> str:
    """A template's text. Two have moved on since their catalogs were rendered, and are taken back."""
    lines = path.read_text().replace("registry.stage.redhat.io", "registry.redhat.io").splitlines(keepends=True)
    later = [f"/kubernaut-operator:1.5.{patch}\n" for patch in (1, 2, 4, 5, 6, 10, 12)]
    return "".join(line for line in lines if not line.endswith(tuple(later)))


def current_edges(package: str, channel: Object) -> dict[str, Edges]:
    """A published channel's edges, as opm would draw them today.

    Two semver catalogs come from an older opm, where the top of a minor version skipped the top before it. Now it
    skips all other lower versions instead.
    """
    entries = edges(channel)
    if package not in ("clusterpulse", "kubernaut-operator"):
        return entries

    for name, entry in entries.items():
        replaced = entries.get(entry.replaces, Edges("", []))
        skips = {*entry.skips, replaced.replaces, *replaced.skips} - {entry.replaces, ""}
        entries[name] = Edges(entry.replaces, sorted(skips))
    return entries


def skip_ranges(channel: Object) -> dict[str, str | None]:
    return {entry["name"]: entry.get("skipRange") for entry in channel["entries"]}


def package_of(document: Object) -> str | None:
    return document.get("package", document.get("name"))


class Corpus(Author):
    def test_every_catalog_validates_in_silence(self) -> None:
        self.assertEqual(len(CATALOGS), 7)
        for catalog in CATALOGS:
            with self.subTest(catalog.parent.name):
                result = self.olm("catalog validate", catalog)
                self.assertEqual(result.stdout + result.stderr, "")

    def test_every_catalog_renders_with_nothing_lost(self) -> None:
        bundles = 0
        for catalog in CATALOGS:
            with self.subTest(catalog.parent.name):
                rendered = self.render("", catalog)
                self.assertEqual(unordered(rendered), unordered(published(catalog)))
                self.assertEqual(yaml_stream(self.olm("catalog render -o yaml", catalog).stdout), rendered)
                bundles += len(of_schema(rendered, "olm.bundle"))
        self.assertEqual(bundles, 454)

    def test_every_template_gives_the_published_channels(self) -> None:
        templates = [(catalog, path) for catalog in CATALOGS for path in files_below(catalog.with_name("templates"))]
        self.assertEqual(len(templates), 15)
        for catalog, path in templates:
            with self.subTest(str(path.relative_to(CORPUS))):
                self.assert_template_gives(published(catalog), path)

    def assert_template_gives(self, catalog: list[Object], path: Path) -> None:
        template = self.write(f"template{path.suffix}", as_published(path))
        by_image = {document["image"]: document for document in catalog if document["schema"] == "olm.bundle"}
        bundles = [by_image[image] for image in set(template_images(*read_documents(template)))]
        package = bundles[0]["package"]
        expected = [document for document in catalog if package_of(document) == package]

        rendered = self.render("--reuse", self.write("known.json", bundles), template)

        rendered_channels = of_schema(rendered, "olm.channel")
        expected_channels = of_schema(expected, "olm.channel")
        self.assertEqual(sorted(rendered_channels), sorted(expected_channels))
        for name, channel in expected_channels.items():
            self.assertEqual(edges(rendered_channels[name]), current_edges(package, channel), name)
            self.assertEqual(skip_ranges(rendered_channels[name]), skip_ranges(channel))

        self.assertEqual(
            of_schema(rendered, "olm.package")[package]["defaultChannel"],
            of_schema(expected, "olm.package")[package]["defaultChannel"],
        )
        self.assertEqual(of_schema(rendered, "olm.bundle"), of_schema(expected, "olm.bundle"))

    def test_migrating_inline_objects_gives_the_metadata_that_was_published(self) -> None:
        def shown(documents: list[Object]) -> Object:
            """What a listing shows of each bundle. No bundle may hold its objects."""
            fields = ("annotations", "description", "displayName", "installModes", "keywords", "provider")
            metadata = {}
            for name, bundle in of_schema(documents, "olm.bundle").items():
                properties = {prop["type"]: prop["value"] for prop in bundle["properties"]}
                self.assertFalse("olm.bundle.object" in properties, name)
                metadata[name] = [properties["olm.csv.metadata"].get(field) for field in fields]
            return metadata

        migrated = self.render("--migrate", CORPUS / "fbc/compliance-bundle-objects/catalog")
        self.assertEqual(shown(migrated), shown(published(CORPUS / "fbc/compliance/catalog")))

    def test_bundle_validate_finds_the_real_errors_and_no_others(self) -> None:
        def errors(bundle: Path) -> list[str]:
            result = self.olm("bundle validate -o json", bundle, code=None)
            found = json.loads(result.stdout)["errors"]
            self.assertEqual(result.returncode, 1 if found else 0)
            return [error["cause"].split(": ")[0] for error in found]

        bundles = sorted(CORPUS.glob("bundles/*/*"))
        self.assertEqual(len(bundles), 113)
        faulty = {}
        with ThreadPoolExecutor(2) as pool:
            for bundle, causes in zip(bundles, pool.map(errors, bundles), strict=True):
                if causes:
                    faulty[f"{bundle.parent.name}/{bundle.name}"] = causes

        unversioned = ["apiVersion is empty"] * 2
        with_scheme = ["oci://quay.io/kuadrant/wasm-shim:v0.6.0 is not an image reference"]
        expected = {
            "cluster-aas-operator/0.1.4": unversioned,
            "cluster-aas-operator/0.1.5": unversioned,
            "kuadrant-operator/0.11.0": with_scheme,
            "kuadrant-operator/0.11.1": with_scheme,
        }
        self.assertEqual(faulty, expected)
