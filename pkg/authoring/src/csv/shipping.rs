//! Decides, for each manifest that the CSV does not stand for, whether it is shipped beside it.

use olm_api::{Json, kind};
use olm_render::steps;
use serde_json::Value;

use super::{Losses, Project, is_instance, is_scorecard, name, project::namespace};

/// Kinds that are left out with no warning, since OLM does their job or they are no part of an operator.
const NEVER_SHIPPED: [&str; 8] = [
    "Deployment",
    "Namespace",
    "Kustomization",
    "Component",
    "Certificate",
    "Issuer",
    "ClusterIssuer",
    "ClusterServiceVersion",
];

/// The object as the bundle holds it, without the fields that are filled in when it is installed.
pub(super) fn shipped(project: &Project, csv: &Value, object: &Value, losses: &mut Losses) -> Option<Value> {
    let kind = object.text("/kind");
    if NEVER_SHIPPED.contains(&kind) || is_scorecard(object) {
        return None;
    }

    let title = format!("{kind} {}", name(object));
    let leave_out = format!("have the operator create it, and remove it or give --leave-out {kind}/{}", name(object));

    if kind == "APIService" {
        check_api_service(csv, object, losses);
    } else if is_instance(object, csv.list("/spec/customresourcedefinitions/required")) {
        losses.warn(format!("left out {title}: a CSV has examples only of the APIs that it owns"));
    } else if steps::allowed(kind).is_none() || kind == kind::SUBSCRIPTION.kind {
        losses.refuse(format!("a bundle may not hold {title}"), &leave_out);
    } else if project.is_elsewhere(object) {
        let cause = format!("{title} is for namespace {}, and a bundle fills only the operator's", namespace(object));
        losses.refuse(cause, &leave_out);
    } else {
        let mut object = object.clone();
        object.slot(&["metadata"]).unset("namespace");
        object.unset("status");
        return Some(object);
    }
    None
}

/// OLM makes an APIService from the CSV's entry. That entry needs the API's kinds, which the manifest does not tell.
fn check_api_service(csv: &Value, api_service: &Value, losses: &mut Losses) {
    let spec = &api_service["spec"];
    let is_its_entry = |owned: &Value| owned["group"] == spec["group"] && owned["version"] == spec["version"];

    if !csv.list("/spec/apiservicedefinitions/owned").iter().any(is_its_entry) {
        let fix = "in the CSV's base, list each of its kinds under spec.apiservicedefinitions.owned, \
                   with name, group, version, kind, deploymentName and containerPort";
        losses.refuse(format!("the CSV does not own APIService {}", name(api_service)), fix);
    }
}
