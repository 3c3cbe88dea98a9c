//! Whether an upgrade under `onFailure: Rollback` has proved itself.
//!
//! The new version must stay available for the stability period, and must have done so by the deadline.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use olm_api::{
    Condition, Conditions, Csv,
    builtin::{Deployment, deployment::ConditionType},
    csv::{Phase, Reason},
};

/// The new version of an operator, and the limits that its Subscription sets.
pub struct Trial<'a> {
    pub csv: &'a Csv,
    /// From [`available_since`].
    pub available_since: Option<Timestamp>,
    pub stability_period: Duration,
    pub deadline: Duration,
    /// Nothing was being installed before this, so earlier time does not count against the version.
    pub daemon_started: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Stable,
    /// Ask again after this long, even if nothing changes.
    Undecided(Duration),
    Failed,
}

/// Since when all of an operator's Deployments have been rolled out and available. `None` if they are not now.
pub fn available_since(csv: &Csv, find_deployment: impl Fn(&str) -> Option<Arc<Deployment>>) -> Option<Timestamp> {
    if csv.status.phase != Some(Phase::Succeeded) {
        return None;
    }

    let mut since = csv.metadata.created_at()?;
    for wanted in &csv.spec.install.spec.deployments {
        let deployment = find_deployment(&wanted.name)?;
        if deployment.waiting_for().is_some() {
            return None;
        }

        // A Deployment may stay available throughout an upgrade, so the end of its rollout counts too.
        let conditions = &deployment.status.conditions;
        let became_available = conditions.find(ConditionType::Available).and_then(Condition::transitioned_at);
        let rolled_out = conditions.find(ConditionType::Progressing).and_then(Condition::updated_at);

        if let Some(later) = became_available.max(rolled_out) {
            since = since.max(later);
        }
    }
    Some(since)
}

pub fn verdict(trial: &Trial, now: Timestamp) -> Verdict {
    let mut until_stable = Duration::MAX;
    if let Some(since) = trial.available_since {
        match time_left(since, trial.stability_period, now) {
            Some(left) => until_stable = left,
            None => return Verdict::Stable,
        }
    }

    let start = match released_at(trial.csv, now) {
        Some(released) => released.max(trial.daemon_started),
        None => trial.daemon_started,
    };
    match time_left(start, trial.deadline, now) {
        Some(until_deadline) => Verdict::Undecided(until_stable.min(until_deadline)),
        None => Verdict::Failed,
    }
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

/// `None` once the period is over. A start in the future, which another machine's clock can give, counts as now.
fn time_left(start: Timestamp, period: Duration, now: Timestamp) -> Option<Duration> {
    let elapsed = Duration::try_from(now.duration_since(start)).unwrap_or_default();
    period.checked_sub(elapsed)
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

    fn undecided(seconds: u64) -> Verdict {
        Verdict::Undecided(Duration::from_secs(seconds))
    }

    fn trial(csv: &Csv) -> Trial<'_> {
        Trial {
            csv,
            available_since: None,
            stability_period: Duration::from_secs(60),
            deadline: Duration::from_secs(300),
            daemon_started: at(0),
        }
    }

    #[test]
    fn a_version_must_stay_available_for_the_period_within_the_deadline() {
        let csv = csv(json!({}));

        // Each case gives the second since which the version has been available, and the second that it is now.
        let cases = [
            (None, 110, undecided(290)),
            (Some(120), 130, undecided(50)),
            (Some(120), 181, Verdict::Stable),
            (Some(380), 390, undecided(10)),
            (Some(380), 401, Verdict::Failed),
            (None, 401, Verdict::Failed),
            (Some(120), 9000, Verdict::Stable),
            (Some(200), 150, undecided(60)),
        ];

        for (available_since, now, expected) in cases {
            let trial = Trial { available_since: available_since.map(at), ..trial(&csv) };
            assert_eq!(verdict(&trial, at(now)), expected, "available since {available_since:?}, at {now}");
        }
    }

    #[test]
    fn the_deadline_counts_from_when_the_version_could_be_installed() {
        let hold = json!({"reason": "OperatorConditionNotUpgradeable"});
        let release = json!({"reason": "AllRequirementsMet", "lastUpdateTime": at(900).to_string()});

        // Each case gives the CSV's history, and the second at which the daemon started.
        let cases = [
            (json!([]), 0, Verdict::Failed),
            (json!([]), 950, undecided(250)),
            (json!([hold]), 0, undecided(300)),
            (json!([hold, release]), 0, undecided(200)),
        ];

        for (history, daemon_started, expected) in cases {
            let csv = csv(json!({"conditions": history}));
            let trial = Trial { daemon_started: at(daemon_started), ..trial(&csv) };

            assert_eq!(verdict(&trial, at(1000)), expected, "{history}");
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
