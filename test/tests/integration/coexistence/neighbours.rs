//! Imitations of the other writers that real clusters have.

use std::{
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use axum::{Router, routing::post};
use base64::prelude::*;
use olm_api::{Json, Key, Kind, kind::*};
use olm_runtime::{
    Client,
    client::{self, Body},
    pki,
    serving::{Options, Server},
};
use olm_test::{ControlPlane, block_on, free_port};
use serde_json::{Value, json};

use crate::support::{objects::role_ref, waits::wait_until};

/// The annotation in which the injector says when it last saw an object.
pub const STAMP: &str = "injector.example.com/at";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const LOOP_PERIOD: Duration = Duration::from_millis(250);

/// Sends a merge patch under a field manager's name. `subresource` is empty, or like `/scale`.
pub fn patch_as(client: &Client, manager: &str, kind: &Kind, key: &Key, subresource: &str, patch: &Value) {
    let path = format!("{}{subresource}?fieldManager={manager}", client::path(kind, key));
    let body = Body { content_type: "application/merge-patch+json", value: patch };

    if let Err(error) = block_on(client.send("PATCH", &path, Some(body))) {
        assert!(error.is_conflict() || error.is_not_found(), "{error}");
    }
}

/// A controller that repeats its work until it is dropped.
pub struct Loop {
    is_stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Loop {
    fn start(cluster: &ControlPlane, work: impl Fn(&Client) + Send + 'static) -> Self {
        let client = cluster.0.clone();
        let is_stopped = Arc::new(AtomicBool::new(false));
        let should_stop = is_stopped.clone();

        let thread = thread::spawn(move || {
            while !should_stop.load(Ordering::Relaxed) {
                work(&client);
                thread::sleep(LOOP_PERIOD);
            }
        });
        Self { is_stopped, thread: Some(thread) }
    }
}

impl Drop for Loop {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);

        if let Some(thread) = self.thread.take() {
            assert!(thread.join().is_ok() || thread::panicking());
        }
    }
}

/// Insists on a patch, as a GitOps tool that heals itself does.
pub fn rival(cluster: &ControlPlane, manager: &'static str, kind: Kind, key: Key, patch: Value) -> Loop {
    Loop::start(cluster, move |client| {
        let live: Value = block_on(client.get(&kind, &key)).unwrap().unwrap_or_default();

        if !olm_api::json::covers(&live, &patch) {
            patch_as(client, manager, &kind, &key, "", &patch);
        }
    })
}

/// What AKS adds to the `namespaceSelector` of every webhook.
pub fn aks_exclusions() -> [Value; 2] {
    [
        json!({"key": "control-plane", "operator": "NotIn", "values": ["true"]}),
        json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}),
    ]
}

/// Adds [`aks_exclusions`] wherever they are missing.
pub fn aks_enforcer(cluster: &ControlPlane) -> Loop {
    Loop::start(cluster, |client| {
        for kind in [VALIDATING_WEBHOOK, MUTATING_WEBHOOK] {
            for live in block_on(client.list(&kind, "", "")).unwrap() {
                let mut enforced = live.clone();
                enforced.each_mut("/webhooks").iter_mut().for_each(add_exclusions);

                if enforced != live {
                    let seen = json!({"resourceVersion": live["metadata"]["resourceVersion"]});
                    let patch = json!({"metadata": seen, "webhooks": enforced["webhooks"]});
                    patch_as(client, "admissionsenforcer", &kind, &Key::of(&live), "", &patch);
                }
            }
        }
    })
}

fn add_exclusions(webhook: &mut Value) {
    let expressions = webhook.slot(&["namespaceSelector", "matchExpressions"]).items();

    for exclusion in aks_exclusions() {
        if !expressions.contains(&exclusion) {
            expressions.push(exclusion);
        }
    }
}

/// Starts a mutating webhook that stamps objects with the time, and gives Deployments a container and Services a port.
pub fn start_injector(cluster: &ControlPlane) {
    let issued = pki::issue_server("injector", &["127.0.0.1".into()], 1).unwrap();
    let certified = Arc::new(pki::certified_key(&issued.certificate, &issued.key).unwrap());
    let port = free_port();

    block_on(async {
        let picker = Box::new(move |_: Option<&str>| Some(certified.clone()));
        let server = Server::bind(&Options::default(), Ipv4Addr::LOCALHOST.into(), port, picker).unwrap();
        tokio::spawn(server.serve(Router::new().route("/", post(review))));
    });

    let kinds = [DEPLOYMENT, SERVICE, CONFIG_MAP, SECRET, ROLE, ROLE_BINDING, API_SERVICE, CRD, CSV];
    let webhook = json!({
        "name": "injector.example.com",
        "clientConfig": {"url": format!("https://127.0.0.1:{port}/"), "caBundle": BASE64_STANDARD.encode(issued.ca)},
        "rules": [{
            "apiGroups": ["*"],
            "apiVersions": ["*"],
            "resources": kinds.map(|kind| kind.plural),
            "operations": ["CREATE", "UPDATE"],
        }],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "timeoutSeconds": 30,
    });
    cluster.apply(&MUTATING_WEBHOOK, "injector", json!({"webhooks": [webhook]}));

    wait_until("the injector is called", || {
        let probe = cluster.apply(&CONFIG_MAP, "default/probe", json!({}));
        probe["metadata"]["annotations"][STAMP].is_string()
    });
}

async fn review(axum::Json(review): axum::Json<Value>) -> axum::Json<Value> {
    let request = &review["request"];
    let mut object = request["object"].clone();
    inject(&mut object);

    let changed = ["metadata", "spec"].into_iter().filter(|part| object[part].is_object());
    let patch: Value =
        changed.map(|part| json!({"op": "add", "path": format!("/{part}"), "value": object[part]})).collect();

    let response = json!({
        "uid": request["uid"],
        "allowed": true,
        "patchType": "JSONPatch",
        "patch": BASE64_STANDARD.encode(patch.to_string()),
    });
    axum::Json(json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}))
}

fn inject(object: &mut Value) {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros().to_string();
    *object.slot(&["metadata", "annotations", STAMP]) = now.as_str().into();

    if object["kind"] == "Deployment" {
        let template = object.slot(&["spec", "template"]);
        *template.slot(&["metadata", "annotations", STAMP]) = now.as_str().into();

        let containers = template.slot(&["spec", "containers"]).items();
        containers.retain(|container| container["name"] != "sidecar");
        containers.push(json!({"name": "sidecar", "image": "sidecar", "args": [now]}));
    } else if object["kind"] == "Service" {
        let ports = object.slot(&["spec", "ports"]).items();
        ports.retain(|port| port["port"] != 15000);
        ports.push(json!({"name": format!("mesh-{now}"), "port": 15000}));
    }
}

/// Denies every write of the RoleBindings of `kube-system`, as GKE Autopilot does.
pub fn close_kube_system(cluster: &ControlPlane) {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["rolebindings"], "operations": ["*"]});
    let validation = json!({"expression": "request.namespace != 'kube-system'", "message": "kube-system is managed"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
    let binding = json!({"policyName": "autopilot", "validationActions": ["Deny"]});

    cluster.apply(&cluster.kind(ADMISSION, "ValidatingAdmissionPolicy"), "autopilot", json!({"spec": policy}));
    cluster.apply(&cluster.kind(ADMISSION, "ValidatingAdmissionPolicyBinding"), "autopilot", json!({"spec": binding}));

    let probe = json!({"metadata": {"namespace": "kube-system", "name": "probe"}, "roleRef": role_ref("Role", "any")});
    wait_until("the policy is in force", || block_on(cluster.0.dry_run().create(&ROLE_BINDING, &probe)).is_err());
}
