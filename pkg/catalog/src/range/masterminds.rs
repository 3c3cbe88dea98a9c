//! The ranges of `github.com/Masterminds/semver`, such as `~1.4`, `>=1.2, <2` or `1.0.0 - 2.0.0`.
//!
//! A version may leave out its last parts. A pre-release is in range only if its alternative names a pre-release.

use semver::{Prerelease, Version};

use super::{
    Alternative,
    Operator::{Above, AtLeast, AtMost, Below, Equal, NotEqual},
    Test::{self, Compare},
    split_terms,
};
use crate::version;

pub(super) fn parse(text: &str) -> Option<Vec<Alternative>> {
    text.split("||").map(parse_alternative).collect()
}

fn parse_alternative(text: &str) -> Option<Alternative> {
    let spaced = text.replace([',', '\t'], " ");
    let terms = expand_hyphens(split_terms(&spaced, &['>', '<', '=', '~', '^']))?;
    if terms.is_empty() {
        return None;
    }

    let mut alternative = Alternative { tests: Vec::new(), takes_prereleases: false };
    for term in &terms {
        let version_start = term.find(|character| !"<>=!~^".contains(character))?;
        let (operator, version) = term.split_at(version_start);
        let version = PartialVersion::parse(version)?;

        alternative.takes_prereleases |= !version.lowest.pre.is_empty();
        alternative.tests.extend(version.tests(operator)?);
    }
    Some(alternative)
}

/// Rewrites `1.0.0 - 2.0.0` as `>=1.0.0 <=2.0.0`.
fn expand_hyphens(mut terms: Vec<String>) -> Option<Vec<String>> {
    while let Some(hyphen) = terms.iter().position(|term| term == "-") {
        terms.get_mut(hyphen.checked_sub(1)?)?.insert_str(0, ">=");
        terms.get_mut(hyphen + 1)?.insert_str(0, "<=");
        terms.remove(hyphen);
    }
    Some(terms)
}

/// A version whose last parts may be missing or wildcards, such as `1.2` or `1.x`.
struct PartialVersion {
    /// The numbers before the first wildcard.
    given: Vec<u64>,
    /// The lowest version that it covers.
    lowest: Version,
}

impl PartialVersion {
    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (core, suffix) = version::split_suffix(text);
        if core.split('.').count() > 3 {
            return None;
        }

        let mut given = Vec::new();
        let mut is_past_wildcard = false;
        for part in core.split('.') {
            if matches!(part, "x" | "X" | "*") {
                is_past_wildcard = true;
                continue;
            }

            let number = part.parse().ok()?;
            if !is_past_wildcard {
                given.push(number);
            }
        }

        let lowest = version::padded(&given, suffix)?;
        Some(Self { given, lowest })
    }

    /// What a term asks of a version, if `operator` comes before this one.
    fn tests(&self, operator: &str) -> Option<Vec<Test>> {
        let parts = self.given.len();
        let is_complete = parts == 3;
        let lowest = self.lowest.clone();

        let tests = match operator {
            "" | "=" if is_complete => vec![Compare(Equal, lowest)],
            "" | "=" => self.keeping(parts)?,
            "!=" if is_complete => vec![Compare(NotEqual, lowest)],
            "!=" => vec![Test::Outside { start: lowest, end: self.end(parts)? }],
            ">" if is_complete || parts == 0 => vec![Compare(Above, lowest)],
            ">" => vec![Compare(AtLeast, self.end(parts)?)],
            "<=" | "=<" if is_complete => vec![Compare(AtMost, lowest)],
            "<=" | "=<" => vec![Compare(Below, self.end(parts)?)],
            "<" => vec![Compare(Below, lowest)],
            ">=" | "=>" => vec![Compare(AtLeast, lowest)],
            "~" | "~>" => self.keeping(self.parts_fixed_by_tilde())?,
            "^" => self.keeping(self.parts_fixed_by_caret())?,
            _ => return None,
        };
        Some(tests)
    }

    /// `~` lets the patch change. The library takes `~0.0.0` for any version.
    fn parts_fixed_by_tilde(&self) -> usize {
        if self.given == [0, 0, 0] { 0 } else { self.given.len().min(2) }
    }

    /// `^` lets everything change that follows the first number other than zero.
    fn parts_fixed_by_caret(&self) -> usize {
        match self.given.iter().position(|number| *number != 0) {
            Some(first_nonzero) => first_nonzero + 1,
            None => self.given.len(),
        }
    }

    /// Tests for the versions from this one on that share its first `fixed_parts`.
    fn keeping(&self, fixed_parts: usize) -> Option<Vec<Test>> {
        Some(vec![Compare(AtLeast, self.lowest.clone()), Compare(Below, self.end(fixed_parts)?)])
    }

    /// The lowest version past those that share the first `fixed_parts` with this one.
    fn end(&self, fixed_parts: usize) -> Option<Version> {
        let Version { major, minor, patch, .. } = self.lowest;
        let release = match fixed_parts {
            0 => Version::new(u64::MAX, 0, 0),
            1 => Version::new(major.checked_add(1)?, 0, 0),
            2 => Version::new(major, minor.checked_add(1)?, 0),
            _ => Version::new(major, minor, patch.checked_add(1)?),
        };

        // A release's pre-releases come before it, and `0` is the first of them.
        Some(Version { pre: Prerelease::new("0").ok()?, ..release })
    }
}
