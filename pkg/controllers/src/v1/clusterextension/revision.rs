//! Makes the cluster match an extension's current revision, and records how far that has come.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};
use olm_api::{ClusterExtension, time};
use olm_policy::{
    drift::Rollout,
    extension::{
        attempt::Probes,
        state::{Revision, State},
    },
};
use olm_runtime::{ApiError, Priority};

use super::{
    Context, about_bundle,
    hooks::{Progress, RolloutHooks},
    objects,
    records::{self, StoredState},
    removal,
    rollout::{self, Pass},
};

/// Keeps the target revision, or else the installed one, as it should be.
pub(super) async fn maintain(
    context: &Context,
    extension: &ClusterExtension,
    stored: &mut StoredState,
) -> Result<Probes> {
    let Some(revision) = stored.state.current().cloned() else {
        return Ok(Probes::Passed);
    };

    let outcome = roll_out(context, extension, stored, &revision).await;
    outcome.with_context(|| about_bundle(&revision.name, &revision.version))
}

/// Writes the objects of a revision, between its hooks. Once all are ready, it removes those of earlier revisions.
async fn roll_out(
    context: &Context,
    extension: &ClusterExtension,
    stored: &mut StoredState,
    revision: &Revision,
) -> Result<Probes> {
    let record = records::load(context, extension, revision).await?;
    let objects = objects::render(context, extension, revision, &record).await?;
    let items: BTreeSet<_> = objects.iter().map(objects::item).collect();
    let digest = olm_render::hash::of_json(&items);

    if record.hooks.is_empty() {
        stored.state.hooks = None;
        context.hook_waits.forget(&extension.metadata.key());
    }

    // An object is listed before it is written, so that a daemon which is killed in between leaves no orphan.
    stored.state.inventory.extend(items.iter().cloned());
    stored.save(context, extension).await?;

    let installer = context.installer(extension, revision);
    let hooks = RolloutHooks { context, extension, installer: &installer, record: &record };

    // A hook that is running may stop or change the installed operator on purpose, so nothing is repaired meanwhile.
    match hooks.run_first(stored, &objects).await {
        Ok(Progress::Done) => {}
        Ok(Progress::WaitingFor(hook)) => return Ok(Probes::WaitingFor(hook)),
        Ok(Progress::Failed) => return keep_installed(context, extension, &stored.state).await,
        Err(error) if ApiError::of(&error).is_some_and(ApiError::is_transient) => return Err(error),
        Err(error) => return keep_installed(context, extension, &stored.state).await.and(Err(error)),
    }

    let state = &mut stored.state;
    if let Some(csv) = &state.adopting {
        context.adoption.begin(extension, csv).await?;
    }

    let pass = if hooks.are_last_due(state) { Pass::NewRevisionAtOnce } else { pass_for(state, &digest) };
    let mut probes = rollout::run(context, extension, &installer, &objects, pass).await?;

    if probes == Probes::Passed {
        // An object may be a hook in one version of a chart, and an ordinary object in another.
        state.hook_objects.retain(|item| !items.contains(item));
        let inventory = &state.inventory - &state.hook_objects;

        state.inventory = removal::remove_dropped(context, extension, &installer, &inventory, items).await?;
    }

    if probes == Probes::Passed || pass == Pass::NewRevisionAtOnce {
        match hooks.run_last(stored).await? {
            Progress::Done => {}
            Progress::WaitingFor(hook) => probes = Probes::WaitingFor(hook),
            Progress::Failed => return Ok(probes),
        }
    }

    let state = &mut stored.state;
    if probes == Probes::Passed {
        if let Some(csv) = &state.adopting {
            context.adoption.finish(extension, csv).await?;
        }
        state.finish_rollout(extension, time::now());
    }

    if state.target.is_none() && pass != Pass::Installed(Rollout::Complete) {
        state.completed = Some(digest);

        // Drift is looked for from now on, and some may have crept in already.
        context.queue.add(extension.metadata.key(), Priority::Low);
    }

    stored.save(context, extension).await?;
    Ok(probes)
}

/// Repairs the installed revision while the target cannot get past its first hooks.
async fn keep_installed(context: &Context, extension: &ClusterExtension, state: &State) -> Result<Probes> {
    let Some(installed) = state.installed.as_ref().filter(|_| state.is_installed_untouched()) else {
        return Ok(Probes::WaitingFor("its hooks have not succeeded".into()));
    };

    let record = records::load(context, extension, installed).await?;
    let objects = objects::render(context, extension, installed, &record).await?;
    let items: BTreeSet<_> = objects.iter().map(objects::item).collect();

    let pass = pass_for_installed(state, &olm_render::hash::of_json(&items));
    rollout::run(context, extension, &context.installer(extension, installed), &objects, pass).await
}

/// `digest` is that of the set of objects that is wanted now.
fn pass_for(state: &State, digest: &str) -> Pass {
    if state.target.is_some() { Pass::NewRevision } else { pass_for_installed(state, digest) }
}

fn pass_for_installed(state: &State, digest: &str) -> Pass {
    if state.completed.as_deref() == Some(digest) {
        Pass::Installed(Rollout::Complete)
    } else {
        Pass::Installed(Rollout::Unfinished)
    }
}
