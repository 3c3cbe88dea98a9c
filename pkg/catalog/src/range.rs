//! Version ranges in two dialects: blang's, which catalogs use, and Masterminds', which OLM v1 uses.
//!
//! Each keeps its library's quirks, because published catalogs depend on them.

use std::{cmp::Ordering, fmt};

use semver::Version;

const MAX_LENGTH: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Test {
    /// The version compares with this one in one of these ways.
    Compare(&'static [Ordering], Version),
    Outside(Version, Version),
}

const EQ: &[Ordering] = &[Ordering::Equal];
const NE: &[Ordering] = &[Ordering::Less, Ordering::Greater];
const LT: &[Ordering] = &[Ordering::Less];
const LE: &[Ordering] = &[Ordering::Less, Ordering::Equal];
const GT: &[Ordering] = &[Ordering::Greater];
const GE: &[Ordering] = &[Ordering::Greater, Ordering::Equal];

#[derive(Clone, Debug, PartialEq, Eq)]
struct Alternative {
    tests: Vec<Test>,
    takes_prereleases: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    text: String,
    alternatives: Vec<Alternative>,
}

pub struct Bounds<'a> {
    pub lowest: Option<&'a Version>,
    pub highest: Option<&'a Version>,
}

impl Range {
    pub fn contains(&self, version: &Version) -> bool {
        let passes = |test: &Test| match test {
            Test::Compare(ways, other) => ways.contains(&version.cmp_precedence(other)),
            Test::Outside(low, high) => version.cmp_precedence(low).is_lt() || version.cmp_precedence(high).is_ge(),
        };
        self.alternatives
            .iter()
            .any(|it| (it.takes_prereleases || version.pre.is_empty()) && it.tests.iter().all(passes))
    }

    /// How many comparisons [`Self::contains`] may make.
    pub fn terms(&self) -> usize {
        self.alternatives.iter().map(|alternative| alternative.tests.len()).sum()
    }

    /// For each alternative, bounds outside of which it holds no version. A bound itself may or may not be in range.
    pub fn bounds(&self) -> impl Iterator<Item = Bounds<'_>> {
        self.alternatives.iter().map(|alternative| {
            let excluding = |way: Ordering| {
                alternative.tests.iter().filter_map(move |test| match test {
                    Test::Compare(ways, bound) if !ways.contains(&way) => Some(bound),
                    _ => None,
                })
            };
            Bounds { lowest: excluding(Ordering::Less).max(), highest: excluding(Ordering::Greater).min() }
        })
    }

    /// Whether one of its bounds is past a version.
    pub fn reaches_above(&self, version: &Version) -> bool {
        let mut tests = self.alternatives.iter().flat_map(|it| &it.tests);
        tests.any(|test| matches!(test, Test::Compare(ways, bound) if **ways != *LT && bound > version))
    }

    fn new(text: &str, parse: fn(&str) -> Option<Vec<Alternative>>, example: &str) -> Result<Self, String> {
        let alternatives = (text.len() <= MAX_LENGTH).then(|| parse(text)).flatten();
        let invalid = || format!("\"{text:.200}\" is not a version range; write it like {example:?}");
        Ok(Self { alternatives: alternatives.ok_or_else(invalid)?, text: text.into() })
    }

    /// The dialect of `skipRange` and `versionRange`.
    pub fn blang(text: &str) -> Result<Self, String> {
        Self::new(text, blang, ">=1.0.0 <2.0.0")
    }

    pub fn masterminds(text: &str) -> Result<Self, String> {
        Self::new(text, |text| text.split("||").map(masterminds_group).collect(), "~1.4")
    }

    /// The `version` field of a Subscription or a ClusterExtension. A blank one is no pin.
    pub fn pin(text: &str) -> Result<Option<Self>, String> {
        if text.trim().is_empty() {
            return Ok(None);
        }
        Self::masterminds(text).map(Some)
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Splits at spaces, except after one of `operators`.
fn terms(text: &str, operators: &[char]) -> Vec<String> {
    let mut terms: Vec<String> = Vec::new();
    for word in text.split(' ').filter(|word| !word.is_empty()) {
        match terms.last_mut().filter(|last| last.ends_with(operators)) {
            Some(last) => last.push_str(word),
            None => terms.push(word.into()),
        }
    }
    terms
}

fn blang(text: &str) -> Option<Vec<Alternative>> {
    let terms: Vec<_> = terms(text, &['>', '<', '=']).into_iter().filter(|term| term.len() > 1).collect();
    let alternative = |terms: &[String]| {
        let tests: Vec<_> = terms.iter().map(|term| blang_term(term)).collect::<Option<_>>()?;
        (!tests.is_empty()).then(|| Alternative { tests: tests.concat(), takes_prereleases: true })
    };
    terms.split(|term| term == "||").map(alternative).collect()
}

fn blang_term(term: &str) -> Option<Vec<Test>> {
    let (operator, version) = term.split_at(term.find(|c: char| c.is_ascii_digit())?);
    let ways = match operator {
        "" | "=" | "==" => Some(EQ),
        "!" | "!=" => Some(NE),
        "<" => Some(LT),
        "<=" => Some(LE),
        ">" => Some(GT),
        ">=" => Some(GE),
        _ => None,
    };
    if !term.contains('x') {
        return Some(vec![Test::Compare(ways?, version.parse().ok()?)]);
    }
    let flat = version.replacen(".x.x", ".x", 1).replacen(".x", ".0", 1);
    let low: Version = if flat.split('.').count() == 2 { format!("{flat}.0") } else { flat }.parse().ok()?;
    let high = || match version.strip_suffix(".x")?.split('.').count() {
        1 => Some(Version::new(low.major.checked_add(1)?, 0, 0)),
        2 => Some(Version::new(low.major, low.minor.checked_add(1)?, 0)),
        _ => None,
    };
    let from = |ways| Test::Compare(ways, low.clone());
    Some(match ways {
        Some(GE) => vec![from(GE)],
        Some(LT) => vec![from(LT)],
        Some(GT) => vec![Test::Compare(GE, high()?)],
        Some(LE) => vec![Test::Compare(LT, high()?)],
        Some(EQ) => vec![from(GE), Test::Compare(LT, high()?)],
        Some(_) => vec![from(LT), Test::Compare(GE, high()?)],
        None => vec![from(EQ)],
    })
}

fn masterminds_group(text: &str) -> Option<Alternative> {
    let mut terms = terms(&text.replace([',', '\t'], " "), &['>', '<', '=', '~', '^']);
    while let Some(dash) = terms.iter().position(|term| term == "-") {
        terms.get_mut(dash.checked_sub(1)?)?.insert_str(0, ">=");
        terms.get_mut(dash + 1)?.insert_str(0, "<=");
        terms.remove(dash);
    }
    let parsed: Vec<_> = terms.iter().map(|term| masterminds_term(term)).collect::<Option<_>>()?;
    let takes_prereleases = parsed.iter().any(|(_, prerelease)| *prerelease);
    (!parsed.is_empty())
        .then(|| Alternative { tests: parsed.into_iter().flat_map(|(tests, _)| tests).collect(), takes_prereleases })
}

/// The tests of one term, and whether it names a pre-release.
fn masterminds_term(term: &str) -> Option<(Vec<Test>, bool)> {
    let (operator, version) = term.split_at(term.find(|c| !"<>=!~^".contains(c))?);
    let version = version.strip_prefix('v').unwrap_or(version);
    let (core, rest) = version.split_at(version.find(['-', '+']).unwrap_or(version.len()));
    let part =
        |part: &str| if matches!(part, "x" | "X" | "*") { Some(None) } else { part.parse::<u64>().ok().map(Some) };
    let parts = core.split('.').map(part).collect::<Option<Vec<_>>>().filter(|parts| parts.len() <= 3)?;
    let given: Vec<u64> = parts.into_iter().map_while(|part| part).collect();
    let at = |index: usize| given.get(index).copied().unwrap_or(0);
    let low: Version = format!("{}.{}.{}{rest}", at(0), at(1), at(2)).parse().ok()?;
    // The lowest version past those that share the first `fixed` parts.
    let past = |fixed: usize| {
        let (major, minor, patch) = match fixed {
            0 => (u64::MAX, 0, 0),
            1 => (at(0).checked_add(1)?, 0, 0),
            2 => (at(0), at(1).checked_add(1)?, 0),
            _ => (at(0), at(1), at(2).checked_add(1)?),
        };
        Some(Version { pre: "0".parse().ok()?, ..Version::new(major, minor, patch) })
    };
    let (from, exact) = (|ways| Test::Compare(ways, low.clone()), given.len() == 3);
    let span = |fixed| Some(vec![from(GE), Test::Compare(LT, past(fixed)?)]);
    let tests = match operator {
        "" | "=" if exact => vec![from(EQ)],
        "" | "=" => span(given.len())?,
        "!=" if exact => vec![from(NE)],
        "!=" => vec![Test::Outside(low.clone(), past(given.len())?)],
        ">" if exact || given.is_empty() => vec![from(GT)],
        ">" => vec![Test::Compare(GE, past(given.len())?)],
        "<=" | "=<" if exact => vec![from(LE)],
        "<=" | "=<" => vec![Test::Compare(LT, past(given.len())?)],
        "<" => vec![from(LT)],
        ">=" | "=>" => vec![from(GE)],
        "~" | "~>" => span(if given == [0, 0, 0] { 0 } else { given.len().min(2) })?,
        "^" => span(given.iter().position(|part| *part != 0).map_or(given.len(), |first| first + 1))?,
        _ => return None,
    };
    Some((tests, !low.pre.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    #[test]
    fn each_dialect_keeps_its_quirks() {
        // Range; version; then blang's and Masterminds' answers: yes, no or error.
        let table = "1.2.3;1.2.4;nn 1.2.3+a;1.2.3+b;yy >=1.0.0_<1.2.3+5;1.2.3+1;nn >=1.0.0_<2.0.0;1.5.0-rc.1;yn \
            >=1.0.0_<2.0.0;2.0.0-rc.1;yn >=1.0.0-0_<2.0.0;2.0.0-rc.1;yy >=_1.0.0_<_2.0.0;1.5.0;yy >=1.0.0,_<2.0.0;1.5.0;ey \
            >=1.0.0<2.0.0;1.5.0;ee <1.0.0_||_>2.0.0;3.0.0;yy <1.0.0||>2.0.0;3.0.0;ey >=v1.2.0;1.2.0;ey 1.2;1.2.9;ey \
            >1.2;1.2.9;en 1.x;1.9.0;yy 1.x.x;1.9.0;ny <=1.2.x;1.2.9;yy >1.2.x;1.2.9;nn !=1.2.x;2.0.0;ny 1.2.*;1.2.3;ey \
            *;1.0.0;ey !1.2.3;1.2.4;ye !_1.2.3;1.2.3;ye ==1.2.3;1.2.3;ye ~1.2.3;1.2.9;ey ~1.2.x;1.2.9;ny ^0.2.3;0.3.0;en \
            1.0.0_-_2.0.0;1.5.0;ny >1.0.0-fix;1.0.0;ey >=1.0.0-fix;1.0.0;yy ;1.0.0;ee";
        for row in table.split(' ') {
            let [range, version, expected] = row.split(';').collect::<Vec<_>>()[..] else { panic!("{row}") };
            let (range, version) = (range.replace('_', " "), version.parse().unwrap());
            let answer =
                |parsed: Result<Range, _>| parsed.map_or('e', |range| if range.contains(&version) { 'y' } else { 'n' });
            assert_eq!(
                String::from_iter([Range::blang(&range), Range::masterminds(&range)].map(answer)),
                expected,
                "{row}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn what_parses_keeps_its_text(text in "([<>=!~^ ,|v.x*é+-]|[01]|1\\.2\\.3|18446744073709551615){0,12}") {
            for range in [Range::blang(&text), Range::masterminds(&text)].into_iter().flatten() {
                range.contains(&Version::new(1, 2, 3));
                prop_assert_eq!(range.to_string(), text.clone());
            }
        }

        #[test]
        fn both_agree_with_arithmetic_on_plain_bounds(low in [0u64..3, 0..3, 0..3], high in [0u64..3, 0..3, 0..3], at in [0u64..3, 0..3, 0..3]) {
            let version = |[a, b, c]: [u64; 3]| Version::new(a, b, c);
            let text = format!(">={} <{}", version(low), version(high));
            for range in [Range::blang(&text), Range::masterminds(&text)] {
                prop_assert_eq!(range.unwrap().contains(&version(at)), low <= at && at < high);
            }
        }
    }
}
