//! The verdict on one attempt at a plan's steps.
//!
//! A plan retries an error until the retry timeout has passed since its `startTime`, and then fails. The timeout is for
//! a bundle that cannot be installed, so time that is spent in other ways does not count:
//!
//! - If the timeout passed while the plan made progress or waited for rights, it starts again.
//! - Missing rights, an API server that is away, and an obstacle that may go are retried without limit.
//! - A transient error fails a plan only once it has lasted for a whole timeout itself.

use std::time::Duration;

use jiff::Timestamp;
use olm_api::{
    installplan::{Phase, Status, StepStatus},
    time,
};

use super::is_deferred;

/// What an error means for the plan that met it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// The installing account lacks a right.
    Forbidden,
    /// The API server is away, or is too busy to answer.
    Unanswered,
    /// An obstacle of the kind that a plan waits out.
    Obstructed,
    /// The API server failed the request in a way that may not happen again.
    Transient,
    /// The same is likely to happen every time.
    Lasting,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepError {
    pub class: ErrorClass,
    pub message: String,
}

/// Whether the plan had the rights that it needed, at the attempt that its stored status reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rights {
    /// That attempt was another process's, or there has been none.
    #[default]
    Unknown,
    Lacking,
    Sufficient,
}

/// What the daemon remembers of a plan's earlier attempts. A status has no field for these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct History {
    pub rights: Rights,
    /// Since when every attempt has ended in a transient error.
    pub failing_since: Option<Timestamp>,
}

pub struct Attempt<'a> {
    /// The plan's status before the attempt.
    pub stored: &'a Status,
    /// The same, with the statuses that the attempt gave to the steps.
    pub attempted: &'a Status,
    pub error: Option<StepError>,
    pub history: History,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// `skipped` has the kind and name of each object whose optional API the cluster lacks.
    Complete {
        skipped: Vec<String>,
    },
    /// Every step has run, and a CRD is yet to be established.
    AwaitCrd {
        time_left: Duration,
    },
    /// `time_left` is `None` for an error that is retried although the timeout has passed.
    Retry {
        message: String,
        time_left: Option<Duration>,
    },
    Fail {
        message: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conclusion {
    pub verdict: Verdict,
    /// The plan's `startTime` from now on.
    pub start_time: Timestamp,
    /// Whether a plan that had failed has made progress, and so is installing again.
    pub resumes: bool,
    /// What to remember for the next attempt.
    pub history: History,
}

pub fn conclude(attempt: &Attempt, timeout: Duration, now: Timestamp) -> Conclusion {
    let start_time = attempt.start_time(timeout, now);
    let failing_since = attempt.failing_since(now);

    // Time in which no attempt was made must not turn one transient error into a failure. `None` is the lesser value.
    let time_left_to_plan = time_left(start_time, timeout, now);
    let time_left_to_error = failing_since.and_then(|since| time_left(since, timeout, now));
    let verdict = attempt.verdict(time_left_to_plan.max(time_left_to_error));

    let rights = if attempt.ended_in(ErrorClass::Forbidden) { Rights::Lacking } else { Rights::Sufficient };
    Conclusion { verdict, start_time, resumes: attempt.resumes(), history: History { rights, failing_since } }
}

/// `None` once the timeout has passed.
fn time_left(since: Timestamp, timeout: Duration, now: Timestamp) -> Option<Duration> {
    timeout.checked_sub(now.duration_since(since).unsigned_abs())
}

impl Attempt<'_> {
    fn ended_in(&self, class: ErrorClass) -> bool {
        self.error.as_ref().is_some_and(|error| error.class == class)
    }

    fn made_progress(&self) -> bool {
        self.stored.plan != self.attempted.plan
    }

    fn resumes(&self) -> bool {
        self.stored.phase == Some(Phase::Failed) && self.made_progress()
    }

    /// Whether the time up to this attempt was spent on progress, or on waiting for rights.
    fn is_excused(&self) -> bool {
        let waited_for_rights = match self.history.rights {
            Rights::Lacking => true,
            Rights::Sufficient => false,
            // Whatever the plan was retrying before the daemon started, it gets the benefit of the doubt.
            Rights::Unknown => self.stored.phase == Some(Phase::Installing) && !self.stored.message.is_empty(),
        };
        waited_for_rights || self.made_progress()
    }

    fn start_time(&self, timeout: Duration, now: Timestamp) -> Timestamp {
        let Some(started) = self.stored.start_time else {
            return time::whole_seconds(now);
        };
        let has_timed_out = time_left(started, timeout, now).is_none();

        // While rights are still lacking there is no need to move it, and that saves a write.
        if has_timed_out && self.is_excused() && !self.ended_in(ErrorClass::Forbidden) {
            return time::whole_seconds(now);
        }
        started
    }

    /// Since when transient errors have lasted, for a plan that they could still fail.
    fn failing_since(&self, now: Timestamp) -> Option<Timestamp> {
        let has_ended = matches!(self.stored.phase, Some(Phase::Complete | Phase::Failed)) && !self.resumes();
        if has_ended || !self.ended_in(ErrorClass::Transient) {
            return None;
        }

        match self.history.failing_since {
            Some(since) if !self.is_excused() => Some(since),
            _ => Some(now),
        }
    }

    fn verdict(&self, time_left: Option<Duration>) -> Verdict {
        if let Some(error) = &self.error {
            return self.verdict_on_error(error.clone(), time_left);
        }

        let steps = &self.attempted.plan;
        let Some(crd_step) = steps.iter().find(|step| step.status == StepStatus::WaitingForApi) else {
            let deferred = steps.iter().filter(|step| is_deferred(step));
            let skipped = deferred.map(|step| format!("{} {}", step.resource.kind, step.resource.name)).collect();
            return Verdict::Complete { skipped };
        };

        if let Some(time_left) = time_left {
            return Verdict::AwaitCrd { time_left };
        }

        // The step of a CRD that was refused ends in an error. This one only waits for a busy API server.
        let message = format!("the API server has not established CRD {} yet", crd_step.resource.name);
        self.verdict_on_error(StepError { class: ErrorClass::Unanswered, message }, None)
    }

    fn verdict_on_error(&self, error: StepError, time_left: Option<Duration>) -> Verdict {
        let is_beyond_the_bundle =
            matches!(error.class, ErrorClass::Forbidden | ErrorClass::Unanswered | ErrorClass::Obstructed);

        // A complete plan runs again only for its optional objects. Its operator is installed, so it must not fail.
        let is_complete = self.stored.phase == Some(Phase::Complete);

        if time_left.is_some() || is_beyond_the_bundle || is_complete {
            Verdict::Retry { message: error.message, time_left }
        } else {
            Verdict::Fail { message: error.message }
        }
    }
}

#[cfg(test)]
mod tests;
