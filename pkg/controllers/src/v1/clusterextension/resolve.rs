//! Chooses an extension's bundle, and makes it the target if nothing is in its way.
//!
//! A rollback comes first, and is made from the records alone, so it works while every catalog is down.

use super::state::{Revision, RolledBack, State};
use super::status::Report;
use super::{Blocked, Context, content, dependencies};
use anyhow::Result;
use anyhow::anyhow;
use anyhow::bail;
use olm_api::ClusterExtension;
use olm_api::clustercatalog::NAME_LABEL;
use olm_api::extension::BundleName;
use olm_api::field;
use olm_catalog::{Bundle, Range, Version, lenient_version};
use olm_policy::rollback::Verdict;
use olm_resolver::Source;
use olm_resolver::extension::{Offer, Query, Release};

pub(super) enum Advance {
    /// The state has what the spec asks for.
    Chosen,
    /// A catalog or a bundle is being read.
    Reading(String),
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

    for catalog in context.own.cluster_catalogs.all().iter().filter(|catalog| catalog.is_available()) {
        let key = catalog.metadata.key();
        let mut labels = catalog.metadata.labels.clone();
        labels.insert(NAME_LABEL.into(), key.name.clone());
        if selector.is_some_and(|selector| !selector.matches(&labels)) {
            continue;
        }

        let state = context.own.catalogs.state(&key);
        match (&state.loaded, &state.failure) {
            (Some(loaded), _) => {
                sources.push(Source { key, priority: catalog.spec.priority.into(), catalog: loaded.catalog.clone() })
            }
            (None, Some(error)) => bail!("catalog {:?} is not being served: {error:.2000}", key.name),
            (None, None) => return Ok(Selected::Loading(key.name)),
        }
    }
    Ok(Selected::Loaded(sources))
}

/// The best bundle that is reached by passing over rejected ones. Without this, a rejected version would cut an
/// extension off from the fix that replaces it.
fn past_rejected<'a>(
    wish: &Query,
    sources: &'a [Source],
    rejected: &[String],
    admits: &dyn Fn(&Bundle) -> bool,
) -> Option<Offer<'a>> {
    let mut origin = wish.installed?;

    loop {
        let is_newer = |bundle: &Bundle| bundle.version > *origin.version;
        let unpinned = Query { version: "", installed: Some(origin), ..*wish };
        let Offer { bundle: passed, .. } =
            unpinned.choose(sources, &|bundle| is_newer(bundle) && rejected.contains(&bundle.name)).ok()?;

        let onward = Query { installed: Some(Release { name: &passed.name, version: &passed.version }), ..*wish };
        if let Ok(offer) = onward.choose(sources, &|bundle| is_newer(bundle) && admits(bundle)) {
            return Some(offer);
        }
        origin = Release { name: &passed.name, version: &passed.version };
    }
}

fn choose<'a>(
    context: &Context,
    extension: &ClusterExtension,
    state: &State,
    sources: &'a [Source],
) -> Result<Offer<'a>> {
    let package = extension.package();
    if let Some(name) = super::csv_to_adopt(context, extension, state) {
        let found = Query { package, ..Query::default() }.choose(sources, &|bundle| bundle.name == name);
        return found.map_err(|cause| anyhow!("cannot adopt {name}: {cause}"));
    }

    let filter = &extension.spec.source.catalog;
    let rejected = &extension.spec.rejected_csvs;
    let origin = state.installed.as_ref();
    let origin_name = origin.map(|revision| revision.name.as_str());
    let origin_version = origin.and_then(|revision| lenient_version(&revision.version));
    let installed = if filter.is_self_certified() { None } else { origin_name.zip(origin_version.as_ref()) };
    let installed = installed.map(|(name, version)| Release { name, version });
    let wish = Query { package, version: field::text(&filter.version), channels: &filter.channels, installed };

    // A rollback ends where it was sent, even if the catalog now has only older versions. Only a pin can ask for those.
    let is_within_pin = |version: &&Version| {
        filter.version.is_none()
            || Range::masterminds(field::text(&filter.version)).is_ok_and(|pin| pin.contains(version))
    };
    let floor = state.rolled_back.as_ref().and(origin_version.as_ref()).filter(is_within_pin);
    let stranded = dependencies::stranded(context, extension, state);
    let admits = |bundle: &Bundle| {
        let is_too_old = floor.is_some_and(|floor| bundle.version < *floor);
        !is_too_old && !rejected.contains(&bundle.name) && stranded(bundle).is_none()
    };

    let direct = wish.choose(sources, &admits);
    let is_upgrade = direct.as_ref().is_ok_and(|offer| Some(offer.bundle.name.as_str()) != origin_name);
    if !is_upgrade && let Some(offer) = past_rejected(&wish, sources, rejected, &admits) {
        return Ok(offer);
    }

    direct.map_err(|cause| {
        let Ok(Offer { bundle: ruled_out, .. }) = wish.choose(sources, &|_| true) else { return anyhow!(cause) };
        if rejected.contains(&ruled_out.name) {
            return anyhow!("{cause}, as spec.rejectedCSVs lists {}", ruled_out.name);
        }
        match stranded(ruled_out) {
            Some(user) => anyhow!("{cause} that {user} can use"),
            None => anyhow!(cause),
        }
    })
}

/// A recorded bundle that meets the spec, for when the catalogs offer none.
fn recorded<'a>(extension: &ClusterExtension, state: &'a State, has_catalogs: bool) -> Option<&'a Revision> {
    let filter = &extension.spec.source.catalog;
    let may_run = |revision: &&Revision| !extension.spec.rejected_csvs.contains(&revision.name);

    // Losing its catalogs does not turn an extension back in the middle of an upgrade.
    if !has_catalogs & field::text(&filter.version).is_empty() {
        return state.current().filter(may_run);
    }

    if let Some(installed) = state.installed.as_ref().filter(may_run)
        && (installed.version == field::text(&filter.version) || state.rolled_back.is_some())
    {
        return Some(installed);
    }

    if !filter.is_self_certified() || filter.version.is_none() {
        return None;
    }
    let previous = state.previous.as_ref().filter(may_run)?;
    let range = Range::masterminds(field::text(&filter.version)).ok()?;
    range.contains(&lenient_version(&previous.version)?).then_some(previous)
}

async fn aim_at(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    sources: &[Source],
    Offer { source, bundle }: Offer<'_>,
) -> Result<Advance> {
    let known = [&state.target, &state.installed].into_iter().flatten().find(|revision| revision.name == bundle.name);
    if let Some(known) = known.cloned() {
        content::again(context, extension, state, known).await?;
        return Ok(Advance::Chosen);
    }

    if state.is_empty() {
        context.own.adoption.check_rivals(extension)?;
    }
    let namespace = &extension.spec.namespace;
    let condition = state.installed.as_ref().and_then(|installed| context.conditions.find(namespace, &installed.name));
    if let Some(why) = condition.and_then(|condition| condition.upgrade_blocker()) {
        bail!(why);
    }

    if super::csv_to_adopt(context, extension, state).is_none() {
        dependencies::meet(context, extension, sources, source, bundle).await?;
    }
    content::first(context, extension, state, source, bundle).await
}

async fn follow_catalogs(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    report: &mut Report<'_>,
) -> Result<Advance> {
    let sources = match select_catalogs(context, extension) {
        Ok(Selected::Loaded(sources)) => sources,
        Ok(Selected::Loading(name)) => return Ok(Advance::Reading(format!("catalog {name:?} is being read"))),
        Err(error) if state.rolled_back.is_some() => {
            report.no_upgrade = Some(error.to_string());
            return Ok(Advance::Chosen);
        }
        Err(error) => return Err(error),
    };

    let Offer { source, bundle } = match tokio::task::block_in_place(|| choose(context, extension, state, &sources)) {
        Ok(offer) => offer,
        Err(error) => {
            let Some(revision) = recorded(extension, state, !sources.is_empty()).cloned() else { return Err(error) };
            if state.rolled_back.is_some() {
                report.no_upgrade = Some(error.to_string());
            }
            content::again(context, extension, state, revision).await?;
            return Ok(Advance::Chosen);
        }
    };

    report.package = Some(source.catalog.clone());
    report.chosen = Some(BundleName { name: bundle.name.clone(), version: bundle.version.to_string() });

    let aimed = aim_at(context, extension, state, &sources, Offer { source, bundle }).await;
    aimed.map_err(|error| content::about(&bundle.name, &bundle.version.to_string(), error))
}

/// Aims at the last good bundle if the current one is rejected.
async fn roll_back(context: &Context, extension: &ClusterExtension, state: &mut State) -> Result<()> {
    let destination = match state.history().verdict(&extension.spec.rejected_csvs) {
        Verdict::Stay => return Ok(()),
        Verdict::GoBack(recorded) => state.revision(recorded).cloned(),
        Verdict::NoWayBack => None,
    };
    let Some(destination) = destination else {
        let name = state.current().map_or("", |revision| &revision.name);
        bail!(Blocked("RollbackRefused", format!("{name} is rejected, but no earlier version may take its place")));
    };

    let aimed = content::again(context, extension, state, destination.clone()).await;
    aimed.map_err(|error| error.context(format!("cannot go back to {}", destination.name)))?;
    state.rolled_back = Some(RolledBack { to: destination.name, filter: extension.spec.source.catalog.clone() });
    Ok(())
}

pub(super) async fn advance(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    report: &mut Report<'_>,
) -> Result<Advance> {
    state.forget_outdated_rollback(extension);
    state.note_abandoned_upgrade(extension);

    if let Err(refusal) = roll_back(context, extension, state).await {
        // A later version is the other way to leave a rejected one.
        let onward = follow_catalogs(context, extension, state, report).await;
        let has_left = state.history().verdict(&extension.spec.rejected_csvs) == Verdict::Stay;
        return if has_left { onward } else { Err(refusal) };
    }

    // A rollback arrives before any upgrade starts from there.
    if state.rolled_back.is_some()
        && let Some(destination) = state.target.clone()
    {
        content::again(context, extension, state, destination).await?;
        return Ok(Advance::Chosen);
    }

    follow_catalogs(context, extension, state, report).await
}
