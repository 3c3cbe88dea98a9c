//! Finds the bundle that a step of an InstallPlan points to.
//!
//! A step does not hold its object, since a whole bundle would not fit in a plan. It holds a [`Pointer`], which leads to
//! an image, to manifests within a catalog, to a revision record, or to a ConfigMap that upstream OLM unpacked.

use std::{io::Read, sync::Arc};

use anyhow::{Context as _, Result, anyhow};
use base64::prelude::*;
use flate2::read::GzDecoder;
use olm_api::{
    CatalogSource, Json, Key, StringMap, Subscription, Verification,
    installplan::{BundleLookup, NO_CATALOG, Step},
    json, kind,
};
use olm_catalog::{Content, budget::Budget, document};
use olm_registry::Reference;
use olm_runtime::{Client, Queue};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::task::block_in_place;

use super::{Bundles, Catalogs, Fetched, Fetching, Revisions, subscription_owner};

/// The kind of a pointer to an image, or to manifests within a catalog.
const BUNDLE: &str = "Bundle";
/// The kind of a pointer to a revision record.
const REVISION: &str = "Revision";

/// What a step holds in place of its manifest. This is a stored format.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pointer {
    /// `Bundle`, `Revision`, or in a plan of upstream's `ConfigMap`.
    pub kind: String,
    pub catalog_source_name: String,
    pub catalog_source_namespace: String,
    /// A bundle image, by digest.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub image: String,
    /// The tag by which the catalog lists that image, which the signature policy judges. The plan's lookups hold it.
    #[serde(skip)]
    pub tagged_image: Option<String>,
    /// The package of a bundle whose manifests the catalog holds. For a revision, the name of the Subscription.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub package: String,
    /// The [`content_id`] of a bundle whose manifests the catalog holds.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub digest: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub replaces: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub properties: String,
    /// The name of upstream's ConfigMap.
    #[serde(skip_serializing)]
    pub name: String,
}

impl Pointer {
    /// The start of a pointer to a bundle of this catalog.
    pub fn new(catalog: &Key) -> Self {
        Self {
            kind: BUNDLE.into(),
            catalog_source_name: catalog.name.clone(),
            catalog_source_namespace: catalog.namespace.clone(),
            ..Self::default()
        }
    }

    /// Points to a bundle as it was recorded for a Subscription.
    pub fn revision(subscription: &Subscription) -> Self {
        let catalog = Key::new(&subscription.metadata.namespace, &subscription.spec.source);
        Self { kind: REVISION.into(), package: subscription.metadata.name.clone(), ..Self::new(&catalog) }
    }

    /// The pointer that a step's manifest is, or `None` if the manifest is the object itself.
    pub fn in_manifest(manifest: &Value) -> Result<Option<Self>> {
        if manifest.text("/catalogSourceName").is_empty() {
            return Ok(None);
        }
        Ok(Some(json::decode(manifest)?))
    }

    /// Takes from a plan's lookups the tag by which the bundle of a CSV was listed, if it was by a tag.
    pub fn with_tag_from(mut self, lookups: &[BundleLookup], csv_name: &str) -> Self {
        if let Some(lookup) = image_lookup(lookups, csv_name)
            && self.image.contains('@')
            && !lookup.path.contains('@')
        {
            self.tagged_image = Some(lookup.path.clone());
        }
        self
    }

    pub fn is_revision(&self) -> bool {
        self.kind == REVISION
    }

    /// Whether it leads to a copy of a bundle that upstream OLM made.
    pub fn is_config_map(&self) -> bool {
        self.kind == kind::CONFIG_MAP.kind
    }

    fn catalog(&self) -> Key {
        Key::new(&self.catalog_source_namespace, &self.catalog_source_name)
    }
}

/// The lookup that names the image of a CSV's bundle.
pub fn image_lookup<'a>(lookups: &'a [BundleLookup], csv_name: &str) -> Option<&'a BundleLookup> {
    lookups.iter().find(|lookup| lookup.identifier == csv_name && !lookup.path.is_empty())
}

/// A digest of a bundle's manifests, by which a plan notices that its catalog has changed them.
pub fn content_id(content: &Content) -> String {
    olm_registry::digest(json::of(&content.manifests()).to_string())
}

/// The bundle that a pointer leads to.
pub struct Found {
    pub content: Content,
    /// The image by digest, if the bundle is from one.
    pub image: Option<String>,
    /// How it met the signature policy. The policy is not applied to a record, which is of a bundle that has run here.
    pub verification: Option<Verification>,
}

impl From<Fetched> for Found {
    fn from(Fetched { pinned, content, verification }: Fetched) -> Self {
        Self { content, image: Some(pinned), verification }
    }
}

/// Why a bundle cannot be had.
pub enum Unavailable {
    /// It may yet arrive.
    Later(Fetching),
    Broken(anyhow::Error),
}

impl From<anyhow::Error> for Unavailable {
    fn from(error: anyhow::Error) -> Self {
        Self::Broken(error)
    }
}

impl Unavailable {
    fn catalog_not_ready(catalog: &Key) -> Self {
        Self::Later(Fetching::Failed(format!("catalog {catalog} is missing or not ready")))
    }
}

/// Follows pointers for one controller.
pub struct Manifests {
    pub client: Client,
    pub catalogs: Arc<Catalogs>,
    pub bundles: Arc<Bundles>,
    pub revisions: Revisions,
    /// The controller's queue, which is told when a fetch ends.
    pub queue: Arc<Queue>,
}

impl Manifests {
    /// The bundle of the CSV `name`. If it has to be fetched, `waiter` is queued when that ends.
    ///
    /// The namespace of `waiter` decides which catalogs and records may be read.
    pub async fn bundle(&self, waiter: &Key, pointer: &Pointer, name: &str) -> Result<Found, Unavailable> {
        let catalog = pointer.catalog();
        if catalog.namespace != waiter.namespace && !self.catalogs.is_global(&catalog) {
            return Err(anyhow!("catalog {catalog} is neither in the plan's namespace nor global").into());
        }

        if pointer.kind == REVISION {
            let subscription = Key::new(&waiter.namespace, &pointer.package);
            Ok(Found { content: self.recorded(&subscription, name).await?, image: None, verification: None })
        } else if pointer.is_config_map() {
            let verification = self.admit_copy(&catalog, &waiter.namespace)?;
            let config_map = Key::new(&catalog.namespace, &pointer.name);
            Ok(Found { content: self.unpacked_by_upstream(&config_map).await?, image: None, verification })
        } else if pointer.image.is_empty() {
            self.within_catalog(&waiter.namespace, pointer, name)
        } else {
            self.in_image(waiter, pointer)
        }
    }

    /// Applies the signature policy to manifests that a plan holds itself, or that upstream OLM unpacked for it.
    pub fn admit_copy(&self, catalog: &Key, namespace: &str) -> Result<Option<Verification>, Unavailable> {
        self.catalogs.admit_copy(catalog, namespace).map_err(|error| {
            let message = if catalog.name == NO_CATALOG {
                error.message
            } else {
                format!("this plan is older than the signature policy, so delete it for a new one: {error}")
            };
            Unavailable::Later(Fetching::Refused(message))
        })
    }

    /// Whether the signature policy lets a plan's own copy of a step's object be used. If the plan names the bundle's
    /// image, nothing may be demanded of that either.
    pub fn may_use_copy(&self, namespace: &str, step: &Step, lookups: &[BundleLookup]) -> bool {
        if !self.bundles.has_policy() {
            return true;
        }
        let catalog = Key::new(&step.resource.source_namespace, &step.resource.source_name);
        let lookup = image_lookup(lookups, &step.resolving);

        self.admit_copy(&catalog, namespace).is_ok()
            && lookup.is_none_or(|lookup| self.bundles.demands_nothing_of(&lookup.path))
    }

    async fn recorded(&self, subscription: &Key, name: &str) -> Result<Content> {
        let content = self.revisions.content(&subscription_owner(subscription), name).await?;
        content.with_context(|| format!("there is no record of {name}"))
    }

    async fn unpacked_by_upstream(&self, key: &Key) -> Result<Content> {
        let config_map: Option<Value> = self.client.get(&kind::CONFIG_MAP, key).await?;
        let config_map = config_map.with_context(|| format!("ConfigMap {key} is not found"))?;

        block_in_place(|| read_config_map(key, &config_map))
    }

    fn within_catalog(&self, namespace: &str, pointer: &Pointer, name: &str) -> Result<Found, Unavailable> {
        let key = pointer.catalog();
        if let Ok(verification) = self.catalogs.admit_copy(&key, namespace)
            && let Some(content) = self.bundles.kept(&key, &pointer.digest)
        {
            return Ok(Found { content, image: None, verification });
        }

        let state = self.catalogs.state(&key);
        let Some(loaded) = &state.loaded else {
            return Err(match state.failure.clone().map(Fetching::from) {
                Some(refusal @ Fetching::Refused(_)) => Unavailable::Later(refusal),
                _ => Unavailable::catalog_not_ready(&key),
            });
        };

        let as_planned = block_in_place(|| {
            let bundle = loaded.catalog.packages.get(&pointer.package)?.bundle(name)?;
            let content = loaded.catalog.content(bundle).ok()?;
            if content_id(&content) == pointer.digest { Some(content) } else { None }
        });
        let changed =
            || format!("catalog {key} no longer has {name} as it was planned; delete this plan for a new one");
        Ok(Found { content: as_planned.with_context(changed)?, image: None, verification: loaded.verification.clone() })
    }

    fn in_image(&self, waiter: &Key, pointer: &Pointer) -> Result<Found, Unavailable> {
        let catalog = pointer.catalog();
        let tag = self.tag_to_judge(pointer);
        let asked = tag.unwrap_or(&pointer.image);

        if let Ok(pinned) = pointer.image.parse::<Reference>()
            && pinned.is_pinned()
            && let Ok(asked) = asked.parse()
            && let Some(fetched) = self.bundles.kept_as(&catalog, &asked, &pinned)
        {
            return Ok(fetched.into());
        }

        let source = match self.catalogs.sources.get(&catalog) {
            Some(source) => source,
            // A client can install a bundle that is in no catalog. It is pulled as from one that has no secrets.
            None if catalog.name == NO_CATALOG => {
                let metadata = olm_render::meta(catalog, StringMap::new());
                Arc::new(CatalogSource { metadata, ..CatalogSource::default() })
            }
            None => return Err(Unavailable::catalog_not_ready(&catalog)),
        };

        let fetched = self.bundles.get(&source, asked, &self.queue, waiter).map_err(Unavailable::Later)?;

        if tag.is_some() && fetched.pinned != pointer.image {
            return Err(Unavailable::Later(Fetching::Refused(format!(
                "the signature policy judges {asked}, which no longer leads to {}; delete this plan for a new one",
                pointer.image
            ))));
        }
        Ok(fetched.into())
    }

    /// An image is judged by the name that its catalog lists, as it is when a plan is made. Where the policy demands
    /// nothing under either name, the digest is enough, and the tag may move.
    fn tag_to_judge<'a>(&self, pointer: &'a Pointer) -> Option<&'a str> {
        let tag = pointer.tagged_image.as_deref()?;
        let is_free = self.bundles.demands_nothing_of(tag) && self.bundles.demands_nothing_of(&pointer.image);

        if self.bundles.has_policy() && !is_free { Some(tag) } else { None }
    }
}

/// Reads a bundle that upstream unpacked. Each entry of the ConfigMap is one manifest.
fn read_config_map(key: &Key, config_map: &Value) -> Result<Content> {
    let budget = Budget::bundle();
    let mut objects = Vec::new();

    for (name, text) in config_map["data"].as_object().into_iter().flatten() {
        let documents = document::all_within(&budget, name, text.text("").as_bytes())?;
        objects.extend(documents.into_iter().next());
    }

    for (name, text) in config_map["binaryData"].as_object().into_iter().flatten() {
        // Upstream encodes the gzipped manifest in base64, and the API server encodes binary data once more.
        let gzipped = BASE64_STANDARD.decode(BASE64_STANDARD.decode(text.text(""))?)?;
        let manifest = GzDecoder::new(gzipped.as_slice()).take(document::MAX_DOCUMENT as u64 / 4);

        let documents = document::all_within(&budget, name, manifest)?;
        objects.extend(documents.into_iter().next());
    }

    Content::new(objects).map_err(|cause| anyhow!("ConfigMap {key}: {cause}"))
}
