//! Releases, which are further builds of one version of an operator, and the order of bundles that follows from them.

use std::{fmt, str::FromStr};

use semver::{Prerelease, Version};

use crate::lenient_version;

const MAX_LENGTH: usize = 20;

/// A CSV's `spec.release`. It is written and ordered as the pre-release part of a version is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(Prerelease);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is no release")]
pub struct InvalidRelease(String);

impl Release {
    /// The name that a bundle of this release must have.
    pub fn bundle_name(&self, package: &str, version: &Version) -> String {
        format!("{package}-v{version}-{self}")
    }
}

impl FromStr for Release {
    type Err = InvalidRelease;

    fn from_str(text: &str) -> Result<Self, InvalidRelease> {
        match Prerelease::new(text) {
            Ok(identifiers) if (1..=MAX_LENGTH).contains(&text.len()) => Ok(Self(identifiers)),
            _ => Err(InvalidRelease(text.into())),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Orders the bundles of a package: by version, and then by release. No release is lower than any.
///
/// The release is read from the bundle's name, which must end in it. Statuses, records and the registry API have a
/// bundle's name and version, but no field for its release.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Precedence {
    pub version: Version,
    pub release: Option<Release>,
}

impl Precedence {
    pub fn of(name: &str, version: &Version) -> Self {
        let release = name.split_once(&format!("-v{version}-")).and_then(|(_, release)| release.parse().ok());

        Self { version: version.clone(), release }
    }

    /// `None` if the version cannot be read.
    pub fn parse(name: &str, version: &str) -> Option<Self> {
        Some(Self::of(name, &lenient_version(version)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_order_the_bundles_of_one_version() {
        let ascending = [
            ("p-v1.0.0-rc.1", "1.0.0-rc.1"),
            ("p-v1.0.0-rc.1-1", "1.0.0-rc.1"),
            ("p.v1.0.0", "1.0.0"),
            ("p-v1.0.0-2", "1.0.0"),
            ("p-v1.0.0-10", "1.0.0"),
            ("p-v1.0.0-10.1", "1.0.0"),
            ("p-v1.0.0-alpha", "1.0.0"),
            ("p.v1.0.1", "1.0.1"),
        ];

        for [lower, higher] in ascending.map(|(name, version)| Precedence::parse(name, version)).array_windows() {
            assert!(lower < higher, "{lower:?} {higher:?}");
        }
    }

    #[test]
    fn a_release_is_a_short_list_of_identifiers() {
        for text in ["1", "0", "alpha.1.0.0", "a-b"] {
            assert_eq!(text.parse::<Release>().unwrap().to_string(), text);
        }
        for text in ["", "!!!", "01", "1..2", "1+a", "a23456789012345678901"] {
            assert!(text.parse::<Release>().is_err(), "{text}");
        }
    }
}
