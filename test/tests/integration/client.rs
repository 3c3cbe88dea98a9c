//! `kubectl olm`, for admins.

use olm_api::{Json, json, kind::*};
use olm_test::{ControlPlane, catalog::write_tree, sample::Sample};
use serde_json::json;

use crate::support::bundles::{versions, with_cluster_rules, with_config_map};
use crate::support::clusters::{client_errors, shared_cluster};
use crate::support::objects::{NOT_COPIED, image_of, widget_kind};
use crate::support::subscriptions::offer;
use crate::support::waits::wait_until;

/// Offers bundles, and waits until the client can find them.
fn offer_to_client(cluster: &ControlPlane, namespace: &str, samples: &[&Sample]) {
    offer(cluster, namespace, samples);
    cluster.wait_condition(&CATALOG_SOURCE, &format!("{namespace}/catalog"), "Ready", "");
    cluster.wait_packages();
}

/// Whether a line reports a step of an install. Which of them a command happens to see depends on timing.
fn is_progress(line: &str) -> bool {
    let states = ["Resolving", "Awaiting approval", "Installing", "Upgrading", "Ready"];
    let names_an_operator = line.starts_with("  desk") || line.starts_with("  lamp");

    names_an_operator && states.iter().any(|state| line.contains(state))
}

/// Hides the generated name of a plan, and makes an escape character visible.
fn stable_word(word: &str) -> String {
    if word.contains("install-") { "desk/PLAN".into() } else { word.replace('\u{1b}', "␛") }
}

/// A transcript without the parts that vary between runs.
fn stable_transcript(transcript: &str) -> String {
    let mut lines = Vec::new();
    for line in transcript.lines().filter(|line| !is_progress(line)) {
        let words: Vec<String> = line.split(' ').map(stable_word).collect();
        lines.push(words.join(" "));
    }
    lines.join("\n")
}

#[test]
fn a_terminal_session_from_search_to_uninstall() {
    let cluster = shared_cluster();
    let [lamp] = versions("lamp");
    let [first, second] = versions("desk").map(|desk| {
        // A catalog must not be able to clear the admin's screen or ring its bell.
        let desk = desk.with(json!({"displayName": "Desk \u{1b}[2J\u{7}Operator"}));
        desk.needing("olm.package", json!({"packageName": "lamp", "version": ">=1.0.0"}))
    });
    let new_rights = json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list"]}]);
    let second = with_cluster_rules(second, new_rights);
    offer_to_client(cluster, "desk", &[&first, &lamp]);

    let mut transcript = String::new();
    let mut run = |command: &str, answer: &str| {
        transcript += &cluster.on_terminal(&format!("{command} -n desk"), answer);
    };

    run("search desk", "");
    run("info dsek", "");
    run("info desk", "");
    run("install desk", "n");
    assert!(cluster.list(&SUBSCRIPTION, "desk", "").is_empty());

    run("install desk --approval Manual", "y");
    cluster.registry.publish("desk", &[&first, &second, &lamp]);
    cluster.wait_condition(&SUBSCRIPTION, "desk/desk", "Ready", "awaits approval");
    cluster.wait_succeeded("desk/lamp.v1.0.0");
    run("list", "");
    run("upgrade desk", "y");

    cluster.apply(&widget_kind(cluster, "desk"), "desk/one", json!({}));
    run("uninstall desk", "y");
    assert!(cluster.list(&CSV, "desk", NOT_COPIED).is_empty());
    assert!(cluster.get(&widget_kind(cluster, "desk"), "desk/one").is_object());

    insta::assert_snapshot!(stable_transcript(&transcript));
}

#[test]
fn previews_write_nothing_and_a_pipe_is_never_asked() {
    let cluster = shared_cluster();
    let [first, second] = versions("shy");
    cluster.apply(&NAMESPACE, "shy", json!({}));
    cluster.catalog("shy", &cluster.registry.publish("shy", &[&first, &second]));
    wait_until("the package is listed", || {
        let (_, output, _) = cluster.olm("provides widgets.shy.example.com -n shy -o name");
        output == "shy\n"
    });

    let preview = cluster.olm_ok("install shy -n shy --dry-run --version 1.x");
    assert!(preview.contains("shy   1.0.0"), "{preview}");

    let yaml = cluster.olm_ok("install shy -n shy --watch shy -o yaml");
    let manifests = olm_catalog::document::all("", yaml.as_bytes()).unwrap();
    let kinds: Vec<_> = manifests.iter().map(|manifest| manifest.text("/kind")).collect();
    assert_eq!(kinds, ["Namespace", "OperatorGroup", "Subscription"]);

    let (code, output, errors) = cluster.olm("install shy -n shy");
    assert_eq!(code, 4, "{errors}");
    assert_eq!(output, "");
    assert!(errors.contains("give --yes"), "{errors}");
    assert!(!errors.contains('\u{1b}'), "{errors}");

    assert!(cluster.list(&OPERATOR_GROUP, "shy", "").is_empty());
    assert!(cluster.list(&SUBSCRIPTION, "shy", "").is_empty());

    // With two catalogs to choose from, a pipe gets an error and a terminal gets a question.
    let catalog = cluster.get(&CATALOG_SOURCE, "shy/catalog");
    cluster.apply(&CATALOG_SOURCE, "shy/second", json!({"spec": catalog["spec"]}));
    cluster.wait_condition(&CATALOG_SOURCE, "shy/second", "Ready", "");

    let errors = client_errors(cluster, "install shy -n shy -y");
    assert!(errors.contains("give --catalog one of: shy/catalog, shy/second"), "{errors}");
    let shown = cluster.on_terminal("info shy -n shy", "2");
    assert!(shown.contains("Catalog:         shy/second"), "{shown}");
}

#[test]
fn a_failed_install_names_the_pull_error() {
    let cluster = shared_cluster();
    let [sample] = versions("unpullable-cli");
    offer_to_client(cluster, "unpullable-cli", &[&sample]);

    let (code, _, errors) = cluster.olm("install unpullable-cli -n unpullable-cli -y");

    assert_eq!(code, 5, "{errors}");
    assert!(errors.contains("ImagePullBackOff"), "{errors}");
    assert!(errors.contains("Hint: check the image"), "{errors}");

    let explanation = cluster.olm_ok("why unpullable-cli");
    assert!(explanation.contains("Cause: container manager of pod unpullable-cli-"), "{explanation}");
    let (code, _, _) = cluster.olm("status -n unpullable-cli");
    assert_eq!(code, 5);
}

#[test]
fn a_folder_and_an_image_install_with_no_catalog_and_a_purge_takes_the_data() {
    let cluster = shared_cluster();
    let [first, second] = versions("loose");

    let small_folder = write_tree(&first.files());
    cluster.olm_ok(&format!("install {} --watch loose -y", small_folder.path().display()));

    // The second version is too large to be stored in the cluster, so it must come as an image.
    let data = json!({"text": "x".repeat(700_000)});
    let second = with_config_map(second, "a", data.clone());
    let second = with_config_map(second, "b", data);
    let large_folder = write_tree(&second.files());
    let errors = client_errors(cluster, &format!("install {} -y", large_folder.path().display()));
    assert!(errors.contains("push it to a registry"), "{errors}");

    let image = cluster.registry.push("loose/bundle:2", &second.files(), json!({}));
    cluster.olm_ok(&format!("install {image} -y"));
    let upgraded = cluster.wait_succeeded("loose/loose.v2.0.0");
    assert_eq!(upgraded["spec"]["replaces"], first.name());
    assert_eq!(cluster.olm_ok("history -n loose -o name").lines().count(), 2);

    cluster.apply(&widget_kind(cluster, "loose"), "loose/one", json!({}));
    cluster.olm_ok("uninstall loose --purge -y");
    assert!(cluster.get(&CRD, "widgets.loose.example.com").is_null());
    assert!(cluster.list(&CSV, "loose", NOT_COPIED).is_empty());
}

#[test]
fn catalogs_are_added_listed_and_removed_and_a_pin_is_raised_and_rolled_back() {
    let cluster = shared_cluster();
    let [first, second] = versions("shelf");
    let subscription = || cluster.get(&SUBSCRIPTION, "shelf/shelf");
    cluster.apply(&NAMESPACE, "shelf", json!({}));

    let image = cluster.registry.publish("shelf", &[&first, &second]);
    cluster.olm_ok(&format!("catalog add own {image} -n shelf"));
    assert_eq!(cluster.olm_ok("catalog list -n shelf -o name"), "own\n");
    cluster.wait_packages();

    cluster.olm_ok("install shelf -n shelf --watch shelf --version 1.0.0 -y");
    assert_eq!(cluster.olm_ok("list --upgradable -n shelf -o name"), "shelf\n");
    assert!(cluster.olm_ok("why shelf").contains("version 2.0.0 is held back by spec.version 1.0.0"));

    cluster.olm_ok("upgrade shelf --version >=1 -y");
    assert_eq!(subscription()["status"]["installedCSV"], second.name());

    cluster.olm_ok("rollback shelf -y");
    assert_eq!(image_of(cluster, "shelf/shelf"), "example.com/shelf:1.0.0");

    cluster.olm_ok("upgrade shelf --retry -y");
    assert_eq!(subscription()["status"]["installedCSV"], second.name());

    cluster
        .olm_ok("set shelf --drift Repair --on-failure Retry --replicas 2 --arg --fast --image-pull-secret login -y");
    let pod = json!({"imagePullSecrets": [{"name": "login"}], "containers": [{"args": ["--fast"]}]});
    let configured = json!({"replicas": 2, "template": {"spec": pod}});
    cluster.wait_until(&DEPLOYMENT, "shelf/shelf", |deployment| json::covers(&deployment["spec"], &configured));

    // An empty value clears a setting, and leaves the others.
    cluster.olm_ok("set shelf --on-failure= --arg= -y");
    let spec = subscription()["spec"].take();
    assert_eq!(spec["drift"], "Repair", "{spec}");
    assert!(spec["onFailure"].is_null(), "{spec}");
    assert!(spec["config"]["args"].is_null(), "{spec}");

    cluster.olm_ok("catalog remove own -n shelf -y");
    assert!(cluster.get(&CATALOG_SOURCE, "shelf/own").is_null());
}
