//! Judges upgrades that are on trial, and plans the way back from a rejected version.
//!
//! Under `onFailure: Rollback`, a new version is on *trial*: it must stay available for a stability period before a
//! deadline. A version is *rejected* if it fails its trial, or if an admin rejects it in the Subscription's spec.
//!
//! A rollback is an InstallPlan like any other. It installs the previous bundle, without its CRDs, from the record that
//! the `revision` controller keeps in the cluster. One reconcile stores a failed trial in the Subscription's status,
//! and a later one makes the plan, so a crash between the two does not lose the rejection.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use olm_api::{
    Condition, Conditions, Csv, Subscription, field, installplan, json, kind,
    subscription::{ConditionType, Reason},
};
use olm_catalog::{Content, bundle::is_crd};
use olm_policy::{
    plans::Namespace,
    subscriptions::{
        rollback::{self, Refusal, Search, Task},
        trial,
    },
    trial::Verdict,
};
use olm_render::steps;

use super::{
    Context,
    draft::{Draft, PlannedCsv},
    pin,
};
use crate::{
    content::{Pointer, subscription_owner},
    trial::Limits,
};

/// Judges the trial, or plans the rollback, of each Subscription that needs it. Returns how long it is until the next
/// verdict is due, on a trial or on a search for the bundle to go back to.
///
/// Plans are written here. The Subscriptions' statuses change only in `namespace`, and the caller writes them.
pub(super) async fn advance(context: &Context, namespace: &mut Namespace) -> Result<Option<Duration>> {
    let mut verdicts_due = Vec::new();
    let mut has_planned = false;

    for index in 0..namespace.subscriptions.len() {
        let mut subscription = namespace.subscriptions[index].clone();

        // A new value of the retry annotation clears the failed trials, and a trial that no longer applies is dropped.
        rollback::forget_what_is_stale(&mut subscription);

        let mut refusal = None;
        match rollback::task(namespace, &subscription) {
            Some(Task::PlanRollback(rejected)) => match find_way_back(context, &subscription, rejected).await? {
                Ok(content) => {
                    plan_rollback(context, namespace, &subscription, rejected, &content).await?;
                    has_planned = true;
                }
                Err(refused) => match search(context, namespace, &subscription, &refused) {
                    Some(search) => {
                        refusal = Some(search.condition);
                        verdicts_due.push(search.time_left);
                    }
                    None => refusal = Some(refused.condition()),
                },
            },
            Some(Task::JudgeTrial(csv)) => verdicts_due.extend(judge_trial(context, &mut subscription, csv)),
            None => {}
        }

        let status = &mut subscription.status;
        status.conditions.set_or_unset(ConditionType::RollbackRefused, refusal);
        if status.rejected_csvs.is_empty() {
            status.conditions.unset(ConditionType::RolledBack);
        }
        namespace.subscriptions[index] = subscription;
    }

    // The rest of the reconcile must see the new plans.
    if has_planned {
        context.reload_plans(namespace);
    }
    Ok(verdicts_due.into_iter().min())
}

/// Ends the trial of a CSV if it can, and otherwise returns how long to wait before judging it again.
fn judge_trial(context: &Context, subscription: &mut Subscription, csv: &Csv) -> Option<Duration> {
    let limits = Limits::of(subscription.spec.rollback.as_ref());
    let started = trial::started(csv, context.started, Timestamp::now());
    let available_since = trial::available_since(csv, |name| context.deployments.find(&csv.metadata.namespace, name));

    let status = &mut subscription.status;
    match limits.verdict(started, available_since) {
        Verdict::Undecided(delay) => return Some(delay),
        // The operator is now past the versions that failed earlier, so they need not be remembered.
        Verdict::Stable => status.rejected_csvs.clear(),
        Verdict::Failed => {
            let name = &csv.metadata.name;
            let message = format!("{}: {}", limits.failure(name), csv.status.message);

            status.rejected_csvs.push(name.clone());
            status.conditions.set(Condition::new(ConditionType::RolledBack, true, Reason::NotStable, message));
        }
    }

    status.trial_csv = None;
    None
}

/// The bundle to go back to, or why there is none. The outer error is a failure to read its record.
async fn find_way_back(
    context: &Context,
    subscription: &Subscription,
    rejected: &Csv,
) -> Result<Result<Content, Refusal>> {
    let owner = subscription_owner(&subscription.metadata.key());
    let recorded = context.revisions.content(&owner, field::text(&rejected.spec.replaces)).await?;

    Ok(rollback::way_back(subscription, rejected, recorded, |name| context.crds.find("", name)))
}

/// The revision controller's search for a missing record, while there is a place where it could still find the bundle.
fn search(context: &Context, namespace: &Namespace, subscription: &Subscription, refusal: &Refusal) -> Option<Search> {
    let Refusal::NoRecord { target } = refusal else {
        return None;
    };

    let is_planned = namespace.plans.iter().any(|plan| plan.spec.cluster_service_version_names.contains(target));
    if is_planned || namespace.csv(target).is_some() || pin::may_offer(&context.catalogs, subscription, target) {
        rollback::search(subscription, target, Timestamp::now())
    } else {
        None
    }
}

async fn plan_rollback(
    context: &Context,
    namespace: &Namespace,
    subscription: &Subscription,
    rejected: &Csv,
    content: &Content,
) -> Result<()> {
    let rejected_name = &rejected.metadata.name;
    let target = field::text(&rejected.spec.replaces);
    let catalog = subscription.spec.catalog();

    // The steps point to the record, since the catalog may no longer have the previous version.
    let pointer = json::of(&Pointer::revision(subscription)).to_string();

    // CRDs are never downgraded, since custom resources may already be stored in a newer version or with newer fields.
    let mut status = installplan::Status::default();
    for object in steps::objects(content, &namespace.name).iter().filter(|object| !is_crd(object)) {
        status.plan.push(steps::step(target, &catalog, object, pointer.clone()));
    }

    let draft = Draft {
        csvs: vec![PlannedCsv { name: target, package: &subscription.spec.name }],
        csvs_by_subscription: [(subscription.metadata.uid.clone(), target.to_owned())].into(),
        owners: vec![subscription],
        rolled_back_csv: Some(rejected_name),
        passed_over_csvs: Vec::new(),
        csvs_with_new_rights: Vec::new(),
    };
    draft.write(context, namespace, |_| Ok(status)).await?;

    let message = format!("going back from {rejected_name} to {target}");
    context.recorder.warning(&kind::SUBSCRIPTION, &subscription.metadata, "RollingBack", &message);
    Ok(())
}
