//! Finds the cached InstallPlans that wait for a CRD.

use olm_api::{InstallPlan, Key, builtin::Crd, installplan::StepStatus};
use olm_policy::plans::is_deferred;
use olm_runtime::Store;

use super::index;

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
