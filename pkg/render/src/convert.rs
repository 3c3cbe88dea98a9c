//! Rewrites manifests of API versions that Kubernetes no longer serves, keeping their meaning.

mod structural;

use olm_api::{Json, json, kind};
use serde_json::{Value, json};

/// Converts an object in place. If it did, returns the `apiVersion` that the object had.
pub fn modernize(object: &mut Value) -> Option<String> {
    let old = object.text("/apiVersion").to_owned();
    let (group, version) = kind::split_api_version(&old);
    match (group, version) {
        ("apiextensions.k8s.io", "v1beta1") => crd(object),
        ("rbac.authorization.k8s.io" | "scheduling.k8s.io", "v1beta1" | "v1alpha1") => {}
        ("policy", "v1beta1") if object["kind"] == "PodDisruptionBudget" => budget(object),
        _ => return None,
    }
    *object.slot(&["apiVersion"]) = kind::api_version(group, "v1").into();
    Some(old)
}

/// An empty selector meant no pod, and now means all. An absent one means none in both.
fn budget(object: &mut Value) {
    let selector = json::decode::<olm_api::selector::Selector>(&object["spec"]["selector"]);
    if selector.is_ok_and(|selector| selector.is_empty()) {
        object.slot(&["spec"]).unset("selector");
    }
}

fn crd(object: &mut Value) {
    object.unset("status");
    json::drop_nulls(object);
    let group = format!(".{}", object.text("/spec/group"));
    if group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io") {
        let annotations = object.slot(&["metadata", "annotations"]).fields();
        annotations.entry("api-approved.kubernetes.io").or_insert("unapproved, converted from v1beta1".into());
    }
    let spec = object.slot(&["spec"]);
    spec.fields().entry("scope").or_insert("Namespaced".into());
    let pruned = spec.unset("preserveUnknownFields") == Some(false.into());
    let only = spec.unset("version");
    if spec.list("/versions").is_empty() {
        *spec.slot(&["versions"]) = json!([{"name": only, "served": true, "storage": true}]);
    }
    let shared = [
        ("validation", "schema"),
        ("subresources", "subresources"),
        ("additionalPrinterColumns", "additionalPrinterColumns"),
    ];
    let shared = shared.map(|(old, new)| (new, spec.unset(old)));
    for version in spec.each_mut("/versions") {
        for (key, value) in shared.iter().filter_map(|(key, value)| Some((*key, value.as_ref()?))) {
            version.fields().entry(key).or_insert(value.clone());
        }
        for column in version.each_mut("/additionalPrinterColumns") {
            column.unset("JSONPath").into_iter().for_each(|path| *column.slot(&["jsonPath"]) = path);
        }
        let schema = structural::root(&version["schema"]["openAPIV3Schema"], pruned);
        *version.slot(&["schema"]) = json!({"openAPIV3Schema": schema});
    }
    if spec["conversion"]["strategy"] == "Webhook" {
        let old = spec.slot(&["conversion"]).take();
        let versions = old.get("conversionReviewVersions").cloned().unwrap_or(json!(["v1beta1"]));
        let webhook = json!({"clientConfig": old["webhookClientConfig"], "conversionReviewVersions": versions});
        *spec.slot(&["conversion"]) = json!({"strategy": "Webhook", "webhook": webhook});
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crd_gains_versions_a_schema_and_approval() {
        let spec = json!({"group": "a.k8s.io", "version": "v1", "subresources": {"status": {}}, "additionalPrinterColumns": [{"JSONPath": ".a"}]});
        let mut object = json!({"apiVersion": "apiextensions.k8s.io/v1beta1", "spec": spec});
        assert_eq!(modernize(&mut object).as_deref(), Some("apiextensions.k8s.io/v1beta1"));
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
            "additionalPrinterColumns": [{"jsonPath": ".a"}], "schema": schema});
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
