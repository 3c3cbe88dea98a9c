//! Leader election by client-go's rules, which no crate follows exactly.
//!
//! A record expires when this process has seen it unchanged for its duration. The times in it are never compared
//! with our clock, which may differ from the holder's.
//!
//! This file keeps the time and reports. `round` decides who leads, and `lock` reads and writes one Lease.

mod lock;
mod options;
mod record;
mod round;

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use lock::{Candidate, Lock};
use olm_objects::Key;
pub use options::Options;
use parking_lot::Mutex;
use round::{Election, Holder};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    Recorder,
    client::{self, Fence},
    connect::Connector,
    events::Event,
    manager::Identity,
    metrics, random,
};

/// The reason of the Event by which a process says that it cannot take part in the election.
pub const FAILURE_REASON: &str = "LeaderElectionFailed";

/// Standbys wait up to this much of the retry period longer, so that they do not all ask at once.
const JITTER_FACTOR: f64 = 1.2;
const MIN_REQUEST_TIMEOUT: Duration = Duration::from_secs(1);
/// How far past its lease a leader may be before it counts as unhealthy.
const HEALTH_TOLERANCE: Duration = Duration::from_secs(20);

/// Whether this process can take part in the election.
#[derive(PartialEq, Eq)]
enum Standing {
    Untried,
    Eligible,
    /// It holds the cause, which has been logged.
    Excluded(String),
}

pub(crate) struct Elector {
    election: Arc<Election>,
    options: Options,
    standing: Arc<Mutex<Standing>>,
    event_source: &'static str,
    recorder: Recorder,
    fence: Fence,
}

impl Elector {
    pub fn new(connector: &Connector, options: Options, program: &Identity) -> Result<Self> {
        options.validate()?;

        let namespaces = match options.resource_namespace.as_str() {
            "" => program.lease_namespaces.to_vec(),
            stated => vec![stated],
        };
        ensure!(!namespaces.is_empty(), "the Lease needs a namespace");
        let locks = namespaces.iter().map(|namespace| Lock::new(Key::new(namespace, &options.resource_name))).collect();

        // One request that hangs must leave time for another before the deadline.
        let request_timeout = (options.renew_deadline.0 / 2).max(MIN_REQUEST_TIMEOUT);
        let client = connector.urgent_client(request_timeout)?.unlogged();

        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let identity = format!("{host}_{}", random::uuid());
        let candidate = Candidate { client: client.clone(), identity, lease_duration: options.lease_duration.0 };
        metrics::LEADING.set(&[&options.resource_name], 0.0);

        Ok(Self {
            election: Arc::new(Election::new(candidate, locks)),
            options,
            standing: Arc::new(Mutex::new(Standing::Untried)),
            event_source: program.component,
            recorder: Recorder::new(client, program.component),
            fence: connector.fence(),
        })
    }

    /// A health check that fails only for a leader that is well past its lease and still runs.
    pub fn health_check(&self) -> impl Fn() -> bool + use<> {
        let fence = self.fence.clone();
        move || fence.closed_for() < HEALTH_TOLERANCE
    }

    /// A check that passes for the leader, and for a standby that could take over.
    pub fn readiness_check(&self) -> impl Fn() -> bool + use<> {
        let standing = self.standing.clone();
        move || *standing.lock() == Standing::Eligible
    }

    /// Waits until this process leads.
    pub async fn acquire(&self) {
        let identity = &self.election.candidate.identity;
        tracing::info!(lock = self.lock_names(), identity, "Attempting to acquire the leader lease");

        while !self.settle(self.contend()).await {
            sleep(random::jitter(self.options.retry_period.0, JITTER_FACTOR)).await;
        }

        tracing::info!(lock = self.lock_names(), "Successfully acquired lease");
        metrics::LEADING.set(&[&self.options.resource_name], 1.0);
        tokio::spawn(self.announce("became leader"));
    }

    /// Renews the Lease, and returns only when it is lost.
    pub async fn keep(&self) {
        let retry_period = self.options.retry_period.0;

        loop {
            sleep(retry_period).await;

            let renewal = async {
                while !self.settle(self.election.renew()).await {
                    sleep(retry_period).await;
                }
            };
            if timeout(self.options.renew_deadline.0, renewal).await.is_err() {
                metrics::LEADING.set(&[&self.options.resource_name], 0.0);
                return;
            }
        }
    }

    /// Lets a standby take over at once. The controllers must have stopped.
    pub async fn release(&self) -> client::Result<()> {
        // One Lease that stays held keeps the standbys out, so a failure does not stop the others' release.
        let mut has_led = false;
        let mut outcome = Ok(());
        for lock in &self.election.locks {
            match lock.release(&self.election.candidate).await {
                Ok(was_held) => has_led |= was_held,
                Err(error) => outcome = Err(error),
            }
        }

        if has_led {
            self.announce("stopped leading").await;
        }
        outcome
    }

    fn lock_names(&self) -> String {
        let names: Vec<String> = self.election.locks.iter().map(|lock| lock.key.to_string()).collect();
        names.join(",")
    }

    /// A standby's round. One that could never take over must not be Ready, or a rollout would end the leader for it.
    async fn contend(&self) -> Result<Holder, round::Error> {
        let holder = self.election.contend().await?;

        let is_known_eligible = *self.standing.lock() == Standing::Eligible;
        if holder == Holder::Another && !is_known_eligible {
            self.election.rehearse().await?;
        }
        Ok(holder)
    }

    /// Runs a round, and moves the fence and the standing by its outcome. Returns whether this process leads.
    async fn settle(&self, round: impl Future<Output = Result<Holder, round::Error>>) -> bool {
        // A standby counts from when it sees the renewal, which is later than this.
        let asked_at = Instant::now();

        let holder = match round.await {
            Ok(holder) => holder,
            Err(round::Error::Overtaken) => return false,
            Err(error) => {
                self.report_exclusion(error.to_string());
                return false;
            }
        };

        *self.standing.lock() = Standing::Eligible;
        match holder {
            Holder::ThisProcess => self.fence.allow_writes_until(asked_at + self.options.lease_duration.0),
            Holder::Another => self.fence.revoke(asked_at),
        }
        holder == Holder::ThisProcess
    }

    /// A cause is logged once. Its Event is kept fresh, since `kubectl olm status` reads it and Events expire.
    fn report_exclusion(&self, cause: String) {
        if let Some(lock) = self.election.locks.first() {
            self.recorder.record(Event::warning(lock.reference(), FAILURE_REASON, &cause));
        }

        let mut standing = self.standing.lock();
        if !matches!(&*standing, Standing::Excluded(logged) if *logged == cause) {
            tracing::warn!(err = cause, "Cannot take part in the leader election, retrying");
            *standing = Standing::Excluded(cause);
        }
    }

    /// Writes an Event about the Lease. It does not go through a recorder, whose queue the exit would cut short.
    fn announce(&self, what: &str) -> impl Future<Output = ()> + use<> {
        let Candidate { client, identity, .. } = &self.election.candidate;
        let held = self.election.locks.iter().find(|lock| lock.is_held_by(identity));

        let event = held.map(|lock| Event::normal(lock.reference(), "LeaderElection", &format!("{identity} {what}")));
        let client = client.clone();
        let source = self.event_source;

        async move {
            if let Some(event) = event {
                // Like all Events, this one is best effort.
                let _ = event.write(&client, source).await;
            }
        }
    }
}
