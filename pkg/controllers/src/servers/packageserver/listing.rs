//! The loaded catalogs that a request sees, and the resource version that stands for them.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    sync::Arc,
};

use olm_api::CatalogSource;
use olm_catalog::{Catalog, Channel, Package, budget::Budget};
use serde_json::Value;

use crate::content::Catalogs;

/// A CatalogSource with its content.
pub struct Listing {
    pub source: Arc<CatalogSource>,
    pub catalog: Arc<Catalog>,
    /// Changes when the source or its content does.
    version: u64,
}

impl Listing {
    /// `None` if the source's content is not loaded.
    fn of(catalogs: &Catalogs, source: Arc<CatalogSource>) -> Option<Self> {
        let metadata = &source.metadata;
        let state = catalogs.state(&metadata.key());
        let loaded = state.loaded.as_ref()?;
        let version = stable_hash((&loaded.digest, &metadata.uid, metadata.generation, &metadata.labels));

        Some(Self { source, catalog: loaded.catalog.clone(), version })
    }

    /// The CSV at a channel's head, read from disk.
    pub fn head_csv(&self, package: &Package, channel: &Channel, budget: &Budget) -> Option<Value> {
        let bundle = package.bundle(channel.head())?;
        self.catalog.csv(bundle, budget).ok()
    }
}

/// The loaded catalogs that a namespace sees, its own first. The empty namespace sees all.
pub async fn visible_from(catalogs: &Catalogs, namespace: &str) -> Vec<Listing> {
    catalogs.sources.wait_synced().await;

    let sources = if namespace.is_empty() { catalogs.sources.all() } else { catalogs.visible(namespace) };
    sources.into_iter().filter_map(|source| Listing::of(catalogs, source)).collect()
}

/// The resource version of a list of the packages of these catalogs.
pub fn resource_version(listings: &[Listing]) -> String {
    let versions: Vec<u64> = listings.iter().map(|listing| listing.version).collect();
    stable_hash(versions).to_string()
}

/// A hash that is the same on every replica. It has 63 bits, so that a client can read it as a signed integer.
pub fn stable_hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value) >> 1
}
