"""The client under the names of upstream's tools, and what its servers tell grpcurl."""

import json
import shutil

import samples
from author import CORPUS, SHARED, Author, grpc
from documents import json_stream, unordered
from support.objects import Object

RECORDINGS = SHARED / "recordings/sqlite"
PACKAGE = "3scale-community-operator"


def recorded(method: str) -> Object | list[Object]:
    return json.loads((RECORDINGS / f"{method}.json").read_text())


def comparable(bundles: list[Object]) -> list[str]:
    """Cuts the manifests out, as the recording does, and sorts every list, as no order is specified."""

    def normalize(bundle: Object) -> Object:
        cut = {
            **bundle,
            "csvJson": "CUT" if bundle["csvJson"] else "",
            "object": ["CUT" if manifest else "" for manifest in bundle["object"]],
        }
        return {key: unordered(value) if isinstance(value, list) else value for key, value in cut.items()}

    return unordered([normalize(bundle) for bundle in bundles])


class Recordings(Author):
    def assert_recorded_answers(self, address: str) -> None:
        self.assertEqual(grpc(address, "grpc.health.v1.Health/Check", service="Registry"), [{"status": "SERVING"}])
        self.assertEqual(grpc(address, "api.Registry/ListPackages"), recorded("ListPackages"))
        self.assertEqual(grpc(address, "api.Registry/GetPackage", name=PACKAGE), [recorded("GetPackage")])
        bundles = grpc(address, "api.Registry/ListBundles")
        self.assertEqual(comparable(bundles), comparable(recorded("ListBundles")))
        for bundle in bundles:
            self.assertEqual(json.loads(bundle["csvJson"])["metadata"]["name"], bundle["csvName"])

    def test_our_database_gives_the_recorded_answers(self) -> None:
        for version in ("0.3.0", "0.4.0"):
            shutil.copytree(CORPUS / "packagemanifests" / PACKAGE / version, self.work / "manifests" / version)
        heads = {"threescale-2.6": "0.3.0", "threescale-2.7": "0.4.0"}
        channels = [{"name": name, "currentCSV": f"{PACKAGE}.v{version}"} for name, version in heads.items()]
        package = {"packageName": PACKAGE, "channels": channels, "defaultChannel": "threescale-2.7"}
        self.write("manifests/package.yaml", [package])
        self.run_line("initializer -o bundles.db")
        with self.serving("registry-server --database bundles.db") as address:
            self.assert_recorded_answers(address)

    def test_upstreams_database_gives_the_recorded_answers(self) -> None:
        self.write("bundles.db", (RECORDINGS / "bundles.db").read_bytes())
        before = self.snapshot()
        with self.serving("registry-server") as address:
            self.assert_recorded_answers(address)
        self.assertEqual(self.snapshot(), before)


class Initializer(samples.Project):
    def test_a_faulty_package_stops_it_unless_it_is_permissive(self) -> None:
        self.olm("gen-csv --csv-version 1.0.0 --output-dir manifests")
        self.write("manifests/broken.yaml", "packageName: broken\nchannels: [{name: a, currentCSV: absent.v1}]\n")
        self.assertIn("absent.v1", self.run_line("initializer", code=1).stderr)
        self.assertFalse((self.work / "bundles.db").exists())
        self.assertIn("absent.v1", self.run_line("initializer --permissive").stderr)
        names = [document["name"] for document in self.render("bundles.db")]
        self.assertEqual(names, ["lathe", "alpha", "lathe.v1.0.0"])

    def test_a_folder_with_no_package_is_refused(self) -> None:
        self.assertIn("no package", self.run_line("initializer -m deploy", code=1).stderr)


class Opm(Author):
    def test_the_commands_of_a_catalogs_dockerfile(self) -> None:
        self.write("configs/saw.json", samples.catalog())
        self.run_line("opm validate configs")
        self.assertEqual(json_stream(self.run_line("opm render configs").stdout), samples.catalog())
        self.run_line("opm serve configs --cache-dir=cache --cache-only")
        self.assertTrue((self.work / "cache").is_dir())
        with self.serving("opm serve configs --cache-dir=cache --cache-enforce-integrity=false") as address:
            (package,) = grpc(address, "api.Registry/GetPackage", name="saw")
        self.assertEqual(package["channels"], [{"name": "stable", "csvName": "saw.v2.0.0"}])

    def test_one_fault_fails_validate_and_serve(self) -> None:
        self.write("configs/saw.json", samples.catalog()[:-1])
        cause = "saw.v2.0.0 has no bundle"
        report = json.loads(self.run_line("opm validate configs -o json", code=1).stdout)
        self.assertFalse(report["passed"])
        self.assertIn(cause, report["error"]["message"])
        log = self.write("termination-log", "")
        self.assertIn(cause, self.run_line("opm serve configs --bind-address 127.0.0.1 -p 0 -t", log, code=1).stderr)
        self.assertIn(cause, log.read_text())
