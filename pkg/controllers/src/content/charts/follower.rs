//! The task that keeps the versions of one extension's chart listed.
//!
//! A poll sends nothing to the API server. The logins are read once, and again when a watch shows that their Secrets
//! have changed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use olm_api::{
    ClusterExtension, Key,
    builtin::Partial,
    extension::{Account, ChartSource},
    kind, labels,
};
use olm_policy::extension::chart_source::{self, Listing};
use olm_registry::Result;
use olm_runtime::{Priority, Queue, Store, Watch};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    task::AbortHandle,
};

use super::{ChartRequest, Reader, download::Downloads};
use crate::content::{logins::Logins, retry};

const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Polling {
    On,
    /// The versions are listed once, only to show what is available.
    Off,
}

/// Its task ends when it is dropped.
pub(super) struct Follower {
    pub downloads: Arc<Downloads>,
    question: Question,
    generation: i64,
    listing: Arc<Mutex<Listing>>,
    polling: watch::Sender<Polling>,
    wake: Arc<Notify>,
    task: AbortHandle,
}

/// What a follower's answers depend on. If any of it changes, all that was read is forgotten.
#[derive(PartialEq)]
struct Question {
    uid: String,
    source: Option<ChartSource>,
    /// It is left out unless it says where a login is, as the daemon may be yet to set it.
    namespace: Option<String>,
    account: Option<Account>,
    retry: String,
}

impl Question {
    fn of(extension: &ClusterExtension) -> Self {
        let has_login = extension.chart().is_some_and(|chart| chart.secret_name.is_some());

        Self {
            uid: extension.metadata.uid.clone(),
            source: extension.chart().cloned(),
            namespace: has_login.then(|| extension.spec.namespace.clone()),
            account: extension.spec.service_account.clone(),
            retry: extension.metadata.annotation(labels::RETRY).into(),
        }
    }
}

impl Follower {
    pub(super) fn start(
        reader: Reader,
        extension: &ClusterExtension,
        request: ChartRequest,
        polling: Polling,
        queue: Arc<Queue>,
    ) -> Self {
        let key = extension.metadata.key();
        let downloads = Downloads::new(reader.clone(), request.clone(), extension, queue.clone());

        let listing = Arc::<Mutex<Listing>>::default();
        let wake = Arc::<Notify>::default();
        let polling = watch::Sender::new(polling);

        let task = Task { reader, request, key, queue, listing: listing.clone(), wake: wake.clone() };
        let task = tokio::spawn(task.run(polling.subscribe())).abort_handle();

        Self {
            downloads: Arc::new(downloads),
            question: Question::of(extension),
            generation: extension.metadata.generation,
            listing,
            polling,
            wake,
            task,
        }
    }

    pub(super) fn serves(&self, extension: &ClusterExtension) -> bool {
        self.question == Question::of(extension)
    }

    /// Whoever edits an extension expects it to be up to date, so any edit brings the next poll forward.
    pub(super) fn update(&mut self, extension: &ClusterExtension, polling: Polling) {
        self.polling.send_replace(polling);

        if self.generation != extension.metadata.generation {
            self.generation = extension.metadata.generation;
            self.wake.notify_one();
        }
    }

    pub(super) fn listing(&self) -> Listing {
        self.listing.lock().clone()
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Task {
    reader: Reader,
    request: ChartRequest,
    key: Key,
    queue: Arc<Queue>,
    listing: Arc<Mutex<Listing>>,
    wake: Arc<Notify>,
}

impl Task {
    async fn run(self, mut polling: watch::Receiver<Polling>) {
        let mut secrets = Secrets::watch(&self.reader, &self.request, &self.wake).await;
        let interval = chart_source::poll_interval(&self.request.source);
        let mut failures = 0;

        loop {
            let started = Instant::now();
            let outcome = match secrets.logins(&self.reader, &self.request).await {
                Ok(logins) => self.reader.versions(&self.request, logins).await,
                Err(error) => Err(error),
            };

            let pause = match outcome {
                Ok(versions) => {
                    failures = 0;
                    self.publish(Listing { versions: Some(versions.into()), failure: None });
                    interval
                }
                Err(error) => {
                    failures += 1;
                    let versions = self.listing.lock().versions.clone();
                    self.publish(Listing { versions, failure: Some(error.message) });
                    retry::pause(error.fault, failures, started.elapsed(), LONGEST_RETRY_PAUSE)
                }
            };

            // Whether the time runs out or the task is woken, it reads again.
            let _ = tokio::time::timeout(pause, self.wake.notified()).await;
            if polling.wait_for(|polling| *polling == Polling::On).await.is_err() {
                return;
            }
        }
    }

    fn publish(&self, listing: Listing) {
        let earlier = std::mem::replace(&mut *self.listing.lock(), listing.clone());

        if earlier != listing {
            self.queue.add(self.key.clone(), Priority::High);
        }
    }
}

/// The Secrets that hold a request's logins. Their watches show only metadata.
struct Secrets {
    watches: Vec<Arc<Store<Partial>>>,
    /// The resource versions that the watches showed before `logins` was read.
    versions: Vec<String>,
    logins: Option<Logins>,
}

impl Secrets {
    async fn watch(reader: &Reader, request: &ChartRequest, wake: &Arc<Notify>) -> Self {
        let mut watches = Vec::new();

        for key in reader.secrets(request) {
            let store = reader.access.cache.store::<Partial>(Watch::one(kind::SECRET, key));
            store.wait_synced().await;

            // Another extension may share the store, and then the handler outlives this task.
            let wake = Arc::downgrade(wake);
            store.on_change(move |change| {
                if change.fresh
                    && let Some(wake) = wake.upgrade()
                {
                    wake.notify_one();
                }
            });
            watches.push(store);
        }
        Self { watches, versions: Vec::new(), logins: None }
    }

    async fn logins(&mut self, reader: &Reader, request: &ChartRequest) -> Result<Logins> {
        let secrets = self.watches.iter().flat_map(|watch| watch.all());
        let versions: Vec<_> = secrets.map(|secret| secret.metadata.resource_version.clone()).collect();

        if let Some(logins) = &self.logins
            && versions == self.versions
        {
            return Ok(logins.clone());
        }

        let logins = reader.logins_in_secrets(request).await?;
        self.versions = versions;
        self.logins = Some(logins.clone());
        Ok(logins)
    }
}
