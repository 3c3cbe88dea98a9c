//! Sigstore bundles, the format of cosign 3: a DSSE envelope around an in-toto statement that has a digest and no name.

use olm_oci::is_digest;
use ring::digest::{SHA256, digest as sha256};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Claim, other_key, parse, rekor};
use crate::{
    Cause, KeyError, PublicKey, SigningKey,
    encoding::{Base64, hash_of},
};

pub(crate) const MEDIA_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
/// What tells a signature from an attestation, which comes in the same envelope.
pub(crate) const PREDICATE_TYPE: &str = "https://sigstore.dev/cosign/sign/v1";
const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Bundle {
    #[serde(default)]
    verification_material: Material,
    dsse_envelope: Envelope,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Material {
    #[serde(default)]
    tlog_entries: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload: Base64,
    payload_type: String,
    /// An envelope in a bundle must have exactly one.
    signatures: [EnvelopeSignature; 1],
}

#[derive(Deserialize)]
struct EnvelopeSignature {
    sig: Base64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement {
    subject: Vec<Subject>,
    predicate_type: String,
}

#[derive(Deserialize)]
struct Subject {
    digest: Hashes,
}

#[derive(Deserialize)]
struct Hashes {
    sha256: Option<String>,
}

pub(super) fn claim<'a>(json: &[u8], keys: &'a [PublicKey]) -> Result<Claim<'a>, Cause> {
    let bundle: Bundle = parse(json, "the Sigstore bundle")?;
    let Envelope { payload: Base64(payload), payload_type, signatures: [signature] } = bundle.dsse_envelope;
    let Base64(signature) = signature.sig;

    // An attestation says something about an image, perhaps that it is vulnerable. It does not vouch for the image.
    if payload_type != PAYLOAD_TYPE {
        return Err(Cause::Unsigned);
    }
    let statement: Statement = parse(&payload, "the signed statement")?;
    if statement.predicate_type != PREDICATE_TYPE {
        return Err(Cause::Unsigned);
    }

    let message = signed_bytes(&payload);
    let key = keys.iter().find(|key| key.verifies(&message, &signature)).ok_or_else(|| other_key(keys))?;

    let hashes = statement.subject.into_iter().filter_map(|subject| subject.digest.sha256);
    let entries = bundle.verification_material.tlog_entries;
    Ok(Claim {
        key,
        digests: hashes.map(|hash| format!("sha256:{hash}")).filter(|digest| is_digest(digest)).collect(),
        name: None,
        record: rekor::Record { payload_digest: olm_oci::digest(&payload), signature },
        receipts: entries.into_iter().filter_map(rekor::Receipt::from_bundle_entry).collect(),
    })
}

/// The JSON of a bundle in which the key signs a digest.
pub(crate) fn sign(key: &SigningKey, digest: &str) -> Result<Vec<u8>, KeyError> {
    let statement = json!({
        "_type": STATEMENT_TYPE,
        "subject": [{"digest": {"sha256": hash_of(digest)}}],
        "predicateType": PREDICATE_TYPE,
        "predicate": {},
    });
    Ok(seal(key, &statement)?.to_string().into_bytes())
}

pub(crate) fn seal(key: &SigningKey, statement: &Value) -> Result<Value, KeyError> {
    let payload = statement.to_string().into_bytes();
    let signature = key.sign(&signed_bytes(&payload))?;
    let hint = sha256(&SHA256, key.public_key().der()).as_ref().to_vec();

    Ok(json!({
        "mediaType": MEDIA_TYPE,
        "verificationMaterial": {"publicKey": {"hint": Base64(hint)}},
        "dsseEnvelope": {
            "payload": Base64(payload),
            "payloadType": PAYLOAD_TYPE,
            "signatures": [{"sig": Base64(signature)}],
        },
    }))
}

/// DSSE signs the type of a payload along with it.
fn signed_bytes(payload: &[u8]) -> Vec<u8> {
    let header = format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len());
    [header.as_bytes(), payload].concat()
}
