"""An author's machine: an empty folder, the client under all its names, and no way off loopback."""

import json
import os
import shlex
import socket
import subprocess
import tempfile
import threading
import unittest
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from documents import files_below, json_stream, read_documents
from support.objects import Object

SHARED = Path(os.environ["OLM_SHARED"])
CORPUS = SHARED / "corpus"
TIMEOUT_SECONDS = 120

Result = subprocess.CompletedProcess[str]


def grpc(address: str, method: str, **request: str) -> list[Object]:
    command = ["grpcurl", "-plaintext", "-d", json.dumps(request), address, method]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=TIMEOUT_SECONDS)
    return json_stream(printed.stdout)


class Author(unittest.TestCase):
    maxDiff = 4000

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="olm-authoring-")
        self.addCleanup(folder.cleanup)
        self.home = Path(folder.name)
        self.work = self.home / "lathe"
        self.work.mkdir()

        (self.home / "bin").mkdir()
        for name in ("kubectl-olm", "opm", "operator-sdk", "initializer", "registry-server"):
            (self.home / "bin" / name).symlink_to(os.environ["OLM_CLIENT"])

        # This port is bound and never listens. As the proxy, it refuses a pull of any image that the corpus names.
        closed = socket.socket()
        self.addCleanup(closed.close)
        closed.bind(("127.0.0.1", 0))
        self.closed = f"127.0.0.1:{closed.getsockname()[1]}"
        proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://{self.closed}")
        self.env = {"PATH": str(self.home / "bin"), "HOME": str(self.home), "NO_PROXY": "127.0.0.1", **proxies}

    def run_line(self, line: str, *more: str | Path, code: int | None = 0, stdin: str = "") -> Result:
        """Runs a command, and checks its exit code unless `code` is None. Its output keeps its carriage returns."""
        command = [*shlex.split(line), *map(str, more)]
        done = subprocess.run(
            command, cwd=self.work, env=self.env, input=stdin.encode(), capture_output=True, timeout=TIMEOUT_SECONDS
        )
        result = Result(command, done.returncode, done.stdout.decode(), done.stderr.decode())
        if code is not None:
            self.assertEqual(result.returncode, code, f"{shlex.join(command)}\n{result.stderr}")
        return result

    def olm(self, line: str, *more: str | Path, code: int | None = 0, stdin: str = "") -> Result:
        return self.run_line(f"kubectl-olm {line}", *more, code=code, stdin=stdin)

    def render(self, line: str = "", *more: str | Path) -> list[Object]:
        return json_stream(self.olm(f"catalog render {line}", *more).stdout)

    def write(self, name: str, content: str | bytes | list[Object]) -> Path:
        """Writes a file in the project. A list is written as JSON documents, one to a line."""
        if isinstance(content, list):
            content = "".join(f"{json.dumps(document)}\n" for document in content)
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def edit(self, name: str, old: str, new: str) -> None:
        text = (self.work / name).read_text()
        self.assertIn(old, text)
        self.write(name, text.replace(old, new))

    def read(self, name: str) -> Object:
        (document,) = read_documents(self.work / name)
        return document

    def snapshot(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in files_below(self.work)}

    def assert_problems(self, line: str, expected: list[tuple[str, str]]) -> None:
        """Checks that a command reports exactly these errors, each given as its place and a part of its cause."""
        report = json.loads(self.olm(f"{line} -o json", code=1).stdout)
        self.assertFalse(report["passed"])

        errors = report["errors"]
        self.assertEqual(sorted(error["place"] for error in errors), sorted(place for place, _ in expected), errors)
        for place, cause in expected:
            causes = [error["cause"] for error in errors if error["place"] == place]
            self.assertTrue(any(cause in reported for reported in causes), (place, cause, errors))

        shown = self.olm(line, code=1)
        for error in errors:
            self.assertTrue(error["fix"], error)
            self.assertIn("{place}: {cause}; fix: {fix}\n".format(**error), shown.stderr)
        self.assertEqual(shown.stdout, "")

    @contextmanager
    def serving(self, line: str, *more: str | Path) -> Iterator[str]:
        """Gives the address of a server, and checks that SIGTERM ends it cleanly."""
        listen = ["--bind-address=127.0.0.1", "--port=0", f"--termination-log={os.devnull}"]
        command = [*shlex.split(line), *map(str, more), *listen]
        with subprocess.Popen(command, cwd=self.work, env=self.env, stderr=subprocess.PIPE, text=True) as server:
            watchdog = threading.Timer(TIMEOUT_SECONDS, server.kill)
            watchdog.start()
            try:
                announcement = server.stderr.readline()
                self.assertRegex(announcement, r"^Serving .* on 127\.0\.0\.1:\d+$")
                yield announcement.split()[-1]
            finally:
                server.terminate()
                server.wait()
                watchdog.cancel()
        self.assertEqual(server.returncode, 0)
