//! A controller: stores that queue keys, and workers that reconcile them.
//!
//! Each reconcile runs in a span that names the controller and the object, under a deadline, and with its panics
//! caught. `outcome` acts on what it returns.

pub mod current;
mod outcome;

use std::{any::Any, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use olm_objects::{Key, Resource};
use tokio::{sync::watch, task::JoinSet, time::Instant};
use tracing::Instrument;

use self::current::Current;
use crate::{Failure, Queue, Reason, Recorder, Store, metrics};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(120);

/// When to reconcile a key again. A change to a watched object queues it sooner in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requeue {
    OnChange,
    After(Duration),
    /// After a growing delay of at most 30 seconds. This is for a cause that is already shown on the object, and
    /// whose end no watch will see.
    WithBackoff,
}

type Reconcile = Box<dyn Fn(Key) -> BoxFuture<'static, Result<Requeue, Failure>> + Send + Sync>;

pub struct Controller {
    pub queue: Arc<Queue>,
    workers: usize,
    deadline: Duration,
    recorder: Option<Recorder>,
    /// Each must be true before a key is reconciled.
    preconditions: Vec<watch::Receiver<bool>>,
    /// A store's watch stops with its last user, so the controller holds those that it uses.
    stores: Vec<Arc<dyn Any + Send + Sync>>,
    reconcile: Reconcile,
    companions: Vec<Controller>,
}

impl Controller {
    /// A controller with the name of its queue. The queue is made first, so that the context can hold it too.
    pub fn new<Context, Attempt, Error>(
        queue: Arc<Queue>,
        workers: usize,
        context: Arc<Context>,
        reconcile: fn(Arc<Context>, Key) -> Attempt,
    ) -> Self
    where
        Context: Send + Sync + 'static,
        Attempt: Future<Output = Result<Requeue, Error>> + Send + 'static,
        Error: Into<Failure> + 'static,
    {
        Self {
            queue,
            workers,
            deadline: DEFAULT_DEADLINE,
            recorder: None,
            preconditions: Vec::new(),
            stores: Vec::new(),
            reconcile: Box::new(move |key| reconcile(context.clone(), key).err_into().boxed()),
            companions: Vec::new(),
        }
    }

    /// Runs a second loop, with its own queue and workers, for as long as this one runs.
    ///
    /// The two count as one controller for `--controllers` and for the health check. The companion takes this one's
    /// deadline and recorder, but waits only for its own stores and preconditions.
    pub fn with_companion(mut self, companion: Controller) -> Self {
        self.companions.push(companion);
        self
    }

    /// Limits how long one reconcile may take.
    pub(crate) fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Sets what writes the Events of failures that name a subject.
    pub(crate) fn recorder(self, recorder: Recorder) -> Self {
        Self { recorder: Some(recorder), ..self }
    }

    /// Reconciles only while `precondition` is true. Keys wait meanwhile.
    pub fn only_while(mut self, precondition: watch::Receiver<bool>) -> Self {
        self.preconditions.push(precondition);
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

    /// As [`Self::watches`], but an update counts only if `matters(old, new)`. A creation or deletion always counts.
    pub fn watches_when<T: Resource>(
        self,
        store: &Arc<Store<T>>,
        matters: fn(&T, &T) -> bool,
        keys: impl Fn(&T) -> Vec<Key> + Send + Sync + 'static,
    ) -> Self {
        let queue = self.queue.clone();
        store.on_change(move |change| {
            if let (Some(old), Some(new)) = (change.old, change.new)
                && !matters(old, new)
            {
                return;
            }

            for key in change.objects().flat_map(&keys) {
                queue.add(key, change.priority());
            }
        });

        self.reads(store)
    }

    /// Runs until the future is dropped, which also stops every reconcile.
    pub async fn run(self) {
        let mut workers = JoinSet::new();
        self.spawn_workers(&mut workers);

        // No worker ends unless it is broken, and then the controller must fail its health check.
        workers.join_next().await;
    }

    fn spawn_workers(mut self, workers: &mut JoinSet<()>) {
        for mut companion in std::mem::take(&mut self.companions) {
            companion.deadline = self.deadline;
            companion.recorder = self.recorder.clone();
            companion.spawn_workers(workers);
        }

        metrics::WORKERS.set(&[self.name()], self.workers as f64);
        outcome::zero_counters(self.name());
        let queue = self.queue.clone();
        metrics::on_scrape(move |_| queue.measure());

        let controller = Arc::new(self);
        for _ in 0..controller.workers {
            workers.spawn(controller.clone().work());
        }
    }

    fn name(&self) -> &str {
        self.queue.name()
    }

    async fn work(self: Arc<Self>) {
        loop {
            // Waiting first leaves the keys in the queue, where repeats fold into one.
            self.await_preconditions().await;
            let key = self.queue.next().await;

            // A pause may have begun while this worker was idle.
            self.await_preconditions().await;

            let span = tracing::info_span!("reconcile", controller = self.name(), object = %key);
            let current = Current { key: key.clone(), queue: self.queue.clone(), recorder: self.recorder.clone() };
            let result = current.run(self.attempt(&key)).instrument(span.clone()).await;
            span.in_scope(|| outcome::act_on(result, &key, &self.queue, self.recorder.as_ref()));

            self.queue.done(&key);
        }
    }

    async fn await_preconditions(&self) {
        for precondition in &self.preconditions {
            // This fails only if the sender is gone, and then there is nothing left to wait for.
            let _ = precondition.clone().wait_for(|holds| *holds).await;
        }
    }

    /// Runs one reconcile, and turns a panic or a hang into a failure.
    async fn attempt(&self, key: &Key) -> Result<Requeue, Failure> {
        let started = Instant::now();
        let reconcile = AssertUnwindSafe((self.reconcile)(key.clone())).catch_unwind();
        let ending = tokio::time::timeout(self.deadline, reconcile).await;
        metrics::RECONCILE_TIME.observe(&[self.name()], started.elapsed());

        match ending {
            Ok(Ok(result)) => result,
            Ok(Err(_panic)) => {
                metrics::PANICS.add(&[self.name()], 1);
                Err(Failure::retry(Reason::RECONCILE_FAILED, "the reconcile panicked"))
            }
            Err(_elapsed) => {
                let message = format!("the reconcile passed its deadline of {:?}", self.deadline);
                Err(Failure::retry(Reason::RECONCILE_FAILED, message))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use tokio::sync::mpsc;

    use super::*;
    use crate::Priority;

    struct Context {
        attempts: AtomicU32,
        succeeded: mpsc::UnboundedSender<u32>,
    }

    async fn panic_then_hang_then_succeed(context: Arc<Context>, _: Key) -> anyhow::Result<Requeue> {
        match context.attempts.fetch_add(1, Ordering::Relaxed) {
            0 => panic!("on purpose"),
            1 => std::future::pending().await,
            attempt => context.succeeded.send(attempt)?,
        }

        Ok(Requeue::OnChange)
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_or_a_hang_costs_one_reconcile() {
        let (succeeded, mut successes) = mpsc::unbounded_channel();
        let context = Arc::new(Context { attempts: AtomicU32::new(0), succeeded });
        let queue = Queue::new("test");
        queue.add(Key::cluster("web"), Priority::High);

        tokio::spawn(Controller::new(queue, 1, context, panic_then_hang_then_succeed).run());

        assert_eq!(successes.recv().await, Some(2));
    }

    #[tokio::test(start_paused = true)]
    async fn a_companion_runs_with_its_controller_and_stops_with_it() {
        let (succeeded, mut successes) = mpsc::unbounded_channel();
        let context = Arc::new(Context { attempts: AtomicU32::new(0), succeeded });
        let queue = Queue::new("companion");
        queue.add(Key::cluster("web"), Priority::High);
        let companion = Controller::new(queue, 1, context.clone(), panic_then_hang_then_succeed);
        let idle = Controller::new(Queue::new("idle"), 1, context, panic_then_hang_then_succeed);

        let task = tokio::spawn(idle.with_companion(companion).run());
        assert_eq!(successes.recv().await, Some(2));

        // The channel closes once every worker has dropped the context.
        task.abort();
        assert_eq!(successes.recv().await, None);
    }
}
