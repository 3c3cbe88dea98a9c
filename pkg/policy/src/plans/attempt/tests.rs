use olm_api::installplan::{Step, StepResource};

use super::{ErrorClass::*, *};
use crate::plans::samples::at;

const TIMEOUT: Duration = Duration::from_secs(60);

/// An attempt at a plan with one step, which started at second 0.
#[derive(Clone, Debug)]
struct Case {
    phase: Phase,
    start_time: Option<Timestamp>,
    step_before: StepStatus,
    step_after: StepStatus,
    error: Option<ErrorClass>,
    history: History,
    now: i64,
}

/// The step meets an error and stays as it was, long after the timeout.
fn late(error: ErrorClass) -> Case {
    Case {
        phase: Phase::Installing,
        start_time: Some(at(0)),
        step_before: StepStatus::Unknown,
        step_after: StepStatus::Unknown,
        error: Some(error),
        history: History { rights: Rights::Sufficient, failing_since: None },
        now: 100,
    }
}

/// There is no error, and the step stays in this status.
fn without_error(step: StepStatus) -> Case {
    Case { step_before: step.clone(), step_after: step, error: None, ..late(Lasting) }
}

fn rights(rights: Rights) -> History {
    History { rights, failing_since: None }
}

fn failing_since(second: i64) -> History {
    History { rights: Rights::Sufficient, failing_since: Some(at(second)) }
}

fn retry(seconds_left: Option<u64>) -> Verdict {
    Verdict::Retry { message: "refused".into(), time_left: seconds_left.map(Duration::from_secs) }
}

fn fail() -> Verdict {
    Verdict::Fail { message: "refused".into() }
}

impl Case {
    fn status(&self, step: &StepStatus) -> Status {
        let resource = StepResource { kind: "Widget".into(), name: "blue".into(), ..StepResource::default() };

        Status {
            phase: Some(self.phase.clone()),
            start_time: self.start_time,
            message: "an earlier error".into(),
            plan: vec![Step { resource, status: step.clone(), ..Step::default() }],
            ..Status::default()
        }
    }

    fn conclude(&self) -> Conclusion {
        let attempt = Attempt {
            stored: &self.status(&self.step_before),
            attempted: &self.status(&self.step_after),
            error: self.error.map(|class| StepError { class, message: "refused".into() }),
            history: self.history,
        };
        conclude(&attempt, TIMEOUT, at(self.now))
    }
}

#[test]
fn a_plan_without_an_error_is_complete_once_its_crds_are_established() {
    let waiting = without_error(StepStatus::WaitingForApi);
    let cases = [
        (without_error(StepStatus::Created), Verdict::Complete { skipped: vec![] }),
        (without_error(StepStatus::NotCreated), Verdict::Complete { skipped: vec!["Widget blue".into()] }),
        (Case { now: 10, ..waiting.clone() }, Verdict::AwaitCrd { time_left: Duration::from_secs(50) }),
        (
            waiting,
            Verdict::Retry { message: "the API server has not established CRD blue yet".into(), time_left: None },
        ),
    ];

    for (case, expected) in cases {
        assert_eq!(case.conclude().verdict, expected, "{case:?}");
    }
}

#[test]
fn only_an_error_that_is_the_bundles_fault_fails_a_plan() {
    let cases = [
        (Case { now: 10, ..late(Lasting) }, retry(Some(50))),
        (late(Lasting), fail()),
        (late(Forbidden), retry(None)),
        (late(Unanswered), retry(None)),
        (late(Obstructed), retry(None)),
        (Case { phase: Phase::Complete, ..late(Lasting) }, retry(None)),
        (Case { phase: Phase::Failed, ..late(Lasting) }, fail()),
    ];

    for (case, expected) in cases {
        assert_eq!(case.conclude().verdict, expected, "{case:?}");
    }
}

#[test]
fn a_transient_error_has_a_timeout_of_its_own() {
    // Each case gives the verdict, and the second since which the error is then said to have lasted.
    let cases = [
        (late(Transient), retry(Some(60)), Some(100)),
        (Case { history: failing_since(70), ..late(Transient) }, retry(Some(30)), Some(70)),
        (Case { history: failing_since(30), ..late(Transient) }, fail(), Some(30)),
        (
            Case { history: failing_since(30), step_after: StepStatus::Created, ..late(Transient) },
            retry(Some(60)),
            Some(100),
        ),
        (Case { history: failing_since(70), ..late(Lasting) }, fail(), None),
        (Case { phase: Phase::Failed, ..late(Transient) }, fail(), None),
        (Case { phase: Phase::Complete, ..late(Transient) }, retry(None), None),
    ];

    for (case, verdict, since) in cases {
        let conclusion = case.conclude();

        assert_eq!(conclusion.verdict, verdict, "{case:?}");
        assert_eq!(conclusion.history.failing_since, since.map(at), "{case:?}");
    }
}

#[test]
fn a_timeout_that_passed_through_no_fault_of_the_bundle_starts_again() {
    let cases = [
        (late(Lasting), 0),
        (Case { start_time: None, ..late(Lasting) }, 100),
        (Case { step_after: StepStatus::Created, ..late(Lasting) }, 100),
        (Case { step_after: StepStatus::Created, now: 10, ..late(Lasting) }, 0),
        (Case { history: rights(Rights::Lacking), ..late(Lasting) }, 100),
        (Case { history: rights(Rights::Lacking), ..late(Forbidden) }, 0),
        (Case { history: rights(Rights::Unknown), ..late(Lasting) }, 100),
        (Case { history: rights(Rights::Unknown), ..late(Forbidden) }, 0),
        (Case { history: rights(Rights::Unknown), phase: Phase::Failed, ..late(Lasting) }, 0),
    ];

    for (case, start_time) in cases {
        assert_eq!(case.conclude().start_time, at(start_time), "{case:?}");
    }
}

#[test]
fn a_lack_of_rights_is_remembered() {
    assert_eq!(late(Forbidden).conclude().history.rights, Rights::Lacking);
    assert_eq!(late(Lasting).conclude().history.rights, Rights::Sufficient);
}

#[test]
fn a_failed_plan_resumes_when_it_makes_progress() {
    let stuck = Case { phase: Phase::Failed, ..late(Lasting) };
    assert!(!stuck.conclude().resumes);

    let conclusion = Case { step_after: StepStatus::Created, ..stuck }.conclude();
    assert!(conclusion.resumes);
    assert_eq!(conclusion.verdict, retry(Some(60)));
}
