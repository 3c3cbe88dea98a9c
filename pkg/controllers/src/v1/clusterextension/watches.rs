//! Watches the metadata of each kind that an extension has, so that only an object that changed is read again.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::Result;
use olm_api::{Key, Kind, builtin::Partial, extension::OWNER_KIND};
use olm_runtime::{Cache, Client, Store, Watch, queue::Queue};
use parking_lot::Mutex;

use super::state::Item;
use crate::{
    Shared,
    cluster::Cluster,
    install::{Purpose, Wanted},
};

/// What was last seen of an object.
#[derive(Clone)]
pub(super) struct Sighting {
    /// Of what was wanted then.
    pub fingerprint: String,
    pub resource_version: String,
    pub purpose: Purpose,
    pub waiting_for: Option<String>,
    /// An object that the extension only uses lacks its label, so the watch of its kind does not show it.
    pub own_watch: Option<Arc<Store<Partial>>>,
}

pub(super) struct Watches {
    cache: Arc<Cache>,
    cluster: Arc<Cluster>,
    stores: Mutex<HashMap<Kind, Arc<Store<Partial>>>>,
    /// By `apiVersion` and kind.
    discovered: Mutex<HashMap<[String; 2], Kind>>,
    /// By extension.
    sightings: Mutex<HashMap<Key, BTreeMap<Item, Sighting>>>,
}

impl Watches {
    pub fn new(shared: &Shared) -> Self {
        Self {
            cache: shared.cache.clone(),
            cluster: shared.cluster(),
            stores: Mutex::default(),
            discovered: Mutex::default(),
            sightings: Mutex::default(),
        }
    }

    pub async fn discover(&self, client: &Client, api_version: &str, name: &str) -> Result<Option<Kind>> {
        let id = [api_version, name].map(String::from);
        if let Some(known) = self.discovered.lock().get(&id) {
            return Ok(Some(known.clone()));
        }

        let found = client.discover(api_version, name).await?;
        if let Some(kind) = &found {
            self.discovered.lock().insert(id, kind.clone());
        }
        Ok(found)
    }

    fn start_watch(&self, kind: &Kind, queue: &Arc<Queue>) -> Arc<Store<Partial>> {
        let store = self.cache.store::<Partial>(Watch::labelled(kind.clone(), OWNER_KIND));
        let cluster = self.cluster.clone();
        let queue = queue.clone();

        store.on_change(move |change| {
            for object in change.old.into_iter().chain(change.new) {
                for extension in super::owners(&cluster, object) {
                    queue.add(extension, change.priority());
                }
            }
        });
        store
    }

    fn sighting(&self, extension: &Key, wanted: &Wanted) -> Option<Sighting> {
        self.sightings.lock().get(extension)?.get(&wanted.item()).cloned()
    }

    /// Wakes the extension when an object that it only uses changes or goes.
    pub fn watch_borrowed(&self, extension: &Key, wanted: &Wanted, queue: &Arc<Queue>) -> Arc<Store<Partial>> {
        if let Some(running) = self.sighting(extension, wanted).and_then(|sighting| sighting.own_watch) {
            return running;
        }

        let store = self.cache.store::<Partial>(Watch::one(wanted.kind.clone(), wanted.key()));
        let extension = extension.clone();
        let queue = queue.clone();

        store.on_change(move |change| queue.add(extension.clone(), change.priority()));
        store
    }

    /// The last sighting of an object, if neither the object nor what is wanted of it has changed since.
    pub async fn unchanged_since(&self, extension: &Key, wanted: &Wanted, queue: &Arc<Queue>) -> Option<Sighting> {
        let start = || self.start_watch(&wanted.kind, queue);
        let of_kind = self.stores.lock().entry(wanted.kind.clone()).or_insert_with(start).clone();
        of_kind.wait_synced().await;

        let sighting = self.sighting(extension, wanted)?;
        let cached = sighting.own_watch.as_ref().unwrap_or(&of_kind).get(&wanted.key())?;

        let is_unchanged = sighting.fingerprint == wanted.fingerprint()
            && sighting.resource_version == cached.metadata.resource_version;
        is_unchanged.then_some(sighting)
    }

    pub fn remember(&self, extension: &Key, wanted: &Wanted, sighting: Sighting) {
        self.sightings.lock().entry(extension.clone()).or_default().insert(wanted.item(), sighting);
    }

    /// Also stops the watches of kinds that no extension has any more, as their CRDs may have gone.
    pub fn forget(&self, extension: &Key) {
        let mut sightings = self.sightings.lock();

        if sightings.remove(extension).is_some() {
            let is_in_use =
                |kind: &Kind| sightings.values().flat_map(BTreeMap::keys).any(|item| item.kind == kind.kind);
            self.stores.lock().retain(|kind, _| is_in_use(kind));
        }
    }
}
