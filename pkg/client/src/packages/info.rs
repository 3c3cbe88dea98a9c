//! The full description of a package: its channels, upgrade edges, APIs, dependencies and rights.

use anyhow::Result;
use olm_api::{Csv, Json, Verification, field, json};
use olm_catalog::{Entry, Icon, Property, Range, lenient_version};
use olm_render::changes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Api, Link, Listed, ListedChannel, Tile, owned_apis};
use crate::{
    Session,
    graph::{Graph, Precision},
};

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
    pub maintainers: Vec<Maintainer>,
    /// The address of its source code.
    pub repository: String,
    /// The operator's own image.
    pub image: String,
    /// When this version was made, in whatever form its publisher wrote that.
    pub created_at: String,
    /// How its catalog met the daemon's signature policy, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalog_verification: Option<Verification>,
    /// How this version's bundle met it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Verification>,
    /// Why the policy does not accept that bundle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// Why something could not be shown.
    pub partial: Vec<String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Maintainer {
    pub name: String,
    pub email: String,
}

#[derive(Default, Serialize)]
pub struct ChannelInfo {
    pub name: String,
    pub head: String,
    pub deprecated: String,
    /// Newest first.
    pub entries: Vec<EntryInfo>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EntryInfo {
    #[serde(flatten)]
    pub entry: Entry,
    pub version: String,
    pub deprecated: String,
    /// The oldest entry of the channel that this one's `skipRange` covers. See [`ChannelInfo::locate_skip_ranges`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_range_from: Option<String>,
}

/// One RBAC rule, in words.
#[derive(Serialize)]
pub struct Right {
    pub scope: RightScope,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RightScope {
    Cluster,
    Namespace,
}

impl ChannelInfo {
    fn of(channel: &ListedChannel, graph: &Graph) -> Self {
        // The edges of any other graph are guesses, so they are not shown.
        let edges = match graph.precision {
            Precision::Exact => graph.entries(&channel.name),
            Precision::Approximate | Precision::Forbidden => Vec::new(),
        };

        let mut entries = Vec::new();
        for listed in &channel.entries {
            let entry = match edges.iter().find(|entry| entry.name == listed.name) {
                Some(entry) => entry.clone(),
                None => Entry { name: listed.name.clone(), ..Entry::default() },
            };
            entries.push(EntryInfo {
                entry,
                version: listed.version.clone(),
                deprecated: listed.deprecation.message.clone(),
                skip_range_from: None,
            });
        }

        Self {
            name: channel.name.clone(),
            head: channel.head_name.clone(),
            deprecated: channel.deprecation.message.clone(),
            entries,
        }
    }

    /// Sets where each `skipRange` starts, so that the console can draw it without reading ranges itself.
    pub fn locate_skip_ranges(&mut self) {
        for index in 0..self.entries.len() {
            self.entries[index].skip_range_from = self.oldest_in_range(&self.entries[index].entry.skip_range);
        }
    }

    fn oldest_in_range(&self, skip_range: &str) -> Option<String> {
        if skip_range.is_empty() {
            return None;
        }

        let range = Range::blang(skip_range).ok()?;
        let is_covered = |info: &&EntryInfo| lenient_version(&info.version).is_some_and(|found| range.contains(&found));
        let oldest = self.entries.iter().rfind(is_covered)?;

        Some(oldest.entry.name.clone())
    }
}

fn rights(csv: &Csv) -> Vec<Right> {
    let mut rights = Vec::new();

    for (is_cluster_wide, rule) in changes::rules(csv, false) {
        let scope = if is_cluster_wide { RightScope::Cluster } else { RightScope::Namespace };
        rights.push(Right { scope, text: changes::describe_rule(rule) });
    }
    rights
}

/// The image of the first container that is no proxy in front of the operator's metrics.
fn first_image(csv: &Csv) -> Option<String> {
    let csv = json::of(csv);
    let deployments = csv.list("/spec/install/spec/deployments");
    let mut containers = deployments.iter().flat_map(|deployment| deployment.list("/spec/template/spec/containers"));

    let operator = containers.find(|container| container["name"] != "kube-rbac-proxy")?;
    field::optional(operator.text("/image"))
}

/// What a bundle needs, which is what would be unmet if nothing else were installed.
fn requirements(properties: Vec<Property>) -> Vec<String> {
    let bundle = olm_resolver::Installed { name: String::new(), package: String::new(), version: None, properties };
    bundle.unmet(&[]).iter().map(|need| format!("an operator {need}")).collect()
}

impl Session {
    /// Describes the head of a channel, or else of the default one.
    pub async fn info(&self, listed: &Listed, channel: Option<&str>) -> Result<Info> {
        let channel = listed.channel(channel)?;
        let head = &channel.head;

        // A listing is read without descriptions and links, so this package is read again in full.
        let manifest: Value = self.ask_package_server(&listed.path("")).await?;
        let full_channel = manifest.list("/status/channels").iter().find(|full| full["name"] == *channel.name);
        let full_head = full_channel.map_or(&Value::Null, |full| &full["currentCSVDesc"]);

        let graph = self.graph(listed, Some(&channel.head_name)).await?;
        let supported_modes = head.install_modes.iter().filter(|mode| mode.supported);

        let mut info = Info {
            tile: listed.tile(),
            channel: channel.name.clone(),
            version: head.version.clone(),
            description: full_head.text("/description").into(),
            channels: listed.channels.iter().map(|channel| ChannelInfo::of(channel, &graph)).collect(),
            install_modes: supported_modes.map(|mode| mode.type_.to_string()).collect(),
            suggested_namespace: listed.suggested_namespace().into(),
            provides: owned_apis(&head.customresourcedefinitions, &head.apiservicedefinitions),
            requires: requirements(graph.properties(&channel.head_name)),
            rights: Vec::new(),
            links: json::decode(&full_head["links"]).unwrap_or_default(),
            maintainers: json::decode(&full_head["maintainers"]).unwrap_or_default(),
            repository: full_head.text("/annotations/repository").into(),
            image: full_head.text("/annotations/containerImage").into(),
            created_at: full_head.text("/annotations/createdAt").into(),
            catalog_verification: graph.catalog_verification(),
            verification: graph.verification(&channel.head_name),
            refusal: graph.refusal(&channel.head_name),
            partial: Vec::new(),
        };

        match graph.content(&channel.head_name) {
            Some(content) => {
                info.rights = rights(&content.csv);

                // The annotation is often left as it was in an earlier version.
                if let Some(image) = first_image(&content.csv) {
                    info.image = image;
                }
            }
            None => info.partial.push(graph.why_partial(&channel.head_name)),
        }
        Ok(info)
    }

    /// `None` if the package has none.
    pub async fn icon(&self, listed: &Listed) -> Result<Option<Icon>> {
        let answer = self.client.exchange("GET", &listed.path("/icon"), None).await?;
        let header = |name| answer.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let media_type = header("content-type").to_owned();

        // Both this daemon and upstream OLM answer with a placeholder that has no ETag.
        if !answer.status().is_success() || header("etag").is_empty() || !media_type.starts_with("image/") {
            return Ok(None);
        }
        Ok(Some(Icon { media_type, bytes: answer.into_body() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(version: &str) -> EntryInfo {
        let entry = Entry { name: format!("db.v{version}"), ..Entry::default() };
        EntryInfo { entry, version: version.into(), ..EntryInfo::default() }
    }

    #[test]
    fn a_skip_range_starts_at_the_oldest_version_that_it_covers() {
        let cases = [
            (">=1.0.0 <1.10.0", Some("db.v1.0.0")),
            ("<1.0.0-rc.10 || 2.0.0", Some("db.v1.0.0-rc.2")),
            (">= 1.2.x !=2.0.0", Some("db.v1.2.3+build")),
            (">3.0.0", None),
            ("nonsense", None),
            ("", None),
        ];

        for (range, expected) in cases {
            let versions = ["2.0.0", "1.10.0", "1.2.3+build", "1.0.0", "1.0.0-rc.2"];
            let mut channel = ChannelInfo { entries: versions.map(entry).into(), ..ChannelInfo::default() };
            channel.entries[0].entry.skip_range = range.into();

            channel.locate_skip_ranges();
            assert_eq!(channel.entries[0].skip_range_from.as_deref(), expected, "{range}");
        }
    }
}
