use olm_api::{json, labels};
use serde_json::json;

use super::{
    step::{Fault, Step, Turn},
    *,
};
use crate::samples::{self, extension_claimant, labelled_for_extension};

fn object(kind: &str, name: &str, annotations: &Value) -> Value {
    let api_version = if kind == "Job" { "batch/v1" } else { "v1" };

    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "annotations": annotations}})
}

#[test]
fn hooks_run_by_weight_then_name_then_kind() {
    let weighing = |weight: &str| json!({EVENTS: "pre-install", WEIGHT: weight});
    let objects = [
        object("Job", "late", &weighing("10")),
        object("Widget", "same", &weighing("2")),
        object("Job", "same", &weighing("2")),
        object("ServiceAccount", "same", &weighing("2")),
        object("Job", "before-same", &weighing("2")),
        object("Job", "no-number", &weighing("heavy")),
        object("Job", "early", &weighing("-5")),
    ];

    let hooks = at(&objects, &Event::PreInstall);

    let order: Vec<_> = hooks.iter().map(|hook| format!("{} {}", hook.kind(), hook.name())).collect();
    assert_eq!(
        order.join(", "),
        "Job early, Job no-number, Job before-same, ServiceAccount same, Job same, Widget same, Job late"
    );
}

#[test]
fn events_are_read_as_helm_reads_them() {
    let cases = [
        (json!("pre-upgrade"), true),
        (json!("post-install, Pre-Upgrade "), true),
        (json!("test,pre-upgrade"), true),
        (json!("test"), false),
        (json!("post-upgrade"), false),
        (json!("crd-install,pre-upgrade"), false),
        (json!(""), false),
        (json!(7), false),
    ];

    for (events, runs) in cases {
        let objects = [object("Job", "migrate", &json!({EVENTS: events}))];

        assert_eq!(at(&objects, &Event::PreUpgrade).len(), usize::from(runs), "{events}");
    }
}

#[test]
fn a_policy_replaces_the_default_and_never_deletes_what_holds_other_objects() {
    let all = "before-hook-creation,hook-succeeded, hook-failed";
    let cases = [
        ("Job", None, "before-hook-creation"),
        ("Job", Some("hook-succeeded"), "hook-succeeded"),
        ("Job", Some(all), "before-hook-creation hook-succeeded hook-failed"),
        ("CustomResourceDefinition", Some(all), ""),
        ("Namespace", None, ""),
    ];

    for (kind, stated, expected) in cases {
        let object = object(kind, "any", &json!({EVENTS: "pre-install", DELETE_POLICIES: stated}));
        let hook = Hook::of(&object).unwrap();

        let policies = DeletePolicy::NAMES.iter().copied();
        let deleting: Vec<_> = policies.filter(|name| hook.is_deleted_by(&DeletePolicy::from(*name))).collect();
        assert_eq!(deleting.join(" "), expected, "{kind} with {stated:?}");
    }
}

/// What the state and the clock say of a hook.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    Nothing,
    Created,
    Overdue,
}

/// The next step of a hook with the policy `hook-succeeded`. `None` if the live object is in its way.
fn next_step(kind: &str, live: Option<&Value>, known: Known) -> Option<Step> {
    let object = object(kind, "any", &json!({EVENTS: "pre-install", DELETE_POLICIES: "hook-succeeded"}));
    let turn = Turn {
        hook: &Hook::of(&object).unwrap(),
        claimant: &extension_claimant(&samples::extension("own")),
        mark: "this",
        live,
        was_created: known != Known::Nothing,
        is_overdue: known == Known::Overdue,
    };

    step::next(&turn).ok()
}

#[test]
fn a_hook_is_made_once_and_then_awaited() {
    let marked = |status: Value| Some(json!({"metadata": {"annotations": {HOOK_RUN: "this"}}, "status": status}));
    let job = |type_: &str| marked(json!({"conditions": [{"type": type_, "status": "True", "message": "why"}]}));
    let failed = Step::Fail(Fault::Ended("why".into()));

    let cases = [
        ("Job", None, Known::Nothing, Step::Create),
        ("Job", None, Known::Created, Step::Fail(Fault::Vanished)),
        ("Job", marked(json!({})), Known::Nothing, Step::AwaitEnd),
        ("Job", job("Suspended"), Known::Created, Step::AwaitEnd),
        ("Job", marked(json!({})), Known::Overdue, Step::Fail(Fault::Overdue)),
        ("Job", job("Complete"), Known::Overdue, Step::Succeed),
        ("Job", job("Failed"), Known::Created, failed.clone()),
        ("Pod", marked(json!({"phase": "Running"})), Known::Created, Step::AwaitEnd),
        ("Pod", marked(json!({"phase": "Succeeded"})), Known::Created, Step::Succeed),
        ("Pod", marked(json!({"phase": "Failed", "message": "why"})), Known::Created, failed),
        ("ConfigMap", marked(json!({})), Known::Nothing, Step::Succeed),
    ];

    for (kind, live, known, expected) in cases {
        assert_eq!(next_step(kind, live.as_ref(), known), Some(expected), "{kind}: {live:?}");
    }
}

#[test]
fn a_hook_takes_the_place_only_of_an_object_of_its_own_release() {
    let own = labelled_for_extension(&samples::extension("own"));
    let of_other_extension = labelled_for_extension(&samples::extension("other"));
    let left_by_helm = json!({"annotations": {EVENTS: "pre-install"}});
    let mut of_other_release = left_by_helm.clone();
    json::merge(&mut of_other_release, &json!({"labels": {"app.kubernetes.io/instance": "other"}}));

    let cases = [
        ("Job", own.clone(), Some(Step::DeleteEarlier)),
        ("Secret", own, Some(Step::Update)),
        ("Job", left_by_helm, Some(Step::DeleteEarlier)),
        ("Job", json!({"annotations": {labels::REPLACEABLE: "true"}}), Some(Step::DeleteEarlier)),
        ("Job", json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}), Some(Step::AwaitDeletion)),
        ("Job", of_other_release, None),
        ("Job", of_other_extension, None),
        ("Secret", json!({}), None),
        ("ServiceAccount", json!({}), Some(Step::Succeed)),
    ];

    for (kind, metadata, expected) in cases {
        let live = json!({"metadata": metadata});

        assert_eq!(next_step(kind, Some(&live), Known::Nothing), expected, "{kind}: {live}");
    }
}
