//! The status of a ClusterExtension: the bundle that runs, and its conditions.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, crd::rules, field::is_default, open_enum};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(default = "Status::default", rename_all = "camelCase")]
pub struct Status {
    #[schemars(transform = rules::conditions_have_types)]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,

    #[serde(skip_serializing_if = "is_default")]
    pub install: Option<Installed>,
}

open_enum! {
    pub enum ConditionType {
        Installed,
        /// It stays true after a rollout has succeeded. It is false when the extension needs someone's help.
        Progressing,
        Available,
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
    }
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

    /// What the bundle provides and needs, as JSON.
    #[serde(skip_serializing_if = "is_default")]
    pub properties: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BundleName {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    #[serde(skip_serializing_if = "is_default")]
    pub version: String,
}
