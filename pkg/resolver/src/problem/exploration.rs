//! Adds the rules for dependencies, but only of the candidates that are likely to be picked.
//!
//! If each version of a package needs its own range of another, the rules for all versions grow with the square of
//! their number. Yet the first choice nearly always works. So only the first few members of each rule are *explored*,
//! and the solver takes the others to need nothing.
//!
//! Leaving out rules can only make more answers possible. A conflict is therefore a true one, and an answer that picks
//! only explored candidates is the one that all the rules would give. After any other answer, more is explored.

use super::{Problem, providers::Search};
use crate::{
    Exhausted,
    solve::{CandidateId, Pick, Rule},
};

/// Each round explores this many times as many members of a rule as the last, so there are few rounds.
const WIDENING: usize = 8;

impl Problem<'_> {
    /// Explores more members of each rule, and of the rules which that adds.
    pub(crate) fn explore_further(&mut self) -> Result<(), Exhausted> {
        self.breadth = self.breadth.saturating_mul(WIDENING).max(1);

        // These are over all candidates, so they are made anew once those are known.
        let exclusions = self.rules.partition_point(|rule| matches!(rule, Rule::OneOf { .. }));
        self.rules.truncate(exclusions);
        self.causes.truncate(exclusions);

        let mut rule = 0;
        while let Some(Rule::OneOf { among, .. }) = self.rules.get(rule) {
            let likely: Vec<CandidateId> = among.iter().copied().take(self.breadth).collect();
            for candidate in likely {
                self.explore(candidate)?;
            }
            rule += 1;
        }

        self.allow_one_per_package();
        self.allow_one_per_api();
        Ok(())
    }

    /// Whether the rules hold all that these picks need.
    pub(crate) fn has_explored(&self, picks: &[Pick]) -> bool {
        picks.iter().all(|pick| {
            self.explored.contains(&pick.candidate) || self.candidates[pick.candidate].dependencies().next().is_none()
        })
    }

    pub(super) fn explore(&mut self, id: CandidateId) -> Result<(), Exhausted> {
        if !self.explored.insert(id) {
            return Ok(());
        }

        let candidate = self.candidates[id];
        for dependency in candidate.dependencies() {
            let providers = self.providers(Search { own_catalog: candidate.catalog(), dependency })?;
            self.require(Some(id), providers.candidates, providers.cause)?;
        }
        Ok(())
    }
}
