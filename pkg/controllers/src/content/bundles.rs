//! Fetches bundle images, and keeps their manifests in the store by digest.

use base64::prelude::*;
use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use olm_api::{CatalogSource, Key, Meta, builtin::Pod, kind, labels};
use olm_catalog::Content;
use olm_registry::{Fault, Reference, Result, grpc, work};
use olm_render::hash;
use olm_runtime::{Priority, Watch, queue::Queue};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{sync::Notify, task::block_in_place};

use super::{Access, CATALOG_LABEL, Pods, backoff, rest_after};
use crate::pod;

/// A fetch that nobody has asked about for this long is given up.
const PATIENCE: Duration = Duration::from_secs(90);
/// How long a tag is taken to name the same image.
const TAG_LIFE: Duration = Duration::from_secs(10);

/// The kind of the one object of a Helm chart's content, whose `archive` is the chart in base64.
pub const CHART: &str = "HelmChart";

fn of_chart(archive: &[u8]) -> Content {
    Content {
        csv: Default::default(),
        objects: vec![json!({"kind": CHART, "archive": BASE64_STANDARD.encode(archive)})],
    }
}

pub struct Fetched {
    /// The image by digest.
    pub pinned: String,
    pub content: Content,
}

#[derive(Clone)]
pub enum Fetching {
    Since(Instant),
    /// It is still being retried.
    Failed(String),
}

struct Job {
    outcome: Result<String, Fetching>,
    asked: Instant,
    waiters: Vec<(Arc<Queue>, Key)>,
}

pub struct Bundles {
    access: Arc<Access>,
    /// By catalog and image.
    jobs: Mutex<HashMap<(Key, String), Job>>,
}

/// Content is kept for the namespace of the catalog whose secrets unlocked it.
fn store_key(catalog: &Key, id: &str) -> String {
    format!("bundle/{}/{id}", catalog.namespace)
}

impl Bundles {
    pub fn new(access: Arc<Access>) -> Self {
        Self { access, jobs: Mutex::default() }
    }

    pub fn kept(&self, catalog: &Key, id: &str) -> Option<Content> {
        block_in_place(|| {
            let text = self.access.images.store.read(&store_key(catalog, id))?;
            Content::new(serde_json::from_slice(&text).ok()?).ok()
        })
    }

    pub fn keep(&self, catalog: &Key, id: &str, content: &Content) -> std::io::Result<()> {
        block_in_place(|| {
            self.access.images.store.write(&store_key(catalog, id), &serde_json::to_vec(&content.manifests())?)
        })
    }

    /// A bundle image's content, or else how its fetch is going. `key` is queued when that changes.
    pub fn get(
        self: &Arc<Self>,
        source: &Arc<CatalogSource>,
        image: &str,
        queue: &Arc<Queue>,
        key: &Key,
    ) -> Result<Fetched, Fetching> {
        self.ask(source, image, Some((queue, key)))
    }

    /// Waits a few seconds for a bundle, for a caller that is no reconcile.
    pub async fn fetch(self: &Arc<Self>, source: &Arc<CatalogSource>, image: &str) -> Option<Content> {
        loop {
            match self.ask(source, image, None) {
                Err(Fetching::Since(start)) if start.elapsed().as_secs() < 15 => {
                    tokio::time::sleep(Duration::from_millis(20)).await
                }
                other => return other.ok().map(|it| it.content),
            }
        }
    }

    fn ask(
        self: &Arc<Self>,
        source: &Arc<CatalogSource>,
        image: &str,
        waiter: Option<(&Arc<Queue>, &Key)>,
    ) -> Result<Fetched, Fetching> {
        let reference = image.parse::<Reference>().map_err(|error| Fetching::Failed(error.message))?;
        let id = (source.metadata.key(), reference.to_string());
        let resolved = || self.jobs.lock().get(&id).and_then(|job| job.outcome.clone().ok());
        let pinned = if reference.is_pinned() { Some(id.1.clone()) } else { resolved() };
        if let Some(found) = pinned.and_then(|pinned| Some(Fetched { content: self.kept(&id.0, &pinned)?, pinned })) {
            return Ok(found);
        }
        let mut jobs = self.jobs.lock();
        let job = jobs.entry(id.clone()).or_insert_with(|| {
            tokio::spawn(self.clone().run(id, source.clone(), reference));
            Job { outcome: Err(Fetching::Since(Instant::now())), asked: Instant::now(), waiters: Vec::new() }
        });
        job.asked = Instant::now();
        if let Some((queue, key)) = waiter
            && !job.waiters.iter().any(|(known, waiting)| Arc::ptr_eq(known, queue) && waiting == key)
        {
            job.waiters.push((queue.clone(), key.clone()));
        }
        Err(job.outcome.clone().err().unwrap_or(Fetching::Since(Instant::now())))
    }

    /// Returns whether anyone still cares.
    fn report(&self, id: &(Key, String), outcome: Result<String, Fetching>) -> bool {
        self.jobs.lock().get_mut(id).is_some_and(|job| {
            job.outcome = outcome;
            job.waiters.iter().for_each(|(queue, key)| queue.add(key.clone(), Priority::High));
            job.asked.elapsed() < PATIENCE
        })
    }

    async fn run(self: Arc<Self>, id: (Key, String), first: Arc<CatalogSource>, image: Reference) {
        let (sources, mut helper) = (self.access.cache.store::<CatalogSource>(Watch::all(kind::CATALOG_SOURCE)), None);
        for failures in 1.. {
            // A source with no UID is no object: it stands for a ClusterCatalog, or for no catalog at all.
            let Some(source) = sources.get(&id.0).or(first.metadata.uid.is_empty().then(|| first.clone())) else {
                break;
            };
            let started = Instant::now();
            let attempt = self.attempt(&source, &image, &mut helper);
            let rest = match work::on_behalf_of(self.access.owner(&id.0), attempt).await {
                Ok(pinned) => {
                    self.report(&id, Ok(pinned));
                    break;
                }
                Err(error) if !self.report(&id, Err(Fetching::Failed(format!("{image}: {error}")))) => break,
                Err(error) => rest_after(error.fault, started.elapsed()),
            };
            let changed = helper.as_ref().map(|helper: &Helper| helper.changed.clone()).unwrap_or_default();
            let _ =
                tokio::time::timeout(backoff(failures, Duration::from_secs(30)).max(rest), changed.notified()).await;
        }
        if let Some(helper) = helper {
            let meta = olm_render::meta(helper.key, Default::default());
            let _ = self.access.client.delete(&kind::POD, &meta).await;
        }
        tokio::time::sleep(TAG_LIFE).await;
        self.jobs.lock().remove(&id);
    }

    async fn attempt(&self, source: &CatalogSource, image: &Reference, helper: &mut Option<Helper>) -> Result<String> {
        let credentials = self.access.credentials(source).await?;
        let (digest, content) = match self.access.images.bundle(image, &credentials).await {
            Ok(bundle) => (bundle.digest, bundle.directory.content),
            Err(error) if error.suits_a_pod() && self.access.pods != Pods::Never && !source.metadata.uid.is_empty() => {
                let helper = helper.get_or_insert_with(|| Helper::new(&self.access, source, image));
                helper
                    .read(&self.access, source, image)
                    .await
                    .map_err(|also| error.fault.because(format!("{error}; {also}")))?
            }
            Err(error) if error.fault == Fault::Invalid && source.metadata.namespace.is_empty() => {
                let olm_registry::PulledChart { digest, archive } =
                    self.access.images.chart(image, &credentials).await?.ok_or(error)?;
                (digest, of_chart(&archive))
            }
            Err(error) => return Err(error),
        };
        let pinned = image.pinned(&digest).to_string();
        self.keep(&source.metadata.key(), &pinned, &content)?;
        Ok(pinned)
    }
}

const UNPACKS: &str = "olm.operatorframework.io/unpacks";

/// Whether one of a catalog's pods serves a bundle, and not the catalog.
pub fn unpacks(pod: &Pod) -> bool {
    pod.metadata.labels.contains_key(UNPACKS)
}

/// A pod that serves a bundle which only a node can pull.
struct Helper {
    key: Key,
    pods: Arc<olm_runtime::Store<Pod>>,
    changed: Arc<Notify>,
}

impl Helper {
    fn new(access: &Access, source: &CatalogSource, image: &Reference) -> Self {
        let name = format!("unpack-{:.32}", hash::sha256(&format!("{}/{image}", source.metadata.uid)));
        let (key, changed) = (Key::new(&source.metadata.namespace, &name), Arc::new(Notify::new()));
        let (pods, wake) = (access.cache.store(Watch::one(kind::POD, key.clone())), changed.clone());
        pods.on_change(move |_| wake.notify_one());
        Self { key, pods, changed }
    }

    async fn read(&self, access: &Access, source: &CatalogSource, image: &Reference) -> Result<(String, Content)> {
        let waiting = |cause: String| Fault::Unreachable.because(cause);
        self.pods.wait_synced().await;
        let Some(pod) = self.pods.get(&self.key) else {
            let mut server = pod::Server::new(source, &image.to_string());
            server.serve_as_data(&access.common.self_image, "--bundle=/");
            pod::restrict(&mut server.spec, pod::CATALOG_USER);
            // A pod that a killed daemon left behind ends by itself, and the catalog controller then deletes it.
            server.spec.active_deadline_seconds = Some(600);
            let owner_references = vec![source.metadata.as_controller(&kind::CATALOG_SOURCE)];
            let mut metadata = Meta { owner_references, ..olm_render::meta(self.key.clone(), labels::managed()) };
            metadata.labels.extend([(CATALOG_LABEL.into(), String::new()), (UNPACKS.into(), "true".into())]);
            let created = access
                .client
                .create(&kind::POD, &olm_render::object(&kind::POD, metadata, json!({"spec": server.to_json()})))
                .await;
            return Err(waiting(
                created.map_or_else(|error| format!("no pod can try instead: {error}"), |_| self.trying()),
            ));
        };
        if matches!(pod.status.phase.as_str(), "Failed" | "Succeeded") {
            let _ = access.client.delete(&kind::POD, &pod.metadata).await;
        }
        let address = pod::address(&pod).ok_or_else(|| waiting(pod.trouble().unwrap_or_else(|| self.trying())))?;
        let digest = if image.is_pinned() { Some(image.target.as_str()) } else { pod::image_digest(&pod) };
        let digest = digest.ok_or_else(|| waiting("the node does not report the image's digest".into()))?;
        let catalog = grpc::load(&address, access.images.allowed(), access.images.store.scratch()).await?.catalog;
        let bundle = catalog.packages.values().flat_map(|package| &package.bundles).next();
        let bundle = bundle.ok_or_else(|| waiting("its pod serves no bundle".into()))?;
        Ok((digest.into(), block_in_place(|| catalog.content(bundle))?))
    }

    fn trying(&self) -> String {
        format!("pod {} is trying instead", self.key)
    }
}
