"""An author's desk: an empty folder, a shell, a second terminal, and a cluster. All of it is on loopback."""

import http.client
import json
import os
import random
import shlex
import signal
import socket
import ssl
import subprocess
import tempfile
import unittest
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import reviews
from support.connections import http_get
from support.local_cluster import local_cluster
from support.objects import CONFIGURATIONS, Object, client_configs
from support.waiting import eventually

ROOT = Path(__file__).resolve().parents[2]
# Long enough to compile every dependency on a small machine.
BUILD_SECONDS = 1800
BASH = ("bash", "-euo", "pipefail", "-c")


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_ports(count: int) -> list[int]:
    """Ports below those that the kernel and olm-local-cluster hand out, so that they are still free after a build."""
    candidates = random.sample(range(12000, 15000), 4 * count)
    return [port for port in candidates if not listens(port)][:count]


def read_page(port: int, path: str) -> str:
    """The body of a page that must be served on loopback."""
    response = http_get("127.0.0.1", port, path)
    assert response.status == 200, f"{path} answered {response.status}"
    return response.body


class Desk(unittest.TestCase):
    maxDiff = None

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="olm-scaffold-")
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name)
        for name in ("bin", "work"):
            (self.root / name).mkdir()
        (self.root / "bin/kubectl-olm").symlink_to(os.environ["OLM_CLIENT"])

        self.certificates = self.root / "certificates"
        self.health_port, self.metrics_port, self.webhook_port = free_ports(3)
        self.env = {
            **os.environ,
            "PWD": str(self.root / "work"),
            "PATH": f"{self.root / 'bin'}:{os.environ['PATH']}",
            # Until there is a cluster, so that no command finds the user's own.
            "KUBECONFIG": str(self.root / "no-cluster"),
            "KUBECACHEDIR": str(self.root / "kubectl-cache"),
            "HEALTH_PROBE_BIND_ADDRESS": f"127.0.0.1:{self.health_port}",
            "METRICS_BIND_ADDRESS": f"127.0.0.1:{self.metrics_port}",
            "WEBHOOK_BIND_ADDRESS": "127.0.0.1",
            "WEBHOOK_PORT": str(self.webhook_port),
            "WEBHOOK_CERT_DIR": str(self.certificates),
            # The node is simulated and pulls nothing, so no image is built.
            "CONTAINER_TOOL": "true",
        }
        self.shell: tuple[str, ...] = BASH
        self.terminal: subprocess.Popen[str] | None = None

    def start_cluster(self, *flags: str, offline: bool = False) -> None:
        """The flags are olm-local-cluster's. Offline, the cluster and the shell have only a loopback of their own."""
        command = [os.environ["OLM_LOCAL_CLUSTER"], *flags]
        if offline:
            command = ["unshare", "--map-root-user", "--net", *BASH, f"ip link set lo up; exec {shlex.join(command)}"]

        running = ExitStack()
        self.addCleanup(running.close)
        cluster = running.enter_context(local_cluster(*command))
        # Clean-ups run in reverse, so the second terminal ends before the cluster.
        self.addCleanup(self.stop)

        self.env |= {"KUBECONFIG": cluster.kubeconfig, "REGISTRY": cluster.registry}
        if offline:
            self.shell = ("nsenter", f"--target={cluster.pid}", "--user", "--net", "--preserve-credentials", *BASH)

    def attempt(self, script: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Runs a script that may fail. If it succeeds, its environment, and so its folder, is kept for the next."""
        saved = self.root / "env"
        save = f"env -0 >{shlex.quote(str(saved))}"
        result = subprocess.run(
            [*self.shell, f"trap {shlex.quote(save)} EXIT\n{script}"],
            cwd=self.env["PWD"],
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
            timeout=BUILD_SECONDS,
        )
        if not result.returncode:
            self.env = dict(entry.split("=", 1) for entry in saved.read_text().split("\0") if entry)
        return result

    def sh(self, script: str, stdin: str = "") -> str:
        """Returns what a script prints. Its folder and its exports carry over to the next."""
        result = self.attempt(script, stdin)
        if result.returncode:
            output = f"{result.stdout}{result.stderr}\n--- the second terminal\n{self.log()}"
            self.fail(f"{script}\nexited {result.returncode}:\n{output}")
        return result.stdout

    def assert_refused(self, script: str, message: str, stdin: str = "") -> None:
        result = self.attempt(script, stdin)
        self.assertNotEqual(result.returncode, 0, f"{script} succeeded")
        self.assertRegex(result.stderr, message)

    def path(self, name: str) -> Path:
        return Path(self.env["PWD"], name)

    def edit(self, name: str, old: str, new: str) -> None:
        text = self.path(name).read_text()
        self.assertIn(old, text)
        self.path(name).write_text(text.replace(old, new, 1))

    def get(self, target: str) -> Object:
        found: Object = json.loads(self.sh(f"kubectl get {target} -o json"))
        return found

    def client_configs(self, crd: str) -> list[Object]:
        return client_configs(self.get(f"crd/{crd}"), self.get(CONFIGURATIONS)["items"])

    def start(self, script: str, ready: Callable[[], object], typed: str = "") -> None:
        """Starts a command in the second terminal, and waits until `ready` raises nothing."""
        with (self.root / "terminal.log").open("w") as log:
            terminal = subprocess.Popen(
                [*self.shell, script],
                cwd=self.env["PWD"],
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                text=True,
                start_new_session=True,
            )
        self.terminal = terminal

        assert terminal.stdin
        terminal.stdin.write(typed)
        terminal.stdin.flush()

        def running() -> None:
            if terminal.poll() is not None:
                raise RuntimeError(f"{script}\nexited {terminal.returncode}:\n{self.log()}")
            ready()

        may_compile = self.path("src/main.rs").exists()
        eventually(running, BUILD_SECONDS if may_compile else 60)

    def manager_is_ready(self) -> None:
        read_page(self.health_port, "/readyz")

    def webhooks_listen(self) -> None:
        self.assertTrue(listens(self.webhook_port), self.log())

    def log(self) -> str:
        path = self.root / "terminal.log"
        return path.read_text(errors="replace") if path.exists() else ""

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        """Ends what runs in the second terminal."""
        terminal = self.terminal
        if not terminal:
            return
        self.terminal = None

        if terminal.poll() is None:
            os.killpg(terminal.pid, how)
        terminal.communicate(timeout=60)
        # Make may end before what it started.
        eventually(lambda: self.assertFalse(listens(self.health_port) or listens(self.webhook_port)))

    def post(self, path: str, body: bytes, content_type: str = "application/json") -> tuple[int, str]:
        """Calls a webhook as an API server would, and returns the status and the body."""
        trust = ssl.create_default_context(cafile=self.certificates / "ca.crt")
        with closing(http.client.HTTPSConnection("127.0.0.1", self.webhook_port, timeout=30, context=trust)) as server:
            # A server may answer and hang up before it has read all of a body that is too long.
            with suppress(ConnectionError, ssl.SSLEOFError):
                server.request("POST", path, body, {"Content-Type": content_type})
            response = server.getresponse()
            return response.status, response.read().decode()

    def assert_bad_reviews_are_refused(self, path: str, demo: Object) -> None:
        """`demo` is one that the webhook at `path` allows."""
        self.assertEqual(self.post(path, reviews.review(demo), "text/plain")[0], 415)

        for case in reviews.cases(demo):
            with self.subTest(case.name, path=path):
                status, text = self.post(path, case.body)
                self.assertNotEqual(text, "", "a refusal says why")
                verdict = json.loads(text)["response"]["allowed"] if status == 200 else status
                self.assertIn(verdict, case.verdicts)
