//! When a plan in phase `RequiresApproval` may start, and who starts it.

use std::sync::Arc;

use olm_api::{InstallPlan, Subscription};
use olm_resolver::{Installed, linked_sets};

use super::{Namespace, is_for, is_untouched};

/// Whether an approved plan is for the Subscription controller to start. That controller first checks that the plan
/// still stands, so an approval cannot slip in between a change and the withdrawal that follows from it.
pub fn needs_review(plan: &InstallPlan, subscriptions: &[Arc<Subscription>]) -> bool {
    plan.status.plan.iter().all(is_untouched) && subscriptions.iter().any(|subscription| is_for(plan, subscription))
}

/// Which Subscriptions have a say in whether a plan needs approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Say {
    WholeNamespace,
    /// Plans are independent, so only those that the plan was made for.
    Owners,
}

/// Whether a Subscription is waiting for this plan, and none that has a say in it is Manual any more.
pub fn has_become_automatic(namespace: &Namespace, plan: &InstallPlan, say: Say) -> bool {
    let subscriptions = &namespace.subscriptions;
    let has_say =
        |subscription: &Subscription| say == Say::WholeNamespace || plan.metadata.is_owned_by(&subscription.metadata);

    let is_awaited = subscriptions.iter().any(|subscription| namespace.is_plan_of(subscription, plan));
    let is_manual = subscriptions.iter().any(|subscription| subscription.spec.is_manual() && has_say(subscription));

    // To delete a Subscription is not to approve its upgrade. Such a plan is withdrawn once the catalogs can be read.
    let exists = |uid: &String| subscriptions.iter().any(|subscription| subscription.metadata.uid == *uid);
    let moves_only_subscribed = plan.csvs_by_subscription().keys().all(exists);

    // A person who has edited the plan itself, as to make it Manual, is not overruled.
    let is_as_made = plan.metadata.generation <= 1;

    is_awaited && !is_manual && moves_only_subscribed && is_as_made
}

/// Whether dependencies link the chosen bundles to a version that is being rolled back. Whether they can do with the
/// earlier version is known only once that is back.
pub fn awaits_rollback(namespace: &Namespace, chosen: &[Installed]) -> bool {
    let rolling_back = namespace.rolling_back();
    if rolling_back.is_empty() {
        return false;
    }

    let mut operators = chosen.to_vec();
    for name in &rolling_back {
        if let Some(csv) = namespace.csv(name) {
            operators.push(Installed::of(csv, None));
        }
    }

    let is_rolling_back = |operator: &&Installed| rolling_back.contains(&operator.name.as_str());
    linked_sets(&operators).iter().any(|set| set.iter().any(is_rolling_back) && !set.iter().all(is_rolling_back))
}

#[cfg(test)]
mod tests {
    use olm_api::labels;
    use serde_json::json;

    use super::*;
    use crate::plans::samples::{chosen, namespace, two_pending_upgrades, with_db, with_plan};

    #[test]
    fn a_plan_becomes_automatic_when_all_that_have_a_say_do() {
        let owned_by_db = with_plan(json!({"metadata": {"ownerReferences": [{"uid": "db"}]}}));
        let manual = json!({"spec": {"installPlanApproval": "Manual"}});
        let moved_on = json!({"status": {"installPlanRef": {"name": "later"}}});
        let moves_deleted = json!({"metadata": {"annotations": {labels::SUBSCRIPTIONS: r#"{"gone": "gone.2"}"#}}});

        // Each case gives the answer for a plan of the whole namespace, and for an independent one.
        let cases = [
            (json!({}), [true, true]),
            (json!({"subscriptions": {"web": manual}}), [false, true]),
            (json!({"subscriptions": {"db": manual}}), [false, false]),
            (json!({"subscriptions": {"app": moved_on, "db": moved_on}}), [false, false]),
            (with_plan(moves_deleted), [false, false]),
            (with_plan(json!({"metadata": {"generation": 2}})), [false, false]),
        ];

        for (change, expected) in cases {
            let namespace = namespace(&[&two_pending_upgrades(), &owned_by_db, &change]);
            let answer = |say| has_become_automatic(&namespace, &namespace.plans[0], say);

            assert_eq!([Say::WholeNamespace, Say::Owners].map(answer), expected, "{change}");
        }
    }

    #[test]
    fn an_approval_waits_for_the_rollback_of_a_dependency() {
        let package = json!({"type": "olm.package", "value": {"packageName": "db", "version": "1.0.0"}});
        let annotations = json!({labels::PROPERTIES: json!({"properties": [package]}).to_string()});
        let db = json!({"csvs": {"db.1": {"metadata": {"annotations": annotations}, "spec": {"version": "1.0.0"}}}});
        let rejection = with_db(json!({"spec": {"rejectedCSVs": ["db.1"]}}));

        let at_rest = namespace(&[&two_pending_upgrades(), &db]);
        assert!(!awaits_rollback(&at_rest, &[chosen("app", &["db"])]));

        let rolling_back = namespace(&[&two_pending_upgrades(), &db, &rejection]);
        assert!(awaits_rollback(&rolling_back, &[chosen("app", &["db"])]));
        assert!(!awaits_rollback(&rolling_back, &[chosen("app", &[])]));
    }
}
