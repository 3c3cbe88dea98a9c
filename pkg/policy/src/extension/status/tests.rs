use serde_json::json;

use super::*;
use crate::extension::samples::{catalog, extension, failing, installed, reading, ready, revision, unready, upgrading};

const START: Timestamp = Timestamp::UNIX_EPOCH;

/// A condition as `STATUS REASON`.
fn shown(report: &Report, type_: ConditionType) -> String {
    let condition = report.status.conditions.find(type_).unwrap();

    format!("{} {}", condition.status, condition.reason)
}

#[test]
fn progress_follows_the_attempt_and_what_was_said_before() {
    let new = extension(json!({}), &[]);
    let mut settled = new.clone();
    settled.status = report(&new, &installed("1.0.0"), &ready(), START).status;

    let retrying = failing(Reason::NamespaceNotFound);
    let blocked = failing(Reason::InvalidConfiguration);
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
fn a_held_upgrade_keeps_its_status_while_its_bundle_is_pulled_again() {
    let state = installed("1.0.0");
    let of_upgrade = |mut attempt: Attempt| {
        attempt.search.chosen = Some(revision("2.0.0").bundle_name());
        attempt
    };
    let mut extension = extension(json!({}), &[]);

    let held = report(&extension, &state, &of_upgrade(failing(Reason::UnsafeCrdChange)), START);
    assert_eq!(held.recheck, Recheck::OnChange);
    assert_eq!(held.status.waiting.as_ref().unwrap().reason, Reason::UnsafeCrdChange);

    extension.status = held.status;
    assert_eq!(report(&extension, &state, &of_upgrade(reading()), START).status, extension.status);
}

#[test]
fn what_a_person_must_mend_is_looked_at_less_and_less_often() {
    let state = installed("1.0.0");
    let mut extension = extension(json!({}), &[]);
    extension.status = report(&extension, &state, &failing(Reason::Held), START).status;
    let stalled_at = extension.status.conditions.find(ReadinessType::Stalled).unwrap().transitioned_at().unwrap();

    for (seconds_stalled, pause) in [(0, 1), (8, 8), (3600, 30)] {
        let now = stalled_at + Duration::from_secs(seconds_stalled);

        let recheck = report(&extension, &state, &failing(Reason::Held), now).recheck;
        assert_eq!(recheck, Recheck::After(Duration::from_secs(pause)));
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
