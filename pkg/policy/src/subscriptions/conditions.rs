//! The conditions in which a Subscription reports on its plan, its operator and its pin.
//!
//! Each function gives the one condition of its topic that is true, or `None` if there is nothing to report.

use std::collections::BTreeSet;

use olm_api::{
    Cause, CauseReason, Condition, Conditions, Subscription, field,
    installplan::{self, Phase},
    subscription::{ConditionType, Reason},
};
use olm_resolver::path::Verdict;

use crate::{csv::Trouble, plans::Namespace};

/// The types that [`of_plan`] gives.
pub const PLAN_TYPES: &[ConditionType] =
    &[ConditionType::InstallPlanPending, ConditionType::InstallPlanFailed, ConditionType::InstallPlanMissing];

/// The types that [`of_pin`] gives.
pub const PIN_TYPES: &[ConditionType] = &[ConditionType::UpgradeHeld, ConditionType::PinNotSatisfiable];

pub fn of_plan(namespace: &Namespace, subscription: &Subscription) -> Option<Condition> {
    let Some(plan) = namespace.plan_of(subscription) else {
        let missing =
            Condition::new(ConditionType::InstallPlanMissing, true, Reason::ReferencedInstallPlanNotFound, "");
        return if subscription.status.install_plan_ref.is_some() { Some(missing) } else { None };
    };

    // The plan's own condition says best why it is not installed.
    let installed = plan.status.conditions.find(installplan::ConditionType::Installed);
    let problem = installed.filter(|condition| !condition.is_true());
    let message = problem.map_or(&plan.status.message, |condition| &condition.message);

    let pending = ConditionType::InstallPlanPending;
    match &plan.status.phase {
        Some(Phase::Complete) => None,
        Some(Phase::Failed) => {
            let reason = match problem {
                Some(condition) if !condition.reason.is_empty() => &condition.reason,
                _ => Reason::InstallPlanFailed.as_str(),
            };
            Some(Condition::new(ConditionType::InstallPlanFailed, true, reason, message))
        }
        Some(_) if plan.is_held() => Some(Condition::new(pending, true, installplan::Reason::Held, message)),
        Some(_) if problem.is_some_and(|problem| problem.reason == installplan::Reason::SignatureRefused) => {
            Some(Condition::new(pending, true, Reason::SignatureRefused, message))
        }
        Some(phase) => Some(Condition::new(pending, true, phase, message)),
        None => Some(Condition::new(pending, true, Reason::InstallPlanNotYetReconciled, "")),
    }
}

/// `OperatorUnhealthy`, which repeats what the installed CSV says.
pub fn of_operator(namespace: &Namespace, subscription: &Subscription) -> Option<Condition> {
    let csv = namespace.installed_csv(subscription).filter(|csv| Trouble::of(&csv.status).is_some())?;

    let message = format!("{}: {}", csv.metadata.name, csv.status.message);
    Some(Condition::new(ConditionType::OperatorUnhealthy, true, field::text(&csv.status.reason), message))
}

/// `status.cause`, for a Subscription whose `ResolutionFailed` is up to date.
pub fn cause_of_no_resolution(namespace: &Namespace, subscription: &Subscription) -> Option<Cause> {
    let status = &subscription.status;
    let failure = status.conditions.find(ConditionType::ResolutionFailed).filter(|failure| failure.is_true())?;

    if namespace.group.is_none() {
        return Some(Cause::new(CauseReason::NoOperatorGroup, &failure.message));
    }

    // The resolver gives its own, with advice that only it can work out.
    let of_resolver = status.cause.clone().filter(|cause| cause.reason == CauseReason::Unresolvable);
    if of_resolver.is_none() && failure.reason == Reason::ErrorPreventedResolution {
        return Some(Cause::new(CauseReason::CatalogUnreadable, &failure.message));
    }
    of_resolver
}

/// `PinNotSatisfiable` for a pin that could be reached if no version were rejected.
pub fn of_rejected_pin(subscription: &Subscription, pin: &str) -> Condition {
    let rejected: BTreeSet<&str> = subscription.rejected_csvs().map(String::as_str).collect();
    let verb = if rejected.len() == 1 { "is" } else { "are" };

    let message =
        format!("spec.version {pin} cannot be reached while {} {verb} rejected", Vec::from_iter(rejected).join(", "));
    Condition::new(ConditionType::PinNotSatisfiable, true, Reason::VersionRejected, message)
}

/// Words the resolver's verdict on how `spec.version` stands to the installed CSV.
pub fn of_pin(verdict: &Verdict, pin: &str, installed: &str) -> Option<Condition> {
    let unsatisfiable = ConditionType::PinNotSatisfiable;

    match verdict {
        Verdict::Free => None,
        Verdict::Holds(newer) => {
            let message = format!("version {newer} is held back by spec.version {pin}");
            Some(Condition::new(ConditionType::UpgradeHeld, true, Reason::Pinned, message))
        }
        Verdict::Below => {
            let message = format!(
                "spec.version {pin} is below the installed {installed}, and a pin never downgrades; raise it, or roll \
                 back"
            );
            Some(Condition::new(unsatisfiable, true, Reason::BelowInstalled, message))
        }
        Verdict::NoPath => {
            let message = format!(
                "the channel has no upgrade path from {installed} to spec.version {pin}; change the pin or the channel"
            );
            Some(Condition::new(unsatisfiable, true, Reason::NoUpgradePath, message))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::plans::samples::{finished_upgrade, held, in_phase, namespace, with_db, with_plan};

    #[test]
    fn a_failed_resolution_has_a_typed_cause() {
        let failed = |reason: &str| {
            with_db(
                json!({"status": {"conditions": [{"type": "ResolutionFailed", "status": "True", "reason": reason}]}}),
            )
        };
        let of_resolver = with_db(json!({"status": {"cause": {"reason": "Unresolvable"}}}));
        let no_group = json!({"group": null});
        let unchanged = json!({});

        let cases = [
            ([&unchanged, &of_resolver], None),
            ([&failed("ErrorPreventedResolution"), &no_group], Some(CauseReason::NoOperatorGroup)),
            ([&failed("ErrorPreventedResolution"), &unchanged], Some(CauseReason::CatalogUnreadable)),
            ([&failed("ErrorPreventedResolution"), &of_resolver], Some(CauseReason::Unresolvable)),
            ([&failed("ConstraintsNotSatisfiable"), &of_resolver], Some(CauseReason::Unresolvable)),
            ([&failed("ConstraintsNotSatisfiable"), &unchanged], None),
        ];

        for ([first, second], expected) in cases {
            let namespace = namespace(&[&finished_upgrade(), first, second]);
            let cause = cause_of_no_resolution(&namespace, &namespace.subscriptions[0]);

            assert_eq!(cause.map(|cause| cause.reason), expected, "{first} {second}");
        }
    }

    #[test]
    fn a_subscription_repeats_why_its_plan_is_not_complete() {
        let preflight = json!({"type": "Installed", "status": "False", "reason": "PreflightFailed", "message": "no"});
        let retrying = json!({"status": {"phase": "Installing", "message": "retrying"}});

        let cases = [
            (json!({}), None),
            (with_db(json!({"status": {"installPlanRef": null}})), None),
            (with_plan(Value::Null), Some(["InstallPlanMissing", "ReferencedInstallPlanNotFound", ""])),
            (with_plan(in_phase("")), Some(["InstallPlanPending", "InstallPlanNotYetReconciled", ""])),
            (with_plan(in_phase("RequiresApproval")), Some(["InstallPlanPending", "RequiresApproval", ""])),
            (with_plan(retrying), Some(["InstallPlanPending", "Installing", "retrying"])),
            (with_plan(held()), Some(["InstallPlanPending", "Held", "it is in the way"])),
            (with_plan(in_phase("Failed")), Some(["InstallPlanFailed", "InstallPlanFailed", ""])),
            (
                with_plan(json!({"status": {"phase": "Failed", "conditions": [preflight]}})),
                Some(["InstallPlanFailed", "PreflightFailed", "no"]),
            ),
        ];

        for (change, expected) in cases {
            let namespace = namespace(&[&finished_upgrade(), &change]);
            let expected = expected.map(|[type_, reason, message]| Condition::new(type_, true, reason, message));

            assert_eq!(of_plan(&namespace, &namespace.subscriptions[0]), expected, "{change}");
        }
    }
}
