//! What the [holds](crate::holds) on Subscriptions mean for their plans.
//!
//! One plan may upgrade several operators. A held one must neither go along with the others, nor keep them waiting.

use std::collections::BTreeSet;

use olm_api::{Csv, InstallPlan, Subscription};
use olm_resolver::Installed;

use super::{Namespace, review};

/// What becomes of a plan that has not begun.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Free,
    /// Every upgrade in it is held.
    Waits,
    /// These CSVs are held and others are not, so they need plans apart.
    Divided(BTreeSet<String>),
}

/// `is_held` says whether the upgrade that a Subscription is moving to is held.
pub fn effect(namespace: &Namespace, plan: &InstallPlan, is_held: impl Fn(&Subscription) -> bool) -> Effect {
    if plan.rolled_back_csv().is_some() || !review::is_waiting(namespace, plan) {
        return Effect::Free;
    }

    // A new dependency has no Subscription yet. It goes with the operator that needs it.
    let (held, free): (Vec<_>, Vec<_>) = moving(namespace, plan).into_iter().partition(|moving| is_held(moving));

    if held.is_empty() {
        Effect::Free
    } else if free.is_empty() {
        Effect::Waits
    } else {
        Effect::Divided(held.into_iter().filter_map(|held| held.status.current_csv.clone()).collect())
    }
}

/// The Subscriptions that wait for one of a plan's CSVs.
fn moving<'a>(namespace: &'a Namespace, plan: &InstallPlan) -> Vec<&'a Subscription> {
    let outstanding = review::outstanding(namespace, plan);

    outstanding.iter().filter_map(|bundle| namespace.subscription_to(&bundle.name)).collect()
}

/// Whether a plan that no Manual Subscription has a say in still needs approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NewRights {
    NotHeld,
    Held,
    /// The plan was made for a Manual Subscription, so nobody has looked at its rights. It has to be made again.
    Unchecked,
}

pub fn new_rights(namespace: &Namespace, plan: &InstallPlan, holds_them: impl Fn(&Subscription) -> bool) -> NewRights {
    let mut holding = moving(namespace, plan);
    holding.retain(|subscription| namespace.installed_csv(subscription).is_some() && holds_them(subscription));

    if holding.is_empty() {
        NewRights::NotHeld
    } else if holding.iter().any(|subscription| gains_rights(plan, subscription)) {
        NewRights::Held
    } else {
        NewRights::Unchecked
    }
}

/// Whether a plan says that the version which a Subscription is moving to gains a right or a webhook.
pub fn gains_rights(plan: &InstallPlan, subscription: &Subscription) -> bool {
    subscription.status.current_csv.as_ref().is_some_and(|csv| plan.csvs_with_new_rights().contains(csv))
}

/// One of the CSVs that a plan is about to write, and the one that runs in its place.
#[derive(Debug, PartialEq)]
pub struct Upgrade<'a> {
    pub from: &'a Csv,
    pub to: &'a Csv,
}

/// The upgrades that writing the `planned` CSVs would begin. There are none once the plan has begun one, since only
/// that plan can finish it.
///
/// This goes by the CSVs alone. Whoever can edit a plan can make it say that it has begun, or replaces nothing.
pub fn upgrades<'a>(planned: &'a [Csv], live: &[&'a Csv]) -> Vec<Upgrade<'a>> {
    let mut upgrades = Vec::new();

    for to in planned {
        let is_namesake = |csv: &Csv| csv.metadata.name == to.metadata.name;
        if let Some(written) = live.iter().find(|csv| is_namesake(csv) && csv.spec.version == to.spec.version) {
            if live.iter().any(|older| written.replaces(older)) {
                return Vec::new();
            }
            continue;
        }

        let package = Installed::of(to, None).package;
        let is_of_package = |csv: &Csv| !package.is_empty() && Installed::of(csv, None).package == package;
        let displaced = live.iter().filter(|csv| {
            let is_displaced = to.spec.replaces_name(&csv.metadata.name) || is_namesake(csv) || is_of_package(csv);
            is_displaced && !csv.metadata.is_deleting()
        });

        upgrades.extend(displaced.map(|from| Upgrade { from, to }));
    }
    upgrades
}

#[cfg(test)]
mod tests {
    use olm_api::{json, labels};
    use serde_json::{Value, json};

    use super::*;
    use crate::plans::samples::{namespace, two_pending_upgrades, with_plan};

    #[test]
    fn a_plan_waits_if_all_of_it_is_held_and_is_divided_if_a_part_is() {
        let rollback = with_plan(json!({"metadata": {"annotations": {labels::ROLLS_BACK: "db.3"}}}));
        let mut begun = with_plan(json!({"steps": {"app.2": {"status": "Created"}}}));
        begun["csvs"] = json!({"app.2": {}});

        let cases = [
            (json!({}), vec![], Effect::Free),
            (json!({}), vec!["db"], Effect::Divided(["db.2".into()].into())),
            (json!({}), vec!["app", "db"], Effect::Waits),
            (rollback, vec!["app", "db"], Effect::Free),
            (begun, vec!["db"], Effect::Free),
        ];

        for (change, held, expected) in cases {
            let namespace = namespace(&[&two_pending_upgrades(), &change]);
            let is_held = |subscription: &Subscription| held.contains(&subscription.metadata.name.as_str());

            assert_eq!(effect(&namespace, &namespace.plans[0], is_held), expected, "{change} {held:?}");
        }
    }

    #[test]
    fn a_plan_does_not_become_automatic_past_new_rights() {
        let gaining = with_plan(json!({"metadata": {"annotations": {labels::NEW_RIGHTS: r#"["db.2"]"#}}}));
        let cases = [
            (&gaining, "db", NewRights::Held),
            (&gaining, "nobody", NewRights::NotHeld),
            (&gaining, "app", NewRights::Unchecked),
            (&json!({}), "db", NewRights::Unchecked),
        ];

        for (change, holder, expected) in cases {
            let namespace = namespace(&[&two_pending_upgrades(), change]);
            let holds_them = |subscription: &Subscription| subscription.metadata.name == holder;

            assert_eq!(new_rights(&namespace, &namespace.plans[0], holds_them), expected, "{change} {holder}");
        }
    }

    fn csv(package: &str, version: u32, spec: Value) -> Csv {
        let identity = json!({"type": "olm.package", "value": {"packageName": package, "version": "1.0.0"}});
        let annotations = json!({labels::PROPERTIES: json!({"properties": [identity]}).to_string()});

        let metadata = json!({"name": format!("{package}.{version}"), "annotations": annotations});
        json::decode(&json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    #[test]
    fn an_upgrade_is_told_by_the_csvs_that_run() {
        let db_1 = csv("db", 1, json!({}));
        let db_2 = csv("db", 2, json!({"replaces": "db.1"}));
        let app_1 = csv("app", 1, json!({}));
        let app_2 = csv("app", 2, json!({"replaces": "app.1"}));

        let cases = [
            ("a first install", vec![db_2.clone()], vec![&app_1], 0),
            ("an upgrade", vec![db_2.clone()], vec![&db_1], 1),
            ("one that names no predecessor", vec![csv("db", 2, json!({}))], vec![&db_1], 1),
            ("one under the old name", vec![csv("db", 1, json!({"version": "2.0.0"}))], vec![&db_1], 1),
            ("one beside a CSV that merely runs", vec![app_1.clone(), db_2.clone()], vec![&app_1, &db_1], 1),
            ("a plan that has begun", vec![db_2.clone(), app_2.clone()], vec![&db_1, &app_1, &app_2], 0),
        ];

        for (case, planned, live, expected) in cases {
            assert_eq!(upgrades(&planned, &live).len(), expected, "{case}");
        }
    }
}
