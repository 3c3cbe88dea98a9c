//! What is cached of a copied CSV. There can be tens of thousands, so it is only enough to tell whether one is intact.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use olm_api::{FIELD_MANAGER, Key, Meta, Resource, labels};
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
#[serde(from = "Wire")]
pub struct Copy {
    /// Without labels and annotations.
    pub metadata: Meta,
    origin: Box<str>,
    pub digests: Digests,
    /// Whether the daemon has written the status, and nobody else anything.
    pub untouched: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct Digests {
    /// Of the annotation that stands for the whole source.
    pub fingerprint: u64,
    /// Of all labels and annotations.
    metadata: u64,
}

impl Digests {
    pub fn of(meta: &Meta) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        Self {
            fingerprint: hasher.hash_one(meta.annotation(labels::FINGERPRINT)),
            metadata: hasher.hash_one((&meta.labels, &meta.annotations)),
        }
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: WireMeta,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireMeta {
    #[serde(default)]
    managed_fields: Vec<Writer>,
    #[serde(flatten)]
    meta: Meta,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Writer {
    manager: String,
    subresource: String,
}

impl From<Wire> for Copy {
    fn from(Wire { metadata: WireMeta { managed_fields, meta } }: Wire) -> Self {
        let untouched = managed_fields.iter().all(|it| it.manager == FIELD_MANAGER)
            && managed_fields.iter().any(|it| it.subresource == "status");
        let (origin, digests) = (meta.label(labels::COPIED_FROM).into(), Digests::of(&meta));
        let Meta { name, namespace, uid, resource_version, generation, deletion_timestamp, .. } = meta;
        let metadata =
            Meta { name, namespace, uid, resource_version, generation, deletion_timestamp, ..Meta::default() };
        Self { metadata, origin, digests, untouched }
    }
}

impl Resource for Copy {
    const METADATA_ONLY: bool = true;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl Copy {
    pub fn source(&self) -> Key {
        Key::new(&self.origin, &self.metadata.name)
    }
}

/// A copy is found by the key of its source, as text.
pub(super) fn index_keys(copy: &Copy) -> Vec<String> {
    vec![copy.source().to_string()]
}
