//! Which old plans are deleted.

use olm_api::{InstallPlan, subscription::State};

use super::{Namespace, is_deferred};

/// So many of a namespace's newest plans are kept, whatever their state.
const ALWAYS_KEPT: usize = 5;

/// The plans to delete, newest first.
pub fn prunable(namespace: &Namespace) -> Vec<&InstallPlan> {
    let mut plans: Vec<&InstallPlan> = namespace.plans.iter().map(AsRef::as_ref).collect();
    plans.sort_by_key(|&plan| (plan.spec.generation, &plan.metadata.creation_timestamp, &plan.metadata.name));

    let older = plans.into_iter().rev().skip(ALWAYS_KEPT);
    older.filter(|plan| !is_needed(namespace, plan)).collect()
}

fn is_needed(namespace: &Namespace, plan: &InstallPlan) -> bool {
    // Only the plan can create an optional object once the cluster serves its API.
    let has_deferred_step =
        plan.status.plan.iter().any(|step| is_deferred(step) && namespace.csv(&step.resolving).is_some());

    // A Subscription that loses its plan before it has its CSV is planned anew.
    let is_awaited = namespace.subscriptions.iter().any(|subscription| {
        subscription.status.state != Some(State::AtLatestKnown) && namespace.is_plan_of(subscription, plan)
    });

    namespace.has_work_left(plan) || has_deferred_step || is_awaited
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::plans::samples::{finished_upgrade, in_phase, namespace, with_db, with_plan};

    /// So many complete plans, all newer than the sample's.
    fn newer_plans(count: i64) -> Value {
        let plan = |generation: i64| json!({"spec": {"generation": generation}, "status": {"phase": "Complete"}});
        let plans: Value =
            (10..10 + count).map(|generation| (format!("newer-{generation}"), plan(generation))).collect();

        json!({"plans": plans})
    }

    fn pruned(namespace: &Namespace) -> Vec<&str> {
        prunable(namespace).into_iter().map(|plan| plan.metadata.name.as_str()).collect()
    }

    #[test]
    fn the_five_newest_plans_are_kept() {
        assert!(pruned(&namespace(&[&finished_upgrade(), &newer_plans(4)])).is_empty());
        assert_eq!(pruned(&namespace(&[&finished_upgrade(), &newer_plans(6)])), ["newer-10", "plan"]);
    }

    #[test]
    fn an_older_plan_is_kept_while_it_is_needed() {
        let installing = with_plan(in_phase("Installing"));
        let failed = with_plan(in_phase("Failed"));
        let step = |csv: &str, status: &str| with_plan(json!({"steps": {csv: {"status": status}}}));
        let unchanged = json!({});

        let cases = [
            ([&unchanged, &unchanged], false),
            ([&with_plan(in_phase("RequiresApproval")), &unchanged], true),
            ([&installing, &step("db.2", "Unknown")], true),
            ([&installing, &unchanged], false),
            ([&failed, &unchanged], false),
            ([&failed, &with_db(json!({"spec": {"onFailure": "Retry"}}))], true),
            ([&failed, &with_db(json!({"status": {"state": "UpgradePending"}}))], true),
            ([&step("db.2", "NotCreated"), &unchanged], true),
            ([&step("db.1", "NotCreated"), &unchanged], false),
        ];

        for ([first, second], is_kept) in cases {
            let namespace = namespace(&[&finished_upgrade(), &newer_plans(5), first, second]);
            assert_eq!(pruned(&namespace).is_empty(), is_kept, "{first} {second}");
        }
    }
}
