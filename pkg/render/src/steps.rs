//! The objects that installing a bundle creates, and the kinds that a bundle may ship.

use std::collections::BTreeSet;

use olm_api::{
    Json, Key,
    installplan::{Step, StepResource},
    kind, labels,
};
use olm_catalog::Content;
use serde_json::Value;

use crate::permissions;

/// The step kind of a Secret that a bundle ships. A step of kind `Secret` copies a pull secret instead.
pub const BUNDLE_SECRET: &str = "BundleSecret";
/// A CSV has this label, ending in a kind, for each unwatched cluster-scoped kind that its bundle shipped.
pub const SHIPS_PREFIX: &str = "ships.olm.operatorframework.io/";

pub struct Allowed {
    pub kind: &'static str,
    /// For a manifest that states none.
    pub api_version: &'static str,
    /// The cluster may lack this API, and the operator runs without it.
    pub optional: bool,
}

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const BUILT_IN: &[(&str, &str)] = &[
    ("ClusterRole", RBAC),
    ("ClusterRoleBinding", RBAC),
    ("ClusterServiceVersion", "operators.coreos.com/v1alpha1"),
    ("ConfigMap", "v1"),
    ("CustomResourceDefinition", "apiextensions.k8s.io/v1"),
    ("NetworkPolicy", "networking.k8s.io/v1"),
    ("PodDisruptionBudget", "policy/v1"),
    ("PriorityClass", "scheduling.k8s.io/v1"),
    ("Role", RBAC),
    ("RoleBinding", RBAC),
    ("Secret", "v1"),
    ("Service", "v1"),
    ("ServiceAccount", "v1"),
    ("Subscription", "operators.coreos.com/v1alpha1"),
];
const OPTIONAL: &[(&str, &str)] = &[
    ("ConsoleCLIDownload", "console.openshift.io/v1"),
    ("ConsoleLink", "console.openshift.io/v1"),
    ("ConsolePlugin", "console.openshift.io/v1"),
    ("ConsoleQuickStart", "console.openshift.io/v1"),
    ("ConsoleYAMLSample", "console.openshift.io/v1"),
    ("PodMonitor", "monitoring.coreos.com/v1"),
    ("PrometheusRule", "monitoring.coreos.com/v1"),
    ("ServiceMonitor", "monitoring.coreos.com/v1"),
    ("VerticalPodAutoscaler", "autoscaling.k8s.io/v1"),
];

pub fn allowed(kind: &str) -> Option<Allowed> {
    let kind = if kind == BUNDLE_SECRET { "Secret" } else { kind };
    let all = BUILT_IN.iter().map(|it| (it, false)).chain(OPTIONAL.iter().map(|it| (it, true)));
    all.map(|(&(kind, api_version), optional)| Allowed { kind, api_version, optional }).find(|it| it.kind == kind)
}

/// Whether a kind is cluster-scoped and not watched, so that it must be looked for when its operator goes.
pub fn is_unwatched(kind: &str) -> bool {
    kind == "PriorityClass" || kind.starts_with("Console")
}

pub fn step_kind(object: &Value) -> &str {
    if object["kind"] == "Secret" { BUNDLE_SECRET } else { object.text("/kind") }
}

/// The CSV, the bundle's CRDs, its other objects, then generated RBAC. The first of a kind and name counts.
pub fn objects(content: &Content, namespace: &str) -> Vec<Value> {
    let (mut all, mut seen) = (content.manifests(), BTreeSet::new());
    all.sort_by_key(|object| (object["kind"] != *kind::CSV.kind, object["kind"] != *kind::CRD.kind));
    all.extend(permissions::render(&content.csv, namespace));
    all.retain(|object| seen.insert((object.text("/kind").to_owned(), Key::of(object).name)));
    for object in all.iter_mut().filter(|object| object.text("/apiVersion").is_empty()) {
        *object.slot(&["apiVersion"]) = allowed(object.text("/kind")).map_or("", |it| it.api_version).into();
    }
    all
}

/// Records on a CSV what the resolver decided about it.
pub fn stamp(csv: &mut Value, replaces: &str, properties: &str) {
    csv.slot(&["spec", "cleanup"]).fields().entry("enabled").or_insert(false.into());
    if !replaces.is_empty() {
        *csv.slot(&["spec", "replaces"]) = replaces.into();
    }
    if !properties.is_empty() {
        *csv.slot(&["metadata", "annotations", labels::PROPERTIES]) = properties.into();
    }
}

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
    Step { resolving: resolving.into(), resource, status: "Unknown".into(), optional: false }
}
