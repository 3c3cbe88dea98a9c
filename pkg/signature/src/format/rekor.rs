//! Checks offline that a signature was entered in a Rekor transparency log.
//!
//! The log answers each entry with a signed timestamp, which cosign keeps beside the signature.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    PublicKey,
    encoding::{Base64, hex},
};

/// What an entry has to repeat, besides the signer's key.
pub(crate) struct Record {
    pub payload_digest: String,
    pub signature: Vec<u8>,
}

/// An entry, and the log's signature of it.
#[derive(Deserialize)]
pub(crate) struct Receipt {
    #[serde(rename = "SignedEntryTimestamp")]
    signature: Base64,
    #[serde(rename = "Payload")]
    entry: Entry,
}

/// The log signs canonical JSON, so these fields must stay in the order of their names.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    body: Base64,
    integrated_time: u64,
    #[serde(rename = "logID")]
    log_id: String,
    log_index: u64,
}

#[derive(Deserialize)]
#[serde(tag = "kind", content = "spec", rename_all = "lowercase", rename_all_fields = "camelCase")]
enum Body {
    HashedRekord { data: Data, signature: RekordSignature },
    Dsse { payload_hash: Hash, signatures: [DsseSignature; 1] },
}

#[derive(Deserialize)]
struct Data {
    hash: Hash,
}

#[derive(Deserialize)]
struct Hash {
    algorithm: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RekordSignature {
    content: Base64,
    public_key: RekordKey,
}

#[derive(Deserialize)]
struct RekordKey {
    content: Base64,
}

#[derive(Deserialize)]
struct DsseSignature {
    signature: Base64,
    verifier: Base64,
}

impl Receipt {
    pub(super) fn from_annotation(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    /// A bundle is protobuf's JSON, which writes a number as a string and leaves out a zero.
    pub(super) fn from_bundle_entry(entry: Value) -> Option<Self> {
        let bytes = |pointer| Base64::decode(entry.pointer(pointer)?.as_str()?).ok();
        let number = |field: &str| entry[field].as_str().unwrap_or("0").parse().ok();

        Some(Self {
            signature: bytes("/inclusionPromise/signedEntryTimestamp")?,
            entry: Entry {
                body: bytes("/canonicalizedBody")?,
                integrated_time: number("integratedTime")?,
                log_id: hex(&bytes("/logId/keyId")?.0),
                log_index: number("logIndex")?,
            },
        })
    }

    /// Whether one of the logs has signed an entry for this very signature.
    pub(crate) fn proves(&self, record: &Record, signer: &PublicKey, logs: &[PublicKey]) -> bool {
        let Ok(canonical) = serde_json::to_vec(&self.entry) else {
            return false;
        };
        if !logs.iter().any(|log| log.verifies(&canonical, &self.signature.0)) {
            return false;
        }

        let (hash, signature, key) = match serde_json::from_slice(&self.entry.body.0) {
            Ok(Body::HashedRekord { data, signature }) => (data.hash, signature.content, signature.public_key.content),
            Ok(Body::Dsse { payload_hash, signatures: [only] }) => (payload_hash, only.signature, only.verifier),
            Err(_) => return false,
        };
        format!("{}:{}", hash.algorithm, hash.value) == record.payload_digest
            && signature.0 == record.signature
            && signer.is_written_in(&key.0)
    }
}
