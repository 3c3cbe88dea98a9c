//! A CSV's phases. One reconcile goes through as many as it can, and writes the status once.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use olm_api::{
    Csv, OperatorGroup,
    csv::{Phase, Reason, Status, Transition},
    time::now,
};
use olm_render::serving;
use olm_runtime::{ApiError, Requeue};

use super::{
    Context,
    health::{self, Health},
    install, requirements,
};

const INSTALL_TIMEOUT: Duration = Duration::from_secs(300);
const HISTORY: usize = 20;
const NOT_MET: Reason = Reason::RequirementsNotMet;
const CHECK_FAILED: Reason = Reason::InstallCheckFailed;
const UNHEALTHY: Reason = Reason::ComponentUnhealthy;
const NO_RETRY: Reason = Reason::InstallComponentFailedNoRetry;

pub(super) struct Progress {
    pub status: Status,
    pub entered: Vec<Transition>,
    pub next: Requeue,
}

impl Progress {
    pub fn new(status: &Status) -> Self {
        Self { status: status.clone(), entered: Vec::new(), next: Requeue::OnChange }
    }

    pub fn is_retiring(&self) -> bool {
        matches!(self.status.phase, Some(Phase::Replacing) | Some(Phase::Deleting))
    }

    pub fn enter(&mut self, phase: Phase, reason: Reason, message: impl Into<String>) {
        let (phase, reason) = (Some(phase), Some(reason));
        let (status, message, time) = (&mut self.status, format!("{:.4000}", message.into()), Some(now()));
        let moved = status.phase != phase || status.reason != reason;
        if !moved && status.message == message {
            return;
        }
        if status.phase != phase {
            status.last_transition_time = time;
        }
        (status.phase, status.reason, status.message, status.last_update_time) =
            (phase.clone(), reason.clone(), message.clone(), time);
        let last_transition_time = status.last_transition_time;
        let change = Transition { phase, reason, message, last_update_time: time, last_transition_time };
        status.conditions.extend(moved.then(|| change.clone()));
        status.conditions.drain(..status.conditions.len().saturating_sub(HISTORY));
        self.entered.push(change);
    }

    pub fn time_in_phase(&self) -> Duration {
        let since = self.status.last_transition_time.unwrap_or_else(Timestamp::now);
        Timestamp::now().duration_since(since).try_into().unwrap_or_default()
    }

    pub fn again_within(&mut self, delay: Duration) {
        self.next = match self.next {
            Requeue::OnChange => Requeue::After(delay),
            Requeue::After(sooner) => Requeue::After(sooner.min(delay)),
            Requeue::WithBackoff => Requeue::WithBackoff,
        };
    }

    fn succeed(&mut self) {
        self.enter(Phase::Succeeded, Reason::InstallSucceeded, "install strategy completed with no errors");
    }

    fn give_way(&mut self, successor: &Csv) {
        self.enter(
            Phase::Replacing,
            Reason::BeingReplaced,
            format!("being replaced by csv: {}", successor.metadata.name),
        );
    }
}

/// A chain is removed from its oldest end, once a later version has succeeded.
pub(super) fn retire(context: &Context, csv: &Csv, progress: &mut Progress) {
    let successors = context.successors(csv);
    // Until the earlier version owns its objects again, they would be collected with this one.
    let restoring = || {
        context.plans.within(&csv.metadata.namespace).iter().any(|it| {
            it.rolled_back_csv() == Some(&csv.metadata.name)
                && it.status.phase == Some(olm_api::installplan::Phase::Installing)
        })
    };
    if progress.status.phase == Some(Phase::Replacing) && successors.is_empty() {
        progress.enter(Phase::Pending, Reason::NeedsReinstall, "the csv that was to replace this one is gone");
    } else if !restoring()
        && context.predecessor(csv).is_none()
        && successors.iter().any(|it| it.status.phase == Some(Phase::Succeeded))
    {
        progress.enter(
            Phase::Deleting,
            Reason::Replaced,
            "has been replaced by a newer ClusterServiceVersion that has successfully installed.",
        );
    }
}

fn pending(context: &Context, csv: &Csv, met: bool, progress: &mut Progress) {
    let predecessor = context.predecessor(csv);
    let held = predecessor
        .as_ref()
        .filter(|old| !old.is_rolled_back())
        .and_then(|old| context.conditions.get(&old.metadata.key())?.upgrade_blocker());
    if let Some(why) = held {
        progress.enter(Phase::Pending, Reason::OperatorConditionNotUpgradeable, why);
    } else if let Some(fault) = csv.spec.strategy_error() {
        progress.enter(Phase::Failed, Reason::InvalidInstallStrategy, format!("install strategy invalid: {fault}"));
    } else if !met {
        progress.enter(Phase::Pending, NOT_MET, "one or more requirements couldn't be found");
    } else if let Some(fault) = serving::webhook_fault(&csv.spec) {
        progress.enter(Phase::Failed, Reason::InvalidWebhookDescription, fault);
    } else if let Some(conflict) = requirements::owner_conflict(context, csv) {
        progress.enter(Phase::Failed, Reason::OwnerConflict, conflict);
    } else if predecessor.is_none_or(|old| matches!(old.status.phase, Some(Phase::Replacing) | Some(Phase::Deleting))) {
        progress.enter(Phase::InstallReady, Reason::AllRequirementsMet, "all requirements found, attempting install");
    }
}

/// Shows an error of the installation, unless it only means that the cache was behind or the API server is in trouble.
/// A webhook that does not answer gives a 500 too, and somebody has to be told of that.
fn refused(error: anyhow::Error, progress: &mut Progress) -> Result<()> {
    let api = error.downcast_ref::<ApiError>();
    if api.is_some_and(|it| it.is_transient() && !it.is_webhook_unreachable()) {
        return Err(error);
    }
    let reason = if api.is_some_and(ApiError::is_forbidden) { NO_RETRY } else { Reason::InstallComponentFailed };
    progress.enter(Phase::Failed, reason, format!("install strategy failed: {error:#}"));
    progress.next = Requeue::WithBackoff;
    Ok(())
}

/// The phases in which the operator's objects exist.
async fn watch_over(context: &Context, csv: &Csv, group: &OperatorGroup, progress: &mut Progress) -> Result<()> {
    let (phase, timed_out) = (progress.status.phase.clone(), progress.status.reason == Some(CHECK_FAILED));
    let health = match health::check(context, csv, group, progress).await {
        Ok(health) => health,
        Err(error) => return refused(error, progress),
    };
    match (&phase, health) {
        (_, Health::Healthy) => progress.succeed(),
        (_, Health::CertificateDue) => {
            progress.enter(Phase::Pending, Reason::NeedsCertRotation, "CA or Certificate missing or about to expire")
        }
        (Some(Phase::Installing), Health::Changed(why) | Health::Missing(why)) => {
            progress.enter(Phase::InstallReady, Reason::InstallWaiting, why)
        }
        (Some(Phase::Succeeded), Health::Changed(why)) => progress.enter(Phase::InstallReady, UNHEALTHY, why),
        (Some(Phase::Succeeded), Health::Missing(why) | Health::Waiting(why, _) | Health::PastDeadline(why)) => {
            progress.enter(Phase::Failed, UNHEALTHY, why)
        }
        (_, Health::PastDeadline(why)) => progress.enter(Phase::Failed, CHECK_FAILED, format!("install failed: {why}")),
        (_, Health::Waiting(_, cause))
            if timed_out || (phase == Some(Phase::Installing) && progress.time_in_phase() >= INSTALL_TIMEOUT) =>
        {
            progress.enter(
                Phase::Failed,
                CHECK_FAILED,
                olm_policy::csv::with_cause("install timeout", cause.as_deref()),
            );
        }
        (Some(Phase::Installing), Health::Waiting(why, _)) => {
            progress.enter(Phase::Installing, Reason::InstallWaiting, why);
            progress.again_within(INSTALL_TIMEOUT.saturating_sub(progress.time_in_phase()));
        }
        (_, Health::Changed(why) | Health::Missing(why) | Health::Waiting(why, _)) => {
            progress.enter(Phase::Pending, Reason::NeedsReinstall, why)
        }
    }
    Ok(())
}

async fn step(context: &Context, csv: &Csv, group: &OperatorGroup, met: bool, progress: &mut Progress) -> Result<()> {
    let successors = context.successors(csv);
    // As after a restore, which creates a chain in any order.
    let overtaken = successors.iter().any(|it| {
        matches!(it.status.phase, Some(Phase::InstallReady) | Some(Phase::Installing) | Some(Phase::Succeeded))
    });
    let successor = successors.into_iter().next();
    match (progress.status.phase.clone(), progress.status.reason.clone(), successor) {
        (Some(Phase::Replacing) | Some(Phase::Deleting), ..) => retire(context, csv, progress),
        (_, _, Some(successor))
            if overtaken
                || csv.is_rolled_back()
                || context.subscription_of(csv).is_some_and(|it| it.spec.has_failure_policy()) =>
        {
            progress.give_way(&successor)
        }
        (Some(Phase::Pending), ..) => pending(context, csv, met, progress),
        (Some(Phase::InstallReady), ..) => match install::run(context, csv, group, progress.status.clone()).await {
            Ok(status) => {
                progress.status = status;
                progress.enter(
                    Phase::Installing,
                    Reason::InstallSucceeded,
                    "waiting for install components to report healthy",
                )
            }
            Err(error) => refused(error, progress)?,
        },
        (ref phase, _, Some(successor))
            if *phase == Some(Phase::Succeeded) || (*phase == Some(Phase::Failed) && group.fails_forward()) =>
        {
            progress.give_way(&successor)
        }
        (Some(Phase::Succeeded), ..) if !met => progress.enter(Phase::Failed, NOT_MET, "requirements no longer met"),
        (Some(Phase::Failed), Some(NOT_MET | UNHEALTHY | CHECK_FAILED), _) if !met => {
            progress.enter(Phase::Pending, NOT_MET, "requirements not met")
        }
        (Some(Phase::Installing) | Some(Phase::Succeeded), ..)
        | (Some(Phase::Failed), Some(NOT_MET | UNHEALTHY | CHECK_FAILED), _) => {
            watch_over(context, csv, group, progress).await?
        }
        (Some(Phase::Failed), Some(NO_RETRY), _) => {
            progress.enter(Phase::Pending, Reason::DetectedClusterChange, "Cluster resources changed state")
        }
        _ => progress.enter(Phase::Pending, Reason::RequirementsUnknown, "requirements not yet checked"),
    }
    Ok(())
}

pub(super) async fn advance(
    context: &Context,
    csv: &Csv,
    group: &OperatorGroup,
    progress: &mut Progress,
) -> Result<()> {
    let met = progress.is_retiring() || requirements::check(context, csv, progress).await;
    for _ in 0..8 {
        let before = progress.entered.len();
        step(context, csv, group, met, progress).await?;
        // These two are written before anything follows them, so that clients see them.
        if progress.entered.len() == before
            || matches!(progress.status.phase, Some(Phase::Succeeded) | Some(Phase::Failed))
        {
            break;
        }
    }
    // A retry that fails as before is no news, and must not flap.
    let (old, new) = (&csv.status, &mut progress.status);
    if old.phase == Some(Phase::Failed) && (&new.phase, &new.reason) == (&old.phase, &old.reason) {
        (new.conditions, new.last_transition_time) = (old.conditions.clone(), old.last_transition_time);
        progress.entered.clear();
        if new.message == old.message {
            new.last_update_time = old.last_update_time;
        }
    }
    Ok(())
}
