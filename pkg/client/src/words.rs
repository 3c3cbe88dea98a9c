//! Counts and lists, as a sentence has them.

use std::fmt::Display;

/// Such as `1 CRD` or `2 dependencies`. The noun must have a regular plural.
pub fn count(number: usize, noun: &str) -> String {
    if number == 1 { format!("1 {noun}") } else { format!("{number} {}", plural(noun)) }
}

pub fn plural(noun: &str) -> String {
    if let Some(stem) = noun.strip_suffix('y')
        && !stem.ends_with(['a', 'e', 'o', 'u'])
    {
        return format!("{stem}ies");
    }

    let ends_in_sibilant = ["s", "x", "ch", "sh"].iter().any(|ending| noun.ends_with(ending));
    if ends_in_sibilant { format!("{noun}es") } else { format!("{noun}s") }
}

/// Such as `a, b and c`.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    let Some(last) = items.pop() else { return String::new() };

    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_of_a_thing_is_singular() {
        let cases = [
            (0, "CRD", "0 CRDs"),
            (1, "dependency", "1 dependency"),
            (2, "dependency", "2 dependencies"),
            (2, "key", "2 keys"),
            (3, "PriorityClass", "3 PriorityClasses"),
        ];

        for (number, noun, expected) in cases {
            assert_eq!(count(number, noun), expected);
        }
    }

    #[test]
    fn a_list_ends_with_and() {
        let cases: [(&[&str], &str); 4] =
            [(&[], ""), (&["a"], "a"), (&["a", "b"], "a and b"), (&["a", "b", "c"], "a, b and c")];

        for (items, expected) in cases {
            assert_eq!(list(items), expected);
        }
    }
}
