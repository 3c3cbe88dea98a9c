//! Whether an installed operator is as its CSV says, and runs. Nothing here writes.

use std::sync::Arc;

use olm_api::{Csv, Key, builtin::Deployment, kind};
use olm_policy::csv::{
    Health, Problem, Progress,
    deployment::{self, Inputs},
};
use serde_json::Value;

use super::{Context, diagnosis, recheck::Recheck};
use crate::cluster::index::owned_by;

/// How the live Deployments compare with the wanted ones. The lists end at the first difference.
#[derive(Default)]
pub(super) struct Comparison<'a> {
    pub difference: Option<Problem>,
    pub live: Vec<Arc<Deployment>>,
    /// The wanted Deployments whose live ones have no fingerprint yet.
    pub unrecorded: Vec<&'a Value>,
}

pub(super) fn compare_deployments<'a>(context: &Context, csv: &Csv, wanted: &'a [Value]) -> Comparison<'a> {
    let mut comparison = Comparison::default();

    for wanted in wanted {
        let key = Key::of(wanted);
        let Some(live) = context.deployments.get(&key) else {
            comparison.difference = Some(Problem::DeploymentMissing { name: key.name });
            return comparison;
        };

        match deployment::compare_inputs(&csv.metadata, &live.metadata, wanted) {
            Inputs::Same => {}
            Inputs::Unrecorded => comparison.unrecorded.push(wanted),
            Inputs::Changed => {
                comparison.difference = Some(Problem::DeploymentChanged { name: key.name });
                return comparison;
            }
        }
        comparison.live.push(live);
    }

    if owns_other_deployments(context, csv, &comparison.live) {
        comparison.difference = Some(Problem::DeploymentDropped);
    }
    comparison
}

fn owns_other_deployments(context: &Context, csv: &Csv, listed: &[Arc<Deployment>]) -> bool {
    let labelled = context.deployments.indexed(&owned_by(&kind::CSV, &csv.metadata.key()));

    labelled.iter().any(|deployment| {
        let metadata = &deployment.metadata;
        let is_listed = listed.iter().any(|listed| listed.metadata.uid == metadata.uid);

        metadata.is_owned_by(&csv.metadata) && !metadata.is_deleting() && !is_listed
    })
}

/// Whether the operator's Deployments have rolled out, and its APIs are served.
pub(super) async fn check_readiness(
    context: &Context,
    csv: &Csv,
    deployments: &[Arc<Deployment>],
    progress: &Progress,
    recheck: &mut Recheck,
) -> Health {
    for deployment in deployments {
        if let Some(waiting_for) = olm_render::deployment::waiting_for(deployment) {
            return Health::Unhealthy(Problem::DeploymentNotReady {
                name: deployment.metadata.name.clone(),
                waiting_for,
                cause: diagnosis::find_cause(context, csv, deployment, progress, recheck).await,
                is_past_deadline: deployment.is_past_deadline(),
            });
        }
    }

    for api in &csv.spec.apiservicedefinitions.owned {
        if !context.discovery.is_available(api, recheck).await {
            return Health::Unhealthy(Problem::ApiServiceUnavailable);
        }
    }
    Health::Healthy
}
