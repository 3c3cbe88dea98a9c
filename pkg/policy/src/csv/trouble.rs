//! What a CSV's status says of an operator that does not run: whether it is in trouble, or what it waits for.
//!
//! A CSV whose pods cannot start stays `Installing` for five minutes, as under upstream OLM. Its `status.cause` lets a
//! Subscription and the client know at once.

use olm_api::{
    Cause,
    csv::{Phase, Reason, Requirement, RequirementStatus, Status},
};

/// Why an operator will not come up without help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble<'a> {
    /// Its pods do not run, for a known cause such as an image that cannot be pulled. The CSV may not have failed yet.
    PodsDoNotRun(&'a Cause),
    /// The CSV has failed for any other reason.
    Failed,
}

impl<'a> Trouble<'a> {
    pub fn of(status: &'a Status) -> Option<Self> {
        match &status.cause {
            Some(cause) => Some(Self::PodsDoNotRun(cause)),
            None if status.phase == Some(Phase::Failed) => Some(Self::Failed),
            None => None,
        }
    }
}

/// What keeps a CSV `Pending`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// This many CRDs have been created, and the API server is about to serve them.
    CrdsToBeEstablished(usize),
    /// Each entry names a requirement, and says what is wrong with it.
    UnmetRequirements(Vec<String>),
    /// The version before it reports that it is not upgradeable, in these words.
    NotUpgradeable(String),
}

/// How many unmet requirements a message names. The CSV's status has them all.
const NAMED_REQUIREMENTS: usize = 3;

impl Wait {
    pub fn of(status: &Status) -> Option<Self> {
        if status.phase != Some(Phase::Pending) {
            return None;
        }

        match status.reason {
            Some(Reason::OperatorConditionNotUpgradeable) => Some(Self::NotUpgradeable(status.message.clone())),
            Some(Reason::RequirementsNotMet) => Self::for_requirements(&status.requirement_status),
            _ => None,
        }
    }

    fn for_requirements(requirements: &[Requirement]) -> Option<Self> {
        let unmet = requirements.iter().filter(|requirement| !requirement.is_met());
        let (establishing, lacking): (Vec<_>, Vec<_>) =
            unmet.partition(|requirement| requirement.status == RequirementStatus::PresentNotAvailable);

        if !lacking.is_empty() {
            Some(Self::UnmetRequirements(lacking.into_iter().map(describe).collect()))
        } else if !establishing.is_empty() {
            Some(Self::CrdsToBeEstablished(establishing.len()))
        } else {
            None
        }
    }

    /// Whether it is part of every install, and ends by itself.
    pub fn is_normal(&self) -> bool {
        matches!(self, Self::CrdsToBeEstablished(_))
    }

    pub fn reason(&self) -> Reason {
        match self {
            Self::CrdsToBeEstablished(_) | Self::UnmetRequirements(_) => Reason::RequirementsNotMet,
            Self::NotUpgradeable(_) => Reason::OperatorConditionNotUpgradeable,
        }
    }

    pub fn message(&self) -> String {
        match self {
            Self::CrdsToBeEstablished(1) => "waiting for 1 CRD to be established".into(),
            Self::CrdsToBeEstablished(count) => format!("waiting for {count} CRDs to be established"),
            Self::UnmetRequirements(unmet) if unmet.len() > NAMED_REQUIREMENTS => {
                let named = unmet[..NAMED_REQUIREMENTS].join("; ");
                format!("it needs {named}; and {} more", unmet.len() - NAMED_REQUIREMENTS)
            }
            Self::UnmetRequirements(unmet) => format!("it needs {}", unmet.join("; ")),
            Self::NotUpgradeable(message) => message.clone(),
        }
    }
}

fn describe(requirement: &Requirement) -> String {
    let Requirement { group, version, kind, name, status, message, .. } = requirement;
    let detail = if message.is_empty() { status.as_str() } else { message };

    // A native API is a kind, and not an object with a name.
    if name.is_empty() {
        format!("the API {kind} of {} ({detail})", format!("{group}/{version}").trim_start_matches('/'))
    } else {
        format!("{kind} {name} ({detail})")
    }
}

#[cfg(test)]
mod tests {
    use olm_api::{CauseReason, json};
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_cause_and_the_phase_say_what_the_trouble_is_and_the_message_does_not() {
        let no_image = Cause::new(CauseReason::ImageNotPulled, "no image");
        let cases = [
            (json!({"phase": "Installing"}), None),
            (json!({"phase": "Installing", "reason": "InstallWaiting", "message": "waiting; cause: no image"}), None),
            (json!({"phase": "Installing", "cause": no_image}), Some(Trouble::PodsDoNotRun(&no_image))),
            (json!({"phase": "Failed", "cause": no_image}), Some(Trouble::PodsDoNotRun(&no_image))),
            (json!({"phase": "Failed"}), Some(Trouble::Failed)),
            (json!({"phase": "Succeeded"}), None),
        ];

        for (status, expected) in cases {
            assert_eq!(Trouble::of(&json::decode(&status).unwrap()), expected, "{status}");
        }
    }

    fn crd(name: &str, status: &str) -> Value {
        json!({"kind": "CRD", "name": name, "status": status})
    }

    #[test]
    fn a_pending_csv_names_what_it_lacks_and_only_counts_what_is_on_its_way() {
        let new = || crd("new", "PresentNotAvailable");
        let native = json!({"group": "", "version": "v2", "kind": "Pod", "status": "NotPresent", "message": "absent"});
        let cases = [
            (json!([crd("here", "Present")]), None),
            (json!([new()]), Some("waiting for 1 CRD to be established")),
            (json!([new(), new()]), Some("waiting for 2 CRDs to be established")),
            (json!([new(), crd("gone", "NotPresent")]), Some("it needs CRD gone (NotPresent)")),
            (json!([native]), Some("it needs the API Pod of v2 (absent)")),
            (
                json!(["a", "b", "c", "d"].map(|name| crd(name, "NotPresent"))),
                Some("it needs CRD a (NotPresent); CRD b (NotPresent); CRD c (NotPresent); and 1 more"),
            ),
        ];

        for (requirements, expected) in cases {
            let status = json!({"phase": "Pending", "reason": "RequirementsNotMet", "requirementStatus": requirements});
            let wait = Wait::of(&json::decode(&status).unwrap());

            assert_eq!(wait.map(|wait| wait.message()).as_deref(), expected, "{status}");
        }
    }
}
