//! Whatever a CRD lets the API server store must come out of our types as it went in.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::{Value, json};

use crate::*;

/// Strings that no enum knows. They are times, so that they also suit the fields that hold one.
fn unknown_text() -> BoxedStrategy<Value> {
    let text = |second| time::text(jiff::Timestamp::from_second(second).unwrap()).into();
    (0..2_000_000_000_i64).prop_map(text).boxed()
}

/// Values that have every field of a schema. None is empty or zero, as those are left out on purpose.
fn full_value(schema: &Value) -> BoxedStrategy<Value> {
    match schema.text("/type") {
        "string" => full_string(schema),
        "integer" => (1..1000).prop_map(Value::from).boxed(),
        "boolean" => Just(json!(true)).boxed(),
        "array" => prop::collection::vec(full_value(&schema["items"]), 1..3).prop_map(Value::from).boxed(),
        _ => full_object(schema),
    }
}

fn full_string(schema: &Value) -> BoxedStrategy<Value> {
    let known: Vec<Value> = schema.list("/enum").iter().filter(|value| *value != "").cloned().collect();
    if known.is_empty() {
        return unknown_text();
    }
    prop_oneof![prop::sample::select(known), unknown_text()].boxed()
}

fn full_object(schema: &Value) -> BoxedStrategy<Value> {
    let mut fields = Vec::new();
    if let Some(properties) = schema["properties"].as_object() {
        for (name, property) in properties {
            fields.push((Just(name.clone()), full_value(property)));
        }
    }
    if let Some(map_values) = schema.get("additionalProperties") {
        fields.push((Just("anyKey".to_owned()), full_value(map_values)));
    }
    if schema["x-kubernetes-preserve-unknown-fields"] == true {
        fields.push((Just("unknownField".to_owned()), unknown_text()));
    }
    fields.prop_map(Value::from_iter).boxed()
}

fn assert_nothing_is_lost<T: Resource>(crd: Value) {
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    let parts = (full_value(&schema["spec"]), full_value(&schema["status"]));
    let config = Config { cases: 16, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() };

    let outcome = TestRunner::new(config).run(&parts, |(spec, status)| {
        let stored = json!({"metadata": {"name": "sample"}, "spec": spec, "status": status});
        let object: T = json::decode(&stored).unwrap();
        prop_assert_eq!(json::of(&object), stored);
        Ok(())
    });

    if let Err(error) = outcome {
        panic!("{}: {error}", crd["metadata"]["name"]);
    }
}

#[test]
fn every_field_and_every_unknown_value_survives() {
    assert_nothing_is_lost::<CatalogSource>(catalogsource::crd());
    assert_nothing_is_lost::<ClusterCatalog>(clustercatalog::crd());
    assert_nothing_is_lost::<ClusterExtension>(extension::crd());
    assert_nothing_is_lost::<Csv>(csv::crd());
    assert_nothing_is_lost::<Demo>(demo::crd());
    assert_nothing_is_lost::<InstallPlan>(installplan::crd());
    assert_nothing_is_lost::<OlmConfig>(olmconfig::crd());
    assert_nothing_is_lost::<Operator>(operator::crd());
    assert_nothing_is_lost::<OperatorCondition>(operatorcondition::crd());
    assert_nothing_is_lost::<OperatorGroup>(operatorgroup::crd());
    assert_nothing_is_lost::<Subscription>(subscription::crd());
}

#[test]
fn an_empty_string_and_a_null_both_read_as_absent() {
    for absent in [json!(""), json!(null)] {
        let stored = json!({
            "metadata": {"creationTimestamp": absent},
            "spec": {"channel": absent, "installPlanApproval": absent, "onFailure": absent},
            "status": {"state": absent, "installedCSV": absent, "lastUpdated": absent},
        });

        assert_eq!(json::decode::<Subscription>(&stored).unwrap(), Subscription::default(), "{absent}");
    }
}

#[test]
fn a_null_in_a_typed_field_drops_those_of_the_untyped_parts() {
    let pod_template = json!({"metadata": {"creationTimestamp": null}});
    let stored = json!({
        "metadata": {"creationTimestamp": null},
        "spec": {"install": {"spec": {"deployments": [{"spec": {"template": pod_template}}]}}},
    });

    let csv: Csv = json::decode(&stored).unwrap();

    // A Deployment's fingerprint is a hash of this, so a difference would restart its pods.
    assert_eq!(csv.spec.install.spec.deployments[0].spec, json!({"template": {"metadata": {}}}));
}

#[test]
fn times_that_others_write_are_kept_as_written() {
    let condition =
        json!({"type": "Upgradeable", "status": "maybe", "lastTransitionTime": "2024-05-01T14:00:00.50+02:00"});
    let stored = json!({"metadata": {"creationTimestamp": "last May"}, "spec": {"conditions": [condition]}});

    let object: OperatorCondition = json::decode(&stored).unwrap();

    assert_eq!(json::of(&object), stored);
}
