//! The packages that the catalogs of both APIs offer, as the package server lists them.
//!
//! `lookup` reads them and picks one, `tile` makes a package's row in a list, and `info` its full description.

mod info;
mod lookup;
mod tile;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
pub use info::{ChannelInfo, EntryInfo, Info, Maintainer, Right, RightScope};
pub use lookup::{find, offers, suggestion};
use olm_api::{
    Gvk, Key,
    csv::{Definition, Definitions, InstallMode},
    json,
};
pub use olm_catalog::Icon;
use olm_runtime::client::escape;
use serde::{Deserialize, Serialize};
pub use tile::Tile;

use crate::{Failure, OlmApi, session::PACKAGES_PATH};

/// One package of one catalog: the status of its PackageManifest or ClusterPackageManifest.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Listed {
    pub package_name: String,
    catalog_source: String,
    /// Empty for a ClusterCatalog.
    catalog_source_namespace: String,
    catalog_source_display_name: String,
    provider: Link,
    pub default_channel: String,
    pub(crate) channels: Vec<ListedChannel>,
    deprecation: Deprecation,
    /// Upstream's package server does not say.
    has_icon: Option<bool>,
    /// The namespace that it was listed in. The user may have no rights in the catalog's own.
    #[serde(skip)]
    listed_in: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ListedChannel {
    pub name: String,
    #[serde(rename = "currentCSV")]
    pub head_name: String,
    #[serde(rename = "currentCSVDesc")]
    pub head: Head,
    /// Newest first.
    pub entries: Vec<ListedEntry>,
    deprecation: Deprecation,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ListedEntry {
    pub name: String,
    pub version: String,
    deprecation: Deprecation,
}

/// The newest CSV of a channel.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Head {
    display_name: String,
    pub version: String,
    keywords: Vec<String>,
    annotations: Annotations,
    pub install_modes: Vec<InstallMode>,
    pub customresourcedefinitions: Definitions,
    pub apiservicedefinitions: Definitions,
}

/// The few annotations that matter here. The rest, and descriptions, are most of a listing and are passed over.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Annotations {
    description: String,
    categories: String,
    capabilities: String,
    #[serde(rename = "operatorframework.io/suggested-namespace")]
    suggested_namespace: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Deprecation {
    message: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Link {
    pub name: String,
    pub url: String,
}

/// A kind that an operator provides.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Api {
    /// The name of its CRD.
    pub name: String,
    #[serde(flatten)]
    pub gvk: Gvk,
    pub display_name: String,
    pub description: String,
}

impl Api {
    fn of(definition: &Definition) -> Self {
        let text = |key: &str| definition.rest.get(key).map(json::scalar_text).unwrap_or_default();

        Self {
            name: definition.name.clone(),
            gvk: definition.gvk(),
            display_name: text("displayName"),
            description: text("description"),
        }
    }

    /// Whether a user may mean this API by a name: its kind, plural or group, or one of those with the group.
    pub fn is_called(&self, wanted: &str) -> bool {
        let Gvk { kind, group, .. } = &self.gvk;
        let plural = self.name.split('.').next().unwrap_or_default();
        let names: [&str; 5] = [kind, plural, group, &self.name, &format!("{kind}.{group}")];

        names.iter().any(|name| name.eq_ignore_ascii_case(wanted))
    }
}

pub(crate) fn owned_apis(crds: &Definitions, api_services: &Definitions) -> Vec<Api> {
    crds.owned.iter().chain(&api_services.owned).map(Api::of).collect()
}

impl Listed {
    /// A ClusterCatalog's key has no namespace.
    pub fn catalog(&self) -> Key {
        Key::new(&self.catalog_source_namespace, &self.catalog_source)
    }

    /// The API through which it is installed.
    pub fn api(&self) -> OlmApi {
        OlmApi::of_catalog(&self.catalog())
    }

    /// The channel of this name, or else the default one.
    pub(crate) fn channel(&self, name: Option<&str>) -> Result<&ListedChannel> {
        let name = name.unwrap_or(&self.default_channel);
        if let Some(channel) = self.channels.iter().find(|channel| channel.name == name) {
            return Ok(channel);
        }

        let known = self.channel_names().join(", ");
        bail!(Failure::NotFound(format!("package {} has no channel {name:?}; it has: {known}", self.package_name)))
    }

    fn channel_names(&self) -> Vec<String> {
        self.channels.iter().map(|channel| channel.name.clone()).collect()
    }

    pub(crate) fn has_bundle(&self, name: &str) -> bool {
        self.channels.iter().flat_map(|channel| &channel.entries).any(|entry| entry.name == name)
    }

    /// What the publisher wrote, which may be empty or no name at all.
    pub(crate) fn suggested_namespace(&self) -> &str {
        self.channel(None).map_or("", |channel| &channel.head.annotations.suggested_namespace)
    }

    /// The notices of its deprecated bundles, by the bundle's name.
    pub(crate) fn deprecated_bundles(&self) -> BTreeMap<&str, &str> {
        let entries = self.channels.iter().flat_map(|channel| &channel.entries);
        let deprecated = entries.filter(|entry| !entry.deprecation.message.is_empty());

        deprecated.map(|entry| (entry.name.as_str(), entry.deprecation.message.as_str())).collect()
    }

    /// The path of its manifest, or of a subresource such as `/icon`.
    pub fn path(&self, subresource: &str) -> String {
        let collection = match self.api() {
            OlmApi::V0 => collection_path(self.listed_in.as_ref().unwrap_or(&self.catalog_source_namespace)),
            OlmApi::V1 => cluster_collection_path(),
        };
        let name = escape(&self.package_name);
        let catalog = escape(&self.catalog_source);
        let catalog_namespace = escape(&self.catalog_source_namespace);

        format!("{collection}/{name}{subresource}?catalog={catalog}&catalogNamespace={catalog_namespace}")
    }
}

/// The path of the PackageManifests of a namespace. An empty namespace means all.
fn collection_path(namespace: &str) -> String {
    if namespace.is_empty() {
        return format!("{PACKAGES_PATH}/packagemanifests");
    }
    format!("{PACKAGES_PATH}/namespaces/{}/packagemanifests", escape(namespace))
}

fn cluster_collection_path() -> String {
    format!("{PACKAGES_PATH}/clusterpackagemanifests")
}
