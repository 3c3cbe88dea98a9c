//! Operators that run in other namespaces, as providers and as dependants.

use olm_catalog::Property;

use super::fixtures::{input, installed, outcome, package, provides_api, requires_api, requires_package};
use crate::{Budget, Outsider, Place, settle};

fn outsider(package: &str, major: u64, properties: Vec<Property>) -> Outsider {
    Outsider { operator: installed(package, major, properties), place: Place::Namespace("far".into()) }
}

#[test]
fn an_operator_that_serves_the_namespace_meets_a_dependency() {
    let packages = [package("app", vec![requires_api("Database")]), package("db", vec![provides_api("Database")])];
    let mut input = input(&["app"], &packages);
    assert_eq!(outcome(&input), "main/app.v3 main/db.v3");

    input.providers.push(outsider("db", 1, vec![provides_api("Database"), requires_api("Elsewhere")]));
    assert_eq!(outcome(&input), "main/app.v3");
}

#[test]
fn a_dependency_never_brings_a_second_copy_of_a_serving_operator() {
    let mut input = input(&["app"], &[package("app", vec![requires_package("db", ">=2.0.0")]), package("db", vec![])]);
    input.providers.push(outsider("db", 1, vec![]));

    let failure = outcome(&input);

    assert!(failure.contains("db.v1 in namespace far serves this namespace already"), "{failure}");
    assert!(failure.contains("hint: replace db.v1 in namespace far by a version that fits"), "{failure}");
}

#[test]
fn outsiders_stand_in_the_way_of_no_subscription() {
    let mut input = input(&["db"], &[package("db", vec![provides_api("Database")])]);
    for package in ["db", "fork", "fork"] {
        input.providers.push(outsider(package, 1, vec![provides_api("Database")]));
    }

    assert_eq!(outcome(&input), "main/db.v3");
}

#[test]
fn an_upgrade_waits_for_a_dependant_elsewhere_that_cannot_use_it() {
    for (range, is_held) in [("<2.0.0", true), ("<3.0.0", false), (">5.0.0", false)] {
        let mut input = input(&["db"], &[package("db", vec![])]);
        input.installed.push(installed("db", 1, vec![]));
        input.requests[0].installed = Some("db.v1".into());
        input.dependants.push(outsider("app", 1, vec![requires_package("db", range)]));

        let settlement = settle(&input, &Budget::full());

        assert_eq!(settlement.choices.is_empty(), is_held, "{range}");
        let held = settlement.held_back.get("db").map(|held| held.bundle.as_str());
        assert_eq!(held, is_held.then_some("db.v2"), "{range}");
    }
}
