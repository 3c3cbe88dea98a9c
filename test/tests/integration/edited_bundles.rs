//! `kubectl olm install ./bundle`, again and again while an author works on one version.

use olm_api::{Json, kind::*};
use olm_test::{ControlPlane, catalog::write_tree, sample::Sample};
use serde_json::json;

use crate::support::bundles::{unpullable, with_cluster_rules, with_config_map};
use crate::support::clusters::shared_cluster;
use crate::support::objects::{image_of, widget_kind};

/// The exit code, and what was printed on standard error.
fn install(cluster: &ControlPlane, sample: &Sample) -> (i32, String) {
    let folder = write_tree(&sample.files());
    let (code, _, errors) = cluster.olm(&format!("install {} -y", folder.path().display()));
    (code, errors)
}

/// The operator at its one version, with this image and the right to read this resource.
fn draft(image: &str, resource: &str) -> Sample {
    let container = json!({"name": "manager", "image": image});
    let sample = Sample::new("draft", "1.0.0").running(json!({"template": {"spec": {"containers": [container]}}}));

    with_cluster_rules(sample, json!([{"apiGroups": [""], "resources": [resource], "verbs": ["get"]}]))
}

fn is_granted(cluster: &ControlPlane, resource: &str) -> bool {
    let roles = cluster.list(&CLUSTER_ROLE, "", "olm.owner=draft.v1.0.0");
    roles.iter().flat_map(|role| role.list("/rules")).any(|rule| rule["resources"] == json!([resource]))
}

#[test]
fn an_edit_at_the_same_version_is_rolled_out_in_place() {
    let cluster = shared_cluster();
    let csv_uid = || cluster.get(&CSV, "draft/draft.v1.0.0")["metadata"]["uid"].clone();

    let first = with_config_map(draft("example.com/draft:1", "nodes"), "kept", json!({"level": "info"}));
    let first = with_config_map(first, "dropped", json!({"a": "b"}));
    let (code, errors) = install(cluster, &first);
    assert_eq!(code, 0, "{errors}");
    assert!(is_granted(cluster, "nodes"));

    let widgets = widget_kind(cluster, "draft");
    cluster.apply(&widgets, "draft/one", json!({}));
    let first_uid = csv_uid();

    let second = with_config_map(draft("example.com/draft:2", "namespaces"), "kept", json!({"level": "debug"}));
    let (code, errors) = install(cluster, &second);
    assert_eq!(code, 0, "{errors}");
    assert_eq!(image_of(cluster, "draft/draft"), "example.com/draft:2");
    assert_eq!(cluster.get(&CONFIG_MAP, "draft/kept")["data"]["level"], "debug");
    assert!(cluster.get(&CONFIG_MAP, "draft/dropped").is_null());
    assert!(is_granted(cluster, "namespaces") && !is_granted(cluster, "nodes"));
    assert!(!cluster.get(&widgets, "draft/one").is_null());
    assert_eq!(csv_uid(), first_uid);

    let (code, errors) = install(cluster, &second);
    assert!(code == 0 && errors.contains("is there already"), "{errors}");

    // The version before the edit still runs, which must not pass for success.
    let folder = write_tree(&unpullable(second).files());
    let (code, _, errors) = cluster.olm(&format!("install {} -y --timeout=5s", folder.path().display()));
    assert_eq!(code, 5, "{errors}");

    let (code, errors) = install(cluster, &first);
    assert_eq!(code, 0, "{errors}");
    assert_eq!(image_of(cluster, "draft/draft"), "example.com/draft:1");
}
