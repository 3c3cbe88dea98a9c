//! One repository at one place, for copying and signing: its manifests and blobs as they are, with no store between.
//!
//! A request that fails for a reason that may pass is repeated a few times.

mod attachments;
mod download;
mod locate;

use std::time::Duration;

use bytes::Bytes;
pub use download::Download;
use futures::{Stream, StreamExt};
pub use locate::{Absence, NotLocated};
use reqwest::Url;
use tokio::sync::{OnceCell, mpsc};

use crate::{
    Credentials, Error, Fault, Images, Reference, Result,
    manifest::{Descriptor, Digest, Manifest},
    repository::{Access, Repository},
};

const RETRY_PAUSES: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(3)];
/// How many pieces of a blob may wait between its source and the connection.
const WAITING_PIECES: usize = 2;

impl Images {
    /// The repository that a name gives, to push to. It is never a mirror.
    pub fn remote(&self, name: &Reference, credentials: &Credentials) -> Result<Remote<'_>> {
        self.remote_for(Access::Push, name, credentials)
    }

    /// As [`Self::remote`], only to see what a push would find. Quay makes a repository when asked for the right to push.
    pub fn remote_to_preview(&self, name: &Reference, credentials: &Credentials) -> Result<Remote<'_>> {
        self.remote_for(Access::Preview, name, credentials)
    }

    fn remote_for(&self, access: Access, name: &Reference, credentials: &Credentials) -> Result<Remote<'_>> {
        let mut schemes = self.repositories(name, credentials)?;
        schemes.retain(|repository| repository.image == *name);
        for repository in &mut schemes {
            repository.access = access;
        }

        Ok(Remote::new(name.clone(), schemes))
    }
}

pub struct Remote<'a> {
    name: Reference,
    /// The same repository by each scheme that it may be reached by.
    schemes: Vec<Repository<'a>>,
    /// The index of the scheme that has answered.
    working_scheme: OnceCell<usize>,
}

impl<'a> Remote<'a> {
    fn new(name: Reference, schemes: Vec<Repository<'a>>) -> Self {
        let working_scheme = OnceCell::new_with((schemes.len() == 1).then_some(0));
        Self { name, schemes, working_scheme }
    }

    /// `target` is a tag or a digest.
    pub async fn manifest(&self, target: &str) -> Result<Manifest> {
        self.ask(|repository| repository.require_manifest(target)).await
    }

    pub async fn find_manifest(&self, target: &str) -> Result<Option<Manifest>> {
        self.ask(|repository| repository.find_manifest(target)).await
    }

    /// The digest of the manifest that a tag or a digest names, if there is one.
    pub async fn digest_of(&self, target: &str) -> Result<Option<Digest>> {
        self.ask(|repository| repository.digest_of(target)).await
    }

    /// All that the manifest names must be in the repository already.
    pub async fn put_manifest(&self, target: &str, manifest: &Manifest) -> Result<()> {
        self.ask(|repository| repository.put_manifest(target, &manifest.media_type, &manifest.bytes)).await
    }

    /// Puts a manifest under its digest, unless it is there.
    pub async fn ensure_manifest(&self, manifest: &Manifest) -> Result<()> {
        if self.digest_of(manifest.digest.as_str()).await?.is_some() {
            return Ok(());
        }
        self.put_manifest(manifest.digest.as_str(), manifest).await
    }

    /// The manifests whose `subject` is this digest, whether or not the registry has an API for them.
    pub async fn referrers(&self, subject: &Digest) -> Result<Vec<Manifest>> {
        self.ask(|repository| repository.referrers(subject)).await
    }

    pub async fn has_blob(&self, digest: &Digest) -> Result<bool> {
        self.ask(|repository| repository.has_blob(digest)).await
    }

    /// Reads a blob of at most `limit` bytes, and checks its digest.
    pub async fn read_blob(&self, blob: &Descriptor, limit: usize) -> Result<Vec<u8>> {
        self.ask(|repository| repository.read_blob(blob, limit)).await
    }

    /// Puts a blob, unless it is there.
    pub async fn put_blob(&self, bytes: &[u8]) -> Result<()> {
        self.ask(|repository| repository.put_blob(bytes)).await
    }

    /// `None` if the registry took the blob from its repository `mount_from`, so that there is nothing to send.
    pub async fn start_upload(&self, digest: &Digest, mount_from: Option<&str>) -> Result<Option<Upload<'_>>> {
        let url = self.ask(|repository| repository.start_upload(digest, mount_from)).await?;
        let repository = self.repository().await?;

        Ok(url.map(|url| Upload { repository, url }))
    }

    async fn ask<'b, T, F>(&'b self, request: impl Fn(&'b Repository<'a>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut retries = Retries::default();

        loop {
            let outcome = match self.repository().await {
                Ok(repository) => request(repository).await,
                Err(error) => Err(error),
            };
            match outcome {
                Err(error) if retries.wait_after(&error).await => {}
                outcome => return outcome,
            }
        }
    }

    /// The scheme is settled before all else, since a streamed upload cannot be tried by one and then by the other.
    async fn repository(&self) -> Result<&Repository<'a>> {
        let index = self.working_scheme.get_or_try_init(|| self.find_working_scheme()).await?;
        Ok(&self.schemes[*index])
    }

    async fn find_working_scheme(&self) -> Result<usize> {
        let mut failures = Vec::new();

        for (index, repository) in self.schemes.iter().enumerate() {
            match repository.ping().await {
                Ok(()) => return Ok(index),
                Err(error) => failures.push(error),
            }
        }
        Err(join(failures))
    }
}

/// A place that a registry has opened for one blob.
pub struct Upload<'a> {
    repository: &'a Repository<'a>,
    url: Url,
}

impl Upload<'_> {
    /// Sends a blob of `size` bytes as its pieces come. It is not tried again.
    ///
    /// The outer error is that of the pieces, which breaks the upload off. The inner one is the registry's.
    pub async fn send<E>(self, size: u64, pieces: impl Stream<Item = Result<Bytes, E>>) -> Result<Result<()>, E> {
        let (sender, receiver) = mpsc::channel(WAITING_PIECES);

        let feeding = async {
            let mut pieces = std::pin::pin!(pieces);
            while let Some(piece) = pieces.next().await {
                if sender.send(piece?).await.is_err() {
                    break;
                }
            }

            // The request has all that it will get, and its answer decides.
            drop(sender);
            std::future::pending().await
        };

        tokio::select! {
            failure = feeding => failure,
            answer = self.repository.stream_blob(self.url, size, receiver) => Ok(answer),
        }
    }
}

/// Counts the failures of one task, and pauses longer after each.
#[derive(Default)]
pub struct Retries(usize);

impl Retries {
    /// Whether to try again. If so, this has waited first.
    pub async fn wait_after(&mut self, error: &Error) -> bool {
        let Some(pause) = RETRY_PAUSES.get(self.0).filter(|_| error.fault == Fault::Unreachable) else {
            return false;
        };

        self.0 += 1;
        tokio::time::sleep(*pause).await;
        true
    }
}

/// One error for several ways to one image. The last was the most direct, so it gives the class.
fn join(mut failures: Vec<Error>) -> Error {
    failures.dedup();
    let Some(last) = failures.last() else {
        return Fault::Refused.because("the registries' configuration gives no place for it");
    };

    let messages: Vec<&str> = failures.iter().map(|failure| failure.message.as_str()).collect();
    last.fault.because(messages.join("; "))
}
