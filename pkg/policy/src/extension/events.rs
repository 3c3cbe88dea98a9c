//! The Events of an extension. They follow from changes of its status, so a reconcile that changes nothing has none.

use olm_api::{
    Condition, Conditions,
    condition::ReadinessType,
    extension::{Reason, Status},
    upgrades::HoldReason,
};

use crate::holds;

#[derive(Debug, PartialEq)]
pub enum Event {
    Normal { reason: Reason, message: String },
    Warning { reason: Reason, message: String },
}

pub fn between(old: &Status, new: &Status) -> Vec<Event> {
    let mut events = Vec::new();

    let old_bundle = old.install.as_ref().map(|install| &install.bundle);
    if let Some(install) = &new.install
        && old_bundle != Some(&install.bundle)
    {
        events.push(Event::Normal { reason: Reason::Succeeded, message: format!("installed {}", install.bundle.name) });
    }

    if let Some(held) = holds::report::news(old.held.as_ref(), new.held.as_ref()) {
        let reason = Reason::UpgradeHeld;
        let message = held.message.clone();

        events.push(match held.reason {
            HoldReason::InvalidUpgradeRules => Event::Warning { reason, message },
            _ => Event::Normal { reason, message },
        });
    }

    if let Some(ready) = new.conditions.find(ReadinessType::Ready)
        && is_news(old, new, ready)
    {
        events.extend(of_readiness(ready));
    }
    events
}

/// A message may change at every step of a rollout, so only another reason or another bundle counts.
fn is_news(old: &Status, new: &Status, ready: &Condition) -> bool {
    let has_same_reason = old.conditions.find(ReadinessType::Ready).is_some_and(|old| old.reason == ready.reason);
    let old_bundle = old.waiting.as_ref().map(|waiting| &waiting.bundle);
    let waits_for_another = new.waiting.as_ref().is_some_and(|waiting| Some(&waiting.bundle) != old_bundle);

    !has_same_reason || (waits_for_another && ready.reason != Reason::Installed)
}

fn of_readiness(ready: &Condition) -> Option<Event> {
    let reason = Reason::from(ready.reason.as_str());
    let message = ready.message.clone();

    match reason {
        Reason::Resolving | Reason::UpgradeHeld => None,
        Reason::RollingBack => Some(Event::Warning { reason, message }),
        Reason::Installed | Reason::RequiresApproval | Reason::UpgradeAwaitsApproval => {
            Some(Event::Normal { reason, message })
        }
        _ if reason.is_normal_progress() => Some(Event::Normal { reason, message }),
        _ => Some(Event::Warning { reason, message }),
    }
}

#[cfg(test)]
mod tests {
    use olm_api::json;
    use serde_json::json;

    use super::*;

    fn status(installed: &str, reason: &str, message: &str, waiting: Option<&str>) -> Status {
        let status = json!({
            "install": {"bundle": {"name": installed}},
            "conditions": [{"type": "Ready", "reason": reason, "message": message}],
            "waiting": waiting.map(|name| json!({"bundle": {"name": name}})),
        });
        json::decode(&status).unwrap()
    }

    #[test]
    fn only_a_new_reason_or_a_new_bundle_is_an_event() {
        let upgrading = status("1", "Upgrading", "a CRD", None);
        let awaiting = status("1", "UpgradeAwaitsApproval", "", Some("2"));
        let cases = [
            (&upgrading, status("1", "Upgrading", "a Deployment", None), ""),
            (&upgrading, status("1", "Resolving", "", None), ""),
            (&upgrading, status("1", "OperatorUnhealthy", "", None), "Warning OperatorUnhealthy"),
            (&upgrading, status("1", "RollingBack", "", None), "Warning RollingBack"),
            (&upgrading, status("2", "Upgrading", "", None), "Normal Succeeded"),
            (&upgrading, status("2", "Installed", "", None), "Normal Succeeded, Normal Installed"),
            (&awaiting, awaiting.clone(), ""),
            (&awaiting, status("1", "UpgradeAwaitsApproval", "", Some("3")), "Normal UpgradeAwaitsApproval"),
        ];

        for (old, new, expected) in cases {
            let show = |event| match event {
                Event::Normal { reason, .. } => format!("Normal {reason}"),
                Event::Warning { reason, .. } => format!("Warning {reason}"),
            };
            let events: Vec<_> = between(old, &new).into_iter().map(show).collect();

            assert_eq!(events.join(", "), expected);
        }
    }
}
