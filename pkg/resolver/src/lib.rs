//! Which bundles to install in a namespace, or why none will do. No I/O, and the same input gives the same answer.
//!
//! ```text
//! Input ──► problem ──► solve ──┬──► Choices
//!                               └──► explain ──► Failure
//! ```
//!
//! `problem` turns Subscriptions, installed operators and catalogs into rules. `solve` picks among the candidates in
//! order of preference. `explain` words the rules that cannot hold together. `settle` repeats all this, and sets aside
//! the Subscriptions that are in the way. A catalog can make any step very costly, so all draw on a `budget`.
//!
//! An operator that runs elsewhere and serves the namespace meets dependencies too. In turn, `stranding` rules out the
//! upgrades that would break an operator elsewhere.
//!
//! A ClusterExtension's own bundle is chosen by simpler rules, in [`extension`], and its dependencies in [`shortfall`].

mod budget;
mod cel_rule;
mod dependencies;
mod explain;
pub mod extension;
mod failure;
mod input;
mod installed;
mod outsider;
pub mod path;
mod predicate;
mod problem;
mod settle;
pub mod shortfall;
mod solve;
mod stranding;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use olm_api::Key;
use olm_catalog::Bundle;

pub use budget::{Budget, Exhausted, Work};
pub use dependencies::{Dependencies, linked_sets};
pub use failure::{Failure, Reason};
pub use input::{Input, Request, Source};
pub use installed::Installed;
pub use outsider::{Outsider, Place, Reliance};
use problem::{Candidate, Problem, offers};
pub use settle::{Settlement, settle};
use solve::Answer;
pub use stranding::Stranding;

/// A bundle to install.
#[derive(Clone, Debug)]
pub struct Choice {
    pub bundle: Arc<Bundle>,
    pub catalog: Key,
    pub channel: String,
    /// The Subscription that it serves. A new dependency has none.
    pub request: Option<String>,
    /// The installed CSV that it takes over from.
    pub replaces: Option<String>,
}

/// The bundle that a new Subscription starts with if its dependencies can be met, whatever the namespace holds.
pub fn first_choice(request: &Request, sources: &[Source]) -> Option<Arc<Bundle>> {
    let input = Input { sources: sources.to_vec(), ..Input::default() };

    match offers::find(&input, request, None).ok()?.first()? {
        Candidate::Listed { bundle, .. } => Some(Arc::clone(bundle)),
        Candidate::Installed(_) | Candidate::Serving(_) => None,
    }
}

/// Resolves within the full budget.
pub fn resolve(input: &Input) -> Result<Vec<Choice>, Failure> {
    resolve_within(input, &Budget::full())
}

pub fn resolve_within(input: &Input, budget: &Budget) -> Result<Vec<Choice>, Failure> {
    // An earlier resolution on this budget has dropped its candidates and rules.
    budget.free_memory();
    let mut problem = Problem::new(input, budget)?;

    loop {
        let picks = match solve::solve(problem.candidates.len(), &problem.rules, budget)? {
            Answer::Picked(picks) => picks,
            Answer::Conflict(rules) => return Err(explain::explain(&problem, &rules)),
        };

        if problem.has_explored(&picks) {
            return Ok(picks.into_iter().filter_map(|pick| problem.choice(pick)).collect());
        }
        problem.explore_further()?;
    }
}
