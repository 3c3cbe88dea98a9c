//! Expands a semver template. Each tier gets a channel for each major version, for each minor version, or both.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result, bail};
use base64::prelude::*;
use olm_api::{Json, json};
use olm_catalog::{Entry, Precedence, Version, bundle::is_csv, fbc};
use serde_json::{Value, json};

use crate::catalog::{field, precedence_of, text_field};

/// From the least stable to the most.
const TIERS: [&str; 3] = ["candidate", "fast", "stable"];
const OTHER_FIELDS: [&str; 4] =
    ["schema", "generatemajorchannels", "generateminorchannels", "defaultchanneltypepreference"];

#[derive(Clone, Copy, PartialEq)]
enum ChannelType {
    /// Such as `stable-v1`.
    Major,
    /// Such as `stable-v1.2`.
    Minor,
}

struct Settings {
    generated: Vec<ChannelType>,
    /// The type of the default channel, if there is a tie.
    preferred: ChannelType,
}

/// A bundle of a tier.
struct Member<'a> {
    name: &'a str,
    version: Version,
}

impl Member<'_> {
    fn precedence(&self) -> Precedence {
        Precedence::of(self.name, &self.version)
    }
}

struct Channel {
    name: String,
    channel_type: ChannelType,
    lowest_version: Version,
    /// In the order of their versions.
    entries: Vec<Entry>,
}

/// A channel's claim to be the default. The fields are compared in order, and the greatest claim wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DefaultCandidate {
    stability: usize,
    lowest_version: Version,
    is_preferred_type: bool,
    name: String,
    head: Option<String>,
}

pub(super) fn check_fields(template: &Value) -> Result<()> {
    let Some(fields) = template.as_object() else {
        return Ok(());
    };
    for key in fields.keys() {
        let key = key.to_lowercase();
        if !TIERS.contains(&key.as_str()) && !OTHER_FIELDS.contains(&key.as_str()) {
            bail!("a semver template has no field {key:?}");
        }
    }
    Ok(())
}

pub(super) fn images(template: &Value) -> BTreeSet<&str> {
    TIERS.iter().flat_map(|tier| images_of_tier(template, tier)).collect()
}

fn images_of_tier<'a>(template: &'a Value, tier: &str) -> Vec<&'a str> {
    let bundles = field(field(template, tier), "bundles").list("");
    bundles.iter().map(|bundle| text_field(bundle, "image")).collect()
}

pub(super) fn expand(template: &Value, rendered: &BTreeMap<String, Value>) -> Result<Vec<Value>> {
    let package = only_package(rendered)?;
    let settings = Settings::of(template)?;

    let mut documents: Vec<Value> = rendered.values().cloned().collect();
    let mut candidates = Vec::new();

    for (stability, tier) in TIERS.into_iter().enumerate() {
        let members = members_of_tier(template, tier, rendered)?;

        for channel in channels_of_tier(tier, &members) {
            if !settings.generated.contains(&channel.channel_type) {
                continue;
            }
            documents.push(fbc::channel(package, &channel.name, &channel.entries));
            candidates.push(DefaultCandidate {
                stability,
                lowest_version: channel.lowest_version,
                is_preferred_type: channel.channel_type == settings.preferred,
                name: channel.name,
                head: channel.entries.last().map(|entry| entry.name.clone()),
            });
        }
    }

    let default_channel = candidates.into_iter().max().context("the template names no bundle")?;
    documents.push(package_document(package, &default_channel, rendered));
    Ok(documents)
}

impl Settings {
    fn of(template: &Value) -> Result<Self> {
        let has_major = field(template, "generateMajorChannels") == true;
        let has_minor = field(template, "generateMinorChannels") == true || !has_major;

        let preferred = match text_field(template, "defaultChannelTypePreference") {
            "" | "minor" if has_minor => ChannelType::Minor,
            "" | "major" if has_major => ChannelType::Major,
            other => bail!("defaultChannelTypePreference {other:?} is not a type of channel that is generated"),
        };

        let mut generated = Vec::new();
        if has_major {
            generated.push(ChannelType::Major);
        }
        if has_minor {
            generated.push(ChannelType::Minor);
        }
        Ok(Self { generated, preferred })
    }
}

fn only_package(rendered: &BTreeMap<String, Value>) -> Result<&str> {
    let packages: BTreeSet<&str> = rendered.values().map(|bundle| bundle.text("/package")).collect();
    match packages.first() {
        Some(package) if packages.len() == 1 => Ok(package),
        _ => bail!("the template must name bundles of one package, not of {packages:?}"),
    }
}

/// In the order of their versions.
fn members_of_tier<'a>(template: &Value, tier: &str, rendered: &'a BTreeMap<String, Value>) -> Result<Vec<Member<'a>>> {
    let mut members = Vec::new();
    for image in images_of_tier(template, tier) {
        let bundle = rendered.get(image).context("a bundle was not rendered")?;
        let precedence = precedence_of(bundle).with_context(|| format!("{image} has no semantic version"))?;
        members.push(Member { name: bundle.text("/name"), version: precedence.version });
    }
    members.sort_by_cached_key(Member::precedence);

    for (lower, higher) in members.iter().zip(members.iter().skip(1)) {
        let is_same_release = lower.precedence().release == higher.precedence().release;
        if is_same_release && lower.version.cmp_precedence(&higher.version).is_eq() {
            bail!("{} and {} have the same version in tier {tier}; remove one", lower.name, higher.name);
        }
    }
    Ok(members)
}

/// The channels of both types. No edge crosses from one major version to another.
fn channels_of_tier(tier: &str, members: &[Member]) -> Vec<Channel> {
    let mut channels = Vec::new();

    for of_major in members.chunk_by(|left, right| left.version.major == right.version.major) {
        let mut entries: Vec<Entry> = Vec::new();

        for of_minor in of_major.chunk_by(|left, right| left.version.minor == right.version.minor) {
            let lowest = &of_minor[0].version;
            let minor_entries = entries_of_minor(of_minor, &entries);
            entries.extend(minor_entries.clone());

            channels.push(Channel {
                name: format!("{tier}-v{}.{}", lowest.major, lowest.minor),
                channel_type: ChannelType::Minor,
                lowest_version: lowest.clone(),
                entries: minor_entries,
            });
        }

        let lowest = &of_major[0].version;
        channels.push(Channel {
            name: format!("{tier}-v{}", lowest.major),
            channel_type: ChannelType::Major,
            lowest_version: lowest.clone(),
            entries,
        });
    }
    channels
}

/// The newest patch replaces that of the minor version before, and skips every other lower version of its major.
fn entries_of_minor(members: &[Member], of_lower_minors: &[Entry]) -> Vec<Entry> {
    let mut entries: Vec<Entry> =
        members.iter().map(|member| Entry { name: member.name.into(), ..Entry::default() }).collect();

    if let Some((newest, older)) = entries.split_last_mut() {
        if let Some(previous) = of_lower_minors.last() {
            newest.replaces = previous.name.clone();
        }
        for lower in of_lower_minors.iter().chain(older.iter()) {
            if lower.name != newest.replaces {
                newest.skips.push(lower.name.clone());
            }
        }
        newest.skips.sort();
    }
    entries
}

/// The package takes its description and icon from the head of its default channel.
fn package_document(package: &str, default_channel: &DefaultCandidate, rendered: &BTreeMap<String, Value>) -> Value {
    let mut document = fbc::package(package, &default_channel.name);

    let head = rendered.values().find(|bundle| bundle["name"].as_str() == default_channel.head.as_deref());
    if let Some(csv) = head.and_then(csv_of) {
        let spec = &csv["spec"];
        json::merge(&mut document, &json!({"description": spec["description"], "icon": spec["icon"][0]}));
    }
    document
}

fn csv_of(bundle: &Value) -> Option<Value> {
    let decode = |stated: &Value| {
        let bytes = BASE64_STANDARD.decode(stated["value"]["data"].as_str()?).ok()?;
        serde_json::from_slice(&bytes).ok()
    };
    bundle.list("/properties").iter().filter_map(decode).find(is_csv)
}

#[cfg(test)]
mod tests {
    use olm_catalog::property;

    use super::*;

    const VERSIONS: [&str; 5] = ["1.0.0", "1.0.1", "1.1.0", "1.1.1", "2.0.0"];

    /// Expands a template with these settings, in whose stable tier each bundle is named as its version.
    fn expand_with(mut template: Value) -> Result<Vec<Value>> {
        template["stable"] = json!({"bundles": VERSIONS.map(|version| json!({"image": version}))});

        let mut rendered = BTreeMap::new();
        for version in VERSIONS {
            let properties = json!([{"type": property::PACKAGE, "value": {"version": version}}]);
            rendered.insert(version.into(), json!({"package": "p", "name": version, "properties": properties}));
        }
        expand(&template, &rendered)
    }

    #[test]
    fn the_newest_patch_of_each_minor_version_has_the_edges() {
        let documents = expand_with(json!({"generateMajorChannels": true})).unwrap();
        let entries_of = |name: &str| &documents.iter().find(|document| document["name"] == name).unwrap()["entries"];

        let first_major = json!([
            {"name": "1.0.0"},
            {"name": "1.0.1", "skips": ["1.0.0"]},
            {"name": "1.1.0"},
            {"name": "1.1.1", "replaces": "1.0.1", "skips": ["1.0.0", "1.1.0"]},
        ]);
        assert_eq!(*entries_of("stable-v1"), first_major);
        assert_eq!(*entries_of("stable-v2"), json!([{"name": "2.0.0"}]));
    }

    #[test]
    fn the_default_channel_is_the_newest_of_the_preferred_type() {
        let cases = [
            (json!({}), Some("stable-v2.0")),
            (json!({"generateMajorChannels": true}), Some("stable-v2")),
            (json!({"generateMajorChannels": true, "generateMinorChannels": true}), Some("stable-v2.0")),
            (json!({"defaultChannelTypePreference": "major"}), None),
        ];
        for (settings, expected) in cases {
            let package = expand_with(settings.clone()).ok().and_then(|mut documents| documents.pop());
            assert_eq!(package.as_ref().map(|package| package.text("/defaultChannel")), expected, "{settings}");
        }
    }
}
