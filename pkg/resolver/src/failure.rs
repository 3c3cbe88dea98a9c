//! Why a namespace could not be resolved.

use crate::Exhausted;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: Reason,
    /// What went wrong, and a hint at what to do.
    pub message: String,
    /// The Subscriptions that are part of the conflict.
    pub requests: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// No set of bundles will do.
    Unsatisfiable,
    /// Whether any will do is not known.
    OverBudget,
}

impl Failure {
    /// A copy to keep for one Subscription. If each copy named all the others, they could take a lot of memory.
    pub(crate) fn without_requests(&self) -> Self {
        Self { reason: self.reason, message: self.message.clone(), requests: Vec::new() }
    }
}

impl From<Exhausted> for Failure {
    fn from(exhausted: Exhausted) -> Self {
        let hint = "choose another version or catalog, or ask the catalog's publisher to simplify its dependencies";
        let message = format!("the dependencies are too costly to resolve: {exhausted}; hint: {hint}");

        Self { reason: Reason::OverBudget, message, requests: Vec::new() }
    }
}
