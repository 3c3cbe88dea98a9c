//! Makes packages and channels for loose bundles, which are those that come in no catalog.

mod joining;

use std::collections::BTreeSet;

pub(crate) use joining::join;
use olm_catalog::{Entry, Icon, Precedence, Version, fbc};
use serde_json::Value;

/// Where the edges of the upgrade graph come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// The CSVs' own `replaces` and `skips`. A channel that has none at all is linked as by `Semver`.
    #[default]
    Replaces,
    /// Each version replaces the next lower.
    Semver,
    /// As `Semver`, but the newest patch of a minor version skips the others.
    SemverSkipPatch,
}

/// What a bundle says of its own place in a catalog.
pub(crate) struct LooseBundle {
    pub package: String,
    pub version: Version,
    pub entry: Entry,
    pub channels: Vec<String>,
    pub default_channel: String,
    pub icon: Option<Icon>,
}

impl LooseBundle {
    pub(crate) fn precedence(&self) -> Precedence {
        Precedence::of(&self.entry.name, &self.version)
    }
}

/// The documents of each package and of its channels.
pub(crate) fn documents(mut bundles: Vec<&LooseBundle>, mode: Mode) -> Vec<Value> {
    bundles.sort_by_key(|bundle| (&bundle.package, bundle.precedence()));

    let mut documents = Vec::new();
    for of_package in bundles.chunk_by(|left, right| left.package == right.package) {
        let package = &of_package[0].package;
        let channels: BTreeSet<&String> = of_package.iter().flat_map(|bundle| &bundle.channels).collect();
        documents.push(package_document(package, of_package, &channels));

        for channel in channels {
            let mut members = of_package.to_vec();
            members.retain(|bundle| bundle.channels.contains(channel));
            documents.push(fbc::channel(package, channel, &channel_entries(&members, mode)));
        }
    }
    documents
}

/// The package has the newest icon of its bundles, since a catalog that keeps only their metadata loses theirs.
fn package_document(package: &str, bundles: &[&LooseBundle], channels: &BTreeSet<&String>) -> Value {
    let mut document = fbc::package(package, default_channel(bundles, channels));

    if let Some(icon) = bundles.iter().rev().find_map(|bundle| bundle.icon.as_ref()) {
        document["icon"] = icon.to_json();
    }
    document
}

/// The choice of the newest bundle that names a real channel, or else the first channel by name.
fn default_channel<'a>(bundles: &[&'a LooseBundle], channels: &BTreeSet<&'a String>) -> &'a str {
    let declared = bundles.iter().map(|bundle| &bundle.default_channel).rfind(|name| channels.contains(name));
    declared.or(channels.first().copied()).map_or("", String::as_str)
}

/// `members` are in the order of their versions.
fn channel_entries(members: &[&LooseBundle], mode: Mode) -> Vec<Entry> {
    match mode {
        Mode::Replaces if has_own_edges(members) => members.iter().map(|bundle| bundle.entry.clone()).collect(),
        Mode::Replaces | Mode::Semver => link(members.chunks(1)),
        Mode::SemverSkipPatch => link(members.chunk_by(|left, right| is_same_minor(&left.version, &right.version))),
    }
}

fn has_own_edges(members: &[&LooseBundle]) -> bool {
    members.iter().any(|newer| members.iter().any(|older| newer.entry.replaces_or_skips(&older.entry.name)))
}

fn is_same_minor(left: &Version, right: &Version) -> bool {
    left.major == right.major && left.minor == right.minor
}

/// The newest bundle of each group skips the rest of its group, and replaces the newest of the group before.
fn link<'a>(groups: impl Iterator<Item = &'a [&'a LooseBundle]>) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut previous = "";

    for group in groups {
        let Some((newest, older)) = group.split_last() else {
            continue;
        };
        for bundle in older {
            entries.push(Entry { replaces: String::new(), skips: Vec::new(), ..bundle.entry.clone() });
        }

        let skips = older.iter().map(|bundle| bundle.entry.name.clone()).collect();
        entries.push(Entry { replaces: previous.into(), skips, ..newest.entry.clone() });
        previous = &newest.entry.name;
    }
    entries
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn bundle(version: &str, replaces: &str) -> LooseBundle {
        LooseBundle {
            package: "p".into(),
            version: version.parse().unwrap(),
            entry: Entry { name: version.into(), replaces: replaces.into(), ..Entry::default() },
            channels: vec!["c".into()],
            default_channel: String::new(),
            icon: None,
        }
    }

    #[test]
    fn a_package_has_the_newest_icon_that_any_bundle_has() {
        let icon = |byte| Icon { media_type: "image/png".into(), bytes: vec![byte] };
        let bundles = [
            bundle("3.0.0", ""),
            LooseBundle { icon: Some(icon(2)), ..bundle("2.0.0", "") },
            LooseBundle { icon: Some(icon(1)), ..bundle("1.0.0", "") },
        ];

        let package = &documents(bundles.iter().collect(), Mode::Semver)[0];
        assert_eq!(package["icon"], icon(2).to_json());
    }

    #[test]
    fn each_mode_draws_its_own_edges() {
        let bundles = [bundle("1.0.0", ""), bundle("1.1.0", "1.0.0"), bundle("1.1.1", "1.0.0")];
        let cases = [
            (Mode::Replaces, json!({"name": "1.1.1", "replaces": "1.0.0"})),
            (Mode::Semver, json!({"name": "1.1.1", "replaces": "1.1.0"})),
            (Mode::SemverSkipPatch, json!({"name": "1.1.1", "replaces": "1.0.0", "skips": ["1.1.0"]})),
        ];

        for (mode, head) in cases {
            let channel = &documents(bundles.iter().collect(), mode)[1];
            assert_eq!(channel["entries"][2], head, "{mode:?}");
        }
    }
}
