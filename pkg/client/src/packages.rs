//! The packages that catalogs offer.

use anyhow::{Context as _, Result, bail};
use olm_api::{Gvk, Json, Key, csv::Definitions, json};
use olm_catalog::Entry;
use olm_render::changes;
use olm_runtime::client::{escape, found};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Failure, Session};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Notice {
    message: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Link {
    pub name: String,
    pub url: String,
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
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Head {
    display_name: String,
    pub version: String,
    keywords: Vec<String>,
    annotations: Annotations,
    pub install_modes: Vec<olm_api::csv::InstallMode>,
    pub customresourcedefinitions: Definitions,
    pub apiservicedefinitions: Definitions,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ListedEntry {
    pub name: String,
    pub version: String,
    deprecation: Notice,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ListedChannel {
    pub name: String,
    #[serde(rename = "currentCSV")]
    pub head_name: String,
    #[serde(rename = "currentCSVDesc")]
    pub head: Head,
    pub entries: Vec<ListedEntry>,
    deprecation: Notice,
}

/// The status of a PackageManifest.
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
    deprecation: Notice,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    status: Listed,
    items: Vec<Manifest>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Api {
    pub name: String,
    #[serde(flatten)]
    pub gvk: Gvk,
    pub display_name: String,
    pub description: String,
}

pub(crate) fn apis(crds: &Definitions, services: &Definitions) -> Vec<Api> {
    let api = |it: &olm_api::csv::Definition| {
        let [display_name, description] =
            ["displayName", "description"].map(|key| it.rest.get(key).map(json::scalar_text).unwrap_or_default());
        Api { name: it.name.clone(), gvk: it.gvk(), display_name, description }
    };
    crds.owned.iter().chain(&services.owned).map(api).collect()
}

/// A package, as the head of its default channel shows it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tile {
    pub name: String,
    pub display_name: String,
    pub summary: String,
    pub provider: String,
    pub catalog: String,
    pub catalog_namespace: String,
    pub catalog_display_name: String,
    pub categories: Vec<String>,
    pub capabilities: String,
    pub keywords: Vec<String>,
    pub version: String,
    pub default_channel: String,
    pub channels: Vec<String>,
    pub deprecated: String,
    pub provides: Vec<Api>,
}

#[derive(Serialize)]
pub struct EntryInfo {
    #[serde(flatten)]
    pub entry: Entry,
    pub version: String,
    pub deprecated: String,
}

#[derive(Serialize)]
pub struct ChannelInfo {
    pub name: String,
    pub head: String,
    pub deprecated: String,
    pub entries: Vec<EntryInfo>,
}

#[derive(Serialize)]
pub struct Right {
    /// `cluster` or `namespace`.
    pub scope: &'static str,
    pub text: String,
}

/// A package, as the head of one channel shows it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Info {
    pub tile: Tile,
    pub channel: String,
    pub version: String,
    pub description: String,
    pub channels: Vec<ChannelInfo>,
    pub install_modes: Vec<String>,
    pub suggested_namespace: String,
    pub provides: Vec<Api>,
    pub requires: Vec<String>,
    pub rights: Vec<Right>,
    pub links: Vec<Link>,
    /// Why something could not be shown.
    pub partial: Vec<String>,
}

impl Listed {
    pub fn catalog(&self) -> Key {
        Key::new(&self.catalog_source_namespace, &self.catalog_source)
    }

    /// The default channel, for an empty name.
    pub(crate) fn channel(&self, name: &str) -> Result<&ListedChannel> {
        let name = if name.is_empty() { &self.default_channel } else { name };
        let known = || self.channels.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ");
        let missing =
            || Failure::NotFound(format!("package {} has no channel {name:?}; it has: {}", self.package_name, known()));
        Ok(self.channels.iter().find(|it| it.name == name).ok_or_else(missing)?)
    }

    pub(crate) fn suggested_namespace(&self) -> &str {
        self.channel("").map_or("", |it| &it.head.annotations.suggested_namespace)
    }

    /// The path of the PackageManifest, or of one of its parts.
    pub fn path(&self, part: &str) -> String {
        let [namespace, name, catalog] =
            [&self.catalog_source_namespace, &self.package_name, &self.catalog_source].map(|it| escape(it));
        format!("{GROUP}/namespaces/{namespace}/packagemanifests/{name}{part}?catalog={catalog}")
    }

    pub fn tile(&self) -> Tile {
        let Head {
            display_name, version, keywords, annotations, customresourcedefinitions, apiservicedefinitions, ..
        } = self.channel("").map(|it| it.head.clone()).unwrap_or_default();
        Tile {
            name: self.package_name.clone(),
            display_name: if display_name.is_empty() { self.package_name.clone() } else { display_name },
            summary: annotations.description.trim().into(),
            provider: self.provider.name.clone(),
            catalog: self.catalog_source.clone(),
            catalog_namespace: self.catalog_source_namespace.clone(),
            catalog_display_name: self.catalog_source_display_name.clone(),
            categories: annotations
                .categories
                .split(',')
                .map(str::trim)
                .filter(|it| !it.is_empty())
                .map(String::from)
                .collect(),
            capabilities: annotations.capabilities,
            keywords,
            version,
            default_channel: self.default_channel.clone(),
            channels: self.channels.iter().map(|it| it.name.clone()).collect(),
            deprecated: self.deprecation.message.clone(),
            provides: apis(&customresourcedefinitions, &apiservicedefinitions),
        }
    }
}

impl Tile {
    /// Lower is better. `None` unless every word occurs somewhere.
    pub fn rank(&self, words: &[String]) -> Option<usize> {
        let kinds: Vec<_> = self.provides.iter().map(|it| it.gvk.kind.clone()).collect();
        let tags = [&self.keywords[..], &self.categories, &kinds].concat().join(" ");
        let fields = [&self.name, &self.display_name, &tags, &self.summary, &self.provider].map(|it| it.to_lowercase());
        let rank = |word: String| {
            if fields[0] == word { Some(0) } else { fields.iter().position(|it| it.contains(&word)).map(|at| at + 1) }
        };
        words.iter().map(|word| rank(word.to_lowercase())).sum()
    }
}

const GROUP: &str = "/apis/packages.operators.coreos.com/v1";

/// The catalogs that have a package. `catalog` is `NAME`, `NAMESPACE/NAME`, or empty for any.
pub fn offers<'a>(all: &'a [Listed], package: &str, catalog: &str) -> Result<Vec<&'a Listed>> {
    let within = || {
        all.iter()
            .filter(|it| catalog.is_empty() || it.catalog_source == catalog || it.catalog().to_string() == catalog)
    };
    let found: Vec<_> = within().filter(|it| it.package_name == package).collect();
    if found.is_empty() {
        let containing = within().map(|it| it.package_name.as_str()).find(|it| it.contains(package));
        let near = containing.map_or_else(
            || olm_runtime::suggest(package, within().map(|it| it.package_name.as_str())),
            |it| format!(" (did you mean {it:?}?)"),
        );
        let place = if catalog.is_empty() {
            "no catalog has".into()
        } else {
            format!("catalog {catalog} is not ready, or has no")
        };
        bail!(Failure::NotFound(format!("{place} package {package:?}{near}")));
    }
    Ok(found)
}

impl Session {
    /// What a namespace can install. For no namespace, what any can, as far as the user may see.
    pub async fn packages(&self, namespace: &str) -> Result<Vec<Listed>> {
        let within = |namespace: &str| format!("{GROUP}/namespaces/{}/packagemanifests", escape(namespace));
        let path = if namespace.is_empty() { format!("{GROUP}/packagemanifests") } else { within(namespace) };
        let listed = match self.client.get_path::<Manifest>(&path).await {
            Err(error) if error.is_forbidden() && namespace.is_empty() => {
                self.client.get_path(&within(&self.namespace)).await
            }
            other => other,
        };
        let listed =
            found(listed)?.context("the cluster does not serve PackageManifests; is OLM installed and running?")?;
        let mut all: Vec<_> = listed.items.into_iter().map(|it| it.status).collect();
        all.sort_by_key(|it| (it.package_name.clone(), it.catalog()));
        Ok(all)
    }

    pub async fn info(&self, listed: &Listed, channel: &str) -> Result<Info> {
        let chosen = listed.channel(channel)?;
        let whole: Value = self.client.get_path(&listed.path("")).await?;
        let described = whole
            .list("/status/channels")
            .iter()
            .find(|it| it["name"] == *chosen.name)
            .map_or(&Value::Null, |it| &it["currentCSVDesc"]);
        let graph = self.graph(listed, &chosen.head_name).await?;
        let channel_info = |it: &ListedChannel| {
            let edges = graph.entries(&it.name);
            let entry = |entry: &ListedEntry| EntryInfo {
                entry: edges
                    .iter()
                    .find(|it| it.name == entry.name && graph.is_exact)
                    .cloned()
                    .unwrap_or(Entry { name: entry.name.clone(), ..Entry::default() }),
                version: entry.version.clone(),
                deprecated: entry.deprecation.message.clone(),
            };
            ChannelInfo {
                name: it.name.clone(),
                head: it.head_name.clone(),
                deprecated: it.deprecation.message.clone(),
                entries: it.entries.iter().map(entry).collect(),
            }
        };
        let (content, head) = (graph.content(&chosen.head_name), &chosen.head);
        let rules = content.iter().flat_map(|it| changes::rules(&it.csv, false));
        let alone = olm_resolver::Installed {
            name: String::new(),
            package: String::new(),
            version: None,
            properties: graph.properties(&chosen.head_name),
        };
        Ok(Info {
            tile: listed.tile(),
            channel: chosen.name.clone(),
            version: head.version.clone(),
            description: described.text("/description").into(),
            channels: listed.channels.iter().map(channel_info).collect(),
            install_modes: head.install_modes.iter().filter(|it| it.supported).map(|it| it.type_.to_string()).collect(),
            suggested_namespace: listed.suggested_namespace().into(),
            provides: apis(&head.customresourcedefinitions, &head.apiservicedefinitions),
            requires: alone.unmet(&[]).iter().map(|need| format!("an operator {need}")).collect(),
            rights: rules
                .map(|(wide, rule)| Right {
                    scope: if wide { "cluster" } else { "namespace" },
                    text: changes::describe_rule(rule),
                })
                .collect(),
            links: json::decode(&described["links"]).unwrap_or_default(),
            partial: Vec::from_iter(content.is_none().then(|| graph.why_partial(&chosen.head_name))),
        })
    }
}
