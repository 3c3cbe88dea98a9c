//! What the status of an OperatorCondition should hold.
//!
//! An operator of the v2 API writes `spec.conditions`, which the daemon copies to the status. An operator of the v1 API
//! writes the status itself, and what it says there is not the daemon's to erase.

use olm_api::operatorcondition::Status;
use olm_api::{Condition, Conditions, OperatorCondition};

pub fn status(object: &OperatorCondition) -> Status {
    let stated = &object.spec.conditions;
    let generation = object.metadata.generation;

    let mut conditions: Vec<_> =
        stated.iter().map(|condition| Condition { observed_generation: generation, ..condition.clone() }).collect();
    for condition in &object.status.conditions {
        let is_copy = object.status.copied.contains(&condition.type_) || stated.find(&condition.type_).is_some();
        if !is_copy {
            conditions.push(condition.clone());
        }
    }

    Status { conditions, copied: stated.iter().map(|condition| condition.type_.clone()).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn upgradeable(status: &str, observed_generation: i64) -> Value {
        json!([{"type": "Upgradeable", "status": status, "observedGeneration": observed_generation}])
    }

    #[test]
    fn an_upgrade_is_held_by_what_the_operator_says_through_either_api() {
        let busy = upgradeable("False", 0);
        let free = upgradeable("True", 0);
        let cases = [
            ("nothing is said", json!({}), json!({}), false),
            ("the spec says no", json!({"conditions": busy}), json!({}), true),
            ("the status says no", json!({}), json!({"conditions": busy}), true),
            ("the status says yes", json!({}), json!({"conditions": free}), false),
            ("the status said yes earlier", json!({}), json!({"conditions": upgradeable("True", 1)}), true),
            ("the spec outranks the status", json!({"conditions": free}), json!({"conditions": busy}), false),
            ("an admin outranks both", json!({"overrides": free}), json!({"conditions": busy}), false),
            ("the spec no longer says no", json!({}), json!({"conditions": busy, "copied": ["Upgradeable"]}), false),
        ];

        for (case, spec, stored, is_held) in cases {
            let object = json!({"metadata": {"generation": 2}, "spec": spec, "status": stored});
            let mut object: OperatorCondition = serde_json::from_value(object).unwrap();

            object.status = status(&object);

            assert_eq!(object.upgrade_blocker().is_some(), is_held, "{case}");
            assert_eq!(status(&object), object.status, "{case}");
        }
    }
}
