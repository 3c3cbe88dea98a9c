//! The objects that installing a bundle creates, and the kinds that a bundle may ship.

use std::collections::BTreeSet;

use olm_api::{
    Json, Key,
    installplan::{Step, StepResource, StepStatus},
    kind, labels,
};
use olm_catalog::Content;
use serde_json::Value;

use crate::permissions;

/// The step kind of a Secret that a bundle ships. A step of kind `Secret` copies a pull secret instead.
pub const BUNDLE_SECRET: &str = "BundleSecret";
/// A CSV has this label, ending in a kind, for each unwatched cluster-scoped kind that its bundle shipped.
pub const SHIPS_PREFIX: &str = "ships.olm.operatorframework.io/";

/// A kind that a bundle may ship.
#[derive(Clone, Copy)]
pub struct Allowed {
    pub kind: &'static str,
    /// The `apiVersion` of a manifest that states none.
    pub api_version: &'static str,
    /// The cluster may lack this API, and the operator runs without it.
    pub optional: bool,
}

const fn required(kind: &'static str, api_version: &'static str) -> Allowed {
    Allowed { kind, api_version, optional: false }
}

const fn optional(kind: &'static str, api_version: &'static str) -> Allowed {
    Allowed { kind, api_version, optional: true }
}

const ALLOWED: &[Allowed] = &[
    required("ClusterRole", "rbac.authorization.k8s.io/v1"),
    required("ClusterRoleBinding", "rbac.authorization.k8s.io/v1"),
    required("ClusterServiceVersion", "operators.coreos.com/v1alpha1"),
    required("ConfigMap", "v1"),
    required("CustomResourceDefinition", "apiextensions.k8s.io/v1"),
    required("NetworkPolicy", "networking.k8s.io/v1"),
    required("PodDisruptionBudget", "policy/v1"),
    required("PriorityClass", "scheduling.k8s.io/v1"),
    required("Role", "rbac.authorization.k8s.io/v1"),
    required("RoleBinding", "rbac.authorization.k8s.io/v1"),
    required("Secret", "v1"),
    required("Service", "v1"),
    required("ServiceAccount", "v1"),
    required("Subscription", "operators.coreos.com/v1alpha1"),
    optional("ConsoleCLIDownload", "console.openshift.io/v1"),
    optional("ConsoleLink", "console.openshift.io/v1"),
    optional("ConsolePlugin", "console.openshift.io/v1"),
    optional("ConsoleQuickStart", "console.openshift.io/v1"),
    optional("ConsoleYAMLSample", "console.openshift.io/v1"),
    optional("PodMonitor", "monitoring.coreos.com/v1"),
    optional("PrometheusRule", "monitoring.coreos.com/v1"),
    optional("ServiceMonitor", "monitoring.coreos.com/v1"),
    optional("VerticalPodAutoscaler", "autoscaling.k8s.io/v1"),
];

/// Looks up the kind of a manifest or of a step. `None` if a bundle may not ship it.
pub fn allowed(kind: &str) -> Option<Allowed> {
    let kind = if kind == BUNDLE_SECRET { "Secret" } else { kind };
    ALLOWED.iter().find(|allowed| allowed.kind == kind).copied()
}

/// The `apiVersion` that a manifest's kind usually has, or `""` for a kind that a bundle may not ship.
pub(crate) fn usual_api_version(manifest: &Value) -> &'static str {
    allowed(manifest.text("/kind")).map_or("", |allowed| allowed.api_version)
}

/// Whether a kind is cluster-scoped and not watched, so that it must be looked for when its operator goes.
pub fn is_unwatched(kind: &str) -> bool {
    kind == "PriorityClass" || kind.starts_with("Console")
}

/// The kind that a step has for an object of a bundle.
pub fn step_kind(object: &Value) -> &str {
    if object["kind"] == "Secret" { BUNDLE_SECRET } else { object.text("/kind") }
}

/// The CSV, the bundle's CRDs, its other objects, then generated RBAC. The first of a kind and name counts.
pub fn objects(content: &Content, namespace: &str) -> Vec<Value> {
    let mut objects = content.manifests();
    objects.sort_by_key(install_order);
    objects.extend(permissions::render(&content.csv, namespace));

    let mut seen = BTreeSet::new();
    objects.retain(|object| seen.insert((object.text("/kind").to_owned(), Key::of(object).name)));

    for object in &mut objects {
        if object.text("/apiVersion").is_empty() {
            *object.slot(&["apiVersion"]) = usual_api_version(object).into();
        }
    }
    objects
}

fn install_order(object: &Value) -> u8 {
    match object.text("/kind") {
        "ClusterServiceVersion" => 0,
        "CustomResourceDefinition" => 1,
        _ => 2,
    }
}

/// Records on a CSV what the resolver decided about it. An empty `replaces` or `properties` changes nothing.
pub fn stamp(csv: &mut Value, replaces: &str, properties: &str) {
    let cleanup = csv.slot(&["spec", "cleanup"]).fields();
    cleanup.entry("enabled").or_insert(false.into());

    if !replaces.is_empty() {
        *csv.slot(&["spec", "replaces"]) = replaces.into();
    }
    if !properties.is_empty() {
        *csv.slot(&["metadata", "annotations", labels::PROPERTIES]) = properties.into();
    }
}

/// The name of the Subscription that a plan makes for a dependency. It is the one that upstream OLM gives.
pub fn dependency_subscription_name(package: &str, channel: &str, catalog: &Key) -> String {
    let name = format!("{package}-{channel}-{}-{}", catalog.name, catalog.namespace);

    name.to_lowercase().replace(['_', '+'], "-")
}

/// The step that installs one object of the CSV named `resolving`.
pub fn step(resolving: &str, catalog: &Key, object: &Value, manifest: String) -> Step {
    let (group, version) = kind::split_api_version(object.text("/apiVersion"));
    let resource = StepResource {
        manifest,
        group: group.into(),
        version: version.into(),
        kind: step_kind(object).into(),
        name: object.text("/metadata/name").into(),
        source_name: catalog.name.clone(),
        source_namespace: catalog.namespace.clone(),
    };

    Step { resolving: resolving.into(), resource, status: StepStatus::Unknown, optional: false }
}
