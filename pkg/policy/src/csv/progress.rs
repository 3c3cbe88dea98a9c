//! Records in a CSV's status the phases that it goes through during one reconcile.

use std::time::Duration;

use jiff::Timestamp;
use olm_api::{
    Cause,
    csv::{Phase, Reason, Status, Transition},
    time,
};

/// How many transitions `status.conditions` keeps.
const HISTORY_LENGTH: usize = 20;
const MAX_MESSAGE_CHARS: usize = 4000;

/// The phase that a CSV is to be in, and why. It may be the one that the CSV is in already.
#[derive(Clone, Debug, PartialEq)]
pub struct NextPhase {
    pub phase: Phase,
    pub reason: Reason,
    pub message: String,
    /// Why the operator's pods do not run, if that is known.
    pub cause: Option<Cause>,
}

impl NextPhase {
    pub fn new(phase: Phase, reason: Reason, message: impl Into<String>) -> Self {
        Self { phase, reason, message: message.into(), cause: None }
    }

    /// Adds a cause. The message repeats it for people who read nothing else, as in `kubectl get events`.
    pub(super) fn because_of(self, cause: Option<&Cause>) -> Self {
        let Some(cause) = cause else { return self };

        let message = format!("{}; cause: {}", self.message, cause.message);
        let cause = Cause { message: format!("{:.MAX_MESSAGE_CHARS$}", cause.message), ..cause.clone() };
        Self { message, cause: Some(cause), ..self }
    }
}

/// A status that has yet to be written.
pub struct Progress {
    pub status: Status,
    /// Each change of phase, reason or message. They are announced once the status is written.
    pub changes: Vec<Transition>,
}

impl Progress {
    pub fn new(stored: &Status) -> Self {
        Self { status: stored.clone(), changes: Vec::new() }
    }

    /// Moves the status to a phase. Returns whether that changed anything.
    pub fn enter(&mut self, next: NextPhase, now: Timestamp) -> bool {
        let status = &mut self.status;
        let message = format!("{:.MAX_MESSAGE_CHARS$}", next.message);

        // The message changes whenever the cause does, so the cause alone is never news.
        status.cause = next.cause;

        let is_new_phase = status.phase.as_ref() != Some(&next.phase);
        let is_new_reason = status.reason.as_ref() != Some(&next.reason);
        if !is_new_phase && !is_new_reason && status.message == message {
            return false;
        }

        status.phase = Some(next.phase);
        status.reason = Some(next.reason);
        status.message = message;
        status.last_update_time = Some(time::whole_seconds(now));
        if is_new_phase {
            status.last_transition_time = status.last_update_time;
        }

        let change = Transition {
            phase: status.phase.clone(),
            reason: status.reason.clone(),
            message: status.message.clone(),
            last_update_time: status.last_update_time,
            last_transition_time: status.last_transition_time,
        };
        if is_new_phase || is_new_reason {
            status.conditions.push(change.clone());
        }
        let excess = status.conditions.len().saturating_sub(HISTORY_LENGTH);
        status.conditions.drain(..excess);

        self.changes.push(change);
        true
    }

    /// Whether the phase must be written before another follows it, so that clients see it.
    pub fn must_be_written(&self) -> bool {
        matches!(self.status.phase, Some(Phase::Succeeded | Phase::Failed))
    }

    /// Takes back the record of a retry that failed for the same reason as before, so that the status does not flap.
    pub fn forget_repeated_failure(&mut self, stored: &Status) {
        let status = &mut self.status;

        let is_repeated =
            stored.phase == Some(Phase::Failed) && status.phase == stored.phase && status.reason == stored.reason;
        if !is_repeated {
            return;
        }

        status.conditions.clone_from(&stored.conditions);
        status.last_transition_time = stored.last_transition_time;
        if status.message == stored.message {
            status.last_update_time = stored.last_update_time;
        }
        self.changes.clear();
    }

    /// The changes that get an Event. The steps that every install passes through get none, unless the CSV stops there.
    pub fn notable_changes(&self) -> Vec<&Transition> {
        let mut notable = Vec::new();

        for (index, change) in self.changes.iter().enumerate() {
            let is_routine = match change.reason {
                Some(Reason::RequirementsUnknown) => true,
                // As the first change, it ends a wait that the stored status shows.
                Some(Reason::AllRequirementsMet) => index > 0,
                Some(Reason::InstallSucceeded) => change.phase == Some(Phase::Installing),
                _ => false,
            };
            let is_last = index + 1 == self.changes.len();

            if is_last || !is_routine {
                notable.push(change);
            }
        }
        notable
    }

    pub fn time_in_phase(&self, now: Timestamp) -> Duration {
        time_in_phase(&self.status, now)
    }
}

/// Zero if the status has no time, or one in the future.
pub(super) fn time_in_phase(status: &Status, now: Timestamp) -> Duration {
    let since = status.last_transition_time.unwrap_or(now);
    now.duration_since(since).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn failed(message: &str) -> NextPhase {
        NextPhase::new(Phase::Failed, Reason::OwnerConflict, message)
    }

    fn pending() -> NextPhase {
        NextPhase::new(Phase::Pending, Reason::RequirementsUnknown, "")
    }

    /// A status that failed at second 1.
    fn stored() -> Status {
        let mut progress = Progress::new(&Status::default());
        progress.enter(failed("first"), at(1));
        progress.status
    }

    #[test]
    fn times_and_history_follow_what_changed() {
        let new_reason = NextPhase::new(Phase::Failed, Reason::NoOperatorGroup, "first");

        // The last three are the seconds of the update and of the transition, and the length of the history.
        let cases = [
            ("nothing", failed("first"), false, 1, 1, 1),
            ("the message", failed("second"), true, 2, 1, 1),
            ("the reason", new_reason, true, 2, 1, 2),
            ("the phase", pending(), true, 2, 2, 2),
        ];

        for (case, next, is_change, updated, transitioned, history) in cases {
            let mut progress = Progress::new(&stored());

            assert_eq!(progress.enter(next, at(2)), is_change, "{case}");
            assert_eq!(progress.changes.len(), usize::from(is_change), "{case}");
            assert_eq!(progress.status.last_update_time, Some(at(updated)), "{case}");
            assert_eq!(progress.status.last_transition_time, Some(at(transitioned)), "{case}");
            assert_eq!(progress.status.conditions.len(), history, "{case}");
        }
    }

    #[test]
    fn routine_steps_get_an_event_only_where_the_csv_stops() {
        let unknown = (Phase::Pending, Reason::RequirementsUnknown);
        let unmet = (Phase::Pending, Reason::RequirementsNotMet);
        let rotating = (Phase::Pending, Reason::NeedsCertRotation);
        let met = (Phase::InstallReady, Reason::AllRequirementsMet);
        let written = (Phase::Installing, Reason::InstallSucceeded);
        let waiting = (Phase::Installing, Reason::InstallWaiting);
        let running = (Phase::Succeeded, Reason::InstallSucceeded);

        let cases = [
            (vec![&unknown, &met, &written, &waiting], vec!["InstallWaiting"]),
            (vec![&unknown], vec!["RequirementsUnknown"]),
            (vec![&unknown, &unmet], vec!["RequirementsNotMet"]),
            (vec![&met, &written, &running], vec!["AllRequirementsMet", "InstallSucceeded"]),
            (vec![&rotating, &met, &written, &waiting], vec!["NeedsCertRotation", "InstallWaiting"]),
        ];

        for (steps, expected) in cases {
            let mut progress = Progress::new(&Status::default());
            for (phase, reason) in &steps {
                progress.enter(NextPhase::new(phase.clone(), reason.clone(), ""), at(1));
            }

            let notable = progress.notable_changes();
            let reasons: Vec<_> = notable.iter().map(|change| olm_api::field::text(&change.reason)).collect();
            assert_eq!(reasons, expected);
            assert_eq!(progress.status.conditions.len(), steps.len());
        }
    }

    #[test]
    fn a_cause_lasts_only_as_long_as_it_is_given() {
        let cause = Cause::new(olm_api::CauseReason::Crashing, "it exited");
        let mut progress = Progress::new(&stored());

        progress.enter(failed("timeout").because_of(Some(&cause)), at(2));
        assert_eq!(progress.status.message, "timeout; cause: it exited");
        assert_eq!(progress.status.cause, Some(cause));

        progress.enter(pending(), at(3));
        assert_eq!(progress.status.cause, None);
    }

    #[test]
    fn history_and_messages_are_bounded() {
        let mut progress = Progress::new(&Status::default());

        for second in 0..15 {
            progress.enter(pending(), at(second));
            progress.enter(failed(&"é".repeat(5000)), at(second));
        }

        assert_eq!(progress.status.conditions.len(), 20);
        assert_eq!(progress.status.conditions[0].last_update_time, Some(at(5)));
        assert_eq!(progress.status.message.chars().count(), 4000);
    }

    #[test]
    fn a_retry_that_fails_as_before_changes_at_most_the_message() {
        let reworded = Status { message: "second".into(), last_update_time: Some(at(2)), ..stored() };

        for (message, expected) in [("first", stored()), ("second", reworded)] {
            let mut progress = Progress::new(&stored());
            progress.enter(pending(), at(2));
            progress.enter(failed(message), at(2));

            progress.forget_repeated_failure(&stored());

            assert_eq!(progress.status, expected);
            assert!(progress.changes.is_empty());
        }
    }

    #[test]
    fn a_retry_that_gets_further_is_recorded() {
        let mut progress = Progress::new(&stored());
        progress.enter(pending(), at(2));

        progress.forget_repeated_failure(&stored());

        assert_eq!(progress.status.conditions.len(), 2);
        assert_eq!(progress.changes.len(), 1);
    }
}
