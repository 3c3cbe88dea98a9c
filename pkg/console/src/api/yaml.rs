//! Reads and writes YAML for the editor, so that the pages need no parser of their own.

use anyhow::{Result, anyhow, bail};
use axum::Json;
use olm_api::Json as _;
use olm_catalog::document;
use serde_json::{Value, json};
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use super::{Answer, reply};

/// Text that is empty, or has only comments, is null.
fn only_document(text: &str) -> Result<Value> {
    // The parser gives a place as `FILE:NUMBER`. With this name for the file, it becomes "line 3".
    let mut documents = document::all("line", text.as_bytes())
        .map_err(|problem| anyhow!("{}: {}", problem.place.replace(':', " "), problem.cause))?;
    refuse_repeated_keys(text)?;

    match documents.len() {
        0 => Ok(Value::Null),
        1 => Ok(documents.remove(0)),
        count => bail!("there must be one document, not {count}"),
    }
}

/// Catalogs are read as Go reads them, where the last of two equal keys wins. In an editor, that would drop what the
/// user wrote under the first.
fn refuse_repeated_keys(text: &str) -> Result<()> {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::Error,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };

    if let Err(serde_saphyr::Error::DuplicateMappingKey { key, location }) =
        serde_saphyr::from_multiple_with_options::<Value>(text, options)
    {
        bail!("line {}: the key {:?} is given twice", location.line(), key.unwrap_or_default());
    }
    Ok(())
}

pub(super) async fn parse(Json(body): Json<Value>) -> Answer {
    reply(json!({"value": only_document(body.text("/text"))?}))
}

pub(super) async fn format(Json(body): Json<Value>) -> Answer {
    reply(json!({"text": document::to_yaml(&body["value"])?}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_with_nothing_in_it_is_null() {
        for text in ["", "# replicas: 2\n"] {
            assert_eq!(only_document(text).unwrap(), Value::Null, "{text}");
        }
    }

    #[test]
    fn a_key_may_be_given_only_once_in_its_map() {
        let cases = [
            ("spec:\n  size: 1\n  size: 2\n", Err(r#"line 3: the key "size" is given twice"#)),
            ("spec: {}\nkind: Widget\nspec: {}\n", Err(r#"line 3: the key "spec" is given twice"#)),
            (r#"{"size": 1, "size": 2}"#, Err(r#"line 1: the key "size" is given twice"#)),
            ("a: {size: 1}\nb: {size: 2}\n", Ok(json!({"a": {"size": 1}, "b": {"size": 2}}))),
            ("a: &base {size: 1}\nb: {<<: *base, size: 2}\n", Ok(json!({"a": {"size": 1}, "b": {"size": 2}}))),
        ];

        for (text, expected) in cases {
            let parsed = only_document(text).map_err(|error| error.to_string());
            assert_eq!(parsed, expected.map_err(String::from), "{text}");
        }
    }
}
