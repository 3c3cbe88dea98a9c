//! Whole resolutions: what is chosen, and how a failure reads.

mod budgets;
mod fixtures;
mod growth;
mod outsiders;

use olm_api::Key;
use olm_catalog::{Entry, Property, Version, property};
use serde_json::{Value, json};

use crate::{Input, Installed, linked_sets, resolve};
use fixtures::{
    PackageSpec, constraint, input, installed, main_catalog, outcome, package, provides_api, requires_api,
    requires_package, source,
};

/// A Subscription to `app`, which has version 1 of 3 installed.
fn app_at_version_1() -> Input {
    let mut input = input(&["app"], &[package("app", vec![])]);

    input.installed.push(installed("app", 1, vec![]));
    input.requests[0].installed = Some("app.v1".into());
    input
}

#[test]
fn a_new_subscription_gets_the_head_of_its_channel() {
    assert_eq!(outcome(&input(&["app"], &[package("app", vec![])])), "main/app.v3");
}

#[test]
fn an_upgrade_makes_one_hop() {
    let input = app_at_version_1();

    assert_eq!(outcome(&input), "main/app.v2");
    assert_eq!(resolve(&input).unwrap()[0].replaces.as_deref(), Some("app.v1"));
}

#[test]
fn an_operator_stays_put_when_a_dependent_needs_it_to() {
    let mut input = app_at_version_1();
    input.installed.push(installed("plugin", 1, vec![requires_package("app", "<2.0.0")]));

    assert_eq!(outcome(&input), "");
}

#[test]
fn a_dependency_prefers_what_is_installed_then_its_own_catalog_then_priority_then_the_namespace() {
    let app = package("app", vec![requires_api("Database")]);
    let database = package("db", vec![provides_api("Database")]);
    let mut input = input(&["app"], std::slice::from_ref(&app));

    // Each catalog is preferred to those before it: by its name, by its namespace, and by its priority.
    for (namespace, name, priority) in [("olm", "y", 0), ("olm", "x", 0), ("ns", "z", 0), ("olm", "zz", 5)] {
        input.sources.push(source(Key::new(namespace, name), priority, std::slice::from_ref(&database)));
        assert_eq!(outcome(&input), format!("main/app.v3 {name}/db.v3"));
    }

    input.sources[0] = source(main_catalog(), 0, &[app, database]);
    assert_eq!(outcome(&input), "main/app.v3 main/db.v3");

    input.installed.push(installed("other", 1, vec![provides_api("Database")]));
    assert_eq!(outcome(&input), "main/app.v3");
}

/// The outcome for an `app` that has a constraint, when `db` provides an API and `cache` has a label.
fn outcome_with_constraint(value: Value) -> String {
    let packages = [
        package("app", vec![constraint(value)]),
        package("db", vec![provides_api("Database")]),
        package("cache", vec![Property::new(property::LABEL, &json!({"label": "fast"}))]),
    ];
    outcome(&input(&["app"], &packages))
}

#[test]
fn the_parts_of_a_constraint_test_one_bundle() {
    let in_range = |name: &str, range: &str| json!({"package": {"packageName": name, "versionRange": range}});
    let has_api = json!({"gvk": {"group": "example.com", "version": "v1", "kind": "Database"}});
    let is_old = json!({"not": {"constraints": [in_range("db", ">=2.0.0")]}});

    let all = json!({"all": {"constraints": [has_api, is_old]}});
    assert_eq!(outcome_with_constraint(all), "main/app.v3 main/db.v1");

    let any = json!({"any": {"constraints": [in_range("absent", "1.0.0"), in_range("cache", "2.0.0")]}});
    assert_eq!(outcome_with_constraint(any), "main/app.v3 main/cache.v2");

    let needs_two_bundles = json!({"all": {"constraints": [has_api, in_range("cache", "2.0.0")]}});
    assert!(outcome_with_constraint(needs_two_bundles).contains("which no catalog has"));
}

#[test]
fn a_constraint_can_be_a_cel_rule_within_limits() {
    let rule = "properties.exists(p, p.type == 'olm.label') && \
        properties.exists(p, p.type == 'olm.package' && semver_compare(p.value.version, 'v3') < 0)";
    assert_eq!(outcome_with_constraint(json!({"cel": {"rule": rule}})), "main/app.v3 main/cache.v2");

    let too_deep = "(".repeat(500);
    assert!(outcome_with_constraint(json!({"cel": {"rule": too_deep}})).contains("past the limits"));
}

#[test]
fn failures_read_as_a_chain_with_a_hint() {
    let packages = [
        package("app", vec![requires_package("db", ">=2.0.0")]),
        package("db", vec![]),
        package("lonely", vec![requires_api("Gone")]),
        package("nail", vec![provides_api("Widget")]),
        package("rival", vec![provides_api("Widget")]),
    ];
    let message = |subscribed: &[&str], change: fn(&mut Input)| {
        let mut input = input(subscribed, &packages);
        change(&mut input);
        outcome(&input)
    };

    let messages = [
        message(&["absent"], |_| {}),
        message(&["db"], |input| input.requests[0].catalog.name = "absent".into()),
        message(&["db"], |input| input.requests[0].channel = "beta".into()),
        message(&["db"], |input| input.requests[0].starting_csv = "db.v9".into()),
        message(&["lonely"], |_| {}),
        message(&["rival", "nail"], |_| {}),
        message(&["app"], |input| input.installed.push(installed("db", 1, vec![]))),
        message(&["app", "db"], |input| input.requests[1].starting_csv = "db.v1".into()),
    ];
    insta::assert_snapshot!(messages.join("\n\n"));
}

#[test]
fn a_pin_is_reached_through_a_long_channel() {
    let mut long = PackageSpec::new("app");
    for minor in 1..=10_000 {
        let version = Version::new(1, minor, 0);
        let entry = Entry { name: version.to_string(), skip_range: "<0.1.0".into(), ..Entry::default() };
        long.add_bundle(entry, &version, vec![]);
    }

    let mut input = input(&["app"], &[long]);
    input.installed.push(Installed { name: "1.1.0".into(), ..installed("app", 1, vec![]) });
    input.requests[0].installed = Some("1.1.0".into());
    input.requests[0].pin = "1.9000.0".into();

    assert_eq!(outcome(&input), "main/1.2.0");
}

#[test]
fn dependencies_and_shared_packages_link_operators_into_sets() {
    let operators = [
        installed("app", 1, vec![requires_api("Database")]),
        installed("db", 1, vec![provides_api("Database")]),
        installed("db", 2, vec![]),
        installed("other", 1, vec![]),
    ];

    let names = |set: Vec<&Installed>| set.iter().map(|operator| operator.name.clone()).collect::<Vec<_>>();
    let sets: Vec<_> = linked_sets(&operators).into_iter().map(names).collect();
    assert_eq!(sets, [vec!["other.v1"], vec!["db.v2", "db.v1", "app.v1"]]);
}
