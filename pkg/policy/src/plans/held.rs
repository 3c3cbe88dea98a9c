//! Who waits with a plan that an obstacle holds, and who gets a plan of their own.
//!
//! One plan serves a whole namespace, so an obstacle to one bundle would otherwise stop every upgrade beside it.

use std::collections::BTreeSet;

use olm_api::{InstallPlan, installplan::StepStatus};
use olm_resolver::{Installed, linked_sets};

use super::{Namespace, csv_step, review};

/// Whether a held plan names this bundle as one that has an obstacle.
pub fn is_obstructed(plan: &InstallPlan, csv_name: &str) -> bool {
    let is_only_bundle = plan.spec.cluster_service_version_names == [csv_name];
    let is_marked = csv_step(plan, csv_name).is_some_and(|step| step.status == StepStatus::Held);

    plan.is_held() && (is_only_bundle || is_marked)
}

/// What the held plans of a namespace mean for its next plan.
#[derive(Debug, Default)]
pub struct HeldPlans {
    /// The Subscriptions, by name, that must wait with a held plan.
    pub waiting: BTreeSet<String>,
    /// The Subscriptions, by name, whose plan is held only for a neighbour's sake. They get a plan of their own.
    pub bystanders: BTreeSet<String>,
    /// The packages that no other plan may install meanwhile.
    pub packages: BTreeSet<String>,
}

impl HeldPlans {
    /// Takes in one held plan. `chosen` is what resolution chooses for it now, or nothing if that is not known.
    pub fn add(&mut self, namespace: &Namespace, plan: &InstallPlan, chosen: &[Installed]) {
        let obstructed = obstructed_packages(plan, chosen);

        // A first install whose CSV exists can be upgraded like any other, which may well be what mends it.
        let outstanding: Vec<_> = review::outstanding(namespace, plan).into_iter().map(|bundle| bundle.name).collect();

        for subscription in namespace.subscriptions_to(&outstanding) {
            let name = subscription.metadata.name.clone();
            let package = &subscription.spec.name;

            // If it is not known where the obstacles are, everybody waits.
            if obstructed.is_empty() || obstructed.contains(package) {
                self.waiting.insert(name);
                self.packages.insert(package.clone());
            } else if namespace.is_plan_of(subscription, plan) {
                self.bystanders.insert(name);
            }
        }
        self.packages.extend(obstructed);
    }
}

/// The packages of a held plan that have an obstacle, or that dependencies link to one that has.
fn obstructed_packages(plan: &InstallPlan, chosen: &[Installed]) -> BTreeSet<String> {
    let mut packages = BTreeSet::new();

    for set in linked_sets(chosen) {
        if set.iter().any(|bundle| is_obstructed(plan, &bundle.name)) {
            packages.extend(set.iter().map(|bundle| bundle.package.clone()));
        }
    }
    packages
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plans::samples::{chosen, held, namespace, two_pending_upgrades, with_plan};

    #[test]
    fn a_subscription_waits_if_it_has_the_obstacle_or_is_linked_to_it() {
        let obstacle_to_db = with_plan(json!({"steps": {"db.2": {"status": "Held"}}}));
        let namespace = namespace(&[&two_pending_upgrades(), &with_plan(held()), &obstacle_to_db]);

        // Each case gives those that wait, and the bystanders.
        let cases = [
            ("unrelated", vec![chosen("app", &[]), chosen("db", &[])], vec!["db"], vec!["app"]),
            ("app needs db", vec![chosen("app", &["db"]), chosen("db", &[])], vec!["app", "db"], vec![]),
            ("nothing is known", vec![], vec!["app", "db"], vec![]),
        ];

        for (case, bundles, waiting, bystanders) in cases {
            let mut held_plans = HeldPlans::default();
            held_plans.add(&namespace, &namespace.plans[0], &bundles);

            assert_eq!(Vec::from_iter(held_plans.waiting), waiting, "{case}");
            assert_eq!(Vec::from_iter(held_plans.packages), waiting, "{case}");
            assert_eq!(Vec::from_iter(held_plans.bystanders), bystanders, "{case}");
        }
    }
}
