//! Why a Subscription is left out of the next resolution, and so stays at the version that it has.

use olm_api::{
    Condition, Csv, Key, Subscription,
    csv::Phase,
    subscription::{ConditionType, Reason, State},
};

use crate::{csv::Trouble, plans::Namespace};

/// What matters to a Subscription outside its namespace.
pub struct Surroundings<'a> {
    /// The name of a ClusterExtension that has the better claim to the package.
    pub rival_extension: Option<&'a str>,
    /// `None` if its catalog has content, and also if it is not visible, which resolution itself reports.
    pub unread_catalog: Option<&'a Unread>,
    pub record: Record,
}

/// Why a catalog has no content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unread {
    Loading,
    Failed(String),
}

/// Whether there is a revision record of the installed version, to which a rollback could return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record {
    Kept,
    Missing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    /// A Subscription and a ClusterExtension cannot install the same package.
    TakenByExtension {
        package: String,
        extension: String,
    },
    CatalogLoading,
    CatalogUnreadable {
        catalog: Key,
        cause: String,
    },
    /// The installed CSV has a successor, of which the status does not know yet.
    Replaced,
    /// The installed CSV has yet to take over from its predecessor.
    Upgrading,
    /// The installed CSV is being deleted, or is being handed to a ClusterExtension.
    Departing,
    /// Its plan has failed, and nothing allows it to skip that version.
    PlanFailed,
    OnTrial,
    /// It could not come back from an upgrade, since the installed version is not recorded yet.
    Unrecorded,
    RollingBack,
}

impl Hold {
    /// Whether resolution's answer for the Subscription is merely unknown for now, which says nothing against its plan.
    pub fn is_temporary(&self) -> bool {
        !matches!(self, Self::TakenByExtension { .. })
    }

    /// The condition that reports the hold, if no other part of the status shows it.
    pub fn condition(&self) -> Option<Condition> {
        let failed = |reason: Reason, message: String| {
            Some(Condition::new(ConditionType::ResolutionFailed, true, reason, message))
        };

        match self {
            Self::TakenByExtension { package, extension } => failed(
                Reason::ConstraintsNotSatisfiable,
                format!("package {package} is installed by ClusterExtension {extension}; uninstall one of the two"),
            ),
            Self::CatalogUnreadable { catalog, cause } => {
                failed(Reason::ErrorPreventedResolution, format!("catalog {catalog} cannot be read: {cause}"))
            }
            _ => None,
        }
    }
}

/// The first thing that holds a Subscription, or `None` if it is free to move.
pub fn why_held(namespace: &Namespace, subscription: &Subscription, surroundings: &Surroundings) -> Option<Hold> {
    if let Some(extension) = surroundings.rival_extension {
        return Some(Hold::TakenByExtension { package: subscription.spec.name.clone(), extension: extension.into() });
    }

    match surroundings.unread_catalog {
        Some(Unread::Loading) => return Some(Hold::CatalogLoading),
        Some(Unread::Failed(cause)) => {
            return Some(Hold::CatalogUnreadable { catalog: subscription.spec.catalog(), cause: cause.clone() });
        }
        None => {}
    }

    if let Some(installed) = namespace.installed_csv(subscription) {
        if namespace.has_successor(installed) {
            return Some(Hold::Replaced);
        }
        if namespace.has_predecessor(installed) && !may_skip(namespace, subscription, installed) {
            return Some(Hold::Upgrading);
        }
        if installed.metadata.is_deleting() || installed.is_adopted() {
            return Some(Hold::Departing);
        }
    }

    if subscription.status.state == Some(State::UpgradePending) && namespace.has_failed_plan(subscription) {
        return Some(Hold::PlanFailed);
    }
    for_rollback(namespace, subscription, surroundings.record)
}

/// Whether an upgrade to this CSV has gone wrong, and a newer version is allowed to mend that.
fn may_skip(namespace: &Namespace, subscription: &Subscription, csv: &Csv) -> bool {
    if subscription.spec.has_failure_policy() {
        Trouble::of(&csv.status).is_some() || namespace.has_failed_plan(subscription)
    } else {
        csv.status.phase == Some(Phase::Failed) && namespace.fails_forward()
    }
}

/// The holds that keep the way back open.
pub(super) fn for_rollback(namespace: &Namespace, subscription: &Subscription, record: Record) -> Option<Hold> {
    let installed = namespace.installed_csv(subscription)?;

    if subscription.status.trial_csv.as_ref() == Some(&installed.metadata.name) {
        Some(Hold::OnTrial)
    } else if subscription.spec.rolls_back() && record == Record::Missing {
        Some(Hold::Unrecorded)
    } else if subscription.is_rolling_back() {
        Some(Hold::RollingBack)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::plans::samples::{finished_upgrade, in_phase, namespace, replacing, with_db, with_plan};

    const USUAL: Surroundings = Surroundings { rival_extension: None, unread_catalog: None, record: Record::Kept };

    fn hold_after(changes: &[&Value], surroundings: &Surroundings) -> Option<Hold> {
        let namespace = namespace(&[&[&finished_upgrade()], changes].concat());
        why_held(&namespace, &namespace.subscriptions[0], surroundings)
    }

    #[test]
    fn a_subscription_finishes_what_it_is_doing_before_it_moves() {
        let replaced = json!({"csvs": {"db.3": replacing("db.2")}});
        let deleted = json!({"csvs": {"db.2": {"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}}});
        let pending = with_db(json!({"status": {"state": "UpgradePending"}}));
        let failed_plan = with_plan(in_phase("Failed"));
        let on_trial = with_db(json!({"status": {"trialCSV": "db.2"}}));
        let rejected = with_db(json!({"spec": {"rejectedCSVs": ["db.2"]}}));
        let refused = with_db(json!({"status": {"conditions": [{"type": "RollbackRefused", "status": "True"}]}}));

        let cases = [
            (vec![], None),
            (vec![&replaced], Some(Hold::Replaced)),
            (vec![&deleted], Some(Hold::Departing)),
            (vec![&pending], None),
            (vec![&pending, &failed_plan], Some(Hold::PlanFailed)),
            (vec![&on_trial], Some(Hold::OnTrial)),
            (vec![&rejected], Some(Hold::RollingBack)),
            (vec![&rejected, &refused], None),
        ];

        for (changes, expected) in cases {
            assert_eq!(hold_after(&changes, &USUAL), expected, "{changes:?}");
        }
    }

    #[test]
    fn an_upgrade_that_went_wrong_may_be_skipped_only_where_that_is_allowed() {
        let upgrading = json!({"csvs": {"db.1": {}}});
        let failed_csv = json!({"csvs": {"db.2": in_phase("Failed")}});
        let failed_plan = with_plan(in_phase("Failed"));
        let retrying = with_db(json!({"spec": {"onFailure": "Retry"}}));
        let failing_forward = json!({"group": {"spec": {"upgradeStrategy": "TechPreviewUnsafeFailForward"}}});

        let cases = [
            (vec![&upgrading], Some(Hold::Upgrading)),
            (vec![&upgrading, &retrying], Some(Hold::Upgrading)),
            (vec![&upgrading, &failed_csv], Some(Hold::Upgrading)),
            (vec![&upgrading, &failed_csv, &retrying], None),
            (vec![&upgrading, &failed_csv, &failing_forward], None),
            (vec![&upgrading, &failed_plan, &retrying], None),
            (vec![&upgrading, &failed_plan, &failing_forward], Some(Hold::Upgrading)),
        ];

        for (changes, expected) in cases {
            assert_eq!(hold_after(&changes, &USUAL), expected, "{changes:?}");
        }
    }

    #[test]
    fn only_a_subscription_that_rolls_back_waits_for_its_record() {
        let unrecorded = Surroundings { record: Record::Missing, ..USUAL };
        let rolls_back = with_db(json!({"spec": {"onFailure": "Rollback"}}));

        assert_eq!(hold_after(&[], &unrecorded), None);
        assert_eq!(hold_after(&[&rolls_back], &unrecorded), Some(Hold::Unrecorded));
        assert_eq!(hold_after(&[&rolls_back], &USUAL), None);
    }

    #[test]
    fn a_hold_from_outside_the_namespace_is_reported() {
        let unreadable = Unread::Failed("no such host".into());
        let cases = [
            (Surroundings { unread_catalog: Some(&Unread::Loading), ..USUAL }, None),
            (
                Surroundings { unread_catalog: Some(&unreadable), ..USUAL },
                Some("catalog olm/catalog cannot be read: no such host"),
            ),
            (
                Surroundings { rival_extension: Some("store"), unread_catalog: Some(&unreadable), ..USUAL },
                Some("package db is installed by ClusterExtension store; uninstall one of the two"),
            ),
        ];

        for (surroundings, expected) in cases {
            let condition = hold_after(&[], &surroundings).unwrap().condition();
            assert_eq!(condition.map(|condition| condition.message).as_deref(), expected);
        }
    }
}
