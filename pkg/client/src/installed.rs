//! What is installed, how it is doing, and why.
//!
//! [`Installed`] is one view of an operator, whichever API manages it. `lookup` reads the objects, and `v0` and `v1` work
//! out the view from them, in the words of `status`. `hint` says what to do about a trouble, `outlook` why the operator
//! is not upgrading, `holds` what holds it, `pending` what awaits approval,
//! and `rollback` what a rollback would do.

mod hint;
pub mod history;
mod holds;
mod lookup;
mod outlook;
mod pending;
mod rollback;
mod status;
#[cfg(test)]
mod tests;
mod v0;
mod v1;

use hint::Fault;
pub use hint::Reason;
pub(crate) use holds::SUSPENDED_WITH_NAMESPACE;
pub use holds::{Suspension, summarize_hold};
use olm_api::{
    ClusterExtension, Conditions, Csv, Key, Subscription, Verification,
    condition::ReadinessType,
    csv,
    extension::ChartSource,
    field, installplan, subscription,
    upgrades::{Held, Upgrades},
};
pub use pending::Pending;
pub(crate) use pending::fingerprint;
pub use rollback::Rollback;
use serde::Serialize;
pub use status::{State, Status, Tone};

use crate::{OlmApi, or_empty, packages::Api};

/// The activity of an upgrade under `onFailure: Rollback`.
const ON_TRIAL: &str = "checking that it stays available";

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
    #[serde(serialize_with = "or_empty")]
    pub catalog_namespace: Option<String>,
    /// Where its chart is, if that is in no catalog.
    pub chart: Option<ChartSource>,
    /// Whether it is a Helm chart, also one from a catalog.
    pub is_chart: bool,
    /// The version or range that it must stay within.
    #[serde(serialize_with = "or_empty")]
    pub pin: Option<String>,
    /// Whether upgrades wait for approval.
    pub manual: bool,
    pub suspended: bool,
    /// Its own rules for when an upgrade may begin.
    pub upgrades: Upgrades,
    /// The name of the bundle that runs, or that is being started.
    #[serde(serialize_with = "or_empty")]
    pub csv: Option<String>,
    #[serde(serialize_with = "or_empty")]
    pub version: Option<String>,
    #[serde(serialize_with = "or_empty")]
    pub phase: Option<Phase>,
    #[serde(flatten, serialize_with = "status::state_fields")]
    pub state: State,
    #[serde(flatten, serialize_with = "status::status_fields")]
    pub status: Status,
    /// Whether [`Self::version`] is up and healthy, whatever else is wrong.
    pub runs: bool,
    /// What it is waiting for, while all is as it should be.
    #[serde(serialize_with = "or_empty")]
    pub activity: Option<String>,
    #[serde(serialize_with = "or_empty")]
    pub reason: Option<Reason>,
    /// What is wrong, or needs a person.
    #[serde(serialize_with = "or_empty")]
    pub cause: Option<String>,
    /// What to do about the cause.
    #[serde(serialize_with = "or_empty")]
    pub hint: Option<String>,
    /// The newest version in the channel that is not rejected. [`Self::find_newer_version`] sets it for a Subscription.
    #[serde(serialize_with = "or_empty")]
    pub available: Option<String>,
    /// Why [`Self::available`] could not be looked up.
    #[serde(skip)]
    pub why_available_is_unknown: Option<String>,
    /// Why an upgrade is held back.
    #[serde(serialize_with = "or_empty")]
    pub held: Option<String>,
    /// The upgrade that a suspension or a rule holds, with what holds it and until when.
    pub hold: Option<Held>,
    /// One sentence on why it is or is not upgrading.
    #[serde(serialize_with = "or_empty")]
    pub outlook: Option<String>,
    /// The bundles that must not run, from the installed version on.
    pub rejected: Vec<String>,
    /// Why the rollback that was asked for cannot be done.
    #[serde(serialize_with = "or_empty")]
    pub refusal: Option<String>,
    /// How `kubectl olm dev` stands in for it. [`crate::Session::find_redirects`] sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redirect: Option<String>,
    /// How the installed version met the daemon's signature policy, if there was one when it was installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Verification>,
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

/// The phase of the object that has got furthest. People are shown the [`Status`] instead.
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

/// By convention a CSV is named `PACKAGE.vVERSION`. This is the part before the version.
pub fn csv_stem(csv_name: &str) -> &str {
    csv_name.split_once(".v").map_or(csv_name, |(stem, _version)| stem)
}

/// The version in a CSV's name, if the name keeps to that convention.
pub fn csv_version(csv_name: &str) -> Option<&str> {
    csv_name.split_once(".v").map(|(_stem, version)| version)
}

impl Installed {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// Whether `Ready` says that the daemon's signature policy does not accept its next bundle.
    pub fn awaits_signature(&self) -> bool {
        let conditions = match (&self.extension, &self.subscription) {
            (Some(extension), _) => &extension.status.conditions,
            (None, Some(subscription)) => &subscription.status.conditions,
            (None, None) => return false,
        };

        conditions
            .find(ReadinessType::Ready)
            .is_some_and(|ready| ready.reason == subscription::Reason::SignatureRefused)
    }

    /// Such as `etcd 0.9.4 in operators`.
    pub fn title(&self) -> String {
        let mut title = self.package.clone();

        if let Some(version) = &self.version {
            title += &format!(" {version}");
        }
        if !self.namespace.is_empty() {
            title += &format!(" in {}", self.namespace);
        }
        title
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

    /// The most that there is to say of how it is doing, in a phrase.
    pub fn detail(&self) -> String {
        self.cause.clone().or_else(|| self.activity.clone()).unwrap_or_else(|| self.status.as_str().to_lowercase())
    }

    /// Whether this daemon has written its status. Upstream OLM does not record the generation.
    pub fn is_seen_by_daemon(&self) -> bool {
        let of_subscription = self.subscription.as_ref().map(|subscription| subscription.status.observed_generation);
        let of_extension = self.extension.as_ref().map(|extension| extension.status.observed_generation);

        of_subscription.or(of_extension).is_some_and(|generation| generation > 0)
    }

    fn set_ready(&mut self) {
        self.set_under_way(Status::Ready, None);
        self.state = State::Ready;
    }

    fn set_under_way(&mut self, status: Status, activity: Option<&str>) {
        self.state = State::Progressing;
        self.status = status;
        self.activity = activity.and_then(field::optional);
        self.reason = None;
        self.cause = None;
        self.hint = None;
    }

    fn set_failing(&mut self, fault: Fault) {
        self.set_fault(State::Troubled, Status::Failing, fault);
    }

    fn set_blocked(&mut self, fault: Fault) {
        self.set_fault(State::Stalled, Status::Blocked, fault);
    }

    fn set_fault(&mut self, state: State, status: Status, fault: Fault) {
        self.state = state;
        self.status = status;
        self.activity = None;
        self.cause = field::optional(fault.message);
        self.hint = fault.hint.or_else(|| self.hint_for(&fault.reason));
        self.reason = Some(fault.reason);
    }

    fn set_rollback(&mut self, rollback: Option<Rollback>) {
        self.previous = rollback.as_ref().map(|rollback| rollback.to.clone());
        self.rollback = rollback;
    }
}
