//! The versions of a chart that a repository has, and which of them a pin asks for.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use semver::Version;
use serde::{Deserialize, Serialize};

use super::bundle_name;
use crate::{Bundle, Catalog, Channel, Entry, Format, Package, Property, Range, builder, spill::Spill};

/// How many versions an error names.
const NAMED_VERSIONS: usize = 5;

/// One version of a chart in a repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Published {
    pub version: Version,
    /// `oci://HOST/PATH:TAG`, or the URL of the archive.
    pub location: String,
    /// The archive's digest as `sha256:HEX`, if the repository states it.
    pub digest: Option<String>,
    pub deprecated: bool,
}

impl Published {
    /// Whether Helm would take this version for a pin. A prerelease must be asked for, and so must one of several
    /// builds of a version if the pin names a build.
    pub fn meets(&self, pin: Option<&str>) -> bool {
        let Some(pin) = pin.filter(|pin| !pin.trim().is_empty()) else {
            return self.version.pre.is_empty();
        };

        match exact_version(pin) {
            Some(exact) if !exact.build.is_empty() => exact == self.version,
            _ => Range::masterminds(pin).is_ok_and(|range| range.contains(&self.version)),
        }
    }
}

/// The one version that a pin such as `1.2.3` or `=v1.2.3` names. `None` for a range, which `1.2` is too.
pub fn exact_version(pin: &str) -> Option<Version> {
    let version = pin.trim().trim_start_matches('=').trim_start();

    version.strip_prefix('v').unwrap_or(version).parse().ok()
}

/// Of two entries for one version, the first is kept.
pub fn newest_first(mut versions: Vec<Published>) -> Vec<Published> {
    versions.sort_by(|first, second| second.version.cmp(&first.version));
    versions.dedup_by(|later, earlier| later.version == earlier.version);
    versions.shrink_to_fit();
    versions
}

/// The newest version that meets a pin. `versions` has the newest first.
pub fn choose<'a>(versions: &'a [Published], pin: Option<&str>) -> Result<&'a Published, String> {
    let range = Range::pin(pin.unwrap_or_default())?;
    if let Some(chosen) = versions.iter().find(|published| published.meets(pin)) {
        return Ok(chosen);
    }

    let newest: Vec<_> = versions.iter().take(NAMED_VERSIONS).map(|published| published.version.to_string()).collect();
    let newest = newest.join(", ");
    Err(match range {
        Some(range) => format!("no version matches \"{range}\"; the newest are {newest}"),
        None => format!("it has only prereleases, which must be asked for by version; the newest are {newest}"),
    })
}

/// Some versions of one chart as a catalog of one package, which has no edges and no documents.
pub fn catalog(chart: &str, versions: &[Published], deprecation: Option<String>) -> Catalog {
    let mut bundles: Vec<_> = versions.iter().map(|published| Arc::new(bundle(chart, published))).collect();
    bundles.sort_by(|first, second| first.name.cmp(&second.name));

    let entries = bundles.iter().map(|bundle| Entry::without_edges(&bundle.name)).collect();
    let channels = vec![Channel { entries, ..Channel::default() }];
    let package = Package { name: chart.into(), channels, bundles, deprecation, ..Package::default() };

    Catalog {
        serial: builder::next_serial(),
        packages: BTreeMap::from([(chart.into(), package)]),
        problems: Vec::new(),
        format: Format::Converted,
        spill: Spill::default(),
        stored: Vec::new(),
        providers: OnceLock::new(),
        mentions: OnceLock::new(),
    }
}

fn bundle(chart: &str, published: &Published) -> Bundle {
    // The location is shown in statuses, and the query of a signed URL is a secret.
    let image = published.location.split('?').next().unwrap_or_default();

    Bundle {
        name: bundle_name(chart, &published.version),
        package: chart.into(),
        version: published.version.clone(),
        image: image.into(),
        properties: vec![Property::package(chart, &published.version.to_string()), Property::chart()],
        inline: false,
        deprecation: None,
        document: Default::default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn published(versions: &[&str]) -> Vec<Published> {
        let one = |version: &&str| Published {
            version: version.parse().unwrap(),
            location: String::new(),
            digest: None,
            deprecated: false,
        };
        newest_first(versions.iter().map(one).collect())
    }

    #[test]
    fn a_pin_is_met_as_helm_meets_it() {
        let versions = published(&["1.9.0", "1.10.0+a", "1.10.0+b", "2.0.0-rc.1", "1.2.3"]);
        let cases = [
            (None, "1.10.0+b"),
            (Some(" "), "1.10.0+b"),
            (Some("v1.9.0"), "1.9.0"),
            (Some("1.2"), "1.2.3"),
            (Some(">=1.0.0"), "1.10.0+b"),
            (Some(">=1.0.0-0"), "2.0.0-rc.1"),
            (Some("1.10.0+a"), "1.10.0+a"),
        ];

        for (pin, expected) in cases {
            assert_eq!(choose(&versions, pin).unwrap().version.to_string(), expected, "{pin:?}");
        }
    }

    #[test]
    fn a_pin_that_nothing_meets_is_told_what_there_is() {
        let versions = published(&["1.0.0-a", "1.0.0-b"]);

        assert_eq!(
            choose(&versions, Some("2")).unwrap_err(),
            r#"no version matches "2"; the newest are 1.0.0-b, 1.0.0-a"#
        );
        assert!(choose(&versions, None).unwrap_err().starts_with("it has only prereleases"));
        assert!(choose(&versions, Some("new")).unwrap_err().contains("is not a version range"));
    }

    #[test]
    fn only_a_whole_version_is_exact() {
        for pin in ["1.2.3", "v1.2.3", "= 1.2.3"] {
            assert_eq!(exact_version(pin), Some(Version::new(1, 2, 3)), "{pin}");
        }
        for pin in ["1.2", "~1.2.3", "1.2.x", "=>1.2.3", "1.2.3 || 2.0.0"] {
            assert_eq!(exact_version(pin), None, "{pin}");
        }
    }
}
