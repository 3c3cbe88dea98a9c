//! Runs the resolver off the async threads, so that no catalog can keep a controller from other objects.
//!
//! A question is first tried with a small budget while the reconcile waits, and nearly all end there. Any other goes
//! on in the background with the full budget: the reconcile ends, and its key is queued when the answer is in. There
//! is one such slot, which keys get in turn. Answers are remembered, so that waking a key does not solve it again.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, Hash, RandomState},
    sync::{Arc, OnceLock},
};

use anyhow::{Result, anyhow};
use olm_api::Key;
use olm_registry::work::interruptible;
use olm_resolver::Budget;
use olm_runtime::{Priority, Queue};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

/// The most questions that one reconcile may ask. That many answers are remembered for each key.
pub const MAX_QUESTIONS: usize = 8;

/// A key has at most one question waiting here, and the semaphore serves in order of arrival.
static BACKGROUND_SLOT: Semaphore = Semaphore::const_new(1);

/// A question that was asked.
struct Entry<Answer> {
    fingerprint: u64,
    /// Empty until the answer is in. An error is the message of a panic.
    answer: Arc<OnceLock<Result<Answer, String>>>,
    /// Dropping the entry stops its work.
    _task: Option<AbortOnDropHandle<()>>,
}

pub struct Solver<Answer> {
    hasher: RandomState,
    /// The oldest first.
    asked: Mutex<HashMap<Key, VecDeque<Entry<Answer>>>>,
}

impl<Answer> Default for Solver<Answer> {
    fn default() -> Self {
        Self { hasher: RandomState::new(), asked: Mutex::default() }
    }
}

impl<Answer: Clone + Send + Sync + 'static> Solver<Answer> {
    /// Stops the work for a key whose objects are gone, and drops its answers.
    pub fn forget(&self, key: &Key) {
        self.asked.lock().remove(key);
    }

    fn recall(&self, key: &Key, fingerprint: u64) -> Option<Arc<OnceLock<Result<Answer, String>>>> {
        let asked = self.asked.lock();
        let entry = asked.get(key)?.iter().find(|entry| entry.fingerprint == fingerprint)?;
        Some(entry.answer.clone())
    }

    /// A new question takes the place of one that has no answer yet.
    fn remember(&self, key: &Key, entry: Entry<Answer>) {
        let mut asked = self.asked.lock();
        let entries = asked.entry(key.clone()).or_default();

        entries.retain(|earlier| earlier.answer.get().is_some());
        if entries.len() == MAX_QUESTIONS {
            entries.pop_front();
        }
        entries.push_back(entry);
    }

    /// What `solve` makes of `question`, or `None` if that is not known yet. `key` is then queued once it is.
    pub async fn answer<Question: Hash + Send + Sync + 'static>(
        &self,
        key: &Key,
        queue: &Arc<Queue>,
        question: Question,
        solve: fn(&Question, &Budget) -> Answer,
    ) -> Result<Option<Answer>> {
        let fingerprint = self.hasher.hash_one(&question);
        if let Some(answer) = self.recall(key, fingerprint) {
            return answer.get().cloned().transpose().map_err(|panic| anyhow!(panic));
        }

        let first_try = move || {
            let budget = Budget::small();
            let answer = solve(&question, &budget);
            if budget.check().is_ok() { Ok(answer) } else { Err(question) }
        };
        let question = match interruptible(first_try).await? {
            Ok(answer) => {
                self.remember(key, Entry { fingerprint, answer: Arc::new(Ok(answer.clone()).into()), _task: None });
                return Ok(Some(answer));
            }
            Err(question) => question,
        };

        let answer = Arc::new(OnceLock::new());
        let task = tokio::spawn({
            let answer = answer.clone();
            let queue = queue.clone();
            let key = key.clone();
            async move {
                let outcome = in_background(move || solve(&question, &Budget::full())).await;
                answer.get_or_init(|| outcome);
                queue.add(key, Priority::High);
            }
        });
        self.remember(key, Entry { fingerprint, answer, _task: Some(AbortOnDropHandle::new(task)) });
        Ok(None)
    }
}

async fn in_background<Answer: Send + 'static>(
    work: impl FnOnce() -> Answer + Send + 'static,
) -> Result<Answer, String> {
    let slot = BACKGROUND_SLOT.acquire().await;

    // The thread holds the slot, so that interrupted work keeps it until its memory is free.
    let in_slot = move || {
        let _slot = slot;
        work()
    };
    interruptible(in_slot).await.map_err(|panic| panic.to_string())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use olm_catalog::{Property, interrupt, property};
    use olm_resolver::Installed;

    use super::*;

    /// Returns whether a budget is larger than the small one, which it exhausts.
    fn is_full(budget: &Budget) -> bool {
        let costly = Property::new(property::LABEL_REQUIRED, &"x".repeat(100_000).into());
        let operator = Installed { name: "a".into(), package: "a".into(), version: None, properties: vec![costly; 20] };
        operator.dependencies(budget).is_ok()
    }

    #[tokio::test]
    async fn a_costly_question_frees_its_worker_and_is_solved_once() {
        static TRIES: AtomicUsize = AtomicUsize::new(0);
        let solve = |_: &(), budget: &Budget| {
            TRIES.fetch_add(1, Ordering::Relaxed);
            is_full(budget)
        };
        let solver = Solver::default();
        let key = Key::cluster("costly");
        let queue = Arc::new(Queue::new("test"));

        assert_eq!(solver.answer(&key, &queue, (), solve).await.unwrap(), None);
        assert_eq!(queue.next().await, key);
        for _ in 0..3 {
            assert_eq!(solver.answer(&key, &queue, (), solve).await.unwrap(), Some(true));
        }
        assert_eq!(TRIES.load(Ordering::Relaxed), 2);
    }

    #[tokio::test]
    async fn quick_questions_pass_an_endless_one_and_forgetting_it_frees_the_slot() {
        static STARTED: Semaphore = Semaphore::const_new(0);
        let endless = |_: &(), budget: &Budget| {
            if is_full(budget) {
                STARTED.add_permits(1);
                while !interrupt::is_raised() {
                    std::thread::yield_now();
                }
            }
            false
        };
        let solver = Solver::default();
        let [hostile, quick, costly] = ["hostile", "quick", "costly"].map(Key::cluster);
        let queue = Arc::new(Queue::new("test"));

        assert_eq!(solver.answer(&hostile, &queue, (), endless).await.unwrap(), None);
        STARTED.acquire().await.unwrap().forget();
        assert_eq!(solver.answer(&quick, &queue, (), |_, _| true).await.unwrap(), Some(true));
        assert_eq!(solver.answer(&costly, &queue, (), |_, budget| is_full(budget)).await.unwrap(), None);

        solver.forget(&hostile);
        assert_eq!(queue.next().await, costly);
    }
}
