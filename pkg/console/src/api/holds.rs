//! Suspends upgrades and changes their rules, for one operator or for the whole cluster.

use anyhow::{Result, ensure};
use axum::{Json, extract::State};
use olm_api::upgrades::Upgrades;
use olm_client::{
    Failure,
    installed::Suspension,
    upgrade::{ClusterEdit, rules_patch},
};
use serde::Deserialize;
use serde_json::json;

use super::{Answer, Named, Shared, reply};

#[derive(Deserialize)]
pub(super) struct Suspend {
    /// `None` means the whole cluster.
    operator: Option<Named>,
    suspend: bool,
}

#[derive(Deserialize)]
pub(super) struct Rules {
    /// `None` means the whole cluster.
    operator: Option<Named>,
    /// The rules with which the dialog opened.
    shown: Upgrades,
    wanted: Upgrades,
}

impl Rules {
    /// Saving replaces all the rules, which would undo what someone else has changed meanwhile.
    fn check_unchanged(&self, present: &Upgrades) -> Result<()> {
        let refusal = "the rules have changed since they were shown, so nothing was saved; open them again";

        ensure!(self.shown == *present, Failure::Undecided(refusal.into()));
        Ok(())
    }
}

/// The answer is null for a user who may not read them.
pub(super) async fn of_cluster(State(console): Shared) -> Answer {
    reply(console.session.cluster_holds().await?)
}

pub(super) async fn suspend(State(console): Shared, Json(request): Json<Suspend>) -> Answer {
    let session = &console.session;

    if let Some(named) = &request.operator {
        let suspension = if request.suspend { Suspension::Own } else { Suspension::Lifted };
        session.suspend(&console.install(named).await?, suspension).await?;
    } else {
        session.edit_cluster(if request.suspend { &ClusterEdit::Suspend } else { &ClusterEdit::Resume }).await?;
    }
    reply(json!({}))
}

pub(super) async fn set_rules(State(console): Shared, Json(request): Json<Rules>) -> Answer {
    let session = &console.session;

    if let Some(named) = &request.operator {
        let install = console.install(named).await?;
        request.check_unchanged(&install.upgrades)?;

        let patch = rules_patch(&install.upgrades, &request.wanted)?;
        session.configure(&install, json!({"upgrades": patch})).await?;
    } else {
        request.check_unchanged(&session.cluster_holds().await?.unwrap_or_default().upgrades)?;
        session.edit_cluster(&ClusterEdit::Rules(request.wanted)).await?;
    }
    reply(json!({}))
}
