//! What counts as drift, and when it is put back.
//!
//! `comparison` finds the fields that have drifted, `field` names them and their managers, and [`contest`] slows the
//! repair of those that somebody keeps changing.

mod comparison;
pub mod contest;
mod field;

use std::collections::BTreeSet;

use olm_api::{Kind, Meta, StringMap, kind, labels};

pub use self::{
    comparison::{LastWrite, Versions, differences},
    field::FieldPath,
};
use crate::update;

/// Whether telling an added field from a default takes the API server's help. The other kinds have no defaults that
/// matter, or hold what is not the bundle's to decide.
pub fn has_server_defaults(kind: &Kind) -> bool {
    let plain = [kind::CONFIG_MAP, kind::SECRET, kind::SERVICE_ACCOUNT, kind::CRD, kind::OPERATOR_CONDITION];

    !plain.contains(kind) && kind.group() != kind::ROLE.group()
}

/// The owners, and the labels and annotations of OLM's own, in which two versions of an object differ. These say whose
/// the object is and what it was made from, so it takes no dry run to know that they must be written.
pub fn changed_marks(live: &Meta, next: &Meta) -> Vec<FieldPath> {
    let owners = |object: &Meta| BTreeSet::from_iter(object.owner_references.iter().map(|owner| owner.uid.clone()));

    let mut changed = changed_keys("labels", &live.labels, &next.labels);
    changed.extend(changed_keys("annotations", &live.annotations, &next.annotations));
    if owners(live) != owners(next) {
        changed.push(FieldPath::of(&["metadata", "ownerReferences"]));
    }
    changed
}

fn changed_keys(map: &str, live: &StringMap, next: &StringMap) -> Vec<FieldPath> {
    let mut keys: BTreeSet<_> = live.keys().chain(next.keys()).collect();
    keys.retain(|key| update::is_olms_own(key) && *key != labels::SHIPPED && live.get(*key) != next.get(*key));

    keys.into_iter().map(|key| FieldPath::of(&["metadata", map, key])).collect()
}

/// Kinds without which an operator cannot run. One that is missing is made again even where drift is ignored.
fn is_vital(kind: &Kind) -> bool {
    let vital = [
        kind::SERVICE_ACCOUNT,
        kind::DEPLOYMENT,
        kind::SERVICE,
        kind::CRD,
        kind::API_SERVICE,
        kind::VALIDATING_WEBHOOK,
        kind::MUTATING_WEBHOOK,
        kind::OPERATOR_CONDITION,
    ];
    vital.contains(kind)
}

/// How far an extension has got with the set of objects that it now wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollout {
    /// Some may never have been written.
    Unfinished,
    Complete,
}

/// Whether an extension that ignores drift leaves an object as it finds it, edited or missing.
pub fn is_ignored(kind: &Kind, live: Option<&Meta>, fingerprint: &str, rollout: Rollout) -> bool {
    match live {
        Some(live) => live.annotation(labels::FINGERPRINT) == fingerprint,
        None => rollout == Rollout::Complete && !is_vital(kind),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_olms_own_keys_are_marks() {
        let annotations = [labels::FINGERPRINT, labels::SHIPPED, "injected-at"].map(|key| (key.into(), "new".into()));
        let next = Meta { annotations: annotations.into(), ..Meta::default() };

        let fingerprint = FieldPath::of(&["metadata", "annotations", labels::FINGERPRINT]);
        assert_eq!(changed_marks(&Meta::default(), &next), [fingerprint]);
    }

    #[test]
    fn ignoring_drift_still_writes_new_settings_and_what_is_vital() {
        let written_from = |fingerprint: &str| Meta {
            annotations: [(labels::FINGERPRINT.into(), fingerprint.into())].into(),
            ..Meta::default()
        };

        let cases = [
            (kind::DEPLOYMENT, Some(written_from("now")), Rollout::Complete, true),
            (kind::DEPLOYMENT, Some(written_from("earlier")), Rollout::Complete, false),
            (kind::CONFIG_MAP, None, Rollout::Complete, true),
            (kind::CONFIG_MAP, None, Rollout::Unfinished, false),
            (kind::SERVICE_ACCOUNT, None, Rollout::Complete, false),
        ];

        for (kind, live, rollout, expected) in cases {
            assert_eq!(is_ignored(&kind, live.as_ref(), "now", rollout), expected, "{} {rollout:?}", kind.kind);
        }
    }
}
