//! Version ranges in two dialects: blang's, which catalogs use, and Masterminds', which OLM v1 uses.
//!
//! Each is named after the Go library that defines it, and keeps that library's quirks, because published catalogs
//! depend on them. Both are parsed into the same form: alternatives, each a list of tests that a version must pass.

mod blang;
mod masterminds;
#[cfg(test)]
mod tests;

use std::{cmp::Ordering, fmt};

use semver::Version;

const MAX_LENGTH: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    text: String,
    alternatives: Vec<Alternative>,
}

/// What stands between two `||`.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Alternative {
    tests: Vec<Test>,
    takes_prereleases: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Test {
    Compare(Operator, Version),
    /// The version is below `start`, or at least `end`.
    Outside {
        start: Version,
        end: Version,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Equal,
    NotEqual,
    Below,
    AtMost,
    Above,
    AtLeast,
}

/// No version outside these is in range. A bound itself may or may not be.
pub struct Bounds<'a> {
    pub lowest: Option<&'a Version>,
    pub highest: Option<&'a Version>,
}

impl Range {
    /// Reads the dialect of `skipRange` and `versionRange`.
    pub fn blang(text: &str) -> Result<Self, String> {
        Self::parse(text, blang::parse, ">=1.0.0 <2.0.0")
    }

    /// Reads the dialect in which users pin a version.
    pub fn masterminds(text: &str) -> Result<Self, String> {
        Self::parse(text, masterminds::parse, "~1.4")
    }

    /// Reads the `version` field of a Subscription or a ClusterExtension. A blank one is no pin.
    pub fn pin(text: &str) -> Result<Option<Self>, String> {
        if text.trim().is_empty() {
            return Ok(None);
        }
        Self::masterminds(text).map(Some)
    }

    fn parse(text: &str, dialect: fn(&str) -> Option<Vec<Alternative>>, example: &str) -> Result<Self, String> {
        if text.len() <= MAX_LENGTH
            && let Some(alternatives) = dialect(text)
        {
            return Ok(Self { text: text.into(), alternatives });
        }
        Err(format!("\"{text:.200}\" is not a version range; write it like {example:?}"))
    }

    pub fn contains(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|alternative| alternative.contains(version))
    }

    /// How many comparisons [`Self::contains`] may make.
    pub fn comparisons(&self) -> usize {
        self.alternatives.iter().map(|alternative| alternative.tests.len()).sum()
    }

    /// The bounds of each alternative.
    pub fn bounds(&self) -> impl Iterator<Item = Bounds<'_>> {
        self.alternatives.iter().map(|alternative| Bounds {
            lowest: alternative.bounds_against(Ordering::Less).max(),
            highest: alternative.bounds_against(Ordering::Greater).min(),
        })
    }

    /// Whether the range names a version above this one, other than after `<`.
    pub fn reaches_above(&self, version: &Version) -> bool {
        let mut tests = self.alternatives.iter().flat_map(|alternative| &alternative.tests);

        tests.any(|test| match test {
            Test::Compare(Operator::Below, _) | Test::Outside { .. } => false,
            Test::Compare(_, bound) => bound > version,
        })
    }
}

impl fmt::Display for Range {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl Alternative {
    fn contains(&self, version: &Version) -> bool {
        if !version.pre.is_empty() && !self.takes_prereleases {
            return false;
        }
        self.tests.iter().all(|test| test.passes(version))
    }

    /// The versions that rule out everything on one `side` of them.
    fn bounds_against(&self, side: Ordering) -> impl Iterator<Item = &Version> {
        self.tests.iter().filter_map(move |test| match test {
            Test::Compare(operator, bound) if !operator.accepts(side) => Some(bound),
            _ => None,
        })
    }
}

impl Test {
    fn passes(&self, version: &Version) -> bool {
        match self {
            Self::Compare(operator, bound) => operator.accepts(version.cmp_precedence(bound)),
            Self::Outside { start, end } => {
                version.cmp_precedence(start).is_lt() || version.cmp_precedence(end).is_ge()
            }
        }
    }
}

impl Operator {
    /// Whether a version passes that compares with the bound in this way.
    fn accepts(self, ordering: Ordering) -> bool {
        match self {
            Self::Equal => ordering.is_eq(),
            Self::NotEqual => ordering.is_ne(),
            Self::Below => ordering.is_lt(),
            Self::AtMost => ordering.is_le(),
            Self::Above => ordering.is_gt(),
            Self::AtLeast => ordering.is_ge(),
        }
    }
}

/// Splits a range into terms such as `>=1.0.0`. Spaces part them, except after one of `operator_characters`.
fn split_terms(text: &str, operator_characters: &[char]) -> Vec<String> {
    let mut terms: Vec<String> = Vec::new();

    for word in text.split(' ').filter(|word| !word.is_empty()) {
        match terms.last_mut() {
            Some(unfinished) if unfinished.ends_with(operator_characters) => unfinished.push_str(word),
            _ => terms.push(word.into()),
        }
    }
    terms
}
