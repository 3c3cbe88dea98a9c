//! The one condition that says whether what a Subscription asks for is what runs.
//!
//! It sums up the Subscription's other conditions, so those must be set first. The gravest matter decides.

use olm_api::{
    Condition, Conditions, Csv, Meta, Readiness, Subscription, csv, field,
    installplan::{self, Phase},
    subscription::{ConditionType, Reason},
};
use olm_catalog::{Range, lenient_version};

use super::hold::{self, Record};
use crate::{csv::Wait, holds, plans::Namespace};

/// A Subscription, with all that its readiness depends on.
pub struct Observed<'a> {
    pub namespace: &'a Namespace,
    pub subscription: &'a Subscription,
    pub record: Record,
    /// Whether its CatalogSource exists.
    pub has_catalog: bool,
    /// Whether the catalogs were consulted just now, so that no upgrade can be due that is not planned.
    pub is_resolved: bool,
}

/// The Subscription's readiness, or `None` to leave what its status says.
pub fn judge(observed: &Observed) -> Option<Readiness> {
    let readiness = observed
        .refused_rollback()
        .or_else(|| observed.obstacle())
        .or_else(|| observed.resolution_failure())
        .or_else(|| observed.refused_upgrade())
        .or_else(|| observed.passing_trouble())
        .or_else(|| observed.pending_plan())
        .or_else(|| observed.installed_version());

    // All looks well, but an upgrade might be due. What was said of this same spec stands, so that a restart of the
    // daemon changes nothing.
    let Subscription { metadata, status, .. } = observed.subscription;
    if readiness.is_none() && status.observed_generation != metadata.generation {
        return Some(Readiness::reconciling(Reason::Resolving, "waiting for the catalog"));
    }
    readiness
}

fn reconciling(cause: &Condition) -> Readiness {
    Readiness::reconciling(&cause.reason, &cause.message)
}

fn stalled(cause: &Condition) -> Readiness {
    Readiness::stalled(&cause.reason, &cause.message)
}

impl Observed<'_> {
    /// One of the Subscription's conditions, if it is true.
    fn condition(&self, type_: ConditionType) -> Option<&Condition> {
        self.subscription.status.conditions.find(type_).filter(|condition| condition.is_true())
    }

    /// Whether a CSV has succeeded, and the one before it has gone.
    fn is_running(&self, csv: &Csv) -> bool {
        csv.status.phase == Some(csv::Phase::Succeeded) && !self.namespace.has_predecessor(csv)
    }

    /// The name of the installed CSV, if it is running, is within the pin and is not being rolled back.
    fn acceptable_csv(&self) -> Option<&str> {
        let csv = self.namespace.installed_csv(self.subscription)?;
        let name = &csv.metadata.name;

        let is_acceptable =
            self.is_running(csv) && is_within_pin(self.subscription, csv) && !self.subscription.is_rolling_back();
        if is_acceptable { Some(name) } else { None }
    }

    /// A change that is going as it should.
    fn under_way(&self) -> Readiness {
        let installed = self.namespace.installed_csv(self.subscription);
        let plan = self.namespace.plan_of(self.subscription);

        let rejected = match installed {
            Some(csv) if self.subscription.is_rolling_back() => Some(csv.metadata.name.as_str()),
            _ => plan.and_then(|plan| plan.rolled_back_csv()).filter(|name| self.namespace.csv(name).is_some()),
        };
        if let Some(rejected) = rejected {
            return Readiness::reconciling(Reason::RollingBack, format!("going back from {rejected}"));
        }

        let current_csv = field::text(&self.subscription.status.current_csv);
        Readiness::reconciling(Reason::Installing, format!("installing {current_csv}"))
    }

    /// What the new CSV lacks, now that its plan has created all that it could.
    fn pending_csv(&self) -> Option<Readiness> {
        let name = self.subscription.status.current_csv.as_ref()?;
        let wait = Wait::of(&self.namespace.csv(name)?.status).filter(|wait| !wait.is_normal())?;

        Some(Readiness::reconciling(wait.reason(), format!("{name} is pending: {}", wait.message())))
    }

    /// A rollback that cannot be done leaves the operator as it was, so it is grave only if that does not run.
    fn refused_rollback(&self) -> Option<Readiness> {
        let refusal = self.condition(ConditionType::RollbackRefused)?;

        // With a plan, the Subscription is moving on to a later version, and that is what there is to say.
        let status = &self.subscription.status;
        if status.current_csv != status.installed_csv {
            return None;
        }

        if let Some(name) = self.acceptable_csv() {
            let message = format!("{name} is running, and cannot be rolled back: {}", refusal.message);
            return Some(Readiness::ready(Reason::RollbackRefused, message));
        }

        // The revision controller goes on looking for a missing record.
        Some(if refusal.reason == Reason::NoRecord { reconciling(refusal) } else { stalled(refusal) })
    }

    /// What keeps the Subscription from the version that it is meant to have.
    fn obstacle(&self) -> Option<Readiness> {
        // A pin that only a rejection is in the way of is reported once the rollback is over.
        if let Some(pin) = self.condition(ConditionType::PinNotSatisfiable)
            && pin.reason != Reason::VersionRejected
        {
            return Some(stalled(pin));
        }
        if let Some(failure) = self.condition(ConditionType::InstallPlanFailed) {
            let is_retried = self.subscription.spec.has_failure_policy();
            return Some(if is_retried { reconciling(failure) } else { stalled(failure) });
        }

        let pending = self.condition(ConditionType::InstallPlanPending)?;
        if pending.reason == installplan::Reason::Held { Some(stalled(pending)) } else { None }
    }

    fn resolution_failure(&self) -> Option<Readiness> {
        let failure = self.condition(ConditionType::ResolutionFailed)?;
        if self.rejected_pin().is_some() {
            return None;
        }

        // A catalog that is missing may only be yet to be applied.
        if failure.reason == Reason::ConstraintsNotSatisfiable && self.has_catalog {
            return Some(stalled(failure));
        }

        if let Some(name) = self.acceptable_csv()
            && self.namespace.group.is_some()
        {
            let message = format!("{name} is running, but {}", failure.message);
            return Some(Readiness::ready(Reason::CatalogUnavailable, message));
        }
        Some(reconciling(failure))
    }

    /// An upgrade that the signature policy does not accept takes nothing from the operator that runs.
    fn refused_upgrade(&self) -> Option<Readiness> {
        let types = [ConditionType::BundleUnpackFailed, ConditionType::InstallPlanPending];
        let mut conditions = types.into_iter().filter_map(|type_| self.condition(type_));
        let refusal = conditions.find(|condition| condition.reason == Reason::SignatureRefused)?;

        let name = self.acceptable_csv()?;
        Some(Readiness::ready(Reason::SignatureRefused, format!("{name} is running, but {}", refusal.message)))
    }

    /// What the daemon keeps trying to get past by itself.
    fn passing_trouble(&self) -> Option<Readiness> {
        let types =
            [ConditionType::BundleUnpackFailed, ConditionType::BundleUnpacking, ConditionType::OperatorUnhealthy];

        types.into_iter().find_map(|type_| self.condition(type_)).map(reconciling)
    }

    fn pending_plan(&self) -> Option<Readiness> {
        let pending = self.condition(ConditionType::InstallPlanPending)?;
        let plan = self.namespace.plan_of(self.subscription)?;

        if plan.status.phase != Some(Phase::RequiresApproval) || plan.spec.approved {
            let status = &self.subscription.status;
            if status.current_csv != status.installed_csv
                && let Some(readiness) = self.held()
            {
                return Some(readiness);
            }

            // A plan that runs has a message only while it is held up.
            return Some(if pending.message.is_empty() { self.under_way() } else { reconciling(pending) });
        }

        let current_csv = field::text(&self.subscription.status.current_csv);
        let message = format!("InstallPlan {} for {current_csv} awaits approval", plan.metadata.name);

        if self.acceptable_csv().is_some() {
            Some(Readiness::ready(Reason::UpgradeAwaitsApproval, message))
        } else {
            Some(Readiness::stalled(Reason::RequiresApproval, message))
        }
    }

    /// `None` if all looks well, but the catalogs have not been consulted.
    fn installed_version(&self) -> Option<Readiness> {
        let status = &self.subscription.status;
        let Some(csv) = self.namespace.installed_csv(self.subscription) else {
            return Some(without_csv(self.subscription));
        };
        let name = &csv.metadata.name;

        if !self.is_running(csv) || status.current_csv != status.installed_csv {
            return Some(self.pending_csv().unwrap_or_else(|| self.under_way()));
        }
        if self.subscription.is_rolling_back() {
            return Some(self.under_way());
        }
        if status.trial_csv == status.installed_csv {
            let message = format!("{name} must stay available for its stability period");
            return Some(Readiness::reconciling(Reason::Stabilizing, message));
        }

        if let Some(pin) = self.rejected_pin() {
            return Some(self.rolled_back(name, self.condition(ConditionType::RolledBack).unwrap_or(pin)));
        }

        if let Some(readiness) = self.held()
            && self.condition(ConditionType::RolledBack).is_none()
        {
            return Some(readiness);
        }

        let is_held = hold::for_rollback(self.namespace, self.subscription, self.record).is_some();
        if is_held || self.acceptable_csv().is_none() {
            return Some(Readiness::reconciling(Reason::Upgrading, format!("{name} is not the last step")));
        }
        if !self.is_resolved {
            return None;
        }

        if let Some(rollback) = self.condition(ConditionType::RolledBack) {
            return Some(self.rolled_back(name, rollback));
        }
        Some(Readiness::ready(Reason::Installed, format!("{name} is running")))
    }

    /// An operator whose upgrade is held is ready, also if its pin asks for that upgrade: the wait is wanted.
    fn held(&self) -> Option<Readiness> {
        let held = self.subscription.status.held.as_ref()?;
        let csv = self.namespace.installed_csv(self.subscription)?;

        if !self.is_running(csv) || self.subscription.is_rolling_back() {
            return None;
        }
        Some(Readiness::ready(Reason::UpgradeHeld, holds::report::running(&csv.metadata.name, &held.message)))
    }

    /// `PinNotSatisfiable`, if nothing but a rejection keeps the Subscription from its pin.
    fn rejected_pin(&self) -> Option<&Condition> {
        self.condition(ConditionType::PinNotSatisfiable).filter(|pin| pin.reason == Reason::VersionRejected)
    }

    fn rolled_back(&self, running: &str, why: &Condition) -> Readiness {
        let Meta { name, namespace, .. } = &self.subscription.metadata;

        let retry = format!("`kubectl olm upgrade {name} -n {namespace} --retry` tries that version again");
        Readiness::stalled(Reason::RolledBack, format!("{running} is running, because {}; {retry}", why.message))
    }
}

fn without_csv(subscription: &Subscription) -> Readiness {
    let Some(name) = &subscription.status.current_csv else {
        return Readiness::reconciling(Reason::Resolving, "no version has been chosen yet");
    };

    let message = format!("ClusterServiceVersion {name} is gone; delete its InstallPlan to install it again");
    Readiness::stalled(Reason::NotInstalled, message)
}

/// Whether a CSV's version is one that `spec.version` allows. A malformed pin allows none.
fn is_within_pin(subscription: &Subscription, csv: &Csv) -> bool {
    let pin = field::text(&subscription.spec.version);
    if pin.trim().is_empty() {
        return true;
    }

    let Some(version) = lenient_version(field::text(&csv.spec.version)) else {
        return false;
    };
    Range::masterminds(pin).is_ok_and(|range| range.contains(&version))
}

#[cfg(test)]
mod tests;
