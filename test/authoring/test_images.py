"""build and push, for bundles and catalogs."""

import hashlib
import io
import json
import os
import shutil
import tarfile
from pathlib import Path
from typing import NamedTuple

import samples
from author import grpc
from documents import edges, files_below, of_schema
from support.local_cluster import local_cluster
from support.objects import Object


class Image(NamedTuple):
    digest: str
    config: Object
    files: dict[str, bytes]


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def untar(archive: bytes) -> dict[str, bytes]:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}


def unpack(path: Path) -> Image:
    """Reads the one image in an OCI archive. Each blob is found by its real digest, not by its file's name."""
    layout = untar(path.read_bytes())
    blobs = {digest(content): content for content in layout.values()}

    (descriptor,) = json.loads(layout["index.json"])["manifests"]
    manifest = json.loads(blobs[descriptor["digest"]])
    config = json.loads(blobs[manifest["config"]["digest"]])["config"]

    files = {}
    for layer in manifest["layers"]:
        files |= untar(blobs[layer["digest"]])
    return Image(descriptor["digest"], config, files)


class Images(samples.Project):
    def test_a_catalog_builds_to_the_same_bytes_and_serves_itself(self) -> None:
        build = f"catalog build -t {self.closed}/saw:1 -l team=wood --archive"
        self.write("one/saw.json", samples.catalog())
        printed = self.olm(f"{build} one.tar one").stdout

        # The same documents in other files, with other times and modes, and for another user.
        for index, document in enumerate(reversed(samples.catalog())):
            path = self.write(f"two/{index}/part.yaml", f"---\n{json.dumps(document, sort_keys=True)}\n")
            path.chmod(0o600)
            os.utime(path, (index, index))
        self.env |= {"XDG_CACHE_HOME": str(self.home / "other"), "TZ": "Asia/Tokyo"}
        self.assertEqual(self.olm(f"{build} two.tar two").stdout, printed)
        self.assertEqual(digest((self.work / "one.tar").read_bytes()), digest((self.work / "two.tar").read_bytes()))

        image, config, files = unpack(self.work / "one.tar")
        self.assertEqual(printed, f"{self.closed}/saw@{image}\n")
        self.assertEqual(
            config["Labels"], {"operators.operatorframework.io.index.configs.v1": "/configs", "team": "wood"}
        )
        self.assertEqual(config["Entrypoint"] + config["Cmd"], ["/bin/opm", "serve", "/configs"])
        for name, data in files.items():
            self.write(f"root/{name}", data).chmod(0o755)
        with self.serving("root/bin/opm serve root/configs") as address:
            self.assertEqual(grpc(address, "api.Registry/ListPackages"), [{"name": "saw"}])

    def test_a_scratch_image_holds_only_the_catalog_and_follows_its_content(self) -> None:
        images = set()
        for channel in ("stable", "fast"):
            self.write("c/saw.json", samples.catalog(channel))
            self.olm(f"catalog build c -t {self.closed}/saw:1 --base-image scratch --archive c.tar")
            image, _, files = unpack(self.work / "c.tar")
            self.assertEqual(list(files), ["configs/saw/catalog.json"])
            images.add(image)
        self.assertEqual(len(images), 2)

    def test_a_bundle_builds_to_the_same_image_of_its_files_and_labels(self) -> None:
        folder = self.work / self.bundle("1.0.0")
        printed = self.olm(f"bundle build -t {self.closed}/lathe:1 --archive b.tar", folder).stdout
        _, config, files = unpack(self.work / "b.tar")
        self.assertEqual(files, {str(path.relative_to(folder)): path.read_bytes() for path in files_below(folder)})
        self.assertEqual(config["Labels"], self.read("bundles/1.0.0/metadata/annotations.yaml")["annotations"])
        for path in files_below(shutil.copytree(folder, self.work / "bundle")):
            os.utime(path, (1, 1))
        self.assertEqual(self.olm(f"bundle build -t {self.closed}/lathe:1").stdout, printed)

    def test_pushed_bundles_become_a_catalog_that_is_pushed_and_read_back(self) -> None:
        with local_cluster(os.environ["OLM_LOCAL_CLUSTER"], "--registry-only") as cluster:
            images = []
            for version in ("1.0.0", "1.1.0"):
                image = f"{cluster.registry}/lathe:{version}"
                built = self.olm(f"bundle build -t {image}", self.bundle(version)).stdout
                self.assertEqual(self.olm(f"bundle push {image}").stdout, built)
                images.append(image)

            catalog = f"{cluster.registry}/catalog:1"
            template = {"schema": "olm.semver", "stable": {"bundles": [{"image": image} for image in images]}}
            self.write("t.json", [template])
            built = self.olm(f"catalog build t.json -t {catalog} --base-image scratch").stdout
            self.assertEqual(self.olm(f"catalog push {catalog}").stdout, built)

            # With an empty cache, the image must come from the registry.
            self.env["XDG_CACHE_HOME"] = str(self.home / "other")
            rendered = self.render(built)

        self.assertNotIn("olm.bundle.object", json.dumps(rendered))
        self.assertEqual([bundle["image"] for bundle in of_schema(rendered, "olm.bundle").values()], images)
        channel = of_schema(rendered, "olm.channel")["stable-v1.1"]
        self.assertEqual(edges(channel), {"lathe.v1.1.0": ("lathe.v1.0.0", [])})

    def test_a_faulty_catalog_is_not_built(self) -> None:
        self.write("c/saw.json", samples.catalog()[:-1])
        image = f"{self.closed}/saw:1"
        self.assertIn("c/saw.json:2: ", self.olm(f"catalog build c -t {image} --archive c.tar", code=1).stderr)
        self.assertFalse((self.work / "c.tar").exists())
        self.assertIn("has not been built", self.olm(f"catalog push {image}", code=3).stderr)

    def test_a_bundle_with_errors_is_not_built(self) -> None:
        folder = self.bundle("1.0.0")
        self.write(f"{folder}/manifests/job.yaml", "apiVersion: batch/v1\nkind: Job\nmetadata: {name: once}\n")
        refusal = self.olm(f"bundle build -t {self.closed}/lathe:1 --archive b.tar", folder, code=1)
        self.assertIn("job.yaml:2: ", refusal.stderr)
        self.assertFalse((self.work / "b.tar").exists())

    def test_a_registry_that_is_down_is_named(self) -> None:
        image = f"{self.closed}/lathe:1"
        self.olm(f"bundle build -t {image}", self.bundle("1.0.0"))
        self.assertIn(f"cannot reach {self.closed}", self.olm(f"bundle push {image}", code=1).stderr)
