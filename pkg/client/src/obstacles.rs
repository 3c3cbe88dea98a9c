//! Asks the daemon's own rules whether anything is in the way of an install, and what it would do to each object.
//!
//! `fitness` asks whether a bundle can run at all, `objects` looks at what it would write, and `ways_out` says what to do
//! about each obstacle.

mod fitness;
mod objects;
mod ways_out;

use std::collections::BTreeSet;

use anyhow::Result;
use olm_policy::{Obstacle, ownership::Holder};
pub(crate) use ways_out::for_install_modes;

use crate::{
    Session,
    preview::{Arrival, Fetched, Refused, Route, View, crds::Difference},
    words,
};

/// What would become of one object of a bundle.
pub(crate) struct Effect {
    pub kind: String,
    pub name: String,
    /// The versions that it serves, if it is a CRD.
    pub versions: Vec<String>,
    pub outcome: Outcome,
}

#[derive(PartialEq)]
pub(crate) enum Outcome {
    Added,
    Updated,
    /// It is a CRD that changes.
    Replaced(Difference),
    /// It exists, and stays as it is.
    Kept,
    /// Its API is optional, and the cluster lacks it.
    LeftOut,
    /// The user may not read it.
    Unknown,
}

#[derive(Default)]
pub(crate) struct Findings {
    pub refusals: Vec<Refused>,
    /// What the daemon will wait for, but is the admin's to accept.
    pub warnings: Vec<String>,
    pub effects: Vec<Effect>,
    /// The kinds of which the user may not read an object that a bundle would write.
    unreadable_kinds: BTreeSet<String>,
    /// Any other check that could not be made.
    other_gaps: BTreeSet<String>,
}

impl Findings {
    /// A sentence for each thing that could not be checked.
    pub fn unchecked(&self) -> Vec<String> {
        let mut unchecked = Vec::from_iter(self.other_gaps.iter().cloned());

        if !self.unreadable_kinds.is_empty() {
            let kinds = words::list(self.unreadable_kinds.iter().map(|kind| words::plural(kind)));
            unchecked.push(format!("conflicts with existing {kinds} are not checked, since you may not read them"));
        }
        unchecked
    }

    fn refuse(&mut self, refused: Refused) {
        if !self.refusals.contains(&refused) {
            self.refusals.push(refused);
        }
    }

    fn add(&mut self, site: &Site, arrival: &Arrival, obstacle: &Obstacle) {
        match obstacle {
            Obstacle::DataLoss { .. } => self.warnings.push(format!("the daemon will wait, as {obstacle}")),
            Obstacle::Conflict { holder: Holder::Csv(holder), .. } if site.replaces(holder) => {}
            _ => self.refuse(ways_out::of(obstacle, site, arrival)),
        }
    }

    fn merge(&mut self, other: Self) {
        for refused in other.refusals {
            self.refuse(refused);
        }
        self.warnings.extend(other.warnings);
        self.effects.extend(other.effects);
        self.unreadable_kinds.extend(other.unreadable_kinds);
        self.other_gaps.extend(other.other_gaps);
    }
}

/// The bundles that arrive together, and what is there already.
struct Site<'a> {
    view: &'a View,
    fetched: &'a Fetched,
}

impl Site<'_> {
    /// Whether the plan replaces a CSV, whose objects may then pass to another operator.
    fn replaces(&self, csv: &olm_api::Key) -> bool {
        let mut replaced = self.fetched.arrivals.iter().filter_map(|arrival| arrival.replaced.as_ref());

        replaced.any(|replaced| replaced.metadata.key() == *csv)
    }
}

/// The account with whose rights the daemon would write a bundle's objects, if not with its own.
fn installing_account(arrival: &Arrival) -> Option<&str> {
    match &arrival.route {
        Route::Plan(group) => group.spec.service_account_name.as_deref(),
        Route::Extension(extension) => extension.spec.service_account.as_ref().map(|account| account.name.as_str()),
    }
}

impl Session {
    pub(crate) async fn inspect(&self, view: &View, fetched: &Fetched) -> Result<Findings> {
        let site = Site { view, fetched };
        let mut findings = Findings::default();

        for arrival in &fetched.arrivals {
            let unfitness = self.unfitness(&site, arrival).await?;

            // The objects of an operator that cannot run would only add consequences of the same cause.
            if unfitness.refusals.is_empty() {
                findings.merge(self.inspect_objects(&site, arrival).await?);
            }
            findings.merge(unfitness);

            if let Some(account) = installing_account(arrival) {
                let gap = format!("the rights of ServiceAccount {account}, which installs it, are not checked");
                findings.other_gaps.insert(gap);
            }
        }
        Ok(findings)
    }
}
