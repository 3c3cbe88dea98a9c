//! What is cached of a copied CSV. There can be tens of thousands, so it is only enough to tell whether one is intact.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use olm_api::{FIELD_MANAGER, Key, Meta, Resource, labels, time::TimeText};
use olm_runtime::cache::Packing;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(from = "Received")]
pub struct Copy {
    /// Has no labels, annotations, finalizers or owners.
    pub metadata: Meta,
    source_namespace: Box<str>,
    pub digests: Digests,
    /// Whether the daemon has written the status, and nobody else has written anything.
    pub untouched: bool,
}

impl Copy {
    /// The key of the CSV that this is a copy of.
    pub fn source(&self) -> Key {
        Key::new(&self.source_namespace, &self.metadata.name)
    }
}

impl Resource for Copy {
    const METADATA_ONLY: bool = true;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// A copy is found by the key of its source, as text.
pub(super) fn index_keys(copy: &Copy) -> Vec<String> {
    vec![copy.source().to_string()]
}

/// Hashes that stand in for a copy's labels and annotations. They never leave this process.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Digests {
    /// The hash of the annotation that stands for the whole source.
    pub fingerprint: u64,
    /// The hash of all labels and annotations.
    metadata: u64,
}

impl Digests {
    pub fn of(metadata: &Meta) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();

        Self {
            fingerprint: hasher.hash_one(metadata.annotation(labels::FINGERPRINT)),
            metadata: hasher.hash_one((&metadata.labels, &metadata.annotations)),
        }
    }
}

/// The store holds a copy as a JSON array of about a hundred bytes, without its key or the names of its fields.
pub(super) const PACKING: Packing<Copy> = Packing { pack, unpack };

type Packed = (String, String, i64, Option<TimeText>, Box<str>, u64, u64, bool);

fn pack(copy: &Copy) -> serde_json::Result<String> {
    serde_json::to_string(&(
        &copy.metadata.uid,
        &copy.metadata.resource_version,
        copy.metadata.generation,
        &copy.metadata.deletion_timestamp,
        &copy.source_namespace,
        copy.digests.fingerprint,
        copy.digests.metadata,
        copy.untouched,
    ))
}

fn unpack(key: &Key, text: &str) -> serde_json::Result<Copy> {
    let (uid, resource_version, generation, deletion_timestamp, source_namespace, fingerprint, metadata, untouched) =
        serde_json::from_str::<Packed>(text)?;
    let Key { namespace, name } = key.clone();

    Ok(Copy {
        metadata: Meta { name, namespace, uid, resource_version, generation, deletion_timestamp, ..Meta::default() },
        source_namespace,
        digests: Digests { fingerprint, metadata },
        untouched,
    })
}

/// A copy as the API server sends it.
#[derive(Deserialize)]
struct Received {
    metadata: ReceivedMeta,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReceivedMeta {
    #[serde(default)]
    managed_fields: Vec<ManagedFields>,
    #[serde(flatten)]
    rest: Meta,
}

/// The API server's note of one writer of an object.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ManagedFields {
    manager: String,
    subresource: String,
}

impl From<Received> for Copy {
    fn from(received: Received) -> Self {
        let writers = received.metadata.managed_fields;
        let has_only_our_writes = writers.iter().all(|writer| writer.manager == FIELD_MANAGER);
        let has_status = writers.iter().any(|writer| writer.subresource == "status");

        let whole = received.metadata.rest;

        Self {
            source_namespace: whole.label(labels::COPIED_FROM).into(),
            digests: Digests::of(&whole),
            untouched: has_only_our_writes && has_status,
            metadata: Meta {
                name: whole.name,
                namespace: whole.namespace,
                uid: whole.uid,
                resource_version: whole.resource_version,
                generation: whole.generation,
                deletion_timestamp: whole.deletion_timestamp,
                ..Meta::default()
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn copy_written_by(writers: Value) -> Copy {
        let labels = json!({labels::COPIED_FROM: "operators"});
        let metadata = json!({"namespace": "app", "name": "etcd.v1", "labels": labels, "managedFields": writers});

        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    #[test]
    fn a_copy_knows_its_source_without_keeping_its_labels() {
        let copy = copy_written_by(json!([]));

        assert_eq!(copy.source(), Key::new("operators", "etcd.v1"));
        assert!(copy.metadata.labels.is_empty());
    }

    #[test]
    fn packing_loses_nothing_of_a_copy() {
        let mut copy = copy_written_by(json!([{"manager": FIELD_MANAGER, "subresource": "status"}]));
        copy.metadata.uid = "1234".into();
        copy.metadata.resource_version = "56".into();
        copy.metadata.generation = 7;
        copy.metadata.deletion_timestamp = Some("2025-01-01T00:00:00Z".to_owned().into());

        let text = pack(&copy).unwrap();

        assert_eq!(unpack(&copy.metadata.key(), &text).unwrap(), copy);
    }

    #[test]
    fn a_copy_is_untouched_once_the_daemon_alone_has_written_all_of_it() {
        let our_spec = json!({"manager": FIELD_MANAGER});
        let our_status = json!({"manager": FIELD_MANAGER, "subresource": "status"});
        let an_edit = json!({"manager": "kubectl-edit"});

        assert!(copy_written_by(json!([our_spec, our_status])).untouched);
        assert!(!copy_written_by(json!([our_spec])).untouched);
        assert!(!copy_written_by(json!([our_spec, our_status, an_edit])).untouched);
    }
}
