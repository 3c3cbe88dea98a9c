//! The limits of a trial under `onFailure: Rollback`, which Subscriptions and ClusterExtensions state alike.

use jiff::Timestamp;
use olm_api::{field, subscription::Rollback};
use olm_policy::trial::{self, Trial, Verdict};
use olm_runtime::GoDuration;

const DEFAULT_STABILITY_PERIOD: GoDuration = GoDuration::secs(60);
const DEFAULT_DEADLINE: GoDuration = GoDuration::secs(300);

pub struct Limits {
    stability_period: GoDuration,
    deadline: GoDuration,
}

impl Limits {
    pub fn of(rollback: Option<&Rollback>) -> Self {
        let stated = rollback.cloned().unwrap_or_default();

        // A limit that is not set reads as `""`. Like any text that is not a duration, that gives the default.
        Self {
            stability_period: field::text(&stated.stability_period).parse().unwrap_or(DEFAULT_STABILITY_PERIOD),
            deadline: field::text(&stated.deadline).parse().unwrap_or(DEFAULT_DEADLINE),
        }
    }

    /// The verdict now. The arguments are those of [`Trial`].
    pub fn verdict(&self, started: Timestamp, available_since: Option<Timestamp>) -> Verdict {
        let trial =
            Trial { started, available_since, stability_period: self.stability_period.0, deadline: self.deadline.0 };

        trial::verdict(&trial, Timestamp::now())
    }

    /// Says that a bundle has failed its trial.
    pub fn failure(&self, bundle: &str) -> String {
        format!("{bundle} did not stay available for {} within {}", self.stability_period, self.deadline)
    }
}
