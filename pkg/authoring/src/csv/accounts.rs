//! The settings of the operator's ServiceAccounts. OLM creates those accounts bare, so the settings move to the pods.

use olm_api::{Json, csv::StrategyDeployment};
use olm_render::serving;
use serde_json::Value;

use super::{Losses, Project, name, of_kind};

/// A pod that lacks one of these fields is given its account's.
const INHERITED: [&str; 2] = ["imagePullSecrets", "automountServiceAccountToken"];

/// Annotations that start like this give an account an identity outside the cluster.
const IDENTITIES: [&str; 4] =
    ["eks.amazonaws.com/", "iam.gke.io/", "azure.workload.identity/", "serviceaccounts.openshift.io/"];

/// Returns the accounts that the CSV stands for.
pub(super) fn absorb<'a>(
    project: &Project<'a>,
    deployments: &mut [StrategyDeployment],
    losses: &mut Losses,
) -> Vec<&'a Value> {
    let mut absorbed = Vec::new();

    for account in of_kind(project.objects, "ServiceAccount") {
        if !project.operator_accounts.contains(name(account)) {
            continue;
        }

        let mut runs_a_deployment = false;
        for deployment in deployments.iter_mut() {
            if serving::account(deployment) == name(account) {
                pass_on(account, deployment);
                runs_a_deployment = true;
            }
        }

        // A bundle may ship any other account, which then keeps its settings.
        if runs_a_deployment {
            check_annotations(account, losses);
            absorbed.push(account);
        } else if is_bare(account) {
            absorbed.push(account);
        }
    }
    absorbed
}

fn pass_on(account: &Value, deployment: &mut StrategyDeployment) {
    let pod = deployment.spec.slot(&["template", "spec"]);

    for field in INHERITED {
        if is_unset(&pod[field]) && !is_unset(&account[field]) {
            *pod.slot(&[field]) = account[field].clone();
        }
    }
}

fn is_unset(field: &Value) -> bool {
    field.is_null() || field.as_array().is_some_and(Vec::is_empty)
}

fn is_bare(account: &Value) -> bool {
    INHERITED.iter().all(|field| is_unset(&account[*field])) && annotation_keys(account).next().is_none()
}

fn annotation_keys(object: &Value) -> impl Iterator<Item = &String> {
    object["metadata"]["annotations"].as_object().into_iter().flat_map(|annotations| annotations.keys())
}

fn check_annotations(account: &Value, losses: &mut Losses) {
    for key in annotation_keys(account) {
        let cause = format!("ServiceAccount {} has annotation {key}, and OLM creates it with none", name(account));

        if IDENTITIES.iter().any(|prefix| key.starts_with(prefix)) {
            losses.refuse(cause, "remove the annotation, and have users set it after they install");
        } else {
            losses.warn(cause);
        }
    }
}
