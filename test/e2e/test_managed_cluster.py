"""The quickstart's Deployment behind the firewall of a private control plane, and the deletion of its namespace."""

from cluster import apply, exists, kubectl, run, wait, wait_deleted
from installation import API_SERVICE, Installed, client, create_namespace, wait_serving_packages
from sample import Operator
from support.objects import manifest
from support.waiting import TIMEOUT_SECONDS, eventually

# The API server runs on the node, and may open only 443 and 10250. The kubelet probes 10261, and pulls from 5000.
# The API server's own port is 6443.
FIREWALL = (
    "OUTPUT --protocol tcp --syn --destination 10.244.0.0/16 "
    "--match multiport ! --destination-ports 443,10250,10261,5000,6443 --jump REJECT"
).split()


class ManagedCluster(Installed):
    @classmethod
    def install(cls) -> None:
        run("iptables", "--insert", *FIREWALL)
        cls.addClassCleanup(run, "iptables", "--delete", *FIREWALL)
        super().install()

    def test_it_serves_through_the_open_port_and_its_namespace_can_be_deleted(self) -> None:
        Operator("gimlet").offer("1.0.0")
        wait_serving_packages()
        eventually(lambda: self.assertIn("gimlet", client("search gimlet")))

        create_namespace("walled")
        wait("validatingwebhookconfiguration/olm-demo", "create")
        demo = manifest("operator.cloud.com/v1", "Demo", "example", "walled", spec={})
        eventually(lambda: apply(demo))
        kubectl(f"-n walled delete demo/example --timeout={TIMEOUT_SECONDS}s")

        kubectl("delete namespace olm --wait=false")
        wait_deleted("namespace/olm")
        self.assertFalse(exists(API_SERVICE))
        kubectl(f"delete namespace walled --timeout={TIMEOUT_SECONDS}s")
