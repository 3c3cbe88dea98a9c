//! Keeps the versions that failed their trial in an annotation as well as in the status.
//!
//! A backup is usually restored without statuses. A Subscription that forgot its rejections would then install the very
//! version that it was rolled back from.

use anyhow::Result;
use olm_api::{Condition, Conditions, Meta, Subscription, field, json, kind, labels};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Context, rollback::ROLLED_BACK};

/// The value of the annotation.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Saved {
    csvs: Vec<String>,
    /// The value of the retry annotation at the time. A different one withdraws the rejections.
    #[serde(skip_serializing_if = "String::is_empty")]
    retry: String,
}

/// Puts the rejections back into a status that the daemon has not written yet.
pub(super) fn restore(subscription: &mut Subscription) {
    let status = &mut subscription.status;
    if status.observed_generation != 0 {
        return;
    }

    let saved: Saved = serde_json::from_str(subscription.metadata.annotation(labels::REJECTED)).unwrap_or_default();
    if !saved.csvs.is_empty() {
        let message = format!("{} did not stay available", saved.csvs.join(", "));
        status.conditions.set(Condition::new(ROLLED_BACK, true, "NotStable", message));
        status.rejected_csvs = saved.csvs;
        status.observed_retry = field::optional(saved.retry);
    }
}

/// Makes the annotation agree with the status that is about to be written. Returns the metadata as it then is.
pub(super) async fn save(context: &Context, subscription: &Subscription) -> Result<Meta> {
    let Subscription { metadata, status, .. } = subscription;
    let saved = Saved { csvs: status.rejected_csvs.clone(), retry: field::text(&status.observed_retry).to_owned() };
    let wanted = (!saved.csvs.is_empty()).then(|| json::of(&saved).to_string());
    if metadata.annotations.get(labels::REJECTED) == wanted.as_ref() {
        return Ok(metadata.clone());
    }

    let patch = json!({"metadata": {"annotations": {labels::REJECTED: wanted}}});
    let stored = context.client.patch_seen(&kind::SUBSCRIPTION, metadata, patch).await?;
    Ok(Meta::of(&stored))
}
