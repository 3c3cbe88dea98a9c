//! Rewrites manifests of API versions that Kubernetes no longer serves, keeping their meaning.

mod structural;

use olm_api::{Json, json, kind, selector::Selector};
use serde_json::{Value, json};

use self::structural::UnknownFields;

/// Converts an object in place. If it did, returns the `apiVersion` that the object had.
pub fn modernize(object: &mut Value) -> Option<String> {
    let old_api_version = object.text("/apiVersion").to_owned();
    let (group, version) = kind::split_api_version(&old_api_version);

    match (group, version) {
        ("apiextensions.k8s.io", "v1beta1") => convert_crd(object),
        ("policy", "v1beta1") if object["kind"] == "PodDisruptionBudget" => convert_disruption_budget(object),
        // These have the same fields in v1.
        ("rbac.authorization.k8s.io" | "scheduling.k8s.io", "v1beta1" | "v1alpha1") => {}
        _ => return None,
    }

    *object.slot(&["apiVersion"]) = kind::api_version(group, "v1").into();
    Some(old_api_version)
}

/// An empty selector meant no pod, and now means all. An absent one means none in both.
fn convert_disruption_budget(budget: &mut Value) {
    let selector = json::decode::<Selector>(&budget["spec"]["selector"]);

    if selector.is_ok_and(|selector| selector.is_empty()) {
        budget.slot(&["spec"]).unset("selector");
    }
}

fn convert_crd(crd: &mut Value) {
    crd.unset("status");
    json::drop_nulls(crd);
    mark_as_unapproved(crd);

    let spec = crd.slot(&["spec"]);
    spec.fields().entry("scope").or_insert("Namespaced".into());

    let unknown_fields = match spec.unset("preserveUnknownFields") {
        Some(Value::Bool(false)) => UnknownFields::Pruned,
        _ => UnknownFields::Preserved,
    };

    let only_version = spec.unset("version");
    if spec.list("/versions").is_empty() {
        *spec.slot(&["versions"]) = json!([{"name": only_version, "served": true, "storage": true}]);
    }

    move_into_versions(spec, "validation", "schema");
    move_into_versions(spec, "subresources", "subresources");
    move_into_versions(spec, "additionalPrinterColumns", "additionalPrinterColumns");
    for version in spec.each_mut("/versions") {
        convert_version(version, unknown_fields);
    }

    if spec["conversion"]["strategy"] == "Webhook" {
        *spec.slot(&["conversion"]) = webhook_conversion(&spec["conversion"]);
    }
}

/// In v1, a CRD in one of Kubernetes' own groups must say whether it was approved.
fn mark_as_unapproved(crd: &mut Value) {
    let dotted_group = format!(".{}", crd.text("/spec/group"));

    if dotted_group.ends_with(".k8s.io") || dotted_group.ends_with(".kubernetes.io") {
        let annotations = crd.slot(&["metadata", "annotations"]).fields();
        annotations.entry("api-approved.kubernetes.io").or_insert("unapproved, converted from v1beta1".into());
    }
}

/// Moves a field that all versions shared into each version that has none of its own.
fn move_into_versions(spec: &mut Value, shared_key: &str, version_key: &str) {
    let Some(shared) = spec.unset(shared_key) else {
        return;
    };

    for version in spec.each_mut("/versions") {
        version.fields().entry(version_key).or_insert_with(|| shared.clone());
    }
}

fn convert_version(version: &mut Value, unknown_fields: UnknownFields) {
    for column in version.each_mut("/additionalPrinterColumns") {
        if let Some(path) = column.unset("JSONPath") {
            *column.slot(&["jsonPath"]) = path;
        }
    }

    let schema = structural::convert_root(&version["schema"]["openAPIV3Schema"], unknown_fields);
    *version.slot(&["schema"]) = json!({"openAPIV3Schema": schema});
}

fn webhook_conversion(old: &Value) -> Value {
    let review_versions = old.get("conversionReviewVersions").cloned().unwrap_or(json!(["v1beta1"]));

    json!({
        "strategy": "Webhook",
        "webhook": {"clientConfig": old["webhookClientConfig"], "conversionReviewVersions": review_versions},
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crd_gains_versions_a_schema_and_approval() {
        let spec = json!({
            "group": "a.k8s.io",
            "version": "v1",
            "subresources": {"status": {}},
            "additionalPrinterColumns": [{"JSONPath": ".a"}],
        });
        let mut object = json!({"apiVersion": "apiextensions.k8s.io/v1beta1", "spec": spec});

        assert_eq!(modernize(&mut object).as_deref(), Some("apiextensions.k8s.io/v1beta1"));

        let version = json!({
            "name": "v1",
            "served": true,
            "storage": true,
            "subresources": {"status": {}},
            "additionalPrinterColumns": [{"jsonPath": ".a"}],
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        });
        assert_eq!(object["spec"], json!({"group": "a.k8s.io", "scope": "Namespaced", "versions": [version]}));
        assert!(object.text("/metadata/annotations/api-approved.kubernetes.io").starts_with("unapproved"));
        assert_eq!(modernize(&mut object), None);
    }

    #[test]
    fn a_crd_that_pruned_keeps_its_defaults_and_now_its_unknown_fields() {
        let validation = json!({"openAPIV3Schema": {"properties": {"spec": {"type": "object", "default": {}}}}});
        let spec = json!({"version": "v1", "preserveUnknownFields": false, "validation": validation});
        let mut object = json!({"apiVersion": "apiextensions.k8s.io/v1beta1", "spec": spec});

        modernize(&mut object);

        let converted = &object["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        assert_eq!(*converted, json!({"type": "object", "default": {}, "x-kubernetes-preserve-unknown-fields": true}));
    }

    #[test]
    fn an_empty_budget_selector_still_selects_nothing() {
        let mut object =
            json!({"apiVersion": "policy/v1beta1", "kind": "PodDisruptionBudget", "spec": {"selector": {}}});

        modernize(&mut object);

        assert_eq!(object, json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "spec": {}}));
    }
}
