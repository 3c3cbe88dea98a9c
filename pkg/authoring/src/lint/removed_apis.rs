//! Finds objects whose API version Kubernetes has stopped serving.

use olm_api::{Json, json};
use olm_catalog::{Version, lenient_version};
use serde_json::Value;

use super::Findings;

/// The minor version of Kubernetes 1 that removed an API version, of those whose kinds a bundle may hold.
fn removed_in(api_version: &str) -> Option<u64> {
    match api_version {
        "apiextensions.k8s.io/v1beta1" | "rbac.authorization.k8s.io/v1beta1" | "scheduling.k8s.io/v1beta1" => Some(22),
        "policy/v1beta1" => Some(25),
        _ => None,
    }
}

/// It is an error if the bundle is meant for a version that lacks the API, and otherwise a warning.
pub(super) fn check(findings: &mut Findings, csv: Option<&Value>, kubernetes: Option<&Version>) {
    let api_version = findings.object().text("/apiVersion");
    let Some(minor) = removed_in(api_version) else {
        return;
    };

    let oldest_supported = csv.and_then(|csv| lenient_version(&json::scalar_text(&csv["spec"]["minKubeVersion"])));
    let mut targets = oldest_supported.iter().chain(kubernetes);

    let cause = format!("Kubernetes 1.{minor} and later do not serve {api_version}");
    let fix = "move to v1 of that API";
    if targets.any(|target| *target >= Version::new(1, minor, 0)) {
        findings.error("/apiVersion", cause, fix);
    } else {
        findings.warn("/apiVersion", cause, fix);
    }
}
