//! The part of an object that means the same on another cluster.

use olm_api::{Kind, Meta, OperatorGroup, json, kind, labels};
use serde_json::{Value, json};

/// How the labels begin that OLM, Kubernetes and deployment tools write. The last would claim the object over there.
const WRITTEN_LABELS: &[&str] = &[
    "olm.",
    labels::COMPONENT_PREFIX,
    "kubernetes.io/metadata.name",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/",
    "field.cattle.io/",
    "helm.toolkit.fluxcd.io/",
    "kustomize.toolkit.fluxcd.io/",
];

/// The annotations that are settings. Any other may be a tool's state, or hold a copy of an earlier manifest.
const SETTINGS: &[&str] = &[
    labels::DISPLAY_NAME,
    "olm.catalogImageTemplate",
    "olm.operatorframework.io/exclude-global-namespace-resolution",
    "olm.operatorframework.io/serve-grpc",
    olm_api::extension::SKIP_HOOKS,
    super::MIRROR_OF,
];

pub(super) fn manifest(kind: &Kind, live: &Meta, spec: Value) -> Value {
    let mut metadata = olm_render::meta(live.key(), live.labels.clone());
    metadata.labels.retain(|key, _| !WRITTEN_LABELS.iter().any(|prefix| key.starts_with(prefix)));

    metadata.annotations.clone_from(&live.annotations);
    metadata.annotations.retain(|key, _| SETTINGS.contains(&key.as_str()));

    // The spec is put in last, since a null among a chart's values removes a default and must stay.
    let mut manifest = olm_render::object(kind, metadata, json!({}));
    if !spec.is_null() {
        manifest["spec"] = spec;
    }
    manifest
}

pub(super) fn group(group: &OperatorGroup) -> Value {
    let mut manifest = manifest(&kind::OPERATOR_GROUP, &group.metadata, json::of(&group.spec));

    // The daemon writes this annotation, unless the group says that it is an admin's.
    if group.spec.static_provided_apis {
        manifest["metadata"]["annotations"][labels::PROVIDED_APIS] =
            group.metadata.annotation(labels::PROVIDED_APIS).into();
    }
    manifest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_an_admin_set_is_kept() {
        let live: Meta = crate::object(json!({
            "name": "db",
            "uid": "1",
            "resourceVersion": "2",
            "finalizers": ["a/b"],
            "labels": {"team": "a", "olm.operatorgroup.uid/1": "", "kustomize.toolkit.fluxcd.io/name": "staging"},
            "annotations": {labels::LAST_APPLIED: "{}", labels::GENERATED_BY: "app", labels::DISPLAY_NAME: "DB"},
        }));
        let spec = json!({"config": {"inline": {"limits": null}}});

        let exported = manifest(&kind::CLUSTER_EXTENSION, &live, spec.clone());
        let expected = json!({"name": "db", "labels": {"team": "a"}, "annotations": {labels::DISPLAY_NAME: "DB"}});
        assert_eq!(exported["metadata"], expected);
        assert_eq!(exported["spec"], spec);
    }
}
