//! The object of one hook, and the requests that concern it. Each write has only the extension's rights.

use std::fmt;

use anyhow::{Context as _, Result};
use olm_api::{ClusterExtension, Json, Meta, extension::HOOK_RUN, json, kind};
use olm_policy::extension::hooks::{DeletePolicy, Hook};
use olm_render::hash;
use olm_runtime::client::found;
use serde_json::{Value, json};

use super::super::{Context, objects::locate};
use crate::install::{Installer, Origin, Purpose, Wanted};

/// A Job's field that has Kubernetes delete it some time after its end.
const TIME_TO_LIVE: &str = "ttlSecondsAfterFinished";

pub(super) struct HookObject<'a> {
    pub hook: &'a Hook<'a>,
    pub wanted: Wanted,
    /// The value of its annotation [`HOOK_RUN`].
    pub mark: String,
    /// A Job is made without its time to live, or it could go before its end was seen. It gets that afterwards.
    time_to_live: Option<Value>,
}

impl fmt::Display for HookObject<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.wanted.kind.kind, self.wanted.key())
    }
}

impl<'a> HookObject<'a> {
    /// The object gets no owner reference, as garbage collection would take a delete hook while it runs.
    pub async fn new(
        context: &Context,
        extension: &ClusterExtension,
        hook: &'a Hook<'a>,
        mark: String,
    ) -> Result<Self> {
        let api_version = hook.object.text("/apiVersion");
        let kind = locate(context, api_version, hook.kind(), &[]).await?;
        let kind = kind.with_context(|| format!("the cluster does not serve {} in {api_version}", hook.kind()))?;

        let namespace = match hook.object.text("/metadata/namespace") {
            _ if !kind.namespaced => None,
            "" => Some(extension.spec.namespace.as_str()),
            stated => Some(stated),
        };
        let metadata = json!({
            "name": name_of(hook, extension),
            "namespace": namespace,
            "labels": extension.owner_labels(),
            "annotations": {HOOK_RUN: mark},
            "ownerReferences": null,
        });

        let mut object = hook.object.clone();
        json::merge(object.slot(&["metadata"]), &metadata);
        let time_to_live = if hook.runs_to_completion() { object.slot(&["spec"]).unset(TIME_TO_LIVE) } else { None };

        Ok(Self { hook, wanted: Wanted::new(kind, object, Origin::Chart), mark, time_to_live })
    }

    pub async fn read(&self, context: &Context) -> Result<Option<Value>> {
        Ok(context.client.get(&self.wanted.kind, &self.wanted.key()).await?)
    }

    pub async fn create(&self, installer: &Installer) -> Result<()> {
        if self.wanted.kind == kind::CRD {
            return self.update(installer).await;
        }

        installer.client().create(&self.wanted.kind, &self.wanted.object).await?;
        Ok(())
    }

    pub async fn update(&self, installer: &Installer) -> Result<()> {
        if self.wanted.kind == kind::CRD {
            installer.write(&self.wanted, Purpose::Install).await?;
        } else {
            installer.client().apply(&self.wanted.kind, &self.wanted.object).await?;
        }
        Ok(())
    }

    /// Deletes the object if the hook has the policy, and otherwise leaves it to its time to live.
    pub async fn clean_up(&self, context: &Context, installer: &Installer, policy: &DeletePolicy) -> Result<()> {
        let is_deleted = self.hook.is_deleted_by(policy);
        if !is_deleted && self.time_to_live.is_none() {
            return Ok(());
        }

        let live = self.read(context).await?.as_ref().map(Meta::of);
        let Some(live) = live.filter(|live| live.annotation(HOOK_RUN) == self.mark && !live.is_deleting()) else {
            return Ok(());
        };

        if is_deleted {
            installer.client().delete(&self.wanted.kind, &live).await?;
        } else {
            let patch = json!({"spec": {TIME_TO_LIVE: self.time_to_live}});
            found(installer.client().patch(&self.wanted.kind, &live.key(), &patch).await)?;
        }
        Ok(())
    }
}

/// A name that the API server made up could not be found again after a restart, so one is derived in its place.
fn name_of(hook: &Hook, extension: &ClusterExtension) -> String {
    let prefix = hook.object.text("/metadata/generateName");
    if !hook.name().is_empty() || prefix.is_empty() {
        return hook.name().into();
    }

    let suffix = hash::sha256(&extension.metadata.name);
    format!("{prefix:.58}{suffix:.5}")
}
