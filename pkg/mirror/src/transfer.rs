//! Copies images with their digests, indexes and signatures: between registries, into a [`Folder`], and out of one.
//!
//! [`Transfer::plan`] reads each image's manifests into a `graph`, and asks the destination what it has. [`Plan::run`]
//! streams the blobs that it lacks, and writes an image's manifests only after them, so that no name ever leads to
//! something incomplete. An image that fails does so alone.

mod error;
mod graph;
mod origin;
mod plan;
mod prefix;
mod progress;
mod registries;
mod to_folder;
mod to_registry;

use std::collections::HashSet;

pub use error::{Error, Result};
use futures::{StreamExt, stream};
use graph::Graph;
use olm_oci::Image;
use olm_registry::{Credentials, Images, Reference, manifest::Digest};
pub(crate) use origin::{Hasher, PIECE};
pub use plan::Plan;
use plan::Target;
pub use prefix::{Prefix, tag_for};
pub use progress::{Progress, Snapshot};
use registries::Registries;
use to_folder::ToFolder;
use to_registry::ToRegistry;
use tokio::sync::Semaphore;

use crate::folder::{Entry, Folder, MAX_SMALL_BLOB};

/// How many blobs move at once, unless the user says otherwise.
pub const DEFAULT_PARALLEL: usize = 6;
/// How many images' manifests are asked for at once.
const PARALLEL_IMAGES: usize = 8;

pub enum Item {
    Registry(Reference),
    /// An image that was built here. It is placed by its name, as if a registry had it under that.
    Memory {
        name: Reference,
        image: Image,
    },
}

pub enum Source<'a> {
    Items(Vec<Item>),
    /// Every image of a folder. All of it is checked first.
    Folder(&'a Folder),
}

#[derive(Clone, Copy)]
pub enum Destination<'a> {
    Registry(&'a Prefix),
    Folder(&'a Folder),
}

/// What became of one image, or would in a dry run.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Its name at the source.
    pub name: Reference,
    pub result: Result<Copied>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Copied {
    pub digest: Digest,
    /// The bytes of all its platforms and attachments.
    pub size: u64,
    /// The bytes of the blobs that the destination lacked. One that images share counts for the first of them.
    pub new_bytes: u64,
    /// How many manifests of signatures, attestations and other referrers go with it.
    pub attachments: usize,
    /// The other image that its tag named at the destination.
    pub replaced: Option<Digest>,
}

pub struct Transfer<'a> {
    /// The client for the registries that are read.
    pub source: &'a Images,
    /// The client for the registry that is written.
    pub destination: &'a Images,
    /// Finds the logins for a repository.
    pub logins: &'a dyn Fn(&Reference) -> Credentials,
    /// How many blobs move at once.
    pub parallel: usize,
    /// No plan will be run, so the destination is not asked for the right to push.
    pub is_dry_run: bool,
    pub progress: &'a Progress,
}

/// An image that is still to be read.
enum Wanted<'a> {
    Item(Item),
    InFolder(&'a Folder, Entry),
    /// An image of the destination folder that is damaged there.
    Repair(Entry),
}

impl<'a> Transfer<'a> {
    /// Finds out what there is to copy, and writes nothing. It fails only for a source folder that is damaged.
    pub async fn plan(&self, source: Source<'a>, destination: Destination<'a>) -> Result<Plan<'a>> {
        let mut wanted = self.wanted(source).await?;

        let target = match destination {
            Destination::Registry(prefix) => {
                let registries = Registries::new(self.destination, self);
                Target::Registry(Box::new(ToRegistry::new(prefix, registries, self.parallel)))
            }
            Destination::Folder(folder) => {
                let target = ToFolder::new(folder, self.parallel, self.progress).await;
                let repairs = target.damaged().filter(|entry| wanted.iter().all(|image| *image.name() != entry.name));
                let repairs: Vec<_> = repairs.cloned().map(Wanted::Repair).collect();

                wanted.extend(repairs);
                Target::Folder(target)
            }
        };
        self.progress.update(|counts| counts.total_images += wanted.len());

        let sources = Registries::new(self.source, self);
        let read = async |image: Wanted<'a>| {
            let name = image.name().clone();
            let graph = image.read(&sources, &target).await;

            self.progress.update(|counts| counts.read_images += 1);
            (name, graph)
        };
        let graphs = stream::iter(wanted).map(read).buffered(PARALLEL_IMAGES).collect().await;

        Ok(Plan::new(graphs, target, self.parallel, self.progress).await)
    }

    async fn wanted(&self, source: Source<'a>) -> Result<Vec<Wanted<'a>>> {
        match source {
            Source::Items(mut items) => {
                let mut seen = HashSet::new();
                items.retain(|item| match item {
                    Item::Registry(name) => seen.insert(name.to_string()),
                    Item::Memory { .. } => true,
                });
                Ok(items.into_iter().map(Wanted::Item).collect())
            }
            Source::Folder(folder) => {
                folder.verify(self.progress).await?;
                Ok(folder.entries().into_iter().map(|entry| Wanted::InFolder(folder, entry)).collect())
            }
        }
    }

    /// Reads back a small image of one platform, by the name that it was copied under. `None` if it is not there.
    pub async fn read_image(&self, place: Destination<'_>, name: &Reference) -> Result<Option<Image>> {
        let prefix = match place {
            Destination::Folder(folder) => return Ok(folder.read_image(name)?),
            Destination::Registry(prefix) => prefix,
        };

        let remote = Registries::new(self.destination, self).to_push(&prefix.place(name))?;
        let Some(manifest) = remote.find_manifest(&name.target).await.map_err(Error::Destination)? else {
            return Ok(None);
        };

        let mut contents = Vec::new();
        for blob in manifest.blobs() {
            contents.push(remote.read_blob(blob, MAX_SMALL_BLOB).await.map_err(Error::Destination)?);
        }
        Ok(Some(manifest.into_image(contents)))
    }
}

impl<'a> Wanted<'a> {
    fn name(&self) -> &Reference {
        match self {
            Self::Item(Item::Registry(name) | Item::Memory { name, .. }) => name,
            Self::InFolder(_, entry) | Self::Repair(entry) => &entry.name,
        }
    }

    async fn read(self, sources: &Registries<'a>, target: &Target<'a>) -> Result<Graph<'a>> {
        match self {
            Self::Item(Item::Registry(name)) => Graph::of_registry(sources, target, &name, name.clone()).await,
            Self::Item(Item::Memory { name, image }) => Graph::of_memory(name, image).await,
            Self::InFolder(folder, entry) => Graph::of_folder(folder, entry).await,
            // Its tag may have moved on since.
            Self::Repair(Entry { name, manifest, .. }) => {
                Graph::of_registry(sources, target, &name.pinned(manifest.digest.as_str()), name).await
            }
        }
    }
}

/// Lets this many tasks work at once, and at least one.
fn slots(parallel: usize) -> Semaphore {
    Semaphore::new(parallel.clamp(1, Semaphore::MAX_PERMITS))
}
