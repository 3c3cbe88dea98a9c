//! Reads the daemon's revision records, which say exactly what was installed even after it has left its catalog.
//!
//! They are Secrets in the daemon's namespace. To a user who may not read those, every record is absent.

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use olm_api::{ClusterExtension, Key, Meta, json, kind};
use olm_policy::extension::state::{self, State};
use olm_render::record::{self, Completeness, EXTENSION_PREFIX, Record, STATE, SUBSCRIPTION_PREFIX};
use serde::de::DeserializeOwned;

use crate::{GLOBAL_NAMESPACE, Session};

impl Session {
    /// The content of the revision that an extension has installed, or else of the one that it is installing.
    pub(crate) async fn extension_record(&self, extension: &ClusterExtension) -> Result<Option<state::Record>> {
        let owner = format!("{EXTENSION_PREFIX}{}", extension.metadata.name);

        let state: Option<State> = self.whole_record(&owner, STATE).await?;
        match state.and_then(|state| state.installed.or(state.target)) {
            Some(revision) => self.whole_record(&owner, &revision.record).await,
            None => Ok(None),
        }
    }

    pub(crate) async fn subscription_record(&self, subscription: &Key, csv: &str) -> Result<Option<state::Record>> {
        self.whole_record(&format!("{SUBSCRIPTION_PREFIX}{subscription}"), csv).await
    }

    /// A record that is partial or damaged counts as absent.
    async fn whole_record<T: DeserializeOwned>(&self, owner: &str, name: &str) -> Result<Option<T>> {
        let stored = Record { namespace: GLOBAL_NAMESPACE, owner, name };

        let Some(first) = self.chunk(&stored.head_key()).await? else {
            return Ok(None);
        };
        let head: Meta = json::decode(&json::of(&first.metadata))?;

        let mut packed = record::into_chunk(first).unwrap_or_default();
        for number in 1..record::chunk_count(&head) {
            let Some(chunk) = self.chunk(&stored.chunk_key(number)).await?.and_then(record::into_chunk) else { break };
            packed.extend(chunk);
        }

        if Completeness::of(&head) == Completeness::Partial || !record::is_intact(&head, &packed) {
            return Ok(None);
        }
        Ok(Some(serde_json::from_value(record::unpack(&packed)?)?))
    }

    async fn chunk(&self, key: &Key) -> Result<Option<Secret>> {
        self.get_if_allowed(&kind::SECRET, key).await
    }
}
