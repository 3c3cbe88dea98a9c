//! When an extension's chart is rendered, and with which values.
//!
//! A chart is rendered once for each version and set of values, and what it made is kept in the revision's record. So
//! what it makes at random stays the same through restarts, repairs and rollbacks.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, anyhow, bail};
use olm_api::{ClusterExtension, Key, Kind, builtin::Partial, kind};
use olm_policy::extension::{
    attempt::{Attempt, Probes, Setback, Trouble},
    state::{Record, Revision, State},
};
use olm_render::chart::release_name;
use olm_runtime::{Cache, Client, Queue, Store, Watch};
use parking_lot::Mutex;
use serde_json::json;

use super::{Context, invalid_configuration, preflight, records, report::as_setback};
use crate::content::helm::{self, Request, Secrets, Values};

/// A chart may fail for what it finds in the cluster, which is not watched, so it is tried again after this.
const SHORTEST_PAUSE: Duration = Duration::from_secs(30);
/// The pause is at least this many times as long as the render, so that a slow chart leaves helm to the others.
const PAUSE_PER_RENDER: u32 = 10;

/// What is remembered of the extensions that have charts. It holds no values.
pub(super) struct Charts {
    cache: Arc<Cache>,
    queue: Arc<Queue>,
    memories: Mutex<HashMap<Key, Memory>>,
}

#[derive(Default)]
struct Memory {
    /// A watch on the metadata of each object of `valuesFrom`.
    watches: HashMap<(Kind, Key), Arc<Store<Partial>>>,
    reading: Option<Reading>,
    refusal: Option<Refusal>,
}

/// The values as they were last read.
struct Reading {
    versions: Versions,
    digest: String,
}

/// The values cannot have changed while this is the same.
#[derive(PartialEq)]
struct Versions {
    uid: String,
    generation: i64,
    /// The resource version of each object of `valuesFrom`, if it exists.
    sources: Vec<Option<String>>,
}

/// The last render that failed by the fault of the chart or its values.
struct Refusal {
    /// A digest of what it was given.
    inputs: String,
    setback: Setback,
    until: Instant,
}

impl Charts {
    pub fn new(cache: Arc<Cache>, queue: Arc<Queue>) -> Self {
        Self { cache, queue, memories: Mutex::default() }
    }

    pub fn forget(&self, extension: &Key) {
        self.memories.lock().remove(extension);
    }

    fn with_memory<T>(&self, extension: &ClusterExtension, work: impl FnOnce(&mut Memory) -> T) -> T {
        work(self.memories.lock().entry(extension.metadata.key()).or_default())
    }

    /// Has the extension woken when an object of its `valuesFrom` changes, and stops watching any that it has dropped.
    async fn watch_sources(&self, extension: &ClusterExtension) -> Versions {
        let references = extension.spec.config.iter().flat_map(|config| &config.values_from);
        let sources: Vec<(Kind, Key)> = references
            .map(|reference| (Values::kind_of(reference), Key::new(&extension.spec.namespace, &reference.name)))
            .collect();

        let mut stores = Vec::new();
        self.with_memory(extension, |memory| {
            memory.watches.retain(|source, _| sources.contains(source));

            for source in &sources {
                let start = || self.start_watch(extension, source);
                stores.push(memory.watches.entry(source.clone()).or_insert_with(start).clone());
            }
        });

        let mut versions = Vec::new();
        for (store, (_, key)) in stores.iter().zip(&sources) {
            store.wait_synced().await;
            versions.push(store.get(key).map(|object| object.metadata.resource_version.clone()));
        }
        Versions { uid: extension.metadata.uid.clone(), generation: extension.metadata.generation, sources: versions }
    }

    fn start_watch(&self, extension: &ClusterExtension, (kind, key): &(Kind, Key)) -> Arc<Store<Partial>> {
        let store = self.cache.store::<Partial>(Watch::one(kind.clone(), key.clone()));
        let extension = extension.metadata.key();
        let queue = self.queue.clone();

        store.on_change(move |change| queue.add(extension.clone(), change.priority()));
        store
    }

    async fn read_values(&self, extension: &ClusterExtension, client: &Client) -> Result<Values> {
        // The versions are taken first. If an object changes in between, it is then read again and not missed.
        let versions = self.watch_sources(extension).await;
        let config = extension.spec.config.as_ref();
        let values = Values::read(client, &extension.spec.namespace, config).await.map_err(as_error)?;

        self.with_memory(extension, |memory| memory.reading = Some(Reading { versions, digest: values.digest() }));
        Ok(values)
    }

    /// It sends no request unless the values may have changed.
    async fn digest_of_values(&self, extension: &ClusterExtension, client: &Client) -> Result<String> {
        let versions = self.watch_sources(extension).await;
        let remembered = self.with_memory(extension, |memory| {
            let reading = memory.reading.as_ref().filter(|reading| reading.versions == versions);
            reading.map(|reading| reading.digest.clone())
        });

        match remembered {
            Some(digest) => Ok(digest),
            None => Ok(self.read_values(extension, client).await?.digest()),
        }
    }

    /// Fails as the last render did, if that had these inputs and its pause is not over.
    fn repeat_refusal(&self, extension: &ClusterExtension, inputs: &str) -> Result<()> {
        self.with_memory(extension, |memory| {
            memory.refusal.take_if(|refusal| refusal.inputs != inputs || refusal.until <= Instant::now());
            let Some(refusal) = &memory.refusal else {
                return Ok(());
            };

            self.queue.add_after(extension.metadata.key(), refusal.until.saturating_duration_since(Instant::now()));
            bail!(refusal.setback.clone())
        })
    }

    fn note_refusal(&self, extension: &ClusterExtension, inputs: String, setback: Setback, took: Duration) {
        let pause = SHORTEST_PAUSE.max(took * PAUSE_PER_RENDER);
        let refusal = Refusal { inputs, setback, until: Instant::now() + pause };

        self.with_memory(extension, |memory| memory.refusal = Some(refusal));
        self.queue.add_after(extension.metadata.key(), pause);
    }
}

fn as_error(error: helm::Error) -> anyhow::Error {
    match error {
        helm::Error::Chart(cause) => invalid_configuration(cause).into(),
        helm::Error::Forbidden(refusal) => refusal.into(),
        helm::Error::Other(error) => error,
    }
}

/// Whether the revision is of a chart that has yet to be rendered with the values that the spec has now.
pub(super) async fn has_new_values(
    context: &Context,
    extension: &ClusterExtension,
    state: &State,
    revision: &Revision,
) -> Result<bool> {
    if !revision.is_chart() {
        return Ok(false);
    }

    let installer = context.installer(extension, revision);
    let digest = Some(context.charts.digest_of_values(extension, installer.client()).await?);
    let is_declined = state.rolled_back.is_some() && revision.declined_values == digest;

    Ok(revision.values != digest && !is_declined)
}

/// A rollback restores what ran, with the values that it ran with, since newer ones may be what went wrong. Those wait
/// until they are changed, or the rollback no longer stands.
pub(super) async fn decline_new_values(context: &Context, extension: &ClusterExtension, revision: &mut Revision) {
    if !revision.is_chart() {
        return;
    }

    // Values that cannot be read must not stop a rollback.
    let installer = context.installer(extension, revision);
    let digest = context.charts.digest_of_values(extension, installer.client()).await.ok();
    revision.declined_values = digest.filter(|digest| Some(digest) != revision.values.as_ref());

    if revision.declined_values.is_some() {
        let message = format!("{} gets back the values that it ran with, until the spec's change again", revision.name);
        context.recorder.warning(&kind::CLUSTER_EXTENSION, &extension.metadata, "ValuesRolledBack", &message);
    }
}

/// Renders the record's chart, if it has one, with the values that the spec has now. Returns the name to store it by.
///
/// That name is made from the render's inputs, since its output may be random. A daemon that was killed after it stored
/// the record, and before its state named it, then finds the record and does not start again.
pub(super) async fn render(
    context: &Context,
    extension: &ClusterExtension,
    state: &State,
    revision: &mut Revision,
    record: &mut Record,
) -> Result<Option<String>> {
    let Some(archive) = olm_catalog::chart::archive_in(&record.manifests).transpose()? else {
        return Ok(None);
    };
    let helm = context.helm.as_ref().context("it is a Helm chart, which needs the feature gate HelmChartSupport")?;

    // An account that is missing would otherwise show as a refusal to read.
    preflight::check_namespace(context, extension)?;

    let installer = context.installer(extension, revision);
    let values = context.charts.read_values(extension, installer.client()).await?;
    let request = Request {
        archive: &archive,
        release: release_name(extension),
        namespace: &extension.spec.namespace,
        revision: helm::next_revision(state),
        values: &values,
        client: installer.client(),
    };

    revision.release = Some(request.revision);
    revision.values = Some(values.digest());
    revision.declined_values = None;

    let inputs = digest_of_inputs(extension, state, &request);
    if let Some(stored) = records::find(context, extension, &inputs).await? {
        *record = stored;
        return Ok(Some(inputs));
    }
    context.charts.repeat_refusal(extension, &inputs)?;

    let started = Instant::now();
    match helm.render(request).await {
        Ok(rendered) => rendered.store_in(record),
        Err(helm::Error::Chart(cause)) => {
            let setback = invalid_configuration(cause);
            context.charts.note_refusal(extension, inputs, setback.clone(), started.elapsed());
            bail!(setback);
        }
        Err(other) => return Err(as_error(other)),
    }
    Ok(Some(inputs))
}

/// The current revision is one of the inputs, since `lookup` finds its objects.
fn digest_of_inputs(extension: &ClusterExtension, state: &State, request: &Request) -> String {
    let inputs = json!({
        "extension": extension.metadata.uid,
        "chart": olm_registry::digest(request.archive),
        "values": request.values.digest(),
        "revision": request.revision,
        "current": state.current().map(|current| &current.record),
    });

    olm_registry::digest(inputs.to_string())
}

/// An error about a record's objects, without the record's secrets.
pub(super) fn without_secrets(error: anyhow::Error, record: &Record) -> anyhow::Error {
    let message = format!("{error:#}");
    let shown = Secrets::of_record(record).hide(&message);
    if shown == message {
        return error;
    }

    match as_setback(error) {
        Ok(setback) => Setback::new(setback.reason, shown).into(),
        Err(_) => anyhow!(shown),
    }
}

/// Takes the secrets of the current revision out of what the API server and its pods have said about it.
pub(super) async fn hide_secrets(
    context: &Context,
    extension: &ClusterExtension,
    state: &State,
    attempt: &mut Attempt,
) {
    let mut messages = Vec::from_iter(attempt.setback.as_mut().map(|setback| &mut setback.message));
    if let Some(Probes::WaitingFor(object)) = &mut attempt.probes {
        messages.push(object);
    }
    if let Some(Trouble::Pods(cause)) = &mut attempt.trouble {
        messages.push(&mut cause.message);
    }

    let Some(revision) = state.current().filter(|revision| revision.is_chart() && !messages.is_empty()) else {
        return;
    };
    // Without the record no object was written, so no message is about one.
    let Ok(record) = records::load(context, extension, revision).await else {
        return;
    };

    let secrets = Secrets::of_record(&record);
    for message in messages {
        *message = secrets.hide(message);
    }
}
