//! Why something does not work, in a form that programs can branch on and people can read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    field::{is_default, non_empty},
    open_enum,
};

/// What is wrong. It is absent while nothing is known to be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Cause {
    #[serde(skip_serializing_if = "is_default")]
    pub reason: CauseReason,

    #[serde(skip_serializing_if = "is_default")]
    pub message: String,

    /// What to do about it, where that does not follow from the reason alone.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub hint: Option<String>,
}

open_enum! {
    pub enum CauseReason {
        // Of an operator's pods.
        ImageNotPulled,
        Unschedulable,
        Crashing,
        /// The kubelet cannot make the container, as when a Secret that it needs is missing.
        ContainerNotStarted,
        /// The API server refuses the pods, as when a quota is used up.
        PodsNotCreated,

        // Of choosing a version.
        /// The namespace does not have exactly one OperatorGroup.
        NoOperatorGroup,
        CatalogUnreadable,
        /// No set of bundles will do.
        Unresolvable,

        // Of writing a bundle's objects.
        Forbidden,
    }
}

impl Cause {
    pub fn new(reason: CauseReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), hint: None }
    }
}
