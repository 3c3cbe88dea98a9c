//! Moving an operator from a Subscription to a ClusterExtension, and back.

use crate::webhooks::hooked;
use crate::{cluster, offer, versions};
use olm_api::Json;
use olm_api::kind::*;
use olm_test::ControlPlane;
use olm_test::eventually;
use serde_json::json;

/// The UIDs of a namespace's pods, accounts and the like. A pod that is being replaced shows as two.
pub fn identities(it: &ControlPlane, namespace: &str, kinds: &[olm_api::Kind]) -> Vec<String> {
    kinds
        .iter()
        .flat_map(|kind| it.list(kind, namespace, ""))
        .map(|it| format!("{} {}", it.text("/metadata/name"), it.text("/metadata/uid")))
        .collect()
}

/// Does what an admin must before migrating from a namespace's own catalog: makes a ClusterCatalog of its image.
pub fn trust_catalog(cluster: &ControlPlane, namespace: &str) {
    let image = cluster.get(&CATALOG_SOURCE, &format!("{namespace}/catalog"))["spec"]["image"].clone();
    let spec = json!({"source": {"type": "Image", "image": {"ref": image}}});
    cluster.apply(&CLUSTER_CATALOG, namespace, json!({"spec": spec}));
    cluster.wait_condition(&CLUSTER_CATALOG, namespace, "Serving", "");
}

#[test]
fn there_and_back_keeps_pods_settings_and_upgrades() {
    let (it, [a, b, c]) =
        (cluster(), versions("mover").map(|it| hooked(it).shipping("v1", "ConfigMap", "own", json!({}))));
    offer(it, "mover", &[&a]);
    let spec = json!({"channel": "stable", "config": {"env": [{"name": "A", "value": "1"}]}});
    it.subscribe("mover", "mover", spec.clone());
    it.wait_condition(&SUBSCRIPTION, "mover/mover", "Ready", "");
    it.wait_packages();
    it.patch(&SUBSCRIPTION, "mover/mover", json!({"spec": {"installPlanApproval": "Manual", "onFailure": "Retry"}}));
    it.apply(&it.kind("mover.example.com/v1", "Widget"), "mover/one", json!({}));
    let kinds =
        [POD, DEPLOYMENT, SERVICE_ACCOUNT, SECRET, SERVICE, CONFIG_MAP, it.kind("mover.example.com/v1", "Widget")];
    let before = identities(it, "mover", &kinds);
    assert!(it.olm("migrate mover -y").2.contains("OLM v1 has no onFailure"));
    it.patch(&SUBSCRIPTION, "mover/mover", json!({"spec": {"onFailure": null}}));
    it.wait(&SUBSCRIPTION, "mover/mover", "/status/observedGeneration", 3);

    it.registry.publish("mover", &[&a, &b, &c]);
    it.wait_condition(&SUBSCRIPTION, "mover/mover", "Ready", "awaits approval");
    trust_catalog(it, "mover");
    assert!(
        it.olm_ok("migrate mover --dry-run").contains("watchNamespace: mover")
            && it.get(&CLUSTER_EXTENSION, "mover").is_null()
    );

    it.olm_ok("migrate mover -y");
    assert!(it.list(&SUBSCRIPTION, "mover", "").is_empty() && it.list(&CSV, "mover", "!olm.copiedFrom").is_empty());
    eventually(|| {
        it.list(&ROLE, "mover", "olm.owner").is_empty().then_some(()).ok_or("the CSV's roles are left".into())
    });
    assert_eq!(identities(it, "mover", &kinds), before);
    assert!(it.list(&VALIDATING_WEBHOOK, "", "olm.owner=mover.v1.0.0").is_empty());

    it.olm_ok("upgrade mover --version 2.0.0 -y");
    let upgraded = eventually(|| {
        Some(identities(it, "mover", &kinds))
            .filter(|it| it.len() == before.len() && *it != before)
            .ok_or("the old pod is left".into())
    });
    it.olm_ok("migrate mover --revert -y");
    assert_eq!(identities(it, "mover", &kinds), upgraded);
    assert!(
        it.get(&CLUSTER_EXTENSION, "mover").is_null()
            && it.list(&DEPLOYMENT, "mover", "olm.operatorframework.io/owner-name").is_empty()
    );
    assert!(olm_api::json::covers(&it.get(&SUBSCRIPTION, "mover/mover")["spec"], &spec));
    it.wait_condition(&SUBSCRIPTION, "mover/mover", "Ready", "mover.v3.0.0 awaits approval");
    it.olm_ok("approve mover -y");
    it.wait_succeeded("mover/mover.v3.0.0");
}
