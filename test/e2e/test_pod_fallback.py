"""Images that the daemon cannot pull and the node can."""

from cluster import NODE_ONLY_REGISTRY, get
from installation import Installed
from sample import Operator


class PodFallback(Installed):
    def test_installs_from_a_catalog_and_bundle_that_only_the_node_can_pull(self) -> None:
        operator = Operator("chisel", NODE_ONLY_REGISTRY)
        operator.install()
        self.assertEqual(operator.running_version(), "1.0.0")
        self.assertEqual(operator.listed_head(), "chisel.v1.0.0")

        pulls = get("events -A --field-selector reason=Pulled")["items"]
        for image in ("chisel-catalog", "chisel-bundle"):
            self.assertIn(f"{NODE_ONLY_REGISTRY}/e2e/{image}", " ".join(event["message"] for event in pulls))
