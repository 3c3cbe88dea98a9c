//! Makes a ClusterServiceVersion from a project's plain manifests. What they do not decide is kept from a base.
//!
//! A manifest that the CSV stands for, such as a role or a webhook's Service, is said to be absorbed. It is not shipped.

mod permissions;
mod release;
#[cfg(test)]
mod tests;
mod webhooks;

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, ensure};
use olm_api::{Json, csv::StrategyDeployment, json, kind, labels};
use olm_catalog::{
    Version,
    bundle::{crd_versions, is_crd},
};
use olm_render::{serving, steps};
pub use release::Release;
use serde_json::{Value, json};
use webhooks::Webhooks;

use crate::catalog::check_package_name;

/// Kinds that are left out with no warning, since OLM does their job or they are no part of an operator.
const NEVER_SHIPPED: [&str; 6] =
    ["Deployment", "Namespace", "Kustomization", "Certificate", "Issuer", "ClusterServiceVersion"];

pub struct Generated {
    pub csv: Value,
    /// The CRDs, and whatever else a bundle may ship that the CSV does not stand for.
    pub others: Vec<Value>,
    pub warnings: Vec<String>,
}

/// `base` is a CSV whose other fields are kept, or null.
pub fn generate(package: &str, version: &str, objects: &[Value], base: Value) -> Result<Generated> {
    check_package_name(package)?;
    version.parse::<Version>().map_err(|_| anyhow!("{version:?} is no semantic version; write it like 1.2.3"))?;

    let mut deployments: Vec<StrategyDeployment> = of_kind(objects, "Deployment").map(strategy_deployment).collect();
    let webhooks = Webhooks::find(objects, &mut deployments)?;
    let mut absorbed = webhooks.absorbed.clone();

    let mut csv = if base.is_object() { base } else { blank_csv(package, &webhooks) };
    if !deployments.is_empty() {
        let accounts: BTreeSet<&str> = deployments.iter().map(serving::account).collect();
        let mut strategy = json!({"deployments": deployments});
        absorbed.extend(permissions::add_to(&mut strategy, objects, &accounts));
        *csv.slot(&["spec", "install"]) = json!({"strategy": "deployment", "spec": strategy});
    }
    let has_deployment = !csv.list("/spec/install/spec/deployments").is_empty();
    ensure!(has_deployment, "the manifests have no Deployment; add the operator's");

    let owned = owned_crds(objects, csv.list("/spec/customresourcedefinitions/owned"));
    let examples: Vec<&Value> = objects.iter().filter(|object| is_example(object, &owned)).collect();
    json::merge(&mut csv, &decided_fields(package, version, &owned, &examples, &webhooks));
    absorbed.extend(examples);

    let mut generated = Generated { csv, others: Vec::new(), warnings: Vec::new() };
    for object in objects {
        let kind = object.text("/kind");
        if absorbed.contains(&object) || NEVER_SHIPPED.contains(&kind) {
            continue;
        }

        if steps::allowed(kind).is_some() {
            generated.others.push(as_shipped(object, &webhooks));
        } else {
            generated.warnings.push(format!("left out {kind} {}: a bundle may not hold that kind", name(object)));
        }
    }
    Ok(generated)
}

/// The name of an object's file, in a bundle or beside a CSV.
pub fn file_name(object: &Value) -> String {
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

fn blank_csv(package: &str, webhooks: &Webhooks) -> Value {
    // OLM accepts a conversion webhook only from an operator that watches all namespaces.
    let may_watch_one_namespace = !webhooks.has_conversion();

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

/// One entry for each version of each CRD.
fn owned_crds(objects: &[Value], owned_by_base: &[Value]) -> Vec<Value> {
    let mut owned = Vec::new();
    for crd in objects.iter().filter(|object| is_crd(object)) {
        for version in crd_versions(crd) {
            owned.push(owned_entry(crd, version, owned_by_base));
        }
    }
    owned
}

/// An entry keeps the descriptions that the base has for this version, or else for another version of the CRD.
fn owned_entry(crd: &Value, version: &str, owned_by_base: &[Value]) -> Value {
    let kind = crd.text("/spec/names/kind");
    let of_same_crd: Vec<&Value> = owned_by_base.iter().filter(|entry| entry["name"] == name(crd)).collect();
    let of_same_version = of_same_crd.iter().find(|entry| entry["version"] == version);

    let mut entry = match of_same_version.or(of_same_crd.first()) {
        Some(&described) => described.clone(),
        None => json!({"displayName": kind}),
    };
    json::merge(&mut entry, &json!({"name": name(crd), "version": version, "kind": kind}));
    entry
}

/// Whether an object is of a kind that the CSV owns.
fn is_example(object: &Value, owned: &[Value]) -> bool {
    let (group, _version) = kind::split_api_version(object.text("/apiVersion"));
    let suffix = format!(".{group}");
    owned.iter().any(|crd| crd["kind"] == object["kind"] && crd.text("/name").ends_with(&suffix))
}

/// A merge patch of what the manifests decide. Where they have nothing to list, the base's list stays.
fn decided_fields(package: &str, version: &str, owned: &[Value], examples: &[&Value], webhooks: &Webhooks) -> Value {
    let mut patch = json!({
        "apiVersion": kind::CSV.api_version,
        "kind": kind::CSV.kind,
        "metadata": {"name": format!("{package}.v{version}").to_lowercase().replace('+', "-"), "annotations": {}},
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

/// An object without the fields that are filled in when it is installed.
fn as_shipped(object: &Value, webhooks: &Webhooks) -> Value {
    let mut object = object.clone();
    object.slot(&["metadata"]).unset("namespace");
    object.unset("status");

    if is_crd(&object) && webhooks.has_conversion() {
        object.slot(&["spec"]).unset("conversion");
    }
    object
}
