//! The one condition that says whether what an extension asks for is what runs. The gravest matter decides.
//!
//! The rules are those of a [Subscription](crate::subscriptions::readiness).

#[cfg(test)]
mod tests;

use olm_api::{
    ClusterExtension, Conditions, Readiness,
    condition::ReadinessType,
    extension::{ConditionType, Reason, Status},
};

use super::{
    attempt::{Attempt, Probes, Remedy, Setback},
    choice,
    state::State,
};
use crate::holds;

/// An extension, with all that its readiness depends on.
pub(super) struct Observed<'a> {
    pub extension: &'a ClusterExtension,
    pub state: &'a State,
    pub attempt: &'a Attempt,
    /// The new status, in which all else has been set.
    pub status: &'a Status,
    /// Whether something is being read again, so that what the status said of it before still stands.
    pub is_rereading: bool,
}

/// The extension's readiness, or `None` to leave what its status says.
pub(super) fn judge(observed: &Observed) -> Option<Readiness> {
    if let Some(setback) = &observed.attempt.setback {
        return Some(observed.after(setback));
    }
    if observed.is_rereading && observed.was_set_back() {
        return None;
    }
    if let Some(readiness) = observed.rollout().or_else(|| observed.trial()) {
        return Some(readiness);
    }

    match &observed.attempt.reading {
        Some(_) if observed.is_rereading => None,
        Some(reading) => Some(Readiness::reconciling(Reason::Resolving, reading)),
        None => Some(observed.at_rest()),
    }
}

pub(super) fn of_setback(setback: &Setback) -> Readiness {
    match setback.remedy() {
        Remedy::Time => Readiness::reconciling(&setback.reason, &setback.message),
        Remedy::Person | Remedy::WatchedChange | Remedy::NewSpec => {
            Readiness::stalled(&setback.reason, &setback.message)
        }
    }
}

impl Observed<'_> {
    /// The name of the installed bundle, if it is healthy and nothing is taking its place.
    fn running(&self) -> Option<&str> {
        let installed = self.state.installed.as_ref()?;
        let is_running = self.state.target.is_none() && self.attempt.probes == Some(Probes::Passed);

        if is_running { Some(&installed.name) } else { None }
    }

    fn is_within_pin(&self) -> bool {
        let Some(pin) = self.extension.pin() else {
            return true;
        };

        self.state.installed_version().is_some_and(|version| choice::is_within(pin, &version))
    }

    /// The name of the running bundle, if it is one that the spec allows.
    fn acceptable(&self) -> Option<&str> {
        self.running().filter(|name| self.is_within_pin() && !self.state.rejects(self.extension, name))
    }

    /// Whether the status says that the waiting bundle met a setback.
    fn was_set_back(&self) -> bool {
        let Some(waiting) = &self.status.waiting else {
            return false;
        };

        self.status.conditions.find(ReadinessType::Ready).is_some_and(|ready| ready.reason == waiting.reason)
    }

    /// A refused rollback, a refused upgrade and a catalog that is away take nothing from an operator that runs.
    fn after(&self, setback: &Setback) -> Readiness {
        let unaffected = match setback.reason {
            Reason::RollbackRefused => self.running(),
            Reason::CatalogUnavailable | Reason::RepositoryUnavailable | Reason::SignatureRefused => {
                if let Some(graver) = self.rollout().or_else(|| self.trial()) {
                    return graver;
                }
                self.acceptable()
            }
            _ => None,
        };

        match unaffected {
            Some(name) => Readiness::ready(&setback.reason, format!("{name} is running, but {setback}")),
            None => of_setback(setback),
        }
    }

    /// `None` unless one of the objects is not ready.
    fn rollout(&self) -> Option<Readiness> {
        if !matches!(self.attempt.probes, Some(Probes::WaitingFor(_))) {
            return None;
        }
        let detail = self.attempt.what_is_wrong()?;
        let name = &self.state.current()?.name;
        let progress = self.status.conditions.find(ConditionType::Progressing)?;

        if progress.reason == Reason::ProgressDeadlineExceeded {
            let message = format!("{name} is not ready within spec.progressDeadlineMinutes: {detail}");
            return Some(Readiness::stalled(Reason::ProgressDeadlineExceeded, message));
        }

        let is_rolling_out = self.state.target.is_some() || progress.reason == Reason::RollingOut;
        if self.attempt.trouble.is_some() || !is_rolling_out {
            return Some(Readiness::reconciling(Reason::OperatorUnhealthy, format!("{name} is not ready: {detail}")));
        }

        let is_upgrade = self.state.installed.as_ref().is_some_and(|installed| installed.name != *name);

        Some(if self.state.is_going_back() {
            Readiness::reconciling(Reason::RollingBack, format!("going back to {name}: {detail}"))
        } else if is_upgrade {
            Readiness::reconciling(Reason::Upgrading, format!("upgrading to {name}: {detail}"))
        } else {
            Readiness::reconciling(Reason::Installing, format!("installing {name}: {detail}"))
        })
    }

    fn trial(&self) -> Option<Readiness> {
        let name = self.state.installed_on_trial()?;

        Some(Readiness::reconciling(
            Reason::Stabilizing,
            format!("{name} must stay available for its stability period"),
        ))
    }

    /// All objects are ready, and the catalogs have been consulted.
    fn at_rest(&self) -> Readiness {
        if let Some(held) = &self.attempt.search.held {
            // The wait is wanted, also if the pin asks for the upgrade.
            if held.reason == Reason::UpgradeHeld
                && let Some(name) = self.running()
            {
                return Readiness::ready(Reason::UpgradeHeld, holds::report::running(name, &held.message));
            }

            return match self.acceptable() {
                Some(name) => {
                    Readiness::ready(Reason::UpgradeAwaitsApproval, holds::report::running(name, &held.message))
                }
                None => Readiness::stalled(&held.reason, &held.message),
            };
        }
        let Some(name) = self.running() else {
            return Readiness::reconciling(Reason::Resolving, "no version has been chosen yet");
        };

        if let Some(rejection) = self.failed_trial() {
            return Readiness::stalled(Reason::RolledBack, format!("{name} is running, because {rejection}"));
        }

        // Only a rollback leaves an extension at rest outside its pin.
        if !self.is_within_pin() {
            let rejected = self.status.waiting.as_ref().map(|waiting| waiting.message.as_str());
            let cause = rejected.unwrap_or("it was rolled back from a version that spec.rejectedCSVs lists");

            return Readiness::stalled(
                Reason::RolledBack,
                format!("{name} is running outside its pin, because {cause}"),
            );
        }
        Readiness::ready(Reason::Installed, format!("{name} is running"))
    }

    /// Describes a bundle that failed its trial, while the spec still asks for it. An admin accepts the rollback by
    /// rejecting that bundle in the spec, or by pinning another.
    fn failed_trial(&self) -> Option<String> {
        let failed = &self.state.failed.last()?.bundle;
        let is_next = self.status.waiting.as_ref().is_some_and(|waiting| waiting.bundle.name == *failed);

        if self.extension.spec.rejected_csvs.contains(failed) || (self.state.rolled_back.is_none() && !is_next) {
            return None;
        }
        self.state.rejection(self.extension, failed)
    }
}
