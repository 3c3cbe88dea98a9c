//! A chart's values, read and merged as Helm does it.
//!
//! A `null` is a value like any other here. It is kept, because it tells Helm to drop one of the chart's defaults.

mod assignments;

use anyhow::{Result, bail};
pub use assignments::{Typing, assign, unset};
use olm_catalog::document;
pub use olm_render::chart::merge_values as merge;
use serde_json::{Value, json};

/// The values of a file, which errors call by its `name`. Its documents are merged in order, and it may have none.
pub fn parse(name: &str, bytes: &[u8]) -> Result<Value> {
    let mut values = json!({});

    for document in document::all(name, bytes)? {
        if !document.is_object() {
            bail!("{name} must map keys to values, as in `replicas: 2`");
        }
        if let Some(path) = path_to_infinity(&document) {
            bail!("{name}: the value of {path} reads as a number that is too large; put it in quotes");
        }
        merge(&mut values, document);
    }
    Ok(values)
}

/// The YAML reader gives `.inf` for a number that overflows, which a commit's hash such as `123e4567` looks like.
fn path_to_infinity(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if text == ".inf" || text == "-.inf" => Some(String::new()),
        Value::Array(items) => items.iter().find_map(path_to_infinity),
        Value::Object(fields) => fields.iter().find_map(|(key, field)| {
            let rest = path_to_infinity(field)?;
            Some(if rest.is_empty() { key.clone() } else { format!("{key}.{rest}") })
        }),
        _ => None,
    }
}

/// Whether any value is set.
pub fn has_any(values: &Value) -> bool {
    values.as_object().is_some_and(|fields| !fields.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> Value {
        parse("values.yaml", text.as_bytes()).unwrap()
    }

    #[test]
    fn scalars_are_typed_as_helm_types_them() {
        let cases = [
            ("yes", json!(true)),
            ("Off", json!(false)),
            ("'yes'", json!("yes")),
            ("0755", json!(493)),
            ("0x1F", json!(31)),
            ("1.10", json!(1.1)),
            ("1.10.0", json!("1.10.0")),
            ("2026-01-02", json!("2026-01-02")),
            ("~", json!(null)),
            ("500m", json!("500m")),
        ];

        for (text, expected) in cases {
            assert_eq!(parsed(&format!("key: {text}")), json!({"key": expected}), "{text}");
        }
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let text = "# Größe\nimage:\n  tag: v1\nnote: |\n  Größe\n";
        let expected = json!({"image": {"tag": "v1"}, "note": "Größe\n"});

        let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let files = [
            text.into(),
            format!("\u{feff}{text}").into_bytes(),
            text.replace('\n', "\r\n").into_bytes(),
            format!("---\n{text}...\n").into_bytes(),
            expected.to_string().into_bytes(),
            utf16,
        ];

        for (row, bytes) in files.iter().enumerate() {
            assert_eq!(parse("values.yaml", bytes).unwrap(), expected, "row {row}");
        }
    }

    #[test]
    fn later_documents_are_merged_over_earlier_ones() {
        let text = "a: {b: 1, c: 1}\nlist: [1, 2]\ngone: 1\n---\na: {c: 2}\nlist: [3]\ngone: null\n";

        assert_eq!(parsed(text), json!({"a": {"b": 1, "c": 2}, "list": [3], "gone": null}));
        assert_eq!(parsed("# All is commented out.\n"), json!({}));
    }

    #[test]
    fn a_hash_that_looks_like_a_huge_number_is_never_changed_in_silence() {
        let error = parse("values.yaml", b"image: {tag: 123e4567}").unwrap_err().to_string();

        assert!(error.contains("image.tag") && error.contains("quotes"), "{error}");
        assert_eq!(parsed("tag: '123e4567'"), json!({"tag": "123e4567"}));
    }

    #[test]
    fn a_file_that_is_no_map_is_refused_by_its_name() {
        for text in ["- a\n- b\n", "replicas=2\n", "a: 1\n b: 2\n"] {
            let error = parse("mine.yaml", text.as_bytes()).unwrap_err().to_string();
            assert!(error.starts_with("mine.yaml"), "{error}");
        }
    }
}
