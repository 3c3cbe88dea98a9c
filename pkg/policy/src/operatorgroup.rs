//! What an OperatorGroup's status and its list of provided APIs should hold.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use olm_api::{
    Condition, Conditions, Csv, Meta, OperatorGroup,
    builtin::Partial,
    kind,
    operatorgroup::{ConditionType, Reason, Status},
    selector::Selector,
    time,
};

/// What a global group has in `status.namespaces`.
const ALL_NAMESPACES: &str = "";

/// What a group's status depends on, besides its spec.
pub struct Observed<'a> {
    /// At least the namespaces that the group's [`selector`] matches, if it has one, in the order of their names.
    pub namespaces: &'a [Arc<Partial>],
    /// How many groups its namespace has, itself included.
    pub groups_in_namespace: usize,
    /// The ServiceAccount that it names, if that exists.
    pub service_account: Option<&'a Meta>,
}

/// The selector that picks a group's targets. A list of targets outranks it, and an empty one counts as none.
pub fn selector(group: &OperatorGroup) -> Option<&Selector> {
    if !group.spec.target_namespaces.is_empty() {
        return None;
    }
    group.spec.selector.as_ref().filter(|selector| !selector.is_empty())
}

/// The namespaces that a group serves, in order.
pub fn targets(group: &OperatorGroup, namespaces: &[Arc<Partial>]) -> Vec<String> {
    if let Some(selector) = selector(group) {
        let selected = namespaces.iter().filter(|namespace| selector.matches(&namespace.metadata.labels));
        return selected.map(|namespace| namespace.metadata.name.clone()).collect();
    }
    if group.spec.target_namespaces.is_empty() {
        return vec![ALL_NAMESPACES.into()];
    }

    // An empty name in the list must not make the group global.
    let mut listed = BTreeSet::from_iter(&group.spec.target_namespaces);
    listed.retain(|name| !name.is_empty());
    listed.into_iter().cloned().collect()
}

/// The status that a group should have. It equals the stored one if nothing has changed.
pub fn status(group: &OperatorGroup, observed: &Observed, now: Timestamp) -> Status {
    let mut status = group.status.clone();

    // Upstream stores the targets in any order, which is no reason to write them again.
    let targets = targets(group, observed.namespaces);
    let mut stored_targets = status.namespaces.clone();
    stored_targets.sort();
    if stored_targets != targets {
        status.namespaces = targets;
    }

    status.service_account_ref = observed.service_account.map(|account| account.reference(&kind::SERVICE_ACCOUNT));
    set_conditions(&mut status.conditions, group, observed, now);

    if status != group.status || status.last_updated.is_none() {
        status.last_updated = Some(time::whole_seconds(now));
    }
    status
}

/// Each condition is present only while something is wrong.
fn set_conditions(conditions: &mut Vec<Condition>, group: &OperatorGroup, observed: &Observed, now: Timestamp) {
    let type_ = ConditionType::MultipleOperatorGroup;
    if observed.groups_in_namespace > 1 {
        let message = "Multiple OperatorGroup found in the same namespace";
        conditions.set_at(Condition::new(type_, true, Reason::MultipleOperatorGroupsFound, message), now);
    } else {
        conditions.unset(type_);
    }

    let type_ = ConditionType::OperatorGroupServiceAccount;
    if let Some(name) = &group.spec.service_account_name
        && observed.service_account.is_none()
    {
        let message = format!("ServiceAccount {name} not found");
        conditions.set_at(Condition::new(type_, true, Reason::ServiceAccountNotFound, message), now);
    } else {
        conditions.unset(type_);
    }

    let type_ = ConditionType::InvalidTargetNamespaces;
    if group.spec.target_namespaces.iter().any(String::is_empty) {
        let message = "an empty name is ignored; list none to target all";
        conditions.set_at(Condition::new(type_, true, Reason::EmptyName, message), now);
    } else {
        conditions.unset(type_);
    }
}

/// The group's provided APIs, without those that none of its operators provides any more. `None` if none is to go.
pub fn pruned_apis(group: &OperatorGroup, operators: &[Arc<Csv>]) -> Option<BTreeSet<String>> {
    if group.spec.static_provided_apis {
        return None;
    }

    let staying = operators.iter().filter(|csv| !csv.metadata.is_deleting());
    let provided: BTreeSet<String> = staying.flat_map(|csv| olm_render::group::provided(&csv.spec)).collect();
    let listed = group.provided_apis();

    if listed.is_subset(&provided) { None } else { Some(&listed & &provided) }
}

#[cfg(test)]
mod tests {
    use olm_api::{json, labels};
    use serde::de::DeserializeOwned;
    use serde_json::{Value, json};

    use super::*;

    const ALONE: Observed = Observed { namespaces: &[], groups_in_namespace: 1, service_account: None };

    fn decode<T: DeserializeOwned>(object: Value) -> T {
        json::decode(&object).unwrap()
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn targets_are_listed_or_selected_or_else_all() {
        let namespace = |name, team| Arc::new(decode(json!({"metadata": {"name": name, "labels": {"team": team}}})));
        let namespaces = [namespace("a", "red"), namespace("b", "blue"), namespace("c", "red")];
        let team = |name| json!({"matchLabels": {"team": name}});

        let cases = [
            (json!({}), vec![""]),
            (json!({"selector": {}}), vec![""]),
            (json!({"selector": team("red")}), vec!["a", "c"]),
            (json!({"selector": team("green")}), vec![]),
            (json!({"selector": team("red"), "targetNamespaces": ["b"]}), vec!["b"]),
            (json!({"targetNamespaces": ["z", "", "a", "z"]}), vec!["a", "z"]),
            (json!({"targetNamespaces": [""]}), vec![]),
        ];

        for (spec, expected) in cases {
            assert_eq!(targets(&decode(json!({"spec": spec})), &namespaces), expected, "{spec}");
        }
    }

    #[test]
    fn a_condition_shows_each_thing_that_is_wrong() {
        let account = Meta::default();
        let scoped = json!({"serviceAccountName": "installer"});

        let cases = [
            (json!({}), ALONE, vec![]),
            (json!({}), Observed { groups_in_namespace: 2, ..ALONE }, vec!["MultipleOperatorGroupsFound"]),
            (scoped.clone(), ALONE, vec!["ServiceAccountNotFound"]),
            (scoped, Observed { service_account: Some(&account), ..ALONE }, vec![]),
            (json!({"targetNamespaces": ["", "a"]}), ALONE, vec!["EmptyName"]),
        ];

        for (spec, observed, expected) in cases {
            let stale = json!({"conditions": [{"type": "MultipleOperatorGroup", "status": "True"}]});
            let status = status(&decode(json!({"spec": spec, "status": stale})), &observed, at(1));

            let reasons: Vec<_> = status.conditions.iter().map(|condition| condition.reason.as_str()).collect();
            assert_eq!(reasons, expected, "{spec}");
        }
    }

    #[test]
    fn the_time_moves_only_with_a_change() {
        let cases = [(["b", "a"], Some(at(1)), at(1)), (["b", "a"], None, at(2)), (["a", "c"], Some(at(1)), at(2))];

        for (stored_targets, last_updated, expected) in cases {
            let mut group: OperatorGroup = decode(json!({"spec": {"targetNamespaces": ["a", "b"]}}));
            group.status = Status { namespaces: stored_targets.map(String::from).into(), last_updated, ..group.status };

            assert_eq!(status(&group, &ALONE, at(2)).last_updated, Some(expected), "{stored_targets:?}");
        }
    }

    #[test]
    fn an_api_that_no_operator_provides_is_pruned_unless_the_list_is_static() {
        let owned = json!([{"name": "as.example.com", "version": "v1", "kind": "A"}]);
        let operators = [Arc::new(decode(json!({"spec": {"customresourcedefinitions": {"owned": owned}}})))];

        let cases = [
            ("", false, None),
            ("A.v1.example.com", false, None),
            ("A.v1.example.com,B.v1.example.com", false, Some(["A.v1.example.com".to_owned()].into())),
            ("B.v1.example.com", true, None),
        ];

        for (listed, is_static, expected) in cases {
            let metadata = json!({"annotations": {labels::PROVIDED_APIS: listed}});
            let group = decode(json!({"metadata": metadata, "spec": {"staticProvidedAPIs": is_static}}));

            assert_eq!(pruned_apis(&group, &operators), expected, "{listed}");
        }
    }
}
