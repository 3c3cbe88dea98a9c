//! Reads versions that are not quite SemVer.

use semver::Version;

/// Reads a version as people write it: `v1.2` is 1.2.0.
pub fn lenient_version(text: &str) -> Option<Version> {
    let text = text.trim().trim_start_matches('v');
    let (core, suffix) = split_suffix(text);

    let numbers: Vec<u64> = core.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    padded(&numbers, suffix)
}

/// Splits `1.2.3-rc.1+build` into `1.2.3` and `-rc.1+build`.
pub(crate) fn split_suffix(text: &str) -> (&str, &str) {
    let start = text.find(['-', '+']).unwrap_or(text.len());
    text.split_at(start)
}

/// The version that starts with up to three `numbers`, and has zeros for those that are missing.
pub(crate) fn padded(numbers: &[u64], suffix: &str) -> Option<Version> {
    if numbers.len() > 3 {
        return None;
    }

    let number = |index: usize| numbers.get(index).copied().unwrap_or(0);
    format!("{}.{}.{}{suffix}", number(0), number(1), number(2)).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_as_people_write_them() {
        let cases = [
            ("1.2.3", Some("1.2.3")),
            (" v1.2 ", Some("1.2.0")),
            ("4-rc.1+build", Some("4.0.0-rc.1+build")),
            ("1.02.3", Some("1.2.3")),
            ("1.2.3.4", None),
            ("latest", None),
            ("", None),
        ];

        for (text, expected) in cases {
            let version = lenient_version(text).map(|version| version.to_string());
            assert_eq!(version.as_deref(), expected, "{text:?}");
        }
    }
}
