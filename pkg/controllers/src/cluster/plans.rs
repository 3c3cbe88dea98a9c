//! Finds the cached InstallPlans that are unfinished, are stuck, or wait for a CRD.

use std::sync::Arc;

use olm_api::{
    InstallPlan, Key,
    builtin::Crd,
    installplan::{Phase, StepStatus},
};
use olm_policy::plans::is_deferred;
use olm_runtime::Store;

use super::index;

const INCOMPLETE_KEY: &str = "phase:incomplete";

fn stuck_key(namespace: &str) -> String {
    format!("stuck:{namespace}")
}

/// A plan is also found by how far it is, by the name of each CRD that it waits for, and by each kind that it deferred.
pub(super) fn index_keys(plan: &InstallPlan) -> Vec<String> {
    let mut keys = index::common_keys(plan);

    if plan.status.phase != Some(Phase::Complete) {
        keys.push(INCOMPLETE_KEY.into());
    }
    if plan.status.phase == Some(Phase::Installing) && !plan.status.message.is_empty() {
        keys.push(stuck_key(&plan.metadata.namespace));
    }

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

/// The plans that are in any phase but `Complete`.
pub fn incomplete(plans: &Store<InstallPlan>) -> Vec<Arc<InstallPlan>> {
    plans.indexed(INCOMPLETE_KEY)
}

/// The plans of a namespace that are installing, and have something to complain of.
pub fn stuck_in(plans: &Store<InstallPlan>, namespace: &str) -> Vec<Key> {
    plans.indexed_keys(&stuck_key(namespace))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_plan_is_found_by_how_far_it_is() {
        let cases = [
            ("Complete", "a step was skipped", vec![]),
            ("Failed", "it gave up", vec!["phase:incomplete"]),
            ("Installing", "", vec!["phase:incomplete"]),
            ("Installing", "it lacks a right", vec!["phase:incomplete", "stuck:team"]),
        ];

        for (phase, message, expected) in cases {
            let plan = json!({"metadata": {"namespace": "team"}, "status": {"phase": phase, "message": message}});
            assert_eq!(index_keys(&serde_json::from_value(plan).unwrap()), expected, "{phase}: {message}");
        }
    }
}
