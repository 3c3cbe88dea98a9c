"""The main job, from the two quickstart files."""

from cluster import kubectl, wait, wait_deleted
from installation import Installed, wait_serving_packages
from sample import Operator
from support.waiting import eventually


class Quickstart(Installed):
    def test_installs_an_operator_and_upgrades_it_when_the_catalog_moves(self) -> None:
        operator = Operator("anvil")
        operator.install()
        self.assertEqual(operator.running_version(), "1.0.0")

        operator.offer("1.0.0", "1.1.0")
        operator.wait_succeeded("1.1.0")
        wait_deleted(operator.csv("1.0.0"))
        wait("-n anvil subscription/anvil", "jsonpath={.status.installedCSV}=anvil.v1.1.0")
        eventually(lambda: self.assertEqual(operator.running_version(), "1.1.0"))

    def test_kubectl_lists_the_packages_of_a_global_catalog(self) -> None:
        Operator("bellows").offer("1.0.0")
        wait_serving_packages()

        def listed() -> None:
            lines = kubectl("get packagemanifests").splitlines()
            self.assertTrue(lines)
            header, *rows = (line.split() for line in lines)
            self.assertEqual(header, ["NAME", "CATALOG", "AGE"])
            self.assertIn("bellows", [row[0] for row in rows])

        eventually(listed)
