"""A Demo's operand, which runs the daemon's own image."""

import json

from cluster import apply, service_ip, wait
from installation import Installed, create_namespace
from support.connections import http_get
from support.objects import Object, manifest
from support.waiting import eventually


class Demo(Installed):
    def test_operand_serves_the_merged_configuration_and_follows_changes(self) -> None:
        create_namespace("demo")
        # The node may not route to the webhooks' Service yet, although the daemon is ready.
        eventually(lambda: self.configure(overrides={"shape": "square"}))
        wait("-n demo demo/example", "condition=Available")
        eventually(lambda: self.assert_serves(colour="red", shape="square"))

        self.configure(overrides={"colour": "blue"})
        eventually(lambda: self.assert_serves(colour="blue", shape="round"))

    def configure(self, overrides: Object) -> None:
        spec = {
            "managementState": "Managed",
            "observedConfig": {"colour": "red", "shape": "round"},
            "unsupportedConfigOverrides": overrides,
        }
        apply(manifest("operator.cloud.com/v1", "Demo", "example", "demo", spec=spec))

    def assert_serves(self, **expected: str) -> None:
        status, body = http_get(service_ip("demo", "example-operand"), 80, "/")
        self.assertEqual(status, 200, body)
        served = json.loads(body)
        self.assertEqual({key: served.get(key) for key in expected}, expected)
