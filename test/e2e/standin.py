"""An image that stands in for any operator's, and the change to a CSV that makes its pods run it."""

import functools
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import standin_server
from cluster import REGISTRY, run, shared_libraries
from rest import Reply
from support.objects import Object

PYTHON = Path(sys.executable).resolve()
PROGRAM = Path(standin_server.__file__).resolve()
PROBES = ("startupProbe", "readinessProbe", "livenessProbe")
SPARE_PORT = 18080
# Where OLM mounts each volume, unless the container already does, and the stem of its files.
CERTIFICATES = {
    "apiservice-cert": ("/apiserver.local.config/certificates", "apiserver"),
    "webhook-cert": ("/tmp/k8s-webhook-server/serving-certs", "tls"),
}
# The two modules named beside the program are loaded only on first use.
LIST_MODULES = f"""
import sys
sys.path.append({str(PROGRAM.parent)!r})
import standin_server, encodings.idna, traceback
del sys.modules["standin_server"]
for module in list(sys.modules.values()):
    print(getattr(module, "__file__", None) or "", getattr(module, "__cached__", None) or "", sep="\\n")
"""


class Answer(NamedTuple):
    """Which stand-in answered a request. Only an admission review has a path."""

    csv: str
    pod: str
    path: str = ""


def admissions(reply: Reply) -> set[Answer]:
    """The admission reviews that stand-ins answered for one request."""
    return {Answer(*words) for words in re.findall(r'"stand-in (\S+) (\S+) ([^\s"]+)"', reply.warnings)}


def author(body: Object) -> Answer | None:
    """The stand-in that last converted an object, or that served it as an aggregated API."""
    words = body["metadata"].get("annotations", {}).get(standin_server.ANSWERED_BY)
    return Answer(*words.split()) if words else None


@functools.cache
def image() -> str:
    """Publishes this machine's Python, with only the modules and libraries that the program loads."""
    listed = run(PYTHON, "-I", "-S", "-B", "-c", LIST_MODULES).splitlines()
    modules = {Path(line) for line in listed if Path(line).is_file()}
    native_modules = [module for module in modules if module.suffix == ".so"]
    files = {PYTHON, *modules, *shared_libraries(PYTHON, *native_modules)}

    reference = f"{REGISTRY}/e2e/stand-in:latest"
    with tempfile.TemporaryDirectory() as root:
        # Python ignores compiled modules once the times of their sources change.
        run("cp", "--parents", "--dereference", "--preserve=timestamps", *files, root)
        shutil.copy(PROGRAM, root)
        run("chmod", "-R", "a+rX", root)
        run("hack/node-cluster", "image", reference, root, "--config.user=65532")
    return reference


def swap(csv: Object, grace_seconds: int = 1) -> None:
    """Makes a CSV's pods run the stand-in on this node, and quickens their probes."""
    spec = csv["spec"]
    all_hooks = spec.get("webhookdefinitions") or []
    all_apis = (spec.get("apiservicedefinitions") or {}).get("owned") or []

    for deployment in spec["install"]["spec"]["deployments"]:
        hooks = [hook for hook in all_hooks if hook["deploymentName"] == deployment["name"]]
        apis = [api for api in all_apis if api["deploymentName"] == deployment["name"]]

        pod = deployment["spec"]["template"]["spec"]
        pod["terminationGracePeriodSeconds"] = grace_seconds
        pod.pop("affinity", None)  # The one node has no role.
        _swap_pod(pod, hooks, apis)


def _swap_pod(pod: Object, hooks: list[Object], apis: list[Object]) -> None:
    # Containers share their ports, so the first one serves them all.
    first, *others = pod["containers"]
    first.setdefault("readinessProbe", {})

    ports = [served.get("targetPort") or served.get("containerPort") or 443 for served in hooks + apis]
    for container in pod["containers"]:
        ports += [port["containerPort"] for port in container.get("ports") or []]
        ports += _quicken_probes(container, has_certificate=bool(hooks or apis))

    # A port that is given by name is among the containers' own, and so is listed by number too.
    numbers = sorted({port for port in ports if isinstance(port, int)})
    if numbers[0] < 1024:
        low_ports = {"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}
        pod["securityContext"] = {**(pod.get("securityContext") or {}), "sysctls": [low_ports]}

    certificate = _certificate_stem(first, "apiservice-cert" if apis else "webhook-cert")
    config: Object = {"ports": numbers, "certificate": certificate, "apis": {}}
    for api in apis:
        kinds = config["apis"].setdefault(f"{api['group']}/{api['version']}", {})
        kinds[api["name"]] = api["kind"]

    _run_in(first, str(PYTHON), "-I", "-S", f"/{PROGRAM.name}", json.dumps(config))
    for container in others:
        _run_in(container, "/bin/sleep", "inf")
    for container in pod.get("initContainers") or []:
        _run_in(container, "/bin/true")


def _certificate_stem(container: Object, volume: str) -> str:
    """The path of the certificate's files, without `.crt` or `.key`."""
    default_folder, stem = CERTIFICATES[volume]
    for mount in container.get("volumeMounts") or []:
        if mount["name"] == volume:
            return f"{mount['mountPath']}/{stem}"
    return f"{default_folder}/{stem}"


def _quicken_probes(container: Object, has_certificate: bool) -> list[int | str]:
    """Returns the probes' ports. HTTP and TCP probes keep their target, and any other becomes a TCP probe."""
    ports = []
    for name in PROBES:
        if name not in container:
            continue

        probe = container[name] or {}
        kind = "httpGet" if "httpGet" in probe else "tcpSocket"
        target = dict(probe.get(kind, {"port": SPARE_PORT}))
        if not has_certificate:
            target.pop("scheme", None)

        container[name] = {kind: target, "periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 60}
        ports.append(target["port"])
    return ports


def _run_in(container: Object, *command: str) -> None:
    # `envFrom` may name settings that the real program's user must supply.
    for field in ("args", "envFrom", "lifecycle", "resources"):
        container.pop(field, None)
    container.update(image=image(), imagePullPolicy="IfNotPresent", command=command)
