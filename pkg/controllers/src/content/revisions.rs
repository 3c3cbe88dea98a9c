//! Records of bundles, kept in the cluster so that they outlive their catalog and the daemon's disk.
//!
//! A record has an owner, which is a Subscription or a ClusterExtension, and a name. It is stored in numbered Secrets,
//! as [`olm_render::record`] describes. The first of them, its head, is written last, so a record that has a head has all its chunks.
//!
//! The Secrets are in the daemon's namespace, since whoever can write one decides what the daemon applies.

mod extensions;

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow, ensure};
pub use extensions::extension_owner;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use olm_api::{Json, Key, Meta, builtin::Partial, json, kind};
use olm_catalog::Content;
pub use olm_render::record::Completeness;
use olm_render::record::{self as format, Record, SUBSCRIPTION_PREFIX};
use olm_runtime::{Client, Requeue, Store, Watch, cache::Packing};
use serde_json::Value;

use super::Access;
use crate::{
    apply::{self, Expect},
    cluster::Stores,
};

/// A Secret that was created this long after the daemon wrote it has been restored from a backup.
const RESTORED_AFTER: SignedDuration = SignedDuration::from_mins(1);
/// How long a restored record waits for its owner to be restored too.
const RESTORE_GRACE: SignedDuration = SignedDuration::from_hours(1);

/// The owner under which a Subscription's records are kept.
pub fn subscription_owner(subscription: &Key) -> String {
    format!("{SUBSCRIPTION_PREFIX}{subscription}")
}

/// The Subscription that a chunk of a record is for.
pub fn owning_subscription(chunk: &Partial) -> Option<Key> {
    let (namespace, name) = Revisions::owner(chunk).strip_prefix(SUBSCRIPTION_PREFIX)?.split_once('/')?;
    Some(Key::new(namespace, name))
}

pub struct Revisions {
    access: Arc<Access>,
    /// The metadata of each record's head and of its other chunks, indexed by owner.
    pub heads: Arc<Store<Partial>>,
}

impl Revisions {
    pub fn new(access: Arc<Access>, stores: &Stores) -> Self {
        let watch = Watch::labelled(kind::SECRET, format::CHUNK_LABEL);
        let heads = access.cache.packed(watch, |chunk| vec![Self::owner(chunk).into()], Packing::json());
        stores.include(&heads);

        Self { access, heads }
    }

    /// The owner of the record that a chunk is part of.
    pub fn owner(chunk: &Partial) -> &str {
        chunk.metadata.annotation(format::OWNER)
    }

    fn record<'a>(&'a self, owner: &'a str, name: &'a str) -> Record<'a> {
        Record { namespace: &self.access.catalog_namespace, owner, name }
    }

    fn head(&self, owner: &str, name: &str) -> Option<Arc<Partial>> {
        self.heads.get(&self.record(owner, name).head_key())
    }

    pub fn has(&self, owner: &str, name: &str) -> bool {
        self.head(owner, name).is_some()
    }

    /// Whether there is a record, and it holds the whole bundle.
    pub fn is_whole(&self, owner: &str, name: &str) -> bool {
        self.head(owner, name).is_some_and(|head| Completeness::of(&head.metadata) == Completeness::Whole)
    }

    pub async fn save(
        &self,
        client: &Client,
        owner: &str,
        name: &str,
        content: &Value,
        completeness: Completeness,
    ) -> Result<()> {
        let packed = format::pack(content)?;
        let record = self.record(owner, name);
        let secrets = record.secrets(&packed, completeness, Timestamp::now());

        // The head comes last.
        for secret in secrets.rev() {
            let expect = if self.has(owner, name) { Expect::Present } else { Expect::Absent };
            apply::upsert(client, &kind::SECRET, &json::of(&secret), expect).await?;
        }

        self.cache_on_disk(&olm_registry::digest(&packed), &packed);
        Ok(())
    }

    pub async fn load(&self, owner: &str, name: &str) -> Result<Option<Value>> {
        let Some(head) = self.head(owner, name) else {
            return Ok(None);
        };
        let digest = head.metadata.annotation(format::DIGEST);

        let packed = match self.access.images.store.read(digest) {
            Some(cached) if olm_registry::digest(&cached) == digest => cached,
            _ => self.read_chunks(&self.record(owner, name), &head.metadata).await?,
        };
        Ok(Some(format::unpack(&packed)?))
    }

    async fn read_chunks(&self, record: &Record<'_>, head: &Meta) -> Result<Vec<u8>> {
        let mut packed = Vec::new();

        // A chunk that is missing shows as a wrong digest.
        for number in 0..format::chunk_count(head) {
            let secret: Option<Secret> = self.access.client.get(&kind::SECRET, &record.chunk_key(number)).await?;
            packed.extend(secret.and_then(format::into_chunk).unwrap_or_default());
        }

        ensure!(
            format::is_intact(head, &packed),
            "the record of {} is damaged; delete Secret {} to have it made again",
            record.name,
            head.key()
        );

        self.cache_on_disk(head.annotation(format::DIGEST), &packed);
        Ok(packed)
    }

    fn cache_on_disk(&self, digest: &str, packed: &[u8]) {
        // The disk is only a cache, so a failure costs no more than reading the Secrets again.
        let _ = self.access.images.store.write(digest, packed);
    }

    /// The bundle of a record whose `manifests` begin with a CSV.
    pub async fn content(&self, owner: &str, name: &str) -> Result<Option<Content>> {
        let Some(mut record) = self.load(owner, name).await? else {
            return Ok(None);
        };

        let manifests = std::mem::take(record.slot(&["manifests"]).items());
        let content = Content::new(manifests).map_err(|cause| anyhow!(cause))?;
        Ok(Some(content))
    }

    /// Brings the cached head of a record up to date.
    pub async fn refresh(&self, client: &Client, owner: &str, name: &str) -> Result<()> {
        client.refresh(&kind::SECRET, &self.record(owner, name).head_key()).await?;
        Ok(())
    }

    /// Whether an owner has records other than those named.
    pub fn has_others(&self, owner: &str, kept: &[&str]) -> bool {
        self.heads.indexed(owner).iter().any(|chunk| self.is_unwanted(&chunk.metadata, kept))
    }

    /// Deletes an owner's records, other than those named.
    pub async fn prune(&self, client: &Client, owner: &str, kept: &[&str]) -> Result<()> {
        apply::delete_where(client, &self.heads, owner, |chunk| self.is_unwanted(chunk, kept)).await?;
        Ok(())
    }

    /// The watch covers all namespaces, and a Secret in another one is not the daemon's to delete.
    fn is_unwanted(&self, chunk: &Meta, kept: &[&str]) -> bool {
        chunk.namespace == self.access.catalog_namespace && !kept.contains(&chunk.annotation(format::NAME))
    }

    /// Deletes the records of an owner that does not exist, unless it may be about to be restored.
    pub async fn abandon(&self, client: &Client, owner: &str) -> Result<Requeue> {
        let now = Timestamp::now();
        let chunks = self.heads.indexed(owner);

        if let Some(left) = chunks.iter().filter_map(|chunk| grace_left(&chunk.metadata, now)).max() {
            return Ok(Requeue::After(left));
        }

        self.prune(client, owner, &[]).await?;
        Ok(Requeue::OnChange)
    }
}

/// How much longer a chunk that was restored from a backup waits for its owner. `None` for any other chunk.
fn grace_left(chunk: &Meta, now: Timestamp) -> Option<Duration> {
    let created = chunk.created_at()?;
    let written: Timestamp = chunk.annotation(format::WRITTEN).parse().ok()?;

    if created.duration_since(written) < RESTORED_AFTER {
        return None;
    }

    // The conversion fails once the time left is negative.
    Duration::try_from(RESTORE_GRACE - now.duration_since(created)).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_freshly_restored_record_waits_for_its_owner() {
        let cases = [
            // When it was written, when its Secret was created, and the minutes that it still waits at noon.
            ("11:49:59", "11:50:00", None),
            ("08:00:00", "11:50:00", Some(50)),
            ("08:00:00", "10:50:00", None),
        ];
        let time = |clock: &str| format!("2025-01-01T{clock}Z");

        for (written, created, minutes) in cases {
            let chunk = json!({"creationTimestamp": time(created), "annotations": {format::WRITTEN: time(written)}});
            let left = grace_left(&serde_json::from_value(chunk).unwrap(), time("12:00:00").parse().unwrap());

            assert_eq!(left.map(|left| left.as_secs() / 60), minutes, "{written} {created}");
        }
    }
}
