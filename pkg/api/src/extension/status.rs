//! The status of a ClusterExtension: the bundle that runs, those before and after it, and its conditions.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Cause, Condition, Verification,
    crd::rules,
    field::{is_default, non_empty},
    history::HistoryEntry,
    installplan::Change,
    open_enum,
    upgrades::Held,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(default = "Status::default", rename_all = "camelCase")]
pub struct Status {
    #[schemars(transform = rules::conditions_have_types)]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,

    #[serde(skip_serializing_if = "is_default")]
    pub install: Option<Installed>,

    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,

    /// Why the operator's pods do not run.
    #[serde(skip_serializing_if = "is_default")]
    pub cause: Option<Cause>,

    /// The newest bundle in the extension's channels that is above the installed one and is not rejected. It may be
    /// outside the pin, or more than one upgrade away.
    #[serde(skip_serializing_if = "is_default")]
    pub available: Option<BundleName>,

    #[serde(skip_serializing_if = "is_default")]
    pub waiting: Option<Waiting>,

    #[serde(skip_serializing_if = "is_default")]
    pub held: Option<Held>,

    /// An upgrade that is rolled back unless it becomes stable.
    #[serde(rename = "trialCSV", deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub trial_csv: Option<String>,

    /// Bundles that were rolled back for failing. A new value of the annotation `olm.operatorframework.io/retry` lets
    /// them be tried again.
    #[serde(rename = "rejectedCSVs", skip_serializing_if = "is_default")]
    pub rejected_csvs: Vec<String>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub observed_retry: Option<String>,

    /// The latest rollouts, the newest first.
    #[serde(skip_serializing_if = "is_default")]
    pub history: Vec<HistoryEntry>,
}

open_enum! {
    /// An extension also has the conditions of [`crate::Readiness`].
    pub enum ConditionType {
        Installed,
        /// It stays true after a rollout has succeeded. It is false when the extension needs someone's help.
        Progressing,
        Available,
        /// A newer bundle is held back by the pin, by a dependent, or as `status.held` says.
        UpgradeHeld,
        Deprecated,
        PackageDeprecated,
        ChannelDeprecated,
        BundleDeprecated,
    }
}

open_enum! {
    pub enum Reason {
        // Of `Installed` and `Progressing`.
        Succeeded,
        Failed,
        Absent,
        RollingOut,
        Retrying,
        Blocked,
        InvalidConfiguration,
        RollbackRefused,
        ProgressDeadlineExceeded,

        // Of `Available`.
        ProbesSucceeded,
        ProbeFailure,

        // Of the conditions about deprecation.
        Deprecated,
        NotDeprecated,
        DeprecationStatusUnknown,

        // Of `Ready`, while the operator runs as it should.
        Installed,
        UpgradeAwaitsApproval,
        UpgradeHeld,

        // Of `Reconciling`, while all goes well.
        Resolving,
        Installing,
        Upgrading,
        RollingBack,
        Stabilizing,
        Removing,

        // Of `Reconciling`, while the daemon keeps trying. `Retrying` stands for any other error.
        OperatorUnhealthy,
        CatalogUnavailable,
        RepositoryUnavailable,
        BundleUnpackFailed,
        SignatureRefused,
        NamespaceNotFound,
        ServiceAccountNotFound,
        DependenciesMissing,
        NotUpgradeable,
        Forbidden,

        // Of `Stalled`, which also takes the reasons with which `Progressing` is false.
        RequiresApproval,
        RolledBack,
        ResolutionFailed,
        VersionRejected,
        NeededByDependent,
        PackageConflict,
        Held,
        UnsafeCrdChange = "UnsafeCRDChange",
        HookFailed,

        // Of `Stalled`, once the extension has been asked to give its chart to Helm.
        HandedOver,
        HandoverRefused,

        // Of a waiting bundle alone, which may also have the reason of a condition.
        Pinned,
    }
}

impl Reason {
    /// Whether it says that a catalog or a chart's repository cannot be read, which does not harm what runs.
    pub fn is_source_outage(&self) -> bool {
        matches!(self, Self::CatalogUnavailable | Self::RepositoryUnavailable)
    }

    /// Whether it only says how far an extension has come, and so is no cause for alarm.
    pub fn is_normal_progress(&self) -> bool {
        matches!(
            self,
            Self::Resolving
                | Self::Installing
                | Self::Upgrading
                | Self::RollingBack
                | Self::Stabilizing
                | Self::Removing
        )
    }
}

/// The bundle that would come next, and why its rollout has not begun.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Waiting {
    #[serde(skip_serializing_if = "is_default")]
    pub bundle: BundleName,

    #[serde(skip_serializing_if = "is_default")]
    pub reason: Reason,

    #[serde(skip_serializing_if = "is_default")]
    pub message: String,

    /// What a bundle that awaits approval changes, new rights first.
    #[serde(skip_serializing_if = "is_default")]
    pub summary: Vec<Change>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Installed {
    #[serde(skip_serializing_if = "is_default")]
    pub bundle: BundleName,

    /// The bundle that ran before this one.
    #[serde(skip_serializing_if = "is_default")]
    pub previous: Option<BundleName>,

    /// The bundle that is to take this one's place, from when it is chosen until its rollout has finished.
    #[serde(skip_serializing_if = "is_default")]
    pub rolling_out: Option<BundleName>,

    /// The ClusterCatalog that the extension follows.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub catalog: Option<String>,

    /// What the bundle provides and needs, as JSON.
    #[serde(skip_serializing_if = "is_default")]
    pub properties: String,

    /// Whether the bundle is a Helm chart.
    #[serde(skip_serializing_if = "is_default")]
    pub chart: bool,

    /// How the bundle met the signature policy that was in force when it was fetched.
    #[serde(skip_serializing_if = "is_default")]
    pub verification: Option<Verification>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BundleName {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    #[serde(skip_serializing_if = "is_default")]
    pub version: String,
}
