//! The step that follows from each phase of a CSV that is a member of its OperatorGroup.

use std::sync::Arc;

use olm_api::{
    Csv,
    csv::{Phase, Reason, Status},
};

use super::{NextPhase, is_retiring};

/// What the next step depends on.
pub struct Observed<'a> {
    /// The status so far, which is ahead of the stored one.
    pub status: &'a Status,
    pub requirements_are_met: bool,
    /// The CSVs that replace this one, the nearest first.
    pub successors: &'a [Arc<Csv>],
    pub is_rolled_back: bool,
    /// Whether its Subscription says what to do about a failed upgrade.
    pub has_failure_policy: bool,
    /// Whether its OperatorGroup lets an upgrade replace a failed version.
    pub fails_forward: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Enter(NextPhase),
    /// Observe what could stand in the way, and ask [`after_prerequisites`](super::after_prerequisites).
    CheckPrerequisites,
    /// Write the operator's objects, and ask [`after_install`].
    Install,
    /// Observe the operator's objects, and ask [`after_health_check`](super::after_health_check).
    CheckHealth,
    /// Observe the other versions, and ask [`after_retirement_check`](super::after_retirement_check).
    CheckRetirement,
}

fn enter(phase: Phase, reason: Reason, message: impl Into<String>) -> Step {
    Step::Enter(NextPhase::new(phase, reason, message))
}

pub fn next_step(observed: &Observed) -> Step {
    if is_retiring(observed.status) {
        return Step::CheckRetirement;
    }

    if let Some(successor) = observed.successors.first()
        && gives_way(observed)
    {
        let message = format!("being replaced by csv: {}", successor.metadata.name);
        return enter(Phase::Replacing, Reason::BeingReplaced, message);
    }

    match observed.status.phase {
        Some(Phase::Pending) => Step::CheckPrerequisites,
        Some(Phase::InstallReady) => Step::Install,
        Some(Phase::Installing) => Step::CheckHealth,
        Some(Phase::Succeeded) if observed.requirements_are_met => Step::CheckHealth,
        Some(Phase::Succeeded) => enter(Phase::Failed, Reason::RequirementsNotMet, "requirements no longer met"),
        Some(Phase::Failed) => recover(observed),
        _ => start_over(),
    }
}

/// Whether a CSV that has a successor lets that take over now.
fn gives_way(observed: &Observed) -> bool {
    // A restore creates a chain in any order, so a later version may be ahead of this one.
    let is_overtaken = observed.successors.iter().any(|successor| {
        matches!(successor.status.phase, Some(Phase::InstallReady | Phase::Installing | Phase::Succeeded))
    });
    if is_overtaken || observed.is_rolled_back || observed.has_failure_policy {
        return true;
    }

    match observed.status.phase {
        Some(Phase::Succeeded) => true,
        Some(Phase::Failed) => observed.fails_forward,
        _ => false,
    }
}

/// No failure is final. A CSV that failed after it was installed is checked again, and any other starts over.
fn recover(observed: &Observed) -> Step {
    match observed.status.reason {
        Some(Reason::RequirementsNotMet | Reason::ComponentUnhealthy | Reason::InstallCheckFailed) => {
            if observed.requirements_are_met {
                Step::CheckHealth
            } else {
                enter(Phase::Pending, Reason::RequirementsNotMet, "requirements not met")
            }
        }
        Some(Reason::InstallComponentFailedNoRetry) => {
            enter(Phase::Pending, Reason::DetectedClusterChange, "Cluster resources changed state")
        }
        _ => start_over(),
    }
}

fn start_over() -> Step {
    enter(Phase::Pending, Reason::RequirementsUnknown, "requirements not yet checked")
}

/// How the writing of an operator's objects ended.
pub enum InstallOutcome<'a> {
    Written,
    /// The API server forbade a write.
    Forbidden {
        error: &'a str,
    },
    Failed {
        error: &'a str,
    },
}

pub fn after_install(outcome: InstallOutcome) -> NextPhase {
    let failed = |reason, error| NextPhase::new(Phase::Failed, reason, format!("install strategy failed: {error}"));

    match outcome {
        InstallOutcome::Written => {
            let message = "waiting for install components to report healthy";
            NextPhase::new(Phase::Installing, Reason::InstallSucceeded, message)
        }
        InstallOutcome::Forbidden { error } => failed(Reason::InstallComponentFailedNoRetry, error),
        InstallOutcome::Failed { error } => failed(Reason::InstallComponentFailed, error),
    }
}

#[cfg(test)]
mod tests {
    use olm_api::csv::{Phase::*, Reason::*};

    use super::*;
    use crate::csv::samples::{csv, status};

    fn observed(status: &Status) -> Observed<'_> {
        Observed {
            status,
            requirements_are_met: true,
            successors: &[],
            is_rolled_back: false,
            has_failure_policy: false,
            fails_forward: false,
        }
    }

    #[test]
    fn each_phase_has_a_step_with_its_requirements_and_one_without() {
        let unknown = || enter(Pending, RequirementsUnknown, "requirements not yet checked");
        let lost = || enter(Failed, RequirementsNotMet, "requirements no longer met");
        let not_met = || enter(Pending, RequirementsNotMet, "requirements not met");
        let changed = || enter(Pending, DetectedClusterChange, "Cluster resources changed state");

        let cases = [
            (Status::default(), unknown(), unknown()),
            (status("Unknown".into(), InstallWaiting), unknown(), unknown()),
            (status(Pending, RequirementsUnknown), Step::CheckPrerequisites, Step::CheckPrerequisites),
            (status(InstallReady, AllRequirementsMet), Step::Install, Step::Install),
            (status(Installing, InstallWaiting), Step::CheckHealth, Step::CheckHealth),
            (status(Succeeded, InstallSucceeded), Step::CheckHealth, lost()),
            (status(Failed, RequirementsNotMet), Step::CheckHealth, not_met()),
            (status(Failed, ComponentUnhealthy), Step::CheckHealth, not_met()),
            (status(Failed, InstallCheckFailed), Step::CheckHealth, not_met()),
            (status(Failed, InstallComponentFailedNoRetry), changed(), changed()),
            (status(Failed, InstallComponentFailed), unknown(), unknown()),
            (status(Failed, NoOperatorGroup), unknown(), unknown()),
            (status(Replacing, BeingReplaced), Step::CheckRetirement, Step::CheckRetirement),
            (status(Deleting, Replaced), Step::CheckRetirement, Step::CheckRetirement),
        ];

        for (status, when_met, when_unmet) in cases {
            let unmet = Observed { requirements_are_met: false, ..observed(&status) };

            assert_eq!(next_step(&observed(&status)), when_met, "{status:?}");
            assert_eq!(next_step(&unmet), when_unmet, "{status:?}");
        }
    }

    #[test]
    fn a_csv_gives_way_to_its_nearest_successor_when_it_may() {
        type Adjust = fn(&mut Observed);
        let nothing: Adjust = |_| {};

        let cases: [(Phase, Phase, Adjust, bool); 14] = [
            (Succeeded, Pending, nothing, true),
            (Succeeded, Pending, |observed| observed.requirements_are_met = false, true),
            (Pending, Pending, nothing, false),
            (InstallReady, Pending, nothing, false),
            (Installing, Failed, nothing, false),
            (Failed, Pending, nothing, false),
            (Failed, Pending, |observed| observed.fails_forward = true, true),
            (Installing, Pending, |observed| observed.fails_forward = true, false),
            (Installing, Pending, |observed| observed.has_failure_policy = true, true),
            (Pending, Pending, |observed| observed.is_rolled_back = true, true),
            (Pending, InstallReady, nothing, true),
            (InstallReady, Installing, nothing, true),
            (Failed, Succeeded, nothing, true),
            (Replacing, Succeeded, nothing, false),
        ];

        for (row, (phase, phase_of_newest, adjust, gives_way)) in cases.into_iter().enumerate() {
            let status = status(phase, InstallWaiting);
            let successors = [csv("v2", Pending), csv("v3", phase_of_newest)];
            let mut observed = Observed { successors: &successors, ..observed(&status) };
            adjust(&mut observed);

            let replacing = enter(Replacing, BeingReplaced, "being replaced by csv: v2");
            assert_eq!(next_step(&observed) == replacing, gives_way, "row {row}");
        }
    }

    #[test]
    fn an_install_ends_in_waiting_or_in_failure() {
        let failed = "install strategy failed: no";
        let cases = [
            (InstallOutcome::Written, Installing, InstallSucceeded, "waiting for install components to report healthy"),
            (InstallOutcome::Forbidden { error: "no" }, Failed, InstallComponentFailedNoRetry, failed),
            (InstallOutcome::Failed { error: "no" }, Failed, InstallComponentFailed, failed),
        ];

        for (outcome, phase, reason, message) in cases {
            assert_eq!(after_install(outcome), NextPhase::new(phase, reason, message));
        }
    }
}
