//! Puts a chart's objects into the form of a bundle, so that their rights, webhooks and images are described alike.

use olm_api::{Csv, Json, Key, csv::WebhookType, json};
use olm_catalog::{Content, bundle::is_crd};
use serde_json::{Value, json};

/// Where the kinds that run containers have their pod's spec.
const POD_SPECS: [&str; 2] = ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];

/// The content has the CRDs, and the bindings of roles whose rules the chart does not state. The CSV has the rest.
pub(super) fn as_bundle(name: &str, version: &str, objects: &[Value]) -> Content {
    let mut permissions = Vec::new();
    let mut cluster_permissions = Vec::new();
    let mut others: Vec<Value> = objects.iter().filter(|object| is_crd(object)).cloned().collect();

    for binding in objects.iter().filter(|object| matches!(object.text("/kind"), "RoleBinding" | "ClusterRoleBinding"))
    {
        match role_of(binding, objects) {
            Some(role) if binding["kind"] == "RoleBinding" => permissions.push(json!({"rules": role["rules"]})),
            Some(role) => cluster_permissions.push(json!({"rules": role["rules"]})),
            None => others.push(binding.clone()),
        }
    }

    let workloads: Vec<Value> = objects.iter().filter_map(workload).collect();
    let owned: Vec<Value> = objects.iter().filter(|object| is_crd(object)).map(definition).collect();
    let webhooks: Vec<Value> = objects.iter().flat_map(webhooks).collect();

    // Each part is decoded by itself, so that one that is malformed hides no other.
    let mut csv = Csv::default();
    csv.metadata.name = name.into();
    csv.spec.version = Some(version.into());
    csv.spec.install.spec.permissions = decode_each(&permissions);
    csv.spec.install.spec.cluster_permissions = decode_each(&cluster_permissions);
    csv.spec.install.spec.deployments = decode_each(&workloads);
    csv.spec.customresourcedefinitions.owned = decode_each(&owned);
    csv.spec.webhookdefinitions = decode_each(&webhooks);

    Content { csv, objects: others }
}

/// Whether [`as_bundle`] can find rights, webhooks or images in an object of this kind.
pub(super) fn is_outlined(kind: &str) -> bool {
    let is_rbac = matches!(kind, "Role" | "RoleBinding" | "ClusterRole" | "ClusterRoleBinding");
    let is_workload = matches!(kind, "Deployment" | "DaemonSet" | "StatefulSet" | "Job" | "CronJob" | "Pod");

    is_rbac || is_workload || kind.ends_with("WebhookConfiguration") || kind == "CustomResourceDefinition"
}

fn decode_each<T: serde::de::DeserializeOwned>(values: &[Value]) -> Vec<T> {
    values.iter().filter_map(|value| json::decode(value).ok()).collect()
}

/// A role that aggregates others has rules that the chart does not state, so it does not count.
fn role_of<'a>(binding: &Value, objects: &'a [Value]) -> Option<&'a Value> {
    let reference = &binding["roleRef"];
    let is_in_reach =
        |role: &Value| role["kind"] == "ClusterRole" || Key::of(role).namespace == Key::of(binding).namespace;

    objects.iter().find(|role| {
        role["kind"] == reference["kind"]
            && role["metadata"]["name"] == reference["name"]
            && role["aggregationRule"].is_null()
            && is_in_reach(role)
    })
}

fn workload(object: &Value) -> Option<Value> {
    let pod = if object["kind"] == "Pod" {
        object.get("spec")?
    } else {
        POD_SPECS.iter().find_map(|pointer| object.pointer(pointer))?
    };

    let name = format!("{} {}", object.text("/kind"), Key::of(object));
    Some(json!({"name": name, "spec": {"template": {"spec": pod}}}))
}

fn definition(crd: &Value) -> Value {
    json!({"name": crd["metadata"]["name"], "kind": crd["spec"]["names"]["kind"]})
}

fn webhooks(object: &Value) -> Vec<Value> {
    let type_ = match object.text("/kind") {
        "ValidatingWebhookConfiguration" => WebhookType::Validating,
        "MutatingWebhookConfiguration" => WebhookType::Mutating,
        _ if is_crd(object) && object.text("/spec/conversion/strategy") == "Webhook" => {
            return vec![json!({"type": WebhookType::Conversion, "generateName": object["metadata"]["name"]})];
        }
        _ => return Vec::new(),
    };

    object.list("/webhooks").iter().map(|webhook| json!({"type": type_, "generateName": webhook["name"]})).collect()
}

#[cfg(test)]
mod tests {
    use olm_render::changes;

    use super::*;

    fn role(kind: &str, namespace: &str, resource: &str) -> Value {
        let rules = json!([{"apiGroups": [""], "resources": [resource], "verbs": ["get"]}]);
        json!({"kind": kind, "metadata": {"name": "reader", "namespace": namespace}, "rules": rules})
    }

    fn binding(kind: &str, namespace: &str, role_kind: &str, role: &str) -> Value {
        let role_ref = json!({"kind": role_kind, "name": role});
        json!({"kind": kind, "metadata": {"namespace": namespace}, "roleRef": role_ref, "subjects": [{"name": "db"}]})
    }

    #[test]
    fn rights_are_those_of_the_roles_that_are_bound() {
        let objects = [
            role("ClusterRole", "", "nodes"),
            role("Role", "unbound", "secrets"),
            role("Role", "home", "pods"),
            binding("ClusterRoleBinding", "", "ClusterRole", "reader"),
            binding("RoleBinding", "home", "Role", "reader"),
            binding("ClusterRoleBinding", "", "ClusterRole", "cluster-admin"),
        ];

        let grants = changes::grants(&as_bundle("db.v1", "1.0.0", &objects), None, false);

        let found: Vec<_> = grants.iter().map(|grant| (grant.is_cluster_wide, grant.text.as_str())).collect();
        let expected = [
            (true, "get on nodes (core)"),
            (false, "get on pods (core)"),
            (true, "binds ClusterRole cluster-admin to db"),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn images_and_webhooks_are_found_in_each_kind_that_has_them() {
        let pod = |image: &str| json!({"spec": {"containers": [{"name": "main", "image": image}]}});
        let objects = [
            json!({"kind": "DaemonSet", "spec": {"template": pod("agent")}}),
            json!({"kind": "CronJob", "spec": {"jobTemplate": {"spec": {"template": pod("backup")}}}}),
            json!({"kind": "Pod", "spec": pod("probe")["spec"]}),
            json!({"kind": "MutatingWebhookConfiguration", "webhooks": [{"name": "defaults.example.com"}]}),
        ];

        let csv = as_bundle("db.v1", "1.0.0", &objects).csv;

        assert_eq!(Vec::from_iter(changes::images(&csv).into_values()), ["backup", "agent", "probe"]);
        assert_eq!(changes::added_webhooks(&csv, None)[0].text, "adds MutatingAdmissionWebhook defaults.example.com");
    }
}
