//! What a catalog's status says from its first moment on, and a ClusterCatalog's pull secrets.

use olm_api::{Json, kind::*};
use olm_test::{block_on, https};
use serde_json::json;

use crate::support::bundles::versions;
use crate::support::clusters::shared_cluster;
use crate::support::extensions::{self, apply_catalog};
use crate::support::objects::add_pull_secret;

#[test]
fn a_cluster_catalog_uses_a_pull_secret_of_the_catalog_namespace_for_itself_and_its_bundles() {
    let cluster = shared_cluster();
    let [sample] = versions("keyed");
    cluster.apply(&NAMESPACE, "keyed", json!({}));

    // A Secret of this name in any other namespace must not count.
    add_pull_secret(cluster, "keyed/keyed-login", &cluster.registry.host);
    let image = json!({"ref": cluster.registry.publish("private/keyed", &[&sample]), "pullSecrets": ["keyed-login"]});
    let spec = json!({"source": {"type": "Image", "image": image}});
    let created = cluster.apply(&CLUSTER_CATALOG, "keyed", json!({"spec": spec}));
    assert_eq!(created["status"], json!({"observedGeneration": 0}));

    let missing = "pull secret olm/keyed-login is not found";
    cluster.wait_condition(&CLUSTER_CATALOG, "keyed", "Reconciling", missing);
    cluster.wait_event("default", "Retrying", missing);

    add_pull_secret(cluster, "olm/keyed-login", &cluster.registry.host);
    cluster.wait_condition(&CLUSTER_CATALOG, "keyed", "Ready", "private/keyed/catalog@sha256:");
    cluster.wait_event("default", "Serving", "private/keyed/catalog@sha256:");

    extensions::apply(cluster, "keyed", json!({}), json!({}));
    extensions::wait_installed(cluster, "keyed", "1.0.0");

    extensions::uninstall(cluster, "keyed");
    cluster.delete(&CLUSTER_CATALOG, "keyed");
}

#[test]
fn a_cluster_catalog_that_can_never_load_is_stalled_until_its_spec_changes() {
    let cluster = shared_cluster();
    let [sample] = versions("hollow");

    let no_catalog = cluster.registry.push("hollow/bundle:v1", &sample.files(), json!({}));
    let url = format!("http://{}/v2/hollow/bundle/manifests/v1", cluster.registry.host);
    let manifest = block_on(async { https("").get(url).send().await?.bytes().await }).unwrap();

    apply_catalog(cluster, "hollow", &no_catalog.replace(":v1", &format!("@{}", olm_registry::digest(manifest))));
    cluster.wait_condition(&CLUSTER_CATALOG, "hollow", "Stalled", "it has no label");

    apply_catalog(cluster, "hollow", &cluster.registry.publish("hollow", &[&sample]));
    cluster.wait_condition(&CLUSTER_CATALOG, "hollow", "Ready", "hollow/catalog@sha256:");

    let catalog = cluster.get(&CLUSTER_CATALOG, "hollow");
    assert_eq!(catalog["status"]["observedGeneration"], 2);
    assert!(catalog.list("/status/conditions").iter().all(|condition| condition["type"] != "Stalled"));
    cluster.delete(&CLUSTER_CATALOG, "hollow");
}

#[test]
fn a_new_catalog_source_is_not_current_and_shows_both_of_two_faults() {
    let cluster = shared_cluster();
    cluster.apply(&NAMESPACE, "twofold", json!({}));

    let spec = json!({
        "sourceType": "grpc",
        "image": format!("{}/twofold/missing:1", cluster.registry.host),
        "updateStrategy": {"registryPoll": {"interval": "often"}},
    });
    let created = cluster.apply(&CATALOG_SOURCE, "twofold/catalog", json!({"spec": spec}));
    assert_eq!(created["status"], json!({"observedGeneration": 0}));

    let message = cluster.wait_condition(&CATALOG_SOURCE, "twofold/catalog", "Reconciling", "404 Not Found");
    assert!(message.contains("registryPoll.interval"), "{message}");
    cluster.delete(&CATALOG_SOURCE, "twofold/catalog");
}
