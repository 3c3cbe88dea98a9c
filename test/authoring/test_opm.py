"""The client as `opm`, on the command lines that projects' Makefiles have."""

import json
import os
import re
import shutil
import sys

import samples
from author import CORPUS, Author
from documents import edges, files_below, json_stream, of_schema, read_documents, yaml_stream
from support.local_cluster import local_cluster
from support.objects import Object

# It takes the place of a container engine, and keeps what it was asked to build.
ENGINE = f"""#!{sys.executable}
import shutil, sys
command, flag, tag, context = sys.argv[1:]
assert (command, flag) == ("build", "--tag"), sys.argv
shutil.copytree(context, "built/" + tag.rpartition(":")[2])
"""


class Commands(Author):
    def test_the_version_has_the_shape_that_scripts_cut_up(self) -> None:
        version = re.search(r'OpmVersion:"(v[^"]+)"', self.run_line("opm version").stdout)[1]
        self.assertIn(version, self.olm("version --client").stdout)

    def test_init_prints_a_package(self) -> None:
        self.write("README.md", "It cuts.\n")
        printed = self.run_line("opm init saw --default-channel=stable --description=./README.md --output yaml").stdout
        expected = {"schema": "olm.package", "name": "saw", "defaultChannel": "stable", "description": "It cuts.\n"}
        self.assertEqual(yaml_stream(printed), [expected])

    def test_a_dockerfile_is_written_beside_its_folder_and_never_overwritten(self) -> None:
        self.write("out/saw/saw.json", samples.catalog())
        self.run_line("opm generate dockerfile out/saw/ -i base:1 -b builder:1 -l", 'note=a "b"\nRUN c')

        lines = (self.work / "out/saw.Dockerfile").read_text().splitlines()
        expected = [
            "FROM builder:1 AS builder",
            "ADD saw /configs",
            'RUN ["/bin/opm", "serve", "/configs", "--cache-dir=/tmp/cache", "--cache-only"]',
            "FROM base:1",
            "COPY --from=builder /configs /configs",
            "COPY --from=builder /tmp/cache /tmp/cache",
            'ENTRYPOINT ["/bin/opm"]',
            'CMD ["serve", "/configs", "--cache-dir=/tmp/cache"]',
            "LABEL operators.operatorframework.io.index.configs.v1=/configs",
            r'LABEL "note"="a \"b\"\nRUN c"',
        ]
        self.assertEqual([line for line in lines if line and not line.startswith("#")], expected)
        self.assertIn("exists", self.run_line("opm generate dockerfile out/saw", code=1).stderr)
        self.assertIn("no folder", self.run_line("opm generate dockerfile absent", code=1).stderr)

    def test_migrate_writes_a_file_for_each_package_in_an_empty_folder(self) -> None:
        self.write("old.json", samples.catalog())
        self.run_line("opm migrate old.json new -o yaml")

        self.assertEqual(files_below(self.work / "new"), [self.work / "new/saw/catalog.yaml"])
        self.assertEqual(read_documents(self.work / "new/saw/catalog.yaml"), samples.catalog())
        self.assertIn("not empty", self.run_line("opm migrate old.json new", code=1).stderr)

    def test_a_package_cannot_lead_migrate_out_of_its_folder(self) -> None:
        self.write("old.json", [{"schema": "olm.package", "name": "../saw"}])
        before = self.snapshot()
        self.assertIn("no package name", self.run_line("opm migrate old.json new", code=1).stderr)
        self.assertEqual(self.snapshot(), before)

    def test_a_template_of_the_wrong_type_is_refused(self) -> None:
        self.write("semver.json", [{"schema": "olm.semver"}])
        self.write("package.json", samples.catalog()[:1])
        cases = {
            "basic semver.json": "not a basic one",
            "package.json": "no template",
            "fancy semver.json": "no type of template",
            "substitutes semver.json": "use a basic template",
        }
        for arguments, cause in cases.items():
            self.assertIn(cause, self.run_line(f"opm alpha render-template {arguments}", code=1).stderr)

    def test_what_is_not_offered_names_what_to_use(self) -> None:
        cases = {
            "index rm --operators saw": "opm migrate",
            "index add --generate --bundles a/b:1": "opm generate dockerfile",
            "registry serve -d bundles.db": "opm serve",
            "alpha bundle validate --tag a/b:1": "kubectl olm bundle",
            "polish": "opm --help",
        }
        for arguments, alternative in cases.items():
            self.assertRegex(self.run_line(f"opm {arguments}", code=1).stderr, f"(?s)not offered.*{alternative}")


class PushedBundles(samples.Project):
    def setUp(self) -> None:
        super().setUp()
        self.registry = self.enterContext(local_cluster(os.environ["OLM_LOCAL_CLUSTER"], "--registry-only")).registry
        engine = self.home / "bin/docker"
        engine.write_text(ENGINE)
        engine.chmod(0o755)

    def push(self, version: str) -> str:
        image = f"{self.registry}/lathe:{version}"
        self.olm(f"bundle build -t {image}", self.bundle(version))
        self.olm(f"bundle push {image}")
        return image

    def test_index_add_builds_a_catalog_and_adds_to_one(self) -> None:
        first, second, third = (self.push(version) for version in ("1.0.0", "1.1.0", "1.2.0"))
        add = f"opm index add --container-tool docker --mode semver --tag {self.registry}/catalog"

        self.run_line(f"{add}:1 --bundles {third},{first}")
        self.assertIn("ADD catalog /configs\n", (self.work / "built/1/Dockerfile").read_text())
        self.olm(f"catalog build built/1/catalog --base-image scratch -t {self.registry}/catalog:1")
        self.olm(f"catalog push {self.registry}/catalog:1")

        self.run_line(f"{add}:2 --bundles {second} --from-index {self.registry}/catalog:1")
        (channel,) = of_schema(self.render("built/2/catalog"), "olm.channel").values()
        expected = {"lathe.v1.0.0": ("", []), "lathe.v1.1.0": ("lathe.v1.0.0", []), "lathe.v1.2.0": ("lathe.v1.1.0", [])}
        self.assertEqual(edges(channel), expected)

        again = self.run_line(f"{add}:3 --bundles {first} --from-index {self.registry}/catalog:1", code=1)
        self.assertIn("lathe.v1.0.0 is defined twice", again.stderr)
        no_engine = self.run_line(f"opm index add -t a/b:1 -b {first}", code=1)
        self.assertRegex(no_engine.stderr, r"(?s)cannot run podman.*catalog\s+build")

    def test_a_catalog_becomes_a_template_that_renders_to_it(self) -> None:
        bundles = [{"image": self.push(version)} for version in ("1.0.0", "1.1.0")]
        self.write("semver.json", [{"Schema": "olm.semver", "Stable": {"Bundles": bundles}}])
        catalog = self.run_line("opm alpha render-template semver semver.json").stdout
        self.assertEqual(list(of_schema(json_stream(catalog), "olm.channel")), ["stable-v1.0", "stable-v1.1"])

        template = self.run_line("opm alpha convert-template basic", stdin=catalog).stdout
        entries = json.loads(template)["entries"]
        self.assertEqual(entries[-2:], [{"schema": "olm.bundle", **bundle} for bundle in bundles])
        self.assertEqual(self.run_line("opm alpha render-template", stdin=template).stdout, catalog)
        self.assertEqual(self.run_line("opm alpha render-template basic", self.write("bare", entries)).stdout, catalog)
        self.assertIn("graph LR", self.run_line("opm alpha render-template -o mermaid semver.json").stdout)


class Linking(samples.Project):
    def channel_edges(self, documents: list[Object]) -> Object:
        (channel,) = of_schema(documents, "olm.channel").values()
        return edges(channel)

    def test_releases_of_one_version_are_kept_and_ordered(self) -> None:
        plain = self.work / self.bundle("1.0.0")
        for release in ("2", 10):
            folder = shutil.copytree(plain, plain.with_name(f"release-{release}"))
            (path,) = folder.glob("manifests/*.clusterserviceversion.yaml")
            (csv,) = read_documents(path)
            csv["metadata"]["name"] = f"lathe-v1.0.0-{release}"
            csv["spec"]["release"] = release
            path.write_text(json.dumps(csv))

        self.olm("catalog validate bundles")
        rendered = self.render("--link bundles")
        identity = {"type": "olm.package", "value": {"packageName": "lathe", "version": "1.0.0", "release": "10"}}
        self.assertIn(identity, of_schema(rendered, "olm.bundle")["lathe-v1.0.0-10"]["properties"])

        replaces = {name: edge.replaces for name, edge in self.channel_edges(rendered).items()}
        expected = {"lathe.v1.0.0": "", "lathe-v1.0.0-2": "lathe.v1.0.0", "lathe-v1.0.0-10": "lathe-v1.0.0-2"}
        self.assertEqual(replaces, expected)

    def test_a_bundle_joins_a_catalog_where_it_would_have_been_from_the_start(self) -> None:
        folders = [self.bundle(version) for version in ("1.0.0", "1.1.0", "1.1.1", "2.0.0")]

        for mode in ("replaces", "semver", "semver-skippatch"):
            link = f"--link --mode {mode}"
            expected = self.channel_edges(self.render(link, *folders))
            for late in folders:
                with self.subTest(mode=mode, late=late):
                    self.write("earlier.json", self.render(link, *(folder for folder in folders if folder != late)))
                    self.olm(f"catalog validate --mode {mode} earlier.json", late)
                    joined = self.channel_edges(self.render(link, "earlier.json", late))

                    # A patch that comes to be skipped keeps the edge that it was published with.
                    skipped = {name for edge in joined.values() for name in edge.skips}
                    self.assertEqual(joined | {name: ("", []) for name in skipped}, expected)

    def test_a_related_image_that_is_given_as_a_url_loses_its_scheme(self) -> None:
        rendered = self.render("--link", CORPUS / "bundles/kuadrant-operator/0.11.1")
        (bundle,) = of_schema(rendered, "olm.bundle").values()
        self.assertIn({"name": "wasmshim", "image": "quay.io/kuadrant/wasm-shim:v0.6.0"}, bundle["relatedImages"])
        self.run_line("opm validate", self.write("good.json", rendered))

        bundle["relatedImages"][0]["image"] = "oci://quay.io/a/b:1"
        self.assertIn("relatedImages", self.run_line("opm validate", self.write("bad.json", rendered), code=1).stderr)
