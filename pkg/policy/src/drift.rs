//! When an installed object is put back as it was shipped.

use olm_api::{Kind, Meta, kind, labels};
use serde_json::Value;

use crate::update;

/// Whether telling an added field from a default takes the API server's help. The other kinds have no defaults that
/// matter, or hold what is not the bundle's to decide.
pub fn has_server_defaults(kind: &Kind) -> bool {
    let plain = [kind::CONFIG_MAP, kind::SECRET, kind::SERVICE_ACCOUNT, kind::CRD, kind::OPERATOR_CONDITION];

    !plain.contains(kind) && kind.group() != kind::ROLE.group()
}

/// Whether `live` differs from what the API server says it would store if the object were written again. Defaults and
/// the work of admission plugins are in both, so they are no drift.
pub fn has_drifted(live: &Value, would_be_stored: &Value) -> bool {
    !update::content(live).eq(update::content(would_be_stored))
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
    use serde_json::json;

    use super::*;

    #[test]
    fn only_content_can_drift() {
        let stored = json!({"metadata": {"generation": 1}, "spec": {"privileged": false}});

        assert!(!has_drifted(&json!({"metadata": {}, "spec": {"privileged": false}, "status": {"ready": 1}}), &stored));
        assert!(has_drifted(&json!({"spec": {"privileged": false, "hostNetwork": true}}), &stored));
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
