//! Makes a bundle an extension's target: renders it, checks it whole, and stores its record.

use anyhow::{Result, bail};
use olm_api::{ClusterExtension, Key, extension::Reason, kind, time};
use olm_catalog::{Content, lenient_version, property};
use olm_policy::extension::{
    attempt::{Search, Setback},
    choice, downgrade,
    state::{Record, Revision, State},
};
use olm_resolver::extension::Offer;
use serde_json::Value;

use super::{Context, blocked, chart, helm_release, objects, preflight, records, resolve::Advance, sources::Delivery};
use crate::install::Wanted;

/// Targets a bundle of a catalog.
pub(super) async fn from_catalog(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    Offer { source, bundle }: Offer<'_>,
    Delivery { content, verification }: &Delivery,
) -> Result<()> {
    let mut record = Record { manifests: content.manifests(), ..Record::default() };
    let mut revision = Revision {
        name: bundle.name.clone(),
        version: bundle.version.to_string(),
        image: bundle.image.clone(),
        catalog: Some(source.key.name.clone()),
        verification: verification.clone(),
        properties: property::annotation(&bundle.properties),
        ..Revision::default()
    };

    if let Some(history) = helm_release::to_adopt(context, extension, state).await? {
        return Box::pin(helm_release::adopt(context, extension, state, &history, revision, record)).await;
    }

    let record_name = chart::render(context, extension, state, &mut revision, &mut record).await?;
    set(context, extension, state, revision, record, record_name).await
}

/// The record that [`from_catalog`] would make of a bundle. Nothing is stored.
pub(super) async fn preview(
    context: &Context,
    extension: &ClusterExtension,
    state: &State,
    offer: Offer<'_>,
    content: &Content,
) -> Result<Record> {
    let mut record = Record { manifests: content.manifests(), ..Record::default() };
    let mut revision = Revision { name: offer.bundle.name.clone(), ..Revision::default() };

    chart::render(context, extension, state, &mut revision, &mut record).await?;
    Ok(record)
}

/// Targets a revision that has a record, unless it is in place already.
pub(super) async fn from_record(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    mut revision: Revision,
) -> Result<()> {
    let leaves_rejected = |current: &Revision| current.name != revision.name && state.rejects(extension, &current.name);
    let is_rollback = state.current().is_some_and(leaves_rejected);

    let has_new_values = !is_rollback && chart::has_new_values(context, extension, state, &revision).await?;
    if state.current() == Some(&revision) && !has_new_values {
        return Ok(());
    }

    let mut record = records::load(context, extension, &revision).await?;
    let mut record_name = None;
    if is_rollback {
        chart::decline_new_values(context, extension, &mut revision).await;
    } else if has_new_values {
        record_name = chart::render(context, extension, state, &mut revision, &mut record).await?;
    }
    set(context, extension, state, revision, record, record_name).await
}

/// Whether an extension stays on its version for now, because the next is held or refused, or its source is away.
pub(super) fn must_stay(
    extension: &ClusterExtension,
    state: &State,
    advance: &Result<Advance>,
    search: &Search,
) -> bool {
    let Err(error) = advance else {
        return search.held.is_some() || search.no_upgrade.is_some();
    };
    let is_out_of_reach = error
        .downcast_ref::<Setback>()
        .is_some_and(|setback| setback.reason.is_source_outage() || setback.reason == Reason::SignatureRefused);

    // Values that came with a new pin are meant for another version.
    let version = state.current().and_then(|current| lenient_version(&current.version));
    let is_within_pin = |pin: &str| version.as_ref().is_some_and(|version| choice::is_within(pin, version));

    is_out_of_reach && extension.pin().is_none_or(is_within_pin)
}

/// Gives the current revision new values, if it is of a chart. A bundle follows its configuration by itself.
pub(super) async fn follow_values(context: &Context, extension: &ClusterExtension, state: &mut State) -> Result<()> {
    match state.current().cloned() {
        Some(current) => from_record(context, extension, state, current).await,
        None => Ok(()),
    }
}

async fn set(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    mut revision: Revision,
    mut record: Record,
    record_name: Option<String>,
) -> Result<()> {
    keep_newer_crds(context, extension, state, &revision, &mut record).await?;

    let csv_to_adopt = context.csv_to_adopt(extension, state);
    let checked = check(context, extension, &revision, &record, csv_to_adopt.is_some()).await;
    let objects = checked.map_err(|error| chart::without_secrets(error, &record))?;
    if csv_to_adopt.is_some() {
        revision.adopted = context.adoption.running_pods(&objects);
    }

    revision.record = records::store_as(context, extension, &record, record_name).await?;
    state.begin_rollout(extension, revision, time::now());
    state.adopting = csv_to_adopt;
    Ok(())
}

/// The revision's objects, if nothing is in their way.
async fn check(
    context: &Context,
    extension: &ClusterExtension,
    revision: &Revision,
    record: &Record,
    is_adoption: bool,
) -> Result<Vec<Wanted>> {
    let objects = objects::render(context, extension, revision, record).await?;
    let installer = context.installer(extension, revision);

    preflight::check_namespace(context, extension)?;
    if is_adoption {
        preflight::check_adoption(&installer, &objects).await?;
    } else {
        preflight::check_revision(context, extension, &installer, &objects, record).await?;
    }
    Ok(objects)
}

/// If the revision is older than the current one, gives its record the CRDs that the cluster has.
async fn keep_newer_crds(
    context: &Context,
    extension: &ClusterExtension,
    state: &State,
    revision: &Revision,
    record: &mut Record,
) -> Result<()> {
    let Some(current) = state.current() else {
        return Ok(());
    };
    if current.precedence() <= revision.precedence() {
        return Ok(());
    }

    // The cache does not hold schemas.
    let mut live = Vec::new();
    for name in downgrade::crd_names(record) {
        live.extend(context.client.get::<Value>(&kind::CRD, &Key::cluster(name)).await?);
    }

    if let Err(refusal) = downgrade::keep_live_crds(record, &live) {
        let reason = if state.rejects(extension, &current.name) { Reason::RollbackRefused } else { Reason::Blocked };
        bail!(blocked(reason, refusal.to_string()));
    }
    Ok(())
}
