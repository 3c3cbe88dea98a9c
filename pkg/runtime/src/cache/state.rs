//! The content of a store, and the rules for which news may change it.
//!
//! Objects arrive from the watch and from our own writes, in either order. Resource versions decide which is newer,
//! and a write older than the watch's position is dropped, so that it cannot bring back a deleted object.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use olm_objects::{Key, Meta, Resource};

use super::{
    Indexer,
    packing::{Held, Packer},
    sinks::Origin,
};

pub(super) fn version_of(meta: &Meta) -> u64 {
    meta.resource_version.parse().unwrap_or(0)
}

pub(super) struct State<T> {
    objects: BTreeMap<Arc<Key>, Held<T>>,
    /// The keys of the objects that have each index value. They share their memory with those of `objects`.
    pub index: BTreeMap<String, BTreeSet<Arc<Key>>>,
    /// The objects that a write may have changed although it failed, until their next change.
    pub maybe_written: HashSet<Key>,
    indexer: Indexer<T>,
    packer: Option<Packer<T>>,
    /// The version of the last watch event.
    position: u64,
    /// The UIDs of objects that we deleted, until the watch says so too.
    tombstones: HashMap<Key, String>,
    /// During a list, the keys from before it that neither it nor a write has confirmed yet.
    unconfirmed: BTreeSet<Arc<Key>>,
}

impl<T: Resource> State<T> {
    pub fn new(indexer: Indexer<T>, packer: Option<Packer<T>>) -> Self {
        Self {
            objects: BTreeMap::new(),
            index: BTreeMap::new(),
            maybe_written: HashSet::new(),
            indexer,
            packer,
            position: 0,
            tombstones: HashMap::new(),
            unconfirmed: BTreeSet::new(),
        }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.objects.get(key)?.object(key, self.packer.as_ref())
    }

    pub fn keys(&self) -> impl Iterator<Item = &Arc<Key>> {
        self.objects.keys()
    }

    pub fn keys_within(&self, namespace: &str) -> impl Iterator<Item = &Arc<Key>> {
        let from_namespace = self.objects.range::<Key, _>(Key::new(namespace, "")..);

        from_namespace.map(|(key, _)| key).take_while(move |key| key.namespace == namespace)
    }

    /// Each object is unpacked only when the iterator comes to it.
    pub fn objects(&self) -> impl Iterator<Item = Arc<T>> {
        self.objects.iter().filter_map(|(key, held)| held.object(key, self.packer.as_ref()))
    }

    pub fn stored_version(&self, key: &Key) -> Option<u64> {
        self.objects.get(key).map(Held::version)
    }

    fn is_newer_than_stored(&self, key: &Key, version: u64) -> bool {
        self.stored_version(key).is_none_or(|stored| stored < version)
    }

    /// Notes that the watch has shown an object, whether or not it is then stored.
    pub fn note_observation(&mut self, key: &Key, version: u64, origin: Origin) {
        self.unconfirmed.remove(key);
        if origin == Origin::Event {
            self.position = version;
        }
    }

    /// Whether an object from the watch is news. It is not if we have since written or deleted it.
    pub fn admits_observed(&self, key: &Key, version: u64, uid: &str) -> bool {
        let was_deleted = self.tombstones.get(key).is_some_and(|deleted| deleted == uid);
        !was_deleted && self.is_newer_than_stored(key, version)
    }

    /// Notes a deletion from the watch, and returns whether it is news. It is not if we have made the object anew.
    pub fn note_observed_deletion(&mut self, key: &Key, version: u64) -> bool {
        self.position = version;
        self.tombstones.remove(key);

        self.stored_version(key).is_some_and(|stored| stored <= version)
    }

    /// Notes our own write, and returns whether it is news. It is not if the watch has already passed it.
    pub fn note_write(&mut self, key: &Key, version: u64) -> bool {
        self.unconfirmed.remove(key);

        version > self.position && self.is_newer_than_stored(key, version)
    }

    /// Notes our own deletion, and returns whether it is of the stored object and not of an earlier one of its name.
    pub fn note_deletion(&mut self, key: &Key, uid: &str) -> bool {
        let is_stored = self.get(key).is_some_and(|stored| stored.meta().uid == uid);
        if is_stored {
            self.tombstones.insert(key.clone(), uid.to_owned());
        }

        is_stored
    }

    pub fn start_list(&mut self) {
        self.tombstones.clear();
        self.unconfirmed = self.objects.keys().cloned().collect();
    }

    /// The objects that the list which is ending lacks. They must have been deleted while nothing watched.
    pub fn missing_from_list(&self) -> Vec<Arc<Key>> {
        self.unconfirmed.iter().cloned().collect()
    }

    /// Notes that a list has ended without an object, and returns whether that is news. It is not if we have just
    /// written the object.
    pub fn note_missing_from_list(&mut self, key: &Key) -> bool {
        self.unconfirmed.remove(key)
    }

    /// Stores or removes an object, and returns the one that was there.
    pub fn replace(&mut self, key: &Key, new: Option<Arc<T>>) -> Option<Arc<T>> {
        let (stored_key, held) = self.objects.remove_entry(key).unzip();
        let old = held.and_then(|held| held.object(key, self.packer.as_ref()));
        if let Some(old) = &old {
            self.remove_from_index(key, old);
        }

        if let Some(new) = new {
            // The objects and the index share one copy of the key.
            let shared_key = stored_key.unwrap_or_else(|| Arc::new(key.clone()));
            for value in (self.indexer)(&new) {
                self.index.entry(value).or_default().insert(shared_key.clone());
            }
            self.objects.insert(shared_key, Held::new(key, new, self.packer.as_ref()));
        }

        old
    }

    fn remove_from_index(&mut self, key: &Key, object: &T) {
        for value in (self.indexer)(object) {
            let Some(keys) = self.index.get_mut(&value) else {
                continue;
            };

            keys.remove(key);
            if keys.is_empty() {
                self.index.remove(&value);
            }
        }
    }
}
