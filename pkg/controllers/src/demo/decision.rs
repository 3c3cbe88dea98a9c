//! Decides what to do about a Demo's operand. It does no I/O, so a table of cases tests it without a cluster.

use olm_api::{
    Condition, Demo, Kind, Meta,
    demo::{ConditionType, ManagementState, Reason},
};

/// An object that has the operand's name. It may be somebody else's.
#[derive(Clone, Debug, PartialEq)]
pub struct Existing {
    pub kind: Kind,
    pub metadata: Meta,
}

#[derive(Debug, PartialEq)]
pub struct Decision {
    pub action: Action,
    /// The condition `PrereqsSatisfied`. A removal has no prerequisites, and leaves that condition as it is.
    pub prerequisites: Option<Condition>,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    /// Create the operand, or bring it up to date.
    Write,
    /// Delete these objects, in this order.
    Delete(Vec<Existing>),
    /// Write nothing, because something else has the operand's name.
    WaitForName { message: String },
}

/// Decides for a Demo that is not `Unmanaged`. `existing` is in the order in which an operand is written.
pub fn decide(demo: &Demo, existing: Vec<Existing>) -> Decision {
    let state = &demo.spec.management_state;
    let is_own = |object: &Existing| object.metadata.is_owned_by(&demo.metadata);

    if *state == Some(ManagementState::Removed) {
        // The order is reversed, so that the Deployment goes before the ConfigMap that its pods mount.
        let own = existing.into_iter().rev().filter(is_own).collect();
        return Decision { action: Action::Delete(own), prerequisites: None };
    }

    let Some(foreign) = existing.iter().find(|object| !is_own(object)) else {
        let satisfied = Condition::new(ConditionType::PrereqsSatisfied, true, Reason::AsExpected, "");
        return Decision { action: Action::Write, prerequisites: Some(satisfied) };
    };

    let kind = &foreign.kind.kind;
    let key = foreign.metadata.key();
    let message = format!("{kind} {key} is not this Demo's; delete it, or set managementState to Force");
    let unsatisfied = Condition::new(ConditionType::PrereqsSatisfied, false, Reason::NameTaken, &message);

    let action = if *state == Some(ManagementState::Force) { Action::Write } else { Action::WaitForName { message } };
    Decision { action, prerequisites: Some(unsatisfied) }
}

#[cfg(test)]
mod tests {
    use olm_api::kind::{self, CONFIG_MAP, DEPLOYMENT, SERVICE};
    use serde_json::json;

    use super::*;
    use crate::demo::sample;

    fn foreign(kind: Kind) -> Existing {
        Existing { kind, metadata: Meta { namespace: "default".into(), name: "web-operand".into(), ..Meta::default() } }
    }

    fn own(kind: Kind) -> Existing {
        let mut object = foreign(kind);
        object.metadata.owner_references.push(sample(json!({})).metadata.as_controller(&kind::DEMO));
        object
    }

    struct Case {
        name: &'static str,
        state: &'static str,
        existing: Vec<Existing>,
        action: Action,
        prerequisites_met: Option<bool>,
    }

    #[test]
    fn the_state_and_the_owners_decide_the_action() {
        let service_is_taken =
            "Service default/web-operand is not this Demo's; delete it, or set managementState to Force";
        let cases = [
            Case {
                name: "a Demo without a state is managed",
                state: "",
                existing: vec![],
                action: Action::Write,
                prerequisites_met: Some(true),
            },
            Case {
                name: "its own objects are kept up to date",
                state: "Managed",
                existing: vec![own(CONFIG_MAP), own(SERVICE), own(DEPLOYMENT)],
                action: Action::Write,
                prerequisites_met: Some(true),
            },
            Case {
                name: "the first foreign object is named, and nothing is written",
                state: "Managed",
                existing: vec![own(CONFIG_MAP), foreign(SERVICE), foreign(DEPLOYMENT)],
                action: Action::WaitForName { message: service_is_taken.into() },
                prerequisites_met: Some(false),
            },
            Case {
                name: "force writes over a foreign object, and still reports it",
                state: "Force",
                existing: vec![foreign(CONFIG_MAP)],
                action: Action::Write,
                prerequisites_met: Some(false),
            },
            Case {
                name: "a removal deletes only its own objects, the Deployment first",
                state: "Removed",
                existing: vec![own(CONFIG_MAP), foreign(SERVICE), own(DEPLOYMENT)],
                action: Action::Delete(vec![own(DEPLOYMENT), own(CONFIG_MAP)]),
                prerequisites_met: None,
            },
        ];

        for case in cases {
            let decision = decide(&sample(json!({"managementState": case.state})), case.existing);

            assert_eq!(decision.action, case.action, "{}", case.name);
            assert_eq!(
                decision.prerequisites.as_ref().map(Condition::is_true),
                case.prerequisites_met,
                "{}",
                case.name
            );
        }
    }
}
