//! What holds an operator's next upgrade, and how to end that.

use olm_api::{
    Meta,
    upgrades::{Held, HeldBy, HoldReason},
};
use olm_catalog::lenient_version;

use super::Installed;

/// The annotation of an operator that was suspended along with its whole namespace. Only the client reads it.
pub(crate) const SUSPENDED_WITH_NAMESPACE: &str = "olm.operatorframework.io/suspended-with-namespace";

/// Whether an operator's `spec.suspend` is set, and what set it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspension {
    Lifted,
    /// It was suspended by name, so resuming its namespace leaves it suspended.
    Own,
    WithNamespace,
}

impl Installed {
    pub fn suspension(&self) -> Suspension {
        let is_marked =
            self.metadata().is_some_and(|metadata| !metadata.annotation(SUSPENDED_WITH_NAMESPACE).is_empty());

        match (self.suspended, is_marked) {
            (false, _) => Suspension::Lifted,
            (true, false) => Suspension::Own,
            (true, true) => Suspension::WithNamespace,
        }
    }

    /// Whether it has a Subscription or a ClusterExtension, and so can be upgraded and held.
    pub fn is_managed(&self) -> bool {
        self.metadata().is_some()
    }

    fn metadata(&self) -> Option<&Meta> {
        let of_extension = self.extension.as_ref().map(|extension| &extension.metadata);

        of_extension.or(self.subscription.as_ref().map(|subscription| &subscription.metadata))
    }

    /// The hold, unless all that it asks for is an approval.
    pub fn hold_despite_approval(&self) -> Option<&Held> {
        self.hold.as_ref().filter(|hold| hold.reason != HoldReason::NewRights)
    }

    /// Whether this version or a later one is installed.
    pub fn has_reached(&self, version: &str) -> bool {
        let installed = self.version.as_deref().and_then(lenient_version);

        installed.is_some() && installed >= lenient_version(version)
    }

    /// The hold, and the command that ends it.
    pub fn explain_hold(&self, hold: &Held) -> String {
        let upgrade_now = format!("{} passes that once", self.command("upgrade", "--now"));

        let way_out = match (&hold.by, &hold.reason) {
            (_, HoldReason::NewRights) => return hold.message.clone(),
            (HeldBy::ClusterFreeze, HoldReason::Suspended) => {
                "a cluster admin lifts that with `kubectl olm resume --all`".into()
            }
            (HeldBy::ClusterFreeze, _) | (HeldBy::ClusterDefault, HoldReason::InvalidUpgradeRules) => {
                "a cluster admin changes that with `kubectl olm set --cluster`".into()
            }
            (_, HoldReason::InvalidUpgradeRules) => format!("{} changes the rules", self.command("set", "")),
            (_, HoldReason::Suspended) => format!("{} lifts that, and {upgrade_now}", self.command("resume", "")),
            _ => upgrade_now,
        };
        format!("{}; {way_out}", hold.message)
    }
}

/// A few words for a table, such as `held by the minimum age until 2027-01-02 03:00 UTC`.
pub fn summarize_hold(hold: &Held) -> String {
    let rule = match hold.reason {
        HoldReason::Suspended if hold.by == HeldBy::ClusterFreeze => "freeze",
        HoldReason::Suspended => "suspension",
        HoldReason::DenyWindow => "Deny window",
        HoldReason::OutsideAllowWindow => "Allow windows",
        HoldReason::MinimumAge => "minimum age",
        HoldReason::InvalidUpgradeRules => "invalid rules",
        HoldReason::NewRights => return "held for its new rights".into(),
        _ => hold.reason.as_str(),
    };
    let owner = if hold.by == HeldBy::Operator { "its" } else { "the cluster's" };

    match hold.until {
        Some(until) => format!("held by {owner} {rule} until {}", until.strftime("%Y-%m-%d %H:%M UTC")),
        None => format!("held by {owner} {rule}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object;

    #[test]
    fn a_hold_is_named_with_its_owner_its_end_and_a_command_that_works() {
        let install = Installed { namespace: "ns".into(), name: "db".into(), ..Installed::default() };
        let until = Some("2027-01-02T03:00:00Z");
        let cases = [
            ("Suspended", "Operator", None, "held by its suspension", "`kubectl olm resume db -n ns`"),
            ("Suspended", "ClusterFreeze", None, "held by the cluster's freeze", "resume --all"),
            ("InvalidUpgradeRules", "Operator", None, "held by its invalid rules", "`kubectl olm set db -n ns`"),
            ("MinimumAge", "Operator", until, "held by its minimum age until 2027-01-02 03:00 UTC", "--now"),
            ("OutsideAllowWindow", "ClusterDefault", None, "held by the cluster's Allow windows", "--now"),
            ("DenyWindow", "ClusterFreeze", None, "held by the cluster's Deny window", "set --cluster"),
        ];

        for (reason, by, until, summary, command) in cases {
            let hold: Held = object(json!({"reason": reason, "by": by, "until": until, "message": "db.v2 is held"}));
            let explanation = install.explain_hold(&hold);

            assert_eq!(summarize_hold(&hold), summary);
            assert!(explanation.starts_with("db.v2 is held; ") && explanation.contains(command), "{explanation}");
            assert!(by != "ClusterFreeze" || !explanation.contains("--now"), "{explanation}");
        }
    }
}
