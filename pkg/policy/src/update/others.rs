//! The fields of an operator's object that belong to Kubernetes or to another controller, and so outlive a write.

use olm_api::{Json, Kind, kind, labels};
use serde_json::Value;

use super::writers;

pub(super) const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
const REPLICAS: [&str; 2] = ["spec", "replicas"];

/// The labels by which AKS keeps every webhook away from its own namespaces.
const PROVIDER_LABELS: [&str; 2] = ["control-plane", "kubernetes.azure.com/managedby"];

/// Whether an object is to have the number of pods that was wanted when it was last written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Replicas {
    AsBefore,
    /// The new number is written even over an autoscaler's, because that autoscaler may be long gone.
    Changed,
}

/// Copies into `object`, which is to take the place of `live`, all that is not OLM's to decide.
pub(super) fn keep_all(kind: &Kind, object: &mut Value, live: &Value, replicas: Replicas) {
    keep_overrides(kind, object, live, replicas);

    if *kind == kind::SERVICE_ACCOUNT {
        for list in ["secrets", "imagePullSecrets"] {
            let mut entries = live[list].list("").to_vec();
            let added: Vec<_> =
                object[list].list("").iter().filter(|entry| !entries.contains(entry)).cloned().collect();

            entries.extend(added);
            *object.slot(&[list]) = entries.into();
        }
    }

    if *kind == kind::DEPLOYMENT {
        // A Deployment that states no number of pods leaves that to anybody.
        if object["spec"]["replicas"].is_null() && !writers::is_set_by_olm(live, &REPLICAS) {
            keep(object, live, &REPLICAS);
        }
        keep(object, live, &["spec", "template", "metadata", "annotations", RESTARTED_AT]);
    }

    if *kind == kind::OPERATOR_CONDITION {
        keep(object, live, &["spec", "conditions"]);
        keep(object, live, &["spec", "overrides"]);
    }

    if object["aggregationRule"].is_object() {
        keep(object, live, &["rules"]);
    }
}

/// Copies only what others may set in the place of a stated value. A server-side apply keeps the rest by itself.
pub(super) fn keep_overrides(kind: &Kind, object: &mut Value, live: &Value, replicas: Replicas) {
    if replicas == Replicas::AsBefore && !object["spec"]["replicas"].is_null() && writers::is_autoscaled(live) {
        keep(object, live, &REPLICAS);
    }

    // An upgrade must not start the pods that `kubectl olm dev` has stopped.
    if *kind == kind::DEPLOYMENT && live["metadata"]["annotations"][labels::REDIRECTED].is_string() {
        keep(object, live, &REPLICAS);
    }

    if *kind == kind::VALIDATING_WEBHOOK || *kind == kind::MUTATING_WEBHOOK {
        for webhook in object.each_mut("/webhooks") {
            if let Some(stored) = live.list("/webhooks").iter().find(|stored| stored["name"] == webhook["name"]) {
                keep_provider_exclusions(webhook, stored);
            }
        }
    }
}

/// Any other addition to the selector is drift, since it lets some namespace past the webhook.
fn keep_provider_exclusions(webhook: &mut Value, stored: &Value) {
    for expression in stored.list("/namespaceSelector/matchExpressions") {
        let excludes = matches!(expression.text("/operator"), "NotIn" | "DoesNotExist");
        if !excludes || !PROVIDER_LABELS.contains(&expression.text("/key")) {
            continue;
        }

        let expressions = webhook.slot(&["namespaceSelector", "matchExpressions"]).items();
        if !expressions.contains(expression) {
            expressions.push(expression.clone());
        }
    }
}

/// Copies the field at a path from the live object, if that has it.
fn keep(object: &mut Value, live: &Value, path: &[&str]) {
    let field = path.iter().fold(live, |parent, key| &parent[key]);

    if !field.is_null() {
        *object.slot(path) = field.clone();
    }
}
