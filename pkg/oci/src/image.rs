//! Images: the manifest and config that tie layers together, and the index that ties platforms together.

use serde_json::{Value, json};

use crate::{Layer, digest};

pub mod media_type {
    pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
    pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
    pub const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
    pub const GZIP_LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
}

/// Content that is found by its digest: a layer, a config, a manifest or an index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blob {
    pub media_type: String,
    pub bytes: Vec<u8>,
}

impl Blob {
    pub fn new(media_type: &str, bytes: Vec<u8>) -> Self {
        Self { media_type: media_type.into(), bytes }
    }

    pub fn of_json(media_type: &str, document: &Value) -> Self {
        Self::new(media_type, document.to_string().into_bytes())
    }

    pub fn digest(&self) -> String {
        digest(&self.bytes)
    }

    /// How a manifest or an index refers to this blob.
    pub fn descriptor(&self) -> Value {
        json!({"mediaType": self.media_type, "digest": self.digest(), "size": self.bytes.len()})
    }
}

/// What an image runs on, in Go's names. The default is `linux/amd64`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Platform {
    pub os: String,
    pub architecture: String,
}

impl Platform {
    pub fn linux(architecture: &str) -> Self {
        Self { os: "linux".into(), architecture: architecture.into() }
    }
}

impl Default for Platform {
    fn default() -> Self {
        Self::linux("amd64")
    }
}

/// All that an image says of itself, apart from its layers.
#[derive(Clone, Debug, Default)]
pub struct ImageConfig {
    pub platform: Platform,
    /// A time in RFC 3339.
    pub created: Option<String>,
    /// The defaults of a container, such as `Entrypoint`, `User` and `Labels`.
    pub container: Value,
}

/// An image and all that it refers to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// What a tag points at. It is an index if the image has several platforms.
    pub manifest: Blob,
    /// The manifests that an index lists.
    pub platform_manifests: Vec<Blob>,
    /// The layers and configs.
    pub blobs: Vec<Blob>,
}

impl Image {
    /// An image for one platform. The lowest layer comes first.
    pub fn new(config: &ImageConfig, layers: Vec<Layer>) -> Self {
        let diff_ids: Vec<&str> = layers.iter().map(|layer| layer.diff_id.as_str()).collect();
        let mut document = json!({
            "architecture": config.platform.architecture,
            "os": config.platform.os,
            "config": config.container,
            "rootfs": {"type": "layers", "diff_ids": diff_ids},
        });
        if let Some(created) = &config.created {
            document["created"] = json!(created);
        }
        let config_blob = Blob::of_json(media_type::CONFIG, &document);

        let mut blobs: Vec<Blob> = layers.into_iter().map(|layer| layer.blob).collect();
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": media_type::MANIFEST,
            "config": config_blob.descriptor(),
            "layers": blobs.iter().map(Blob::descriptor).collect::<Value>(),
        });
        blobs.push(config_blob);

        Self { manifest: Blob::of_json(media_type::MANIFEST, &manifest), platform_manifests: Vec::new(), blobs }
    }

    /// Joins images of one platform each under an index.
    pub fn index(images: impl IntoIterator<Item = (Platform, Image)>) -> Self {
        let mut descriptors = Vec::new();
        let mut platform_manifests = Vec::new();
        let mut blobs = Vec::new();

        for (platform, image) in images {
            let mut descriptor = image.manifest.descriptor();
            descriptor["platform"] = json!({"os": platform.os, "architecture": platform.architecture});

            descriptors.push(descriptor);
            platform_manifests.push(image.manifest);
            blobs.extend(image.blobs);
        }

        let index = json!({"schemaVersion": 2, "mediaType": media_type::INDEX, "manifests": descriptors});
        Self { manifest: Blob::of_json(media_type::INDEX, &index), platform_manifests, blobs }
    }

    pub fn digest(&self) -> String {
        self.manifest.digest()
    }
}
