//! ClusterExtensions that name a chart directly, and charts in catalogs.

mod catalogs;

use olm_api::{Json, json, kind::*, labels};
use olm_test::{ControlPlane, chart::TestChart};
use serde_json::{Value, json};

use crate::support::clusters::shared_cluster;
use crate::support::extensions::{apply_chart, uninstall, wait_installed, wait_progressing};
use crate::support::objects::{add_pull_secret, make_admin};

const CONFIG_MAP_TEMPLATE: &str = "apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  version: {{ .Chart.Version | quote }}
  greeting: {{ .Values.greeting | quote }}
";

/// A chart of one ConfigMap, which is named as the release and shows the version and one value.
fn chart(name: &str, version: &str) -> TestChart {
    TestChart::new(name, version).with("values.yaml", "greeting: hello").with("templates/map.yaml", CONFIG_MAP_TEMPLATE)
}

fn source(repository: &str, name: &str, version: Option<&str>) -> Value {
    let mut source = json!({"repository": repository, "name": name, "version": version});
    json::drop_nulls(&mut source);
    source
}

#[track_caller]
fn wait_ready_reason(cluster: &ControlPlane, name: &str, status: &str, reason: &str) -> String {
    let is_awaited = |condition: &&Value| {
        condition["type"] == "Ready" && condition["status"] == status && condition["reason"] == reason
    };
    let message_of = |extension: &Value| {
        extension.list("/status/conditions").iter().find(is_awaited).map(|ready| ready.text("/message").to_owned())
    };

    message_of(&cluster.wait_until(&CLUSTER_EXTENSION, name, |extension| message_of(extension).is_some())).unwrap()
}

#[test]
fn a_chart_follows_its_range_and_goes_down_only_for_a_pin() {
    let cluster = shared_cluster();
    cluster.apply(&NAMESPACE, "ranged", json!({}));
    let push = |version| cluster.registry.push_chart("ranged", &chart("ranged", version));
    let [repository, ..] = ["v1.0.0", "1.1.0+build", "1.2.0-rc.1", "2.0.0", "3.0.0"].map(push);
    let ask_for = |version, more| apply_chart(cluster, "ranged", source(&repository, "ranged", version), more);

    ask_for(Some("9.x"), json!({}));
    let message = wait_ready_reason(cluster, "ranged", "False", "ResolutionFailed");
    assert!(message.contains("spec.source.chart.version (the newest are 3.0.0, 2.0.0"), "{message}");

    ask_for(Some("1.x"), json!({}));
    wait_installed(cluster, "ranged", "1.1.0+build");
    let status = cluster.get(&CLUSTER_EXTENSION, "ranged")["status"].take();
    assert_eq!(status["available"]["version"], "3.0.0");
    assert_eq!(status["install"]["catalog"], repository);

    ask_for(None, json!({"approval": "Manual"}));
    cluster.wait(&CLUSTER_EXTENSION, "ranged", "/status/waiting/reason", "RequiresApproval");
    ask_for(None, json!({"approval": "Manual", "approvedCSVs": ["ranged.v3.0.0"]}));
    wait_installed(cluster, "ranged", "3.0.0");

    ask_for(Some("v1.0.0"), json!({}));
    wait_installed(cluster, "ranged", "1.0.0");
    assert_eq!(cluster.get(&CONFIG_MAP, "ranged/ranged")["data"]["version"], "v1.0.0");

    // An edit brings a poll forward, but an exact pin that is installed has none.
    let listings = cluster.registry.requests("/ranged/ranged/tags/list").len();
    ask_for(Some("v1.0.0"), json!({"config": {"configType": "Inline", "inline": {"greeting": "hi"}}}));
    cluster.wait(&CONFIG_MAP, "ranged/ranged", "/data/greeting", "hi");
    assert_eq!(cluster.registry.requests("/ranged/ranged/tags/list").len(), listings);

    uninstall(cluster, "ranged");
}

#[test]
fn a_chart_runs_is_repaired_takes_values_and_rolls_back_while_its_repository_is_down() {
    let cluster = shared_cluster();
    cluster.apply(&NAMESPACE, "outage", json!({}));
    let repository = cluster.registry.index_chart("outage", &chart("outage", "1.0.0"));
    let edit = |more| apply_chart(cluster, "outage", source(&repository, "outage", None), more);
    edit(json!({}));
    wait_installed(cluster, "outage", "1.0.0");

    cluster.registry.index_chart("outage", &chart("outage", "2.0.0"));
    cluster.patch(&CLUSTER_EXTENSION, "outage", json!({"metadata": {"annotations": {labels::RETRY: "1"}}}));
    wait_installed(cluster, "outage", "2.0.0");

    cluster.registry.edit("/helm/outage/", |_| false);
    let config = json!({"configType": "Inline", "inline": {"greeting": "hi"}});
    edit(json!({"config": config}));
    cluster.wait(&CONFIG_MAP, "outage/outage", "/data/greeting", "hi");
    let message = wait_ready_reason(cluster, "outage", "True", "RepositoryUnavailable");
    assert!(message.contains("404 Not Found for index.yaml"), "{message}");

    cluster.delete(&CONFIG_MAP, "outage/outage");
    cluster.wait(&CONFIG_MAP, "outage/outage", "/data/version", "2.0.0");

    edit(json!({"config": config, "rejectedCSVs": ["outage.v2.0.0"]}));
    cluster.wait(&CONFIG_MAP, "outage/outage", "/data/version", "1.0.0");

    uninstall(cluster, "outage");
}

#[test]
fn a_login_is_read_with_the_extensions_rights_and_unlocks_nothing_for_another() {
    let cluster = shared_cluster();
    let repository = cluster.registry.index_chart("basic/locked", &chart("locked", "1.0.0"));
    let mut locked = source(&repository, "locked", None);
    locked["secretName"] = "login".into();
    for namespace in ["locked", "locked-out"] {
        cluster.apply(&NAMESPACE, namespace, json!({}));
    }

    cluster.apply(&SERVICE_ACCOUNT, "locked/installer", json!({}));
    cluster.apply(&SECRET, "locked/login", json!({"stringData": {"username": "user", "password": "mistaken"}}));
    apply_chart(cluster, "locked", locked.clone(), json!({"serviceAccount": {"name": "installer"}}));
    wait_progressing(cluster, "locked", "Retrying", r#"locked:installer" cannot get resource "secrets""#);

    make_admin(cluster, "locked", "installer");
    wait_progressing(cluster, "locked", "Retrying", "401 Unauthorized for index.yaml");
    cluster.patch(&SECRET, "locked/login", json!({"stringData": {"password": "secret\n"}}));
    wait_installed(cluster, "locked", "1.0.0");

    apply_chart(cluster, "locked-out", locked, json!({}));
    let message = wait_ready_reason(cluster, "locked-out", "False", "RepositoryUnavailable");
    assert!(message.contains("pull secret locked-out/login is not found"), "{message}");
    assert!(cluster.get(&CONFIG_MAP, "locked-out/locked-out").is_null());

    // With a login of its own, it is a second release of the chart.
    add_pull_secret(cluster, "locked-out/login", &cluster.registry.host);
    wait_installed(cluster, "locked-out", "1.0.0");

    uninstall(cluster, "locked-out");
    uninstall(cluster, "locked");
}

#[test]
fn a_chart_with_no_namespace_gets_one_and_is_no_subject_for_migration() {
    let cluster = shared_cluster();
    let repository = cluster.registry.push_chart("homeless", &chart("homeless", "1.0.0"));

    apply_chart(cluster, "homeless", source(&repository, "homeless", None), json!({"namespace": null}));
    wait_installed(cluster, "homeless", "1.0.0");
    assert_eq!(cluster.get(&CONFIG_MAP, "homeless/homeless")["data"]["greeting"], "hello");

    let (code, _, errors) = cluster.olm("migrate homeless --revert -y");
    assert_ne!(code, 0);
    assert!(errors.contains("is a Helm chart"), "{errors}");

    uninstall(cluster, "homeless");
}
