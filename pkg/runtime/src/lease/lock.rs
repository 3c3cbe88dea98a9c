//! One Lease object, and the requests that read, take, renew and release it.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use olm_objects::{Key, Meta, ObjectRef, json, kind};
use parking_lot::Mutex;
use serde_json::Value;

use super::record::{self, Observed};
use crate::{ApiError, Client, client::Result};

/// This process, as it takes part in the election.
pub(super) struct Candidate {
    pub client: Client,
    /// Its name in a Lease.
    pub identity: String,
    pub lease_duration: Duration,
}

pub(super) struct Lock {
    pub key: Key,
    observed: Mutex<Observed>,
}

impl Lock {
    pub fn new(key: Key) -> Self {
        Self { key, observed: Mutex::new(Observed::nothing()) }
    }

    /// Whether this was the holder when the Lease was last seen.
    pub fn is_held_by(&self, identity: &str) -> bool {
        record::is_held_by(&self.observed.lock().lease, identity)
    }

    pub fn is_available_to(&self, candidate: &Candidate) -> bool {
        self.observed.lock().is_available_to(&candidate.identity)
    }

    pub fn reference(&self) -> ObjectRef {
        let Key { namespace, name } = self.key.clone();
        let uid = self.observed.lock().lease.metadata.uid.clone().unwrap_or_default();

        Meta { namespace, name, uid, ..Meta::default() }.reference(&kind::LEASE)
    }

    pub async fn read(&self, candidate: &Candidate) -> Result<()> {
        let lease = candidate.client.get(&kind::LEASE, &self.key).await?;

        self.observed.lock().update(lease.unwrap_or_default());
        Ok(())
    }

    /// Takes or renews the Lease. It conflicts if anyone has written it since it was last seen.
    pub async fn claim(&self, candidate: &Candidate) -> Result<()> {
        let answer = self.send_claim(&candidate.client, candidate).await?;

        self.observed.lock().update(json::decode(&answer).map_err(ApiError::unanswered)?);
        Ok(())
    }

    /// Asks whether the server would accept a claim, and changes nothing.
    pub async fn rehearse_claim(&self, candidate: &Candidate) -> Result<()> {
        self.send_claim(&candidate.client.dry_run(), candidate).await?;
        Ok(())
    }

    /// Gives the Lease up, and returns whether the candidate had it.
    pub async fn release(&self, candidate: &Candidate) -> Result<bool> {
        self.read(candidate).await?;

        let lease = self.observed.lock().lease.clone();
        if !record::is_held_by(&lease, &candidate.identity) {
            return Ok(false);
        }

        candidate.client.replace(&kind::LEASE, &record::release(lease, Timestamp::now())).await?;
        Ok(true)
    }

    async fn send_claim(&self, client: &Client, candidate: &Candidate) -> Result<Value> {
        let last_seen = self.observed.lock().lease.clone();
        let mut lease = record::claim(last_seen, &candidate.identity, candidate.lease_duration, Timestamp::now());
        if lease.metadata.resource_version.is_some() {
            return client.replace(&kind::LEASE, &lease).await;
        }

        let Key { namespace, name } = self.key.clone();
        lease.metadata = ObjectMeta { namespace: Some(namespace), name: Some(name), ..ObjectMeta::default() };
        client.create(&kind::LEASE, &lease).await
    }
}
