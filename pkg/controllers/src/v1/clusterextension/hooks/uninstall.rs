//! The hooks on either side of an uninstall.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, bail};
use olm_api::{ClusterExtension, kind, time};
use olm_policy::extension::{
    hooks::{self, Event, Hook},
    state::{Item, Operation, Record, Stage, how_to_skip_hooks},
};
use olm_runtime::ApiError;

use super::{
    super::{
        Context, chart, objects,
        records::{self, StoredState},
    },
    Progress, elapsed_since, has_last_hooks,
    object::HookObject,
    run_stage,
};
use crate::install::Installer;

const HOOKS_SKIPPED: &str = "HooksSkipped";
const FOREGROUND_DELETION: &str = "foregroundDeletion";

pub struct DeleteHooks<'a> {
    context: &'a Context,
    extension: &'a ClusterExtension,
    installer: &'a Installer,
    stored: StoredState,
    /// That of the chart which is removed. It is empty if there is none.
    record: Record,
}

impl<'a> DeleteHooks<'a> {
    pub async fn begin(
        context: &'a Context,
        extension: &'a ClusterExtension,
        installer: &'a Installer,
        mut stored: StoredState,
    ) -> Result<Self> {
        let state = &mut stored.state;

        // An uninstall deletes the records in its last step, and one that is damaged must not hold it up.
        let mut record = Record::default();
        if let Some(chart) = state.revision_to_delete().filter(|revision| revision.is_chart()) {
            match records::load(context, extension, chart).await {
                Ok(found) => record = found,
                Err(error) if ApiError::of(&error).is_some() => return Err(error),
                Err(_) => {}
            }
        }

        let has_hooks_at = |event| !hooks::at(&record.hooks, event).is_empty();
        if [Event::PreDelete, Event::PostDelete].iter().any(has_hooks_at) && !extension.hands_over() {
            state.begin_delete_hooks();
            state.forget_stale_trials(extension);
        } else {
            state.hooks = None;
        }
        Ok(Self { context, extension, installer, stored, record })
    }

    /// Whether the extension's own objects have gone. A hook's object may have the name of one of them by now.
    pub fn are_objects_gone(&self) -> bool {
        matches!(self.stored.state.hook_stage(), Some(Stage::After | Stage::Done))
    }

    pub fn has_last(&self) -> bool {
        self.stored.state.hooks.is_some() && has_last_hooks(self.extension, Operation::Delete, &self.record)
    }

    /// Whether the post-delete hooks still wait for the objects to go. One may never go, or go only through a hook.
    pub fn awaits_objects(&self) -> bool {
        let removal = self.stored.state.hooks.as_ref().filter(|run| run.stage == Stage::Objects);

        removal.and_then(|run| run.since).is_some_and(|since| elapsed_since(since) < self.context.hook_timeout)
    }

    /// Runs the pre-delete hooks. Returns what it is waiting for.
    pub async fn run_first(&mut self) -> Result<Option<String>> {
        // Garbage collection is then deleting the accounts and the operator that the hooks count on.
        let is_foreground = self.extension.metadata.finalizers.iter().any(|finalizer| finalizer == FOREGROUND_DELETION);

        if is_foreground
            && let Some(run) = &mut self.stored.state.hooks
            && run.stage == Stage::Before
        {
            run.finish_stage(time::now());
            self.stored.save(self.context, self.extension).await?;

            let message = "the chart's pre-delete hooks cannot run, as a foreground deletion removes its objects first";
            self.context.recorder.warning(&kind::CLUSTER_EXTENSION, &self.extension.metadata, HOOKS_SKIPPED, message);
        }
        self.run(Stage::Before).await
    }

    /// Runs the post-delete hooks. Returns what it is waiting for.
    pub async fn run_last(&mut self) -> Result<Option<String>> {
        if let Some(run) = &mut self.stored.state.hooks
            && run.stage == Stage::Objects
        {
            run.finish_stage(time::now());
        }
        self.run(Stage::After).await
    }

    async fn run(&mut self, stage: Stage) -> Result<Option<String>> {
        if self.stored.state.hook_stage() != Some(stage) {
            return Ok(None);
        }
        if !self.is_namespace_open() {
            let message = "the chart's delete hooks cannot run, as its namespace has been deleted";
            self.context.recorder.warning(&kind::CLUSTER_EXTENSION, &self.extension.metadata, HOOKS_SKIPPED, message);
            return Ok(None);
        }

        let outcome = run_stage(self.context, self.extension, self.installer, &mut self.stored, &self.record).await;
        if let Some(setback) = self.stored.state.hook_setback()
            && !matches!(outcome, Ok(Progress::Done))
        {
            bail!(setback);
        }

        let outcome = outcome.map_err(|error| chart::without_secrets(error, &self.record));
        match outcome.with_context(|| format!("a delete hook cannot run ({})", how_to_skip_hooks()))? {
            Progress::WaitingFor(hook) => Ok(Some(hook)),
            Progress::Done | Progress::Failed => Ok(None),
        }
    }

    fn is_namespace_open(&self) -> bool {
        let namespace = self.context.namespaces.find("", &self.extension.spec.namespace);

        namespace.is_some_and(|namespace| !namespace.metadata.is_deleting())
    }

    /// The objects that hooks may have left behind. Those of an adopted release were made by Helm, so only the record
    /// names them.
    pub async fn leftovers(&self) -> BTreeSet<Item> {
        let mut items = self.stored.state.hook_objects.clone();

        for hook in self.record.hooks.iter().filter_map(Hook::of) {
            if let Ok(object) = HookObject::new(self.context, self.extension, &hook, String::new()).await
                && !object.wanted.key().name.is_empty()
            {
                items.insert(objects::item(&object.wanted));
            }
        }
        items
    }
}
