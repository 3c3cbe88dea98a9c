//! The task that keeps one catalog loaded. It reads, publishes the outcome, and sleeps until it is due or woken.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use olm_api::{CatalogSource, Key, builtin::Partial, kind};
use olm_registry::{Fault, Loaded, work};
use olm_runtime::{Store, Watch};
use tokio::sync::Notify;

use super::{Catalogs, Origin, State, poll_interval};
use crate::{content::retry, metrics};

/// A gRPC server does not say when its content changes, so it is polled even if its catalog does not ask for that.
const ADDRESS_POLL: Duration = Duration::from_secs(300);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(60);
/// Broken content is parsed again at each attempt, which costs more than a failed request.
const LONGEST_RETRY_PAUSE_IF_BROKEN: Duration = Duration::from_secs(300);

impl Catalogs {
    /// Runs until the catalog's slot is dropped.
    pub(super) async fn keep_loaded(self: Arc<Self>, source: Arc<CatalogSource>, wake: Arc<Notify>) {
        let key = source.metadata.key();
        let _config_map_watch = self.watch_config_map(&source, &wake);

        let mut state = State::default();
        let mut failures = 0;

        loop {
            let previous_digest = state.digest().map(String::from);
            let started = Instant::now();

            let reading = self.read(&source, &mut state);
            match work::on_behalf_of(self.access.work_owner(&key), reading).await {
                Ok(loaded) => {
                    accept(&mut state, loaded);
                    failures = 0;
                }
                Err(error) => {
                    state.failure = Some(error);
                    failures += 1;
                }
            }
            self.publish(&key, &wake, &state, previous_digest.as_deref());

            let period = self.poll_period(&source);
            let pause = match &state.failure {
                Some(failure) => retry_pause(failure.fault, failures, started.elapsed(), period),
                None => period,
            };

            // Whether the time runs out or the task is woken, it reads again.
            let _ = tokio::time::timeout(pause, wake.notified()).await;
        }
    }

    /// Wakes the task when the catalog's ConfigMap changes, for as long as the returned store is held.
    fn watch_config_map(&self, source: &CatalogSource, wake: &Arc<Notify>) -> Option<Arc<Store<Partial>>> {
        let Ok(Origin::ConfigMap(name)) = Origin::of(source) else {
            return None;
        };

        let key = Key::new(&source.metadata.namespace, name);
        let store = self.access.cache.store::<Partial>(Watch::one(kind::CONFIG_MAP, key));

        // Another catalog may share the store, and then the handler outlives this task.
        let wake = Arc::downgrade(wake);
        store.on_change(move |_| {
            if let Some(wake) = wake.upgrade() {
                wake.notify_one();
            }
        });
        Some(store)
    }

    fn publish(&self, key: &Key, wake: &Arc<Notify>, state: &State, previous_digest: Option<&str>) {
        // A task that has been replaced runs on until its next await, and must not overwrite its successor's state.
        if let Some(slot) = self.slots.lock().get_mut(key)
            && Arc::ptr_eq(&slot.wake, wake)
        {
            let is_new_content = state.digest() != previous_digest;
            metrics::SNAPSHOTS.add(&[&key.namespace, &key.name], u64::from(is_new_content));

            slot.state = Arc::new(state.clone());
        }

        self.notify(key);
    }

    /// The time between readings that succeed. It has no end for a catalog that is not polled.
    fn poll_period(&self, source: &CatalogSource) -> Duration {
        // A new interval does not restart the task, so it is taken from the object as that is now.
        if let Some(current) = self.source(&source.metadata.key())
            && let Some(interval) = poll_interval(&current)
        {
            return interval.period;
        }

        match Origin::of(source) {
            Ok(Origin::Address(_)) => ADDRESS_POLL,
            _ => Duration::MAX,
        }
    }
}

fn accept(state: &mut State, loaded: Loaded) {
    // What was resolved against a catalog is remembered for as long as that very copy serves, so an equal copy is dropped.
    if state.digest() != Some(&loaded.digest) {
        state.loaded = Some(loaded);
    }

    state.failure = None;
    state.read_at = Some(Timestamp::now());
}

fn retry_pause(fault: Fault, failures: u32, attempt_took: Duration, poll_period: Duration) -> Duration {
    let longest = if fault == Fault::Invalid { LONGEST_RETRY_PAUSE_IF_BROKEN } else { LONGEST_RETRY_PAUSE };

    retry::pause(fault, failures, attempt_took, longest.min(poll_period))
}
