//! What a CatalogSource's status says about the loading of its content.

use jiff::Timestamp;
use olm_api::{
    Condition, Readiness,
    catalogsource::{ConditionType, ConnectionState, Reason},
    time,
};

const MAX_FAILURE_CHARS: usize = 2000;

/// The outcome of a catalog's latest reading. With neither content nor a failure, the first is still under way.
#[derive(Clone)]
pub struct Observed<'a> {
    /// If there is also a failure, this is the last good copy.
    pub content: Option<Content<'a>>,
    pub failure: Option<&'a str>,
    /// The reason under which a failure or a problem is shown. It follows from where the content comes from.
    pub failure_reason: Reason,
    /// What is wrong with the catalog's pod, Service or NetworkPolicy.
    pub object_problems: &'a [String],
    /// What is wrong with the poll interval in its spec.
    pub interval_problem: Option<&'a str>,
}

#[derive(Clone)]
pub struct Content<'a> {
    pub packages: usize,
    pub digest: &'a str,
    pub read_at: Option<Timestamp>,
    /// Says which parts of the catalog could not be used.
    pub left_out: Option<String>,
}

/// One state, in each of the forms in which clients look for it.
pub struct Report {
    /// What clients of upstream OLM wait for.
    pub connection_state: ConnectionState,
    pub serving: Condition,
    pub readiness: Readiness,
    /// For `status.reason` and `status.message`, which are set only while something needs attention.
    pub reason: Option<Reason>,
    pub message: String,
}

pub fn report(observed: &Observed) -> Report {
    let problems = problems(observed);

    let mut report = match (&observed.content, observed.failure) {
        (None, None) => not_serving(ConnectionState::Connecting, Reason::Loading, ""),
        (None, Some(_)) => not_serving(ConnectionState::TransientFailure, observed.failure_reason.clone(), &problems),
        (Some(content), Some(_)) => {
            let read_at = content.read_at.map(time::text).unwrap_or_default();
            serving(Reason::Stale, format!("serving the copy read at {read_at}: {problems}"))
        }
        (Some(content), None) => {
            let reason = if content.left_out.is_some() { Reason::PartlyLoaded } else { Reason::Loaded };
            let noun = if content.packages == 1 { "package" } else { "packages" };

            serving(reason, format!("{} {noun} from {}", content.packages, content.digest))
        }
    };

    // The message has every problem, and the reason is that of the worst.
    let is_stale = report.serving.reason == Reason::Stale;
    report.message = if is_stale { report.serving.message.clone() } else { problems };

    if observed.failure.is_some() || !observed.object_problems.is_empty() {
        report.reason = Some(observed.failure_reason.clone());
    } else if observed.interval_problem.is_some() {
        report.reason = Some(Reason::InvalidIntervalError);
    }
    report
}

/// All that has gone wrong, as one text with the worst first.
fn problems(observed: &Observed) -> String {
    let mut problems = Vec::new();

    if let Some(failure) = observed.failure {
        problems.push(format!("{failure:.MAX_FAILURE_CHARS$}"));
    }
    problems.extend_from_slice(observed.object_problems);
    problems.extend(observed.interval_problem.map(String::from));
    problems.extend(observed.content.as_ref().and_then(|content| content.left_out.clone()));

    problems.join("; ")
}

fn serving(reason: Reason, message: String) -> Report {
    let ready_reason = if reason == Reason::Stale { Reason::Stale } else { Reason::Serving };

    Report {
        connection_state: ConnectionState::Ready,
        readiness: Readiness::ready(ready_reason, &message),
        serving: Condition::new(ConditionType::Serving, true, reason, message),
        reason: None,
        message: String::new(),
    }
}

fn not_serving(connection_state: ConnectionState, reason: Reason, message: &str) -> Report {
    // A wrong spec needs a person. Any other failure is retried.
    let readiness = if reason == Reason::SpecInvalidError {
        Readiness::stalled(&reason, message)
    } else {
        Readiness::reconciling(&reason, message)
    };

    Report {
        connection_state,
        readiness,
        serving: Condition::new(ConditionType::Serving, false, reason, message),
        reason: None,
        message: String::new(),
    }
}

#[cfg(test)]
mod tests {
    use olm_api::field;

    use super::*;

    fn loading() -> Observed<'static> {
        let failure_reason = Reason::RegistryServerError;
        Observed { content: None, failure: None, failure_reason, object_problems: &[], interval_problem: None }
    }

    fn loaded(left_out: Option<&str>) -> Observed<'static> {
        let left_out = left_out.map(String::from);
        let content = Content { packages: 3, digest: "sha256:1", read_at: Some(Timestamp::UNIX_EPOCH), left_out };
        Observed { content: Some(content), ..loading() }
    }

    fn failing(observed: Observed<'static>) -> Observed<'static> {
        Observed { failure: Some("no route"), ..observed }
    }

    #[test]
    fn a_catalog_is_ready_while_it_has_content() {
        let no_pod = ["no pod".to_owned()];
        let invalid = Observed { failure_reason: Reason::SpecInvalidError, ..failing(loading()) };

        // The connection's state, the reason of `Serving`, and the readiness with its reason.
        let cases = [
            (loading(), "CONNECTING Loading Reconciling/Loading"),
            (failing(loading()), "TRANSIENT_FAILURE RegistryServerError Reconciling/RegistryServerError"),
            (invalid, "TRANSIENT_FAILURE SpecInvalidError Stalled/SpecInvalidError"),
            (loaded(None), "READY Loaded Ready/Serving"),
            (loaded(Some("a bundle")), "READY PartlyLoaded Ready/Serving"),
            (failing(loaded(None)), "READY Stale Ready/Stale"),
            (Observed { object_problems: &no_pod, ..loaded(None) }, "READY Loaded Ready/Serving"),
        ];

        for (observed, expected) in cases {
            let Report { connection_state, serving, readiness, .. } = report(&observed);
            let shown = format!("{connection_state} {} {}/{}", serving.reason, readiness.state, readiness.reason);

            assert_eq!(shown, expected);
            assert_eq!(serving.is_true(), observed.content.is_some());
        }
    }

    #[test]
    fn the_message_tells_of_every_problem_and_the_reason_of_the_worst() {
        let no_pod = ["no pod".to_owned()];
        let partly = || loaded(Some("a bundle"));
        let misconfigured = |observed| Observed { interval_problem: Some("no interval"), ..observed };

        let cases = [
            (loading(), "", ""),
            (loaded(None), "", ""),
            (partly(), "", "a bundle"),
            (misconfigured(partly()), "InvalidIntervalError", "no interval; a bundle"),
            (misconfigured(failing(loading())), "RegistryServerError", "no route; no interval"),
            (Observed { object_problems: &no_pod, ..partly() }, "RegistryServerError", "no pod; a bundle"),
            (Observed { object_problems: &no_pod, ..failing(loading()) }, "RegistryServerError", "no route; no pod"),
            (
                failing(partly()),
                "RegistryServerError",
                "serving the copy read at 1970-01-01T00:00:00Z: no route; a bundle",
            ),
        ];

        for (observed, reason, message) in cases {
            let report = report(&observed);

            assert_eq!(field::text(&report.reason), reason);
            assert_eq!(report.message, message);
        }
    }
}
