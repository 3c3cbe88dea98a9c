//! `export`'s output gives another cluster the same versions.

use olm_api::{Json, kind::*};
use olm_test::{ControlPlane, chart::TestChart, sample::Sample};
use serde_json::json;

use super::{olm_json, wait_offered};
use crate::packages::kubectl;
use crate::support::bundles::versions;
use crate::support::clusters::{shared_cluster, spare_cluster};
use crate::support::{extensions, subscriptions};

const PACKAGES: &str = "shipped shipped-ext shipped-chart";
const EXTENSIONS: [&str; 3] = ["shipped-ext", "shipped-ext-lib", "shipped-chart"];

/// Two versions of a package and two of its dependency. The first of each come first.
fn with_dependency(package: &str) -> [Sample; 4] {
    let library = format!("{package}-lib");
    let needing = |sample: Sample| sample.needing("olm.package", json!({"packageName": library, "version": ">=1.0.0"}));

    let [first, second] = versions(package).map(needing);
    let [first_library, second_library] = versions(&library);
    [first, first_library, second, second_library]
}

/// Installs version 1.0.0 of five operators. Each has a version 2.0.0 on offer, which only an approval or a pin holds.
fn install_staging(cluster: &ControlPlane) {
    let samples = with_dependency("shipped");
    let all: Vec<&Sample> = samples.iter().collect();
    subscriptions::offer(cluster, "shipped", &all[..2]);
    cluster.patch(&NAMESPACE, "shipped", json!({"metadata": {"labels": {"team": "data"}}}));
    cluster.apply(&SECRET, "shipped/login", json!({"stringData": {"password": "hunter2"}}));
    cluster.subscribe("shipped", "shipped", json!({}));

    let of_extension = with_dependency("shipped-ext");
    let all_of_extension: Vec<&Sample> = of_extension.iter().collect();
    extensions::publish(cluster, "shipped-ext", &all_of_extension[..2]);
    let settings =
        json!({"approval": "Manual", "approvedCSVs": ["shipped-ext.v1.0.0"], "install": {"dependencies": "Install"}});
    extensions::apply(cluster, "shipped-ext", json!({}), settings);

    let chart = |version| TestChart::new("shipped-chart", version).with("templates/map.yaml", CHART_TEMPLATE);
    let repository = cluster.registry.push_chart("shipped", &chart("1.0.0"));
    cluster.apply(&NAMESPACE, "shipped-chart", json!({}));
    let values = json!({"suspend": true, "config": {"configType": "Inline", "inline": {"size": "large"}}});
    extensions::apply_chart(
        cluster,
        "shipped-chart",
        json!({"repository": repository, "name": "shipped-chart"}),
        values,
    );

    wait_first_versions(cluster);
    let config = json!({"envFrom": [{"secretRef": {"name": "login", "optional": true}}]});
    let held = json!({"installPlanApproval": "Manual", "upgrades": {"minimumAge": "72h"}, "config": config});
    cluster.patch(&SUBSCRIPTION, "shipped/shipped", json!({"spec": held}));

    cluster.registry.publish("shipped", &all);
    wait_offered(cluster, "shipped", "2.0.0");
    extensions::publish(cluster, "shipped-ext", &all_of_extension);
    cluster.registry.push_chart("shipped", &chart("2.0.0"));
}

const CHART_TEMPLATE: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: sizes}, data: {size: '{{ .Values.size }}'}}";

fn wait_first_versions(cluster: &ControlPlane) {
    for csv in ["shipped/shipped.v1.0.0", "shipped/shipped-lib.v1.0.0"] {
        cluster.wait_succeeded(csv);
    }
    for name in EXTENSIONS {
        cluster.wait(&CLUSTER_EXTENSION, name, "/status/install/bundle/version", "1.0.0");
    }
}

fn remove(cluster: &ControlPlane) {
    for name in EXTENSIONS {
        extensions::uninstall(cluster, name);
    }
    cluster.delete(&CLUSTER_CATALOG, "shipped-ext");
    cluster.olm_ok("uninstall shipped -n shipped -y");
    cluster.olm_ok("uninstall shipped-lib -n shipped -y");
}

#[test]
fn one_apply_gives_another_cluster_the_same_versions_and_settings() {
    let staging = shared_cluster();
    install_staging(staging);

    let (code, exported, notes) = staging.olm(&format!("export {PACKAGES}"));
    assert_eq!(code, 0, "{notes}");
    assert!(notes.contains("Secret shipped/login") && notes.contains("Automatic approval"), "{notes}");
    for private in ["hunter2", "aHVudGVyMg", "uid", "resourceVersion", "status", "generated-by"] {
        assert!(!exported.contains(private), "{private} is in\n{exported}");
    }

    let production = spare_cluster();
    let registry = format!("--insecure-registries={}", staging.registry.host);
    let _daemon = production.daemon(&["--advertise-address=127.0.0.1", &registry]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &exported).unwrap();
    kubectl(&production, &format!("apply -f {}", file.path().display())).unwrap();

    wait_first_versions(&production);
    production.wait_condition(&SUBSCRIPTION, "shipped/shipped", "UpgradeHeld", "2.0.0");
    assert_eq!(production.list(&SUBSCRIPTION, "shipped", "").len(), 2);
    assert_eq!(production.get(&SUBSCRIPTION, "shipped/shipped").text("/spec/upgrades/minimumAge"), "72h");
    assert_eq!(production.get(&CLUSTER_EXTENSION, "shipped-ext").text("/spec/approval"), "Manual");
    assert_eq!(production.get(&CONFIG_MAP, "shipped-chart/sizes").text("/data/size"), "large");
    assert_eq!(production.get(&NAMESPACE, "shipped").text("/metadata/labels/team"), "data");

    production.wait_packages();
    assert_eq!(production.olm_ok(&format!("export {PACKAGES}")), exported);
    remove(&production);
}

#[test]
fn what_cannot_be_exported_is_named() {
    let cluster = shared_cluster();
    let [sample] = versions("by-hand");
    cluster.namespace("by-hand", &["by-hand"]);
    cluster.apply(&CSV, "by-hand/by-hand.v1.0.0", sample.csv);
    cluster.subscribe("by-hand", "absent", json!({}));

    let (_, _, notes) = cluster.olm("export -n by-hand");
    assert!(notes.contains("it came from no catalog") && notes.contains("no version of it is installed"), "{notes}");

    let (code, list) = olm_json(cluster, "export -n by-hand");
    assert_eq!((code, &list["items"]), (0, &json!([])));
}
