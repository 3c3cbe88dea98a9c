//! The status of a ClusterServiceVersion: its phase, how it got there, and which of its requirements are met.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Cause,
    field::{is_default, non_empty, without_defaults},
    open_enum, time,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub phase: Option<Phase>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub reason: Option<Reason>,

    #[serde(skip_serializing_if = "is_default")]
    pub message: String,

    /// Why the operator's pods do not run, if that is known.
    #[serde(skip_serializing_if = "is_default")]
    pub cause: Option<Cause>,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub last_update_time: Option<Timestamp>,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub last_transition_time: Option<Timestamp>,

    /// The last 20 changes of phase or reason.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Transition>,

    #[serde(skip_serializing_if = "is_default")]
    pub requirement_status: Vec<Requirement>,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub certs_last_updated: Option<Timestamp>,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub certs_rotate_at: Option<Timestamp>,

    #[serde(skip_serializing_if = "is_default")]
    pub cleanup: Value,
}

open_enum! {
    pub enum Phase {
        /// It waits for its requirements, or for the version before it to give way.
        Pending,
        /// Its objects are to be written.
        InstallReady,
        /// Its objects are written, and it waits for them to become healthy.
        Installing,
        Succeeded,
        Failed,
        /// Another version is taking over.
        Replacing,
        /// Another version has taken over.
        Deleting,
    }
}

open_enum! {
    /// Why a CSV is in its phase.
    pub enum Reason {
        RequirementsUnknown,
        RequirementsNotMet,
        AllRequirementsMet,
        OperatorConditionNotUpgradeable,
        InvalidInstallStrategy,
        InvalidWebhookDescription,
        /// Another operator of the namespace owns one of its APIs.
        OwnerConflict,

        InstallComponentFailed,
        /// The API server forbade a write.
        InstallComponentFailedNoRetry,
        InstallWaiting,
        InstallSucceeded,
        /// It did not become healthy in time.
        InstallCheckFailed,
        ComponentUnhealthy,
        NeedsReinstall,
        NeedsCertRotation,
        DetectedClusterChange,

        BeingReplaced,
        Replaced,
        /// It only shows an operator of another namespace.
        Copied,

        NoOperatorGroup,
        TooManyOperatorGroups,
        NoTargetNamespaces,
        InvalidInstallModes,
        /// It does not support the install mode that its OperatorGroup's targets need.
        UnsupportedOperatorGroup,
        /// An OperatorGroup with overlapping targets provides one of its APIs.
        InterOperatorGroupOwnerConflict,
        CannotModifyStaticOperatorGroupProvidedApis = "CannotModifyStaticOperatorGroupProvidedAPIs",
    }
}

/// A change of phase or reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Transition {
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub phase: Option<Phase>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub reason: Option<Reason>,

    #[serde(skip_serializing_if = "is_default")]
    pub message: String,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub last_update_time: Option<Timestamp>,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub last_transition_time: Option<Timestamp>,
}

/// Something that must exist before the operator is installed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = without_defaults)]
pub struct Requirement {
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub uuid: Option<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub dependents: Vec<Dependent>,

    pub group: String,

    pub version: String,

    pub kind: String,

    pub name: String,

    pub status: RequirementStatus,

    pub message: String,
}

open_enum! {
    pub enum RequirementStatus {
        Present,
        NotPresent,
        /// It exists, but is not what the operator needs.
        PresentNotSatisfied,
        /// It exists, but is not served yet.
        PresentNotAvailable,
        /// The CSV has the Deployment that is to serve an API of its own.
        DeploymentFound,
        DeploymentNotFound,
    }
}

impl Requirement {
    pub fn is_met(&self) -> bool {
        matches!(self.status, RequirementStatus::Present | RequirementStatus::DeploymentFound)
    }
}

/// A part of a requirement, such as one rule that a ServiceAccount must be granted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = without_defaults)]
pub struct Dependent {
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub uuid: Option<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub message: String,

    pub group: String,

    pub version: String,

    pub kind: String,

    pub status: DependentStatus,
}

open_enum! {
    pub enum DependentStatus {
        Satisfied,
        NotSatisfied,
    }
}
