"""Control characters in an author's files never reach the terminal."""

import json

import samples
from author import Result
from documents import json_stream, yaml_stream

# Escape and its one-byte form, bell, carriage return, delete, and the override that reverses text.
CONTROLS = "\x1b\x9b\x07\r\x7f\u202e"
TEXT = f"before{CONTROLS}after"


class Terminal(samples.Project):
    def assert_harmless(self, result: Result) -> None:
        printed = result.stdout + result.stderr
        self.assertRegex(printed, "(?s)before.*after", result.args)
        self.assertEqual([control for control in CONTROLS if control in printed], [], result.args)

    def test_data_is_escaped_and_reads_back_the_same(self) -> None:
        catalog = samples.catalog(channel_name=TEXT)
        self.write("c/saw.json", catalog)
        as_json = self.olm("catalog render c -o json")
        as_yaml = self.olm("catalog render c -o yaml")
        self.assertEqual(json_stream(as_json.stdout), catalog)
        self.assertEqual(yaml_stream(as_yaml.stdout), catalog)
        for result in (as_json, as_yaml, self.olm("catalog graph c"), self.olm("catalog init saw -c", TEXT)):
            self.assert_harmless(result)

    def test_problems_of_a_catalog(self) -> None:
        package, channel, *bundles = samples.catalog()
        self.write("c/saw.json", [package, channel, *bundles, {**samples.bundle("3.0.0"), "name": TEXT}])
        self.write(f"c/{TEXT}.yaml", "a: b\n c: [\n")
        for line in ("validate c", "validate c -o json", "validate c -o yaml", "render c", "graph c"):
            self.assert_harmless(self.olm(f"catalog {line}", code=1))
        self.assert_harmless(self.run_line("opm validate c", code=1))

    def test_problems_of_a_project_a_bundle_and_a_package(self) -> None:
        stranger = [{"apiVersion": "v1", "kind": TEXT, "metadata": {"name": "x"}}]
        self.write("deploy/stranger.json", stranger)
        self.assert_harmless(self.olm("gen-csv --csv-version 1.0.0 --output-dir manifests", code=1))
        self.assert_harmless(self.olm("bundle generate --package lathe --version 1.0.0", code=1))

        (self.work / "deploy/stranger.json").unlink()
        self.olm("gen-csv --csv-version 1.0.0 --output-dir manifests")
        self.olm("bundle generate --package lathe --version 1.0.0")
        self.write("bundle/manifests/stranger.json", stranger)
        self.assert_harmless(self.olm("bundle validate", code=1))
        self.edit("manifests/lathe/lathe.package.yaml", "lathe.v1.0.0", json.dumps(TEXT))
        self.assert_harmless(self.run_line("initializer", code=1))
