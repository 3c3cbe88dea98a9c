//! The work queue. kube-runtime's scheduler has no priorities, per-key backoff or metrics.
//!
//! A key waits at most once and is never held by two workers. One that is added while a worker holds it is handed out
//! again when that worker is done.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use olm_objects::Key;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use crate::metrics;

const FIRST_BACKOFF: Duration = Duration::from_millis(5);
/// More doublings than this would pass every limit, and in the end overflow.
const MAX_DOUBLINGS: u32 = 20;
/// A longer delay is cut to this, so that no input can overflow the clock.
const MAX_DELAY: Duration = Duration::from_secs(24 * 3600);
/// The room that an empty queue keeps.
const SPARE_CAPACITY: usize = 64;

/// Which keys workers take first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Work that nobody is waiting for, such as a resync or the objects that were there at the start.
    Low,
    /// Something has just changed.
    High,
}

#[derive(Clone, Copy)]
struct Waiting {
    priority: Priority,
    since: Instant,
}

#[derive(Default)]
struct State {
    /// The keys that need a worker.
    waiting: HashMap<Key, Waiting>,
    /// The order of the waiting keys of high priority. A key whose priority was raised is in both lanes, so an entry
    /// counts only while its key is in `waiting`.
    high_lane: VecDeque<Key>,
    low_lane: VecDeque<Key>,
    /// The keys that workers hold, and since when.
    active: HashMap<Key, Instant>,
    /// The delayed keys, the soonest first.
    timers: BTreeSet<(Instant, Key)>,
    /// The same timers, by key.
    due: HashMap<Key, Instant>,
    /// How often in a row each key was added with backoff.
    failures: HashMap<Key, u32>,
}

impl State {
    fn lane(&mut self, priority: Priority) -> &mut VecDeque<Key> {
        match priority {
            Priority::High => &mut self.high_lane,
            Priority::Low => &mut self.low_lane,
        }
    }

    fn pop_lane(&mut self) -> Option<Key> {
        self.high_lane.pop_front().or_else(|| self.low_lane.pop_front())
    }

    fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    fn pop_due_timer(&mut self, now: Instant) -> Option<Key> {
        if self.next_timer()? > now {
            return None;
        }

        let (_, key) = self.timers.pop_first()?;
        self.due.remove(&key);
        Some(key)
    }

    /// One change can queue tens of thousands of keys, and their room should not be kept for ever.
    fn release_memory(&mut self) {
        self.waiting.shrink_to(SPARE_CAPACITY);
        self.high_lane.shrink_to(SPARE_CAPACITY);
        self.low_lane.shrink_to(SPARE_CAPACITY);
    }
}

/// What a worker gets when it asks for a key.
enum Taken {
    Key(Key),
    Nothing { next_timer: Option<Instant> },
}

pub struct Queue {
    name: String,
    state: Mutex<State>,
    wake: Notify,
}

impl Queue {
    /// `name` is that of the controller, as logs and metrics show it.
    pub fn new(name: &str) -> Arc<Self> {
        metrics::QUEUE_DEPTH.set(&[name], 0.0);
        metrics::QUEUE_ADDS.add(&[name], 0);
        metrics::QUEUE_RETRIES.add(&[name], 0);

        Arc::new(Self { name: name.into(), state: Mutex::default(), wake: Notify::new() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Adds a key, or raises its priority if it is waiting already.
    pub fn add(&self, key: Key, priority: Priority) {
        self.insert(&mut self.state.lock(), key, priority);
    }

    fn insert(&self, state: &mut State, key: Key, priority: Priority) {
        let since = match state.waiting.get(&key) {
            Some(waiting) if waiting.priority >= priority => return,
            Some(waiting) => waiting.since,
            None => Instant::now(),
        };
        state.waiting.insert(key.clone(), Waiting { priority, since });

        // A key that a worker holds enters its lane in `done`.
        if !state.active.contains_key(&key) {
            state.lane(priority).push_back(key);
            self.wake.notify_one();
        }
        metrics::QUEUE_ADDS.add(&[&self.name], 1);
    }

    /// Adds a key later, unless it is due sooner.
    pub fn add_after(&self, key: Key, delay: Duration) {
        let mut state = self.state.lock();
        let due = Instant::now() + delay.min(MAX_DELAY);

        if let Some(&already_due) = state.due.get(&key) {
            if already_due <= due {
                return;
            }
            state.timers.remove(&(already_due, key.clone()));
        }

        state.due.insert(key.clone(), due);
        state.timers.insert((due, key));
        self.wake.notify_one();
    }

    /// Adds a key after a delay that doubles each time, up to `limit`.
    pub(crate) fn add_with_backoff(&self, key: Key, limit: Duration) {
        let earlier_failures = self.count_failure(&key);
        let delay = FIRST_BACKOFF * 2_u32.pow(earlier_failures.min(MAX_DOUBLINGS));

        metrics::QUEUE_RETRIES.add(&[&self.name], 1);
        self.add_after(key, delay.min(limit));
    }

    /// Returns how many failures came before this one.
    fn count_failure(&self, key: &Key) -> u32 {
        let mut state = self.state.lock();
        let failures = state.failures.entry(key.clone()).or_default();
        let earlier = *failures;

        *failures = earlier.saturating_add(1);
        earlier
    }

    pub(crate) fn reset_backoff(&self, key: &Key) {
        self.state.lock().failures.remove(key);
    }

    /// Waits for a key, which the caller holds until it calls [`Self::done`].
    pub async fn next(&self) -> Key {
        loop {
            match self.take() {
                Taken::Key(key) => return key,
                Taken::Nothing { next_timer: None } => self.wake.notified().await,
                Taken::Nothing { next_timer: Some(due) } => {
                    // Whichever comes first, there may be a key to take.
                    let _ = tokio::time::timeout_at(due, self.wake.notified()).await;
                }
            }
        }
    }

    fn take(&self) -> Taken {
        let mut state = self.state.lock();
        let now = Instant::now();

        while let Some(key) = state.pop_due_timer(now) {
            self.insert(&mut state, key, Priority::High);
        }

        while let Some(key) = state.pop_lane() {
            if state.active.contains_key(&key) {
                continue;
            }
            let Some(waiting) = state.waiting.remove(&key) else {
                continue;
            };

            metrics::QUEUE_WAIT.observe(&[&self.name], now - waiting.since);
            state.active.insert(key.clone(), now);

            // Another worker takes the next key, or looks after the timers.
            self.wake.notify_one();
            return Taken::Key(key);
        }

        if state.waiting.is_empty() {
            state.release_memory();
        }
        Taken::Nothing { next_timer: state.next_timer() }
    }

    /// Gives back a key that [`Self::next`] handed out.
    pub fn done(&self, key: &Key) {
        let mut state = self.state.lock();

        if let Some(started) = state.active.remove(key) {
            metrics::QUEUE_WORK.observe(&[&self.name], started.elapsed());
        }
        if let Some(&waiting) = state.waiting.get(key) {
            state.lane(waiting.priority).push_back(key.clone());
            self.wake.notify_one();
        }
    }

    /// Brings the gauges up to date, before a scrape.
    pub(crate) fn measure(&self) {
        let state = self.state.lock();
        let held: Vec<Duration> = state.active.values().map(Instant::elapsed).collect();
        let total: Duration = held.iter().sum();
        let longest = held.iter().max().copied().unwrap_or_default();

        metrics::QUEUE_DEPTH.set(&[&self.name], state.waiting.len() as f64);
        metrics::QUEUE_UNFINISHED.set(&[&self.name], total.as_secs_f64());
        metrics::QUEUE_LONGEST.set(&[&self.name], longest.as_secs_f64());
        metrics::ACTIVE_WORKERS.set(&[&self.name], held.len() as f64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes every key that is ready, and keeps holding them.
    fn take_all(queue: &Queue) -> Vec<String> {
        let mut names = Vec::new();
        while let Taken::Key(key) = queue.take() {
            names.push(key.name);
        }
        names
    }

    #[test]
    fn keys_of_high_priority_go_first_and_each_only_once() {
        let queue = Queue::new("test");
        queue.add(Key::cluster("old"), Priority::Low);
        queue.add(Key::cluster("raised"), Priority::Low);
        queue.add(Key::cluster("changed"), Priority::High);
        queue.add(Key::cluster("raised"), Priority::High);
        queue.add(Key::cluster("changed"), Priority::High);

        assert_eq!(take_all(&queue), ["changed", "raised", "old"]);
    }

    #[test]
    fn a_key_that_is_held_waits_until_its_worker_is_done() {
        let queue = Queue::new("test");
        let key = Key::cluster("web");
        queue.add(key.clone(), Priority::High);
        assert_eq!(take_all(&queue), ["web"]);

        queue.add(key.clone(), Priority::High);
        assert!(take_all(&queue).is_empty());

        queue.done(&key);
        assert_eq!(take_all(&queue), ["web"]);
    }

    async fn backoff_millis(queue: &Queue, key: &Key) -> u128 {
        let start = Instant::now();
        queue.add_with_backoff(key.clone(), Duration::from_millis(30));
        queue.done(&queue.next().await);
        start.elapsed().as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn backoff_doubles_up_to_its_limit_until_it_is_reset() {
        let queue = Queue::new("test");
        let key = Key::cluster("web");

        for expected in [5, 10, 20, 30, 30] {
            assert_eq!(backoff_millis(&queue, &key).await, expected);
        }

        queue.reset_backoff(&key);
        assert_eq!(backoff_millis(&queue, &key).await, 5);
    }
}
