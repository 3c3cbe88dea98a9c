//! What an extension has installed, kept as rollbacks keep their revisions.
//!
//! The record `state` is small and is rewritten. It names the others, which are named by their content and never change.

use super::Context;
use crate::content::{Completeness, Revisions};
use anyhow::Context as _;
use anyhow::Result;
use olm_api::ClusterExtension;
use olm_api::Key;
use olm_api::builtin::Partial;
use olm_api::extension::{BundleName, CatalogFilter};
use olm_api::json;
use olm_api::time;
use olm_policy::rollback::{History, Recorded};
use serde::Deserialize;
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::collections::BTreeSet;

const PREFIX: &str = "ClusterExtension/";
const STATE: &str = "state";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Revision {
    pub name: String,
    pub version: String,
    pub image: String,
    pub properties: String,
    /// The name of its [`Record`].
    pub record: String,
    /// For a chart, a digest of the values that it was rendered with.
    pub values: Option<String>,
    /// By the name of each adopted Deployment: the fingerprint that it rendered to, and the pods to keep while it does.
    pub adopted: BTreeMap<String, (String, Value)>,
}

impl Revision {
    pub fn bundle_name(&self) -> BundleName {
        BundleName { name: self.name.clone(), version: self.version.clone() }
    }
}

/// A rollback that still stands. It outranks the pin and channels that the extension had when it was made.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RolledBack {
    /// The name of the bundle that it led to.
    pub to: String,
    pub filter: CatalogFilter,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    /// The bundle, its CSV first.
    pub manifests: Vec<Value>,
    /// What a chart rendered to.
    pub rendered: Vec<Value>,
}

/// An object that may have been written.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Item {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Item {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    package: String,
    pub previous: Option<Revision>,
    pub installed: Option<Revision>,
    /// Being rolled out, since `started`.
    pub target: Option<Revision>,
    pub started: String,
    /// The CSV whose operator is being taken over.
    pub adopting: String,
    /// An object is listed before it is written, and until it is gone.
    pub inventory: BTreeSet<Item>,
    /// A digest of the set of objects that was last written in full.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub completed: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolled_back: Option<RolledBack>,
    #[serde(skip)]
    stored: Value,
}

fn owner(extension: &Key) -> String {
    format!("{PREFIX}{extension}")
}

/// The extension that a chunk of a record is for.
pub(super) fn extension(chunk: &Partial) -> Option<Key> {
    Revisions::owner(chunk).strip_prefix(PREFIX).map(Key::cluster)
}

pub(super) async fn forget(context: &Context, extension: &Key) -> Result<()> {
    context.own.revisions.prune(&context.client, &owner(extension), &[]).await
}

pub(super) async fn abandon(context: &Context, extension: &Key) -> Result<olm_runtime::Requeue> {
    context.own.revisions.abandon(&context.client, &owner(extension)).await
}

impl State {
    pub async fn load(context: &Context, it: &ClusterExtension) -> Result<Self> {
        let stored = context.own.revisions.load(&owner(&it.metadata.key()), STATE).await?;
        // An earlier extension of this name may have lost its finalizer.
        let stored = stored.filter(|state| state["package"] == it.package());
        let state = stored
            .map(serde_json::from_value)
            .transpose()?
            .unwrap_or_else(|| Self { package: it.package().into(), ..Self::default() });
        Ok(Self { stored: json::of(&state), ..state })
    }

    pub fn is_empty(&self) -> bool {
        self.installed.is_none() && self.target.is_none()
    }

    /// The revision whose objects were written last.
    pub fn current(&self) -> Option<&Revision> {
        self.target.as_ref().or(self.installed.as_ref())
    }

    pub fn history(&self) -> History {
        History {
            previous: self.previous.as_ref().map(Revision::bundle_name),
            installed: self.installed.as_ref().map(Revision::bundle_name),
            rolling_out: self.target.as_ref().map(Revision::bundle_name),
        }
    }

    pub fn revision(&self, recorded: Recorded) -> Option<&Revision> {
        match recorded {
            Recorded::Installed => self.installed.as_ref(),
            Recorded::Previous => self.previous.as_ref(),
        }
    }

    /// A rollback stands until the extension moves on, or its admin asks for something else.
    pub fn forget_outdated_rollback(&mut self, extension: &ClusterExtension) {
        let Some(rollback) = &self.rolled_back else { return };

        let rejected = &extension.spec.rejected_csvs;
        let is_there = self.current().is_some_and(|revision| revision.name == rollback.to);
        let is_wanted = !rejected.is_empty() && !rejected.contains(&rollback.to);
        if !is_there || !is_wanted || rollback.filter != extension.spec.source.catalog {
            self.rolled_back = None;
        }
    }

    /// Rejecting an upgrade that could not start is a rollback too, although nothing has to be put back.
    pub fn note_abandoned_upgrade(&mut self, extension: &ClusterExtension) {
        let rejected = &extension.spec.rejected_csvs;
        let chosen = extension.status.install.as_ref().and_then(|install| install.rolling_out.as_ref());

        if let (Some(installed), None) = (&self.installed, &self.target)
            && !rejected.contains(&installed.name)
            && chosen.is_some_and(|chosen| rejected.contains(&chosen.name))
        {
            let filter = extension.spec.source.catalog.clone();
            self.rolled_back = Some(RolledBack { to: installed.name.clone(), filter });
        }
    }

    /// Writes only if something changed.
    pub async fn save(&mut self, context: &Context, it: &ClusterExtension) -> Result<()> {
        let (now, owner, revisions) = (json::of(self), owner(&it.metadata.key()), &context.own.revisions);
        if now != self.stored {
            revisions.save(&context.client, &owner, STATE, &now, Completeness::Whole).await?;
            self.stored = now;
        }
        Ok(())
    }

    /// Deletes the records that no revision needs. While a bundle is being fetched, one may be needed in a moment.
    pub async fn prune(&self, context: &Context, it: &ClusterExtension) -> Result<()> {
        let (owner, revisions) = (owner(&it.metadata.key()), &context.own.revisions);
        let kept = [&self.previous, &self.installed, &self.target].into_iter().flatten().map(|it| it.record.as_str());
        let kept: Vec<_> = kept.chain([STATE]).collect();
        if revisions.has_others(&owner, &kept) {
            // A newer state whose reply was lost may name them.
            revisions.refresh(&context.client, &owner, STATE).await?;
            if Self::load(context, it).await?.stored == self.stored {
                revisions.prune(&context.client, &owner, &kept).await?;
            }
        }
        Ok(())
    }

    pub async fn record(&self, context: &Context, it: &ClusterExtension, revision: &Revision) -> Result<Record> {
        let stored = context.own.revisions.load(&owner(&it.metadata.key()), &revision.record).await?;
        Ok(serde_json::from_value(stored.context("its revision record has been deleted")?)?)
    }

    /// Stores a record, and makes its revision the one to roll out.
    pub async fn aim(
        &mut self,
        context: &Context,
        it: &ClusterExtension,
        revision: Revision,
        record: &Record,
    ) -> Result<()> {
        let (record, owner) = (json::of(record), owner(&it.metadata.key()));
        let name = olm_registry::digest(record.to_string());
        if !context.own.revisions.has(&owner, &name) {
            context.own.revisions.save(&context.client, &owner, &name, &record, Completeness::Whole).await?;
        }
        (self.target, self.started) = (Some(Revision { record: name, ..revision }), time::text(time::now()));
        Ok(())
    }

    /// Notes that the target, if there is one, has been rolled out.
    pub fn promote(&mut self) {
        if let Some(new) = self.target.take() {
            let old = self.installed.take().filter(|old| old.name != new.name);
            (self.previous, self.installed) = (old.or(self.previous.take()), Some(new));
        }
        (self.started, self.adopting) = Default::default();
    }
}
