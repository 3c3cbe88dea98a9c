//! Attaches signatures and other artifacts to an image, and keeps those that it has.
//!
//! cosign 2 keeps all signatures of an image in one manifest, and a registry with no referrers API keeps all referrers
//! in one index. Both are under a tag, so writing ours there unread would remove other people's.

use olm_oci::media_type;
use serde_json::{Value, json};

use super::Remote;
use crate::{
    Fault, Result,
    manifest::{Attached, Descriptor, Digest, Manifest},
};

impl Remote<'_> {
    /// Adds the layers of a manifest to those under the subject's tag for them. Its blobs must have been put.
    pub async fn attach(&self, subject: &Digest, attached: Attached, manifest: &Manifest) -> Result<()> {
        let tag = subject.attachment_tag(attached);
        let Some(existing) = self.find_manifest(&tag).await? else {
            return self.put_manifest(&tag, manifest).await;
        };

        match merge(&existing, manifest)? {
            Merge::KeepExisting => Ok(()),
            Merge::Replace => self.put_manifest(&tag, manifest).await,
            Merge::Join { manifest, config } => {
                self.put_blob(&config).await?;
                self.put_manifest(&tag, &manifest).await
            }
        }
    }

    /// Puts a manifest that has a `subject`, so that it is found among that subject's referrers.
    pub async fn add_referrer(&self, referrer: &Manifest) -> Result<()> {
        let Some(Descriptor { digest: subject, .. }) = &referrer.subject else {
            return Err(Fault::Invalid.because(format!("manifest {} has no subject", referrer.digest)));
        };
        self.ensure_manifest(referrer).await?;

        let listed = self.ask(|repository| repository.list_referrers(subject)).await?.unwrap_or_default();
        if listed.contains(&referrer.digest) {
            return Ok(());
        }

        let tag = subject.referrers_tag();
        let existing = self.find_manifest(&tag).await?;
        match index_with(existing.as_ref(), subject, referrer)? {
            Some(index) => self.put_manifest(&tag, &index).await,
            None => Ok(()),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
enum Merge {
    KeepExisting,
    Replace,
    /// Each has layers that the other lacks.
    Join {
        manifest: Box<Manifest>,
        config: Vec<u8>,
    },
}

/// Layers are compared whole: two keys sign the same payload, and their signatures are in the annotations.
fn merge(existing: &Manifest, new: &Manifest) -> Result<Merge> {
    let added: Vec<&Descriptor> = new.layers.iter().filter(|layer| !existing.layers.contains(layer)).collect();
    if added.is_empty() {
        return Ok(Merge::KeepExisting);
    }
    if existing.layers.iter().all(|layer| new.layers.contains(layer)) {
        return Ok(Merge::Replace);
    }

    // cosign adds to a manifest only if its config lists the same layers. They are not compressed.
    let layers: Vec<&Descriptor> = existing.layers.iter().chain(added).collect();
    let diff_ids: Vec<&Digest> = layers.iter().map(|layer| &layer.digest).collect();
    let config =
        json!({"architecture": "", "os": "", "config": {}, "rootfs": {"type": "layers", "diff_ids": diff_ids}});
    let config = config.to_string().into_bytes();

    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": media_type::MANIFEST,
        "config": Descriptor::of(media_type::CONFIG, &config),
        "layers": layers,
    });
    Ok(Merge::Join { manifest: Box::new(Manifest::parse(manifest.to_string())?), config })
}

/// The index for the referrers' tag, with one more entry. `None` if it has that entry.
fn index_with(existing: Option<&Manifest>, subject: &Digest, referrer: &Manifest) -> Result<Option<Manifest>> {
    // Other tools give this tag to the image itself, which is still found by its digest afterwards.
    let mut entries = match existing.filter(|manifest| manifest.digest != *subject) {
        None => Vec::new(),
        Some(index) if index.children.iter().any(|entry| entry.digest == referrer.digest) => return Ok(None),
        Some(index) if index.is_index() => entries_as_written(index),
        Some(_) => {
            let tag = subject.referrers_tag();
            return Err(Fault::Invalid.because(format!("the tag {tag} is for signatures, but names another image")));
        }
    };

    let config_type = referrer.config.as_ref().map(|config| config.media_type.clone());
    entries.push(json!(Descriptor {
        artifact_type: referrer.artifact_type.clone().or(config_type),
        annotations: referrer.annotations.clone(),
        ..referrer.descriptor()
    }));

    let index = json!({"schemaVersion": 2, "mediaType": media_type::INDEX, "manifests": entries});
    Manifest::parse(index.to_string()).map(Some)
}

/// With the fields that a [`Descriptor`] leaves out.
fn entries_as_written(index: &Manifest) -> Vec<Value> {
    let document: Value = serde_json::from_slice(&index.bytes).unwrap_or_default();
    document["manifests"].as_array().cloned().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One payload, as each of these keys signed it.
    fn signed_by(keys: &[&str]) -> Manifest {
        let layer = |key: &&str| Descriptor {
            annotations: [("signature".into(), key.to_string())].into(),
            ..Descriptor::of("payload", b"payload")
        };
        let layers: Vec<Descriptor> = keys.iter().map(layer).collect();

        Manifest::parse(json!({"config": Descriptor::of("config", b"{}"), "layers": layers}).to_string()).unwrap()
    }

    #[test]
    fn a_manifest_that_has_every_signature_is_used_as_it_is() {
        assert_eq!(merge(&signed_by(&["a", "b"]), &signed_by(&["b"])), Ok(Merge::KeepExisting));
        assert_eq!(merge(&signed_by(&["b"]), &signed_by(&["a", "b"])), Ok(Merge::Replace));
    }

    #[test]
    fn signatures_from_both_sides_are_joined_under_a_config_that_lists_them() {
        let Ok(Merge::Join { manifest, config }) = merge(&signed_by(&["a", "b"]), &signed_by(&["b", "c"])) else {
            panic!("the signatures were not joined");
        };
        assert_eq!(manifest.layers, signed_by(&["a", "b", "c"]).layers);
        assert_eq!(manifest.config.unwrap().digest, Digest::of(&config));

        let config: Value = serde_json::from_slice(&config).unwrap();
        assert_eq!(config["rootfs"]["diff_ids"], json!(vec![Digest::of("payload"); 3]));
    }

    #[test]
    fn the_referrers_tag_is_taken_from_the_image_itself_but_from_no_other() {
        let image = signed_by(&[]);
        let referrer = signed_by(&["a"]);

        let index = index_with(Some(&image), &image.digest, &referrer).unwrap().unwrap();
        assert_eq!(index.children.len(), 1);
        assert_eq!(index_with(Some(&index), &image.digest, &referrer), Ok(None));
        assert!(index_with(Some(&signed_by(&["b"])), &image.digest, &referrer).is_err());
    }
}
