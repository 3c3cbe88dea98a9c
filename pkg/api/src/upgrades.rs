//! What may hold an upgrade. Subscriptions, ClusterExtensions and the OLMConfig all have these fields.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    crd::rules,
    field::{is_default, non_empty},
    open_enum,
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
    #[schemars(length(max = 128), pattern(r"^ *(@[a-z]+|[-0-9A-Za-z*,/#?]+( +[-0-9A-Za-z*,/#?]+){4}) *$"))]
    #[serde(skip_serializing_if = "is_default")]
    pub schedule: String,

    /// How long it stays open, such as `4h`.
    #[schemars(transform = rules::duration)]
    #[serde(skip_serializing_if = "is_default")]
    pub duration: String,

    /// The zone in which the schedule is read, such as `Europe/Berlin`. The default is UTC.
    #[schemars(length(max = 64), pattern("^[-+/_0-9A-Za-z]*$"))]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub time_zone: Option<String>,
}

open_enum! {
    pub enum WindowKind {
        Allow,
        Deny,
    }
}
