//! Whether an object is a Helm release's, and the patches that pass it from Helm to an extension and back.
//!
//! The owner of its fields changes with it. Server-side apply removes a field that an upgrade drops only if nobody else
//! owns it, and Helm 4 refuses to change a field that another manager owns.

use olm_api::{ClusterExtension, FIELD_MANAGER, Json, Key, Kind, Meta, json, kind, labels};
use olm_render::{
    chart::{RELEASE_NAME, RELEASE_NAMESPACE},
    extension::forget_v1,
};
use serde_json::{Value, json};

use crate::{extension::hooks, ownership};

const HELM_MANAGER: &str = "helm";

/// Whether Helm's annotations put an object into a release.
pub fn is_marked_for(release: &Key, object: &Meta) -> bool {
    object.annotation(RELEASE_NAME) == release.name && object.annotation(RELEASE_NAMESPACE) == release.namespace
}

/// Whether a live object, which has the name of one that the release has, is that release's to give away.
///
/// Helm marks neither the CRDs of `crds/` nor hooks, so those count as long as nothing says that they are another's.
pub fn belongs_to(release: &Key, kind: &Kind, object: &Meta) -> bool {
    if ownership::names_an_install(object) {
        return false;
    }
    if object.annotations.contains_key(RELEASE_NAME) {
        return is_marked_for(release, object);
    }
    *kind == kind::CRD || hooks::is_hook(object)
}

/// Gives a workload the pod template and the number of pods that run now, so that writing it restarts nothing even if
/// somebody has edited it since Helm did.
pub fn keep_running_pods(kind: &Kind, object: &mut Value, live: &Value) {
    if kind.group() != kind::DEPLOYMENT.group() || !live["spec"]["template"].is_object() {
        return;
    }

    *object.slot(&["spec", "template"]) = live["spec"]["template"].clone();
    if object["spec"]["replicas"].is_number() {
        *object.slot(&["spec", "replicas"]) = live["spec"]["replicas"].clone();
    }
}

/// The merge patch that makes one of Helm's objects an extension's.
pub fn take(extension: &ClusterExtension, live: &Value) -> Value {
    // A program that has Helm built in writes under a name of its own.
    let has_set_mark =
        |entry: &&Value| entry["fieldsV1"]["f:metadata"]["f:annotations"][format!("f:{RELEASE_NAME}")].is_object();
    let marking = live.list("/metadata/managedFields").iter().filter(has_set_mark);
    let mut managers: Vec<&str> = marking.map(|entry| entry.text("/manager")).collect();
    managers.push(HELM_MANAGER);

    let mut patch = json!({"metadata": {"labels": extension.owner_labels()}});
    pass_fields(&mut patch, live, &managers, FIELD_MANAGER);
    patch
}

/// An object without the marks of its extension.
pub fn unmarked(mut object: Value) -> Value {
    forget_v1(&mut object);

    let others =
        json!({"labels": {labels::MANAGED: null}, "annotations": {labels::FINGERPRINT: null, labels::SHIPPED: null}});
    json::merge(object.slot(&["metadata"]), &others);

    let is_empty = |field: &Value| *field == json!([]) || *field == json!({});
    object.slot(&["metadata"]).fields().retain(|_, field| !is_empty(field));
    object
}

/// Whether Helm would list one of a chart's objects in the release's manifest. It would delete a CRD of `crds/` that it
/// found there, at the next upgrade.
pub fn is_in_manifest(release: &Key, kind: &Kind, rendered: &Meta) -> bool {
    *kind != kind::CRD || is_marked_for(release, rendered)
}

/// The merge patch that takes an extension's marks off an object, and makes its fields Helm's.
///
/// `listed_in` is the release, if its manifest lists the object. Helm's marks are then added, should they be missing.
pub fn give(live: &Value, listed_in: Option<&Key>) -> Value {
    let marked = json!({"metadata": live["metadata"]});
    let mut unmarked = unmarked(marked.clone());

    if let Some(release) = listed_in {
        olm_render::chart::mark(&mut unmarked, &release.name, &release.namespace);
    }

    let mut patch = json::diff(&marked, &unmarked);
    pass_fields(&mut patch, live, &[FIELD_MANAGER], HELM_MANAGER);
    patch
}

/// Adds to a patch that all that the managers `from` have set was applied by the manager `to`.
fn pass_fields(patch: &mut Value, live: &Value, from: &[&str], to: &str) {
    let is_passed = |entry: &Value| {
        let manager = entry.text("/manager");
        entry["subresource"].is_null() && (from.contains(&manager) || manager == to)
    };
    let (passed, mut entries): (Vec<_>, Vec<_>) =
        live.list("/metadata/managedFields").iter().cloned().partition(is_passed);

    let Some(mut joined) = passed.last().cloned() else {
        return;
    };
    for entry in &passed {
        json::merge(joined.slot(&["fieldsV1"]), &entry["fieldsV1"]);
    }
    json::merge(&mut joined, &json!({"manager": to, "operation": "Apply"}));

    entries.push(joined);
    *patch.slot(&["metadata", "managedFields"]) = entries.into();
}

#[cfg(test)]
mod tests {
    use olm_api::extension::OWNER_NAME;

    use super::*;

    fn entry(manager: &str, operation: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": operation, "fieldsV1": fields})
    }

    #[test]
    fn a_release_gives_away_only_what_is_its_own() {
        let of_release = |name: &str| json!({RELEASE_NAME: name, RELEASE_NAMESPACE: "shop"});
        let cases = [
            ("its own", kind::SECRET, json!({"annotations": of_release("db")}), true),
            ("another release's", kind::CRD, json!({"annotations": of_release("web")}), false),
            ("a user's", kind::SECRET, json!({}), false),
            ("a CRD of crds/", kind::CRD, json!({}), true),
            ("a hook", kind::SECRET, json!({"annotations": {"helm.sh/hook": "pre-install"}}), true),
            ("an extension's CRD", kind::CRD, json!({"labels": {OWNER_NAME: "other"}}), false),
        ];

        for (case, kind, metadata, expected) in cases {
            let object = json::decode(&metadata).unwrap();
            assert_eq!(belongs_to(&Key::new("shop", "db"), &kind, &object), expected, "{case}");
        }
    }

    #[test]
    fn the_fields_of_helm_3_of_helm_4_and_of_a_program_that_embeds_helm_are_taken_together() {
        let mark = json!({"f:metadata": {"f:annotations": {format!("f:{RELEASE_NAME}"): {}}}});
        let injected = entry("injector", "Update", json!({"f:spec": {"f:ca": {}}}));
        let live = json!({"metadata": {"managedFields": [
            entry("helm", "Update", json!({"f:spec": {"f:old": {}}})),
            injected,
            entry("terraform", "Update", mark.clone()),
            entry("helm", "Apply", json!({"f:spec": {"f:new": {}}})),
        ]}});

        let patch = take(&ClusterExtension::default(), &live);

        let fields = json!({"f:metadata": mark["f:metadata"], "f:spec": {"f:old": {}, "f:new": {}}});
        assert_eq!(patch["metadata"]["managedFields"], json!([injected, entry(FIELD_MANAGER, "Apply", fields)]));
    }

    #[test]
    fn a_workload_keeps_its_pods_but_gains_no_number_that_the_chart_leaves_to_an_autoscaler() {
        let live = json!({"spec": {"replicas": 3, "template": {"edited": true}}});
        let cases = [
            (json!({"replicas": 1, "template": {}}), live["spec"].clone()),
            (json!({"template": {}}), json!({"template": {"edited": true}})),
        ];

        for (shipped, expected) in cases {
            let mut object = json!({"spec": shipped});
            keep_running_pods(&kind::DEPLOYMENT, &mut object, &live);
            assert_eq!(object["spec"], expected);
        }
    }
}
