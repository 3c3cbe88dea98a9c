//! Turns the chosen bundles into InstallPlans, with a step for each of their objects.
//!
//! The resolver has chosen the bundles, and `fetch` has read them. This module decides which plans to make and what
//! their steps are, and [`Draft`] names and writes them. A plan's *owners* are the Subscriptions that it is for.
//!
//! A step holds either its object's manifest, which is then *inline*, or a [`Pointer`] that says where the InstallPlan
//! controller can find the bundle. Pointers keep a plan small enough for etcd.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use olm_api::{
    Key, ObjectRef, StringMap, Subscription,
    installplan::{Approval, BundleLookup, Change, Status, Step},
    json, kind, labels, subscription,
};
use olm_catalog::property;
use olm_policy::{
    plans::{Namespace, held::HeldPlans},
    subscriptions::next_plan,
};
use olm_render::{changes, steps};
use olm_resolver::{Choice, Installed, linked_sets};
use serde_json::{Value, json};

use super::{
    Context,
    draft::{Draft, PlannedCsv},
    fetch::Bundle,
    rights::Gain,
};
use crate::content::{Pointer, content_id};

/// The most bytes of inline manifests in one plan, well within etcd's limit.
const MAX_INLINE_BYTES: usize = 256 << 10;

/// Makes the plans of one namespace.
pub(super) struct Planner<'a> {
    pub context: &'a Context,
    pub namespace: &'a Namespace,
    /// What follows from the plans that an obstacle has stopped.
    pub held_plans: &'a HeldPlans,
    /// The upgrades that need approval for their new rights.
    pub gains: &'a [Gain],
}

impl Planner<'_> {
    /// Creates one plan for the whole namespace. With the feature gate `IndependentInstallPlans`, it creates one for
    /// each set of operators that dependencies link. The `installed` operators count as links in those sets.
    pub async fn create_all(&self, bundles: &[Bundle], installed: &[Installed]) -> Result<()> {
        let subscriptions = &self.namespace.subscriptions;

        if !self.context.has_independent_plans {
            return self.create(&Vec::from_iter(bundles), Vec::from_iter(subscriptions)).await;
        }

        let mut operators: Vec<_> =
            bundles.iter().map(|bundle| Installed::from_bundle(&bundle.choice.bundle)).collect();
        operators.extend_from_slice(installed);

        for set in linked_sets(&operators) {
            let is_in_set = |package: &str| set.iter().any(|operator| operator.package == package);

            let linked: Vec<_> = bundles.iter().filter(|bundle| is_in_set(&bundle.choice.bundle.package)).collect();
            let owners = subscriptions.iter().filter(|subscription| is_in_set(&subscription.spec.name)).collect();
            self.create(&linked, owners).await?;
        }
        Ok(())
    }

    /// Creates one plan, unless it would move none of its owners.
    ///
    /// A plan *moves* a Subscription if it gives it another CSV, or frees it from a plan that is held only
    /// because of another operator.
    pub async fn create(&self, bundles: &[&Bundle], owners: Vec<&Subscription>) -> Result<()> {
        let mut csvs_by_subscription = StringMap::new();
        let mut passed_over = BTreeSet::new();

        for owner in &owners {
            let Some(bundle) = bundles.iter().find(|bundle| is_for(&bundle.choice, owner)) else {
                continue;
            };
            let csv_name = &bundle.choice.bundle.name;

            // The plan records the failed or held versions that were given up, so that they are not chosen again.
            passed_over.extend(next_plan::passed_over(self.namespace, owner));
            if next_plan::moves(owner, csv_name, self.held_plans) {
                csvs_by_subscription.insert(owner.metadata.uid.clone(), csv_name.clone());
            }
        }
        if csvs_by_subscription.is_empty() {
            return Ok(());
        }

        let is_planned = |gain: &&Gain| bundles.iter().any(|bundle| bundle.choice.bundle.name == gain.csv);
        let gains: Vec<&Gain> = self.gains.iter().filter(is_planned).collect();

        let draft = Draft {
            csvs: bundles.iter().map(|bundle| planned_csv(&bundle.choice)).collect(),
            csvs_by_subscription,
            owners,
            rolled_back_csv: None,
            passed_over_csvs: Vec::from_iter(passed_over),
            csvs_with_new_rights: gains.iter().map(|gain| gain.csv.clone()).collect(),
        };
        let summary = if draft.is_manual() { self.summary(bundles, &gains) } else { Vec::new() };

        // A dependency's Subscription is annotated with the plan's name, which is only known once `write` runs.
        let status_for = |plan_name: &str| Ok(Status { summary, ..self.status(plan_name, bundles)? });
        draft.write(self.context, self.namespace, status_for).await
    }

    /// What the bundles change, for whoever is to approve them.
    fn summary(&self, bundles: &[&Bundle], gains: &[&Gain]) -> Vec<Change> {
        let is_global = self.namespace.group.as_ref().is_some_and(|group| group.is_global());
        let find_crd = |name: &str| self.context.crds.find("", name);
        let mut all_changes: Vec<Change> = gains.iter().flat_map(|gain| gain.changes.clone()).collect();

        for bundle in bundles {
            let replaced = bundle.choice.replaces.as_ref().and_then(|name| self.namespace.csv(name));
            all_changes.extend(changes::of_bundle(&bundle.content, replaced.map(Arc::as_ref), is_global, find_crd));
        }
        changes::summary(all_changes)
    }

    /// The plan's status, apart from its phase and summary. The InstallPlan API keeps the steps in `status.plan`.
    fn status(&self, plan_name: &str, bundles: &[&Bundle]) -> Result<Status> {
        let mut status = Status::default();
        let mut catalog_names = BTreeSet::new();
        let mut inline_bytes_left = MAX_INLINE_BYTES;

        for bundle in bundles {
            let choice = &bundle.choice;

            catalog_names.insert(choice.catalog.name.clone());
            status.plan.extend(self.steps(bundle, &mut inline_bytes_left)?);

            let subscriptions = &self.namespace.subscriptions;
            // A Subscription's `spec.name` is its package. A bundle whose package has none is a new dependency.
            if !subscriptions.iter().any(|subscription| subscription.spec.name == choice.bundle.package) {
                status.plan.push(self.subscription_step(plan_name, choice));
            }
            if bundle.image.is_some() {
                status.bundle_lookups.push(bundle_lookup(choice));
            }
            if let Some(verification) = &bundle.verification {
                status.verifications.insert(choice.bundle.name.clone(), verification.clone());
            }
        }

        status.catalog_sources = Some(Vec::from_iter(catalog_names));
        Ok(status)
    }

    /// The steps of a bundle's objects.
    ///
    /// They are inline if the bundle has no image and all its manifests fit into `inline_bytes_left`, which is then
    /// reduced. Otherwise each holds a pointer, as it does if the signature policy would not accept a copy.
    fn steps(&self, bundle: &Bundle, inline_bytes_left: &mut usize) -> Result<Vec<Step>> {
        let choice = &bundle.choice;
        let replaces = choice.replaces.clone().unwrap_or_default();
        let properties = property::annotation(&choice.bundle.properties);
        let step = |object: &Value, manifest| steps::step(&choice.bundle.name, &choice.catalog, object, manifest);

        // The CSV is always the first object.
        let mut objects = steps::objects(&bundle.content, &self.namespace.name);
        if let Some(csv) = objects.first_mut() {
            steps::stamp(csv, &replaces, &properties);
        }

        if bundle.image.is_none() && self.context.catalogs.admit_copy(&choice.catalog, &self.namespace.name).is_ok() {
            let size = objects.iter().map(|object| object.to_string().len()).sum();

            if let Some(remainder) = inline_bytes_left.checked_sub(size) {
                *inline_bytes_left = remainder;
                return Ok(objects.iter().map(|object| step(object, object.to_string())).collect());
            }
        }

        // A pointer leads to the bundle as it was published, so the CSV's also carries what was stamped on it above.
        let pointer = self.pointer_to(bundle)?;
        let csv_pointer = Pointer { replaces, properties, ..pointer.clone() };

        let mut pointing_steps = Vec::new();
        for (index, object) in objects.iter().enumerate() {
            let pointer = if index == 0 { &csv_pointer } else { &pointer };
            pointing_steps.push(step(object, json::of(pointer).to_string()));
        }
        Ok(pointing_steps)
    }

    /// A pointer to a bundle. One that has no image is first saved in the daemon's cache on disk.
    fn pointer_to(&self, bundle: &Bundle) -> Result<Pointer> {
        let catalog = &bundle.choice.catalog;
        if let Some(image) = &bundle.image {
            return Ok(Pointer { image: image.clone(), ..Pointer::new(catalog) });
        }

        // The catalog may change while the plan waits, so the manifests are kept as they were planned.
        let digest = content_id(&bundle.content);
        self.context.bundles.keep(catalog, &digest, &bundle.content)?;

        Ok(Pointer { package: bundle.choice.bundle.package.clone(), digest, ..Pointer::new(catalog) })
    }

    /// The step that gives a dependency a Subscription of its own, named as upstream OLM names it.
    fn subscription_step(&self, plan_name: &str, choice: &Choice) -> Step {
        let Choice { bundle, catalog, channel, .. } = choice;

        let name = steps::dependency_subscription_name(&bundle.package, channel, catalog);

        let mut metadata = olm_render::meta(Key::new(&self.namespace.name, &name), labels::managed());
        metadata.annotations.insert(labels::GENERATED_BY.into(), plan_name.into());

        let spec = subscription::Spec {
            name: bundle.package.clone(),
            channel: Some(channel.clone()),
            source: catalog.name.clone(),
            source_namespace: catalog.namespace.clone(),
            starting_csv: Some(bundle.name.clone()),
            install_plan_approval: Some(Approval::Automatic),
            ..subscription::Spec::default()
        };

        let object = olm_render::object(&kind::SUBSCRIPTION, metadata, json!({"spec": spec}));
        steps::step(&bundle.name, catalog, &object, object.to_string())
    }
}

/// Whether a bundle was chosen for this Subscription, and not for another or as a dependency.
pub(super) fn is_for(choice: &Choice, subscription: &Subscription) -> bool {
    choice.request.as_ref() == Some(&subscription.metadata.name)
}

fn planned_csv(choice: &Choice) -> PlannedCsv<'_> {
    PlannedCsv { name: &choice.bundle.name, package: &choice.bundle.package }
}

/// The entry in which clients of OLM look for a bundle's image.
fn bundle_lookup(choice: &Choice) -> BundleLookup {
    let catalog = &choice.catalog;

    BundleLookup {
        path: choice.bundle.image.clone(),
        identifier: choice.bundle.name.clone(),
        replaces: choice.replaces.clone().unwrap_or_default(),
        properties: property::annotation(&choice.bundle.properties),
        catalog_source_ref: ObjectRef {
            namespace: catalog.namespace.clone(),
            name: catalog.name.clone(),
            ..ObjectRef::default()
        },
        conditions: Vec::new(),
    }
}
