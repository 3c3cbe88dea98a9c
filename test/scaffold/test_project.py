"""A scaffolded project with a namespaced, a cluster-scoped and two built-in kinds, and all three webhooks, compiled and run."""

import json

from desk import Desk, listens, read_page
from support.connections import http_get
from support.objects import CONFIGURATION_KINDS, Object, client_configs, manifest
from support.waiting import eventually

DEMO = "--group operator --version v1 --kind Demo"
CRD = "demoes.operator.cloud.com"
SAMPLES = ("demoes.v1.operator.cloud.com/demo-sample", "ships.v1beta1.fleet.cloud.com/ship-sample")
PATHS = [f"/{role}-operator-cloud-com-v1-demo" for role in ("convert", "mutate", "validate")]
POD_PATHS = ["/mutate-core-v1-pod", "/validate-core-v1-pod"]
ALL_PATHS = [PATHS[0], PATHS[1], POD_PATHS[0], PATHS[2], POD_PATHS[1]]
# The author's Pod webhook asks the cluster.
LOOKUP = """let namespaces = kube::Api::<k8s_openapi::api::core::v1::Namespace>::all(_request.client);
    let namespace = namespaces.get(&_request.namespace.unwrap_or_default()).await?;
    ensure!(!namespace.labels().contains_key("closed"), "the namespace is closed");
    let mut warnings"""
# The author's second version of Demo calls `foo` `bar`.
CONVERSION = """let (old, new) = if wanted.ends_with("/v2") { ("foo", "bar") } else { ("bar", "foo") };
    if let Some(value) = object["spec"].as_object_mut().and_then(|spec| spec.remove(old)) {
        object["spec"][new] = value;
    }
    Ok(object)"""


def demo(version: str, name: str, **spec: str) -> Object:
    return manifest(f"operator.cloud.com/{version}", "Demo", name, spec=spec)


class Project(Desk):
    def test_it_passes_its_checks_reconciles_its_samples_and_serves_its_webhooks(self) -> None:
        self.sh(f"""
            mkdir harbour && cd harbour
            kubectl olm init --domain cloud.com --owner 'The Harbour Authors'
            kubectl olm create api {DEMO} --resource --controller
            kubectl olm create api --group fleet --version v1beta1 --kind Ship --namespaced=false \\
              --resource --controller
            kubectl olm create api --group apps --version v1 --kind Deployment --resource=false --controller
            kubectl olm create webhook {DEMO} --defaulting --programmatic-validation --conversion
            kubectl olm create webhook --group core --version v1 --kind Pod --defaulting --programmatic-validation
        """)
        self.sh("make generate && cargo fmt --all --check")
        self.assertIn("2 passed; 0 failed", self.sh("make vet test"))
        self.check_manifests()
        self.check_bundle()

        self.start_cluster("--no-daemon")
        # The daemon's own Demo CRD has the same name as this project's.
        self.sh(f"kubectl delete crd/{CRD}")
        self.check_install_run()
        self.check_own_rights_and_no_webhooks()
        self.check_webhooks()

    def assert_samples_are_reconciled(self) -> None:
        self.sh("kubectl apply -k config/samples")
        for sample in SAMPLES:
            self.sh(f"kubectl wait {sample} --for=condition=Ready --timeout=60s")
            self.assertEqual(len(self.get(sample)["metadata"]["finalizers"]), 1)
        self.sh("kubectl delete -k config/samples --timeout=60s")

    def default_manifests(self) -> list[Object]:
        # kubectl prints one JSON object after another, and they are joined into a list.
        as_json = "kubectl patch --local --type=merge --patch={} -o json -f - | tr -d '\\n' | sed 's/}{/},{/g'"
        joined = self.sh(f"kustomize build config/default | {as_json}")
        return list(json.loads(f"[{joined}]"))

    def check_manifests(self) -> None:
        objects = self.default_manifests()
        named = {(each["kind"], each["metadata"]["name"]): each for each in objects}

        certificate = named["Certificate", "harbour-serving-cert"]["spec"]
        self.assertEqual(certificate["dnsNames"], ["harbour-webhook-service.harbour-system.svc"])
        self.assertIn(("Issuer", certificate["issuerRef"]["name"]), named)
        pod = named["Deployment", "harbour-controller-manager"]["spec"]["template"]["spec"]
        self.assertEqual([volume["secret"]["secretName"] for volume in pod["volumes"]], [certificate["secretName"]])

        self.assertEqual(named["CustomResourceDefinition", "ships.fleet.cloud.com"]["spec"]["scope"], "Cluster")
        crd = named["CustomResourceDefinition", CRD]
        configurations = [each for each in objects if "webhooks" in each]
        for owner in (crd, *configurations):
            injected = owner["metadata"]["annotations"]["cert-manager.io/inject-ca-from"]
            self.assertEqual(injected, "harbour-system/harbour-serving-cert")
        service = {"namespace": "harbour-system", "name": "harbour-webhook-service"}
        expected = [{"service": {**service, "path": path}} for path in ALL_PATHS]
        self.assertEqual(client_configs(crd, configurations), expected)

    def check_bundle(self) -> None:
        self.sh("kustomize build config/prometheus && make bundle")
        csv = self.path("bundle/manifests/harbour.clusterserviceversion.yaml").read_text()
        for role in ("MutatingAdmission", "ValidatingAdmission", "Conversion"):
            self.assertIn(f"type: {role}Webhook", csv)
        for path in self.path("bundle/manifests").iterdir():
            self.assertNotIn("cert-manager", path.read_text(), path.name)

    def check_install_run(self) -> None:
        self.start("make install run ARGS=--metrics-secure=false", lambda: read_page(self.health_port, "/healthz"))
        self.assertIn("only in its stored version until you run: make dev", self.log())
        self.assert_samples_are_reconciled()
        self.check_conditions_events_and_owned_objects()
        self.sh("kubectl create deployment watched --image=none --replicas=0")
        eventually(lambda: self.assertIn('controller="deployment"', read_page(self.metrics_port, "/metrics")))
        for kind in ("demo", "ship"):
            counter = f'controller_runtime_reconcile_total{{controller="{kind}",result="success"}}'
            self.assertIn(counter, read_page(self.metrics_port, "/metrics"))

        # A manager that runs already starts to serve when it gets a certificate.
        self.assertFalse(listens(self.webhook_port))
        self.assertEqual(http_get("127.0.0.1", self.health_port, "/readyz").status, 503)
        self.sh('kubectl olm dev --cert-only --port "$WEBHOOK_PORT" --cert-dir "$WEBHOOK_CERT_DIR"')
        eventually(self.manager_is_ready)
        self.webhooks_listen()
        self.stop()

    def check_conditions_events_and_owned_objects(self) -> None:
        ship = manifest("fleet.cloud.com/v1beta1", "Ship", "argo", spec={"foo": "first"})
        self.sh("kubectl create -f - && kubectl wait ship/argo --for=condition=Ready --timeout=60s", json.dumps(ship))

        # Another controller's condition outlives a failure, which a ConfigMap that cannot be changed causes.
        other = {**self.get("ship/argo")["status"]["conditions"][0], "type": "Insured"}
        addition = json.dumps([{"op": "add", "path": "/status/conditions/-", "value": other}])
        self.sh(f"""
            kubectl patch ship/argo --subresource=status --type=json --patch='{addition}'
            kubectl patch configmap/fleet-ship-argo --patch='{{"immutable": true}}'
            kubectl patch ship/argo --type=merge --patch='{{"spec": {{"foo": "second"}}}}'
            kubectl wait ship/argo --for=condition=Ready=false --timeout=60s
        """)
        self.assertIn(other, self.get("ship/argo")["status"]["conditions"])
        eventually(lambda: self.assertIn("ReconcileFailed", self.sh("kubectl events --all-namespaces")))

        self.sh("kubectl delete configmap/fleet-ship-argo && kubectl wait ship/argo --for=condition=Ready")
        self.assertEqual(self.get("configmap/fleet-ship-argo")["data"], {"foo": "second"})
        self.sh("kubectl delete ship/argo --timeout=60s")

    def check_metrics_are_protected(self) -> None:
        def status(token: str | None) -> int:
            return http_get("127.0.0.1", self.metrics_port, "/metrics", tls=True, token=token).status

        token = self.sh("kubectl create serviceaccount reader >&2 && kubectl create token reader").strip()
        self.assertEqual([status(None), status("wrong"), status(token)], [401, 401, 403])

        role = "--clusterrole=harbour-metrics-reader"
        self.sh(f"kubectl create clusterrolebinding reader {role} --serviceaccount=default:reader")
        eventually(lambda: self.assertEqual(status(token), 200))

    def check_own_rights_and_no_webhooks(self) -> None:
        """Runs the manager as its pod would: elected, and with only the rights that the project gives it."""
        self.sh("""
            kustomize build config/default >../all.yaml
            # All but the webhook configurations and cert-manager's objects.
            awk -v RS='---\\n' -v ORS='---\\n' '!/cert-manager\\.io/' ../all.yaml | kubectl apply -f -
            cp "$KUBECONFIG" ../manager.kubeconfig
            token=$(kubectl -n harbour-system create token harbour-controller-manager)
            kubectl --kubeconfig=../manager.kubeconfig config set-credentials manager --token="$token"
            kubectl --kubeconfig=../manager.kubeconfig config set-context --current --user=manager
        """)
        variables = "KUBECONFIG=../manager.kubeconfig POD_NAMESPACE=harbour-system ENABLE_WEBHOOKS=false"
        self.start(f"{variables} make run ARGS=--leader-elect", self.manager_is_ready)
        self.assert_samples_are_reconciled()
        self.assertTrue(self.get("-n harbour-system lease/harbour")["spec"]["holderIdentity"])
        self.assertFalse(listens(self.webhook_port))
        self.assertIn("Reconciled", self.sh("kubectl events --for demo/demo-sample"))
        self.check_metrics_are_protected()

        # A manager that shuts down gives up its Lease.
        self.stop()
        eventually(lambda: self.assertFalse(self.get("-n harbour-system lease/harbour")["spec"].get("holderIdentity")))
        self.sh("kubectl -n harbour-system delete deployments,services --all")

    def check_webhooks(self) -> None:
        self.sh("kubectl olm create api --group operator --version v2 --kind Demo --resource --controller=false")
        self.edit("src/api/operator_v2_demo.rs", "pub foo", "pub bar")
        self.edit("src/webhook/operator_v1_demo_conversion.rs", "Ok(object)", CONVERSION)
        # A field that is missing from the request, and that serde writes as null.
        self.edit("src/api/operator_v1_demo.rs", "pub foo: String,", "pub foo: String, pub size: Option<i32>,")
        self.edit("src/webhook/operator_v1_demo_defaulting.rs", "    if ", "object.spec.size.get_or_insert(3); if ")
        self.edit("src/webhook/core_v1_pod_validation.rs", "let mut warnings", LOOKUP)

        # `install` must leave the redirection as it is.
        self.start("make dev install run", self.webhooks_listen)
        urls = [config.get("url") for config in self.client_configs(CRD)]
        self.assertEqual(urls, [f"https://127.0.0.1:{self.webhook_port}{path}" for path in ALL_PATHS])
        create = "kubectl create -f -"
        bad = json.dumps(demo("v2", "bad", bar="two words"))
        eventually(lambda: self.assert_refused(f"{create} --dry-run=server", "denied.*must not contain spaces", bad))

        self.sh(create, json.dumps(demo("v1", "first")))
        self.assertEqual(self.get("demoes.v1.operator.cloud.com/first")["spec"], {"foo": "first", "size": 3})
        self.assertEqual(self.get("demoes.v2.operator.cloud.com/first")["spec"], {"bar": "first"})
        self.sh(create, json.dumps(demo("v2", "second", bar="hello")))
        self.assertEqual(self.get("demoes.v1.operator.cloud.com/second")["spec"]["foo"], "hello")
        self.sh("kubectl wait demoes.v2.operator.cloud.com/second --for=condition=Ready --timeout=60s")
        for path in PATHS[1:]:
            self.assert_bad_reviews_are_refused(path, demo("v1", "good", foo="bar"))
        self.check_pod_webhooks()
        self.sh("kubectl delete demoes --all --timeout=60s")
        self.stop()

        self.assert_refused("make deploy", "Run: make undev")
        self.sh("make undev")
        self.assertEqual(list(self.certificates.iterdir()), [])
        self.assertEqual(["service" in config for config in self.client_configs(CRD)], [True])
        self.sh("make uninstall")
        self.assert_refused("make deploy", "The webhooks need cert-manager. Install it, or use OLM")
        self.assertNotIn(".cloud.com", self.sh(f"kubectl get {CONFIGURATION_KINDS},crd -o name"))

    def check_pod_webhooks(self) -> None:
        created = self.attempt("kubectl run kept --image=none --annotations=cloud.com/protected=true")
        self.assertIn("Warning: it cannot be deleted while", created.stderr)
        user = self.sh("kubectl auth whoami -o jsonpath={.status.userInfo.username}")
        self.assertEqual(self.get("pod/kept")["metadata"]["annotations"]["cloud.com/created-by"], user)

        self.assert_refused("kubectl delete pod/kept", "remove the annotation cloud.com/protected first")
        self.sh("kubectl annotate pod/kept cloud.com/protected- && kubectl delete pod/kept --wait=false")

        self.sh("kubectl label namespace/default closed=true")
        self.assert_refused("kubectl run late --image=none", "the namespace is closed")
        # The manager's own pods never wait for it.
        self.sh("kubectl run manager --image=none --labels=app.kubernetes.io/name=harbour --dry-run=server")
