//! Which user approved or rejected which bundle.
//!
//! An object does not say who wrote it, so the daemon notes that while the API server admits the write. This module
//! decides what is noted. Only the decisions that a write adds are put down to its author.

use std::collections::BTreeSet;

use jiff::Timestamp;
use olm_api::{Json, history::Approver};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The list is kept in an annotation, whose size is limited, and a spec may list any number of bundles.
const MAX_ATTRIBUTIONS: usize = 64;

/// What a spec says of one bundle, which it names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Decision {
    Approved(String),
    Rejected(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Attribution {
    decision: Decision,
    user: String,
    time: Timestamp,
}

/// The decisions in one object's spec whose authors are known, the oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attributions(Vec<Attribution>);

/// One write of an InstallPlan, a Subscription or a ClusterExtension.
pub struct Write<'a> {
    /// `null` if the write creates the object.
    pub old_spec: &'a Value,
    pub new_spec: &'a Value,
    pub user: &'a str,
    pub time: Timestamp,
}

impl Attributions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn author_of(&self, decision: &Decision) -> Option<Approver> {
        let attribution = self.0.iter().find(|attribution| attribution.decision == *decision)?;

        Some(Approver { by: attribution.user.clone(), at: Some(attribution.time) })
    }

    /// What is known once a write has been made.
    pub fn after(self, write: &Write) -> Self {
        let before = decisions_in(write.old_spec);
        let after = decisions_in(write.new_spec);

        let mut attributions = self.0;
        attributions.retain(|known| before.contains(&known.decision) && after.contains(&known.decision));

        for decision in after.difference(&before) {
            attributions.push(Attribution { decision: decision.clone(), user: write.user.into(), time: write.time });
        }

        let excess = attributions.len().saturating_sub(MAX_ATTRIBUTIONS);
        Self(attributions.split_off(excess))
    }
}

fn decisions_in(spec: &Value) -> BTreeSet<Decision> {
    let names_in = |list: &str| spec.list(list).iter().filter_map(Value::as_str).map(String::from);
    let mut decisions = BTreeSet::new();

    if spec["approved"] == true {
        decisions.extend(names_in("/clusterServiceVersionNames").map(Decision::Approved));
    }
    decisions.extend(names_in("/approvedCSVs").map(Decision::Approved));
    decisions.extend(names_in("/rejectedCSVs").map(Decision::Rejected));

    decisions
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// What is known after these writes, each of which is a user and the new spec. A write of `unseen` was not noted.
    fn known_after(writes: &[(&str, Value)]) -> Vec<String> {
        let mut known = Attributions::default();
        let mut old_spec = &Value::Null;

        for (user, new_spec) in writes {
            if *user != "unseen" {
                known = known.after(&Write { old_spec, new_spec, user, time: Timestamp::UNIX_EPOCH });
            }
            old_spec = new_spec;
        }
        known.0.iter().map(|known| format!("{} {:?}", known.user, known.decision)).collect()
    }

    #[test]
    fn a_decision_belongs_to_the_user_whose_write_added_it() {
        let plan = |approved: bool| json!({"approved": approved, "clusterServiceVersionNames": ["a"]});
        let approving = |bundles: &[&str]| json!({"approvedCSVs": bundles});
        let ann_a = r#"ann Approved("a")"#;

        let cases = [
            ("a plan that waits", vec![("ann", plan(false))], vec![]),
            ("a plan's approval", vec![("bob", plan(false)), ("ann", plan(true))], vec![ann_a]),
            ("a later write", vec![("ann", plan(true)), ("bob", plan(true))], vec![ann_a]),
            ("an approval taken back", vec![("ann", plan(true)), ("bob", plan(false))], vec![]),
            ("a second approval", vec![("bob", plan(true)), ("bob", plan(false)), ("ann", plan(true))], vec![ann_a]),
            ("an approval that was not seen", vec![("unseen", plan(true)), ("bob", plan(true))], vec![]),
            (
                "a longer list",
                vec![("ann", approving(&["a"])), ("bob", approving(&["b", "a"]))],
                vec![ann_a, r#"bob Approved("b")"#],
            ),
            ("a rejection", vec![("ann", json!({"rejectedCSVs": ["a"]}))], vec![r#"ann Rejected("a")"#]),
        ];

        for (case, writes, expected) in cases {
            assert_eq!(known_after(&writes), expected, "{case}");
        }
    }

    #[test]
    fn the_oldest_attributions_give_way() {
        let many: Vec<String> = (0..MAX_ATTRIBUTIONS).map(|number| number.to_string()).collect();
        let one_more = [&many[..], &["last".into()]].concat();

        let known = known_after(&[("ann", json!({"approvedCSVs": many})), ("bob", json!({"approvedCSVs": one_more}))]);

        assert_eq!(known.len(), MAX_ATTRIBUTIONS);
        assert_eq!(known[MAX_ATTRIBUTIONS - 1], r#"bob Approved("last")"#);
    }
}
