"""What Demo's webhooks must do, whether they run in a pod or on the developer's machine."""

import json
import unittest
from collections.abc import Callable
from dataclasses import dataclass

from .objects import Object, manifest
from .waiting import TIMEOUT_SECONDS, eventually

V1 = "operator.cloud.com/v1"
V2 = "operator.cloud.com/v2alpha1"
CRD = "demoes.operator.cloud.com"
DIGEST = "operator.cloud.com/config-digest"
UNMANAGED = {"managementState": "Unmanaged"}


@dataclass(frozen=True)
class Demos:
    """The Demos of one namespace."""

    # Takes kubectl's arguments and its input, and returns its output. A failure is an AssertionError with its errors.
    kubectl: Callable[[str, str], str]
    namespace: str

    def create(self, api_version: str, name: str, spec: Object, flags: str = "") -> Object:
        demo = manifest(api_version, "Demo", name, self.namespace, spec=spec)
        created: Object = json.loads(self._run(f"create {flags} -o json -f -", json.dumps(demo)))
        return created

    def assert_webhooks_work(self, test: unittest.TestCase) -> None:
        """Waits for all three webhooks to answer, then tries each. It leaves no Demo behind."""
        eventually(lambda: self._assert_answering(test))

        defaulted = self.create(V1, "first", UNMANAGED | {"logLevel": "", "observedConfig": {"a": 1}})
        test.assertEqual(defaulted["spec"]["logLevel"], "Normal")
        test.assertIn(DIGEST, defaulted["metadata"]["annotations"])
        test.assertEqual(
            self._spec("v2alpha1", "first"),
            {
                "state": "Unmanaged",
                "logging": {"operand": "Normal", "operator": "Normal"},
                "config": {"observed": {"a": 1}},
            },
        )

        second = {"state": "Unmanaged", "logging": {"operand": "Debug"}, "config": {"overrides": {"b": 2}}}
        self.create(V2, "second", second)
        test.assertEqual(
            self._spec("v1", "second"),
            {
                "managementState": "Unmanaged",
                "logLevel": "Debug",
                "operatorLogLevel": "Normal",
                "unsupportedConfigOverrides": {"b": 2},
            },
        )

        self._run(f"delete demoes.v1.operator.cloud.com first second --timeout={TIMEOUT_SECONDS}s")

    def _assert_answering(self, test: unittest.TestCase) -> None:
        probe = self.create(V2, "probe", {"state": "Unmanaged"}, "--dry-run=server")
        test.assertIn(DIGEST, probe["metadata"].get("annotations", {}))

        too_large = UNMANAGED | {"observedConfig": {"padding": "x" * 1024 * 1024}}
        refusal = "denied the request.*a ConfigMap holds 1048576; shorten observedConfig"
        with test.assertRaisesRegex(AssertionError, refusal):
            self.create(V1, "huge", too_large, "--dry-run=server")

        self._run("get demoes.v2alpha1.operator.cloud.com")

    def _spec(self, version: str, name: str) -> Object:
        demo = json.loads(self._run(f"get demoes.{version}.operator.cloud.com/{name} -o json"))
        spec: Object = demo["spec"]
        return spec

    def _run(self, arguments: str, stdin: str = "") -> str:
        return self.kubectl(f"-n {self.namespace} {arguments}", stdin)
