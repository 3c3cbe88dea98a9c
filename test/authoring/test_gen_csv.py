"""gen-csv."""

import json
import signal
import subprocess

from documents import edges, of_schema
from samples import CRD, CRD_FILE, DEPLOYMENT, RBAC, Project

PACKAGE = "deploy/olm-catalog/lathe"
PACKAGE_FILE = f"{PACKAGE}/lathe.package.yaml"


def csv_file(version: str) -> str:
    return f"{PACKAGE}/{version}/lathe.v{version}.clusterserviceversion.yaml"


class GenCsv(Project):
    def edit_by_hand(self, version: str) -> None:
        self.edit(csv_file(version), "displayName: Lathe", "displayName: Wood lathe")
        self.edit(csv_file(version), "capabilities: Basic Install", "capabilities: Auto Pilot")
        self.edit(csv_file(version), "\nspec:\n", "\nspec:\n  keywords: [oak]\n  skips: [lathe.v0.0.1]\n")

    def assert_edits_and_image(self, version: str, image: str) -> None:
        csv = self.read(csv_file(version))
        self.assertEqual(csv["metadata"]["annotations"]["capabilities"], "Auto Pilot")
        self.assertEqual(csv["spec"]["keywords"], ["oak"])
        self.assertEqual(
            [crd["displayName"] for crd in csv["spec"]["customresourcedefinitions"]["owned"]], ["Wood lathe"]
        )
        (deployment,) = csv["spec"]["install"]["spec"]["deployments"]
        self.assertEqual(deployment["spec"]["template"]["spec"]["containers"][0]["image"], image)

    def test_manifests_become_a_csv_and_a_package(self) -> None:
        listed = self.olm("gen-csv --operator-name lathe --csv-version 0.1.0 --csv-channel 4.10").stdout
        self.assertEqual(listed.split(), [csv_file("0.1.0"), f"{PACKAGE}/0.1.0/{CRD_FILE}", PACKAGE_FILE])
        channels = [{"name": "4.10", "currentCSV": "lathe.v0.1.0"}]
        self.assertEqual(
            self.read(PACKAGE_FILE), {"packageName": "lathe", "defaultChannel": "4.10", "channels": channels}
        )

        csv = self.read(csv_file("0.1.0"))
        strategy = csv["spec"]["install"]["spec"]
        rule = {"apiGroups": ["workshop.example.com"], "resources": ["lathes"], "verbs": ["get"]}
        self.assertEqual(strategy["permissions"], [{"serviceAccountName": "lathe", "rules": [rule]}])
        (variable,) = strategy["deployments"][0]["spec"]["template"]["spec"]["containers"][0]["env"]
        self.assertEqual(variable["valueFrom"]["fieldRef"]["fieldPath"], "metadata.annotations['olm.targetNamespaces']")
        examples = json.loads(csv["metadata"]["annotations"]["alm-examples"])
        self.assertEqual(examples, [self.read("deploy/crds/example.yaml")])
        self.olm("catalog validate deploy/olm-catalog")

    def test_a_second_run_changes_nothing(self) -> None:
        self.olm("gen-csv --csv-version 0.1.0")
        before = self.snapshot()
        self.assertEqual(self.olm("gen-csv --csv-version 0.1.0 --update-crds").stderr, "")
        self.assertEqual(self.snapshot(), before)

    def test_hand_edits_outlive_a_change_of_the_manifests(self) -> None:
        self.olm("gen-csv --csv-version 0.1.0")
        self.edit_by_hand("0.1.0")
        self.edit("deploy/operator.yaml", "lathe:1", "lathe:2")
        self.olm("gen-csv --csv-version 0.1.0")
        self.assert_edits_and_image("0.1.0", "registry.example.com/lathe:2")
        self.assertEqual(self.read(csv_file("0.1.0"))["spec"]["skips"], ["lathe.v0.0.1"])

    def test_from_version_inherits_hand_edits_and_replaces_it(self) -> None:
        self.olm("gen-csv --csv-version 0.1.0")
        self.edit_by_hand("0.1.0")
        self.edit("deploy/operator.yaml", "lathe:1", "lathe:2")
        self.assertEqual(self.olm("gen-csv --csv-version 0.2.0 --from-version 0.1.0").stderr, "")
        self.assert_edits_and_image("0.1.0", "registry.example.com/lathe:1")
        self.assert_edits_and_image("0.2.0", "registry.example.com/lathe:2")
        self.assertEqual(
            edges(of_schema(self.render(PACKAGE), "olm.channel")["alpha"]),
            {"lathe.v0.1.0": ("", ["lathe.v0.0.1"]), "lathe.v0.2.0": ("lathe.v0.1.0", [])},
        )

    def test_a_head_that_is_left_with_no_upgrade_is_named(self) -> None:
        self.olm("gen-csv --csv-version 0.1.0")
        self.assertRegex(self.olm("gen-csv --csv-version 0.2.0").stderr, r"lathe\.v0\.1\.0.*--from-version")

    def test_the_default_channel_moves_only_when_asked(self) -> None:
        self.olm("gen-csv --csv-version 0.1.0")
        for flag, default in (("", "alpha"), ("--default-channel", "stable")):
            self.olm(f"gen-csv --csv-version 0.2.0 --from-version 0.1.0 --csv-channel stable {flag}")
            package = self.read(PACKAGE_FILE)
            self.assertEqual(package["defaultChannel"], default)
            heads = [channel["currentCSV"] for channel in package["channels"]]
            self.assertEqual(heads, ["lathe.v0.1.0", "lathe.v0.2.0"])

    def test_a_crd_is_rewritten_only_when_asked(self) -> None:
        self.olm("gen-csv --csv-version 0.1.0")
        self.edit("deploy/crds/crd.yaml", "first", "second")
        copy = self.work / PACKAGE / "0.1.0" / CRD_FILE
        self.assertIn("--update-crds", self.olm("gen-csv --csv-version 0.1.0").stderr)
        self.assertIn("first", copy.read_text())
        self.olm("gen-csv --csv-version 0.1.0 --update-crds")
        self.assertIn("second", copy.read_text())

    def test_manifests_read_the_same_however_they_are_saved(self) -> None:
        def generated(name: str, flags: str = "", stdin: str = "") -> bytes:
            self.olm(f"gen-csv --csv-version 0.1.0 --output-dir ../{name} {flags}", stdin=stdin)
            return (self.home / name / "lathe/0.1.0/lathe.v0.1.0.clusterserviceversion.yaml").read_bytes()

        (self.work / "deploy/crds/example.yaml").unlink()
        plain = generated("plain")
        self.assertEqual(generated("piped", "--deploy-dir -", "---\n".join((DEPLOYMENT, RBAC, CRD))), plain)
        for encoding in ("utf-8-sig", "utf-16"):
            self.write("deploy/rbac.yaml", RBAC.replace("\n", "\r\n").encode(encoding))
            self.assertEqual(generated(encoding), plain)
        (self.work / "deploy/rbac.yaml").unlink()
        (self.work / "deploy/rbac.yaml").symlink_to(self.write("elsewhere.yaml", RBAC))
        self.assertEqual(generated("linked"), plain)

    def test_wrong_arguments_are_named_and_nothing_is_written(self) -> None:
        before = self.snapshot()
        for flags, message in {
            "--csv-version v1": "1.2.3",
            "--csv-version 1.0.0 --operator-name ../up": "no package name",
            "--csv-version 1.0.0 --from-version 0.9.0": "0.9.0.clusterserviceversion.yaml does not exist",
            "--csv-version 1.0.0 --csv-channel ''": "--csv-channel",
            "--csv-version 1.0.0 --deploy-dir absent": "absent does not exist",
            "--csv-version 1.0.0 --deploy-dir deploy/crds": "no Deployment",
        }.items():
            with self.subTest(flags):
                self.assertIn(message, self.olm(f"gen-csv {flags}", code=1).stderr)
                self.assertEqual(self.snapshot(), before)

    def test_every_torn_manifest_is_named(self) -> None:
        self.write("deploy/a.yaml", "a: b\n c: [\n")
        self.write("deploy/b.yaml", "a:\n  b: 1\n\tc: 2\n")
        self.assertRegex(self.olm("gen-csv --csv-version 1.0.0", code=1).stderr, r"a\.yaml:2: .*\n.*b\.yaml:[23]: ")

    def test_an_object_with_no_name_or_a_second_copy_is_refused(self) -> None:
        for text, message in (("apiVersion: v1\nkind: ConfigMap\n", "no name"), (DEPLOYMENT, "operator.yaml:1")):
            self.write("deploy/z.yaml", text)
            self.assertRegex(self.olm("gen-csv --csv-version 1.0.0", code=1).stderr, rf"z\.yaml:1: .*{message}")

    def test_a_write_that_fails_leaves_every_file_as_it_was(self) -> None:
        self.olm("gen-csv --csv-version 0.1.0")
        self.write(f"{PACKAGE}/0.2.0", "a file, where a folder must go")
        before = self.snapshot()
        self.assertIn("cannot write", self.olm("gen-csv --csv-version 0.2.0 --from-version 0.1.0", code=1).stderr)
        self.assertEqual(self.snapshot(), before)

    def test_an_interruption_ends_it_with_nothing_written(self) -> None:
        before = self.snapshot()
        command = ["kubectl-olm", "gen-csv", "--csv-version=0.1.0", "--deploy-dir=-"]
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=self.work, env=self.env, text=True, **pipes) as client:
            # More than a pipe holds, so this returns only once the client is reading.
            client.stdin.write(DEPLOYMENT + "# more\n" * 20_000)
            client.stdin.flush()
            client.send_signal(signal.SIGINT)
            self.assertEqual(client.wait(timeout=20), 130)
            self.assertEqual(client.stderr.read().strip(), "Interrupted. Nothing was changed.")
        self.assertEqual(self.snapshot(), before)
