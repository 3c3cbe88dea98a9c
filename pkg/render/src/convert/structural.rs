//! Makes a v1beta1 schema structural, as v1 requires.
//!
//! The result never refuses more than the old schema did. It also prunes nothing, because published examples have
//! fields that their own schema lacks.

use olm_api::Json;
use serde_json::{Value, json};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];

/// What the old CRD did with fields that its schema lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnknownFields {
    Preserved,
    Pruned,
}

/// Converts the schema of a whole resource.
pub fn convert_root(old: &Value, unknown_fields: UnknownFields) -> Value {
    let mut as_object = old.clone();
    *as_object.slot(&["type"]) = "object".into();
    as_object.unset("additionalProperties");

    let mut new = convert(&as_object, unknown_fields);
    new.unset("nullable");

    // The API server owns these three, and refuses a schema that says more about them.
    for (name, type_) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        if let Some(field) = new.pointer_mut(&format!("/properties/{name}")) {
            *field = json!({"type": type_});
        }
    }
    new
}

fn convert(old: &Value, unknown_fields: UnknownFields) -> Value {
    let mut new = json!({});
    if let Value::Object(keywords) = old {
        for (keyword, value) in keywords {
            if is_kept(keyword, value, unknown_fields) {
                new[keyword] = value.clone();
            }
        }
    }

    let type_ = structural_type(old);
    match type_ {
        Some(type_) => new["type"] = type_.into(),
        // Without a type, the old schema let a null through, and the new one would drop it.
        None if unknown_fields == UnknownFields::Preserved => new["nullable"] = true.into(),
        None => {}
    }

    if type_ == Some("array") {
        new["items"] = convert(&old["items"], unknown_fields);
    }

    let may_be_object = matches!(type_, None | Some("object"));
    if may_be_object
        && let Value::Object(properties) = &old["properties"]
        && !properties.is_empty()
    {
        let converted = properties.iter().map(|(name, schema)| (name.clone(), convert(schema, unknown_fields)));
        new["properties"] = converted.collect();
    } else if type_ == Some("object") && old["additionalProperties"].is_object() {
        new["additionalProperties"] = convert(&old["additionalProperties"], unknown_fields);
    }

    if old[INT_OR_STRING] == true {
        new.unset(PRESERVE);
    } else if may_be_object {
        new[PRESERVE] = true.into();
    }
    new
}

/// The type that the new schema states. An int-or-string may state none.
fn structural_type(old: &Value) -> Option<&str> {
    let stated = old.text("/type");

    if TYPES.contains(&stated) && old[INT_OR_STRING] != true { Some(stated) } else { None }
}

/// Whether a keyword is copied as it is. Those that describe structure are rebuilt instead.
fn is_kept(keyword: &str, value: &Value, unknown_fields: UnknownFields) -> bool {
    match keyword {
        PRESERVE | INT_OR_STRING | "x-kubernetes-embedded-resource" | "nullable" => *value == true,
        "description" | "title" => value.is_string(),
        // Only a CRD that pruned could have these.
        "default" | "x-kubernetes-list-type" | "x-kubernetes-list-map-keys" | "x-kubernetes-map-type" => {
            unknown_fields == UnknownFields::Pruned && !value.is_null()
        }
        // An alternative that describes structure cannot be kept, and the others mean nothing without it.
        "anyOf" | "oneOf" | "allOf" => value.as_array().is_some_and(|parts| parts.iter().all(has_only_constraints)),
        _ => is_constraint(keyword, value),
    }
}

fn has_only_constraints(schema: &Value) -> bool {
    schema.as_object().is_some_and(|keywords| keywords.iter().all(|(keyword, value)| is_constraint(keyword, value)))
}

/// Whether a keyword constrains a value without describing its structure, and has an argument of the right type.
fn is_constraint(keyword: &str, value: &Value) -> bool {
    match keyword {
        "minimum" | "maximum" | "multipleOf" => value.is_number(),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => value.is_u64(),
        "exclusiveMinimum" | "exclusiveMaximum" => value.is_boolean(),
        "pattern" | "format" => value.is_string(),
        "enum" => value.is_array(),
        "required" => value.as_array().is_some_and(|names| names.iter().all(Value::is_string)),
        _ => false,
    }
}
