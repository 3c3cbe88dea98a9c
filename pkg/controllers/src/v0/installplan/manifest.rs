//! Finds the object of each step: in the step itself, or in the bundle that it points to.

use std::collections::HashMap;

use anyhow::{Context as _, Result};
use olm_api::{
    InstallPlan, Json, Key,
    installplan::{Status, Step},
    json, kind,
};
use olm_catalog::{
    budget::{self, Budget},
    document,
};
use olm_render::steps;
use serde_json::Value;
use tokio::task::block_in_place;

use super::{Context, is_done};
use crate::content::{Pointer, Unavailable};

/// Adds the steps of lookups that have none, as in a plan that a client wrote.
async fn expand_lookups(context: &Context, plan: &InstallPlan, status: &mut Status) -> Result<(), Unavailable> {
    let budget = Budget::plan();
    for lookup in &mut status.bundle_lookups {
        if status.plan.iter().any(|step| step.resolving == lookup.identifier && step.resource.kind == kind::CSV.kind) {
            continue;
        }
        let catalog = Key::new(&lookup.catalog_source_ref.namespace, &lookup.catalog_source_ref.name);
        let mut pointer = Pointer {
            image: lookup.path.clone(),
            replaces: lookup.replaces.clone(),
            properties: lookup.properties.clone(),
            ..Pointer::new(&catalog)
        };
        let found = context.own.manifests.bundle(&plan.metadata.key(), &pointer, &lookup.identifier).await?;
        let content = found.content;
        pointer.image = found.image.unwrap_or_default();
        budget.hold(content.memory()).map_err(anyhow::Error::from)?;
        (lookup.identifier, lookup.conditions) = (content.name().into(), Vec::new());
        let objects = steps::objects(&content, &plan.metadata.namespace);
        status.plan.extend(
            objects.iter().map(|object| steps::step(content.name(), &catalog, object, json::of(&pointer).to_string())),
        );
    }
    Ok(())
}

/// One object for each step; null for a step that is done or has none.
pub(super) async fn load(
    context: &Context,
    plan: &InstallPlan,
    status: &mut Status,
) -> Result<Vec<Value>, Unavailable> {
    expand_lookups(context, plan, status).await?;
    let (mut bundles, mut objects) = (HashMap::new(), Vec::new());
    let budget = Budget::plan();
    for step in &status.plan {
        let Step { resolving, resource, .. } = step;
        let text = if is_done(step) || step.status == super::WAITING { "" } else { &resource.manifest };
        let stated = block_in_place(|| document::all_within(&budget, &resource.name, text.as_bytes()))
            .map_err(anyhow::Error::from)?
            .into_iter()
            .next()
            .unwrap_or_default();
        if stated.text("/catalogSourceName").is_empty() {
            objects.push(stated);
            continue;
        }
        let pointer: Pointer = json::decode(&stated).map_err(anyhow::Error::from)?;
        if !bundles.contains_key(resolving) {
            let content = context.own.manifests.bundle(&plan.metadata.key(), &pointer, resolving).await?.content;
            budget.hold(content.memory()).map_err(anyhow::Error::from)?;
            bundles.insert(resolving, steps::objects(&content, &plan.metadata.namespace));
        }
        let found = bundles[resolving]
            .iter()
            .find(|it| steps::step_kind(it) == resource.kind && it.text("/metadata/name") == resource.name);
        let mut object = found
            .with_context(|| format!("the bundle of {resolving} has no {} {}", resource.kind, resource.name))?
            .clone();
        if resource.kind == kind::CSV.kind {
            steps::stamp(&mut object, &pointer.replaces, &pointer.properties);
        }
        budget.hold(budget::memory(&object)).map_err(anyhow::Error::from)?;
        objects.push(object);
    }
    Ok(objects)
}
