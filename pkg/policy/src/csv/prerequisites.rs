//! Whether a `Pending` CSV may be installed.

use olm_api::{
    Csv,
    csv::{Phase, Reason},
};
use olm_render::serving;

use super::{NextPhase, is_retiring};

/// What can keep a CSV from being installed, besides its own spec.
#[derive(Default)]
pub struct Prerequisites<'a> {
    /// The CSV that it replaces.
    pub predecessor: Option<&'a Csv>,
    /// Why the predecessor's OperatorCondition does not allow an upgrade.
    pub upgrade_blocker: Option<String>,
    pub requirements_are_met: bool,
    /// Which of its APIs belongs to another operator.
    pub owner_conflict: Option<String>,
}

/// `None` while the CSV only waits for its predecessor to give way.
pub fn after_prerequisites(csv: &Csv, observed: Prerequisites) -> Option<NextPhase> {
    // An operator that is being rolled back has no say in that.
    let is_rollback = observed.predecessor.is_some_and(Csv::is_rolled_back);
    if let Some(blocker) = observed.upgrade_blocker
        && !is_rollback
    {
        return Some(NextPhase::new(Phase::Pending, Reason::OperatorConditionNotUpgradeable, blocker));
    }

    if let Some(error) = csv.spec.strategy_error() {
        let message = format!("install strategy invalid: {error}");
        return Some(NextPhase::new(Phase::Failed, Reason::InvalidInstallStrategy, message));
    }
    // This comes before the requirements, since a plan does not create those of a CSV that can never run.
    if let Some(error) = serving::webhook_fault(&csv.spec) {
        return Some(NextPhase::new(Phase::Failed, Reason::InvalidWebhookDescription, error));
    }
    if !observed.requirements_are_met {
        let message = "one or more requirements couldn't be found";
        return Some(NextPhase::new(Phase::Pending, Reason::RequirementsNotMet, message));
    }
    if let Some(conflict) = observed.owner_conflict {
        return Some(NextPhase::new(Phase::Failed, Reason::OwnerConflict, conflict));
    }

    if observed.predecessor.is_some_and(|predecessor| !is_retiring(&predecessor.status)) {
        return None;
    }
    Some(NextPhase::new(Phase::InstallReady, Reason::AllRequirementsMet, "all requirements found, attempting install"))
}

/// Whether `first` keeps a CRD that both CSVs own. The one that is installed keeps it, or else the older.
pub fn has_precedence(first: &Csv, second: &Csv) -> bool {
    if is_installed(first) != is_installed(second) {
        return is_installed(first);
    }

    let by_age = first.metadata.creation_timestamp.cmp(&second.metadata.creation_timestamp);
    by_age.then_with(|| first.metadata.name.cmp(&second.metadata.name)).is_lt()
}

fn is_installed(csv: &Csv) -> bool {
    !matches!(csv.status.phase, None | Some(Phase::Pending | Phase::Failed))
}

#[cfg(test)]
mod tests {
    use olm_api::{
        csv::{Phase::*, Reason::*},
        json, labels,
    };
    use serde_json::{Value, json};

    use super::*;
    use crate::csv::samples;

    fn csv(strategy: &str, webhooks: Value) -> Csv {
        json::decode(&json!({"spec": {"install": {"strategy": strategy}, "webhookdefinitions": webhooks}})).unwrap()
    }

    #[test]
    fn the_first_thing_in_the_way_is_shown() {
        let webhook = json!({"generateName": "twice", "type": "ValidatingAdmissionWebhook"});
        let valid = csv("deployment", json!([]));
        let bad_webhooks = csv("deployment", json!([webhook, webhook]));
        let bad_strategy = csv("helm", json!([webhook, webhook]));

        let running = samples::csv("v1", Succeeded);
        let replacing = samples::csv("v1", Replacing);
        let mut rolled_back = Csv::clone(&replacing);
        rolled_back.metadata.labels.insert(labels::ROLLED_BACK.into(), "true".into());

        let met = || Prerequisites { requirements_are_met: true, ..Prerequisites::default() };
        let after = |predecessor| Prerequisites { predecessor: Some(predecessor), ..met() };
        let blocked_by = |predecessor| Prerequisites { upgrade_blocker: Some("busy".into()), ..after(predecessor) };
        let conflicting = || Prerequisites { owner_conflict: Some("taken".into()), ..after(&running) };

        let cases = [
            (&bad_strategy, blocked_by(&running), Some((Pending, OperatorConditionNotUpgradeable))),
            (&bad_strategy, Prerequisites::default(), Some((Failed, InvalidInstallStrategy))),
            (&bad_webhooks, Prerequisites::default(), Some((Failed, InvalidWebhookDescription))),
            (&valid, Prerequisites::default(), Some((Pending, RequirementsNotMet))),
            (&bad_webhooks, conflicting(), Some((Failed, InvalidWebhookDescription))),
            (&valid, conflicting(), Some((Failed, OwnerConflict))),
            (&valid, after(&running), None),
            (&valid, after(&replacing), Some((InstallReady, AllRequirementsMet))),
            (&valid, blocked_by(&rolled_back), Some((InstallReady, AllRequirementsMet))),
            (&valid, met(), Some((InstallReady, AllRequirementsMet))),
        ];

        for (row, (csv, observed, expected)) in cases.into_iter().enumerate() {
            let next = after_prerequisites(csv, observed);
            assert_eq!(next.map(|next| (next.phase, next.reason)), expected, "row {row}");
        }
    }

    #[test]
    fn a_crd_goes_to_the_installed_csv_then_to_the_older_then_by_name() {
        let rival = |name: &str, year: u32, phase: &str| -> Csv {
            let metadata = json!({"name": name, "creationTimestamp": format!("{year}-01-01T00:00:00Z")});
            json::decode(&json!({"metadata": metadata, "status": {"phase": phase}})).unwrap()
        };
        let cases = [
            (rival("b", 2021, "Installing"), rival("a", 2020, "Pending")),
            (rival("b", 2020, "Failed"), rival("a", 2021, "")),
            (rival("a", 2020, "Pending"), rival("b", 2020, "Pending")),
        ];

        for (winner, loser) in cases {
            assert!(has_precedence(&winner, &loser));
            assert!(!has_precedence(&loser, &winner));
            assert!(!has_precedence(&winner, &winner));
        }
    }
}
