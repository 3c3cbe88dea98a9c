//! The hooks on either side of a target's objects: those of an install, an upgrade or a rollback.

use anyhow::Result;
use olm_api::{ClusterExtension, kind, time};
use olm_policy::extension::{
    attempt::Probes,
    state::{Operation, Record, Stage, State},
};

use super::{
    super::{
        Context,
        records::StoredState,
        rollout::{self, Pass},
    },
    Progress, elapsed_since, has_last_hooks, run_stage,
};
use crate::install::{Installer, Wanted};

/// The last hooks wait for the objects to be ready for this fraction of `--hook-timeout`.
const PATIENCE_DIVISOR: u32 = 5;

pub struct RolloutHooks<'a> {
    pub context: &'a Context,
    pub extension: &'a ClusterExtension,
    pub installer: &'a Installer,
    pub record: &'a Record,
}

impl RolloutHooks<'_> {
    /// Runs the hooks that come before the target's `objects`, of which only an install's CRDs are written first.
    pub async fn run_first(&self, stored: &mut StoredState, objects: &[Wanted]) -> Result<Progress> {
        let Some(run) = stored.state.hooks.as_ref().filter(|run| run.stage == Stage::Before) else {
            return Ok(Progress::Done);
        };

        if run.operation == Operation::Install {
            let crds: Vec<_> = objects.iter().filter(|wanted| wanted.kind == kind::CRD).cloned().collect();
            let probes = rollout::run(self.context, self.extension, self.installer, &crds, Pass::NewRevision).await?;

            if let Probes::WaitingFor(crd) = probes {
                return Ok(Progress::WaitingFor(crd));
            }
        }
        run_stage(self.context, self.extension, self.installer, stored, self.record).await
    }

    /// Whether the objects are written without waiting for any, so that the last hooks can run. If not yet, the
    /// extension is queued for when they are.
    ///
    /// Some hooks need the workload to be ready, and some workloads are ready only after a hook. Waiting for a while and
    /// then going on serves both.
    pub fn are_last_due(&self, state: &State) -> bool {
        let Some(run) = &state.hooks else {
            return false;
        };
        if run.stage != Stage::Objects {
            return true;
        }
        if !has_last_hooks(self.extension, run.operation, self.record) {
            return false;
        }

        let patience = self.context.hook_timeout / PATIENCE_DIVISOR;
        let left = patience.saturating_sub(run.since.map(elapsed_since).unwrap_or_default());
        if !left.is_zero() {
            self.context.queue.add_after(self.extension.metadata.key(), left);
        }
        left.is_zero()
    }

    /// Runs the hooks that come after the target's objects, all of which have been written.
    pub async fn run_last(&self, stored: &mut StoredState) -> Result<Progress> {
        if let Some(run) = &mut stored.state.hooks
            && run.stage == Stage::Objects
        {
            run.finish_stage(time::now());
        }
        run_stage(self.context, self.extension, self.installer, stored, self.record).await
    }
}
