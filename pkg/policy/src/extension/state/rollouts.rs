//! The beginning and the end of a rollout, and the history that they leave.

use jiff::Timestamp;
use olm_api::{
    ClusterExtension,
    history::{HistoryEntry, MAX_ENTRIES, Outcome},
};

use super::{Revision, State};
use crate::attribution::{Attributions, Decision};

impl State {
    /// Makes a revision the target.
    pub fn begin_rollout(&mut self, extension: &ClusterExtension, revision: Revision, now: Timestamp) {
        // A chart with other values is still the same bundle.
        if self.current().is_none_or(|current| current.name != revision.name) {
            self.rollouts = self.entries();
            self.close_entry(extension, &Outcome::RollingOut, Outcome::Abandoned, now);

            self.rollouts.insert(0, HistoryEntry { started_at: Some(now), ..entry(&revision, Outcome::RollingOut) });
            self.rollouts.truncate(MAX_ENTRIES);
            self.begin_trial(extension, &revision, now);
        }

        self.begin_hooks(extension, &revision, now);
        self.target = Some(revision);
        self.started = Some(now);
    }

    /// Notes who approved the rollout that is under way or, if it is a rollback, who asked for it.
    pub fn note_approver(&mut self, attributions: &Attributions) {
        let [latest, earlier @ ..] = self.rollouts.as_mut_slice() else {
            return;
        };
        if latest.outcome != Outcome::RollingOut || latest.approved.is_some() {
            return;
        }

        let is_rollback = self.rolled_back.as_ref().is_some_and(|rollback| rollback.to == latest.bundle.name);
        let decision = match earlier.first() {
            Some(left) if is_rollback => Decision::Rejected(left.bundle.name.clone()),
            _ => Decision::Approved(latest.bundle.name.clone()),
        };
        latest.approved = attributions.author_of(&decision);
    }

    /// Notes that the target, if there is one, has been rolled out.
    pub fn finish_rollout(&mut self, extension: &ClusterExtension, now: Timestamp) {
        self.started = None;
        self.adopting = None;
        self.hooks = None;

        let Some(target) = self.target.take() else {
            return;
        };

        if self.rollouts.first().is_some_and(|latest| latest.outcome == Outcome::RollingOut) {
            self.close_entry(extension, &Outcome::Installed, Outcome::Superseded, now);
            self.rollouts[0].outcome = Outcome::Installed;
            self.rollouts[0].finished_at = Some(now);
        }

        // The same bundle with other values is nothing to go back from.
        if let Some(replaced) = self.installed.take()
            && replaced.name != target.name
        {
            self.previous = Some(replaced);
        }
        self.installed = Some(target);
    }

    /// The latest rollouts, the newest first. A state of an earlier release has only its revisions to tell them by.
    pub fn entries(&self) -> Vec<HistoryEntry> {
        if !self.rollouts.is_empty() {
            return self.rollouts.clone();
        }

        let revisions = [
            (&self.target, Outcome::RollingOut),
            (&self.installed, Outcome::Installed),
            (&self.previous, Outcome::Superseded),
        ];
        revisions.into_iter().filter_map(|(revision, outcome)| Some(entry(revision.as_ref()?, outcome))).collect()
    }

    /// Gives the entry whose outcome is `open` its last one, which is `closed` unless its bundle is rejected.
    fn close_entry(&mut self, extension: &ClusterExtension, open: &Outcome, closed: Outcome, now: Timestamp) {
        let rejected = self.rejections(extension);
        let Some(entry) = self.rollouts.iter_mut().find(|entry| entry.outcome == *open) else {
            return;
        };

        if entry.outcome == Outcome::RollingOut {
            entry.finished_at = Some(now);
        }
        entry.outcome = if rejected.contains(&entry.bundle.name) { Outcome::RolledBack } else { closed };
    }
}

fn entry(revision: &Revision, outcome: Outcome) -> HistoryEntry {
    HistoryEntry {
        bundle: revision.bundle_name(),
        catalog: revision.catalog.clone(),
        verification: revision.verification.clone(),
        outcome,
        ..HistoryEntry::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::extension::samples::{extension, installed, revision};

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    /// The history of a state of an earlier release, with 1.0.0 installed, after these steps. A step is a version
    /// whose rollout begins, or `done`.
    fn history_after(steps: &[&str], rejected: &[&str]) -> String {
        let extension = extension(json!({}), rejected);
        let mut state = installed("1.0.0");

        for step in steps {
            match *step {
                "done" => state.finish_rollout(&extension, NOW),
                version => state.begin_rollout(&extension, revision(version), NOW),
            }
        }

        let show = |entry: &HistoryEntry| format!("{} {}", entry.bundle.name, entry.outcome);
        state.entries().iter().map(show).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn each_rollout_leaves_an_entry_that_says_how_it_ended() {
        let cases: [(&[&str], &[&str], &str); 7] = [
            (&[], &[], "1.0.0 Installed"),
            (&["1.0.0", "done"], &[], "1.0.0 Installed"),
            (&["2.0.0"], &[], "2.0.0 RollingOut, 1.0.0 Installed"),
            (&["2.0.0", "2.0.0", "done"], &[], "2.0.0 Installed, 1.0.0 Superseded"),
            (&["2.0.0", "3.0.0"], &[], "3.0.0 RollingOut, 2.0.0 Abandoned, 1.0.0 Installed"),
            (&["2.0.0", "1.0.0", "done"], &["2.0.0"], "1.0.0 Installed, 2.0.0 RolledBack, 1.0.0 Superseded"),
            (&["2.0.0", "done", "1.0.0", "done"], &["2.0.0"], "1.0.0 Installed, 2.0.0 RolledBack, 1.0.0 Superseded"),
        ];

        for (steps, rejected, expected) in cases {
            assert_eq!(history_after(steps, rejected), expected, "{steps:?}");
        }
    }

    #[test]
    fn the_history_is_bounded() {
        let steps = ["2.0.0", "done", "1.0.0", "done"].repeat(MAX_ENTRIES);

        assert_eq!(history_after(&steps, &[]).split(", ").count(), MAX_ENTRIES);
    }

    #[test]
    fn a_finished_rollout_keeps_the_last_other_bundle_to_go_back_to() {
        let cases = [("an upgrade", "3.0.0", "2.0.0"), ("new values", "2.0.0", "1.0.0")];

        for (case, target, expected_previous) in cases {
            let mut state = installed("2.0.0");
            state.previous = Some(revision("1.0.0"));
            state.target = Some(revision(target));

            state.finish_rollout(&extension(json!({}), &[]), NOW);

            assert_eq!(state.target, None, "{case}");
            assert_eq!(state.installed, Some(revision(target)), "{case}");
            assert_eq!(state.previous, Some(revision(expected_previous)), "{case}");
        }
    }
}
