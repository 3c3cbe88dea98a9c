//! Remembers what a registry last accepted, until that expires.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use reqwest::header::HeaderValue;
use tokio::time::Instant;

const MAX_TOKENS: usize = 256;
/// The distribution protocol's life for a token that states none.
const DEFAULT_LIFE: Duration = Duration::from_secs(60);
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);
/// The part of its life after which a token is replaced, so that it does not expire on its way.
const RENEW_AFTER: f64 = 0.8;

/// The value of an `Authorization` header.
#[derive(Clone)]
pub(super) struct Authorization {
    pub header: HeaderValue,
    renew_at: Instant,
}

impl Authorization {
    /// A login that is sent as it is.
    pub(super) fn basic(header: HeaderValue) -> Self {
        Self { header, renew_at: Instant::now() + LONGEST_LIFE }
    }

    /// `expires_in` is the life that the token server states, in seconds.
    pub(super) fn token(header: HeaderValue, expires_in: Option<u64>) -> Self {
        let life = expires_in.map_or(DEFAULT_LIFE, Duration::from_secs).min(LONGEST_LIFE);

        Self { header, renew_at: Instant::now() + life.mul_f64(RENEW_AFTER) }
    }
}

/// The last authorization that worked, for each repository and set of logins.
#[derive(Default)]
pub(crate) struct Tokens(Mutex<HashMap<String, Authorization>>);

impl Tokens {
    pub(super) fn get(&self, key: &str) -> Option<HeaderValue> {
        let tokens = self.0.lock();
        let current = tokens.get(key).filter(|authorization| Instant::now() < authorization.renew_at)?;

        Some(current.header.clone())
    }

    /// Even if it is due to be replaced, as it then still has some life left.
    pub(super) fn last_accepted(&self, key: &str) -> Option<HeaderValue> {
        self.0.lock().get(key).map(|authorization| authorization.header.clone())
    }

    pub(super) fn remember(&self, key: String, authorization: Authorization) {
        let mut tokens = self.0.lock();

        if tokens.len() >= MAX_TOKENS {
            tokens.clear();
        }
        tokens.insert(key, authorization);
    }

    pub(super) fn forget(&self, key: &str) {
        self.0.lock().remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_token_is_dropped_shortly_before_it_expires() {
        for (expires_in, good_for) in [(Some(300), 240), (None, 48), (Some(u64::MAX), 69_120)] {
            let tokens = Tokens::default();
            tokens.remember("key".into(), Authorization::token(HeaderValue::from_static("Bearer a"), expires_in));

            tokio::time::advance(Duration::from_secs(good_for - 1)).await;
            assert!(tokens.get("key").is_some(), "{expires_in:?}");

            tokio::time::advance(Duration::from_secs(2)).await;
            assert!(tokens.get("key").is_none(), "{expires_in:?}");
        }
    }
}
