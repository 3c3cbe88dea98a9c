//! From a Subscription to a running operator.

use olm_api::{Json, kind::*};
use olm_test::sample::Sample;
use serde_json::{Value, json};

use crate::support::bundles::versions;
use crate::support::clusters::shared_cluster;
use crate::support::objects::{NOT_COPIED, REVISION, image_of};
use crate::support::subscriptions::{approve, install, manual_approval, offer};

#[test]
fn walks_a_channel_from_its_starting_version_with_one_plan_for_each() {
    let cluster = shared_cluster();
    let [first, second, third] = versions("walk");
    offer(cluster, "walk", &[&first, &second, &third]);

    cluster.subscribe("walk", "walk", json!({"startingCSV": first.name()}));

    let head = cluster.wait_succeeded("walk/walk.v3.0.0");
    assert_eq!(head["spec"]["replaces"], second.name());
    cluster.wait_gone(&CSV, "walk/walk.v2.0.0");
    assert_eq!(cluster.list(&CSV, "walk", NOT_COPIED).len(), 1);

    let describe =
        |plan: &Value| format!("{} {}", plan["spec"]["generation"], plan.text("/spec/clusterServiceVersionNames/0"));
    let mut plans: Vec<_> = cluster.list(&INSTALL_PLAN, "walk", "").iter().map(describe).collect();
    plans.sort();
    assert_eq!(plans, ["1 walk.v1.0.0", "2 walk.v2.0.0", "3 walk.v3.0.0"]);

    assert_eq!(image_of(cluster, "walk/walk"), "example.com/walk:3.0.0");
    cluster.wait(&SUBSCRIPTION, "walk/walk", "/status/state", "AtLatestKnown");
    cluster.wait_until(&OPERATOR, "walk.walk", |operator| {
        let components = operator.list("/status/components/refs");
        let lists = |kind: &str| components.iter().any(|component| component["kind"] == kind);
        lists("Deployment") && lists("Subscription")
    });
}

#[test]
fn a_skip_range_jumps_to_the_head() {
    let cluster = shared_cluster();
    let [first, second, mut third] = versions("jump");
    third.csv["metadata"]["annotations"] = json!({"olm.skipRange": "<3.0.0"});

    install(cluster, &[&first, &second, &third]);

    let head = cluster.wait_succeeded("jump/jump.v3.0.0");
    assert_eq!(head["spec"]["replaces"], first.name());
}

#[test]
fn an_approval_installs_the_digest_that_was_planned_and_a_deleted_plan_comes_back() {
    let cluster = shared_cluster();
    let [sample] = versions("manual");
    let wait_plan = |generation: i32| {
        let subscription = cluster.wait(&SUBSCRIPTION, "manual/manual", "/status/installPlanGeneration", generation);
        format!("manual/{}", subscription.text("/status/installPlanRef/name"))
    };
    offer(cluster, "manual", &[&sample]);
    cluster.subscribe("manual", "manual", manual_approval());

    cluster.delete(&INSTALL_PLAN, &wait_plan(1));

    assert_eq!(cluster.get(&INSTALL_PLAN, &wait_plan(2))["status"]["phase"], "RequiresApproval");
    assert!(cluster.list(&CSV, "manual", NOT_COPIED).is_empty());

    // Other content is pushed under the bundle's tag before the approval.
    let swapped = sample.with(json!({"displayName": "swapped"}));
    cluster.registry.publish("manual", &[&swapped]);
    approve(cluster, &wait_plan(2));

    let installed = cluster.wait_succeeded("manual/manual.v1.0.0");
    assert_eq!(installed["spec"]["displayName"], "manual");
}

#[test]
fn dependencies_get_subscriptions_and_stay_within_their_range() {
    let cluster = shared_cluster();
    let [needed_1, needed_2] = versions("needed");
    let [provider] = versions("provider");
    let needy = Sample::new("needy", "1.0.0")
        .needing("olm.package", json!({"packageName": "needed", "version": "<2.0.0"}))
        .needing("olm.gvk", json!({"group": "provider.example.com", "version": "v1", "kind": "Widget"}));
    offer(cluster, "needy", &[&needed_1, &needed_2, &provider, &needy]);

    cluster.subscribe("needy", "needy", json!({}));

    for package in ["needy", "needed", "provider"] {
        cluster.wait_succeeded(&format!("needy/{package}.v1.0.0"));
    }
    cluster.wait(&SUBSCRIPTION, "needy/needed-stable-catalog-needy", "/status/installedCSV", needed_1.name());
    assert_eq!(cluster.list(&INSTALL_PLAN, "needy", "").len(), 1);
}

#[test]
fn a_recreated_subscription_adopts_the_running_csv() {
    let cluster = shared_cluster();
    let [first, second] = versions("again");
    install(cluster, &[&first]);
    let csv_before = cluster.get(&CSV, "again/again.v1.0.0");

    cluster.delete(&SUBSCRIPTION, "again/again");
    cluster.subscribe("again", "again", json!({}));

    let subscription = cluster.wait(&SUBSCRIPTION, "again/again", "/status/installedCSV", first.name());
    assert_eq!(subscription.text("/status/state"), "AtLatestKnown");
    assert_eq!(subscription.text("/status/installPlanRef/name"), "");
    assert_eq!(cluster.get(&CSV, "again/again.v1.0.0")["metadata"]["uid"], csv_before["metadata"]["uid"]);

    cluster.registry.publish("again", &[&first, &second]);
    cluster.wait_succeeded("again/again.v2.0.0");
}

#[test]
fn waits_for_a_group_and_then_for_a_late_bundle() {
    let cluster = shared_cluster();
    let [sample] = versions("late");
    cluster.apply(&NAMESPACE, "late", json!({}));
    cluster.catalog("late", &cluster.registry.publish("late", &[&sample]));
    cluster.registry.edit("/late/late/", |_| false);

    cluster.subscribe("late", "late", json!({}));
    cluster.wait_condition(&SUBSCRIPTION, "late/late", "ResolutionFailed", "exactly one OperatorGroup");

    cluster.namespace("late", &["late"]);
    cluster.wait_condition(&SUBSCRIPTION, "late/late", "BundleUnpackFailed", "404");
    cluster.wait_event("late", "BundleUnpackFailed", "late/late:v1.0.0");

    cluster.registry.publish("late", &[&sample]);
    cluster.wait_succeeded("late/late.v1.0.0");

    // Neither failure leaves a condition behind.
    cluster.wait_until(&SUBSCRIPTION, "late/late", |subscription| {
        let conditions = subscription.list("/status/conditions");
        let types: Vec<_> = conditions.iter().map(|condition| condition.text("/type")).collect();
        types == ["CatalogSourcesUnhealthy", "Ready"]
    });
}

#[test]
fn neither_a_broken_catalog_nor_an_unsatisfiable_neighbour_holds_up_a_subscription() {
    let cluster = shared_cluster();
    let [fine] = versions("fine");
    let [absent] = versions("absent");
    offer(cluster, "fine", &[&fine]);
    let missing_image = format!("{}/none:1", cluster.registry.host);
    cluster.apply(&CATALOG_SOURCE, "fine/broken", json!({"spec": {"sourceType": "grpc", "image": missing_image}}));

    cluster.subscribe("fine", "absent", json!({}));
    cluster.subscribe("fine", "unread", json!({"source": "broken"}));

    let no_package = "constraints not satisfiable: no operators found in package absent";
    cluster.wait_condition(&SUBSCRIPTION, "fine/absent", "ResolutionFailed", no_package);
    cluster.wait_condition(&SUBSCRIPTION, "fine/unread", "ResolutionFailed", "catalog fine/broken cannot be read");
    cluster.wait_event("fine", "ResolutionFailed", "package absent");

    cluster.subscribe("fine", "fine", json!({}));
    cluster.wait_succeeded("fine/fine.v1.0.0");

    cluster.registry.publish("fine", &[&fine, &absent]);
    cluster.wait_succeeded("fine/absent.v1.0.0");
}

#[test]
fn the_first_pods_are_configured_and_an_edit_rolls_out() {
    const MODE: &str = "/spec/template/spec/containers/0/env/0/value";

    let cluster = shared_cluster();
    let [sample] = versions("tuned");
    let with_mode = |mode: &str| json!({"config": {"env": [{"name": "MODE", "value": mode}]}});
    offer(cluster, "tuned", &[&sample]);

    cluster.subscribe("tuned", "tuned", with_mode("first"));
    cluster.wait_succeeded("tuned/tuned.v1.0.0");
    let deployment = cluster.wait(&DEPLOYMENT, "tuned/tuned", MODE, "first");
    assert_eq!(deployment.text(REVISION), "1");

    cluster.subscribe("tuned", "tuned", with_mode("second"));
    cluster.wait(&DEPLOYMENT, "tuned/tuned", MODE, "second");
}

#[test]
fn a_pod_that_cannot_be_pulled_is_named_on_the_csv_and_the_subscription() {
    let cluster = shared_cluster();
    let [sample] = versions("unpullable");
    offer(cluster, "unpullable", &[&sample]);

    cluster.subscribe("unpullable", "unpullable", json!({}));

    cluster.wait_condition(&SUBSCRIPTION, "unpullable/unpullable", "OperatorUnhealthy", "ImagePullBackOff");
    let csv = cluster.get(&CSV, "unpullable/unpullable.v1.0.0");
    assert!(csv.text("/status/message").contains("container manager of pod unpullable-"), "{}", csv["status"]);
}

#[test]
fn an_operator_can_hold_its_upgrade_and_an_admin_can_override_it() {
    let cluster = shared_cluster();
    let [first, second] = versions("busy");
    let operator_condition = "busy/busy.v1.0.0";
    let upgradeable =
        |status: &str| json!([{"type": "Upgradeable", "status": status, "reason": "Busy", "message": "migrating"}]);
    install(cluster, &[&first]);
    cluster.wait(&OPERATOR_CONDITION, operator_condition, "/spec/deployments/0", "busy");

    cluster.patch(&OPERATOR_CONDITION, operator_condition, json!({"spec": {"conditions": upgradeable("False")}}));
    cluster.wait(&OPERATOR_CONDITION, operator_condition, "/status/conditions/0/status", "False");
    cluster.registry.publish("busy", &[&first, &second]);
    cluster.wait(&CSV, "busy/busy.v2.0.0", "/status/reason", "OperatorConditionNotUpgradeable");

    cluster.patch(&OPERATOR_CONDITION, operator_condition, json!({"spec": {"overrides": upgradeable("True")}}));
    cluster.wait_succeeded("busy/busy.v2.0.0");
}
