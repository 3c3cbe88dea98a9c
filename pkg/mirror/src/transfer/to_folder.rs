//! Writes images into a folder, and repairs those in it that are damaged.

use futures::future::join_all;
use olm_registry::{
    Reference,
    manifest::{Descriptor, Digest, Manifest},
    turns::Turns,
};
use tokio::sync::Semaphore;

use super::{Error, Progress, Result, graph::Graph, origin::Origin, progress::Meter, slots};
use crate::folder::{Attachment, Condition, Entry, Folder};

pub(super) struct ToFolder<'a> {
    folder: &'a Folder,
    progress: &'a Progress,
    /// The damaged images that a registry can give again.
    damaged: Vec<Entry>,
    turns: Turns,
    slots: Semaphore,
}

impl<'a> ToFolder<'a> {
    pub(super) async fn new(folder: &'a Folder, parallel: usize, progress: &'a Progress) -> Self {
        let damaged = folder.damaged_images(progress).await.into_iter().map(|(entry, _)| entry);
        let (built, damaged): (Vec<_>, Vec<_>) = damaged.partition(|entry| entry.is_built);

        // No registry has these. The run that builds one lists it again.
        for entry in built {
            folder.forget(&entry.name);
        }

        Self { folder, progress, damaged, turns: Turns::default(), slots: slots(parallel) }
    }

    pub(super) fn damaged(&self) -> impl Iterator<Item = &Entry> {
        self.damaged.iter()
    }

    /// A damaged image keeps all others from being pushed. It stays listed for as long as a later run may repair it.
    pub(super) fn forget_if_damaged(&self, name: &Reference) {
        if self.damaged().any(|entry| entry.name == *name) {
            self.folder.forget(name);
        }
    }

    pub(super) fn manifest(&self, digest: &Digest) -> Option<Manifest> {
        self.folder.read_manifest(digest).ok()
    }

    /// Checks those of an image's files that are there. Returns the digest that its name has.
    pub(super) async fn survey(&self, graph: &Graph<'_>) -> Option<Digest> {
        let manifests = graph.manifests.iter().map(|manifest| &manifest.digest);
        let blobs = graph.blobs.iter().map(|blob| &blob.digest);

        self.folder.check(manifests.chain(blobs).collect(), self.progress).await;
        self.folder.entry(&graph.name).map(|entry| entry.manifest.digest)
    }

    pub(super) fn lacks(&self, graph: &Graph, blob: &Digest) -> bool {
        self.folder.condition(blob) != Condition::Intact && !self.omits(graph, blob)
    }

    /// An image that was built is read again on the far side, so it is always whole.
    fn omits(&self, graph: &Graph, blob: &Digest) -> bool {
        self.folder.omits(blob) && !graph.is_built()
    }

    pub(super) async fn copy(&self, graph: &Graph<'_>, meter: &Meter<'_>) -> Result<()> {
        let (omitted, carried): (Vec<_>, Vec<_>) = graph.blobs.iter().partition(|blob| self.omits(graph, &blob.digest));
        for blob in omitted {
            if matches!(self.folder.condition(&blob.digest), Condition::Broken(_)) {
                self.folder.remove_blob(&blob.digest)?;
            }
        }

        let blobs = carried.into_iter().map(|blob| self.ensure(&graph.origin, blob, meter));
        join_all(blobs).await.into_iter().collect::<Result<()>>()?;

        let manifests = graph.manifests.iter().map(|manifest| (manifest.digest.clone(), manifest.bytes.clone()));
        let manifests = Origin::Memory(manifests.collect());
        for manifest in &graph.manifests {
            self.ensure(&manifests, &manifest.descriptor(), meter).await?;
        }

        self.forget_if_damaged(&graph.name);
        self.folder.record(entry_for(graph));
        Ok(())
    }

    pub(super) fn save(&self) -> Result<()> {
        Ok(self.folder.save()?)
    }

    async fn ensure(&self, origin: &Origin<'_>, blob: &Descriptor, meter: &Meter<'_>) -> Result<()> {
        let _turn = self.turns.wait_for(blob.digest.as_str()).await;
        if self.folder.condition(&blob.digest) == Condition::Intact {
            return Ok(());
        }

        let _slot = self.slots.acquire().await;
        let was_begun = self.folder.has_partial(&blob.digest);

        match self.write(origin, blob, meter).await {
            // What an earlier run left was wrong, and is gone now.
            Err(Error::Mismatch(_)) if was_begun => self.write(origin, blob, meter).await,
            outcome => outcome,
        }
    }

    async fn write(&self, origin: &Origin<'_>, blob: &Descriptor, meter: &Meter<'_>) -> Result<()> {
        let (mut partial, hasher) = self.folder.resume(&blob.digest).await?;
        let mut reader = origin.read(blob, hasher).await?;

        let failure = loop {
            match reader.next().await {
                Ok(Some(piece)) => partial.write(&piece).await?,
                Ok(None) => break None,
                Err(error) => break Some(error),
            }
            meter.reach(blob, reader.position());
        };

        let Some(error) = failure else {
            meter.reach(blob, blob.size);
            return Ok(partial.complete().await?);
        };

        partial.suspend().await?;
        if matches!(error, Error::Mismatch(_)) {
            self.folder.discard_partial(&blob.digest)?;
        }
        Err(error)
    }
}

fn entry_for(graph: &Graph) -> Entry {
    let attachments = graph.attachments.iter().map(|attachment| Attachment {
        subject: attachment.subject.clone(),
        tag: attachment.tag,
        manifest: attachment.manifest.descriptor(),
    });

    Entry {
        name: graph.name.clone(),
        manifest: graph.root.descriptor(),
        is_built: graph.is_built(),
        attachments: attachments.collect(),
        manifests: graph.manifests.iter().map(|manifest| manifest.digest.clone()).collect(),
        blobs: graph.blobs.iter().map(|blob| blob.digest.clone()).collect(),
    }
}
