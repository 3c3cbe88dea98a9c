//! Pins, preflight, retries, rollback, `Ready`, independent plans, overrides and drift repair.

use olm_api::{Json, Key, Kind, json, kind::*};
use olm_test::{ControlPlane, Daemon, block_on, sample::Sample};
use serde_json::{Value, json};

use crate::support::bundles::{
    serving_only_v2, unpullable, versions, widget_schema, with_cluster_rules, with_config_map, with_webhook,
};
use crate::support::clusters::{shared_cluster, spare_cluster};
use crate::support::objects::{IMAGE, NOT_COPIED, current_conditions, image_of, name_of, widget_kind};
use crate::support::subscriptions::{install_with_spec, manual_approval, offer, quick_rollback};
use crate::support::waits::wait_until;

#[test]
fn a_pin_holds_at_its_edge_walks_up_when_raised_and_never_goes_down() {
    let cluster = shared_cluster();
    let samples = ["1.4.0", "1.4.1", "1.5.0", "2.0.0", "3.0.0"].map(|version| Sample::new("pinned", version));
    let subscription = "pinned/pinned";
    let pin_to = |version: &str| cluster.subscribe("pinned", "pinned", json!({"version": version}));
    offer(cluster, "pinned", &samples.each_ref());

    pin_to("~1.4");
    cluster.wait_condition(&SUBSCRIPTION, subscription, "Ready", "pinned.v1.4.1 is running");
    cluster.wait_condition(&SUBSCRIPTION, subscription, "UpgradeHeld", "version 3.0.0 is held back");

    pin_to("2.0.0");
    cluster.wait_condition(&SUBSCRIPTION, subscription, "Ready", "pinned.v2.0.0 is running");

    pin_to("1.5.0");
    cluster.wait_condition(&SUBSCRIPTION, subscription, "Stalled", "below the installed pinned.v2.0.0");

    pin_to("2.5");
    cluster.wait_condition(&SUBSCRIPTION, subscription, "PinNotSatisfiable", "no upgrade path");

    assert_eq!(cluster.list(&INSTALL_PLAN, "pinned", "").len(), 3);
    assert_eq!(image_of(cluster, "pinned/pinned"), "example.com/pinned:2.0.0");

    let invalid_specs = [
        json!({"version": "one"}),
        json!({"config": {"replicas": -1}}),
        json!({"onFailure": "Panic"}),
        json!({"rollback": {"deadline": "5s"}}),
    ];
    for spec in invalid_specs {
        let patch = json!({"spec": spec});
        let refusal = block_on(cluster.0.patch(&SUBSCRIPTION, &Key::new("pinned", "pinned"), &patch)).unwrap_err();
        assert!(refusal.is_invalid(), "{refusal}");
    }
}

#[test]
fn preflight_lists_every_obstacle_changes_nothing_and_retries_when_they_are_gone() {
    let cluster = shared_cluster();
    let [first, mut second] = versions("checked");
    widget_schema(&mut second)["properties"]["size"]["maximum"] = 5.into();
    let second = with_config_map(second, "frozen", json!({"a": "2"}));

    let subscription = install_with_spec(cluster, &first, json!({"onFailure": "Retry"}));
    let widgets = widget_kind(cluster, "checked");
    cluster.apply(&widgets, "checked/big", json!({"spec": {"size": 9}}));
    cluster.apply(&CONFIG_MAP, "checked/frozen", json!({"immutable": true, "data": {"a": "1"}}));

    cluster.registry.publish("checked", &[&first, &second]);

    let message = cluster.wait_condition(&SUBSCRIPTION, &subscription, "InstallPlanFailed", "2 obstacle(s)");
    assert!(message.contains("checked/big"), "{message}");
    assert!(message.contains(r#"ConfigMap "checked/frozen""#), "{message}");
    assert_eq!(cluster.list(&CSV, "checked", NOT_COPIED).len(), 1);
    assert_eq!(cluster.get(&CRD, "widgets.checked.example.com")["metadata"]["generation"], json!(1));

    cluster.delete(&widgets, "checked/big");
    cluster.delete(&CONFIG_MAP, "checked/frozen");
    cluster.wait_condition(&SUBSCRIPTION, &subscription, "Ready", "checked.v2.0.0 is running");
}

#[test]
fn a_newer_version_is_taken_past_one_that_failed_its_check_or_its_start() {
    let cluster = shared_cluster();
    let [first, second, third, fourth] = versions("mended");
    let second = second.running(json!({"replicas": -1}));
    let third = unpullable(third);
    let subscription = install_with_spec(cluster, &first, json!({"onFailure": "Retry"}));

    cluster.registry.publish("mended", &[&first, &second]);
    cluster.wait_condition(&SUBSCRIPTION, &subscription, "InstallPlanFailed", "spec.replicas");

    cluster.registry.publish("mended", &[&first, &second, &third]);
    cluster.wait_condition(&SUBSCRIPTION, &subscription, "OperatorUnhealthy", "mended.v3.0.0");

    cluster.registry.publish("mended", &[&first, &second, &third, &fourth]);
    cluster.wait_condition(&SUBSCRIPTION, &subscription, "Ready", "mended.v4.0.0 is running");
}

#[test]
fn a_manual_plan_says_what_it_changes_with_new_rights_first() {
    let cluster = shared_cluster();
    let [first, second] = versions("told");
    let second = with_cluster_rules(second, json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"]}]));
    let subscription = install_with_spec(cluster, &first, json!({}));
    cluster.subscribe("told", "told", manual_approval());

    cluster.registry.publish("told", &[&first, &second]);
    cluster.wait_condition(&SUBSCRIPTION, &subscription, "Ready", "awaits approval");

    let waiting = cluster.get(&SUBSCRIPTION, &subscription);
    let plan = cluster.get(&INSTALL_PLAN, &format!("told/{}", waiting.text("/status/installPlanRef/name")));
    let describe = |change: &Value| format!("{}: {}", change.text("/topic"), change.text("/text"));
    let summary: Vec<_> = plan.list("/status/summary").iter().map(describe).collect();
    let expected = [
        "Cluster-wide rights: everything on secrets (core)",
        "CRDs: updates widgets.told.example.com",
        "Images: example.com/told:1.0.0 -> example.com/told:2.0.0",
    ];
    assert_eq!(summary, expected);
}

#[test]
fn a_rollback_restores_rights_and_webhooks_with_the_bundle_gone_and_the_disk_wiped() {
    let cluster = spare_cluster();
    let mut daemon = cluster.daemon(&[]);
    let [first, second] = versions("back");
    let first = with_config_map(with_webhook(first), "own", json!({"version": "1"}));
    let second = with_config_map(unpullable(second), "own", json!({"version": "2"}));
    let second = second.with(json!({"replaces": first.name()}));

    let subscription = install_with_spec(&cluster, &first, quick_rollback());
    let widgets = widget_kind(&cluster, "back");
    let widget = cluster.apply(&widgets, "back/one", json!({"spec": {"size": 1}}));
    let account = cluster.get(&SERVICE_ACCOUNT, "back/back");

    // After this, only the revision record in the cluster holds the first version.
    daemon.terminate();
    cluster.registry.edit("/back/back/", |_| false);
    cluster.registry.publish("back", &[&second]);
    std::fs::remove_dir_all(cluster.kubeconfig.with_file_name("store")).unwrap();
    let _daemon = cluster.daemon(&[]);

    let rolled_back = "back.v1.0.0 is running, because back.v2.0.0 did not stay available";
    cluster.wait_condition(&SUBSCRIPTION, &subscription, "Stalled", rolled_back);
    cluster.wait_gone(&CSV, "back/back.v2.0.0");

    assert_eq!(image_of(&cluster, "back/back"), "example.com/back:1.0.0");
    assert_eq!(cluster.get(&CONFIG_MAP, "back/own").text("/data/version"), "1");
    assert_eq!(cluster.get(&widgets, "back/one"), widget);
    assert_eq!(cluster.get(&SERVICE_ACCOUNT, "back/back")["metadata"]["uid"], account["metadata"]["uid"]);

    let owned_by = |csv: &Sample, kind: &Kind| cluster.list(kind, "back", &format!("olm.owner={}", csv.name()));
    assert_eq!(owned_by(&first, &VALIDATING_WEBHOOK).len(), 1);
    assert_eq!(owned_by(&first, &ROLE).len(), 1);
    wait_until("the failed version's role is gone", || owned_by(&second, &ROLE).is_empty());

    assert_eq!(cluster.list(&INSTALL_PLAN, "back", "").len(), 3);
    assert_eq!(cluster.get(&SUBSCRIPTION, &subscription)["status"]["rejectedCSVs"], json!([second.name()]));

    let retry = json!({"metadata": {"annotations": {"olm.operatorframework.io/retry": "1"}}});
    cluster.patch(&SUBSCRIPTION, &subscription, retry);
    cluster.wait(&SUBSCRIPTION, &subscription, "/status/installPlanGeneration", 4);
}

#[test]
fn a_rollback_is_refused_when_the_old_api_is_no_longer_served() {
    let cluster = shared_cluster();
    let [first, second] = versions("onlyup");
    let second = unpullable(serving_only_v2(second));
    let subscription = install_with_spec(cluster, &first, quick_rollback());

    cluster.registry.publish("onlyup", &[&first, &second]);

    let refusal = "version v1 of CRD widgets.onlyup.example.com, which is no longer served";
    cluster.wait_condition(&SUBSCRIPTION, &subscription, "RollbackRefused", refusal);
    assert_eq!(image_of(cluster, "onlyup/onlyup"), "unpullable");
}

/// Waits until both an object's status and its `Ready` describe its present generation, and `Ready` has this status.
#[track_caller]
fn wait_ready_is(cluster: &ControlPlane, kind: &Kind, name: &str, status: &str) {
    cluster.wait_until(kind, name, |object| {
        object["status"]["observedGeneration"] == object["metadata"]["generation"]
            && current_conditions(object).any(|condition| condition["type"] == "Ready" && condition["status"] == status)
    });
}

#[test]
fn ready_follows_the_generation_and_the_operators_health() {
    let cluster = shared_cluster();
    let [sample] = versions("truthful");
    let subscription = install_with_spec(cluster, &sample, json!({}));
    wait_ready_is(cluster, &CATALOG_SOURCE, "truthful/catalog", "True");

    cluster.subscribe("truthful", "truthful", json!({"channel": "absent"}));
    wait_ready_is(cluster, &SUBSCRIPTION, &subscription, "False");

    cluster.subscribe("truthful", "truthful", json!({}));
    wait_ready_is(cluster, &SUBSCRIPTION, &subscription, "True");

    cluster.delete(&CRD, "widgets.truthful.example.com");
    wait_ready_is(cluster, &SUBSCRIPTION, &subscription, "False");

    cluster.catalog("truthful", &format!("{}/truthful/absent:1", cluster.registry.host));
    wait_ready_is(cluster, &CATALOG_SOURCE, "truthful/catalog", "False");
}

/// Subscribes to `frozen` with manual approval and to `free` without. Only then does it start a daemon, which
/// therefore resolves the two at once.
fn start_with_mixed_approvals(cluster: &ControlPlane, namespace: &str, feature_gate: &str) -> Daemon {
    offer(cluster, namespace, &[&Sample::new("frozen", "1.0.0"), &Sample::new("free", "1.0.0")]);
    cluster.subscribe(namespace, "frozen", manual_approval());
    cluster.subscribe(namespace, "free", json!({}));

    let daemon = cluster.daemon(&[&format!("--feature-gates={feature_gate}")]);
    cluster.wait_condition(&SUBSCRIPTION, &format!("{namespace}/frozen"), "Stalled", "awaits approval");
    daemon
}

#[test]
fn a_manual_subscription_freezes_its_namespace_unless_plans_are_independent() {
    let cluster = spare_cluster();

    let mut daemon = start_with_mixed_approvals(&cluster, "apart", "IndependentInstallPlans=true");
    cluster.wait_succeeded("apart/free.v1.0.0");
    assert!(cluster.get(&CSV, "apart/frozen.v1.0.0").is_null());

    cluster.subscribe("apart", "frozen", json!({"installPlanApproval": "Automatic"}));
    cluster.wait_succeeded("apart/frozen.v1.0.0");
    daemon.terminate();

    let mut daemon = start_with_mixed_approvals(&cluster, "together", "IndependentInstallPlans=false");
    cluster.wait_condition(&SUBSCRIPTION, "together/free", "Stalled", "awaits approval");

    cluster.subscribe("together", "frozen", json!({"installPlanApproval": "Automatic"}));
    cluster.wait_succeeded("together/free.v1.0.0");
    daemon.terminate();
}

#[test]
fn overrides_survive_an_upgrade() {
    let cluster = spare_cluster();
    let [first, second] = versions("overridden");
    let container = json!({"name": "manager", "image": "example.com/overridden:2", "args": ["--level=1", "--other"]});
    let second = second.running(json!({"template": {"spec": {"containers": [container]}}}));

    let mirrors = cluster.kubeconfig.with_file_name("mirror.conf");
    std::fs::write(&mirrors, "[[registry]]\nprefix = 'example.com'\nlocation = 'mirror.test/copies'\n").unwrap();
    let _daemon = cluster.daemon(&[&format!("--registries-conf={}", mirrors.display())]);
    let overrides = json!({
        "replicas": 2,
        "args": ["--level=2"],
        "priorityClassName": "system-cluster-critical",
        "imagePullSecrets": [{"name": "login"}],
        "mirrorImages": true,
    });
    install_with_spec(&cluster, &first, json!({"config": overrides}));

    cluster.registry.publish("overridden", &[&first, &second]);

    let deployment = cluster.wait(&DEPLOYMENT, "overridden/overridden", IMAGE, "mirror.test/copies/overridden:2");
    let pod = json!({
        "priorityClassName": "system-cluster-critical",
        "imagePullSecrets": [{"name": "login"}],
        "containers": [{"args": ["--other", "--level=2"]}],
    });
    let expected = json!({"replicas": 2, "template": {"spec": pod}});
    assert!(json::covers(&deployment["spec"], &expected), "{}", deployment["spec"]);
}

#[test]
fn drift_is_repaired_by_choice() {
    let cluster = shared_cluster();
    let [sample] = versions("drifting");
    let sample = sample.shipping("v1", "Service", "metrics", json!({"spec": {"ports": [{"port": 80}]}}));
    let sample = with_config_map(sample, "own", json!({"a": "1"}));
    let subscription = install_with_spec(cluster, &sample, json!({}));

    // By default, an operator that loses its rights is only reported.
    let role = name_of(&cluster.list(&ROLE, "drifting", "olm.owner=drifting.v1.0.0")[0]);
    cluster.patch(&ROLE, &role, json!({"rules": []}));
    cluster.wait_condition(&SUBSCRIPTION, &subscription, "Reconciling", "");

    cluster.subscribe("drifting", "drifting", json!({"drift": "Repair"}));
    cluster.wait_condition(&SUBSCRIPTION, &subscription, "Ready", "");

    cluster.delete(&SERVICE, "drifting/metrics");
    cluster.patch(&CONFIG_MAP, "drifting/own", json!({"data": {"a": "2"}}));

    cluster.wait(&SERVICE, "drifting/metrics", "/metadata/ownerReferences/0/name", sample.name());
    cluster.wait(&CONFIG_MAP, "drifting/own", "/data/a", "1");
    cluster.wait_event("drifting", "DriftRepaired", "Service metrics");
}
