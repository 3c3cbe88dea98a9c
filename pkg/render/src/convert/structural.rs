//! Makes a v1beta1 schema structural. It never refuses more than the old one did, and prunes nothing: published
//! examples have fields that their own schema lacks.

use olm_api::{Json, json::Fields};
use serde_json::{Value, json};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];

/// The keywords that constrain a value without describing its structure.
fn constraints(old: &Value) -> Fields {
    let fits = |key: &str, value: &Value| match key {
        "minimum" | "maximum" | "multipleOf" => value.is_number(),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => value.is_u64(),
        "exclusiveMinimum" | "exclusiveMaximum" => value.is_boolean(),
        "pattern" | "format" => value.is_string(),
        "enum" => value.is_array(),
        "required" => value.as_array().is_some_and(|names| names.iter().all(Value::is_string)),
        _ => false,
    };
    old.as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| fits(key, value))
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect()
}

fn node(old: &Value, pruned: bool) -> Value {
    let mut new = Value::Object(constraints(old));
    let extensions = [PRESERVE, INT_OR_STRING, "x-kubernetes-embedded-resource", "nullable"];
    extensions.into_iter().filter(|key| old[key] == true).for_each(|key| new[key] = true.into());
    ["description", "title"].into_iter().filter(|key| old[key].is_string()).for_each(|key| new[key] = old[key].clone());
    if pruned {
        // Only a CRD that pruned could have these.
        let modern = ["default", "x-kubernetes-list-type", "x-kubernetes-list-map-keys", "x-kubernetes-map-type"];
        modern.into_iter().filter(|key| !old[key].is_null()).for_each(|key| new[key] = old[key].clone());
    }
    // An alternative that describes structure cannot be kept, and the others mean nothing without it.
    for key in ["anyOf", "oneOf", "allOf"] {
        let plain = |part: &Value| part.as_object() == Some(&constraints(part));
        if old[key].as_array().is_some_and(|parts| parts.iter().all(plain)) {
            new[key] = old[key].clone();
        }
    }
    let kind = Some(old.text("/type")).filter(|kind| TYPES.contains(kind) && new[INT_OR_STRING] != true);
    if let Some(kind) = kind {
        new["type"] = kind.into();
    } else if !pruned {
        new["nullable"] = true.into();
    }
    let properties =
        old["properties"].as_object().filter(|all| !all.is_empty() && matches!(kind, None | Some("object")));
    if let Some(properties) = properties {
        new["properties"] = properties.iter().map(|(name, field)| (name.clone(), node(field, pruned))).collect();
    } else if kind == Some("object") && old["additionalProperties"].is_object() {
        new["additionalProperties"] = node(&old["additionalProperties"], pruned);
    }
    if kind == Some("array") {
        new["items"] = node(&old["items"], pruned);
    }
    if new[INT_OR_STRING] == true {
        new.unset(PRESERVE);
    } else if kind.is_none() || kind == Some("object") {
        new[PRESERVE] = true.into();
    }
    new
}

pub(super) fn root(old: &Value, pruned: bool) -> Value {
    let mut typed = old.clone();
    *typed.slot(&["type"]) = "object".into();
    typed.unset("additionalProperties");
    let mut new = node(&typed, pruned);
    new.unset("nullable");
    // The API server owns these three, and refuses a schema that says more about them.
    for (name, kind) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        new.pointer_mut(&format!("/properties/{name}")).into_iter().for_each(|field| *field = json!({"type": kind}));
    }
    new
}
