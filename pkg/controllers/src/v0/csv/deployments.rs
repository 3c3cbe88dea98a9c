//! Renders and writes a CSV's Deployments. [`olm_policy::csv::deployment`] says when one is left alone.

use anyhow::{Context as _, Result, ensure};
use olm_api::{Csv, Key, Meta, kind, labels};
use olm_policy::csv::deployment::{self as policy, Inputs};
use serde_json::{Value, json};

use super::{Context, certificates::Certificates};
use crate::{
    apply::{self, Precondition},
    cluster::index::owned_by,
    install::{Installer, Origin, Outcome, Purpose, Wanted},
};

/// The Deployments as they should be, with their certificates and the Subscription's settings.
pub(super) fn render(context: &Context, csv: &Csv, certificates: &Certificates) -> Vec<Value> {
    let subscription = context.subscriptions.of_csv(csv);
    let config = subscription.as_ref().and_then(|subscription| subscription.spec.config.as_ref());
    let mut rendered = Vec::new();

    for listed in &csv.spec.install.spec.deployments {
        let mut deployment = listed.clone();

        if config.is_some_and(|config| config.mirror_images) {
            olm_render::config::rewrite_images(&mut deployment.spec, |image| context.mirrors.rewrite(image));
        }
        rendered.push(olm_render::deployment::render(csv, &deployment, certificates.ca(&deployment.name), config));
    }
    rendered
}

/// Writes the wanted Deployments, and removes those that the CSV no longer lists.
pub(super) async fn install(
    context: &Context,
    installer: &Installer,
    csv: &Csv,
    certificates: &Certificates,
    mut wanted: Vec<Value>,
) -> Result<()> {
    for deployment in &mut wanted {
        inherit_from_extension(context, deployment);

        // Even inherited pods have to restart for a new certificate.
        if certificates.are_renewed() || !is_inherited(context, csv, deployment) {
            let outcome = write(context, installer, csv, deployment).await;
            outcome.with_context(|| format!("deployment {}", Key::of(deployment).name))?;
        }
    }

    let listed: Vec<Key> = wanted.iter().map(Key::of).collect();
    let is_dropped = |live: &Meta| live.is_owned_by(&csv.metadata) && !listed.contains(&live.key());

    installer.remove_where(&context.deployments, &owned_by(&kind::CSV, &csv.metadata.key()), is_dropped).await
}

async fn write(context: &Context, installer: &Installer, csv: &Csv, wanted: &Value) -> Result<()> {
    installer.ensure(&context.deployments, wanted, Origin::Bundle).await?;

    // The CSV would otherwise go round its phases without a pause, for as long as the write is put off or undone.
    let live = context.deployments.get(&Key::of(wanted));
    let is_marked =
        live.is_some_and(|live| policy::compare_inputs(&csv.metadata, &live.metadata, wanted) != Inputs::Changed);
    ensure!(is_marked, "something else keeps changing the labels and annotations that OLM gives it");
    Ok(())
}

pub(super) async fn remove_all(context: &Context, installer: &Installer, csv: &Csv) -> Result<()> {
    let labelled = owned_by(&kind::CSV, &csv.metadata.key());
    installer.remove_where(&context.deployments, &labelled, |live| live.is_owned_by(&csv.metadata)).await
}

/// Undoes edits to the Deployments, if the Subscription asks for that.
pub(super) async fn repair(context: &Context, installer: &Installer, csv: &Csv, wanted: Vec<Value>) -> Result<()> {
    let subscription = context.subscriptions.of_csv(csv);
    let Some(subscription) = subscription.filter(|subscription| subscription.spec.repairs_drift()) else {
        return Ok(());
    };

    for deployment in wanted {
        if is_inherited(context, csv, &deployment) {
            continue;
        }

        let deployment = Wanted::new(kind::DEPLOYMENT, deployment, Origin::Bundle);
        let written = installer.write(&deployment, Purpose::Repair).await?;

        if written.outcome != Outcome::Unchanged {
            let message = format!("put back Deployment {}", deployment.key().name);
            context.recorder.normal(&kind::SUBSCRIPTION, &subscription.metadata, "DriftRepaired", &message);
        }
    }
    Ok(())
}

/// Gives Deployments that upstream made the fingerprint of the present inputs, so that a later change shows.
pub(super) async fn record_fingerprints(context: &Context, wanted: &[&Value]) -> Result<()> {
    for deployment in wanted {
        let Some(live) = context.deployments.get(&Key::of(deployment)) else {
            continue;
        };

        let patch = json!({"metadata": {"annotations": {labels::FINGERPRINT: policy::fingerprint(deployment)}}});
        apply::amend(&context.client, &kind::DEPLOYMENT, &live.metadata, patch, Precondition::None).await?;
    }
    Ok(())
}

fn is_inherited(context: &Context, csv: &Csv, wanted: &Value) -> bool {
    let live = context.deployments.get(&Key::of(wanted));
    live.is_some_and(|live| policy::is_inherited(&csv.metadata, &live.metadata, wanted))
}

/// Keeps the pods of a Deployment that an extension is handing over, and that no CSV has taken yet.
fn inherit_from_extension(context: &Context, wanted: &mut Value) {
    let Some(live) = context.deployments.get(&Key::of(wanted)) else {
        return;
    };

    let is_handed_over = context.extensions.owner_of(&live.metadata).is_some_and(|extension| extension.hands_over());
    if is_handed_over && live.metadata.label(labels::OWNER).is_empty() {
        policy::inherit_pods(wanted, &live);
    }
}
