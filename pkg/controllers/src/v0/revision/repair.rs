//! Puts back the objects of a Subscription's bundle.

use std::sync::Arc;

use anyhow::Result;
use olm_api::{Csv, Json, OperatorGroup, Subscription, field, installplan::Phase, kind};
use olm_catalog::{
    Content,
    bundle::{is_crd, is_csv},
};
use olm_policy::{census::Claimant, footprint};
use olm_render::{permissions, serving, steps};
use serde_json::Value;

use super::Context;
use crate::install::{Outcome, Purpose};

/// An operator that is neither being installed, nor upgraded, nor removed.
pub(super) struct Settled<'a> {
    subscription: &'a Subscription,
    pub csv: Arc<Csv>,
    group: Arc<OperatorGroup>,
}

impl<'a> Settled<'a> {
    pub fn of(context: &Context, subscription: &'a Subscription) -> Option<Self> {
        let namespace = &subscription.metadata.namespace;
        let csv = context.csvs.find(namespace, field::text(&subscription.status.installed_csv))?;
        let group = context.group(namespace).ok()?;

        let is_leaving = csv.metadata.is_deleting()
            || csv.is_adopted()
            || context.namespaces.find("", namespace).is_none_or(|namespace| namespace.metadata.is_deleting());
        let is_upgrading = !context.successors(&csv).is_empty() || context.predecessor(&csv).is_some();

        // A held upgrade has written nothing. A held first install must not be completed from here.
        let is_being_planned = context.plans.within(namespace).iter().any(|plan| {
            let brings_csv = plan.spec.cluster_service_version_names.contains(&csv.metadata.name);

            plan.status.phase == Some(Phase::Installing)
                && plan.metadata.is_owned_by(&subscription.metadata)
                && (brings_csv || !plan.is_held())
        });

        (!is_leaving && !is_upgrading && !is_being_planned).then_some(Self { subscription, csv, group })
    }

    /// The ServiceAccounts that the operator has been running with, and that are gone.
    pub fn missing_accounts(&self, context: &Context) -> Vec<&str> {
        let namespace = &self.csv.metadata.namespace;
        let strategy = &self.csv.spec.install.spec;

        let has_run = strategy.deployments.iter().any(|deployment| {
            let live = context.deployments.find(namespace, &deployment.name);
            live.is_some_and(|live| live.metadata.is_owned_by(&self.csv.metadata))
        });

        let with_rights = strategy.permissions.iter().chain(&strategy.cluster_permissions).map(permissions::account);
        let of_pods = strategy.deployments.iter().map(serving::account);
        let is_missing = |name: &&str| *name != "default" && context.accounts.find(namespace, name).is_none();

        with_rights.chain(of_pods).filter(|name| has_run && is_missing(name)).collect()
    }

    /// Puts back those of the bundle's objects that `is_wanted` selects.
    pub async fn repair(&self, context: &Context, content: &Content, is_wanted: impl Fn(&Value) -> bool) -> Result<()> {
        let namespace = &self.csv.metadata.namespace;
        let installer = context.installers.for_group(Claimant::of_csv(&self.csv), &self.group);

        // A bundle may ship a Service under the name of the one for its webhooks, and the CSV controller keeps that.
        let footprint = footprint::of_csv(&self.csv, None);
        let is_kept_by_csv_controller = |manifest: &Value| {
            footprint.iter().any(|foreseen| {
                foreseen.object["kind"] == manifest["kind"]
                    && foreseen.object.text("/metadata/name") == manifest.text("/metadata/name")
            })
        };

        let mut manifests = steps::objects(content, namespace);
        manifests
            .retain(|manifest| !is_csv(manifest) && !is_crd(manifest) && manifest["kind"] != *kind::SUBSCRIPTION.kind);
        manifests.retain(|manifest| is_wanted(manifest) && !is_kept_by_csv_controller(manifest));
        manifests.sort_by_key(|manifest| manifest.get("roleRef").is_some());

        for manifest in manifests {
            let step =
                steps::step(&self.csv.metadata.name, &self.subscription.spec.catalog(), &manifest, String::new());
            let object = context.own.objects.prepare(namespace, &step, &manifest)?.object;
            let Some(kind) = context.own.objects.locate(&step, &object).await? else {
                continue;
            };
            let wanted = context.own.objects.place(&installer, &step, kind, object, Some(&self.csv)).await?;

            if installer.write(&wanted, Purpose::Repair).await?.outcome != Outcome::Unchanged {
                let message = format!("put back {} {}", wanted.kind.kind, step.resource.name);
                context.recorder.normal(&kind::SUBSCRIPTION, &self.subscription.metadata, "DriftRepaired", &message);
            }
        }
        Ok(())
    }
}
