//! Leader election by client-go's rules, which no crate follows exactly.
//!
//! A record expires when this process has seen it unchanged for its duration. The times in it are never compared
//! with our clock, which may differ from the holder's.

mod options;
mod record;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use olm_objects::{Key, Meta, json, kind};
pub use options::Options;
use parking_lot::Mutex;
use record::Observed;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    ApiError, Client,
    client::{self, Fence},
    connect::Connector,
    events::Event,
    metrics, random,
};

/// Standbys wait up to this much of the retry period longer, so that they do not all ask at once.
const JITTER_FACTOR: f64 = 1.2;
const MIN_REQUEST_TIMEOUT: Duration = Duration::from_secs(1);
/// How far past its lease a leader may be before it counts as unhealthy.
const HEALTH_TOLERANCE: Duration = Duration::from_secs(20);

/// Who has the Lease after an attempt to take or renew it.
enum Holder {
    ThisProcess,
    Another,
}

pub(crate) struct Elector {
    client: Client,
    options: Options,
    /// The name of this process in the Lease.
    identity: String,
    event_source: &'static str,
    fence: Fence,
    observed: Arc<Mutex<Observed>>,
}

impl Elector {
    pub fn new(connector: &Connector, options: Options, event_source: &'static str) -> Result<Self> {
        options.validate()?;

        // One request that hangs must leave time for another before the deadline.
        let request_timeout = (options.renew_deadline.0 / 2).max(MIN_REQUEST_TIMEOUT);
        let client = connector.urgent_client(request_timeout)?.unlogged();

        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        metrics::LEADING.set(&[&options.resource_name], 0.0);

        Ok(Self {
            client,
            options,
            identity: format!("{host}_{}", random::uuid()),
            event_source,
            fence: connector.fence(),
            observed: Arc::new(Mutex::new(Observed::nothing())),
        })
    }

    /// A health check that fails only for a leader that is well past its lease and still runs.
    pub fn health_check(&self) -> impl Fn() -> bool + use<> {
        let observed = self.observed.clone();
        let identity = self.identity.clone();
        let limit = self.options.lease_duration.0 + HEALTH_TOLERANCE;

        move || {
            let observed = observed.lock();
            !record::is_held_by(&observed.lease, &identity) || observed.changed_at.elapsed() < limit
        }
    }

    /// Waits until this process leads.
    pub async fn acquire(&self) {
        tracing::info!(lock = %self.key(), identity = self.identity, "Attempting to acquire the leader lease");
        self.hold(JITTER_FACTOR).await;

        tracing::info!(lock = %self.key(), "Successfully acquired lease");
        metrics::LEADING.set(&[&self.options.resource_name], 1.0);
        tokio::spawn(self.announce("became leader"));
    }

    /// Renews the Lease, and returns only when it is lost.
    pub async fn keep(&self) {
        loop {
            sleep(self.options.retry_period.0).await;

            if timeout(self.options.renew_deadline.0, self.hold(0.0)).await.is_err() {
                metrics::LEADING.set(&[&self.options.resource_name], 0.0);
                return;
            }
        }
    }

    /// Lets a standby take over at once. The controllers must have stopped.
    pub async fn release(&self) -> client::Result<()> {
        if let Some(lease) = self.client.get::<Lease>(&kind::LEASE, &self.key()).await?
            && record::is_held_by(&lease, &self.identity)
        {
            self.client.replace(&kind::LEASE, &record::release(lease, Timestamp::now())).await?;
            self.announce("stopped leading").await;
        }

        Ok(())
    }

    fn key(&self) -> Key {
        Key::new(&self.options.resource_namespace, &self.options.resource_name)
    }

    /// Tries until this process holds the Lease, and moves the fence with each answer.
    async fn hold(&self, jitter_factor: f64) {
        let mut last_logged = None;

        loop {
            // A standby counts from when it sees the renewal, which is later than this.
            let asked_at = Instant::now();

            match self.try_hold().await {
                Ok(Holder::ThisProcess) => {
                    self.fence.allow_writes_until(asked_at + self.options.lease_duration.0);
                    return;
                }
                Ok(Holder::Another) => self.fence.revoke(asked_at),
                // Another process was quicker, and the next attempt will see that.
                Err(error) if error.is_conflict() => {}
                Err(error) if last_logged.as_ref() == Some(&error.message) => {}
                Err(error) => {
                    tracing::warn!(lock = %self.key(), err = %error, "Cannot reach the Lease, retrying");
                    last_logged = Some(error.message);
                }
            }

            sleep(random::jitter(self.options.retry_period.0, jitter_factor)).await;
        }
    }

    async fn try_hold(&self) -> client::Result<Holder> {
        // The leader renews without reading first. Its copy's version makes that fail if anyone else has written.
        let last_seen = self.observed.lock().lease.clone();
        if record::is_held_by(&last_seen, &self.identity) && self.take_or_renew(last_seen).await.is_ok() {
            return Ok(Holder::ThisProcess);
        }

        let Some(lease) = self.client.get::<Lease>(&kind::LEASE, &self.key()).await? else {
            self.create().await?;
            return Ok(Holder::ThisProcess);
        };

        self.observed.lock().update(lease.clone());
        if !self.observed.lock().is_available_to(&self.identity) {
            return Ok(Holder::Another);
        }

        self.take_or_renew(lease).await?;
        Ok(Holder::ThisProcess)
    }

    async fn create(&self) -> client::Result<()> {
        let Key { namespace, name } = self.key();
        let metadata = ObjectMeta { namespace: Some(namespace), name: Some(name), ..ObjectMeta::default() };
        let lease = self.claim(Lease { metadata, spec: None });

        self.observe_answer(&self.client.create(&kind::LEASE, &lease).await?)
    }

    async fn take_or_renew(&self, lease: Lease) -> client::Result<()> {
        self.observe_answer(&self.client.replace(&kind::LEASE, &self.claim(lease)).await?)
    }

    fn claim(&self, lease: Lease) -> Lease {
        record::claim(lease, &self.identity, self.options.lease_duration.0, Timestamp::now())
    }

    fn observe_answer(&self, answer: &Value) -> client::Result<()> {
        let lease = json::decode(answer).map_err(ApiError::unanswered)?;
        self.observed.lock().update(lease);
        Ok(())
    }

    /// Writes an Event about the Lease. It does not go through a recorder, whose queue the exit would cut short.
    fn announce(&self, what: &str) -> impl Future<Output = ()> + use<> {
        let Key { namespace, name } = self.key();
        let uid = self.observed.lock().lease.metadata.uid.clone().unwrap_or_default();
        let lease = Meta { namespace, name, uid, ..Meta::default() }.reference(&kind::LEASE);

        let event = Event::normal(lease, "LeaderElection", &format!("{} {what}", self.identity));
        let client = self.client.clone();
        let source = self.event_source;

        async move {
            // Like all Events, this one is best effort.
            let _ = event.write(&client, source).await;
        }
    }
}
