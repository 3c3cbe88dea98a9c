//! When the [trial](crate::trial) of a Subscription's new CSV starts, and since when that CSV has been available.

use std::sync::Arc;

use jiff::Timestamp;
use olm_api::{
    Csv,
    builtin::Deployment,
    csv::{Phase, Reason},
};

use crate::trial;

/// Since when all of an operator's Deployments have been rolled out and available. `None` if they are not now.
pub fn available_since(csv: &Csv, find_deployment: impl Fn(&str) -> Option<Arc<Deployment>>) -> Option<Timestamp> {
    if csv.status.phase != Some(Phase::Succeeded) {
        return None;
    }

    let wanted = &csv.spec.install.spec.deployments;
    let deployments: Option<Vec<_>> = wanted.iter().map(|deployment| find_deployment(&deployment.name)).collect();

    trial::available_since(csv.metadata.created_at()?, &deployments?)
}

/// From when the deadline counts. Nothing was being installed before the daemon started, so earlier time does not
/// count against the version.
pub fn started(csv: &Csv, daemon_started: Timestamp, now: Timestamp) -> Timestamp {
    released_at(csv, now).map_or(daemon_started, |released| released.max(daemon_started))
}

/// When a CSV became free to install. The old version may hold up its upgrade for as long as it likes.
fn released_at(csv: &Csv, now: Timestamp) -> Option<Timestamp> {
    let history = &csv.status.conditions;
    let last_hold = history.iter().rposition(|entry| entry.reason == Some(Reason::OperatorConditionNotUpgradeable));

    let Some(last_hold) = last_hold else {
        return csv.metadata.created_at();
    };
    match history.get(last_hold + 1) {
        Some(release) => release.last_update_time,
        None => Some(now),
    }
}

#[cfg(test)]
mod tests {
    use olm_api::json;
    use serde_json::{Value, json};

    use super::*;
    use crate::plans::samples::at;

    /// A CSV with one Deployment, which was created at second 100.
    fn csv(status: Value) -> Csv {
        let spec = json!({"install": {"spec": {"deployments": [{"name": "manager"}]}}});
        json::decode(&json!({"metadata": {"creationTimestamp": at(100).to_string()}, "spec": spec, "status": status}))
            .unwrap()
    }

    #[test]
    fn the_deadline_counts_from_when_the_version_could_be_installed() {
        let hold = json!({"reason": "OperatorConditionNotUpgradeable"});
        let release = json!({"reason": "AllRequirementsMet", "lastUpdateTime": at(900).to_string()});

        // Each case gives the CSV's history, the second at which the daemon started, and that at which the trial does.
        let cases =
            [(json!([]), 0, 100), (json!([]), 950, 950), (json!([hold]), 0, 1000), (json!([hold, release]), 0, 900)];

        for (history, daemon_started, expected) in cases {
            let csv = csv(json!({"conditions": history}));

            assert_eq!(started(&csv, at(daemon_started), at(1000)), at(expected), "{history}");
        }
    }

    #[test]
    fn an_operator_is_available_since_its_last_rollout_ended() {
        let deployment = |available: &str, available_at: i64, rolled_out_at: i64| {
            let conditions = json!([
                {"type": "Available", "status": available, "lastTransitionTime": at(available_at).to_string()},
                {"type": "Progressing", "status": "True", "lastUpdateTime": at(rolled_out_at).to_string()},
            ]);
            Some(Arc::new(json::decode::<Deployment>(&json!({"status": {"conditions": conditions}})).unwrap()))
        };
        let cases = [
            ("Succeeded", deployment("True", 10, 20), Some(100)),
            ("Succeeded", deployment("True", 10, 130), Some(130)),
            ("Succeeded", deployment("True", 150, 130), Some(150)),
            ("Succeeded", deployment("False", 150, 130), None),
            ("Succeeded", None, None),
            ("Installing", deployment("True", 10, 130), None),
        ];

        for (phase, deployment, expected) in cases {
            let since = available_since(&csv(json!({"phase": phase})), |_| deployment.clone());
            assert_eq!(since, expected.map(at), "{phase} {deployment:?}");
        }
    }
}
