//! No catalog can stop the daemon. Each test has a daemon of its own, so that a failure costs no other test.

use std::sync::Arc;

use base64::prelude::*;
use olm_api::{Gvk, Json, kind::*};
use olm_catalog::{Builder, Entry, Property, fbc, property};
use olm_test::{ControlPlane, Daemon, block_on, eventually, registry::Files, sample::Sample};
use serde_json::{Value, json};

use crate::support::clusters::spare_cluster;
use crate::support::extensions;
use crate::support::subscriptions::install;

/// A package whose versions have these properties, the oldest first.
fn package(name: &str, versions: Vec<Vec<Property>>) -> Vec<Value> {
    let mut documents = vec![fbc::package(name, "stable")];
    let mut entries: Vec<Entry> = Vec::new();

    for (major, mut properties) in versions.into_iter().enumerate() {
        let replaces = entries.last().map(|entry| entry.name.clone()).unwrap_or_default();
        let entry = Entry { name: format!("{name}.v{major}"), replaces, ..Entry::default() };

        properties.push(Property::package(name, &format!("{major}.0.0")));
        documents.push(fbc::bundle(name, &entry.name, "example.com/never-pulled", &properties, &[]));
        entries.push(entry);
    }

    documents.push(fbc::channel(name, "stable", &entries));
    documents
}

/// Package `name` needs 14 others, each of which must provide a different one of 13 APIs.
fn pigeonholes(name: &str) -> Vec<Value> {
    let hole = |number| Property::gvk(property::GVK, &Gvk::new("example.com", "v1", &format!("Hole{number}")));
    let mut documents = Vec::new();
    let mut needs = Vec::new();

    for pigeon in (0..14).map(|number| format!("pigeon{number}")) {
        documents.extend(package(&pigeon, (0..13).map(|number| vec![hole(number)]).collect()));
        needs.push(Property::new(
            property::PACKAGE_REQUIRED,
            &json!({"packageName": pigeon, "versionRange": ">=0.0.0"}),
        ));
    }

    documents.extend(package(name, vec![needs]));
    documents
}

fn nested_loops(name: &str) -> Vec<Value> {
    let list = format!("[{}]", ["0"; 200].join(","));
    let rule = format!("{list}.exists(a, {list}.exists(b, {list}.exists(c, {list}.exists(d, false))))");

    package(name, vec![vec![Property::new(property::CONSTRAINT, &json!({"cel": {"rule": rule}}))]])
}

/// A YAML document of 25 KB that stands for 50 MB.
fn aliased() -> String {
    format!("---\nschema: notes\nkind: Notes\na: &a {}\nb: [{}]\n", "x".repeat(10_000), "*a,".repeat(5000))
}

/// 16 MB of JSON.
fn small_objects() -> String {
    format!("[{}{{}}]", r#"{"a":1},"#.repeat(2_000_000))
}

/// One of the sizes in the daemon's `/proc/PID/status`.
fn memory_mib(daemon: &Daemon, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", daemon.pid().as_raw_nonzero())).unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    let kib: u64 = size.trim_start_matches(':').trim_end_matches("kB").trim().parse().unwrap();

    kib >> 10
}

/// The daemon is alive, never took much memory, and installs the package `name`.
#[track_caller]
fn assert_unharmed(cluster: &ControlPlane, daemon: &Daemon, name: &str) {
    install(cluster, &[&Sample::new(name, "1.0.0")]);
    assert_eq!(daemon.get("/livez", None).0, 200);

    let peak = memory_mib(daemon, "VmHWM");
    assert!(peak < 768, "the daemon took {peak} MiB");
}

/// What the daemon took for a while, it has given back to the system.
#[track_caller]
fn wait_memory_returned(daemon: &Daemon) {
    eventually(|| match memory_mib(daemon, "RssAnon") {
        ..48 => Ok(()),
        heap => Err(format!("the daemon keeps a heap of {heap} MiB")),
    });
}

#[track_caller]
fn wait_refused(cluster: &ControlPlane, namespace: &str, words: &str) {
    let name = format!("{namespace}/catalog");

    cluster.wait_until(&CATALOG_SOURCE, &name, |source| source.text("/status/message").contains(words));
    cluster.delete(&CATALOG_SOURCE, &name);
}

#[test]
fn namespaces_with_a_hard_search_hold_up_no_other() {
    let cluster = spare_cluster();
    let daemon = cluster.daemon(&["--concurrent-subscription-syncs=2"]);
    let mut documents = pigeonholes("roost");
    documents.extend(cluster.registry.push_bundles("roost", &[Sample::new("neighbour", "1.0.0").files()]));
    let image = cluster.registry.push_catalog("roost", &documents);

    let namespaces = ["roost-a", "roost-b", "roost-c"];
    for namespace in namespaces {
        cluster.namespace(namespace, &[namespace]);
        cluster.catalog(namespace, &image);
        cluster.subscribe(namespace, "roost", json!({}));
    }
    assert_unharmed(&cluster, &daemon, "beside-roost");

    for namespace in &namespaces[1..] {
        cluster.delete(&SUBSCRIPTION, &format!("{namespace}/roost"));
    }
    cluster.subscribe("roost-a", "neighbour", json!({}));
    cluster.wait_condition(&SUBSCRIPTION, "roost-a/roost", "ResolutionFailed", "20000 dead ends in the search");
    cluster.wait(&SUBSCRIPTION, "roost-a/neighbour", "/status/currentCSV", "neighbour.v1.0.0");
    cluster.delete(&SUBSCRIPTION, "roost-a/roost");
    cluster.wait_succeeded("roost-a/neighbour.v1.0.0");
}

#[test]
fn a_costly_cel_rule_fails_only_its_subscriptions() {
    let cluster = spare_cluster();
    let daemon = cluster.daemon(&[]);
    let image = cluster.registry.push_catalog("loops", &nested_loops("loops"));

    let namespaces = ["loops-a", "loops-b"];
    for namespace in namespaces {
        cluster.namespace(namespace, &[namespace]);
        cluster.catalog(namespace, &image);
        cluster.subscribe(namespace, "loops", json!({}));
    }

    for name in namespaces.map(|namespace| format!("{namespace}/loops")) {
        cluster.wait_condition(&SUBSCRIPTION, &name, "ResolutionFailed", "steps for one bundle");
        cluster.delete(&SUBSCRIPTION, &name);
    }
    assert_unharmed(&cluster, &daemon, "beside-loops");
}

#[test]
fn costly_dependencies_fail_only_their_extension() {
    let cluster = spare_cluster();
    let daemon = cluster.daemon(&[]);

    for (name, documents, cause) in [
        ("v1-loops", nested_loops("v1-loops"), "steps for one bundle"),
        ("v1-roost", pigeonholes("v1-roost"), "dead ends in the search"),
    ] {
        cluster.apply(&NAMESPACE, name, json!({}));
        extensions::serve(&cluster, name, &documents);
        extensions::apply(&cluster, name, json!({}), json!({"install": {"dependencies": "Install"}}));

        cluster.wait_condition(&CLUSTER_EXTENSION, name, "Progressing", cause);
        cluster.delete(&CLUSTER_EXTENSION, name);
        cluster.delete(&CLUSTER_CATALOG, name);
    }
    assert_unharmed(&cluster, &daemon, "beside-v1");
}

#[test]
fn a_config_map_that_inflates_is_refused() {
    let cluster = spare_cluster();
    let daemon = cluster.daemon(&[]);
    let csv = json!({"metadata": {"name": "large"}, "spec": {"description": "x".repeat(500_000)}});
    let manifest =
        |number| json!({"packageName": format!("p{number}"), "channels": [{"name": "a", "currentCSV": "large"}]});
    let packages: Value = (0..5000).map(manifest).collect();

    for (namespace, csvs, packages, cause) in [
        ("aliases", aliased().repeat(40), "[]".into(), "YAML aliases add more than the limit of 64 MiB"),
        ("repeats", json!([csv]).to_string(), packages.to_string(), "past the limit of 128 MiB of text"),
    ] {
        let data = json!({"clusterServiceVersions": csvs, "packages": packages});
        let spec = json!({"sourceType": "configmap", "configMap": "map"});
        cluster.namespace(namespace, &[namespace]);
        cluster.apply(&CONFIG_MAP, &format!("{namespace}/map"), json!({"data": data}));
        cluster.apply(&CATALOG_SOURCE, &format!("{namespace}/catalog"), json!({"spec": spec}));

        wait_refused(&cluster, namespace, cause);
    }
    assert_unharmed(&cluster, &daemon, "beside-maps");
}

#[test]
fn a_catalog_image_that_inflates_is_refused() {
    let cluster = spare_cluster();
    let daemon = cluster.daemon(&[]);
    let one_file = |text: String| Files::from([("catalog.json".into(), text.into())]);
    let dense = format!(r#"{{"schema": "olm.channel", "package": "p", "name": "c", "entries": {}}}"#, small_objects());
    let long = format!(r#"{{"schema": "notes", "text": "{}"}}"#, "x".repeat(70 << 20));
    let spread = (0..40).map(|number| (format!("{number}.yaml"), aliased().into())).collect();

    for (namespace, files, cause) in [
        ("dense", one_file(dense), "more than the limit of 128 MiB of memory"),
        ("long", one_file(long), "larger than the limit of 64 MiB"),
        ("spread", spread, "YAML aliases add more than the limit"),
    ] {
        cluster.namespace(namespace, &[namespace]);
        cluster.catalog(namespace, &cluster.registry.push_folder(namespace, files));
        wait_refused(&cluster, namespace, cause);
    }
    assert_unharmed(&cluster, &daemon, "beside-images");
}

#[test]
fn a_bundle_that_inflates_is_refused_by_both_apis() {
    let cluster = spare_cluster();
    let daemon = cluster.daemon(&[]);
    let cause = "YAML aliases add more than the limit";

    let mut files = Sample::new("inflated", "0.0.0").files();
    files.extend((0..40).map(|number| (format!("manifests/notes-{number}.yaml"), aliased().into())));
    let mut pulled = package("pulled", vec![vec![]]);
    pulled[1]["image"] = cluster.registry.push("inflated/bundle:latest", &files, json!({})).into();

    let mut inline = package("inline", vec![vec![]]);
    let object = json!({"type": property::OBJECT, "value": {"data": BASE64_STANDARD.encode(aliased())}});
    inline[1]["image"] = "".into();
    inline[1]["properties"].items().extend(vec![object; 40]);

    for (name, documents) in [("pulled", pulled), ("inline", inline)] {
        let subscription = format!("{name}/{name}");
        cluster.namespace(name, &[name]);
        cluster.catalog(name, &cluster.registry.push_catalog(name, &documents));
        cluster.subscribe(name, name, json!({}));
        cluster.wait_condition(&SUBSCRIPTION, &subscription, "BundleUnpackFailed", cause);
        cluster.delete(&SUBSCRIPTION, &subscription);

        extensions::serve(&cluster, name, &documents);
        extensions::apply(&cluster, name, json!({}), json!({}));
        cluster.wait_condition(&CLUSTER_EXTENSION, name, "Progressing", cause);
        cluster.delete(&CLUSTER_EXTENSION, name);
        cluster.delete(&CLUSTER_CATALOG, name);
    }
    assert_unharmed(&cluster, &daemon, "beside-bundles");
    wait_memory_returned(&daemon);
}

#[test]
fn the_steps_of_a_plan_share_one_budget() {
    let cluster = spare_cluster();
    let daemon = cluster.daemon(&[]);
    let resource = json!({"sourceName": "", "sourceNamespace": "", "group": "", "version": "v1", "kind": "ConfigMap",
        "name": "notes", "manifest": aliased()});
    let step = json!({"resolving": "notes", "status": "Unknown", "resource": resource});
    let spec = json!({"clusterServiceVersionNames": ["notes"], "approval": "Automatic", "approved": true});

    cluster.namespace("steps", &["steps"]);
    cluster.apply(&INSTALL_PLAN, "steps/plan", json!({"spec": spec}));
    let status = json!({"phase": "Installing", "catalogSources": [], "plan": vec![step; 40]});
    cluster.patch_status(&INSTALL_PLAN, "steps/plan", status);

    cluster.wait_until(&INSTALL_PLAN, "steps/plan", |plan| {
        plan.text("/status/message").contains("YAML aliases add more than the limit")
    });
    cluster.delete(&INSTALL_PLAN, "steps/plan");
    assert_unharmed(&cluster, &daemon, "beside-steps");
}

#[test]
fn a_server_that_sends_too_many_fields_is_refused() {
    let mut documents = package("wide", vec![vec![]]);
    documents[2]["entries"][0]["skips"] = vec!["old"; 150_000].into();
    let mut builder = Builder::new(&std::env::temp_dir(), olm_catalog::Format::FileBased).unwrap();
    builder.add_package("wide", Ok(documents));
    let catalog = Arc::new(builder.finish().unwrap());

    let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let serve = olm_registry::grpc::serve(listener, Arc::new(move || Some(catalog.clone())));
    let server = block_on(async { tokio::spawn(serve).abort_handle() });

    let cluster = spare_cluster();
    let daemon = cluster.daemon(&[&format!("--allow-local-addresses={address}")]);
    cluster.namespace("wide", &["wide"]);
    cluster.apply(&CATALOG_SOURCE, "wide/catalog", json!({"spec": {"sourceType": "grpc", "address": address}}));

    wait_refused(&cluster, "wide", "more than the limit of 100000 fields");
    server.abort();
    assert_unharmed(&cluster, &daemon, "beside-server");
}
