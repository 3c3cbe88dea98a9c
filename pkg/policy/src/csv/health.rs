//! The phase that follows from the health of an installed operator.

use std::time::Duration;

use jiff::Timestamp;
use olm_api::{
    Cause,
    csv::{Phase, Reason, Status},
};

use super::{NextPhase, progress::time_in_phase};

/// How long a CSV may be `Installing`.
const INSTALL_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Healthy,
    /// A serving certificate is missing, or has to be renewed.
    CertificateDue,
    Unhealthy(Problem),
}

/// The first thing that is wrong with an operator's objects.
#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    DeploymentMissing {
        name: String,
    },
    /// The Deployment was made from other inputs, or for another CSV.
    DeploymentChanged {
        name: String,
    },
    /// The CSV owns a Deployment that it no longer lists.
    DeploymentDropped,
    DeploymentNotReady {
        name: String,
        waiting_for: String,
        /// Why its pods do not run, if that is known.
        cause: Option<Cause>,
        is_past_deadline: bool,
    },
    ApiServiceUnavailable,
}

impl Problem {
    fn message(&self) -> String {
        match self {
            Self::DeploymentMissing { name } => format!("installing: missing deployment with name={name}"),
            Self::DeploymentChanged { name } => format!("installing: deployment {name} changed"),
            Self::DeploymentDropped => "installing: a deployment was removed".into(),
            Self::DeploymentNotReady { name, waiting_for, .. } => {
                format!("installing: waiting for deployment {name} to become ready: {waiting_for}")
            }
            Self::ApiServiceUnavailable => "apiServices not installed".into(),
        }
    }

    fn cause(&self) -> Option<&Cause> {
        match self {
            Self::DeploymentNotReady { cause, .. } => cause.as_ref(),
            _ => None,
        }
    }

    /// Whether the CSV asks for other Deployments than those that were written.
    fn is_change(&self) -> bool {
        matches!(self, Self::DeploymentChanged { .. } | Self::DeploymentDropped)
    }

    /// Whether only writing the Deployments can end the problem. Any other may pass by itself.
    fn needs_install(&self) -> bool {
        self.is_change() || matches!(self, Self::DeploymentMissing { .. })
    }
}

/// The next phase of a CSV that is `Installing` or `Succeeded`, or that `Failed` after it was installed.
pub fn after_health_check(status: &Status, health: &Health, now: Timestamp) -> NextPhase {
    match health {
        Health::Healthy => {
            NextPhase::new(Phase::Succeeded, Reason::InstallSucceeded, "install strategy completed with no errors")
        }
        Health::CertificateDue => {
            NextPhase::new(Phase::Pending, Reason::NeedsCertRotation, "CA or Certificate missing or about to expire")
        }
        Health::Unhealthy(problem) if status.phase == Some(Phase::Succeeded) => {
            let phase = if problem.is_change() { Phase::InstallReady } else { Phase::Failed };
            NextPhase::new(phase, Reason::ComponentUnhealthy, problem.message()).because_of(problem.cause())
        }
        Health::Unhealthy(problem) => while_not_yet_healthy(status, problem, now).because_of(problem.cause()),
    }
}

fn while_not_yet_healthy(status: &Status, problem: &Problem, now: Timestamp) -> NextPhase {
    if let Problem::DeploymentNotReady { is_past_deadline: true, .. } = problem {
        let message = format!("install failed: {}", problem.message());
        return NextPhase::new(Phase::Failed, Reason::InstallCheckFailed, message);
    }

    // A CSV that has timed out stays failed. Installing the same objects again would only restart the clock.
    let has_timed_out =
        status.reason == Some(Reason::InstallCheckFailed) || time_until_timeout(status, now) == Some(Duration::ZERO);
    if has_timed_out && !problem.needs_install() {
        return NextPhase::new(Phase::Failed, Reason::InstallCheckFailed, "install timeout");
    }

    if status.phase == Some(Phase::Installing) {
        let phase = if problem.needs_install() { Phase::InstallReady } else { Phase::Installing };
        return NextPhase::new(phase, Reason::InstallWaiting, problem.message());
    }
    NextPhase::new(Phase::Pending, Reason::NeedsReinstall, problem.message())
}

/// How much longer a CSV may be `Installing`. `None` in any other phase.
pub fn time_until_timeout(status: &Status, now: Timestamp) -> Option<Duration> {
    if status.phase != Some(Phase::Installing) {
        return None;
    }
    Some(INSTALL_TIMEOUT.saturating_sub(time_in_phase(status, now)))
}

#[cfg(test)]
mod tests {
    use olm_api::csv::{Phase::*, Reason::*};

    use super::*;
    use crate::csv::samples::status;

    const MISSING: &str = "installing: missing deployment with name=web";
    const CHANGED: &str = "installing: deployment web changed";
    const DROPPED: &str = "installing: a deployment was removed";
    const WAITING: &str = "installing: waiting for deployment web to become ready: a pod; cause: no image";
    const NO_API: &str = "apiServices not installed";
    const TIMEOUT: &str = "install timeout; cause: no image";

    fn now() -> Timestamp {
        Timestamp::from_second(1000).unwrap()
    }

    fn since(seconds: u64, phase: Phase, reason: Reason) -> Status {
        Status { last_transition_time: Some(now() - Duration::from_secs(seconds)), ..status(phase, reason) }
    }

    fn not_ready(is_past_deadline: bool) -> Problem {
        let cause = Some(Cause::new(olm_api::CauseReason::ImageNotPulled, "no image"));
        Problem::DeploymentNotReady { name: "web".into(), waiting_for: "a pod".into(), cause, is_past_deadline }
    }

    #[test]
    fn each_problem_leads_from_each_phase_to_the_next() {
        let installing = since(299, Installing, InstallWaiting);
        let overdue = since(300, Installing, InstallWaiting);
        let succeeded = since(900, Succeeded, InstallSucceeded);
        let unhealthy = since(900, Failed, ComponentUnhealthy);
        let timed_out = since(0, Failed, InstallCheckFailed);

        let missing = Problem::DeploymentMissing { name: "web".into() };
        let changed = Problem::DeploymentChanged { name: "web".into() };
        let dropped = Problem::DeploymentDropped;
        let waiting = not_ready(false);
        let past_deadline = not_ready(true);
        let no_api = Problem::ApiServiceUnavailable;
        let failed = format!("install failed: {WAITING}");

        let cases = [
            (&installing, &missing, InstallReady, InstallWaiting, MISSING),
            (&installing, &changed, InstallReady, InstallWaiting, CHANGED),
            (&installing, &dropped, InstallReady, InstallWaiting, DROPPED),
            (&installing, &waiting, Installing, InstallWaiting, WAITING),
            (&installing, &no_api, Installing, InstallWaiting, NO_API),
            (&installing, &past_deadline, Failed, InstallCheckFailed, &failed),
            (&overdue, &changed, InstallReady, InstallWaiting, CHANGED),
            (&overdue, &waiting, Failed, InstallCheckFailed, TIMEOUT),
            (&overdue, &no_api, Failed, InstallCheckFailed, "install timeout"),
            (&succeeded, &missing, Failed, ComponentUnhealthy, MISSING),
            (&succeeded, &changed, InstallReady, ComponentUnhealthy, CHANGED),
            (&succeeded, &dropped, InstallReady, ComponentUnhealthy, DROPPED),
            (&succeeded, &waiting, Failed, ComponentUnhealthy, WAITING),
            (&succeeded, &no_api, Failed, ComponentUnhealthy, NO_API),
            (&succeeded, &past_deadline, Failed, ComponentUnhealthy, WAITING),
            (&unhealthy, &missing, Pending, NeedsReinstall, MISSING),
            (&unhealthy, &changed, Pending, NeedsReinstall, CHANGED),
            (&unhealthy, &waiting, Pending, NeedsReinstall, WAITING),
            (&unhealthy, &past_deadline, Failed, InstallCheckFailed, &failed),
            (&timed_out, &missing, Pending, NeedsReinstall, MISSING),
            (&timed_out, &changed, Pending, NeedsReinstall, CHANGED),
            (&timed_out, &waiting, Failed, InstallCheckFailed, TIMEOUT),
            (&timed_out, &past_deadline, Failed, InstallCheckFailed, &failed),
        ];

        for (row, (status, problem, phase, reason, message)) in cases.into_iter().enumerate() {
            let next = after_health_check(status, &Health::Unhealthy(problem.clone()), now());
            let expected = NextPhase { cause: problem.cause().cloned(), ..NextPhase::new(phase, reason, message) };
            assert_eq!(next, expected, "row {row}");
        }
    }

    #[test]
    fn good_health_and_a_due_certificate_mean_the_same_in_every_phase() {
        let succeeded = NextPhase::new(Succeeded, InstallSucceeded, "install strategy completed with no errors");
        let rotating = NextPhase::new(Pending, NeedsCertRotation, "CA or Certificate missing or about to expire");

        for phase in [Installing, Succeeded, Failed] {
            let status = since(900, phase, InstallCheckFailed);

            assert_eq!(after_health_check(&status, &Health::Healthy, now()), succeeded);
            assert_eq!(after_health_check(&status, &Health::CertificateDue, now()), rotating);
        }
    }

    #[test]
    fn only_an_installing_csv_has_a_timeout() {
        let cases = [
            (since(100, Installing, InstallWaiting), Some(200)),
            (since(900, Installing, InstallWaiting), Some(0)),
            (status(Installing, InstallWaiting), Some(300)),
            (since(100, Succeeded, InstallSucceeded), None),
        ];

        for (status, seconds) in cases {
            assert_eq!(time_until_timeout(&status, now()), seconds.map(Duration::from_secs), "{status:?}");
        }
    }
}
