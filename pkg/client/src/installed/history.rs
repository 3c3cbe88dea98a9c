//! The versions that operators have been given, and who approved them.
//!
//! The status of a Subscription or of an extension lists its rollouts. InstallPlans add what is not there: plans that
//! wait, upstream's plans, and those of bundles without a catalog.

use anyhow::Result;
use olm_api::{
    ClusterExtension, InstallPlan, Subscription, field,
    history::{HistoryEntry, Outcome},
    installplan::Phase,
    kind,
};
use serde::Serialize;

use super::{Installed, csv_stem};
use crate::{OlmApi, Session, or_empty};

/// One install, upgrade or rollback.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub api: OlmApi,
    pub namespace: String,
    /// The name of the InstallPlan or of the ClusterExtension.
    pub name: String,
    pub created: String,
    pub bundles: Vec<String>,
    pub outcome: String,
    #[serde(serialize_with = "or_empty")]
    pub approval: Option<String>,
    /// The user who approved it or, for a rollback, who asked for it.
    #[serde(serialize_with = "or_empty")]
    pub approved_by: Option<String>,
    #[serde(serialize_with = "or_empty")]
    pub approved_at: Option<String>,
    /// The bundle that a rollback left.
    #[serde(serialize_with = "or_empty")]
    pub back_from: Option<String>,
    /// The plan, without its steps, which would be most of the JSON.
    #[serde(flatten)]
    plan: Option<InstallPlan>,
    #[serde(skip)]
    plan_uid: Option<String>,
}

const INSTALLING: &str = "Installing";
const COMPLETE: &str = "Complete";

impl Entry {
    fn of_plan(mut plan: InstallPlan) -> Self {
        plan.status.plan.clear();

        let outcome = match &plan.status.phase {
            _ if plan.is_held() => "Blocked",
            Some(Phase::RequiresApproval) if plan.spec.approved => "Approved",
            Some(Phase::RequiresApproval) => "Awaiting approval",
            Some(Phase::Complete) => COMPLETE,
            Some(Phase::Failed) => "Failed",
            _ => INSTALLING,
        };

        Self {
            api: OlmApi::V0,
            namespace: plan.metadata.namespace.clone(),
            name: plan.metadata.name.clone(),
            created: field::text(&plan.metadata.creation_timestamp).into(),
            bundles: plan.spec.cluster_service_version_names.clone(),
            outcome: outcome.into(),
            approval: Some(plan.spec.approval.to_string()),
            back_from: plan.rolled_back_csv().map(String::from),
            plan_uid: Some(plan.metadata.uid.clone()),
            plan: Some(plan),
            ..Self::default()
        }
    }

    fn of_extension(extension: &ClusterExtension) -> Vec<Self> {
        let common = Self {
            api: OlmApi::V1,
            namespace: extension.spec.namespace.clone(),
            name: extension.metadata.name.clone(),
            ..Self::default()
        };
        Self::of_rollouts(&extension.status.history, &common)
    }

    fn of_subscription(subscription: &Subscription) -> Vec<Self> {
        let common = Self { api: OlmApi::V0, namespace: subscription.metadata.namespace.clone(), ..Self::default() };

        Self::of_rollouts(&subscription.status.history, &common)
    }

    /// Oldest first. `common` has what they all share.
    fn of_rollouts(history: &[HistoryEntry], common: &Self) -> Vec<Self> {
        let mut entries = Vec::new();
        let mut rolled_back = None;

        for rollout in history.iter().rev() {
            let outcome = match &rollout.outcome {
                Outcome::RollingOut => INSTALLING,
                Outcome::Installed | Outcome::Superseded => COMPLETE,
                Outcome::RolledBack => "Rolled back",
                other => other.as_str(),
            };
            let plan = rollout.install_plan.as_ref();
            let approver = rollout.approved.as_ref();

            entries.push(Self {
                name: plan.map_or(&common.name, |plan| &plan.name).clone(),
                created: rollout.started_at.map(|time| time.to_string()).unwrap_or_default(),
                bundles: vec![rollout.bundle.name.clone()],
                outcome: outcome.into(),
                approved_by: approver.map(|approver| approver.by.clone()),
                approved_at: approver.and_then(|approver| approver.at).map(|time| time.to_string()),
                back_from: rolled_back,
                plan_uid: plan.map(|plan| plan.uid.clone()),
                ..common.clone()
            });
            rolled_back = (rollout.outcome == Outcome::RolledBack).then(|| rollout.bundle.name.clone());
        }
        entries
    }

    /// Adds what one Subscription knows of the same plan.
    fn absorb(&mut self, rollout: Self) {
        // A plan is complete once its objects are written, whatever becomes of the operator.
        if self.outcome == COMPLETE {
            self.outcome = rollout.outcome;
        }
        if self.approved_by.is_none() {
            self.approved_by = rollout.approved_by;
            self.approved_at = rollout.approved_at;
        }

        for bundle in rollout.bundles {
            if !self.bundles.contains(&bundle) {
                self.bundles.push(bundle);
            }
        }
    }
}

/// One entry for each plan, whether it still exists or only a Subscription remembers it, the oldest first.
fn entries_of_plans(mut plans: Vec<InstallPlan>, subscriptions: &[Subscription]) -> Vec<Entry> {
    plans.sort_by_key(|plan| (plan.metadata.creation_timestamp.clone(), plan.spec.generation));
    let mut existing: Vec<Entry> = plans.into_iter().map(Entry::of_plan).collect();
    let mut entries: Vec<Entry> = Vec::new();

    for rollout in subscriptions.iter().flat_map(Entry::of_subscription) {
        match existing.iter_mut().chain(&mut entries).find(|entry| entry.plan_uid == rollout.plan_uid) {
            Some(entry) => entry.absorb(rollout),
            None => entries.push(rollout),
        }
    }

    // Times are in whole seconds. Of two plans of one second, it is the older that was deleted.
    entries.append(&mut existing);
    entries.sort_by(|left, right| left.created.cmp(&right.created));
    entries
}

fn is_plan_of(plan: &InstallPlan, install: &Installed) -> bool {
    if let Some(subscription) = &install.subscription
        && plan.csvs_by_subscription().contains_key(&subscription.metadata.uid)
    {
        return true;
    }

    // Upstream's plans, and those of a bundle without a catalog, name no Subscription.
    let Some(csv) = &install.csv else { return false };
    plan.spec.cluster_service_version_names.iter().any(|name| csv_stem(name) == csv_stem(csv))
}

impl Session {
    /// The history of one operator, oldest first.
    pub async fn history(&self, install: &Installed) -> Result<Vec<Entry>> {
        if let Some(extension) = &install.extension {
            return Ok(Entry::of_extension(extension));
        }

        let mut plans: Vec<InstallPlan> = self.list(&kind::INSTALL_PLAN, &install.namespace, "").await?;
        plans.retain(|plan| is_plan_of(plan, install));

        Ok(entries_of_plans(plans, install.subscription.as_slice()))
    }

    /// The history of all the operators of a namespace, oldest first. An empty namespace means all.
    pub async fn histories(&self, namespace: &str) -> Result<Vec<Entry>> {
        let (plans, subscriptions, extensions) = futures::try_join!(
            self.list(&kind::INSTALL_PLAN, namespace, ""),
            self.list(&kind::SUBSCRIPTION, namespace, ""),
            self.extensions_in(namespace),
        )?;

        let mut entries = entries_of_plans(plans, &subscriptions);
        entries.extend(extensions.iter().flatten().flat_map(Entry::of_extension));
        entries.sort_by(|left, right| left.created.cmp(&right.created));
        Ok(entries)
    }
}

#[cfg(test)]
mod tests {
    use olm_api::json;
    use serde_json::json;

    use super::*;
    use crate::object;

    #[test]
    fn an_extensions_rollouts_read_as_plans_do() {
        let rollout = |name: &str, outcome: &str| json!({"bundle": {"name": name}, "outcome": outcome});
        let history = [rollout("db.v1", "Installed"), rollout("db.v2", "RolledBack"), rollout("db.v1", "Superseded")];

        let entries = Entry::of_extension(&object(json!({"status": {"history": history}})));

        let rows: Vec<_> =
            entries.iter().map(|entry| (&*entry.bundles[0], &*entry.outcome, entry.back_from.as_deref())).collect();
        assert_eq!(
            rows,
            [("db.v1", "Complete", None), ("db.v2", "Rolled back", None), ("db.v1", "Complete", Some("db.v2"))]
        );
    }

    #[test]
    fn a_plan_has_one_entry_whether_it_exists_or_is_remembered_and_however_many_operators_it_moved() {
        let rollout = |plan: &str, bundle: &str, outcome: &str| json!({"installPlan": {"uid": plan}, "bundle": {"name": bundle}, "outcome": outcome, "approved": {"by": "ann"}});
        let db =
            json!({"status": {"history": [rollout("kept", "db.2", "Failed"), rollout("gone", "db.1", "Installed")]}});
        let app = json!({"status": {"history": [rollout("gone", "app.1", "Installed")]}});
        let kept = json!({
            "metadata": {"uid": "kept"},
            "spec": {"clusterServiceVersionNames": ["db.2"]},
            "status": {"phase": "Complete"},
        });

        let entries = entries_of_plans(vec![object(kept)], &[object(db), object(app)]);

        let show = |entry: &Entry| format!("{:?} {} {}", entry.bundles, entry.outcome, field::text(&entry.approved_by));
        let rows: Vec<_> = entries.iter().map(show).collect();
        assert_eq!(rows, [r#"["db.1", "app.1"] Complete ann"#, r#"["db.2"] Failed ann"#]);
    }

    #[test]
    fn the_json_of_a_plans_entry_holds_the_plan_without_its_steps() {
        let plan = json!({"metadata": {"name": "plan"}, "status": {"phase": "Complete", "plan": [{"resolving": "a"}]}});

        let entry = json::of(&Entry::of_plan(object(plan)));

        assert_eq!(entry["metadata"]["name"], "plan");
        assert_eq!(entry["status"], json!({"phase": "Complete"}));
    }
}
