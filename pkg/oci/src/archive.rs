//! OCI archives: an image as one tar file, which containerd, Podman and skopeo load.

use std::{
    collections::BTreeMap,
    io::{self, Read},
};

use serde_json::{Value, json};

use crate::{Blob, Image, Node, Tree};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("the archive lacks {0:?}")]
    Missing(String),
}

/// The name that an image gets when its archive is loaded.
pub struct Name<'a> {
    /// The registry, repository and tag.
    pub reference: &'a str,
    pub tag: &'a str,
}

pub fn write(image: &Image, name: &Name) -> io::Result<Vec<u8>> {
    let mut tree = Tree::default();
    for blob in image.blobs.iter().chain(&image.platform_manifests).chain([&image.manifest]) {
        tree.insert(format!("blobs/{}", blob.digest().replace(':', "/")), Node::File(blob.bytes.clone()));
    }

    let mut descriptor = image.manifest.descriptor();
    descriptor["annotations"] = json!({
        "io.containerd.image.name": name.reference,
        "org.opencontainers.image.ref.name": name.tag,
    });
    let index = json!({"schemaVersion": 2, "manifests": [descriptor]});
    let layout = json!({"imageLayoutVersion": "1.0.0"});
    tree.insert("index.json", Node::File(index.to_string().into()));
    tree.insert("oci-layout", Node::File(layout.to_string().into()));

    tree.to_tar()
}

/// Reads what [`write`] wrote.
pub fn read(archive: impl Read) -> Result<Image, ReadError> {
    let contents = Contents::read(archive)?;
    let index: Value = serde_json::from_slice(contents.file("index.json")?)?;
    let manifest = contents.blob(&index["manifests"][0])?;
    let document: Value = serde_json::from_slice(&manifest.bytes)?;

    let Some(descriptors) = document["manifests"].as_array() else {
        let blobs = contents.layers_and_config(&manifest)?;
        return Ok(Image { manifest, platform_manifests: Vec::new(), blobs });
    };

    let mut image = Image { manifest, platform_manifests: Vec::new(), blobs: Vec::new() };
    for descriptor in descriptors {
        let platform_manifest = contents.blob(descriptor)?;
        image.blobs.extend(contents.layers_and_config(&platform_manifest)?);
        image.platform_manifests.push(platform_manifest);
    }
    Ok(image)
}

/// The files of an archive. Blobs go by their digests, and other files by their paths.
struct Contents(BTreeMap<String, Vec<u8>>);

impl Contents {
    fn read(archive: impl Read) -> io::Result<Self> {
        let mut files = BTreeMap::new();
        for entry in tar::Archive::new(archive).entries()? {
            let mut entry = entry?;
            let name = entry.path()?.to_string_lossy().replace("blobs/sha256/", "sha256:");

            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes)?;
            files.insert(name, bytes);
        }
        Ok(Self(files))
    }

    fn file(&self, name: &str) -> Result<&[u8], ReadError> {
        self.0.get(name).map(Vec::as_slice).ok_or_else(|| ReadError::Missing(name.into()))
    }

    fn blob(&self, descriptor: &Value) -> Result<Blob, ReadError> {
        let bytes = self.file(descriptor["digest"].as_str().unwrap_or_default())?;
        Ok(Blob::new(descriptor["mediaType"].as_str().unwrap_or_default(), bytes.to_vec()))
    }

    fn layers_and_config(&self, manifest: &Blob) -> Result<Vec<Blob>, ReadError> {
        let document: Value = serde_json::from_slice(&manifest.bytes)?;

        let mut blobs = Vec::new();
        if let Some(layers) = document["layers"].as_array() {
            for layer in layers {
                blobs.push(self.blob(layer)?);
            }
        }
        blobs.push(self.blob(&document["config"])?);
        Ok(blobs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Compression, ImageConfig, Layer, Platform};

    fn image_for(architecture: &str) -> Image {
        let mut tree = Tree::default();
        tree.insert("program", Node::Program(architecture.into()));

        let config = ImageConfig { platform: Platform::linux(architecture), ..ImageConfig::default() };
        Image::new(&config, vec![Layer::gzip(&tree, Compression::fast()).unwrap()])
    }

    #[test]
    fn an_image_and_an_index_are_read_back_whole() {
        let platforms = ["amd64", "arm64"].map(|architecture| (Platform::linux(architecture), image_for(architecture)));

        for image in [image_for("amd64"), Image::index(platforms)] {
            let archive = write(&image, &Name { reference: "example.com/app:v1", tag: "v1" }).unwrap();
            assert_eq!(read(archive.as_slice()).unwrap(), image);
        }
    }

    #[test]
    fn a_missing_file_is_named() {
        let empty = Tree::default().to_tar().unwrap();
        assert_eq!(read(empty.as_slice()).unwrap_err().to_string(), r#"the archive lacks "index.json""#);
    }
}
