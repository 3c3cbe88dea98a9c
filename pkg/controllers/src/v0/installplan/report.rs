//! Says in a plan's status, and in Events, how an attempt went.
//!
//! A failure that is shown here is the plan's and not the controller's, so it is neither logged nor counted as an
//! error. Its class only decides when the plan is looked at again.

use olm_api::{
    Cause, CauseReason, Condition, Conditions, InstallPlan,
    installplan::{ConditionType, Phase, Reason, Status, StepStatus},
    kind,
    upgrades::Held,
};
use olm_policy::plans::{
    self,
    attempt::{Conclusion, Rights, Verdict},
};
use olm_runtime::{Failure, Requeue};

use super::{
    Context,
    attempt::GroupProblem,
    preflight::{self, Finding},
};

/// The status that a plan is to get. It is stored once, when the attempt is over.
pub(super) struct Report<'a> {
    context: &'a Context,
    plan: &'a InstallPlan,
    pub status: Status,
}

impl<'a> Report<'a> {
    pub fn new(context: &'a Context, plan: &'a InstallPlan) -> Self {
        Self { context, plan, status: plan.status.clone() }
    }

    fn warn(&self, reason: &str, message: &str) {
        self.context.recorder.warning(&kind::INSTALL_PLAN, &self.plan.metadata, reason, message);
    }

    fn show(&mut self, failure: &Failure) {
        let condition = Condition::new(ConditionType::Installed, false, failure.reason.as_str(), &failure.message);

        self.status.conditions.set(condition);
        self.status.message.clone_from(&failure.message);
        self.status.cause = None;
    }

    /// Says that the namespace is not ready for the plan. A complete plan keeps its status.
    pub fn check_failed(&mut self, problem: &GroupProblem) -> Failure {
        let failure = waiting(Reason::InstallCheckFailed, problem.to_string());

        if self.status.phase != Some(Phase::Complete) {
            self.show(&failure);
        }
        failure
    }

    /// Takes back what [`Self::check_failed`] and [`Self::refuse`] said.
    pub fn check_passed(&mut self) {
        self.status.conditions.retain(|condition| {
            condition.reason != Reason::InstallCheckFailed && condition.reason != Reason::SignatureRefused
        });
    }

    /// Says that the signature policy does not accept one of the plan's bundles. A plan that has ended keeps its phase
    /// and its conditions.
    pub fn refuse(&mut self, cause: &str) -> Failure {
        let failure = waiting(Reason::SignatureRefused, format!("{cause:.2000}"));
        if self.plan.status.message != failure.message {
            self.warn(failure.reason.as_str(), &failure.message);
        }

        if self.status.phase == Some(Phase::Installing) {
            self.show(&failure);

            // The condition was taken back for this attempt, and must not seem to be new at each.
            if self.plan.status.message == failure.message {
                self.status.conditions.clone_from(&self.plan.status.conditions);
            }
            self.status.start_time = None;
        }
        self.status.message.clone_from(&failure.message);
        failure
    }

    /// Says what the plan waits for, for as long as it takes, and which bundles are the cause.
    pub fn hold(&mut self, findings: &[Finding]) -> Failure {
        let failure = waiting(Reason::Held, preflight::describe(findings));
        if self.plan.status.message != failure.message {
            self.warn(failure.reason.as_str(), &failure.message);
        }

        for step in &mut self.status.plan {
            if step.resource.kind == kind::CSV.kind && !plans::is_done(step) {
                let is_cause = findings.iter().any(|finding| finding.bundle == step.resolving);
                step.status = if is_cause { StepStatus::Held } else { StepStatus::Unknown };
            }
        }

        self.show(&failure);
        self.status.phase = Some(Phase::Installing);

        // The time spent waiting does not count against the plan's retries.
        self.status.start_time = None;
        failure
    }

    /// Takes back what [`Self::hold`] said.
    pub fn end_hold(&mut self) {
        self.status.conditions.retain(|condition| condition.reason != Reason::Held);

        for step in &mut self.status.plan {
            if step.status == StepStatus::Held {
                step.status = StepStatus::Unknown;
            }
        }
    }

    /// Says that one of the plan's upgrades may not begin yet. A plan that has failed keeps saying why.
    pub fn upgrade_held(&mut self, held: &Held) -> Failure {
        if self.status.phase == Some(Phase::Installing) {
            self.end_hold();
            self.status.message.clone_from(&held.message);
            self.status.start_time = None;
        }

        Failure::wait(Requeue::OnChange, olm_runtime::Reason::new("UpgradeHeld"), &held.message)
    }

    /// Fails the plan. That is final, unless one of its Subscriptions sets `onFailure`.
    pub fn fail(&mut self, reason: Reason, message: String) -> Failure {
        let reason = olm_runtime::Reason::of(reason);
        let subscriptions = self.context.subscriptions.within(&self.plan.metadata.namespace);

        let failure = if plans::has_failure_policy(self.plan, &subscriptions) {
            Failure::retry(reason, message)
        } else {
            Failure::stalled(reason, message)
        };

        let stored = &self.plan.status;
        if stored.phase != Some(Phase::Failed) || stored.message != failure.message {
            self.warn(failure.reason.as_str(), &failure.message);
        }

        self.show(&failure);
        self.status.phase = Some(Phase::Failed);
        failure
    }

    /// Shows the verdict on an attempt, and returns when the next is due.
    pub fn conclusion(&mut self, conclusion: Conclusion) -> Requeue {
        self.status.start_time = Some(conclusion.start_time);
        self.status.cause = None;

        if conclusion.resumes {
            self.status.phase = Some(Phase::Installing);
            self.status.conditions.clear();
        }

        match conclusion.verdict {
            Verdict::Complete { skipped } => {
                self.complete(&skipped);
                Requeue::OnChange
            }
            Verdict::AwaitCrd { time_left } => {
                self.status.message.clear();
                Requeue::After(time_left)
            }
            Verdict::Retry { message, .. } => {
                self.status.message = format!("retrying execution due to error: {message}");
                if conclusion.history.rights == Rights::Lacking {
                    self.status.cause = Some(Cause::new(CauseReason::Forbidden, message));
                }
                Requeue::WithBackoff
            }
            Verdict::Fail { message } => self.fail(Reason::InstallComponentFailed, message).requeue(),
        }
    }

    fn complete(&mut self, skipped: &[String]) {
        self.status.message.clear();

        if !skipped.is_empty() {
            self.status.message = format!("skipped until the cluster serves their APIs: {}", skipped.join(", "));

            if self.status.phase != Some(Phase::Complete) {
                self.warn("OptionalAPIMissing", &self.status.message);
            }
        }

        self.status.conditions.set(Condition::new(ConditionType::Installed, true, "", ""));
        self.status.phase = Some(Phase::Complete);
    }
}

/// Not all that a plan can wait for is watched, so it is polled.
fn waiting(reason: Reason, message: String) -> Failure {
    Failure::wait(Requeue::WithBackoff, olm_runtime::Reason::of(reason), message)
}
