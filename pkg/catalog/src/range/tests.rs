//! What each dialect makes of a range.

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

#[derive(Debug, PartialEq)]
enum Answer {
    Inside,
    Outside,
    Invalid,
}

fn answer(parsed: Result<Range, String>, version: &str) -> Answer {
    match parsed {
        Ok(range) if range.contains(&version.parse().unwrap()) => Answer::Inside,
        Ok(_) => Answer::Outside,
        Err(_) => Answer::Invalid,
    }
}

#[test]
fn each_dialect_keeps_its_quirks() {
    use Answer::{Inside, Invalid, Outside};

    // A range and a version, then blang's answer and Masterminds'.
    let cases = [
        ("1.2.3", "1.2.4", Outside, Outside),
        ("1.2.3+a", "1.2.3+b", Inside, Inside),
        (">=1.0.0 <1.2.3+5", "1.2.3+1", Outside, Outside),
        (">=1.0.0 <2.0.0", "1.5.0-rc.1", Inside, Outside),
        (">=1.0.0 <2.0.0", "2.0.0-rc.1", Inside, Outside),
        (">=1.0.0-0 <2.0.0", "2.0.0-rc.1", Inside, Inside),
        (">= 1.0.0 < 2.0.0", "1.5.0", Inside, Inside),
        (">=1.0.0, <2.0.0", "1.5.0", Invalid, Inside),
        (">=1.0.0<2.0.0", "1.5.0", Invalid, Invalid),
        ("<1.0.0 || >2.0.0", "3.0.0", Inside, Inside),
        ("<1.0.0||>2.0.0", "3.0.0", Invalid, Inside),
        (">=v1.2.0", "1.2.0", Invalid, Inside),
        ("1.2", "1.2.9", Invalid, Inside),
        (">1.2", "1.2.9", Invalid, Outside),
        ("1.x", "1.9.0", Inside, Inside),
        ("1.x.x", "1.9.0", Outside, Inside),
        ("<=1.2.x", "1.2.9", Inside, Inside),
        (">1.2.x", "1.2.9", Outside, Outside),
        ("!=1.2.x", "2.0.0", Outside, Inside),
        ("1.2.*", "1.2.3", Invalid, Inside),
        ("*", "1.0.0", Invalid, Inside),
        ("!1.2.3", "1.2.4", Inside, Invalid),
        ("! 1.2.3", "1.2.3", Inside, Invalid),
        ("==1.2.3", "1.2.3", Inside, Invalid),
        ("~1.2.3", "1.2.9", Invalid, Inside),
        ("~1.2.x", "1.2.9", Outside, Inside),
        ("^0.2.3", "0.3.0", Invalid, Outside),
        ("1.0.0 - 2.0.0", "1.5.0", Outside, Inside),
        (">1.0.0-fix", "1.0.0", Invalid, Inside),
        (">=1.0.0-fix", "1.0.0", Inside, Inside),
        ("", "1.0.0", Invalid, Invalid),
    ];

    for (range, version, blang, masterminds) in cases {
        assert_eq!(answer(Range::blang(range), version), blang, "blang: {version} in {range:?}");
        assert_eq!(answer(Range::masterminds(range), version), masterminds, "Masterminds: {version} in {range:?}");
    }
}

#[test]
fn a_blank_pin_is_no_pin() {
    assert_eq!(Range::pin(" "), Ok(None));
    assert_eq!(Range::pin("~1.4"), Range::masterminds("~1.4").map(Some));
    assert_eq!(Range::pin("latest").unwrap_err(), r#""latest" is not a version range; write it like "~1.4""#);
}

fn small_version() -> impl Strategy<Value = Version> {
    [0u64..3, 0..3, 0..3].prop_map(|[major, minor, patch]| Version::new(major, minor, patch))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn what_parses_keeps_its_text(text in "([<>=!~^ ,|v.x*é+-]|[01]|1\\.2\\.3|18446744073709551615){0,12}") {
        for range in [Range::blang(&text), Range::masterminds(&text)].into_iter().flatten() {
            // Whatever the answer is, asking must not panic.
            range.contains(&Version::new(1, 2, 3));
            prop_assert_eq!(range.to_string(), text.clone());
        }
    }

    #[test]
    fn both_dialects_agree_on_plain_bounds(
        start in small_version(),
        end in small_version(),
        version in small_version(),
    ) {
        let text = format!(">={start} <{end}");
        let expected = start <= version && version < end;

        for range in [Range::blang(&text), Range::masterminds(&text)] {
            prop_assert_eq!(range.unwrap().contains(&version), expected);
        }
    }
}
