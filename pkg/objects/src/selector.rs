//! Label selectors.

use crate::StringMap;

model! {
    /// Selects objects by their labels. An empty selector selects all.
    struct Selector {
        match_labels: StringMap,
        match_expressions: Vec<Requirement>,
    }

    struct Requirement {
        key: String,
        /// `In`, `NotIn`, `Exists` or `DoesNotExist`.
        operator: String,
        values: Vec<String>,
    }
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &StringMap) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| {
                let value = labels.get(&requirement.key);
                let listed = value.is_some_and(|value| requirement.values.contains(value));
                match requirement.operator.as_str() {
                    "In" => listed,
                    "NotIn" => !listed,
                    "Exists" => value.is_some(),
                    "DoesNotExist" => value.is_none(),
                    _ => false,
                }
            })
    }

    /// Parses the syntax of `kubectl -l`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        let terms = terms.map(str::trim).filter(|term| !term.is_empty());
        let parsed = terms.map(|term| requirement(term).ok_or_else(|| format!("invalid label selector {term:?}")));
        Ok(Self { match_expressions: parsed.collect::<Result<_, _>>()?, ..Self::default() })
    }
}

fn requirement(term: &str) -> Option<Requirement> {
    let (key, operator, values) = if let Some((head, set)) = term.split_once('(') {
        let (key, word) = head.trim().split_once(' ')?;
        let (_, operator) = [("in", "In"), ("notin", "NotIn")].into_iter().find(|(name, _)| *name == word.trim())?;
        (key, operator, set.strip_suffix(')')?.split(',').collect())
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, "NotIn", vec![value])
    } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
        (key, "In", vec![value])
    } else {
        term.strip_prefix('!').map_or((term, "Exists", vec![]), |key| (key, "DoesNotExist", vec![]))
    };
    let key = key.trim();
    let valid = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let values = values.into_iter().map(|value| value.trim().into()).collect();
    valid.then(|| Requirement { key: key.into(), operator: operator.into(), values })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_of_the_syntax_selects() {
        let labels = [("a".into(), "1".into()), ("b".into(), String::new())].into();
        for (text, selected) in [
            ("", true),
            ("a=1,b", true),
            ("a==2", false),
            ("a in (2, 1),!c", true),
            ("a notin (1)", false),
            ("c!=1", true),
        ] {
            assert_eq!(Selector::parse(text).unwrap().matches(&labels), selected, "{text}");
        }
        assert!(Selector::parse("a in (1").is_err() && Selector::parse("=1").is_err());
    }
}
