"""The client under the name operator-sdk, called as the SDK's stock Makefile calls it."""

import json
import os

from author import Result
from documents import yaml_stream
from samples import BUNDLED_CRD_FILE, CRD, DEPLOYMENT, EXAMPLE, RBAC, Project
from support.local_cluster import local_cluster

BASE = "config/manifests/bases/lathe.clusterserviceversion.yaml"
CSV = "bundle/manifests/lathe.clusterserviceversion.yaml"
ANNOTATIONS = "bundle/metadata/annotations.yaml"
SCORECARD = "apiVersion: scorecard.operatorframework.io/v1alpha3\nkind: Configuration\nmetadata: {name: config}\n"
BUILT = "---\n".join([DEPLOYMENT, RBAC, CRD, EXAMPLE, SCORECARD])


class OperatorSdk(Project):
    def setUp(self) -> None:
        super().setUp()
        self.write("PROJECT", 'projectName: lathe\nversion: "3"\n')

    def sdk(self, line: str, code: int = 0, stdin: str = "") -> Result:
        return self.run_line(f"operator-sdk {line}", code=code, stdin=stdin)

    def generate(self, flags: str = "", built: str = BUILT) -> Result:
        return self.sdk(f"generate bundle -q --overwrite --version 1.0.0 {flags}", stdin=built)

    def test_the_steps_of_make_bundle(self) -> None:
        self.sdk("generate kustomize manifests --interactive=false -q")
        self.edit(BASE, "displayName: lathe", "displayName: Lathe # By hand")
        self.sdk("generate kustomize manifests -q")
        self.assertIn("# By hand", (self.work / BASE).read_text())

        self.assertEqual(self.generate("--channels=fast,stable --default-channel=stable").stdout, "")
        self.sdk("bundle validate ./bundle")

        self.assertEqual(self.read(CSV)["spec"]["displayName"], "Lathe")
        self.assertRegex((self.work / CSV).read_text(), r"\n    createdAt: .*Z")
        self.assertEqual(self.read("bundle/tests/scorecard/config.yaml")["kind"], "Configuration")

        dockerfile = (self.work / "bundle.Dockerfile").read_text().splitlines()
        labels = dict(line.removeprefix("LABEL ").split("=") for line in dockerfile if line.startswith("LABEL "))
        self.assertEqual(labels, self.read(ANNOTATIONS)["annotations"])
        self.assertEqual(labels["operators.operatorframework.io.bundle.channels.v1"], "fast,stable")
        self.assertIn("COPY bundle/tests/scorecard /tests/scorecard/", dockerfile)

    def test_a_long_value_stays_on_its_line_for_sed(self) -> None:
        image = f"registry.example.com/lathe@sha256:{'a' * 64}"
        self.generate(built=BUILT.replace("registry.example.com/lathe:1", image))
        self.assertRegex((self.work / CSV).read_text(), f"image: .?{image}.?\n")

    def test_files_that_say_the_same_keep_their_bytes(self) -> None:
        self.generate()
        self.write(f"bundle/manifests/{BUNDLED_CRD_FILE}", f"{CRD}status: {{storedVersions: null}}\n")
        csv = self.read(CSV)
        csv["metadata"]["annotations"]["createdAt"] = "long ago"
        csv["spec"]["apiservicedefinitions"] = {}
        self.write(CSV, json.dumps(csv, default=str))

        before = self.snapshot()
        self.generate()
        self.assertEqual(self.snapshot(), before)

    def test_annotations_are_written_anew_unless_that_is_turned_off(self) -> None:
        self.generate()
        self.edit(ANNOTATIONS, "annotations:\n", "annotations:\n  example.com/own: mine\n")

        self.generate("--overwrite=false")
        self.assertIn("example.com/own", self.read(ANNOTATIONS)["annotations"])
        self.assertIn("loses example.com/own", self.generate().stderr)
        self.assertNotIn("example.com/own", self.read(ANNOTATIONS)["annotations"])

    def test_the_roles_of_extra_accounts_go_into_the_csv(self) -> None:
        built = f"{BUILT}---\n{RBAC.replace('name: lathe', 'name: chisel')}"
        csv, *others = yaml_stream(self.generate("--stdout --extra-service-accounts chisel", built).stdout)

        permissions = csv["spec"]["install"]["spec"]["permissions"]
        self.assertEqual([permission["serviceAccountName"] for permission in permissions], ["chisel", "lathe"])
        self.assertEqual([other["kind"] for other in others], ["CustomResourceDefinition"])
        self.assertFalse((self.work / "bundle").exists())

    def test_a_failed_kustomize_build_writes_nothing(self) -> None:
        self.assertIn("has no manifests", self.sdk("generate bundle --version 1.0.0", code=1).stderr)
        self.assertFalse((self.work / "bundle").exists())

    def test_optional_validators_run_when_they_are_selected(self) -> None:
        self.generate()
        budget = "apiVersion: policy/v1beta1\nkind: PodDisruptionBudget\nmetadata: {name: b}\n"
        self.write("bundle/manifests/budget.yaml", budget)

        removed = "bundle validate bundle --select-optional name=alpha-deprecated-apis --optional-values=k8s-version="
        self.sdk(f"{removed}1.24")
        self.assertIn("do not serve policy/v1beta1", self.sdk(f"{removed}1.25", code=1).stderr)

        suite = self.sdk("bundle validate bundle --select-optional suite=operatorframework -o json-alpha1", code=1)
        (error,) = [output for output in json.loads(suite.stdout)["outputs"] if output["type"] == "error"]
        self.assertIn("no provider", error["message"])
        self.assertIn("--list-optional", self.sdk("bundle validate bundle --select-optional name=x", code=1).stderr)

    def test_images_are_pinned_and_a_bundles_image_is_validated(self) -> None:
        with local_cluster(os.environ["OLM_LOCAL_CLUSTER"], "--registry-only") as cluster:
            image = f"{cluster.registry}/lathe:1"
            self.olm(f"bundle build -t {image}", self.bundle("1.0.0"))
            pinned = self.olm(f"bundle push {image}").stdout.strip()

            self.assertIn(f"{image}/manifests/lathe.", self.sdk(f"bundle validate {image}").stderr)
            self.generate("--use-image-digests", BUILT.replace("registry.example.com/lathe:1", image))

        spec = self.read(CSV)["spec"]
        (container,) = spec["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"]["containers"]
        self.assertEqual(container["image"], pinned)
        self.assertEqual(spec["relatedImages"], [{"name": "main", "image": pinned}])

    def test_what_is_not_offered_names_what_to_use(self) -> None:
        self.assertRegex(self.sdk("version").stdout, r'^operator-sdk version: "v')

        advice = {
            "init --domain example.com": "kubebuilder",
            "olm install": "kubectl olm status",
            "scorecard ./bundle": "bundle validate",
            "generate packagemanifests": "gen-csv",
            "run bundle example.com/b:1 -n a --install-mode Everywhere": "AllNamespaces",
        }
        for line, part in advice.items():
            self.assertIn(part, self.sdk(line, code=1).stderr)
