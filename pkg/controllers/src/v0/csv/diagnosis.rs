//! Finds out why a Deployment's pods do not run.
//!
//! Watching every pod of the cluster would cost far more than asking about these few, less and less often.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use olm_api::{
    Cause, CauseReason, Conditions, Csv, Key,
    builtin::{Deployment, Pod, deployment::ConditionType},
    csv::Phase,
    json, kind,
};
use olm_policy::csv::Progress;
use olm_runtime::Client;
use parking_lot::Mutex;

use super::{Context, recheck::Recheck};

/// Most pods start within this, and are never asked about. It is also the shortest time between two requests.
const GRACE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What was last found wrong with each CSV's pods.
#[derive(Default)]
pub(super) struct Diagnoses(Mutex<HashMap<Key, Diagnosis>>);

#[derive(Clone)]
struct Diagnosis {
    made_at: Instant,
    cause: Option<Cause>,
}

impl Diagnoses {
    pub(super) fn forget(&self, csv: &Key) {
        self.0.lock().remove(csv);
    }

    fn last(&self, csv: &Key) -> Option<Diagnosis> {
        self.0.lock().get(csv).cloned()
    }

    fn remember(&self, csv: Key, cause: Option<Cause>) {
        self.0.lock().insert(csv, Diagnosis { made_at: Instant::now(), cause });
    }
}

pub(super) async fn find_cause(
    context: &Context,
    csv: &Csv,
    deployment: &Deployment,
    progress: &Progress,
    recheck: &mut Recheck,
) -> Option<Cause> {
    // Pods that could not be created are not there to be asked about.
    if let Some(failure) = deployment.status.conditions.find(ConditionType::ReplicaFailure)
        && failure.is_true()
    {
        return Some(Cause::new(CauseReason::PodsNotCreated, &failure.message));
    }

    let time_in_phase = progress.time_in_phase(Timestamp::now());
    recheck.within((time_in_phase / 2).clamp(GRACE, LONGEST_PAUSE));

    let key = csv.metadata.key();
    let last = context.diagnoses.last(&key);

    let has_just_begun = progress.status.phase == Some(Phase::Installing) && time_in_phase < GRACE;
    let has_just_asked = last.as_ref().is_some_and(|last| last.made_at.elapsed() < GRACE);
    if has_just_begun || has_just_asked {
        return last?.cause;
    }

    let cause = ask_about_pods(&context.client, deployment).await;
    context.diagnoses.remember(key, cause.clone());
    cause
}

/// A request that fails only leaves the cause unknown.
async fn ask_about_pods(client: &Client, deployment: &Deployment) -> Option<Cause> {
    let labels = deployment.match_labels();

    // An empty selector would find every pod of the namespace.
    if labels.is_empty() {
        return None;
    }

    let selector: Vec<_> = labels.iter().map(|(label, value)| format!("{label}={value}")).collect();
    let pods = client.list(&kind::POD, &deployment.metadata.namespace, &selector.join(",")).await.ok()?;

    pods.iter().find_map(|pod| json::decode::<Pod>(pod).ok()?.cause())
}
