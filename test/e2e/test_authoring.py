"""From an author's files to a running operator, with kubectl-olm and no container engine."""

import shutil
import tempfile
from pathlib import Path

from cluster import REGISTRY, ROOT, STATE, apply, get, kubectl, wait
from installation import Installed, client, create_namespace
from support.objects import V1ALPHA1, manifest
from support.waiting import eventually

SUCCEEDED = "jsonpath={.status.phase}=Succeeded"


class Authoring(Installed):
    def setUp(self) -> None:
        self.project = Path(tempfile.mkdtemp(dir=STATE))
        shutil.copytree(ROOT / "test/e2e/project", self.project, dirs_exist_ok=True)

    def olm(self, arguments: str) -> str:
        return client(arguments, self.project)

    def gen_csv(self, package: str) -> Path:
        self.olm(f"gen-csv --operator-name {package} --csv-version 0.1.0 --csv-channel alpha --update-crds")
        return self.project / f"deploy/olm-catalog/{package}/0.1.0/{package}.v0.1.0.clusterserviceversion.yaml"

    def assert_lathe_runs(self, namespace: str, package: str) -> None:
        """Also takes it away, so that the API is free for the next test."""
        wait(f"-n {namespace} csv/{package}.v0.1.0", SUCCEEDED)
        self.assertEqual(kubectl(f"-n {namespace} exec deployment/lathe -- sh -c 'echo running'"), "running\n")
        kubectl(f"-n {namespace} auth can-i list lathes --as=system:serviceaccount:{namespace}:lathe")
        kubectl(f"-n {namespace} delete subscriptions,csv --all")
        kubectl("delete crd/lathes.workshop.example.com")

    def test_plain_manifests_become_a_catalog_that_installs_and_serves_itself(self) -> None:
        image = f"{REGISTRY}/e2e/lathe-catalog:latest"
        self.gen_csv("lathe")
        self.olm(f"catalog build deploy/olm-catalog -t {image}")
        self.olm(f"catalog push {image} --use-http")
        self.olm(f"catalog add lathes {image} -n olm")
        create_namespace("lathe")
        self.olm("install lathe -n lathe -y")
        self.assert_lathe_runs("lathe", "lathe")

        # As upstream OLM runs a catalog: the image's own command, with this probe.
        create_namespace("served")
        probe = {"exec": {"command": ["grpc_health_probe", "-addr=:50051"]}, "periodSeconds": 1, "timeoutSeconds": 5}
        container = {"name": "registry-server", "image": image, "readinessProbe": probe}
        pod = {"containers": [container], "terminationGracePeriodSeconds": 0}
        wait("-n served serviceaccount/default", "create")
        apply(manifest("v1", "Pod", "catalog", "served", spec=pod))
        wait("-n served pod/catalog", "condition=Ready")
        source = {"sourceType": "grpc", "address": f"{get('-n served pod/catalog')['status']['podIP']}:50051"}
        apply(manifest(V1ALPHA1, "CatalogSource", "pod", "served", spec=source))
        heads = "-n served get packagemanifests -l catalog=pod -o jsonpath={..currentCSV}"
        eventually(lambda: self.assertEqual(kubectl(heads), "lathe.v0.1.0"))

    def test_a_generated_csv_runs_when_applied_beside_the_projects_crd_and_rbac(self) -> None:
        csv = self.gen_csv("by-hand")
        create_namespace("by-hand")
        group = {"targetNamespaces": ["by-hand"]}
        apply(manifest("operators.coreos.com/v1", "OperatorGroup", "group", "by-hand", spec=group))
        kubectl(f"-n by-hand apply -f {self.project}/deploy/crds -f {self.project}/deploy/rbac.yaml -f {csv}")
        self.assert_lathe_runs("by-hand", "by-hand")
