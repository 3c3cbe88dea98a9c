//! Lists, installs, upgrades, approves and rolls back operators.

use anyhow::Result;
use axum::{
    Json,
    extract::{Query, State},
};
use olm_api::json;
use olm_client::{
    Failure,
    install::{Order, Transaction},
    installed::{Installed, Pending, Rollback},
    packages::Listed,
    upgrade::{Edit, Target, check_rules, destination},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Answer, Confirmed, Console, Named, Shared, charts,
    packages::{PackageRef, RECENT},
    reply,
};

#[derive(Deserialize)]
pub(super) struct Upgrade {
    #[serde(flatten)]
    named: Named,
    target: WantedTarget,
    /// The bundles that the preview showed.
    #[serde(default)]
    shown: Vec<String>,
}

/// A setting that is left out stays as it is, and empty text removes it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct WantedTarget {
    version: Option<String>,
    channel: Option<String>,
    retry: bool,
    /// Passes the operator's holds this once.
    now: bool,
}

impl From<WantedTarget> for Target {
    fn from(WantedTarget { version, channel, retry, .. }: WantedTarget) -> Self {
        Self { version: version.map(Edit::from_flag), channel: channel.map(Edit::from_flag), retry }
    }
}

impl Console {
    pub(super) async fn install(&self, named: &Named) -> Result<Installed> {
        self.session.exactly(named.api()?, &named.key()).await
    }

    /// Fills in what only the catalog knows, and what a waiting plan changes where the plan does not say that itself.
    async fn complete(&self, install: &mut Installed, offered: &[Listed]) -> Result<()> {
        install.find_newer_version(offered);

        // An extension has no CSV to take its title from, and neither has a Subscription at first.
        if install.display_name.is_none() {
            let offer =
                offered.iter().find(|offer| offer.package_name == install.package && offer.api() == install.api);
            install.display_name = offer.map(|offer| offer.tile().display_name);
        }

        // A chart whose values kept it from being installed at all must still offer to change them.
        if install.version.is_none() {
            install.is_chart = matches!(self.session.chart_extension(install).await, Ok(Some(_)));
        }

        if let Some(pending) = install.pending.take() {
            let review = self.session.review(install, &pending).await?;
            install.pending = Some(Pending { changes: review.changes, ..pending });
        }
        Ok(())
    }

    async fn plan_install(&self, body: &Value) -> Result<Transaction> {
        let order: Order = json::decode(body)?;
        if let Some(rules) = &order.upgrades {
            check_rules(rules)?;
        }

        if let Some(reference) = charts::reference_in(body)? {
            return self.session.plan_chart(&reference, &order).await;
        }

        let wanted: PackageRef = json::decode(body)?;
        let listed = self.package(&wanted, RECENT).await?;
        self.session.plan_install(&listed, &order).await
    }
}

pub(super) async fn list(State(console): Shared, Query(named): Query<Named>) -> Answer {
    let mut installs = console.session.installed(&named.namespace).await?;
    let offered = console.packages(RECENT).await.unwrap_or_default();

    for install in &mut installs {
        console.complete(install, &offered).await?;
    }
    reply(installs)
}

pub(super) async fn rollout(State(console): Shared, Query(named): Query<Named>) -> Answer {
    let mut rollout = console.session.rollout(named.api()?, &named.key()).await?;
    let offered = console.packages(RECENT).await.unwrap_or_default();

    console.complete(&mut rollout.operator, &offered).await?;
    reply(rollout)
}

pub(super) async fn history(State(console): Shared, Query(named): Query<Named>) -> Answer {
    let install = console.install(&named).await?;
    reply(console.session.history(&install).await?)
}

pub(super) async fn preview_install(State(console): Shared, Json(body): Json<Value>) -> Answer {
    reply(console.plan_install(&body).await?)
}

/// A page that got no reply asks again. The same request then leads to the same install.
pub(super) async fn install(State(console): Shared, Json(body): Json<Value>) -> Answer {
    let transaction = console.plan_install(&body).await?;

    // It is a task of its own, so that a page that is closed does not stop it halfway.
    let commit = tokio::spawn(async move { console.session.commit(&transaction).await.map(|()| transaction) });
    reply(commit.await??)
}

pub(super) async fn preview_upgrade(State(console): Shared, Json(request): Json<Upgrade>) -> Answer {
    let install = console.install(&request.named).await?;
    reply(console.session.plan_upgrade(&install, &request.target.into()).await?)
}

pub(super) async fn upgrade(State(console): Shared, Json(request): Json<Upgrade>) -> Answer {
    let install = console.install(&request.named).await?;
    let passes_holds = request.target.now;
    let target = Target::from(request.target);
    if passes_holds {
        console.session.check_not_frozen(&install).await?;
    }

    let preview = console.session.plan_upgrade(&install, &target).await?;
    if preview.csvs() != request.shown {
        let refusal = "the upgrade is no longer as it was shown, so nothing was changed; check it again";
        return Err(Failure::Undecided(refusal.into()).into());
    }

    console.session.retarget(&install, &target).await?;
    if passes_holds && let Some(version) = destination(&install, &preview) {
        console.session.pass_holds(&install, version).await?;
    }
    reply(json!({}))
}

/// What was shown is the plan's fingerprint.
pub(super) async fn approve(State(console): Shared, Json(request): Json<Confirmed<String>>) -> Answer {
    console.session.approve_shown(request.named.api()?, &request.named.key(), &request.shown).await?;
    reply(json!({}))
}

pub(super) async fn roll_back(State(console): Shared, Json(request): Json<Confirmed<Rollback>>) -> Answer {
    console.session.roll_back(request.named.api()?, &request.named.key(), &request.shown).await?;
    reply(json!({}))
}
