//! The checks on the Deployments in a ClusterServiceVersion, which the API server would refuse only during an install.

use k8s_openapi::api::apps::v1::DeploymentSpec;
use olm_api::{Csv, StringMap, csv::StrategyDeployment, json, selector::Selector};

use super::Findings;

const POINTER: &str = "/spec/install/spec/deployments";

pub(super) fn check(findings: &mut Findings, csv: &Csv) {
    for deployment in &csv.spec.install.spec.deployments {
        if let Some(fault) = type_fault(deployment) {
            let fix = "give that field the type that is expected; in YAML, quotes make a string";
            findings.error(POINTER, format!("Deployment {}: {fault}", deployment.name), fix);
        } else if !selects_its_pods(deployment) {
            let cause = format!("the selector of Deployment {} does not select its pods", deployment.name);
            findings.error(POINTER, cause, "give the selector and the pod template the same labels");
        }
    }
}

/// The first field whose value is of the wrong type, with its path.
fn type_fault(deployment: &StrategyDeployment) -> Option<String> {
    let error = serde_path_to_error::deserialize::<_, DeploymentSpec>(&deployment.spec).err()?;
    Some(format!("spec.{}: {}", error.path(), error.inner()))
}

fn selects_its_pods(deployment: &StrategyDeployment) -> bool {
    let selector: Selector = json::decode(&deployment.spec["selector"]).unwrap_or_default();
    let labels: StringMap = json::decode(&deployment.spec["template"]["metadata"]["labels"]).unwrap_or_default();

    selector != Selector::default() && selector.matches(&labels)
}
