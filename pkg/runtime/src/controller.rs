//! A controller: stores that queue keys, and workers that reconcile them. All outcomes are counted and logged here.

use std::{any::Any, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use futures::{FutureExt, future::BoxFuture};
use olm_objects::{Key, Resource};
use tokio::{sync::watch, time::Instant};

use crate::{ApiError, Store, metrics, queue::Queue};

/// When to look at a key again, if nothing changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Idle,
    After(Duration),
    /// With backoff, for a cause that is already shown on the object and that no watch will see end.
    Retry,
}

/// The longest backoff of [`Next::Retry`], and so how long healing can take.
const RETRY_LIMIT: Duration = Duration::from_secs(30);

/// An error that no retry can mend. The key waits for its next change.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Terminal(pub String);

type Reconcile = Arc<dyn Fn(Key) -> BoxFuture<'static, Result<Next>> + Send + Sync>;

pub struct Controller {
    pub queue: Arc<Queue>,
    workers: usize,
    deadline: Duration,
    /// Each must be true before a key is reconciled.
    conditions: Vec<watch::Receiver<bool>>,
    stores: Vec<Arc<dyn Any + Send + Sync>>,
    reconcile: Reconcile,
}

impl Controller {
    pub fn new<C, F>(name: &str, workers: usize, context: Arc<C>, reconcile: fn(Arc<C>, Key) -> F) -> Self
    where
        C: Send + Sync + 'static,
        F: Future<Output = Result<Next>> + Send + 'static,
    {
        let reconcile = Arc::new(move |key| reconcile(context.clone(), key).boxed());
        let (queue, deadline) = (Arc::new(Queue::new(name)), Duration::from_secs(120));
        Self { queue, workers, deadline, conditions: Vec::new(), stores: Vec::new(), reconcile }
    }

    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Reconciles only while `condition` is true. Keys wait meanwhile.
    pub fn only_while(mut self, condition: watch::Receiver<bool>) -> Self {
        self.conditions.push(condition);
        self
    }

    /// Waits for a store that reconciles read but that queues nothing.
    pub fn reads<T: Resource>(mut self, store: &Arc<Store<T>>) -> Self {
        self.stores.push(store.clone());
        self.only_while(store.synced())
    }

    /// Queues the key of each changed object.
    pub fn reconciles<T: Resource>(self, store: &Arc<Store<T>>) -> Self {
        self.watches(store, |object| vec![object.meta().key()])
    }

    /// Queues the keys that a changed object maps to, before and after the change.
    pub fn watches<T: Resource>(
        self,
        store: &Arc<Store<T>>,
        keys: impl Fn(&T) -> Vec<Key> + Send + Sync + 'static,
    ) -> Self {
        self.watches_when(store, |_, _| true, keys)
    }

    /// As [`Self::watches`], but an update counts only if `matters(old, new)`.
    pub fn watches_when<T: Resource>(
        self,
        store: &Arc<Store<T>>,
        matters: fn(&T, &T) -> bool,
        keys: impl Fn(&T) -> Vec<Key> + Send + Sync + 'static,
    ) -> Self {
        let queue = self.queue.clone();
        store.on_change(move |change| {
            if change.old.zip(change.new).is_none_or(|(old, new)| matters(old, new)) {
                let objects = change.old.into_iter().chain(change.new);
                objects.flat_map(&keys).for_each(|key| queue.add(key, change.fresh));
            }
        });
        self.reads(store)
    }

    /// Runs until the future is dropped, which also stops every reconcile.
    pub async fn run(self) {
        let (name, queue) = (self.queue.name.as_str(), self.queue.clone());
        metrics::WORKERS.set(&[name], self.workers as f64);
        [&metrics::ERRORS, &metrics::TERMINAL, &metrics::PANICS].iter().for_each(|counter| counter.add(&[name], 0));
        ["success", "error", "requeue", "requeue_after"]
            .iter()
            .for_each(|result| metrics::RECONCILES.add(&[name, result], 0));
        metrics::on_scrape(move |_| queue.measure());
        let (this, mut workers) = (Arc::new(self), tokio::task::JoinSet::new());
        for _ in 0..this.workers {
            workers.spawn(this.clone().work());
        }
        workers.join_next().await;
    }

    async fn work(self: Arc<Self>) {
        loop {
            // Waiting first leaves keys in the queue, where repeats fold; waiting again honours a pause that began since.
            self.ready().await;
            let key = self.queue.next().await;
            self.ready().await;
            self.attempt(&key).await;
            self.queue.done(&key);
        }
    }

    async fn ready(&self) {
        for condition in &self.conditions {
            let _ = condition.clone().wait_for(|holds| *holds).await;
        }
    }

    async fn attempt(&self, key: &Key) {
        let (queue, controller, started) = (&self.queue, self.queue.name.as_str(), Instant::now());
        let guarded = AssertUnwindSafe((self.reconcile)(key.clone())).catch_unwind();
        let outcome = match tokio::time::timeout(self.deadline, guarded).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => {
                metrics::PANICS.add(&[controller], 1);
                Err(anyhow!("the reconcile panicked"))
            }
            Err(_) => Err(anyhow!("the reconcile passed its deadline of {:?}", self.deadline)),
        };
        metrics::RECONCILE_TIME.observe(&[controller], started.elapsed());
        let result = match outcome {
            Ok(Next::Idle) => {
                queue.forget(key);
                "success"
            }
            Ok(Next::After(delay)) => {
                queue.forget(key);
                queue.add_after(key.clone(), delay);
                "requeue_after"
            }
            Err(error) if !error.downcast_ref().is_some_and(ApiError::is_conflict) => {
                tracing::error!(controller, object = %key, err = format!("{error:#}"), "Reconcile failed");
                metrics::ERRORS.add(&[controller], 1);
                if error.is::<Terminal>() {
                    metrics::TERMINAL.add(&[controller], 1);
                } else {
                    queue.retry(key.clone(), None);
                }
                "error"
            }
            // A conflict only means that the cache was a moment behind.
            Ok(Next::Retry) | Err(_) => {
                queue.retry(key.clone(), Some(RETRY_LIMIT));
                "requeue"
            }
        };
        tracing::debug!(controller, object = %key, result, "Reconciled");
        metrics::RECONCILES.add(&[controller, result], 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use parking_lot::Mutex;

    #[tokio::test(start_paused = true)]
    async fn a_panic_or_a_hang_costs_one_reconcile() {
        let (sender, mut finished) = tokio::sync::mpsc::unbounded_channel();
        let controller = Controller::new("test", 1, Arc::new((Mutex::new(0), sender)), |context, _| async move {
            let attempt = std::mem::replace(&mut *context.0.lock(), 2);
            *context.0.lock() = attempt + 1;
            match attempt {
                0 => panic!("on purpose"),
                1 => std::future::pending().await,
                _ => context.1.send(attempt)?,
            }
            Ok(Next::Idle)
        });
        controller.queue.add(Key::cluster("a"), true);
        tokio::spawn(controller.run());
        assert_eq!(finished.recv().await, Some(2));
    }
}
