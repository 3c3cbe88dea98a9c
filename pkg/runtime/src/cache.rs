//! One watch for each kind, shared by every controller.
//!
//! kube-runtime's stores have no indexes, cannot take in our own writes, and let one slow subscriber stall the rest.
//! So this is a store of our own over its `watcher`. Handlers run in line and only queue keys.
//!
//! A [`Store`] is fed from two sides: by its watch (`feed`), and by the answers to the client's writes (`sinks`).

mod feed;
mod packing;
mod raw;
mod sinks;
mod state;
mod store;

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use feed::Feed;
use olm_objects::{Key, Kind, Resource, kind};
use packing::Packer;
pub use packing::Packing;
use parking_lot::Mutex;
use sinks::Sink;
pub(crate) use sinks::Sinks;
pub use store::{Change, Indexer, Store};
use tokio_util::sync::CancellationToken;

use crate::{Client, Recorder, random};

/// At the start every kind is listed at once, and each has a page in memory several times over.
const PAGE_SIZE: u32 = 250;
/// For the metadata of large kinds, whose annotations and managed fields are large too.
const MEDIUM_PAGE_SIZE: u32 = 100;
/// For kinds whose objects can be a megabyte each.
const SMALL_PAGE_SIZE: u32 = 25;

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

    /// The objects that a label selector matches.
    pub fn labelled(kind: Kind, labels: &'static str) -> Self {
        Self { kind, labels, only: None }
    }

    pub fn one(kind: Kind, key: Key) -> Self {
        Self { kind, labels: "", only: Some(key) }
    }
}

/// The same watch gets a store for each type that it is decoded into.
#[derive(PartialEq, Eq, Hash)]
struct StoreId {
    watch: Watch,
    decoded_as: TypeId,
}

pub struct Cache {
    client: Client,
    recorder: Recorder,
    min_resync_period: Duration,
    large_kinds: &'static [Kind],
    stores: Mutex<HashMap<StoreId, Weak<dyn Any + Send + Sync>>>,
}

impl Cache {
    /// Each store shows all its objects to its handlers again after between one and two of `min_resync_period`.
    pub fn new(client: Client, recorder: Recorder, min_resync_period: Duration) -> Self {
        Self { client, recorder, min_resync_period, large_kinds: &[], stores: Mutex::default() }
    }

    /// Lists these kinds in small pages, as it does CRDs.
    pub(crate) fn with_large_kinds(self, large_kinds: &'static [Kind]) -> Self {
        Self { large_kinds, ..self }
    }

    /// The store for a watch, which starts on first use and stops with its last user.
    pub fn store<T: Resource + Clone>(&self, watch: Watch) -> Arc<Store<T>> {
        self.indexed(watch, |_| Vec::new())
    }

    /// As [`Self::store`], with an index. A store keeps the indexer of its first user.
    pub fn indexed<T: Resource + Clone>(&self, watch: Watch, indexer: Indexer<T>) -> Arc<Store<T>> {
        self.find_or_start(watch, indexer, None)
    }

    /// As [`Self::indexed`], for a store that saves memory by holding its objects as text, and decoding them for each
    /// reader. A store keeps the packing of its first user.
    pub fn packed<T>(&self, watch: Watch, indexer: Indexer<T>, packing: Packing<T>) -> Arc<Store<T>>
    where
        T: Resource + Clone + PartialEq,
    {
        self.find_or_start(watch, indexer, Some(packing.into()))
    }

    fn find_or_start<T: Resource + Clone>(
        &self,
        watch: Watch,
        indexer: Indexer<T>,
        packer: Option<Packer<T>>,
    ) -> Arc<Store<T>> {
        let id = StoreId { watch: watch.clone(), decoded_as: TypeId::of::<T>() };
        let mut stores = self.stores.lock();

        if let Some(running) = stores.get(&id).and_then(Weak::upgrade)
            && let Ok(store) = running.downcast()
        {
            return store;
        }

        let store = self.start(watch, indexer, packer);
        stores.retain(|_, store| store.strong_count() > 0);
        stores.insert(id, Arc::<Store<T>>::downgrade(&store));
        store
    }

    fn start<T: Resource + Clone>(
        &self,
        watch: Watch,
        indexer: Indexer<T>,
        packer: Option<Packer<T>>,
    ) -> Arc<Store<T>> {
        let stop = CancellationToken::new();
        let store = Arc::new(Store::new(watch.kind.clone(), indexer, packer, stop.clone().drop_guard()));

        let sink: Weak<dyn Sink> = Arc::<Store<T>>::downgrade(&store);
        self.client.common.sinks.subscribe(watch.clone(), sink.clone());

        let is_large = watch.kind == kind::CRD || self.large_kinds.contains(&watch.kind);
        let page_size = match (is_large, T::METADATA_ONLY) {
            (true, false) => SMALL_PAGE_SIZE,
            (true, true) => MEDIUM_PAGE_SIZE,
            (false, _) => PAGE_SIZE,
        };
        let connection = self.client.transport.watch_connection();
        let events = raw::watch::<T>(kube::Client::clone(&connection), &watch, page_size);

        let feed = Feed {
            kind: watch.kind,
            sink,
            recorder: self.recorder.clone(),
            resync_period: random::jitter(self.min_resync_period, 1.0),
        };
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            feed.run(events).await;
            drop(connection);
        }));

        store
    }
}
