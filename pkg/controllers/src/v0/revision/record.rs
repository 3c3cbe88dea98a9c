//! Finds the bundle of a version that has been installed, and saves it as a revision record.

use std::{sync::Arc, time::Instant};

use anyhow::{Context as _, Result};
use olm_api::{Csv, InstallPlan, Meta, Subscription, installplan::Step, kind};
use olm_catalog::{budget::Budget, document, property};
use olm_policy::plans;
use olm_render::steps;
use serde_json::{Value, json};

use super::Context;
use crate::content::{Completeness, Fetching, Pointer, Unavailable, content_id, subscription_owner};

/// Records the bundle of a CSV. Returns false if there is nothing new to record yet.
pub(super) async fn save(context: &Context, subscription: &Subscription, csv_name: &str) -> Result<bool> {
    let owner = subscription_owner(&subscription.metadata.key());

    let (manifests, completeness) = match find_bundle(context, subscription, csv_name).await {
        Ok(manifests) => (manifests, Completeness::Whole),
        Err(Unavailable::Later(Fetching::Since(_))) => return Ok(false),

        // Where the bundle is nowhere to be had, the CSV that runs still gives its Deployments, webhooks and rights.
        Err(_) => match context.csvs.find(&subscription.metadata.namespace, csv_name) {
            Some(csv) if !context.revisions.has(&owner, csv_name) => (vec![manifest_of(&csv)], Completeness::Partial),
            _ => return Ok(false),
        },
    };

    let record = json!({"manifests": manifests});
    context.revisions.save(&context.client, &owner, csv_name, &record, completeness).await?;
    Ok(true)
}

fn manifest_of(csv: &Csv) -> Value {
    let metadata =
        Meta { name: csv.metadata.name.clone(), annotations: csv.metadata.annotations.clone(), ..Meta::default() };
    olm_render::object(&kind::CSV, metadata, json!({"spec": csv.spec}))
}

/// A bundle's manifests, CSV first, from the plan that installed it or else from the catalog.
pub(super) async fn find_bundle(
    context: &Context,
    subscription: &Subscription,
    csv_name: &str,
) -> Result<Vec<Value>, Unavailable> {
    let namespace = &subscription.metadata.namespace;
    let plan = installing_plan(context, namespace, csv_name);
    let status = plan.as_ref().map(|plan| &plan.status);
    let lookups = status.map_or(&[][..], |status| &status.bundle_lookups);

    let mut bundle_steps: Vec<&Step> = status.iter().flat_map(|status| &status.plan).collect();
    bundle_steps.retain(|step| step.resolving == csv_name && is_from_bundle(step));
    let planned = planned_manifests(&bundle_steps, csv_name)?;

    let pointer = match planned.first() {
        // A plan of upstream's points to a ConfigMap, which is deleted once the plan is complete.
        Some(first) if first["kind"] != *kind::CONFIG_MAP.kind => match Pointer::in_manifest(first)? {
            Some(pointer) => pointer.with_tag_from(lookups, csv_name),
            None if bundle_steps.iter().all(|step| context.manifests.may_use_copy(namespace, step, lookups)) => {
                return Ok(planned);
            }
            None => pointer_into_catalog(context, subscription, csv_name)?,
        },
        _ => pointer_into_catalog(context, subscription, csv_name)?,
    };

    let bundle = context.manifests.bundle(&subscription.metadata.key(), &pointer, csv_name).await?;
    let mut manifests = bundle.content.manifests();

    if let Some(csv) = manifests.first_mut() {
        steps::stamp(csv, &pointer.replaces, &pointer.properties);
    }
    Ok(manifests)
}

/// The newest plan that has installed a CSV. A rollback's steps lead only to a record.
fn installing_plan(context: &Context, namespace: &str, csv_name: &str) -> Option<Arc<InstallPlan>> {
    let mut candidates = context.plans.within(namespace);
    candidates.retain(|plan| plan.rolled_back_csv().is_none() && plans::has_installed(plan, csv_name));

    candidates.into_iter().max_by_key(|plan| plan.spec.generation)
}

/// What the steps of a bundle hold.
fn planned_manifests(bundle_steps: &[&Step], csv_name: &str) -> Result<Vec<Value>> {
    let budget = Budget::plan();
    let mut manifests = Vec::new();

    for step in bundle_steps {
        // A manifest that cannot be parsed is left out.
        if let Ok(documents) = document::all_within(&budget, csv_name, step.resource.manifest.as_bytes()) {
            manifests.extend(documents.into_iter().next());
        }
    }

    budget.check()?;
    Ok(manifests)
}

/// A plan adds a Subscription for a dependency, and upstream's add the catalog's pull secrets. A bundle's own Secret
/// has another kind in its step.
fn is_from_bundle(step: &Step) -> bool {
    step.resource.kind != kind::SUBSCRIPTION.kind && step.resource.kind != kind::SECRET.kind
}

fn pointer_into_catalog(
    context: &Context,
    subscription: &Subscription,
    csv_name: &str,
) -> Result<Pointer, Unavailable> {
    let catalog_key = subscription.spec.catalog();
    let state = context.catalogs.state(&catalog_key);

    let Some(loaded) = &state.loaded else {
        let is_on_its_way = state.is_loading() && context.catalogs.sources.get(&catalog_key).is_some();
        let fetching =
            if is_on_its_way { Fetching::Since(Instant::now()) } else { Fetching::Failed("no catalog".into()) };
        return Err(Unavailable::Later(fetching));
    };

    let package = loaded.catalog.packages.get(&subscription.spec.name);
    let bundle = package.and_then(|package| package.bundle(csv_name)).context("it has left the catalog")?;

    let mut pointer = Pointer {
        image: bundle.image.clone(),
        package: bundle.package.clone(),
        properties: property::annotation(&bundle.properties),
        ..Pointer::new(&catalog_key)
    };
    if bundle.image.is_empty()
        && let Ok(content) = tokio::task::block_in_place(|| loaded.catalog.content(bundle))
    {
        pointer.digest = content_id(&content);
    }
    Ok(pointer)
}
