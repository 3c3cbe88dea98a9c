//! Remembers reviews for a short time, by a digest of the question so that no token is kept.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use ring::digest::{SHA256, digest};

/// A full cache is emptied, which costs only a few more reviews.
const CAPACITY: usize = 4096;

struct Entry<T> {
    answer: T,
    expires_at: Instant,
}

pub(super) struct ReviewCache<T>(Mutex<HashMap<Vec<u8>, Entry<T>>>);

impl<T: Clone> ReviewCache<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get(&self, question: &str) -> Option<T> {
        match self.0.lock().get(&key_of(question)) {
            Some(entry) if Instant::now() < entry.expires_at => Some(entry.answer.clone()),
            _ => None,
        }
    }

    pub fn insert(&self, question: &str, answer: T, life: Duration) {
        let mut entries = self.0.lock();
        if entries.len() >= CAPACITY {
            entries.clear();
        }

        entries.insert(key_of(question), Entry { answer, expires_at: Instant::now() + life });
    }
}

fn key_of(question: &str) -> Vec<u8> {
    digest(&SHA256, question.as_bytes()).as_ref().to_vec()
}
