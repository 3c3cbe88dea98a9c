//! Bytes as they are written in JSON.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};

/// Bytes that are base64 in a document.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Base64(pub Vec<u8>);

#[derive(Debug, thiserror::Error)]
#[error("a value is not base64")]
pub(crate) struct NotBase64;

impl Base64 {
    /// Line breaks are skipped, since the `base64` command writes them and Go's reader accepts them.
    pub(crate) fn decode(text: &str) -> Result<Self, NotBase64> {
        STANDARD.decode(text.replace(['\r', '\n'], "")).map(Self).map_err(|_| NotBase64)
    }
}

impl TryFrom<String> for Base64 {
    type Error = NotBase64;

    fn try_from(text: String) -> Result<Self, NotBase64> {
        Self::decode(&text)
    }
}

impl From<Base64> for String {
    fn from(bytes: Base64) -> Self {
        STANDARD.encode(bytes.0)
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A digest without the name of its algorithm.
pub(crate) fn hash_of(digest: &str) -> &str {
    digest.trim_start_matches("sha256:")
}
