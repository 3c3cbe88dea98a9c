//! One watch for each kind, shared by every controller.
//!
//! kube-runtime's stores have no indexes, cannot take in our own writes, and let one slow subscriber stall the rest.
//! So this is a store of our own over its `watcher`. Handlers run in line and only queue keys.

mod store;
mod watch;

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use olm_objects::{Key, Kind, Meta, Resource, builtin::Partial, selector::Selector};
use parking_lot::{Mutex, RwLock};
pub use store::{Change, Indexer, Store};

use crate::{Client, Recorder};

/// Which objects a store holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Watch {
    kind: Kind,
    labels: &'static str,
    only: Option<Key>,
}

impl Watch {
    pub fn all(kind: Kind) -> Self {
        Self::labelled(kind, "")
    }

    pub fn labelled(kind: Kind, labels: &'static str) -> Self {
        Self { kind, labels, only: None }
    }

    pub fn one(kind: Kind, key: Key) -> Self {
        Self { kind, labels: "", only: Some(key) }
    }
}

/// A store, whatever it holds.
trait Sink: Send + Sync {
    /// Takes an object. `listed` is true during a list, whose order says nothing about time.
    fn observed(&self, key: &Key, version: u64, text: &str, listed: bool) -> Result<(), String>;
    fn observed_deletion(&self, key: &Key, version: u64);
    fn list_started(&self);
    fn list_finished(&self);
    fn written(&self, meta: &Meta, text: &str, selected: bool);
    /// Notes that a write failed in a way that leaves open whether it was stored.
    fn doubt(&self, key: &Key);
    fn deleted(&self, meta: &Meta);
    fn resync(&self);
}

/// The stores that a client's writes go to.
#[derive(Default)]
pub(crate) struct Sinks(RwLock<Vec<Subscriber>>);

type Subscriber = (Watch, Selector, Weak<dyn Sink>);

impl Sinks {
    fn of(&self, kind: &Kind, meta: &Meta) -> Vec<(bool, Arc<dyn Sink>)> {
        let all = self.0.read();
        let own = all.iter().filter(|(w, ..)| w.kind == *kind && w.only.as_ref().is_none_or(|key| *key == meta.key()));
        own.filter_map(|(_, selector, sink)| Some((selector.matches(&meta.labels), sink.upgrade()?))).collect()
    }

    pub(crate) fn written(&self, kind: &Kind, text: &str) {
        let Ok(Partial { metadata }) = serde_json::from_str(text) else { return };
        for (selected, sink) in self.of(kind, &metadata) {
            // Removing the last finalizer answers with the object that is now gone.
            if metadata.is_deleting() && metadata.finalizers.is_empty() && kind.group().contains('.') {
                sink.deleted(&metadata);
            } else {
                sink.written(&metadata, text, selected);
            }
        }
    }

    pub(crate) fn doubt(&self, kind: &Kind, key: &Key) {
        let meta = Meta { namespace: key.namespace.clone(), name: key.name.clone(), ..Meta::default() };
        self.of(kind, &meta).iter().for_each(|(_, sink)| sink.doubt(key));
    }

    pub(crate) fn deleted(&self, kind: &Kind, meta: &Meta) {
        self.of(kind, meta).iter().for_each(|(_, sink)| sink.deleted(meta));
    }
}

type Stores = HashMap<(Watch, TypeId), Weak<dyn Any + Send + Sync>>;

pub struct Cache {
    client: Client,
    recorder: Recorder,
    resync: Duration,
    stores: Mutex<Stores>,
}

impl Cache {
    pub fn new(client: Client, recorder: Recorder, resync: Duration) -> Self {
        Self { client, recorder, resync, stores: Mutex::default() }
    }

    pub fn store<T: Resource>(&self, watch: Watch) -> Arc<Store<T>> {
        self.indexed(watch, |_| Vec::new())
    }

    /// The store for a watch, which starts on first use and stops with its last user.
    pub fn indexed<T: Resource>(&self, watch: Watch, indexer: Indexer<T>) -> Arc<Store<T>> {
        let (mut stores, id) = (self.stores.lock(), (watch.clone(), TypeId::of::<T>()));
        if let Some(store) = stores.get(&id).and_then(Weak::upgrade).and_then(|store| store.downcast().ok()) {
            return store;
        }
        let stop = tokio_util::sync::CancellationToken::new();
        let store = Arc::new(Store::new(watch.kind.clone(), indexer, stop.clone().drop_guard()));
        let sink: Weak<dyn Sink> = Arc::<Store<T>>::downgrade(&store);
        stores.retain(|_, store| store.strong_count() > 0);
        stores.insert(id, Arc::<Store<T>>::downgrade(&store));
        let mut sinks = self.client.sinks.0.write();
        sinks.retain(|(.., sink)| sink.strong_count() > 0);
        sinks.push((watch.clone(), Selector::parse(watch.labels).unwrap_or_default(), sink.clone()));

        let feed =
            watch::Feed { watch, sink, recorder: self.recorder.clone(), resync: crate::jitter(self.resync, 1.0) };
        tokio::spawn(stop.run_until_cancelled_owned(feed.run(self.client.kube.clone(), T::METADATA_ONLY)));
        store
    }
}
