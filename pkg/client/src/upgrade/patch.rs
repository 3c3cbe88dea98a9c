//! A change to the Subscription or the ClusterExtension of an install, which can be rehearsed before it is written.

use anyhow::{Result, bail, ensure};
use olm_api::{Json, Kind, Meta, json, kind, labels};
use serde_json::{Value, json};

use crate::{Server, Session, installed::Installed};

pub(super) struct Patch<'a> {
    pub kind: Kind,
    /// The object as it was read.
    pub seen: &'a Meta,
    /// A JSON merge patch.
    pub body: Value,
}

impl<'a> Patch<'a> {
    pub fn of(install: &'a Installed, body: Value) -> Result<Self> {
        match (&install.extension, &install.subscription) {
            (Some(extension), _) => Ok(Self { kind: kind::CLUSTER_EXTENSION, seen: &extension.metadata, body }),
            (None, Some(subscription)) => Ok(Self { kind: kind::SUBSCRIPTION, seen: &subscription.metadata, body }),
            (None, None) => bail!(
                "{} was installed without a catalog, so it has no Subscription to change; install another bundle the \
                 same way",
                install.name
            ),
        }
    }

    /// The API server silently drops a field that its CRD does not have.
    pub fn check_stored(&self, stored: &Value) -> Result<()> {
        for (name, wanted) in self.body["spec"].as_object().into_iter().flatten() {
            ensure!(
                json::covers(&stored["spec"][name], wanted),
                "this cluster's {} does not keep that value of spec.{name}; update OLM's CRDs and daemon",
                self.kind.kind
            );
        }
        Ok(())
    }
}

/// An object as it would be kept in Git: without its status, and without what the cluster has added to its metadata.
pub(super) fn as_manifest(stored: &Value) -> Value {
    let seen = Meta::of(stored);
    let mut metadata = Meta {
        name: seen.name,
        namespace: seen.namespace,
        labels: seen.labels,
        annotations: seen.annotations,
        ..Meta::default()
    };

    let passing =
        [labels::LAST_APPLIED, labels::REJECTED, labels::FIRST_SEEN, labels::UPGRADE_NOW, labels::ATTRIBUTIONS];
    metadata.annotations.retain(|key, _| !passing.contains(&key.as_str()));
    metadata.labels.remove(&labels::component(stored.text("/spec/name"), &metadata.namespace));

    json!({"apiVersion": stored["apiVersion"], "kind": stored["kind"], "metadata": metadata, "spec": stored["spec"]})
}

impl Session {
    /// Has the API server check a patch, and returns the manifest that would result. Nothing is written.
    pub(super) async fn rehearse(&self, patch: &Patch<'_>) -> Result<Value> {
        let stored = self.client.dry_run().patch(&patch.kind, &patch.seen.key(), &patch.body).await?;

        patch.check_stored(&stored)?;
        Ok(as_manifest(&stored))
    }

    /// Writes a patch whole or not at all, and only to the object that was read.
    pub(super) async fn write_patch(&self, patch: &Patch<'_>) -> Result<()> {
        self.rehearse(patch).await?;

        let mut body = patch.body.clone();
        *body.slot(&["metadata", "uid"]) = patch.seen.uid.as_str().into();

        self.client.patch(&patch.kind, &patch.seen.key(), &body).await?;
        Ok(())
    }

    /// Whether upstream OLM manages a Subscription. It would ignore our fields, even where the CRD has them.
    pub(super) async fn is_under_upstream(&self, install: &Installed) -> Result<bool> {
        if install.subscription.is_none() || install.is_seen_by_daemon() {
            return Ok(false);
        }
        Ok(matches!(self.server().await?, Server::Upstream))
    }
}
