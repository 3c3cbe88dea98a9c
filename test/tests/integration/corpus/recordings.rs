//! Replays the inputs that upstream OLM was recorded with, and compares the objects. `make test-corpus` runs this.

mod compare;
pub mod files;
mod replay;

use std::collections::BTreeSet;

use olm_api::{Json, Resource, json, kind::*};
use olm_test::ControlPlane;
use serde_json::Value;

use crate::support::objects::name_of;
use files::{first_manifest, inputs, mirror_flag, objects_in, publish_images, read_json, stages};
use replay::{CASES, replay};

#[test]
#[ignore = "needs the recordings: make test-corpus"]
fn the_objects_match_upstreams() {
    let cluster = ControlPlane::start();
    let _daemon = cluster.daemon(&[&mirror_flag(&cluster)]);
    for case in &CASES {
        publish_images(&cluster, case.name);
    }

    let mut reports = Vec::new();
    for case in &CASES {
        reports.extend(replay(&cluster, case));
    }

    assert!(reports.is_empty(), "{}", reports.join("\n"));
}

/// Our resolution must fail for upstream's reason, and repeat each of its clauses that says what was not found.
fn assert_fails_like(cluster: &ControlPlane, subscription: &str, upstream_condition: &Value) {
    let ours = cluster.wait_condition(&SUBSCRIPTION, subscription, "ResolutionFailed", "constraints not satisfiable: ");
    for clause in upstream_condition.text("/message").split([',', ':']) {
        if clause.contains("no operators found") {
            assert!(ours.contains(clause), "{ours} lacks {clause}");
        }
    }

    cluster.wait_until(&SUBSCRIPTION, subscription, |subscription| {
        let conditions = subscription.list("/status/conditions");
        conditions.iter().any(|condition| condition["reason"] == upstream_condition["reason"])
    });
}

#[test]
#[ignore = "needs the recordings: make test-corpus"]
fn resolutions_fail_with_upstreams_reason_and_words() {
    let case = "12-failed-resolutions";
    let cluster = ControlPlane::start();
    publish_images(&cluster, case);
    let _daemon = cluster.daemon(&[&mirror_flag(&cluster)]);
    let upstream_statuses = read_json(&format!("{case}/statuses.json"));

    for (file_name, text) in inputs(case) {
        // Input 12 shows a defect of upstream's: the Subscription that is made again should adopt its CSV.
        if file_name.contains('/') || file_name.starts_with("12") {
            continue;
        }

        cluster.apply_file(str::from_utf8(&text).unwrap());

        let applied = first_manifest(&text);
        let subscription = name_of(&applied);
        let upstream_status = &upstream_statuses[file_name.trim_end_matches(".yaml")][applied.text("/metadata/name")];
        let conditions = upstream_status.list("/conditions");

        if let Some(failure) = conditions.iter().find(|condition| condition["type"] == "ResolutionFailed") {
            assert_fails_like(&cluster, &subscription, failure);
            cluster.delete(&SUBSCRIPTION, &subscription);
        } else if file_name.starts_with("10") {
            // The next input conflicts with this operator, which must therefore be installed first.
            cluster.wait(&SUBSCRIPTION, &subscription, "/status/state", "AtLatestKnown");
        }
    }
}

/// The paths within a value that a structural schema would prune.
fn pruned_paths(schema: &Value, value: &Value, path: &str) -> Vec<String> {
    let mut pruned = Vec::new();

    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                let field_path = format!("{path}/{name}");
                match schema["properties"].get(name).or(schema.get("additionalProperties")) {
                    Some(field_schema) => pruned.extend(pruned_paths(field_schema, field, &field_path)),
                    None if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
                    None => pruned.push(field_path),
                }
            }
        }
        Value::Array(items) if schema["items"].is_object() => {
            for item in items {
                pruned.extend(pruned_paths(&schema["items"], item, path));
            }
        }
        _ => {}
    }
    pruned
}

/// An object after it has been decoded into our type for its kind, and encoded again.
fn round_trip(object: &Value) -> Value {
    fn through<T: Resource>(object: &Value) -> Value {
        json::of(&json::decode::<T>(object).unwrap())
    }

    match object.text("/kind") {
        "CatalogSource" => through::<olm_api::CatalogSource>(object),
        "ClusterServiceVersion" => through::<olm_api::Csv>(object),
        "InstallPlan" => through::<olm_api::InstallPlan>(object),
        "Operator" => through::<olm_api::Operator>(object),
        "OperatorCondition" => through::<olm_api::OperatorCondition>(object),
        "OperatorGroup" => through::<olm_api::OperatorGroup>(object),
        _ => through::<olm_api::Subscription>(object),
    }
}

fn assert_kept_whole(crd: &Value, object: &Value) {
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let encoded = round_trip(object);

    for part in ["spec", "status"] {
        let pruned = pruned_paths(&schema["properties"][part], &object[part], part);
        assert_eq!(pruned, [""; 0], "{}", object["kind"]);
        assert!(json::covers(&encoded[part], &object[part]), "{} became {}", object[part], encoded[part]);
    }
}

#[test]
#[ignore = "needs the recordings: make test-corpus"]
fn nothing_that_upstream_stored_is_pruned_or_lost() {
    let crds = olm_api::crd::all();
    let mut checked_kinds = BTreeSet::new();

    for case in &CASES {
        for stage in stages(case.name).values() {
            for object in objects_in(stage) {
                if let Some(crd) = crds.iter().find(|crd| crd["spec"]["names"]["kind"] == object["kind"]) {
                    assert_kept_whole(crd, &object);
                    checked_kinds.insert(object.text("/kind").to_owned());
                }
            }
        }
    }

    assert_eq!(checked_kinds.len(), 7);
}
