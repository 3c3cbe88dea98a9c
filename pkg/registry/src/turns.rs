//! A lock for each of any number of keys.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

type Lock = tokio::sync::Mutex<()>;

/// Held by the task whose turn it is.
pub type Turn = tokio::sync::OwnedMutexGuard<()>;

/// A key is forgotten once no task holds or waits for its lock.
#[derive(Default)]
pub struct Turns(Mutex<HashMap<String, Weak<Lock>>>);

impl Turns {
    /// Tasks that wait for the same key go in the order in which they came.
    pub async fn wait_for(&self, key: &str) -> Turn {
        self.lock_of(key).lock_owned().await
    }

    fn lock_of(&self, key: &str) -> Arc<Lock> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);

        if let Some(lock) = locks.get(key).and_then(Weak::upgrade) {
            return lock;
        }

        let lock = Arc::default();
        locks.insert(key.into(), Arc::downgrade(&lock));
        lock
    }
}
