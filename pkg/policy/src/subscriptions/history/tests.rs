use olm_api::labels;
use serde_json::{Value, json};

use super::*;
use crate::{
    attribution::Write,
    plans::samples::{at, in_phase, namespace, with_db},
};

/// A layer with the plan `plan-<generation>`, which takes `db` to a CSV.
fn plan(generation: i64, csv: &str, phase: &str) -> Value {
    json!({"plans": {format!("plan-{generation}"): {
        "metadata": {"annotations": {labels::SUBSCRIPTIONS: json!({"db": csv}).to_string()}},
        "spec": {"generation": generation, "approved": phase != "RequiresApproval", "clusterServiceVersionNames": [csv]},
        "status": {"phase": phase, "startTime": at(generation)},
    }}})
}

fn annotated(generation: i64, key: &str, value: &str) -> Value {
    json!({"plans": {format!("plan-{generation}"): {"metadata": {"annotations": {key: value}}}}})
}

fn csv(name: &str, phase: &str) -> Value {
    json!({"csvs": {name: in_phase(phase)}})
}

fn written_by(user: &str, new_spec: Value) -> Attributions {
    Attributions::default().after(&Write { old_spec: &Value::Null, new_spec: &new_spec, user, time: at(0) })
}

/// The history of `db` once it has seen the namespace in each of these states, which are made of layers.
fn history_after(states: &[Vec<Value>]) -> Vec<HistoryEntry> {
    let mut history = Vec::new();

    for layers in states {
        let subscription = with_db(json!({"status": {"history": history}}));
        let namespace = namespace(&layers.iter().chain([&subscription]).collect::<Vec<_>>());

        history = updated(&Observed {
            namespace: &namespace,
            subscription: &namespace.subscriptions[0],
            of_subscription: written_by("bob", json!({"rejectedCSVs": ["db.2"]})),
            of_plan: &|_| written_by("ann", json!({"approvedCSVs": ["db.2"]})),
            now: at(999),
        });
    }
    history
}

fn in_words(history: &[HistoryEntry]) -> String {
    let show = |entry: &HistoryEntry| match &entry.approved {
        Some(approver) => format!("{} {} by {}", entry.bundle.name, entry.outcome, approver.by),
        None => format!("{} {}", entry.bundle.name, entry.outcome),
    };

    history.iter().map(show).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_plan_that_begins_leaves_an_entry_that_says_how_it_ended() {
    let first = || vec![plan(1, "db.1", "Complete"), csv("db.1", "Succeeded")];
    let second = |phase: &str| vec![plan(2, "db.2", "Complete"), csv("db.2", phase)];
    let rolled_back = || {
        vec![
            plan(3, "db.1", "Complete"),
            annotated(3, labels::ROLLS_BACK, "db.2"),
            csv("db.1", "Succeeded"),
            with_db(json!({"spec": {"rejectedCSVs": ["db.2"]}})),
        ]
    };
    let passed_over = vec![
        plan(2, "db.2", "Complete"),
        plan(3, "db.3", "Installing"),
        annotated(3, labels::PASSES_OVER, r#"["db.2"]"#),
    ];

    let cases = [
        (vec![vec![plan(1, "db.1", "RequiresApproval")]], ""),
        (vec![vec![plan(1, "db.1", "Installing")]], "db.1 RollingOut"),
        (vec![vec![plan(1, "db.1", "Installing")], vec![]], "db.1 Abandoned"),
        (vec![vec![plan(1, "db.1", "Failed")]], "db.1 Failed"),
        (vec![vec![plan(1, "db.1", "Failed")], first()], "db.1 Installed"),
        (vec![first(), first(), vec![csv("db.1", "Failed")]], "db.1 Installed"),
        (vec![first(), second("Installing")], "db.2 RollingOut by ann, db.1 Installed"),
        (vec![first(), second("Failed")], "db.2 Failed by ann, db.1 Installed"),
        (vec![first(), second("Succeeded")], "db.2 Installed by ann, db.1 Superseded"),
        (vec![first(), passed_over], "db.3 RollingOut, db.2 Abandoned by ann, db.1 Installed"),
        (
            vec![first(), second("Succeeded"), rolled_back()],
            "db.1 Installed by bob, db.2 RolledBack by ann, db.1 Superseded",
        ),
        (
            vec![first(), second("Failed"), rolled_back()],
            "db.1 Installed by bob, db.2 RolledBack by ann, db.1 Superseded",
        ),
    ];

    for (states, expected) in cases {
        assert_eq!(in_words(&history_after(&states)), expected);
    }
}

#[test]
fn the_plans_of_an_earlier_release_become_the_first_entries() {
    let plans = vec![plan(1, "db.1", "Complete"), plan(2, "db.3", "Complete"), csv("db.3", "Succeeded")];

    let history = history_after(&[plans]);

    assert_eq!(in_words(&history), "db.3 Installed, db.1 Superseded");
    assert_eq!(history[1].started_at, Some(at(1)));
}

#[test]
fn the_history_is_bounded_and_a_plan_that_outlives_its_entry_gets_no_other() {
    let kept_plan = plan(1, "db.1", "Complete");
    let upgrade = |generation: i64| vec![kept_plan.clone(), plan(generation, &format!("db.{generation}"), "Complete")];
    let mut states: Vec<_> = (1..=60).map(upgrade).collect();
    states.push(vec![kept_plan.clone()]);

    let history = history_after(&states);

    assert_eq!(history.len(), MAX_ENTRIES);
    assert_eq!(history[0].bundle.name, "db.60");
    assert_eq!(history[MAX_ENTRIES - 1].bundle.name, "db.11");
}
