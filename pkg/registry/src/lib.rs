//! Catalog content over the network: OCI images, gRPC, and the disk store that caches them.
//!
//! Whoever may create a CatalogSource chooses what is fetched here, so addresses, sizes and paths are all checked.

pub mod credentials;
pub mod grpc;
pub mod guard;
mod http;
mod image;
pub mod mirrors;
mod pull;
pub mod reference;
pub mod store;
mod unpack;
pub mod work;

pub use credentials::Credentials;
pub use image::{CONFIGS_LABEL, Config, Images, Loaded, Pulled};
pub use olm_oci::digest;
pub use reference::Reference;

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
    /// The content is broken, or past a limit.
    Invalid,
}

/// The message never holds a response body, since it is shown to whoever chose the address.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub fault: Fault,
    pub message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Fault {
    pub fn because(self, message: impl ToString) -> Error {
        Error { fault: self, message: message.to_string() }
    }
}

impl Error {
    /// Whether a pod might succeed where this process failed.
    pub fn suits_a_pod(&self) -> bool {
        matches!(self.fault, Fault::Unreachable | Fault::Denied | Fault::Opaque)
    }

    pub fn within(self, what: impl std::fmt::Display) -> Self {
        self.fault.because(format!("{what}: {}", self.message))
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

/// Parses a manifest, a config or a token server's answer. One whose values would take over 16 MiB is not read.
fn small_json(bytes: &[u8]) -> Option<serde_json::Value> {
    let text = str::from_utf8(bytes).ok()?;
    if olm_catalog::budget::memory_of_json(text) > 16 << 20 {
        return None;
    }
    serde_json::from_str(text).ok()
}

/// Runs large work off the async threads, as [`work::run`] does.
pub async fn blocking<T: Send + 'static>(job: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    work::run(work::Size::Large, job).await
}
