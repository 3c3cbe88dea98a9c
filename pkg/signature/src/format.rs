//! cosign's two formats of signature, and what a signature says once a key has been seen to have made it.

pub(crate) mod bundle;
pub(crate) mod rekor;
pub(crate) mod simple;

use olm_oci::ImageName;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Cause, PublicKey, encoding::Base64};

/// A signature as a registry gave it. Nothing about it has been checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature(pub(crate) Format);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Format {
    /// What cosign 2 and skopeo write.
    Simple(simple::Signed),
    /// What cosign 3 writes: the JSON of a Sigstore bundle.
    Bundle(Base64),
}

/// What one of the trusted keys has signed.
pub(crate) struct Claim<'a> {
    pub key: &'a PublicKey,
    pub digests: Vec<String>,
    /// A Sigstore bundle has none.
    pub name: Option<ImageName>,
    /// What has to be in a transparency log, if the policy names one.
    pub record: rekor::Record,
    pub receipts: Vec<rekor::Receipt>,
}

impl Signature {
    pub(crate) fn claim<'a>(&self, keys: &'a [PublicKey]) -> Result<Claim<'a>, Cause> {
        match &self.0 {
            Format::Simple(signed) => signed.claim(keys),
            Format::Bundle(json) => bundle::claim(&json.0, keys),
        }
    }
}

/// A document from a registry does not have the form that it should. The message quotes nothing of the document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0} is malformed")]
pub struct Malformed(pub(crate) &'static str);

pub(crate) fn parse<T: DeserializeOwned>(json: &[u8], what: &'static str) -> Result<T, Malformed> {
    serde_json::from_slice(json).map_err(|_| Malformed(what))
}

fn other_key(keys: &[PublicKey]) -> Cause {
    Cause::OtherKey {
        trusted: keys.iter().map(|key| key.name().clone()).collect(),
        has_ed25519: keys.iter().any(PublicKey::is_ed25519),
    }
}
