//! Finds out why a Deployment's pods do not run.
//!
//! Watching every pod of the cluster would cost far more than asking about these few, less and less often.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use olm_api::{
    Cause, CauseReason, Conditions, Key, StringMap,
    builtin::{Deployment, Pod, deployment::ConditionType},
    json, kind,
};
use olm_runtime::Client;
use parking_lot::Mutex;

/// Most pods start within this, and are never asked about. It is also the shortest time between two requests.
pub const GRACE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// How long to wait before asking again about pods that have not run for this long.
pub fn pause(unready_for: Duration) -> Duration {
    (unready_for / 2).clamp(GRACE, LONGEST_PAUSE)
}

/// Why pods could not be created. Those are not there to be asked about.
pub fn refusal_of_pods(deployment: &Deployment) -> Option<Cause> {
    let failure = deployment.status.conditions.find(ConditionType::ReplicaFailure)?;

    failure.is_true().then(|| Cause::new(CauseReason::PodsNotCreated, &failure.message))
}

/// What was last found wrong with the pods of each CSV or ClusterExtension.
#[derive(Default)]
pub struct Diagnoses(Mutex<HashMap<Key, Diagnosis>>);

struct Diagnosis {
    made_at: Instant,
    cause: Option<Cause>,
}

impl Diagnoses {
    pub fn forget(&self, owner: &Key) {
        self.0.lock().remove(owner);
    }

    pub fn last(&self, owner: &Key) -> Option<Cause> {
        self.0.lock().get(owner)?.cause.clone()
    }

    /// Asks the API server about a Deployment's pods, unless that has just been done.
    pub async fn ask(&self, client: &Client, owner: Key, deployment: &Deployment) -> Option<Cause> {
        let has_just_asked = self.0.lock().get(&owner).is_some_and(|last| last.made_at.elapsed() < GRACE);
        if has_just_asked {
            return self.last(&owner);
        }

        let cause = ask_about_pods(client, &deployment.metadata.namespace, &deployment.match_labels()).await;
        self.0.lock().insert(owner, Diagnosis { made_at: Instant::now(), cause: cause.clone() });
        cause
    }
}

/// What is wrong with the pods that have these labels. A request that fails only leaves the cause unknown.
pub async fn ask_about_pods(client: &Client, namespace: &str, labels: &StringMap) -> Option<Cause> {
    // An empty selector would find every pod of the namespace.
    if labels.is_empty() {
        return None;
    }

    let selector: Vec<_> = labels.iter().map(|(label, value)| format!("{label}={value}")).collect();
    let pods = client.list(&kind::POD, namespace, &selector.join(",")).await.ok()?;

    pods.iter().find_map(|pod| json::decode::<Pod>(pod).ok()?.cause())
}
