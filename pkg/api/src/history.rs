//! The installs, upgrades and rollbacks that the status of a Subscription or of a ClusterExtension lists.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Verification,
    extension::BundleName,
    field::{is_default, non_empty},
    open_enum, time,
};

/// So many of the newest entries are kept.
pub const MAX_ENTRIES: usize = 50;

/// One rollout of a bundle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HistoryEntry {
    #[serde(skip_serializing_if = "is_default")]
    pub bundle: BundleName,

    /// The ClusterCatalog that the bundle came from.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub catalog: Option<String>,

    /// The InstallPlan of a Subscription's rollout, which may have been deleted since.
    #[serde(skip_serializing_if = "is_default")]
    pub install_plan: Option<PlanName>,

    /// `RollingOut`, `Installed`, `Superseded`, `RolledBack`, `Abandoned` or `Failed`.
    #[serde(skip_serializing_if = "is_default")]
    pub outcome: Outcome,

    /// Who approved the bundle or, for a rollback, who asked for it.
    #[serde(skip_serializing_if = "is_default")]
    pub approved: Option<Approver>,

    /// How the bundle met the signature policy that was in force when it was fetched.
    #[serde(skip_serializing_if = "is_default")]
    pub verification: Option<Verification>,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub started_at: Option<Timestamp>,

    /// When the rollout ended, whether or not it succeeded.
    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub finished_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PlanName {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Approver {
    /// The user, as the API server authenticated them.
    #[serde(skip_serializing_if = "is_default")]
    pub by: String,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub at: Option<Timestamp>,
}

open_enum! {
    pub enum Outcome {
        RollingOut,
        /// It is the bundle that runs now.
        Installed,
        /// It ran until another bundle took its place.
        Superseded,
        /// It was left because it was rejected.
        RolledBack,
        /// Another bundle took its place before its rollout had finished.
        Abandoned,
        /// Its InstallPlan or its ClusterServiceVersion failed before it ever ran.
        Failed,
    }
}
