//! What a transfer will do for each image, and the doing of it.

use std::collections::{HashMap, HashSet, hash_map::Entry};

use futures::{StreamExt, stream};
use olm_registry::{
    Reference,
    manifest::{Descriptor, Digest, Manifest},
};

use super::{
    Copied, Error, Outcome, PARALLEL_IMAGES, Progress, Result,
    graph::Graph,
    prefix::{path_part, tag_for},
    progress::{Meter, sum},
    to_folder::ToFolder,
    to_registry::ToRegistry,
};

pub struct Plan<'a> {
    images: Vec<Planned<'a>>,
    target: Target<'a>,
    parallel: usize,
    progress: &'a Progress,
}

struct Planned<'a> {
    outcome: Outcome,
    /// `None` for an image that has failed already.
    graph: Option<Graph<'a>>,
}

/// An image's name at the source, and what came of reading it.
type Read<'a> = (Reference, Result<Graph<'a>>);

impl<'a> Plan<'a> {
    pub(super) async fn new(
        mut read: Vec<Read<'a>>,
        target: Target<'a>,
        parallel: usize,
        progress: &'a Progress,
    ) -> Self {
        refuse_tag_conflicts(&mut read);

        let survey = async |(name, graph): Read<'a>| {
            let surveyed = match graph {
                Ok(graph) => target.survey(&graph).await.map(|tagged| (graph, tagged)),
                Err(error) => Err(error),
            };
            (name, surveyed)
        };
        let surveyed: Vec<_> = stream::iter(read).map(survey).buffered(PARALLEL_IMAGES).collect().await;

        // What is new is known only now, since any repository's blob can be mounted into the others.
        let mut counted = HashSet::new();
        let mut images = Vec::new();
        for (name, surveyed) in surveyed {
            let (result, graph) = match surveyed {
                Ok((graph, tagged)) => (Ok(expected(&graph, tagged, &target, &mut counted)), Some(graph)),
                Err(error) => (Err(error), None),
            };
            images.push(Planned { outcome: Outcome { name, result }, graph });
        }
        Self { images, target, parallel, progress }
    }

    /// What [`Self::run`] is expected to return, which is a dry run.
    pub fn outcomes(&self) -> Vec<Outcome> {
        self.images.iter().map(|image| image.outcome.clone()).collect()
    }

    /// Copies the images. It fails as a whole only if a folder's list of them cannot be written.
    pub async fn run(mut self) -> Result<Vec<Outcome>> {
        self.run_where(|_| true).await
    }

    /// As [`Self::run`], for the images with some names. The others stay in the plan.
    pub async fn run_where(&mut self, is_chosen: impl Fn(&Reference) -> bool) -> Result<Vec<Outcome>> {
        let mut images: Vec<_> = self.images.extract_if(.., |image| is_chosen(&image.outcome.name)).collect();

        let graphs = images.iter().filter_map(|image| image.graph.as_ref());
        let new_blobs = graphs.flat_map(|graph| self.target.new_blobs(graph));
        let meter = Meter::start(self.progress, new_blobs.map(|blob| (blob.digest.clone(), blob.size)).collect());

        let copy = async |image: &mut Planned<'a>| {
            if let Some(graph) = image.graph.take()
                && let Err(error) = self.target.copy(&graph, &meter).await
            {
                image.outcome.result = Err(error);
            }

            if image.outcome.result.as_ref().is_err_and(Error::is_gone) {
                self.target.give_up(&image.outcome.name);
            }
            self.progress.update(|counts| counts.done_images += 1);
        };

        // More images than blobs are under way, so that those that write manifests leave no connection idle.
        let under_way = self.parallel.saturating_add(PARALLEL_IMAGES);
        stream::iter(&mut images).for_each_concurrent(under_way, copy).await;

        meter.finish();
        self.target.finish()?;
        Ok(images.into_iter().map(|image| image.outcome).collect())
    }
}

/// `tagged` is the digest that the image's tag has at the destination. `counted` are the new blobs of earlier images.
fn expected(graph: &Graph, tagged: Option<Digest>, target: &Target, counted: &mut HashSet<Digest>) -> Copied {
    let first_seen = target.new_blobs(graph).filter(|blob| counted.insert(blob.digest.clone()));

    Copied {
        digest: graph.root.digest.clone(),
        size: graph.size(),
        new_bytes: sum(first_seen.map(|blob| blob.size)),
        attachments: graph.attachments.len(),
        replaced: tagged.filter(|digest| *digest != graph.root.digest),
    }
}

/// Of different images that would land on one tag, the first is copied and the others fail.
fn refuse_tag_conflicts(read: &mut [Read]) {
    let mut taken = HashMap::new();

    for (name, result) in read {
        let Ok(graph) = result else {
            continue;
        };

        match taken.entry((path_part(&name.host), name.repository.clone(), tag_for(name))) {
            Entry::Vacant(free) => {
                free.insert((name.clone(), graph.root.digest.clone()));
            }
            Entry::Occupied(first) => {
                let (other, digest) = first.get();
                if *digest != graph.root.digest {
                    *result = Err(Error::TagConflict { other: Box::new(other.clone()) });
                }
            }
        }
    }
}

pub(super) enum Target<'a> {
    Registry(Box<ToRegistry<'a>>),
    Folder(ToFolder<'a>),
}

impl Target<'_> {
    /// A manifest of an image, if it can be read here.
    pub(super) async fn manifest(&self, name: &Reference, digest: &Digest) -> Option<Manifest> {
        match self {
            Self::Registry(registry) => registry.manifest(name, digest).await,
            Self::Folder(folder) => folder.manifest(digest),
        }
    }

    /// Finds out which of an image's blobs are there. Returns the digest that its tag has.
    async fn survey(&self, graph: &Graph<'_>) -> Result<Option<Digest>> {
        match self {
            Self::Registry(registry) => registry.survey(graph).await,
            Self::Folder(folder) => Ok(folder.survey(graph).await),
        }
    }

    /// Those of an image's blobs that have to come from its source.
    fn new_blobs<'b>(&'b self, graph: &'b Graph) -> impl Iterator<Item = &'b Descriptor> {
        graph.blobs.iter().filter(move |blob| match self {
            Self::Registry(registry) => registry.lacks(&blob.digest),
            Self::Folder(folder) => folder.lacks(graph, &blob.digest),
        })
    }

    /// The source no longer has this image.
    fn give_up(&self, name: &Reference) {
        if let Self::Folder(folder) = self {
            folder.forget_if_damaged(name);
        }
    }

    async fn copy(&self, graph: &Graph<'_>, meter: &Meter<'_>) -> Result<()> {
        match self {
            Self::Registry(registry) => registry.copy(graph, meter).await,
            Self::Folder(folder) => folder.copy(graph, meter).await,
        }
    }

    fn finish(&self) -> Result<()> {
        match self {
            Self::Registry(_) => Ok(()),
            Self::Folder(folder) => folder.save(),
        }
    }
}
