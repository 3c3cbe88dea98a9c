//! Keeps a plan waiting, for as long as it takes, while something is in its way.

use anyhow::Result;
use olm_api::{
    Condition, Conditions, field,
    installplan::{Phase, Reason, Status, StepStatus},
    kind,
};
use olm_policy::Obstacle;
use olm_runtime::ApiError;
use serde_json::Value;

use super::{
    UNKNOWN, is_done,
    preflight::{self, Finding},
    step::{Run, Wave},
};

/// Whether a bundle replaces nothing, and has only itself to blame for being held.
fn is_unfit_first_install(run: &Run, step: &olm_api::installplan::Step, findings: &[Finding]) -> bool {
    let replaces = run.bundle(step).csv.as_ref().map_or("", |csv| field::text(&csv.spec.replaces));
    let is_first = run.context.csvs.find(run.namespace(), replaces).is_none();

    let mut own_findings = findings.iter().filter(|finding| finding.bundle == step.resolving);
    is_first && own_findings.any(|finding| matches!(finding.obstacle(), Some(Obstacle::Unfit { .. })))
}

/// Creates the CSV of each first install that cannot run. It displaces nothing, and clients of OLM look for the cause
/// in its status.
pub(super) async fn create_unfit_csvs(
    run: &Run<'_>,
    status: &mut Status,
    manifests: &[Value],
    findings: &[Finding],
) -> Result<()> {
    for (step, manifest) in status.plan.iter_mut().zip(manifests) {
        let has_conflict = findings.iter().any(|finding| {
            finding.bundle == step.resolving && matches!(finding.obstacle(), Some(Obstacle::Conflict { .. }))
        });
        if Wave::of(step) != Wave::Csvs || is_done(step) || has_conflict || !is_unfit_first_install(run, step, findings)
        {
            continue;
        }

        let csv = run.context.own.objects.prepare(run.namespace(), step, manifest)?.object;

        match run.write(&run.bundle(step).installer, step, csv).await {
            Ok(written) => step.status = written,
            Err(error) if error.downcast_ref().is_some_and(ApiError::is_transient) => return Err(error),
            // The plan says why it is held in any case.
            Err(_) => {}
        }
    }
    Ok(())
}

/// Says in a plan's status what it waits for, and which bundles are the cause.
pub(super) fn hold(run: &Run, status: &mut Status, findings: &[Finding]) {
    let message = preflight::describe(findings);

    if run.plan.status.message != message {
        run.context.recorder.warning(&kind::INSTALL_PLAN, &run.plan.metadata, Reason::Held.as_str(), &message);
    }

    for step in status.plan.iter_mut().filter(|step| Wave::of(step) == Wave::Csvs && !is_done(step)) {
        let is_cause = findings.iter().any(|finding| finding.bundle == step.resolving);
        step.status = if is_cause { StepStatus::Held } else { UNKNOWN };
    }

    status.conditions.set(Condition::new("Installed", false, Reason::Held, &message));
    status.phase = Some(Phase::Installing);
    status.message = message;

    // The time spent waiting does not count against the plan's retries.
    status.start_time = None;
}

/// Takes back what [`hold`] said.
pub(super) fn release(status: &mut Status) {
    status.conditions.retain(|condition| condition.reason != Reason::Held);

    for step in status.plan.iter_mut().filter(|step| step.status == StepStatus::Held) {
        step.status = UNKNOWN;
    }
}
