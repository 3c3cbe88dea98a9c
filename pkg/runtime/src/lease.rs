//! Leader election by client-go's rules, which no crate follows exactly.
//!
//! A record expires when this process has seen it unchanged for its duration. The times in it are never compared
//! with our clock, which may differ from the holder's.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use olm_objects::{Json, Key, json, kind};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::{Client, GoDuration, client, connect::Connector, events, metrics};

crate::options! {
    struct Options("leaderElection", "Leader election") {
        /// Run controllers only while holding the Lease.
        "leader-elect" leader_elect: bool = true,
        /// How long a standby waits after the last renewal that it saw before it takes over.
        "leader-elect-lease-duration" lease_duration: GoDuration = GoDuration::secs(15),
        /// How long the leader tries to renew before it exits.
        "leader-elect-renew-deadline" renew_deadline: GoDuration = GoDuration::secs(10),
        /// The time between attempts to take or renew the Lease.
        "leader-elect-retry-period" retry_period: GoDuration = GoDuration::secs(2),
        /// The kind of lock. Only leases is known.
        "leader-elect-resource-lock" resource_lock: String = "leases".into(),
        /// The namespace of the Lease.
        "leader-elect-resource-namespace" resource_namespace: String = "kube-system".into(),
        /// The name of the Lease.
        "leader-elect-resource-name" resource_name: String = "olm-controller-manager".into(),
    }
}

impl Options {
    fn validate(&self) -> Result<()> {
        let Self { lease_duration: lease, renew_deadline: renew, retry_period: retry, resource_lock: lock, .. } = self;
        ensure!(
            lock == "leases",
            "--leader-elect-resource-lock {lock:?} is not supported; the only value is \"leases\""
        );
        ensure!(!retry.0.is_zero(), "--leader-elect-retry-period must be greater than zero");
        ensure!(
            lease > renew,
            "--leader-elect-lease-duration ({lease}) must be greater than the renew deadline ({renew})"
        );
        ensure!(
            renew.0 > retry.0.mul_f64(1.2),
            "--leader-elect-renew-deadline ({renew}) must be greater than 1.2 times the retry period ({retry})"
        );
        ensure!(
            !self.resource_name.is_empty() && !self.resource_namespace.is_empty(),
            "the Lease needs a name and a namespace"
        );
        Ok(())
    }
}

pub struct Elector {
    client: Client,
    options: Options,
    identity: String,
    fence: client::Fence,
    /// The Lease as last read or written, and when its record last changed.
    observed: Arc<Mutex<(Value, Instant)>>,
}

fn identity() -> String {
    let hex: String = crate::random::<16>().iter().map(|byte| format!("{byte:02x}")).collect();
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    format!("{host}_{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

impl Elector {
    pub fn new(connector: &Connector, options: Options) -> Result<Self> {
        options.validate()?;
        let client = connector.urgent_client((options.renew_deadline.0 / 2).max(Duration::from_secs(1)))?;
        metrics::LEADING.set(&[&options.resource_name], 0.0);
        Ok(Self {
            client,
            options,
            identity: identity(),
            fence: connector.fence.clone(),
            observed: Arc::new((Value::Null, Instant::now()).into()),
        })
    }

    fn key(&self) -> Key {
        Key::new(&self.options.resource_namespace, &self.options.resource_name)
    }

    /// A health check that fails only for a leader 20 seconds past its lease.
    pub fn health(&self) -> impl Fn() -> bool + use<> {
        let (observed, identity, lease) = (self.observed.clone(), self.identity.clone(), self.options.lease_duration.0);
        move || {
            let (record, changed) = &*observed.lock();
            record.text("/spec/holderIdentity") != identity || changed.elapsed() < lease + Duration::from_secs(20)
        }
    }

    fn observe(&self, lease: Value) {
        let mut observed = self.observed.lock();
        let changed = if observed.0["spec"] == lease["spec"] { observed.1 } else { Instant::now() };
        *observed = (lease, changed);
    }

    /// `lease` with a record that names `holder`.
    fn claim(&self, mut lease: Value, holder: &str, duration: Duration) -> Value {
        let now = format!("{:.6}", Timestamp::now());
        let mut record = json!({"holderIdentity": holder, "leaseDurationSeconds": duration.as_secs_f64().ceil() as u64, "renewTime": now});
        if lease.text("/spec/holderIdentity") != self.identity {
            record["acquireTime"] = now.into();
            record["leaseTransitions"] = lease["spec"]["leaseTransitions"].as_i64().map_or(0, |count| count + 1).into();
        }
        json::merge(lease.slot(&["spec"]), &record);
        lease
    }

    async fn try_hold(&self) -> client::Result<bool> {
        let (cached, duration) = (self.observed.lock().0.clone(), self.options.lease_duration.0);
        if cached.text("/spec/holderIdentity") == self.identity
            && let Ok(renewed) = self.client.replace(&kind::LEASE, &self.claim(cached, &self.identity, duration)).await
        {
            self.observe(renewed);
            return Ok(true);
        }
        let key = self.key();
        let Some(lease) = self.client.get::<Value>(&kind::LEASE, &key).await? else {
            let fresh = json!({"metadata": {"name": key.name, "namespace": key.namespace}});
            self.observe(self.client.create(&kind::LEASE, &self.claim(fresh, &self.identity, duration)).await?);
            return Ok(true);
        };
        self.observe(lease.clone());
        let (holder, theirs) =
            (lease.text("/spec/holderIdentity"), lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(0));
        if !holder.is_empty()
            && holder != self.identity
            && self.observed.lock().1.elapsed() < Duration::from_secs(theirs)
        {
            return Ok(false);
        }
        self.observe(self.client.replace(&kind::LEASE, &self.claim(lease, &self.identity, duration)).await?);
        Ok(true)
    }

    /// Tries until this process holds the Lease.
    async fn hold(&self, jitter: f64) {
        let mut said = String::new();
        loop {
            let asked = Instant::now();
            match self.try_hold().await {
                Ok(true) => return *self.fence.lock() = Some(asked + self.options.lease_duration.0),
                Ok(false) => self.fence.lock().iter_mut().for_each(|end| *end = asked),
                Err(error) if !error.is_conflict() && error.message != said => {
                    tracing::warn!(lock = %self.key(), err = %error, "Cannot reach the Lease, retrying");
                    said = error.message;
                }
                _ => {}
            }
            sleep(crate::jitter(self.options.retry_period.0, jitter)).await;
        }
    }

    pub async fn acquire(&self) {
        tracing::info!(lock = %self.key(), identity = self.identity, "Attempting to acquire the leader lease");
        self.hold(1.2).await;
        tracing::info!(lock = %self.key(), "Successfully acquired lease");
        metrics::LEADING.set(&[&self.options.resource_name], 1.0);
        tokio::spawn(self.announce("became leader"));
    }

    /// Renews the Lease, and returns only when it is lost.
    pub async fn keep(&self) {
        loop {
            sleep(self.options.retry_period.0).await;
            if timeout(self.options.renew_deadline.0, self.hold(0.0)).await.is_err() {
                return metrics::LEADING.set(&[&self.options.resource_name], 0.0);
            }
        }
    }

    /// Lets a standby take over at once. The controllers must have stopped.
    pub async fn release(&self) -> client::Result<()> {
        let lease: Value = self.client.get(&kind::LEASE, &self.key()).await?.unwrap_or_default();
        if lease.text("/spec/holderIdentity") == self.identity {
            self.client.replace(&kind::LEASE, &self.claim(lease, "", Duration::from_secs(1))).await?;
            self.announce("stopped leading").await;
        }
        Ok(())
    }

    fn announce(&self, what: &str) -> impl Future<Output = ()> + use<> {
        let meta: olm_objects::Meta = json::decode(&self.observed.lock().0["metadata"]).unwrap_or_default();
        let (client, object, message) =
            (self.client.clone(), meta.reference(&kind::LEASE), format!("{} {what}", self.identity));
        let event = events::Event::normal(object, "LeaderElection", &message);
        async move { drop(events::write(&client, "olm-controller-manager", &event).await) }
    }
}
