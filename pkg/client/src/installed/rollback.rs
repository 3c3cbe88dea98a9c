//! Which version a rollback would reject, and which it would return to, and how it has ended.

use olm_api::{ClusterExtension, Csv, InstallPlan, Subscription, installplan::Phase};
use olm_policy::rollback::History;
use serde::{Deserialize, Serialize};

use super::{Installed, State};

/// What a rollback would do. The request for one must quote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rollback {
    /// The UID of the Subscription or ClusterExtension.
    pub uid: String,
    /// The bundle that is rejected.
    pub from: String,
    pub to: String,
}

impl Rollback {
    pub(super) fn of_subscription(
        subscription: &Subscription,
        installed: &Csv,
        plan: Option<&InstallPlan>,
    ) -> Option<Self> {
        let status = &subscription.status;
        let is_stuck = plan.is_some_and(|plan| plan.is_held() || plan.status.phase == Some(Phase::Failed));
        let uid = subscription.metadata.uid.clone();

        let rollback = if is_stuck && status.current_csv != status.installed_csv {
            // An upgrade that cannot start is given up first, which leaves the version that runs in place.
            Self { uid, from: status.current_csv.clone().unwrap_or_default(), to: status.installed_csv.clone()? }
        } else if status.previous_csv == installed.spec.replaces {
            Self { uid, from: status.installed_csv.clone()?, to: status.previous_csv.clone()? }
        } else {
            return None;
        };

        if subscription.rejected_csvs().any(|rejected| *rejected == rollback.to) {
            return None;
        }
        Some(rollback)
    }

    pub(super) fn of_extension(extension: &ClusterExtension) -> Option<Self> {
        let history = History::of_status(extension.status.install.as_ref()?);
        let from = history.current()?.name.clone();
        let rejected: Vec<String> = extension.rejected_csvs().cloned().collect();
        let to = history.destination(&rejected)?.name.clone();

        Some(Self { uid: extension.metadata.uid.clone(), from, to })
    }
}

impl Installed {
    /// How a rollback from this bundle has ended, or `None` while it is under way. The error is why it was refused.
    pub fn rollback_outcome(&self, from: &str) -> Option<Result<(), String>> {
        if let Some(refusal) = &self.refusal {
            return Some(Err(refusal.clone()));
        }

        let is_back = self.runs && !self.has_csv(from) && self.state != State::Progressing;
        if is_back { Some(Ok(())) } else { None }
    }
}
