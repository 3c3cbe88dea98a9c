//! Makes a ClusterServiceVersion from a project's plain manifests. What they do not decide is kept from a base.
//!
//! A manifest that the CSV stands for, such as a role or a webhook's configuration, is said to be absorbed. It is not
//! shipped. What a bundle cannot say, and would change how the operator behaves, is an error.

mod accounts;
mod certificates;
pub mod images;
mod losses;
mod permissions;
mod project;
mod release;
mod roles;
mod shipping;
#[cfg(test)]
mod tests;
mod webhooks;

use anyhow::{Result, anyhow, ensure};
use losses::Losses;
use olm_api::{Json, csv::StrategyDeployment, json, kind, labels};
use olm_catalog::{
    Version,
    bundle::{crd_versions, is_crd},
};
use permissions::Permissions;
use project::Project;
pub use release::Release;
use serde_json::{Value, json};
use webhooks::Webhooks;

use crate::catalog::check_package_name;

const DEPLOYMENTS: &str = "/spec/install/spec/deployments";

/// What a CSV is made from.
pub struct Input<'a> {
    pub package: &'a str,
    pub version: &'a str,
    pub objects: &'a [Value],
    /// ServiceAccounts that run no Deployment, and whose roles the CSV stands for all the same.
    pub extra_accounts: &'a [String],
}

pub struct Generated {
    pub csv: Value,
    /// The CRDs, and whatever else a bundle may ship that the CSV does not stand for.
    pub others: Vec<Value>,
    pub warnings: Vec<String>,
}

/// `base` is a CSV whose other fields are kept, or null.
pub fn generate(input: &Input, base: Value) -> Result<Generated> {
    let &Input { package, version, objects, extra_accounts } = input;
    check_package_name(package)?;
    let parsed_version =
        version.parse::<Version>().map_err(|_| anyhow!("{version:?} is no semantic version; write it like 1.2.3"))?;

    let mut losses = Losses::default();
    let mut deployments: Vec<StrategyDeployment> = of_kind(objects, "Deployment").map(strategy_deployment).collect();
    let project = Project::new(objects, &deployments, extra_accounts);

    let webhooks = Webhooks::find(&project, &mut deployments, &mut losses)?;
    let mut absorbed = accounts::absorb(&project, &mut deployments, &mut losses);
    absorbed.extend(&webhooks.absorbed);
    for deployment in &deployments {
        certificates::check_volumes(&project, deployment, &mut losses);
    }

    let images_by_hand = images::listed_by_hand(&base);
    let owned = owned_crds(objects, &base);
    let mut csv = if base.is_object() { base } else { blank(package, webhooks.reach()) };

    // With no Deployment among the manifests, the base's whole install strategy stays.
    let mut permissions = Permissions::default();
    if !deployments.is_empty() {
        permissions = Permissions::find(&project, &mut losses);

        let mut strategy = json!({"deployments": deployments});
        permissions.add_to(&mut strategy);
        *csv.slot(&["spec", "install"]) = json!({"strategy": "deployment", "spec": strategy});
    }
    ensure!(!csv.list(DEPLOYMENTS).is_empty(), "the manifests have no Deployment; add the operator's");
    absorbed.extend(&permissions.absorbed);

    let examples: Vec<&Value> = objects.iter().filter(|object| is_instance(object, &owned)).collect();
    let name = csv_name(package, &parsed_version, &csv);
    json::merge(&mut csv, &decided_fields(&name, version, &owned, &examples, &webhooks));
    images::relate(&mut csv, images_by_hand, &mut losses);
    absorbed.extend(examples);

    let remaining = objects.iter().filter(|object| !absorbed.contains(object)).chain(&permissions.bindings);
    let others = remaining.filter_map(|object| shipping::shipped(&project, &csv, object, &mut losses)).collect();
    Ok(Generated { csv, others, warnings: losses.conclude()? })
}

/// Whether an object configures the tests of `operator-sdk scorecard`.
pub(crate) fn is_scorecard(object: &Value) -> bool {
    object.text("/apiVersion").starts_with("scorecard.operatorframework.io/")
}

fn csv_name(package: &str, version: &Version, base: &Value) -> String {
    match json::scalar_text(&base["spec"]["release"]).parse::<olm_catalog::Release>() {
        Ok(release) => release.bundle_name(package, version),
        Err(_) => format!("{package}.v{version}").to_lowercase().replace('+', "-"),
    }
}

/// The name of an object's file beside a CSV, in package manifests.
fn file_name(object: &Value) -> String {
    let is_safe = |character: char| character.is_ascii_alphanumeric() || "-.".contains(character);
    let safe_name = name(object).replace(|character| !is_safe(character), "_");
    let kind = if is_crd(object) { "crd".into() } else { object.text("/kind").to_lowercase() };

    // A file that starts with a dot would be hidden, and so not be read.
    format!("{}.{kind}.yaml", safe_name.trim_start_matches('.'))
}

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

fn name(object: &Value) -> &str {
    object.text("/metadata/name")
}

/// A Deployment as a CSV holds it. Its `WATCH_NAMESPACE` comes to follow the OperatorGroup's targets.
fn strategy_deployment(deployment: &Value) -> StrategyDeployment {
    let targets = json!({"fieldRef": {"fieldPath": format!("metadata.annotations['{}']", labels::TARGETS)}});

    let mut spec = deployment["spec"].clone();
    for container in spec.each_mut("/template/spec/containers") {
        for variable in container.each_mut("/env") {
            if variable["name"] == "WATCH_NAMESPACE" {
                *variable = json!({"name": "WATCH_NAMESPACE", "valueFrom": targets});
            }
        }
    }

    let label = json::decode(&deployment["metadata"]["labels"]).unwrap_or_default();
    StrategyDeployment { name: name(deployment).into(), label, spec }
}

/// The namespaces that an operator may be asked to watch.
#[derive(PartialEq, Eq)]
pub(crate) enum Reach {
    WholeCluster,
    OneNamespaceOrAll,
}

/// The base of a CSV whose author has written none.
pub(crate) fn blank(package: &str, reach: Reach) -> Value {
    let may_watch_one_namespace = reach == Reach::OneNamespaceOrAll;

    json!({
        "metadata": {"annotations": {"capabilities": "Basic Install"}},
        "spec": {
            "displayName": package,
            "description": "",
            "maturity": "alpha",
            "installModes": [
                {"type": "OwnNamespace", "supported": may_watch_one_namespace},
                {"type": "SingleNamespace", "supported": may_watch_one_namespace},
                {"type": "MultiNamespace", "supported": false},
                {"type": "AllNamespaces", "supported": true},
            ],
        },
    })
}

/// One entry for each version of each CRD. OLM would wait for ever for a version that is not served.
fn owned_crds(objects: &[Value], base: &Value) -> Vec<Value> {
    let mut owned = Vec::new();
    for crd in objects.iter().filter(|object| is_crd(object)) {
        for version in crd_versions(crd) {
            let is_unserved = |listed: &Value| listed["name"] == version && listed["served"] == false;
            if !crd.list("/spec/versions").iter().any(is_unserved) {
                owned.push(owned_entry(crd, version, base));
            }
        }
    }
    owned
}

/// An entry keeps the descriptions that the base has for this version, or else for another version of the CRD.
fn owned_entry(crd: &Value, version: &str, base: &Value) -> Value {
    let kind = crd.text("/spec/names/kind");
    let owned_by_base = base.list("/spec/customresourcedefinitions/owned");
    let of_same_crd: Vec<&Value> = owned_by_base.iter().filter(|entry| entry["name"] == name(crd)).collect();
    let of_same_version = of_same_crd.iter().find(|entry| entry["version"] == version);

    let mut entry = match of_same_version.or(of_same_crd.first()) {
        Some(&described) => described.clone(),
        None if base.is_object() => json!({}),
        None => json!({"displayName": kind}),
    };
    json::merge(&mut entry, &json!({"name": name(crd), "version": version, "kind": kind}));
    entry
}

/// Whether an object is of a kind in one of a CSV's lists of CRDs.
fn is_instance(object: &Value, crds: &[Value]) -> bool {
    let (group, _version) = kind::split_api_version(object.text("/apiVersion"));
    let suffix = format!(".{group}");
    crds.iter().any(|crd| crd["kind"] == object["kind"] && crd.text("/name").ends_with(&suffix))
}

/// A merge patch of what the manifests decide. Where they have nothing to list, the base's list stays.
fn decided_fields(name: &str, version: &str, owned: &[Value], examples: &[&Value], webhooks: &Webhooks) -> Value {
    let mut patch = json!({
        "apiVersion": kind::CSV.api_version,
        "kind": kind::CSV.kind,
        "metadata": {"name": name, "annotations": {}},
        "spec": {"version": version, "customresourcedefinitions": {}},
    });

    if !examples.is_empty() {
        patch["metadata"]["annotations"]["alm-examples"] = format!("{:#}", json!(examples)).into();
    }
    if !owned.is_empty() {
        patch["spec"]["customresourcedefinitions"]["owned"] = json!(owned);
    }
    if !webhooks.definitions.is_empty() {
        patch["spec"]["webhookdefinitions"] = json!(webhooks.definitions);
    }

    json::drop_nulls(&mut patch);
    patch
}
