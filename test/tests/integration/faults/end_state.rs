//! What a run of a scenario leaves in the cluster, in a form that is the same for every good run.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use olm_api::{Json, Kind, kind::*};
use olm_test::{ControlPlane, eventually};
use serde_json::Value;

use crate::support::objects::{REVISION, widget_kind};
use crate::support::waits::wait_until;

const KINDS: [Kind; 17] = [
    SUBSCRIPTION,
    INSTALL_PLAN,
    CSV,
    OPERATOR_CONDITION,
    DEPLOYMENT,
    POD,
    SERVICE,
    SECRET,
    CONFIG_MAP,
    SERVICE_ACCOUNT,
    ROLE,
    ROLE_BINDING,
    CRD,
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    VALIDATING_WEBHOOK,
    CLUSTER_EXTENSION,
];

/// What is compared besides an object's name and owners. The revision shows how often an operator's pods were rolled.
const FIELDS: [&str; 6] = [
    "/metadata/labels/olm.owner",
    "/status/phase",
    "/status/installedCSV",
    "/spec/clusterServiceVersionNames/0",
    REVISION,
    "/spec/containers/0/image",
];

/// Garbage collection takes its own time, so a state counts as final only when it has lasted this long.
const SETTLING_TIME: Duration = Duration::from_secs(3);

/// A sorted line for each object whose metadata mentions the run's name.
#[derive(Default, PartialEq)]
pub struct EndState {
    lines: Vec<String>,
}

impl EndState {
    fn read(cluster: &ControlPlane, run: &str) -> Self {
        let mut kinds = KINDS.to_vec();
        kinds.push(widget_kind(cluster, run));

        // The plan of a rejected version stays if it was complete by then, and is withdrawn if it was not.
        let subscription = cluster.get(&SUBSCRIPTION, &format!("{run}/{run}"));
        let rejected = subscription.list("/status/rejectedCSVs");
        let is_rejected_plan = |object: &Value| rejected.contains(&object["spec"]["clusterServiceVersionNames"][0]);

        let mut lines = Vec::new();
        for kind in &kinds {
            for object in cluster.list(kind, "", "") {
                if object["metadata"].to_string().contains(run) && !is_rejected_plan(&object) {
                    lines.push(describe(kind, &object, run));
                }
            }
        }
        lines.sort();
        Self { lines }
    }

    /// Waits until the objects of a run stop changing.
    pub fn when_settled(cluster: &ControlPlane, run: &str) -> Self {
        let mut latest = Self::default();
        let mut changed_at = Instant::now();

        wait_until("the objects stop changing", || {
            let state = Self::read(cluster, run);
            if state != latest {
                latest = state;
                changed_at = Instant::now();
            }
            changed_at.elapsed() >= SETTLING_TIME
        });
        latest
    }

    /// Waits until another run has left the same as this.
    pub fn wait_reached_by(&self, cluster: &ControlPlane, run: &str) {
        eventually(|| {
            let state = Self::read(cluster, run);
            if state == *self {
                return Ok(());
            }
            Err(format!("{run} has {:#?} in the place of {:#?}", state.lines_unlike(self), self.lines_unlike(&state)))
        });
    }

    /// Whether the user's data, which each scenario makes, is there.
    pub fn has_widget(&self) -> bool {
        self.lines.iter().any(|line| line.starts_with("Widget data"))
    }

    /// The lines that another state has more often or less often.
    fn lines_unlike(&self, other: &Self) -> Vec<&String> {
        self.lines.iter().filter(|line| self.count(line) != other.count(line)).collect()
    }

    fn count(&self, wanted: &str) -> usize {
        self.lines.iter().filter(|line| *line == wanted).count()
    }
}

fn describe(kind: &Kind, object: &Value, run: &str) -> String {
    let name = stable_name(&object["metadata"], run);
    let owner_references = object.list("/metadata/ownerReferences");
    let owners: BTreeSet<_> = owner_references.iter().map(|owner| stable_name(owner, run)).collect();
    let fields = FIELDS.map(|pointer| object.text(pointer)).join(" ").replace(run, "NAME");

    format!("{} {name} {owners:?} {fields}", kind.kind)
}

/// The name in some metadata or in an owner reference, without the run's name, random suffixes or hashes.
fn stable_name(metadata: &Value, run: &str) -> String {
    let name = match metadata.text("/generateName") {
        "" => metadata.text("/name"),
        prefix => prefix,
    };
    let name = name.replace(run, "NAME");

    let could_be_hash = |part: &str| part.len() >= 8 && part.chars().all(char::is_alphanumeric);
    let parts: Vec<_> = name.split('-').filter(|part| !could_be_hash(part)).collect();
    parts.join("-")
}
