//! Where our schemas differ from those that kube derives. These rules hold for every field of every kind.

use serde_json::{Value, json};

use crate::Json;

const PRESERVE_UNKNOWN_FIELDS: &str = "x-kubernetes-preserve-unknown-fields";

/// Adjusts the schema of a whole object.
pub(super) fn adjust_root(schema: &mut Value) {
    schema.unset("title");

    // Without these, `kubectl explain` would not list the fields that every object has.
    *schema.slot(&["properties", "apiVersion"]) = json!({"type": "string"});
    *schema.slot(&["properties", "kind"]) = json!({"type": "string"});
    *schema.slot(&["properties", "metadata"]) = json!({"type": "object"});

    adjust(schema);
    default_to_unobserved(schema);
}

/// kstatus, and so Flux, takes an object with no status for one that is ready. With this default, a new object says that
/// its spec has not been seen yet, since generations start at 1.
///
/// The default is on the whole status, so it adds nothing to a status that upstream OLM has written.
fn default_to_unobserved(schema: &mut Value) {
    if let Some(status) = schema.pointer_mut("/properties/status")
        && status["properties"].get("observedGeneration").is_some()
    {
        *status.slot(&["default"]) = json!({"observedGeneration": 0});
    }
}

fn adjust(schema: &mut Value) {
    // An `Option` may be absent, but is not stored as `null`: the API server drops a `null` that is not allowed. Only a
    // free-form object can ask for `nullable`.
    let is_free_form_object = schema["type"] == "object" && schema.get(PRESERVE_UNKNOWN_FIELDS).is_some();
    if !is_free_form_object {
        schema.unset("nullable");
    }

    // A field that is plain JSON has no type, and keeps whatever it is given.
    if schema.get("type").is_none() {
        *schema.slot(&[PRESERVE_UNKNOWN_FIELDS]) = true.into();
    }

    // kube holds bounds as floats, but all of ours are on integers.
    for keyword in ["minimum", "maximum"] {
        if let Some(bound) = schema[keyword].as_f64() {
            *schema.slot(&[keyword]) = (bound as i64).into();
        }
    }

    if let Some(properties) = schema.get_mut("properties") {
        for property in properties.fields().values_mut() {
            adjust(property);
        }
    }
    for keyword in ["items", "additionalProperties"] {
        if let Some(nested) = schema.get_mut(keyword) {
            adjust(nested);
        }
    }
}
