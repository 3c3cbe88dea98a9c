//! The order in which an extension's objects are written, and what each must reach before the next phase.

use olm_api::{
    Json, Kind,
    builtin::{Crd, Deployment},
    json,
};
use serde_json::Value;

use crate::deployment;

/// The name of each phase, with its kinds. Any other kind is in `deploy`.
pub const PHASES: [(&str, &[&str]); 13] = [
    ("namespaces", &["Namespace"]),
    ("policies", &["NetworkPolicy", "PodDisruptionBudget", "PriorityClass", "ResourceQuota", "LimitRange"]),
    ("identity", &["ServiceAccount"]),
    ("configuration", &["Secret", "ConfigMap", "OperatorCondition"]),
    ("storage", &["PersistentVolume", "PersistentVolumeClaim", "StorageClass"]),
    ("crds", &["CustomResourceDefinition"]),
    ("roles", &["ClusterRole", "Role"]),
    ("bindings", &["ClusterRoleBinding", "RoleBinding"]),
    ("infrastructure", &["Service", "Issuer", "Certificate"]),
    ("deploy", &["Deployment"]),
    ("scaling", &["HorizontalPodAutoscaler", "VerticalPodAutoscaler"]),
    (
        "publish",
        &[
            "APIService",
            "Ingress",
            "PrometheusRule",
            "ServiceMonitor",
            "PodMonitor",
            "ConsoleCLIDownload",
            "ConsoleLink",
            "ConsolePlugin",
            "ConsoleQuickStart",
            "ConsoleYAMLSample",
        ],
    ),
    (
        "admission",
        &[
            "ValidatingWebhookConfiguration",
            "MutatingWebhookConfiguration",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
        ],
    ),
];

/// The position in [`PHASES`] of the phase that writes a kind.
pub fn phase(kind: &str) -> usize {
    listed_phase(kind).or_else(|| listed_phase("Deployment")).unwrap_or_default()
}

fn listed_phase(kind: &str) -> Option<usize> {
    PHASES.iter().position(|(_, kinds)| kinds.contains(&kind))
}

/// What a live object has yet to reach, in words. Most kinds only have to exist.
pub fn waiting_for(kind: &Kind, live: &Value) -> Option<String> {
    let missing_state = match (kind.group(), &*kind.kind) {
        ("apps", "Deployment") => return deployment::waiting_for(&json::decode::<Deployment>(live).ok()?),
        ("apps", "StatefulSet") if !is_stateful_set_ready(live) => "ready",
        ("apiextensions.k8s.io", _) if !is_established(live) => "established",
        ("apiregistration.k8s.io", _) if !has_true_condition(live, "Available") => "available",
        ("cert-manager.io", "Issuer" | "Certificate") if !has_true_condition(live, "Ready") => "ready",
        _ => return None,
    };

    Some(format!("{} {:?} is not {missing_state}", kind.kind, live.text("/metadata/name")))
}

fn is_stateful_set_ready(live: &Value) -> bool {
    let is_observed = live["status"]["observedGeneration"] == live["metadata"]["generation"];
    let ready = live["status"]["readyReplicas"].as_u64().unwrap_or(0);
    let wanted = live["spec"]["replicas"].as_u64().unwrap_or(1);

    is_observed && ready >= wanted
}

fn is_established(live: &Value) -> bool {
    json::decode::<Crd>(live).is_ok_and(|crd| crd.is_established())
}

fn has_true_condition(live: &Value, type_: &str) -> bool {
    let conditions = live.list("/status/conditions");
    conditions.iter().any(|condition| condition["type"] == type_ && condition["status"] == "True")
}

#[cfg(test)]
mod tests {
    use olm_api::kind;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unlisted_kind_is_written_with_the_deployments() {
        assert_eq!(PHASES[phase("StatefulSet")].0, "deploy");
        assert_eq!(PHASES[phase("Role")].0, "roles");
    }

    #[test]
    fn only_some_kinds_are_waited_for() {
        let new = json!({"metadata": {"name": "easel"}});
        let available = json!({"status": {"conditions": [{"type": "Available", "status": "True"}]}});
        let cases = [
            (kind::CONFIG_MAP, &new, None),
            (kind::CRD, &new, Some(r#"CustomResourceDefinition "easel" is not established"#)),
            (kind::API_SERVICE, &new, Some(r#"APIService "easel" is not available"#)),
            (kind::API_SERVICE, &available, None),
        ];

        for (kind, live, expected) in cases {
            assert_eq!(waiting_for(&kind, live).as_deref(), expected);
        }
    }
}
