//! Tests of reading and extending the manifests that hold signatures.

use olm_oci::{Blob, Image, ImageName, digest};
use serde_json::{Value, json};

use super::*;
use crate::SigningKey;

fn sign(existing: Option<&Image>, key: &SigningKey, names: &[&str]) -> Option<Image> {
    let names: Vec<ImageName> = names.iter().map(|name| name.parse().unwrap()).collect();
    with_signatures(existing.map(|image| image.manifest.bytes.as_slice()), key, &digest("image"), &names).unwrap()
}

fn layers_of(image: &Image) -> Vec<Value> {
    let manifest: Value = serde_json::from_slice(&image.manifest.bytes).unwrap();
    manifest["layers"].as_array().unwrap().clone()
}

#[test]
fn signing_adds_only_what_is_missing_and_keeps_the_rest() {
    let ours = SigningKey::generate().unwrap();
    let theirs = SigningKey::generate().unwrap();

    let first = sign(None, &theirs, &["a.b/c:1"]).unwrap();
    let second = sign(Some(&first), &ours, &["a.b/c:1", "a.b/c:1"]).unwrap();
    assert_eq!(layers_of(&second).len(), 2);
    assert_eq!(layers_of(&second)[..1], layers_of(&first));
    assert_eq!(sign(Some(&second), &ours, &["a.b/c:1"]), None);

    let third = sign(Some(&second), &ours, &["a.b/c:1", "mirror.b/c:1"]).unwrap();
    assert_eq!(layers_of(&third).len(), 3);
    assert_eq!(layers_of(&third)[..2], layers_of(&second));
}

#[test]
fn a_bundle_is_recognised_by_its_key_and_its_subject() {
    let key = SigningKey::generate().unwrap();
    let subject = Blob::new("manifest", b"{}".into());

    let referrer = bundle(&key, &subject).unwrap();
    let [layer] = layers(&referrer.manifest.bytes).unwrap().try_into().unwrap();
    let json = &referrer.blobs.iter().find(|blob| blob.digest() == layer.digest).unwrap().bytes;

    assert!(is_bundle_by(json, key.public_key(), &subject.digest()));
    assert!(!is_bundle_by(json, key.public_key(), &digest("another")));
    assert!(!is_bundle_by(json, SigningKey::generate().unwrap().public_key(), &subject.digest()));
}

#[test]
fn layers_that_cannot_be_signatures_are_left_out() {
    let bundle_type = "application/vnd.dev.sigstore.bundle+json;version=0.2";
    let manifest = json!({"layers": [
        {"mediaType": bundle_type, "digest": digest("good"), "size": 1},
        {"mediaType": bundle_type, "digest": "sha256:../../x", "size": 1},
        {"mediaType": bundle_type, "digest": digest("large"), "size": MAX_LAYER + 1},
        {"mediaType": SIMPLE_LAYER, "digest": digest("no signature"), "size": 1},
        {"mediaType": SIMPLE_LAYER, "digest": digest("long"), "size": 1, "annotations": {
            SIGNATURE_ANNOTATION: "x",
            RECEIPT_ANNOTATION: "x".repeat(MAX_ANNOTATIONS),
        }},
        {"mediaType": "application/spdx+json", "digest": digest("other"), "size": 1},
    ]});

    let [layer] = layers(manifest.to_string().as_bytes()).unwrap().try_into().unwrap();
    assert_eq!(layer.digest, digest("good"));

    assert!(layers(br#"{"layers": null}"#).unwrap().is_empty());
    assert!(layers(b"<html>").is_err());
}

#[test]
fn of_too_many_signatures_the_newest_are_read() {
    let layer = |number: usize| json!({"mediaType": BUNDLE_FAMILY, "digest": digest(number.to_string()), "size": 1});
    let manifest = json!({"layers": (1..=1000).map(layer).collect::<Value>()});

    let read = layers(manifest.to_string().as_bytes()).unwrap();
    assert_eq!(read.len(), MAX_SIGNATURES);
    assert_eq!(read[0].digest, digest("1000"));
}
