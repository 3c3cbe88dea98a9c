//! Why a namespace could not be resolved.

use crate::Exhausted;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: Reason,
    /// What went wrong.
    pub cause: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// The cause and the hint as one text.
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
    pub(crate) fn new(reason: Reason, cause: String, hint: String) -> Self {
        let message = format!("{cause}; hint: {hint}");

        Self { reason, cause, hint: Some(hint), message, requests: Vec::new() }
    }

    /// A copy to keep for one Subscription. If each copy named all the others, they could take a lot of memory.
    pub(crate) fn without_requests(&self) -> Self {
        Self {
            reason: self.reason,
            cause: self.cause.clone(),
            hint: self.hint.clone(),
            message: self.message.clone(),
            requests: Vec::new(),
        }
    }
}

impl From<Exhausted> for Failure {
    fn from(exhausted: Exhausted) -> Self {
        let hint = "choose another version or catalog, or ask the catalog's publisher to simplify its dependencies";
        let cause = format!("the dependencies are too costly to resolve: {exhausted}");

        Self::new(Reason::OverBudget, cause, hint.into())
    }
}
