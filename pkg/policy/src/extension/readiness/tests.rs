use jiff::Timestamp;
use olm_api::{Cause, CauseReason, extension::Waiting};
use serde_json::json;

use super::*;
use crate::extension::{
    attempt::Trouble,
    samples::{extension, failing, installed, on_trial, reading, ready, revision, unready, upgrading, with_spec},
    status::report,
};

const START: Timestamp = Timestamp::UNIX_EPOCH;

/// The one of `Ready`, `Reconciling` and `Stalled` that is true, and its reason.
fn judged(extension: &ClusterExtension, state: &State, attempt: &Attempt) -> String {
    let status = report(extension, state, attempt, START).status;
    let is_readiness = |type_: &str| ReadinessType::NAMES.contains(&type_);

    let condition = status.conditions.iter().find(|condition| is_readiness(&condition.type_) && condition.is_true());
    condition.map(|condition| format!("{} {}", condition.type_, condition.reason)).unwrap()
}

fn settled() -> ClusterExtension {
    let mut extension = extension(json!({}), &[]);
    extension.status = report(&extension, &installed("1.0.0"), &ready(), START).status;
    extension
}

/// 1.0.0 runs again after 2.0.0 has failed its trial.
fn after_failed_trial(extension: &ClusterExtension) -> State {
    let mut state = on_trial("1.0.0", "2.0.0");
    state.fail_trial("2.0.0 failed".into());
    state.begin_rollout(extension, revision("1.0.0"), START);
    state.note_rollback(extension, "1.0.0".into());
    state.finish_rollout(extension, START);
    state
}

#[test]
fn a_rollout_is_normal_progress_until_its_pods_are_in_trouble() {
    let extension = settled();
    let first_install = State { target: Some(revision("1.0.0")), ..State::default() };
    let mut going_back = State { target: Some(revision("1.0.0")), ..installed("2.0.0") };
    going_back.note_rollback(&extension, "1.0.0".into());
    let mut stabilizing = on_trial("1.0.0", "2.0.0");
    stabilizing.finish_rollout(&extension, START);

    let unpullable = Trouble::Pods(Cause::new(CauseReason::ImageNotPulled, "no such image"));
    let cases = [
        (first_install, unready(), "Reconciling Installing"),
        (upgrading(), unready(), "Reconciling Upgrading"),
        (going_back, unready(), "Reconciling RollingBack"),
        (upgrading(), Attempt { trouble: Some(unpullable), ..unready() }, "Reconciling OperatorUnhealthy"),
        (upgrading(), Attempt { trouble: Some(Trouble::Overdue), ..unready() }, "Reconciling OperatorUnhealthy"),
        (installed("1.0.0"), unready(), "Reconciling OperatorUnhealthy"),
        (stabilizing, ready(), "Reconciling Stabilizing"),
        (installed("1.0.0"), ready(), "Ready Installed"),
    ];

    for (row, (state, attempt, expected)) in cases.into_iter().enumerate() {
        assert_eq!(judged(&extension, &state, &attempt), expected, "row {row}");
    }
}

#[test]
fn reading_changes_only_the_readiness_of_a_new_spec() {
    let mut edited = settled();
    edited.metadata.generation += 1;

    assert_eq!(judged(&settled(), &installed("1.0.0"), &reading()), "Ready Installed");
    assert_eq!(judged(&edited, &installed("1.0.0"), &reading()), "Reconciling Resolving");
}

#[test]
fn only_some_setbacks_leave_a_running_operator_ready() {
    let unpinned = extension(json!({}), &[]);
    let pinned_higher = extension(json!({"version": "2.x"}), &[]);
    let rejected = extension(json!({}), &["1.0.0"]);
    let while_unready = |reason| Attempt { probes: unready().probes, ..failing(reason) };

    let cases = [
        (&unpinned, failing(Reason::CatalogUnavailable), "Ready CatalogUnavailable"),
        (&pinned_higher, failing(Reason::CatalogUnavailable), "Reconciling CatalogUnavailable"),
        (&unpinned, while_unready(Reason::CatalogUnavailable), "Reconciling OperatorUnhealthy"),
        (&rejected, failing(Reason::RollbackRefused), "Ready RollbackRefused"),
        (&rejected, while_unready(Reason::RollbackRefused), "Stalled RollbackRefused"),
        (&unpinned, failing(Reason::UnsafeCrdChange), "Stalled UnsafeCRDChange"),
        (&unpinned, failing(Reason::SignatureRefused), "Ready SignatureRefused"),
        (&unpinned, failing(Reason::BundleUnpackFailed), "Reconciling BundleUnpackFailed"),
    ];

    for (extension, attempt, expected) in cases {
        assert_eq!(judged(extension, &installed("1.0.0"), &attempt), expected);
    }
}

#[test]
fn a_wait_for_approval_stalls_only_an_extension_that_lacks_what_it_asks_for() {
    let held = Waiting { reason: Reason::RequiresApproval, ..Waiting::default() };
    let mut attempt = ready();
    attempt.search.held = Some(held);
    let cases = [
        (json!({}), State::default(), "Stalled RequiresApproval"),
        (json!({}), installed("1.0.0"), "Ready UpgradeAwaitsApproval"),
        (json!({"version": "2.x"}), installed("1.0.0"), "Stalled RequiresApproval"),
    ];

    for (filter, state, expected) in cases {
        assert_eq!(judged(&extension(filter, &[]), &state, &attempt), expected);
    }
}

#[test]
fn an_automatic_rollback_is_stalled_until_an_admin_accepts_it() {
    let rolls_back = with_spec(json!({"onFailure": "Rollback"}));
    let cases = [
        (rolls_back.clone(), "Stalled RolledBack"),
        (extension(json!({}), &["2.0.0"]), "Ready Installed"),
        (extension(json!({"version": "1.x"}), &[]), "Ready Installed"),
    ];

    for (extension, expected) in cases {
        let mut state = after_failed_trial(&rolls_back);
        state.forget_outdated_rollback(&extension);

        assert_eq!(judged(&extension, &state, &ready()), expected);
    }
}

#[test]
fn a_rollback_out_of_the_pin_is_stalled() {
    let extension = extension(json!({"version": "2.0.0"}), &["2.0.0"]);
    let mut state = installed("1.0.0");
    state.note_rollback(&extension, "1.0.0".into());

    assert_eq!(judged(&extension, &state, &ready()), "Stalled RolledBack");
}
