//! What `install` and `upgrade` show before they write, what they refuse, and when they are done.

mod extensions;
mod other_namespaces;
mod refusals;

use olm_api::{Json, kind::*};
use olm_test::{ControlPlane, sample::Sample};
use serde_json::{Value, json};

use crate::support::bundles::{unpullable, versions, widget_schema, with_cluster_rules, with_config_map};
use crate::support::clusters::shared_cluster;
use crate::support::subscriptions::{manual_approval, offer};

/// Waits until the client can find what a namespace's catalog has.
fn wait_listed(cluster: &ControlPlane, namespace: &str) {
    cluster.wait_condition(&CATALOG_SOURCE, &format!("{namespace}/catalog"), "Ready", "");
    cluster.wait_packages();
}

/// Gives a namespace a catalog, and no OperatorGroup.
fn offer_without_group(cluster: &ControlPlane, namespace: &str, samples: &[&Sample]) {
    cluster.apply(&NAMESPACE, namespace, json!({}));
    cluster.catalog(namespace, &cluster.registry.publish(namespace, samples));
    wait_listed(cluster, namespace);
}

fn needing_package(sample: Sample, package: &str, range: &str) -> Sample {
    sample.needing("olm.package", json!({"packageName": package, "version": range}))
}

/// Runs a command that must end with this exit code, and show each of these texts. Returns all that it showed.
#[track_caller]
pub fn shows(cluster: &ControlPlane, command: &str, code: i32, texts: &[&str]) -> String {
    let (actual_code, output, errors) = cluster.olm(command);
    let shown = output + &errors;

    // The width of a column depends on its other rows.
    let words = shown.split_whitespace().collect::<Vec<_>>().join(" ");

    assert_eq!(actual_code, code, "kubectl olm {command}:\n{shown}");
    for text in texts {
        assert!(words.contains(text), "kubectl olm {command} does not show {text:?}:\n{shown}");
    }
    words
}

#[test]
fn a_preview_is_short_marks_dangerous_rights_and_has_the_rest_behind_wide() {
    let cluster = shared_cluster();
    let [sample] = versions("showy");
    let rules = json!([
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]},
    ]);
    let sample = with_config_map(with_cluster_rules(sample, rules), "settings", json!({}))
        .shipping("monitoring.coreos.com/v1", "PodMonitor", "metrics", json!({}))
        .with(json!({"relatedImages": [{"name": "operand", "image": "example.com/operand:7"}]}));
    offer(cluster, "showy", &[&sample]);
    wait_listed(cluster, "showy");

    let summary = [
        "Brings 1 new CRD, 1 Deployment, 2 other objects, 3 RBAC rules, 1 image and 1 related image.",
        "Dangerous rights in all namespaces: ! read Secrets",
        "-o wide lists every",
    ];
    let short = shows(cluster, "install showy -n showy --dry-run", 0, &summary);
    assert!(!short.contains("nodes"), "{short}");

    let details = [
        "! list on secrets (core) [Secrets] get on nodes (core)",
        "adds widgets.showy.example.com (v1)",
        "adds ConfigMap settings",
        "leaves out PodMonitor metrics",
        "adds Deployment showy",
        "Related images: example.com/operand:7",
    ];
    shows(cluster, "install showy -n showy --dry-run -o wide", 0, &details);
    assert!(cluster.list(&SUBSCRIPTION, "showy", "").is_empty());

    // Progress in a pipe is plain lines, and has no alarm for a CRD that is not established yet.
    let progress = shows(cluster, "install showy -n showy -y", 0, &["showy 1.0.0 Ready", "Done: showy 1.0.0 in showy"]);
    for alarm in ["\u{1b}", "Established", "Failing", "Warning"] {
        assert!(!progress.contains(alarm), "{progress}");
    }
}

#[test]
fn a_preview_shows_a_neighbours_upgrade_and_what_it_does_to_a_crd() {
    let cluster = shared_cluster();
    let [newcomer] = versions("newcomer");
    let [first, mut second] = versions("resident");
    widget_schema(&mut second)["properties"] = json!({"colour": {"type": "string"}});

    offer(cluster, "resident", &[&first, &newcomer]);
    cluster.subscribe("resident", "resident", json!({}));
    cluster.wait_succeeded("resident/resident.v1.0.0");
    cluster.patch(&SUBSCRIPTION, "resident/resident", json!({"spec": manual_approval()}));
    cluster.registry.publish("resident", &[&first, &second, &newcomer]);
    cluster.wait_condition(&SUBSCRIPTION, "resident/resident", "Ready", "awaits approval");
    wait_listed(cluster, "resident");

    let crd = "! updates widgets.resident.example.com, which gains spec.colour in v1; loses spec.size in v1";
    shows(cluster, "upgrade resident -n resident --dry-run", 0, &["resident 1.0.0 -> 2.0.0", "1 changed CRD", crd]);

    let expected = [
        "resident 1.0.0 -> 2.0.0 stable catalog (neighbour)",
        "going ahead also approves resident.v2.0.0 for Subscription resident",
        crd,
    ];
    shows(cluster, "install newcomer -n resident -y", 0, &expected);
    cluster.wait_succeeded("resident/resident.v2.0.0");
}

#[test]
fn an_upgrade_of_several_steps_shows_where_it_ends_and_a_pin_that_leads_nowhere_is_refused() {
    let cluster = shared_cluster();
    let [first, second, third] = versions("stairs");
    offer(cluster, "stairs", &[&first, &second, &third]);
    wait_listed(cluster, "stairs");
    cluster.olm_ok("install stairs -n stairs --version 1.0.0 -y");

    shows(cluster, "upgrade stairs --version 0.5.0 -y", 1, &["is below the installed 1.0.0", "Hint:"]);
    shows(cluster, "upgrade stairs --version 7.0.0 -y", 1, &["leads from 1.0.0 to version 7.0.0", "Hint:"]);
    shows(cluster, "upgrade stairs --version 3.0.0 -o yaml", 0, &["kind: Subscription", r#"version: "3.0.0""#]);
    assert_eq!(cluster.get(&SUBSCRIPTION, "stairs/stairs")["spec"]["version"], "1.0.0");

    let expected = ["stairs 1.0.0 -> 3.0.0", "only the first, to 2.0.0, is checked", "Done: stairs 3.0.0"];
    shows(cluster, "upgrade stairs --version 3.0.0 -y", 0, &expected);
}

#[test]
fn an_install_fails_over_a_dependency_that_does_not_start() {
    let cluster = shared_cluster();
    let [roof] = versions("roof");
    let [pillar] = versions("pillar");
    offer(cluster, "roof", &[&needing_package(roof, "pillar", ">=1.0.0"), &unpullable(pillar)]);
    wait_listed(cluster, "roof");

    let expected = ["roof's dependency pillar 1.0.0 in roof is failing", "ImagePullBackOff"];
    let shown = shows(cluster, "install roof -n roof -y", 5, &expected);

    assert!(!shown.contains("Done"), "{shown}");
}

#[test]
fn the_printed_manifests_are_the_same_whatever_the_cluster_holds() {
    let cluster = shared_cluster();
    let [sample] = versions("printed");
    offer_without_group(cluster, "printed", &[&sample]);
    let command = "install printed -n printed --watch printed";

    let before = cluster.olm_ok(&format!("{command} -o yaml"));
    cluster.olm_ok(&format!("{command} -y"));
    let (code, after, errors) = cluster.olm(&format!("{command} -o yaml"));

    assert_eq!((code, errors.as_str()), (0, ""));
    assert_eq!(after, before);

    let manifests: Vec<Value> = olm_catalog::document::all("", after.as_bytes()).unwrap();
    let kinds: Vec<&str> = manifests.iter().map(|manifest| manifest.text("/kind")).collect();
    assert_eq!(kinds, ["Namespace", "OperatorGroup", "Subscription"]);
}
