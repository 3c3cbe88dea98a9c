//! What becomes of an InstallPlan, from the moment that it is made until it is deleted.
//!
//! A plan records what resolution chose at one moment, and may then wait for days. Until it has begun, it stands only
//! while the same choice would be made again. Once it has begun, it is the only thing that can finish its operators.
//!
//! | Module | Decides |
//! |---|---|
//! | [`review`] | whether a plan that waits still stands, or is withdrawn |
//! | [`approval`] | whether an approval is needed, and whether it may take effect |
//! | [`attempt`] | whether a plan is complete, is tried again, or has failed |
//! | [`held`] | which Subscriptions must wait with a plan that an obstacle holds |
//! | [`holds`] | whether a plan waits for a window, a freeze or the approval of new rights |
//! | [`pruning`] | which old plans are deleted |

pub mod approval;
pub mod attempt;
pub mod held;
pub mod holds;
mod namespace;
pub mod pruning;
pub mod review;
#[cfg(test)]
pub(crate) mod samples;

use std::{borrow::Borrow, sync::Arc};

use olm_api::{
    Conditions, InstallPlan, Subscription,
    installplan::{ConditionType, Phase, Reason, Step, StepStatus},
    kind,
};

pub use namespace::Namespace;

/// Whether a step's object has been written, or was there already.
pub fn is_done(step: &Step) -> bool {
    matches!(step.status, StepStatus::Created | StepStatus::Present)
}

/// Whether a step was put off until the cluster serves its optional API.
pub fn is_deferred(step: &Step) -> bool {
    step.status == StepStatus::NotCreated
}

/// Whether nothing has been done about a step. One that a client wrote may have no status at all.
fn is_untouched(step: &Step) -> bool {
    matches!(step.status, StepStatus::Unknown | StepStatus::NotPresent | StepStatus::Held)
        || step.status == StepStatus::default()
}

/// The step that creates the CSV of this name.
fn csv_step<'a>(plan: &'a InstallPlan, name: &str) -> Option<&'a Step> {
    plan.status.plan.iter().find(|step| step.resolving == name && step.resource.kind == kind::CSV.kind)
}

/// Whether a plan has steps, or bundles to make steps from.
pub fn has_content(plan: &InstallPlan) -> bool {
    !plan.status.plan.is_empty() || !plan.status.bundle_lookups.is_empty()
}

/// Whether a plan is on its first attempt, which is over in moments.
pub fn is_starting(plan: &InstallPlan) -> bool {
    let status = &plan.status;

    status.phase == Some(Phase::Installing)
        && status.start_time.is_none()
        && status.conditions.is_empty()
        && status.message.is_empty()
        && !status.plan.is_empty()
}

/// Whether a plan waits because the signature policy does not accept one of its bundles.
pub fn is_refused(plan: &InstallPlan) -> bool {
    let installed = plan.status.conditions.find(ConditionType::Installed);

    plan.status.phase == Some(Phase::Installing)
        && installed.is_some_and(|installed| installed.reason == Reason::SignatureRefused)
}

/// Whether an approved plan is held, or was refused before it wrote anything.
pub fn is_kept_from_starting(plan: &InstallPlan) -> bool {
    plan.is_held() || (is_refused(plan) && plan.status.plan.iter().all(is_untouched))
}

/// Whether a plan has written a CSV that exists.
///
/// A plan's status is stored only when an attempt is over, so one that nothing stops counts as having done so.
pub fn has_installed(plan: &InstallPlan, csv_name: &str) -> bool {
    let is_running = plan.status.phase == Some(Phase::Installing) && !plan.is_held() && !is_refused(plan);

    csv_step(plan, csv_name).is_some_and(|step| is_done(step) || is_running)
}

/// Whether a plan was made for a Subscription, by this daemon or by upstream. A plan written by hand is not.
pub fn is_for(plan: &InstallPlan, subscription: &Subscription) -> bool {
    let reference = subscription.status.install_plan_ref.as_ref();
    let is_linked = plan.metadata.is_owned_by(&subscription.metadata)
        || plan.csvs_by_subscription().contains_key(&subscription.metadata.uid)
        || reference.is_some_and(|reference| reference.name == plan.metadata.name);

    is_linked && !subscription.metadata.is_deleting()
}

/// Whether one of the Subscriptions that a plan moves sets `onFailure`. Such a plan gets a dry run, and is retried.
pub fn has_failure_policy(plan: &InstallPlan, subscriptions: &[impl Borrow<Subscription>]) -> bool {
    let moved = plan.csvs_by_subscription();

    subscriptions.iter().any(|subscription| {
        let subscription: &Subscription = subscription.borrow();
        subscription.spec.has_failure_policy() && moved.contains_key(&subscription.metadata.uid)
    })
}

/// Whether a plan is tried again after it has failed. `subscriptions` and `plans` are those of its namespace.
pub fn is_retried(plan: &InstallPlan, subscriptions: &[impl Borrow<Subscription>], plans: &[Arc<InstallPlan>]) -> bool {
    has_failure_policy(plan, subscriptions) && !plan.is_superseded(plans)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_refused_plan_counts_only_for_what_it_has_written() {
        let cases = [
            // The phase, the reason and the CSV's step; then whether it is kept from starting, and has installed.
            ("RequiresApproval", "", "Unknown", false, false),
            ("Installing", "", "Unknown", false, true),
            ("Installing", "Held", "Held", true, false),
            ("Installing", "SignatureRefused", "Unknown", true, false),
            ("Installing", "SignatureRefused", "Created", false, true),
            ("Failed", "PreflightFailed", "Unknown", false, false),
            ("Complete", "", "Present", false, true),
        ];

        for (phase, reason, step, is_kept, is_installed) in cases {
            let status = json!({
                "phase": phase,
                "conditions": [{"type": "Installed", "status": "False", "reason": reason}],
                "plan": [{"resolving": "db.1", "resource": {"kind": kind::CSV.kind}, "status": step}],
            });
            let plan: InstallPlan = serde_json::from_value(json!({"status": status})).unwrap();

            assert_eq!(is_kept_from_starting(&plan), is_kept, "{status}");
            assert_eq!(has_installed(&plan, "db.1"), is_installed, "{status}");
        }
    }
}
