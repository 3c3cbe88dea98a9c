"""The hack/node-cluster that the tests run inside: commands, objects, images and waiting."""

import json
import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from support.objects import Object
from support.waiting import TIMEOUT_SECONDS

ROOT = Path(__file__).resolve().parents[2]
STATE = Path(os.environ["CLUSTER_DIR"])
# The tests delete every CRD, so they refuse to face any other cluster.
if Path(os.environ["KUBECONFIG"]) != STATE / "conf/admin.conf":
    raise SystemExit("KUBECONFIG is not that of a node-cluster: run these tests through hack/e2e.sh")
REGISTRY = "10.244.0.1:5000"
# The node takes every registry host to mean REGISTRY. To anything else this name does not resolve.
NODE_ONLY_REGISTRY = "node-only.example.com"


def run(*command: str | Path, stdin: str = "") -> str:
    """Returns what the command prints; its failure is the test's."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words, input=stdin, cwd=ROOT, capture_output=True, text=True, check=False, timeout=2 * TIMEOUT_SECONDS
    )
    if result.returncode:
        raise AssertionError(f"{shlex.join(words)} exited {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout


def kubectl(arguments: str, stdin: str = "") -> str:
    return run("kubectl", *shlex.split(arguments), stdin=stdin)


def apply(*objects: Object) -> None:
    kubectl("apply -f -", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))


def get(target: str) -> Object:
    found: Object = json.loads(kubectl(f"get {target} -o json"))
    return found


def exists(target: str) -> bool:
    return bool(kubectl(f"get {target} --ignore-not-found -o name"))


def wait(target: str, condition: str) -> None:
    """Waits for an object to exist and meet a condition of `kubectl wait --for`."""
    for step in ("create", condition):
        kubectl(f"wait {target} --for={shlex.quote(step)} --timeout={TIMEOUT_SECONDS}s")


def wait_deleted(target: str) -> None:
    kubectl(f"wait {target} --for=delete --timeout={TIMEOUT_SECONDS}s")


def service_ip(namespace: str, name: str) -> str:
    return str(get(f"-n {namespace} service/{name}")["spec"]["clusterIP"])


def publish(reference: str, files: dict[str, str], labels: dict[str, str]) -> None:
    """Publishes an image that holds these files and no program."""
    with tempfile.TemporaryDirectory() as root:
        for name, text in files.items():
            path = Path(root, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

        # A pod that treats the image as data runs the daemon inside it, and a debug daemon is not static.
        for library in shared_libraries(os.environ["OLM_DAEMON"]):
            run("cp", "--parents", "--dereference", library, root)

        run("chmod", "-R", "a+rX", root)
        label_flags = [f"--config.label={name}={value}" for name, value in labels.items()]
        run("hack/node-cluster", "data", reference, root, *label_flags)


def shared_libraries(*programs: str | Path) -> set[Path]:
    """The libraries and the loader that these programs need. A static program needs none."""
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    return {Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}
