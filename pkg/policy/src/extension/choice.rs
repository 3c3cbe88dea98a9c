//! Which bundle an extension should have, given its spec, its approvals, its rejections and the operators that depend on it.

#[cfg(test)]
mod tests;

use std::slice;

use olm_api::{
    ClusterExtension,
    extension::{BundleName, Reason},
};
use olm_catalog::{Bundle, Range, Version, lenient_version};
use olm_resolver::{
    Source,
    extension::{Offer, Query, Release},
};

use super::{
    attempt::Setback,
    chart_source,
    state::{Revision, State},
};

/// Names an operator that would lose something that it needs if the extension moved to a bundle.
pub type StrandedBy<'a> = &'a dyn Fn(&Bundle) -> Option<String>;

pub fn name_of(bundle: &Bundle) -> BundleName {
    BundleName { name: bundle.name.clone(), version: bundle.version.to_string() }
}

/// The bundle of a CSV that the extension is taking over. An adoption never changes the version.
pub fn for_adoption<'a>(extension: &ClusterExtension, csv: &str, sources: &'a [Source]) -> Result<Offer<'a>, Setback> {
    let query = Query { package: extension.package(), ..Query::default() };
    let offer = query.choose(sources, &|bundle| bundle.name == csv);

    offer.map_err(|cause| Setback::new(Reason::ResolutionFailed, format!("cannot adopt {csv}: {cause}")))
}

/// The best bundle that the catalogs offer, or why there is none.
pub fn from_catalogs<'a>(
    extension: &ClusterExtension,
    state: &State,
    sources: &'a [Source],
    stranded_by: StrandedBy,
) -> Result<Offer<'a>, Setback> {
    let installed_version = state.installed_version();
    let query = query(extension, state, installed_version.as_ref());
    let rejected = state.rejections(extension);

    let lowest = lowest_version(extension, state);
    let admits = |bundle: &Bundle| {
        let is_too_old = lowest.as_ref().is_some_and(|lowest| bundle.version < *lowest);
        !is_too_old && !rejected.contains(&bundle.name) && stranded_by(bundle).is_none()
    };

    let best = match best_of(&query, sources, &rejected, &admits) {
        Ok(best) => best,
        Err(cause) => return Err(explain(&cause, extension, state, &query, sources, stranded_by)),
    };

    let approved = &extension.spec.approved_csvs;
    if !extension.spec.is_manual() || approved.contains(&best.bundle.name) {
        return Ok(best);
    }

    // An approval stays good when the catalog gains a newer version, so one manifest gives every cluster the same.
    let current = state.current().and_then(Revision::precedence);
    let is_approved_step =
        |bundle: &Bundle| approved.contains(&bundle.name) && Some(bundle.precedence()) > current && admits(bundle);
    Ok(best_of(&query, slice::from_ref(best.source), &rejected, &is_approved_step).unwrap_or(best))
}

/// What the spec asks of the catalogs. `installed_version` is [`State::installed_version`], which the query borrows.
pub(super) fn query<'a>(
    extension: &'a ClusterExtension,
    state: &'a State,
    installed_version: Option<&'a Version>,
) -> Query<'a> {
    let mut query = Query {
        package: extension.package(),
        version: extension.pin().unwrap_or_default(),
        channels: &extension.spec.source.catalog.channels,
        installed: None,
    };

    if let Some(installed) = &state.installed
        && let Some(version) = installed_version
        && !extension.filter().is_self_certified()
    {
        query.installed = Some(Release { name: &installed.name, version });
    }
    query
}

fn best_of<'a>(
    query: &Query,
    sources: &'a [Source],
    rejected: &[String],
    admits: &dyn Fn(&Bundle) -> bool,
) -> Result<Offer<'a>, String> {
    let direct = query.choose(sources, admits);
    let installed_name = query.installed.map(|installed| installed.name);
    let is_upgrade = direct.as_ref().is_ok_and(|offer| Some(offer.bundle.name.as_str()) != installed_name);

    if !is_upgrade && let Some(offer) = past_rejected(query, sources, rejected, admits) {
        return Ok(offer);
    }
    direct
}

/// A rollback ends where it was sent, even if the catalog now has only older versions. Only a pin can ask for those.
fn lowest_version(extension: &ClusterExtension, state: &State) -> Option<Version> {
    state.rolled_back.as_ref()?;
    let installed = state.installed_version()?;

    match extension.pin() {
        Some(pin) if !is_within(pin, &installed) => None,
        _ => Some(installed),
    }
}

pub fn is_within(pin: &str, version: &Version) -> bool {
    Range::pin(pin).is_ok_and(|range| range.is_none_or(|range| range.contains(version)))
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
        let is_newer = |bundle: &Bundle| bundle.precedence() > origin.precedence();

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

/// What rules out a bundle that the spec's package, pin and channels allow.
pub(super) fn objection(
    extension: &ClusterExtension,
    state: &State,
    bundle: &Bundle,
    stranded_by: StrandedBy,
) -> Option<Setback> {
    if let Some(rejection) = state.rejection(extension, &bundle.name) {
        return Some(Setback::new(Reason::VersionRejected, rejection));
    }

    let message = format!("{} is not a version that {} can use", bundle.name, stranded_by(bundle)?);
    Some(Setback::new(Reason::NeededByDependent, message))
}

/// Adds to upstream's words for the lack of an offer what ruled one out, or which field to change.
fn explain(
    cause: &str,
    extension: &ClusterExtension,
    state: &State,
    query: &Query,
    sources: &[Source],
    stranded_by: StrandedBy,
) -> Setback {
    if let Ok(offer) = query.choose(sources, &|_| true)
        && let Some(objection) = objection(extension, state, offer.bundle, stranded_by)
    {
        return Setback::new(objection.reason, format!("{cause}: {}", objection.message));
    }

    if extension.chart().is_some() {
        return chart_source::no_version(extension, sources);
    }

    // The catalog may only be yet to be applied.
    if sources.is_empty() {
        let way_out = "add a ClusterCatalog, or change spec.source.catalog.selector to match one that is available";
        return Setback::new(Reason::CatalogUnavailable, format!("{cause}; {way_out}"));
    }

    Setback::new(Reason::ResolutionFailed, format!("{cause}; {}", way_out(query, sources)))
}

fn way_out(query: &Query, sources: &[Source]) -> &'static str {
    let catalogs_answering = |query: &Query| {
        sources.iter().filter(|source| query.choose(slice::from_ref(*source), &|_| true).is_ok()).count()
    };

    if catalogs_answering(query) > 1 {
        "choose one with spec.source.catalog.selector"
    } else if catalogs_answering(&Query { package: query.package, ..Query::default() }) == 0 {
        "check spec.source.catalog.packageName and selector"
    } else if catalogs_answering(query) == 0 && catalogs_answering(&Query { installed: None, ..*query }) > 0 {
        "no upgrade leads straight there, so widen spec.source.catalog.version, \
         or set its upgradeConstraintPolicy to SelfCertified"
    } else {
        "check spec.source.catalog.version and channels"
    }
}

/// A recorded bundle that meets the spec, for when the catalogs offer none.
pub fn from_records<'a>(extension: &ClusterExtension, state: &'a State, sources: &[Source]) -> Option<&'a Revision> {
    let filter = extension.filter();
    let may_run = |revision: &&Revision| !state.rejects(extension, &revision.name);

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
