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
use olm_runtime::Priority;

use super::{
    Context, about_bundle, objects,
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

/// Writes the objects of a revision. Once all are ready, it removes those of earlier revisions.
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

    // An object is listed before it is written, so that a daemon which is killed in between leaves no orphan.
    stored.state.inventory.extend(items.iter().cloned());
    stored.save(context, extension).await?;

    let state = &mut stored.state;
    if let Some(csv) = &state.adopting {
        context.adoption.begin(extension, csv).await?;
    }

    let pass = pass_for(state, &digest);
    let installer = context.installer(extension, revision);
    let probes = rollout::run(context, extension, &installer, &objects, pass).await?;

    if probes == Probes::Passed {
        state.inventory = removal::remove_dropped(context, extension, &installer, &state.inventory, items).await?;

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

/// `digest` is that of the set of objects that is wanted now.
fn pass_for(state: &State, digest: &str) -> Pass {
    if state.target.is_some() {
        Pass::NewRevision
    } else if state.completed.as_deref() == Some(digest) {
        Pass::Installed(Rollout::Complete)
    } else {
        Pass::Installed(Rollout::Unfinished)
    }
}
