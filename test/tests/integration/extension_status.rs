//! What a ClusterExtension reports, and how it is approved and rolled back.

mod gitops;
mod placement;

use olm_api::{Json, Key, kind::*, labels};
use olm_test::{ControlPlane, eventually};
use serde_json::{Value, json};

use crate::support::bundles::{unpullable, versions, widget_schema, with_cluster_rules};
use crate::support::clusters::{shared_cluster, shared_daemon};
use crate::support::extensions::{self, apply_catalog, publish, serve};
use crate::support::objects::{current_conditions, image_of};

/// Waits until `Ready`, `Reconciling` or `Stalled` is true with this reason, and returns the extension.
#[track_caller]
fn wait_state(cluster: &ControlPlane, name: &str, state: &str, reason: &str) -> Value {
    let is_awaited = |condition: &Value| {
        condition["type"] == state && condition["status"] == "True" && condition["reason"] == reason
    };

    cluster.wait_until(&CLUSTER_EXTENSION, name, |extension| current_conditions(extension).any(is_awaited))
}

#[track_caller]
fn ready_message(extension: &Value) -> &str {
    current_conditions(extension).find(|condition| condition["type"] == "Ready").unwrap().text("/message")
}

/// Each entry of the history as `VERSION OUTCOME`.
fn history(extension: &Value) -> Vec<String> {
    let show = |entry: &Value| format!("{} {}", entry.text("/bundle/version"), entry.text("/outcome"));

    extension.list("/status/history").iter().map(show).collect()
}

#[track_caller]
fn wait_metric(cluster: &ControlPlane, series: &str) {
    let token = cluster.token(&Key::new("olm", "olm-controller-manager"));

    eventually(|| {
        let (_, metrics) = shared_daemon().get("/metrics", Some(&token));
        if metrics.contains(series) { Ok(()) } else { Err(format!("no {series}")) }
    });
}

#[test]
fn under_manual_approval_only_a_bundle_that_is_named_is_installed() {
    let cluster = shared_cluster();
    let [first, second, third] = versions("xmanual");
    let second = with_cluster_rules(second, json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]));
    let approve =
        |bundle: &str| cluster.patch(&CLUSTER_EXTENSION, "xmanual", json!({"spec": {"approvedCSVs": [bundle]}}));
    publish(cluster, "xmanual", &[&first, &second, &third]);

    extensions::apply(cluster, "xmanual", json!({}), json!({"approval": "Manual"}));
    let extension = wait_state(cluster, "xmanual", "Stalled", "RequiresApproval");
    assert_eq!(extension.text("/status/waiting/bundle/name"), "xmanual.v3.0.0");
    assert!(ready_message(&extension).contains("add it to spec.approvedCSVs"));
    assert!(cluster.get(&CRD, "widgets.xmanual.example.com").is_null());

    // Git may hold the approval of a version that is no longer the newest.
    approve("xmanual.v1.0.0");
    let extension = wait_state(cluster, "xmanual", "Ready", "UpgradeAwaitsApproval");
    assert_eq!(image_of(cluster, "xmanual/xmanual"), "example.com/xmanual:1.0.0");
    assert_eq!(extension.text("/status/waiting/bundle/name"), "xmanual.v2.0.0");
    assert_eq!(extension.text("/status/available/version"), "3.0.0");
    assert!(extension["status"]["install"]["rollingOut"].is_null());
    assert!(extension.text("/status/waiting/summary/0/text").contains("secrets"), "{extension}");
    cluster.wait_event("default", "UpgradeAwaitsApproval", "xmanual.v2.0.0 awaits approval");
    wait_metric(cluster, r#"clusterextension_waiting{name="xmanual",version="2.0.0",reason="RequiresApproval"} 1"#);

    // The approval of a later step does not cover this one.
    approve("xmanual.v3.0.0");
    let extension = wait_state(cluster, "xmanual", "Ready", "UpgradeAwaitsApproval");
    assert_eq!(extension.text("/status/install/bundle/version"), "1.0.0");

    approve("xmanual.v2.0.0");
    cluster.wait(&CLUSTER_EXTENSION, "xmanual", "/status/waiting/bundle/name", "xmanual.v3.0.0");

    // Automatic releases what waits, and the pin still holds it.
    extensions::apply(cluster, "xmanual", json!({"version": "2.x"}), json!({}));
    let extension = wait_state(cluster, "xmanual", "Ready", "Installed");
    assert_eq!(extension.text("/status/waiting/reason"), "Pinned");

    extensions::apply(cluster, "xmanual", json!({}), json!({}));
    let extension = wait_state(cluster, "xmanual", "Ready", "Installed");
    assert_eq!(history(&extension), ["3.0.0 Installed", "2.0.0 Superseded", "1.0.0 Superseded"]);
    assert_eq!(extension.text("/status/history/0/catalog"), "xmanual");
    assert!(extension["status"]["waiting"].is_null() && extension["status"]["available"].is_null());
}

#[test]
fn a_broken_upgrade_shows_its_cause_and_is_rolled_back_until_it_is_retried_or_mended() {
    let cluster = shared_cluster();
    let [first, second, third] = versions("xtrial");
    let second = unpullable(second);
    let with_deadline = |deadline: &str| {
        let spec = json!({"onFailure": "Rollback", "rollback": {"stabilityPeriod": "1s", "deadline": deadline}});
        extensions::apply(cluster, "xtrial", json!({}), spec);
    };
    publish(cluster, "xtrial", &[&first]);
    with_deadline("1h");
    wait_state(cluster, "xtrial", "Ready", "Installed");

    publish(cluster, "xtrial", &[&first, &second]);
    let extension = wait_state(cluster, "xtrial", "Reconciling", "OperatorUnhealthy");
    assert_eq!(extension.text("/status/cause/reason"), "ImageNotPulled");
    assert_eq!(extension.text("/status/trialCSV"), "xtrial.v2.0.0");
    cluster.wait_event("default", "OperatorUnhealthy", "xtrial.v2.0.0 is not ready");
    let series =
        r#"clusterextension_ready{name="xtrial",package="xtrial",version="1.0.0",reason="OperatorUnhealthy"} 0"#;
    wait_metric(cluster, series);

    with_deadline("2s");
    wait_state(cluster, "xtrial", "Stalled", "RolledBack");
    let extension = cluster.wait(&CLUSTER_EXTENSION, "xtrial", "/status/waiting/reason", "VersionRejected");
    let message = ready_message(&extension);
    assert!(message.contains("ImagePullBackOff") && message.contains(labels::RETRY), "{message}");
    assert_eq!(extension["status"]["rejectedCSVs"], json!(["xtrial.v2.0.0"]));
    assert!(extension["status"]["available"].is_null());
    assert_eq!(history(&extension), ["1.0.0 Installed", "2.0.0 RolledBack", "1.0.0 Superseded"]);
    assert_eq!(image_of(cluster, "xtrial/xtrial"), "example.com/xtrial:1.0.0");

    with_deadline("1h");
    cluster.patch(&CLUSTER_EXTENSION, "xtrial", json!({"metadata": {"annotations": {labels::RETRY: "1"}}}));
    let extension = cluster.wait(&CLUSTER_EXTENSION, "xtrial", "/status/trialCSV", "xtrial.v2.0.0");
    assert!(extension["status"]["rejectedCSVs"].is_null());

    with_deadline("2s");
    wait_state(cluster, "xtrial", "Stalled", "RolledBack");

    // A version that follows the rejected one is taken, and once it is stable the rejection is forgotten.
    with_deadline("1h");
    publish(cluster, "xtrial", &[&first, &second, &third]);
    let extension = wait_state(cluster, "xtrial", "Ready", "Installed");
    assert_eq!(extension.text("/status/install/bundle/version"), "3.0.0");
    assert!(extension["status"]["rejectedCSVs"].is_null() && extension["status"]["trialCSV"].is_null());
}

#[test]
fn an_upgrade_that_a_crd_check_holds_keeps_its_status_and_a_refused_rollback_stays_ready() {
    let cluster = shared_cluster();
    let [first, mut second] = versions("xsteady");
    widget_schema(&mut second)["required"] = json!(["size"]);
    publish(cluster, "xsteady", &[&first]);

    extensions::apply(cluster, "xsteady", json!({}), json!({}));
    wait_state(cluster, "xsteady", "Ready", "Installed");
    extensions::apply(cluster, "xsteady", json!({}), json!({"rejectedCSVs": ["xsteady.v1.0.0"]}));
    wait_state(cluster, "xsteady", "Ready", "RollbackRefused");
    extensions::apply(cluster, "xsteady", json!({}), json!({}));

    publish(cluster, "xsteady", &[&first, &second]);
    let held = wait_state(cluster, "xsteady", "Stalled", "UnsafeCRDChange");
    assert!(ready_message(&held).contains("spec.install.preflight.crdUpgradeSafety.enforcement"));

    // The daemon does not look again by itself. Edits wake it until the bundle's tag has expired and is pulled anew.
    let pulls = || cluster.registry.requests("xsteady/manifests/v2.0.0").len();
    let pulls_before = pulls();
    let mut edits = 0;
    eventually(|| {
        edits += 1;
        cluster.patch(&CLUSTER_EXTENSION, "xsteady", json!({"metadata": {"labels": {"edit": edits.to_string()}}}));

        assert_eq!(cluster.get(&CLUSTER_EXTENSION, "xsteady")["status"], held["status"]);
        if pulls() > pulls_before { Ok(()) } else { Err("the bundle has not been pulled again".into()) }
    });

    // A change to the CRD itself is noticed.
    let mended = json!({"spec": {"versions": second.objects[0]["spec"]["versions"]}});
    cluster.patch(&CRD, "widgets.xsteady.example.com", mended);
    extensions::wait_installed(cluster, "xsteady", "2.0.0");
}

#[test]
fn an_unreadable_catalog_holds_only_the_choices_that_it_could_change() {
    let cluster = shared_cluster();
    let [first, second] = versions("xunread");

    // The priorities are below those of other tests' catalogs, so that these hold up nothing of theirs.
    let rank = |catalog: &str, priority: i32| {
        let patch = json!({"metadata": {"labels": {"test": "xunread"}}, "spec": {"priority": priority}});
        cluster.patch(&CLUSTER_CATALOG, catalog, patch);
    };
    publish(cluster, "xunread", &[&first]);
    rank("xunread", -10);
    let image = cluster.registry.publish("xunread-broken", &[&first]);
    apply_catalog(cluster, "xunread-broken", &image.replace(":latest", ":missing"));
    rank("xunread-broken", -5);

    let selector = json!({"matchLabels": {"test": "xunread", "olm.operatorframework.io/metadata.name": null}});
    extensions::apply(cluster, "xunread", json!({"selector": selector}), json!({}));
    let extension = wait_state(cluster, "xunread", "Reconciling", "CatalogUnavailable");
    assert!(ready_message(&extension).contains(r#"catalog "xunread-broken" is not being served"#), "{extension}");
    wait_metric(cluster, r#"clustercatalog_ready{namespace="",name="xunread-broken"} 0"#);

    rank("xunread-broken", -10);
    let extension = wait_state(cluster, "xunread", "Ready", "Installed");
    assert_eq!(extension.text("/status/install/catalog"), "xunread");

    // Its own catalog loses the package to a fault, and it does not turn to a lower one that has an upgrade.
    let bundles = cluster.registry.push_bundles("xunread-low", &[first.files(), second.files()]);
    serve(cluster, "xunread-low", &bundles);
    rank("xunread-low", -20);
    cluster.delete(&CLUSTER_CATALOG, "xunread-broken");

    let [bystander] = versions("xbystander");
    let mut faulty = cluster.registry.push_bundles("xunread", &[first.files(), second.files(), bystander.files()]);
    faulty.retain(|document| document["name"] != second.name());
    serve(cluster, "xunread", &faulty);
    let extension = wait_state(cluster, "xunread", "Ready", "CatalogUnavailable");
    assert_eq!(extension.text("/status/install/bundle/version"), "1.0.0");

    // Deleting that catalog is an admin's own choice.
    cluster.delete(&CLUSTER_CATALOG, "xunread");
    extensions::wait_installed(cluster, "xunread", "2.0.0");
    cluster.wait(&CLUSTER_EXTENSION, "xunread", "/status/install/catalog", "xunread-low");
}
