//! Label selectors, as objects store them and as `kubectl -l` writes them.
//!
//! kube's `Selector` can be neither stored nor parsed from text. Converting to it would copy the selector at every
//! match, so the matching is here too.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{StringMap, field::is_default, open_enum};

/// Selects objects by their labels. An empty selector selects all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    #[serde(skip_serializing_if = "is_default")]
    pub match_labels: StringMap,

    #[serde(skip_serializing_if = "is_default")]
    pub match_expressions: Vec<Requirement>,
}

/// A test of one label.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Requirement {
    #[serde(skip_serializing_if = "is_default")]
    pub key: String,

    /// `In`, `NotIn`, `Exists` or `DoesNotExist`.
    #[serde(skip_serializing_if = "is_default")]
    pub operator: Operator,

    #[serde(skip_serializing_if = "is_default")]
    pub values: Vec<String>,
}

open_enum! {
    pub enum Operator {
        In,
        NotIn,
        Exists,
        DoesNotExist,
    }
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &StringMap) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.matches(labels))
    }

    /// Parses the syntax of `kubectl -l`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut selector = Self::default();
        for term in split_terms(text) {
            let requirement = Requirement::parse(term).ok_or_else(|| format!("invalid label selector {term:?}"))?;
            selector.match_expressions.push(requirement);
        }
        Ok(selector)
    }
}

/// Splits a selector at the commas that are outside parentheses.
fn split_terms(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_set = false;
    let is_separator = move |character| {
        match character {
            '(' => is_in_set = true,
            ')' => is_in_set = false,
            _ => {}
        }
        character == ',' && !is_in_set
    };
    text.split(is_separator).map(str::trim).filter(|term| !term.is_empty())
}

impl Requirement {
    fn matches(&self, labels: &StringMap) -> bool {
        let value = labels.get(&self.key);
        let is_listed = value.is_some_and(|value| self.values.contains(value));

        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Other(_) => false,
        }
    }

    fn parse(term: &str) -> Option<Self> {
        if let Some((head, set)) = term.split_once('(') {
            let (key, word) = head.trim().split_once(' ')?;
            let operator = match word.trim() {
                "in" => Operator::In,
                "notin" => Operator::NotIn,
                _ => return None,
            };
            let values: Vec<&str> = set.strip_suffix(')')?.split(',').collect();
            return Self::checked(key, operator, &values);
        }
        if let Some((key, value)) = term.split_once("!=") {
            return Self::checked(key, Operator::NotIn, &[value]);
        }
        if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
            return Self::checked(key, Operator::In, &[value]);
        }
        match term.strip_prefix('!') {
            Some(key) => Self::checked(key, Operator::DoesNotExist, &[]),
            None => Self::checked(term, Operator::Exists, &[]),
        }
    }

    /// A requirement, unless its key cannot be that of a label.
    fn checked(key: &str, operator: Operator, values: &[&str]) -> Option<Self> {
        let key = key.trim();
        let is_allowed = |character: char| character.is_ascii_alphanumeric() || "-_./".contains(character);
        if key.is_empty() || !key.chars().all(is_allowed) {
            return None;
        }

        let values = values.iter().map(|value| value.trim().to_owned()).collect();
        Some(Self { key: key.to_owned(), operator, values })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_of_the_syntax_selects() {
        let labels = [("tier".into(), "1".into()), ("canary".into(), String::new())].into();
        let cases = [
            ("", true),
            ("tier=1,canary", true),
            ("tier==2", false),
            ("tier in (2, 1),!zone", true),
            ("tier notin (1)", false),
            ("zone!=1", true),
        ];

        for (text, is_selected) in cases {
            assert_eq!(Selector::parse(text).unwrap().matches(&labels), is_selected, "{text}");
        }
    }

    #[test]
    fn a_malformed_term_is_named() {
        for text in ["tier in (1", "tier within (1)", "=1"] {
            assert_eq!(Selector::parse(text), Err(format!("invalid label selector {text:?}")));
        }
    }
}
