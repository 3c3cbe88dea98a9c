//! What a run mirrors, and why.

use std::{fmt, sync::Arc};

use olm_catalog::{Bundle, Catalog, Version};
use serde::Serialize;
use serde_json::Value;

#[derive(Debug)]
pub struct Selection {
    /// One for each source, in their order.
    pub catalogs: Vec<Smaller>,
    pub upgrades: Vec<Upgrade>,
    pub failures: Vec<Failure>,
    /// What the user may not expect, though nothing is missing.
    pub notes: Vec<String>,
}

/// What is kept of one catalog.
#[derive(Debug, Default)]
pub struct Smaller {
    /// A file-based catalog, in the order of `opm render`. It is empty if no bundle is kept.
    pub documents: Vec<Value>,
    /// By package, and then by version.
    pub bundles: Vec<Kept>,
}

#[derive(Clone, Debug)]
pub struct Kept {
    pub bundle: Arc<Bundle>,
    /// The first reason that was found. There may be others.
    pub reason: Reason,
    /// The catalog that holds its document: the source, or the earlier one if it has left the source.
    pub catalog: Arc<Catalog>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Reason {
    Asked,
    Installed,
    /// The earlier catalog has it.
    Earlier,
    DependencyOf {
        bundle: String,
    },
    OnPathFrom {
        bundle: String,
    },
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Asked => formatter.write_str("asked for"),
            Self::Installed => formatter.write_str("installed"),
            Self::Earlier => formatter.write_str("mirrored before"),
            Self::DependencyOf { bundle } => write!(formatter, "dependency of {bundle}"),
            Self::OnPathFrom { bundle } => write!(formatter, "on the path from {bundle}"),
        }
    }
}

/// The way from a version that the far side has to the head of its channel in the smaller catalog.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Upgrade {
    pub package: String,
    pub channel: String,
    pub from: Version,
    /// Each version that is installed in turn. The last is the head.
    pub steps: Vec<Version>,
}

impl fmt::Display for Upgrade {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.package, self.from)?;
        for step in &self.steps {
            write!(formatter, " -> {step}")?;
        }
        write!(formatter, " (channel {})", self.channel)
    }
}

/// Something that the far side will not be able to install or upgrade. The rest is mirrored all the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Failure {
    pub package: String,
    pub message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.package, self.message)
    }
}
