//! Packages and channels for bundles that come with none.

use std::collections::BTreeSet;

use olm_catalog::{Entry, Version, fbc};
use serde_json::Value;

/// Where the edges of the upgrade graph come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// The CSVs' own `replaces` and `skips`. Where a channel has none at all, as `Semver`.
    #[default]
    Replaces,
    /// Each version replaces the next lower.
    Semver,
    /// As `Semver`, but the newest patch of a minor version skips the others.
    SemverSkipPatch,
}

pub(crate) struct Loose {
    pub package: String,
    pub version: Version,
    pub entry: Entry,
    pub channels: Vec<String>,
    pub default_channel: String,
}

/// `members` ascend.
fn entries(members: &[&Loose], mode: Mode) -> Vec<Entry> {
    let mut entries: Vec<_> = members.iter().map(|it| it.entry.clone()).collect();
    if mode == Mode::Replaces
        && entries.iter().any(|entry| members.iter().any(|other| entry.replaces_or_skips(&other.entry.name)))
    {
        return entries;
    }
    let same_line = |a: &&Loose, b: &&Loose| {
        mode == Mode::SemverSkipPatch && (a.version.major, a.version.minor) == (b.version.major, b.version.minor)
    };
    let (mut index, mut below) = (0, String::new());
    for line in members.chunk_by(same_line) {
        for (position, entry) in entries[index..index + line.len()].iter_mut().enumerate() {
            let is_top = position + 1 == line.len();
            entry.skips = line[..if is_top { position } else { 0 }].iter().map(|it| it.entry.name.clone()).collect();
            entry.replaces = if is_top { std::mem::replace(&mut below, entry.name.clone()) } else { String::new() };
        }
        index += line.len();
    }
    entries
}

pub(crate) fn documents(mut bundles: Vec<&Loose>, mode: Mode) -> Vec<Value> {
    bundles.sort_by_key(|it| (&it.package, &it.version));
    let mut out = Vec::new();
    for own in bundles.chunk_by(|a, b| a.package == b.package) {
        let (package, channels) = (&own[0].package, own.iter().flat_map(|it| &it.channels).collect::<BTreeSet<_>>());
        let declared = own.iter().rev().map(|it| &it.default_channel).find(|it| channels.contains(it));
        out.push(fbc::package(package, declared.or(channels.first().copied()).map_or("", String::as_str)));
        for channel in channels {
            let members: Vec<_> = own.iter().copied().filter(|it| it.channels.contains(channel)).collect();
            out.push(fbc::channel(package, channel, &entries(&members, mode)));
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_mode_draws_its_own_edges() {
        let bundles = ["1.0.0", "1.1.0", "1.1.1"].map(|name| Loose {
            package: "p".into(),
            version: name.parse().unwrap(),
            entry: Entry {
                name: name.into(),
                replaces: if name == "1.0.0" { "" } else { "1.0.0" }.into(),
                ..Entry::default()
            },
            channels: vec!["c".into()],
            default_channel: String::new(),
        });
        let head = |mode| documents(bundles.iter().collect(), mode)[1]["entries"][2].clone();
        assert_eq!(head(Mode::Replaces), json!({"name": "1.1.1", "replaces": "1.0.0"}));
        assert_eq!(head(Mode::Semver), json!({"name": "1.1.1", "replaces": "1.1.0"}));
        assert_eq!(head(Mode::SemverSkipPatch), json!({"name": "1.1.1", "replaces": "1.0.0", "skips": ["1.1.0"]}));
    }
}
