//! Orders of events that are too rare to meet by chance, each set up by hand.

use olm_api::{Json, Key, kind::*, labels};
use olm_test::proxy::{Fault, Proxy};
use olm_test::{ControlPlane, block_on, eventually};
use serde_json::{Value, json};

use super::scenarios::{install_with_data, samples};
use crate::support::bundles::{RBAC_V1, versions};
use crate::support::clusters::{shared_cluster, spare_cluster};
use crate::support::extensions;
use crate::support::objects::{LONG_AGO, name_of};
use crate::support::subscriptions::{approve, install, manual_approval, offer};

/// Subscribes to a package with manual approval, and returns the plan that awaits it.
fn waiting_plan(cluster: &ControlPlane, package: &str) -> Value {
    let [sample, _] = samples(package);
    offer(cluster, package, &[&sample]);

    cluster.subscribe(package, package, manual_approval());
    cluster.wait_condition(&SUBSCRIPTION, &format!("{package}/{package}"), "Stalled", "awaits approval");
    cluster.list(&INSTALL_PLAN, package, "").remove(0)
}

#[test]
fn one_passing_error_does_not_fail_a_plan_that_started_long_ago() {
    let cluster = spare_cluster();
    let proxy = Proxy::start(&cluster);
    let _daemon = cluster.daemon(&[&proxy.flag()]);
    let plan = name_of(&waiting_plan(&cluster, "resumed"));
    cluster.patch_status(&INSTALL_PLAN, &plan, json!({"startTime": LONG_AGO}));

    proxy.inject(Fault::LostReplies, 1);
    approve(&cluster, &plan);

    let has_ended = |plan: &Value| matches!(plan.text("/status/phase"), "Complete" | "Failed");
    let ended = cluster.wait_until(&INSTALL_PLAN, &plan, has_ended);
    assert_eq!(ended["status"]["phase"], "Complete", "{ended}");
}

#[test]
fn a_status_whose_reply_was_lost_is_corrected_when_the_watch_shows_it() {
    let cluster = spare_cluster();
    let [sample] = versions("unheard");
    let proxy = Proxy::start(&cluster);
    let _daemon = cluster.daemon(&[&proxy.flag()]);

    extensions::publish(&cluster, "unheard", &[&sample]);
    extensions::apply(&cluster, "unheard", json!({}), json!({}));
    extensions::wait_installed(&cluster, "unheard", "1.0.0");
    proxy.wait_quiet();
    let deployment = name_of(&cluster.list(&DEPLOYMENT, "unheard", "")[0]);

    proxy.holding_back(&CLUSTER_EXTENSION, || {
        proxy.inject(Fault::LostReplies, 1);
        cluster.delete(&DEPLOYMENT, &deployment);
        cluster.wait_condition(&CLUSTER_EXTENSION, "unheard", "Progressing", "502");
        cluster.wait(&DEPLOYMENT, &deployment, "/status/availableReplicas", 1);

        // All is well again, which is what the cached status says.
        proxy.wait_quiet();
    });

    extensions::wait_installed(&cluster, "unheard", "1.0.0");
}

#[test]
fn a_plan_whose_csv_was_deleted_makes_nothing_that_would_outlive_it() {
    let cluster = shared_cluster();
    let mut plan = waiting_plan(cluster, "outrun");
    let plan_name = name_of(&plan);

    // The plan believes that it has made its CSV, and there is none.
    let steps = plan["status"]["plan"].items();
    let csv_step = steps.iter_mut().find(|step| step["resource"]["kind"] == "ClusterServiceVersion").unwrap();
    csv_step["status"] = "Created".into();
    cluster.patch_status(&INSTALL_PLAN, &plan_name, plan["status"].take());

    approve(cluster, &plan_name);

    cluster.wait(&INSTALL_PLAN, &plan_name, "/status/phase", "Complete");
    for kind in [CLUSTER_ROLE, CLUSTER_ROLE_BINDING] {
        assert_eq!(cluster.list(&kind, "", "olm.owner=outrun.v1.0.0"), [Value::Null; 0]);
    }
}

#[test]
fn what_turns_up_after_an_uninstall_goes_too() {
    let cluster = shared_cluster();
    let [sample] = versions("straggler");
    let aggregated = json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"straggler": "part"}}]}});
    install(cluster, &[&sample.shipping(RBAC_V1, "ClusterRole", "straggler-gathering", aggregated)]);
    cluster.apply(&CLUSTER_ROLE, "straggler-unseen", json!({}));
    cluster.olm_ok("uninstall straggler -y");
    cluster.wait_gone(&CLUSTER_ROLE, "straggler-gathering");

    // A lagging watch shows an object this late, and Kubernetes' aggregation brings back a role in this way.
    let owner_labels = labels::owned_by(&CSV, &Key::new("straggler", "straggler.v1.0.0"));
    cluster.patch(&CLUSTER_ROLE, "straggler-unseen", json!({"metadata": {"labels": owner_labels}}));
    cluster.apply(&CLUSTER_ROLE, "straggler-gathering", json!({}));

    cluster.wait_gone(&CLUSTER_ROLE, "straggler-unseen");
    cluster.wait_gone(&CLUSTER_ROLE, "straggler-gathering");
}

#[test]
fn a_restored_record_waits_for_its_owner() {
    let cluster = spare_cluster();
    let proxy = Proxy::start(&cluster);
    let _daemon = cluster.daemon(&[&proxy.flag()]);
    install_with_data(&cluster, "backup", json!({"onFailure": "Rollback"}));

    let is_record = |secret: &Value| secret["metadata"].to_string().contains("backup/backup");
    let mut record = eventually(|| {
        let secrets = cluster.list(&SECRET, "olm", "");
        secrets.into_iter().find(is_record).ok_or("no record".into())
    });
    let record_name = name_of(&record);
    cluster.delete(&SUBSCRIPTION, "backup/backup");
    cluster.wait_gone(&SECRET, &record_name);

    // A backup tool restores the old record, and has not yet reached the Subscription.
    record["metadata"].fields().retain(|field, _| field == "labels" || field == "annotations");
    record["metadata"]["annotations"]["olm.operatorframework.io/written"] = LONG_AGO.into();
    cluster.apply(&SECRET, &record_name, record);

    proxy.wait_quiet();
    assert!(cluster.get(&SECRET, &record_name).is_object());
}

#[test]
fn a_restart_keeps_what_admission_added_to_a_copy_and_puts_back_what_was_removed() {
    let cluster = spare_cluster();
    let install_modes =
        json!([{"type": "OwnNamespace", "supported": true}, {"type": "MultiNamespace", "supported": true}]);
    let [sample] = versions("admitted");
    let sample = sample.with(json!({"installModes": install_modes}));
    let mut daemon = cluster.daemon(&[]);

    cluster.namespace("admitted", &["admitted", "default", "kube-public"]);
    cluster.catalog("admitted", &cluster.registry.publish("admitted", &[&sample]));
    cluster.subscribe("admitted", "admitted", json!({}));
    cluster.wait_condition(&SUBSCRIPTION, "admitted/admitted", "Ready", "is running");
    cluster.wait_succeeded("default/admitted.v1.0.0");
    cluster.wait_succeeded("kube-public/admitted.v1.0.0");
    daemon.terminate();

    // These patches have the daemon's own field manager, as admission's changes have.
    let mutate_copy = |namespace: &str, metadata: Value| {
        let copy = Key::new(namespace, "admitted.v1.0.0");
        block_on(cluster.0.patch(&CSV, &copy, &json!({"metadata": metadata}))).unwrap()
    };
    let labelled = mutate_copy("default", json!({"labels": {"team": "a"}}));
    mutate_copy("kube-public", json!({"annotations": {labels::GROUP: null}}));

    let proxy = Proxy::start(&cluster);
    let _daemon = cluster.daemon(&[&proxy.flag()]);

    cluster.wait(&CSV, "kube-public/admitted.v1.0.0", "/metadata/annotations/olm.operatorGroup", "group");
    proxy.wait_quiet();
    assert_eq!(cluster.get(&CSV, "default/admitted.v1.0.0")["metadata"], labelled["metadata"]);
}
