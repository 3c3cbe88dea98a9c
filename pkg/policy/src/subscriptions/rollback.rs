//! Whether a Subscription must go back from its installed version, and whether it can.
//!
//! A version is rejected by an admin, in the spec, or by a failed [trial](super::trial), in the status.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use olm_api::{
    Condition, ConditionStatus, Conditions, Csv, Key, Subscription,
    builtin::Crd,
    field, labels,
    subscription::{ConditionType, Reason},
};
use olm_catalog::{
    Content,
    bundle::{crd_versions, is_crd},
};

use crate::{
    crd::conversion::{self, WebhookNeeded},
    plans::Namespace,
};

/// Drops a trial that is over, and the status's rejections if the retry annotation has a new value.
pub fn forget_what_is_stale(subscription: &mut Subscription) {
    let retry = field::optional(subscription.metadata.annotation(labels::RETRY));
    let status = &mut subscription.status;

    if retry != status.observed_retry {
        status.observed_retry = retry;
        status.rejected_csvs.clear();
    }
    if !subscription.spec.rolls_back() || status.trial_csv != status.current_csv {
        status.trial_csv = None;
    }
}

/// What is to be done about the installed CSV.
#[derive(Debug, PartialEq)]
pub enum Task<'a> {
    PlanRollback(&'a Csv),
    JudgeTrial(&'a Csv),
}

pub fn task<'a>(namespace: &'a Namespace, subscription: &Subscription) -> Option<Task<'a>> {
    let installed = namespace.installed_csv(subscription)?;
    if installed.metadata.is_deleting() {
        return None;
    }

    let name = installed.metadata.name.as_str();
    let is_planned = namespace.plan_of(subscription).is_some_and(|plan| plan.rolled_back_csv() == Some(name));

    if subscription.rejects(name) && !is_planned && !namespace.has_successor(installed) {
        Some(Task::PlanRollback(installed))
    } else if subscription.status.trial_csv.as_deref() == Some(name) {
        Some(Task::JudgeTrial(installed))
    } else {
        None
    }
}

/// Why there is no way back.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{rejected} was not upgraded from a version that may run")]
    NoPreviousVersion { rejected: String },

    #[error("{target} has not been found in a revision record, a plan or the catalog")]
    NoRecord { target: String },

    #[error("{target} needs version {version} of CRD {crd}, which is no longer served, and CRDs are never downgraded")]
    CrdVersionNotServed { target: String, crd: String, version: String },

    #[error(transparent)]
    WebhookNeeded(#[from] WebhookNeeded),
}

impl Refusal {
    pub fn reason(&self) -> Reason {
        match self {
            Self::NoPreviousVersion { .. } => Reason::NoPreviousVersion,
            Self::NoRecord { .. } => Reason::NoRecord,
            Self::CrdVersionNotServed { .. } => Reason::CrdVersionNotServed,
            Self::WebhookNeeded(_) => Reason::ConversionWebhookNeeded,
        }
    }

    pub fn condition(&self) -> Condition {
        Condition::new(ConditionType::RollbackRefused, true, self.reason(), self.to_string())
    }
}

/// How long the bundle to go back to is looked for before the rollback counts as refused.
const SEARCH_PERIOD: Duration = Duration::from_secs(60);

/// A search for the bundle to go back to, which a Subscription that kept no records must make first.
#[derive(Debug, PartialEq)]
pub struct Search {
    /// `RollbackRefused`, as `Unknown`. Its transition time says when the search began.
    pub condition: Condition,
    pub time_left: Duration,
}

/// The search that a missing record sets off, or `None` once it has taken too long.
pub fn search(subscription: &Subscription, target: &str, now: Timestamp) -> Option<Search> {
    let began = match subscription.status.conditions.find(ConditionType::RollbackRefused) {
        Some(earlier) if earlier.is_true() && earlier.reason == Reason::NoRecord => return None,
        Some(earlier) if earlier.status == ConditionStatus::Unknown => earlier.transitioned_at().unwrap_or(now),
        _ => now,
    };
    let time_left = SEARCH_PERIOD.checked_sub(now.duration_since(began).unsigned_abs())?;

    let message = format!("fetching {target}, to go back to it");
    let condition =
        Condition::new(ConditionType::RollbackRefused, ConditionStatus::Unknown, Reason::RollingBack, message);
    Some(Search { condition, time_left })
}

/// The bundle to go back to. `recorded` is the record of the CSV that the rejected one replaces, if there is one.
pub fn way_back(
    subscription: &Subscription,
    rejected: &Csv,
    recorded: Option<Content>,
    find_crd: impl Fn(&str) -> Option<Arc<Crd>>,
) -> Result<Content, Refusal> {
    let target = field::text(&rejected.spec.replaces).to_owned();

    // A first install may name a CSV in `replaces` that never ran here.
    let was_never_upgraded = recorded.is_none() && subscription.status.previous_csv.is_none();
    if was_never_upgraded || subscription.rejects(&target) {
        return Err(Refusal::NoPreviousVersion { rejected: rejected.metadata.name.clone() });
    }

    let Some(content) = recorded else {
        return Err(Refusal::NoRecord { target });
    };

    let crds = &content.csv.spec.customresourcedefinitions;
    for api in crds.owned.iter().chain(&crds.required) {
        let is_served = find_crd(&api.name).is_some_and(|crd| crd.serves(&api.version));
        if !is_served {
            return Err(Refusal::CrdVersionNotServed { target, crd: api.name.clone(), version: api.version.clone() });
        }
    }

    for name in rejected.spec.converted_crds() {
        if !content.csv.spec.converted_crds().any(|converted| converted == name)
            && let Some(live) = find_crd(name)
            && let Some(shipped) = content.objects.iter().find(|object| is_crd(object) && Key::of(object).name == *name)
        {
            conversion::check_removal(&live, &crd_versions(shipped))?;
        }
    }
    Ok(content)
}

#[cfg(test)]
mod tests {
    use olm_api::json;
    use serde_json::json;

    use super::*;
    use crate::{
        plans::samples::{at, finished_upgrade, namespace, replacing, with_db, with_plan},
        samples,
    };

    #[test]
    fn a_new_retry_annotation_withdraws_the_rejections_of_trials() {
        for (annotation, stays_rejected) in [("first", true), ("second", false), ("", false)] {
            let subscription = json!({
                "metadata": {"annotations": {labels::RETRY: annotation}},
                "status": {"observedRetry": "first", "rejectedCSVs": ["db.2"]},
            });
            let mut subscription: Subscription = json::decode(&subscription).unwrap();

            forget_what_is_stale(&mut subscription);
            assert_eq!(subscription.rejects("db.2"), stays_rejected, "{annotation}");
            assert_eq!(field::text(&subscription.status.observed_retry), annotation);
        }
    }

    #[test]
    fn a_rejected_version_gets_one_rollback_plan() {
        let rejected = with_db(json!({"spec": {"rejectedCSVs": ["db.2"]}}));
        let on_trial = with_db(json!({"status": {"trialCSV": "db.2"}}));
        let planned = with_plan(json!({"metadata": {"annotations": {labels::ROLLS_BACK: "db.2"}}}));
        let replaced = json!({"csvs": {"db.3": replacing("db.2")}});
        let deleted = json!({"csvs": {"db.2": {"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}}});
        let unchanged = json!({});

        let cases = [
            ([&unchanged, &unchanged], "nothing"),
            ([&on_trial, &unchanged], "judge"),
            ([&rejected, &unchanged], "roll back"),
            ([&rejected, &on_trial], "roll back"),
            ([&rejected, &planned], "nothing"),
            ([&rejected, &replaced], "nothing"),
            ([&rejected, &deleted], "nothing"),
        ];

        for ([first, second], expected) in cases {
            let namespace = namespace(&[&finished_upgrade(), first, second]);
            let found = match task(&namespace, &namespace.subscriptions[0]) {
                Some(Task::PlanRollback(_)) => "roll back",
                Some(Task::JudgeTrial(_)) => "judge",
                None => "nothing",
            };
            assert_eq!(found, expected, "{first} {second}");
        }
    }

    #[test]
    fn a_missing_record_is_looked_for_before_it_is_reported() {
        let earlier = |status: &str, reason: &str| json!([{"type": "RollbackRefused", "status": status, "reason": reason, "lastTransitionTime": at(100).to_string()}]);
        let cases = [
            (json!([]), 900, Some(60)),
            (earlier("Unknown", "RollingBack"), 110, Some(50)),
            (earlier("Unknown", "RollingBack"), 161, None),
            (earlier("True", "NoRecord"), 110, None),
            (earlier("True", "NoPreviousVersion"), 900, Some(60)),
        ];

        for (conditions, now, expected) in cases {
            let subscription = json::decode(&json!({"status": {"conditions": conditions}})).unwrap();
            let time_left = search(&subscription, "db.1", at(now)).map(|search| search.time_left.as_secs());

            assert_eq!(time_left, expected, "{conditions} at {now}");
        }
    }

    #[test]
    fn the_way_back_needs_a_record_of_a_version_that_can_still_run() {
        let record = || Some(Content { csv: samples::csv("team", "db", "1.0.0"), objects: Vec::new() });
        let first_install = with_db(json!({"status": {"previousCSV": null}}));
        let both_rejected = with_db(json!({"spec": {"rejectedCSVs": ["db.1", "db.2"]}}));

        // Each case gives a change, the record, and the version that the CRD serves. The record needs `v1`.
        let cases = [
            (json!({}), record(), "v1", None),
            (first_install.clone(), record(), "v1", None),
            (first_install, None, "v1", Some(Reason::NoPreviousVersion)),
            (both_rejected, record(), "v1", Some(Reason::NoPreviousVersion)),
            (json!({}), None, "v1", Some(Reason::NoRecord)),
            (json!({}), record(), "v2", Some(Reason::CrdVersionNotServed)),
        ];

        for (change, recorded, served, expected) in cases {
            let namespace = namespace(&[&finished_upgrade(), &change]);
            let find_crd = |_: &str| Some(Arc::new(json::decode(&samples::crd(&[served], &[])).unwrap()));

            let refusal = way_back(&namespace.subscriptions[0], &namespace.csvs[0], recorded, find_crd).err();
            assert_eq!(refusal.map(|refusal| refusal.reason()), expected, "{change} {served}");
        }
    }
}
