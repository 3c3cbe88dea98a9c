//! Gives the cluster back to upstream OLM after a takeover. Each step can be repeated.

use anyhow::{Result, ensure};
use olm_api::{
    ClusterExtension, Conditions, InstallPlan, Json, Key, Subscription,
    builtin::Partial,
    condition::ReadinessType,
    installplan, kind, labels,
    subscription::{self, ConditionType, Config, State},
    takeover::{API_SERVICE, RECORD},
};
use serde_json::{Value, json};

use super::deployments::{CATALOG_OPERATOR, DAEMON, OLM_OPERATOR, olm_key};
use crate::Session;

/// The settings of a Subscription that upstream would silently ignore.
fn unsupported_settings(subscription: &Subscription) -> Vec<&'static str> {
    let mut settings = Vec::new();

    if subscription.spec.version.is_some() {
        settings.push("a pin");
    }
    if subscription.spec.config.as_ref().is_some_and(has_unsupported_overrides) {
        settings.push("overrides");
    }
    if subscription.rejected_csvs().next().is_some() {
        settings.push("rejected versions");
    }
    settings
}

fn has_unsupported_overrides(config: &Config) -> bool {
    config.replicas.is_some()
        || !config.args.is_empty()
        || config.priority_class_name.is_some()
        || !config.image_pull_secrets.is_empty()
        || config.mirror_images
}

/// Whether the daemon made a plan and has not finished it. Upstream cannot read the steps of such a plan.
fn is_unfinished_daemon_plan(plan: &InstallPlan) -> bool {
    !plan.csvs_by_subscription().is_empty() && plan.status.phase != Some(installplan::Phase::Complete)
}

/// The patch that leaves a Subscription's status as upstream can carry on from it.
fn status_for_upstream(mut status: subscription::Status, plans: &[InstallPlan]) -> Value {
    if let Some(reference) = &status.install_plan_ref
        && plans.iter().all(|plan| plan.metadata.uid != reference.uid)
    {
        // Its plan has gone, so it goes back to the version that is installed, and upstream plans again.
        let state = if status.installed_csv.is_some() { Some(State::AtLatestKnown) } else { None };
        return json!({
            "conditions": null,
            "observedGeneration": null,
            "installPlanRef": null,
            "installplan": null,
            "currentCSV": status.installed_csv,
            "state": state,
        });
    }

    // Upstream does not know these conditions, and would keep them as they are for ever.
    status.conditions.unset(ReadinessType::Ready);
    status.conditions.unset(ReadinessType::Reconciling);
    status.conditions.unset(ReadinessType::Stalled);
    status.conditions.unset(ConditionType::OperatorUnhealthy);

    json!({"conditions": status.conditions, "observedGeneration": null})
}

impl Session {
    /// Checks that upstream can run the cluster again, and says what going back will do.
    pub async fn plan_return(&self) -> Result<Vec<String>> {
        self.upstream().await?;

        let obstacles = self.obstacles_to_return().await?;
        ensure!(obstacles.is_empty(), "upstream OLM cannot carry on from here: {}", obstacles.join("; "));

        let mut steps = vec![format!("stop {DAEMON}")];
        for plan in self.unfinished_daemon_plans().await? {
            steps.push(format!("delete InstallPlan {}, which upstream will plan again", plan.metadata.key()));
        }
        steps.push(format!("start {OLM_OPERATOR} and {CATALOG_OPERATOR}, and upstream's package server"));
        Ok(steps)
    }

    pub async fn give_back(&self, report: &dyn Fn(&str)) -> Result<()> {
        report("Stopping the daemon");
        self.stop_daemon().await?;
        let upstream = self.upstream().await?;

        // A daemon that runs elsewhere goes idle as soon as it sees this Deployment start.
        report("Starting upstream OLM");
        self.restart_upstream(&upstream.olm_operator).await?;

        for plan in self.unfinished_daemon_plans().await? {
            self.client.delete(&kind::INSTALL_PLAN, &plan.metadata).await?;
        }
        self.reset_subscriptions().await?;
        self.restore_package_server().await?;

        // This one reads Subscriptions and plans, so it starts once they are fit for it.
        self.restart_upstream(&upstream.catalog_operator).await
    }

    async fn obstacles_to_return(&self) -> Result<Vec<String>> {
        let mut obstacles = Vec::new();

        for subscription in self.list::<Subscription>(&kind::SUBSCRIPTION, "", "").await? {
            for setting in unsupported_settings(&subscription) {
                obstacles.push(format!("Subscription {} uses {setting}", subscription.metadata.key()));
            }
        }

        let has_upstream_v1 = self.has_upstream_v1().await?;
        for extension in self.list::<ClusterExtension>(&kind::CLUSTER_EXTENSION, "", "").await? {
            let name = &extension.metadata.name;

            if !has_upstream_v1 {
                obstacles.push(format!("ClusterExtension {name} would have no manager"));
            } else if extension.chart().is_some() {
                obstacles.push(format!("ClusterExtension {name} names a chart, which upstream cannot follow"));
            }
        }
        Ok(obstacles)
    }

    async fn unfinished_daemon_plans(&self) -> Result<Vec<InstallPlan>> {
        let mut plans: Vec<InstallPlan> = self.list(&kind::INSTALL_PLAN, "", "").await?;
        plans.retain(is_unfinished_daemon_plan);
        Ok(plans)
    }

    async fn reset_subscriptions(&self) -> Result<()> {
        let plans: Vec<InstallPlan> = self.list(&kind::INSTALL_PLAN, "", "").await?;

        for Subscription { metadata, status, .. } in self.list(&kind::SUBSCRIPTION, "", "").await? {
            let patch = json!({"status": status_for_upstream(status, &plans)});
            self.client.patch_status(&kind::SUBSCRIPTION, &metadata.key(), &patch).await?;
        }
        Ok(())
    }

    /// Removes the daemon's APIService, and brings back the CSV that the takeover controller saved.
    async fn restore_package_server(&self) -> Result<()> {
        let record: Value = self.client.get(&kind::CONFIG_MAP, &olm_key(RECORD)).await?.unwrap_or_default();

        // Upstream's own APIService is labelled with the CSV that owns it.
        if let Some(service) = self.client.get::<Partial>(&kind::API_SERVICE, &Key::cluster(API_SERVICE)).await?
            && service.metadata.label(labels::OWNER).is_empty()
        {
            self.client.delete(&kind::API_SERVICE, &service.metadata).await?;
        }

        if let Ok(csv) = serde_json::from_str(record.text("/data/packageserver")) {
            self.create_if_absent(&csv).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object;

    #[test]
    fn settings_that_upstream_would_ignore_are_named() {
        let cases = [
            (json!({"channel": "beta", "config": {"nodeSelector": {"disk": "ssd"}}}), vec![]),
            (json!({"version": "1.0.0"}), vec!["a pin"]),
            (json!({"config": {"replicas": 0}, "rejectedCSVs": ["db.v2"]}), vec!["overrides", "rejected versions"]),
        ];

        for (spec, expected) in cases {
            assert_eq!(unsupported_settings(&object(json!({"spec": spec}))), expected, "{spec}");
        }
    }

    #[test]
    fn a_status_loses_what_upstream_would_never_update() {
        let status: subscription::Status = object(json!({
            "installedCSV": "db.v1",
            "currentCSV": "db.v2",
            "installPlanRef": {"uid": "plan"},
            "conditions": [{"type": "Ready", "status": "True"}, {"type": "Deprecated", "status": "True"}],
        }));

        let with_plan = status_for_upstream(status.clone(), &[object(json!({"metadata": {"uid": "plan"}}))]);
        let types: Vec<&str> = with_plan.list("/conditions").iter().map(|condition| condition.text("/type")).collect();
        assert_eq!(types, ["Deprecated"]);
        assert_eq!(with_plan.get("currentCSV"), None);

        let without_plan = status_for_upstream(status, &[]);
        assert_eq!(without_plan["currentCSV"], "db.v1");
        assert_eq!(without_plan["state"], "AtLatestKnown");
        assert_eq!(without_plan.get("installPlanRef"), Some(&Value::Null));
    }
}
