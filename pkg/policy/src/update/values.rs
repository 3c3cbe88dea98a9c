//! Merges the values of a shipped Secret or ConfigMap by key, three ways, as dpkg does configuration files.
//!
//! A value follows the bundle for as long as it is what the bundle last shipped. Once somebody has changed, added or
//! removed it, it is theirs.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::*;
use olm_api::{Json, Kind, StringMap, json, kind};
use olm_render::hash;
use serde_json::Value;

/// The top-level fields that hold values. A key is in at most one of them.
pub(super) const SECTIONS: [&str; 2] = ["data", "binaryData"];

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    section: &'static str,
    text: String,
}

#[derive(Clone, Copy)]
pub(super) struct Rule {
    /// A shipped value that somebody changed or removed is put back.
    pub resets_edits: bool,
    /// An unchanged value that is no longer shipped goes.
    pub removes_unshipped: bool,
}

pub fn has_values(kind: &Kind) -> bool {
    *kind == kind::SECRET || *kind == kind::CONFIG_MAP
}

/// Moves a Secret's `stringData` into `data`, as the API server does.
pub(super) fn normalized(object: &Value) -> Value {
    let mut object = object.clone();

    if let Some(Value::Object(plain)) = object.unset("stringData") {
        for (key, value) in plain {
            *object.slot(&["data", &key]) = BASE64_STANDARD.encode(json::scalar_text(&value)).into();
        }
    }

    // YAML may fold a long value over several lines. The API server stores it without the line breaks.
    let encoded_section = if object["kind"] == *kind::SECRET.kind { "data" } else { "binaryData" };
    if let Some(Value::Object(encoded)) = object.get_mut(encoded_section) {
        for value in encoded.values_mut() {
            *value = json::scalar_text(value).replace(['\r', '\n'], "").into();
        }
    }
    object
}

pub fn entries(object: &Value) -> BTreeMap<String, Entry> {
    let mut entries = BTreeMap::new();

    for section in SECTIONS {
        for (key, value) in object[section].as_object().into_iter().flatten() {
            entries.insert(key.clone(), Entry { section, text: json::scalar_text(value) });
        }
    }
    entries
}

fn digest(key: &str, entry: &Entry) -> String {
    format!("{:.16}", hash::sha256(&format!("{key}={}", entry.text)))
}

pub(super) fn digests(object: &Value) -> StringMap {
    entries(object).iter().map(|(key, entry)| (key.clone(), digest(key, entry))).collect()
}

/// Whether a value was changed or added since `last_shipped`.
pub(super) fn has_edits(live: &Value, last_shipped: &StringMap) -> bool {
    digests(live).iter().any(|(key, digest)| last_shipped.get(key) != Some(digest))
}

/// Replaces the shipped values of `object` with the merged ones.
pub(super) fn merge(object: &mut Value, live: &Value, last_shipped: &StringMap, rule: Rule) {
    let shipped = entries(object);
    let stored = entries(live);

    for section in SECTIONS {
        object.unset(section);
    }

    for key in shipped.keys().chain(stored.keys()).collect::<BTreeSet<_>>() {
        let stored_entry = stored.get(key);
        let is_edited = stored_entry.map(|entry| digest(key, entry)).as_ref() != last_shipped.get(key);

        let merged = match shipped.get(key) {
            Some(entry) if !is_edited || rule.resets_edits => Some(entry),
            None if !is_edited && rule.removes_unshipped => None,
            _ => stored_entry,
        };

        if let Some(entry) = merged {
            *object.slot(&[entry.section, key]) = entry.text.as_str().into();
        }
    }
}
