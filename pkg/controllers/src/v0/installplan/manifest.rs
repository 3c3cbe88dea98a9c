//! Finds the object of each step: in the step itself, or in the bundle that it points to.

use std::collections::{HashMap, hash_map::Entry};

use anyhow::{Context as _, Result};
use olm_api::{
    InstallPlan, Json, Key,
    installplan::{BundleLookup, Status, Step, StepStatus},
    json, kind,
};
use olm_catalog::{
    budget::{self, Budget},
    document,
};
use olm_policy::plans::is_done;
use olm_render::steps;
use serde_json::Value;
use tokio::task::block_in_place;

use super::Context;
use crate::content::{Found, Pointer, Unavailable, image_lookup};

/// One object for each step. It is null for a step that has been written, or that has no manifest.
pub(super) async fn load(
    context: &Context,
    plan: &InstallPlan,
    status: &mut Status,
) -> Result<Vec<Value>, Unavailable> {
    add_steps_of_lookups(context, plan, status).await?;

    let budget = Budget::plan();
    let mut objects_by_bundle: HashMap<&str, Vec<Value>> = HashMap::new();
    let mut objects = Vec::new();

    for step in &status.plan {
        let manifest = parse_manifest(step, &budget)?;

        // A dependency's Subscription is the daemon's own work, and is in no bundle.
        if manifest.is_null()
            || (step.resource.kind == kind::SUBSCRIPTION.kind && manifest["kind"] == *step.resource.kind)
        {
            objects.push(manifest);
            continue;
        }

        let pointer = match Pointer::in_manifest(&manifest)? {
            Some(pointer) if !pointer.is_config_map() => {
                Some(pointer.with_tag_from(&status.bundle_lookups, &step.resolving))
            }
            of_copy => image_to_verify(context, plan, step, &status.bundle_lookups).or(of_copy),
        };
        let Some(pointer) = pointer else {
            let verification = context.manifests.admit_copy(&catalog_of(step), &plan.metadata.namespace)?;
            status.verifications.extend(verification.map(|verification| (step.resolving.clone(), verification)));
            objects.push(manifest);
            continue;
        };

        let of_bundle = match objects_by_bundle.entry(&step.resolving) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let bundle = fetch(context, plan, &pointer, &step.resolving, &budget).await?;
                status
                    .verifications
                    .extend(bundle.verification.map(|verification| (step.resolving.clone(), verification)));
                unknown.insert(steps::objects(&bundle.content, &plan.metadata.namespace))
            }
        };
        objects.push(pick_object(of_bundle, step, &pointer, &budget)?);
    }
    Ok(objects)
}

/// The image from which to take a step's object, if the signature policy does not let the plan's own copy be used.
fn image_to_verify(context: &Context, plan: &InstallPlan, step: &Step, lookups: &[BundleLookup]) -> Option<Pointer> {
    if context.manifests.may_use_copy(&plan.metadata.namespace, step, lookups) {
        return None;
    }
    image_lookup(lookups, &step.resolving).map(pointer_of)
}

fn catalog_of(step: &Step) -> Key {
    Key::new(&step.resource.source_namespace, &step.resource.source_name)
}

fn catalog_of_lookup(lookup: &BundleLookup) -> Key {
    Key::new(&lookup.catalog_source_ref.namespace, &lookup.catalog_source_ref.name)
}

fn pointer_of(lookup: &BundleLookup) -> Pointer {
    Pointer {
        image: lookup.path.clone(),
        replaces: lookup.replaces.clone(),
        properties: lookup.properties.clone(),
        ..Pointer::new(&catalog_of_lookup(lookup))
    }
}

/// Adds the steps of lookups that have none, as in a plan that a client wrote.
async fn add_steps_of_lookups(context: &Context, plan: &InstallPlan, status: &mut Status) -> Result<(), Unavailable> {
    let budget = Budget::plan();

    for lookup in &mut status.bundle_lookups {
        let is_csv_step = |step: &Step| step.resolving == lookup.identifier && step.resource.kind == kind::CSV.kind;

        if !status.plan.iter().any(is_csv_step) {
            status.plan.extend(unpack_lookup(context, plan, lookup, &budget).await?);
        }
    }
    Ok(())
}

/// The steps of a lookup's bundle. The lookup is given the name that the bundle turns out to have.
async fn unpack_lookup(
    context: &Context,
    plan: &InstallPlan,
    lookup: &mut BundleLookup,
    budget: &Budget,
) -> Result<Vec<Step>, Unavailable> {
    let catalog = catalog_of_lookup(lookup);
    let mut pointer = pointer_of(lookup);

    let Found { content, image, .. } = fetch(context, plan, &pointer, &lookup.identifier, budget).await?;
    lookup.identifier = content.name().into();
    lookup.conditions.clear();

    // The steps name the image by its digest, so that a tag which moves cannot change the plan.
    pointer.image = image.unwrap_or_default();
    let manifest = json::of(&pointer).to_string();

    let objects = steps::objects(&content, &plan.metadata.namespace);
    Ok(objects.iter().map(|object| steps::step(content.name(), &catalog, object, manifest.clone())).collect())
}

async fn fetch(
    context: &Context,
    plan: &InstallPlan,
    pointer: &Pointer,
    csv_name: &str,
    budget: &Budget,
) -> Result<Found, Unavailable> {
    let bundle = context.manifests.bundle(&plan.metadata.key(), pointer, csv_name).await?;

    budget.hold(bundle.content.memory()).map_err(anyhow::Error::from)?;
    Ok(bundle)
}

/// What a step holds: its object, or a pointer to its bundle.
fn parse_manifest(step: &Step, budget: &Budget) -> Result<Value> {
    let is_written = is_done(step) || step.status == StepStatus::WaitingForApi;
    let text = if is_written { "" } else { &step.resource.manifest };

    let documents = block_in_place(|| document::all_within(budget, &step.resource.name, text.as_bytes()))?;
    Ok(documents.into_iter().next().unwrap_or_default())
}

/// A step's own object, from among those of its bundle.
fn pick_object(of_bundle: &[Value], step: &Step, pointer: &Pointer, budget: &Budget) -> Result<Value> {
    let resource = &step.resource;

    let mut object = of_bundle
        .iter()
        .find(|object| steps::step_kind(object) == resource.kind && object.text("/metadata/name") == resource.name)
        .with_context(|| format!("the bundle of {} has no {} {}", step.resolving, resource.kind, resource.name))?
        .clone();

    if resource.kind == kind::CSV.kind {
        steps::stamp(&mut object, &pointer.replaces, &pointer.properties);
    }

    budget.hold(budget::memory(&object))?;
    Ok(object)
}
