//! The daemon beside other writers: admission plugins, autoscalers and providers' controllers.
//!
//! Those act on the whole cluster, so the cases share a control plane of their own, and run one after another.

mod neighbours;

use std::time::{Duration, Instant};

use olm_api::{Json, Key, Kind, kind::*};
use olm_test::{ControlPlane, Daemon, free_port, proxy::Proxy, sample::Sample};
use serde_json::{Value, json};

use self::neighbours::{STAMP, aks_enforcer, aks_exclusions, close_kube_system, patch_as, rival, start_injector};
use crate::support::{
    bundles::{with_config_map, with_webhook},
    extensions,
    objects::{image_of, name_of},
    subscriptions::{install_with_spec, offer},
    waits::{wait_for_any, wait_until},
};

/// The operator that is installed before `kube-system` is closed, and so has its RoleBinding there.
const EARLY: &str = "early";
const THROUGH_V0: &str = "subscribed";
const THROUGH_V1: &str = "extended";
const DEPLOYMENTS: [(&str, &str); 3] = [(THROUGH_V0, THROUGH_V0), (THROUGH_V1, THROUGH_V1), ("default", "web-operand")];
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

#[test]
fn the_daemon_fights_nobody_and_still_repairs_drift() {
    let cluster = ControlPlane::start();
    let proxy = Proxy::start(&cluster);
    start_injector(&cluster);
    let _enforcer = aks_enforcer(&cluster);
    let scene = Scene { cluster: &cluster, proxy, webhook_port: free_port(), package_server_port: free_port() };

    let daemon = scene.start_daemon();
    scene.install_all();
    scene.assert_nothing_is_written_for_a_minute();
    scene.assert_scaling_and_restarts_stay();

    let daemon = scene.restart_without_rewriting(daemon);
    assert_eq!(scene.events("DriftRepaired"), [""; 0]);

    scene.assert_drift_is_repaired();
    scene.assert_rivals_are_slowed_and_named(&daemon);
    scene.assert_wanted_changes_are_written();
    scene.assert_uninstalls_end();
}

/// An operator with a webhook, and with values that the API server does not store as they are stated.
fn bundle(package: &str, version: &str) -> Sample {
    let container =
        json!({"name": "manager", "image": version, "stdin": false, "resources": {"requests": {"cpu": "0.5"}}});
    let pod = json!({"hostNetwork": false, "containers": [container]});
    let service = json!({"spec": {"publishNotReadyAddresses": false, "ports": [{"name": "metrics", "port": 8080}]}});

    let sample = Sample::new(package, version).running(json!({"replicas": 1, "template": {"spec": pod}}));
    let sample = with_config_map(sample, "settings", json!({"level": "shipped"}));
    with_webhook(sample.shipping("v1", "Service", "metrics", service))
}

/// A CSV that needs nothing and runs nothing. It is there to be copied.
fn idle_csv() -> Value {
    let nothing =
        json!({"customresourcedefinitions": null, "install": {"spec": {"deployments": [], "permissions": null}}});
    Sample::new("copied", "1.0.0").with(nothing).csv
}

/// How often a daemon has changed an object. Unlike the proxy, its log leaves out the writes that met a conflict.
fn updates_of(daemon: &Daemon, kind: &Kind, key: &Key) -> usize {
    let object = format!(r#"kind="{}" name="{key}""#, kind.kind);
    let is_update = |line: &&str| line.contains(r#""Updated""#) || line.contains(r#""Patched""#);

    daemon.log().lines().filter(is_update).filter(|line| line.contains(&object)).count()
}

struct Scene<'a> {
    cluster: &'a ControlPlane,
    proxy: Proxy,
    // The registrations name these ports, so a second daemon has to have the same.
    webhook_port: u16,
    package_server_port: u16,
}

impl Scene<'_> {
    fn start_daemon(&self) -> Daemon {
        let daemon = self.cluster.daemon(&[
            &self.proxy.flag(),
            "--advertise-address=127.0.0.1",
            "--leader-elect=false",
            &format!("--webhook-port={}", self.webhook_port),
            &format!("--package-server-port={}", self.package_server_port),
        ]);

        daemon.wait_log("Started controller");
        self.cluster.wait_packages();
        daemon
    }

    /// The writes that follow the first `count`, once the daemon has come to rest.
    fn writes_since(&self, count: usize) -> Vec<String> {
        self.proxy.wait_quiet();
        self.proxy.writes().split_off(count)
    }

    /// The messages of the Events with a reason. Each is there as often as it was recorded.
    fn events(&self, reason: &str) -> Vec<String> {
        let mut messages = Vec::new();

        for event in self.cluster.list(&EVENT, "", "").iter().filter(|event| event["reason"] == reason) {
            let count = event["count"].as_u64().unwrap_or(1);
            messages.extend((0..count).map(|_| event.text("/message").to_owned()));
        }
        messages
    }

    fn subscribe(&self, package: &str) {
        install_with_spec(self.cluster, &bundle(package, "1.0.0"), json!({"drift": "Repair"}));
        self.cluster.patch(&CATALOG_SOURCE, &format!("{package}/catalog"), json!({"spec": {"updateStrategy": null}}));
    }

    /// The webhook configuration of each operator, and Demo's.
    fn webhooks(&self) -> [String; 3] {
        let find = |selector: String| name_of(&wait_for_any(self.cluster, &VALIDATING_WEBHOOK, "", &selector));

        [
            find(format!("olm.owner.namespace={THROUGH_V0}")),
            find(format!("{}={THROUGH_V1}", extensions::OWNER_LABEL)),
            "olm-demo".into(),
        ]
    }

    fn wait_for_only_aks_exclusions(&self, webhook: &str) {
        self.cluster.wait_until(&VALIDATING_WEBHOOK, webhook, |live| {
            live.list("/webhooks/0/namespaceSelector/matchExpressions") == aks_exclusions()
        });
    }

    fn install_all(&self) {
        let cluster = self.cluster;

        self.subscribe(EARLY);
        close_kube_system(cluster);
        self.subscribe(THROUGH_V0);
        cluster.wait_event(THROUGH_V0, "BindingRefused", "kube-system is managed");

        extensions::publish(cluster, THROUGH_V1, &[&bundle(THROUGH_V1, "1.0.0")]);
        extensions::apply(cluster, THROUGH_V1, json!({}), json!({}));
        extensions::wait_installed(cluster, THROUGH_V1, "1.0.0");

        cluster.namespace("copied", &["default"]);
        cluster.apply(&CSV, "copied/copied.v1.0.0", idle_csv());
        cluster.wait(&CSV, "default/copied.v1.0.0", "/status/phase", "Succeeded");

        cluster.apply(&DEMO, "default/web", json!({"spec": {"managementState": "Managed"}}));
        cluster.wait_condition(&DEMO, "default/web", "Available", "");

        for webhook in self.webhooks() {
            self.wait_for_only_aks_exclusions(&webhook);
        }
        for (namespace, name) in DEPLOYMENTS {
            let deployment = cluster.get(&DEPLOYMENT, &format!("{namespace}/{name}"));
            assert!(deployment["spec"]["template"]["metadata"]["annotations"][STAMP].is_string(), "{deployment}");
        }
    }

    fn assert_nothing_is_written_for_a_minute(&self) {
        self.proxy.wait_quiet();
        let writes_so_far = self.proxy.writes().len();

        std::thread::sleep(Duration::from_secs(60));
        assert_eq!(self.writes_since(writes_so_far), [""; 0]);
    }

    fn assert_scaling_and_restarts_stay(&self) {
        let client = &self.cluster.0;
        let writes_so_far = self.proxy.writes().len();
        let restart = json!({"spec": {"template": {"metadata": {"annotations": {RESTARTED_AT: "noon"}}}}});

        for (namespace, name) in DEPLOYMENTS {
            let key = Key::new(namespace, name);
            patch_as(client, "kube-controller-manager", &DEPLOYMENT, &key, "/scale", &json!({"spec": {"replicas": 2}}));
            patch_as(client, "kubectl-rollout", &DEPLOYMENT, &key, "", &restart);
        }
        for (namespace, name) in DEPLOYMENTS {
            self.cluster.wait_until(&DEPLOYMENT, &format!("{namespace}/{name}"), |live| {
                ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| live["status"][count] == 2)
            });
        }

        let mut writes = self.writes_since(writes_so_far);
        writes.retain(|write| write.contains("/deployments"));
        assert_eq!(writes, [""; 0]);
    }

    /// A new daemon remembers nothing of what admission made of the writes, nor of the binding that was refused.
    fn restart_without_rewriting(&self, mut daemon: Daemon) -> Daemon {
        let writes_so_far = self.proxy.writes().len();
        daemon.terminate();
        let daemon = self.start_daemon();

        // Statuses do change while the new daemon loads the catalogs.
        let mut writes = self.writes_since(writes_so_far);
        writes.retain(|write| !write.ends_with("/status"));
        assert_eq!(writes, ["POST /apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/rolebindings"]);
        daemon
    }

    /// Sets a field, and waits until it has its former value again.
    #[track_caller]
    fn assert_undone(&self, kind: &Kind, name: &str, pointer: &str, value: Value) {
        let mut edited = self.cluster.get(kind, name);
        let former = std::mem::replace(edited.pointer_mut(pointer).unwrap(), value);

        self.cluster.patch(kind, name, json!({"spec": edited["spec"]}));
        self.cluster.wait(kind, name, pointer, former);
    }

    fn assert_drift_is_repaired(&self) {
        let cluster = self.cluster;

        for (namespace, name) in DEPLOYMENTS {
            let name = format!("{namespace}/{name}");
            self.assert_undone(&DEPLOYMENT, &name, "/spec/template/spec/containers/0/image", "edited".into());

            let spec = &cluster.get(&DEPLOYMENT, &name)["spec"];
            assert_eq!(spec["replicas"], 2, "{name}");
            assert_eq!(spec["template"]["metadata"]["annotations"][RESTARTED_AT], "noon", "{name}");
        }

        for package in [THROUGH_V0, THROUGH_V1] {
            let deployment = format!("{package}/{package}");
            self.assert_undone(&DEPLOYMENT, &deployment, "/spec/template/spec/containers/0/resources", json!({}));
            self.assert_undone(&SERVICE, &format!("{package}/{package}-service"), "/spec/ports/0/targetPort", 1.into());
            self.assert_undone(&SERVICE, &format!("{package}/metrics"), "/spec/sessionAffinity", "ClientIP".into());
        }
        self.assert_undone(&SERVICE, "olm/olm-packageserver", "/spec/externalName", "localhost".into());
        self.assert_undone(&API_SERVICE, "v1.packages.operators.coreos.com", "/spec/versionPriority", 1.into());

        for name in self.webhooks() {
            let mut webhooks = cluster.get(&VALIDATING_WEBHOOK, &name)["webhooks"].take();
            let exemption = json!({"key": "team", "operator": "NotIn", "values": ["mine"]});
            webhooks[0].slot(&["namespaceSelector", "matchExpressions"]).items().push(exemption);

            cluster.patch(&VALIDATING_WEBHOOK, &name, json!({"webhooks": webhooks}));
            self.wait_for_only_aks_exclusions(&name);
        }
    }

    /// There is a rival for each way of writing: both installers, the daemon's own objects, patches and copies.
    fn assert_rivals_are_slowed_and_named(&self, daemon: &Daemon) {
        let cluster = self.cluster;
        let settings = json!({"data": {"level": "rival"}});
        let contests = [
            (CONFIG_MAP, Key::new(THROUGH_V0, "settings"), settings.clone()),
            (CONFIG_MAP, Key::new(THROUGH_V1, "settings"), settings),
            (
                OPERATOR_GROUP,
                Key::new(THROUGH_V0, "group"),
                json!({"metadata": {"annotations": {"olm.providedAPIs": ""}}}),
            ),
            (CSV, Key::new("default", "copied.v1.0.0"), json!({"spec": {"displayName": "rival"}})),
            (SERVICE, Key::new("default", "web-operand"), json!({"spec": {"selector": {"app": "rival"}}})),
            (
                OPERATOR_CONDITION,
                Key::new(THROUGH_V0, "subscribed.v1.0.0"),
                json!({"spec": {"deployments": ["rival"]}}),
            ),
        ];

        let started = Instant::now();
        let mut rivals = Vec::new();
        for (kind, key, patch) in contests.clone() {
            rivals.push(rival(cluster, "gitops", kind, key, patch));
        }

        // Three repairs are prompt, and the next two wait two and four seconds. The daemon has written none of these
        // objects before.
        for (kind, key, _) in &contests {
            wait_until("the daemon has tried again", || updates_of(daemon, kind, key) >= 5);
        }
        assert!(started.elapsed() >= Duration::from_secs(6));

        // Only a timer can bring about the last repair, as nothing changes any more.
        drop(rivals);
        for (kind, key, _) in &contests {
            cluster.wait_event(&key.namespace, "FieldContested", &format!("{} {key}", kind.kind));
        }

        let reports = self.events("FieldContested");
        for (kind, key, patch) in &contests {
            cluster.wait_until(kind, &key.to_string(), |live| !olm_api::json::covers(live, patch));

            let object = format!("{} {key}", kind.kind);
            let of_object: Vec<_> = reports.iter().filter(|report| report.contains(&object)).collect();
            assert_eq!(of_object.len(), 1, "{reports:?}");
            assert!(of_object[0].starts_with(r#"field manager "gitops" keeps changing "#), "{reports:?}");
        }
        assert_eq!(reports.len(), contests.len(), "{reports:?}");
    }

    fn assert_wanted_changes_are_written(&self) {
        let cluster = self.cluster;

        for package in [EARLY, THROUGH_V0] {
            offer(cluster, package, &[&bundle(package, "1.0.0"), &bundle(package, "2.0.0")]);
        }
        extensions::publish(cluster, THROUGH_V1, &[&bundle(THROUGH_V1, "1.0.0"), &bundle(THROUGH_V1, "2.0.0")]);
        cluster.patch(&DEMO, "default/web", json!({"spec": {"logLevel": "Trace"}}));

        for package in [EARLY, THROUGH_V0] {
            cluster.wait_succeeded(&format!("{package}/{package}.v2.0.0"));
            cluster.wait_gone(&CSV, &format!("{package}/{package}.v1.0.0"));
        }
        extensions::wait_installed(cluster, THROUGH_V1, "2.0.0");
        cluster.wait(&DEPLOYMENT, "default/web-operand", "/spec/template/spec/containers/0/command/3", "-v=6");

        for package in [THROUGH_V0, THROUGH_V1] {
            let deployment = format!("{package}/{package}");
            assert_eq!(image_of(cluster, &deployment), "2.0.0");
            assert_eq!(cluster.get(&DEPLOYMENT, &deployment)["spec"]["replicas"], 2);
        }
    }

    fn assert_uninstalls_end(&self) {
        let cluster = self.cluster;

        for package in [EARLY, THROUGH_V0] {
            cluster.olm_ok(&format!("uninstall {package} -n {package} -y"));
            cluster.wait_gone(&CSV, &format!("{package}/{package}.v2.0.0"));
        }
        extensions::uninstall(cluster, THROUGH_V1);

        assert!(cluster.get(&ROLE_BINDING, "kube-system/early-service-auth-reader").is_object());
        assert!(cluster.list(&VALIDATING_WEBHOOK, "", "olm.owner").is_empty());
    }
}
