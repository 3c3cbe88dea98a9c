//! The status of a Subscription: the version that it is at, the plan that moves it, and its conditions.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Cause, Condition, ObjectRef, Verification,
    field::{is_default, non_empty, without_defaults},
    history::HistoryEntry,
    open_enum, time,
    upgrades::Held,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub state: Option<State>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub reason: Option<String>,

    /// The version that the Subscription is at or is moving to.
    #[serde(rename = "currentCSV", deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub current_csv: Option<String>,

    #[serde(rename = "installedCSV", deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub installed_csv: Option<String>,

    /// How the installed version met the signature policy that was in force when it was installed.
    #[serde(skip_serializing_if = "is_default")]
    pub verification: Option<Verification>,

    #[serde(skip_serializing_if = "is_default")]
    pub install_plan_ref: Option<ObjectRef>,

    /// The older form of `installPlanRef`.
    #[serde(skip_serializing_if = "is_default")]
    pub installplan: Option<PlanRef>,

    #[serde(skip_serializing_if = "is_default")]
    pub install_plan_generation: i64,

    #[serde(skip_serializing_if = "is_default")]
    pub catalog_health: Vec<CatalogHealth>,

    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,

    /// Why no version can be chosen, while `ResolutionFailed` is true.
    #[serde(skip_serializing_if = "is_default")]
    pub cause: Option<Cause>,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub last_updated: Option<Timestamp>,

    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,

    #[serde(skip_serializing_if = "is_default")]
    pub held: Option<Held>,

    /// The version that the last upgrade started from.
    #[serde(rename = "previousCSV", deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub previous_csv: Option<String>,

    /// An upgrade that is rolled back unless it becomes stable.
    #[serde(rename = "trialCSV", deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub trial_csv: Option<String>,

    /// Versions that were rolled back for failing. A new value of the annotation
    /// `olm.operatorframework.io/retry` lets them be tried again.
    #[serde(rename = "rejectedCSVs", skip_serializing_if = "is_default")]
    pub rejected_csvs: Vec<String>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub observed_retry: Option<String>,

    /// The latest installs, upgrades and rollbacks, the newest first.
    #[serde(skip_serializing_if = "is_default")]
    pub history: Vec<HistoryEntry>,
}

open_enum! {
    pub enum State {
        /// The current CSV does not exist yet.
        UpgradePending,
        /// The current CSV exists.
        AtLatestKnown,
        /// The plan for the current CSV has failed, and a newer version may take its place.
        UpgradeFailed,
    }
}

open_enum! {
    /// A Subscription also has the conditions of [`crate::Readiness`].
    pub enum ConditionType {
        CatalogSourcesUnhealthy,
        ResolutionFailed,
        BundleUnpacking,
        BundleUnpackFailed,
        InstallPlanPending,
        InstallPlanFailed,
        InstallPlanMissing,
        OperatorUnhealthy,
        /// A newer version is held back by `spec.version`, by a dependent, or as `status.held` says.
        UpgradeHeld,
        /// No version within `spec.version` can be reached.
        PinNotSatisfiable,
        RolledBack,
        RollbackRefused,
        Deprecated,
        PackageDeprecated,
        ChannelDeprecated,
        BundleDeprecated,
    }
}

open_enum! {
    /// A condition about the plan or the CSV may instead have that object's own phase or reason.
    pub enum Reason {
        // Of `CatalogSourcesUnhealthy`.
        AllCatalogSourcesHealthy,
        NoCatalogSourcesFound,
        UnhealthyCatalogSourceFound,

        // Of `ResolutionFailed`.
        ConstraintsNotSatisfiable,
        ErrorPreventedResolution,

        // Of the conditions about bundles and plans.
        UnpackingInProgress,
        BundleUnpackFailed,
        /// The signature policy does not accept a bundle.
        SignatureRefused,
        EnsureInstallPlanFailed,
        InstallPlanNotYetReconciled,
        InstallPlanFailed,
        ReferencedInstallPlanNotFound,

        // Of `UpgradeHeld` and `PinNotSatisfiable`.
        Pinned,
        BelowInstalled,
        NoUpgradePath,
        /// Every version that the pin would lead to is rejected.
        VersionRejected,

        // Of `RolledBack` and `RollbackRefused`.
        NotStable,
        NoPreviousVersion,
        NoRecord,
        CrdVersionNotServed = "CRDVersionNotServed",
        ConversionWebhookNeeded,

        // Of `Ready`, `Reconciling` and `Stalled`, which may also repeat the reason of another condition.
        Resolving,
        Installing,
        Stabilizing,
        Upgrading,
        Installed,
        NotInstalled,
        CatalogUnavailable,
        RequiresApproval,
        UpgradeAwaitsApproval,
        UpgradeHeld,
        RollingBack,
        RolledBack,
        RollbackRefused,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PlanRef {
    #[serde(skip_serializing_if = "is_default")]
    pub api_version: String,

    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,

    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    #[serde(skip_serializing_if = "is_default")]
    pub uuid: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = without_defaults)]
pub struct CatalogHealth {
    #[serde(skip_serializing_if = "is_default")]
    pub catalog_source_ref: ObjectRef,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub last_updated: Option<Timestamp>,

    pub healthy: bool,
}
