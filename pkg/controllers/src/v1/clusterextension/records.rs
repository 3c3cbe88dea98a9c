//! Reads and writes an extension's records, which are kept in Secrets as those of Subscriptions are.
//!
//! The record named `state` is small and is rewritten. It names the others, which are named by their content, or
//! for a chart by what it was rendered from.

use anyhow::{Context as _, Result};
use olm_api::{ClusterExtension, Key, builtin::Partial, json};
use olm_policy::extension::state::{Record, Revision, Standing, State};
use olm_render::record::{EXTENSION_PREFIX, STATE};
use olm_runtime::Requeue;
use serde_json::Value;

use super::Context;
use crate::content::{Completeness, Revisions, extension_owner as owner};

/// The extension that a chunk of a record is for.
pub(super) fn extension_of(chunk: &Partial) -> Option<Key> {
    Revisions::owner(chunk).strip_prefix(EXTENSION_PREFIX).map(Key::cluster)
}

/// An extension's state, and what the cluster has of it.
pub(super) struct StoredState {
    pub state: State,
    as_stored: Value,
    standing: Standing,
}

impl StoredState {
    pub async fn load(context: &Context, extension: &ClusterExtension) -> Result<Self> {
        let state = context.revisions.extension_state(extension).await?;

        Ok(Self { as_stored: json::of(&state), standing: state.standing(), state })
    }

    /// The standing of the state as the cluster has it. A change that could not be written does not count.
    pub fn stored_standing(&self) -> Standing {
        self.standing.clone()
    }

    /// Writes the state if it has changed.
    pub async fn save(&mut self, context: &Context, extension: &ClusterExtension) -> Result<()> {
        let state = json::of(&self.state);
        if state == self.as_stored {
            return Ok(());
        }

        let owner = owner(&extension.metadata.key());
        context.revisions.save(&context.client, &owner, STATE, &state, Completeness::Whole).await?;
        self.as_stored = state;
        self.standing = self.state.standing();
        Ok(())
    }

    /// Deletes the records that no revision needs.
    pub async fn prune(&self, context: &Context, extension: &ClusterExtension) -> Result<()> {
        let owner = owner(&extension.metadata.key());
        let mut kept = vec![STATE];
        kept.extend(self.state.revisions().map(|revision| revision.record.as_str()));

        if !context.revisions.has_others(&owner, &kept) {
            return Ok(());
        }

        // A newer state, whose reply was lost, may name the others.
        context.revisions.refresh(&context.client, &owner, STATE).await?;
        let latest = Self::load(context, extension).await?;

        if latest.as_stored == self.as_stored {
            context.revisions.prune(&context.client, &owner, &kept).await?;
        }
        Ok(())
    }
}

/// The content of a revision.
pub(super) async fn load(context: &Context, extension: &ClusterExtension, revision: &Revision) -> Result<Record> {
    find(context, extension, &revision.record).await?.context("its revision record has been deleted")
}

pub(super) async fn find(context: &Context, extension: &ClusterExtension, name: &str) -> Result<Option<Record>> {
    context.revisions.extension_record(extension, name).await
}

/// Stores the content of a revision unless it is there already, and returns its name.
pub(super) async fn store(context: &Context, extension: &ClusterExtension, record: &Record) -> Result<String> {
    store_as(context, extension, record, None).await
}

/// As [`store`], by a name of the caller's if it has one.
pub(super) async fn store_as(
    context: &Context,
    extension: &ClusterExtension,
    record: &Record,
    name: Option<String>,
) -> Result<String> {
    let owner = owner(&extension.metadata.key());
    let record = json::of(record);
    let name = name.unwrap_or_else(|| olm_registry::digest(record.to_string()));

    if !context.revisions.has(&owner, &name) {
        context.revisions.save(&context.client, &owner, &name, &record, Completeness::Whole).await?;
    }
    Ok(name)
}

pub(super) async fn delete_all(context: &Context, extension: &Key) -> Result<()> {
    context.revisions.prune(&context.client, &owner(extension), &[]).await
}

/// Deletes the records of an extension that does not exist, unless it may be about to be restored.
pub(super) async fn abandon(context: &Context, extension: &Key) -> Result<Requeue> {
    context.revisions.abandon(&context.client, &owner(extension)).await
}
