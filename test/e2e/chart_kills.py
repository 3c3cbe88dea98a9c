"""A chart's whole life on a real node, with the daemon killed after each of its writes. `make test-e2e-kills` runs it.

The daemon runs beside the node and not in a pod, since the kubelet would restart it ever more slowly.
"""

import json
import os
import re
import socket
import socketserver
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import hooked
from cluster import REGISTRY, STATE, kubectl
from installation import apply_crds

# The cluster has a network namespace of its own, so any port is free.
API_PORT = 18001
RELAY_PORT = 18002
BUFFER_SIZE = 1 << 16

# A daemon that was killed for an Event or a dry run would send the same again, and so never get further.
WRITE = re.compile(rb"(POST|PUT|PATCH|DELETE) (?!\S*(/events|dryRun=|reviews))\S+ HTTP/1\.1\r\n")


def write_kubeconfig() -> Path:
    """That of a ServiceAccount with every right, since the audit log leaves out the admin's own requests."""
    kubectl("-n olm create serviceaccount killed-daemon")
    kubectl("create clusterrolebinding killed-daemon --clusterrole=cluster-admin --serviceaccount=olm:killed-daemon")

    config = json.loads(kubectl("config view --raw --minify -o json"))
    config["users"][0]["user"] = {"token": kubectl("-n olm create token killed-daemon").strip()}

    path = STATE / "killed-daemon.conf"
    path.write_text(json.dumps(config))
    return path


class Victim:
    """A daemon that is started again whenever it has been killed."""

    def __init__(self) -> None:
        self.kills = 0
        self.is_wanted = True
        self.process = self._start()
        self.supervisor = threading.Thread(target=self._supervise)
        self.supervisor.start()

    def _start(self) -> "subprocess.Popen[bytes]":
        flags = [
            f"--master=http://127.0.0.1:{RELAY_PORT}",
            "--controllers=clusterextension",
            "--leader-elect=false",
            "--secure-port=0",
            f"--store-dir={STATE / 'store'}",
            f"--insecure-registries={REGISTRY}",
            "-v=2",
        ]
        with (STATE / "log/killed-daemon.log").open("a") as log:
            return subprocess.Popen([os.environ["OLM_DAEMON"], *flags], stderr=log)

    def _supervise(self) -> None:
        while True:
            self.process.wait()
            if not self.is_wanted:
                return
            self.process = self._start()

    def kill(self) -> None:
        self.kills += 1
        self.process.kill()

    def stop(self) -> None:
        self.is_wanted = False
        while self.supervisor.is_alive():
            self.process.kill()
            self.supervisor.join(timeout=1)


class Relay(socketserver.BaseRequestHandler):
    """Passes a connection on. It kills the daemon once a write has been stored, before the daemon hears so."""

    victim: Victim
    is_writing = False

    def handle(self) -> None:
        with socket.create_connection(("127.0.0.1", API_PORT)) as server, suppress(OSError):
            threading.Thread(target=self._pass_requests, args=[server], daemon=True).start()

            while reply := server.recv(BUFFER_SIZE):
                if self.is_writing and reply.startswith(b"HTTP/1.1 20"):
                    self.victim.kill()
                    return
                self.request.sendall(reply)

    def _pass_requests(self, server: socket.socket) -> None:
        with suppress(OSError):
            while request := self.request.recv(BUFFER_SIZE):
                if re.match(rb"[A-Z]+ /", request):
                    self.is_writing = bool(WRITE.match(request))
                server.sendall(request)
        with suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)


class ChartKills(hooked.Hooked):
    @classmethod
    def install(cls) -> None:
        apply_crds("-f deploy/quickstart/crds.yaml")
        kubectl("create namespace olm")

        flags = [f"--port={API_PORT}", f"--kubeconfig={write_kubeconfig()}"]
        proxy = subprocess.Popen(["kubectl", "proxy", *flags], stdout=subprocess.PIPE)
        cls.addClassCleanup(proxy.communicate)
        cls.addClassCleanup(proxy.kill)
        assert proxy.stdout and proxy.stdout.readline(), "kubectl proxy did not start"

        relay = socketserver.ThreadingTCPServer(("127.0.0.1", RELAY_PORT), Relay)
        relay.daemon_threads = True
        Relay.victim = Victim()
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        cls.addClassCleanup(relay.server_close)
        cls.addClassCleanup(relay.shutdown)
        cls.addClassCleanup(Relay.victim.stop)

    def test_each_hook_runs_once_and_the_password_stays(self) -> None:
        self.install_chart()
        self.upgrade("1.0.0", "hi")
        self.upgrade("2.0.0", "hi")
        self.fail_upgrade("2.0.0", "hi")
        self.uninstall()

        print(f"The daemon was killed {Relay.victim.kills} times.")
        self.assertGreater(Relay.victim.kills, 50)
