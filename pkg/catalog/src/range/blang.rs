//! The ranges of `github.com/blang/semver`, such as `>=1.0.0 <2.0.0 || 3.x`.
//!
//! Versions are written in full, terms are parted by spaces, and a pre-release is a version like any other.

use semver::Version;

use super::{
    Alternative, Operator,
    Operator::{Above, AtLeast, AtMost, Below, Equal, NotEqual},
    Test::{self, Compare},
    split_terms,
};

pub(super) fn parse(text: &str) -> Option<Vec<Alternative>> {
    let mut terms = split_terms(text, &['>', '<', '=']);
    // The library drops terms of one character, so `! 1.2.3` means `1.2.3`.
    terms.retain(|term| term.len() > 1);

    terms.split(|term| term == "||").map(parse_alternative).collect()
}

fn parse_alternative(terms: &[String]) -> Option<Alternative> {
    if terms.is_empty() {
        return None;
    }

    let mut tests = Vec::with_capacity(terms.len());
    for term in terms {
        tests.extend(parse_term(term)?);
    }
    Some(Alternative { tests, takes_prereleases: true })
}

fn parse_term(term: &str) -> Option<Vec<Test>> {
    let first_digit = term.find(|character: char| character.is_ascii_digit())?;
    let (operator, version) = term.split_at(first_digit);
    let operator = parse_operator(operator);

    // The library takes any `x` for a wildcard, even the one in `1.0.0-fix`.
    if term.contains('x') {
        return expand_wildcard(operator, version);
    }
    Some(vec![Compare(operator?, version.parse().ok()?)])
}

fn parse_operator(text: &str) -> Option<Operator> {
    match text {
        "" | "=" | "==" => Some(Equal),
        "!" | "!=" => Some(NotEqual),
        "<" => Some(Below),
        "<=" => Some(AtMost),
        ">" => Some(Above),
        ">=" => Some(AtLeast),
        _ => None,
    }
}

fn expand_wildcard(operator: Option<Operator>, wildcard: &str) -> Option<Vec<Test>> {
    let start = wildcard_start(wildcard)?;
    let end = wildcard_end(wildcard, &start);

    let tests = match operator {
        Some(AtLeast) => vec![Compare(AtLeast, start)],
        Some(Below) => vec![Compare(Below, start)],
        Some(Above) => vec![Compare(AtLeast, end?)],
        Some(AtMost) => vec![Compare(Below, end?)],
        Some(Equal) => vec![Compare(AtLeast, start), Compare(Below, end?)],
        // The library asks for both sides at once, so no version passes.
        Some(NotEqual) => vec![Compare(Below, start), Compare(AtLeast, end?)],
        // The library ignores an operator that it does not know, so `~1.2.x` means `1.2.0`.
        None => vec![Compare(Equal, start)],
    };
    Some(tests)
}

/// The lowest version that a wildcard covers: 1.2.0 for `1.2.x`.
fn wildcard_start(wildcard: &str) -> Option<Version> {
    let mut version = wildcard.replacen(".x.x", ".x", 1).replacen(".x", ".0", 1);

    if version.split('.').count() == 2 {
        version.push_str(".0");
    }
    version.parse().ok()
}

/// The version at which a wildcard ends: 1.3.0 for `1.2.x`. The library takes `1.x.x` for `1.0.x` here.
fn wildcard_end(wildcard: &str, start: &Version) -> Option<Version> {
    let fixed_parts = wildcard.strip_suffix(".x")?.split('.').count();

    match fixed_parts {
        1 => Some(Version::new(start.major.checked_add(1)?, 0, 0)),
        2 => Some(Version::new(start.major, start.minor.checked_add(1)?, 0)),
        _ => None,
    }
}
