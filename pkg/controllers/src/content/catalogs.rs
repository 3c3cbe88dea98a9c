//! Keeps every catalog loaded, on every replica.
//!
//! Each catalog has a task of its own, so that none can hold up another. This file starts and stops the tasks as
//! objects come and go, `task` is what each does, and `read` fetches the content once.
//!
//! A ClusterCatalog is loaded as if it were a CatalogSource with no namespace, which is called its stand-in.

mod read;
mod spec;
mod state;
mod task;
mod trust;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use olm_api::{CatalogSource, ClusterCatalog, Key, builtin::Pod, kind};
use olm_runtime::{Store, Watch, cache::Change};
use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

pub use spec::{Origin, poll_interval};
pub use state::{State, left_out};

use super::{Access, unpacks};
use crate::{metrics, pod};

/// Every pod of a catalog has this label. On the pod that serves the catalog, its value is the catalog's name.
pub const CATALOG_LABEL: &str = "olm.catalogSource";

/// One catalog's task, and what it has found so far.
struct Slot {
    /// The task is started anew when these change. See [`spec::content_inputs`].
    inputs: Value,
    state: Arc<State>,
    /// Makes the task read now. It also tells this task from an earlier one of the same key.
    wake: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

/// When a catalog whose inputs have not changed is read again.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reread {
    Now,
    WhenDue,
}

type Listener = Box<dyn Fn(&Key) + Send + Sync>;

pub struct Catalogs {
    pub sources: Arc<Store<CatalogSource>>,
    /// The pods that have [`CATALOG_LABEL`].
    pub pods: Arc<Store<Pod>>,
    access: Arc<Access>,
    stand_ins: RwLock<HashMap<Key, Arc<CatalogSource>>>,
    slots: Mutex<BTreeMap<Key, Slot>>,
    listeners: RwLock<Vec<Listener>>,
}

impl Catalogs {
    /// Starts loading every CatalogSource.
    pub fn start(access: Arc<Access>) -> Arc<Self> {
        let catalogs = Arc::new(Self {
            sources: access.cache.store(Watch::all(kind::CATALOG_SOURCE)),
            pods: access.cache.store(Watch::labelled(kind::POD, CATALOG_LABEL)),
            access,
            stand_ins: RwLock::default(),
            slots: Mutex::default(),
            listeners: RwLock::default(),
        });

        catalogs.sources.on_change({
            let catalogs = catalogs.clone();
            move |change| catalogs.source_changed(change)
        });
        catalogs.pods.on_change({
            let catalogs = catalogs.clone();
            move |change| catalogs.pod_changed(change)
        });
        catalogs
    }

    /// Also loads the ClusterCatalogs of a store, for as long as `is_active` is true.
    pub fn load_cluster_catalogs(
        self: Arc<Self>,
        store: Arc<Store<ClusterCatalog>>,
        mut is_active: watch::Receiver<bool>,
    ) {
        store.on_change({
            let catalogs = self.clone();
            let store = store.clone();
            let is_active = is_active.clone();

            move |change| {
                if let Some(catalog) = change.new.or(change.old) {
                    catalogs.update_stand_in(&catalog.metadata.key(), &store, &is_active);
                }
            }
        });

        tokio::spawn(async move {
            while is_active.changed().await.is_ok() {
                for key in store.keys() {
                    self.update_stand_in(&key, &store, &is_active);
                }
            }
        });
    }

    /// A CatalogSource, or the stand-in of a ClusterCatalog.
    pub fn source(&self, key: &Key) -> Option<Arc<CatalogSource>> {
        self.sources.get(key).or_else(|| self.stand_ins.read().get(key).cloned())
    }

    /// How a catalog's loading is going. One that does not exist looks as if it were still loading.
    pub fn state(&self, key: &Key) -> Arc<State> {
        self.slots.lock().get(key).map(|slot| slot.state.clone()).unwrap_or_default()
    }

    /// As [`Self::state`], but never the outcome of an earlier spec. A reconcile can see a new spec before this does.
    pub fn state_of(&self, source: &CatalogSource) -> Arc<State> {
        match self.slots.lock().get(&source.metadata.key()) {
            Some(slot) if slot.inputs == spec::content_inputs(source) => slot.state.clone(),
            earlier => Arc::new(State { respecified: earlier.is_some(), ..State::default() }),
        }
    }

    /// Whether every namespace can use this CatalogSource.
    pub fn is_global(&self, key: &Key) -> bool {
        key.namespace == self.access.catalog_namespace
    }

    /// The CatalogSources that a namespace can use, with its own first.
    pub fn visible(&self, namespace: &str) -> Vec<Arc<CatalogSource>> {
        let mut sources = self.sources.within(namespace);

        if namespace != self.access.catalog_namespace {
            sources.extend(self.sources.within(&self.access.catalog_namespace));
        }
        sources
    }

    /// Calls `listener` whenever a catalog's object or state changes.
    pub fn on_change(&self, listener: impl Fn(&Key) + Send + Sync + 'static) {
        self.listeners.write().push(Box::new(listener));
    }

    fn notify(&self, key: &Key) {
        for listener in self.listeners.read().iter() {
            listener(key);
        }
    }

    fn source_changed(self: &Arc<Self>, change: &Change<CatalogSource>) {
        let Some(source) = change.new.or(change.old) else {
            return;
        };

        // The task may be asleep for the whole of the old interval.
        let has_new_interval = change.old.is_some_and(|old| old.spec.update_strategy != source.spec.update_strategy);
        let reread = if has_new_interval { Reread::Now } else { Reread::WhenDue };

        self.track(&source.metadata.key(), reread);
    }

    fn pod_changed(self: &Arc<Self>, change: &Change<Pod>) {
        let Some(pod) = change.new else {
            return;
        };

        if unpacks(pod) {
            self.delete_if_abandoned(pod);
            return;
        }

        // A catalog's pod that is ready may have the content that its task is waiting for.
        if pod::address(pod).is_some() {
            for catalog in pod.metadata.owners(&kind::CATALOG_SOURCE) {
                self.track(&catalog, Reread::Now);
            }
        }
    }

    /// Deletes an unpack pod that has reached its deadline. The catalog controller does that for a CatalogSource's.
    fn delete_if_abandoned(&self, pod: &Pod) {
        let is_of_source = !pod.metadata.owners(&kind::CATALOG_SOURCE).is_empty();
        if is_of_source || !pod.has_ended() || pod.metadata.is_deleting() {
            return;
        }

        let client = self.access.client.clone();
        let metadata = pod.metadata.clone();
        tokio::spawn(async move {
            if let Err(error) = client.delete(&kind::POD, &metadata).await {
                tracing::warn!(pod = %metadata.key(), err = %error, "Cannot delete an unpack pod that has ended");
            }
        });
    }

    fn update_stand_in(self: &Arc<Self>, key: &Key, store: &Store<ClusterCatalog>, is_active: &watch::Receiver<bool>) {
        // The object and the flag are read under the lock, so that of two updates at once the later one wins.
        let mut stand_ins = self.stand_ins.write();

        let wanted = match store.get(key) {
            Some(catalog) if catalog.is_available() && *is_active.borrow() => Some(Arc::new(catalog.as_source())),
            _ => None,
        };
        let previous = match &wanted {
            Some(stand_in) => stand_ins.insert(key.clone(), stand_in.clone()),
            None => stand_ins.remove(key),
        };
        drop(stand_ins);

        if previous != wanted {
            self.track(key, Reread::Now);
        }
    }

    /// Starts, restarts, wakes or stops a catalog's task, as its object now requires.
    fn track(self: &Arc<Self>, key: &Key, reread: Reread) {
        let mut slots = self.slots.lock();

        match (self.source(key), slots.get(key)) {
            (None, _) => {
                slots.remove(key);
                metrics::SNAPSHOTS.remove(&[&key.namespace, &key.name]);
            }
            (Some(source), Some(slot)) if slot.inputs == spec::content_inputs(&source) => {
                if reread == Reread::Now {
                    slot.wake.notify_one();
                }
            }
            (Some(source), earlier) => {
                let state = State { respecified: earlier.is_some(), ..State::default() };
                slots.insert(key.clone(), self.start_task(source, state));
            }
        }

        // A listener may ask for the catalog's state.
        drop(slots);
        self.notify(key);
    }

    fn start_task(self: &Arc<Self>, source: Arc<CatalogSource>, state: State) -> Slot {
        let inputs = spec::content_inputs(&source);
        let wake = Arc::new(Notify::new());
        let task = tokio::spawn(self.clone().keep_loaded(source, wake.clone()));

        Slot { inputs, state: Arc::new(state), wake, _task: AbortOnDropHandle::new(task) }
    }
}
