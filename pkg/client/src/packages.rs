//! The packages that catalogs offer, as their PackageManifests list them.
//!
//! `tile` makes a package's row in a list, and `info` its full description.

mod info;
mod tile;

use anyhow::{Context as _, Result, bail};
pub use info::{ChannelInfo, EntryInfo, Info, Right, RightScope};
use olm_api::{
    Gvk, Key,
    csv::{Definition, Definitions, InstallMode},
    json,
};
use olm_runtime::client::{escape, found};
use serde::{Deserialize, Serialize};
pub use tile::Tile;

use crate::{Failure, Session};

const API_PATH: &str = "/apis/packages.operators.coreos.com/v1";

#[derive(Default, Deserialize)]
#[serde(default)]
struct PackageManifestList {
    items: Vec<PackageManifest>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PackageManifest {
    status: Listed,
}

/// One package of one catalog: the status of its PackageManifest.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Listed {
    pub package_name: String,
    catalog_source: String,
    catalog_source_namespace: String,
    catalog_source_display_name: String,
    provider: Link,
    pub default_channel: String,
    pub(crate) channels: Vec<ListedChannel>,
    deprecation: Deprecation,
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
    pub fn catalog(&self) -> Key {
        Key::new(&self.catalog_source_namespace, &self.catalog_source)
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

    /// The path of the PackageManifest, or of a subresource such as `/icon`.
    pub fn path(&self, subresource: &str) -> String {
        let collection = collection_path(&self.catalog_source_namespace);
        let name = escape(&self.package_name);
        let catalog = escape(&self.catalog_source);

        format!("{collection}/{name}{subresource}?catalog={catalog}")
    }

    /// `catalog` is `NAME` or `NAMESPACE/NAME`.
    fn is_from(&self, catalog: &str) -> bool {
        self.catalog_source == catalog || self.catalog().to_string() == catalog
    }
}

fn collection_path(namespace: &str) -> String {
    format!("{API_PATH}/namespaces/{}/packagemanifests", escape(namespace))
}

/// Each catalog's offer of a package, of which there is at least one. `catalog` is `NAME` or `NAMESPACE/NAME`.
pub fn offers<'a>(all: &'a [Listed], package: &str, catalog: Option<&str>) -> Result<Vec<&'a Listed>> {
    let candidates = all.iter().filter(|listed| catalog.is_none_or(|catalog| listed.is_from(catalog)));

    let offers: Vec<&Listed> = candidates.clone().filter(|listed| listed.package_name == package).collect();
    if !offers.is_empty() {
        return Ok(offers);
    }

    let names = candidates.map(|listed| listed.package_name.as_str());
    let suggestion = match names.clone().find(|name| name.contains(package)) {
        Some(longer) => format!(" (did you mean {longer:?}?)"),
        None => olm_runtime::suggest(package, names),
    };

    bail!(Failure::NotFound(match catalog {
        Some(catalog) => format!("catalog {catalog} is not ready, or has no package {package:?}{suggestion}"),
        None => format!("no catalog has package {package:?}{suggestion}"),
    }))
}

impl Session {
    /// What a namespace can install. For an empty namespace, what any can, as far as the user may see.
    pub async fn packages(&self, namespace: &str) -> Result<Vec<Listed>> {
        let path =
            if namespace.is_empty() { format!("{API_PATH}/packagemanifests") } else { collection_path(namespace) };

        let answer = match self.client.get_path::<PackageManifestList>(&path).await {
            Err(error) if error.is_forbidden() && namespace.is_empty() => {
                self.client.get_path(&collection_path(&self.namespace)).await
            }
            other => other,
        };
        let list =
            found(answer)?.context("the cluster does not serve PackageManifests; is OLM installed and running?")?;

        let mut packages: Vec<Listed> = list.items.into_iter().map(|manifest| manifest.status).collect();
        packages.sort_by_key(|listed| (listed.package_name.clone(), listed.catalog()));
        Ok(packages)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object;

    #[test]
    fn a_package_is_offered_by_each_catalog_that_is_meant() {
        let all: Vec<Listed> = object(json!([
            {"packageName": "postgres", "catalogSource": "main", "catalogSourceNamespace": "olm"},
            {"packageName": "postgres", "catalogSource": "main", "catalogSourceNamespace": "team"},
        ]));
        let cases = [
            ("postgres", None, Ok(2)),
            ("postgres", Some("main"), Ok(2)),
            ("postgres", Some("team/main"), Ok(1)),
            ("postgres", Some("other"), Err(r#"catalog other is not ready, or has no package "postgres""#)),
            ("gres", None, Err(r#"no catalog has package "gres" (did you mean "postgres"?)"#)),
        ];

        for (package, catalog, expected) in cases {
            let count = offers(&all, package, catalog).map(|offers| offers.len());
            assert_eq!(count.map_err(|error| error.to_string()), expected.map_err(String::from));
        }
    }
}
