//! Keeps the values of Secrets out of messages.
//!
//! Helm's errors quote the values that they are about, and so do the API server's. Whoever may read an extension's
//! status or its Events may not be allowed to read its Secrets.

use std::collections::BTreeSet;

use base64::prelude::*;
use olm_api::{json, kind};
use olm_catalog::bundle::is_crd;
use olm_policy::extension::state::Record;
use serde_json::Value;

const HIDDEN: &str = "***";

/// A text that is shorter than this is hidden only where it stands alone, and not as a part of a longer word.
const SHORT: usize = 6;
/// Go's YAML parser quotes this much of a long value, and then three dots.
const QUOTED_BY_YAML: usize = 7;

/// Texts that no message may show. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Default)]
pub struct Secrets {
    texts: BTreeSet<String>,
}

impl Secrets {
    /// Those that went into a chart's objects, and those that its own Secrets hold.
    pub fn of_record(record: &Record) -> Self {
        let mut secrets = Self { texts: record.secrets.iter().cloned().collect() };

        for secret in record.rendered.iter().chain(&record.hooks).filter(|object| is_secret(object)) {
            secrets.add_secret(secret);
        }
        secrets
    }

    pub fn into_texts(self) -> Vec<String> {
        self.texts.into_iter().collect()
    }

    pub fn extend(&mut self, other: Self) {
        self.texts.extend(other.texts);
    }

    /// Adds each string and number, at any depth.
    pub(super) fn add_values(&mut self, value: &Value) {
        match value {
            Value::Object(fields) => fields.values().for_each(|field| self.add_values(field)),
            Value::Array(items) => items.iter().for_each(|item| self.add_values(item)),
            Value::String(_) | Value::Number(_) => self.add(&json::scalar_text(value)),
            Value::Bool(_) | Value::Null => {}
        }
    }

    /// Adds the values of a Secret.
    pub(super) fn add_secret(&mut self, secret: &Value) {
        self.add_values(&secret["stringData"]);

        for encoded in secret["data"].as_object().into_iter().flat_map(|data| data.values()) {
            let encoded = json::scalar_text(encoded);
            let decoded = BASE64_STANDARD.decode(&encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());

            self.add(&decoded.unwrap_or(encoded));
        }
    }

    fn add(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.texts.insert(text.into());
        }
    }

    /// Those that are in any of the objects. CRDs are large and take no values, and a Secret names its own.
    pub(super) fn found_in<'a>(&self, objects: impl Iterator<Item = &'a Value>) -> Self {
        let searched = objects.filter(|object| !is_crd(object) && !is_secret(object));
        let text: String = searched.map(Value::to_string).collect();

        let is_found = |secret: &&String| spellings(secret).iter().any(|spelling| text.contains(spelling));
        Self { texts: self.texts.iter().filter(is_found).cloned().collect() }
    }

    /// The message, with three stars in the place of each secret.
    pub fn hide(&self, message: &str) -> String {
        // Every place is found before any is changed, since two secrets may overlap.
        let mut is_hidden = vec![false; message.len()];

        for spelling in self.texts.iter().flat_map(|secret| spellings(secret)) {
            for (start, _) in message.match_indices(&spelling) {
                let end = start + spelling.len();

                if spelling.len() >= SHORT || stands_alone(&message[..start], &spelling, &message[end..]) {
                    is_hidden[start..end].fill(true);
                }
            }
        }

        let mut shown = String::new();
        for (position, character) in message.char_indices() {
            if !is_hidden[position] {
                shown.push(character);
            } else if position == 0 || !is_hidden[position - 1] {
                shown.push_str(HIDDEN);
            }
        }
        shown
    }
}

fn is_secret(object: &Value) -> bool {
    object["kind"] == *kind::SECRET.kind
}

/// The ways in which a message may have a text: as it is, encoded, quoted, cut short, or a line at a time.
fn spellings(secret: &str) -> BTreeSet<String> {
    let as_json = Value::from(secret).to_string();
    let in_double_quotes = &as_json[1..as_json.len() - 1];
    let in_single_quotes = in_double_quotes.replace("\\\"", "\"").replace('\'', "\\'");

    let mut spellings = BTreeSet::from([
        secret.trim().into(),
        BASE64_STANDARD.encode(secret),
        in_double_quotes.into(),
        in_single_quotes,
    ]);
    spellings.extend(secret.get(..QUOTED_BY_YAML).map(|start| format!("{start}...")));
    spellings.extend(secret.lines().map(str::trim).filter(|line| line.len() >= SHORT).map(String::from));
    spellings
}

fn stands_alone(before: &str, text: &str, after: &str) -> bool {
    let is_within_word = before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
    let is_line_number = before.ends_with(':') && text.bytes().all(|byte| byte.is_ascii_digit());

    !is_within_word && !is_line_number
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_hidden_however_it_is_quoted() {
        let mut secrets = Secrets::default();
        secrets.add_values(&json!({"a": ["correct horse", "horse battery"], "b": "it's \"so\"", "c": 12, "d": "at"}));
        secrets.add_values(&json!({"empty": "", "flag": true, "key": "first line\nsecond line\n"}));
        secrets.add_secret(&json!({"data": {"password": "aHVudGVyMg=="}}));

        let cases = [
            ("got correct horse battery", "got ***"),
            ("cannot unmarshal !!str `correct...`", "cannot unmarshal !!str `***`"),
            (r#"Invalid value: "it's \"so\"""#, r#"Invalid value: "***""#),
            (r#"'it\'s "so"' does not match"#, "'***' does not match"),
            ("hunter2 or aHVudGVyMg==", "*** or ***"),
            ("near second line", "near ***"),
            ("templates/map.yaml:12:3: 12 is not 120", "templates/map.yaml:12:3: *** is not 120"),
            ("größer is true", "größer is true"),
        ];
        for (message, shown) in cases {
            assert_eq!(secrets.hide(message), shown);
        }
    }
}
