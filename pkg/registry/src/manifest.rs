//! Manifests, indexes and the digests that name them, checked once when they are read.
//!
//! A [`Manifest`] keeps the bytes that it came as, since any other spelling of it would have another digest.

use std::{collections::BTreeMap, fmt, str::FromStr};

use bytes::Bytes;
use olm_oci::{Blob, Image, media_type};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{Error, Fault, Result, http::small_json, reference::is_digest};

/// The most bytes that a manifest may have.
pub const MAX_SIZE: usize = crate::repository::MAX_MANIFEST;
const ALGORITHM: &str = "sha256:";

/// `sha256:` and 64 hexadecimal digits, so it is safe in a URL and in a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(crate::digest(bytes))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn hex(&self) -> &str {
        &self.0[ALGORITHM.len()..]
    }

    /// The tag of the index that lists this manifest's referrers, in a registry that has no API for them.
    pub fn referrers_tag(&self) -> String {
        format!("sha256-{}", self.hex())
    }

    pub fn attachment_tag(&self, attached: Attached) -> String {
        let suffix = match attached {
            Attached::Signatures => "sig",
            Attached::Attestations => "att",
            Attached::Sbom => "sbom",
        };
        format!("sha256-{}.{suffix}", self.hex())
    }
}

impl TryFrom<String> for Digest {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        if !is_digest(&text) {
            let shown: String = text.chars().take(100).collect();
            return Err(Fault::Invalid.because(format!("{shown:?} is not a SHA-256 digest")));
        }
        Ok(Self(text))
    }
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// What cosign 2 keeps beside an image, each under a tag that is made of the image's digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Attached {
    Signatures,
    Attestations,
    Sbom,
}

impl Attached {
    pub const ALL: [Self; 3] = [Self::Signatures, Self::Attestations, Self::Sbom];
}

/// What a manifest says of a blob, or of another manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    #[serde(default)]
    pub media_type: String,
    pub digest: Digest,
    pub size: u64,
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Where else a layer is said to be. These are never dialled.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
}

impl Descriptor {
    pub fn of(media_type: &str, bytes: &[u8]) -> Self {
        Self {
            media_type: media_type.into(),
            digest: Digest::of(bytes),
            size: bytes.len() as u64,
            annotations: BTreeMap::new(),
            urls: Vec::new(),
            artifact_type: None,
        }
    }
}

/// The manifest of an image or of another artifact, or an index of manifests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    pub digest: Digest,
    pub media_type: String,
    pub bytes: Bytes,
    /// The manifests that an index lists.
    pub children: Vec<Descriptor>,
    pub config: Option<Descriptor>,
    pub layers: Vec<Descriptor>,
    /// The manifest that this one is about, as a signature is about an image.
    pub subject: Option<Descriptor>,
    pub artifact_type: Option<String>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    media_type: Option<String>,
    #[serde(default, deserialize_with = "null_as_empty")]
    manifests: Vec<Descriptor>,
    config: Option<Descriptor>,
    #[serde(default, deserialize_with = "null_as_empty")]
    layers: Vec<Descriptor>,
    subject: Option<Descriptor>,
    artifact_type: Option<String>,
    #[serde(default, deserialize_with = "null_as_empty")]
    annotations: BTreeMap<String, String>,
}

impl Manifest {
    pub fn parse(bytes: impl Into<Bytes>) -> Result<Self> {
        let bytes = bytes.into();
        let json = small_json(&bytes)
            .ok_or_else(|| Fault::Invalid.because("its manifest is not JSON, or has too many values"))?;

        if json["schemaVersion"] == 1 {
            return Err(Fault::Invalid.because(
                "its manifest is in Docker's schema 1, which registries and nodes no longer take; it must be built again",
            ));
        }
        let implied_type = implied_media_type(&json)?;

        let document = Document::deserialize(json).map_err(|error| {
            Fault::Invalid.because(format!("its manifest is malformed: {:.300}", error.to_string()))
        })?;

        Ok(Self {
            digest: Digest::of(&bytes),
            media_type: document.media_type.filter(|stated| !stated.is_empty()).unwrap_or_else(|| implied_type.into()),
            bytes,
            children: document.manifests,
            config: document.config,
            layers: document.layers,
            subject: document.subject,
            artifact_type: document.artifact_type,
            annotations: document.annotations,
        })
    }

    /// The layers, and then the config.
    pub fn blobs(&self) -> impl Iterator<Item = &Descriptor> {
        self.layers.iter().chain(&self.config)
    }

    /// An image of one platform in memory. `contents` are those of [`Self::blobs`], in that order.
    pub fn into_image(self, contents: Vec<Vec<u8>>) -> Image {
        let blobs = self.blobs().zip(contents).map(|(blob, bytes)| Blob::new(&blob.media_type, bytes)).collect();

        Image { manifest: Blob::new(&self.media_type, self.bytes.into()), platform_manifests: Vec::new(), blobs }
    }

    pub fn is_index(&self) -> bool {
        self.config.is_none()
    }

    pub fn refers_to(&self, subject: &Digest) -> bool {
        self.subject.as_ref().is_some_and(|stated| stated.digest == *subject)
    }

    pub fn descriptor(&self) -> Descriptor {
        Descriptor::of(&self.media_type, &self.bytes)
    }
}

/// Only OCI's own formats may leave their type out.
fn implied_media_type(json: &Value) -> Result<&'static str> {
    if json["config"].is_object() {
        Ok(media_type::MANIFEST)
    } else if json.get("manifests").is_some() {
        Ok(media_type::INDEX)
    } else {
        Err(Fault::Invalid.because("its manifest has neither a config nor a list of manifests"))
    }
}

/// Go writes an empty list or map as `null`.
fn null_as_empty<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_manifest_with_no_type_is_known_by_its_fields() {
        let config = Descriptor::of("config", b"{}");
        let cases = [
            (json!({"config": config, "layers": null}), media_type::MANIFEST),
            (json!({"manifests": null}), media_type::INDEX),
            (json!({"mediaType": "stated", "manifests": []}), "stated"),
        ];

        for (document, expected) in cases {
            assert_eq!(Manifest::parse(document.to_string()).unwrap().media_type, expected);
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        let cases = [
            (json!({"schemaVersion": 1, "fsLayers": []}), "Docker's schema 1"),
            (json!({"config": {"digest": "sha256:../../etc", "size": 1}}), r#""sha256:../../etc" is not a SHA-256"#),
            (json!({"schemaVersion": 2}), "neither a config nor a list"),
        ];

        for (document, expected) in cases {
            let error = Manifest::parse(document.to_string()).unwrap_err();
            assert!(error.message.contains(expected), "{error}");
        }
    }
}
