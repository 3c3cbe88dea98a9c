//! One round of the election, over all of the program's Leases.
//!
//! A candidate leads when no other holds any of the Leases, and it holds each one that it may write. That must be at
//! least one. So a cluster may forbid one of the namespaces, and a process that knows only one Lease is still kept out.

use std::time::Duration;

use olm_objects::Key;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::lock::{Candidate, Lock};
use crate::ApiError;

/// How long a leader leaves alone a Lease that it was refused, so that it does not fill the audit log with denials.
const REFUSAL_PAUSE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    ThisProcess,
    Another,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    /// Another process was quicker, and the next round will see that.
    #[error("another process has written the Lease")]
    Overtaken,
    #[error("cannot reach Lease {key}: {error}")]
    Failed { key: Key, error: ApiError },
    /// It has the server's answer for each Lease.
    #[error("{}", .0.join("; "))]
    Refused(Vec<String>),
}

pub(super) struct Election {
    pub candidate: Candidate,
    /// Every candidate claims them in this order, so that of two who start at once the slower gets none.
    pub locks: Vec<Lock>,
    /// When this process last tried to write every Lease.
    all_claimed_at: Mutex<Instant>,
}

/// What the claims of one round came to.
#[derive(Default)]
struct Tally {
    accepted: usize,
    refusals: Vec<String>,
}

impl Tally {
    fn count(&mut self, lock: &Lock, outcome: Result<(), ApiError>) -> Result<(), Error> {
        match outcome {
            Ok(()) => self.accepted += 1,
            // These come from RBAC, from an admission policy, and from a namespace that does not exist.
            Err(error) if error.is_forbidden() || error.is_invalid() || error.is_not_found() => {
                self.refusals.push(format!("cannot write Lease {}: {error}", lock.key));
            }
            Err(error) => return Err(failure(lock, error)),
        }
        Ok(())
    }

    fn ensure_any_accepted(self) -> Result<(), Error> {
        if self.accepted > 0 { Ok(()) } else { Err(Error::Refused(self.refusals)) }
    }
}

fn failure(lock: &Lock, error: ApiError) -> Error {
    if error.is_conflict() { Error::Overtaken } else { Error::Failed { key: lock.key.clone(), error } }
}

impl Election {
    pub fn new(candidate: Candidate, locks: Vec<Lock>) -> Self {
        Self { candidate, locks, all_claimed_at: Mutex::new(Instant::now()) }
    }

    /// Reads every Lease, and takes them if they are free.
    pub async fn contend(&self) -> Result<Holder, Error> {
        // All are read in each round, so that they expire together.
        for lock in &self.locks {
            self.read(lock).await?;
        }
        if !self.locks.iter().all(|lock| lock.is_available_to(&self.candidate)) {
            return Ok(Holder::Another);
        }

        *self.all_claimed_at.lock() = Instant::now();
        let mut tally = Tally::default();
        for lock in &self.locks {
            tally.count(lock, lock.claim(&self.candidate).await)?;
        }

        tally.ensure_any_accepted()?;
        Ok(Holder::ThisProcess)
    }

    /// The leader's round. It saves reading what it holds, unless something has changed.
    pub async fn renew(&self) -> Result<Holder, Error> {
        let is_due_to_claim_all = self.all_claimed_at.lock().elapsed() > REFUSAL_PAUSE;

        if !is_due_to_claim_all && self.renew_as_before().await {
            return Ok(Holder::ThisProcess);
        }
        self.contend().await
    }

    /// Whether this process could write a Lease, if it were free. The Leases must have been read.
    pub async fn rehearse(&self) -> Result<(), Error> {
        let mut tally = Tally::default();
        for lock in &self.locks {
            tally.count(lock, lock.rehearse_claim(&self.candidate).await)?;
        }

        tally.ensure_any_accepted()
    }

    /// Whether the Leases that this process held are renewed, and the others are still free.
    async fn renew_as_before(&self) -> bool {
        let mut holds_any = false;

        for lock in &self.locks {
            let is_held = lock.is_held_by(&self.candidate.identity);
            let is_as_before = if is_held {
                lock.claim(&self.candidate).await.is_ok()
            } else {
                self.read(lock).await.is_ok() && lock.is_available_to(&self.candidate)
            };

            if !is_as_before {
                return false;
            }
            holds_any |= is_held;
        }

        holds_any
    }

    /// A Lease that cannot be read may have a holder, so no candidate does without it.
    async fn read(&self, lock: &Lock) -> Result<(), Error> {
        lock.read(&self.candidate).await.map_err(|error| failure(lock, error))
    }
}
