//! The catalogs of a cluster, of either API.
//!
//! `health` says how one is doing, `addition` makes or updates one, and `removal` deletes one. This file finds those
//! that a user can see.

mod addition;
mod health;
mod removal;

use std::collections::BTreeSet;

pub use addition::{Addition, NewCatalog, Setting};
use anyhow::Result;
pub use health::{CatalogStatus, Health};
use health::{Summary, SummaryList};
use olm_api::{CatalogSource, ClusterCatalog, Key, Kind, kind};
use olm_runtime::client::escape;
pub use removal::User;

use crate::{
    DaemonDown, GLOBAL_NAMESPACE, OlmApi, Session,
    packages::Listed,
    session::{PACKAGES_PATH, is_forbidden, is_not_found},
};

fn kind_of(catalog: &Key) -> Kind {
    match OlmApi::of_catalog(catalog) {
        OlmApi::V0 => kind::CATALOG_SOURCE,
        OlmApi::V1 => kind::CLUSTER_CATALOG,
    }
}

impl Session {
    /// The catalogs that serve a namespace, which are its own and the global ones.
    ///
    /// An empty namespace means every catalog that the user may see, ClusterCatalogs too.
    pub async fn catalogs(&self, namespace: &str) -> Result<Vec<Health>> {
        if !namespace.is_empty() {
            return self.catalogs_serving(namespace).await;
        }

        let mut catalogs = if self.may("list", &kind::CATALOG_SOURCE, "").await? {
            self.sources_in("").await?
        } else {
            self.catalogs_serving(&self.namespace).await?
        };

        match self.cluster_catalogs().await {
            Ok(of_cluster) => catalogs.extend(of_cluster),
            Err(error) if is_forbidden(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(catalogs)
    }

    pub async fn cluster_catalogs(&self) -> Result<Vec<Health>> {
        let catalogs = self.list(&kind::CLUSTER_CATALOG, "", "").await?;
        Ok(catalogs.into_iter().map(Health::of_cluster_catalog).collect())
    }

    /// The CatalogSources that are in a namespace. An empty namespace means all.
    pub async fn sources_in(&self, namespace: &str) -> Result<Vec<Health>> {
        let sources = self.list(&kind::CATALOG_SOURCE, namespace, "").await?;
        Ok(sources.into_iter().map(Health::of_source).collect())
    }

    /// One catalog. A key with no namespace is a ClusterCatalog's.
    pub async fn catalog(&self, key: &Key) -> Result<Option<Health>> {
        let kind = kind_of(key);

        Ok(match OlmApi::of_catalog(key) {
            OlmApi::V0 => self.client.get::<CatalogSource>(&kind, key).await?.map(Health::of_source),
            OlmApi::V1 => self.client.get::<ClusterCatalog>(&kind, key).await?.map(Health::of_cluster_catalog),
        })
    }

    async fn catalogs_serving(&self, namespace: &str) -> Result<Vec<Health>> {
        let mut catalogs = self.sources_in(namespace).await?;

        let global = match self.summaries(namespace).await {
            Ok(summaries) => self.global_catalogs(namespace, summaries).await?,
            // Only the daemon knows which namespace is global, but an admin should still see the usual one.
            Err(error) if error.is::<DaemonDown>() => self.sources_in(GLOBAL_NAMESPACE).await.map_err(|_| error)?,
            Err(error) => return Err(error),
        };

        catalogs.extend(global.into_iter().filter(|catalog| catalog.namespace != namespace));
        Ok(catalogs)
    }

    /// The catalogs of other namespaces among these, each in full if the user may read it.
    async fn global_catalogs(&self, namespace: &str, summaries: Vec<Health>) -> Result<Vec<Health>> {
        let mut catalogs = Vec::new();

        for summary in summaries.into_iter().filter(|summary| summary.namespace != namespace) {
            match self.catalog(&summary.key()).await {
                Ok(whole) => catalogs.extend(whole),
                Err(error) if is_forbidden(&error) => catalogs.push(summary),
                Err(error) => return Err(error),
            }
        }
        Ok(catalogs)
    }

    /// What the package server shows of the catalogs that serve a namespace.
    async fn summaries(&self, namespace: &str) -> Result<Vec<Health>> {
        let is_refusal = |error: &anyhow::Error| is_not_found(error) || is_forbidden(error);
        let path = format!("{PACKAGES_PATH}/namespaces/{}/packagecatalogs", escape(namespace));

        match self.ask_package_server::<SummaryList>(&path).await {
            Ok(list) => return Ok(list.items.into_iter().map(Summary::into_health).collect()),
            Err(error) if is_refusal(&error) => {}
            Err(error) => return Err(error),
        }

        // Upstream OLM has no such resource, and a role of the user's own may lack it. The packages name their catalogs.
        match self.packages(namespace).await {
            Ok(packages) => Ok(catalogs_of(&packages)),
            Err(error) if is_refusal(&error) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}

fn catalogs_of(packages: &[Listed]) -> Vec<Health> {
    let keys: BTreeSet<Key> = packages.iter().map(Listed::catalog).collect();

    let mut catalogs = Vec::new();
    for key in keys {
        let count = packages.iter().filter(|listed| listed.catalog() == key).count();
        catalogs.push(Summary::serving(key, count).into_health());
    }
    catalogs
}
