//! Fetches bundle images, and keeps their manifests in the disk store by digest.
//!
//! The first question about an image starts a job, which retries until it succeeds or nobody asks any more. Whoever
//! asked meanwhile is queued after each attempt.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use olm_api::{CatalogSource, Key, Verification, kind};
use olm_catalog::{Content, chart};
use olm_registry::{Demand, Error, Fault, Loaded, PulledBundle, Reference, Result, work};
use olm_runtime::{Priority, Queue, Watch};
use parking_lot::Mutex;
use tokio::task::block_in_place;

use super::{
    Access,
    access::PodUse,
    retry,
    unpacker::{Payload, Unpacker},
};

/// A fetch that nobody has asked about for this long is given up.
const ABANDON_AFTER: Duration = Duration::from_secs(90);
/// How long a tag is taken to name the same image.
const TAG_LIFE: Duration = Duration::from_secs(10);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(30);
/// How long [`Bundles::fetch`] waits, and how often it looks.
const FETCH_TIMEOUT: Duration = Duration::from_secs(15);
const FETCH_POLL: Duration = Duration::from_millis(20);

pub struct Fetched {
    /// The image by digest.
    pub pinned: String,
    pub content: Content,
    /// How it met the signature policy, if there is one.
    pub verification: Option<Verification>,
}

/// How the fetch of a bundle that is not here yet is going.
#[derive(Clone)]
pub enum Fetching {
    /// The first attempt is under way, or a node is pulling the image.
    Since(Instant),
    /// The last attempt failed with this message. There will be another.
    Failed(String),
    /// The signature policy does not accept it, as this message says. A signature may yet arrive.
    Refused(String),
}

impl From<Error> for Fetching {
    fn from(error: Error) -> Self {
        if error.fault == Fault::Untrusted { Self::Refused(error.message) } else { Self::Failed(error.message) }
    }
}

/// What one attempt got.
struct Pulled {
    digest: String,
    content: Content,
    verification: Option<Verification>,
}

/// An image that the signature policy accepts.
#[derive(Clone)]
struct Admitted {
    /// The image by digest.
    pinned: String,
    verification: Option<Verification>,
}

impl Admitted {
    /// Verified content is kept apart, as what was kept before the policy may have come through a pod.
    fn content_id(&self) -> String {
        let is_verified = self.verification.as_ref().is_some_and(|verification| verification.verified);

        if is_verified { format!("verified/{}", self.pinned) } else { self.pinned.clone() }
    }
}

/// An image is fetched once for each catalog, since each has its own credentials.
#[derive(Clone, PartialEq, Eq, Hash)]
struct JobId {
    catalog: Key,
    image: String,
}

struct Job {
    /// It is a success once the content is in the store.
    outcome: Result<Admitted, Fetching>,
    /// The catalog as it was when the bundle was last asked for.
    source: Arc<CatalogSource>,
    last_asked: Instant,
    waiters: Vec<Waiter>,
}

/// A key that is queued when a job has news.
struct Waiter {
    queue: Arc<Queue>,
    key: Key,
}

impl Job {
    fn add_waiter(&mut self, waiter: Waiter) {
        let is_known = |known: &Waiter| Arc::ptr_eq(&known.queue, &waiter.queue) && known.key == waiter.key;

        if !self.waiters.iter().any(is_known) {
            self.waiters.push(waiter);
        }
    }
}

pub struct Bundles {
    access: Arc<Access>,
    jobs: Mutex<HashMap<JobId, Job>>,
}

/// Content is kept for the namespace of the catalog whose secrets unlocked it, so that no other tenant can read it.
fn store_key(catalog: &Key, id: &str) -> String {
    format!("bundle/{}/{id}", catalog.namespace)
}

impl Bundles {
    pub fn new(access: Arc<Access>) -> Self {
        Self { access, jobs: Mutex::default() }
    }

    /// An image that is named by its digest, if the disk store has its content and all that the signature policy demands.
    fn kept_image(&self, catalog: &Key, image: &Reference) -> Option<Fetched> {
        if !image.is_pinned() {
            return None;
        }
        self.kept_as(catalog, image, image)
    }

    /// A digest from the disk store, whose signatures are judged under the name that is `asked` for.
    ///
    /// The store does not know where a tag leads, so it has no answer for one that has a scope of its own.
    pub fn kept_as(&self, catalog: &Key, asked: &Reference, pinned: &Reference) -> Option<Fetched> {
        let verifier = &self.access.images.verifier;
        if !verifier.share_scope(asked, pinned) {
            return None;
        }
        let verification = block_in_place(|| verifier.verify_stored(asked, pinned)).ok()?;

        self.content_of(catalog, Admitted { pinned: pinned.to_string(), verification })
    }

    fn content_of(&self, catalog: &Key, admitted: Admitted) -> Option<Fetched> {
        let content = self.kept(catalog, &admitted.content_id())?;

        Some(Fetched { pinned: admitted.pinned, content, verification: admitted.verification })
    }

    /// The content that the disk store has under an ID, such as a digest of manifests. No policy is applied to it.
    pub fn kept(&self, catalog: &Key, id: &str) -> Option<Content> {
        block_in_place(|| {
            let text = self.access.images.store.read(&store_key(catalog, id))?;
            let manifests = serde_json::from_slice(&text).ok()?;
            Content::new(manifests).ok()
        })
    }

    pub fn keep(&self, catalog: &Key, id: &str, content: &Content) -> std::io::Result<()> {
        block_in_place(|| {
            let text = serde_json::to_vec(&content.manifests())?;
            self.access.images.store.write(&store_key(catalog, id), &text)
        })
    }

    /// Whether an image may be used with no signature.
    pub fn demands_nothing_of(&self, image: &str) -> bool {
        let demand = image.parse().and_then(|image| self.access.images.verifier.demand(&image));

        demand == Ok(Demand::Nothing)
    }

    pub fn has_policy(&self) -> bool {
        self.access.images.verifier.has_policy()
    }

    /// A bundle image's content, or else how its fetch is going. `key` is queued when that changes.
    pub fn get(
        self: &Arc<Self>,
        source: &Arc<CatalogSource>,
        image: &str,
        queue: &Arc<Queue>,
        key: &Key,
    ) -> Result<Fetched, Fetching> {
        self.ask(source, image, Some(Waiter { queue: queue.clone(), key: key.clone() }))
    }

    /// Waits a few seconds for a bundle. This is for a caller that is no reconcile, and so has no queue.
    pub async fn fetch(self: &Arc<Self>, source: &Arc<CatalogSource>, image: &str) -> Result<Fetched, Fetching> {
        loop {
            match self.ask(source, image, None) {
                Err(Fetching::Since(start)) if start.elapsed() < FETCH_TIMEOUT => tokio::time::sleep(FETCH_POLL).await,
                outcome => return outcome,
            }
        }
    }

    fn ask(
        self: &Arc<Self>,
        source: &Arc<CatalogSource>,
        image: &str,
        waiter: Option<Waiter>,
    ) -> Result<Fetched, Fetching> {
        let reference = image.parse::<Reference>().map_err(|error| Fetching::Failed(error.message))?;
        let id = JobId { catalog: source.metadata.key(), image: reference.to_string() };

        // No job is started for an image that no signature could help.
        self.access.images.verifier.demand(&reference).map_err(|error| error.within(&reference))?;

        if let Some(fetched) = self.kept_image(&id.catalog, &reference).or_else(|| self.just_fetched(&id)) {
            return Ok(fetched);
        }

        let mut jobs = self.jobs.lock();
        let job = jobs.entry(id.clone()).or_insert_with(|| {
            tokio::spawn(self.clone().run_job(id, reference));

            let now = Instant::now();
            Job { outcome: Err(Fetching::Since(now)), source: source.clone(), last_asked: now, waiters: Vec::new() }
        });

        job.source = source.clone();
        job.last_asked = Instant::now();
        if let Some(waiter) = waiter {
            job.add_waiter(waiter);
        }

        match &job.outcome {
            Err(fetching) => Err(fetching.clone()),
            // The job has ended since the store was read, or the store has already dropped its content.
            Ok(_) => Err(Fetching::Since(Instant::now())),
        }
    }

    /// What a tag stands for is known only for a short while after it was fetched.
    fn just_fetched(&self, id: &JobId) -> Option<Fetched> {
        let admitted = self.jobs.lock().get(id)?.outcome.clone().ok()?;

        self.content_of(&id.catalog, admitted)
    }

    async fn run_job(self: Arc<Self>, id: JobId, image: Reference) {
        let mut unpacker = None;
        self.retry_until_done(&id, &image, &mut unpacker).await;

        if let Some(unpacker) = unpacker {
            unpacker.delete_pod(&self.access).await;
        }

        tokio::time::sleep(TAG_LIFE).await;
        self.jobs.lock().remove(&id);
    }

    /// Ends when the bundle is in the store, its catalog is gone, or nobody asks about it any more.
    async fn retry_until_done(&self, id: &JobId, image: &Reference, unpacker: &mut Option<Unpacker>) {
        let sources = self.access.cache.store::<CatalogSource>(Watch::all(kind::CATALOG_SOURCE));
        let job_started = Instant::now();

        for failures in 1.. {
            // Each attempt takes the catalog as it is now, as its secrets may have been mended.
            let Some(source) = sources.get(&id.catalog).or_else(|| self.stand_in(id)) else {
                return;
            };

            let started = Instant::now();
            let attempt = self.attempt(&source, image, unpacker);
            let error = match work::on_behalf_of(self.access.work_owner(&id.catalog), attempt).await {
                Ok(admitted) => return self.report(id, Ok(admitted)),
                Err(error) => error,
            };

            let fetching = match error.fault {
                Fault::LeftToNode => Fetching::Since(job_started),
                _ => error.clone().within(image).into(),
            };
            self.report(id, Err(fetching));
            if self.is_abandoned(id) {
                return;
            }

            let pause = retry::pause(error.fault, failures, started.elapsed(), LONGEST_RETRY_PAUSE);
            match unpacker {
                Some(unpacker) => unpacker.wait_for_change(pause).await,
                None => tokio::time::sleep(pause).await,
            }
        }
    }

    fn stand_in(&self, id: &JobId) -> Option<Arc<CatalogSource>> {
        let source = self.jobs.lock().get(id)?.source.clone();

        if is_stand_in(&source) { Some(source) } else { None }
    }

    fn report(&self, id: &JobId, outcome: Result<Admitted, Fetching>) {
        if let Some(job) = self.jobs.lock().get_mut(id) {
            job.outcome = outcome;

            for waiter in &job.waiters {
                waiter.queue.add(waiter.key.clone(), Priority::High);
            }
        }
    }

    fn is_abandoned(&self, id: &JobId) -> bool {
        self.jobs.lock().get(id).is_none_or(|job| job.last_asked.elapsed() >= ABANDON_AFTER)
    }

    /// Fetches the bundle into the store.
    async fn attempt(
        &self,
        source: &CatalogSource,
        image: &Reference,
        unpacker: &mut Option<Unpacker>,
    ) -> Result<Admitted> {
        let pulled = self.pull(source, image, unpacker).await?;
        let admitted = Admitted { pinned: image.pinned(&pulled.digest).to_string(), verification: pulled.verification };

        self.keep(&source.metadata.key(), &admitted.content_id(), &pulled.content)?;
        Ok(admitted)
    }

    async fn pull(&self, source: &CatalogSource, image: &Reference, unpacker: &mut Option<Unpacker>) -> Result<Pulled> {
        let images = &self.access.images;
        let logins = self.access.logins(source, image).await?;

        let error = match images.bundle(image, &logins.credentials).await {
            Ok(PulledBundle { digest, directory, verification }) => {
                return Ok(Pulled { digest, content: directory.content, verification });
            }
            Err(error) => self.access.refuse_if_no_pod(image, logins.explain(error)),
        };

        if self.may_use_pod(source, image, &error) {
            return self.unpack(source, image, unpacker).await.map_err(|pod_error| {
                // If the image was never this process's to pull, only the pod's fault counts.
                let fault = if error.fault == Fault::LeftToNode { pod_error.fault } else { error.fault };
                fault.because(format!("{error}; {pod_error}"))
            });
        }

        // What a catalog lists may be a Helm chart and no bundle image.
        if error.fault == Fault::Invalid
            && let Some(pulled) = images.chart(image, &logins.credentials).await?
        {
            let is_of_cluster_catalog = source.metadata.namespace.is_empty();
            if !is_of_cluster_catalog {
                return Err(Fault::Invalid.because(chart::NEEDS_EXTENSION));
            }

            let content = chart::content(&pulled.archive);
            return Ok(Pulled { digest: pulled.digest, content, verification: pulled.verification });
        }
        Err(error)
    }

    async fn unpack(&self, source: &CatalogSource, image: &Reference, slot: &mut Option<Unpacker>) -> Result<Pulled> {
        let unpacker = match slot {
            Some(unpacker) => unpacker,
            None => slot.insert(Unpacker::new(&self.access, source, image, Payload::Bundle).await?),
        };
        let Loaded { digest, catalog, .. } = unpacker.read(&self.access, source).await?;

        let Some(bundle) = catalog.packages.values().flat_map(|package| &package.bundles).next() else {
            return Err(Fault::Unreachable.because("its pod serves no bundle"));
        };
        let content = block_in_place(|| catalog.content(bundle))?;
        Ok(Pulled { digest, content, verification: self.access.images.verifier.not_required() })
    }

    /// Only a CatalogSource falls back on a pod when a pull fails. Others get one if there is no other way.
    fn may_use_pod(&self, source: &CatalogSource, image: &Reference, error: &Error) -> bool {
        let suits = if is_stand_in(source) { error.fault == Fault::LeftToNode } else { error.suits_a_pod() };

        suits && self.access.pod_use(image) != PodUse::Never
    }
}

/// A source with no UID is no object. It stands for a ClusterCatalog, or for no catalog at all.
fn is_stand_in(source: &CatalogSource) -> bool {
    source.metadata.uid.is_empty()
}
