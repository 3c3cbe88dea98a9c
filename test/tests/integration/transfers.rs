//! The engine that copies images, against the test registry. What its modules share is here.

mod folders;
mod registries;
mod signatures;
mod tokens;

use std::{fs, path::Path};

use olm_mirror::{
    folder::Folder,
    transfer::{self, Copied, DEFAULT_PARALLEL, Destination, Item, Outcome, Plan, Prefix, Progress, Source, Transfer},
};
use olm_oci::{Blob, Image, ImageConfig, Layer, digest, media_type};
use olm_registry::{Config, Credentials, Images, Reference, store::Store};
use olm_test::{Registry, block_on};
use tempfile::TempDir;

/// Two registries, and a client that may reach both.
struct Gap {
    outer: Registry,
    inner: Registry,
    /// Where images land in the inner registry.
    prefix: Prefix,
    images: Images,
    logins: Credentials,
    is_dry_run: bool,
    progress: Progress,
    scratch: TempDir,
}

impl Gap {
    /// The path chooses how the inner registry behaves.
    fn new(path: &str) -> Self {
        let inner = Registry::start();
        let scratch = tempfile::tempdir().unwrap();

        let store = Store::open(&scratch.path().join("store"), 0).unwrap();
        let config = Config { personal: true, plain_http: true, ..Config::default() };

        Self {
            outer: Registry::start(),
            prefix: format!("{}/{path}", inner.host).parse().unwrap(),
            inner,
            images: Images::new(store.into(), config).unwrap(),
            logins: Credentials::default(),
            is_dry_run: false,
            progress: Progress::default(),
            scratch,
        }
    }

    /// Puts an image into the outer registry as `repository:tag`.
    fn publish(&self, name: &str, image: &Image) -> Reference {
        let (repository, tag) = name.split_once(':').unwrap();
        self.outer.add(repository, tag, image.clone());

        format!("{}/{name}", self.outer.host).parse().unwrap()
    }

    fn with_plan<T>(
        &self,
        source: Source,
        destination: Destination,
        then: impl AsyncFnOnce(Plan) -> transfer::Result<T>,
    ) -> transfer::Result<T> {
        let transfer = Transfer {
            source: &self.images,
            destination: &self.images,
            logins: &|_| self.logins.clone(),
            parallel: DEFAULT_PARALLEL,
            is_dry_run: self.is_dry_run,
            progress: &self.progress,
        };
        block_on(async { then(transfer.plan(source, destination).await?).await })
    }

    fn copy(&self, source: Source, destination: Destination) -> transfer::Result<Vec<Outcome>> {
        self.with_plan(source, destination, async |plan| plan.run().await)
    }

    fn to_inner(&self, names: &[&Reference]) -> Vec<Outcome> {
        self.copy(items(names), Destination::Registry(&self.prefix)).unwrap()
    }

    fn to_folder(&self, names: &[&Reference], path: &Path) -> Vec<Outcome> {
        self.copy(items(names), Destination::Folder(&Folder::create(path).unwrap())).unwrap()
    }

    fn push_folder(&self, path: &Path) -> transfer::Result<Vec<Outcome>> {
        self.copy(Source::Folder(&Folder::open(path)?), Destination::Registry(&self.prefix))
    }

    /// What the inner registry has at a path of an image's repository, such as `manifests/1.0`.
    fn inner_content(&self, name: &Reference, path: &str) -> Option<Vec<u8>> {
        self.inner.content(&format!("{}/{path}", self.prefix.place(name).repository))
    }

    /// Asserts that the inner registry has every part of an image, in the repository of this name.
    #[track_caller]
    fn assert_parts_arrived(&self, name: &Reference, image: &Image) {
        let manifests = image.platform_manifests.iter().chain([&image.manifest]).map(|part| ("manifests", part));
        let blobs = image.blobs.iter().map(|part| ("blobs", part));

        for (kind, part) in manifests.chain(blobs) {
            let path = format!("{kind}/{}", part.digest());
            assert!(self.inner_content(name, &path).as_ref() == Some(&part.bytes), "{name} lacks {path}");
        }
    }

    #[track_caller]
    fn assert_arrived(&self, name: &Reference, image: &Image) {
        self.assert_parts_arrived(name, image);
        assert_eq!(self.inner_content(name, &format!("manifests/{}", name.target)).map(digest), Some(image.digest()));
    }

    /// How often the outer registry was asked for a layer.
    fn downloads(&self, word: &str) -> usize {
        self.outer.requests(&layer(word).blob.digest()).len()
    }

    fn folder(&self, name: &str) -> std::path::PathBuf {
        let path = self.scratch.path().join(name);
        fs::create_dir_all(&path).unwrap();
        path
    }
}

const LAYER_SIZE: usize = 300_000;

/// A word over and over, which is more than one piece of a stream.
fn layer(word: &str) -> Layer {
    let bytes: Vec<u8> = word.bytes().cycle().take(LAYER_SIZE).collect();
    Layer { diff_id: digest(&bytes), blob: Blob::new(media_type::GZIP_LAYER, bytes) }
}

fn image_of(words: &[&str]) -> Image {
    Image::new(&ImageConfig::default(), words.iter().map(|word| layer(word)).collect())
}

fn blob_bytes(image: &Image) -> u64 {
    image.blobs.iter().map(|blob| blob.bytes.len() as u64).sum()
}

fn items(names: &[&Reference]) -> Source<'static> {
    Source::Items(names.iter().map(|name| Item::Registry((*name).clone())).collect())
}

/// Asserts that no image has failed.
#[track_caller]
fn all_copied(outcomes: Vec<Outcome>) -> Vec<Copied> {
    let copied = |Outcome { name, result }| result.unwrap_or_else(|error| panic!("{name}: {error}"));
    outcomes.into_iter().map(copied).collect()
}

#[track_caller]
fn failure(outcome: &Outcome) -> String {
    outcome.result.as_ref().unwrap_err().to_string()
}
