//! Describes Helm charts, and changes the values of one that is installed.

use anyhow::{Context as _, Result, ensure};
use axum::{
    Json,
    extract::{Query, State},
};
use olm_api::{ClusterExtension, Json as _, field, json};
use olm_client::{
    Failure,
    charts::Reference,
    install::Order,
    installed::Installed,
    upgrade::{Settings, ValuesChange},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Named, Shared, packages::RECENT, reply};

/// The chart that a request names by its repository. `None` if it names a catalog's package.
pub(super) fn reference_in(request: &Value) -> Result<Option<Reference>> {
    let Some(typed) = request.get("reference") else { return Ok(None) };
    let repository: Option<String> = field::optional(typed.text("/repository"));

    let reference = Reference::parse(typed.text("/chart"), repository.as_deref())?;
    reference.context("give the chart as oci://HOST/CHART, or give its name and its repository").map(Some)
}

#[derive(Deserialize)]
pub(super) struct NewValues {
    #[serde(flatten)]
    named: Named,
    /// The values with which the page opened.
    shown: Value,
    values: Value,
}

impl NewValues {
    /// Saving replaces all the values, which would undo what someone else has changed meanwhile.
    fn settings(self, install: &Installed) -> Result<Settings> {
        let extension = extension_of(install)?;
        let refusal = "the values have changed since this page was opened, so nothing was saved; copy yours, and \
                       press Start again";
        ensure!(self.shown == inline_values(extension), Failure::Undecided(refusal.into()));

        let change = ValuesChange { inline: self.values, ..ValuesChange::of(extension) };
        Ok(Settings { values: Some(change), ..Settings::default() })
    }
}

fn extension_of(install: &Installed) -> Result<&ClusterExtension> {
    install.extension.as_ref().with_context(|| format!("{} is no chart, so it has no values", install.package))
}

fn inline_values(extension: &ClusterExtension) -> Value {
    let inline = ValuesChange::of(extension).inline;

    if inline.is_null() { json!({}) } else { inline }
}

/// The request is that of an install. The answer is null for a package that is a bundle.
pub(super) async fn describe(State(console): Shared, Json(request): Json<Value>) -> Answer {
    let order: Order = json::decode(&request)?;

    if let Some(reference) = reference_in(&request)? {
        return reply(console.session.describe_chart(&reference, &order).await?);
    }

    let listed = console.package(&json::decode(&request)?, RECENT).await?;
    reply(console.session.describe_listed_chart(&listed, &order).await?)
}

pub(super) async fn describe_installed(State(console): Shared, Query(named): Query<Named>) -> Answer {
    let install = console.install(&named).await?;
    reply(console.session.describe_installed_chart(&install).await?)
}

pub(super) async fn values(State(console): Shared, Query(named): Query<Named>) -> Answer {
    let install = console.install(&named).await?;
    let extension = extension_of(&install)?;

    reply(json!({"values": inline_values(extension), "valuesFrom": ValuesChange::of(extension).values_from}))
}

pub(super) async fn preview_values(State(console): Shared, Json(request): Json<NewValues>) -> Answer {
    let install = console.install(&request.named).await?;
    let settings = request.settings(&install)?;

    let planned = console.session.plan_settings(&install, settings.clone()).await?;
    let preview = console.session.preview_settings(&install, &settings).await?;

    let changed: Vec<&String> = planned.changes.iter().map(|change| &change.path).collect();
    reply(json!({"changed": changed, "preview": preview}))
}

pub(super) async fn set_values(State(console): Shared, Json(request): Json<NewValues>) -> Answer {
    let install = console.install(&request.named).await?;

    console.session.configure(&install, request.settings(&install)?).await?;
    reply(json!({}))
}
