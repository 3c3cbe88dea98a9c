//! An OCI registry in memory, on loopback. A repository's name chooses how it behaves:
//!
//! | Name           | Behaviour                                                                                  |
//! |----------------|--------------------------------------------------------------------------------------------|
//! | `private/…`    | wants a token, which it gives to `user:secret`                                             |
//! | `basic/…`      | wants the login `user:secret` itself                                                       |
//! | `rough/…`      | answers each path once with 429, breaks off each blob halfway, and uses zstd and an index  |
//! | `flaky/…`      | fails the first request of each method and path                                            |
//! | `apart/…`      | mounts no blob from another repository                                                     |
//! | `referrers/…`  | has the referrers API, as has a name with that as its second part                          |
//! | `index/…`      | puts each image in an index                                                                |
//! | `stalling/…`   | never ends its first answer                                                                |
//! | `charts/…`     | holds Helm charts                                                                          |
//! | `moved/PORT/…` | redirects to another port of `localhost`                                                   |
//!
//! Tags are listed two to a page. The chart repositories below `/helm/` know `basic/…` and `moved/PORT/…` too.

mod charts;
mod server;
mod uploads;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use axum::Router;
use olm_oci::{Blob, Compression, Image, ImageConfig, Layer, Node, Platform, Tree};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{listen, serve};

const ZSTD_LAYER: &str = "application/vnd.oci.image.layer.v1.tar+zstd";
const HELM_CHART: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

/// The contents of files, by their relative paths.
pub type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone)]
pub struct Registry {
    /// The address and the port.
    pub host: String,
    storage: Arc<Mutex<Storage>>,
}

#[derive(Default)]
struct Storage {
    /// Blobs and manifests, by the path of their URL.
    contents: HashMap<String, Vec<u8>>,
    /// What has been sent of blobs that come in several requests, by the path of their upload.
    uploads: HashMap<String, Vec<u8>>,
    /// Every request so far, as `METHOD PATH RANGE`.
    requests: Vec<String>,
}

impl Registry {
    pub fn start() -> Self {
        let (listener, address) = listen();
        let registry = Self { host: address.to_string(), storage: Arc::default() };

        serve(listener, Router::new().fallback(server::answer).with_state(registry.clone()));
        registry
    }

    /// Publishes files as the image `repository:tag`, with these fields in its config. Returns its reference.
    pub fn push(&self, name: &str, files: &Files, config: Value) -> String {
        let (repository, tag) = name.split_once(':').expect("a tag");
        let image = build_image(repository, files, config).expect("an image");
        self.storage.lock().add(repository, tag, image);

        format!("{}/{name}", self.host)
    }

    /// Publishes an image as it is. `target` is a tag or a digest.
    pub fn add(&self, repository: &str, target: &str, image: Image) {
        self.storage.lock().add(repository, target, image);
    }

    /// What is served at a path below `/v2/`, such as `db/manifests/1.0`.
    pub fn content(&self, path: &str) -> Option<Vec<u8>> {
        self.storage.lock().contents.get(&format!("/v2/{path}")).cloned()
    }

    /// Lets `keep` change what is served at each path that holds some text. If it returns false, that is removed.
    pub fn edit(&self, text: &str, keep: impl Fn(&mut Vec<u8>) -> bool) {
        self.storage.lock().contents.retain(|path, content| !path.contains(text) || keep(content));
    }

    /// The requests so far that hold some text, as `METHOD PATH RANGE`.
    pub fn requests(&self, text: &str) -> Vec<String> {
        self.storage.lock().requests_with(text).cloned().collect()
    }
}

impl Storage {
    fn add(&mut self, repository: &str, tag: &str, image: Image) {
        let root = format!("/v2/{repository}");
        self.contents.insert(format!("{root}/manifests/{tag}"), image.manifest.bytes.clone());
        self.contents.insert(format!("{root}/manifests/{}", image.manifest.digest()), image.manifest.bytes);

        for manifest in image.platform_manifests {
            self.contents.insert(format!("{root}/manifests/{}", manifest.digest()), manifest.bytes);
        }
        for blob in image.blobs {
            self.contents.insert(format!("{root}/blobs/{}", blob.digest()), blob.bytes);
        }
    }

    fn requests_with(&self, text: &str) -> impl Iterator<Item = &String> {
        self.requests.iter().filter(move |request| request.contains(text))
    }
}

/// An image of one layer, in the form that its repository's name asks for.
fn build_image(repository: &str, files: &Files, container: Value) -> std::io::Result<Image> {
    let config = ImageConfig { container, ..ImageConfig::default() };
    let mut tree = Tree::default();
    for (path, content) in files {
        tree.insert(path, Node::File(content.clone()));
    }

    if repository.starts_with("rough/") {
        let image = Image::new(&config, vec![zstd_layer(&tree)?]);
        return Ok(Image::index([(Platform::default(), image)]));
    }

    let mut layer = Layer::gzip(&tree, Compression::fast())?;
    if repository.starts_with("charts/") {
        layer.blob.media_type = HELM_CHART.into();
    }

    let image = Image::new(&config, vec![layer]);
    Ok(if repository.starts_with("index/") { Image::index([(Platform::default(), image)]) } else { image })
}

fn zstd_layer(tree: &Tree) -> std::io::Result<Layer> {
    let tar = tree.to_tar()?;
    let compressed = zstd::encode_all(tar.as_slice(), 1)?;

    Ok(Layer { diff_id: olm_oci::digest(&tar), blob: Blob::new(ZSTD_LAYER, compressed) })
}
