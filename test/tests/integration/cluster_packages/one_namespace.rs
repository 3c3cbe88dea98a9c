//! What the admin of one namespace can and cannot see.

use std::path::{Path, PathBuf};

use olm_api::{Json, Key, kind::*};
use olm_test::{ControlPlane, eventually};
use serde_json::{Value, json};

use super::{PACKAGES, olm_ends, olm_json};
use crate::packages::kubectl;
use crate::support::bundles::versions;
use crate::support::clusters::spare_cluster;
use crate::support::objects::role_ref;
use crate::support::subscriptions::offer;

/// Gives a ServiceAccount a ClusterRole in its own namespace, and returns a kubeconfig whose context is there.
pub fn kubeconfig_with_role(cluster: &ControlPlane, namespace: &str, role: &str) -> PathBuf {
    let account = Key::new(namespace, role);
    let binding = json!({
        "roleRef": role_ref("ClusterRole", role),
        "subjects": [{"kind": "ServiceAccount", "name": role}],
    });
    cluster.apply(&SERVICE_ACCOUNT, &account.to_string(), json!({}));
    cluster.apply(&ROLE_BINDING, &account.to_string(), binding);

    let path = cluster.kubeconfig_of(&account);
    let mut config: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    config["contexts"][0]["context"]["namespace"] = namespace.into();
    std::fs::write(&path, config.to_string()).unwrap();

    // Kubernetes takes a moment to add OLM's rules to its own roles.
    let question = format!("auth can-i list packagemanifests.packages.operators.coreos.com {}", flag_for(&path));
    eventually(|| kubectl(cluster, &question));
    path
}

pub fn flag_for(kubeconfig: &Path) -> String {
    format!("--kubeconfig={}", kubeconfig.display())
}

/// Each object's values of these fields, joined by slashes.
fn summary(objects: &Value, fields: &[&str]) -> Vec<String> {
    let describe = |object: &Value| fields.iter().map(|field| object[field].text("")).collect::<Vec<_>>().join("/");
    objects.list("").iter().map(describe).collect()
}

/// Every test that uses the cluster sees them.
fn delete_global_catalogs(cluster: &ControlPlane) {
    for catalog in cluster.list(&CATALOG_SOURCE, "olm", "") {
        cluster.delete(&CATALOG_SOURCE, &Key::of(&catalog).to_string());
    }
}

#[test]
fn a_tenant_sees_its_own_and_the_global_catalogs_and_never_another_tenants() {
    let cluster = spare_cluster();
    delete_global_catalogs(&cluster);
    let mut daemon = cluster.daemon(&["--advertise-address=127.0.0.1"]);
    let [common, newer] = versions("common");
    let [ours] = versions("ours");
    let [theirs] = versions("theirs");

    // All three catalogs are named `catalog`, and two of them have the package `common`.
    cluster.catalog("olm", &cluster.registry.publish("global", &[&common, &newer]));
    offer(&cluster, "near", &[&ours, &common]);
    offer(&cluster, "far", &[&theirs]);
    let missing_image = format!("{}/private/name:1", cluster.registry.host);
    cluster.apply(&CATALOG_SOURCE, "olm/broken", json!({"spec": {"sourceType": "grpc", "image": missing_image}}));

    for namespace in ["olm", "near", "far"] {
        cluster.wait_condition(&CATALOG_SOURCE, &format!("{namespace}/catalog"), "Ready", "");
    }
    cluster.wait(&CATALOG_SOURCE, "olm/broken", "/status/connectionState/lastObservedState", "TRANSIENT_FAILURE");
    cluster.wait_packages();
    let tenant = flag_for(&kubeconfig_with_role(&cluster, "near", "admin"));

    let packages = olm_json(&cluster, &format!("list --available -A {tenant}"));
    assert_eq!(summary(&packages, &["catalogNamespace", "name"]), ["near/common", "olm/common", "near/ours"]);

    let info = olm_json(&cluster, &format!("info common --catalog olm/catalog {tenant}"));
    assert_eq!(info["version"], "2.0.0");
    assert_eq!(info.text("/channels/0/entries/0/replaces"), common.name());
    assert_eq!(info["partial"], json!([]));

    let catalogs = olm_json(&cluster, &format!("catalog list {tenant}"));
    let expected = ["near/catalog/Ready", "olm/broken/Failing", "olm/catalog/Ready"];
    assert_eq!(summary(&catalogs, &["namespace", "name", "status"]), expected);
    assert!(!catalogs.to_string().contains("private/name"), "{catalogs}");

    let errors = olm_ends(&cluster, &format!("catalog remove broken -y {tenant}"), 1);
    assert!(errors.contains("only a cluster admin"), "{errors}");

    olm_ends(&cluster, &format!("info theirs --catalog far/catalog {tenant}"), 3);
    for command in ["search theirs", "catalog list", "list"] {
        let errors = olm_ends(&cluster, &format!("{command} -n far {tenant}"), 1);
        assert!(errors.contains("you lack rights in namespace far; give -n"), "{command}: {errors}");
    }
    for (path, refusal) in [
        ("namespaces/near/packagemanifests/theirs/graph?catalog=catalog&catalogNamespace=far", "NotFound"),
        ("namespaces/far/packagemanifests/theirs/graph", "Forbidden"),
        ("namespaces/far/packagecatalogs", "Forbidden"),
        ("packagecatalogs", "Forbidden"),
        ("clusterpackagemanifests", "Forbidden"),
    ] {
        let errors = kubectl(&cluster, &format!("get --raw {PACKAGES}/{path} {tenant}")).unwrap_err();
        assert!(errors.contains(refusal), "{path}: {errors}");
    }

    let versions = olm_json(&cluster, &format!("version {tenant}"));
    assert_eq!(versions["daemon"], versions["client"]);
    assert!(versions.text("/kubernetes").starts_with("v1."), "{versions}");

    a_refusal_is_not_taken_for_upstream(&cluster);

    daemon.terminate();
    for command in ["search common", "catalog list", "version"] {
        let errors = olm_ends(&cluster, &format!("{command} {tenant}"), 1);
        assert!(errors.contains("the OLM daemon is not running"), "{command}: {errors}");
    }

    delete_global_catalogs(&cluster);
}

/// A role that was written for upstream OLM grants neither graphs nor `packagecatalogs`.
fn a_refusal_is_not_taken_for_upstream(cluster: &ControlPlane) {
    let rules = json!([
        {"apiGroups": ["operators.coreos.com"], "resources": ["*"], "verbs": ["get", "list", "create"]},
        {"apiGroups": ["packages.operators.coreos.com"], "resources": ["packagemanifests"], "verbs": ["get", "list"]},
    ]);
    cluster.apply(&CLUSTER_ROLE, "subscriber", json!({"rules": rules}));
    let user = flag_for(&kubeconfig_with_role(cluster, "near", "subscriber"));

    let info = olm_json(cluster, &format!("info ours {user}"));
    assert!(info.text("/partial/0").contains("you may not"), "{info}");

    let catalogs = olm_json(cluster, &format!("catalog list {user}"));
    assert_eq!(summary(&catalogs, &["namespace", "name"]), ["near/catalog", "olm/catalog"]);

    let (code, manifests, errors) = cluster.olm(&format!("install ours -n near --version 1.0.0 -o yaml {user}"));
    assert_eq!(code, 0, "{errors}");
    assert!(manifests.contains(r#"version: "1.0.0""#) && !manifests.contains("startingCSV"), "{manifests}");
    assert!(!errors.contains("upstream"), "{errors}");
}
