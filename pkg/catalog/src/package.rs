//! The part of a catalog that is in memory: packages, their channels and bundles, and the upgrade edges between those.

use std::sync::Arc;

use semver::Version;
use serde::{Deserialize, Serialize};

use crate::{Precedence, Property, Range, property, spill::Span};

#[derive(Debug, Default)]
pub struct Package {
    pub name: String,
    pub default_channel: String,
    /// Sorted by name.
    pub channels: Vec<Channel>,
    /// Sorted by name.
    pub bundles: Vec<Arc<Bundle>>,
    pub deprecation: Option<String>,
    pub(crate) document: Span,
}

impl Package {
    pub fn bundle(&self, name: &str) -> Option<&Arc<Bundle>> {
        self.bundles.get(self.bundle_position(name)?)
    }

    pub fn channel(&self, name: &str) -> Option<&Channel> {
        self.channels.get(self.channel_position(name)?)
    }

    pub(crate) fn bundle_mut(&mut self, name: &str) -> Option<&mut Bundle> {
        let position = self.bundle_position(name)?;
        self.bundles.get_mut(position).map(Arc::make_mut)
    }

    pub(crate) fn channel_mut(&mut self, name: &str) -> Option<&mut Channel> {
        let position = self.channel_position(name)?;
        self.channels.get_mut(position)
    }

    fn bundle_position(&self, name: &str) -> Option<usize> {
        self.bundles.binary_search_by(|bundle| bundle.name.as_str().cmp(name)).ok()
    }

    fn channel_position(&self, name: &str) -> Option<usize> {
        self.channels.binary_search_by(|channel| channel.name.as_str().cmp(name)).ok()
    }

    /// The default channel, then the others by name.
    pub fn preferred_channels(&self) -> impl Iterator<Item = &Channel> {
        let default = self.channel(&self.default_channel);
        let others = self.channels.iter().filter(|channel| channel.name != self.default_channel);

        default.into_iter().chain(others)
    }

    /// The entries of all its channels.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.channels.iter().flat_map(|channel| &channel.entries)
    }
}

#[derive(Debug, Default)]
pub struct Channel {
    pub name: String,
    /// The [chain](Self::chain), then the entries that are [skipped](Self::skipped).
    pub entries: Vec<Entry>,
    pub(crate) chain_length: usize,
    pub deprecation: Option<String>,
}

impl Channel {
    /// The entries that can be chosen, from the head along `replaces`.
    pub fn chain(&self) -> &[Entry] {
        &self.entries[..self.chain_length]
    }

    /// The entries that are not in the chain.
    pub fn skipped(&self) -> &[Entry] {
        &self.entries[self.chain_length..]
    }

    /// The name of the newest entry.
    pub fn head(&self) -> &str {
        self.entries.first().map_or("", |entry| &entry.name)
    }
}

/// A bundle's place in a channel: its name, and the versions that can upgrade to it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub replaces: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skips: Vec<String>,
    #[serde(alias = "skiprange", skip_serializing_if = "String::is_empty")]
    pub skip_range: String,
}

impl Entry {
    /// An entry that nothing upgrades to.
    pub(crate) fn without_edges(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Whether `replaces` or `skips` names a bundle. `skipRange` does not count.
    pub fn replaces_or_skips(&self, bundle: &str) -> bool {
        self.replaces == bundle || self.skips.iter().any(|skipped| skipped == bundle)
    }

    /// Whether an installed version can upgrade straight to this entry.
    pub fn upgrades(&self, name: &str, version: Option<&Version>) -> bool {
        if self.name == name {
            return false;
        }
        self.replaces_or_skips(name) || version.is_some_and(|version| self.skip_range_contains(version))
    }

    fn skip_range_contains(&self, version: &Version) -> bool {
        !self.skip_range.is_empty() && Range::blang(&self.skip_range).is_ok_and(|range| range.contains(version))
    }
}

/// One version of a package.
#[derive(Clone, Debug)]
pub struct Bundle {
    pub name: String,
    pub package: String,
    pub version: Version,
    pub image: String,
    /// All but the manifests and the display metadata, which stay on disk.
    pub properties: Vec<Property>,
    /// Whether the catalog holds its manifests.
    pub inline: bool,
    pub deprecation: Option<String>,
    pub(crate) document: Span,
}

impl Bundle {
    pub fn precedence(&self) -> Precedence {
        Precedence::of(&self.name, &self.version)
    }

    pub fn is_chart(&self) -> bool {
        self.properties.iter().any(|property| property.is(property::CHART))
    }

    /// Whether it has the property that bars it from being installed.
    pub fn is_withdrawn(&self) -> bool {
        self.properties.iter().any(|property| property.is(property::DEPRECATED))
    }
}
