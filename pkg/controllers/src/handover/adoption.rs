//! An extension and OLM v0: keeping out of its way, or taking over one of its operators as it runs.

use crate::cluster::yields;
use crate::install::Wanted;
use crate::v1::clusterextension::{Context, state::State};
use anyhow::Result;
use anyhow::anyhow;
use olm_api::ClusterExtension;
use olm_api::Csv;
use olm_api::Key;
use olm_api::Subscription;
use olm_api::extension::{ADOPTED, ADOPTS};
use olm_api::kind;
use serde_json::Value;
use serde_json::json;
use std::collections::BTreeMap;
use std::sync::Arc;

fn is_of(csv: &Csv, it: &ClusterExtension, context: &Context) -> bool {
    let subscription = context.subscription_of(csv);
    olm_resolver::Installed::of(csv, subscription.as_ref().map(|it| it.spec.name.as_str())).package == it.package()
}

/// The CSV that an extension is to take over, until it has.
pub(crate) fn wanted(context: &Context, it: &ClusterExtension, state: &State) -> Option<String> {
    let csv =
        context.csvs.find(&it.spec.namespace, it.metadata.annotation(ADOPTS)).filter(|_| state.installed.is_none())?;
    (is_of(&csv, it, context) && !csv.metadata.is_deleting()).then(|| csv.metadata.name.clone())
}

/// Fails if the package is OLM v0's, other than as the one operator to adopt.
pub(crate) fn check_rivals(context: &Context, it: &ClusterExtension, state: &State) -> Result<()> {
    if !state.is_empty() {
        return Ok(());
    }
    let adopted = wanted(context, it, state).map(|name| Key::new(&it.spec.namespace, &name));
    let conflict = |what: String| {
        anyhow!(
            "package {:?} is installed by {what}; uninstall that, or move it with `kubectl olm migrate`",
            it.package()
        )
    };
    let is_rival = |other: &Arc<Subscription>| {
        other.spec.name == it.package()
            && adopted.as_ref().is_none_or(|csv| csv.namespace != other.metadata.namespace)
            && !yields(other, it)
    };
    if let Some(rival) = context.subscriptions.all().into_iter().find(is_rival) {
        return Err(conflict(format!("Subscription {}", rival.metadata.key())));
    }
    let rival = context
        .csvs
        .all()
        .into_iter()
        .find(|csv| Some(csv.metadata.key()) != adopted && !csv.is_copy() && is_of(csv, it, context));
    rival.map_or(Ok(()), |csv| Err(conflict(format!("ClusterServiceVersion {}", csv.metadata.key()))))
}

/// The pods that run now, to be kept for as long as the Deployments render as they do.
pub(crate) fn pods(context: &Context, objects: &[Wanted]) -> BTreeMap<String, (String, Value)> {
    let keep = |it: &Wanted| {
        let live = context.deployments.get(&Key::of(&it.object))?;
        Some((live.metadata.name.clone(), (it.fingerprint().into(), live.spec["template"].clone())))
    };
    objects.iter().filter(|it| it.kind == kind::DEPLOYMENT).filter_map(keep).collect()
}

/// Makes OLM v0 let go: nothing upgrades the CSV, and nothing mends it.
pub(crate) async fn begin(context: &Context, it: &ClusterExtension, state: &State) -> Result<()> {
    let Some(csv) = context.csvs.find(&it.spec.namespace, &state.adopting) else { return Ok(()) };
    // The label comes first, or the Subscription's settings would leave the Deployments with it.
    if !csv.is_adopted() {
        context
            .client
            .patch(&kind::CSV, &csv.metadata.key(), &json!({"metadata": {"labels": {ADOPTED: "true"}}}))
            .await?;
    }
    for subscription in
        context.subscriptions.within(&it.spec.namespace).iter().filter(|other| other.spec.name == it.package())
    {
        context.client.delete(&kind::SUBSCRIPTION, &subscription.metadata).await?;
    }
    Ok(())
}

/// By now the CSV owns only what the extension has made anew under other names.
pub(crate) async fn finish(context: &Context, it: &ClusterExtension, state: &State) -> Result<()> {
    if let Some(csv) = context
        .csvs
        .find(&it.spec.namespace, &state.adopting)
        .filter(|csv| csv.is_adopted() && !csv.metadata.is_deleting())
    {
        context.client.delete(&kind::CSV, &csv.metadata).await?;
    }
    Ok(())
}
