//! How an install's state, cause and hint follow from its objects.

use olm_api::{Csv, InstallPlan, Key, Subscription, field, json};
use serde_json::{Value, json};

use super::{
    Installed,
    State::{self, Progressing, Ready, Stalled, Troubled},
    lookup::{Objects, only_named},
};
use crate::{Failure, object};

fn csv(name: &str, spec: Value, status: Value) -> Csv {
    object(json!({"metadata": {"namespace": "ns", "name": name}, "spec": spec, "status": status}))
}

/// Version 2, which has replaced version 1.
fn running() -> Csv {
    csv("db.v2", json!({"version": "2.0.0", "replaces": "db.v1"}), json!({"phase": "Succeeded"}))
}

/// A Subscription that has installed version 2, with changes to its status.
fn subscription(changes: Value) -> Subscription {
    let mut status = json!({"installedCSV": "db.v2", "currentCSV": "db.v2", "installPlanRef": {"name": "plan"}});
    json::merge(&mut status, &changes);

    object(json!({
        "metadata": {"namespace": "ns", "name": "db", "uid": "uid"},
        "spec": {"name": "db", "source": "main", "sourceNamespace": "olm"},
        "status": status,
    }))
}

fn plan(status: Value) -> InstallPlan {
    object(json!({
        "metadata": {"namespace": "ns", "name": "plan"},
        "spec": {"clusterServiceVersionNames": ["db.v3"]},
        "status": status,
    }))
}

/// Its message names its type, so that a test can tell which condition was shown.
fn condition(type_: &str, status: &str, reason: &str) -> Value {
    json!({"type": type_, "status": status, "reason": reason, "message": format!("from {type_}")})
}

fn state_and_cause(install: &Installed) -> (State, Option<&str>) {
    (install.state, install.cause.as_deref())
}

#[test]
fn a_csv_is_in_trouble_when_it_has_failed_or_says_why_it_waits() {
    let requirements = json!([
        {"kind": "CRD", "name": "here", "status": "Present"},
        {"kind": "CRD", "name": "gone", "status": "NotPresent"},
        {"kind": "ServiceAccount", "name": "db", "status": "PresentNotSatisfied", "message": "lacks a right"},
    ]);
    let cases = [
        (json!({}), Progressing, None),
        (json!({"phase": "Succeeded", "message": "done"}), Ready, None),
        (json!({"phase": "Installing", "message": "installing: waiting"}), Progressing, None),
        (json!({"phase": "Failed", "message": "install timeout"}), Troubled, Some("install timeout")),
        (
            json!({"phase": "Installing", "reason": "InstallWaiting", "message": "waiting; cause: no image"}),
            Troubled,
            Some("no image"),
        ),
        (
            json!({"phase": "Pending", "message": "unmet", "requirementStatus": requirements}),
            Troubled,
            Some("unmet; CRD gone: NotPresent; ServiceAccount db: lacks a right"),
        ),
    ];

    for (status, state, cause) in cases {
        let install = Installed::of_csv(&csv("db.v2", json!({}), status.clone()));
        assert_eq!(state_and_cause(&install), (state, cause), "{status}");
    }
}

#[test]
fn a_subscription_corrects_what_its_running_csv_says() {
    let ready = condition("Ready", "True", "Installed");
    let not_ready = condition("Ready", "False", "Upgrading");
    let unresolved = condition("ResolutionFailed", "True", "");
    let cases = [
        (json!({"conditions": [ready]}), Ready, None),
        (json!({"conditions": [ready, unresolved]}), Ready, None),
        (json!({"conditions": [ready], "observedGeneration": 7}), Progressing, None),
        (json!({"conditions": [condition("Ready", "True", "UpgradeAwaitsApproval")]}), Progressing, None),
        (json!({"conditions": [not_ready]}), Progressing, Some("from Ready")),
        (json!({"conditions": [not_ready, unresolved]}), Troubled, Some("from ResolutionFailed")),
        (json!({"conditions": [not_ready, condition("Stalled", "True", "")]}), Stalled, Some("from Stalled")),
        // Upstream OLM writes no Ready condition.
        (json!({"state": "AtLatestKnown"}), Ready, None),
        (json!({"state": "UpgradePending"}), Progressing, None),
        (json!({"conditions": [{"type": "InstallPlanPending", "status": "True"}]}), Progressing, None),
        (
            json!({"conditions": [condition("InstallPlanPending", "True", "")]}),
            Troubled,
            Some("from InstallPlanPending"),
        ),
    ];

    for (status, state, cause) in cases {
        let install = Installed::of_subscription(&subscription(status.clone()), &[running()], &[]);
        assert_eq!(state_and_cause(&install), (state, cause), "{status}");
    }
}

#[test]
fn before_there_is_a_csv_the_phase_follows_the_plan() {
    let cases = [
        (vec![], "Resolving"),
        (vec![plan(json!({"phase": "Failed"}))], "Installing"),
        (vec![plan(json!({"phase": "RequiresApproval"}))], "RequiresApproval"),
    ];

    for (plans, phase) in cases {
        let install = Installed::of_subscription(&subscription(json!({})), &[], &plans);
        assert_eq!(field::text(&install.phase), phase);
        assert_eq!(install.pending.is_some(), phase == "RequiresApproval");
    }
}

#[test]
fn a_plan_without_a_subscription_speaks_for_its_csv() {
    let cases = [
        (json!({"phase": "Installing"}), Progressing, None),
        (json!({"phase": "Installing", "message": "retrying"}), Troubled, Some("retrying")),
        (json!({"phase": "Installing", "conditions": [condition("Installed", "False", "Held")]}), Stalled, None),
        (json!({"phase": "Failed", "message": "denied"}), Stalled, Some("denied")),
    ];

    for (status, state, cause) in cases {
        let install = Installed::of_plan(&Key::new("ns", "db.v3"), &[plan(status.clone())]);
        assert_eq!(state_and_cause(&install), (state, cause), "{status}");
    }
}

#[test]
fn an_extension_follows_its_progressing_and_available_conditions() {
    let progress = |status, reason| condition("Progressing", status, reason);
    let outdated = json!({"type": "Progressing", "status": "True", "reason": "Succeeded", "observedGeneration": 7});
    let unavailable = condition("Available", "False", "ProbeFailure");
    let cases = [
        (json!([]), Progressing, None, "Installing"),
        (json!([outdated]), Progressing, None, "Installing"),
        (json!([progress("True", "Succeeded")]), Ready, None, "Succeeded"),
        (json!([progress("True", "Succeeded"), unavailable]), Progressing, Some("from Available"), "Installing"),
        (json!([progress("True", "RollingOut"), unavailable]), Progressing, Some("from Progressing"), "Installing"),
        (json!([progress("True", "Retrying")]), Troubled, Some("from Progressing"), "Installing"),
        (json!([progress("False", "Blocked")]), Stalled, Some("from Progressing"), "Failed"),
    ];

    for (conditions, state, cause, phase) in cases {
        let install = Installed::of_extension(&object(json!({"status": {"conditions": conditions}})), &[]);
        assert_eq!(state_and_cause(&install), (state, cause), "{conditions}");
        assert_eq!(field::text(&install.phase), phase, "{conditions}");
    }
}

#[test]
fn a_rollback_gives_up_a_stuck_upgrade_before_it_goes_back() {
    let cases = [
        (json!({}), "Complete", None),
        (json!({"previousCSV": "db.v1"}), "Complete", Some(("db.v2", "db.v1"))),
        (json!({"previousCSV": "db.v0"}), "Complete", None),
        (json!({"previousCSV": "db.v1", "rejectedCSVs": ["db.v1"]}), "Complete", None),
        (json!({"previousCSV": "db.v1", "currentCSV": "db.v3"}), "Failed", Some(("db.v3", "db.v2"))),
    ];

    for (status, phase, expected) in cases {
        let plans = [plan(json!({"phase": phase}))];
        let install = Installed::of_subscription(&subscription(status.clone()), &[running()], &plans);
        let rollback = install.rollback.as_ref().map(|rollback| (rollback.from.as_str(), rollback.to.as_str()));
        assert_eq!(rollback, expected, "{status}");
    }
}

#[test]
fn a_hint_is_given_for_a_trouble_or_taken_from_the_cause() {
    let cases = [
        (Troubled, "CrashLoopBackOff", "CrashLoopBackOff", Some("read the pod's log with `kubectl logs --previous`")),
        (
            Stalled,
            "catalog is forbidden",
            "catalog is forbidden",
            Some("grant the installing ServiceAccount that right"),
        ),
        (Troubled, "something new", "something new", None),
        (Progressing, "waiting for the catalog", "waiting for the catalog", None),
        (Progressing, "no such channel; hint: use stable", "no such channel", Some("use stable")),
    ];

    for (state, message, cause, hint) in cases {
        let mut install = Installed { state, cause: Some(message.into()), ..Installed::default() };
        install.add_hint();

        assert_eq!(install.cause.as_deref(), Some(cause));
        assert_eq!(install.hint.as_deref(), hint, "{message}");
    }
}

#[test]
fn each_operator_is_listed_once_and_found_by_any_of_its_names() {
    let objects = Objects {
        subscriptions: vec![subscription(json!({}))],
        csvs: vec![csv("db.v1", json!({}), json!({})), running(), csv("cache.v1", json!({}), json!({}))],
        ..Objects::default()
    };
    let mut installs = objects.installs();

    let names: Vec<&str> = installs.iter().map(|install| install.name.as_str()).collect();
    assert_eq!(names, ["db", "cache.v1"]);
    assert_eq!(only_named(&installs, "", "db.v2").unwrap().name, "db");
    assert_eq!(only_named(&installs, "", "cache").unwrap().name, "cache.v1");
    assert!(matches!(only_named(&installs, "", "queue"), Err(Failure::NotFound(_))));

    installs.push(installs[0].clone());
    assert!(matches!(only_named(&installs, "", "db"), Err(Failure::Undecided(_))));
}

#[test]
fn what_is_absent_is_empty_text_in_json() {
    let install = Installed::of_subscription(&subscription(json!({"state": "AtLatestKnown"})), &[running()], &[]);

    let expected = json!({
        "api": "v0", "namespace": "ns", "name": "db", "package": "db", "displayName": "", "channel": "",
        "catalog": "main", "pin": "", "manual": false, "csv": "db.v2", "version": "2.0.0", "phase": "Succeeded",
        "ready": true, "cause": "", "hint": "", "available": "", "held": "", "previous": "", "rollback": null,
        "pending": null, "provides": [],
    });
    assert_eq!(json::of(&install), expected);
}
