//! What an extension has installed, and what it is rolling out.
//!
//! These types are a stored format. The daemon keeps them in Secrets, and later releases must go on reading them.

mod hook_run;
mod rejections;
mod rollouts;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use olm_api::{
    ClusterExtension, Csv, Key, Verification,
    extension::{BundleName, CatalogFilter},
    field,
    history::HistoryEntry,
    kind, time,
};
use olm_catalog::{Precedence, Version, bundle::csv_among, lenient_version};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{
    hook_run::{HookFailure, HookRun, Operation, Stage, how_to_skip_hooks},
    rejections::{FailedTrial, Trial},
};
use crate::rollback::{History, Recorded};

/// The small record that names an extension's revisions. It is rewritten as they change.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub package: String,
    /// The revision that ran before the installed one.
    pub previous: Option<Revision>,
    /// The last revision whose rollout finished.
    pub installed: Option<Revision>,
    /// The revision that is being rolled out.
    pub target: Option<Revision>,

    /// When the target's rollout began.
    #[serde(with = "time::optional", skip_serializing_if = "Option::is_none")]
    pub started: Option<Timestamp>,

    /// The name of the CSV whose operator is being taken over.
    #[serde(deserialize_with = "field::non_empty", skip_serializing_if = "Option::is_none")]
    pub adopting: Option<String>,

    /// The objects that may exist. Each is listed before it is written, and until it is gone.
    pub inventory: BTreeSet<Item>,

    /// A digest of the set of objects that was last written in full.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed: Option<String>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolled_back: Option<RolledBack>,

    /// The name of the ClusterCatalog that last offered the current revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalog: Option<String>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,

    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<FailedTrial>,

    /// The value of the retry annotation that has been acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_retry: Option<String>,

    /// The latest rollouts, the newest first. [`State::entries`] reads them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rollouts: Vec<HistoryEntry>,

    /// How far the hooks of the target, or of the uninstall, have come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hooks: Option<HookRun>,

    /// How many runs of hooks have begun.
    #[serde(skip_serializing_if = "field::is_default")]
    pub hook_runs: u32,

    /// The objects of hooks that may exist. They are neither repaired, nor removed by an upgrade.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub hook_objects: BTreeSet<Item>,
}

/// One bundle, as it was made ready for an extension.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Revision {
    pub name: String,
    pub version: String,
    /// Empty for a bundle that its catalog holds inline.
    pub image: String,
    /// The name of the ClusterCatalog that it came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalog: Option<String>,
    /// How it met the signature policy that was in force when it was fetched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Verification>,
    /// What the bundle provides and needs, as JSON.
    pub properties: String,
    /// The name of its [`Record`].
    pub record: String,
    /// For a chart, a digest of the values that it was rendered with.
    pub values: Option<String>,
    /// For a chart, its `.Release.Revision`. One that an earlier release rendered has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<u32>,
    /// For a chart that a rollback restored, a digest of the values that the spec had then. They wait until they change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declined_values: Option<String>,
    /// The pods of each Deployment that was taken over from OLM v0, by the Deployment's name.
    pub adopted: BTreeMap<String, AdoptedPods>,
}

/// A pod template that is kept for as long as its Deployment renders to the fingerprint, so that an adoption restarts
/// no pod. It is stored as a pair.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(String, Value)", into = "(String, Value)")]
pub struct AdoptedPods {
    pub fingerprint: String,
    pub template: Value,
}

impl From<(String, Value)> for AdoptedPods {
    fn from((fingerprint, template): (String, Value)) -> Self {
        Self { fingerprint, template }
    }
}

impl From<AdoptedPods> for (String, Value) {
    fn from(pods: AdoptedPods) -> Self {
        (pods.fingerprint, pods.template)
    }
}

/// A revision's content. It is named by its digest, and never changes.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The bundle, its CSV first.
    pub manifests: Vec<Value>,
    /// What a chart rendered to.
    pub rendered: Vec<Value>,
    /// A chart's hooks, as it rendered them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Value>,
    /// The secret texts that a chart was given or looked up, which no message may show.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
}

impl Record {
    /// The bundle's CSV. A chart's is only a stand-in.
    pub fn csv(&self) -> Option<Csv> {
        csv_among(&self.manifests)
    }
}

/// A rollback that still stands. It outranks the pin and channels that the extension had when it was made.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RolledBack {
    /// The name of the bundle that it led to.
    pub to: String,
    pub filter: CatalogFilter,
}

/// The part of a state that a rollout or a trial changes when it ends, and that the next choice depends on.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    installed: Option<String>,
    is_going_back: bool,
    on_trial: Option<String>,
    failed: Vec<String>,
}

/// An object that may have been written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Item {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// Whether two items name one object, perhaps through different versions of its API.
    pub fn is_same_object(&self, other: &Self) -> bool {
        self.kind == other.kind && self.key() == other.key() && self.group() == other.group()
    }

    fn group(&self) -> &str {
        let (group, _version) = kind::split_api_version(&self.api_version);
        group
    }
}

impl Revision {
    pub fn precedence(&self) -> Option<Precedence> {
        Precedence::parse(&self.name, &self.version)
    }

    pub fn bundle_name(&self) -> BundleName {
        BundleName { name: self.name.clone(), version: self.version.clone() }
    }

    pub fn is_chart(&self) -> bool {
        self.values.is_some()
    }
}

impl State {
    pub fn is_empty(&self) -> bool {
        self.current().is_none()
    }

    /// The revision whose objects were written last.
    pub fn current(&self) -> Option<&Revision> {
        self.target.as_ref().or(self.installed.as_ref())
    }

    /// Every revision that it names, the latest first.
    pub fn revisions(&self) -> impl Iterator<Item = &Revision> {
        [&self.target, &self.installed, &self.previous].into_iter().flatten()
    }

    /// The target or the installed revision, if one of them is this bundle.
    pub fn active(&self, bundle: &str) -> Option<&Revision> {
        [&self.target, &self.installed].into_iter().flatten().find(|revision| revision.name == bundle)
    }

    pub fn history(&self) -> History {
        History {
            previous: self.previous.as_ref().map(Revision::bundle_name),
            installed: self.installed.as_ref().map(Revision::bundle_name),
            rolling_out: self.target.as_ref().map(Revision::bundle_name),
        }
    }

    pub fn revision(&self, recorded: Recorded) -> Option<&Revision> {
        match recorded {
            Recorded::Installed => self.installed.as_ref(),
            Recorded::Previous => self.previous.as_ref(),
        }
    }

    /// Whether the target is the destination of a rollback.
    pub fn is_going_back(&self) -> bool {
        match (&self.target, &self.rolled_back) {
            (Some(target), Some(rollback)) => target.name == rollback.to,
            _ => false,
        }
    }

    pub fn standing(&self) -> Standing {
        Standing {
            installed: self.installed.as_ref().map(|revision| revision.name.clone()),
            is_going_back: self.is_going_back(),
            on_trial: self.installed_on_trial().map(String::from),
            failed: self.failed_bundles(),
        }
    }

    pub fn installed_version(&self) -> Option<Version> {
        lenient_version(&self.installed.as_ref()?.version)
    }

    pub fn installed_precedence(&self) -> Option<Precedence> {
        self.installed.as_ref()?.precedence()
    }

    pub fn note_rollback(&mut self, extension: &ClusterExtension, to: String) {
        self.rolled_back = Some(RolledBack { to, filter: extension.filter().into_owned() });
    }

    /// A rollback stands until the extension moves on, or its admin asks for something else.
    pub fn forget_outdated_rollback(&mut self, extension: &ClusterExtension) {
        let Some(rollback) = &self.rolled_back else {
            return;
        };

        let rejected = self.rejections(extension);
        let is_still_there = self.current().is_some_and(|revision| revision.name == rollback.to);
        let is_still_wanted = !rejected.is_empty() && !rejected.contains(&rollback.to);
        let has_same_filter = rollback.filter == *extension.filter();

        if !(is_still_there && is_still_wanted && has_same_filter) {
            self.rolled_back = None;
        }
    }

    /// Rejecting an upgrade that could not start is a rollback too, although nothing has to be put back.
    pub fn note_abandoned_upgrade(&mut self, extension: &ClusterExtension) {
        let rejected = &extension.spec.rejected_csvs;
        let chosen = extension.status.install.as_ref().and_then(|install| install.rolling_out.as_ref());

        if let Some(installed) = &self.installed
            && self.target.is_none()
            && !rejected.contains(&installed.name)
            && chosen.is_some_and(|chosen| rejected.contains(&chosen.name))
        {
            self.note_rollback(extension, installed.name.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::extension::samples::{extension, installed};

    #[test]
    fn a_state_of_the_first_format_is_read_whole() {
        let revision = json!({
            "name": "demo.v1", "version": "1.0.0", "image": "demo:1", "properties": "{}", "record": "sha256:1",
            "values": null, "adopted": {"manager": ["hash", {"spec": {}}]},
        });
        let stored = json!({"package": "demo", "installed": revision, "target": null, "started": "", "adopting": ""});

        let state: State = serde_json::from_value(stored).unwrap();

        assert_eq!(state.started, None);
        assert_eq!(state.adopting, None);
        assert_eq!(state.installed.as_ref().unwrap().adopted["manager"].fingerprint, "hash");
        assert_eq!(serde_json::to_value(&state.installed).unwrap(), revision);
    }

    #[test]
    fn a_rollback_stands_until_something_else_is_asked_for() {
        let at_rollback = extension(json!({}), &["2.0.0"]);
        let cases = [
            ("nothing has changed", "1.0.0", at_rollback.clone(), true),
            ("it has upgraded", "3.0.0", at_rollback.clone(), false),
            ("the rejection is withdrawn", "1.0.0", extension(json!({}), &[]), false),
            ("its destination is rejected too", "1.0.0", extension(json!({}), &["1.0.0", "2.0.0"]), false),
            ("it has a new pin", "1.0.0", extension(json!({"version": "3.x"}), &["2.0.0"]), false),
        ];

        for (case, running, extension, stands) in cases {
            let mut state = installed(running);
            state.note_rollback(&at_rollback, "1.0.0".into());

            state.forget_outdated_rollback(&extension);

            assert_eq!(state.rolled_back.is_some(), stands, "{case}");
        }
    }
}
