//! The objects of one watch, with an index, and the handlers that hear of their changes.
//!
//! `state` decides which news is taken in. Handlers are called after its lock is released, so they may read any store.

use std::sync::Arc;

use olm_objects::{Key, Kind, Meta, Resource};
use parking_lot::RwLock;
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use super::{
    packing::Packer,
    sinks::{Origin, Sink},
    state::{State, version_of},
};
use crate::{Priority, client::decode_text};

/// Gives the index values under which an object can be found.
pub type Indexer<T> = fn(&T) -> Vec<String>;

/// A creation has no `old`, and a deletion no `new`.
pub struct Change<'a, T> {
    pub old: Option<&'a T>,
    pub new: Option<&'a T>,
    /// False for what was there at the start, and for a resync: a periodic one, or that of an object after a lost reply.
    pub fresh: bool,
}

impl<'a, T> Change<'a, T> {
    /// Shows an object that has not changed as if it were new, so that no handler filters it out.
    fn resync(object: &'a T) -> Self {
        Self { old: None, new: Some(object), fresh: false }
    }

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

pub struct Store<T> {
    pub kind: Kind,
    state: RwLock<State<T>>,
    handlers: RwLock<Vec<Handler<T>>>,
    synced: watch::Sender<bool>,
    /// Stops the watch when the store is dropped.
    _stop: DropGuard,
}

impl<T: Resource> Store<T> {
    pub(super) fn new(kind: Kind, indexer: Indexer<T>, packer: Option<Packer<T>>, stop: DropGuard) -> Self {
        Self {
            kind,
            state: RwLock::new(State::new(indexer, packer)),
            handlers: RwLock::default(),
            synced: watch::Sender::new(false),
            _stop: stop,
        }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.state.read().get(key)
    }

    pub fn find(&self, namespace: &str, name: &str) -> Option<Arc<T>> {
        self.get(&Key::new(namespace, name))
    }

    /// Every object, by namespace and then by name.
    pub fn all(&self) -> Vec<Arc<T>> {
        self.state.read().objects().collect()
    }

    /// Whether some object passes a test. The store is locked meanwhile, so `test` must not use it.
    pub fn any(&self, test: impl Fn(&T) -> bool) -> bool {
        self.state.read().objects().any(|object| test(&object))
    }

    /// The objects of one namespace, by name.
    pub fn within(&self, namespace: &str) -> Vec<Arc<T>> {
        let state = self.state.read();
        state.keys_within(namespace).filter_map(|key| state.get(key)).collect()
    }

    pub fn keys(&self) -> Vec<Key> {
        self.state.read().keys().map(|key| Key::clone(key)).collect()
    }

    pub fn keys_within(&self, namespace: &str) -> Vec<Key> {
        self.state.read().keys_within(namespace).map(|key| Key::clone(key)).collect()
    }

    /// The objects that have an index value.
    pub fn indexed(&self, value: &str) -> Vec<Arc<T>> {
        let state = self.state.read();
        let Some(keys) = state.index.get(value) else {
            return Vec::new();
        };

        keys.iter().filter_map(|key| state.get(key)).collect()
    }

    pub fn indexed_keys(&self, value: &str) -> Vec<Key> {
        match self.state.read().index.get(value) {
            Some(keys) => keys.iter().map(|key| Key::clone(key)).collect(),
            None => Vec::new(),
        }
    }

    /// Becomes true once the first list is in.
    pub fn synced(&self) -> watch::Receiver<bool> {
        self.synced.subscribe()
    }

    pub async fn wait_synced(&self) {
        // This cannot fail, since the store holds the sender.
        let _ = self.synced().wait_for(|synced| *synced).await;
    }

    /// Calls `handler` for what is here now, and after every change.
    pub fn on_change(&self, handler: impl Fn(&Change<T>) + Send + Sync + 'static) {
        // It is registered first, so that no change falls between the two steps.
        let handler = Arc::new(handler);
        self.handlers.write().push(handler.clone());

        for object in self.one_by_one() {
            handler(&Change::resync(&object));
        }
    }

    /// As [`Self::all`], but packed objects are never all decoded at once. No lock is held between two objects.
    fn one_by_one(&self) -> impl Iterator<Item = Arc<T>> {
        let keys: Vec<Arc<Key>> = self.state.read().keys().cloned().collect();
        keys.into_iter().filter_map(|key| self.get(&key))
    }

    fn notify(&self, change: &Change<T>) {
        let handlers = self.handlers.read().clone();
        for handler in handlers {
            handler(change);
        }
    }

    /// Stores or removes one object if `is_news` says so, and then tells the handlers. The question and the change
    /// happen under one lock.
    fn update(&self, key: &Key, new: Option<Arc<T>>, is_news: impl FnOnce(&mut State<T>) -> bool) {
        let mut state = self.state.write();
        if !is_news(&mut state) {
            return;
        }

        let old = state.replace(key, new.clone());
        if old.is_none() && new.is_none() {
            return;
        }
        let may_be_own_write = state.maybe_written.remove(key);
        drop(state);

        let fresh = *self.synced.borrow();
        self.notify(&Change { old: old.as_deref(), new: new.as_deref(), fresh });

        // A controller may ignore changes that only it makes, but it has decided since without knowing of this one.
        if may_be_own_write && let Some(new) = &new {
            self.notify(&Change::resync(new));
        }
    }

    fn take_write(&self, meta: &Meta, new: Option<Arc<T>>) {
        let key = meta.key();
        self.update(&key, new, |state| state.note_write(&key, version_of(meta)));
    }
}

/// Decoding leaves spare room in every list, for four items at least. A clone has none.
fn decode_to_keep<T: Resource + Clone>(text: &str) -> serde_json::Result<Arc<T>> {
    let decoded: T = decode_text(text)?;
    Ok(Arc::new(decoded.clone()))
}

impl<T: Resource + Clone> Sink for Store<T> {
    fn observed(&self, key: &Key, version: u64, text: &str, origin: Origin) -> serde_json::Result<()> {
        // The echo of our own write needs no second decoding.
        let is_echo = self.state.read().stored_version(key) == Some(version);
        if is_echo {
            self.state.write().note_observation(key, version, origin);
            return Ok(());
        }

        let object = match decode_to_keep::<T>(text) {
            Ok(object) => object,
            Err(error) => {
                // The last good copy stays, so that an edit we cannot read does not look like a deletion.
                self.state.write().note_observation(key, version, origin);
                return Err(error);
            }
        };

        self.update(key, Some(object.clone()), |state| {
            state.note_observation(key, version, origin);
            state.admits_observed(key, version, &object.meta().uid)
        });
        Ok(())
    }

    fn observed_deletion(&self, key: &Key, version: u64) {
        self.update(key, None, |state| state.note_observed_deletion(key, version));
    }

    fn list_started(&self) {
        self.state.write().start_list();
    }

    fn list_finished(&self) {
        let missing = self.state.read().missing_from_list();
        for key in missing {
            self.update(&key, None, |state| state.note_missing_from_list(&key));
        }

        self.synced.send_replace(true);
    }

    fn resync(&self) {
        for object in self.one_by_one() {
            self.notify(&Change::resync(&object));
        }
    }

    fn written(&self, meta: &Meta, text: &str) {
        // An object that cannot be decoded is reported when the watch brings it.
        if let Ok(object) = decode_to_keep(text) {
            self.take_write(meta, Some(object));
        }
    }

    fn written_unselected(&self, meta: &Meta) {
        self.take_write(meta, None);
    }

    fn maybe_written(&self, key: &Key) {
        let mut state = self.state.write();
        if state.stored_version(key).is_some() {
            state.maybe_written.insert(key.clone());
        }
    }

    fn deleted(&self, meta: &Meta) {
        let key = meta.key();
        self.update(&key, None, |state| state.note_deletion(&key, &meta.uid));
    }
}

#[cfg(test)]
mod tests {
    use olm_objects::{builtin::Partial, json, kind};
    use parking_lot::Mutex;
    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::cache::Packing;

    /// A store of one packed pod, indexed by its version.
    fn store() -> Store<Partial> {
        let stop = CancellationToken::new().drop_guard();
        Store::new(kind::POD, |pod| vec![pod.metadata.resource_version.clone()], Some(Packing::json().into()), stop)
    }

    fn key() -> Key {
        Key::cluster("web")
    }

    fn meta(version: u64) -> Meta {
        Meta { name: key().name, uid: "1".into(), resource_version: version.to_string(), ..Meta::default() }
    }

    fn text(version: u64) -> String {
        json::of(&Partial { metadata: meta(version) }).to_string()
    }

    fn observe(store: &Store<Partial>, version: u64) {
        store.observed(&key(), version, &text(version), Origin::Event).unwrap();
    }

    fn write(store: &Store<Partial>, version: u64) {
        store.written(&meta(version), &text(version));
    }

    #[test]
    fn a_late_event_does_not_undo_our_write() {
        let store = store();
        observe(&store, 3);
        write(&store, 5);
        observe(&store, 4);

        assert_eq!(store.indexed_keys("5"), [key()]);
        assert_eq!(store.indexed_keys("4"), []);
        assert_eq!(store.indexed_keys("3"), []);
    }

    #[test]
    fn a_late_event_does_not_undo_our_deletion() {
        let store = store();
        write(&store, 5);
        store.deleted(&meta(5));
        observe(&store, 5);

        assert_eq!(store.keys(), []);
    }

    #[test]
    fn a_late_answer_does_not_bring_back_a_deleted_object() {
        let store = store();
        observe(&store, 5);
        store.observed_deletion(&key(), 6);
        write(&store, 5);

        assert_eq!(store.keys(), []);
    }

    #[test]
    fn a_write_that_leaves_the_selector_removes_the_object() {
        let store = store();
        observe(&store, 5);
        store.written_unselected(&meta(6));

        assert_eq!(store.keys(), []);
    }

    #[test]
    fn a_list_finds_the_deletions_that_the_watch_missed() {
        let store = store();
        observe(&store, 5);
        store.list_started();
        store.list_finished();

        assert_eq!(store.keys(), []);
    }

    #[test]
    fn a_list_does_not_remove_what_we_wrote_while_it_ran() {
        let store = store();
        observe(&store, 5);
        store.list_started();
        write(&store, 6);
        store.list_finished();

        assert_eq!(store.indexed_keys("6"), [key()]);
    }

    #[test]
    fn an_edit_that_cannot_be_decoded_keeps_the_last_good_copy() {
        let store = store();
        observe(&store, 5);

        store.list_started();
        assert!(store.observed(&key(), 7, r#"{"metadata": {"name": 1}}"#, Origin::List).is_err());
        store.list_finished();

        assert_eq!(store.indexed_keys("5"), [key()]);
    }

    #[test]
    fn the_change_after_a_lost_reply_is_also_shown_as_a_resync() {
        let store = store();
        observe(&store, 5);
        let resyncs = Arc::new(Mutex::new(Vec::new()));
        let seen = resyncs.clone();
        store.on_change(move |change| {
            if let (None, Some(pod)) = (change.old, change.new) {
                seen.lock().push(version_of(&pod.metadata));
            }
        });

        store.maybe_written(&key());
        observe(&store, 6);
        observe(&store, 7);

        assert_eq!(*resyncs.lock(), [5, 6]);
    }
}
