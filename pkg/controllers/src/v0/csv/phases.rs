//! Takes a CSV through its phases: observes what [`olm_policy::csv`] asks for, and carries out its answers.

use jiff::Timestamp;
use olm_api::{
    Csv, InstallPlan, OperatorGroup,
    csv::{Requirement, Status},
    installplan,
};
use olm_policy::csv::{
    self as policy, Health, InstallOutcome, NextPhase, Observed, Prerequisites, Progress, Retirement, Step,
};
use olm_runtime::{ApiError, Failure};

use super::{Context, certificates, conflicts, deployments, health, install, recheck::Recheck, requirements};

/// More than the longest useful run, which is from `Failed` back to `Succeeded`. It only ends a circle.
const MAX_STEPS: usize = 8;

/// Goes through as many phases as it can. The caller writes the status.
pub(super) async fn advance(
    context: &Context,
    csv: &Csv,
    group: &OperatorGroup,
    progress: &mut Progress,
    recheck: &mut Recheck,
) -> Result<(), Failure> {
    let mut requirements_are_met = true;

    if !policy::is_retiring(&progress.status)
        && let Some(requirements) = requirements::check(context, csv, recheck).await
    {
        requirements_are_met = requirements.iter().all(Requirement::is_met);
        progress.status.requirement_status = requirements;
    }

    let mut pass = Pass { context, csv, group, requirements_are_met, progress, recheck };
    for _ in 0..MAX_STEPS {
        let Some(next) = pass.take_step().await? else {
            break;
        };

        let has_changed = pass.progress.enter(next, Timestamp::now());
        if !has_changed || pass.progress.must_be_written() {
            break;
        }
    }

    progress.forget_repeated_failure(&csv.status);
    Ok(())
}

/// One reconcile of a CSV that is a member of its group.
struct Pass<'a> {
    context: &'a Context,
    csv: &'a Csv,
    group: &'a OperatorGroup,
    requirements_are_met: bool,
    progress: &'a mut Progress,
    recheck: &'a mut Recheck,
}

impl Pass<'_> {
    /// Returns the phase to enter, or `None` if the CSV has to wait.
    async fn take_step(&mut self) -> Result<Option<NextPhase>, Failure> {
        let outcome = match self.next_step() {
            Step::Enter(next) => return Ok(Some(next)),
            Step::CheckPrerequisites => return Ok(self.check_prerequisites()),
            Step::CheckRetirement => return Ok(check_retirement(self.context, self.csv, &self.progress.status)),
            Step::Install => self.install().await,
            Step::CheckHealth => self.maintain().await,
        };

        match outcome {
            Ok(next) => Ok(Some(next)),
            Err(error) => {
                let failed = phase_after_failure(error.into())?;
                self.recheck.with_backoff();
                Ok(Some(failed))
            }
        }
    }

    fn next_step(&self) -> Step {
        let successors = self.context.csvs.successors(self.csv);

        // This takes a search of the namespace, and only matters when there is a CSV to give way to.
        let subscription = if successors.is_empty() { None } else { self.context.subscriptions.of_csv(self.csv) };

        policy::next_step(&Observed {
            status: &self.progress.status,
            requirements_are_met: self.requirements_are_met,
            successors: &successors,
            is_rolled_back: self.csv.is_rolled_back(),
            has_failure_policy: subscription.is_some_and(|subscription| subscription.spec.has_failure_policy()),
            fails_forward: self.group.fails_forward(),
        })
    }

    fn check_prerequisites(&self) -> Option<NextPhase> {
        let predecessor = self.context.csvs.predecessor(self.csv);
        let condition = predecessor.as_ref().and_then(|older| self.context.conditions.get(&older.metadata.key()));

        let observed = Prerequisites {
            predecessor: predecessor.as_deref(),
            upgrade_blocker: condition.and_then(|condition| condition.upgrade_blocker()),
            requirements_are_met: self.requirements_are_met,
            owner_conflict: conflicts::find(self.context, self.csv),
        };
        policy::after_prerequisites(self.csv, observed)
    }

    async fn install(&mut self) -> anyhow::Result<NextPhase> {
        let status = &mut self.progress.status;

        let certificates = certificates::issue(self.context, self.csv, status).await?;
        install::run(self.context, self.csv, self.group, &certificates).await?;

        // The times must not move until all is written, or a rotation that failed halfway would not be taken up again.
        certificates.record_times(status);
        Ok(policy::after_install(InstallOutcome::Written))
    }

    /// Looks after an operator whose objects have been written.
    async fn maintain(&mut self) -> anyhow::Result<NextPhase> {
        let health = self.repair_and_check_health().await?;

        let now = Timestamp::now();
        let next = policy::after_health_check(&self.progress.status, &health, now);

        let stays_in_phase = self.progress.status.phase.as_ref() == Some(&next.phase);
        if stays_in_phase && let Some(time_left) = policy::time_until_timeout(&self.progress.status, now) {
            self.recheck.within(time_left);
        }
        Ok(next)
    }

    /// New certificates and new Deployments restart pods, so those go through the phases again. All else is repaired
    /// in place.
    async fn repair_and_check_health(&mut self) -> anyhow::Result<Health> {
        let Self { context, csv, group, .. } = *self;

        let Some(certificates) = certificates::usable(context, csv, &self.progress.status, self.recheck) else {
            return Ok(Health::CertificateDue);
        };

        let wanted = deployments::render(context, csv, &certificates);
        let comparison = health::compare_deployments(context, csv, &wanted);
        deployments::record_fingerprints(context, &comparison.unrecorded).await?;

        if let Some(difference) = comparison.difference {
            return Ok(Health::Unhealthy(difference));
        }
        let live = comparison.live;

        install::repair(context, csv, group, &certificates, wanted).await?;
        Ok(health::check_readiness(context, csv, &live, self.progress, self.recheck).await)
    }
}

/// The phase that shows a failed write. The failure is passed on instead if it only means that the cache was behind, or
/// that the API server is in trouble.
fn phase_after_failure(failure: Failure) -> Result<NextPhase, Failure> {
    let outcome = match failure.source_as::<ApiError>() {
        // A webhook that does not answer gives a 500 too, and somebody has to be told of that.
        Some(error) if error.is_transient() && !error.is_webhook_unreachable() => return Err(failure),
        Some(error) if error.is_forbidden() => InstallOutcome::Forbidden { error: &failure.message },
        _ => InstallOutcome::Failed { error: &failure.message },
    };
    Ok(policy::after_install(outcome))
}

/// The next phase of a CSV that is being replaced, or `None` if it has to wait.
pub(super) fn check_retirement(context: &Context, csv: &Csv, status: &Status) -> Option<NextPhase> {
    let successors = context.csvs.successors(csv);
    let plans = context.plans.within(&csv.metadata.namespace);

    let observed = Retirement {
        successors: &successors,
        has_predecessor: context.csvs.predecessor(csv).is_some(),
        rollback_is_installing: plans.iter().any(|plan| is_rolling_back(plan, csv)),
    };
    policy::after_retirement_check(status, &observed)
}

fn is_rolling_back(plan: &InstallPlan, csv: &Csv) -> bool {
    plan.rolled_back_csv() == Some(&csv.metadata.name) && plan.status.phase == Some(installplan::Phase::Installing)
}

#[cfg(test)]
mod tests {
    use olm_api::csv::Reason;

    use super::*;

    fn refusal(code: u16, message: &str) -> Failure {
        let error = ApiError { code, reason: String::new(), message: message.into(), details: None };
        anyhow::Error::from(error).context("deployment web").into()
    }

    #[test]
    fn a_failed_write_is_shown_unless_it_will_pass() {
        let cases = [
            (refusal(409, "it has changed"), None),
            (refusal(503, "shutting down"), None),
            (refusal(500, "failed calling webhook \"policy\""), Some(Reason::InstallComponentFailed)),
            (refusal(422, "invalid"), Some(Reason::InstallComponentFailed)),
            (refusal(403, "not allowed"), Some(Reason::InstallComponentFailedNoRetry)),
            (anyhow::anyhow!("no such deployment").into(), Some(Reason::InstallComponentFailed)),
        ];

        for (failure, expected) in cases {
            let case = failure.message.clone();
            assert_eq!(phase_after_failure(failure).ok().map(|next| next.reason), expected, "{case}");
        }
    }
}
