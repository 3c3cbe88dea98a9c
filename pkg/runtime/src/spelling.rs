//! Suggests what a mistyped name was meant to be.

/// The Jaro-Winkler similarity above which a name is worth suggesting.
const MIN_SIMILARITY: f64 = 0.75;

/// ` (did you mean "x"?)` for the nearest of `known`, or nothing if none is near.
pub fn suggest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = wrong.to_lowercase();
    let similarity = |name: &str| strsim::jaro_winkler(&wrong, &name.to_lowercase());

    match known.into_iter().max_by(|left, right| similarity(left).total_cmp(&similarity(right))) {
        Some(nearest) if similarity(nearest) > MIN_SIMILARITY => format!(" (did you mean {nearest:?}?)"),
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_name_is_suggested() {
        let known = ["always", "never"];

        assert_eq!(suggest("Nevr", known), r#" (did you mean "never"?)"#);
        assert_eq!(suggest("sometimes", known), "");
    }
}
