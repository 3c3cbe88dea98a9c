//! Makes a cluster look as if upstream OLM had been running in it.

use base64::prelude::*;
use olm_api::{Json, Key, Kind, kind::*, labels};
use olm_runtime::pki;
use olm_test::{ControlPlane, sample::Sample};
use serde_json::{Value, json};

use crate::support::bundles::deployment_spec;
use crate::support::objects::{forget_cluster_ips, name_of};

/// The UID that each recorded object has been given in this cluster.
#[derive(Default)]
struct NewUids {
    by_recorded_uid: Vec<(String, String)>,
}

impl NewUids {
    fn add(&mut self, recorded_uid: String, created: &Value) {
        self.by_recorded_uid.push((recorded_uid, created.text("/metadata/uid").into()));
    }

    /// Replaces recorded UIDs wherever they stand, which includes labels and annotations.
    fn substitute(&self, value: &Value) -> Value {
        let mut text = value.to_string();
        for (recorded, new) in &self.by_recorded_uid {
            text = text.replace(recorded, new);
        }
        serde_json::from_str(&text).unwrap()
    }
}

/// A status that can be written only when every object that it refers to has its new UID.
struct DeferredStatus {
    kind: Kind,
    name: String,
    status: Value,
}

/// Creates recorded objects, owners first, and gives every reference the new UID.
pub fn create_recorded(cluster: &ControlPlane, mut remaining: Vec<Value>) {
    remaining.retain(|object| object["kind"] != "Job" && object["metadata"]["labels"]["olm.copiedFrom"].is_null());
    remaining.sort_by_key(|object| match object.text("/kind") {
        "Namespace" => 0,
        "OperatorGroup" => 1,
        _ => 2,
    });

    let mut uids = NewUids::default();
    let mut statuses = Vec::new();
    while let Some(index) = remaining.iter().position(|object| !has_owner_among(object, &remaining)) {
        let mut object = uids.substitute(&remaining.remove(index));
        let kind = cluster.kind(object.text("/apiVersion"), object.text("/kind"));
        let name = name_of(&object);
        let recorded_uid = object.text("/metadata/uid").to_owned();

        for field in ["uid", "resourceVersion", "managedFields"] {
            object["metadata"].unset(field);
        }
        forget_cluster_ips(&mut object);
        fill_in_certificates(&kind, &mut object);

        // Kubernetes writes the statuses of its own kinds.
        if let Some(status) = object.unset("status")
            && kind.group() == CSV.group()
        {
            statuses.push(DeferredStatus { kind: kind.clone(), name: name.clone(), status });
        }

        let created = cluster.apply(&kind, &name, object);
        uids.add(recorded_uid, &created);
    }

    for DeferredStatus { kind, name, status } in statuses {
        cluster.patch_status(&kind, &name, uids.substitute(&status));
    }
}

fn has_owner_among(object: &Value, others: &[Value]) -> bool {
    let owners = object.list("/metadata/ownerReferences");
    owners.iter().any(|owner| others.iter().any(|other| other["metadata"]["uid"] == owner["uid"]))
}

/// The recordings hold no keys, so each object that had a certificate or a CA gets a new one.
fn fill_in_certificates(kind: &Kind, object: &mut Value) {
    let key = Key::of(object);
    let host = format!("{}.{}.svc", key.name.trim_end_matches("-cert"), key.namespace);
    let issued = pki::issue_server(olm_api::CA_NAME_PREFIX, &[host], 30).unwrap();
    let ca = json!(BASE64_STANDARD.encode(issued.ca));

    if let Some(ca_bundle) = object.pointer_mut("/spec/conversion/webhook/clientConfig/caBundle") {
        *ca_bundle = ca.clone();
    }
    for webhook in object.each_mut("/webhooks") {
        webhook["clientConfig"]["caBundle"] = ca.clone();
    }
    if *kind == SECRET {
        object["data"] = json!({
            "olmCAKey": ca,
            "tls.crt": BASE64_STANDARD.encode(issued.certificate),
            "tls.key": BASE64_STANDARD.encode(issued.key),
        });
    }
}

/// Makes stand-ins for upstream's own Deployments, and for its package server's CSV and APIService.
pub fn create_stand_ins(cluster: &ControlPlane) {
    create_deployment(cluster, "olm-operator");
    create_deployment(cluster, "catalog-operator");
    create_package_server(cluster);
}

fn create_deployment(cluster: &ControlPlane, name: &str) {
    let mut spec = deployment_spec(&Sample::new(name, "1.0.0"));

    // The namespace admits only restricted pods.
    let pod = &mut spec["template"]["spec"];
    pod.unset("serviceAccountName");
    pod["containers"][0]["securityContext"] = json!({
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": true,
        "seccompProfile": {"type": "RuntimeDefault"},
    });

    cluster.apply(&DEPLOYMENT, &format!("olm/{name}"), json!({"metadata": {"labels": {"app": name}}, "spec": spec}));
}

fn create_package_server(cluster: &ControlPlane) {
    let api = json!({
        "group": "packages.operators.coreos.com",
        "version": "v1",
        "kind": "PackageManifest",
        "name": "packagemanifests",
        "deploymentName": "packageserver",
    });
    let package_server = Sample::new("packageserver", "1.0.0")
        .with(json!({"customresourcedefinitions": null, "apiservicedefinitions": {"owned": [api]}}));
    cluster.apply(&CSV, "olm/packageserver", package_server.csv);

    let api_service = json!({
        "metadata": {"labels": labels::owned_by(&CSV, &Key::new("olm", "packageserver"))},
        "spec": {
            "group": "packages.operators.coreos.com",
            "version": "v1",
            "groupPriorityMinimum": 2000,
            "versionPriority": 15,
            "service": {"namespace": "olm", "name": "packageserver-service"},
        },
    });
    cluster.apply(&API_SERVICE, "v1.packages.operators.coreos.com", api_service);
}
