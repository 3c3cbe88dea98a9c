//! Finds objects whose API version Kubernetes has stopped serving.

use olm_api::{Json, json};
use olm_catalog::{Version, lenient_version};
use olm_render::removed_apis::{self, Removal};
use serde_json::Value;

use super::Findings;

/// It is an error if the bundle is meant for a version that lacks the API, and otherwise a warning.
pub(super) fn check(findings: &mut Findings, csv: Option<&Value>, kubernetes: Option<&Version>) {
    let api_version = findings.object().text("/apiVersion");
    let Some(Removal { minor, .. }) = removed_apis::find(api_version, findings.object().text("/kind")) else {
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
