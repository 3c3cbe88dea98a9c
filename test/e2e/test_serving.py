"""Operators that the API server calls (webhooks, and an aggregated API), and pods that never come to serve."""

import itertools
import json
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import standin
from cluster import REGISTRY, get, kubectl, wait, wait_deleted
from installation import Installed, wait_serving_packages
from leftovers import outside, wait_nothing_added
from rest import read, request
from sample import Operator
from support import bundles
from support.objects import Object, manifest
from support.waiting import TIMEOUT_SECONDS, eventually


class WithWebhooks(Operator):
    """Its Widgets are stored as v1 and also served as v2."""

    def _group_spec(self) -> Object:
        return {}

    def _crd_manifest(self, version: str) -> Object:
        crd = super()._crd_manifest(version)
        versions = crd["spec"]["versions"]
        versions.append({**versions[0], "name": "v2", "storage": False})
        return crd

    def _csv_manifest(self, version: str) -> Object:
        group = f"{self.name}.example.com"
        rule = {"apiGroups": [group], "apiVersions": ["*"], "resources": ["widgets"], "operations": ["CREATE"]}
        common = {
            "deploymentName": self.name,
            "targetPort": 9443,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        hooks: dict[str, Object] = {
            "mutate": {"type": "MutatingAdmissionWebhook", "rules": [rule]},
            "validate": {"type": "ValidatingAdmissionWebhook", "rules": [rule]},
            "convert": {"type": "ConversionWebhook", "conversionCRDs": [self.crd_name]},
        }
        csv = super()._csv_manifest(version)
        csv["spec"]["installModes"] = bundles.install_modes("AllNamespaces")
        csv["spec"]["webhookdefinitions"] = [
            {"generateName": f"{verb}.{group}", "webhookPath": f"/{verb}", **common, **hook}
            for verb, hook in hooks.items()
        ]
        # Long enough for kube-proxy to drop the old pod on a busy machine.
        standin.swap(csv, grace_seconds=5)
        return csv


class WithApiService(Operator):
    def _other_manifests(self) -> list[Object]:
        """An aggregated role and its part. An uninstall in order of name would delete the part first.

        Kubernetes would then make the aggregated role again.
        """
        api = "rbac.authorization.k8s.io/v1"
        labels = {f"{self.name}.example.com/aggregate": "true"}
        rule = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}
        part = manifest(api, "ClusterRole", f"{self.name}-part", rules=[rule])
        part["metadata"]["labels"] = labels
        aggregation = {"clusterRoleSelectors": [{"matchLabels": labels}]}
        return [part, manifest(api, "ClusterRole", f"{self.name}-whole", aggregationRule=aggregation)]

    def _csv_manifest(self, version: str) -> Object:
        api = {"group": f"api.{self.name}.example.com", "version": "v1", "kind": "Gadget", "name": "gadgets"}
        csv = super()._csv_manifest(version)
        csv["spec"]["apiservicedefinitions"] = {"owned": [{**api, "deploymentName": self.name}]}
        csv["spec"]["install"]["spec"]["clusterPermissions"] = bundles.permissions(self.name, "", "nodes", ["list"])
        standin.swap(csv)
        return csv


class Unpullable(Operator):
    def _container(self, version: str) -> Object:
        return {**super()._container(version), "image": f"{REGISTRY}/e2e/never-pushed:{version}"}


class Crashing(Operator):
    def _container(self, version: str) -> Object:
        return {**super()._container(version), "command": ["sh", "-c", "exit 3"]}


@contextmanager
def repeating(action: Callable[[], None]) -> Iterator[None]:
    """Repeats an action for as long as the block runs, and fails if it ever does."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(0.02):
            action()

    with ThreadPoolExecutor() as pool:
        repeated = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
            repeated.result()


class Serving(Installed):
    def test_an_upgrade_rolls_the_pod_once_and_webhooks_answer_throughout(self) -> None:
        operator = WithWebhooks("lathe")
        numbers = itertools.count()
        answers: set[standin.Answer] = set()

        def create_widget() -> None:
            widget = manifest("lathe.example.com/v1", "Widget", f"widget-{next(numbers)}")
            name = widget["metadata"]["name"]
            v1_widgets = "/apis/lathe.example.com/v1/namespaces/lathe/widgets"
            v2_widgets = "/apis/lathe.example.com/v2/namespaces/lathe/widgets"

            admitted = standin.admissions(request("POST", v1_widgets, widget).checked())
            self.assertEqual({answer.path for answer in admitted}, {"/mutate", "/validate"})

            converter = standin.author(read(f"{v2_widgets}/{name}"))
            assert converter, "the Widget was converted without the webhook"

            # The first stays, so that the upgrade has a resource to check against the new CRD.
            if answers:
                request("DELETE", f"{v1_widgets}/{name}").checked()
            answers.update(admitted, [converter])

        def rollout() -> tuple[str, str]:
            """The Deployment's UID and revision."""
            metadata = get("-n lathe deployment/lathe")["metadata"]
            return metadata["uid"], metadata["annotations"]["deployment.kubernetes.io/revision"]

        # While the daemon runs: it must turn conversion off, or the Widgets could not be deleted.
        self.addCleanup(kubectl, f"delete namespace lathe --timeout={TIMEOUT_SECONDS}s")
        operator.install()
        eventually(create_widget)
        uid, revision = rollout()
        old_pod = next(iter(answers)).pod
        self.assertEqual(revision, "1")

        with repeating(create_widget):
            operator.offer("1.0.0", "1.1.0")
            operator.wait_succeeded("1.1.0")
            wait_deleted(operator.csv("1.0.0"))
            wait_deleted(f"-n lathe pod/{old_pod}")
        create_widget()

        self.assertEqual(rollout(), (uid, "2"))
        (new_pod,) = kubectl("-n lathe get pods -o jsonpath={.items[*].metadata.name}").split()
        pods = (("lathe.v1.0.0", old_pod), ("lathe.v1.1.0", new_pod))
        self.assertEqual(answers, {(*pod, path) for pod in pods for path in ("/mutate", "/validate", "")})
        self.assertIn("As of 1.1.0", kubectl(f"get crd/{operator.crd_name} -o json"))

    def test_an_api_service_is_served_upgraded_and_leaves_nothing_behind(self) -> None:
        operator = WithApiService("press")

        def assert_served_by(csv: str) -> None:
            listed = kubectl("api-resources --api-group=api.press.example.com -o name")
            self.assertEqual(listed.split(), ["gadgets.api.press.example.com"])
            authors = map(standin.author, get("-n press gadgets")["items"])
            self.assertEqual([author and author.csv for author in authors], [csv])

        wait_serving_packages()
        before = eventually(outside)
        operator.install()
        eventually(lambda: assert_served_by("press.v1.0.0"))

        operator.offer("1.0.0", "1.1.0")
        operator.wait_succeeded("1.1.0")
        wait_deleted(operator.csv("1.0.0"))
        eventually(lambda: assert_served_by("press.v1.1.0"))
        added = eventually(outside) - before
        bindings = ("press-service-auth-reader", "press-service-system:auth-delegator")
        added_names = [kind_and_name.partition("/")[2] for kind_and_name in added]
        for name in ("v1.api.press.example.com", "press-whole", *bindings):
            self.assertIn(name, added_names)

        kubectl(f"delete --timeout={TIMEOUT_SECONDS}s subscription/press {operator.csv('1.1.0')}")
        # An uninstall leaves these two, and their roles, to the admin.
        kubectl(f"delete --timeout={TIMEOUT_SECONDS}s -n press operatorgroup/press crd/{operator.crd_name}")
        wait_nothing_added(before)

    def assert_both_say(self, operator: Operator, cause: str) -> None:
        def check() -> None:
            self.assertRegex(get(operator.csv("1.0.0")).get("status", {}).get("message", ""), cause)
            for kind, status in (("OperatorUnhealthy", "True"), ("Ready", "False")):
                condition = operator.condition(kind)
                self.assertEqual(condition["status"], status, condition)
                self.assertRegex(condition["message"], cause)

        eventually(check)

    def test_the_csv_and_subscription_name_an_image_that_cannot_be_pulled(self) -> None:
        operator = Unpullable("rasp")
        operator.subscribe()
        self.assert_both_say(operator, r"pod rasp-.*(ErrImagePull|ImagePullBackOff).*e2e/never-pushed:1\.0\.0")

    def test_the_csv_and_subscription_say_that_a_pod_crashes(self) -> None:
        operator = Crashing("saw")
        operator.subscribe()
        self.assert_both_say(operator, r"container main of pod saw-.*(exited with code 3|CrashLoopBackOff)")

    def test_the_csv_and_subscription_say_why_a_pod_is_not_scheduled_until_it_is(self) -> None:
        operator = Operator("vise")
        operator.subscribe(config={"nodeSelector": {"e2e.example.com/bench": "oak"}})
        self.assert_both_say(operator, r"pod vise-.* cannot be scheduled: .*didn't match Pod's node affinity/selector")

        kubectl("label node/node e2e.example.com/bench=oak")
        self.addCleanup(kubectl, "label node/node e2e.example.com/bench-")
        wait(operator.subscription, "condition=Ready")
        self.assertNotIn("cannot be scheduled", json.dumps(get(operator.subscription)["status"]))
