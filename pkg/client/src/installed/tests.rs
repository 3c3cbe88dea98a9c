//! How an install's state, cause and hint follow from its objects.

use olm_api::{Csv, InstallPlan, Key, Subscription, field, json};
use serde_json::{Value, json};

use super::{
    Installed,
    State::{self, Progressing, Ready, Stalled, Troubled},
    Status,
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
    let new_crd = json!({"kind": "CRD", "name": "new", "status": "PresentNotAvailable"});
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
            json!({"phase": "Installing", "cause": {"reason": "ImageNotPulled", "message": "no image"}}),
            Troubled,
            Some("no image"),
        ),
        (
            json!({"phase": "Pending", "reason": "RequirementsNotMet", "requirementStatus": requirements}),
            Troubled,
            Some("it needs CRD gone (NotPresent); ServiceAccount db (lacks a right)"),
        ),
        (
            json!({"phase": "Pending", "reason": "RequirementsNotMet", "requirementStatus": [new_crd]}),
            Progressing,
            None,
        ),
        (json!({"phase": "Pending", "reason": "RequirementsUnknown", "message": "not checked"}), Progressing, None),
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
    let unresolved = condition("ResolutionFailed", "True", "Unreadable");
    let held_up = condition("Ready", "False", "Unreadable");
    let cases = [
        (json!({"conditions": [ready]}), Ready, None),
        (json!({"conditions": [ready, unresolved]}), Ready, None),
        (json!({"conditions": [ready], "observedGeneration": 7}), Progressing, None),
        (json!({"conditions": [condition("Ready", "True", "UpgradeAwaitsApproval")]}), Progressing, None),
        (json!({"conditions": [not_ready]}), Progressing, None),
        (json!({"conditions": [held_up, unresolved]}), Troubled, Some("from ResolutionFailed")),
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
        let install = Installed::of_subscription(&subscription(status.clone()), &[running()], Some(&[]));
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
        let install = Installed::of_subscription(&subscription(json!({})), &[], Some(&plans));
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
fn upstreams_extension_follows_its_progressing_and_available_conditions() {
    let progress = |status, reason| condition("Progressing", status, reason);
    let outdated = json!({"type": "Progressing", "status": "True", "reason": "Succeeded", "observedGeneration": 7});
    let unavailable = condition("Available", "False", "ProbeFailure");
    let cases = [
        (json!([]), Progressing, None, "Installing"),
        (json!([outdated]), Progressing, None, "Installing"),
        (json!([progress("True", "Succeeded")]), Ready, None, "Succeeded"),
        (json!([progress("True", "Succeeded"), unavailable]), Progressing, None, "Installing"),
        (json!([progress("True", "RollingOut"), unavailable]), Progressing, None, "Installing"),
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
        let install = Installed::of_subscription(&subscription(status.clone()), &[running()], Some(&plans));
        let rollback = install.rollback.as_ref().map(|rollback| (rollback.from.as_str(), rollback.to.as_str()));
        assert_eq!(rollback, expected, "{status}");
    }
}

/// An extension that has installed version 2, with changes to the whole object.
fn extension(changes: Value) -> Installed {
    let mut extension = json!({
        "metadata": {"name": "db"},
        "spec": {"namespace": "ns"},
        "status": {"install": {"bundle": {"name": "db.v2", "version": "2.0.0"}}},
    });
    json::merge(&mut extension, &changes);

    Installed::of_extension(&object(extension), &[])
}

/// `Ready`, and beside it the condition of this type.
fn readiness(type_: &str, reason: &str) -> Value {
    let is_ready = if type_ == "Ready" { "True" } else { "False" };
    json!([condition("Ready", is_ready, reason), condition(type_, "True", reason)])
}

#[test]
fn both_apis_have_the_same_words_for_the_same_state() {
    let cases = [
        ("Ready", "Installed", Status::Ready),
        ("Ready", "RollbackRefused", Status::Ready),
        ("Reconciling", "Installing", Status::Installing),
        ("Stalled", "RolledBack", Status::RolledBack),
        ("Stalled", "RequiresApproval", Status::AwaitingApproval),
        ("Stalled", "Held", Status::Blocked),
    ];

    for (type_, reason, expected) in cases {
        let status = json!({"conditions": readiness(type_, reason)});

        let subscribed = Installed::of_subscription(&subscription(status.clone()), &[running()], None);
        assert_eq!(subscribed.status, expected, "{reason}");
        assert_eq!(extension(json!({"status": status})).status, expected, "{reason}");
    }
}

#[test]
fn a_version_that_is_being_rolled_back_is_no_alarm() {
    let failed = csv("db.v2", json!({}), json!({"phase": "Failed", "message": "install timeout"}));
    let status = json!({"rejectedCSVs": ["db.v2"], "conditions": readiness("Reconciling", "InstallCheckFailed")});

    let install = Installed::of_subscription(&subscription(status), &[failed], Some(&[]));

    assert_eq!((install.status, install.cause.as_deref()), (Status::RollingBack, None));
    assert_eq!(install.rollback_outcome("db.v2"), None);
}

#[test]
fn a_hint_follows_from_the_reason_and_names_only_the_objects_own_fields() {
    // The words of the message must not matter.
    let cause = json!({"reason": "ImageNotPulled", "message": "forbidden catalog; hint: CrashLoop"});
    let stuck = || csv("db.v2", json!({}), json!({"phase": "Installing", "cause": cause}));
    let subscribed = |generation: i64| {
        Installed::of_subscription(&subscription(json!({"observedGeneration": generation})), &[stuck()], Some(&[]))
    };
    let conditions = readiness("Reconciling", "OperatorUnhealthy");

    let cases = [
        (Installed::of_csv(&stuck()), ""),
        (subscribed(0), ""),
        (subscribed(1), "; spec.config.imagePullSecrets adds a login"),
        (
            extension(json!({"status": {"observedGeneration": 1, "cause": cause, "conditions": conditions}})),
            "; spec.config.inline.deploymentConfig.imagePullSecrets adds a login",
        ),
    ];

    for (install, setting) in cases {
        assert_eq!(field::text(&install.reason), "ImageNotPulled");
        assert_eq!(field::text(&install.cause), cause["message"]);
        assert_eq!(install.hint, Some(format!("check the image's name, and that the nodes can pull it{setting}")));
    }
}

#[test]
fn the_resolvers_advice_is_the_hint() {
    let conditions = ["Stalled", "ResolutionFailed"].map(|type_| condition(type_, "True", "ConstraintsNotSatisfiable"));
    let status = json!({
        "conditions": [condition("Ready", "False", "ConstraintsNotSatisfiable"), conditions[0], conditions[1]],
        "cause": {"reason": "Unresolvable", "message": "no such channel", "hint": "use stable"},
    });

    let install = Installed::of_subscription(&subscription(status), &[], Some(&[]));

    assert_eq!(state_and_cause(&install), (Stalled, Some("no such channel")));
    assert_eq!(install.hint.as_deref(), Some("use stable"));
}

#[test]
fn a_rejected_version_is_never_available() {
    let entries =
        ["4.0.0", "3.0.0", "2.0.0"].map(|version| json!({"name": format!("db.v{version}"), "version": version}));
    let channel = json!({"name": "stable", "currentCSV": "db.v4.0.0", "currentCSVDesc": {"version": "4.0.0"}, "entries": entries});
    let offered = [object(json!({
        "packageName": "db", "catalogSource": "main", "catalogSourceNamespace": "olm", "defaultChannel": "stable",
        "channels": [channel],
    }))];

    let cases = [
        (json!(["db.v1.0.0"]), Some("4.0.0"), "the channel has 4.0.0, but"),
        (json!(["db.v4.0.0"]), Some("3.0.0"), "db.v4.0.0 is rejected; `kubectl olm upgrade db -n ns --retry` tries it"),
        (json!(["db.v4.0.0", "db.v3.0.0"]), None, "db.v3.0.0 and db.v4.0.0 are rejected;"),
    ];

    for (rejected, available, outlook) in cases {
        let status = json!({"state": "AtLatestKnown", "rejectedCSVs": rejected});
        let mut install = Installed::of_subscription(&subscription(status), &[running()], Some(&[]));

        install.find_newer_version(&offered);

        assert_eq!(install.available.as_deref(), available, "{rejected}");
        assert!(field::text(&install.outlook).starts_with(outlook), "{:?}", install.outlook);
    }
}

#[test]
fn what_cannot_be_seen_is_not_taken_for_absent() {
    let status = json!({"conditions": [condition("Ready", "True", "UpgradeAwaitsApproval")]});
    let without_plans = Installed::of_subscription(&subscription(status), &[running()], None);

    assert_eq!(without_plans.status, Status::Ready);
    assert_eq!(without_plans.outlook.as_deref(), Some("from Ready"));

    let status = json!({"state": "AtLatestKnown"});
    let mut without_catalog = Installed::of_subscription(&subscription(status), &[running()], None);
    without_catalog.find_newer_version(&[]);

    assert!(field::text(&without_catalog.outlook).starts_with("it is not known"));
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
    let install = Installed::of_subscription(&subscription(json!({"state": "AtLatestKnown"})), &[running()], Some(&[]));

    let expected = json!({
        "api": "v0", "namespace": "ns", "name": "db", "package": "db", "displayName": "", "channel": "",
        "catalog": "main", "pin": "", "manual": false, "csv": "db.v2", "version": "2.0.0", "phase": "Succeeded",
        "ready": true, "cause": "", "hint": "", "available": "", "held": "", "previous": "", "rollback": null,
        "pending": null, "provides": [], "catalogNamespace": "olm", "state": "ready", "status": "Ready", "tone": "good",
        "runs": true, "activity": "", "reason": "", "outlook": "", "rejected": [], "refusal": "",
        "chart": null, "isChart": false, "suspended": false, "upgrades": {}, "hold": null,
    });
    assert_eq!(json::of(&install), expected);
}
