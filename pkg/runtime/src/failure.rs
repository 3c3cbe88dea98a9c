//! Why a reconcile did not reach its goal, classed by what has to happen next.
//!
//! A reconcile returns a [`Failure`] and neither logs nor counts it. The [`Controller`](crate::Controller) does that,
//! and queues the key again as the class says. [`set_readiness`] shows the same failure in an object's conditions.

use std::{borrow::Cow, fmt};

use olm_objects::{Condition, Kind, Meta, ObjectRef, Readiness};

use crate::{ApiError, Requeue};

/// What has to happen before a failed reconcile can succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Something went wrong that may go right next time. It is logged as an error, and retried with backoff.
    Retry,
    /// Something that the object needs is not there yet. That is no error, and the key is queued as given.
    Wait(Requeue),
    /// A person has to act. It is logged as an error, and the key waits for its next change.
    Stalled,
}

/// The stable CamelCase word that names a failure in conditions and Events. Code compares reasons, never messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reason(Cow<'static, str>);

impl Reason {
    /// The reason of an error that nobody has classed.
    pub const RECONCILE_FAILED: Self = Self::new("ReconcileFailed");

    pub const fn new(word: &'static str) -> Self {
        Self(Cow::Borrowed(word))
    }

    /// The reason that a value of an API's own enum stands for.
    pub fn of(value: impl fmt::Display) -> Self {
        Self(Cow::Owned(value.to_string()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// The error of a reconcile.
///
/// `?` makes one of class [`Class::Retry`] from an [`ApiError`] or an [`anyhow::Error`]. A failure that travels inside
/// an `anyhow::Error` keeps its class, reason and subject.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub class: Class,
    pub reason: Reason,
    /// The whole text for a person, which includes that of the source.
    pub message: String,
    /// Not given out as `Error::source`, or printing a chain of errors would repeat its text.
    cause: Option<anyhow::Error>,
    subject: Option<Box<ObjectRef>>,
}

impl Failure {
    fn new(class: Class, reason: Reason, message: String) -> Self {
        Self { class, reason, message, cause: None, subject: None }
    }

    /// A failure that the next attempt may not have.
    pub fn retry(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(Class::Retry, reason, message.into())
    }

    /// A wait for a watched object to change, for a time to pass, or for something that has to be polled.
    pub fn wait(requeue: Requeue, reason: Reason, message: impl Into<String>) -> Self {
        Self::new(Class::Wait(requeue), reason, message.into())
    }

    /// A failure that lasts until a person changes something.
    pub fn stalled(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(Class::Stalled, reason, message.into())
    }

    /// Gives an error a class and a reason. Its text becomes the message, and it is kept as the source.
    pub fn from_error(class: Class, reason: Reason, error: impl Into<anyhow::Error>) -> Self {
        let error = error.into();
        let message = format!("{error:#}");

        Self { cause: Some(error), ..Self::new(class, reason, message) }
    }

    /// Names the object that gets a Warning Event when a reconcile returns this failure.
    pub fn about(self, kind: &Kind, object: &Meta) -> Self {
        Self { subject: Some(Box::new(object.reference(kind))), ..self }
    }

    pub fn subject(&self) -> Option<&ObjectRef> {
        self.subject.as_deref()
    }

    /// The error of type `E` that this failure was made from, if there is one.
    pub fn source_as<E: std::error::Error + Send + Sync + 'static>(&self) -> Option<&E> {
        find_source(self.cause.as_ref()?)
    }

    /// Whether this only means that the cache was a moment behind. Such a failure is retried and shown to nobody.
    pub fn is_conflict(&self) -> bool {
        self.class == Class::Retry && self.source_as().is_some_and(ApiError::is_conflict)
    }

    /// When to look again, for a reconcile that has shown this failure in a status and so does not return it.
    pub fn requeue(&self) -> Requeue {
        match self.class {
            Class::Retry => Requeue::WithBackoff,
            Class::Wait(requeue) => requeue,
            Class::Stalled => Requeue::OnChange,
        }
    }

    /// The state that this failure leaves an object in.
    pub fn readiness(&self) -> Readiness {
        let reason = self.reason.to_string();
        let message = self.message.clone();

        match self.class {
            Class::Retry | Class::Wait(_) => Readiness::reconciling(reason, message),
            Class::Stalled => Readiness::stalled(reason, message),
        }
    }
}

/// Looks for an error of type `E` under the contexts and failures that wrap it.
pub(crate) fn find_source<E: std::error::Error + Send + Sync + 'static>(error: &anyhow::Error) -> Option<&E> {
    error.downcast_ref::<E>().or_else(|| error.downcast_ref::<Failure>()?.source_as())
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::from_error(Class::Retry, Reason::RECONCILE_FAILED, error)
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let Some(inner) = error.downcast_ref::<Self>() else {
            return Self::from_error(Class::Retry, Reason::RECONCILE_FAILED, error);
        };

        let subject = inner.subject.clone();
        Self { subject, ..Self::from_error(inner.class, inner.reason.clone(), error) }
    }
}

/// What the `Ready` condition says of an object that is as its spec asks.
pub struct Success {
    pub reason: &'static str,
    pub message: String,
}

/// Shows how a reconcile went in the kstatus conditions: `Ready`, and `Reconciling` or `Stalled` while one holds.
pub fn set_readiness(conditions: &mut Vec<Condition>, observed_generation: i64, outcome: Result<Success, &Failure>) {
    let readiness = match outcome {
        Ok(success) => Readiness::ready(success.reason, success.message),
        Err(failure) if failure.is_conflict() => return,
        Err(failure) => failure.readiness(),
    };

    readiness.write_to(conditions, observed_generation);
}

#[cfg(test)]
mod tests {
    use olm_objects::kind;

    use super::*;

    const NAME_TAKEN: Reason = Reason::new("NameTaken");

    fn conflict() -> ApiError {
        ApiError::from(kube::core::Status::failure("it has changed", "Conflict").with_code(409))
    }

    #[test]
    fn a_failure_keeps_its_class_inside_an_anyhow_error() {
        let pod = Meta { name: "web".into(), ..Meta::default() };
        let stalled = Failure::stalled(NAME_TAKEN, "the name is taken").about(&kind::POD, &pod);

        let failure = Failure::from(anyhow::Error::from(stalled).context("cannot install"));

        assert_eq!(failure.class, Class::Stalled);
        assert_eq!(failure.reason, NAME_TAKEN);
        assert_eq!(failure.message, "cannot install: the name is taken");
        assert_eq!(failure.subject().unwrap().name, "web");
    }

    #[test]
    fn a_conflict_is_found_however_it_is_wrapped() {
        let wrapped = anyhow::Error::from(Failure::from(conflict())).context("cannot write");
        assert!(ApiError::of(&wrapped).is_some_and(ApiError::is_conflict));

        let failure = Failure::from(wrapped);
        assert!(failure.is_conflict());
        assert_eq!(failure.message, "cannot write: it has changed");
    }

    #[test]
    fn each_outcome_sets_its_conditions() {
        let retry = Failure::retry(NAME_TAKEN, "");
        let wait = Failure::wait(Requeue::OnChange, NAME_TAKEN, "");
        let stalled = Failure::stalled(NAME_TAKEN, "");
        let conflict = Failure::from(conflict());
        let steps = [
            (Err(&retry), "Ready=false Reconciling=true"),
            (Err(&stalled), "Ready=false Stalled=true"),
            (Err(&wait), "Ready=false Reconciling=true"),
            (Ok(Success { reason: "Serving", message: String::new() }), "Ready=true"),
            (Err(&conflict), "Ready=true"),
        ];

        let mut conditions = Vec::new();
        for (outcome, expected) in steps {
            set_readiness(&mut conditions, 1, outcome);

            let shown: Vec<_> =
                conditions.iter().map(|condition| format!("{}={}", condition.type_, condition.is_true())).collect();
            assert_eq!(shown.join(" "), expected);
        }
    }
}
