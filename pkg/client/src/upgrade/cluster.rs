//! The holds of the whole cluster, which are in its OLMConfig: its freeze, and the defaults for its operators.

use anyhow::{Result, ensure};
use olm_api::{Key, OlmConfig, json, kind, olmconfig, upgrades::Upgrades};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    patch::{Patch, as_manifest},
    rules::rules_patch,
};
use crate::{Server, Session, manifest, session::is_forbidden};

#[derive(Default, Serialize)]
pub struct ClusterHolds {
    pub suspended: bool,
    pub upgrades: Upgrades,
}

impl From<OlmConfig> for ClusterHolds {
    fn from(OlmConfig { spec, .. }: OlmConfig) -> Self {
        Self { suspended: spec.suspend, upgrades: spec.upgrades.unwrap_or_default() }
    }
}

/// A change to the cluster's holds.
pub enum ClusterEdit {
    Suspend,
    Resume,
    Rules(Upgrades),
}

impl ClusterEdit {
    /// A merge patch of the OLMConfig's spec.
    fn patch(&self, config: Option<&OlmConfig>) -> Result<Value> {
        Ok(match self {
            Self::Suspend => json!({"suspend": true}),
            Self::Resume => json!({"suspend": null}),
            Self::Rules(wanted) => {
                let present = config.and_then(|config| config.spec.upgrades.clone()).unwrap_or_default();
                json!({"upgrades": rules_patch(&present, wanted)?})
            }
        })
    }
}

fn config_key() -> Key {
    Key::cluster(olmconfig::NAME)
}

/// For a cluster that has none yet.
fn new_config(spec_patch: &Value) -> Value {
    let mut spec = json!({});
    json::merge(&mut spec, spec_patch);

    manifest(&kind::OLM_CONFIG, config_key(), spec)
}

/// Says who can do what was forbidden.
fn for_cluster_admins(error: anyhow::Error) -> anyhow::Error {
    if is_forbidden(&error) {
        error.context("only a cluster admin can change the whole cluster's holds")
    } else {
        error
    }
}

impl Session {
    /// `None` if the user may not read them.
    pub async fn cluster_holds(&self) -> Result<Option<ClusterHolds>> {
        Ok(self.readable_config().await?.map(ClusterHolds::from))
    }

    /// An OLMConfig that does not exist counts as an empty one. `None` if the user may not read it.
    pub(super) async fn readable_config(&self) -> Result<Option<OlmConfig>> {
        match self.config().await {
            Ok(config) => Ok(Some(config.unwrap_or_default())),
            Err(error) if is_forbidden(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn config(&self) -> Result<Option<OlmConfig>> {
        Ok(self.client.get(&kind::OLM_CONFIG, &config_key()).await?)
    }

    /// The manifest that [`Self::edit_cluster`] would leave. Nothing is written.
    pub async fn editing_cluster(&self, edit: &ClusterEdit) -> Result<Value> {
        // A daemon that is down is no obstacle, since a freeze may be wanted before it comes back.
        ensure!(!matches!(self.server().await, Ok(Server::Upstream)), "upstream OLM has no holds on upgrades");

        let dry_run = Session { client: self.client.dry_run(), ..self.clone() };
        dry_run.write_config(edit).await.map(|stored| as_manifest(&stored)).map_err(for_cluster_admins)
    }

    pub async fn edit_cluster(&self, edit: &ClusterEdit) -> Result<()> {
        self.editing_cluster(edit).await?;

        self.write_config(edit).await.map(drop)
    }

    async fn write_config(&self, edit: &ClusterEdit) -> Result<Value> {
        let config = self.config().await?;
        let body = json!({"spec": edit.patch(config.as_ref())?});

        let stored = match &config {
            Some(_) => self.client.patch(&kind::OLM_CONFIG, &config_key(), &body).await?,
            None => self.client.create(&kind::OLM_CONFIG, &new_config(&body["spec"])).await?,
        };

        let seen = &config.unwrap_or_default().metadata;
        Patch { kind: kind::OLM_CONFIG, seen, body }.check_stored(&stored)?;
        Ok(stored)
    }
}
