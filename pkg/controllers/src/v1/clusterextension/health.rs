//! How an extension's operator is doing: why its pods do not run, and whether an upgrade has passed its trial.

use std::sync::Arc;

use jiff::Timestamp;
use olm_api::{ClusterExtension, Condition, Conditions, builtin::Deployment, extension::ConditionType, kind};
use olm_policy::{
    extension::{
        attempt::{Attempt, Probes, Trouble},
        state::State,
    },
    trial::{self, Verdict},
};
use olm_render::deployment::waiting_for;

use super::Context;
use crate::{diagnosis, trial::Limits};

fn deployments(context: &Context, state: &State) -> Vec<Arc<Deployment>> {
    let items = state.inventory.iter().filter(|item| item.kind == kind::DEPLOYMENT.kind);

    items.filter_map(|item| context.deployments.get(&item.key())).collect()
}

/// Asks about the first Deployment that is not ready, and queues the extension to ask again.
pub(super) async fn find_trouble(context: &Context, extension: &ClusterExtension, state: &State) -> Option<Trouble> {
    if let Some(cause) = state.hook_failure().and_then(|failure| failure.cause.clone()) {
        return Some(Trouble::Pods(cause));
    }

    let key = extension.metadata.key();
    let deployments = deployments(context, state);
    let Some(unready) = deployments.iter().find(|deployment| waiting_for(deployment).is_some()) else {
        context.diagnoses.forget(&key);
        return None;
    };

    let now = Timestamp::now();
    let unready_for = now.duration_since(unready_since(extension, state).unwrap_or(now)).unsigned_abs();
    context.queue.add_after(key.clone(), diagnosis::pause(unready_for));

    // What was wrong with the pods of an earlier rollout says nothing of these.
    if unready_for < diagnosis::GRACE {
        context.diagnoses.forget(&key);
        return None;
    }

    let cause = match diagnosis::refusal_of_pods(unready) {
        Some(refusal) => Some(refusal),
        None => context.diagnoses.ask(&context.client, key, unready).await,
    };
    match cause {
        Some(cause) => Some(Trouble::Pods(cause)),
        None if unready.is_past_deadline() => Some(Trouble::Overdue),
        None => None,
    }
}

fn unready_since(extension: &ClusterExtension, state: &State) -> Option<Timestamp> {
    let availability = extension.status.conditions.find(ConditionType::Available);
    let became_unavailable = availability.filter(|condition| condition.is_false()).and_then(Condition::transitioned_at);

    state.started.or(became_unavailable)
}

/// Ends the trial if it can, and otherwise queues the extension for when the next verdict is due.
pub(super) fn judge_trial(context: &Context, extension: &ClusterExtension, state: &mut State, attempt: &Attempt) {
    let Some(on_trial) = state.trial.clone() else {
        return;
    };

    if let Some(failure) = state.hook_failure() {
        return state.fail_trial(format!("{}: {}", on_trial.bundle, failure.message));
    }

    let mut available_since = None;
    if state.target.is_none() && attempt.probes == Some(Probes::Passed) {
        let rolled_out = state.rollouts.first().and_then(|latest| latest.finished_at).unwrap_or(on_trial.started);
        available_since = trial::available_since(rolled_out, &deployments(context, state));
    }

    // Nothing was being installed while the daemon was away, so that time does not count against the version.
    let started = on_trial.started.max(context.started);
    let limits = Limits::of(extension.spec.rollback.as_ref());

    match limits.verdict(started, available_since) {
        Verdict::Undecided(delay) => context.queue.add_after(extension.metadata.key(), delay),
        Verdict::Stable => state.pass_trial(),
        Verdict::Failed => {
            let failure = limits.failure(&on_trial.bundle);

            state.fail_trial(match attempt.what_is_wrong() {
                Some(cause) => format!("{failure}: {cause:.2000}"),
                None => failure,
            });
        }
    }
}
