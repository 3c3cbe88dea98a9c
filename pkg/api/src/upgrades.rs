//! What may hold an upgrade. Subscriptions, ClusterExtensions and the OLMConfig all have these fields.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    crd::rules,
    extension::BundleName,
    field::{is_default, non_empty},
    open_enum, time,
};

/// When upgrades may begin. A first install and a rollback never wait for any of this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Upgrades {
    /// An upgrade begins only outside every Deny window and, if there are Allow windows, inside one of them.
    #[schemars(length(max = 32))]
    #[serde(skip_serializing_if = "is_default")]
    pub windows: Vec<Window>,

    /// How long a bundle must have been on offer, such as `72h`.
    #[schemars(transform = rules::duration)]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub minimum_age: Option<String>,

    /// An upgrade that would gain a right or a webhook waits for approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold_new_rights: Option<bool>,
}

/// A span of time that comes round again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["duration", "kind", "schedule"]))]
pub struct Window {
    /// `Allow` or `Deny`.
    #[schemars(extend("enum" = WindowKind::NAMES))]
    #[serde(skip_serializing_if = "is_default")]
    pub kind: WindowKind,

    /// When the window opens, in cron's five fields, such as `0 2 * * SAT`.
    #[schemars(length(max = 128), transform = rules::cron)]
    #[serde(skip_serializing_if = "is_default")]
    pub schedule: String,

    /// How long it stays open, such as `4h`.
    #[schemars(transform = rules::duration)]
    #[serde(skip_serializing_if = "is_default")]
    pub duration: String,

    /// The zone in which the schedule is read, such as `Europe/Berlin`. The default is UTC.
    #[schemars(length(max = 64), pattern("^([A-Za-z][-+_0-9A-Za-z]*(/[A-Za-z][-+_0-9A-Za-z]*){0,2})?$"))]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub time_zone: Option<String>,
}

open_enum! {
    pub enum WindowKind {
        Allow,
        Deny,
    }
}

/// An upgrade that is on offer, and what keeps it from beginning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Held {
    #[serde(skip_serializing_if = "is_default")]
    pub bundle: BundleName,

    /// `Suspended`, `DenyWindow`, `OutsideAllowWindow`, `MinimumAge`, `InvalidUpgradeRules` or `NewRights`.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: HoldReason,

    /// `Operator`, `ClusterDefault` or `ClusterFreeze`.
    #[serde(skip_serializing_if = "is_default")]
    pub by: HeldBy,

    /// When the upgrade may begin. It is absent if no such time is in sight.
    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub until: Option<Timestamp>,

    /// Since when an upgrade has been held without a break, whichever bundle and reason it was.
    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub since: Option<Timestamp>,

    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
}

open_enum! {
    /// These are also reasons of the condition `UpgradeHeld`, in both APIs.
    pub enum HoldReason {
        Suspended,
        DenyWindow,
        OutsideAllowWindow,
        MinimumAge,
        /// A schedule, a zone or a duration cannot be read.
        InvalidUpgradeRules,
        /// The upgrade gains a right or a webhook, and awaits approval.
        NewRights,
    }
}

open_enum! {
    /// Whose rule holds an upgrade.
    pub enum HeldBy {
        /// The Subscription's or the ClusterExtension's own.
        Operator,
        /// The OLMConfig's, where the operator has none of its own.
        ClusterDefault,
        /// The OLMConfig's `suspend` or one of its Deny windows, which no operator can pass.
        ClusterFreeze,
    }
}
