//! What is installed, how it is doing, and why.
//!
//! [`Installed`] is one view of an operator, whichever API manages it. `lookup` reads the objects. `v0` and `v1` work
//! out the view from them, `rollback` says what a rollback would do, and `hint` says what to do about a trouble.

mod hint;
mod lookup;
mod rollback;
#[cfg(test)]
mod tests;
mod v0;
mod v1;

use olm_api::{
    ClusterExtension, Csv, InstallPlan, Key, Subscription, csv, field,
    installplan::{self, Change},
};
use olm_catalog::lenient_version;
pub use rollback::Rollback;
use serde::{Serialize, Serializer};

use crate::{
    OlmApi, or_empty,
    packages::{Api, Listed},
};

/// A Subscription, a ClusterExtension, or a CSV that has neither.
///
/// Its JSON is what `-o json` prints and what the console reads.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Installed {
    pub api: OlmApi,
    pub namespace: String,
    pub name: String,
    pub package: String,
    #[serde(serialize_with = "or_empty")]
    pub display_name: Option<String>,
    #[serde(serialize_with = "or_empty")]
    pub channel: Option<String>,
    #[serde(serialize_with = "or_empty")]
    pub catalog: Option<String>,
    /// The version or range that it must stay within.
    #[serde(serialize_with = "or_empty")]
    pub pin: Option<String>,
    /// Whether upgrades wait for approval.
    pub manual: bool,
    /// The name of the bundle that runs, or that is being started.
    #[serde(serialize_with = "or_empty")]
    pub csv: Option<String>,
    #[serde(serialize_with = "or_empty")]
    pub version: Option<String>,
    #[serde(serialize_with = "or_empty")]
    pub phase: Option<Phase>,
    #[serde(rename = "ready", serialize_with = "as_readiness")]
    pub state: State,
    /// Why it is not ready.
    #[serde(serialize_with = "or_empty")]
    pub cause: Option<String>,
    /// What to do about the cause.
    #[serde(serialize_with = "or_empty")]
    pub hint: Option<String>,
    /// A newer version in the channel. [`Self::find_newer_version`] sets it.
    #[serde(serialize_with = "or_empty")]
    pub available: Option<String>,
    /// Why an upgrade is held back.
    #[serde(serialize_with = "or_empty")]
    pub held: Option<String>,
    /// The bundle that a rollback returns to.
    #[serde(serialize_with = "or_empty")]
    pub previous: Option<String>,
    pub rollback: Option<Rollback>,
    pub pending: Option<Pending>,
    pub provides: Vec<Api>,
    #[serde(skip)]
    pub subscription: Option<Subscription>,
    /// The CSV that [`Self::csv`] names. An extension has none.
    #[serde(skip)]
    pub running: Option<Csv>,
    #[serde(skip)]
    pub extension: Option<ClusterExtension>,
}

/// How an operator is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    Ready,
    /// A change is under way, and nothing is known to be wrong.
    #[default]
    Progressing,
    /// Something is wrong, but it may pass.
    Troubled,
    /// Something is wrong, and waiting will not help.
    Stalled,
}

fn as_readiness<S: Serializer>(state: &State, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bool(*state == State::Ready)
}

/// The word in the STATUS column.
#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    /// The Subscription has neither a plan nor a CSV yet.
    Resolving,
    /// There is a plan, and no CSV yet.
    Plan(installplan::Phase),
    /// The phase of the CSV, or for an extension the one that is most like its state.
    Csv(csv::Phase),
}

impl AsRef<str> for Phase {
    fn as_ref(&self) -> &str {
        match self {
            Self::Resolving => "Resolving",
            Self::Plan(phase) => phase.as_str(),
            Self::Csv(phase) => phase.as_str(),
        }
    }
}

/// An InstallPlan that awaits approval.
#[derive(Clone, Default, Serialize)]
pub struct Pending {
    pub plan: String,
    /// Tells this plan from any other that has its name. An approval must quote it.
    pub fingerprint: String,
    pub csvs: Vec<String>,
    pub changes: Vec<Change>,
}

impl Pending {
    fn of(plan: &InstallPlan) -> Option<Self> {
        if plan.status.phase != Some(installplan::Phase::RequiresApproval) || plan.spec.approved {
            return None;
        }

        Some(Self {
            plan: plan.metadata.name.clone(),
            fingerprint: fingerprint(plan),
            csvs: plan.spec.cluster_service_version_names.clone(),
            changes: plan.status.summary.clone(),
        })
    }
}

/// A digest of a plan's identity and of what it installs. Its progress does not count.
pub(crate) fn fingerprint(plan: &InstallPlan) -> String {
    let resources: Vec<_> = plan.status.plan.iter().map(|step| &step.resource).collect();
    olm_render::hash::of_json(&(&plan.metadata.uid, &plan.spec.cluster_service_version_names, resources))
}

/// By convention a CSV is named `PACKAGE.vVERSION`. This is the part before the version.
pub fn csv_stem(csv_name: &str) -> &str {
    csv_name.split_once(".v").map_or(csv_name, |(stem, _version)| stem)
}

impl Installed {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// Such as `etcd 0.9.4 in operators`.
    pub fn title(&self) -> String {
        format!("{} {} in {}", self.package, field::text(&self.version), self.namespace)
    }

    pub fn is_ready(&self) -> bool {
        self.state == State::Ready
    }

    /// Whether something is wrong, and not merely under way.
    pub fn is_in_trouble(&self) -> bool {
        matches!(self.state, State::Troubled | State::Stalled)
    }

    pub fn has_csv(&self, name: &str) -> bool {
        self.csv.as_deref() == Some(name)
    }

    /// The entry of a listing that this operator's Subscription follows.
    pub(crate) fn listed_in<'a>(&self, offered: &'a [Listed]) -> Option<&'a Listed> {
        let catalog = self.subscription.as_ref()?.spec.catalog();
        offered.iter().find(|listed| listed.package_name == self.package && listed.catalog() == catalog)
    }

    /// Sets [`Self::available`].
    pub fn find_newer_version(&mut self, offered: &[Listed]) {
        self.available = self.newer_version(offered).and_then(field::optional);
    }

    fn newer_version<'a>(&self, offered: &'a [Listed]) -> Option<&'a str> {
        let running = self.version.as_ref()?;
        let channel = self.listed_in(offered)?.channel(self.channel.as_deref()).ok()?;
        let newest = &channel.head.version;

        if lenient_version(newest) > lenient_version(running) { Some(newest) } else { None }
    }

    fn set_state(&mut self, state: State, cause: &str) {
        self.state = state;
        self.cause = field::optional(cause);
    }

    fn set_rollback(&mut self, rollback: Option<Rollback>) {
        self.previous = rollback.as_ref().map(|rollback| rollback.to.clone());
        self.rollback = rollback;
    }
}
