//! The OLMConfig's freeze and defaults, and the ways in which a tenant might try to get past the freeze.

use olm_api::{Json, kind, labels};
use olm_test::{ControlPlane, chart::TestChart, sample::Sample};
use serde_json::{Value, json};

use super::operator::{APIS, Api, Operator, condition, daily_window, for_each, seconds_now};
use crate::support::{bundles::versions, clusters::spare_cluster, extensions, objects::role_ref};

fn configure(cluster: &ControlPlane, spec: Value) {
    cluster.patch(&kind::OLM_CONFIG, "cluster", json!({"spec": spec}));
}

/// Approves a plan, and forges all that says that it has begun, or is a rollback.
fn force_plan(operator: &Operator) {
    let cluster = operator.cluster;

    operator.approve("2.0.0");
    operator.wait_until(|subscription| condition(subscription, "Ready")["reason"] == "UpgradeHeld");

    let plan = operator.plan();
    assert_eq!(cluster.get(&kind::INSTALL_PLAN, &plan).text("/status/phase"), "RequiresApproval");

    let mut forged = cluster.get(&kind::INSTALL_PLAN, &plan);
    cluster.delete(&kind::SUBSCRIPTION, &operator.key());

    let forged_name = format!("{}/forged", operator.name);
    let metadata = json!({"annotations": {labels::ROLLS_BACK: format!("{}.v1.0.0", operator.name)}});

    cluster.apply(&kind::INSTALL_PLAN, &forged_name, json!({"metadata": metadata, "spec": forged["spec"]}));
    forged["status"]["phase"] = "Installing".into();
    forged["status"]["startTime"] = "2001-01-01T00:00:00Z".into();
    cluster.patch_status(&kind::INSTALL_PLAN, &forged_name, forged["status"].take());

    cluster.wait_until(&kind::INSTALL_PLAN, &forged_name, |plan| plan.text("/status/message").contains("is held"));
    assert!(cluster.get(&kind::CSV, &format!("{0}/{0}.v2.0.0", operator.name)).is_null());
    cluster.delete(&kind::INSTALL_PLAN, &forged_name);
    cluster.delete(&kind::INSTALL_PLAN, &plan);
}

/// Publishes a version of a chart, and returns its repository. After the first, the chart has a RoleBinding.
fn publish_chart(cluster: &ControlPlane, version: &str) -> String {
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {word: '{{ .Values.word }}'}}";
    let mut chart = TestChart::new("hchartv1", version).with("templates/map.yaml", map);

    if version != "1.0.0" {
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": {"name": "viewer"},
            "roleRef": role_ref("ClusterRole", "view"),
            "subjects": [{"kind": "ServiceAccount", "name": "default"}],
        });
        chart = chart.with("templates/binding.yaml", binding.to_string());
    }
    cluster.registry.push_chart("hcharts", &chart)
}

fn hold_chart(chart: &Operator) {
    let cluster = chart.cluster;
    let with_word = |word: &str| json!({"config": {"configType": "Inline", "inline": {"word": word}}});

    cluster.apply(&kind::NAMESPACE, &chart.name, json!({}));
    let [repository, ..] = ["1.0.0", "2.0.0", "3.0.0"].map(|version| publish_chart(cluster, version));
    let source = json!({"repository": repository, "name": chart.name, "version": "1.0.0"});
    extensions::apply_chart(cluster, &chart.name, source, with_word("before"));
    chart.wait_running("1.0.0");

    chart.set(json!({"source": {"chart": {"version": ">=1"}}, "upgrades": {"minimumAge": "1h"}}));
    chart.wait_sightings(2);
    chart.backdate(&[&Sample::new(&chart.name, "2.0.0")]);
    chart.wait_held("2.0.0", "Suspended");

    chart.set(with_word("after"));
    cluster.wait(&kind::CONFIG_MAP, "hchartv1/values", "/data/word", "after");
    chart.wait_running("1.0.0");
}

#[test]
fn a_tenant_can_replace_the_clusters_defaults_but_cannot_lift_its_freeze() {
    let cluster = spare_cluster();
    let path_to_helm = format!("PATH={}", std::env::var("PATH").unwrap());
    let flags = ["--leader-elect=false", "--feature-gates=HelmChartSupport=true", &path_to_helm];
    let start = seconds_now() / 60 * 60;
    let operators = APIS.map(|api| Operator::new(&cluster, api, "hfreeze"));
    let chart = Operator::new(&cluster, Api::Extension, "hchart");

    let daemon = cluster.daemon(&flags);
    cluster.apply(&kind::OLM_CONFIG, "cluster", json!({}));
    configure(&cluster, json!({"suspend": true, "upgrades": {"holdNewRights": true}}));

    // A first install is not frozen.
    for_each(&operators, |operator| {
        let [first, second] = versions(&operator.name);

        operator
            .install(&first, json!({"suspend": false, "upgrades": {"windows": [daily_window("Allow", start, 3600)]}}));
        operator.annotate(labels::UPGRADE_NOW, "2.0.0");
        operator.make_manual();
        operator.offer(&[&first, &second]);
        assert_eq!(operator.wait_held("2.0.0", "Suspended")["by"], "ClusterFreeze");

        if operator.api == Api::Extension {
            operator.approve("2.0.0");
            return hold_chart(&chart);
        }
        force_plan(operator);
        cluster.subscribe(&operator.name, &operator.name, json!({}));
        operator.wait_held("2.0.0", "Suspended");
        operator.annotate(labels::UPGRADE_NOW, "2.0.0");
    });

    drop(daemon);
    configure(&cluster, json!({"suspend": null, "upgrades": {"windows": [daily_window("Deny", start, 3600)]}}));
    let _daemon = cluster.daemon(&flags);
    for operator in &operators {
        assert_eq!(operator.wait_held("2.0.0", "DenyWindow")["by"], "ClusterFreeze");
        operator.wait_running("1.0.0");
    }

    // An Allow window is only a default. The upgrades that gain nothing need no approval.
    configure(&cluster, json!({"upgrades": {"windows": [daily_window("Allow", start + 3600, 60)]}}));
    for operator in &operators {
        operator.wait_running("2.0.0");
    }
    assert_eq!(chart.wait_held("2.0.0", "OutsideAllowWindow")["by"], "ClusterDefault");

    configure(&cluster, json!({"upgrades": {"windows": null}}));
    chart.wait_held("2.0.0", "NewRights");
    assert!(chart.wait_summary().contains("the rights of ClusterRole view"));
    chart.approve("2.0.0");
    chart.wait_held("3.0.0", "MinimumAge");
    chart.wait_running("2.0.0");

    configure(&cluster, json!({"upgrades": null}));
    for operator in operators.iter().chain([&chart]) {
        operator.remove();
    }
}
