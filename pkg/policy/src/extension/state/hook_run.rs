//! How far a chart's hooks have come in one install, upgrade, rollback or uninstall.
//!
//! ```text
//! Before ──► Objects ──► After ──► Done
//! ```
//!
//! A run is stored before any object is made for it, and a hook's success before its object is deleted. Only a target
//! and an uninstall have a run, so the revision that is installed runs no hook, however often it is written.

use jiff::Timestamp;
use olm_api::{
    Cause, ClusterExtension,
    extension::{Reason, SKIP_HOOKS},
    labels,
};
use serde::{Deserialize, Serialize};

use super::{Revision, State};
use crate::extension::{attempt::Setback, hooks::Event};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookRun {
    /// Tells this run's objects from those of the extension's other runs.
    pub number: u32,
    pub operation: Operation,
    pub stage: Stage,
    /// Whether it began while the cluster had no objects but those of the installed revision.
    pub began_at_rest: bool,
    /// How many of the stage's hooks have succeeded.
    pub succeeded: usize,
    /// When the object of the next hook was made. In the stage `Objects`, when that stage began.
    pub since: Option<Timestamp>,
    /// Why the next hook has failed.
    pub failure: Option<HookFailure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Install,
    Upgrade,
    Rollback,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Before,
    /// The revision's own objects are being written or removed.
    Objects,
    After,
    Done,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookFailure {
    /// It names the hook.
    pub message: String,
    /// What was wrong with its pod.
    pub cause: Option<Cause>,
    /// Whether the deletion policies have been carried out.
    pub is_cleaned_up: bool,
}

impl Operation {
    /// The event whose hooks run in a stage.
    pub fn event(self, stage: Stage) -> Option<Event> {
        let (before, after) = match self {
            Self::Install => (Event::PreInstall, Event::PostInstall),
            Self::Upgrade => (Event::PreUpgrade, Event::PostUpgrade),
            Self::Rollback => (Event::PreRollback, Event::PostRollback),
            Self::Delete => (Event::PreDelete, Event::PostDelete),
        };

        match stage {
            Stage::Before => Some(before),
            Stage::After => Some(after),
            Stage::Objects | Stage::Done => None,
        }
    }
}

impl HookRun {
    pub fn note_success(&mut self) {
        self.succeeded += 1;
        self.since = None;
    }

    pub fn finish_stage(&mut self, now: Timestamp) {
        self.stage = match self.stage {
            Stage::Before => Stage::Objects,
            Stage::Objects => Stage::After,
            Stage::After | Stage::Done => Stage::Done,
        };
        self.succeeded = 0;
        self.since = (self.stage == Stage::Objects).then_some(now);
        self.failure = None;
    }
}

impl State {
    pub fn hook_stage(&self) -> Option<Stage> {
        self.hooks.as_ref().map(|run| run.stage)
    }

    /// Whether the cluster has no objects but those of the installed revision. A target's are written only after its
    /// first hooks.
    pub fn is_installed_untouched(&self) -> bool {
        self.target.is_none() || self.hooks.as_ref().is_some_and(|run| run.stage == Stage::Before && run.began_at_rest)
    }

    /// It is called before `revision` becomes the target.
    pub(super) fn begin_hooks(&mut self, extension: &ClusterExtension, revision: &Revision, now: Timestamp) {
        if !revision.is_chart() {
            self.hooks = None;
            return;
        }

        // Pre-install hooks that ran again would replace a password or a volume that the chart's objects use by now.
        let operation = self.operation_towards(extension, revision);
        let has_objects = self.hook_stage().is_some_and(|stage| stage != Stage::Before);

        self.begin_run(operation);
        if operation == Operation::Install
            && has_objects
            && let Some(run) = &mut self.hooks
        {
            run.finish_stage(now);
        }
    }

    /// The revision whose delete hooks run. A target that never got past its first hooks has nothing to delete.
    pub fn revision_to_delete(&self) -> Option<&Revision> {
        if self.is_installed_untouched() { self.installed.as_ref() } else { self.current() }
    }

    /// Begins the run of an uninstall, unless that has begun.
    pub fn begin_delete_hooks(&mut self) {
        if self.hooks.as_ref().is_some_and(|run| run.operation == Operation::Delete) {
            return;
        }
        if self.is_installed_untouched() {
            self.target = None;
        }
        self.begin_run(Operation::Delete);
    }

    fn begin_run(&mut self, operation: Operation) {
        self.hook_runs += 1;
        self.hooks = Some(HookRun {
            number: self.hook_runs,
            operation,
            stage: Stage::Before,
            began_at_rest: self.is_installed_untouched(),
            succeeded: 0,
            since: None,
            failure: None,
        });
    }

    fn operation_towards(&self, extension: &ClusterExtension, revision: &Revision) -> Operation {
        let Some(installed) = &self.installed else {
            // An install whose hooks have all run is over as Helm sees it, though its pods may never have been ready.
            let is_over = |run: &HookRun| run.stage == Stage::Done || run.operation == Operation::Upgrade;
            return if self.hooks.as_ref().is_some_and(is_over) { Operation::Upgrade } else { Operation::Install };
        };
        let is_same_bundle = |other: &Revision| other.name == revision.name;

        let leaves_target = is_same_bundle(installed) && !self.target.iter().all(is_same_bundle);
        let leaves_rejected = self.rejects(extension, &installed.name) && self.previous.iter().any(is_same_bundle);

        if leaves_target || leaves_rejected { Operation::Rollback } else { Operation::Upgrade }
    }

    /// Starts a failed stage again from its first hook, since the objects of those that succeeded may have gone.
    pub(super) fn retry_failed_hooks(&mut self) {
        if let Some(run) = &mut self.hooks
            && run.failure.take().is_some()
        {
            self.hook_runs += 1;
            run.number = self.hook_runs;
            run.succeeded = 0;
            run.since = None;
        }
    }

    pub fn hook_failure(&self) -> Option<&HookFailure> {
        self.hooks.as_ref()?.failure.as_ref()
    }

    /// Says which hook has failed, and what the ways out are.
    pub fn hook_setback(&self) -> Option<Setback> {
        let run = self.hooks.as_ref()?;
        let failure = &run.failure.as_ref()?.message;
        let retry = format!("give the annotation {} a new value", labels::RETRY);

        let way_out = match run.operation {
            Operation::Install | Operation::Upgrade => format!("change the version or the values, or {retry}"),
            Operation::Rollback | Operation::Delete => format!("{retry}; {}", how_to_skip_hooks()),
        };

        let message = format!("{}: {failure}; to try again, {way_out}", self.current()?.name);
        Some(Setback::new(Reason::HookFailed, message))
    }
}

/// The way past a hook that will not succeed.
pub fn how_to_skip_hooks() -> String {
    format!("to go on without hooks, set the annotation {SKIP_HOOKS} to true")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::extension::samples::{extension, installed, revision};

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn chart(version: &str) -> Revision {
        Revision { values: Some("digest".into()), ..revision(version) }
    }

    /// The state after these steps. A step is a version whose rollout begins, `written` once a stage of its hooks
    /// has ended, or `done`.
    fn after(steps: &[&str], rejected: &[&str]) -> State {
        let extension = extension(json!({}), rejected);
        let mut state = State::default();

        for step in steps {
            match *step {
                "written" => state.hooks.as_mut().unwrap().finish_stage(NOW),
                "done" => state.finish_rollout(&extension, NOW),
                version => state.begin_rollout(&extension, chart(version), NOW),
            }
        }
        state
    }

    #[test]
    fn a_rollout_runs_the_hooks_of_its_operation() {
        let cases: [(&[&str], &[&str], _); 9] = [
            (&["1.0.0"], &[], Some(Operation::Install)),
            (&["1.0.0", "2.0.0"], &[], Some(Operation::Install)),
            (&["1.0.0", "done"], &[], None),
            (&["1.0.0", "done", "1.0.0"], &[], Some(Operation::Upgrade)),
            (&["1.0.0", "done", "1.0.0", "1.0.0"], &[], Some(Operation::Upgrade)),
            (&["1.0.0", "done", "2.0.0"], &[], Some(Operation::Upgrade)),
            (&["1.0.0", "done", "2.0.0", "1.0.0"], &[], Some(Operation::Rollback)),
            (&["1.0.0", "done", "2.0.0", "done", "1.0.0"], &["2.0.0"], Some(Operation::Rollback)),
            (&["1.0.0", "done", "2.0.0", "done", "1.0.0"], &[], Some(Operation::Upgrade)),
        ];

        for (steps, rejected, expected) in cases {
            assert_eq!(after(steps, rejected).hooks.map(|run| run.operation), expected, "{steps:?}");
        }
    }

    #[test]
    fn a_change_during_a_first_install_repeats_no_stage_that_has_ended() {
        let cases: [(&[&str], _); 4] = [
            (&["1.0.0", "1.0.0"], (Operation::Install, Stage::Before)),
            (&["1.0.0", "written", "1.0.0"], (Operation::Install, Stage::Objects)),
            (&["1.0.0", "written", "written", "written", "1.0.0"], (Operation::Upgrade, Stage::Before)),
            (&["1.0.0", "written", "written", "written", "1.0.0", "2.0.0"], (Operation::Upgrade, Stage::Before)),
        ];

        for (steps, expected) in cases {
            assert_eq!(after(steps, &[]).hooks.map(|run| (run.operation, run.stage)), Some(expected), "{steps:?}");
        }
    }

    #[test]
    fn a_bundle_has_no_run() {
        let mut state = installed("1.0.0");

        state.begin_rollout(&extension(json!({}), &[]), revision("2.0.0"), NOW);

        assert_eq!(state.hooks, None);
    }

    #[test]
    fn an_uninstall_runs_the_hooks_of_the_revision_that_was_written_last() {
        let cases: [(&[&str], _); 6] = [
            (&["1.0.0"], None),
            (&["1.0.0", "written"], Some("1.0.0")),
            (&["1.0.0", "done", "2.0.0"], Some("1.0.0")),
            (&["1.0.0", "done", "2.0.0", "3.0.0"], Some("1.0.0")),
            (&["1.0.0", "done", "2.0.0", "written"], Some("2.0.0")),
            (&["1.0.0", "done", "2.0.0", "written", "3.0.0"], Some("3.0.0")),
        ];

        for (steps, expected) in cases {
            let mut state = after(steps, &[]);
            assert_eq!(state.revision_to_delete().map(|revision| revision.name.as_str()), expected, "{steps:?}");

            state.begin_delete_hooks();
            assert_eq!(state.revision_to_delete().map(|revision| revision.name.as_str()), expected, "{steps:?}");
        }
    }

    #[test]
    fn a_failed_hook_stays_failed_until_the_retry_annotation_changes() {
        let mut extension = extension(json!({}), &[]);
        let mut state = after(&["1.0.0"], &[]);
        let run = state.hooks.as_mut().unwrap();
        run.note_success();
        run.failure = Some(HookFailure { message: "a hook failed".into(), cause: None, is_cleaned_up: true });

        state.forget_stale_trials(&extension);
        assert!(state.hook_setback().unwrap().message.starts_with("1.0.0: a hook failed; to try again"));

        extension.metadata.annotations.insert(labels::RETRY.into(), "1".into());
        state.forget_stale_trials(&extension);

        let run = state.hooks.unwrap();
        assert_eq!((run.number, run.stage, run.succeeded, run.failure), (2, Stage::Before, 0, None));
    }
}
