//! A rollback goes where it was told, and an operator's own word holds its upgrade.

use olm_api::{Json, Kind, kind::*};
use olm_test::ControlPlane;
use serde_json::{Value, json};

use crate::support::bundles::{unpullable, versions};
use crate::support::clusters::{client_errors, shared_cluster};
use crate::support::extensions::{self, publish, wait_installed};
use crate::support::objects::{IMAGE, image_of};
use crate::support::subscriptions::install;

/// Waits until an extension's rollout is stuck on an image that cannot be pulled.
fn wait_broken(cluster: &ControlPlane, name: &str) {
    cluster.wait(&DEPLOYMENT, &format!("{name}/{name}"), IMAGE, "unpullable");
    cluster.wait_condition(&CLUSTER_EXTENSION, name, "Progressing", "phase ");
}

#[test]
fn an_extension_goes_back_from_a_broken_upgrade_to_the_version_that_ran() {
    let cluster = shared_cluster();
    let [first, second, third, fourth] = versions("xback");
    let third = unpullable(third);
    publish(cluster, "xback", &[&first]);
    extensions::apply(cluster, "xback", json!({}), json!({}));
    wait_installed(cluster, "xback", "1.0.0");
    publish(cluster, "xback", &[&first, &second, &third]);
    wait_broken(cluster, "xback");
    cluster.delete(&CLUSTER_CATALOG, "xback");
    cluster.wait_until(&CLUSTER_EXTENSION, "xback", |extension| {
        extension.list("/status/conditions").iter().any(|condition| condition["reason"] == "DeprecationStatusUnknown")
    });

    cluster.olm_ok("rollback xback -y");

    assert_eq!(image_of(cluster, "xback/xback"), "example.com/xback:2.0.0");
    let filter = &cluster.get(&CLUSTER_EXTENSION, "xback")["spec"]["source"]["catalog"];
    assert_eq!(filter.text("/upgradeConstraintPolicy"), "CatalogProvided");
    assert_eq!(filter.text("/version"), "");

    // A second rollback goes further back, and a third has nowhere to go.
    cluster.olm_ok("rollback xback -y");
    assert_eq!(image_of(cluster, "xback/xback"), "example.com/xback:1.0.0");
    let errors = client_errors(cluster, "rollback xback -y");
    assert!(errors.contains("no earlier version"), "{errors}");

    publish(cluster, "xback", &[&first, &second, &third, &fourth]);
    wait_installed(cluster, "xback", "4.0.0");
}

#[test]
fn a_pinned_extension_goes_back_with_no_catalog_and_can_try_again() {
    let cluster = shared_cluster();
    let [first, second] = versions("xpinned");
    let second = unpullable(second);
    publish(cluster, "xpinned", &[&first, &second]);
    extensions::apply(cluster, "xpinned", json!({"version": "1.0.0"}), json!({}));
    wait_installed(cluster, "xpinned", "1.0.0");
    extensions::apply(cluster, "xpinned", json!({"version": "2.0.0"}), json!({}));
    wait_broken(cluster, "xpinned");
    cluster.delete(&CLUSTER_CATALOG, "xpinned");
    cluster.wait_gone(&CLUSTER_CATALOG, "xpinned");

    cluster.olm_ok("rollback xpinned -y");
    assert_eq!(image_of(cluster, "xpinned/xpinned"), "example.com/xpinned:1.0.0");

    publish(cluster, "xpinned", &[&first, &second]);
    cluster.wait_condition(&CLUSTER_EXTENSION, "xpinned", "Progressing", "xpinned.v2.0.0 is rejected");
    cluster.olm_ok("upgrade xpinned --retry -y --timeout=0s");
    wait_broken(cluster, "xpinned");
}

#[test]
fn an_extension_gives_up_an_upgrade_that_cannot_start_and_stays_where_it_is() {
    let cluster = shared_cluster();
    let [first, second, third] = versions("xstays");
    let third = third.needing("olm.package", json!({"packageName": "xabsent", "version": ">=1.0.0"}));
    publish(cluster, "xstays", &[&first, &second, &third]);
    for version in ["1.0.0", "2.0.0"] {
        extensions::apply(cluster, "xstays", json!({"version": version}), json!({}));
        wait_installed(cluster, "xstays", version);
    }
    extensions::apply(cluster, "xstays", json!({"version": "3.0.0"}), json!({}));
    cluster.wait_condition(&CLUSTER_EXTENSION, "xstays", "Progressing", "requires an operator");

    cluster.olm_ok("rollback xstays -y");

    assert_eq!(image_of(cluster, "xstays/xstays"), "example.com/xstays:2.0.0");
    assert_eq!(cluster.get(&CLUSTER_EXTENSION, "xstays")["spec"]["rejectedCSVs"], json!([third.name()]));
}

#[test]
fn drift_repair_of_an_extension_is_a_setting() {
    let cluster = shared_cluster();
    let [first] = versions("xdrift");
    publish(cluster, "xdrift", &[&first]);
    extensions::apply(cluster, "xdrift", json!({}), json!({}));
    wait_installed(cluster, "xdrift", "1.0.0");

    cluster.olm_ok("set xdrift --drift Ignore -y");

    let spec = &cluster.get(&CLUSTER_EXTENSION, "xdrift")["spec"];
    assert_eq!(spec["drift"], "Ignore");
    assert_eq!(spec["config"], Value::Null);
}

/// Writes `Upgradeable` as an operator of the v1 API does, and waits until the daemon has had its turn.
fn say_in_status(cluster: &ControlPlane, package: &str, status: &str) {
    let name = format!("{package}/{package}.v1.0.0");
    let older_api = Kind { api_version: "operators.coreos.com/v1".into(), ..OPERATOR_CONDITION };
    let said = json!({"type": "Upgradeable", "status": status, "reason": "Busy", "message": "migrating"});
    cluster.wait_until(&OPERATOR_CONDITION, &name, Value::is_object);
    cluster.patch_status(&older_api, &name, json!({"conditions": [said]}));

    // The daemon copies this to the status, with the same write that would erase the other.
    let probe = json!({"spec": {"conditions": [{"type": "Probe", "status": "True", "message": status}]}});
    cluster.patch(&OPERATOR_CONDITION, &name, probe);
    cluster.wait_condition(&OPERATOR_CONDITION, &name, "Probe", status);
}

#[test]
fn upgradeable_false_in_the_status_holds_a_subscription() {
    let cluster = shared_cluster();
    let [first, second] = versions("saysno");
    install(cluster, &[&first]);

    say_in_status(cluster, "saysno", "False");
    cluster.registry.publish("saysno", &[&first, &second]);
    cluster.wait(&CSV, "saysno/saysno.v2.0.0", "/status/reason", "OperatorConditionNotUpgradeable");

    let free = json!({"conditions": [{"type": "Upgradeable", "status": "True"}]});
    cluster.patch_status(&OPERATOR_CONDITION, "saysno/saysno.v1.0.0", free);
    cluster.wait_succeeded("saysno/saysno.v2.0.0");
}

#[test]
fn upgradeable_false_in_the_status_holds_an_extension() {
    let cluster = shared_cluster();
    let [first, second] = versions("xsaysno");
    publish(cluster, "xsaysno", &[&first]);
    extensions::apply(cluster, "xsaysno", json!({}), json!({}));
    wait_installed(cluster, "xsaysno", "1.0.0");

    say_in_status(cluster, "xsaysno", "False");
    publish(cluster, "xsaysno", &[&first, &second]);
    cluster.wait_condition(&CLUSTER_EXTENSION, "xsaysno", "Progressing", "not upgradeable: migrating");

    let free = json!({"conditions": [{"type": "Upgradeable", "status": "True"}]});
    cluster.patch_status(&OPERATOR_CONDITION, "xsaysno/xsaysno.v1.0.0", free);
    wait_installed(cluster, "xsaysno", "2.0.0");
}
