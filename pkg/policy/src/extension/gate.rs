//! The one place where an extension is let through to another bundle.
//!
//! The controller asks here before every first install and every upgrade, so a new kind of hold needs only a variant
//! and a rule. A rollback does not ask, as nothing may keep an operator on a version that is rejected.

use olm_api::{ClusterExtension, extension::Reason, upgrades::Held};

use super::state::State;

/// A move to a bundle that is neither installed nor being rolled out.
pub struct Step<'a> {
    pub extension: &'a ClusterExtension,
    pub state: &'a State,
    pub bundle: &'a str,
    /// Whether the bundle runs already, under a CSV that the extension takes over.
    pub is_adoption: bool,
    /// Why the installed operator says that it must not be upgraded.
    pub objection: Option<String>,
    /// Whether the extension holds new rights, and this bundle gains some.
    pub gains_rights: bool,
    /// What [holds](crate::holds) the upgrade for the time being.
    pub held: Option<&'a Held>,
}

/// Why a bundle must wait.
#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    /// The installed bundle is on trial. It has to prove stable before it can be the one to go back to.
    Trial {
        installed: String,
    },
    Approval,
    /// A freeze, a window or the like, in its own words.
    Held(String),
    NotUpgradeable(String),
}

/// `None` lets the step through.
pub fn hold(step: Step) -> Option<Hold> {
    let spec = &step.extension.spec;

    if step.is_adoption {
        return None;
    }
    if let Some(installed) = step.state.installed_on_trial() {
        return Some(Hold::Trial { installed: installed.into() });
    }

    // An approval is asked for first, so that it can be given ahead of a window.
    let needs_approval = spec.is_manual() || step.gains_rights;
    if needs_approval && !spec.approved_csvs.iter().any(|approved| approved == step.bundle) {
        return Some(Hold::Approval);
    }
    if let Some(held) = step.held {
        return Some(Hold::Held(held.message.clone()));
    }
    step.objection.map(Hold::NotUpgradeable)
}

impl Hold {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Trial { .. } => Reason::Stabilizing,
            Self::Approval => Reason::RequiresApproval,
            Self::Held(_) => Reason::UpgradeHeld,
            Self::NotUpgradeable(_) => Reason::NotUpgradeable,
        }
    }

    pub fn message(&self, bundle: &str) -> String {
        match self {
            Self::Trial { installed } => format!("{bundle} waits until {installed} has proved stable"),
            Self::Approval => format!("{bundle} awaits approval; to approve it, add it to spec.approvedCSVs"),
            Self::Held(message) | Self::NotUpgradeable(message) => message.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::extension::samples::{installed, on_trial, with_spec};

    fn step<'a>(extension: &'a ClusterExtension, state: &'a State) -> Step<'a> {
        Step { extension, state, bundle: "3.0.0", is_adoption: false, objection: None, gains_rights: false, held: None }
    }

    #[test]
    fn new_rights_are_approved_first_and_an_approval_does_not_pass_a_hold() {
        let automatic = with_spec(json!({}));
        let approved = with_spec(json!({"approvedCSVs": ["3.0.0"]}));
        let state = installed("2.0.0");
        let held = Held::default();

        let cases = [
            (&automatic, None, Some(Reason::RequiresApproval)),
            (&automatic, Some(&held), Some(Reason::RequiresApproval)),
            (&approved, Some(&held), Some(Reason::UpgradeHeld)),
            (&approved, None, None),
        ];

        for (row, (extension, held, expected)) in cases.into_iter().enumerate() {
            let step = Step { gains_rights: true, held, ..step(extension, &state) };

            assert_eq!(hold(step).map(|hold| hold.reason()), expected, "row {row}");
        }
    }

    #[test]
    fn a_step_waits_for_a_trial_then_for_approval_then_for_the_operator() {
        let automatic = with_spec(json!({}));
        let another_approved = with_spec(json!({"approval": "Manual", "approvedCSVs": ["2.0.0"]}));
        let approved = with_spec(json!({"approval": "Manual", "approvedCSVs": ["3.0.0"]}));
        let mut finished_trial = on_trial("1.0.0", "2.0.0");
        finished_trial.finish_rollout(&automatic, jiff::Timestamp::UNIX_EPOCH);

        let cases = [
            ("nothing holds it", &automatic, installed("2.0.0"), None, None),
            ("a first install", &another_approved, State::default(), None, Some(Reason::RequiresApproval)),
            (
                "another is approved",
                &another_approved,
                installed("2.0.0"),
                Some("busy"),
                Some(Reason::RequiresApproval),
            ),
            ("it is approved", &approved, installed("2.0.0"), None, None),
            ("the operator objects", &approved, installed("2.0.0"), Some("busy"), Some(Reason::NotUpgradeable)),
            ("what runs is on trial", &approved, finished_trial, None, Some(Reason::Stabilizing)),
            ("a fix for a rollout that hangs", &automatic, on_trial("1.0.0", "2.0.0"), None, None),
        ];

        for (case, extension, state, objection, expected) in cases {
            let objection = objection.map(String::from);
            let step = Step { objection, ..step(extension, &state) };

            assert_eq!(hold(step).map(|hold| hold.reason()), expected, "{case}");
        }
    }

    #[test]
    fn what_runs_already_needs_no_approval() {
        let extension = with_spec(json!({"approval": "Manual"}));
        let state = State::default();

        let step = Step { is_adoption: true, ..step(&extension, &state) };

        assert_eq!(hold(step), None);
    }
}
