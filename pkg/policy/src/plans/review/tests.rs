use olm_api::labels;
use serde_json::json;

use super::*;
use crate::plans::samples::{self, held, in_phase, replacing, two_pending_upgrades, with_db, with_plan};

/// The namespace with two pending upgrades, after these changes.
fn changed(changes: &[Value]) -> Namespace {
    let usual = two_pending_upgrades();

    let mut layers = vec![&usual];
    layers.extend(changes);
    samples::namespace(&layers)
}

fn rejecting(subscription: &str, csv: &str) -> Value {
    json!({"subscriptions": {subscription: {"spec": {"rejectedCSVs": [csv]}}}})
}

fn step(csv: &str, status: &str) -> Value {
    with_plan(json!({"steps": {csv: {"status": status}}}))
}

fn csv(name: &str, replaces: &str) -> Value {
    json!({"csvs": {name: replacing(replaces)}})
}

fn bundle(name: &str, catalog: &str, replaces: &str) -> Bundle {
    Bundle { name: name.into(), catalog: Some(Key::new("olm", catalog)), replaces: Some(replaces.into()) }
}

#[test]
fn a_waiting_plan_is_withdrawn_when_the_namespace_contradicts_it() {
    let rollback = with_plan(json!({"metadata": {"annotations": {labels::ROLLS_BACK: "db.3"}}}));
    let later_plan = with_db(json!({"status": {"installPlanGeneration": 3}}));
    let refusal = with_db(json!({"status": {"conditions": [{"type": "RollbackRefused", "status": "True"}]}}));
    let condition = json!({"type": "Installed", "status": "False", "reason": "SignatureRefused"});
    let unsigned = with_plan(json!({"status": {"phase": "Installing", "conditions": [condition]}}));

    let cases = [
        (vec![], None),
        (vec![unsigned.clone()], Some(Objection::PartlyRefused)),
        (vec![unsigned.clone(), csv("app.2", "app.1")], None),
        (vec![unsigned.clone(), step("app.2", "Created")], None),
        (vec![unsigned, rollback.clone(), rejecting("db", "db.3")], None),
        (vec![csv("app.2", "app.1")], None),
        (vec![rejecting("app", "app.2")], Some(Objection::Rejected("app.2".into()))),
        (vec![with_db(json!({"status": {"rejectedCSVs": ["db.2"]}}))], Some(Objection::Rejected("db.2".into()))),
        (vec![rejecting("db", "db.1")], Some(Objection::LeavesRejected("db.1".into()))),
        (vec![rejecting("db", "db.1"), refusal], None),
        (vec![csv("app.2", "app.1"), csv("app.3", "app.2")], Some(Objection::Overtaken("app.2".into()))),
        (vec![later_plan.clone()], None),
        (
            vec![later_plan, with_db(json!({"status": {"currentCSV": "db.3"}}))],
            Some(Objection::Overtaken("db.2".into())),
        ),
        (vec![with_db(json!({"spec": {"source": "other"}}))], Some(Objection::OtherCatalog("db.2".into()))),
        (vec![rollback.clone(), rejecting("db", "db.3")], None),
        (vec![rollback], Some(Objection::RollbackCancelled("db.3".into()))),
    ];

    for (changes, expected) in cases {
        let namespace = changed(&changes);
        assert_eq!(objection(&namespace, &namespace.plans[0]), expected, "{changes:?}");
    }
}

#[test]
fn a_plan_waits_until_it_has_begun() {
    let retrying = with_plan(json!({"status": {"phase": "Installing", "message": "retrying"}}));
    let failed = with_plan(in_phase("Failed"));

    let cases = [
        (vec![], true),
        (vec![json!({"subscriptions": {"app": null, "db": null}})], false),
        (vec![with_plan(in_phase("Installing"))], false),
        (vec![retrying.clone()], true),
        (vec![retrying, step("app.2", "Created"), csv("app.2", "app.1")], false),
        (vec![with_plan(held()), step("app.2", "Held")], true),
        (vec![with_plan(held()), step("app.2", "Created"), csv("app.2", "app.1"), csv("app.3", "app.2")], true),
        (vec![failed.clone()], false),
        (vec![failed, with_db(json!({"spec": {"onFailure": "Retry"}}))], true),
        (vec![with_plan(in_phase("Complete"))], false),
    ];

    for (changes, expected) in cases {
        let namespace = changed(&changes);
        assert_eq!(is_waiting(&namespace, &namespace.plans[0]), expected, "{changes:?}");
    }
}

#[test]
fn only_a_waiting_plan_that_resolution_chose_is_resolved_again() {
    let rollback = with_plan(json!({"metadata": {"annotations": {labels::ROLLS_BACK: "db.3"}}}));
    let starting = json!({"plans": {"second": {"status": {"phase": "Installing"}, "steps": {"web.1": {}}}}});

    let cases = [
        (vec![csv("app.2", "app.1")], Verdict::ResolveAgain(vec![bundle("db.2", "catalog", "db.1")])),
        (vec![csv("app.2", "app.1"), csv("db.2", "db.1")], Verdict::Stands),
        (vec![rollback, rejecting("db", "db.3")], Verdict::Stands),
        (vec![with_plan(in_phase("Complete"))], Verdict::Stands),
        (vec![starting], Verdict::Later),
    ];

    for (changes, expected) in cases {
        let namespace = changed(&changes);
        assert_eq!(verdict(&namespace, &namespace.plans[0]), expected, "{changes:?}");
    }
}

#[test]
fn a_plan_stands_only_while_the_same_bundles_would_be_chosen() {
    let planned = bundle("db.2", "catalog", "db.1");
    let another = bundle("web.2", "catalog", "web.1");
    let not_chosen = Some(Objection::NotChosen("db.2".into()));

    let cases = [
        (vec![planned.clone()], Scope::OnlyThePlan, None),
        (vec![], Scope::OnlyThePlan, not_chosen.clone()),
        (vec![bundle("db.3", "catalog", "db.1")], Scope::OnlyThePlan, not_chosen.clone()),
        (vec![bundle("db.2", "other", "db.1")], Scope::OnlyThePlan, not_chosen.clone()),
        (vec![bundle("db.2", "catalog", "db.0")], Scope::OnlyThePlan, not_chosen),
        (vec![planned.clone(), another.clone()], Scope::OnlyThePlan, Some(Objection::Lacks("web.2".into()))),
        (vec![planned.clone(), another], Scope::WithNeighbours, None),
    ];

    let outstanding = [planned];
    for (chosen, scope, expected) in cases {
        assert_eq!(compare(&outstanding, &chosen, scope), expected, "{chosen:?}");
    }
}

#[test]
fn a_held_plan_that_has_begun_keeps_only_what_nothing_else_would_install() {
    let begun = [with_plan(held()), step("app.2", "Created"), csv("app.2", "")];
    let unsubscribed = with_db(Value::Null);

    let cases = [
        (vec![], vec!["db.2"]),
        (vec![step("app.2", "Held")], vec![]),
        (vec![with_plan(json!({"status": {"conditions": []}}))], vec![]),
        (vec![unsubscribed.clone()], vec![]),
        (vec![unsubscribed, csv("db.2", "")], vec!["db.2"]),
        (vec![step("db.2", "Created"), csv("db.2", "")], vec![]),
        (vec![step("db.2", "Created"), csv("db.2", ""), csv("db.3", "db.2")], vec!["db.2"]),
    ];

    for (changes, expected) in cases {
        let namespace = changed(&[&begun[..], &changes].concat());
        assert_eq!(Vec::from_iter(detachable(&namespace, &namespace.plans[0])), expected, "{changes:?}");
    }
}

#[test]
fn a_failed_plan_is_withdrawn_once_its_version_is_rejected() {
    let failed = with_plan(in_phase("Failed"));

    let cases = [
        (vec![failed.clone()], Verdict::Stands),
        (vec![failed.clone(), rejecting("db", "db.2")], Verdict::Withdraw(Objection::Rejected("db.2".into()))),
        (vec![failed, rejecting("db", "db.2"), step("app.2", "Created"), csv("app.2", "app.1")], Verdict::Stands),
    ];

    for (changes, expected) in cases {
        let namespace = changed(&changes);
        assert_eq!(verdict(&namespace, &namespace.plans[0]), expected, "{changes:?}");
    }
}
