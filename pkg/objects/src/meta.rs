//! What names an object: its key, its metadata, and references to it.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Json, Kind,
    field::{is_default, non_empty},
    json,
    time::TimeText,
};

pub type StringMap = BTreeMap<String, String>;

/// Names an object of a known kind. The namespace is empty for a cluster-scoped one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The key of a cluster-scoped object.
    pub fn cluster(name: &str) -> Self {
        Self::new("", name)
    }

    /// The key of an untyped object.
    pub fn of(object: &Value) -> Self {
        Self::new(object.text("/metadata/namespace"), object.text("/metadata/name"))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() {
            return formatter.write_str(&self.name);
        }
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

/// Object metadata, without the managed fields, which would take much of the cache.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    #[serde(skip_serializing_if = "is_default")]
    pub generate_name: String,

    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,

    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,

    #[serde(skip_serializing_if = "is_default")]
    pub resource_version: String,

    #[serde(skip_serializing_if = "is_default")]
    pub generation: i64,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub creation_timestamp: Option<TimeText>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub deletion_timestamp: Option<TimeText>,

    #[serde(skip_serializing_if = "is_default")]
    pub labels: StringMap,

    #[serde(skip_serializing_if = "is_default")]
    pub annotations: StringMap,

    #[serde(skip_serializing_if = "is_default")]
    pub finalizers: Vec<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub owner_references: Vec<OwnerRef>,
}

/// An object that another depends on. The garbage collector deletes an object once all of its owners are gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerRef {
    #[serde(skip_serializing_if = "is_default")]
    pub api_version: String,

    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,

    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,

    #[serde(skip_serializing_if = "is_default")]
    pub controller: Option<bool>,

    #[serde(skip_serializing_if = "is_default")]
    pub block_owner_deletion: Option<bool>,
}

/// A reference to another object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectRef {
    #[serde(skip_serializing_if = "is_default")]
    pub api_version: String,

    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,

    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,

    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,

    #[serde(skip_serializing_if = "is_default")]
    pub resource_version: String,

    #[serde(skip_serializing_if = "is_default")]
    pub field_path: String,
}

impl Meta {
    /// The metadata of an untyped object.
    pub fn of(object: &Value) -> Self {
        json::decode(&object["metadata"]).unwrap_or_default()
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// The value of a label, or `""`.
    pub fn label(&self, key: &str) -> &str {
        self.labels.get(key).map_or("", String::as_str)
    }

    /// The value of an annotation, or `""`.
    pub fn annotation(&self, key: &str) -> &str {
        self.annotations.get(key).map_or("", String::as_str)
    }

    pub fn created_at(&self) -> Option<Timestamp> {
        self.creation_timestamp.as_ref()?.timestamp()
    }

    pub fn deleted_at(&self) -> Option<Timestamp> {
        self.deletion_timestamp.as_ref()?.timestamp()
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn is_owned_by(&self, owner: &Meta) -> bool {
        self.owner_references.iter().any(|reference| reference.uid == owner.uid)
    }

    /// The keys of this object's owners of a kind.
    pub fn owners(&self, kind: &Kind) -> Vec<Key> {
        let owners = self.owner_references.iter().filter(|owner| owner.kind == kind.kind);
        owners.map(|owner| Key::new(&self.namespace, &owner.name)).collect()
    }

    /// An owner reference to this object, which neither controls nor blocks deletion.
    pub fn as_owner(&self, kind: &Kind) -> OwnerRef {
        OwnerRef {
            api_version: kind.api_version.to_string(),
            kind: kind.kind.to_string(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            controller: Some(false),
            block_owner_deletion: Some(false),
        }
    }

    /// An owner reference that makes this object the controller.
    pub fn as_controller(&self, kind: &Kind) -> OwnerRef {
        OwnerRef { controller: Some(true), ..self.as_owner(kind) }
    }

    pub fn reference(&self, kind: &Kind) -> ObjectRef {
        ObjectRef {
            api_version: kind.api_version.to_string(),
            kind: kind.kind.to_string(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            ..ObjectRef::default()
        }
    }
}

/// Whether a name is a DNS label, as that of a namespace must be.
pub fn is_dns_label(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&name.len()) && name.bytes().all(is_allowed) && !name.starts_with('-') && !name.ends_with('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dns_label_is_short_and_lower_case_with_inner_dashes() {
        for name in ["a", "my-app-2", &"a".repeat(63)] {
            assert!(is_dns_label(name), "{name}");
        }
        for name in ["", "-a", "a-", "My-app", "a.b", &"a".repeat(64)] {
            assert!(!is_dns_label(name), "{name}");
        }
    }
}
