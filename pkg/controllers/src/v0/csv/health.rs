//! Whether an installed operator is as its CSV says, and runs.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use olm_api::{
    Conditions, Csv, Json, Key, OperatorGroup,
    builtin::{Deployment, Pod},
    csv::Phase,
    json, kind, labels,
};
use serde_json::json;

use super::{Context, install, phases::Progress, requirements};
use crate::cluster::index::owned_by;

/// Most pods start within this, and are never asked about.
const GRACE: Duration = Duration::from_secs(5);

pub(super) enum Health {
    Healthy,
    CertificateDue,
    Missing(String),
    Changed(String),
    Waiting(String, Option<String>),
    PastDeadline(String),
}

/// Why a Deployment's pods do not run. Watching every pod of the cluster would cost far more than asking about these,
/// less and less often.
async fn diagnose(context: &Context, csv: &Csv, deployment: &Deployment, progress: &mut Progress) -> Option<String> {
    if let Some(refusal) = deployment.status.conditions.find("ReplicaFailure").filter(|it| it.is_true()) {
        return Some(refusal.message.clone());
    }
    let (key, pause) = (csv.metadata.key(), (progress.time_in_phase() / 2).clamp(GRACE, Duration::from_secs(60)));
    progress.again_within(pause);
    let known = context.own.diagnoses.lock().get(&key).cloned();
    if progress.status.phase == Some(Phase::Installing) && progress.time_in_phase() < GRACE {
        return known?.1;
    }
    if let Some((_, cause)) = known.filter(|(asked, _)| asked.elapsed() < GRACE) {
        return cause;
    }
    let selector: Vec<_> = deployment.match_labels().iter().map(|(key, value)| format!("{key}={value}")).collect();
    let pods = context
        .client
        .list(&kind::POD, &key.namespace, &selector.join(","))
        .await
        .ok()
        .filter(|_| !selector.is_empty());
    let cause = pods.iter().flatten().find_map(|pod| json::decode::<Pod>(pod).ok()?.startup_problem());
    context.own.diagnoses.lock().insert(key, (Instant::now(), cause.clone()));
    cause
}

/// Also mends the objects around the Deployments, which takes no restart.
pub(super) async fn check(
    context: &Context,
    csv: &Csv,
    group: &OperatorGroup,
    progress: &mut Progress,
) -> Result<Health> {
    let Some((certificates, due)) = install::usable(context, csv, &progress.status) else {
        return Ok(Health::CertificateDue);
    };
    let asked = progress.status.certs_rotate_at;
    due.into_iter()
        .chain(asked)
        .for_each(|due| progress.again_within(Timestamp::now().duration_until(due).unsigned_abs()));
    let (wanted, mut running) = (install::deployments(context, csv, &certificates), Vec::new());
    for it in &wanted {
        let (key, fingerprint) = (Key::of(it), it["metadata"]["annotations"][labels::FINGERPRINT].text(""));
        let Some(live) = context.deployments.get(&key) else {
            return Ok(Health::Missing(format!("installing: missing deployment with name={}", key.name)));
        };
        let known = live.metadata.annotation(labels::FINGERPRINT);
        let is_own = labels::owner(&live.metadata, &kind::CSV) == Some(csv.metadata.key());
        if known.is_empty() && is_own {
            // Upstream made it. Its pods stay as they are until an input changes.
            context
                .client
                .patch(
                    &kind::DEPLOYMENT,
                    &key,
                    &json!({"metadata": {"annotations": {labels::FINGERPRINT: fingerprint}}}),
                )
                .await?;
        } else if known != fingerprint || !is_own {
            return Ok(Health::Changed(format!("installing: deployment {} changed", key.name)));
        }
        running.push(live);
    }
    let mut owned = context.deployments.indexed(&owned_by(&kind::CSV, &csv.metadata.key()));
    owned.retain(|it| it.metadata.is_owned_by(&csv.metadata));
    if owned
        .iter()
        .any(|it| !it.metadata.is_deleting() && running.iter().all(|wanted| wanted.metadata.uid != it.metadata.uid))
    {
        return Ok(Health::Changed("installing: a deployment was removed".into()));
    }

    let installer = super::installer(context, csv, group);
    install::support(context, &installer, csv, &certificates, None).await?;
    install::register(context, &installer, csv, group, &certificates).await?;
    install::repair_deployments(context, &installer, csv, wanted).await?;

    if let Some((live, why)) = running.iter().find_map(|it| Some((it, it.waiting_for()?))) {
        let cause = diagnose(context, csv, live, progress).await;
        let message = format!("installing: waiting for deployment {} to become ready: {why}", live.metadata.name);
        let message = olm_policy::csv::with_cause(&message, cause.as_deref());
        return Ok(if live.is_past_deadline() {
            Health::PastDeadline(message)
        } else {
            Health::Waiting(message, cause)
        });
    }
    for api in &csv.spec.apiservicedefinitions.owned {
        if !requirements::is_available(context, api, progress).await {
            return Ok(Health::Waiting("apiServices not installed".into(), None));
        }
    }
    Ok(Health::Healthy)
}
