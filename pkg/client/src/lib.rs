//! What admins do to operators, through the Kubernetes API alone.
//!
//! The command line and the console both use this crate. It uses the daemon's resolver, renderer and rules, so a preview
//! and the real run cannot disagree.
//!
//! Every request is made by a method of [`Session`]. What follows from the objects that were read is decided by plain
//! functions beside those methods, which are tested without a cluster.

pub mod adopt;
pub mod catalogs;
pub mod charts;
pub mod check;
mod contents;
pub mod daemon;
pub mod direct;
pub mod export;
mod graph;
pub mod images;
pub mod install;
pub mod installed;
pub mod migrate;
mod obstacles;
pub mod packages;
pub mod preview;
pub mod progress;
mod records;
pub mod redirect;
pub mod rights;
mod session;
pub mod takeover;
pub mod uninstall;
pub mod upgrade;
pub mod words;

use std::fmt;

pub use contents::Selection;
use olm_api::{Key, Kind, StringMap, field};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
pub use session::{Check, DaemonDown, Reach, Server, Session};

/// The namespace whose catalogs every namespace sees, in a stock install.
pub const GLOBAL_NAMESPACE: &str = "olm";

/// The outcomes that callers tell apart.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    NotFound(String),
    /// Something must be confirmed or chosen, or was declined.
    #[error("{0}")]
    Undecided(String),
    /// The cluster was changed, and did not reach the state that was wanted.
    #[error("{0}")]
    NotReady(String),
}

/// Which of OLM's two APIs an operator or a catalog belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OlmApi {
    /// Subscriptions, CSVs and CatalogSources.
    #[default]
    V0,
    /// ClusterExtensions and ClusterCatalogs.
    V1,
}

impl OlmApi {
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::V0, Self::V1].into_iter().find(|api| api.as_str() == name)
    }

    /// The API of a catalog. Only a ClusterCatalog has no namespace.
    pub fn of_catalog(catalog: &Key) -> Self {
        if catalog.namespace.is_empty() { Self::V1 } else { Self::V0 }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::V0 => "v0",
            Self::V1 => "v1",
        }
    }
}

impl fmt::Display for OlmApi {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

/// An object with only a name and a spec. Fields that are null are left out.
fn manifest(kind: &Kind, key: Key, spec: Value) -> Value {
    olm_render::object(kind, olm_render::meta(key, StringMap::new()), json!({"spec": spec}))
}

/// Writes an absent value as `""`, which is what the console and the readers of `-o json` expect.
fn or_empty<T: AsRef<str>, S: Serializer>(value: &Option<T>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(field::text(value))
}

/// A typed object, for a test.
#[cfg(test)]
fn object<T: serde::de::DeserializeOwned>(value: Value) -> T {
    olm_api::json::decode(&value).unwrap()
}
