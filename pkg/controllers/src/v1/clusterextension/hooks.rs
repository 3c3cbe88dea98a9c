//! Runs the hooks of one stage of a chart's rollout or uninstall, one after another.
//!
//! [`step::next`] decides what the hook whose turn it is needs. The state is saved before each write, so that the
//! daemon may be killed at any moment:
//!
//! | Killed after | The next daemon |
//! |---|---|
//! | it made a hook's object | finds the mark on the object, and waits for it |
//! | a hook ended | finds the object, since it is deleted only once its end is on record |
//! | it deleted an object by its policy | finds the end on record, and deletes the rest |

mod object;
mod pods;
mod rollout;
mod uninstall;
mod waits;

use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use olm_api::{Cause, ClusterExtension, Meta, extension::SKIP_HOOKS, time};
use olm_policy::extension::{
    hooks::{
        self, DeletePolicy, Event, Hook,
        step::{self, Fault, Step, Turn},
    },
    state::{HookFailure, HookRun, Operation, Record, Stage},
};
use olm_runtime::{ApiError, GoDuration};
use serde_json::Value;

use self::object::HookObject;
pub(super) use self::{rollout::RolloutHooks, uninstall::DeleteHooks, waits::Waits};
use super::{Context, objects, records::StoredState};
use crate::{content::helm::Secrets, diagnosis, install::Installer};

/// How a stage's hooks stand.
pub enum Progress {
    /// All have succeeded, and the run is in its next stage.
    Done,
    /// Describes the hook that is awaited. A watch or a timer will queue the extension.
    WaitingFor(String),
    /// The state says why.
    Failed,
}

fn hooks_to_run<'a>(extension: &ClusterExtension, record: &'a Record, event: &Event) -> Vec<Hook<'a>> {
    if extension.metadata.annotation(SKIP_HOOKS) == "true" { Vec::new() } else { hooks::at(&record.hooks, event) }
}

/// Whether any hook is to run after the objects.
fn has_last_hooks(extension: &ClusterExtension, operation: Operation, record: &Record) -> bool {
    operation.event(Stage::After).is_some_and(|event| !hooks_to_run(extension, record, &event).is_empty())
}

/// Takes the hooks of the state's present stage as far as they can go now. A stage without hooks stays as it is.
async fn run_stage(
    context: &Context,
    extension: &ClusterExtension,
    installer: &Installer,
    stored: &mut StoredState,
    record: &Record,
) -> Result<Progress> {
    let Some(event) = stored.state.hooks.as_ref().and_then(|run| run.operation.event(run.stage)) else {
        return Ok(Progress::Done);
    };
    let hooks = hooks_to_run(extension, record, &event);

    let secrets = Secrets::of_record(record);
    let mut runner = Runner { context, extension, installer, stored, secrets, event, hooks: &hooks };
    let progress = runner.run_all().await?;

    if !matches!(progress, Progress::WaitingFor(_)) {
        context.hook_waits.forget(&extension.metadata.key());
    }
    stored.save(context, extension).await?;
    Ok(progress)
}

struct Runner<'a> {
    context: &'a Context,
    extension: &'a ClusterExtension,
    installer: &'a Installer,
    stored: &'a mut StoredState,
    secrets: Secrets,
    event: Event,
    hooks: &'a [Hook<'a>],
}

impl<'a> Runner<'a> {
    fn run(&mut self) -> Result<&mut HookRun> {
        self.stored.state.hooks.as_mut().context("no hooks are being run")
    }

    async fn save(&mut self) -> Result<()> {
        self.stored.save(self.context, self.extension).await
    }

    async fn object(&mut self, position: usize) -> Result<HookObject<'a>> {
        let number = self.run()?.number;
        let mark = format!("{}/{number}/{}/{position}", self.extension.metadata.uid, self.event);

        HookObject::new(self.context, self.extension, &self.hooks[position], mark).await
    }

    async fn run_all(&mut self) -> Result<Progress> {
        while self.run()?.succeeded < self.hooks.len() {
            if let Some(failure) = &self.run()?.failure {
                if !failure.is_cleaned_up {
                    self.clean_up().await?;
                }
                return Ok(Progress::Failed);
            }

            let position = self.run()?.succeeded;
            let object = self.object(position).await.with_context(|| format!("{} hook", self.event))?;
            let title = format!("{} hook {object}", self.event);

            if let Some(what) = self.take_step(&object, &title).await.with_context(|| title.clone())? {
                return Ok(Progress::WaitingFor(what));
            }
        }

        self.clean_up().await?;
        self.run()?.finish_stage(time::now());
        Ok(Progress::Done)
    }

    /// Returns what it has to wait for, if it can go no further.
    async fn take_step(&mut self, object: &HookObject<'_>, title: &str) -> Result<Option<String>> {
        let live = object.read(self.context).await?;
        let created = self.run()?.since;

        let step = step::next(&Turn {
            hook: object.hook,
            claimant: self.installer.claimant(),
            mark: &object.mark,
            live: live.as_ref(),
            was_created: created.is_some(),
            is_overdue: created.is_some_and(|created| self.time_left(created).is_zero()),
        })?;
        let live = live.unwrap_or_default();

        match step {
            Step::Create => self.create(object, title).await?,
            Step::DeleteEarlier => {
                self.save().await?;
                self.installer.client().delete(&object.wanted.kind, &Meta::of(&live)).await?;
            }
            Step::Update => {
                self.list(object).await?;
                object.update(self.installer).await?;
                self.run()?.note_success();
            }
            Step::Succeed => self.run()?.note_success(),
            Step::Fail(fault) => self.fail(title, &fault, &live).await?,
            Step::AwaitDeletion | Step::AwaitEnd if !self.context.hook_waits.covers(self.extension, &object.wanted) => {
                // The object may change before the watch has begun, so it is read once more.
                self.context.hook_waits.begin(self.extension, &object.wanted).await;
            }
            Step::AwaitDeletion => {
                let time_left = self.time_left(Meta::of(&live).deleted_at().unwrap_or_else(time::now));
                if !time_left.is_zero() {
                    self.context.queue.add_after(self.extension.metadata.key(), time_left);
                    return Ok(Some(format!("{title} waits for its earlier object to be deleted")));
                }
                self.fail(title, &Fault::Invalid("its earlier object is still being deleted".into()), &live).await?;
            }
            Step::AwaitEnd => {
                return Ok(Some(self.look_after(title, &live).await?));
            }
        }
        Ok(None)
    }

    /// An object is listed before it is written, so that an uninstall finds it.
    async fn list(&mut self, object: &HookObject<'_>) -> Result<()> {
        self.stored.state.hook_objects.insert(objects::item(&object.wanted));
        self.save().await
    }

    async fn create(&mut self, object: &HookObject<'_>, title: &str) -> Result<()> {
        self.list(object).await?;

        if let Err(error) = object.create(self.installer).await {
            let Some(refusal) = ApiError::of(&error).filter(|error| error.is_invalid()) else {
                return Err(error);
            };
            return self.fail(title, &Fault::Invalid(refusal.to_string()), &Value::Null).await;
        }

        if !object.hook.runs_to_completion() {
            self.run()?.note_success();
            return Ok(());
        }
        self.run()?.since = Some(time::now());
        self.save().await
    }

    /// Describes a running hook, and queues the extension for the next look at its pod or for its deadline.
    async fn look_after(&mut self, title: &str, live: &Value) -> Result<String> {
        let key = self.extension.metadata.key();
        let created = *self.run()?.since.get_or_insert_with(time::now);
        let running_for = elapsed_since(created);

        let is_slow = running_for >= diagnosis::GRACE;
        let cause = if is_slow { pods::cause(&self.context.client, live).await } else { None };
        let description = match &cause {
            Some(cause) => format!("{title} has not finished: {}", self.secrets.hide(&cause.message)),
            None => format!("{title} has not finished"),
        };

        self.context.hook_waits.note_cause(&key, cause);
        self.context.queue.add_after(key, diagnosis::pause(running_for).min(self.time_left(created)));
        Ok(description)
    }

    fn timeout(&self) -> Duration {
        match self.extension.spec.progress_deadline_minutes {
            Some(minutes) => Duration::from_mins(minutes.unsigned_abs().into()),
            None => self.context.hook_timeout,
        }
    }

    /// A cluster that was down together with the daemon ran no pods, so that time does not count against a hook.
    fn time_left(&self, created: Timestamp) -> Duration {
        self.timeout().saturating_sub(elapsed_since(created.max(self.context.started)))
    }

    async fn fail(&mut self, title: &str, fault: &Fault, live: &Value) -> Result<()> {
        let last_crash = self.context.hook_waits.last_crash(&self.extension.metadata.key());
        let cause = match fault {
            Fault::Ended(_) | Fault::Overdue => pods::cause(&self.context.client, live).await.or(last_crash),
            Fault::Vanished | Fault::Invalid(_) => None,
        };

        let mut message = match fault {
            Fault::Ended(words) if words.is_empty() || cause.is_some() => format!("{title} failed"),
            Fault::Ended(words) => format!("{title} failed: {words}"),
            Fault::Overdue => format!("{title} did not finish within {}", GoDuration(self.timeout())),
            Fault::Vanished => format!("{title} was deleted before it had finished"),
            Fault::Invalid(refusal) => format!("{title} cannot be created: {refusal}"),
        };
        if let Some(cause) = &cause {
            message = format!("{message}: {}", cause.message);
        }

        // The failure may be shown for longer than the record that knows the secrets is kept.
        let message = format!("{:.2000}", self.secrets.hide(&message));
        let cause = cause.map(|cause| Cause { message: self.secrets.hide(&cause.message), ..cause });

        self.run()?.failure = Some(HookFailure { message, cause, is_cleaned_up: false });
        Ok(())
    }

    /// Carries out the deletion policies. As in Helm, that waits until the stage has ended, because a hook may need the
    /// ServiceAccount that an earlier one made.
    async fn clean_up(&mut self) -> Result<()> {
        let run = self.run()?.clone();
        let ended = (run.succeeded + usize::from(run.failure.is_some())).min(self.hooks.len());

        for position in (0..ended).rev() {
            let policy = if position < run.succeeded { DeletePolicy::Succeeded } else { DeletePolicy::Failed };
            let object = self.object(position).await?;

            // An earlier attempt has deleted it, or it was never the hook's.
            if !self.stored.state.hook_objects.contains(&objects::item(&object.wanted)) {
                continue;
            }
            self.save().await?;

            let outcome = object.clean_up(self.context, self.installer, &policy).await;
            outcome.with_context(|| format!("{} hook {object}", self.event))?;

            if object.hook.is_deleted_by(&policy) {
                self.stored.state.hook_objects.remove(&objects::item(&object.wanted));
            }
        }

        if let Some(failure) = &mut self.run()?.failure {
            failure.is_cleaned_up = true;
        }
        Ok(())
    }
}

/// A time in the future, which another machine's clock can give, counts as now.
fn elapsed_since(start: Timestamp) -> Duration {
    Duration::try_from(Timestamp::now().duration_since(start)).unwrap_or_default()
}
