//! Gathers a chart's values from an extension's `spec.config`.

use base64::prelude::*;
use olm_api::{
    Json, Key, Kind,
    extension::{Config, ValuesKind, ValuesReference},
    kind,
};
use olm_render::chart::merge_values;
use olm_runtime::Client;
use serde_json::Value;

use super::{Error, Secrets};

const DEFAULT_KEY: &str = "values.yaml";
/// From here on, Go prints a floating-point number with an exponent.
const LARGE_NUMBER: u64 = 1_000_000;

/// It has no `Debug`, so that it cannot be logged.
#[derive(Default)]
pub struct Values {
    /// Null if there are none.
    merged: Value,
    secrets: Secrets,
    large_numbers: Vec<String>,
}

impl Values {
    /// Reads each of `valuesFrom` with the client's rights, and lays it over those before it. `inline` comes last.
    pub async fn read(client: &Client, namespace: &str, config: Option<&Config>) -> Result<Self, Error> {
        let mut values = Self::default();
        let Some(config) = config else {
            return Ok(values);
        };

        for reference in &config.values_from {
            let key = Key::new(namespace, &reference.name);
            let object = client.get::<Value>(&Self::kind_of(reference), &key).await?;

            values.add(reference, object.as_ref()).map_err(|fault| {
                Error::Chart(format!("{} {key} of spec.config.valuesFrom {fault}", reference.kind.as_str()))
            })?;
        }

        if !config.inline.is_null() {
            merge_values(&mut values.merged, config.inline.clone());
            values.large_numbers = large_numbers(&config.inline, "");
        }
        Ok(values)
    }

    /// The kind of the object that a reference names.
    pub fn kind_of(reference: &ValuesReference) -> Kind {
        if reference.kind == ValuesKind::ConfigMap { kind::CONFIG_MAP } else { kind::SECRET }
    }

    /// The error is the end of a sentence about the object.
    fn add(&mut self, reference: &ValuesReference, object: Option<&Value>) -> Result<(), String> {
        let is_secret = reference.kind != ValuesKind::ConfigMap;
        let key = reference.key.as_deref().unwrap_or(DEFAULT_KEY);

        let bytes = match object.map(|object| entry(object, key, is_secret)) {
            Some(Some(bytes)) => bytes,
            _ if reference.optional => return Ok(()),
            Some(None) => return Err(format!("has no key {key:?}")),
            None => return Err("is not found".into()),
        };

        let layers = match &reference.target_path {
            Some(path) => {
                let text = String::from_utf8(bytes).map_err(|_| format!("has no text in its key {key:?}"))?;
                vec![at_path(path, text)?]
            }
            None => parse(key, &bytes, is_secret)?,
        };

        for layer in layers {
            if is_secret {
                self.secrets.add_values(&layer);
            }
            merge_values(&mut self.merged, layer);
        }
        Ok(())
    }

    /// All the values. It is null if there are none.
    pub fn merged(&self) -> &Value {
        &self.merged
    }

    /// Those that came from Secrets.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// It changes when any value does. A weak password could be guessed from it, so it belongs only in a Secret.
    pub fn digest(&self) -> String {
        olm_registry::digest(self.merged.to_string())
    }

    /// The large whole numbers of `inline`, each as `PATH=NUMBER`. Helm takes every number of a file for a float, which
    /// a template prints as `1e+06`. Only `--set` gives it an integer. Nothing here comes from a Secret.
    pub(super) fn large_numbers(&self) -> &[String] {
        &self.large_numbers
    }

    /// JSON, with escapes for the few characters that YAML forbids or takes for the end of a line.
    pub(super) fn to_yaml(&self) -> String {
        if self.merged.is_null() {
            return "{}".into();
        }

        let mut yaml = String::new();
        for character in self.merged.to_string().chars() {
            match character {
                '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                    yaml += &format!("\\u{:04x}", u32::from(character));
                }
                other => yaml.push(other),
            }
        }
        yaml
    }
}

fn large_numbers(value: &Value, path: &str) -> Vec<String> {
    let mut settings = Vec::new();

    match value {
        Value::Object(fields) => {
            let separator = if path.is_empty() { "" } else { "." };

            // `--set` has no way to write an empty name, and a command line none to hold a control character.
            for (name, field) in fields.iter().filter(|(name, _)| !name.is_empty() && !name.contains(char::is_control))
            {
                settings.extend(large_numbers(field, &format!("{path}{separator}{}", escaped(name))));
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                settings.extend(large_numbers(item, &format!("{path}[{index}]")));
            }
        }
        number if number.as_i64().is_some_and(|whole| whole.unsigned_abs() >= LARGE_NUMBER) => {
            settings.push(format!("{path}={number}"));
        }
        _ => {}
    }
    settings
}

/// A name as a part of a path of `--set`.
fn escaped(name: &str) -> String {
    ['\\', '.', ',', '=', '['].iter().fold(name.into(), |name, mark| name.replace(*mark, &format!("\\{mark}")))
}

/// What a Secret or a ConfigMap holds under a key.
fn entry(object: &Value, key: &str, is_secret: bool) -> Option<Vec<u8>> {
    let decoded = |section: &str| BASE64_STANDARD.decode(object[section][key].as_str()?).ok();

    if is_secret {
        return decoded("data");
    }
    object["data"][key].as_str().map(Vec::from).or_else(|| decoded("binaryData"))
}

/// The documents of a file of values.
fn parse(key: &str, yaml: &[u8], is_secret: bool) -> Result<Vec<Value>, String> {
    let documents = olm_catalog::document::all(key, yaml).map_err(|error| {
        // The parser may quote what it could not read.
        let detail = if is_secret { error.place } else { error.to_string() };
        format!("has invalid YAML at {detail}")
    })?;

    if !documents.iter().all(Value::is_object) {
        return Err(format!("has no map of values in its key {key:?}; to use it as one value, set targetPath"));
    }
    Ok(documents)
}

/// Values that have only this text, at a path such as `auth.password`. As for `--set`, `\.` is a dot within a name.
fn at_path(path: &str, text: String) -> Result<Value, String> {
    let mut names = Vec::new();
    let mut name = String::new();
    let mut characters = path.chars();

    while let Some(character) = characters.next() {
        match character {
            '\\' => name.extend(characters.next()),
            '.' => names.push(std::mem::take(&mut name)),
            '[' => return Err(format!("has the targetPath {path:?}, which cannot lead into a list")),
            other => name.push(other),
        }
    }
    names.push(name);

    if names.iter().any(String::is_empty) {
        return Err(format!("has the targetPath {path:?}, in which a name is empty"));
    }

    let mut values = Value::Null;
    *values.slot(&Vec::from_iter(names.iter().map(String::as_str))) = text.into();
    Ok(values)
}

#[cfg(test)]
mod tests {
    use olm_api::json;
    use serde_json::json;

    use super::*;

    fn from_secret(mut reference: Value, text: &str) -> Result<Value, String> {
        reference["kind"] = "Secret".into();
        let secret = json!({"data": {"values.yaml": BASE64_STANDARD.encode(text)}});

        let mut values = Values::default();
        values.add(&json::decode(&reference).unwrap(), Some(&secret))?;
        Ok(values.merged)
    }

    #[test]
    fn a_key_holds_a_file_of_values_or_one_value() {
        let cases = [
            (json!({}), "a: {b: 1}\n---\na: {c: null}", json!({"a": {"b": 1, "c": null}})),
            (json!({}), "# nothing yet\n", json!(null)),
            (json!({"targetPath": r"a.b\.c"}), "007", json!({"a": {"b.c": "007"}})),
            (json!({"key": "other", "optional": true}), "a: 1", json!(null)),
        ];

        for (reference, text, merged) in cases {
            assert_eq!(from_secret(reference, text), Ok(merged), "{text}");
        }
    }

    #[test]
    fn only_large_whole_numbers_are_set_by_their_paths() {
        let inline = json!({"a.b": {"user": 1_000_680_000, "port": 80}, "sizes": [1, {"max": -2_000_000}], "c": 1.5e9});

        assert_eq!(large_numbers(&inline, ""), [r"a\.b.user=1000680000", "sizes[1].max=-2000000"]);
    }

    #[test]
    fn a_fault_is_named_without_quoting_the_secret() {
        let cases = [
            (json!({}), "a: 1\nb: *hunter2", "has invalid YAML at values.yaml:2"),
            (json!({}), "hunter2", "has no map of values"),
            (json!({"key": "other"}), "hunter2", r#"has no key "other""#),
            (json!({"targetPath": "a..b"}), "hunter2", "in which a name is empty"),
            (json!({"targetPath": "a[0]"}), "hunter2", "cannot lead into a list"),
        ];

        for (reference, text, words) in cases {
            let fault = from_secret(reference, text).unwrap_err();
            assert!(fault.contains(words) && !fault.contains("hunter2"), "{fault}");
        }
    }
}
