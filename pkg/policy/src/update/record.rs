//! The record, kept in an annotation, of what a bundle last shipped in an object.
//!
//! It tells what an upgrade has dropped from what somebody else has added, and a shipped value from an admin's.

use std::collections::BTreeSet;

use olm_api::{Json, Meta, StringMap, json, labels};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{values, writers};

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub labels: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub annotations: BTreeSet<String>,
    /// A digest of each value of a Secret or ConfigMap, by its key.
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub values: StringMap,
    /// The number of pods, which an autoscaler may have replaced since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u64>,
}

/// Whether OLM itself sets a label or annotation, so that it is no bundle's to drop.
pub fn is_olms_own(key: &str) -> bool {
    let prefixes = ["olm.", labels::COMPONENT_PREFIX, labels::ALONGSIDE_PREFIX, labels::CA_HASH];
    prefixes.iter().any(|prefix| key.starts_with(prefix))
}

fn shipped_keys(map: StringMap) -> BTreeSet<String> {
    map.into_keys().filter(|key| !is_olms_own(key)).collect()
}

impl Record {
    /// What an object ships.
    pub fn of(object: &Value) -> Self {
        let metadata = Meta::of(object);

        Self {
            labels: shipped_keys(metadata.labels),
            annotations: shipped_keys(metadata.annotations),
            values: values::digests(object),
            replicas: object["spec"]["replicas"].as_u64(),
        }
    }

    /// What was last shipped in a live object.
    pub fn last(live: &Value) -> Self {
        let stored = live["metadata"]["annotations"][labels::SHIPPED].as_str();

        match stored.and_then(|text| serde_json::from_str(text).ok()) {
            Some(record) => record,
            None => Self::from_managed_fields(live),
        }
    }

    /// Without a record, as on what upstream installed, whatever OLM was the last to set counts as shipped.
    fn from_managed_fields(live: &Value) -> Self {
        let mut record = Self { replicas: None, ..Self::of(live) };

        record.labels.retain(|key| writers::is_set_by_olm(live, &["metadata", "labels", key]));
        record.annotations.retain(|key| writers::is_set_by_olm(live, &["metadata", "annotations", key]));
        record.values.retain(|key, _| {
            values::SECTIONS.iter().any(|section| writers::is_set_by_olm(live, &[section, key]))
                || writers::is_applied_as_plain_text(live, key)
        });
        record
    }

    /// Adds what another operator shipped in the same object.
    pub fn include(&mut self, other: Self) {
        self.labels.extend(other.labels);
        self.annotations.extend(other.annotations);

        for (key, digest) in other.values {
            self.values.entry(key).or_insert(digest);
        }
    }

    pub fn store_in(&self, object: &mut Value) {
        if *self != Self::default() {
            *object.slot(&["metadata", "annotations", labels::SHIPPED]) = json::of(self).to_string().into();
        } else if let Some(annotations) = object.pointer_mut("/metadata/annotations") {
            annotations.unset(labels::SHIPPED);
        }
    }
}
