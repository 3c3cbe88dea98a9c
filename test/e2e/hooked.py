"""The chart in test/charts/hooked, whose hooks are real Jobs, from its install to its uninstall."""

import json
import tempfile
from base64 import b64decode
from pathlib import Path

from cluster import REGISTRY, STATE, apply, exists, get, kubectl, run, wait_deleted
from installation import Installed, create_namespace
from support.objects import Object, manifest
from support.waiting import eventually

NAME = "hooked"
EXTENSION = f"clusterextension/{NAME}"
REPOSITORY = f"oci://{REGISTRY}/charts"
BROKEN = "3.0.0"


def publish(version: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run("helm", "package", "test/charts/hooked", f"--version={version}", f"--destination={folder}")
        run("helm", "push", Path(folder, f"{NAME}-{version}.tgz"), REPOSITORY, "--plain-http")


def ask_for(version: str, greeting: str) -> None:
    spec = {
        "namespace": NAME,
        "source": {"sourceType": "Chart", "chart": {"repository": REPOSITORY, "name": NAME, "version": version}},
        "config": {"configType": "Inline", "inline": {"image": f"{REGISTRY}/pause:latest", "greeting": greeting}},
        "onFailure": "Rollback",
        "rollback": {"stabilityPeriod": "1s", "deadline": "30m"},
    }
    apply(manifest("olm.operatorframework.io/v1", "ClusterExtension", NAME, spec=spec))


def wait_ready_reason(reason: str) -> str:
    """Returns the message of the condition Ready, once it has this reason for the present spec."""

    def message() -> str:
        extension = get(EXTENSION)
        conditions: list[Object] = extension.get("status", {}).get("conditions", [])
        current = [each for each in conditions if each.get("observedGeneration") == extension["metadata"]["generation"]]
        ready = [each for each in current if each["type"] == "Ready" and each["reason"] == reason]
        assert ready, conditions
        return str(ready[0]["message"])

    return eventually(message)


def created_jobs() -> list[str]:
    """Every Job that the API server has made in the chart's namespace, by its audit log."""
    names = []
    for line in (STATE / "log/audit.log").read_text().splitlines(keepends=True):
        if f"/namespaces/{NAME}/jobs" in line and line.endswith("\n"):
            entry = json.loads(line)
            if entry["verb"] == "create" and entry["responseStatus"]["code"] == 201:
                names.append(entry["objectRef"]["name"])
    return names


class Hooked(Installed):
    """The steps of the chart's life. Each checks that just its hooks ran, once each, and that the password stayed."""

    password: str
    jobs_seen: int

    def setUp(self) -> None:
        for version in ("1.0.0", "2.0.0", BROKEN):
            publish(version)
        create_namespace(NAME)
        self.jobs_seen = len(created_jobs())

    def assert_ran(self, *hooks: str) -> None:
        jobs = created_jobs()
        self.assertEqual(jobs[self.jobs_seen :], list(hooks))
        self.jobs_seen = len(jobs)

    def stored_password(self) -> str:
        return b64decode(get(f"-n {NAME} secret/{NAME}")["data"]["password"]).decode()

    def assert_runs(self, version: str, greeting: str) -> None:
        def ask_operator() -> None:
            answer = kubectl(f"exec -n {NAME} deployment/{NAME} -- sh -c 'echo $VERSION $GREETING $PASSWORD'")
            self.assertEqual(answer.split(), [version, greeting, self.password])

        self.assertEqual(self.stored_password(), self.password)
        eventually(ask_operator)

    def install_chart(self) -> None:
        ask_for("1.0.0", "hello")
        wait_ready_reason("Installed")
        self.password = self.stored_password()

        self.assert_ran("pre-install", "post-install")
        self.assert_runs("1.0.0", "hello")

    def upgrade(self, version: str, greeting: str) -> None:
        ask_for(version, greeting)
        wait_ready_reason("Installed")

        self.assert_ran("pre-upgrade", "post-upgrade")
        self.assert_runs(version, greeting)

    def fail_upgrade(self, running: str, greeting: str) -> None:
        ask_for(BROKEN, greeting)
        message = wait_ready_reason("RolledBack")

        self.assertRegex(message, "post-upgrade hook Job hooked/post-upgrade failed: .* exited with code 7")
        self.assert_ran("pre-upgrade", "post-upgrade", "pre-rollback", "post-rollback")
        self.assert_runs(running, greeting)

    def uninstall(self) -> None:
        kubectl(f"delete {EXTENSION} --wait=false")
        wait_deleted(EXTENSION)

        self.assert_ran("pre-delete", "post-delete")
        self.assertEqual(get(f"-n {NAME} jobs,deployments,secrets")["items"], [])
        self.assertTrue(exists(f"-n {NAME} configmap/kept"))
