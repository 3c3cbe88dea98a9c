//! Lets one task at a time work on each key, such as a blob that several images have.

use std::{cell::RefCell, collections::HashMap, hash::Hash, sync::Arc};

use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore};

pub(super) struct Turns<K>(RefCell<HashMap<K, Arc<Mutex<()>>>>);

impl<K: Eq + Hash> Turns<K> {
    pub(super) fn new() -> Self {
        Self(RefCell::default())
    }

    /// The turn lasts until the guard is dropped.
    pub(super) async fn take(&self, key: K) -> OwnedMutexGuard<()> {
        let lock = self.0.borrow_mut().entry(key).or_default().clone();
        lock.lock_owned().await
    }
}

/// Lets this many tasks work at once, and at least one.
pub(super) fn slots(parallel: usize) -> Semaphore {
    Semaphore::new(parallel.clamp(1, Semaphore::MAX_PERMITS))
}
