//! Edits the documents of a file-based catalog, and keeps the fields that OLM does not know.

use olm_api::{Json, json};
use olm_catalog::Entry;
use serde_json::Value;

pub const PACKAGE: &str = "olm.package";
pub const CHANNEL: &str = "olm.channel";
pub const BUNDLE: &str = "olm.bundle";
pub const DEPRECATIONS: &str = "olm.deprecations";

/// Sets a field whose name may have been written in any case. Null removes it.
pub fn set_field(document: &mut Value, name: &str, value: Value) {
    document.fields().retain(|key, _| !key.eq_ignore_ascii_case(name));

    if !value.is_null() {
        document[name] = value;
    }
}

/// An entry of a channel as it was published, but with other edges.
pub fn with_edges(published: &Value, entry: &Entry) -> Value {
    let edges = json::of(entry);

    let mut written = published.clone();
    for key in ["replaces", "skips", "skipRange"] {
        set_field(&mut written, key, edges[key].clone());
    }
    written
}

/// `opm` refuses a deprecation of a channel or a bundle that the catalog does not have.
pub fn retain_deprecations(
    entries: &mut Vec<Value>,
    has_channel: impl Fn(&str) -> bool,
    has_bundle: impl Fn(&str) -> bool,
) {
    entries.retain(|entry| match entry.text("/reference/schema") {
        CHANNEL => has_channel(entry.text("/reference/name")),
        BUNDLE => has_bundle(entry.text("/reference/name")),
        _ => true,
    });
}
