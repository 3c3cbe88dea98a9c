//! The one place that acts on the result of a reconcile: its log line, its metrics, its Event and its requeue.

use std::time::Duration;

use olm_objects::Key;

use crate::{Class, Failure, Queue, Recorder, Requeue, events::Event, metrics};

/// The longest delay of [`Requeue::WithBackoff`], and so how long healing can take.
const MAX_POLL_BACKOFF: Duration = Duration::from_secs(30);
/// The longest delay after an error.
const MAX_ERROR_BACKOFF: Duration = Duration::from_secs(1000);

/// What becomes of a key after a reconcile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Requeue(Requeue),
    Error,
    /// An error that no retry can mend.
    TerminalError,
}

impl Outcome {
    /// Every value of the metrics' `result` label. They are those of controller-runtime.
    const LABELS: [&str; 4] = ["success", "error", "requeue", "requeue_after"];

    fn of(result: &Result<Requeue, Failure>) -> Self {
        let failure = match result {
            Ok(requeue) => return Self::Requeue(*requeue),
            Err(failure) => failure,
        };

        match failure.class {
            Class::Retry if failure.is_conflict() => Self::Requeue(Requeue::WithBackoff),
            Class::Retry => Self::Error,
            Class::Wait(requeue) => Self::Requeue(requeue),
            Class::Stalled => Self::TerminalError,
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Requeue(Requeue::OnChange) => "success",
            Self::Requeue(Requeue::After(_)) => "requeue_after",
            Self::Requeue(Requeue::WithBackoff) => "requeue",
            Self::Error | Self::TerminalError => "error",
        }
    }

    fn is_error(self) -> bool {
        matches!(self, Self::Error | Self::TerminalError)
    }
}

/// Makes a controller's counters appear before their first increment, so that a rate can be taken of that too.
pub(super) fn zero_counters(controller: &str) {
    for counter in [&metrics::ERRORS, &metrics::TERMINAL_ERRORS, &metrics::PANICS] {
        counter.add(&[controller], 0);
    }
    for label in Outcome::LABELS {
        metrics::RECONCILES.add(&[controller, label], 0);
    }
}

pub(super) fn act_on(result: Result<Requeue, Failure>, key: &Key, queue: &Queue, recorder: Option<&Recorder>) {
    let outcome = Outcome::of(&result);

    if let Err(failure) = &result {
        report(failure, outcome, recorder);
    }
    requeue(outcome, key, queue);
    count(outcome, queue.name());

    tracing::debug!(result = outcome.label(), "Reconciled");
}

fn report(failure: &Failure, outcome: Outcome, recorder: Option<&Recorder>) {
    if failure.is_conflict() {
        return;
    }

    if outcome.is_error() {
        tracing::error!(err = failure.message, "Reconcile failed");
    } else {
        tracing::debug!(reason = failure.reason.as_str(), cause = failure.message, "Waiting");
    }

    if let (Some(recorder), Some(subject)) = (recorder, failure.subject()) {
        recorder.record(Event::warning(subject.clone(), failure.reason.as_str(), &failure.message));
    }
}

fn requeue(outcome: Outcome, key: &Key, queue: &Queue) {
    match outcome {
        Outcome::Requeue(Requeue::OnChange) => queue.reset_backoff(key),
        Outcome::Requeue(Requeue::After(delay)) => {
            queue.reset_backoff(key);
            queue.add_after(key.clone(), delay);
        }
        Outcome::Requeue(Requeue::WithBackoff) => queue.add_with_backoff(key.clone(), MAX_POLL_BACKOFF),
        Outcome::Error => queue.add_with_backoff(key.clone(), MAX_ERROR_BACKOFF),
        Outcome::TerminalError => {}
    }
}

fn count(outcome: Outcome, controller: &str) {
    metrics::RECONCILES.add(&[controller, outcome.label()], 1);
    if outcome.is_error() {
        metrics::ERRORS.add(&[controller], 1);
    }
    if outcome == Outcome::TerminalError {
        metrics::TERMINAL_ERRORS.add(&[controller], 1);
    }
}

#[cfg(test)]
mod tests {
    use kube::core::Status;

    use super::*;
    use crate::{ApiError, Reason};

    const REASON: Reason = Reason::new("Test");

    fn refusal(code: u16) -> Failure {
        ApiError::from(Status::failure("refused", "").with_code(code)).into()
    }

    #[test]
    fn the_class_of_a_failure_decides_what_follows() {
        let in_a_minute = Requeue::After(Duration::from_secs(60));
        let cases = [
            (Ok(Requeue::OnChange), Outcome::Requeue(Requeue::OnChange), "success"),
            (Err(refusal(409)), Outcome::Requeue(Requeue::WithBackoff), "requeue"),
            (Err(refusal(500)), Outcome::Error, "error"),
            (Err(Failure::wait(in_a_minute, REASON, "")), Outcome::Requeue(in_a_minute), "requeue_after"),
            (Err(Failure::stalled(REASON, "")), Outcome::TerminalError, "error"),
        ];

        for (result, expected, label) in cases {
            let outcome = Outcome::of(&result);

            assert_eq!(outcome, expected, "{result:?}");
            assert_eq!(outcome.label(), label, "{result:?}");
        }
    }
}
