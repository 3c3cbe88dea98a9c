//! Decides what is mirrored. Nothing here touches the network, and the same input gives the same answer.
//!
//! ```text
//! Request ──► asked ──► installed ──► dependencies ⇄ cut ⇄ rehearsal ──► documents ──► Selection
//! ```
//!
//! `asked` and `installed` put the first bundles in the `plan`. `dependencies` adds what the resolver would install with
//! them. `cut` adds the versions that join the bundles of a channel into one upgrade graph, and `rehearsal` those that
//! operators need in order to upgrade together. Each addition can need more, so these three repeat until none adds any.
//!
//! [`export`] and [`image_set`] read the files that a request is made from, and [`images`] lists what a bundle names.

mod asked;
mod cut;
mod dependencies;
mod documents;
pub mod export;
mod graph;
pub mod image_set;
pub mod images;
mod installed;
mod offering;
mod plan;
mod rehearsal;
mod selection;
#[cfg(test)]
mod tests;
mod wanted;

use std::sync::Arc;

pub use export::{Chart, Export, Installed};
pub use image_set::{Blocked, ImageSet};
use olm_catalog::Catalog;
use plan::Plan;
pub use selection::{Failure, Kept, Reason, Selection, Smaller, Upgrade};
pub use wanted::{Channels, Packages, Versions, Wanted, WantedChannel};

/// One catalog of a run.
#[derive(Clone)]
pub struct Source {
    /// What messages call it.
    pub name: String,
    pub catalog: Arc<Catalog>,
    /// The smaller catalog that the last run made of it. The new one takes its place on the far side, where any of its
    /// bundles may be installed by now. So they all stay, even those that `catalog` no longer has.
    pub earlier: Option<Arc<Catalog>>,
    /// What is wanted from exactly this catalog.
    pub wanted: Vec<Wanted>,
}

#[derive(Clone, Default)]
pub struct Request {
    pub sources: Vec<Source>,
    /// Each is taken from the first source that has it.
    pub wanted: Vec<Wanted>,
    /// What the far side runs. If nothing is wanted, the newest versions of these are.
    pub installed: Vec<Installed>,
}

/// Why a request cannot be acted on at all. What goes wrong with a single bundle is a [`Failure`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} names no package; write PACKAGE or PACKAGE@RANGE")]
    NoPackageName(String),
    #[error("package {package}: {cause}")]
    InvalidRange { package: String, cause: String },
    #[error("no package {package:?} is in {catalogs}{suggestion}")]
    UnknownPackage { package: String, catalogs: String, suggestion: String },
    #[error("catalog {catalog} has a fault in {fault}")]
    FaultyPackage { catalog: String, fault: olm_catalog::Error },
    #[error("package {package} has no channel {channel:?}; it has {known}")]
    UnknownChannel { package: String, channel: String, known: String },
    #[error("package {package} has no version {wanted}; it has {known}")]
    NoVersion { package: String, wanted: String, known: String },
    #[error("the default channel of package {package} cannot be {channel:?}, as nothing of that channel is mirrored")]
    EmptyDefaultChannel { package: String, channel: String },
    #[error(transparent)]
    Unreadable(#[from] olm_catalog::Error),
}

impl Error {
    /// Whether the user named something that the catalogs do not have.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::UnknownPackage { .. } | Self::UnknownChannel { .. } | Self::NoVersion { .. })
    }
}

pub fn select(request: &Request) -> Result<Selection, Error> {
    let mut plan = Plan::new(request);

    // Dependencies prefer what is kept already. Those of the wanted bundles are chosen before any old version is
    // kept, so that they are as new as on a first transfer.
    plan.keep_wanted()?;
    plan.keep_dependencies();
    plan.keep_installed();
    plan.keep_earlier();

    loop {
        plan.keep_dependencies();

        if !plan.keep_paths() && !plan.keep_joint_upgrades() {
            break;
        }
    }

    plan.report_upgrades();
    plan.into_selection()
}
