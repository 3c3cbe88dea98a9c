//! The catalogs of a cluster, of either API.

use anyhow::{Result, anyhow, ensure};
use olm_api::{CatalogSource, ClusterCatalog, Conditions, Key, builtin::Partial, field, kind};
use olm_runtime::GoDuration;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Failure, GLOBAL_NAMESPACE, Session,
    installed::{V0, V1},
    manifest, stated,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub api: &'static str,
    pub namespace: String,
    pub name: String,
    pub display_name: String,
    pub source: String,
    pub ready: bool,
    pub state: String,
    pub message: String,
    pub created: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NewCatalog {
    pub name: String,
    /// Empty for the global one.
    pub namespace: String,
    pub image: String,
    pub display_name: String,
    /// Empty for ten minutes.
    pub poll_interval: String,
    pub priority: i64,
    pub secrets: Vec<String>,
}

impl NewCatalog {
    pub fn manifest(&self) -> Result<Value> {
        ensure!(
            self.name.split('.').all(olm_api::meta::is_dns_label),
            "{:?} is no catalog name; use lower-case letters, digits and inner dashes",
            self.name
        );
        ensure!(
            !self.image.is_empty() && !self.image.contains([' ', '\t']) && !self.image.contains("://"),
            "{:?} is no image; write it like registry.example.com/catalog:latest",
            self.image
        );
        let interval = if self.poll_interval.is_empty() { "10m" } else { &self.poll_interval };
        interval.parse::<GoDuration>().map_err(|cause| anyhow!(cause))?;
        let spec = json!({"sourceType": "grpc", "image": self.image, "displayName": stated(&self.display_name),
            "priority": (self.priority != 0).then_some(self.priority), "secrets": (!self.secrets.is_empty()).then_some(&self.secrets),
            "updateStrategy": (!self.image.contains('@')).then(|| json!({"registryPoll": {"interval": interval}}))});
        let namespace = if self.namespace.is_empty() { GLOBAL_NAMESPACE } else { &self.namespace };
        Ok(manifest(&kind::CATALOG_SOURCE, Key::new(namespace, &self.name), spec))
    }
}

impl Session {
    pub async fn catalogs(&self, namespace: &str) -> Result<Vec<Health>> {
        let of_source = |CatalogSource { metadata, spec, status }| Health {
            api: V0,
            ready: status.state() == Some(&olm_api::catalogsource::ConnectionState::Ready)
                && [0, metadata.generation].contains(&status.observed_generation),
            state: field::text(&status.state()).into(),
            message: Some(status.message.clone())
                .filter(|it| !it.is_empty())
                .or(status.conditions.find("Serving").map(|it| it.message.clone()))
                .unwrap_or_default(),
            source: [spec.address, spec.image, spec.config_map].into_iter().flatten().next().unwrap_or_default(),
            display_name: spec.display_name.unwrap_or_default(),
            namespace: metadata.namespace,
            name: metadata.name,
            created: field::text(&metadata.creation_timestamp).into(),
        };
        let of_cluster = |ClusterCatalog { metadata, spec, status }| Health {
            api: V1,
            ready: status.conditions.is_true("Serving"),
            state: status.conditions.find("Serving").map(|it| it.reason.clone()).unwrap_or_default(),
            message: status
                .conditions
                .find("Progressing")
                .filter(|it| it.reason != "Succeeded")
                .map(|it| it.message.clone())
                .unwrap_or_default(),
            source: spec.source.image.reference,
            display_name: String::new(),
            namespace: String::new(),
            name: metadata.name,
            created: field::text(&metadata.creation_timestamp).into(),
        };
        let (sources, clusters) = futures::try_join!(
            self.all(&kind::CATALOG_SOURCE, namespace, ""),
            self.any(&kind::CLUSTER_CATALOG, "", "")
        )?;
        Ok(sources
            .into_iter()
            .map(of_source)
            .chain(clusters.into_iter().filter(|_| namespace.is_empty()).map(of_cluster))
            .collect())
    }

    /// Adding the same catalog again is no error.
    pub async fn add_catalog(&self, new: &NewCatalog) -> Result<Key> {
        let wanted = new.manifest()?;
        let (key, live) =
            (Key::of(&wanted), self.client.get::<CatalogSource>(&kind::CATALOG_SOURCE, &Key::of(&wanted)).await?);
        ensure!(
            live.is_none_or(|it| field::text(&it.spec.image) == new.image),
            "catalog {key} exists with another image; remove it first"
        );
        self.create_if_absent(&wanted).await.map(|()| key)
    }

    /// A key with no namespace is a ClusterCatalog's. Operators that came from it keep running.
    pub async fn remove_catalog(&self, key: &Key) -> Result<()> {
        let kind = if key.namespace.is_empty() { kind::CLUSTER_CATALOG } else { kind::CATALOG_SOURCE };
        let live: Partial = self
            .client
            .get(&kind, key)
            .await?
            .ok_or_else(|| Failure::NotFound(format!("there is no catalog {key}")))?;
        Ok(self.client.delete(&kind, &live.metadata).await?)
    }
}
