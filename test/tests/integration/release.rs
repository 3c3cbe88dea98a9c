//! Moving a cluster from the last release to this checkout. `make test-upgrade` runs these.

mod crds;
mod inventory;
mod operator;
mod stage;

use base64::prelude::*;
use olm_api::{Json, kind::*};
use olm_test::{ControlPlane, sample::Sample};
use serde_json::{Value, json};

use crate::support::bundles::{RBAC_V1, with_webhook};
use crate::support::clusters::SYSTEM_LEASE;
use crate::support::extensions;
use crate::support::objects::IMAGE;
use operator::{Api, Operator};
use stage::Stage;

const AGGREGATE_TO_VIEW: &str = "rbac.authorization.k8s.io/aggregate-to-view";
/// The package, namespace and extension of [`extensions::push_chart`].
const CHART: &str = "vchart";

/// A version of an operator that has a webhook, and ships a Secret, a ConfigMap and a ClusterRole.
fn sample(package: &str, version: &str) -> Sample {
    let login = json!({"data": {"password": BASE64_STANDARD.encode("changeme")}});
    let settings = json!({"data": {"level": format!("default of {version}"), "release": version}});
    let mut reader = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
    if version == "1.0.0" {
        reader["metadata"] = json!({"labels": {AGGREGATE_TO_VIEW: "true"}});
    }

    let mut sample = with_webhook(Sample::new(package, version));
    // An extension's webhook configuration has this name, which is cluster-wide.
    sample.csv["spec"]["webhookdefinitions"][0]["generateName"] = format!("{package}.example.com").into();

    let sample = sample.shipping("v1", "Secret", "login", login);
    let sample = sample.shipping("v1", "ConfigMap", "settings", settings);
    sample.shipping(RBAC_V1, "ClusterRole", &format!("{package}-reader"), reader)
}

fn sample_operator(package: &str, api: Api) -> Operator {
    Operator::new(api, ["1.0.0", "2.0.0"].map(|version| sample(package, version).files()))
}

/// Makes an operator's ServiceAccount beforehand, as an admin does who binds it to a cloud's identity.
fn make_account(cluster: &ControlPlane, package: &str) {
    cluster.apply(&NAMESPACE, package, json!({}));
    let account = json!({"metadata": {"annotations": {"example.com/identity": "granted"}}});
    cluster.apply(&SERVICE_ACCOUNT, &format!("{package}/{package}"), account);
}

/// Serves a catalog in which each of these versions of the chart replaces the first.
fn offer_chart(cluster: &ControlPlane, versions: &[&str]) {
    let mut entries = Vec::new();
    let mut documents = vec![olm_catalog::fbc::package(CHART, "stable")];
    for version in versions {
        let replaces = if *version == "1.0.0" { "" } else { "1.0.0" };
        entries.push(json!({"name": version, "replaces": replaces}));
        documents.push(extensions::push_chart(cluster, version));
    }
    documents.push(json!({"schema": "olm.channel", "package": CHART, "name": "stable", "entries": entries}));
    extensions::serve(cluster, CHART, &documents);
}

/// Installs and upgrades the chart, and withdraws its first version. Returns the values that this had rendered.
fn install_and_upgrade_chart(cluster: &ControlPlane) -> Value {
    cluster.apply(&NAMESPACE, CHART, json!({}));
    offer_chart(cluster, &["1.0.0"]);
    extensions::apply(cluster, CHART, json!({}), json!({}));
    extensions::wait_installed(cluster, CHART, "1.0.0");
    let first_values = cluster.get(&CONFIG_MAP, &format!("{CHART}/values"))["data"].take();

    offer_chart(cluster, &["1.0.0", "2.0.0"]);
    extensions::wait_installed(cluster, CHART, "2.0.0");

    cluster.registry.edit(&format!("/charts/{CHART}/"), |_| false);
    offer_chart(cluster, &["2.0.0"]);
    first_values
}

/// Installs the first bundle of each operator, side by side.
fn install_all(cluster: &ControlPlane, operators: &[&Operator]) {
    for operator in operators {
        operator.install(cluster);
    }
    for operator in operators {
        operator.wait_running(cluster, &operator.first);
    }
}

fn upgrade_all(cluster: &ControlPlane, operators: &[&Operator]) {
    for operator in operators {
        operator.offer(cluster, &[&operator.first, &operator.second]);
    }
    for operator in operators {
        operator.wait_running(cluster, &operator.second);
    }
}

#[test]
#[ignore = "needs the last release: make test-upgrade"]
fn operators_run_on_undisturbed_and_roll_back_from_the_old_records() {
    let stage = Stage::start();
    let cluster = &stage.cluster;
    let mut released = stage.released_daemon();

    let on_failure = json!({"onFailure": "Rollback", "rollback": {"stabilityPeriod": "1s", "deadline": "10m"}});
    let overrides = json!({"config": {"env": [{"name": "LEVEL", "value": "debug"}]}});
    let global = sample_operator("global", Api::V0).in_all_namespaces();
    let guarded = sample_operator("guarded", Api::V0).with_spec(on_failure);
    let repaired = sample_operator("repaired", Api::V0).with_spec(json!({"drift": "Repair"}));
    let migrated = sample_operator("migrated", Api::V0).with_spec(overrides);
    let extended = sample_operator("extended", Api::V1);
    let borrower = sample_operator("borrower", Api::V1);
    let metallb = Operator::published(Api::V0, "metallb-operator", ["0.13.11", "0.14.0"]).in_all_namespaces();
    let kube_green = Operator::published(Api::V1, "kube-green", ["0.7.0", "0.7.1"]);
    let operators = [&global, &guarded, &repaired, &migrated, &extended, &borrower, &metallb, &kube_green];
    let going_back = [&guarded, &repaired, &extended];

    make_account(cluster, &guarded.package);
    make_account(cluster, &borrower.package);
    install_all(cluster, &operators);
    upgrade_all(cluster, &operators);
    stage.run_released_client("migrate migrated -y");
    let first_chart_values = install_and_upgrade_chart(cluster);
    for operator in going_back {
        operator.withdraw_first(cluster);
    }

    let mut namespaces = operators.map(|operator| operator.package.as_str()).to_vec();
    namespaces.push(CHART);
    let before = stage.settled_inventory(&released, &namespaces);

    stage.retire(&mut released);
    let daemon = stage.current_daemon();
    // Fresh installs show that the controllers of both APIs are at work, so that their silence means something.
    install_all(cluster, &[&sample_operator("fresh-v0", Api::V0), &sample_operator("fresh-v1", Api::V1)]);
    let after = stage.settled_inventory(&daemon, &namespaces);

    assert_eq!(before.disturbances(&after), [""; 0]);
    for operator in [&global, &guarded, &repaired, &extended, &borrower, &metallb, &kube_green] {
        operator.wait_running(cluster, &operator.second);
    }
    extensions::wait_installed(cluster, &migrated.package, "2.0.0");
    extensions::wait_installed(cluster, CHART, "2.0.0");

    for operator in going_back {
        let package = &operator.package;
        cluster.olm_ok(&format!("rollback {package} -y"));
        cluster.wait(&DEPLOYMENT, &format!("{package}/{package}"), IMAGE, format!("example.com/{package}:1.0.0"));
        cluster.wait(&CONFIG_MAP, &format!("{package}/settings"), "/data/release", "1.0.0");
    }
    cluster.olm_ok(&format!("rollback {CHART} -y"));
    // One value is random, so it can only have come from the record.
    cluster.wait(&CONFIG_MAP, &format!("{CHART}/values"), "/data", first_chart_values);
}

#[test]
#[ignore = "needs the last release: make test-upgrade"]
fn one_daemon_leads_throughout_an_upgrade_and_a_roll_back() {
    let stage = Stage::start();
    let cluster = &stage.cluster;
    let operator = sample_operator("relayed", Api::V0);
    let released = stage.released_daemon();
    install_all(cluster, &[&operator]);

    stage.apply_current_manifests();
    let current = stage.current_daemon();
    stage.hand_over(released, &current);
    upgrade_all(cluster, &[&operator]);

    // A cluster that began with this checkout has no Lease that the release left behind.
    cluster.delete(&LEASE, SYSTEM_LEASE);
    cluster.wait_until(&LEASE, SYSTEM_LEASE, Value::is_object);

    let released = stage.released_daemon();
    stage.hand_over(current, &released);
    install_all(cluster, &[&sample_operator("afterwards", Api::V0)]);
    operator.wait_running(cluster, &operator.second);
}

#[test]
#[ignore = "needs the last release: make test-upgrade"]
fn an_upgrade_of_what_the_release_installed_keeps_an_admins_values() {
    let stage = Stage::start();
    let cluster = &stage.cluster;
    let mut released = stage.released_daemon();
    let subscribed = sample_operator("subscribed", Api::V0);
    let extended = sample_operator("extended", Api::V1);
    let operators = [&subscribed, &extended];
    install_all(cluster, &operators);

    // The release would undo an edit of an extension's Secret, so the admin edits while no daemon runs.
    stage.retire(&mut released);
    let password = BASE64_STANDARD.encode("the admin's own");
    cluster.patch(&SECRET, "subscribed/login", json!({"data": {"password": password}}));
    cluster.patch(&SECRET, "extended/login", json!({"data": {"password": password}}));
    cluster.patch(&CONFIG_MAP, "subscribed/settings", json!({"data": {"level": "debug"}}));

    let daemon = stage.current_daemon();
    upgrade_all(cluster, &operators);
    stage.wait_idle(&daemon);

    let outcome = |package: &str| {
        let reader = cluster.get(&CLUSTER_ROLE, &format!("{package}-reader"));
        json!({
            "password": cluster.get(&SECRET, &format!("{package}/login")).text("/data/password"),
            "settings": cluster.get(&CONFIG_MAP, &format!("{package}/settings"))["data"],
            "aggregates": reader["metadata"]["labels"].get(AGGREGATE_TO_VIEW).is_some(),
        })
    };
    let expected = |level: &str| {
        let settings = json!({"level": level, "release": "2.0.0"});
        json!({"password": password, "settings": settings, "aggregates": false})
    };
    assert_eq!(outcome("subscribed"), expected("debug"));
    assert_eq!(outcome("extended"), expected("default of 2.0.0"));
}
