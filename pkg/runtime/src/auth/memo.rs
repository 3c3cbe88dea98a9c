//! Remembers reviews for a short time, by a digest of the question so that no token is kept.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use ring::digest::{SHA256, digest};

const CAPACITY: usize = 4096;

#[derive(Default)]
pub(super) struct Memo<T>(Mutex<HashMap<Vec<u8>, (T, Instant)>>);

impl<T: Clone> Memo<T> {
    pub(super) fn get(&self, question: &str) -> Option<T> {
        let entries = self.0.lock();
        let (answer, expires) = entries.get(digest(&SHA256, question.as_bytes()).as_ref())?;
        (Instant::now() < *expires).then(|| answer.clone())
    }

    pub(super) fn put(&self, question: &str, answer: T, ttl: Duration) {
        let mut entries = self.0.lock();
        if entries.len() >= CAPACITY {
            entries.clear();
        }
        entries.insert(digest(&SHA256, question.as_bytes()).as_ref().into(), (answer, Instant::now() + ttl));
    }
}
