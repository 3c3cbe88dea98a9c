"""Published operators cross an air gap in a folder, and run with the files that `mirror` wrote.

`make test-air-gap` runs this. The outer registries are stopped before anything is installed, and the node maps no
registry to its own until it is given the files.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import installation
from cluster import REGISTRY, STATE, get, kubectl, run, wait
from corpus import CORPUS, Bundle, Package, load
from installation import DEPLOYMENT, Installed, apply_crds, apply_overlay, wait_rolled_out, wait_serving_packages
from support.objects import Object
from support.waiting import eventually

WORK = STATE / "air-gap"
FILES = WORK / "cluster-files"
# The address on loopback that stands in for each public registry.
OUTER = {"quay.io": "127.0.0.1:5001", "gcr.io": "127.0.0.1:5002"}
CATALOG = "quay.io/operatorhubio/catalog:latest"
DAEMON_IMAGE = "quay.io/example/olm-controller-manager:latest"
LMS = "lms-moodle-operator"
PACKAGES = [LMS, "moodle-operator", "postgres-operator-krestomatio", "nfs-operator", "keydb-operator"]


def client(arguments: str) -> str:
    return installation.client(arguments, WORK)


def outer_name(image: str) -> str:
    host, path = image.split("/", 1)
    return f"{OUTER[host]}/{path}"


@contextlib.contextmanager
def outer_registries() -> Iterator[None]:
    """Runs the registries of the connected side. Their content outlives them."""
    with contextlib.ExitStack() as running:
        for host, address in OUTER.items():
            storage = {"filesystem": {"rootdirectory": str(WORK / host)}}
            config = WORK / f"{host}.yaml"
            config.write_text(json.dumps({"version": "0.1", "http": {"addr": address}, "storage": storage}))

            command = ["docker-registry", "serve", str(config)]
            registry = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            running.enter_context(registry)
            running.callback(registry.terminate)
            wait_answering(address)
        yield


def wait_answering(address: str) -> None:
    def answers() -> None:
        try:
            urllib.request.urlopen(f"http://{address}/v2/").close()
        except OSError as error:
            raise AssertionError(f"{address}: {error}") from error

    eventually(answers)


def copy_to_outer(source: str, image: str) -> None:
    insecure = ["--src-tls-verify=false", "--dest-tls-verify=false"]
    run("skopeo", "copy", "-q", *insecure, f"docker://{source}", f"docker://{outer_name(image)}")


def containers(csv: Object) -> list[Object]:
    deployments = csv["spec"]["install"]["spec"]["deployments"]
    return [
        container for deployment in deployments for container in deployment["spec"]["template"]["spec"]["containers"]
    ]


def publish_bundle(bundle: Bundle, package: str, csv: Object) -> str:
    """Publishes a bundle, and a stand-in under the name of each image that it runs. Returns the bundle's image."""
    for container in containers(csv):
        copy_to_outer(f"{REGISTRY}/pause:latest", container["image"])
        for field in ("args", "livenessProbe", "readinessProbe", "resources"):
            container.pop(field, None)
        container["command"] = ["/bin/sleep", "inf"]

    folder = WORK / "bundles" / csv["metadata"]["name"]
    shutil.copytree(bundle.folder, folder, copy_function=shutil.copyfile)
    (folder / bundle.csv_path.relative_to(bundle.folder)).write_text(json.dumps(csv))

    image = f"quay.io/operatorhubio/{package}:v{csv['spec']['version']}"
    client(f"bundle build {folder} -t {outer_name(image)}")
    client(f"bundle push {outer_name(image)}")
    return image


def publish_catalog() -> None:
    """Publishes a catalog of all the bundles so far."""
    template = "quay.io/operatorhubio/{{.Package}}:v{{.Version}}"
    client(f"catalog build bundles --image-ref-template '{template}' --base-image scratch -t {outer_name(CATALOG)}")
    client(f"catalog push {outer_name(CATALOG)}")


def publish_next_lms() -> str:
    """The corpus has one version of it, so the next is that one again with another image. Returns the CSV's name."""
    bundle = Package(CORPUS / "bundles" / LMS).bundles[-1]
    csv = load(bundle.csv_path)
    csv["metadata"]["name"] = f"{LMS}.v0.7.0"
    csv["spec"].update(version="0.7.0", replaces=bundle.name)
    containers(csv)[0]["image"] = f"gcr.io/krestomatio/{LMS}:0.7.0"

    publish_bundle(bundle, LMS, csv)
    publish_catalog()
    return str(csv["metadata"]["name"])


def pack(arguments: str) -> Object:
    """The first command, on the connected side."""
    rules = [f'[[registry]]\nprefix = "{host}"\nlocation = "{address}"\n' for host, address in OUTER.items()]
    (WORK / "outer.conf").write_text("".join(rules))

    report: Object = json.loads(client(f"mirror {arguments} --src-registries-conf outer.conf -o json"))
    return report


def unpack(folder: str) -> None:
    """The second command, on the far side, and then what an admin does with its files."""
    client(f"mirror --from {folder} --to {REGISTRY}/inner --dest-use-http")

    shutil.copytree(FILES / "containerd", STATE / "certs.d", dirs_exist_ok=True)
    kubectl(f"patch {DEPLOYMENT} --patch-file {FILES / 'daemon-patch.yaml'}")
    wait_rolled_out()
    kubectl(f"apply -f {FILES / 'catalogsource.yaml'} -f {FILES / 'clustercatalog.yaml'}")


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def running_images() -> set[str]:
    pods = [pod for pod in get("pods -n operators")["items"] if pod["status"]["phase"] == "Running"]
    return {container["image"] for pod in pods for container in pod["spec"]["containers"]}


class AirGap(Installed):
    @classmethod
    def install(cls) -> None:
        """The daemon cannot start until the mirror has brought its image."""
        apply_crds("-f deploy/quickstart/crds.yaml")
        apply_overlay("air-gap")

    def test_operators_cross_in_a_folder_and_a_smaller_one_upgrades_them(self) -> None:
        WORK.mkdir()
        with outer_registries():
            copy_to_outer(f"{REGISTRY}/olm-controller-manager:latest", DAEMON_IMAGE)
            for package in PACKAGES:
                for bundle in Package(CORPUS / "bundles" / package).bundles:
                    publish_bundle(bundle, package, load(bundle.csv_path))
            publish_catalog()

            report = pack(f"{LMS} --catalog {CATALOG} --daemon-image {DAEMON_IMAGE} --to ./first")
        self.assertCountEqual([bundle["package"] for bundle in report["bundles"]], PACKAGES)

        unpack("first")
        wait_serving_packages()
        wait("clustercatalog/operatorhubio-catalog", "condition=Serving")
        wait("-n olm catalogsource/operatorhubio-catalog", "jsonpath={.status.connectionState.lastObservedState}=READY")
        client(f"install {LMS} --api v0 -n operators --yes")

        for bundle in report["bundles"]:
            wait(f"-n operators csv/{bundle['name']}", "jsonpath={.status.phase}=Succeeded")
        self.assertEqual(len(running_images()), len(PACKAGES))
        self.assertIn(f"quay.io/krestomatio/{LMS}:0.6.1", running_images())

        (WORK / "installed.yaml").write_text(client("export"))
        with outer_registries():
            next_csv = publish_next_lms()
            pack("--installed installed.yaml --since ./first --to ./second")

        unpack("second")
        wait(f"-n operators csv/{next_csv}", "jsonpath={.status.phase}=Succeeded")
        self.assertIn(f"gcr.io/krestomatio/{LMS}:0.7.0", running_images())

        first, second = size_of(WORK / "first"), size_of(WORK / "second")
        print(f"\nThe first folder has {first} bytes, and the second {second}.", file=sys.stderr)
        self.assertLess(second, first / 10)
