//! What a status says of the signatures of a catalog, a bundle or a chart.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::field::{is_default, non_empty};

/// How much of a key's fingerprint people are shown: `sha256:` and 16 digits.
const SHORT_FINGERPRINT: usize = 23;

/// How content met the daemon's signature policy. A daemon that has no policy does not set it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Verification {
    /// False if the policy accepts the content without a signature.
    pub verified: bool,

    /// The image that was verified, by digest.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub image: Option<String>,

    /// The key that met each requirement of the policy.
    #[serde(skip_serializing_if = "is_default")]
    pub keys: Vec<VerifyingKey>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct VerifyingKey {
    /// The SHA-256 digest of the public key's DER form.
    #[serde(skip_serializing_if = "is_default")]
    pub fingerprint: String,

    /// The name of the key's file, unless the policy holds the key itself.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub file: Option<String>,
}

impl Verification {
    /// Of content that the policy accepts without a signature.
    pub fn not_required() -> Self {
        Self::default()
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.verified {
            return formatter.write_str("not required by the policy");
        }

        let keys: Vec<_> = self.keys.iter().map(VerifyingKey::to_string).collect();
        write!(formatter, "verified with {}", keys.join(" and "))
    }
}

impl fmt::Display for VerifyingKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fingerprint = &self.fingerprint;

        match &self.file {
            Some(file) => write!(formatter, "{file} ({fingerprint:.SHORT_FINGERPRINT$})"),
            None => write!(formatter, "{fingerprint:.SHORT_FINGERPRINT$}"),
        }
    }
}
