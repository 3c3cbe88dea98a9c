//! Makes a bundle an extension's target: renders it, checks it whole, and stores its record.

use anyhow::{Context as _, Result, bail};
use olm_api::{ClusterExtension, Json, Key, extension::Reason, kind, time};
use olm_catalog::{Content, property};
use olm_policy::extension::{
    downgrade,
    state::{Record, Revision, State},
};
use olm_resolver::extension::Offer;
use serde_json::Value;

use super::{Context, blocked, helm, objects, preflight, records};

/// Targets a bundle of a catalog.
pub(super) async fn from_catalog(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    Offer { source, bundle }: Offer<'_>,
    content: &Content,
) -> Result<()> {
    let record = Record { manifests: content.manifests(), ..Record::default() };
    let revision = Revision {
        name: bundle.name.clone(),
        version: bundle.version.to_string(),
        image: bundle.image.clone(),
        catalog: Some(source.key.name.clone()),
        properties: property::annotation(&bundle.properties),
        ..Revision::default()
    };

    set(context, extension, state, revision, record).await
}

/// Targets a revision that has a record, unless it is in place already.
pub(super) async fn from_record(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    revision: Revision,
) -> Result<()> {
    let has_new_values = revision.is_chart() && revision.values != Some(digest_of_values(extension));
    if state.current() == Some(&revision) && !has_new_values {
        return Ok(());
    }

    let record = records::load(context, extension, &revision).await?;
    set(context, extension, state, revision, record).await
}

async fn set(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    mut revision: Revision,
    mut record: Record,
) -> Result<()> {
    render_chart(context, extension, state, &mut revision, &mut record).await?;
    keep_newer_crds(context, extension, state, &revision, &mut record).await?;

    let objects = objects::render(context, extension, &revision, &record).await?;
    let csv_to_adopt = context.csv_to_adopt(extension, state);
    let installer = context.installer(extension, &revision);

    preflight::check_namespace(context, extension)?;
    if csv_to_adopt.is_some() {
        preflight::check_adoption(&installer, &objects).await?;
        revision.adopted = context.adoption.running_pods(&objects);
    } else {
        preflight::check_revision(context, extension, &installer, &objects, &record).await?;
    }

    revision.record = records::store(context, extension, &record).await?;
    state.begin_rollout(extension, revision, time::now());
    state.adopting = csv_to_adopt;
    Ok(())
}

fn digest_of_values(extension: &ClusterExtension) -> String {
    olm_registry::digest(extension.inline_config().to_string())
}

/// A chart is rendered once for each set of values, so that what it makes at random stays the same.
async fn render_chart(
    context: &Context,
    extension: &ClusterExtension,
    state: &State,
    revision: &mut Revision,
    record: &mut Record,
) -> Result<()> {
    let Some(chart) = helm::chart_in(record) else {
        return Ok(());
    };
    let values = Some(digest_of_values(extension));
    if revision.values == values {
        return Ok(());
    }

    let helm = context.helm.as_ref().context("it is a Helm chart, which needs the feature gate HelmChartSupport")?;
    let operation = if state.installed.is_some() { helm::Operation::Upgrade } else { helm::Operation::Install };

    record.rendered = helm.render(context, extension, chart.text("/archive"), operation).await?;
    revision.values = values;
    Ok(())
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
