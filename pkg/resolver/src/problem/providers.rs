//! Finds the candidates that meet a dependency, in the order in which they are preferred.
//!
//! Installed operators come first, and then those that serve the namespace. Then come the catalogs, as
//! [`Problem::preferred_sources`] orders them. Within a catalog, default channels come before the others, and within a
//! channel, the head comes first.

use std::cmp::Reverse;

use olm_api::Key;
use olm_catalog::{Channel, Package, Property};

use super::{COMPARISONS_PER_LOOKUP, Candidate, Cause, Problem};
use crate::{
    Exhausted, Source, Work,
    predicate::{Dependency, Predicate},
    solve::CandidateId,
};

/// All that the answer for a dependency depends on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Search<'a> {
    /// The catalog of the bundle that has the dependency. An installed operator has none.
    pub own_catalog: Option<&'a Key>,
    pub dependency: &'a Property,
}

#[derive(Clone)]
pub(super) struct Providers<'a> {
    pub candidates: Vec<CandidateId>,
    pub cause: Cause<'a>,
}

struct PackageChannel<'a> {
    package: &'a Package,
    channel: &'a Channel,
}

impl<'a> Problem<'a> {
    /// The providers become candidates, if they are not yet.
    pub(super) fn providers(&mut self, search: Search<'a>) -> Result<Providers<'a>, Exhausted> {
        if let Some(known) = self.searches.get(&search) {
            return Ok(known.clone());
        }

        let providers = match Dependency::read(search.dependency, self.budget)? {
            Dependency::Valid(predicate) => {
                let mut candidates = self.installed_providers(&predicate)?;
                for source in self.preferred_sources(search.own_catalog) {
                    candidates.extend(self.listed_providers(source, &predicate)?);
                }
                Providers { candidates, cause: Cause::Dependency(predicate.to_string()) }
            }
            Dependency::Malformed(fault) => {
                Providers { candidates: Vec::new(), cause: Cause::MalformedDependency(fault) }
            }
        };

        self.searches.insert(search, providers.clone());
        Ok(providers)
    }

    fn installed_providers(&mut self, predicate: &Predicate) -> Result<Vec<CandidateId>, Exhausted> {
        let mut providers = Vec::new();

        for (id, candidate) in self.candidates.iter().enumerate() {
            // The operators that run come before all other candidates.
            if matches!(candidate, Candidate::Listed { .. }) {
                break;
            }

            if self.tester.matches(predicate, candidate.facts())? {
                providers.push(id);
            }
        }
        Ok(providers)
    }

    /// The dependent's own catalog first; then by priority; then the namespace's before global ones; then by name.
    fn preferred_sources(&self, own_catalog: Option<&Key>) -> Vec<&'a Source> {
        let mut sources: Vec<_> = self.input.sources.iter().collect();

        sources.sort_by_key(|source| {
            let is_other_catalog = Some(&source.key) != own_catalog;
            let is_global = source.key.namespace != self.input.namespace;
            (is_other_catalog, Reverse(source.priority), is_global, &source.key.name)
        });
        sources
    }

    fn listed_providers(&mut self, source: &'a Source, predicate: &Predicate) -> Result<Vec<CandidateId>, Exhausted> {
        let mut providers = Vec::new();

        for PackageChannel { package, channel } in self.channels_to_search(source, predicate)? {
            // A catalog has left out any package with an entry that has no bundle.
            for bundle in channel.chain().iter().filter_map(|entry| package.bundle(&entry.name)) {
                self.budget.spend(Work::Comparisons, 1 + bundle.properties.len() / 8)?;

                if let Some(candidate) = Candidate::listed(self.input, source, channel, bundle)
                    && self.tester.matches(predicate, candidate.facts())?
                {
                    providers.push(self.add_candidate(candidate)?);
                }
            }
        }
        Ok(providers)
    }

    /// The channels of a catalog that may hold a match, the default channels first.
    fn channels_to_search(
        &self,
        source: &'a Source,
        predicate: &Predicate,
    ) -> Result<Vec<PackageChannel<'a>>, Exhausted> {
        let mut channels = Vec::new();
        for package in predicate.clue().packages(&source.catalog, self.budget)? {
            channels.extend(package.channels.iter().map(|channel| PackageChannel { package, channel }));
        }
        self.budget.spend(Work::Comparisons, COMPARISONS_PER_LOOKUP + channels.len())?;

        channels.sort_by_key(|PackageChannel { package, channel }| channel.name != package.default_channel);
        Ok(channels)
    }
}
