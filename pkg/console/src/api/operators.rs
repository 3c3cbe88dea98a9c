//! Lists, installs, approves, rolls back and removes operators.

use anyhow::{Result, ensure};
use axum::{
    Json,
    extract::{Query, State},
};
use olm_api::json;
use olm_client::{
    install::{Order, Transaction},
    installed::{Pending, Rollback},
    uninstall::Extent,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Answer, Console, Named, Shared,
    packages::{PackageRef, RECENT},
    reply,
};

/// A request to do what a dialog showed, which is refused if that is no longer what would happen.
#[derive(Deserialize)]
pub(super) struct Confirmed<Shown> {
    #[serde(flatten)]
    named: Named,
    shown: Shown,
}

pub(super) async fn list(State(console): Shared, Query(named): Query<Named>) -> Answer {
    let mut installs = console.session.installed(&named.namespace).await?;
    let offered = console.packages(RECENT).await.unwrap_or_default();

    for install in &mut installs {
        install.find_newer_version(&offered);

        if let Some(pending) = install.pending.take() {
            let review = console.session.review(install, &pending).await?;
            install.pending = Some(Pending { changes: review.changes, ..pending });
        }
    }
    reply(installs)
}

async fn plan_install(console: &Console, body: &Value) -> Result<Transaction> {
    let wanted: PackageRef = json::decode(body)?;
    let listed = console.package(&wanted, RECENT).await?;

    let order: Order = json::decode(body)?;
    let transaction = console.session.plan_install(&listed, &order).await?;
    ensure!(
        !transaction.resumes,
        "{} is installed in namespace {} already",
        listed.package_name,
        transaction.namespace
    );

    Ok(transaction)
}

pub(super) async fn preview_install(State(console): Shared, Json(body): Json<Value>) -> Answer {
    reply(plan_install(&console, &body).await?)
}

pub(super) async fn install(State(console): Shared, Json(body): Json<Value>) -> Answer {
    let transaction = plan_install(&console, &body).await?;
    console.session.commit(&transaction).await?;
    reply(transaction)
}

/// What was shown is the plan's fingerprint.
pub(super) async fn approve(State(console): Shared, Json(request): Json<Confirmed<String>>) -> Answer {
    console.session.approve(&request.named.key(), &request.shown).await?;
    reply(json!({}))
}

pub(super) async fn roll_back(State(console): Shared, Json(request): Json<Confirmed<Rollback>>) -> Answer {
    console.session.roll_back(request.named.api()?, &request.named.key(), &request.shown).await?;
    reply(json!({}))
}

pub(super) async fn preview_uninstall(State(console): Shared, Json(body): Json<Value>) -> Answer {
    let named: Named = json::decode(&body)?;
    let install = console.session.exactly(named.api()?, &named.key()).await?;

    let extent: Extent = json::decode(&body)?;
    reply(console.session.plan_uninstall(&install, extent).await?)
}

/// What was shown is the removal's fingerprint.
pub(super) async fn uninstall(State(console): Shared, Json(body): Json<Value>) -> Answer {
    let Confirmed::<String> { named, shown } = json::decode(&body)?;
    let extent: Extent = json::decode(&body)?;
    let api = named.api()?;

    // It is a task of its own, so that a page that is closed does not stop it halfway.
    let removal = tokio::spawn(async move { console.session.uninstall(api, &named.key(), extent, &shown).await });
    reply(removal.await??)
}
