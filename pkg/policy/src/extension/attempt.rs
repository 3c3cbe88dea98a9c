//! What one reconcile of an extension did and found. The status is made from this and the state.

use std::sync::Arc;

use olm_api::{
    Cause,
    extension::{BundleName, Reason, Waiting},
    upgrades::Held,
};
use olm_catalog::Catalog;

use super::outlook::Outlook;
use crate::Obstacle;

#[derive(Default)]
pub struct Attempt {
    pub search: Search,
    /// Names the catalog or bundle that is still being read, so that no bundle could be taken yet.
    pub reading: Option<String>,
    /// `None` if the objects could not be written.
    pub probes: Option<Probes>,
    pub trouble: Option<Trouble>,
    pub setback: Option<Setback>,
}

impl Attempt {
    /// Only one setback is shown. That is the first, unless it is the mildest: a source that is away.
    pub fn note(&mut self, setback: Setback) {
        if self.setback.as_ref().is_none_or(|first| first.reason.is_source_outage()) {
            self.setback = Some(setback);
        }
    }

    /// A repository that cannot be read is the cause of a failure to find a version in it, and so takes its place.
    pub fn note_outage(&mut self) {
        let is_most_telling = self.setback.as_ref().is_none_or(|first| first.reason == Reason::ResolutionFailed);

        if is_most_telling && let Some(outage) = self.search.outage.take() {
            self.setback = Some(outage);
        }
    }

    /// The most telling thing that is known against the current revision.
    pub fn what_is_wrong(&self) -> Option<&str> {
        match (&self.trouble, &self.probes) {
            (Some(Trouble::Pods(cause)), _) => Some(&cause.message),
            (_, Some(Probes::WaitingFor(object))) => Some(object),
            (_, Some(Probes::Passed)) => None,
            (_, None) => self.setback.as_ref().map(|setback| setback.message.as_str()),
        }
    }
}

/// What the catalogs had for an extension.
#[derive(Default)]
pub struct Search {
    /// The catalog in which the package was found.
    pub catalog: Option<Arc<Catalog>>,
    /// The bundle that they offer, whether or not its rollout could start.
    pub chosen: Option<BundleName>,
    /// The chosen bundle, if the [gate](super::gate) holds it although nothing is wrong.
    pub held: Option<Waiting>,
    /// Which of the extension's or the cluster's rules for upgrades [holds](crate::holds) the chosen bundle.
    pub held_by_rule: Option<Held>,
    /// Why they offer nothing to an extension that stays where a rollback left it.
    pub no_upgrade: Option<String>,
    /// Why the repository of its chart could not be read.
    pub outage: Option<Setback>,
    /// `None` if they were not consulted.
    pub outlook: Option<Outlook>,
}

/// Whether the objects of the current revision are ready.
#[derive(Clone, Debug, PartialEq)]
pub enum Probes {
    Passed,
    /// Describes the first object that is not.
    WaitingFor(String),
}

/// A sign that a Deployment which is not ready is more than slow.
pub enum Trouble {
    Pods(Cause),
    /// It has passed its own progress deadline, and its pods do not say why.
    Overdue,
}

/// An error that is shown in the status. Its reason says what has to happen next.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Setback {
    pub reason: Reason,
    /// It gives the way out, if there is one, in the fields of a ClusterExtension.
    pub message: String,
}

/// What ends a setback.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remedy {
    /// It may pass by itself.
    Time,
    /// Someone must act, perhaps on an object that the daemon does not watch.
    Person,
    /// Someone must change the extension, a catalog or another object that the daemon watches.
    WatchedChange,
    /// Someone must change the extension's spec.
    NewSpec,
}

impl Setback {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    /// `message` is the obstacle's, with whatever says where it was met.
    pub fn of_obstacle(obstacle: &Obstacle, message: String) -> Self {
        if !matches!(obstacle, Obstacle::UnprovenSchemaChange(_)) {
            return Self::new(Reason::Held, message);
        }

        let way_out = "if that is safe, set spec.install.preflight.crdUpgradeSafety.enforcement to None";
        Self::new(Reason::UnsafeCrdChange, format!("{message}; {way_out}"))
    }

    pub fn remedy(&self) -> Remedy {
        match self.reason {
            Reason::Blocked | Reason::InvalidConfiguration | Reason::RollbackRefused | Reason::HookFailed => {
                Remedy::NewSpec
            }
            Reason::UnsafeCrdChange | Reason::ResolutionFailed | Reason::VersionRejected => Remedy::WatchedChange,
            Reason::Held | Reason::NeededByDependent | Reason::PackageConflict => Remedy::Person,
            Reason::HandedOver | Reason::HandoverRefused => Remedy::WatchedChange,
            _ => Remedy::Time,
        }
    }
}
