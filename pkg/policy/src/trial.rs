//! Whether an upgrade under `onFailure: Rollback` has proved itself, for Subscriptions and ClusterExtensions alike.
//!
//! The new version must stay available for the stability period, and must have done so by the deadline.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use olm_api::{
    Condition, Conditions,
    builtin::{Deployment, deployment::ConditionType},
};

/// How the new version of an operator has done, and the limits that it is held to.
pub struct Trial {
    /// From when the deadline counts.
    pub started: Timestamp,
    /// From [`available_since`].
    pub available_since: Option<Timestamp>,
    pub stability_period: Duration,
    pub deadline: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Stable,
    /// Ask again after this long, even if nothing changes.
    Undecided(Duration),
    Failed,
}

/// Since when all of these Deployments have been rolled out and available, but no earlier than `earliest`. `None` if
/// they are not now.
pub fn available_since(earliest: Timestamp, deployments: &[Arc<Deployment>]) -> Option<Timestamp> {
    let mut since = earliest;

    for deployment in deployments {
        if olm_render::deployment::waiting_for(deployment).is_some() {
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

    match time_left(trial.started, trial.deadline, now) {
        Some(until_deadline) => Verdict::Undecided(until_stable.min(until_deadline)),
        None => Verdict::Failed,
    }
}

/// `None` once the period is over. A start in the future, which another machine's clock can give, counts as now.
fn time_left(start: Timestamp, period: Duration, now: Timestamp) -> Option<Duration> {
    let elapsed = Duration::try_from(now.duration_since(start)).unwrap_or_default();
    period.checked_sub(elapsed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plans::samples::at;

    fn undecided(seconds: u64) -> Verdict {
        Verdict::Undecided(Duration::from_secs(seconds))
    }

    #[test]
    fn a_version_must_stay_available_for_the_period_within_the_deadline() {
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
            let trial = Trial {
                started: at(100),
                available_since: available_since.map(at),
                stability_period: Duration::from_secs(60),
                deadline: Duration::from_secs(300),
            };
            assert_eq!(verdict(&trial, at(now)), expected, "available since {available_since:?}, at {now}");
        }
    }
}
