use serde_json::{Value, json};

use super::*;
use crate::plans::samples::{finished_upgrade, in_phase, namespace, with_db, with_plan};

fn observed(namespace: &Namespace) -> Observed<'_> {
    let subscription = &namespace.subscriptions[0];
    Observed { namespace, subscription, record: Record::Kept, has_catalog: true, is_resolved: true }
}

/// The state and the reason.
fn summary(observed: &Observed) -> String {
    match judge(observed) {
        Some(readiness) => format!("{} {}", readiness.state, readiness.reason),
        None => "unchanged".into(),
    }
}

/// Gives the Subscription one true condition.
fn condition(type_: &str, reason: &str) -> Value {
    with_db(json!({"status": {"conditions": [{"type": type_, "status": "True", "reason": reason}]}}))
}

fn assert_cases<const N: usize>(cases: [(Vec<&Value>, &str); N]) {
    for (changes, expected) in cases {
        let namespace = namespace(&[&[&finished_upgrade()], &changes[..]].concat());
        assert_eq!(summary(&observed(&namespace)), expected, "{changes:?}");
    }
}

#[test]
fn a_subscription_is_ready_when_the_version_that_it_asks_for_runs() {
    let no_csv = json!({"csvs": {"db.2": null}});

    assert_cases([
        (vec![], "Ready Installed"),
        (vec![&with_db(json!({"spec": {"version": "2.x"}}))], "Ready Installed"),
        (vec![&with_db(json!({"spec": {"version": "3.x"}}))], "Reconciling Upgrading"),
        (vec![&with_db(json!({"spec": {"rejectedCSVs": ["db.2"]}}))], "Reconciling RollingBack"),
        (vec![&with_db(json!({"status": {"trialCSV": "db.2"}}))], "Reconciling Stabilizing"),
        (vec![&with_db(json!({"status": {"currentCSV": "db.3"}}))], "Reconciling Installing"),
        (vec![&json!({"csvs": {"db.2": in_phase("Installing")}})], "Reconciling Installing"),
        (vec![&json!({"csvs": {"db.1": {}}})], "Reconciling Installing"),
        (vec![&no_csv], "Stalled NotInstalled"),
        (vec![&no_csv, &with_db(json!({"status": null}))], "Reconciling Resolving"),
    ]);
}

#[test]
fn trouble_stalls_a_subscription_only_if_it_takes_a_person() {
    let plan_failed = condition("InstallPlanFailed", "PreflightFailed");
    let retrying = with_db(json!({"spec": {"onFailure": "Retry"}}));

    assert_cases([
        (vec![&condition("PinNotSatisfiable", "BelowInstalled")], "Stalled BelowInstalled"),
        (vec![&plan_failed], "Stalled PreflightFailed"),
        (vec![&plan_failed, &retrying], "Reconciling PreflightFailed"),
        (vec![&condition("InstallPlanPending", "Held")], "Stalled Held"),
        (vec![&condition("ResolutionFailed", "ConstraintsNotSatisfiable")], "Stalled ConstraintsNotSatisfiable"),
        (vec![&condition("BundleUnpacking", "UnpackingInProgress")], "Reconciling UnpackingInProgress"),
        (vec![&condition("OperatorUnhealthy", "ComponentUnhealthy")], "Reconciling ComponentUnhealthy"),
        (vec![&condition("RolledBack", "NotStable")], "Stalled RolledBack"),
    ]);
}

#[test]
fn a_refused_rollback_is_grave_only_for_an_operator_that_does_not_run() {
    let rejected = with_db(json!({"spec": {"rejectedCSVs": ["db.2"]}}));
    let failed = json!({"csvs": {"db.2": in_phase("Failed")}});
    let refused = condition("RollbackRefused", "NoPreviousVersion");
    let searching = with_db(json!({"status": {"conditions": [{"type": "RollbackRefused", "status": "Unknown"}]}}));

    assert_cases([
        (vec![&rejected, &refused], "Ready RollbackRefused"),
        (vec![&rejected, &refused, &failed], "Stalled NoPreviousVersion"),
        (vec![&rejected, &condition("RollbackRefused", "NoRecord"), &failed], "Reconciling NoRecord"),
        (vec![&rejected, &searching], "Reconciling RollingBack"),
    ]);
}

#[test]
fn a_pin_to_a_rejected_version_is_reported_once_the_old_one_runs() {
    let pinned = with_db(json!({"spec": {"version": "3.0.0", "rejectedCSVs": ["db.3"]}}));
    let rejected = condition("PinNotSatisfiable", "VersionRejected");

    assert_cases([
        (vec![&pinned, &rejected], "Stalled RolledBack"),
        (vec![&pinned, &rejected, &json!({"csvs": {"db.2": in_phase("Installing")}})], "Reconciling Installing"),
    ]);
}

#[test]
fn a_pending_csv_gives_its_reason_unless_the_wait_is_normal() {
    let pending = |reason: &str, requirement: &str| {
        let status = json!({"phase": "Pending", "reason": reason, "requirementStatus": [{"status": requirement}]});
        json!({"csvs": {"db.2": {"status": status}}})
    };

    assert_cases([
        (vec![&pending("RequirementsNotMet", "NotPresent")], "Reconciling RequirementsNotMet"),
        (vec![&pending("RequirementsNotMet", "PresentNotAvailable")], "Reconciling Installing"),
        (vec![&pending("OperatorConditionNotUpgradeable", "Present")], "Reconciling OperatorConditionNotUpgradeable"),
    ]);
}

#[test]
fn a_running_operator_stays_ready_while_its_catalog_is_away() {
    let unreadable = condition("ResolutionFailed", "ErrorPreventedResolution");

    assert_cases([
        (vec![&unreadable], "Ready CatalogUnavailable"),
        (vec![&unreadable, &json!({"csvs": {"db.2": null}})], "Reconciling ErrorPreventedResolution"),
        (vec![&unreadable, &json!({"group": null})], "Reconciling ErrorPreventedResolution"),
    ]);

    let unsatisfiable = namespace(&[&finished_upgrade(), &condition("ResolutionFailed", "ConstraintsNotSatisfiable")]);
    assert_eq!(summary(&Observed { has_catalog: false, ..observed(&unsatisfiable) }), "Ready CatalogUnavailable");
}

#[test]
fn an_approval_stalls_only_a_subscription_that_has_nothing_acceptable_running() {
    let pending = condition("InstallPlanPending", "RequiresApproval");
    let manual = with_plan(in_phase("RequiresApproval"));

    assert_cases([
        (vec![&pending, &manual], "Ready UpgradeAwaitsApproval"),
        (vec![&pending, &manual, &json!({"csvs": {"db.2": null}})], "Stalled RequiresApproval"),
        (vec![&pending, &manual, &with_plan(json!({"spec": {"approved": true}}))], "Reconciling Installing"),
        (vec![&pending, &with_plan(in_phase("Installing"))], "Reconciling Installing"),
    ]);
}

#[test]
fn before_the_catalogs_are_consulted_only_a_new_spec_changes_the_readiness() {
    for (generation, expected) in [(1, "unchanged"), (2, "Reconciling Resolving")] {
        let change = with_db(json!({"metadata": {"generation": generation}, "status": {"observedGeneration": 1}}));
        let namespace = namespace(&[&finished_upgrade(), &change]);

        assert_eq!(summary(&Observed { is_resolved: false, ..observed(&namespace) }), expected);
    }
}

#[test]
fn a_subscription_that_rolls_back_is_ready_once_its_version_is_recorded() {
    let namespace = namespace(&[&finished_upgrade(), &with_db(json!({"spec": {"onFailure": "Rollback"}}))]);

    assert_eq!(summary(&Observed { record: Record::Missing, ..observed(&namespace) }), "Reconciling Upgrading");
    assert_eq!(summary(&observed(&namespace)), "Ready Installed");
}
