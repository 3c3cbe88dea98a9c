//! The catalogs of a cluster, of either API.

use anyhow::{Result, anyhow, bail, ensure};
use olm_api::{
    CatalogSource, ClusterCatalog, Conditions, Key,
    builtin::Partial,
    catalogsource::{self, ConnectionState},
    clustercatalog,
    field::{self, non_empty},
    kind,
    meta::is_dns_label,
    time::TimeText,
};
use olm_runtime::GoDuration;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Failure, GLOBAL_NAMESPACE, OlmApi, Session, manifest, or_empty};

const DEFAULT_POLL_INTERVAL: &str = "10m";

/// How a CatalogSource or a ClusterCatalog is doing.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub api: OlmApi,
    /// Empty for a ClusterCatalog.
    pub namespace: String,
    pub name: String,
    #[serde(serialize_with = "or_empty")]
    pub display_name: Option<String>,
    /// The address, image or ConfigMap that it is read from.
    #[serde(serialize_with = "or_empty")]
    pub source: Option<String>,
    pub ready: bool,
    #[serde(serialize_with = "or_empty")]
    pub state: Option<String>,
    pub message: String,
    #[serde(serialize_with = "or_empty")]
    pub created: Option<TimeText>,
}

impl Health {
    fn of_source(CatalogSource { metadata, spec, status }: CatalogSource) -> Self {
        // Upstream OLM does not record the generation.
        let is_current = status.observed_generation == 0 || status.observed_generation == metadata.generation;
        let message = match status.conditions.find(catalogsource::ConditionType::Serving) {
            Some(serving) if status.message.is_empty() => serving.message.clone(),
            _ => status.message.clone(),
        };

        Self {
            api: OlmApi::V0,
            namespace: metadata.namespace,
            name: metadata.name,
            display_name: spec.display_name,
            source: spec.address.or(spec.image).or(spec.config_map),
            ready: is_current && status.state() == Some(&ConnectionState::Ready),
            state: status.state().map(ConnectionState::to_string),
            message,
            created: metadata.creation_timestamp,
        }
    }

    fn of_cluster_catalog(ClusterCatalog { metadata, spec, status }: ClusterCatalog) -> Self {
        let serving = status.conditions.find(clustercatalog::ConditionType::Serving);
        let message = match status.conditions.find(clustercatalog::ConditionType::Progressing) {
            Some(progress) if progress.reason != clustercatalog::Reason::Succeeded => progress.message.clone(),
            _ => String::new(),
        };

        Self {
            api: OlmApi::V1,
            namespace: String::new(),
            name: metadata.name,
            display_name: None,
            source: field::optional(spec.source.image.reference),
            ready: serving.is_some_and(|serving| serving.is_true()),
            state: serving.and_then(|serving| field::optional(&serving.reason)),
            message,
            created: metadata.creation_timestamp,
        }
    }
}

/// A request for a CatalogSource.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NewCatalog {
    pub name: String,
    /// The global namespace by default.
    #[serde(deserialize_with = "non_empty")]
    pub namespace: Option<String>,
    pub image: String,
    #[serde(deserialize_with = "non_empty")]
    pub display_name: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    pub poll_interval: Option<String>,
    pub priority: i64,
    pub secrets: Vec<String>,
}

impl NewCatalog {
    pub fn manifest(&self) -> Result<Value> {
        let Self { name, image, .. } = self;
        let interval = self.poll_interval.as_deref().unwrap_or(DEFAULT_POLL_INTERVAL);

        ensure!(
            name.split('.').all(is_dns_label),
            "{name:?} is no catalog name; use lower-case letters, digits and inner dashes"
        );
        ensure!(
            !image.is_empty() && !image.contains([' ', '\t']) && !image.contains("://"),
            "{image:?} is no image; write it like registry.example.com/catalog:latest"
        );
        interval.parse::<GoDuration>().map_err(|cause| anyhow!(cause))?;

        let mut spec = json!({"sourceType": "grpc", "image": image, "displayName": self.display_name});
        if self.priority != 0 {
            spec["priority"] = json!(self.priority);
        }
        if !self.secrets.is_empty() {
            spec["secrets"] = json!(self.secrets);
        }
        // An image that is named by its digest cannot change.
        if !image.contains('@') {
            spec["updateStrategy"] = json!({"registryPoll": {"interval": interval}});
        }

        let namespace = self.namespace.as_deref().unwrap_or(GLOBAL_NAMESPACE);
        Ok(manifest(&kind::CATALOG_SOURCE, Key::new(namespace, name), spec))
    }
}

impl Session {
    /// The catalogs of a namespace. An empty namespace means all, and ClusterCatalogs too.
    pub async fn catalogs(&self, namespace: &str) -> Result<Vec<Health>> {
        let (sources, cluster_catalogs) = futures::try_join!(
            self.list(&kind::CATALOG_SOURCE, namespace, ""),
            self.list_if_allowed(&kind::CLUSTER_CATALOG, "", "")
        )?;

        let mut catalogs: Vec<Health> = sources.into_iter().map(Health::of_source).collect();
        if namespace.is_empty() {
            catalogs.extend(cluster_catalogs.into_iter().map(Health::of_cluster_catalog));
        }
        Ok(catalogs)
    }

    /// Adding the same catalog again is no error.
    pub async fn add_catalog(&self, new: &NewCatalog) -> Result<Key> {
        let wanted = new.manifest()?;
        let key = Key::of(&wanted);

        if let Some(live) = self.client.get::<CatalogSource>(&kind::CATALOG_SOURCE, &key).await? {
            let has_same_image = live.spec.image.as_ref() == Some(&new.image);
            ensure!(has_same_image, "catalog {key} exists with another image; remove it first");
        }

        self.create_if_absent(&wanted).await?;
        Ok(key)
    }

    /// A key with no namespace is a ClusterCatalog's. Operators that came from the catalog keep running.
    pub async fn remove_catalog(&self, key: &Key) -> Result<()> {
        let kind = if key.namespace.is_empty() { kind::CLUSTER_CATALOG } else { kind::CATALOG_SOURCE };
        let Some(live) = self.client.get::<Partial>(&kind, key).await? else {
            bail!(Failure::NotFound(format!("there is no catalog {key}")));
        };

        Ok(self.client.delete(&kind, &live.metadata).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object;

    #[test]
    fn a_new_catalog_is_global_and_polled_unless_it_has_a_digest() {
        let by_tag: NewCatalog = object(json!({"name": "main", "image": "example.com/c:1", "namespace": ""}));
        let by_tag = by_tag.manifest().unwrap();
        assert_eq!(Key::of(&by_tag), Key::new("olm", "main"));
        assert_eq!(by_tag["spec"]["updateStrategy"], json!({"registryPoll": {"interval": "10m"}}));

        let by_digest: NewCatalog = object(json!({"name": "main", "image": "example.com/c@sha256:1"}));
        let expected = json!({"sourceType": "grpc", "image": "example.com/c@sha256:1"});
        assert_eq!(by_digest.manifest().unwrap()["spec"], expected);
    }

    #[test]
    fn a_catalog_source_is_ready_only_for_its_present_spec() {
        let cases = [("READY", 2, true), ("READY", 0, true), ("READY", 1, false), ("CONNECTING", 2, false)];

        for (state, observed, expected) in cases {
            let status = json!({"connectionState": {"lastObservedState": state}, "observedGeneration": observed});
            let source = object(json!({"metadata": {"generation": 2}, "status": status}));
            assert_eq!(Health::of_source(source).ready, expected, "{status}");
        }
    }
}
