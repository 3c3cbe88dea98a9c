//! Names and creates an InstallPlan.
//!
//! A plan takes two writes: the object, and then its status. Its name follows from what is planned, so that a second
//! attempt, by any replica, finds the first one's object and finishes it.

use std::sync::Arc;

use anyhow::Result;
use olm_api::{
    InstallPlan, Key, Meta, StringMap, Subscription,
    installplan::{Approval, Phase, Spec, Status},
    json, kind, labels,
};
use olm_policy::plans::Namespace;
use olm_render::hash;
use serde_json::{Value, json};

use super::Context;
use crate::apply;

const NAME_PREFIX: &str = "install-";

pub(super) struct PlannedCsv<'a> {
    pub name: &'a str,
    pub package: &'a str,
}

/// A plan before it has a name.
pub(super) struct Draft<'a> {
    pub csvs: Vec<PlannedCsv<'a>>,
    /// The new CSV of each Subscription that moves, by the Subscription's UID.
    pub csvs_by_subscription: StringMap,
    pub owners: Vec<&'a Subscription>,
    /// The CSV that the plan takes back, if it is a rollback.
    pub rolled_back_csv: Option<&'a str>,
    /// The failed or held CSVs that it takes a newer version in place of.
    pub passed_over_csvs: Vec<String>,
    /// The CSVs that need approval for the rights that they gain.
    pub csvs_with_new_rights: Vec<String>,
}

impl Draft<'_> {
    /// One Manual owner makes a plan Manual, and so do new rights that are held. A rollback never waits for an approval.
    pub fn is_manual(&self) -> bool {
        let has_manual_owner = self.owners.iter().any(|owner| owner.spec.is_manual());

        self.rolled_back_csv.is_none() && (has_manual_owner || !self.csvs_with_new_rights.is_empty())
    }

    /// Creates the plan. `status_for` is given its name, and returns its status but for the phase.
    pub async fn write(
        &self,
        context: &Context,
        namespace: &Namespace,
        status_for: impl FnOnce(&str) -> Result<Status>,
    ) -> Result<()> {
        let mut plans = context.plans.within(&namespace.name);
        let half_made: Vec<_> = plans.extract_if(.., |plan| is_half_made(plan)).collect();

        if plans.iter().any(|plan| self.is_overtaken_by(plan, namespace)) {
            return Ok(());
        }

        let generation = next_generation(namespace, &plans);
        let name = self.name(generation);

        // What an earlier attempt began for another choice will never be finished.
        for abandoned in half_made.iter().filter(|plan| plan.metadata.name != name) {
            context.client.delete(&kind::INSTALL_PLAN, &abandoned.metadata).await?;
        }

        let phase = if self.is_manual() { Phase::RequiresApproval } else { Phase::Installing };
        let status = Status { phase: Some(phase), ..status_for(&name)? };

        let wanted = self.object(Key::new(&namespace.name, &name), generation);
        let live = apply::create_or_find(&context.client, &kind::INSTALL_PLAN, &wanted).await?;

        if live["status"]["phase"].is_null() {
            let patch = json!({"metadata": {"resourceVersion": Meta::of(&live).resource_version}, "status": status});
            context.client.patch_status(&kind::INSTALL_PLAN, &Key::of(&live), &patch).await?;
        }
        Ok(())
    }

    /// Whether a plan that the snapshot did not show moves one of the same Subscriptions.
    ///
    /// A plan whose reply was lost can arrive after this draft was decided. It wakes the namespace to decide again.
    fn is_overtaken_by(&self, plan: &InstallPlan, namespace: &Namespace) -> bool {
        let was_seen =
            namespace.plans.iter().any(|seen| seen.metadata.uid == plan.metadata.uid && seen.status.phase.is_some());

        !was_seen && plan.csvs_by_subscription().keys().any(|uid| self.csvs_by_subscription.contains_key(uid))
    }

    fn csv_names(&self) -> Vec<String> {
        self.csvs.iter().map(|csv| csv.name.to_owned()).collect()
    }

    fn subscriptions_annotation(&self) -> String {
        json::of(&self.csvs_by_subscription).to_string()
    }

    /// The input of the hash must not change, or a new release would not find the plan that the last one began.
    fn name(&self, generation: i64) -> String {
        let digest = hash::of_json(&(generation, self.subscriptions_annotation(), self.csv_names(), self.is_manual()));
        format!("{NAME_PREFIX}{:.5}", digest.to_lowercase())
    }

    fn annotations(&self) -> StringMap {
        let mut annotations = StringMap::from([(labels::SUBSCRIPTIONS.into(), self.subscriptions_annotation())]);

        if let Some(csv_name) = self.rolled_back_csv {
            annotations.insert(labels::ROLLS_BACK.into(), csv_name.into());
        }
        if !self.passed_over_csvs.is_empty() {
            annotations.insert(labels::PASSES_OVER.into(), json::of(&self.passed_over_csvs).to_string());
        }
        if !self.csvs_with_new_rights.is_empty() {
            annotations.insert(labels::NEW_RIGHTS.into(), json::of(&self.csvs_with_new_rights).to_string());
        }
        annotations
    }

    fn object(&self, key: Key, generation: i64) -> Value {
        let mut operator_labels = StringMap::new();
        for csv in &self.csvs {
            operator_labels.insert(labels::component(csv.package, &key.namespace), String::new());
        }

        let metadata = Meta {
            generate_name: NAME_PREFIX.into(),
            annotations: self.annotations(),
            owner_references: self.owners.iter().map(|owner| owner.metadata.as_owner(&kind::SUBSCRIPTION)).collect(),
            ..olm_render::meta(key, operator_labels)
        };
        let spec = Spec {
            cluster_service_version_names: self.csv_names(),
            approval: if self.is_manual() { Approval::Manual } else { Approval::Automatic },
            approved: !self.is_manual(),
            generation,
            ..Spec::default()
        };
        olm_render::object(&kind::INSTALL_PLAN, metadata, json!({"spec": spec}))
    }
}

/// Whether this controller created a plan, and has not given it its status.
fn is_half_made(plan: &InstallPlan) -> bool {
    plan.status.phase.is_none() && !plan.csvs_by_subscription().is_empty()
}

/// The Subscriptions count too, since the newest plan may have been deleted.
fn next_generation(namespace: &Namespace, plans: &[Arc<InstallPlan>]) -> i64 {
    let of_plans = plans.iter().map(|plan| plan.spec.generation);
    let of_subscriptions =
        namespace.subscriptions.iter().map(|subscription| subscription.status.install_plan_generation);

    of_plans.chain(of_subscriptions).max().unwrap_or(0).saturating_add(1)
}
