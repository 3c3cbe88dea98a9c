//! The versions that operators have been given: a Subscription's InstallPlans, or an extension's rollouts.

use anyhow::Result;
use olm_api::{ClusterExtension, InstallPlan, extension::Outcome, field, installplan::Phase, kind};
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
    /// The bundle that a rollback left.
    #[serde(serialize_with = "or_empty")]
    pub back_from: Option<String>,
    /// The plan, without its steps, which would be most of the JSON.
    #[serde(flatten)]
    plan: Option<InstallPlan>,
}

impl Entry {
    fn of_plan(mut plan: InstallPlan) -> Self {
        plan.status.plan.clear();

        let outcome = match &plan.status.phase {
            _ if plan.is_held() => "Blocked",
            Some(Phase::RequiresApproval) if !plan.spec.approved => "Awaiting approval",
            Some(Phase::Complete) => "Complete",
            Some(Phase::Failed) => "Failed",
            _ => "Installing",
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
            plan: Some(plan),
        }
    }

    /// Oldest first.
    fn of_extension(extension: &ClusterExtension) -> Vec<Self> {
        let mut entries = Vec::new();
        let mut rolled_back = None;

        for rollout in extension.status.history.iter().rev() {
            let outcome = match &rollout.outcome {
                Outcome::RollingOut => "Installing",
                Outcome::Installed | Outcome::Superseded => "Complete",
                Outcome::RolledBack => "Rolled back",
                other => other.as_str(),
            };

            entries.push(Self {
                api: OlmApi::V1,
                namespace: extension.spec.namespace.clone(),
                name: extension.metadata.name.clone(),
                created: rollout.started_at.map(|time| time.to_string()).unwrap_or_default(),
                bundles: vec![rollout.bundle.name.clone()],
                outcome: outcome.into(),
                back_from: rolled_back,
                ..Self::default()
            });
            rolled_back = (rollout.outcome == Outcome::RolledBack).then(|| rollout.bundle.name.clone());
        }
        entries
    }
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

        let plans = self.plans_in_order(&install.namespace).await?;
        Ok(plans.into_iter().filter(|plan| is_plan_of(plan, install)).map(Entry::of_plan).collect())
    }

    /// The history of all the operators of a namespace, oldest first. An empty namespace means all.
    pub async fn histories(&self, namespace: &str) -> Result<Vec<Entry>> {
        let (plans, extensions) = futures::try_join!(self.plans_in_order(namespace), self.extensions_in(namespace))?;

        let mut entries: Vec<Entry> = plans.into_iter().map(Entry::of_plan).collect();
        entries.extend(extensions.iter().flatten().flat_map(Entry::of_extension));
        entries.sort_by(|left, right| left.created.cmp(&right.created));
        Ok(entries)
    }

    async fn plans_in_order(&self, namespace: &str) -> Result<Vec<InstallPlan>> {
        let mut plans: Vec<InstallPlan> = self.list(&kind::INSTALL_PLAN, namespace, "").await?;

        plans.sort_by_key(|plan| (plan.metadata.creation_timestamp.clone(), plan.spec.generation));
        Ok(plans)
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
    fn the_json_of_a_plans_entry_holds_the_plan_without_its_steps() {
        let plan = json!({"metadata": {"name": "plan"}, "status": {"phase": "Complete", "plan": [{"resolving": "a"}]}});

        let entry = json::of(&Entry::of_plan(object(plan)));

        assert_eq!(entry["metadata"]["name"], "plan");
        assert_eq!(entry["status"], json!({"phase": "Complete"}));
    }
}
