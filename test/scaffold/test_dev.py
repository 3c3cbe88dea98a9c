"""`make dev`, `make run`, `make undev` and `kubectl olm dev`, with Demo's webhooks and a sample operator. No project is compiled."""

import json
import shlex
import signal
import subprocess
import unittest

from desk import ROOT, Desk, listens
from support import bundles
from support.demo_webhooks import CRD, DIGEST, UNMANAGED, V1, Demos
from support.objects import CONFIGURATION_KINDS, CONFIGURATIONS, Object, manifest
from support.waiting import eventually

PATHS = ("/convert", "/mutate-operator-cloud-com-v1-demo", "/validate-operator-cloud-com-v1-demo")
MAKE = f"make -C {shlex.quote(str(ROOT))}"
DEV = 'kubectl olm dev --service olm/olm-webhook --port "$WEBHOOK_PORT" --cert-dir "$WEBHOOK_CERT_DIR"'


def demo(name: str) -> Object:
    return manifest(V1, "Demo", name, "default", spec=UNMANAGED)


class DemoDesk(Desk):
    def setUp(self) -> None:
        super().setUp()
        self.demos = Demos(lambda arguments, stdin: self.sh(f"kubectl {arguments}", stdin), "default")

    def make_run(self, variables: str = "") -> None:
        flags = (
            f"--bind-address=127.0.0.1 --secure-port={self.health_port} --webhook-bind-address=127.0.0.1 "
            f"--package-server-port=0 --catalog-server-port=0 --store-dir={self.root}/store"
        )
        self.start(f"{variables} {MAKE} run ARGS='{flags}'", lambda: self.assertTrue(listens(self.health_port)))

    def assert_redirected(self) -> None:
        urls = [config.get("url") for config in self.client_configs(CRD)]
        self.assertEqual(urls, [f"https://127.0.0.1:{self.webhook_port}{path}" for path in PATHS])

    def assert_unanswered(self) -> None:
        text = json.dumps(demo("probe"))
        message = f"failed calling webhook.*:{self.webhook_port}/"
        eventually(lambda: self.assert_refused("kubectl create --dry-run=server -f -", message, text))

    def assert_served(self) -> None:
        self.demos.assert_webhooks_work(self)


class NoDaemonInTheCluster(DemoDesk):
    def test_this_machine_serves_the_webhooks_from_dev_until_undev(self) -> None:
        self.start_cluster("--no-daemon")
        self.sh(f"kubectl delete crd/{CRD} && {MAKE} dev")
        self.assert_redirected()
        self.assert_unanswered()
        # A dead webhook blocks nothing else.
        self.sh("kubectl create configmap other")

        self.make_run()
        self.assert_served()
        self.assert_redirected()
        for path in PATHS[1:]:
            self.assert_bad_reviews_are_refused(path, demo("good"))
        self.assertEqual(self.post("/convert", b"{}")[0], 400)

        self.demos.create(V1, "a" * 55, UNMANAGED, "--dry-run=server")
        for name in ("a" * 56, "1st", "dotted.name"):
            with self.subTest("the policy refuses a name that the operand cannot have", name=name):
                text = json.dumps(demo(name))
                self.assert_refused("kubectl create -f -", f"Service named {name}-operand", text)
        self.stop()

        self.sh(f"{MAKE} undev")
        self.assertEqual(list(self.certificates.iterdir()), [])
        self.assertEqual([config["service"]["name"] for config in self.client_configs(CRD)], ["olm-webhook"])
        eventually(lambda: self.demos.create(V1, "after", UNMANAGED))

    def test_enable_webhooks_false_runs_the_controller_and_no_server(self) -> None:
        self.start_cluster("--no-daemon")
        # With a certificate in its folder, only the variable keeps the daemon from serving.
        self.sh('kubectl olm dev --cert-only --port "$WEBHOOK_PORT" --cert-dir "$WEBHOOK_CERT_DIR"')
        self.make_run("ENABLE_WEBHOOKS=false")
        created = self.demos.create(V1, "plain", {"managementState": "Managed"})
        self.sh("kubectl wait deployment/plain-operand --for=create --timeout=60s")
        self.assertNotIn(DIGEST, created["metadata"].get("annotations", {}))
        self.assertFalse(listens(self.webhook_port))
        self.assertEqual(self.get(CONFIGURATIONS)["items"], [])
        self.stop()

        self.make_run()
        eventually(self.webhooks_listen)

    def test_bad_input_names_the_fix_and_changes_nothing(self) -> None:
        if subprocess.run(["unshare", "--map-root-user", "--net", "true"], check=False).returncode:
            raise unittest.SkipTest("an address that leads nowhere needs a network namespace")
        self.start_cluster("--no-daemon", offline=True)
        before = self.client_configs(CRD)
        unreachable = r"cannot reach this machine at 198\.51\.100\.1:\d+; give --address"
        cases = {
            f"{MAKE} dev ADDRESS=198.51.100.1": unreachable,
            f"{DEV} --detach --address 198.51.100.1": unreachable,
            f"{MAKE} dev ADDRESS=laptop": "invalid value 'laptop' for '--address",
            f"{MAKE} dev WEBHOOK_PORT=65536": "WEBHOOK_PORT must be a number from 1 to 65535",
            f"{MAKE} dev CERT_MANAGER=1": "leave out CERT_MANAGER=1",
            "kubectl olm dev --deployment olm/none": "there is no Deployment olm/none",
        }
        for script, message in cases.items():
            with self.subTest(script):
                self.assert_refused(script, message)
                self.assertEqual(self.client_configs(CRD), before)
                self.assertFalse(self.certificates.exists())
        self.assert_refused(DEV.replace("olm/olm-webhook", "olm/none"), "olm/none; install the operator first")


class DaemonInTheCluster(DemoDesk):
    def setUp(self) -> None:
        super().setUp()
        self.start_cluster()
        self.assert_served()
        self.originals = self.client_configs(CRD)

    def assert_restored(self) -> None:
        eventually(lambda: self.assertEqual(self.client_configs(CRD), self.originals))
        self.assert_served()
        self.assertNotIn("/redirected", self.sh(f"kubectl get {CONFIGURATION_KINDS},crd -o jsonpath={{..annotations}}"))

    def test_the_daemon_gives_up_its_webhooks_for_dev_and_takes_them_back(self) -> None:
        self.sh(f"{MAKE} dev")
        self.assert_unanswered()
        self.make_run()
        self.assert_served()
        self.assert_redirected()
        self.stop()
        self.sh(f"{MAKE} undev")
        self.assert_restored()

    def test_kubectl_olm_dev_restores_on_ctrl_c_and_after_it_was_killed(self) -> None:
        def waiting() -> None:
            self.assertIn("Ctrl-C restores", self.log())

        self.start(DEV, waiting)
        self.assert_redirected()
        self.assert_unanswered()
        self.stop(signal.SIGINT)
        self.assert_restored()

        self.start(DEV, waiting)
        self.stop(signal.SIGKILL)
        self.assert_unanswered()
        self.make_run()
        self.assert_served()
        self.assert_redirected()
        self.stop()
        # A second run must not take the redirection for the original.
        self.sh(f"{DEV} --detach")
        self.sh("kubectl olm dev --restore")
        self.assert_restored()


class InstalledOperators(Desk):
    """Each API installs a package that is named after it."""

    def write_bundle(self, package: str, version: str, **spec: str) -> str:
        webhook = {
            "type": "ValidatingAdmissionWebhook",
            "generateName": f"check.{package}.example.com",
            "deploymentName": package,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "timeoutSeconds": 5,
        }
        container = {"name": "manager", "image": f"example.com/{package}:{version}"}
        deployment = {**bundles.deployment_spec(package, container), "replicas": 2}
        modes = bundles.install_modes("AllNamespaces")
        csv = bundles.csv(package, version, deployment, {}, installModes=modes, webhookdefinitions=[webhook], **spec)

        folder = f"{package}-{version}"
        for name, text in bundles.bundle_files(package, {"csv": csv}).items():
            self.path(f"{folder}/{name}").parent.mkdir(parents=True, exist_ok=True)
            self.path(f"{folder}/{name}").write_text(text)
        return folder

    def install(self, api: str, package: str) -> None:
        first = self.write_bundle(package, "1.0.0")
        second = self.write_bundle(package, "1.1.0", replaces=f"{package}.v1.0.0")
        self.sh(f"""
            kubectl olm catalog build {first} {second} -t "$REGISTRY/{package}:latest"
            kubectl olm catalog push "$REGISTRY/{package}:latest"
            kubectl olm catalog add {package} "$REGISTRY/{package}:latest" --api {api} -y
            kubectl olm install {package} --api {api} -n {package} --version 1.0.0 -y --timeout 3m
            kubectl olm set {package} --drift Repair -y
        """)

    def replicas_and_timeouts(self, package: str) -> tuple[int, list[int]]:
        webhooks = [webhook for each in self.get(CONFIGURATIONS)["items"] for webhook in each["webhooks"]]
        timeouts = [webhook["timeoutSeconds"] for webhook in webhooks if package in webhook["name"]]
        return self.get(f"-n {package} deployment/{package}")["spec"]["replicas"], timeouts

    def test_the_clusters_copy_is_stopped_and_restored_without_an_alarm(self) -> None:
        self.start_cluster()
        self.env["XDG_CACHE_HOME"] = str(self.root / "cache")

        for api, package in (("v0", "subscribed"), ("v1", "extended")):
            with self.subTest(api):
                self.install(api, package)
                self.check_dev(package)

    def check_dev(self, package: str) -> None:
        dev = DEV.replace("--service olm/olm-webhook", f"--deployment {package}/{package}")
        self.sh(f"{dev} --detach --keep-running")
        self.assertEqual(self.replicas_and_timeouts(package), (2, [30]))

        self.start(dev, lambda: self.assertIn("Ctrl-C restores", self.log()))
        self.stop(signal.SIGKILL)
        eventually(lambda: self.assertEqual(self.get(f"-n {package} pods")["items"], []))
        self.assertEqual(self.replicas_and_timeouts(package), (0, [30]))
        for command in ("status", f"why {package}"):
            shown = " ".join(self.sh(f"kubectl olm {command}").split())
            self.assertIn("is ready", shown)
            self.assertIn(f"Redirected: Deployment {package} is stopped, and its webhooks point at https://", shown)

        self.sh("kubectl olm dev --restore")
        self.assertEqual(self.replicas_and_timeouts(package), (2, [5]))
        self.assertNotIn("Redirected", self.sh(f"kubectl olm why {package}"))
        reasons = {event["reason"] for event in self.get("events --all-namespaces")["items"]}
        self.assertEqual(reasons & {"ComponentUnhealthy", "DriftRepaired"}, set())

        # An upgrade goes through, and starts no pod.
        self.sh(f"{dev} --detach && kubectl olm upgrade {package} --version 1.1.0 -y --timeout 3m")
        upgraded = self.get(f"-n {package} deployment/{package}")["spec"]
        self.assertEqual(upgraded["template"]["spec"]["containers"][0]["image"], f"example.com/{package}:1.1.0")
        self.assertEqual(upgraded["replicas"], 0)
        self.sh("kubectl olm dev --restore")
        self.assertEqual(self.replicas_and_timeouts(package), (2, [5]))
