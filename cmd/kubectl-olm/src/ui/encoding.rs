//! Output as JSON or YAML. What a terminal would act on is escaped, so it is safe to print and reads back the same.

use anyhow::Result;
use olm_api::{Json, Key, json};
use olm_catalog::document;
use serde::Serialize;
use serde_json::{Serializer, Value, json, ser::PrettyFormatter};

use super::{is_unsafe, raw, say};
use crate::cli::{Format, Global};

const DOCUMENT_START: &str = "---\n";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Encoding {
    Json,
    Yaml,
}

/// One JSON value or YAML document, which ends with a newline.
pub fn encode(value: &impl Serialize, encoding: Encoding) -> Result<String> {
    if encoding == Encoding::Json {
        return escaped_json(value);
    }

    let yaml = document::to_yaml(&json::of(value))?;
    if yaml.contains(|character| character != '\t' && is_unsafe(character)) {
        // JSON is YAML too, and in JSON any character can be escaped.
        return Ok(format!("{DOCUMENT_START}{}", escaped_json(value)?));
    }
    Ok(format!("{DOCUMENT_START}{yaml}"))
}

fn escaped_json(value: &impl Serialize) -> Result<String> {
    let mut bytes = Vec::new();
    value.serialize(&mut Serializer::with_formatter(&mut bytes, PrettyFormatter::with_indent(b"    ")))?;

    let mut escaped = String::with_capacity(bytes.len() + 1);
    for character in String::from_utf8(bytes)?.chars() {
        if is_unsafe(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }

    escaped.push('\n');
    Ok(escaped)
}

/// Prints a value if JSON or YAML was asked for, and returns whether it did.
pub fn structured(global: &Global, value: &impl Serialize) -> Result<bool> {
    let encoding = match global.output {
        Some(Format::Json) => Encoding::Json,
        Some(Format::Yaml) => Encoding::Yaml,
        Some(Format::Wide | Format::Name | Format::Rbac) | None => return Ok(false),
    };

    raw(encode(value, encoding)?.trim_start_matches(DOCUMENT_START).as_bytes())?;
    Ok(true)
}

/// Prints objects as `kubectl apply` reads them.
pub fn manifests(global: &Global, objects: &[Value]) -> Result<()> {
    if global.output == Some(Format::Json) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        return raw(encode(&list, Encoding::Json)?.as_bytes());
    }

    for object in objects {
        if global.output == Some(Format::Name) {
            say(format!("{}/{}", object.text("/kind").to_lowercase(), Key::of(object).name))?;
        } else {
            raw(encode(object, Encoding::Yaml)?.as_bytes())?;
        }
    }
    Ok(())
}
