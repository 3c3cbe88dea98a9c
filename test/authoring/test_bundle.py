"""bundle generate and bundle validate."""

import json

from samples import BUNDLED_CRD_FILE, CRD, DEPLOYMENT, Project

CSV = "bundle/manifests/lathe.clusterserviceversion.yaml"
ANNOTATIONS = "bundle/metadata/annotations.yaml"
KEY = "operators.operatorframework.io.bundle."

FAULTY_CSV = """\
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: Lathe_1
  annotations:
    olm.skiprange: <1.0.0
    alm-examples: '[{"apiVersion": "a.io/v1", "kind": "Stranger"}]'
spec:
  version: one
  minKubeVersion: "1.30"
  displayName: Lathe
  installModes:
    - {type: OwnNamespace, supported: false}
  customresourcedefinitions:
    owned:
      - {name: lathes.workshop.example.com, version: v2, kind: Lathe}
  install: {strategy: deployment}
"""
CSV_FAULTS = [
    (f"{CSV}:4", "Lathe_1"),
    (f"{CSV}:6", "wrong case"),
    (f"{CSV}:7", "Stranger"),
    (f"{CSV}:9", '"one"'),
    (f"{CSV}:10", '"1.30"'),
    (f"{CSV}:12", "no install mode"),
    (f"{CSV}:15", '"v2"'),
]


class Generate(Project):
    def test_a_generated_bundle_is_valid_and_keeps_what_was_added(self) -> None:
        self.olm("bundle generate --package lathe --version 1.0.0 --channels fast,stable --default-channel stable")
        self.edit(CSV, "\nspec:\n", "\nspec:\n  minKubeVersion: 1.30.0\n")
        self.edit(ANNOTATIONS, "annotations:\n", "annotations:\n  example.com/own: kept\n")
        self.olm("bundle generate --package lathe --version 1.1.0 --replaces lathe.v1.0.0")
        self.assertEqual(self.olm("bundle validate").stderr, "")

        spec = self.read(CSV)["spec"]
        self.assertEqual(
            [spec[field] for field in ("version", "replaces", "minKubeVersion")], ["1.1.0", "lathe.v1.0.0", "1.30.0"]
        )
        annotations = self.read(ANNOTATIONS)["annotations"]
        keys = ("example.com/own", f"{KEY}package.v1", f"{KEY}channels.v1", f"{KEY}channel.default.v1")
        self.assertEqual([annotations[key] for key in keys], ["kept", "lathe", "fast,stable", "stable"])

    def test_what_gen_csv_wrote_is_not_taken_for_the_projects_manifests(self) -> None:
        self.olm("gen-csv --csv-version 0.1.0")
        self.edit("deploy/crds/crd.yaml", "first", "second")
        self.olm("bundle generate --package lathe --version 1.0.0")
        self.assertEqual(len(self.read(CSV)["spec"]["customresourcedefinitions"]["owned"]), 1)
        self.assertEqual(self.read(f"bundle/manifests/{BUNDLED_CRD_FILE}"), self.read("deploy/crds/crd.yaml"))

    def test_a_release_is_part_of_the_name(self) -> None:
        self.olm("bundle generate --package lathe --version 1.0.0")
        self.edit(CSV, "\nspec:\n", "\nspec:\n  release: '2'\n")
        self.olm("bundle generate --package lathe")

        self.assertEqual(self.read(CSV)["metadata"]["name"], "lathe-v1.0.0-2")
        self.olm("bundle validate")

    def test_what_is_left_over_is_named(self) -> None:
        self.write("bundle/manifests/old.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: old}\n")
        self.olm("bundle generate --package lathe --version 1.1.0 --replaces lathe.v1.0.0")
        warnings = self.olm("bundle generate --package lathe --version 1.2.0").stderr
        for part in ("bundle/manifests/old.yaml", "--replaces lathe.v1.1.0"):
            self.assertIn(part, warnings)


class Validate(Project):
    def setUp(self) -> None:
        super().setUp()
        self.olm("bundle generate --package lathe --version 1.0.0")

    def test_one_run_lists_every_problem_with_file_line_and_fix(self) -> None:
        self.write(CSV, FAULTY_CSV)
        self.write(
            ANNOTATIONS,
            f"annotations:\n  {KEY}mediatype.v1: registry+v1\n  {KEY}package.v1: lathe\n  {KEY}channels.v1: a, b\n",
        )
        self.write("bundle/metadata/dependencies.yaml", "# Needs\ndependencies:\n  - {type: olm.wish, value: {}}\n")
        self.write("bundle/manifests/job.yaml", "apiVersion: batch/v1\nkind: Job\nmetadata: {name: once}\n")
        self.write("bundle/manifests/torn.yaml", "a: b\n c: [\n")
        budget = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: b}\nspec: {maxUnavailable: 0}\n"
        self.write("bundle/manifests/two.yaml", f"{budget}---\napiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\n")
        others = [
            (f"{ANNOTATIONS}:4", '"a, b"'),
            ("bundle/metadata/dependencies.yaml:2", "olm.wish"),
            ("bundle/manifests/job.yaml:2", "Job"),
            ("bundle/manifests/torn.yaml:2", "mapping"),
            ("bundle/manifests/two.yaml:4", "drained"),
            ("bundle/manifests/two.yaml:5", "first object"),
        ]
        self.assert_problems("bundle validate", CSV_FAULTS + others)

    def test_a_field_of_the_wrong_type_hides_no_other_problem(self) -> None:
        self.write(CSV, f"{FAULTY_CSV}  webhookdefinitions: none\n")
        self.assert_problems("bundle validate", [*CSV_FAULTS, (f"{CSV}:18", "webhookdefinitions")])

    def line_of(self, text: str) -> str:
        return f"{CSV}:{(self.work / CSV).read_text().splitlines().index(text) + 1}"

    def test_an_owned_kind_must_be_the_crds(self) -> None:
        self.edit(f"bundle/manifests/{BUNDLED_CRD_FILE}", "kind: Lathe", "kind: Drill")
        self.assert_problems("bundle validate", [(self.line_of("    owned:"), "Drill")])

    def test_a_listing_is_checked_only_when_asked(self) -> None:
        self.edit(CSV, "Basic Install", "Magic")
        self.olm("bundle validate")
        expected = [(self.line_of("    capabilities: Magic"), "Magic"), (self.line_of("spec:"), "provider")]
        self.assert_problems("bundle validate --operatorhub", expected)

    def assert_one_error(self, cause: str) -> None:
        (error,) = json.loads(self.olm("bundle validate -o json", code=1).stdout)["errors"]
        self.assertIn(cause, error["cause"])

    def test_a_deployment_that_the_api_server_would_refuse_is_an_error(self) -> None:
        variable = "- {name: WATCH_NAMESPACE, value: default}"
        cases = [
            (variable, "- {name: DEBUG, value: true}", "containers[0].env[0].value"),
            ("spec:\n  selector:", 'spec:\n  replicas: "1"\n  selector:', "spec.replicas"),
            ("matchLabels: {app: lathe}", "matchLabels: {app: saw}", "does not select its pods"),
        ]
        for old, new, cause in cases:
            with self.subTest(cause):
                self.write("deploy/operator.yaml", DEPLOYMENT.replace(old, new))
                self.olm("bundle generate --package lathe")
                self.assert_one_error(cause)

    def test_a_crd_that_the_api_server_would_refuse_is_an_error(self) -> None:
        again = "    - {name: v1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}\n"
        conversion = "  conversion: {strategy: Webhook, webhook: {clientConfig: {service: {name: a, namespace: b}}}}\n"
        for addition, cause in ((again, "v1 is listed twice"), (conversion, "no review version")):
            with self.subTest(cause):
                self.write(f"bundle/manifests/{BUNDLED_CRD_FILE}", CRD + addition)
                self.assert_one_error(cause)

    def test_a_description_of_the_wrong_type_is_an_error(self) -> None:
        self.edit(CSV, "\nspec:\n", "\nspec:\n  maintainers: me\n")
        self.assert_one_error("spec.maintainers")

    def test_a_second_copy_is_an_error_only_if_it_differs(self) -> None:
        secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
        self.write("bundle/manifests/a.yaml", secret)
        self.write("bundle/manifests/b.yaml", secret)
        self.assertIn("twice", self.olm("bundle validate").stderr)

        self.write("bundle/manifests/b.yaml", f"{secret}type: Other\n")
        self.assert_one_error("twice")

    def test_empty_examples_and_every_category_of_operatorhub_pass(self) -> None:
        csv = self.read(CSV)
        csv["metadata"]["annotations"] = {"alm-examples": "", "categories": "Drivers and plugins, Storage"}
        csv["spec"]["provider"] = {"name": "Workshop"}
        self.write(CSV, [csv])
        self.assertIn("has no example", self.olm("bundle validate --operatorhub").stderr)
