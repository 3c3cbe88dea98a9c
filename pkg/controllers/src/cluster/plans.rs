//! What several controllers need to know about an InstallPlan's progress.

use olm_api::{
    InstallPlan, Key,
    builtin::Crd,
    installplan::{Phase, Step, StepStatus},
};
use olm_runtime::Store;

use super::index;

/// The status of a step whose CRD is not established yet.
pub const WAITING: StepStatus = StepStatus::WaitingForApi;
/// The status of a step whose optional API the cluster lacks.
pub const DEFERRED: StepStatus = StepStatus::NotCreated;

/// Whether a step was skipped because the cluster lacks its optional API.
pub fn is_deferred(step: &Step) -> bool {
    step.status == StepStatus::NotCreated
}

/// Whether a plan is on its first pass, which is over in moments.
pub fn is_starting(plan: &InstallPlan) -> bool {
    let status = &plan.status;

    status.phase == Some(Phase::Installing)
        && status.start_time.is_none()
        && status.conditions.is_empty()
        && status.message.is_empty()
        && !status.plan.is_empty()
}

/// A plan is also found by the name of each CRD that it waits for, and by each kind that it deferred.
pub(super) fn index_keys(plan: &InstallPlan) -> Vec<String> {
    let mut keys = index::common_keys(plan);

    for step in &plan.status.plan {
        if step.status == StepStatus::WaitingForApi {
            keys.push(step.resource.name.clone());
        } else if is_deferred(step) {
            keys.push(step.resource.kind.clone());
        }
    }
    keys
}

/// The plans that wait for this CRD to be established, or that deferred an object of its kind.
pub fn waiting_for(plans: &Store<InstallPlan>, crd: &Crd) -> Vec<Key> {
    let mut waiting = plans.indexed_keys(&crd.metadata.name);
    waiting.extend(plans.indexed_keys(&crd.spec.names.kind));
    waiting
}
