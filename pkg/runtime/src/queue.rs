//! The work queue. kube-runtime's scheduler has no priorities, per-key backoff or metrics.
//!
//! A key waits at most once and is never held by two workers. Fresh changes go ahead of resyncs.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    time::Duration,
};

use olm_objects::Key;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use crate::metrics;

const FIRST_BACKOFF: Duration = Duration::from_millis(5);
/// The room that an empty queue keeps.
const SPARE: usize = 64;
const MAX_BACKOFF: Duration = Duration::from_secs(1000);

#[derive(Default)]
struct State {
    /// Fresh keys, then the rest. An entry counts only while `waiting` agrees with it.
    lanes: [VecDeque<Key>; 2],
    waiting: HashMap<Key, (bool, Instant)>,
    active: HashMap<Key, Instant>,
    timers: BTreeSet<(Instant, Key)>,
    due: HashMap<Key, Instant>,
    failures: HashMap<Key, u32>,
}

pub struct Queue {
    pub name: String,
    state: Mutex<State>,
    wake: Notify,
}

impl Queue {
    pub fn new(name: &str) -> Self {
        metrics::QUEUE_DEPTH.set(&[name], 0.0);
        metrics::QUEUE_ADDS.add(&[name], 0);
        metrics::QUEUE_RETRIES.add(&[name], 0);
        Self { name: name.into(), state: Mutex::default(), wake: Notify::new() }
    }

    pub fn add(&self, key: Key, fresh: bool) {
        self.insert(&mut self.state.lock(), key, fresh);
    }

    fn insert(&self, state: &mut State, key: Key, fresh: bool) {
        let since = match state.waiting.get(&key) {
            Some((was_fresh, _)) if *was_fresh || !fresh => return,
            Some((_, since)) => *since,
            None => Instant::now(),
        };
        state.waiting.insert(key.clone(), (fresh, since));
        if !state.active.contains_key(&key) {
            state.lanes[usize::from(!fresh)].push_back(key);
            self.wake.notify_one();
        }
        metrics::QUEUE_ADDS.add(&[&self.name], 1);
    }

    /// Adds a key later, unless it is due sooner.
    pub fn add_after(&self, key: Key, delay: Duration) {
        let (mut state, at) = (self.state.lock(), Instant::now() + delay.min(Duration::from_secs(86_400)));
        match state.due.get(&key).copied() {
            Some(sooner) if sooner <= at => return,
            Some(later) => drop(state.timers.remove(&(later, key.clone()))),
            None => {}
        }
        state.due.insert(key.clone(), at);
        state.timers.insert((at, key));
        self.wake.notify_one();
    }

    /// Adds a key after a delay that doubles with each failure, up to `limit` if there is one.
    pub fn retry(&self, key: Key, limit: Option<Duration>) {
        let failures = {
            let mut state = self.state.lock();
            let count = state.failures.entry(key.clone()).or_default();
            *count = count.saturating_add(1);
            *count
        };
        metrics::QUEUE_RETRIES.add(&[&self.name], 1);
        self.add_after(key, (FIRST_BACKOFF * (1 << (failures - 1).min(20))).min(limit.unwrap_or(MAX_BACKOFF)));
    }

    pub fn forget(&self, key: &Key) {
        self.state.lock().failures.remove(key);
    }

    /// A key to work on now, or else when the next timer is due.
    fn take(&self) -> Result<Key, Option<Instant>> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        while let Some((_, key)) = state.timers.first().filter(|(at, _)| *at <= now).cloned() {
            state.timers.pop_first();
            state.due.remove(&key);
            self.insert(&mut state, key, true);
        }
        while let Some(key) = state.lanes.iter_mut().find_map(VecDeque::pop_front) {
            if !state.active.contains_key(&key)
                && let Some((_, since)) = state.waiting.remove(&key)
            {
                metrics::QUEUE_WAIT.observe(&[&self.name], now - since);
                state.active.insert(key.clone(), now);
                // Another worker takes the next key, or looks after the timers.
                self.wake.notify_one();
                return Ok(key);
            }
        }
        if state.waiting.is_empty() {
            // A fan-out can queue tens of thousands.
            state.waiting.shrink_to(SPARE);
            state.lanes.iter_mut().for_each(|lane| lane.shrink_to(SPARE));
        }
        Err(state.timers.first().map(|(at, _)| *at))
    }

    /// Waits for a key, which the caller holds until it calls [`Self::done`].
    pub async fn next(&self) -> Key {
        loop {
            match self.take() {
                Ok(key) => return key,
                Err(Some(at)) => drop(tokio::time::timeout_at(at, self.wake.notified()).await),
                Err(None) => self.wake.notified().await,
            }
        }
    }

    pub fn done(&self, key: &Key) {
        let mut state = self.state.lock();
        if let Some(started) = state.active.remove(key) {
            metrics::QUEUE_WORK.observe(&[&self.name], started.elapsed());
        }
        if let Some((fresh, _)) = state.waiting.get(key).copied() {
            state.lanes[usize::from(!fresh)].push_back(key.clone());
            self.wake.notify_one();
        }
    }

    /// Brings the gauges up to date, before a scrape.
    pub(crate) fn measure(&self) {
        let state = self.state.lock();
        let held = || state.active.values().map(|since| since.elapsed().as_secs_f64());
        metrics::QUEUE_DEPTH.set(&[&self.name], state.waiting.len() as f64);
        metrics::QUEUE_UNFINISHED.set(&[&self.name], held().fold(0.0, |sum, seconds| sum + seconds));
        metrics::QUEUE_LONGEST.set(&[&self.name], held().fold(0.0, f64::max));
        metrics::ACTIVE.set(&[&self.name], state.active.len() as f64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fresh_keys_go_first_and_none_is_held_twice() {
        let queue = Queue::new("test");
        for (name, fresh) in [("a", false), ("b", false), ("c", true), ("b", true), ("c", true)] {
            queue.add(Key::cluster(name), fresh);
        }
        let take = || queue.take().map(|key| key.name).unwrap_or_default();
        assert_eq!([take(), take()], ["c", "b"]);
        queue.add(Key::cluster("c"), true);
        assert_eq!([take(), take()], ["a", ""]);
        queue.done(&Key::cluster("c"));
        assert_eq!([take(), take()], ["c", ""]);
    }

    #[tokio::test(start_paused = true)]
    async fn backoff_doubles_until_it_is_forgotten() {
        let (queue, key, mut waits) = (Queue::new("test"), Key::cluster("a"), Vec::new());
        for round in 0..4 {
            if round == 3 {
                queue.forget(&key);
            }
            let start = Instant::now();
            queue.retry(key.clone(), None);
            queue.done(&queue.next().await);
            waits.push(start.elapsed().as_millis());
        }
        assert_eq!(waits, [5, 10, 20, 5]);
    }
}
