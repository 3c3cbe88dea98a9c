//! All that belongs to one image: its manifests, however nested, what is attached to any of them, and their blobs.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use olm_oci::Image;
use olm_registry::{
    Reference, Remote,
    manifest::{Attached, Descriptor, Digest, Manifest},
};

use super::{Error, Result, origin::Origin, plan::Target, progress::sum, registries::Registries};
use crate::folder::{self, Entry, Folder};

const MAX_DEPTH: usize = 8;
/// The most that the manifests of one image may have together.
const MAX_MANIFEST_BYTES: usize = 32 << 20;
const PARALLEL_CHILDREN: usize = 3;

pub(super) struct Graph<'a> {
    /// The name at the source.
    pub name: Reference,
    pub origin: Origin<'a>,
    pub root: Manifest,
    /// Every manifest, with those of the root and the attachments. An index comes after its children.
    pub manifests: Vec<Manifest>,
    pub attachments: Vec<Attachment>,
    /// Each config and layer, once.
    pub blobs: Vec<Descriptor>,
}

pub(super) struct Attachment {
    pub subject: Digest,
    /// The tag that it is found by. One with none is a referrer.
    pub tag: Option<Attached>,
    pub manifest: Manifest,
}

impl<'a> Graph<'a> {
    /// Reads `image`, to be copied as `name`.
    ///
    /// If the destination has the image, its manifests are read from there. Docker Hub counts each against its limit on
    /// pulls, so a run that was stopped by that limit would otherwise never get further.
    pub(super) async fn of_registry(
        sources: &Registries<'a>,
        target: &Target<'_>,
        image: &Reference,
        name: Reference,
    ) -> Result<Self> {
        let (remote, digest) = sources.locate(image).await?;
        let origin = Origin::Registry(remote);

        let (root, known) = match target.manifest(&name, &digest).await {
            Some(root) => (root, Known::CopyAt(target)),
            None => (origin.manifest(&digest).await?, Known::Nothing),
        };
        Self::read(name, origin, root, known).await
    }

    pub(super) async fn of_folder(folder: &'a Folder, entry: Entry) -> Result<Self> {
        let root = folder.read_manifest(&entry.manifest.digest)?;

        let mut graph =
            Self::read(entry.name, Origin::Folder(folder), root, Known::Attachments(&entry.attachments)).await?;
        graph.blobs.retain(|blob| !is_foreign(blob) || entry.blobs.contains(&blob.digest));
        Ok(graph)
    }

    pub(super) async fn of_memory(name: Reference, image: Image) -> Result<Self> {
        let root_digest = Digest::of(&image.manifest.bytes);

        let parts = image.blobs.into_iter().chain(image.platform_manifests).chain([image.manifest]);
        let parts: HashMap<_, _> = parts.map(|part| (Digest::of(&part.bytes), part.bytes.into())).collect();

        let origin = Origin::Memory(parts);
        let root = origin.manifest(&root_digest).await?;
        Self::read(name, origin, root, Known::Nothing).await
    }

    async fn read(name: Reference, origin: Origin<'a>, root: Manifest, known: Known<'_, '_>) -> Result<Self> {
        if name.is_pinned() && name.target != root.digest.as_str() {
            return Err(Error::Unfit(format!("its digest is {}", root.digest)));
        }

        let finder = Finder { name: &name, origin: &origin, known };
        let mut walk = Walk::default();
        walk.visit(finder, finder.with_attachments(root.clone()).await?, 0).await?;

        let blobs = blobs_to_copy(&origin, &walk.manifests).await?;
        Ok(Self { name, origin, root, manifests: walk.manifests, attachments: walk.attachments, blobs })
    }

    pub(super) fn size(&self) -> u64 {
        let manifests = self.manifests.iter().map(|manifest| manifest.bytes.len() as u64);
        sum(self.blobs.iter().map(|blob| blob.size).chain(manifests))
    }

    pub(super) fn is_built(&self) -> bool {
        matches!(self.origin, Origin::Memory(_))
    }
}

/// A manifest, and what is attached to it.
struct Node {
    manifest: Manifest,
    attachments: Vec<Attachment>,
}

#[derive(Default)]
struct Walk {
    seen: HashSet<Digest>,
    bytes: usize,
    manifests: Vec<Manifest>,
    attachments: Vec<Attachment>,
}

impl Walk {
    async fn visit(&mut self, finder: Finder<'_, '_>, node: Node, depth: usize) -> Result<()> {
        let Node { manifest, attachments } = node;
        if !self.seen.insert(manifest.digest.clone()) {
            return Ok(());
        }

        self.bytes += manifest.bytes.len();
        if depth > MAX_DEPTH || self.bytes > MAX_MANIFEST_BYTES {
            let limit = format!("{MAX_DEPTH} levels or {} MiB", MAX_MANIFEST_BYTES >> 20);
            return Err(Error::Unfit(format!("its manifests are past the limit of {limit}")));
        }

        for some in manifest.children.chunks(PARALLEL_CHILDREN) {
            for child in try_join_all(some.iter().map(|child| finder.node(&child.digest))).await? {
                Box::pin(self.visit(finder, child, depth + 1)).await?;
            }
        }
        self.manifests.push(manifest);

        for attachment in attachments {
            let manifest = attachment.manifest.clone();

            // An SBOM or an attestation may be signed in its turn, but cosign's list of signatures never is.
            let node = match attachment.tag {
                Some(Attached::Signatures) => Node { manifest, attachments: Vec::new() },
                _ => finder.with_attachments(manifest).await?,
            };
            self.attachments.push(attachment);
            Box::pin(self.visit(finder, node, depth + 1)).await?;
        }
        Ok(())
    }
}

/// What there is of an image apart from its origin.
#[derive(Clone, Copy)]
enum Known<'a, 'b> {
    Nothing,
    /// The destination has a copy of it.
    CopyAt(&'a Target<'b>),
    /// A folder lists these, as it cannot be asked for them.
    Attachments(&'a [folder::Attachment]),
}

#[derive(Clone, Copy)]
struct Finder<'a, 'b> {
    name: &'a Reference,
    origin: &'a Origin<'a>,
    known: Known<'a, 'b>,
}

impl Finder<'_, '_> {
    async fn node(self, digest: &Digest) -> Result<Node> {
        if let Known::CopyAt(target) = self.known
            && let Some(manifest) = target.manifest(self.name, digest).await
        {
            return self.with_attachments(manifest).await;
        }
        self.with_attachments(self.origin.manifest(digest).await?).await
    }

    async fn with_attachments(self, manifest: Manifest) -> Result<Node> {
        let subject = &manifest.digest;

        let attachments = match (self.origin, self.known) {
            (Origin::Registry(remote), _) => {
                let found = attachments_in(remote, subject).await;
                found.map_err(|error| Error::Source(error.within("its signatures cannot be read")))?
            }
            (origin, Known::Attachments(recorded)) => {
                let recorded = recorded.iter().filter(|attachment| attachment.subject == *subject);
                let read = async |attachment: &folder::Attachment| {
                    let manifest = origin.manifest(&attachment.manifest.digest).await?;
                    Ok::<_, Error>(Attachment { subject: subject.clone(), tag: attachment.tag, manifest })
                };
                stream::iter(recorded).then(read).try_collect().await?
            }
            _ => Vec::new(),
        };
        Ok(Node { manifest, attachments })
    }
}

async fn attachments_in(remote: &Remote<'_>, subject: &Digest) -> olm_registry::Result<Vec<Attachment>> {
    let attachment = |tag, manifest| Attachment { subject: subject.clone(), tag, manifest };

    let under_tag = async |attached| {
        let manifest = remote.find_manifest(&subject.attachment_tag(attached)).await?;
        Ok(manifest.map(|manifest| attachment(Some(attached), manifest)))
    };
    let (tagged, referrers) = tokio::try_join!(try_join_all(Attached::ALL.map(under_tag)), remote.referrers(subject))?;

    let referrers = referrers.into_iter().map(|manifest| attachment(None, manifest));
    Ok(tagged.into_iter().flatten().chain(referrers).collect())
}

/// A foreign layer is copied only if the registry has it too. Its `urls` are never followed.
async fn blobs_to_copy(origin: &Origin<'_>, manifests: &[Manifest]) -> Result<Vec<Descriptor>> {
    let mut seen = HashSet::new();
    let mut blobs = Vec::new();

    for blob in manifests.iter().flat_map(Manifest::blobs).filter(|blob| seen.insert(&blob.digest)) {
        if is_foreign(blob)
            && let Origin::Registry(remote) = origin
            && !remote.has_blob(&blob.digest).await.map_err(Error::Source)?
        {
            continue;
        }
        blobs.push(blob.clone());
    }
    Ok(blobs)
}

fn is_foreign(blob: &Descriptor) -> bool {
    !blob.urls.is_empty()
}
