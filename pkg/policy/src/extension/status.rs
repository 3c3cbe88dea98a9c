//! An extension's status, from how its reconcile went.

mod deprecations;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use olm_api::{
    ClusterExtension, Condition, ConditionStatus, Conditions, Readiness,
    condition::ReadinessType,
    extension::{BundleName, ConditionType, Installed, Reason, Status, Waiting},
};
use olm_catalog::Precedence;

use super::{
    attempt::{Attempt, Probes, Remedy, Setback, Trouble},
    readiness::{self, Observed},
    state::{Revision, State},
};
use crate::holds;

/// The API server refuses a condition with a longer message.
const MAX_MESSAGE: usize = 32_768;

/// The bounds of the pause between two looks at something that a person has to mend.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// When to look at the extension again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recheck {
    OnChange,
    WithBackoff,
    After(Duration),
}

pub struct Report {
    pub status: Status,
    pub recheck: Recheck,
}

/// The report on an extension whose state could be read.
pub fn report(extension: &ClusterExtension, state: &State, attempt: &Attempt, now: Timestamp) -> Report {
    let mut draft = Draft::new(extension, now);

    if state.installed.is_some()
        && let Some(probes) = &attempt.probes
    {
        draft.show_availability(probes);
    }

    let is_rereading = draft.is_rereading(state, attempt);
    if is_rereading {
        draft.keep_backing_off();
    } else {
        draft.show_progress(state, attempt);
        draft.show_deprecations(attempt.search.catalog.as_deref(), state.installed.as_ref());
        draft.show_upgrades(state, attempt);
        draft.show_hold(state, attempt);
    }

    draft.show_install(state, attempt, is_rereading);
    draft.show_trials(state);
    draft.show_cause(attempt);

    let observed = Observed { extension, state, attempt, status: &draft.report.status, is_rereading };
    if let Some(readiness) = readiness::judge(&observed) {
        draft.set_readiness(readiness);
    }
    draft.report
}

/// The report on an extension whose state could not be read, so that nothing is known of what it has installed.
pub fn report_unreadable(extension: &ClusterExtension, setback: &Setback, now: Timestamp) -> Report {
    let mut draft = Draft::new(extension, now);

    draft.set(ConditionType::Installed, ConditionStatus::Unknown, Reason::Failed, &setback.message);
    draft.show_setback(setback);
    draft.set_readiness(readiness::of_setback(setback));
    draft.report
}

/// The report on an extension that has been deleted, and has yet to be let go.
pub fn report_removal(extension: &ClusterExtension, setback: &Setback, now: Timestamp) -> Report {
    let mut draft = Draft::new(extension, now);

    // A failed delete hook waits for a person, who changes the extension.
    if setback.reason == Reason::HookFailed {
        draft.set_readiness(readiness::of_setback(setback));
        return draft.report;
    }

    draft.set_readiness(Readiness::reconciling(&setback.reason, &setback.message));
    Report { recheck: Recheck::WithBackoff, ..draft.report }
}

/// The report on an extension that has been asked to give its chart to Helm.
pub fn report_handover(extension: &ClusterExtension, outcome: &Setback, now: Timestamp) -> Report {
    let mut draft = Draft::new(extension, now);

    draft.show_setback(outcome);
    draft.set_readiness(readiness::of_setback(outcome));
    draft.report
}

fn shorten(message: &str) -> &str {
    &message[..message.floor_char_boundary(MAX_MESSAGE)]
}

/// A report while it is being written.
struct Draft<'a> {
    extension: &'a ClusterExtension,
    now: Timestamp,
    report: Report,
}

impl<'a> Draft<'a> {
    fn new(extension: &'a ClusterExtension, now: Timestamp) -> Self {
        let status = Status { observed_generation: extension.metadata.generation, ..extension.status.clone() };

        Self { extension, now, report: Report { status, recheck: Recheck::OnChange } }
    }

    fn set(&mut self, type_: ConditionType, status: ConditionStatus, reason: Reason, message: &str) {
        let mut condition = Condition::new(type_, status, reason, shorten(message));
        condition.observed_generation = self.extension.metadata.generation;
        self.report.status.conditions.set_at(condition, self.now);
    }

    fn set_readiness(&mut self, readiness: Readiness) {
        let shortened = Readiness { message: shorten(&readiness.message).into(), ..readiness };

        shortened.write_to(&mut self.report.status.conditions, self.extension.metadata.generation);
    }

    fn set_progressing(&mut self, reason: Reason, message: &str) {
        self.set(ConditionType::Progressing, ConditionStatus::True, reason, message);
    }

    /// The `Progressing` condition that an earlier reconcile wrote for this same spec.
    fn earlier_progress(&self) -> Option<&'a Condition> {
        let progress = self.extension.status.conditions.find(ConditionType::Progressing);

        progress.filter(|progress| progress.observed_generation == self.extension.metadata.generation)
    }

    /// Whether the attempt only waits for what an earlier one has read already: the catalogs after a restart, or the
    /// waiting bundle after its tag has expired. What was said of this same spec then stands, so the status is steady.
    fn is_rereading(&self, state: &State, attempt: &Attempt) -> bool {
        let earlier = &self.extension.status;
        let earlier_bundle = earlier.waiting.as_ref().map(|waiting| &waiting.bundle);

        let is_only_reading = attempt.reading.is_some() && attempt.setback.is_none();
        let is_same_request = self.earlier_progress().is_some() && earlier.observed_retry == state.observed_retry;
        let is_same_bundle = attempt.search.chosen.as_ref().is_none_or(|chosen| Some(chosen) == earlier_bundle);

        is_only_reading && is_same_request && is_same_bundle
    }

    /// A reconcile that asks for no backoff resets it, and the next error would be retried in a burst again.
    fn keep_backing_off(&mut self) {
        if self.earlier_progress().is_some_and(|progress| progress.reason == Reason::Retrying) {
            self.report.recheck = Recheck::WithBackoff;
        }
    }

    fn show_availability(&mut self, probes: &Probes) {
        let available = ConditionType::Available;

        match probes {
            Probes::Passed => self.set(available, ConditionStatus::True, Reason::ProbesSucceeded, ""),
            Probes::WaitingFor(object) => self.set(available, ConditionStatus::False, Reason::ProbeFailure, object),
        }
    }

    fn show_progress(&mut self, state: &State, attempt: &Attempt) {
        let earlier = self.earlier_progress();

        if let Some(setback) = &attempt.setback {
            return self.show_setback(setback);
        }

        if let Some(reading) = &attempt.reading {
            return self.set_progressing(Reason::RollingOut, reading);
        }

        // An operator that becomes unready after its rollout has finished is not rolling out again.
        let was_at_rest = earlier.is_some_and(|progress| progress.reason == Reason::Succeeded);
        if let Some(Probes::WaitingFor(object)) = &attempt.probes
            && (state.target.is_some() || !was_at_rest)
        {
            return self.show_rollout(state, object);
        }

        let message = match (&attempt.search.held, &attempt.search.no_upgrade) {
            (Some(held), _) if state.is_empty() => {
                return self.set(ConditionType::Progressing, ConditionStatus::False, Reason::Blocked, &held.message);
            }
            (Some(held), _) => held.message.clone(),
            (None, Some(cause)) => format!("Desired state reached by a rollback. No upgrade is on offer: {cause}"),
            (None, None) => "Desired state reached".into(),
        };
        self.set_progressing(Reason::Succeeded, &message);
    }

    /// `Progressing` keeps to upstream's reasons, among which all that a new spec need not mend is `Retrying`.
    fn show_setback(&mut self, setback: &Setback) {
        let remedy = setback.remedy();

        if remedy == Remedy::NewSpec {
            self.set(ConditionType::Progressing, ConditionStatus::False, setback.reason.clone(), &setback.message);
        } else {
            self.set_progressing(Reason::Retrying, &setback.message);
        }

        self.report.recheck = match remedy {
            Remedy::Time => Recheck::WithBackoff,
            Remedy::Person => Recheck::After(self.time_stalled().clamp(SHORTEST_PAUSE, LONGEST_PAUSE)),
            Remedy::WatchedChange | Remedy::NewSpec => Recheck::OnChange,
        };
    }

    fn time_stalled(&self) -> Duration {
        let stalled = self.extension.status.conditions.find(ReadinessType::Stalled);
        let since = stalled.and_then(Condition::transitioned_at).unwrap_or(self.now);

        self.now.duration_since(since).unsigned_abs()
    }

    fn show_rollout(&mut self, state: &State, waiting_for: &str) {
        let minutes = self.extension.spec.progress_deadline_minutes.unwrap_or(0).unsigned_abs();

        if let Some(started) = state.started
            && minutes > 0
        {
            let allowed = Duration::from_mins(minutes.into());
            let spent = self.now.duration_since(started).unsigned_abs();

            let Some(left) = allowed.checked_sub(spent) else {
                let message = format!("not rolled out within {minutes} minutes: {waiting_for}");
                let reason = Reason::ProgressDeadlineExceeded;
                return self.set(ConditionType::Progressing, ConditionStatus::False, reason, &message);
            };
            self.report.recheck = Recheck::After(left);
        }

        self.set_progressing(Reason::RollingOut, waiting_for);
    }

    fn show_upgrades(&mut self, state: &State, attempt: &Attempt) {
        let status = &mut self.report.status;
        status.waiting = waiting(state, attempt);

        if let Some(outlook) = &attempt.search.outlook {
            status.available = outlook.available.clone();
            return;
        }

        // The catalogs were not consulted, so what they had is kept for as long as it could be an upgrade.
        status.available.take_if(|bundle| {
            Precedence::parse(&bundle.name, &bundle.version) <= state.installed_precedence()
                || state.rejects(self.extension, &bundle.name)
        });
    }

    /// Sets `status.held` and `UpgradeHeld`, which also tells of a pin or a dependent, as a Subscription's does.
    fn show_hold(&mut self, state: &State, attempt: &Attempt) {
        let earlier = &self.extension.status;
        let was_installed = earlier.install.as_ref().map(|install| &install.bundle.name);
        let is_same_version = was_installed == state.installed.as_ref().map(|installed| &installed.name);

        // A catalog that is away does not end a hold, nor start its count of time again.
        let search = &attempt.search;
        let is_unknown = search.held_by_rule.is_none() && (search.outlook.is_none() || search.outage.is_some());
        if is_unknown && self.earlier_progress().is_some() && is_same_version {
            return;
        }

        let status = &mut self.report.status;
        let earlier_hold = earlier.held.as_ref().filter(|_| is_same_version);
        status.held = holds::report::status(attempt.search.held_by_rule.clone(), earlier_hold, self.now);

        let condition = match (&status.held, &status.waiting) {
            (Some(held), _) => holds::report::condition(held),
            (None, Some(waiting)) if matches!(waiting.reason, Reason::Pinned | Reason::NeededByDependent) => {
                Condition::new(ConditionType::UpgradeHeld, true, &waiting.reason, shorten(&waiting.message))
            }
            _ => return status.conditions.unset(ConditionType::UpgradeHeld),
        };
        let observed_generation = self.extension.metadata.generation;
        status.conditions.set_at(Condition { observed_generation, ..condition }, self.now);
    }

    fn show_trials(&mut self, state: &State) {
        let status = &mut self.report.status;

        status.trial_csv = state.trial.as_ref().map(|trial| trial.bundle.clone());
        status.rejected_csvs = state.failed_bundles();
        status.observed_retry = state.observed_retry.clone();
    }

    fn show_cause(&mut self, attempt: &Attempt) {
        self.report.status.cause = match &attempt.trouble {
            Some(Trouble::Pods(cause)) => Some(cause.clone()),
            Some(Trouble::Overdue) | None => None,
        };
    }

    fn show_install(&mut self, state: &State, attempt: &Attempt, is_rereading: bool) {
        self.report.status.history = state.entries();

        let Some(installed) = &state.installed else {
            let reason = if attempt.setback.is_some() { Reason::Failed } else { Reason::Absent };

            self.report.status.install = None;
            if is_rereading {
                return;
            }
            return self.set(ConditionType::Installed, ConditionStatus::False, reason, "No bundle installed");
        };

        self.report.status.install = Some(Installed {
            bundle: installed.bundle_name(),
            previous: state.previous.as_ref().map(Revision::bundle_name),
            rolling_out: self.next_bundle(state, attempt, is_rereading).filter(|next| next.name != installed.name),
            catalog: state.catalog.clone(),
            properties: installed.properties.clone(),
            chart: installed.is_chart(),
            verification: installed.verification.clone(),
        });

        let bundle = if installed.image.is_empty() { &installed.name } else { &installed.image };
        let message = format!("Installed bundle {bundle} successfully");
        self.set(ConditionType::Installed, ConditionStatus::True, Reason::Succeeded, &message);
    }

    /// The bundle that the extension is moving to, or would move to if nothing were in its way.
    fn next_bundle(&self, state: &State, attempt: &Attempt, is_rereading: bool) -> Option<BundleName> {
        if let Some(target) = &state.target {
            return Some(target.bundle_name());
        }
        if is_rereading {
            return self.extension.status.install.as_ref()?.rolling_out.clone();
        }

        // A bundle that has not been let through is not on its way, so a rollback must not take it for the current one.
        if attempt.search.held.is_some() {
            return None;
        }
        attempt.search.chosen.clone()
    }
}

/// The bundle that would come next, if something keeps its rollout from beginning.
fn waiting(state: &State, attempt: &Attempt) -> Option<Waiting> {
    if attempt.search.held.is_some() {
        return attempt.search.held.clone();
    }

    if let Some(chosen) = &attempt.search.chosen
        && state.active(&chosen.name).is_none()
    {
        let setback = attempt.setback.as_ref()?;
        let message = shorten(&setback.message).into();

        return Some(Waiting { bundle: chosen.clone(), reason: setback.reason.clone(), message, summary: Vec::new() });
    }

    if state.target.is_some() {
        return None;
    }
    attempt.search.outlook.as_ref()?.ruled_out.clone()
}
