//! What a Subscription's present plan means for its next one.

use olm_api::{Subscription, field, subscription::State};

use crate::plans::{
    Namespace,
    held::{HeldPlans, is_obstructed},
};

/// Whether the CSV that was chosen for a Subscription gives it something that its present plan will not.
pub fn moves(subscription: &Subscription, chosen_csv: &str, held_plans: &HeldPlans) -> bool {
    let is_other_version = subscription.status.current_csv.as_deref() != Some(chosen_csv);

    is_other_version || held_plans.bystanders.contains(&subscription.metadata.name)
}

/// Whether a Subscription gives up on its pending version, if there is a newer one to take.
pub fn gives_up(namespace: &Namespace, subscription: &Subscription) -> bool {
    match subscription.status.state {
        Some(State::UpgradeFailed) => true,
        Some(State::UpgradePending) if subscription.spec.has_failure_policy() => {
            let pending_csv = field::text(&subscription.status.current_csv);
            namespace.plan_of(subscription).is_some_and(|plan| is_obstructed(plan, pending_csv))
        }
        _ => false,
    }
}

/// The versions that a Subscription has given up on since its last upgrade.
pub fn passed_over(namespace: &Namespace, subscription: &Subscription) -> Vec<String> {
    let mut versions = Vec::new();

    if let Some(plan) = namespace.plan_of(subscription)
        && subscription.status.state != Some(State::AtLatestKnown)
    {
        versions = plan.passed_over_csvs();
    }
    if let Some(pending_csv) = &subscription.status.current_csv
        && gives_up(namespace, subscription)
    {
        versions.push(pending_csv.clone());
    }
    versions
}

#[cfg(test)]
mod tests {
    use olm_api::labels;
    use serde_json::json;

    use super::*;
    use crate::plans::samples::{held, namespace, two_pending_upgrades, with_db, with_plan};

    #[test]
    fn a_version_is_passed_over_once_it_has_failed_or_is_obstructed() {
        let failed = with_db(json!({"status": {"state": "UpgradeFailed"}}));
        let finished = with_db(json!({"status": {"state": "AtLatestKnown"}}));
        let retrying = with_db(json!({"spec": {"onFailure": "Retry"}}));
        let held = with_plan(held());
        let obstructed = with_plan(json!({"steps": {"db.2": {"status": "Held"}}}));
        let second_try = with_plan(json!({"metadata": {"annotations": {labels::PASSES_OVER: r#"["db.1.5"]"#}}}));

        let cases = [
            (vec![], vec![]),
            (vec![&failed], vec!["db.2"]),
            (vec![&held, &obstructed], vec![]),
            (vec![&held, &retrying], vec![]),
            (vec![&held, &obstructed, &retrying], vec!["db.2"]),
            (vec![&second_try, &failed], vec!["db.1.5", "db.2"]),
            (vec![&second_try, &finished], vec![]),
        ];

        for (changes, expected) in cases {
            let namespace = namespace(&[&[&two_pending_upgrades()], &changes[..]].concat());
            assert_eq!(passed_over(&namespace, &namespace.subscriptions[1]), expected, "{changes:?}");
        }
    }

    #[test]
    fn the_version_that_is_planned_already_moves_only_a_bystander() {
        let namespace = namespace(&[&two_pending_upgrades()]);
        let app = &namespace.subscriptions[0];
        let as_bystander = HeldPlans { bystanders: ["app".into()].into(), ..HeldPlans::default() };

        assert!(moves(app, "app.3", &HeldPlans::default()));
        assert!(!moves(app, "app.2", &HeldPlans::default()));
        assert!(moves(app, "app.2", &as_bystander));
    }
}
