//! Builds OCI images in memory, with no container engine. The same input always gives the same bytes.
//!
//! A [`Tree`] of files is packed into a [`Layer`], layers make an [`Image`], and an image can be written as an
//! [`archive`] or pushed by `olm-registry`. This crate has few dependencies, so that `make image` compiles it quickly.

pub mod archive;
mod image;
mod layer;
mod name;

pub use image::{Blob, Image, ImageConfig, Platform, media_type};
pub use layer::{Compression, Layer, Node, Tree};
pub use name::{DOCKER_HUB, ImageName, MalformedName, is_digest};
use sha2::{Digest, Sha256};

/// The name that OCI gives to some content: `sha256:` and its hash.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}

/// The architecture that this program was built for, as Go, OCI and Kubernetes name it.
pub fn host_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86" => "386",
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "loongarch64" => "loong64",
        "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
        "powerpc64" => "ppc64",
        other => other,
    }
}
