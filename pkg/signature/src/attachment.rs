//! The manifests in which signatures are attached to an image.
//!
//! Simple signatures are the layers of one manifest, which a registry keeps under the tag `sha256-HEX.sig`. Each
//! Sigstore bundle is the layer of a manifest of its own, which is one of the image's referrers.

#[cfg(test)]
mod tests;
mod write;

use std::{collections::BTreeMap, slice};

use olm_oci::is_digest;
use serde::Deserialize;
pub use write::{SignError, bundle, with_signatures};

use crate::{
    Malformed, PublicKey, Signature,
    encoding::Base64,
    format::{Format, parse, simple},
};

/// How many signatures of one manifest are read.
pub const MAX_SIGNATURES: usize = 128;
/// A signature has a few kilobytes at most. What is larger is an attestation, such as a bill of materials.
pub const MAX_LAYER: u64 = 64 << 10;
/// The most that a layer's signature and its receipt take together, as annotations.
const MAX_ANNOTATIONS: usize = 16 << 10;

const SIMPLE_LAYER: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
/// What the media type of every version of a bundle begins with.
const BUNDLE_FAMILY: &str = "application/vnd.dev.sigstore.bundle";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const RECEIPT_ANNOTATION: &str = "dev.sigstore.cosign/bundle";

const MANIFEST: &str = "the manifest of its signatures";

/// Go writes an empty list as `null`.
#[derive(Deserialize)]
struct Manifest {
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: String,
    size: u64,
    annotations: Option<BTreeMap<String, String>>,
}

/// A blob that holds a signature, or the payload of one.
#[derive(Clone, Debug)]
pub struct Layer {
    pub digest: String,
    pub size: u64,
    kind: LayerKind,
}

#[derive(Clone, Debug)]
enum LayerKind {
    Simple { signature: String, receipt: Option<String> },
    Bundle,
}

impl Layer {
    fn of(descriptor: Descriptor) -> Option<Self> {
        let Descriptor { media_type, digest, size, annotations, .. } = descriptor;
        if !is_digest(&digest) || size > MAX_LAYER {
            return None;
        }

        if is_bundle(&media_type) {
            return Some(Self { digest, size, kind: LayerKind::Bundle });
        }
        if media_type != SIMPLE_LAYER {
            return None;
        }

        let mut annotations = annotations?;
        let signature = annotations.remove(SIGNATURE_ANNOTATION)?;
        let receipt = annotations.remove(RECEIPT_ANNOTATION);
        if signature.len() + receipt.as_ref().map_or(0, String::len) > MAX_ANNOTATIONS {
            return None;
        }

        Some(Self { digest, size, kind: LayerKind::Simple { signature, receipt } })
    }

    /// Joins the layer with the contents of its blob.
    pub fn signature(&self, blob: Vec<u8>) -> Signature {
        Signature(match self.kind.clone() {
            LayerKind::Simple { signature, receipt } => {
                Format::Simple(simple::Signed { payload: Base64(blob), signature, receipt })
            }
            LayerKind::Bundle => Format::Bundle(Base64(blob)),
        })
    }
}

/// The layers that may be signatures, in a manifest of either kind.
///
/// The newest come first, so it is the oldest that are left out of a list that is too long.
pub fn layers(manifest: &[u8]) -> Result<Vec<Layer>, Malformed> {
    let descriptors = parse::<Manifest>(manifest, MANIFEST)?.layers.unwrap_or_default();
    Ok(descriptors.into_iter().rev().filter_map(Layer::of).take(MAX_SIGNATURES).collect())
}

/// Whether a layer of this type is a Sigstore bundle, be it a signature or an attestation.
pub fn is_bundle(media_type: &str) -> bool {
    media_type.starts_with(BUNDLE_FAMILY)
}

/// Whether a Sigstore bundle is this key's signature of this digest.
pub fn is_bundle_by(json: &[u8], key: &PublicKey, digest: &str) -> bool {
    let signature = Signature(Format::Bundle(Base64(json.into())));
    signature.claim(slice::from_ref(key)).is_ok_and(|claim| claim.digests.iter().any(|signed| signed == digest))
}
