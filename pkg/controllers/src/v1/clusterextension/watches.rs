//! Watches the metadata of each kind that an extension has, so that only an object that changed is read again.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::Result;
use olm_api::{Gvk, Key, Kind, builtin::Partial, extension::OWNER_KIND, kind};
use olm_policy::extension::state::Item;
use olm_runtime::{Cache, Client, Store, Watch, queue::Queue};
use parking_lot::Mutex;

use super::objects::item;
use crate::{
    cluster::Extensions,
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
    extensions: Extensions,
    queue: Arc<Queue>,
    stores: Mutex<HashMap<Kind, Arc<Store<Partial>>>>,
    discovered: Mutex<HashMap<Gvk, Kind>>,
    /// By extension.
    sightings: Mutex<HashMap<Key, BTreeMap<Item, Sighting>>>,
}

impl Watches {
    pub fn new(cache: Arc<Cache>, extensions: Extensions, queue: Arc<Queue>) -> Self {
        Self {
            cache,
            extensions,
            queue,
            stores: Mutex::default(),
            discovered: Mutex::default(),
            sightings: Mutex::default(),
        }
    }

    /// Asks the API server where it keeps a kind. An answer is remembered, but the lack of one is not.
    pub async fn discover(&self, client: &Client, api_version: &str, name: &str) -> Result<Option<Kind>> {
        let (group, version) = kind::split_api_version(api_version);
        let id = Gvk { group: group.into(), version: version.into(), kind: name.into() };
        if let Some(known) = self.discovered.lock().get(&id) {
            return Ok(Some(known.clone()));
        }

        let found = client.discover(api_version, name).await?;
        if let Some(kind) = &found {
            self.discovered.lock().insert(id, kind.clone());
        }
        Ok(found)
    }

    fn start_watch(&self, kind: &Kind) -> Arc<Store<Partial>> {
        let store = self.cache.store::<Partial>(Watch::labelled(kind.clone(), OWNER_KIND));
        let extensions = self.extensions.clone();
        let queue = self.queue.clone();

        store.on_change(move |change| {
            for object in change.objects() {
                if let Some(extension) = extensions.owner_of(&object.metadata) {
                    queue.add(extension.metadata.key(), change.priority());
                }
            }
        });
        store
    }

    fn sighting(&self, extension: &Key, wanted: &Wanted) -> Option<Sighting> {
        self.sightings.lock().get(extension)?.get(&item(wanted)).cloned()
    }

    /// Whether the object was another's when the extension last saw it.
    pub fn was_borrowed(&self, extension: &Key, wanted: &Wanted) -> bool {
        self.sighting(extension, wanted).is_some_and(|sighting| sighting.own_watch.is_some())
    }

    /// Whether this process has seen the object in the cluster, as it is wanted now.
    pub fn was_written(&self, extension: &Key, wanted: &Wanted) -> bool {
        self.sighting(extension, wanted).is_some_and(|sighting| sighting.fingerprint == wanted.fingerprint())
    }

    /// Wakes the extension when an object that it only uses changes or goes.
    pub fn watch_borrowed(&self, extension: &Key, wanted: &Wanted) -> Arc<Store<Partial>> {
        if let Some(running) = self.sighting(extension, wanted).and_then(|sighting| sighting.own_watch) {
            return running;
        }

        let store = self.cache.store::<Partial>(Watch::one(wanted.kind.clone(), wanted.key()));
        let extension = extension.clone();
        let queue = self.queue.clone();

        store.on_change(move |change| queue.add(extension.clone(), change.priority()));
        store
    }

    /// The last sighting of an object, if neither the object nor what is wanted of it has changed since.
    pub async fn unchanged_since(&self, extension: &Key, wanted: &Wanted) -> Option<Sighting> {
        let start = || self.start_watch(&wanted.kind);
        let of_kind = self.stores.lock().entry(wanted.kind.clone()).or_insert_with(start).clone();
        of_kind.wait_synced().await;

        let sighting = self.sighting(extension, wanted)?;
        let cached = sighting.own_watch.as_ref().unwrap_or(&of_kind).get(&wanted.key())?;

        let is_unchanged = sighting.fingerprint == wanted.fingerprint()
            && sighting.resource_version == cached.metadata.resource_version;
        is_unchanged.then_some(sighting)
    }

    pub fn remember(&self, extension: &Key, wanted: &Wanted, sighting: Sighting) {
        self.sightings.lock().entry(extension.clone()).or_default().insert(item(wanted), sighting);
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
