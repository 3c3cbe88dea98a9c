//! However costly a catalog makes a resolution, it ends at its budget.

use olm_catalog::interrupt::Signal;
use serde_json::{Value, json};

use super::fixtures::{PackageSpec, constraint, input, outcome, package, provides_api, requires_package};
use crate::{Budget, Exhausted, Input, Reason, Work, resolve, resolve_within, settle};

/// The pigeonhole problem, which takes a SAT solver very long to refute.
///
/// `roost` needs one more package than there are APIs, and each version of those packages provides one of the APIs.
fn pigeonholes(holes: usize) -> Vec<PackageSpec> {
    let mut packages = Vec::new();
    let mut needs = Vec::new();

    for number in 0..=holes {
        let name = format!("pigeon{number}");
        let mut pigeon = PackageSpec::new(&name);
        for hole in 0..holes {
            pigeon.add_version(vec![provides_api(&format!("Hole{hole}"))]);
        }

        packages.push(pigeon);
        needs.push(requires_package(&name, ">=0.0.0"));
    }

    let mut roost = PackageSpec::new("roost");
    roost.add_version(needs);
    packages.push(roost);
    packages
}

/// A Subscription to a package that has 300 different constraints, in a catalog with 300 other packages.
fn many_constraints(numbered_constraint: impl Fn(usize) -> Value) -> Input {
    let apis: Vec<_> = (0..10).map(|number| provides_api(&format!("Kind{number}"))).collect();
    let mut packages: Vec<_> = (0..300).map(|number| package(&format!("other{number}"), apis.clone())).collect();

    let constraints = (0..300).map(|number| constraint(numbered_constraint(number)));
    packages.push(package("app", constraints.collect()));
    input(&["app"], &packages)
}

#[track_caller]
fn assert_spends_all(work: Work, input: &Input) {
    let budget = Budget::small();

    assert_eq!(resolve_within(input, &budget).unwrap_err().reason, Reason::OverBudget);
    assert_eq!(budget.check(), Err(Exhausted::Total { work, limit: work.limit() / 100 }));
}

#[test]
fn a_hard_search_ends_at_its_budget() {
    assert_spends_all(Work::Conflicts, &input(&["roost"], &pigeonholes(13)));

    let easy = input(&["roost"], &pigeonholes(2));
    assert_eq!(resolve_within(&easy, &Budget::small()).unwrap_err().reason, Reason::Unsatisfiable);
}

#[test]
fn many_cheap_dependencies_count_together() {
    let absent_package = |number: usize| {
        let package = json!({"packageName": format!("absent{number}"), "versionRange": "1.0.0"});
        json!({"constraints": [{"package": package}]})
    };

    let cel_rules = many_constraints(|number| json!({"cel": {"rule": format!("size(properties) > 9{number}")}}));
    assert_spends_all(Work::Cel, &cel_rules);

    let met_by_no_bundle =
        many_constraints(|number| json!({"not": {"constraints": [{"not": absent_package(number)}]}}));
    assert_spends_all(Work::Comparisons, &met_by_no_bundle);

    let met_by_every_bundle = many_constraints(|number| json!({"not": absent_package(number)}));
    assert_spends_all(Work::Memory, &met_by_every_bundle);
}

#[test]
fn only_the_costly_subscription_of_a_namespace_is_set_aside() {
    let mut packages = pigeonholes(13);
    packages.push(package("plain", vec![]));

    let settlement = settle(&input(&["roost", "plain", "absent"], &packages), &Budget::small());

    let chosen: Vec<_> = settlement.choices.iter().map(|choice| choice.bundle.name.as_str()).collect();
    let reasons: Vec<_> = settlement.set_aside.iter().map(|(name, failure)| (name.as_str(), failure.reason)).collect();
    assert_eq!(chosen, ["plain.v3"]);
    assert_eq!(reasons, [("absent", Reason::Unsatisfiable), ("roost", Reason::OverBudget)]);
}

#[test]
fn an_interrupted_resolution_stops() {
    let input = input(&["app"], &[package("app", vec![])]);
    let signal = Signal::default();
    signal.raise();

    assert_eq!(signal.watch(|| resolve(&input)).unwrap_err(), Exhausted::Interrupted.into());

    // The signal does not outlive the work that it watched.
    assert_eq!(outcome(&input), "main/app.v3");
}
