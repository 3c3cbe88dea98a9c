use serde_json::json;

use super::*;
use crate::extension::samples::{catalog, extension, installed, revision};

const START: Timestamp = Timestamp::UNIX_EPOCH;

/// A condition as `STATUS REASON`.
fn shown(report: &Report, type_: ConditionType) -> String {
    let condition = report.status.conditions.find(type_).unwrap();

    format!("{} {}", condition.status, condition.reason)
}

fn ready() -> Attempt {
    Attempt { probes: Some(Probes::Passed), ..Attempt::default() }
}

fn unready() -> Attempt {
    Attempt { probes: Some(Probes::WaitingFor("a Deployment".into())), ..Attempt::default() }
}

fn reading() -> Attempt {
    Attempt { reading: Some("a catalog".into()), ..ready() }
}

fn failing(setback: Setback) -> Attempt {
    Attempt { setback: Some(setback), ..Attempt::default() }
}

fn upgrading() -> State {
    State { target: Some(revision("2.0.0")), started: Some(START), ..installed("1.0.0") }
}

#[test]
fn progress_follows_the_attempt_and_what_was_said_before() {
    let new = extension(json!({}), &[]);
    let mut settled = new.clone();
    settled.status = report(&new, &installed("1.0.0"), &ready(), START).status;

    let retrying = failing(Setback::Retrying("no namespace".into()));
    let blocked = failing(Setback::Blocked { reason: Reason::InvalidConfiguration, message: "bad values".into() });
    let cases = [
        ("all is ready", &new, installed("1.0.0"), ready(), "True Succeeded", Recheck::OnChange),
        ("an upgrade is not ready", &settled, upgrading(), unready(), "True RollingOut", Recheck::OnChange),
        ("it has become unready", &settled, installed("1.0.0"), unready(), "True Succeeded", Recheck::OnChange),
        ("a first reading", &new, State::default(), reading(), "True RollingOut", Recheck::OnChange),
        ("a reading after a restart", &settled, installed("1.0.0"), reading(), "True Succeeded", Recheck::OnChange),
        ("an error", &settled, installed("1.0.0"), retrying, "True Retrying", Recheck::WithBackoff),
        ("a bad spec", &settled, installed("1.0.0"), blocked, "False InvalidConfiguration", Recheck::OnChange),
    ];

    for (case, extension, state, attempt, progress, recheck) in cases {
        let report = report(extension, &state, &attempt, START);

        assert_eq!(shown(&report, ConditionType::Progressing), progress, "{case}");
        assert_eq!(report.recheck, recheck, "{case}");
    }
}

#[test]
fn a_rollout_is_looked_at_again_when_its_deadline_passes() {
    let mut extension = extension(json!({}), &[]);
    extension.spec.progress_deadline_minutes = Some(10);

    let early = report(&extension, &upgrading(), &unready(), START + Duration::from_mins(4));
    assert_eq!(early.recheck, Recheck::After(Duration::from_mins(6)));
    assert_eq!(early.status.install.unwrap().rolling_out.unwrap().name, "2.0.0");

    let late = report(&extension, &upgrading(), &unready(), START + Duration::from_mins(11));
    assert_eq!(shown(&late, ConditionType::Progressing), "False ProgressDeadlineExceeded");
    assert_eq!(late.recheck, Recheck::OnChange);
}

#[test]
fn a_deprecated_bundle_counts_only_while_it_is_installed() {
    let notice = json!({"reference": {"schema": "olm.bundle", "name": "1.0.0"}, "message": "too old"});
    let deprecations = json!({"schema": "olm.deprecations", "package": "demo", "entries": [notice]});
    let mut attempt = ready();
    attempt.search.catalog = Some(catalog(&["1.0.0", "2.0.0"], &[deprecations]).catalog);

    let cases = [
        (installed("1.0.0"), "True Deprecated", "True Deprecated"),
        (installed("2.0.0"), "False NotDeprecated", "False NotDeprecated"),
        (State::default(), "False NotDeprecated", "Unknown Absent"),
    ];

    for (state, overall, of_bundle) in cases {
        let report = report(&extension(json!({}), &[]), &state, &attempt, START);

        assert_eq!(shown(&report, ConditionType::Deprecated), overall);
        assert_eq!(shown(&report, ConditionType::BundleDeprecated), of_bundle);
    }
}
