//! Watches the one object that an extension's hooks are waiting for, and only for as long as they are.

use std::{collections::HashMap, sync::Arc};

use olm_api::{Cause, CauseReason, ClusterExtension, Key, builtin::Partial};
use olm_policy::extension::state::Item;
use olm_runtime::{Cache, Queue, Store, Watch};
use parking_lot::Mutex;

use super::super::objects::item;
use crate::install::Wanted;

pub struct Waits {
    cache: Arc<Cache>,
    queue: Arc<Queue>,
    by_extension: Mutex<HashMap<Key, Wait>>,
}

struct Wait {
    object: Item,
    /// The watch ends when this is dropped.
    _store: Arc<Store<Partial>>,
    /// The last crash that was seen of the hook's pod. A Job that gives up may delete its pods.
    crash: Option<Cause>,
}

impl Waits {
    pub fn new(cache: Arc<Cache>, queue: Arc<Queue>) -> Self {
        Self { cache, queue, by_extension: Mutex::default() }
    }

    /// Whether a change of the object will queue the extension.
    pub fn covers(&self, extension: &ClusterExtension, object: &Wanted) -> bool {
        self.by_extension.lock().get(&extension.metadata.key()).is_some_and(|wait| wait.object == item(object))
    }

    /// Takes the place of the extension's earlier watch.
    pub async fn begin(&self, extension: &ClusterExtension, object: &Wanted) {
        let store = self.cache.store::<Partial>(Watch::one(object.kind.clone(), object.key()));
        let key = extension.metadata.key();
        let queue = self.queue.clone();

        store.on_change(move |change| queue.add(key.clone(), change.priority()));
        store.wait_synced().await;

        let wait = Wait { object: item(object), _store: store, crash: None };
        self.by_extension.lock().insert(extension.metadata.key(), wait);
    }

    pub fn note_cause(&self, extension: &Key, cause: Option<Cause>) {
        if let Some(crash) = cause.filter(|cause| cause.reason == CauseReason::Crashing)
            && let Some(wait) = self.by_extension.lock().get_mut(extension)
        {
            wait.crash = Some(crash);
        }
    }

    pub fn last_crash(&self, extension: &Key) -> Option<Cause> {
        self.by_extension.lock().get(extension)?.crash.clone()
    }

    pub fn forget(&self, extension: &Key) {
        self.by_extension.lock().remove(extension);
    }
}
