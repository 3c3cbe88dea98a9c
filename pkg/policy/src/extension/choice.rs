//! Which bundle an extension should have, given its spec, its rejections and the operators that depend on it.

#[cfg(test)]
mod tests;

use olm_api::{ClusterExtension, field};
use olm_catalog::{Bundle, Range, Version, lenient_version};
use olm_resolver::{
    Source,
    extension::{Offer, Query, Release},
};

use super::state::{Revision, State};

/// Names an operator that would lose something that it needs if the extension moved to a bundle.
pub type StrandedBy<'a> = &'a dyn Fn(&Bundle) -> Option<String>;

/// The bundle of a CSV that the extension is taking over. An adoption never changes the version.
pub fn for_adoption<'a>(extension: &ClusterExtension, csv: &str, sources: &'a [Source]) -> Result<Offer<'a>, String> {
    let query = Query { package: extension.package(), ..Query::default() };

    query.choose(sources, &|bundle| bundle.name == csv).map_err(|cause| format!("cannot adopt {csv}: {cause}"))
}

/// The best bundle that the catalogs offer, or why there is none.
pub fn from_catalogs<'a>(
    extension: &ClusterExtension,
    state: &State,
    sources: &'a [Source],
    stranded_by: StrandedBy,
) -> Result<Offer<'a>, String> {
    let filter = &extension.spec.source.catalog;
    let rejected = &extension.spec.rejected_csvs;
    let installed_name = state.installed.as_ref().map(|revision| revision.name.as_str());
    let installed_version = state.installed.as_ref().and_then(|revision| lenient_version(&revision.version));

    let mut query = Query {
        package: extension.package(),
        version: field::text(&filter.version),
        channels: &filter.channels,
        installed: None,
    };
    if let (Some(name), Some(version)) = (installed_name, &installed_version)
        && !filter.is_self_certified()
    {
        query.installed = Some(Release { name, version });
    }

    let lowest = lowest_version(extension, state);
    let admits = |bundle: &Bundle| {
        let is_too_old = lowest.as_ref().is_some_and(|lowest| bundle.version < *lowest);
        !is_too_old && !rejected.contains(&bundle.name) && stranded_by(bundle).is_none()
    };

    let direct = query.choose(sources, &admits);
    let is_upgrade = direct.as_ref().is_ok_and(|offer| Some(offer.bundle.name.as_str()) != installed_name);
    if !is_upgrade && let Some(offer) = past_rejected(&query, sources, rejected, &admits) {
        return Ok(offer);
    }

    direct.map_err(|cause| explain(cause, &query, sources, rejected, stranded_by))
}

/// A rollback ends where it was sent, even if the catalog now has only older versions. Only a pin can ask for those.
fn lowest_version(extension: &ClusterExtension, state: &State) -> Option<Version> {
    state.rolled_back.as_ref()?;
    let installed = lenient_version(&state.installed.as_ref()?.version)?;

    match &extension.spec.source.catalog.version {
        Some(pin) if !is_within(pin, &installed) => None,
        _ => Some(installed),
    }
}

fn is_within(pin: &str, version: &Version) -> bool {
    Range::masterminds(pin).is_ok_and(|range| range.contains(version))
}

/// The best bundle that is reached by passing over rejected ones. Without this, a rejected version would cut an
/// extension off from the fix that replaces it.
fn past_rejected<'a>(
    query: &Query,
    sources: &'a [Source],
    rejected: &[String],
    admits: &dyn Fn(&Bundle) -> bool,
) -> Option<Offer<'a>> {
    let mut origin = query.installed?;

    loop {
        let is_newer = |bundle: &Bundle| bundle.version > *origin.version;

        let unpinned = Query { version: "", installed: Some(origin), ..*query };
        let passed = unpinned.choose(sources, &|bundle| is_newer(bundle) && rejected.contains(&bundle.name)).ok()?;
        let passed = Release { name: &passed.bundle.name, version: &passed.bundle.version };

        let onward = Query { installed: Some(passed), ..*query };
        if let Ok(offer) = onward.choose(sources, &|bundle| is_newer(bundle) && admits(bundle)) {
            return Some(offer);
        }
        origin = passed;
    }
}

/// Adds what ruled out the bundle that would otherwise have been chosen.
fn explain(cause: String, query: &Query, sources: &[Source], rejected: &[String], stranded_by: StrandedBy) -> String {
    let Ok(Offer { bundle: ruled_out, .. }) = query.choose(sources, &|_| true) else {
        return cause;
    };

    if rejected.contains(&ruled_out.name) {
        return format!("{cause}, as spec.rejectedCSVs lists {}", ruled_out.name);
    }
    match stranded_by(ruled_out) {
        Some(dependent) => format!("{cause} that {dependent} can use"),
        None => cause,
    }
}

/// A recorded bundle that meets the spec, for when the catalogs offer none.
pub fn from_records<'a>(extension: &ClusterExtension, state: &'a State, sources: &[Source]) -> Option<&'a Revision> {
    let filter = &extension.spec.source.catalog;
    let may_run = |revision: &&Revision| !extension.spec.rejected_csvs.contains(&revision.name);

    // Losing its catalogs does not turn an extension back in the middle of an upgrade.
    if sources.is_empty() && filter.version.is_none() {
        return state.current().filter(may_run);
    }

    if let Some(installed) = state.installed.as_ref().filter(may_run) {
        let is_pinned_to_it = filter.version.as_ref() == Some(&installed.version);

        if is_pinned_to_it || state.rolled_back.is_some() {
            return Some(installed);
        }
    }

    // Only a pin that may go down leads back to the previous bundle.
    let pin = filter.version.as_ref()?;
    let previous = state.previous.as_ref().filter(may_run)?;
    let previous_version = lenient_version(&previous.version)?;

    if filter.is_self_certified() && is_within(pin, &previous_version) { Some(previous) } else { None }
}
