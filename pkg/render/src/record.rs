//! How a revision record is stored: gzipped JSON, cut into chunks that each fit a Secret.
//!
//! The daemon writes records, and the client reads them too. Later releases must keep reading this format.

use std::{
    collections::BTreeMap,
    io::{Read, Result},
};

use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use olm_api::{Key, Meta};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::hash;

/// Followed by its key, the owner of a Subscription's records. Each is named as its CSV.
pub const SUBSCRIPTION_PREFIX: &str = "Subscription/";
/// Followed by its name, the owner of an extension's records.
pub const EXTENSION_PREFIX: &str = "ClusterExtension/";
/// The name of the record that names an extension's others.
pub const STATE: &str = "state";

const SECRET_TYPE: &str = "olm.operatorframework.io/revision.v1";
const DATA_KEY: &str = "chunk";

/// A label whose value is the number of the chunk.
pub const CHUNK_LABEL: &str = "olm.operatorframework.io/revision-chunk";

// Every chunk has the same annotations.
pub const OWNER: &str = "olm.operatorframework.io/revision-of";
pub const NAME: &str = "olm.operatorframework.io/revision";
/// The digest of all the chunks together.
pub const DIGEST: &str = "olm.operatorframework.io/digest";
/// When the daemon wrote the record. Unlike a creation time, this survives a backup.
pub const WRITTEN: &str = "olm.operatorframework.io/written";
const CHUNK_COUNT: &str = "olm.operatorframework.io/chunks";
/// `true` if the record holds less than the whole bundle, and otherwise empty.
const PARTIAL: &str = "olm.operatorframework.io/partial";

/// A Secret holds at most 1 MiB, and this stays below that even in base64.
const CHUNK_BYTES: usize = 700 * 1024;
const MAX_UNPACKED_BYTES: u64 = 1 << 30;

/// How much of its bundle a record holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completeness {
    Whole,
    /// Only what could be recovered from the cluster, because the bundle was nowhere to be had.
    Partial,
}

impl Completeness {
    pub fn of(head: &Meta) -> Self {
        if head.annotation(PARTIAL).is_empty() { Self::Whole } else { Self::Partial }
    }

    fn annotation(self) -> &'static str {
        match self {
            Self::Whole => "",
            Self::Partial => "true",
        }
    }
}

/// Names one record.
pub struct Record<'a> {
    pub namespace: &'a str,
    pub owner: &'a str,
    pub name: &'a str,
}

impl Record<'_> {
    pub fn head_key(&self) -> Key {
        self.chunk_key(0)
    }

    pub fn chunk_key(&self, number: usize) -> Key {
        let id = hash::sha256(&format!("{}/{}", self.owner, self.name));
        Key::new(self.namespace, &format!("olm-revision-{id:.20}-{number}"))
    }

    /// The Secrets that hold packed content, with the head first.
    pub fn secrets(
        &self,
        packed: &[u8],
        completeness: Completeness,
        now: Timestamp,
    ) -> impl DoubleEndedIterator<Item = Secret> {
        let chunks = packed.chunks(CHUNK_BYTES);
        let annotations = BTreeMap::from([
            (OWNER.into(), self.owner.into()),
            (NAME.into(), self.name.into()),
            (DIGEST.into(), digest(packed)),
            (CHUNK_COUNT.into(), chunks.len().to_string()),
            (WRITTEN.into(), olm_api::time::text(now)),
            (PARTIAL.into(), completeness.annotation().into()),
        ]);

        chunks.enumerate().map(move |(number, chunk)| {
            let key = self.chunk_key(number);
            let metadata = ObjectMeta {
                namespace: Some(key.namespace),
                name: Some(key.name),
                labels: Some(BTreeMap::from([(CHUNK_LABEL.into(), number.to_string())])),
                annotations: Some(annotations.clone()),
                ..ObjectMeta::default()
            };
            let data = BTreeMap::from([(DATA_KEY.into(), ByteString(chunk.to_vec()))]);

            Secret { metadata, type_: Some(SECRET_TYPE.into()), data: Some(data), ..Secret::default() }
        })
    }
}

fn digest(packed: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(packed))
}

/// Whether these bytes are all of the record that a head describes.
pub fn is_intact(head: &Meta, packed: &[u8]) -> bool {
    digest(packed) == head.annotation(DIGEST)
}

pub fn chunk_count(head: &Meta) -> usize {
    head.annotation(CHUNK_COUNT).parse().unwrap_or(1)
}

pub fn into_chunk(secret: Secret) -> Option<Vec<u8>> {
    let ByteString(chunk) = secret.data?.remove(DATA_KEY)?;
    Some(chunk)
}

pub fn pack(content: &Value) -> Result<Vec<u8>> {
    let mut packed = Vec::new();
    GzEncoder::new(content.to_string().as_bytes(), Compression::default()).read_to_end(&mut packed)?;
    Ok(packed)
}

pub fn unpack(packed: &[u8]) -> Result<Value> {
    let mut text = Vec::new();
    GzDecoder::new(packed).take(MAX_UNPACKED_BYTES).read_to_end(&mut text)?;
    Ok(serde_json::from_slice(&text)?)
}

#[cfg(test)]
mod tests {
    use olm_api::json;
    use serde_json::json;

    use super::*;

    const RECORD: Record = Record { namespace: "olm", owner: "Subscription/db/etcd", name: "etcd.v1" };

    #[test]
    fn a_chunk_is_stored_as_earlier_releases_stored_it() {
        let now = "2025-01-01T12:00:00.5Z".parse().unwrap();
        let secrets: Vec<_> = RECORD.secrets(b"abc", Completeness::Whole, now).collect();

        let expected = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "namespace": "olm",
                "name": "olm-revision-1e620fbeefd36773dda2-0",
                "labels": {"olm.operatorframework.io/revision-chunk": "0"},
                "annotations": {
                    "olm.operatorframework.io/revision-of": "Subscription/db/etcd",
                    "olm.operatorframework.io/revision": "etcd.v1",
                    "olm.operatorframework.io/digest":
                        "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
                    "olm.operatorframework.io/chunks": "1",
                    "olm.operatorframework.io/written": "2025-01-01T12:00:00Z",
                    "olm.operatorframework.io/partial": "",
                },
            },
            "type": "olm.operatorframework.io/revision.v1",
            "data": {"chunk": "YWJj"},
        });
        assert_eq!(json::of(&secrets), json!([expected]));
    }

    #[test]
    fn large_content_is_cut_into_chunks_that_join_up_again() {
        let packed: Vec<u8> = (0..=u8::MAX).cycle().take(CHUNK_BYTES + 1).collect();
        let secrets: Vec<_> = RECORD.secrets(&packed, Completeness::Partial, Timestamp::UNIX_EPOCH).collect();

        let head = Meta::of(&json::of(&secrets[0]));
        assert_eq!(head.key(), RECORD.head_key());
        assert_eq!(chunk_count(&head), 2);
        assert_eq!(Completeness::of(&head), Completeness::Partial);

        let joined: Vec<u8> = secrets.into_iter().filter_map(into_chunk).flatten().collect();
        assert!(joined == packed);
    }
}
