//! Keeps the versions that failed their trial in an annotation as well as in the status.
//!
//! A backup is usually restored without statuses. A Subscription that forgot its rejections would then install the very
//! version that it was rolled back from.

use anyhow::Result;
use olm_api::{
    Condition, Conditions, Meta, Subscription, field, json, kind, labels,
    subscription::{ConditionType, Reason},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Context;

/// The value of the annotation. This is a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Saved {
    csvs: Vec<String>,
    /// The value of the retry annotation at the time. A different one withdraws the rejections.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry: Option<String>,
}

/// Puts the rejections into a status that the daemon has not written yet.
///
/// That is so after a restore, and when the daemon was killed between saving a failed trial here and in the status. The
/// trial would otherwise start again, since its deadline counts from the daemon's start.
pub(super) fn restore(subscription: &mut Subscription) {
    let saved: Saved = serde_json::from_str(subscription.metadata.annotation(labels::REJECTED)).unwrap_or_default();
    let status = &mut subscription.status;

    let is_new_status = status.observed_generation == 0;
    let has_failed_trial = status.trial_csv.take_if(|on_trial| saved.csvs.contains(on_trial)).is_some();
    if saved.csvs.is_empty() || !(is_new_status || has_failed_trial) {
        return;
    }

    let message = format!("{} did not stay available", saved.csvs.join(", "));
    status.conditions.set(Condition::new(ConditionType::RolledBack, true, Reason::NotStable, message));
    status.rejected_csvs = saved.csvs;
    status.observed_retry = saved.retry.and_then(field::optional);
}

/// Makes the annotation agree with the status that is about to be written. Returns the metadata as it then is.
pub(super) async fn save(context: &Context, subscription: &Subscription) -> Result<Meta> {
    let metadata = &subscription.metadata;

    let wanted = annotation(subscription);
    if metadata.annotations.get(labels::REJECTED) == wanted.as_ref() {
        return Ok(metadata.clone());
    }

    let patch = json!({"metadata": {"annotations": {labels::REJECTED: wanted}}});
    let stored = context.client.patch_seen(&kind::SUBSCRIPTION, metadata, patch).await?;
    Ok(Meta::of(&stored))
}

fn annotation(subscription: &Subscription) -> Option<String> {
    let status = &subscription.status;
    if status.rejected_csvs.is_empty() {
        return None;
    }

    let saved = Saved { csvs: status.rejected_csvs.clone(), retry: status.observed_retry.clone() };
    Some(json::of(&saved).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rejections_outlast_a_restore_without_the_status() {
        for saved in [r#"{"csvs":["db.2"]}"#, r#"{"csvs":["db.2"],"retry":"again"}"#] {
            let mut subscription = Subscription::default();
            subscription.metadata.annotations.insert(labels::REJECTED.into(), saved.into());

            restore(&mut subscription);
            assert!(subscription.rejects("db.2"));
            assert_eq!(annotation(&subscription).as_deref(), Some(saved));
        }
    }

    #[test]
    fn a_trial_whose_failure_was_saved_does_not_start_again() {
        for (on_trial, has_failed) in [("db.2", true), ("db.3", false)] {
            let mut subscription = Subscription::default();
            subscription.metadata.annotations.insert(labels::REJECTED.into(), r#"{"csvs":["db.2"]}"#.into());
            subscription.status.observed_generation = 1;
            subscription.status.trial_csv = Some(on_trial.into());

            restore(&mut subscription);

            assert_eq!(subscription.rejects("db.2"), has_failed, "{on_trial}");
            assert_eq!(subscription.status.trial_csv.is_none(), has_failed, "{on_trial}");
        }
    }
}
