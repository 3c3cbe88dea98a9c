//! Puts off the write of a status that is about to be replaced, for a bounded time.
//!
//! An install takes some objects through several states within moments. Each status would cost the API server a write,
//! and would be gone before anyone had read it. Forgetting a postponement, as a new leader does, loses nothing, since a
//! status is always worked out anew.

use std::{collections::HashMap, time::Duration};

use olm_api::Key;
use parking_lot::Mutex;
use tokio::time::Instant;

/// The postponed writes of one controller.
pub struct Postponements {
    limit: Duration,
    deadlines: Mutex<HashMap<Key, Instant>>,
}

impl Postponements {
    pub fn new(limit: Duration) -> Self {
        Self { limit, deadlines: Mutex::default() }
    }

    /// How much longer a key's write may wait. The caller must have the key reconciled again by then.
    ///
    /// `None` says that the write is due. The key's next write may then wait for the whole limit again.
    pub fn postpone(&self, key: &Key) -> Option<Duration> {
        let now = Instant::now();
        let deadline = *self.deadlines.lock().entry(key.clone()).or_insert(now + self.limit);

        if deadline <= now {
            self.forget(key);
            return None;
        }
        Some(deadline - now)
    }

    /// Notes that a key has no write that waits.
    pub fn forget(&self, key: &Key) {
        self.deadlines.lock().remove(key);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn asking_again_does_not_move_the_deadline() {
        let postponements = Postponements::new(2 * SECOND);
        let key = Key::cluster("etcd");

        for expected in [Some(2 * SECOND), Some(SECOND), None, Some(2 * SECOND)] {
            assert_eq!(postponements.postpone(&key), expected);
            advance(SECOND).await;
        }

        postponements.forget(&key);
        assert_eq!(postponements.postpone(&key), Some(2 * SECOND));
    }
}
