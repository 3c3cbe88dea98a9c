//! Why content could not be fetched.

use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of a failure, which decides what the caller tries next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// No answer came.
    Unreachable,
    /// The answer was an error, such as "not found" or "denied".
    Denied,
    /// The image does not say where its catalog is.
    Opaque,
    /// The address is one that a CatalogSource may not name.
    Refused,
    /// The signature policy does not accept the content. A signature may yet arrive.
    Untrusted,
    /// The image is on the node's `localhost`, so only a pod can read it. Nothing has gone wrong yet.
    LeftToNode,
    /// The content is broken, or past a limit.
    Invalid,
}

impl Fault {
    pub fn because(self, message: impl ToString) -> Error {
        Error { fault: self, message: message.to_string() }
    }
}

/// The message is shown to whoever chose the address. Of a response's body it holds only what is plainly a registry's
/// own explanation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub fault: Fault,
    pub message: String,
}

impl Error {
    /// Whether a pod might succeed where this process failed.
    pub fn suits_a_pod(&self) -> bool {
        matches!(self.fault, Fault::Unreachable | Fault::Denied | Fault::Opaque | Fault::LeftToNode)
    }

    /// Puts what was being read in front of the message.
    pub fn within(self, subject: impl Display) -> Self {
        self.fault.because(format!("{subject}: {}", self.message))
    }
}

impl From<olm_catalog::Error> for Error {
    fn from(error: olm_catalog::Error) -> Self {
        Fault::Invalid.because(error)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Fault::Invalid.because(error)
    }
}

/// The innermost cause of a network error, which is the one that says what happened.
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}
