//! Reading and editing untyped objects. Unlike indexing, nothing here panics on an unexpected shape.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

/// A JSON object.
pub type Fields = Map<String, Value>;

/// Access to a JSON value whose shape is not known to be right.
pub trait Json {
    /// The string at a JSON pointer, or `""`.
    fn text(&self, pointer: &str) -> &str;

    /// The array at a JSON pointer, or an empty one.
    fn list(&self, pointer: &str) -> &[Value];

    /// The elements of the array at a JSON pointer, to edit in place.
    fn each_mut(&mut self, pointer: &str) -> &mut [Value];

    /// The value at a path of keys, making objects on the way.
    fn slot(&mut self, path: &[&str]) -> &mut Value;

    /// This value as an object, which it becomes if it is anything else.
    fn fields(&mut self) -> &mut Fields;

    /// This value as an array, which it becomes if it is anything else.
    fn items(&mut self) -> &mut Vec<Value>;

    /// Removes a key, if this is an object that has it.
    fn unset(&mut self, key: &str) -> Option<Value>;
}

impl Json for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn list(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn each_mut(&mut self, pointer: &str) -> &mut [Value] {
        self.pointer_mut(pointer).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
    }

    fn slot(&mut self, path: &[&str]) -> &mut Value {
        let mut value = self;
        for key in path {
            value = value.fields().entry(*key).or_insert(Value::Null);
        }
        value
    }

    fn fields(&mut self) -> &mut Fields {
        match self {
            Value::Object(fields) => fields,
            other => {
                *other = Value::Object(Map::new());
                other.fields()
            }
        }
    }

    fn items(&mut self) -> &mut Vec<Value> {
        match self {
            Value::Array(items) => items,
            other => {
                *other = Value::Array(Vec::new());
                other.items()
            }
        }
    }

    fn unset(&mut self, key: &str) -> Option<Value> {
        self.as_object_mut()?.remove(key)
    }
}

/// One of our own types as JSON. They have only string keys, so this cannot fail.
pub fn of(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

/// Decodes as Go does, where `null` is the same as absent.
pub fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, serde_json::Error> {
    // Most objects have no `null` in a typed field, and so need not be copied.
    if let Ok(decoded) = T::deserialize(value) {
        return Ok(decoded);
    }

    let mut value = value.clone();
    drop_nulls(&mut value);
    T::deserialize(&value)
}

/// Removes every field and list item that is `null`, at any depth.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                drop_nulls(field);
            }
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            for item in items {
                drop_nulls(item);
            }
        }
        _ => {}
    }
}

/// A scalar as the string that a Go string field would hold after reading YAML.
pub fn scalar_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// Applies a JSON merge patch (RFC 7386).
pub fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else {
        *target = patch.clone();
        return;
    };
    let fields = target.fields();
    for (key, change) in changes {
        if change.is_null() {
            fields.remove(key);
        } else {
            merge(fields.entry(key).or_insert(Value::Null), change);
        }
    }
}

/// The merge patch that turns `from` into `to`.
pub fn diff(from: &Value, to: &Value) -> Value {
    let Value::Object(old_fields) = from else { return to.clone() };
    let Value::Object(new_fields) = to else { return to.clone() };

    let mut patch = Fields::new();
    for (key, new) in new_fields {
        if old_fields.get(key) != Some(new) {
            patch.insert(key.clone(), diff(&from[key], new));
        }
    }
    for key in old_fields.keys() {
        if !new_fields.contains_key(key) {
            patch.insert(key.clone(), Value::Null);
        }
    }
    Value::Object(patch)
}

/// Whether `live` has everything that `wanted` states. What the server added by default is no difference.
pub fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Null) => true,
        (Value::Object(_) | Value::Null, Value::Object(fields)) => {
            fields.iter().all(|(key, field)| covers(&live[key], field))
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| covers(live, wanted))
        }
        // The server writes 1.0 as 1.
        (Value::Number(live), Value::Number(wanted)) if live.is_f64() || wanted.is_f64() => {
            live.as_f64() == wanted.as_f64()
        }
        // The server leaves out what is empty.
        (Value::Null, Value::Array(items)) => items.is_empty(),
        (Value::Null, Value::String(text)) => text.is_empty(),
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_diff_merges_back_to_its_target() {
        let mut from = json!({"a": {"b": 1, "c": [1]}, "gone": true, "same": 1});
        let to = json!({"a": {"b": 2, "d": {}}, "same": 1});
        let patch = diff(&from, &to);
        assert_eq!(patch, json!({"a": {"b": 2, "c": null, "d": {}}, "gone": null}));
        merge(&mut from, &patch);
        assert_eq!(from, to);
    }

    #[test]
    fn defaults_are_covered_and_edits_are_not() {
        let wanted = json!({"ports": [{"port": 80}], "rules": []});
        assert!(covers(&json!({"ports": [{"port": 80, "protocol": "TCP"}]}), &wanted));
        assert!(!covers(&json!({"ports": [{"port": 81}]}), &wanted));
        assert!(!covers(&json!({"ports": [{"port": 80}, {"port": 81}]}), &wanted));
    }
}
