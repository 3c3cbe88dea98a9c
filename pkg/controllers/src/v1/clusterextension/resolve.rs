//! Chooses an extension's bundle, and makes it the target if nothing is in its way.
//!
//! A rollback comes first. It is made from the records alone, so it works while every catalog is down.

use anyhow::{Context as _, Result, bail};
use olm_api::{
    ClusterExtension,
    clustercatalog::NAME_LABEL,
    extension::{BundleName, Reason},
};
use olm_policy::{
    extension::{choice, state::State, status::Search},
    rollback::Verdict,
};
use olm_resolver::{Source, extension::Offer};

use super::{Context, about_bundle, blocked, dependencies, dependents::Dependents, target};

pub(super) enum Advance {
    /// The state has what the spec asks for.
    Chosen,
    /// Describes a catalog or a bundle that is being read.
    Reading(String),
}

/// Moves the state towards what the spec asks for. What the catalogs had is noted in `search`, even after an error.
pub(super) async fn advance(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    search: &mut Search,
) -> Result<Advance> {
    state.forget_outdated_rollback(extension);
    state.note_abandoned_upgrade(extension);

    if let Err(refusal) = roll_back(context, extension, state).await {
        // A later version is the other way to leave a rejected one.
        let onward = follow_catalogs(context, extension, state, search).await;
        let has_left = state.history().verdict(&extension.spec.rejected_csvs) == Verdict::Stay;

        return if has_left { onward } else { Err(refusal) };
    }

    // A rollback arrives before any upgrade starts from there.
    if state.rolled_back.is_some()
        && let Some(destination) = state.target.clone()
    {
        target::from_record(context, extension, state, destination).await?;
        return Ok(Advance::Chosen);
    }

    follow_catalogs(context, extension, state, search).await
}

/// Makes the last good bundle the target, if the current one is rejected.
async fn roll_back(context: &Context, extension: &ClusterExtension, state: &mut State) -> Result<()> {
    let destination = match state.history().verdict(&extension.spec.rejected_csvs) {
        Verdict::Stay => return Ok(()),
        Verdict::GoBack(recorded) => state.revision(recorded).cloned(),
        Verdict::NoWayBack => None,
    };

    let Some(destination) = destination else {
        let rejected = state.current().map_or("", |revision| &revision.name);
        let message = format!("{rejected} is rejected, but no earlier version may take its place");
        bail!(blocked(Reason::RollbackRefused, message));
    };

    let name = destination.name.clone();
    let outcome = target::from_record(context, extension, state, destination).await;
    outcome.with_context(|| format!("cannot go back to {name}"))?;

    state.note_rollback(extension, name);
    Ok(())
}

async fn follow_catalogs(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    search: &mut Search,
) -> Result<Advance> {
    let sources = match select_catalogs(context, extension) {
        Ok(Selected::Loaded(sources)) => sources,
        Ok(Selected::Loading(name)) => return Ok(Advance::Reading(format!("catalog {name:?} is being read"))),
        Err(error) if state.rolled_back.is_some() => {
            search.no_upgrade = Some(error.to_string());
            return Ok(Advance::Chosen);
        }
        Err(error) => return Err(error),
    };

    let offer = match tokio::task::block_in_place(|| choose(context, extension, state, &sources)) {
        Ok(offer) => offer,
        Err(cause) => {
            let Some(revision) = choice::from_records(extension, state, &sources).cloned() else {
                bail!(cause);
            };
            if state.rolled_back.is_some() {
                search.no_upgrade = Some(cause);
            }

            target::from_record(context, extension, state, revision).await?;
            return Ok(Advance::Chosen);
        }
    };

    let bundle = BundleName { name: offer.bundle.name.clone(), version: offer.bundle.version.to_string() };
    search.catalog = Some(offer.source.catalog.clone());
    search.chosen = Some(bundle.clone());

    let outcome = take_offer(context, extension, state, &sources, offer).await;
    outcome.with_context(|| about_bundle(&bundle.name, &bundle.version))
}

/// The catalogs that an extension selects.
enum Selected {
    Loaded(Vec<Source>),
    /// The name of one that is still on its first reading.
    Loading(String),
}

fn select_catalogs(context: &Context, extension: &ClusterExtension) -> Result<Selected> {
    let selector = extension.spec.source.catalog.selector.as_ref();
    let mut sources = Vec::new();

    for catalog in context.cluster_catalogs.all() {
        let key = catalog.metadata.key();

        // A new catalog may not have been given its name label yet.
        let mut labels = catalog.metadata.labels.clone();
        labels.insert(NAME_LABEL.into(), key.name.clone());

        let is_selected = selector.is_none_or(|selector| selector.matches(&labels));
        if !is_selected || !catalog.is_available() {
            continue;
        }

        let state = context.catalogs.state(&key);
        match (&state.loaded, &state.failure) {
            (Some(loaded), _) => {
                sources.push(Source { key, priority: catalog.spec.priority.into(), catalog: loaded.catalog.clone() });
            }
            (None, Some(error)) => bail!("catalog {:?} is not being served: {error:.2000}", key.name),
            (None, None) => return Ok(Selected::Loading(key.name)),
        }
    }
    Ok(Selected::Loaded(sources))
}

fn choose<'a>(
    context: &Context,
    extension: &ClusterExtension,
    state: &State,
    sources: &'a [Source],
) -> Result<Offer<'a>, String> {
    if let Some(csv) = context.csv_to_adopt(extension, state) {
        return choice::for_adoption(extension, &csv, sources);
    }

    let dependents = Dependents::of(context, extension, state);
    choice::from_catalogs(extension, state, sources, &|bundle| dependents.stranded_by(bundle))
}

async fn take_offer(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    sources: &[Source],
    offer: Offer<'_>,
) -> Result<Advance> {
    if let Some(revision) = state.active(&offer.bundle.name).cloned() {
        target::from_record(context, extension, state, revision).await?;
        return Ok(Advance::Chosen);
    }

    if state.is_empty() {
        context.adoption.check_rivals(extension)?;
    }

    if let Some(installed) = &state.installed
        && let Some(condition) = context.conditions.find(&extension.spec.namespace, &installed.name)
        && let Some(blocker) = condition.upgrade_blocker()
    {
        bail!(blocker);
    }

    // An operator that is taken over runs already, so its dependencies are not in question.
    if context.csv_to_adopt(extension, state).is_none() {
        dependencies::meet(context, extension, sources, offer).await?;
    }
    target::from_catalog(context, extension, state, offer).await
}
