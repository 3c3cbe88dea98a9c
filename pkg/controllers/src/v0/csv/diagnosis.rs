//! When to ask why the pods of a CSV's Deployment do not run.

use jiff::Timestamp;
use olm_api::{Cause, Csv, builtin::Deployment, csv::Phase};
use olm_policy::csv::Progress;

use super::{Context, recheck::Recheck};
pub(super) use crate::diagnosis::Diagnoses;
use crate::diagnosis::{GRACE, pause, refusal_of_pods};

pub(super) async fn find_cause(
    context: &Context,
    csv: &Csv,
    deployment: &Deployment,
    progress: &Progress,
    recheck: &mut Recheck,
) -> Option<Cause> {
    if let Some(refusal) = refusal_of_pods(deployment) {
        return Some(refusal);
    }

    let time_in_phase = progress.time_in_phase(Timestamp::now());
    recheck.within(pause(time_in_phase));

    let key = csv.metadata.key();
    let has_just_begun = progress.status.phase == Some(Phase::Installing) && time_in_phase < GRACE;
    if has_just_begun {
        return context.diagnoses.last(&key);
    }
    context.diagnoses.ask(&context.client, key, deployment).await
}
