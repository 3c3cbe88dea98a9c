//! The bundles that an extension must not run, and the trials in which upgrades earn that.
//!
//! A bundle is rejected by an admin, in the spec, or by failing its [trial](crate::trial), in the state. Either kind
//! of rejection leads to the same [rollback](crate::rollback).

use jiff::Timestamp;
use olm_api::{ClusterExtension, field, labels};
use serde::{Deserialize, Serialize};

use super::{Revision, State};

/// An upgrade that is rolled back unless it becomes stable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub bundle: String,
    pub started: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedTrial {
    pub bundle: String,
    /// A sentence that begins with the bundle's name.
    pub message: String,
}

impl State {
    /// The names of all the bundles that must not run.
    pub fn rejections(&self, extension: &ClusterExtension) -> Vec<String> {
        [extension.spec.rejected_csvs.clone(), self.failed_bundles()].concat()
    }

    pub fn failed_bundles(&self) -> Vec<String> {
        self.failed.iter().map(|trial| trial.bundle.clone()).collect()
    }

    pub fn rejects(&self, extension: &ClusterExtension, bundle: &str) -> bool {
        self.rejection(extension, bundle).is_some()
    }

    /// Says that a bundle is rejected, and how to try it again. `None` if it is not.
    pub fn rejection(&self, extension: &ClusterExtension, bundle: &str) -> Option<String> {
        let is_listed = extension.spec.rejected_csvs.iter().any(|rejected| rejected == bundle);
        let unlist = "remove it from spec.rejectedCSVs";

        let Some(failed) = self.failed.iter().find(|trial| trial.bundle == bundle) else {
            return is_listed.then(|| format!("{bundle} is rejected; to try it again, {unlist}"));
        };

        let mut way_out = format!("give the annotation {} a new value", labels::RETRY);
        if is_listed {
            way_out = format!("{unlist} and {way_out}");
        }
        Some(format!("{}; it is rejected, and to try it again, {way_out}", failed.message))
    }

    /// Drops the failed trials and hooks if the retry annotation has a new value, and a trial that is no longer asked for.
    pub fn forget_stale_trials(&mut self, extension: &ClusterExtension) {
        let retry = field::optional(extension.metadata.annotation(labels::RETRY));

        if retry != self.observed_retry {
            self.observed_retry = retry;
            self.failed.clear();
            self.retry_failed_hooks();
        }
        if !extension.spec.rolls_back() {
            self.trial = None;
        }
    }

    /// Only an upgrade from a bundle that may run again is put on trial. Nothing else has a way back.
    pub(super) fn begin_trial(&mut self, extension: &ClusterExtension, revision: &Revision, now: Timestamp) {
        self.trial = None;

        if let Some(installed) = &self.installed
            && extension.spec.rolls_back()
            && !self.rejects(extension, &installed.name)
            && revision.precedence() > self.installed_precedence()
        {
            self.trial = Some(Trial { bundle: revision.name.clone(), started: now });
        }
    }

    /// The name of the installed bundle, if it has been rolled out and has yet to prove stable.
    pub fn installed_on_trial(&self) -> Option<&str> {
        let trial = self.trial.as_ref()?;

        if self.installed.as_ref()?.name == trial.bundle { Some(&trial.bundle) } else { None }
    }

    /// The operator is now past the bundles that failed earlier, so they need not be remembered.
    pub fn pass_trial(&mut self) {
        self.trial = None;
        self.failed.clear();
    }

    pub fn fail_trial(&mut self, message: String) {
        if let Some(Trial { bundle, .. }) = self.trial.take() {
            self.failed.push(FailedTrial { bundle, message });
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::extension::samples::{installed, on_trial, revision, with_spec};

    #[test]
    fn only_an_upgrade_with_a_way_back_is_put_on_trial() {
        let rolls_back = json!({"onFailure": "Rollback"});
        let cases = [
            ("an upgrade", rolls_back.clone(), installed("1.0.0"), true),
            ("an upgrade under Retry", json!({"onFailure": "Retry"}), installed("1.0.0"), false),
            ("a first install", rolls_back.clone(), State::default(), false),
            ("a downgrade", rolls_back.clone(), installed("3.0.0"), false),
            ("a rollback", rolls_back, on_trial("2.0.0", "3.0.0"), false),
            (
                "it leaves a rejected one",
                json!({"onFailure": "Rollback", "rejectedCSVs": ["1.0.0"]}),
                installed("1.0.0"),
                false,
            ),
        ];

        for (case, spec, mut state, is_on_trial) in cases {
            state.begin_rollout(&with_spec(spec), revision("2.0.0"), Timestamp::UNIX_EPOCH);

            assert_eq!(state.trial.is_some(), is_on_trial, "{case}");
        }
    }

    #[test]
    fn a_failed_trial_rejects_its_bundle_until_the_retry_annotation_changes() {
        let mut extension = with_spec(json!({"onFailure": "Rollback"}));
        let mut state = on_trial("1.0.0", "2.0.0");

        state.fail_trial("2.0.0 failed".into());
        state.forget_stale_trials(&extension);
        let rejection = state.rejection(&extension, "2.0.0").unwrap();
        assert!(rejection.starts_with("2.0.0 failed") && rejection.contains(labels::RETRY), "{rejection}");

        extension.metadata.annotations.insert(labels::RETRY.into(), "1".into());
        state.forget_stale_trials(&extension);
        assert!(!state.rejects(&extension, "2.0.0"));
    }
}
