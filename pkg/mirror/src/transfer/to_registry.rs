//! Writes images into a registry. Each blob crosses once, and is mounted into the other repositories that need it.

use std::{cell::RefCell, collections::HashMap};

use futures::{StreamExt, TryStreamExt, future::join_all, stream};
use olm_registry::{
    Reference, Remote,
    manifest::{Descriptor, Digest, Manifest},
    remote::Retries,
    turns::Turns,
};
use tokio::sync::Semaphore;

use super::{
    Error, Hasher, Prefix, Result,
    graph::Graph,
    origin::{Origin, Reader},
    progress::Meter,
    registries::Registries,
    slots, tag_for,
};

/// How many of one image's blobs are asked about at once.
const PARALLEL_LOOKUPS: usize = 3;

pub(super) struct ToRegistry<'a> {
    prefix: &'a Prefix,
    registries: Registries<'a>,
    /// For each blob, an image's name in each repository that is known to have it.
    holders: RefCell<HashMap<Digest, Vec<Reference>>>,
    blob_turns: Turns,
    repository_turns: Turns,
    slots: Semaphore,
}

impl<'a> ToRegistry<'a> {
    pub(super) fn new(prefix: &'a Prefix, registries: Registries<'a>, parallel: usize) -> Self {
        Self {
            prefix,
            registries,
            holders: RefCell::default(),
            blob_turns: Turns::default(),
            repository_turns: Turns::default(),
            slots: slots(parallel),
        }
    }

    pub(super) async fn manifest(&self, name: &Reference, digest: &Digest) -> Option<Manifest> {
        let remote = self.registries.to_push(&self.prefix.place(name)).ok()?;
        remote.find_manifest(digest.as_str()).await.ok()?
    }

    /// Finds out which of an image's blobs are there. Returns the digest that its tag has.
    pub(super) async fn survey(&self, graph: &Graph<'_>) -> Result<Option<Digest>> {
        let place = self.prefix.place(&graph.name);
        let tagged = self.registries.to_push(&place)?.digest_of(&tag_for(&place)).await.map_err(Error::Destination)?;

        let lookups = stream::iter(&graph.blobs).map(|blob| self.look_up(&place, &blob.digest));
        lookups.buffer_unordered(PARALLEL_LOOKUPS).try_collect::<()>().await?;

        self.find_omitted_blobs(graph).await?;
        Ok(tagged)
    }

    async fn look_up(&self, place: &Reference, blob: &Digest) -> Result<()> {
        if self.is_in(place, blob) {
            return Ok(());
        }

        if self.registries.to_push(place)?.has_blob(blob).await.map_err(Error::Destination)? {
            self.note_holder(place, blob);
        }
        Ok(())
    }

    /// What a folder leaves out must be in the registry, though it may be in the repository of another image.
    async fn find_omitted_blobs(&self, graph: &Graph<'_>) -> Result<()> {
        let Origin::Folder(folder) = graph.origin else {
            return Ok(());
        };

        let mut carriers_of_missing = Vec::new();
        for blob in graph.blobs.iter().map(|blob| &blob.digest).filter(|blob| folder.is_left_to_earlier(blob)) {
            let mut carriers = folder.earlier_carriers(blob);
            for carrier in &carriers {
                if self.lacks(blob) {
                    self.look_up(&self.prefix.place(carrier), blob).await?;
                }
            }

            if self.lacks(blob) {
                carriers_of_missing.push(carriers.swap_remove(0));
            }
        }

        match carriers_of_missing.first() {
            Some(carrier) => Err(Error::EarlierTransferMissing {
                count: carriers_of_missing.len(),
                carrier: Box::new(carrier.clone()),
            }),
            None => Ok(()),
        }
    }

    /// Whether no repository is known to have a blob.
    pub(super) fn lacks(&self, blob: &Digest) -> bool {
        !self.holders.borrow().contains_key(blob)
    }

    fn is_in(&self, place: &Reference, blob: &Digest) -> bool {
        let holders = self.holders.borrow();
        holders.get(blob).is_some_and(|holders| holders.iter().any(|holder| holder.repository == place.repository))
    }

    fn note_holder(&self, place: &Reference, blob: &Digest) {
        self.holders.borrow_mut().entry(blob.clone()).or_default().push(place.clone());
    }

    pub(super) async fn copy(&self, graph: &Graph<'_>, meter: &Meter<'_>) -> Result<()> {
        let place = self.prefix.place(&graph.name);
        let remote = self.registries.to_push(&place)?;

        let blobs = graph.blobs.iter().map(|blob| self.ensure_blob(&graph.origin, blob, &place, meter));
        join_all(blobs).await.into_iter().collect::<Result<()>>()?;

        // Signatures are added by reading and then writing a tag, which two images of one repository may share.
        let _turn = self.repository_turns.wait_for(&place.name()).await;
        publish(&remote, graph).await.map_err(Error::Destination)
    }

    async fn ensure_blob(
        &self,
        origin: &Origin<'_>,
        blob: &Descriptor,
        place: &Reference,
        meter: &Meter<'_>,
    ) -> Result<()> {
        let _turn = self.blob_turns.wait_for(blob.digest.as_str()).await;
        if self.is_in(place, &blob.digest) {
            return Ok(());
        }

        let _slot = self.slots.acquire().await;
        let mut retries = Retries::default();

        while let Err(error) = self.mount_or_upload(origin, blob, place, meter).await? {
            if !retries.wait_after(&error).await {
                return Err(Error::Destination(error));
            }
        }

        self.note_holder(place, &blob.digest);
        Ok(())
    }

    /// The inner error is that of an upload that was under way, which alone has not been tried again yet.
    async fn mount_or_upload(
        &self,
        origin: &Origin<'_>,
        blob: &Descriptor,
        place: &Reference,
        meter: &Meter<'_>,
    ) -> Result<olm_registry::Result<()>> {
        let remote = self.registries.to_push(place)?;
        let holder = self.holders.borrow().get(&blob.digest).and_then(|holders| holders.first().cloned());

        let mount_from = holder.as_ref().map(|holder| holder.repository.as_str());
        let Some(upload) = remote.start_upload(&blob.digest, mount_from).await.map_err(Error::Destination)? else {
            return Ok(Ok(()));
        };

        // A registry that will not mount is still nearer than the source, and has what a folder leaves out.
        let holder = holder.map(|holder| self.registries.to_push(&holder)).transpose()?;
        let reader = match &holder {
            Some(holder) => Reader::of_destination(holder, blob),
            None => origin.read(blob, Hasher::default()).await?,
        };

        let pieces = stream::try_unfold(reader, |mut reader| async move {
            let piece = reader.next().await?;
            meter.reach(blob, reader.position());
            Ok(piece.map(|piece| (piece, reader)))
        });
        upload.send(blob.size, pieces).await
    }
}

/// The tag goes last, so that it never names an image that lacks a platform or a signature.
async fn publish(remote: &Remote<'_>, graph: &Graph<'_>) -> olm_registry::Result<()> {
    for manifest in &graph.manifests {
        remote.ensure_manifest(manifest).await?;
    }

    for attachment in &graph.attachments {
        match attachment.tag {
            Some(attached) => remote.attach(&attachment.subject, attached, &attachment.manifest).await?,
            None => remote.add_referrer(&attachment.manifest).await?,
        }
    }

    // A registry whose tags are immutable refuses even the same manifest again.
    let tag = tag_for(&graph.name);
    if remote.digest_of(&tag).await?.as_ref() != Some(&graph.root.digest) {
        remote.put_manifest(&tag, &graph.root).await?;
    }
    Ok(())
}
