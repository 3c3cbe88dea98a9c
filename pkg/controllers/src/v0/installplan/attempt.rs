//! One attempt at a plan, from finding its OperatorGroup to the status that it is to get.

use std::sync::Arc;

use jiff::Timestamp;
use olm_api::{
    InstallPlan, Key, OperatorGroup,
    installplan::{Phase, Reason, Status, StepStatus},
    kind,
};
use olm_policy::{
    Obstacle,
    plans::{
        self,
        attempt::{Attempt, ErrorClass, History, StepError, Verdict, conclude},
    },
};
use olm_runtime::{ApiError, Failure, Requeue};
use serde_json::Value;

use super::{
    Context,
    holds::first_hold,
    manifest,
    preflight::{self, Depth, Finding},
    report::Report,
    run::Run,
};
use crate::{
    cluster::NoUsableGroup,
    content::{Fetching, Unavailable},
    holds,
};

const BUNDLE_UNAVAILABLE: olm_runtime::Reason = olm_runtime::Reason::new("BundleUnavailable");
const PREFLIGHT_INTERRUPTED: olm_runtime::Reason = olm_runtime::Reason::new("PreflightInterrupted");

pub(super) struct Outcome {
    pub status: Status,
    pub requeue: Requeue,
    pub history: History,
}

/// Why the steps did not all run.
enum Stop {
    /// The plan may not run now. Its status says all that there is to say, and the retry timeout does not apply.
    Blocked(Failure),
    /// Something went wrong, and the plan is due a verdict.
    Error(anyhow::Error),
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

pub(super) async fn attempt(context: &Context, plan: &InstallPlan, history: History) -> Outcome {
    let mut report = Report::new(context, plan);

    let error = match run_steps(context, plan, &mut report).await {
        Ok(()) => None,
        Err(Stop::Error(error)) => Some(classify(&error)),
        Err(Stop::Blocked(failure)) => {
            let history = History { failing_since: None, ..history };
            return Outcome { status: report.status, requeue: failure.requeue(), history };
        }
    };
    report.end_hold();

    let attempt = Attempt { stored: &plan.status, attempted: &report.status, error, history };
    let conclusion = conclude(&attempt, context.retry_timeout, Timestamp::now());

    // The backoff must not make the plan miss the moment at which it is due to fail.
    if let Verdict::Retry { time_left: Some(time_left), .. } = conclusion.verdict {
        context.queue.add_after(plan.metadata.key(), time_left);
    }

    let history = conclusion.history;
    let requeue = report.conclusion(conclusion);
    Outcome { status: report.status, requeue, history }
}

fn classify(error: &anyhow::Error) -> StepError {
    let class = match ApiError::of(error) {
        Some(refusal) if refusal.is_forbidden() => ErrorClass::Forbidden,
        Some(refusal) if refusal.is_unanswered() => ErrorClass::Unanswered,
        Some(refusal) if refusal.is_transient() => ErrorClass::Transient,
        _ if error.downcast_ref().is_some_and(Obstacle::holds_a_plan) => ErrorClass::Obstructed,
        _ => ErrorClass::Lasting,
    };

    let message = format!("{error:#}");
    StepError { class, message: format!("{message:.4000}") }
}

async fn run_steps(context: &Context, plan: &InstallPlan, report: &mut Report<'_>) -> Result<(), Stop> {
    let group = match check_group(context, &plan.metadata.namespace, &mut report.status) {
        Ok(group) => group,
        Err(problem) => return Err(Stop::Blocked(report.check_failed(&problem))),
    };
    report.check_passed();

    let manifests = match manifest::load(context, plan, &mut report.status).await {
        Ok(manifests) => manifests,
        Err(Unavailable::Broken(error)) => return Err(Stop::Error(error)),
        Err(Unavailable::Later(Fetching::Refused(cause))) => return Err(Stop::Blocked(report.refuse(&cause))),
        Err(Unavailable::Later(fetching)) => {
            let failure = bundle_unavailable(&fetching);
            report.status.message.clone_from(&failure.message);
            return Err(Stop::Blocked(failure));
        }
    };
    let run = Run::new(context, plan, &group, &report.status.plan, &manifests);

    if let Some(hold) = first_hold(&run, &report.status.plan, &manifests) {
        holds::wake_after(&context.queue, plan.metadata.key(), &hold);
        return Err(Stop::Blocked(report.upgrade_held(&hold.held)));
    }

    // A complete plan has only the objects of optional APIs left, and each of those is checked as it is written.
    if plan.status.phase != Some(Phase::Complete) {
        check_steps(&run, report, &manifests).await?;
    }

    run.write_all(&mut report.status.plan, &manifests).await?;
    Ok(())
}

/// Why the namespace of a plan is not ready for it.
#[derive(Debug, thiserror::Error)]
pub(super) enum GroupProblem {
    #[error(transparent)]
    NoUsableGroup(#[from] NoUsableGroup),

    #[error("the targets of OperatorGroup {0} are not known yet")]
    TargetsUnknown(Key),

    #[error("please make sure the service account exists. sa={account} operatorgroup={group}")]
    NoAccount { account: String, group: Key },
}

/// Finds the group that a plan installs for, and notes in the status whose rights the plan has.
fn check_group(context: &Context, namespace: &str, status: &mut Status) -> Result<Arc<OperatorGroup>, GroupProblem> {
    let group = context.groups.of_namespace(namespace)?;
    if group.status.last_updated.is_none() {
        return Err(GroupProblem::TargetsUnknown(group.metadata.key()));
    }

    let Some(name) = &group.spec.service_account_name else {
        status.attenuated_service_account_ref = None;
        return Ok(group);
    };
    let Some(account) = context.accounts.find(namespace, name) else {
        return Err(GroupProblem::NoAccount { account: name.clone(), group: group.metadata.key() });
    };

    status.attenuated_service_account_ref = Some(account.metadata.reference(&kind::SERVICE_ACCOUNT));
    Ok(group)
}

fn bundle_unavailable(fetching: &Fetching) -> Failure {
    let cause = match fetching {
        Fetching::Failed(cause) | Fetching::Refused(cause) => cause,
        Fetching::Since(_) => "it is being fetched",
    };
    Failure::wait(Requeue::WithBackoff, BUNDLE_UNAVAILABLE, format!("waiting for a bundle: {cause:.2000}"))
}

/// Checks all of a plan's steps before any is written.
async fn check_steps(run: &Run<'_>, report: &mut Report<'_>, manifests: &[Value]) -> Result<(), Stop> {
    let depth = depth(run, &report.status);

    let mut findings = match preflight::findings(run, &report.status.plan, manifests, depth).await {
        Ok(findings) => findings,
        Err(error) => return Err(interrupted(run.plan, depth, error)),
    };
    if findings.is_empty() {
        return Ok(());
    }

    if depth == Depth::DryRun {
        report.end_hold();
        return Err(Stop::Blocked(report.fail(Reason::PreflightFailed, preflight::describe(&findings))));
    }
    if let Some(fatal) = findings.iter().position(|finding| !finding.holds_the_plan()) {
        return Err(Stop::Error(findings.swap_remove(fatal).error));
    }

    create_unfit_csvs(run, &mut report.status, manifests, &findings).await?;
    if report.status.plan.iter().all(plans::is_done) {
        return Ok(());
    }
    Err(Stop::Blocked(report.hold(&findings)))
}

/// `onFailure` asks for a dry run, which is of use only before the first write. A rollback must not be delayed by one.
fn depth(run: &Run, status: &Status) -> Depth {
    let subscriptions = run.context.subscriptions.within(run.namespace());
    let is_untouched = status.plan.iter().all(|step| matches!(step.status, StepStatus::Unknown | StepStatus::Held));

    if plans::has_failure_policy(run.plan, &subscriptions) && is_untouched && run.plan.rolled_back_csv().is_none() {
        Depth::DryRun
    } else {
        Depth::Rules
    }
}

/// A check that could not be finished says nothing against a dry run, nor that the obstacle to a held plan has gone.
fn interrupted(plan: &InstallPlan, depth: Depth, error: anyhow::Error) -> Stop {
    let is_unanswered = ApiError::of(&error).is_some_and(ApiError::is_unanswered);

    if depth == Depth::DryRun || (plan.is_held() && is_unanswered) {
        Stop::Blocked(Failure::retry(PREFLIGHT_INTERRUPTED, format!("{error:#}")))
    } else {
        Stop::Error(error)
    }
}

/// Creates the CSV of each first install that cannot run. It displaces nothing, and clients of OLM look for the cause
/// in its status.
async fn create_unfit_csvs(
    run: &Run<'_>,
    status: &mut Status,
    manifests: &[Value],
    findings: &[Finding],
) -> anyhow::Result<()> {
    for (step, manifest) in status.plan.iter_mut().zip(manifests) {
        let is_pending_csv = step.resource.kind == kind::CSV.kind && !plans::is_done(step);
        if !is_pending_csv || !is_unfit(&step.resolving, findings) || run.predecessor(run.bundle(step)).is_some() {
            continue;
        }

        let csv = run.prepare(step, manifest)?.object;
        match run.write(&run.bundle(step).installer, step, csv).await {
            Ok(written) => step.status = written,
            Err(error) if ApiError::of(&error).is_some_and(ApiError::is_transient) => return Err(error),
            // The plan says why it is held in any case.
            Err(_) => {}
        }
    }
    Ok(())
}

/// Whether a bundle cannot run here, and conflicts with nothing that is here.
fn is_unfit(csv_name: &str, findings: &[Finding]) -> bool {
    let of_bundle = findings.iter().filter(|finding| finding.bundle == csv_name);
    let obstacles: Vec<_> = of_bundle.filter_map(Finding::obstacle).collect();

    let is_unfit = obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::Unfit { .. }));
    let has_conflict = obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::Conflict { .. }));
    is_unfit && !has_conflict
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    fn refusal(code: u16, message: &str) -> anyhow::Error {
        ApiError { code, reason: String::new(), message: message.into(), details: None }.into()
    }

    #[test]
    fn an_error_is_classed_by_its_type_and_never_by_its_text() {
        let crd = || "widgets.example.com".to_owned();
        let cases = [
            (refusal(403, "a webhook denied the request"), ErrorClass::Forbidden),
            (refusal(422, "updates to this field are forbidden"), ErrorClass::Lasting),
            (refusal(429, "too many requests"), ErrorClass::Unanswered),
            (refusal(500, "internal error"), ErrorClass::Transient),
            (Obstacle::CrdIsShared { crd: crd() }.into(), ErrorClass::Obstructed),
            (Obstacle::CrdIsOlms { crd: crd() }.into(), ErrorClass::Lasting),
            (anyhow!("forbidden"), ErrorClass::Lasting),
        ];

        for (error, class) in cases {
            let message = format!("error creating Widget blue: {error}");
            assert_eq!(classify(&error.context("error creating Widget blue")), StepError { class, message });
        }
    }
}
