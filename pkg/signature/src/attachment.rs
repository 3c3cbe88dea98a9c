//! Where a registry keeps an image's signatures, and the manifests that hold them.
//!
//! Simple signatures are the layers of one manifest, under [`signature_tag`]. Each Sigstore bundle is the layer of a
//! manifest of its own, which the registry lists among the image's referrers. Where a registry has no referrers API,
//! signers keep that list themselves, as an index under [`referrers_tag`].

#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeMap;

use olm_oci::is_digest;
use serde::{Deserialize, de::IgnoredAny};
pub use write::{SignError, bundle, merged, with_referrer, with_signatures};

use crate::{
    Malformed, Signature,
    encoding::{Base64, hash_of},
    format::{Format, parse, simple},
};

/// How many signatures of one manifest are read.
pub const MAX_SIGNATURES: usize = 128;
/// How many referrers of one image are opened.
pub const MAX_REFERRERS: usize = 64;
/// A signature has a few kilobytes at most. What is larger is an attestation, such as a bill of materials.
pub const MAX_LAYER: u64 = 64 << 10;

const SIMPLE_LAYER: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
/// What the media type of every version of a bundle begins with.
const BUNDLE_FAMILY: &str = "application/vnd.dev.sigstore.bundle";
const EMPTY_CONFIG: &str = "application/vnd.oci.empty.v1+json";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const RECEIPT_ANNOTATION: &str = "dev.sigstore.cosign/bundle";

const MANIFEST: &str = "the manifest of its signatures";
const INDEX: &str = "the list of its referrers";

pub fn signature_tag(digest: &str) -> String {
    format!("{}.sig", referrers_tag(digest))
}

pub fn referrers_tag(digest: &str) -> String {
    format!("sha256-{}", hash_of(digest))
}

/// A manifest or an index. Go writes an empty list as `null`.
#[derive(Deserialize)]
struct Listing {
    layers: Option<Vec<Descriptor>>,
    manifests: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: String,
    size: u64,
    artifact_type: Option<String>,
    annotations: Option<BTreeMap<String, String>>,
    platform: Option<IgnoredAny>,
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

        if media_type.starts_with(BUNDLE_FAMILY) {
            return Some(Self { digest, size, kind: LayerKind::Bundle });
        }
        if media_type != SIMPLE_LAYER {
            return None;
        }

        let mut annotations = annotations?;
        let signature = annotations.remove(SIGNATURE_ANNOTATION)?;
        let receipt = annotations.remove(RECEIPT_ANNOTATION);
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

/// The layers that may be signatures, of the manifest under [`signature_tag`] or of a referrer.
///
/// The newest come first, so it is the oldest that are left out of a list that is too long.
pub fn layers(manifest: &[u8]) -> Result<Vec<Layer>, Malformed> {
    let descriptors = parse::<Listing>(manifest, MANIFEST)?.layers.unwrap_or_default();
    Ok(descriptors.into_iter().rev().filter_map(Layer::of).take(MAX_SIGNATURES).collect())
}

/// Whether a referrer holds a Sigstore bundle of any size, be it a signature or an attestation.
pub fn has_bundle(manifest: &[u8]) -> bool {
    let descriptors = parse::<Listing>(manifest, MANIFEST).ok().and_then(|listing| listing.layers);
    descriptors.iter().flatten().any(|layer| layer.media_type.starts_with(BUNDLE_FAMILY))
}

/// The digests of the referrers that are worth opening, the likeliest first.
///
/// A list does not reliably say which are bundles, since cosign gives the type of a bundle's empty config there.
pub fn referrers(index: &[u8]) -> Result<Vec<String>, Malformed> {
    let mut entries = parse::<Listing>(index, INDEX)?.manifests.unwrap_or_default();

    // oc-mirror gives the same tag to the image itself, whose children have platforms.
    entries.retain(|entry| is_digest(&entry.digest) && entry.platform.is_none());
    entries.reverse();
    entries.sort_by_key(|entry| match entry.artifact_type.as_deref() {
        Some(kind) if kind.starts_with(BUNDLE_FAMILY) => 0,
        Some(EMPTY_CONFIG) | None => 1,
        Some(_) => 2,
    });

    Ok(entries.into_iter().take(MAX_REFERRERS).map(|entry| entry.digest).collect())
}
