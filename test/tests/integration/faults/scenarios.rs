//! What an admin does while faults are injected.

use olm_api::{Kind, kind::*};
use olm_test::{ControlPlane, sample::Sample};
use serde_json::{Value, json};

use crate::support::bundles::{unpullable, versions, with_cluster_rules, with_config_map, with_webhook};
use crate::support::extensions::{self, trust_catalog};
use crate::support::hooks::{assert_lives_through_changes, running_jobs};
use crate::support::objects::{identities, widget_kind};
use crate::support::subscriptions::{install_with_spec, quick_rollback, request_rotation, wait_rotated};
use crate::support::waits::retry_client;

/// `name` is for the scenario's namespace and package. It calls `begin_faults` when it has made its preparations.
pub type Scenario = fn(cluster: &ControlPlane, name: &str, begin_faults: &dyn Fn());

/// Two versions of an operator that has a webhook, cluster-wide rights and a ConfigMap.
pub fn samples(package: &str) -> [Sample; 2] {
    versions(package).map(|sample| {
        let rules = json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}]);
        let sample = with_cluster_rules(with_webhook(sample), rules);
        let mut sample = with_config_map(sample, "own", json!({"a": "1"}));

        // An extension's webhook configuration has this name, which is cluster-wide.
        sample.csv["spec"]["webhookdefinitions"][0]["generateName"] = format!("{package}.example.com").into();
        sample
    })
}

/// Installs the first of the [`samples`] and makes the Widget `data`. Returns the Widget's kind.
pub fn install_with_data(cluster: &ControlPlane, package: &str, subscription_spec: Value) -> Kind {
    let [first, _] = samples(package);
    install_with_spec(cluster, &first, subscription_spec);

    let widgets = widget_kind(cluster, package);
    cluster.apply(&widgets, &format!("{package}/data"), json!({"spec": {"size": 1}}));
    widgets
}

pub fn install(cluster: &ControlPlane, name: &str, begin_faults: &dyn Fn()) {
    begin_faults();
    install_with_data(cluster, name, json!({}));
}

pub fn upgrade(cluster: &ControlPlane, name: &str, begin_faults: &dyn Fn()) {
    let [first, second] = samples(name);
    install_with_data(cluster, name, json!({}));

    begin_faults();
    cluster.registry.publish(name, &[&first, &second]);
    cluster.wait_condition(&SUBSCRIPTION, &format!("{name}/{name}"), "Ready", "v2.0.0 is running");
}

pub fn rotation(cluster: &ControlPlane, name: &str, begin_faults: &dyn Fn()) {
    let csv = format!("{name}/{name}.v1.0.0");
    install_with_data(cluster, name, json!({}));

    begin_faults();
    request_rotation(cluster, &csv);
    wait_rotated(cluster, &csv);
}

pub fn uninstall(cluster: &ControlPlane, name: &str, begin_faults: &dyn Fn()) {
    install_with_data(cluster, name, json!({}));

    begin_faults();
    cluster.olm_ok(&format!("uninstall {name} -y"));
}

pub fn rollback(cluster: &ControlPlane, name: &str, begin_faults: &dyn Fn()) {
    let [first, second] = samples(name);
    install_with_data(cluster, name, quick_rollback());

    begin_faults();
    cluster.registry.publish(name, &[&first, &unpullable(second)]);
    cluster.wait_condition(&SUBSCRIPTION, &format!("{name}/{name}"), "Stalled", "v1.0.0 is running, because");
}

pub fn migration(cluster: &ControlPlane, name: &str, begin_faults: &dyn Fn()) {
    let widgets = install_with_data(cluster, name, json!({}));
    let kinds = [widgets, POD, SERVICE_ACCOUNT, SECRET];
    let before = identities(cluster, name, &kinds);
    cluster.wait_packages();
    trust_catalog(cluster, name);

    // The client may find the package server gone, so it is run until it succeeds.
    begin_faults();
    retry_client(cluster, &format!("migrate {name} -y --timeout 3m"));
    assert!(cluster.get(&CLUSTER_EXTENSION, name).is_object());
    assert_eq!(identities(cluster, name, &kinds), before);

    retry_client(cluster, &format!("migrate {name} -y --timeout 3m --revert"));
    assert!(cluster.get(&CLUSTER_EXTENSION, name).is_null());
    assert_eq!(identities(cluster, name, &kinds), before);
}

pub fn extension(cluster: &ControlPlane, name: &str, begin_faults: &dyn Fn()) {
    extensions::publish(cluster, name, &samples(name).each_ref());

    begin_faults();
    for version in ["1.0.0", "2.0.0"] {
        extensions::apply(cluster, name, json!({"version": version}), json!({}));
        cluster.wait(&CLUSTER_EXTENSION, name, "/status/install/bundle/version", version);
        cluster.apply(&widget_kind(cluster, name), &format!("{name}/data"), json!({}));
    }
}

pub fn chart(cluster: &ControlPlane, name: &str, begin_faults: &dyn Fn()) {
    begin_faults();
    assert_lives_through_changes(cluster, name);
    cluster.apply(&widget_kind(cluster, name), &format!("{name}/data"), json!({}));

    let jobs = running_jobs(cluster, name, || extensions::uninstall(cluster, name));
    assert_eq!(jobs, ["pre-delete", "post-delete"]);
}
