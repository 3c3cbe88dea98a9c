//! What is cached of a copied CSV. There can be tens of thousands, so it is only enough to tell whether one is intact.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use olm_api::{Key, Meta, Resource, labels};
use olm_runtime::client::FIELD_MANAGER;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
#[serde(from = "Wire")]
pub struct Copy {
    /// Without labels and annotations.
    pub metadata: Meta,
    origin: Box<str>,
    /// Of the labels and annotations, among which is the fingerprint of the rest.
    pub digest: u64,
    /// Whether the daemon has written the status, and nobody else anything.
    pub untouched: bool,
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
        let (origin, digest) = (meta.label(labels::COPIED_FROM).into(), Self::digest_of(&meta));
        let Meta { name, namespace, uid, resource_version, generation, deletion_timestamp, .. } = meta;
        let metadata =
            Meta { name, namespace, uid, resource_version, generation, deletion_timestamp, ..Meta::default() };
        Self { metadata, origin, digest, untouched }
    }
}

impl Resource for Copy {
    const METADATA_ONLY: bool = true;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl Copy {
    pub fn digest_of(meta: &Meta) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one((&meta.labels, &meta.annotations))
    }

    pub fn source(&self) -> Key {
        Key::new(&self.origin, &self.metadata.name)
    }
}
