//! Moving an operator from a Subscription to a ClusterExtension, and back.

use olm_api::{json, kind::*};
use olm_test::eventually;
use serde_json::json;

use crate::support::bundles::{versions, with_webhook};
use crate::support::clusters::{client_errors, shared_cluster};
use crate::support::extensions::{OWNER_LABEL, trust_catalog};
use crate::support::objects::{NOT_COPIED, identities, widget_kind};
use crate::support::subscriptions::offer;
use crate::support::waits::wait_until;

#[test]
fn there_and_back_keeps_pods_settings_and_upgrades() {
    let cluster = shared_cluster();
    let [first, second, third] =
        versions("mover").map(|sample| with_webhook(sample).shipping("v1", "ConfigMap", "own", json!({})));
    let settings = json!({"channel": "stable", "config": {"env": [{"name": "A", "value": "1"}]}});

    offer(cluster, "mover", &[&first]);
    cluster.subscribe("mover", "mover", settings.clone());
    cluster.wait_condition(&SUBSCRIPTION, "mover/mover", "Ready", "");
    cluster.wait_packages();

    let more_settings = json!({"installPlanApproval": "Manual", "onFailure": "Retry"});
    cluster.patch(&SUBSCRIPTION, "mover/mover", json!({"spec": more_settings}));
    cluster.wait(&SUBSCRIPTION, "mover/mover", "/status/observedGeneration", 2);
    let widgets = widget_kind(cluster, "mover");
    cluster.apply(&widgets, "mover/one", json!({}));
    let kinds = [POD, DEPLOYMENT, SERVICE_ACCOUNT, SECRET, SERVICE, CONFIG_MAP, widgets];
    let before = identities(cluster, "mover", &kinds);

    cluster.registry.publish("mover", &[&first, &second, &third]);
    cluster.wait_condition(&SUBSCRIPTION, "mover/mover", "Ready", "awaits approval");

    // A namespace's own catalog is not made the whole cluster's unasked.
    let errors = client_errors(cluster, "migrate mover -y");
    assert!(errors.contains("make a ClusterCatalog of it first"), "{errors}");
    trust_catalog(cluster, "mover");

    let preview = cluster.olm_ok("migrate mover --dry-run");
    assert!(preview.contains("watchNamespace: mover"), "{preview}");
    assert!(cluster.get(&CLUSTER_EXTENSION, "mover").is_null());

    cluster.olm_ok("migrate mover -y");

    assert!(cluster.list(&SUBSCRIPTION, "mover", "").is_empty());
    assert!(cluster.list(&CSV, "mover", NOT_COPIED).is_empty());
    wait_until("the CSV's roles are gone", || cluster.list(&ROLE, "mover", "olm.owner").is_empty());
    assert_eq!(identities(cluster, "mover", &kinds), before);
    assert!(cluster.list(&VALIDATING_WEBHOOK, "", "olm.owner=mover.v1.0.0").is_empty());

    // The upgrade that awaited approval still does.
    let extension = cluster.wait(&CLUSTER_EXTENSION, "mover", "/status/waiting/bundle/name", "mover.v2.0.0");
    assert_eq!(extension["spec"]["onFailure"], "Retry");

    cluster.olm_ok("approve mover -y");
    let upgraded = eventually(|| {
        let now = identities(cluster, "mover", &kinds);
        let pod_is_replaced = now.len() == before.len() && now != before;
        if pod_is_replaced { Ok(now) } else { Err("the old pod is left".into()) }
    });

    cluster.olm_ok("migrate mover --revert -y");

    assert_eq!(identities(cluster, "mover", &kinds), upgraded);
    assert!(cluster.get(&CLUSTER_EXTENSION, "mover").is_null());
    assert!(cluster.list(&DEPLOYMENT, "mover", OWNER_LABEL).is_empty());
    assert!(json::covers(&cluster.get(&SUBSCRIPTION, "mover/mover")["spec"], &settings));

    cluster.wait_condition(&SUBSCRIPTION, "mover/mover", "Ready", "mover.v3.0.0 awaits approval");
    cluster.olm_ok("approve mover -y");
    cluster.wait_succeeded("mover/mover.v3.0.0");
}
