//! Presents the chart that an extension names directly as a private catalog of one package.
//!
//! Pins, rejections, approvals and holds then work as they do for a bundle. The catalog always has the version that is
//! installed, so neither an outage of the repository nor the removal of that version from it moves the extension.

#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use olm_api::{
    ClusterExtension, Key,
    extension::{ChartSource, Reason, SourceType},
};
use olm_catalog::{
    chart::{self, Published},
    lenient_version,
};
use olm_resolver::Source;

use super::{
    attempt::Setback,
    choice,
    state::{Revision, State},
    unread::{Selected, Unread},
};

const DEFAULT_POLL_MINUTES: u32 = 60;
/// How many versions an error names.
const NAMED_VERSIONS: usize = 5;

/// What is known of a chart's versions. With neither field, they are being read for the first time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    /// From the last reading that succeeded, the newest first.
    pub versions: Option<Arc<[Published]>>,
    /// Why the last reading failed, if it did.
    pub failure: Option<String>,
}

impl Listing {
    pub fn versions(&self) -> &[Published] {
        self.versions.as_deref().unwrap_or_default()
    }
}

pub fn poll_interval(source: &ChartSource) -> Duration {
    let minutes = source.poll_interval_minutes.map_or(DEFAULT_POLL_MINUTES, i32::unsigned_abs);

    Duration::from_secs(u64::from(minutes.max(1)) * 60)
}

/// An extension that has the one version that it is pinned to needs nothing of its repository.
pub fn needs_repository(source: &ChartSource, state: &State) -> bool {
    let pin = source.version.as_deref();
    let is_exact = pin.and_then(chart::exact_version).is_some();
    let mut active = [&state.installed, &state.target].into_iter().filter_map(as_published);

    !(is_exact && active.any(|published| published.meets(pin)))
}

/// The catalog is named as the repository.
pub fn select(source: &ChartSource, state: &State, listing: &Listing) -> Selected {
    let name = source.repository.clone();

    if *listing == Listing::default() && needs_repository(source, state) {
        let unread = Unread { name, source_type: SourceType::Chart, priority: 0, failure: None };
        return Selected { unread: vec![unread], ..Selected::default() };
    }

    // Helm takes a chart as deprecated if its newest version says so.
    let is_deprecated = listing.versions().first().is_some_and(|newest| newest.deprecated);
    let deprecation = is_deprecated.then(|| format!("the chart {} is deprecated", source.name));

    let catalog = chart::catalog(&source.name, &candidates(source, state, listing), deprecation);
    let outage = outage(source, state, listing);

    let source = Source { key: Key::cluster(&name), priority: 0, catalog: catalog.into() };
    Selected { sources: vec![source], unread: Vec::new(), outage }
}

/// The versions that may be chosen, and those outside the pin that may be shown as available.
fn candidates(source: &ChartSource, state: &State, listing: &Listing) -> Vec<Published> {
    let pin = source.version.as_deref();
    let may_stay = |recorded: &Published| pin.is_none() || recorded.meets(pin);

    let installed = as_published(&state.installed);
    let floor = installed.clone().filter(may_stay);

    // A pin that leads back to the previous version is met from its record, if the repository is down.
    let can_go_back = floor.is_none() && as_published(&state.previous).is_some_and(|previous| previous.meets(pin));
    let listed = if can_go_back && listing.failure.is_some() { &[] } else { listing.versions() };

    let mut candidates = listed.to_vec();
    candidates.retain(|published| published.version.pre.is_empty() || published.meets(pin));
    candidates.retain(|published| floor.as_ref().is_none_or(|floor| published.version >= floor.version));
    candidates.extend(installed);

    // A rollout is given up if the repository withdraws its version, and not if it merely cannot be asked.
    if listing.failure.is_some() || !needs_repository(source, state) {
        candidates.extend(as_published(&state.target));
    }

    // A range cannot tell the builds of one version apart, as a pin that names one of them does.
    if let Some(range) = pin {
        candidates.retain(|published| published.meets(pin) || !choice::is_within(range, &published.version));
    }
    chart::newest_first(candidates)
}

fn as_published(revision: &Option<Revision>) -> Option<Published> {
    let revision = revision.as_ref()?;
    let version = lenient_version(&revision.version)?;

    Some(Published { version, location: revision.image.clone(), digest: None, deprecated: false })
}

/// Says that the repository cannot be read, unless the extension asks nothing of it, as after a rollback.
fn outage(source: &ChartSource, state: &State, listing: &Listing) -> Option<Setback> {
    let failure = listing.failure.as_ref()?;
    if !needs_repository(source, state) || state.rolled_back.is_some() {
        return None;
    }

    let message = format!("cannot list chart {:?} in {}: {failure:.2000}", source.name, source.repository);
    Some(Setback::new(Reason::RepositoryUnavailable, message))
}

/// Says that no version meets the extension's pin, and names some that there are.
pub(super) fn no_version(extension: &ClusterExtension, sources: &[Source]) -> Setback {
    let name = extension.package();
    let packages = sources.iter().filter_map(|source| source.catalog.packages.get(name));
    let mut versions: Vec<_> = packages.flat_map(|package| &package.bundles).map(|bundle| &bundle.version).collect();
    versions.sort();

    let newest: Vec<_> = versions.iter().rev().take(NAMED_VERSIONS).map(ToString::to_string).collect();
    let message = match extension.pin() {
        Some(pin) if !newest.is_empty() => format!(
            "no version of chart {name:?} matches {pin:?}; change spec.source.chart.version (the newest are {})",
            newest.join(", ")
        ),
        _ => format!(
            "chart {name:?} has only prereleases; name one in spec.source.chart.version, or a range such as \">=0.0.0-0\""
        ),
    };
    Setback::new(Reason::ResolutionFailed, message)
}
