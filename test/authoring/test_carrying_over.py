"""Whatever a bundle can say of a project is carried over, and what it cannot say is an error."""

from author import Author
from documents import files_below, read_documents
from support.objects import Object

HOME = "mill-system"
RBAC = "rbac.authorization.k8s.io"
GENERATE = "bundle generate --package mill --version 1.0.0"
CSV = "bundle/manifests/mill.clusterserviceversion.yaml"


def manifest(api_version: str, kind: str, name: str, namespace: str = HOME, **fields: object) -> Object:
    metadata = {"name": name} if kind.startswith("Cluster") else {"name": name, "namespace": namespace}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def account(name: str, **fields: object) -> Object:
    return manifest("v1", "ServiceAccount", name, HOME, **fields)


def may_get(resource: str) -> Object:
    return {"apiGroups": [""], "resources": [resource], "verbs": ["get"]}


def role(kind: str, name: str, resource: str) -> Object:
    return manifest(f"{RBAC}/v1", kind, name, rules=[may_get(resource)])


def binding(kind: str, role_kind: str, role_name: str, user: str, namespace: str = HOME) -> Object:
    role_ref = {"apiGroup": RBAC, "kind": role_kind, "name": role_name}
    subjects = [{"kind": "ServiceAccount", "name": user, "namespace": HOME}]
    return manifest(f"{RBAC}/v1", kind, f"{user}-{role_name}", namespace, roleRef=role_ref, subjects=subjects)


def service(name: str) -> Object:
    ports = [{"name": "hooks", "port": 443, "targetPort": 9443}, {"name": "metrics", "port": 8080}]
    return manifest("v1", "Service", name, spec={"selector": {"app": "mill"}, "ports": ports})


def webhook(service_name: str, **fields: object) -> Object:
    entry = {
        "name": "pods.mill.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"name": service_name, "namespace": HOME}},
        **fields,
    }
    return manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "mill", webhooks=[entry])


class Mill(Author):
    def setUp(self) -> None:
        super().setUp()
        self.account = account("mill")
        self.container: Object = {"name": "main", "image": "example.com/mill:1"}
        self.pod: Object = {"serviceAccountName": "mill", "containers": [self.container]}

    def save(self, objects: tuple[Object, ...]) -> None:
        template = {"metadata": {"labels": {"app": "mill"}}, "spec": self.pod}
        spec = {"selector": {"matchLabels": {"app": "mill"}}, "template": template}
        self.write("deploy/all.json", [self.account, manifest("apps/v1", "Deployment", "mill", spec=spec), *objects])

    def generate(self, *objects: Object, flags: str = "") -> Object:
        """Returns the spec of the CSV, once the bundle is seen to be valid and not to name the project's namespace."""
        self.save(objects)
        self.olm(f"{GENERATE} {flags}")
        self.olm("bundle validate")

        for path in files_below(self.work / "bundle"):
            self.assertNotIn(HOME, path.read_text(), path.name)
        return self.read(CSV)["spec"]

    def assert_refused(self, *objects: Object, saying: list[str]) -> None:
        self.save(objects)
        refusal = self.olm(GENERATE, code=1).stderr
        for part in saying:
            self.assertIn(part, refusal)
        self.assertFalse((self.work / "bundle").exists())

    def shipped(self, kind: str) -> dict[str, Object]:
        objects = read_documents(*files_below(self.work / "bundle/manifests"))
        return {found["metadata"]["name"]: found for found in objects if found["kind"] == kind}

    def cluster_rules(self, *objects: Object) -> dict[str, list[Object]]:
        permissions = self.generate(*objects)["install"]["spec"]["clusterPermissions"]
        return {permission["serviceAccountName"]: permission["rules"] for permission in permissions}


class Webhooks(Mill):
    def test_filters_that_a_csv_cannot_hold_are_refused_together(self) -> None:
        filtered = webhook(
            "hooks",
            namespaceSelector={"matchLabels": {"milled": "yes"}},
            matchConditions=[{"name": "never", "expression": "false"}],
        )
        self.assert_refused(
            service("hooks"), filtered, saying=["namespaceSelector", "matchConditions", "objectSelector"]
        )

    def test_a_service_keeps_its_other_ports(self) -> None:
        spec = self.generate(service("hooks"), webhook("hooks", namespaceSelector={}))
        self.assertEqual(spec["webhookdefinitions"][0]["targetPort"], 9443)
        self.assertEqual(self.shipped("Service")["hooks"]["spec"], service("hooks")["spec"])

    def test_a_service_that_olm_would_replace_is_refused(self) -> None:
        self.assert_refused(service("mill-service"), webhook("mill-service"), saying=["another name"])

    def test_a_certificate_that_would_never_come_is_refused(self) -> None:
        self.pod["volumes"] = [{"name": "tls", "secret": {"secretName": "metrics-tls"}}]
        certificate = manifest("cert-manager.io/v1", "Certificate", "metrics", spec={"secretName": "metrics-tls"})
        self.assert_refused(certificate, saying=["Certificate metrics", "remove the volume"])


class Rights(Mill):
    def test_an_aggregated_role_gives_the_rules_of_its_parts(self) -> None:
        aggregation = {"clusterRoleSelectors": [{"matchLabels": {"part-of": "whole"}}]}
        whole = manifest(f"{RBAC}/v1", "ClusterRole", "whole", aggregationRule=aggregation)
        bound = binding("ClusterRoleBinding", "ClusterRole", "whole", "mill")
        self.assert_refused(whole, bound, saying=["aggregates no role"])

        part = role("ClusterRole", "part", "nodes")
        part["metadata"]["labels"] = {"part-of": "whole"}
        rules = self.cluster_rules(whole, bound, part, role("ClusterRole", "unrelated", "secrets"))
        self.assertEqual(rules, {"mill": [may_get("nodes")]})

    def test_an_operand_keeps_a_cluster_role_that_it_shares(self) -> None:
        bindings = [binding("ClusterRoleBinding", "ClusterRole", "shared", user) for user in ("mill", "stone")]
        rules = self.cluster_rules(account("stone"), role("ClusterRole", "shared", "pods"), *bindings)

        self.assertEqual(rules, {"mill": [may_get("pods")], "stone": [may_get("pods")]})
        self.assertEqual(list(self.shipped("ServiceAccount")), ["stone"])
        self.assertEqual(list(self.shipped("ClusterRole")), ["shared"])

    def test_a_role_binding_follows_the_install_into_its_namespace(self) -> None:
        of_operand = binding("RoleBinding", "Role", "local", "stone")
        self.generate(role("Role", "local", "pods"), of_operand, binding("RoleBinding", "ClusterRole", "view", "mill"))

        subjects = {name: shipped["subjects"] for name, shipped in self.shipped("RoleBinding").items()}
        self.assertEqual(subjects["stone-local"], [{"kind": "ServiceAccount", "name": "stone"}])
        self.assertEqual(subjects["mill-view"], [{"kind": "ServiceAccount", "name": "mill"}])
        self.assertEqual(list(self.shipped("Role")), ["local"])

    def test_a_role_of_the_cluster_is_written_out_or_refused(self) -> None:
        self.assert_refused(binding("ClusterRoleBinding", "ClusterRole", "view", "mill"), saying=["ClusterRole view"])

        delegator = binding("ClusterRoleBinding", "ClusterRole", "system:auth-delegator", "mill")
        reader = binding("RoleBinding", "Role", "extension-apiserver-authentication-reader", "mill", "kube-system")
        rules = self.cluster_rules(delegator, reader)["mill"]
        self.assertEqual(
            [rule["resources"] for rule in rules], [["configmaps"], ["tokenreviews"], ["subjectaccessreviews"]]
        )
        self.assertEqual(rules[0]["resourceNames"], ["extension-apiserver-authentication"])

    def test_rights_in_another_namespace_are_refused(self) -> None:
        elsewhere = binding("RoleBinding", "ClusterRole", "wide", "mill", "granary")
        self.assert_refused(role("ClusterRole", "wide", "pods"), elsewhere, saying=["namespace granary"])

    def test_an_accounts_settings_move_to_its_pods(self) -> None:
        settings = {"imagePullSecrets": [{"name": "login"}], "automountServiceAccountToken": False}
        self.account = account("mill", **settings)

        strategy = self.generate()["install"]["spec"]
        self.assertEqual(strategy["deployments"][0]["spec"]["template"]["spec"], {**self.pod, **settings})
        self.assertEqual(strategy["permissions"], [{"serviceAccountName": "mill", "rules": []}])

    def test_an_accounts_cloud_identity_is_refused(self) -> None:
        self.account["metadata"]["annotations"] = {"eks.amazonaws.com/role-arn": "miller"}
        self.assert_refused(saying=["eks.amazonaws.com/role-arn", "after they install"])


class OtherManifests(Mill):
    def test_a_kind_that_a_bundle_cannot_hold_is_left_out_only_when_asked(self) -> None:
        job = manifest("batch/v1", "Job", "once")
        self.assert_refused(job, saying=["--leave-out Job/once"])

        self.generate(job, flags="--leave-out Job/once")
        self.assertEqual(self.shipped("Job"), {})

    def test_an_api_service_needs_its_entry_in_the_base(self) -> None:
        api = {"group": "flour.example.com", "version": "v1"}
        api_service = manifest("apiregistration.k8s.io/v1", "APIService", "v1.flour.example.com", spec=api)
        self.assert_refused(api_service, saying=["spec.apiservicedefinitions.owned"])

    def test_related_images_follow_their_variables_and_keep_those_listed_by_hand(self) -> None:
        self.container["env"] = [{"name": "RELATED_IMAGE_TOP_STONE", "value": "example.com/stone:1"}]
        self.assertEqual(self.generate()["relatedImages"], [{"name": "top-stone", "image": "example.com/stone:1"}])

        csv = self.read(CSV)
        by_hand = {"name": "sack", "image": "example.com/sack:1"}
        csv["spec"]["relatedImages"].append(by_hand)
        self.write(CSV, [csv])

        self.container["env"] = [{"name": "RELATED_IMAGE_SIEVE", "value": "example.com/sieve:1"}]
        self.assertEqual(self.generate()["relatedImages"], [{"name": "sieve", "image": "example.com/sieve:1"}, by_hand])

    def test_the_base_in_config_manifests_is_read(self) -> None:
        described = {
            "displayName": "Mill",
            "description": "It grinds.",
            "icon": [{"base64data": "AA==", "mediatype": "image/png"}],
            "installModes": [{"type": "OwnNamespace", "supported": True}],
        }
        metadata = {"name": "mill.v0.0.0", "annotations": {"olm.skipRange": "<1.0.0"}}
        base = {"kind": "ClusterServiceVersion", "metadata": metadata, "spec": described}
        self.write("config/manifests/bases/mill.clusterserviceversion.yaml", [base])

        spec = self.generate()
        self.assertEqual({field: spec[field] for field in described}, described)
        self.assertEqual(self.read(CSV)["metadata"], {**metadata, "name": "mill.v1.0.0"})

    def test_an_object_stays_in_its_file_and_a_new_one_is_named_as_by_the_sdk(self) -> None:
        settings = manifest("v1", "ConfigMap", "settings", data={"grain": "rye"})
        self.write("bundle/manifests/mine.yaml", [{**settings, "data": {"grain": "oats"}}])
        self.generate(
            settings,
            service("metrics"),
            role("ClusterRole", "reader", "pods"),
            binding("RoleBinding", "Role", "x", "y"),
        )

        names = sorted(path.name for path in files_below(self.work / "bundle/manifests"))
        expected = [
            "metrics_v1_service.yaml",
            "mill.clusterserviceversion.yaml",
            "mine.yaml",
            f"reader_{RBAC}_v1_clusterrole.yaml",
            f"y-x_{RBAC}_v1_rolebinding.yaml",
        ]
        self.assertEqual(names, expected)
        self.assertEqual(self.read("bundle/manifests/mine.yaml")["data"], {"grain": "rye"})

    def test_a_kustomize_tree_is_refused_unless_it_only_lists_files(self) -> None:
        for kustomization in ("resources: [all.json]\nnamePrefix: big-\n", "resources: [../elsewhere]\n"):
            self.write("deploy/kustomization.yaml", kustomization)
            self.assert_refused(saying=["deploy/kustomization.yaml", "kustomize build"])

        self.write("deploy/kustomization.yaml", "resources: [all.json]\n")
        self.generate()
