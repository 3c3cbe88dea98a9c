//! Judges upgrades that are on trial, and plans the way back from a rejected version.
//!
//! A rollback is a plan like any other, of the recorded bundle without its CRDs. The verdict is stored in the status
//! before that plan is made, so a crash at any point loses neither.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use olm_api::{Condition, Conditions, Csv, Subscription, csv, field, installplan, json, kind, labels};
use olm_catalog::bundle::is_crd;
use olm_render::steps;
use olm_runtime::GoDuration;

use super::{Context, Namespace, plan::Draft};
use crate::content::{Pointer, subscription_owner};

pub(super) const REFUSED: &str = "RollbackRefused";
pub(super) const ROLLED_BACK: &str = "RolledBack";

enum Verdict {
    Stable,
    Undecided(Duration),
    Failed(String),
}

/// Since when all of an operator's Deployments have been rolled out and available.
fn available_since(context: &Context, csv: &Csv) -> Option<Timestamp> {
    let mut since = csv.metadata.created_at()?;
    for wanted in &csv.spec.install.spec.deployments {
        let live =
            context.deployments.find(&csv.metadata.namespace, &wanted.name).filter(|it| it.waiting_for().is_none())?;
        let conditions = &live.status.conditions;
        let times = [
            conditions.find("Available").and_then(Condition::transitioned_at),
            conditions.find("Progressing").and_then(Condition::updated_at),
        ];
        since = times.into_iter().flatten().fold(since, Ord::max);
    }
    (csv.status.phase == Some(csv::Phase::Succeeded)).then_some(since)
}

fn judge(context: &Context, it: &Subscription, csv: &Csv) -> Verdict {
    let stated = it.spec.rollback.clone().unwrap_or_default();
    let [period, deadline] = [(stated.stability_period, 60), (stated.deadline, 300)]
        .map(|(text, usual)| text.unwrap_or_default().parse().unwrap_or(GoDuration::secs(usual)));
    let left = |start: Timestamp, length: GoDuration| {
        length.0.checked_sub(Timestamp::now().duration_since(start).try_into().unwrap_or_default())
    };
    let until_stable = match available_since(context, csv).map(|since| left(since, period)) {
        Some(None) => return Verdict::Stable,
        other => other.flatten(),
    };
    // The old version may hold its upgrade for as long as it likes.
    let history = &csv.status.conditions;
    let released = match history.iter().rposition(|it| it.reason == Some(csv::Reason::OperatorConditionNotUpgradeable))
    {
        Some(index) => history.get(index + 1).map_or(Some(Timestamp::now()), |it| it.last_update_time),
        None => csv.metadata.created_at(),
    };
    match left(released.unwrap_or(Timestamp::MIN).max(context.own.started), deadline) {
        Some(rest) => Verdict::Undecided(until_stable.unwrap_or(rest).min(rest)),
        None => Verdict::Failed(format!(
            "{} did not stay available for {period} within {deadline}: {}",
            csv.metadata.name, csv.status.message
        )),
    }
}

/// Whether a Subscription's installed version is rejected, and has a way back.
pub(super) fn is_leaving(subscription: &Subscription) -> bool {
    let status = &subscription.status;
    subscription.rejected_csvs().any(|name| *name == field::text(&status.installed_csv))
        && !status.conditions.is_true(REFUSED)
}

/// Whether a Subscription must not be upgraded yet: it is on trial, on its way back, or could not come back.
pub(super) fn holds(context: &Context, namespace: &Namespace, it: &Subscription) -> bool {
    let installed = field::text(&it.status.installed_csv);
    let unrecorded =
        it.spec.rolls_back() && !context.own.revisions.has(&subscription_owner(&it.metadata.key()), installed);
    namespace.csv(installed).is_some()
        && (field::text(&it.status.trial_csv) == installed || unrecorded || is_leaving(it))
}

/// Plans the way back from `failed`, or says why there is none.
async fn go_back(
    context: &Context,
    namespace: &Namespace,
    it: &Subscription,
    failed: &Csv,
) -> Result<Option<(&'static str, String)>> {
    let (target, name) = (field::text(&failed.spec.replaces), &failed.metadata.name);
    let recorded = context.own.revisions.content(&subscription_owner(&it.metadata.key()), target).await?;
    let Some(content) = recorded.filter(|_| it.rejected_csvs().all(|rejected| rejected != target)) else {
        return Ok(Some(
            match it.status.previous_csv.is_none() || it.rejected_csvs().any(|rejected| rejected == target) {
                true => ("NoPreviousVersion", format!("{name} was not upgraded from a version that may run")),
                false => {
                    ("NoRecord", format!("{target} has not been found in a revision record, a plan or the catalog"))
                }
            },
        ));
    };
    let crds = &content.csv.spec.customresourcedefinitions;
    if let Some(lost) = crds
        .owned
        .iter()
        .chain(&crds.required)
        .find(|api| !context.crds.find("", &api.name).is_some_and(|crd| crd.serves(&api.version)))
    {
        let message = format!(
            "{target} needs version {} of CRD {}, which is no longer served, and CRDs are never downgraded",
            lost.version, lost.name
        );
        return Ok(Some(("CRDVersionNotServed", message)));
    }
    let pointer = json::of(&Pointer::revision(it)).to_string();
    let objects = steps::objects(&content, &namespace.name);
    let plan = objects
        .iter()
        .filter(|object| !is_crd(object))
        .map(|object| steps::step(target, &it.spec.catalog(), object, pointer.clone()))
        .collect();
    let moved = [(it.metadata.uid.clone(), target.to_owned())].into();
    let draft = Draft {
        moved,
        bundles: vec![(target, &it.spec.name)],
        owners: vec![it],
        rolls_back: Some(name),
        passes_over: Vec::new(),
    };
    draft.write(context, namespace, |_| Ok(installplan::Status { plan, ..Default::default() })).await?;
    context.recorder.warning(
        &kind::SUBSCRIPTION,
        &it.metadata,
        "RollingBack",
        &format!("going back from {name} to {target}"),
    );
    Ok(None)
}

/// Returns when the next verdict is due.
pub(super) async fn advance(context: &Context, namespace: &mut Namespace) -> Result<Option<Duration>> {
    let (mut wake, mut planned) = (None::<Duration>, false);
    for index in 0..namespace.subscriptions.len() {
        let mut it = namespace.subscriptions[index].clone();
        if it.metadata.annotation(labels::RETRY) != field::text(&it.status.observed_retry) {
            (it.status.observed_retry, it.status.rejected_csvs) =
                (field::optional(it.metadata.annotation(labels::RETRY)), Vec::new());
        }
        if !it.spec.rolls_back() || it.status.trial_csv != it.status.current_csv {
            it.status.trial_csv = None;
        }
        let (installed, mut refusal) =
            (namespace.csv(field::text(&it.status.installed_csv)).filter(|csv| !csv.metadata.is_deleting()), None);
        match installed {
            Some(csv)
                if it.rejected_csvs().any(|name| *name == csv.metadata.name)
                    && namespace
                        .plan_of(&it)
                        .is_none_or(|plan| plan.rolled_back_csv().unwrap_or_default() != csv.metadata.name)
                    && context.successors(csv).is_empty() =>
            {
                refusal = go_back(context, namespace, &it, csv).await?;
                planned |= refusal.is_none();
            }
            Some(csv) if field::text(&it.status.trial_csv) == csv.metadata.name => match judge(context, &it, csv) {
                Verdict::Stable => (it.status.trial_csv, it.status.rejected_csvs) = Default::default(),
                Verdict::Undecided(delay) => wake = wake.into_iter().chain([delay]).min(),
                Verdict::Failed(why) => {
                    it.status.rejected_csvs.extend(it.status.trial_csv.take());
                    it.status.conditions.set(Condition::new(ROLLED_BACK, true, "NotStable", why));
                }
            },
            _ => {}
        }
        it.status
            .conditions
            .set_or_unset(REFUSED, refusal.map(|(reason, message)| Condition::new(REFUSED, true, reason, message)));
        if it.status.rejected_csvs.is_empty() {
            it.status.conditions.set_or_unset(ROLLED_BACK, None);
        }
        namespace.subscriptions[index] = it;
    }
    if planned {
        namespace.refresh(context);
    }
    Ok(wake)
}
