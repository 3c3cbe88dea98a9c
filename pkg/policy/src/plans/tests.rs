use olm_api::{json, labels};
use serde_json::json;

use super::*;

/// A namespace in which `a.1` and `b.1` run, and one plan, made for `b`, awaits approval for `a.2` and `b.2`.
fn usual() -> Value {
    let subscription = |package: &str| {
        json!({
            "metadata": {"uid": package},
            "spec": {"name": package, "source": "catalog", "sourceNamespace": "olm"},
            "status": {"currentCSV": format!("{package}.2"), "installPlanGeneration": 2},
        })
    };
    let step = |package: &str| {
        let manifest = json!({"replaces": format!("{package}.1")}).to_string();
        let resource =
            json!({"kind": kind::CSV.kind, "sourceName": "catalog", "sourceNamespace": "olm", "manifest": manifest});
        json!({"resolving": format!("{package}.2"), "status": "Unknown", "resource": resource})
    };

    json!({
        "subscriptions": {"a": subscription("a"), "b": subscription("b")},
        "csvs": {"a.1": "", "b.1": ""},
        "steps": {"a": step("a"), "b": step("b")},
        "leaving": [],
        "plan": {
            "metadata": {"name": "plan", "annotations": {labels::SUBSCRIPTIONS: r#"{"b": "b.2"}"#}},
            "spec": {"generation": 2, "clusterServiceVersionNames": ["a.2", "b.2"]},
            "status": {"phase": "RequiresApproval"},
        },
    })
}

/// Asks a question of the usual namespace with a change merged in. `csvs` maps each name to the one it replaces.
fn ask<T>(change: &Value, question: impl FnOnce(&Facts, &InstallPlan) -> T) -> T {
    let mut namespace = usual();
    json::merge(&mut namespace, change);
    let entries = |key: &str| namespace[key].as_object().unwrap().iter();

    let csv = |(name, replaces)| json!({"metadata": {"name": name}, "spec": {"replaces": replaces}});
    let csvs: Vec<_> = entries("csvs").map(|entry| Arc::new(json::decode(&csv(entry)).unwrap())).collect();
    let subscriptions: Vec<_> = entries("subscriptions").map(|(_, value)| json::decode(value).unwrap()).collect();
    let leaving: Vec<String> = json::decode(&namespace["leaving"]).unwrap();
    let mut plan: InstallPlan = json::decode(&namespace["plan"]).unwrap();
    plan.status.plan = entries("steps").map(|(_, value)| json::decode(value).unwrap()).collect();

    question(&Facts { subscriptions: &subscriptions, csvs: &csvs, plans: &[], leaving }, &plan)
}

#[test]
fn a_waiting_plan_is_withdrawn_when_the_namespace_contradicts_it() {
    let rollback = json!({"metadata": {"annotations": {labels::ROLLS_BACK: "b.3"}}});
    let cases = [
        (json!({}), None),
        (json!({"csvs": {"a.2": "a.1"}}), None),
        (json!({"subscriptions": {"a": {"spec": {"rejectedCSVs": ["a.2"]}}}}), Some(Objection::Rejected("a.2".into()))),
        (
            json!({"subscriptions": {"b": {"status": {"rejectedCSVs": ["b.2"]}}}}),
            Some(Objection::Rejected("b.2".into())),
        ),
        (json!({"leaving": ["a.1"]}), Some(Objection::LeavesRejected("a.1".into()))),
        (json!({"csvs": {"a.2": "a.1", "a.3": "a.2"}}), Some(Objection::Overtaken("a.2".into()))),
        (json!({"subscriptions": {"b": {"status": {"installPlanGeneration": 3}}}}), None),
        (
            json!({"subscriptions": {"b": {"status": {"installPlanGeneration": 3, "currentCSV": "b.3"}}}}),
            Some(Objection::Overtaken("b.2".into())),
        ),
        (json!({"subscriptions": {"a": {"spec": {"source": "other"}}}}), Some(Objection::OtherCatalog("a.2".into()))),
        (json!({"plan": rollback, "subscriptions": {"b": {"spec": {"rejectedCSVs": ["b.3"]}}}}), None),
        (json!({"plan": rollback}), Some(Objection::RollbackCancelled("b.3".into()))),
    ];

    for (change, expected) in cases {
        assert_eq!(ask(&change, |facts, plan| facts.objection(plan)), expected, "{change}");
    }
}

#[test]
fn a_plan_is_kept_while_it_has_work_and_waits_until_it_has_begun() {
    let in_phase = |phase: &str| json!({"status": {"phase": phase}});
    let forbidden = json!({"status": {"phase": "Installing", "message": "forbidden"}});
    let held_condition = json!({"type": "Installed", "status": "False", "reason": "Held"});
    let held = json!({"status": {"phase": "Installing", "conditions": [held_condition]}});
    let created = json!({"a": {"status": "Created"}});

    // Each case gives whether the plan has work left, and whether it is waiting.
    let cases = [
        (json!({}), [true, true]),
        (json!({"plan": {"metadata": {"annotations": {labels::SUBSCRIPTIONS: ""}}}}), [true, false]),
        (json!({"plan": in_phase("Installing")}), [true, false]),
        (json!({"plan": forbidden}), [true, true]),
        (json!({"plan": forbidden, "steps": created, "csvs": {"a.2": "a.1"}}), [true, false]),
        (json!({"plan": held, "steps": {"a": {"status": "Held"}}}), [true, true]),
        (json!({"plan": held, "steps": created, "csvs": {"a.2": "a.1", "a.3": "a.2"}}), [true, true]),
        (json!({"plan": in_phase("Failed")}), [false, false]),
        (json!({"plan": in_phase("Failed"), "subscriptions": {"b": {"spec": {"onFailure": "Retry"}}}}), [true, true]),
        (json!({"plan": in_phase("Complete")}), [false, false]),
    ];

    for (change, expected) in cases {
        let answers = ask(&change, |facts, plan| [facts.has_work_left(plan), facts.is_waiting(plan)]);
        assert_eq!(answers, expected, "{change}");
    }
}

#[test]
fn a_plan_stands_only_while_the_same_bundles_would_be_chosen() {
    let bundle = |name: &str, catalog: &str, replaces: &str| Bundle {
        name: name.into(),
        catalog: Some(Key::new("olm", catalog)),
        replaces: Some(replaces.into()),
    };
    let outstanding = ask(&json!({"csvs": {"a.2": "a.1"}}), |facts, plan| facts.outstanding(plan));
    let same = bundle("b.2", "catalog", "b.1");
    let another = bundle("c.2", "catalog", "c.1");
    let not_chosen = Some(Objection::NotChosen("b.2".into()));

    let cases = [
        (vec![same.clone()], false, None),
        (vec![], false, not_chosen.clone()),
        (vec![bundle("b.3", "catalog", "b.1")], false, not_chosen.clone()),
        (vec![bundle("b.2", "other", "b.1")], false, not_chosen.clone()),
        (vec![bundle("b.2", "catalog", "b.0")], false, not_chosen),
        (vec![same.clone(), another.clone()], false, Some(Objection::Lacks("c.2".into()))),
        (vec![same, another], true, None),
    ];

    for (bundles, includes_neighbours, expected) in cases {
        let chosen = Chosen { bundles, includes_neighbours };
        assert_eq!(compare(&outstanding, &chosen), expected, "{:?}", chosen.bundles);
    }
}

#[test]
fn a_held_plan_that_has_begun_keeps_only_what_nothing_else_would_install() {
    let held_condition = json!({"type": "Installed", "status": "False", "reason": "Held"});
    let begun = json!({
        "plan": {"status": {"phase": "Installing", "conditions": [held_condition]}},
        "steps": {"a": {"status": "Created"}},
        "csvs": {"a.2": ""},
    });
    let cases = [
        (json!({}), vec!["b.2"]),
        (json!({"steps": {"a": {"status": "Held"}}}), vec![]),
        (json!({"plan": {"status": {"conditions": []}}}), vec![]),
        (json!({"subscriptions": {"b": null}}), vec![]),
        (json!({"subscriptions": {"b": null}, "csvs": {"b.2": ""}}), vec!["b.2"]),
        (json!({"steps": {"b": {"status": "Created"}}, "csvs": {"b.2": ""}}), vec![]),
        (json!({"steps": {"b": {"status": "Created"}}, "csvs": {"b.2": "", "b.3": "b.2"}}), vec!["b.2"]),
    ];

    for (further, expected) in cases {
        let mut change = begun.clone();
        for (key, value) in further.as_object().unwrap() {
            match key.as_str() {
                // A null must reach the usual namespace, to remove what it names there.
                "subscriptions" => change[key] = value.clone(),
                _ => json::merge(&mut change[key], value),
            }
        }
        assert_eq!(Vec::from_iter(ask(&change, |facts, plan| facts.detachable(plan))), expected, "{further}");
    }
}

#[test]
fn a_failed_plan_is_abandoned_once_its_version_is_rejected() {
    let failed = json!({"status": {"phase": "Failed"}});
    let rejecting = json!({"b": {"spec": {"rejectedCSVs": ["b.2"]}}});
    let created = json!({"a": {"status": "Created"}});
    let cases = [
        (json!({"plan": failed}), false),
        (json!({"plan": failed, "subscriptions": rejecting}), true),
        (json!({"plan": failed, "subscriptions": rejecting, "steps": created, "csvs": {"a.2": "a.1"}}), false),
    ];

    for (change, expected) in cases {
        assert_eq!(ask(&change, |facts, plan| facts.abandoned(plan).is_some()), expected, "{change}");
    }
}
