//! Demo's second version, which has the fields of `v1` in groups.
//!
//! These types give its schema. Objects are stored as `v1`, so the controller never sees this version.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{LogLevel, MANAGEMENT_STATE_PATTERN, ManagementState, Status, log_level_rules};
use crate::{
    crd::rules,
    field::{is_default, non_empty},
};

/// Runs a small web server that answers with its own configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[serde(default, rename_all = "camelCase")]
#[kube(group = "operator.cloud.com", version = "v2alpha1", kind = "Demo", plural = "demoes", namespaced)]
#[kube(root = "KubeResource", status = "Status", storage = false)]
#[kube(doc = "An example of a resource that a controller manages.")]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".spec.state"))]
#[kube(printcolumn(
    name = "Available",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Available")].status"#
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct Spec {
    /// `Managed`, `Unmanaged` (do nothing), `Removed` (delete the operand) or `Force` (ignore prerequisites).
    #[schemars(pattern(MANAGEMENT_STATE_PATTERN))]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub state: Option<ManagementState>,

    #[schemars(extend("default" = {}))]
    #[serde(skip_serializing_if = "is_default")]
    pub logging: Logging,

    #[schemars(extend("default" = {}))]
    #[serde(skip_serializing_if = "is_default")]
    pub config: Config,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Logging {
    /// How much the operand logs.
    #[schemars(transform = log_level_rules)]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub operand: Option<LogLevel>,

    /// How much the controller logs about this Demo.
    #[schemars(transform = log_level_rules)]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub operator: Option<LogLevel>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// Laid over the default configuration.
    #[schemars(transform = rules::free_form_object, extend("nullable" = true))]
    #[serde(skip_serializing_if = "is_default")]
    pub observed: Value,

    /// Laid over `observed`.
    #[schemars(transform = rules::free_form_object, extend("nullable" = true))]
    #[serde(skip_serializing_if = "is_default")]
    pub overrides: Value,
}
