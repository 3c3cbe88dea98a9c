//! The objects of one watch, with an index.
//!
//! Objects arrive from the watch and from our own writes, in either order. Resource versions decide which is newer,
//! and a write older than the watch's position is dropped, so that it cannot bring back a deleted object.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use olm_objects::{Key, Kind, Meta, Resource, json};
use parking_lot::RwLock;
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use super::Sink;
use crate::Priority;

/// The terms under which an object can be found.
pub type Indexer<T> = fn(&T) -> Vec<String>;

pub struct Change<'a, T> {
    pub old: Option<&'a T>,
    pub new: Option<&'a T>,
    /// False for what was there at the start, and for a resync: a periodic one, or that of an object after a lost reply.
    pub fresh: bool,
}

impl<'a, T> Change<'a, T> {
    /// The object before the change and after it, as far as it existed.
    pub fn objects(&self) -> impl Iterator<Item = &'a T> + use<'a, T> {
        [self.old, self.new].into_iter().flatten()
    }

    /// The priority with which to queue the keys that this change affects.
    pub fn priority(&self) -> Priority {
        if self.fresh { Priority::High } else { Priority::Low }
    }
}

type Handler<T> = Arc<dyn Fn(&Change<T>) + Send + Sync>;

struct State<T> {
    objects: BTreeMap<Arc<Key>, Arc<T>>,
    index: BTreeMap<String, BTreeSet<Arc<Key>>>,
    /// The version of the last watch event.
    position: u64,
    /// The UIDs of objects that we deleted, until the watch says so too.
    tombstones: HashMap<Key, String>,
    /// The objects that a write may have changed although it failed, until their next change.
    doubted: HashSet<Key>,
    /// During a list, the keys that it or a write has confirmed.
    confirmed: Option<HashSet<Key>>,
}

pub struct Store<T> {
    pub kind: Kind,
    state: RwLock<State<T>>,
    indexer: Indexer<T>,
    handlers: RwLock<Vec<Handler<T>>>,
    synced: watch::Sender<bool>,
    _stop: DropGuard,
}

fn version(meta: &Meta) -> u64 {
    meta.resource_version.parse().unwrap_or(0)
}

fn decode<T: Resource>(text: &str) -> Result<T, String> {
    serde_json::from_str(text)
        .or_else(|_| json::decode(&serde_json::from_str(text)?))
        .map_err(|error| error.to_string())
}

impl<T: Resource> Store<T> {
    pub(super) fn new(kind: Kind, indexer: Indexer<T>, stop: DropGuard) -> Self {
        let (objects, index, tombstones, doubted) = Default::default();
        let state = State { objects, index, position: 0, tombstones, doubted, confirmed: None }.into();
        Self { kind, state, indexer, handlers: RwLock::default(), synced: watch::Sender::new(false), _stop: stop }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.state.read().objects.get(key).cloned()
    }

    pub fn find(&self, namespace: &str, name: &str) -> Option<Arc<T>> {
        self.get(&Key::new(namespace, name))
    }

    /// By namespace, then name.
    pub fn all(&self) -> Vec<Arc<T>> {
        self.state.read().objects.values().cloned().collect()
    }

    /// `test` must not use this store.
    pub fn any(&self, test: impl Fn(&T) -> bool) -> bool {
        self.state.read().objects.values().any(|object| test(object))
    }

    pub fn within(&self, namespace: &str) -> Vec<Arc<T>> {
        let state = self.state.read();
        let own =
            state.objects.range::<Key, _>(Key::new(namespace, "")..).take_while(|(key, _)| key.namespace == namespace);
        own.map(|(_, object)| object.clone()).collect()
    }

    pub fn keys(&self) -> Vec<Key> {
        self.state.read().objects.keys().map(|key| Key::clone(key)).collect()
    }

    pub fn keys_within(&self, namespace: &str) -> Vec<Key> {
        self.within(namespace).iter().map(|object| object.meta().key()).collect()
    }

    pub fn indexed(&self, term: &str) -> Vec<Arc<T>> {
        let state = self.state.read();
        state.index.get(term).into_iter().flatten().filter_map(|key| state.objects.get(key).cloned()).collect()
    }

    pub fn indexed_keys(&self, term: &str) -> Vec<Key> {
        self.state.read().index.get(term).into_iter().flatten().map(|key| Key::clone(key)).collect()
    }

    /// Becomes true once the first list is in.
    pub fn synced(&self) -> watch::Receiver<bool> {
        self.synced.subscribe()
    }

    pub async fn wait_synced(&self) {
        let _ = self.synced().wait_for(|synced| *synced).await;
    }

    /// Calls `handler` for what is here now, and after every change.
    pub fn on_change(&self, handler: impl Fn(&Change<T>) + Send + Sync + 'static) {
        let handler = Arc::new(handler);
        self.handlers.write().push(handler.clone());
        self.all().iter().for_each(|object| handler(&Change { old: None, new: Some(object), fresh: false }));
    }

    fn notify(&self, change: &Change<T>) {
        let handlers = self.handlers.read().clone();
        handlers.iter().for_each(|handler| handler(change));
    }

    /// Puts or removes one object if `admit` allows, then tells the handlers.
    fn update(&self, key: &Key, new: Option<T>, admit: impl FnOnce(&mut State<T>, Option<&Meta>) -> bool) {
        let mut state = self.state.write();
        let old = state.objects.get(key).cloned();
        if !admit(&mut state, old.as_deref().map(Resource::meta)) || (old.is_none() && new.is_none()) {
            return;
        }
        for term in old.iter().flat_map(|old| (self.indexer)(old)) {
            if state.index.get_mut(&term).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                state.index.remove(&term);
            }
        }
        let shared = state.objects.get_key_value(key).map_or_else(|| Arc::new(key.clone()), |(key, _)| key.clone());
        for term in new.iter().flat_map(self.indexer) {
            state.index.entry(term).or_default().insert(shared.clone());
        }
        let new = new.map(Arc::new);
        match &new {
            Some(new) => state.objects.insert(shared, new.clone()),
            None => state.objects.remove(key),
        };
        let was_doubted = state.doubted.remove(key);
        drop(state);
        let fresh = *self.synced.borrow();
        self.notify(&Change { old: old.as_deref(), new: new.as_deref(), fresh });
        // A controller may ignore changes that only it makes, but it has decided since without knowing of this one.
        if was_doubted && new.is_some() {
            self.notify(&Change { old: None, new: new.as_deref(), fresh: false });
        }
    }
}

impl<T> State<T> {
    fn confirm(&mut self, key: &Key) {
        self.confirmed.as_mut().map(|confirmed| confirmed.insert(key.clone()));
    }
}

impl<T: Resource> Sink for Store<T> {
    fn observed(&self, key: &Key, at: u64, text: &str, listed: bool) -> Result<(), String> {
        // The echo of our own write needs no second decoding.
        let known = self.get(key).is_some_and(|old| version(old.meta()) == at);
        let (new, outcome) = match (!known).then(|| decode::<T>(text)).transpose() {
            Ok(new) => (new, Ok(())),
            // The last good copy stays, so that an edit we cannot read does not look like a deletion.
            Err(error) => (None, Err(error)),
        };
        let uid = new.as_ref().map(|new| new.meta().uid.clone());
        self.update(key, new, |state, old| {
            state.confirm(key);
            if !listed {
                state.position = at;
            }
            uid.is_some() && state.tombstones.get(key) != uid.as_ref() && old.is_none_or(|old| version(old) < at)
        });
        outcome
    }

    fn observed_deletion(&self, key: &Key, at: u64) {
        self.update(key, None, |state, old| {
            state.position = at;
            state.tombstones.remove(key);
            old.is_some_and(|old| version(old) <= at)
        });
    }

    fn list_started(&self) {
        let mut state = self.state.write();
        state.tombstones.clear();
        state.confirmed = Some(HashSet::new());
    }

    fn list_finished(&self) {
        for key in self.keys() {
            self.update(&key, None, |state, _| state.confirmed.as_ref().is_some_and(|seen| !seen.contains(&key)));
        }
        self.state.write().confirmed = None;
        self.synced.send_replace(true);
    }

    fn written(&self, meta: &Meta, text: &str, selected: bool) {
        let Ok(new) = selected.then(|| decode::<T>(text)).transpose() else { return };
        self.update(&meta.key(), new, |state, old| {
            state.confirm(&meta.key());
            version(meta) > state.position && old.is_none_or(|old| version(old) < version(meta))
        });
    }

    fn doubt(&self, key: &Key) {
        let mut state = self.state.write();
        if state.objects.contains_key(key) {
            state.doubted.insert(key.clone());
        }
    }

    fn deleted(&self, meta: &Meta) {
        self.update(&meta.key(), None, |state, old| {
            let same = old.is_some_and(|old| old.uid == meta.uid);
            if same {
                state.tombstones.insert(meta.key(), meta.uid.clone());
            }
            same
        });
    }

    fn resync(&self) {
        self.all().iter().for_each(|object| self.notify(&Change { old: None, new: Some(object), fresh: false }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use olm_objects::{builtin::Partial, kind};

    fn store() -> Store<Partial> {
        let guard = tokio_util::sync::CancellationToken::new().drop_guard();
        Store::new(kind::POD, |pod| vec![pod.metadata.resource_version.clone()], guard)
    }

    fn pod(at: u64) -> (Key, Meta, String) {
        let metadata = Meta { name: "a".into(), uid: "u".into(), resource_version: at.to_string(), ..Meta::default() };
        (metadata.key(), metadata.clone(), json::of(&Partial { metadata }).to_string())
    }

    #[test]
    fn a_late_event_does_not_undo_our_write() {
        let (store, (key, newer, text)) = (store(), pod(5));
        store.written(&newer, &text, true);
        store.observed(&key, 4, &pod(4).2, false).unwrap();
        assert_eq!((store.indexed_keys("5"), store.indexed_keys("4")), (vec![key.clone()], vec![]));
        store.deleted(&newer);
        store.observed(&key, 5, &text, false).unwrap();
        assert!(store.get(&key).is_none());
    }

    #[test]
    fn a_late_answer_does_not_bring_back_a_deleted_object() {
        let (store, (key, meta, text)) = (store(), pod(5));
        store.observed(&key, 5, &text, false).unwrap();
        store.observed_deletion(&key, 6);
        store.written(&meta, &text, true);
        assert!(store.all().is_empty());
    }

    #[test]
    fn a_list_finds_the_deletions_that_the_watch_missed() {
        let (store, (key, _, text)) = (store(), pod(5));
        store.observed(&key, 5, &text, false).unwrap();
        store.list_started();
        assert!(store.observed(&Key::cluster("b"), 7, r#"{"metadata": {"name": 1}}"#, true).is_err());
        store.list_finished();
        assert!(store.all().is_empty());
    }
}
