//! Finds the object of each step: in the step itself, or in the bundle that it points to.

use std::{collections::HashMap, io::Read, sync::Arc};

use anyhow::{Context as _, Result, anyhow};
use base64::prelude::*;
use olm_api::{
    CatalogSource, InstallPlan, Json, Key, StringMap, Subscription,
    installplan::{Status, Step},
    json, kind,
};
use olm_catalog::{
    Content,
    budget::{self, Budget},
    document,
};
use olm_render::steps;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::task::block_in_place;

use super::{Context, is_done};
use crate::content::Fetching;

const REVISION: &str = "Revision";

/// What a step holds in place of its manifest. Upstream's has kind `ConfigMap`, with `name` and `namespace`.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pointer {
    pub kind: String,
    pub catalog_source_name: String,
    pub catalog_source_namespace: String,
    /// A bundle image, by digest.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub image: String,
    /// With `digest`, a bundle whose manifests the catalog holds.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub package: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub digest: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub replaces: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub properties: String,
    #[serde(skip_serializing)]
    pub name: String,
}

impl Pointer {
    pub fn new(catalog: &Key) -> Self {
        let (catalog_source_namespace, catalog_source_name) = (catalog.namespace.clone(), catalog.name.clone());
        Self { kind: "Bundle".into(), catalog_source_name, catalog_source_namespace, ..Self::default() }
    }

    /// A bundle as it was recorded for a Subscription.
    pub fn revision(subscription: &Subscription) -> Self {
        let catalog = Key::new(&subscription.metadata.namespace, &subscription.spec.source);
        Self { kind: REVISION.into(), package: subscription.metadata.name.clone(), ..Self::new(&catalog) }
    }

    fn catalog(&self) -> Key {
        Key::new(&self.catalog_source_namespace, &self.catalog_source_name)
    }
}

pub fn content_id(content: &Content) -> String {
    olm_registry::digest(json::of(&content.manifests()).to_string())
}

pub(crate) enum Unavailable {
    Later(Fetching),
    Broken(anyhow::Error),
}

impl From<anyhow::Error> for Unavailable {
    fn from(error: anyhow::Error) -> Self {
        Self::Broken(error)
    }
}

/// A bundle that upstream unpacked.
async fn from_config_map(context: &Context, key: &Key) -> Result<Content> {
    let map: Value =
        context.client.get(&kind::CONFIG_MAP, key).await?.with_context(|| format!("ConfigMap {key} is not found"))?;
    block_in_place(|| read_config_map(key, &map))
}

fn read_config_map(key: &Key, map: &Value) -> Result<Content> {
    let budget = Budget::bundle();
    let mut objects = Vec::new();
    for (name, text) in map["data"].as_object().into_iter().flatten() {
        objects.extend(document::all_within(&budget, name, text.text("").as_bytes())?.into_iter().take(1));
    }
    for (name, text) in map["binaryData"].as_object().into_iter().flatten() {
        let packed = BASE64_STANDARD.decode(BASE64_STANDARD.decode(text.text(""))?)?;
        let unpacked = flate2::read::GzDecoder::new(packed.as_slice()).take(document::MAX_DOCUMENT as u64 / 4);
        objects.extend(document::all_within(&budget, name, unpacked)?.into_iter().take(1));
    }
    Content::new(objects).map_err(|cause| anyhow!("ConfigMap {key}: {cause}"))
}

/// The content, and the image by digest if it is from one.
pub(crate) async fn bundle(
    context: &Context,
    waiter: &Key,
    pointer: &Pointer,
    name: &str,
) -> Result<(Content, String), Unavailable> {
    let (own, catalog) = (&context.own, pointer.catalog());
    if catalog.namespace != waiter.namespace && !own.catalogs.is_global(&catalog) {
        return Err(anyhow!("catalog {catalog} is neither in the plan's namespace nor global").into());
    }
    if pointer.kind == REVISION {
        let owner = crate::v0::revision::owner(&Key::new(&waiter.namespace, &pointer.package));
        let recorded = own.revisions.content(&owner, name).await?;
        return Ok((recorded.with_context(|| format!("there is no record of {name}"))?, String::new()));
    }
    if pointer.kind == kind::CONFIG_MAP.kind {
        return Ok((from_config_map(context, &Key::new(&catalog.namespace, &pointer.name)).await?, String::new()));
    }
    if let Some(content) =
        own.bundles.kept(&catalog, if pointer.image.is_empty() { &pointer.digest } else { &pointer.image })
    {
        return Ok((content, pointer.image.clone()));
    }
    let unready = || Unavailable::Later(Fetching::Failed(format!("catalog {catalog} is missing or not ready")));
    if !pointer.image.is_empty() {
        let none = || {
            Arc::new(CatalogSource {
                metadata: olm_render::meta(catalog.clone(), StringMap::new()),
                ..Default::default()
            })
        };
        let source = own
            .catalogs
            .sources
            .get(&catalog)
            .or((catalog.name == olm_api::installplan::NO_CATALOG).then(none))
            .ok_or_else(unready)?;
        let fetched = own.bundles.get(&source, &pointer.image, context.queue(), waiter);
        return fetched.map(|it| (it.content, it.pinned)).map_err(Unavailable::Later);
    }
    let loaded = own.catalogs.state(&catalog).loaded.clone().ok_or_else(unready)?.catalog;
    let listed = loaded.packages.get(&pointer.package).and_then(|package| package.bundle(name));
    let same = block_in_place(|| loaded.content(listed?).ok().filter(|content| content_id(content) == pointer.digest));
    Ok((
        same.with_context(|| {
            format!("catalog {catalog} no longer has {name} as it was planned; delete this plan for a new one")
        })?,
        String::new(),
    ))
}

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
        let content;
        (content, pointer.image) = bundle(context, &plan.metadata.key(), &pointer, &lookup.identifier).await?;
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
pub(crate) async fn load(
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
            let (content, _) = bundle(context, &plan.metadata.key(), &pointer, resolving).await?;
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
