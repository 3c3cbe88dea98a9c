//! Finds out what is wrong with the pod of a hook. A request that fails only leaves the cause unknown.

use olm_api::{Cause, CauseReason, Json, Meta, StringMap, builtin::Pod, json, kind};
use olm_runtime::{Client, client::escape};
use serde_json::Value;

use crate::diagnosis;

/// `live` is a Job or a Pod.
pub(super) async fn cause(client: &Client, live: &Value) -> Option<Cause> {
    if live.text("/kind") == kind::POD.kind {
        return json::decode::<Pod>(live).ok()?.cause();
    }

    let job = Meta::of(live);
    let selector: StringMap = json::decode(&live["spec"]["selector"]["matchLabels"]).ok()?;
    let has_had_pods = ["active", "failed", "succeeded"].iter().any(|count| live["status"][count].as_u64() > Some(0));

    match diagnosis::ask_about_pods(client, &job.namespace, &selector).await {
        None if !has_had_pods => refusal_of_pods(client, &job).await,
        cause => cause,
    }
}

/// Only an Event says why a Job's pods could not be created.
async fn refusal_of_pods(client: &Client, job: &Meta) -> Option<Cause> {
    let selector = escape(&format!("involvedObject.uid={},reason=FailedCreate", job.uid));
    let path = format!("/api/v1/namespaces/{}/events?fieldSelector={selector}", escape(&job.namespace));
    let events: Value = client.get_path(&path).await.ok()?;

    Some(Cause::new(CauseReason::PodsNotCreated, events.list("/items").last()?.text("/message")))
}
