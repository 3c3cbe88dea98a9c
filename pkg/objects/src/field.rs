//! How fields are read and written, so that the JSON is the same as that of Go's types.
//!
//! An absent field reads as its default, and most fields are left out while they hold their default. Names and
//! fingerprints are hashes of this JSON, so neither the order of a struct's fields nor what is left out may change.

use schemars::Schema;
use serde::{Deserialize, Deserializer};

use crate::Json;

/// For `skip_serializing_if`. This is Go's `omitempty`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// For `deserialize_with`. Go cannot tell an empty string from an absent one, so both read as `None`.
///
/// `null` is refused here, as it is by a plain `String`. [`crate::json::decode`] then drops every `null` of the object,
/// those in its untyped parts too, and stored fingerprints depend on that.
pub fn non_empty<'de, D: Deserializer<'de>, T: From<String>>(deserializer: D) -> Result<Option<T>, D::Error> {
    let text = String::deserialize(deserializer)?;
    if text.is_empty() {
        return Ok(None);
    }
    Ok(Some(T::from(text)))
}

/// The value for an optional field, from text in which an empty string means absent.
pub fn optional<T: From<String>>(text: impl Into<String>) -> Option<T> {
    let text = text.into();
    if text.is_empty() {
        return None;
    }
    Some(T::from(text))
}

/// An optional field as text, for a table or a message. An absent one is the empty string.
pub fn text<T: AsRef<str>>(field: &Option<T>) -> &str {
    field.as_ref().map_or("", T::as_ref)
}

/// For `#[schemars(transform)]` on a struct with fields that are written even when they hold their default.
///
/// schemars would declare those defaults in the schema, and the API server would then add them to stored objects.
pub fn without_defaults(schema: &mut Schema) {
    let Some(properties) = schema.get_mut("properties") else { return };
    for property in properties.fields().values_mut() {
        property.unset("default");
    }
}
