//! The manifests that add signatures to an image. Whatever is already in them is kept as it is.

use std::collections::HashSet;

use olm_oci::{Blob, Image, ImageName, media_type};
use serde_json::{Map, Value, json};

use super::{EMPTY_CONFIG, INDEX, Layer, LayerKind, MANIFEST, SIGNATURE_ANNOTATION, SIMPLE_LAYER, layers};
use crate::{
    KeyError, Malformed, SigningKey,
    encoding::Base64,
    format::{self, parse, simple},
};

const LAYERS: &str = "layers";
const MANIFESTS: &str = "manifests";

#[derive(Debug, thiserror::Error)]
pub enum SignError {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Key(#[from] KeyError),
}

/// The manifest for [`super::signature_tag`] with a simple signature for each name, and the blobs that are new in it.
///
/// There is nothing to write if the key has already signed the digest under all those names.
pub fn with_signatures(
    existing: Option<&[u8]>,
    key: &SigningKey,
    digest: &str,
    names: &[ImageName],
) -> Result<Option<Image>, SignError> {
    let known = existing.map(layers).transpose()?.unwrap_or_default();
    let mut descriptors = existing.map(|json| entries(json, LAYERS, MANIFEST)).transpose()?.unwrap_or_default();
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
        LAYERS: descriptors,
    });
    blobs.push(config);
    Ok(Some(artifact(&manifest, blobs)))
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
        LAYERS: [layer.descriptor()],
        "subject": subject.descriptor(),
        "annotations": {
            "dev.sigstore.bundle.content": "dsse-envelope",
            "dev.sigstore.bundle.predicateType": format::bundle::PREDICATE_TYPE,
        },
    });
    Ok(artifact(&manifest, vec![layer, config]))
}

/// The index for [`super::referrers_tag`], with the manifest of a [`bundle`] added.
pub fn with_referrer(existing: Option<&[u8]>, referrer: &Blob) -> Result<Blob, SignError> {
    let mut descriptors = existing.map(|json| entries(json, MANIFESTS, INDEX)).transpose()?.unwrap_or_default();

    let mut descriptor = referrer.descriptor();
    descriptor["artifactType"] = json!(format::bundle::MEDIA_TYPE);
    if !descriptors.iter().any(|known| is_same_entry(known, &descriptor)) {
        descriptors.push(descriptor);
    }

    let index = json!({"schemaVersion": 2, "mediaType": media_type::INDEX, MANIFESTS: descriptors});
    Ok(Blob::of_json(media_type::INDEX, &index))
}

/// What to write over `destination` so that it lists all that `source` does, and loses nothing of its own.
///
/// Both are manifests of simple signatures, or both are indexes of referrers. There is nothing to write if the
/// destination has it all.
pub fn merged(source: &[u8], destination: &[u8]) -> Result<Option<Vec<u8>>, Malformed> {
    let mut document: Map<String, Value> = parse(source, MANIFEST)?;
    let (field, what) = if document.contains_key(MANIFESTS) { (MANIFESTS, INDEX) } else { (LAYERS, MANIFEST) };

    let offered = entries(source, field, what)?;
    let present = entries(destination, field, what)?;
    if missing_from(&present, &offered).is_empty() {
        return Ok(None);
    }

    let only_in_destination = missing_from(&offered, &present);
    if only_in_destination.is_empty() {
        return Ok(Some(source.into()));
    }

    document.insert(field.into(), [offered, only_in_destination].concat().into());
    Ok(Some(Value::from(document).to_string().into_bytes()))
}

fn missing_from(list: &[Value], wanted: &[Value]) -> Vec<Value> {
    let listed: HashSet<_> = list.iter().map(entry_key).collect();
    wanted.iter().filter(|entry| !listed.contains(&entry_key(entry))).cloned().collect()
}

fn is_same_entry(one: &Value, other: &Value) -> bool {
    entry_key(one) == entry_key(other)
}

/// Two keys that sign the same payload share a blob, and differ in the annotation alone.
fn entry_key(entry: &Value) -> [Option<&str>; 2] {
    [entry["digest"].as_str(), entry["annotations"][SIGNATURE_ANNOTATION].as_str()]
}

/// The descriptors under `field`, whole. A document without that field is of another kind, and must not be replaced.
fn entries(json: &[u8], field: &str, what: &'static str) -> Result<Vec<Value>, Malformed> {
    match parse::<Map<String, Value>>(json, what)?.remove(field) {
        Some(Value::Array(entries)) => Ok(entries),
        Some(Value::Null) => Ok(Vec::new()),
        _ => Err(Malformed(what)),
    }
}

fn artifact(manifest: &Value, blobs: Vec<Blob>) -> Image {
    Image { manifest: Blob::of_json(media_type::MANIFEST, manifest), platform_manifests: Vec::new(), blobs }
}
