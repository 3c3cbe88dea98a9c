//! `check --kube-version` finds the operators that a newer Kubernetes would break.

use olm_api::{Json, kind::*};
use olm_test::{ControlPlane, chart::TestChart, sample::Sample};
use serde_json::{Value, json};

use super::olm_json;
use crate::cluster_packages::one_namespace::{flag_for, kubeconfig_with_role};
use crate::support::bundles::versions;
use crate::support::clusters::shared_cluster;
use crate::support::{extensions, subscriptions};

const NOT_READY: i32 = 5;

/// The first version ships a removed API, the second declares a maximum, and the last two are fit.
fn aging(package: &str) -> [Sample; 4] {
    let [first, mut second, third, fourth] = versions(package);
    second.csv["metadata"]["annotations"] = json!({"operatorhub.io/ui-metadata-max-k8s-version": "1.34"});

    let budget = json!({"spec": {"minAvailable": 1}});
    [first.shipping("policy/v1beta1", "PodDisruptionBudget", package, budget), second, third, fourth]
}

#[track_caller]
fn only_report(cluster: &ControlPlane, words: &str, expected_code: i32) -> Value {
    let (code, reports) = olm_json(cluster, &format!("check {words}"));

    assert_eq!((code, reports.list("").len()), (expected_code, 1), "{reports}");
    reports[0].clone()
}

#[test]
fn an_unfit_bundle_is_named_with_its_fault_and_the_nearest_fit_version() {
    let cluster = shared_cluster();
    let pin = json!({"version": "1.0.0"});

    extensions::publish(cluster, "aging-ext", &aging("aging-ext").each_ref());
    extensions::apply(cluster, "aging-ext", pin.clone(), json!({}));
    subscriptions::offer(cluster, "aging", &aging("aging").each_ref());
    cluster.subscribe("aging", "aging", pin);
    cluster.wait_condition(&SUBSCRIPTION, "aging/aging", "Ready", "");
    extensions::wait_installed(cluster, "aging-ext", "1.0.0");

    // A tenant may not read revision records, so its answer comes from the catalog.
    let as_tenant = format!("aging -n aging {}", flag_for(&kubeconfig_with_role(cluster, "aging", "admin")));

    for operator in ["aging", "aging-ext", &as_tenant] {
        let report = only_report(cluster, &format!("{operator} --kube-version 1.35"), NOT_READY);

        assert_eq!(report["faults"], json!(["it ships PodDisruptionBudget in policy/v1beta1, which 1.25 removes"]));
        assert_eq!(report["nearestFit"]["version"], "3.0.0", "{report}");
        assert_eq!(only_report(cluster, &format!("{operator} --kube-version 1.24"), 0)["verdict"], "Fit");
    }

    let (_, table, _) = cluster.olm("check aging --kube-version v1.34.1");
    assert!(table.contains("Unfit     2.0.0") && table.contains("policy/v1beta1"), "{table}");
}

#[test]
fn an_operator_whose_bundle_cannot_be_read_is_not_called_fit() {
    let cluster = shared_cluster();
    let [sample] = versions("unsourced");
    cluster.namespace("unsourced", &["unsourced"]);
    cluster.apply(&CSV, "unsourced/unsourced.v1.0.0", sample.csv);

    assert_eq!(only_report(cluster, "-n unsourced --kube-version 1.35", NOT_READY)["verdict"], "Unknown");
}

#[test]
fn a_chart_is_judged_by_its_kube_version() {
    let cluster = shared_cluster();
    let mut repository = String::new();

    for (version, range) in [("1.0.0", "<1.90.0-0"), ("1.1.0", "<1.90.0-0"), ("1.2.0", ">=1.20.0-0"), ("1.3.0", "*")] {
        let metadata = json!({"apiVersion": "v2", "name": "aging-chart", "version": version, "kubeVersion": range});
        let chart = TestChart::new("aging-chart", version)
            .with("Chart.yaml", metadata.to_string())
            .with("templates/map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}");
        repository = cluster.registry.push_chart("aging", &chart);
    }

    cluster.apply(&NAMESPACE, "aging-chart", json!({}));
    let source = json!({"repository": repository, "name": "aging-chart", "version": "1.0.0"});
    extensions::apply_chart(cluster, "aging-chart", source, json!({}));
    extensions::wait_installed(cluster, "aging-chart", "1.0.0");

    let report = only_report(cluster, "aging-chart --kube-version 1.90", NOT_READY);
    assert_eq!(report["faults"], json!(["its kubeVersion is <1.90.0-0"]));
    assert_eq!(report["nearestFit"]["version"], "1.2.0", "{report}");
    assert_eq!(only_report(cluster, "aging-chart --kube-version 1.89", 0)["verdict"], "Fit");
}
