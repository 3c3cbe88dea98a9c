use olm_api::subscription::Status;
use serde_json::{Value, json};

use super::*;
use crate::plans::samples::{finished_upgrade, namespace, replacing, with_db};

/// The status of `db`, which has `db.2` installed, after these changes.
fn followed(changes: &[Value]) -> Status {
    let usual = finished_upgrade();
    let mut layers = vec![&usual];
    layers.extend(changes);

    let mut namespace = namespace(&layers);
    follow(&mut namespace);
    namespace.subscriptions.remove(0).status
}

/// The state, the installed CSV, the current CSV and the plan. `-` is none.
fn summary(status: &Status) -> String {
    let state = status.state.as_ref().map(State::as_str);
    let plan = status.install_plan_ref.as_ref().map(|plan| plan.name.as_str());

    [state, status.installed_csv.as_deref(), status.current_csv.as_deref(), plan]
        .map(|part| part.unwrap_or("-"))
        .join(" ")
}

/// The plan `next`, which moves `db` to `db.3`.
fn next_plan(phase: &str) -> Value {
    json!({"plans": {"next": {
        "metadata": {"annotations": {labels::SUBSCRIPTIONS: r#"{"db": "db.3"}"#}},
        "spec": {"generation": 3, "clusterServiceVersionNames": ["db.3"]},
        "status": {"phase": phase},
    }}})
}

#[test]
fn a_subscription_follows_its_newest_plan() {
    let retrying = with_db(json!({"spec": {"onFailure": "Retry"}}));
    let failing_forward = json!({"group": {"spec": {"upgradeStrategy": "TechPreviewUnsafeFailForward"}}});
    let detached = json!({"plans": {"next": {"spec": {"clusterServiceVersionNames": []}}}});

    let cases = [
        (vec![], "AtLatestKnown db.2 db.2 plan"),
        (vec![next_plan("")], "AtLatestKnown db.2 db.2 plan"),
        (vec![next_plan("Installing")], "UpgradePending db.2 db.3 next"),
        (vec![next_plan("Installing"), json!({"csvs": {"db.3": replacing("db.2")}})], "AtLatestKnown db.3 db.3 next"),
        (vec![next_plan("Failed")], "UpgradePending db.2 db.3 next"),
        (vec![next_plan("Failed"), retrying], "UpgradeFailed db.2 db.3 next"),
        (vec![next_plan("Failed"), failing_forward], "UpgradeFailed db.2 db.3 next"),
        (vec![next_plan("Installing"), detached], "AtLatestKnown db.2 db.2 -"),
        (vec![json!({"csvs": {"db.2": null}})], "UpgradePending db.2 db.2 plan"),
        (vec![json!({"csvs": {"db.2": null}, "plans": {"plan": null}})], "- db.2 - -"),
    ];

    for (changes, expected) in cases {
        assert_eq!(summary(&followed(&changes)), expected, "{changes:?}");
    }
}

#[test]
fn a_subscription_without_a_status_finds_its_csv() {
    let no_status = with_db(json!({"status": null}));
    let no_plan = json!({"plans": {"plan": null}});

    let package = json!({"type": "olm.package", "value": {"packageName": "db", "version": "2.0.0"}});
    let of_package = json!({"annotations": {labels::PROPERTIES: json!({"properties": [package]}).to_string()}});
    let csvs = json!({"csvs": {"db.1": {"metadata": of_package}, "db.2": {"metadata": of_package}}});
    let rival = json!({"subscriptions": {"rival": {"status": {"installedCSV": "db.1"}}}});

    let generated = with_db(json!({
        "metadata": {"uid": "unknown to the plan", "annotations": {labels::GENERATED_BY: "plan"}},
        "spec": {"startingCSV": "db.2"},
    }));

    let cases = [
        (vec![no_status.clone(), generated], "AtLatestKnown db.2 db.2 plan"),
        (vec![no_status.clone(), no_plan.clone(), csvs.clone()], "AtLatestKnown db.2 db.2 -"),
        (vec![no_status, no_plan, csvs, rival], "- - - -"),
    ];

    for (changes, expected) in cases {
        assert_eq!(summary(&followed(&changes)), expected, "{changes:?}");
    }
}

#[test]
fn an_upgrade_goes_on_trial_and_a_rollback_does_not() {
    let rolls_back = with_db(json!({"spec": {"onFailure": "Rollback"}}));
    let as_rollback = json!({"plans": {"next": {"metadata": {"annotations": {labels::ROLLS_BACK: "db.2"}}}}});

    let upgrade = followed(&[rolls_back.clone(), next_plan("Installing")]);
    assert_eq!(upgrade.trial_csv.as_deref(), Some("db.3"));

    let rollback = followed(&[rolls_back, next_plan("Installing"), as_rollback]);
    assert_eq!(rollback.trial_csv, None);
    assert_eq!(rollback.previous_csv, None);
}

#[test]
fn only_the_start_of_a_first_install_is_passing() {
    let starting = json!({"plans": {"next": {"steps": {"db.3": {}}}}});
    let attempted = json!({"plans": {"next": {"status": {"startTime": "2026-01-01T00:00:00Z"}}}});
    let first = with_db(json!({"status": {"installedCSV": null}}));
    let stalled = with_db(json!({"status": {"conditions": [{"type": "Stalled", "status": "True"}]}}));

    let cases = [
        ("a first install", vec![&first], true),
        ("an upgrade", vec![], false),
        ("the end of a stall", vec![&first, &stalled], false),
        ("a plan that has had its first attempt", vec![&first, &attempted], false),
    ];

    for (case, changes, expected) in cases {
        let usual = [finished_upgrade(), next_plan("Installing"), starting.clone()];
        let mut namespace = namespace(&Vec::from_iter(usual.iter().chain(changes)));
        let stored = namespace.subscriptions[0].clone();

        follow(&mut namespace);

        let new = &namespace.subscriptions[0];
        assert_eq!(is_passing(&namespace, &stored, new), expected, "{case}");
        assert!(!is_passing(&namespace, new, new), "{case}");
    }
}
