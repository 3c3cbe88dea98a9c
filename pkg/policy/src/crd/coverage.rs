//! Compares two CRDs by the versions and the fields that they have room for.

use olm_api::Json;
use serde_json::Value;

pub(super) fn versions(crd: &Value) -> &[Value] {
    crd.list("/spec/versions")
}

pub(super) fn version<'a>(crd: &'a Value, name: &str) -> Option<&'a Value> {
    versions(crd).iter().find(|version| version["name"] == name)
}

pub(super) fn served_versions(crd: &Value) -> Vec<&str> {
    let served = versions(crd).iter().filter(|version| version["served"] == true);
    served.map(|version| version.text("/name")).collect()
}

pub(super) fn schema(version: &Value) -> &Value {
    &version["schema"]["openAPIV3Schema"]
}

/// What the API server does with a field of an object that has this schema.
pub(super) enum Room<'a> {
    /// It is kept, and what is inside it is pruned by this schema.
    Described(&'a Value),
    /// It is kept whole.
    Open,
    /// It is dropped.
    None,
}

pub(super) fn keeps_unknown_fields(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true
}

pub(super) fn room_for<'a>(schema: &'a Value, field: &str) -> Room<'a> {
    if schema["x-kubernetes-embedded-resource"] == true && is_object_header(field) {
        return Room::Open;
    }
    if let Some(described) = schema["properties"].get(field) {
        return Room::Described(described);
    }
    if schema["additionalProperties"].is_object() {
        return Room::Described(&schema["additionalProperties"]);
    }
    if keeps_unknown_fields(schema) { Room::Open } else { Room::None }
}

/// The fields that every Kubernetes object has, whatever its schema says.
pub(super) fn is_object_header(field: &str) -> bool {
    ["apiVersion", "kind", "metadata"].contains(&field)
}

/// Whether `outer` keeps every field that `inner` keeps.
pub(super) fn schema_covers(outer: &Value, inner: &Value) -> bool {
    let is_open = keeps_unknown_fields(outer);

    if keeps_unknown_fields(inner) {
        // A field that only `outer` describes was kept whole before, and may now be pruned inside.
        let mut described = outer["properties"].as_object().into_iter().flatten();
        let prunes_inside = |schema: &Value| schema["type"] == "object" || schema["type"] == "array";

        if !is_open || described.any(|(field, schema)| inner["properties"][field].is_null() && prunes_inside(schema)) {
            return false;
        }
    }

    for container in ["items", "additionalProperties"] {
        let is_covered = match (outer[container].is_object(), inner[container].is_object()) {
            (true, true) => schema_covers(&outer[container], &inner[container]),
            (false, true) => is_open,
            (_, false) => true,
        };
        if !is_covered {
            return false;
        }
    }

    let mut fields = inner["properties"].as_object().into_iter().flatten();
    fields.all(|(field, inner_schema)| match room_for(outer, field) {
        Room::Described(outer_schema) => schema_covers(outer_schema, inner_schema),
        Room::Open => true,
        Room::None => false,
    })
}

/// Whether `new`, the schema of a whole resource, keeps every value that a user can set under `old`. A status is not one.
pub(super) fn keeps_values(new: &Value, old: &Value) -> bool {
    let mut old = old.clone();

    if let Some(fields) = old.get_mut("properties") {
        fields.unset("status");
    }
    schema_covers(new, &old)
}

/// The schema of a whole resource, without the fields that the API server keeps in any case.
fn without_header(version: &Value) -> Value {
    let mut schema = schema(version).clone();

    if let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        fields.retain(|field, _| !is_object_header(field));
    }
    schema
}

/// Whether `outer` serves every version that `inner` does, with all of its fields and subresources.
pub(super) fn covers(outer: &Value, inner: &Value) -> bool {
    let is_same_kind = ["/spec/scope", "/spec/names/kind"].iter().all(|field| outer.text(field) == inner.text(field));

    let covers_version = |inner_version: &Value| {
        let Some(outer_version) = version(outer, inner_version.text("/name")) else {
            return false;
        };
        let mut subresources = inner_version["subresources"].as_object().into_iter().flatten();

        outer_version["served"] == true
            && subresources.all(|(name, _)| outer_version["subresources"].get(name).is_some())
            && schema_covers(schema(outer_version), &without_header(inner_version))
    };

    is_same_kind && versions(inner).iter().filter(|version| version["served"] == true).all(covers_version)
}
