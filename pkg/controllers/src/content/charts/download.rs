//! Downloads the versions of a chart that an extension asks for, and keeps them in the disk store for that extension.
//!
//! A download that failed is tried again only if a reconcile still asks for it.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use olm_api::{ClusterExtension, Key, Verification};
use olm_catalog::chart::Published;
use olm_registry::{ChartArchive, Result};
use olm_runtime::{Priority, Queue};
use parking_lot::Mutex;
use tokio::task::block_in_place;

use super::{ChartRequest, Reader};
use crate::content::{Fetching, retry};

const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Downloads {
    reader: Reader,
    request: ChartRequest,
    extension: Key,
    extension_uid: String,
    queue: Arc<Queue>,
    /// Under a minimum age, an extension asks for every newer version, to learn its digest.
    by_location: Mutex<HashMap<String, Download>>,
}

struct Download {
    published: Published,
    /// How the archive in the store met the signature policy. One that an earlier process left there is never used.
    outcome: Result<Option<Verification>, Fetching>,
    failures: u32,
    /// `None` while an attempt is under way, and after one has succeeded.
    retry_at: Option<Instant>,
}

impl Downloads {
    pub(super) fn new(reader: Reader, request: ChartRequest, extension: &ClusterExtension, queue: Arc<Queue>) -> Self {
        Self {
            reader,
            request,
            extension: extension.metadata.key(),
            extension_uid: extension.metadata.uid.clone(),
            queue,
            by_location: Mutex::default(),
        }
    }

    pub(super) fn get(self: Arc<Self>, published: &Published) -> Result<ChartArchive, Fetching> {
        let mut downloads = self.by_location.lock();

        if let Some(download) =
            downloads.get_mut(&published.location).filter(|download| download.published == *published)
        {
            if download.retry_at.take_if(|due| *due <= Instant::now()).is_some() {
                tokio::spawn(self.clone().attempt(published.clone()));
            }
            let verification = download.outcome.clone()?;

            // The store may have dropped it since.
            if let Some(bytes) = block_in_place(|| self.reader.access.images.store.read(&self.store_key(published))) {
                return Ok(ChartArchive { bytes, verification });
            }
        }

        let fetching = Fetching::Since(Instant::now());
        let outcome = Err(fetching.clone());
        let download = Download { published: published.clone(), outcome, failures: 0, retry_at: None };
        downloads.insert(published.location.clone(), download);

        tokio::spawn(self.clone().attempt(published.clone()));
        Err(fetching)
    }

    async fn attempt(self: Arc<Self>, published: Published) {
        let started = Instant::now();
        let outcome = self.fetch_into_store(&published).await;

        let mut downloads = self.by_location.lock();
        let Some(download) = downloads.get_mut(&published.location).filter(|download| download.published == published)
        else {
            return;
        };

        if let Err(error) = &outcome {
            download.failures += 1;
            let pause = retry::pause(error.fault, download.failures, started.elapsed(), LONGEST_RETRY_PAUSE);
            download.retry_at = Some(Instant::now() + pause);
            self.queue.add_after(self.extension.clone(), pause);
        }
        download.outcome = outcome.map_err(Fetching::from);
        self.queue.add(self.extension.clone(), Priority::High);
    }

    async fn fetch_into_store(&self, published: &Published) -> Result<Option<Verification>> {
        let archive = self.reader.archive(&self.request, published).await?;

        block_in_place(|| self.reader.access.images.store.write(&self.store_key(published), &archive.bytes))?;
        Ok(archive.verification)
    }

    /// No other extension has the same UID, so none can be given what this one's login unlocked.
    fn store_key(&self, published: &Published) -> String {
        format!("chart/{}/{}", self.extension_uid, published.location)
    }
}
