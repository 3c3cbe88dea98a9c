//! Installs published bundles through OLM v1, reports how that went, and leaves the cluster ready for the next.

use std::time::Duration;

use olm_api::{Json, kind::*};
use olm_catalog::{Content, bundle::Directory};
use olm_test::{ControlPlane, catalog::read_tree, within};
use serde_json::{Value, json};

use super::files::{bundle_folders, provider_bundles};
use super::through_subscriptions::clean_up;
use super::{Attempt, NEEDS_A_POD, Outcome};
use crate::support::extensions;
use crate::support::objects::name_of;

/// Installs a package's bundle number `index`, counted from 0, with its dependencies.
pub fn install_published_extension(cluster: &ControlPlane, package: &str, index: usize) -> Attempt {
    let name = format!("x-{package}-{index}");
    let folder = &bundle_folders(package)[index];
    let bundle = Directory::read(folder).unwrap();

    let mut offered = provider_bundles(package);
    offered.push(read_tree(folder));
    let documents = cluster.registry.push_bundles(&name, &offered);

    let outcome = install_extension(cluster, &name, &bundle.package, &bundle.content, &documents);
    Attempt { bundle: bundle.content.name().into(), outcome }
}

/// Installs a bundle of a catalog as the extension `name`, with its dependencies, and removes them all again.
pub fn install_extension(
    cluster: &ControlPlane,
    name: &str,
    package: &str,
    content: &Content,
    documents: &[Value],
) -> Outcome {
    cluster.apply(&NAMESPACE, name, json!({}));
    extensions::serve(cluster, name, documents);

    // A version range may not hold build metadata.
    let filter = json!({"packageName": package, "version": content.version().split('+').next()});
    let spec = json!({"config": config_for(content), "install": {"dependencies": "Install"}});
    extensions::apply(cluster, name, filter, spec);
    let settled = within(Duration::from_secs(120), || check_outcome(cluster, name, content.name()));

    remove_extensions(cluster, name);
    cluster.delete(&CLUSTER_CATALOG, name);
    clean_up(cluster, name);
    settled?
}

/// An operator that can watch neither all namespaces nor its own must be given another.
fn config_for(content: &Content) -> Option<Value> {
    let csv = &content.csv.spec;
    if csv.supports(olm_api::csv::InstallModeType::AllNamespaces)
        || csv.supports(olm_api::csv::InstallModeType::OwnNamespace)
    {
        return None;
    }
    Some(json!({"configType": "Inline", "inline": {"watchNamespace": "default"}}))
}

/// The outcome of an install if it has one yet, or else what it and its dependencies are waiting for.
fn check_outcome(cluster: &ControlPlane, name: &str, bundle: &str) -> Result<Outcome, String> {
    let unfinished = unfinished_conditions(cluster);
    let extension = cluster.get(&CLUSTER_EXTENSION, name);

    if extension.text("/status/install/bundle/name") == bundle {
        return Ok(Ok(()));
    }
    if unfinished.iter().any(|condition| condition.text("/message").contains("APIService")) {
        return Ok(Err(NEEDS_A_POD.into()));
    }

    let report = json!(unfinished).to_string();
    let has_given_up = unfinished.iter().any(|condition| condition["status"] == "False");
    if has_given_up { Ok(Err(report)) } else { Err(report) }
}

/// The `Progressing` condition of each extension that has not succeeded.
fn unfinished_conditions(cluster: &ControlPlane) -> Vec<Value> {
    let mut conditions = Vec::new();
    for extension in cluster.list(&CLUSTER_EXTENSION, "", "") {
        for condition in extension.list("/status/conditions") {
            if condition["type"] == "Progressing" && condition["reason"] != "Succeeded" {
                conditions.push(condition.clone());
            }
        }
    }
    conditions
}

/// Removes every extension. `dependent` goes first, so that it cannot install its dependencies again.
fn remove_extensions(cluster: &ControlPlane, dependent: &str) {
    let all = cluster.list(&CLUSTER_EXTENSION, "", "");

    extensions::uninstall(cluster, dependent);
    for extension in &all {
        extensions::uninstall(cluster, &name_of(extension));
    }
}
