"""catalog init, render, validate, graph and serve."""

import base64
import json
import re

import samples
from author import Author, grpc
from documents import edges, json_stream, of_schema, yaml_stream

FAULTY = """\
schema: olm.package
name: saw
defaultChannel: absent
---
schema: olm.channel
package: saw
name: stable
entries: [{name: saw.v1.0.0}, {name: saw.v9.0.0, replaces: saw.v1.0.0}]
---
schema: olm.channel
package: saw
name: 4.10
"""
FAULTS = [(1, '"absent"'), (4, "saw.v9.0.0 has no bundle"), (9, "expected a string")]


class Init(Author):
    def test_a_package_gets_its_description_and_icon(self) -> None:
        self.write("README.md", "# Säge\r\n".encode("utf-16"))
        picture = self.write("logo", '<svg xmlns="http://www.w3.org/2000/svg"/>').read_bytes()
        icon = {"mediatype": "image/svg+xml", "base64data": base64.b64encode(picture).decode()}
        self.assertEqual(
            yaml_stream(self.olm("catalog init saw -c 4.10 -d README.md -i logo -o yaml").stdout),
            [
                {
                    "schema": "olm.package",
                    "name": "saw",
                    "defaultChannel": "4.10",
                    "description": "# Säge\n",
                    "icon": icon,
                }
            ],
        )

    def test_a_wrong_name_or_icon_is_refused(self) -> None:
        self.write("logo.png", "words")
        self.assertIn("not a PNG", self.olm("catalog init saw -i logo.png", code=1).stderr)
        self.assertIn("no package name", self.olm("catalog init My_Saw", code=1).stderr)


class Render(Author):
    def test_documents_come_in_opms_order_with_all_that_is_unknown(self) -> None:
        notes = {"schema": "example.notes", "package": "saw", "texts": ["yes", "0644", "1e3", "12:30", " a\n", "<&>"]}
        deprecations = {"schema": "olm.deprecations", "package": "saw", "entries": []}
        ordered = [*samples.catalog(), notes, deprecations, {"schema": "example.loose"}]
        self.write("catalog/all.json", ordered[::-1])
        self.assertEqual(self.render("catalog"), ordered)
        self.assertEqual(yaml_stream(self.olm("catalog render catalog -o yaml").stdout), ordered)

    def test_a_pipe_is_read(self) -> None:
        text = self.write("saw.json", samples.catalog()).read_text()
        for name in ("-", "/dev/stdin"):
            self.assertEqual(json_stream(self.olm(f"catalog render {name}", stdin=text).stdout), samples.catalog())
        self.assertIn(
            "saw.v2.0.0 has no bundle", self.olm("catalog graph -", stdin=text.rsplit("\n", 2)[0], code=1).stderr
        )


class Loose(samples.Project):
    def test_each_mode_draws_its_own_edges(self) -> None:
        self.bundle("1.0.0")
        self.bundle("1.1.0", "--replaces lathe.v1.0.0")
        self.bundle("1.1.1", "--replaces lathe.v1.0.0")
        for mode, expected in {
            "replaces": ("lathe.v1.0.0", []),
            "semver": ("lathe.v1.1.0", []),
            "semver-skippatch": ("lathe.v1.0.0", ["lathe.v1.1.0"]),
        }.items():
            channel = of_schema(self.render(f"bundles --link --mode {mode}"), "olm.channel")["alpha"]
            self.assertEqual(edges(channel)["lathe.v1.1.1"], expected, mode)
        self.assertIn("several heads", self.olm("catalog validate bundles", code=1).stderr)
        self.olm("catalog validate bundles --mode semver")

    def test_a_bundle_is_named_by_the_image_template(self) -> None:
        (bundle,) = self.render(
            "--alpha-image-ref-template example.com/{{.Package}}:{{.Version}}", self.bundle("1.0.0")
        )
        self.assertEqual(bundle["image"], "example.com/lathe:1.0.0")
        self.assertEqual(
            [related["image"] for related in bundle["relatedImages"]], [bundle["image"], "registry.example.com/lathe:1"]
        )
        types = [prop["type"] for prop in bundle["properties"]]
        self.assertEqual(types, ["olm.gvk", "olm.package", "olm.bundle.object", "olm.bundle.object"])

    def test_every_problem_of_package_manifests_is_listed(self) -> None:
        self.olm("gen-csv --csv-version 1.0.0 --output-dir packages")
        self.olm("gen-csv --csv-version 2.0.0 --output-dir packages --csv-channel beta")
        (self.work / "packages/lathe/1.0.0" / samples.CRD_FILE).unlink()
        self.edit("packages/lathe/lathe.package.yaml", "lathe.v2.0.0", "lathe.v3.0.0")
        self.write("packages/torn.yaml", "a: b\n c: [\n")
        errors = json.loads(self.olm("catalog validate packages -o json", code=1).stdout)["errors"]
        self.assertEqual(len(errors), 3, errors)
        for error in errors:
            self.assertRegex(error["place"], r"\.yaml:\d+$")
            self.assertTrue(error["fix"])
        for part in ("torn.yaml:2", "lathes.workshop.example.com", "lathe.v3.0.0"):
            self.assertIn(part, json.dumps(errors))


class Templates(Author):
    def template(self, **fields: object) -> None:
        self.write("known.json", [samples.bundle(version) for version in ("1.0.0", "1.0.1", "1.1.0", "2.0.0")])
        self.write("source/template.json", [{"schema": "olm.semver", **fields}])

    @staticmethod
    def tier(*versions: str) -> object:
        return {"bundles": [{"image": samples.bundle(version)["image"]} for version in versions]}

    def test_minor_channels_and_the_most_stable_default(self) -> None:
        self.template(candidate=self.tier("2.0.0", "1.1.0"), stable=self.tier("1.1.0", "1.0.1", "1.0.0"))
        rendered = self.render("source --reuse known.json")
        self.assertEqual(rendered[0]["defaultChannel"], "stable-v1.1")
        self.assertEqual(
            {name: edges(channel) for name, channel in of_schema(rendered, "olm.channel").items()},
            {
                "candidate-v1.1": {"saw.v1.1.0": ("", [])},
                "candidate-v2.0": {"saw.v2.0.0": ("", [])},
                "stable-v1.0": {"saw.v1.0.0": ("", []), "saw.v1.0.1": ("", ["saw.v1.0.0"])},
                "stable-v1.1": {"saw.v1.1.0": ("saw.v1.0.1", ["saw.v1.0.0"])},
            },
        )
        self.assertIn("stable-v1.1", self.olm("catalog graph source --reuse known.json").stdout)

    def test_a_template_beside_a_catalog_is_expanded_too(self) -> None:
        self.template(stable=self.tier("1.0.0"))
        self.write("source/axe.json", json.loads(json.dumps(samples.catalog()).replace("saw", "axe")))
        drawn = self.olm("catalog graph source --reuse known.json").stdout
        self.assertEqual(re.findall(r'subgraph p\d+\["(.*)"', drawn), ["axe", "saw"])

    def test_a_faulty_template_is_refused_as_a_file_and_in_a_folder(self) -> None:
        for fields, message in (
            ({"stabel": self.tier("1.0.0")}, "stabel"),
            ({"stable": {"bundles": [{"imgae": "x"}]}}, "no image"),
            ({"stable": self.tier("1.0.0"), "defaultChannelTypePreference": "major"}, '"major"'),
        ):
            self.template(**fields)
            for source in ("source", "source/template.json"):
                self.assertIn(message, self.olm(f"catalog validate {source} --reuse known.json", code=1).stderr)


class Validate(Author):
    def test_one_run_lists_every_problem_with_file_line_and_fix(self) -> None:
        self.write("c/saw.yaml", FAULTY)
        bundles = [{**samples.bundle("1.0.0"), "image": "No Image"}, samples.bundle("1.1.0"), samples.bundle("v2")]
        self.write("c/bundles.json", bundles)
        self.write("c/torn.json", '{"schema": "a"}\n{"schema": "b"}\n{"schema": }\n')
        expected = [
            *((f"c/saw.yaml:{line}", cause) for line, cause in FAULTS),
            ("c/bundles.json:1", "No Image"),
            ("c/bundles.json:2", "in no channel"),
            ("c/bundles.json:3", '"v2"'),
            ("c/torn.json:3", "expected value"),
        ]
        self.assert_problems("catalog validate c", expected)

    def test_a_single_file_has_its_lines_too(self) -> None:
        self.write("saw.yaml", f"{FAULTY}---\n{json.dumps(samples.bundle('1.0.0'))}\n")
        self.assert_problems("catalog validate saw.yaml", [(f"saw.yaml:{line}", cause) for line, cause in FAULTS])

    def test_another_file_needs_the_ignore_file(self) -> None:
        self.write("c/saw.json", samples.catalog())
        self.write("c/README.md", "# Saw\n\nIt cuts.\n")
        self.assertRegex(self.olm("catalog validate c", code=1).stderr, r"c/README\.md:1: .*\.indexignore")
        self.write("c/.indexignore", "*.md\n")
        self.olm("catalog validate c")

    def test_nothing_is_not_a_valid_catalog(self) -> None:
        self.write("c/saw.json", "")
        self.assertIn("no catalog", self.olm("catalog validate c", code=1).stderr)
        self.assertIn("absent", self.olm("catalog validate absent", code=1).stderr)


class Graph(Author):
    def drawn(self, flags: str = "") -> list[tuple[str, str, str]]:
        """Each edge of the graph, as the old version, the edge's label and the new version."""
        text = self.olm(f"catalog graph c {flags}").stdout
        self.assertTrue(text.startswith("graph LR\n"))

        versions = dict(re.findall(r'(\w+)\["saw\.v(.*)"\]', text))
        arrows = re.findall(r'(\w+) -- "(.*)" --> (\w+)', text)
        return sorted((versions[old_node], label, versions[new_node]) for old_node, label, new_node in arrows)

    def test_edges_run_from_old_to_new(self) -> None:
        self.write("c/saw.json", samples.catalog())
        last = ("1.1.0", "replace", "2.0.0")
        self.assertEqual(
            self.drawn(), [("1.0.0", "replace", "1.1.0"), ("1.0.0", "skipRange(#60;2.0.0)", "2.0.0"), last]
        )
        self.assertEqual(self.drawn("-p saw --minimum-edge saw.v1.1.0"), [last])

    def test_an_unknown_name_is_refused(self) -> None:
        self.write("c/saw.json", samples.catalog())
        self.assertIn('did you mean "saw"', self.olm("catalog graph c -p saws", code=1).stderr)
        self.assertIn("saw.v7", self.olm("catalog graph c --minimum-edge saw.v7", code=1).stderr)


class Serve(samples.Project):
    def test_a_bundles_folder_is_served_with_its_manifests(self) -> None:
        with self.serving("kubectl-olm catalog serve", self.bundle("1.0.0")) as address:
            (head,) = grpc(address, "api.Registry/GetBundleForChannel", pkgName="lathe", channelName="alpha")
        kinds = sorted(json.loads(text)["kind"] for text in head["object"])
        self.assertEqual(kinds, ["ClusterServiceVersion", "CustomResourceDefinition"])
