//! Simple signing, the format of cosign 2 and skopeo: a signature over JSON that has a digest and a name.

use olm_oci::{ImageName, is_digest};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::json;

use super::{Claim, Malformed, other_key, parse, rekor};
use crate::{Cause, PublicKey, encoding::Base64};

const PAYLOAD_TYPE: &str = "cosign container image signature";
const PAYLOAD: &str = "the signed payload";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Signed {
    pub payload: Base64,
    /// In base64.
    pub signature: String,
    /// The JSON of a transparency log's receipt.
    pub receipt: Option<String>,
}

/// The format obliges a reader to refuse whatever it does not understand outside `optional`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Payload {
    critical: Critical,
    #[serde(rename = "optional")]
    _optional: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Critical {
    r#type: String,
    image: Image,
    identity: Identity,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Image {
    docker_manifest_digest: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Identity {
    docker_reference: String,
}

impl Signed {
    /// The payload is read only after its signature has been verified.
    pub(super) fn claim<'a>(&self, keys: &'a [PublicKey]) -> Result<Claim<'a>, Cause> {
        let Base64(payload) = &self.payload;
        let Base64(signature) = Base64::decode(&self.signature).map_err(|_| Malformed("the signature's base64"))?;
        let key = keys.iter().find(|key| key.verifies(payload, &signature)).ok_or_else(|| other_key(keys))?;

        let Payload { critical, .. } = parse(payload, PAYLOAD)?;
        let digest = critical.image.docker_manifest_digest;
        if critical.r#type != PAYLOAD_TYPE || !is_digest(&digest) {
            return Err(Malformed(PAYLOAD).into());
        }
        let name = critical.identity.docker_reference.parse().map_err(|_| Malformed("the signed name"))?;

        Ok(Claim {
            key,
            digests: vec![digest],
            name: Some(name),
            record: rekor::Record { payload_digest: olm_oci::digest(payload), signature },
            receipts: self.receipt.as_deref().and_then(rekor::Receipt::from_annotation).into_iter().collect(),
        })
    }
}

/// It has no time in it, so that signing the same thing again can be recognised.
pub(crate) fn payload(digest: &str, name: &ImageName) -> Vec<u8> {
    let critical = json!({
        "identity": {"docker-reference": name.to_string()},
        "image": {"docker-manifest-digest": digest},
        "type": PAYLOAD_TYPE,
    });
    json!({"critical": critical, "optional": null}).to_string().into_bytes()
}
