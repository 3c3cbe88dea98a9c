//! The loaded catalogs that a request sees, and the resource version that stands for them.

use std::{
    cmp::Reverse,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    sync::Arc,
};

use olm_api::{CatalogSource, ClusterCatalog, Verification, field, kind, labels, meta::OwnerRef};
use olm_catalog::{Catalog, Channel, Package, budget::Budget};
use olm_runtime::Store;
use serde_json::Value;

use super::{CLUSTER_KIND, KIND};
use crate::content::Catalogs;

/// A CatalogSource with its content. A ClusterCatalog is shown as a CatalogSource with no namespace.
pub struct Listing {
    pub source: Arc<CatalogSource>,
    pub catalog: Arc<Catalog>,
    /// How it met the signature policy. Its image is left out, as whoever sees packages may not see where they are from.
    pub verification: Option<Verification>,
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

        let verification = loaded.verification.clone().map(|verification| Verification { image: None, ..verification });

        Some(Self { source, catalog: loaded.catalog.clone(), verification, version })
    }

    fn is_cluster_catalog(&self) -> bool {
        self.source.metadata.namespace.is_empty()
    }

    /// The kind that its packages are served as.
    pub fn manifest_kind(&self) -> &'static str {
        if self.is_cluster_catalog() { CLUSTER_KIND } else { KIND }
    }

    /// A reference to the catalog's own object.
    pub fn as_owner(&self) -> OwnerRef {
        let kind = if self.is_cluster_catalog() { kind::CLUSTER_CATALOG } else { kind::CATALOG_SOURCE };
        self.source.metadata.as_owner(&kind)
    }

    /// The CSV at a channel's head, read from disk.
    pub fn head_csv(&self, package: &Package, channel: &Channel, budget: &Budget) -> Option<Value> {
        let bundle = package.bundle(channel.head())?;
        self.catalog.csv(bundle, budget).ok()
    }
}

/// The loaded catalogs that a namespace sees, its own first. The empty namespace sees all.
pub async fn visible_from(catalogs: &Catalogs, namespace: &str) -> Vec<Listing> {
    let sources = sources_of(catalogs, namespace).await;
    sources.into_iter().filter_map(|source| Listing::of(catalogs, source)).collect()
}

/// As [`visible_from`], whether they are loaded or not.
pub async fn sources_of(catalogs: &Catalogs, namespace: &str) -> Vec<Arc<CatalogSource>> {
    catalogs.sources.wait_synced().await;

    if namespace.is_empty() { catalogs.sources.all() } else { catalogs.visible(namespace) }
}

/// The loaded ClusterCatalogs, the highest priority first.
///
/// This does not wait for the store, which never fills on a cluster that lacks the CRD.
pub fn of_cluster_catalogs(catalogs: &Catalogs, store: &Store<ClusterCatalog>) -> Vec<Listing> {
    let mut cluster_catalogs = store.all();
    cluster_catalogs.sort_by_key(|catalog| (Reverse(catalog.spec.priority), catalog.metadata.name.clone()));

    cluster_catalogs.iter().filter_map(|catalog| Listing::of(catalogs, Arc::new(shown_as_source(catalog)))).collect()
}

fn shown_as_source(catalog: &ClusterCatalog) -> CatalogSource {
    let mut source = catalog.as_source();

    source.metadata = catalog.metadata.clone();
    source.spec.priority = catalog.spec.priority.into();
    source.spec.display_name = field::optional(catalog.metadata.annotation(labels::DISPLAY_NAME));
    source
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
