"""operator-sdk run and cleanup, on a local cluster."""

import os
import subprocess

from author import TIMEOUT_SECONDS
from support.local_cluster import local_cluster
from test_carrying_over import Mill, account, binding, role


class RunBundle(Mill):
    def kubectl(self, line: str) -> str:
        command = ["kubectl", "--kubeconfig", self.env["KUBECONFIG"], "--cache-dir", str(self.home), *line.split()]
        return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS).stdout.strip()

    def may(self, user: str, action: str) -> bool:
        return self.kubectl(f"auth can-i {action} --as system:serviceaccount:default:{user}") == "yes"

    def publish(self, registry: str, version: str) -> str:
        image = f"{registry}/mill-bundle:{version}"
        self.olm(f"bundle generate --package mill --version {version}")
        self.olm(f"bundle build -t {image}")
        self.olm(f"bundle push {image}")
        return image

    def test_a_bundle_is_installed_with_its_projects_rights_upgraded_and_removed(self) -> None:
        of_operand = (
            account("stone"),
            role("ClusterRole", "wide", "nodes"),
            binding("ClusterRoleBinding", "ClusterRole", "wide", "stone"),
            role("Role", "local", "secrets"),
            binding("RoleBinding", "Role", "local", "stone"),
        )
        self.save(of_operand)

        with local_cluster(os.environ["OLM_LOCAL_CLUSTER"]) as cluster:
            self.env["KUBECONFIG"] = cluster.kubeconfig
            self.run_line(
                "operator-sdk run bundle --install-mode OwnNamespace", self.publish(cluster.registry, "1.0.0")
            )

            self.assertTrue(self.may("stone", "get nodes"))
            self.assertTrue(self.may("stone", "get secrets -n default"))
            self.assertFalse(self.may("stone", "get secrets -n kube-system"))
            self.assertFalse(self.may("mill", "get nodes"))

            self.run_line("operator-sdk run bundle-upgrade", self.publish(cluster.registry, "1.1.0"))
            self.assertEqual(self.kubectl("get csv mill.v1.1.0 -o jsonpath={.spec.replaces}"), "mill.v1.0.0")

            self.run_line("operator-sdk cleanup mill")
            self.assertEqual(self.kubectl("get csv mill.v1.1.0 -o name"), "")
