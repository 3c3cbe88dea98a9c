//! A resolution's work grows with what it has to look at, and leaving the rest unexplored changes no answer.

use olm_catalog::Property;
use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::fixtures::{
    PackageSpec, constraint, input, installed, outcome, package, provides_api, requires_api, requires_package,
};
use crate::{
    Budget, Input, Installed, Work,
    problem::Problem,
    resolve, resolve_within,
    solve::{Answer, solve},
};

/// `app` needs `lib`, which needs `base`. Each version needs at least the same version of the next package.
fn own_ranges(versions: usize) -> Input {
    let mut app = PackageSpec::new("app");
    let mut lib = PackageSpec::new("lib");
    let mut base = PackageSpec::new("base");

    for major in 1..=versions {
        let range = format!(">={major}.0.0");
        app.add_version(vec![requires_package("lib", &range)]);
        lib.add_version(vec![requires_package("base", &range)]);
        base.add_version(vec![]);
    }
    input(&["app"], &[app, lib, base])
}

fn spent(work: Work, input: &Input) -> usize {
    let budget = Budget::full();
    resolve_within(input, &budget).unwrap();
    budget.spent(work)
}

#[test]
fn ten_times_the_versions_take_at_most_ten_times_the_work() {
    let few = own_ranges(30);
    let many = own_ranges(300);
    assert_eq!(outcome(&many), "main/app.v300 main/lib.v300 main/base.v300");

    for work in [Work::Comparisons, Work::Memory, Work::Search] {
        assert!(spent(work, &many) <= 10 * spent(work, &few), "{work:?}");
    }
}

#[test]
fn an_old_version_is_found_when_only_that_fits() {
    let mut input = own_ranges(100);
    input.installed.push(installed("base", 3, vec![]));

    assert_eq!(outcome(&input), "main/app.v3 main/lib.v3");
}

/// A Subscription to `app`, which has a constraint that `db` meets, in a catalog with so many other packages.
fn among_others(others: usize, wanted: &Value) -> Input {
    let other = |number| package(&format!("other{number}"), vec![provides_api(&format!("Kind{number}"))]);
    let mut packages: Vec<_> = (0..others).map(other).collect();

    packages.push(package("db", vec![provides_api("Database"), Property::new("certified", &json!(true))]));
    packages.push(package("app", vec![constraint(wanted.clone())]));
    input(&["app"], &packages)
}

#[test]
fn a_constraint_does_not_test_the_bundles_of_unrelated_packages() {
    let named = |name: &str| json!({"package": {"packageName": name, "versionRange": ">=1.0.0"}});
    let cel = |rule: &str| json!({"cel": {"rule": rule}});
    let constraints = [
        json!({"any": {"constraints": [named("absent"), named("db")]}}),
        json!({"all": {"constraints": [{"not": {"constraints": [named("absent")]}}, named("db")]}}),
        cel("properties.exists(p, p.type == 'certified')"),
        cel("properties.exists(p, p.type == 'olm.package' && p.value.packageName == 'db')"),
        cel("properties.exists(p, p.type == 'olm.gvk' && (p.value.kind == 'Database' || p.value.kind == 'Gone'))"),
    ];

    for wanted in constraints {
        let small = among_others(10, &wanted);
        let large = among_others(100, &wanted);

        assert_eq!(outcome(&large), "main/app.v3 main/db.v3", "{wanted}");
        assert_eq!(spent(Work::Cel, &large), spent(Work::Cel, &small), "{wanted}");
        assert_eq!(spent(Work::Memory, &large), spent(Work::Memory, &small), "{wanted}");

        // The index may list the names of the other packages, but their three bundles each are left alone.
        let extra = spent(Work::Comparisons, &large) - spent(Work::Comparisons, &small);
        assert!(extra <= 100 - 10, "{wanted}: {extra}");
    }
}

const PACKAGES: usize = 4;

fn any_property() -> impl Strategy<Value = Property> {
    let range = (prop_oneof![Just("<="), Just(">="), Just("=")], 1..12)
        .prop_map(|(operator, major)| format!("{operator}{major}.0.0"));

    prop_oneof![
        4 => (0..PACKAGES, range).prop_map(|(number, range)| requires_package(&format!("p{number}"), &range)),
        1 => (0..3).prop_map(|number| requires_api(&format!("Kind{number}"))),
        2 => (0..3).prop_map(|number| provides_api(&format!("Kind{number}"))),
    ]
}

/// The properties of each version of a package.
type Versions = Vec<Vec<Property>>;

fn any_catalog() -> impl Strategy<Value = Vec<Versions>> {
    vec(vec(vec(any_property(), 0..4), 1..12), PACKAGES)
}

fn any_installed() -> impl Strategy<Value = Installed> {
    (1..12_u64, vec(any_property(), 0..2)).prop_map(|(major, properties)| installed("p3", major, properties))
}

fn subscribed_to_two(catalog: Vec<Versions>) -> Input {
    let mut packages = Vec::new();

    for (number, versions) in catalog.into_iter().enumerate() {
        let mut package = PackageSpec::new(&format!("p{number}"));
        versions.into_iter().for_each(|properties| package.add_version(properties));
        packages.push(package);
    }
    input(&["p0", "p1"], &packages)
}

/// The bundles that are chosen when every candidate has been explored, or `None` for a conflict.
fn choices_with_all_rules(input: &Input) -> Option<Vec<String>> {
    let budget = Budget::full();
    let mut problem = Problem::new(input, &budget).unwrap();
    problem.explore_further().unwrap();
    problem.explore_further().unwrap();

    let Answer::Picked(picks) = solve(problem.candidates.len(), &problem.rules, &budget).unwrap() else { return None };
    assert!(problem.has_explored(&picks));

    let choices = picks.into_iter().filter_map(|pick| problem.choice(pick));
    Some(choices.map(|choice| choice.bundle.name.clone()).collect())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 300, ..ProptestConfig::default() })]

    #[test]
    fn rounds_give_the_answer_of_all_the_rules(catalog in any_catalog(), running in option::of(any_installed())) {
        let mut input = subscribed_to_two(catalog);
        input.installed.extend(running);

        let choices = resolve(&input).ok();
        let names = choices.map(|choices| choices.iter().map(|choice| choice.bundle.name.clone()).collect());

        prop_assert_eq!(names, choices_with_all_rules(&input));
    }
}
