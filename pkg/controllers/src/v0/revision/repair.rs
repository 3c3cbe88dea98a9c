//! Puts back the objects of a Subscription's bundle, by handing them to the installer.

use std::sync::Arc;

use anyhow::Result;
use olm_api::{Csv, InstallPlan, Json, OperatorGroup, Subscription, installplan::Phase, kind};
use olm_catalog::{
    Content,
    bundle::{is_crd, is_csv},
};
use olm_policy::{census::Claimant, footprint, plans};
use olm_render::{permissions, serving, steps};
use olm_runtime::Requeue;
use serde_json::Value;

use super::{Context, record};
use crate::{
    content::{Fetching, Unavailable, subscription_owner},
    install::{Outcome, Purpose, Shipped},
};

/// Puts back every object of the installed version's record that was edited or deleted.
pub(super) async fn repair_drift(context: &Context, subscription: &Subscription) -> Result<()> {
    let Some(operator) = SettledOperator::find(context, subscription) else {
        return Ok(());
    };

    let owner = subscription_owner(&subscription.metadata.key());
    let Some(content) = context.revisions.content(&owner, &operator.csv.metadata.name).await? else {
        return Ok(());
    };
    operator.put_back(&operator.repairable_objects(&content)).await
}

/// An operator cannot run without its ServiceAccounts, so those are made again even where drift is ignored.
pub(super) async fn restore_accounts(context: &Context, subscription: &Subscription) -> Result<Requeue> {
    let Some(operator) = SettledOperator::find(context, subscription) else {
        return Ok(Requeue::OnChange);
    };
    let missing = operator.missing_accounts();
    if missing.is_empty() {
        return Ok(Requeue::OnChange);
    }

    let bundle = match record::find_bundle(context, subscription, &operator.csv.metadata.name).await {
        Ok(manifests) => Content::new(manifests).ok(),
        Err(Unavailable::Later(Fetching::Since(_))) => return Ok(Requeue::WithBackoff),
        Err(_) => None,
    };

    // Without the bundle, the CSV still names the accounts that its permissions are for.
    let content = bundle.unwrap_or_else(|| Content { csv: Csv::clone(&operator.csv), objects: Vec::new() });

    let mut accounts = operator.repairable_objects(&content);
    accounts.retain(|manifest| {
        manifest["kind"] == *kind::SERVICE_ACCOUNT.kind && missing.contains(&manifest.text("/metadata/name"))
    });

    operator.put_back(&accounts).await?;
    Ok(Requeue::OnChange)
}

/// An operator that is neither being installed, nor upgraded, nor removed. Only then are its objects repaired.
struct SettledOperator<'a> {
    context: &'a Context,
    subscription: &'a Subscription,
    csv: Arc<Csv>,
    group: Arc<OperatorGroup>,
}

impl<'a> SettledOperator<'a> {
    fn find(context: &'a Context, subscription: &'a Subscription) -> Option<Self> {
        let namespace = &subscription.metadata.namespace;
        let csv = context.installed_csv(subscription)?;
        let group = context.groups.of_namespace(namespace).ok()?;

        let is_terminating = context.namespaces.find("", namespace).is_none_or(|home| home.metadata.is_deleting());
        if is_terminating || csv.metadata.is_deleting() || csv.is_adopted() {
            return None;
        }

        let is_upgrading = !context.csvs.successors(&csv).is_empty() || context.csvs.predecessor(&csv).is_some();
        if is_upgrading || context.plans.within(namespace).iter().any(|plan| is_at_work(plan, subscription, &csv)) {
            return None;
        }
        Some(Self { context, subscription, csv, group })
    }

    fn namespace(&self) -> &str {
        &self.csv.metadata.namespace
    }

    /// The ServiceAccounts that the operator has been running with, and that are gone.
    fn missing_accounts(&self) -> Vec<&str> {
        let strategy = &self.csv.spec.install.spec;

        let has_run = strategy.deployments.iter().any(|deployment| {
            let live = self.context.deployments.find(self.namespace(), &deployment.name);
            live.is_some_and(|live| live.metadata.is_owned_by(&self.csv.metadata))
        });
        if !has_run {
            return Vec::new();
        }

        let mut names = Vec::new();
        names.extend(strategy.permissions.iter().map(permissions::account));
        names.extend(strategy.cluster_permissions.iter().map(permissions::account));
        names.extend(strategy.deployments.iter().map(serving::account));

        // Kubernetes makes `default` again by itself.
        names.retain(|name| *name != "default" && self.context.accounts.find(self.namespace(), name).is_none());
        names
    }

    /// The objects of a bundle that are this controller's to repair, in the order to write them.
    fn repairable_objects(&self, content: &Content) -> Vec<Value> {
        // A bundle may ship a Service under the name of the one for its webhooks, and the CSV controller keeps that.
        let footprint = footprint::of_csv(&self.csv, None);
        let is_kept_by_csv_controller = |manifest: &Value| {
            footprint.iter().any(|foreseen| {
                foreseen.object["kind"] == manifest["kind"]
                    && foreseen.object.text("/metadata/name") == manifest.text("/metadata/name")
            })
        };

        let mut manifests = steps::objects(content, self.namespace());
        manifests.retain(|manifest| {
            let is_subscription = manifest["kind"] == *kind::SUBSCRIPTION.kind;
            !is_csv(manifest) && !is_crd(manifest) && !is_subscription && !is_kept_by_csv_controller(manifest)
        });

        // Bindings go last, since each needs its role.
        manifests.sort_by_key(|manifest| manifest.get("roleRef").is_some());
        manifests
    }

    async fn put_back(&self, manifests: &[Value]) -> Result<()> {
        let context = self.context;
        let installer = context.installers.for_group(Claimant::of_csv(&self.csv), &self.group);

        for manifest in manifests {
            let shipped = Shipped::of_manifest(&self.csv.metadata.name, manifest);
            let Some(wanted) = context.objects.wanted(&installer, shipped, manifest, Some(&self.csv)).await? else {
                continue;
            };

            let written = installer.write(&wanted, Purpose::Repair).await?;
            if written.outcome != Outcome::Unchanged {
                let message = format!("put back {} {}", wanted.kind.kind, manifest.text("/metadata/name"));
                context.recorder.normal(&kind::SUBSCRIPTION, &self.subscription.metadata, "DriftRepaired", &message);
            }
        }
        Ok(())
    }
}

/// Whether a plan may be writing the operator's objects, or has yet to.
fn is_at_work(plan: &InstallPlan, subscription: &Subscription, csv: &Csv) -> bool {
    if plan.status.phase != Some(Phase::Installing) || !plan.metadata.is_owned_by(&subscription.metadata) {
        return false;
    }

    // An upgrade that is held or refused has written nothing. A first install must not be completed from here.
    !plans::is_kept_from_starting(plan) || plan.spec.cluster_service_version_names.contains(&csv.metadata.name)
}
