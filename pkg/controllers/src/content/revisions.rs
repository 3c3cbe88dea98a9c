//! Bundles kept in the cluster, so that they outlive their catalog and the daemon's disk.
//!
//! A record is gzipped JSON in numbered Secrets. The first is written last, so a record that has it is whole. They are
//! in the daemon's namespace, since whoever can write one decides what the daemon applies.

use jiff::{SignedDuration, Timestamp};
use olm_runtime::Requeue;
use std::{io::Read, sync::Arc};

use anyhow::{Result, anyhow, ensure};
use base64::prelude::*;
use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use olm_api::{Json, Key, Meta, builtin::Partial, kind};
use olm_catalog::Content;
use olm_render::hash;
use olm_runtime::{Client, Store, Watch};
use serde_json::{Value, json};

use super::Access;
use crate::{apply, cluster::Stores};

/// Its value is the number of the chunk.
const LABEL: &str = "olm.operatorframework.io/revision-chunk";
const TYPE: &str = "olm.operatorframework.io/revision.v1";
const OWNER: &str = "olm.operatorframework.io/revision-of";
const NAME: &str = "olm.operatorframework.io/revision";
const DIGEST: &str = "olm.operatorframework.io/digest";
const CHUNKS: &str = "olm.operatorframework.io/chunks";
/// The record holds less than the whole bundle.
const PARTIAL: &str = "olm.operatorframework.io/partial";
/// When the daemon wrote it. A Secret that was created much later has been restored from a backup.
const WRITTEN: &str = "olm.operatorframework.io/written";
/// How long a restored record waits for its owner to be restored too.
const RESTORE_GRACE: SignedDuration = SignedDuration::from_hours(1);
const CHUNK: usize = 700 << 10;

const SUBSCRIPTION_PREFIX: &str = "Subscription/";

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
    /// The metadata of every chunk, by owner.
    pub heads: Arc<Store<Partial>>,
}

impl Revisions {
    pub fn new(access: Arc<Access>, stores: &Stores) -> Self {
        let heads = access.cache.indexed(Watch::labelled(kind::SECRET, LABEL), |it| vec![Self::owner(it).into()]);
        stores.include(&heads);
        Self { access, heads }
    }

    pub fn owner(chunk: &Partial) -> &str {
        chunk.metadata.annotation(OWNER)
    }

    fn key(&self, owner: &str, name: &str, chunk: usize) -> Key {
        let id = hash::sha256(&format!("{owner}/{name}"));
        Key::new(&self.access.common.catalog_namespace, &format!("olm-revision-{id:.20}-{chunk}"))
    }

    pub fn has(&self, owner: &str, name: &str) -> bool {
        self.heads.get(&self.key(owner, name, 0)).is_some()
    }

    pub fn is_whole(&self, owner: &str, name: &str) -> bool {
        self.heads.get(&self.key(owner, name, 0)).is_some_and(|it| it.metadata.annotation(PARTIAL).is_empty())
    }

    pub async fn save(&self, client: &Client, owner: &str, name: &str, record: &Value, is_whole: bool) -> Result<()> {
        let mut packed = Vec::new();
        GzEncoder::new(record.to_string().as_bytes(), Compression::default()).read_to_end(&mut packed)?;
        let (digest, count) = (olm_registry::digest(&packed), packed.len().div_ceil(CHUNK).to_string());
        let written = olm_api::meta::now();
        for (number, chunk) in packed.chunks(CHUNK).enumerate().rev() {
            let annotations = [
                (OWNER, owner),
                (NAME, name),
                (DIGEST, &digest),
                (CHUNKS, &count),
                (WRITTEN, &written),
                (PARTIAL, if is_whole { "" } else { "true" }),
            ];
            let metadata = Meta {
                annotations: annotations.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
                ..olm_render::meta(self.key(owner, name, number), [(LABEL.into(), number.to_string())].into())
            };
            let fields = json!({"type": TYPE, "data": {"chunk": BASE64_STANDARD.encode(chunk)}});
            apply::upsert(
                client,
                &kind::SECRET,
                &olm_render::object(&kind::SECRET, metadata, fields),
                if self.has(owner, name) { apply::Expect::Present } else { apply::Expect::Absent },
            )
            .await?;
        }
        // The disk is only a cache.
        let _ = self.access.images.store.write(&digest, &packed);
        Ok(())
    }

    pub async fn load(&self, owner: &str, name: &str) -> Result<Option<Value>> {
        let Some(head) = self.heads.get(&self.key(owner, name, 0)) else { return Ok(None) };
        let (digest, store) = (head.metadata.annotation(DIGEST), &self.access.images.store);
        let mut packed = store.read(digest).filter(|it| olm_registry::digest(it) == digest).unwrap_or_default();
        if packed.is_empty() {
            for number in 0..head.metadata.annotation(CHUNKS).parse().unwrap_or(1) {
                let secret: Value =
                    self.access.client.get(&kind::SECRET, &self.key(owner, name, number)).await?.unwrap_or_default();
                packed.extend(BASE64_STANDARD.decode(secret.text("/data/chunk"))?);
            }
            ensure!(
                olm_registry::digest(&packed) == digest,
                "the record of {name} is damaged; delete Secret {} to have it made again",
                head.metadata.key()
            );
            let _ = store.write(digest, &packed);
        }
        let mut text = Vec::new();
        GzDecoder::new(packed.as_slice()).take(1 << 30).read_to_end(&mut text)?;
        Ok(Some(serde_json::from_slice(&text)?))
    }

    /// The bundle of a record whose `manifests` begin with a CSV.
    pub async fn content(&self, owner: &str, name: &str) -> Result<Option<Content>> {
        let content = |mut record: Value| {
            Content::new(std::mem::take(record.slot(&["manifests"]).items())).map_err(|cause| anyhow!(cause))
        };
        self.load(owner, name).await?.map(content).transpose()
    }

    /// Brings the cached head of a record up to date.
    pub async fn refresh(&self, client: &Client, owner: &str, name: &str) -> Result<()> {
        Ok(client.refresh(&kind::SECRET, &self.key(owner, name, 0)).await.map(drop)?)
    }

    pub fn has_others(&self, owner: &str, kept: &[&str]) -> bool {
        self.heads.indexed(owner).iter().any(|it| self.is_other(&it.metadata, kept))
    }

    fn is_other(&self, chunk: &Meta, kept: &[&str]) -> bool {
        chunk.namespace == self.access.common.catalog_namespace && !kept.contains(&chunk.annotation(NAME))
    }

    /// Deletes the records of an owner that does not exist, unless it may be about to be restored.
    pub async fn abandon(&self, client: &Client, owner: &str) -> Result<Requeue> {
        let wait = |chunk: &Arc<Partial>| {
            let created: Timestamp = chunk.metadata.creation_timestamp.parse().ok()?;
            let is_restored = created.duration_since(chunk.metadata.annotation(WRITTEN).parse().ok()?).as_mins() >= 1;
            (RESTORE_GRACE - Timestamp::now().duration_since(created)).try_into().ok().filter(|_| is_restored)
        };
        match self.heads.indexed(owner).iter().filter_map(wait).max() {
            Some(left) => Ok(Requeue::After(left)),
            None => self.prune(client, owner, &[]).await.map(|()| Requeue::OnChange),
        }
    }

    /// Deletes an owner's records, other than those named.
    pub async fn prune(&self, client: &Client, owner: &str, kept: &[&str]) -> Result<()> {
        Ok(apply::delete_where(client, &self.heads, owner, |it| self.is_other(it, kept)).await?)
    }
}
