//! The manifests that add signatures to an image. Whatever is already in them is kept as it is.

use olm_oci::{Blob, Image, ImageName, media_type};
use serde_json::{Value, json};

use super::{Layer, LayerKind, MANIFEST, SIGNATURE_ANNOTATION, SIMPLE_LAYER, layers};
use crate::{
    KeyError, Malformed, SigningKey,
    encoding::Base64,
    format::{self, parse, simple},
};

const EMPTY_CONFIG: &str = "application/vnd.oci.empty.v1+json";

#[derive(Debug, thiserror::Error)]
pub enum SignError {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Key(#[from] KeyError),
}

/// The manifest of an image's simple signatures with one more for each name, and the blobs that are new in it.
///
/// There is nothing to write if the key has already signed the digest under all those names.
pub fn with_signatures(
    existing: Option<&[u8]>,
    key: &SigningKey,
    digest: &str,
    names: &[ImageName],
) -> Result<Option<Image>, SignError> {
    let known = existing.map(layers).transpose()?.unwrap_or_default();
    let mut descriptors = existing.map(layers_as_written).transpose()?.unwrap_or_default();
    let mut blobs = Vec::new();

    for name in names {
        let payload = Blob::new(SIMPLE_LAYER, simple::payload(digest, name));
        if blobs.contains(&payload) || known.iter().any(|layer| is_signature_of(layer, &payload, key)) {
            continue;
        }

        let mut descriptor = payload.descriptor();
        descriptor["annotations"] = json!({SIGNATURE_ANNOTATION: Base64(key.sign(&payload.bytes)?)});
        descriptors.push(descriptor);
        blobs.push(payload);
    }
    if blobs.is_empty() {
        return Ok(None);
    }

    let diff_ids: Vec<&Value> = descriptors.iter().map(|descriptor| &descriptor["digest"]).collect();
    let config =
        json!({"architecture": "", "os": "", "config": {}, "rootfs": {"type": "layers", "diff_ids": diff_ids}});
    let config = Blob::of_json(media_type::CONFIG, &config);

    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": media_type::MANIFEST,
        "config": config.descriptor(),
        "layers": descriptors,
    });
    blobs.push(config);
    Ok(Some(artifact(&manifest, blobs)))
}

/// With every field, whether or not it is understood here.
fn layers_as_written(manifest: &[u8]) -> Result<Vec<Value>, Malformed> {
    let manifest: Value = parse(manifest, MANIFEST)?;
    Ok(manifest["layers"].as_array().cloned().unwrap_or_default())
}

fn is_signature_of(layer: &Layer, payload: &Blob, key: &SigningKey) -> bool {
    let LayerKind::Simple { signature, .. } = &layer.kind else {
        return false;
    };
    layer.digest == payload.digest()
        && Base64::decode(signature).is_ok_and(|signature| key.public_key().verifies(&payload.bytes, &signature.0))
}

/// A referrer of the manifest `subject` that holds a Sigstore bundle.
pub fn bundle(key: &SigningKey, subject: &Blob) -> Result<Image, SignError> {
    let layer = Blob::new(format::bundle::MEDIA_TYPE, format::bundle::sign(key, &subject.digest())?);
    let config = Blob::of_json(EMPTY_CONFIG, &json!({}));

    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": media_type::MANIFEST,
        "artifactType": format::bundle::MEDIA_TYPE,
        "config": config.descriptor(),
        "layers": [layer.descriptor()],
        "subject": subject.descriptor(),
        "annotations": {
            "dev.sigstore.bundle.content": "dsse-envelope",
            "dev.sigstore.bundle.predicateType": format::bundle::PREDICATE_TYPE,
        },
    });
    Ok(artifact(&manifest, vec![layer, config]))
}

fn artifact(manifest: &Value, blobs: Vec<Blob>) -> Image {
    Image { manifest: Blob::of_json(media_type::MANIFEST, manifest), platform_manifests: Vec::new(), blobs }
}
