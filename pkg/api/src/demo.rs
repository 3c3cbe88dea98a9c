//! Demo: the worked example. Its spec and status are OpenShift's OperatorSpec and OperatorStatus.

mod conversion;
mod v2alpha1;

pub use conversion::{CONVERT, V2, client_config, conversion, convert, webhook_service};
use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Condition, ConditionStatus, Json, Meta,
    crd::{Derived, rules},
    field::{is_default, non_empty, without_defaults},
    impl_resource, open_enum,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Demo {
    pub metadata: Meta,

    pub spec: Spec,

    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
}

impl_resource!(Demo, Status);

pub(crate) fn crd() -> Value {
    let second_version = Derived::of::<v2alpha1::KubeResource>();
    Derived::of::<KubeResource>().with_converted_version(second_version, conversion()).finish()
}

/// Runs a small web server that answers with its own configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[serde(default, rename_all = "camelCase")]
#[kube(group = "operator.cloud.com", version = "v1", kind = "Demo", plural = "demoes", namespaced)]
#[kube(root = "KubeResource", status = "Status")]
#[kube(doc = "An example of a resource that a controller manages.")]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".spec.managementState"))]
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
    pub management_state: Option<ManagementState>,

    /// How much the operand logs.
    #[schemars(transform = log_level_rules)]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub log_level: Option<LogLevel>,

    /// How much the controller logs about this Demo.
    #[schemars(transform = log_level_rules)]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub operator_log_level: Option<LogLevel>,

    /// Laid over the default configuration.
    #[schemars(transform = rules::free_form_object, extend("nullable" = true))]
    #[serde(skip_serializing_if = "is_default")]
    pub observed_config: Value,

    /// Laid over `observedConfig`.
    #[schemars(transform = rules::free_form_object, extend("nullable" = true))]
    #[serde(skip_serializing_if = "is_default")]
    pub unsupported_config_overrides: Value,
}

open_enum! {
    pub enum ManagementState {
        Managed,
        Unmanaged,
        Force,
        Removed,
    }
}

const MANAGEMENT_STATE_PATTERN: &str = "^(Managed|Unmanaged|Force|Removed)$";

open_enum! {
    pub enum LogLevel {
        Normal,
        Debug,
        Trace,
        TraceAll,
    }
}

/// OpenShift's schema also allows the empty string, which means the default.
fn log_level_rules(schema: &mut Schema) {
    schema.insert("enum".into(), json!([&[""], LogLevel::NAMES].concat()));
    schema.insert("default".into(), json!(LogLevel::Normal));
}

/// The `-v` level that a log level stands for.
pub fn verbosity(level: Option<&LogLevel>) -> u8 {
    match level {
        Some(LogLevel::Debug) => 4,
        Some(LogLevel::Trace) => 6,
        Some(LogLevel::TraceAll) => 8,
        Some(LogLevel::Normal | LogLevel::Other(_)) | None => 2,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(default = "Status::default", rename_all = "camelCase")]
#[schemars(transform = without_defaults)]
pub struct Status {
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub version: Option<String>,

    #[x_kube(validation = "self >= oldSelf")]
    #[serde(skip_serializing_if = "is_default")]
    pub latest_available_revision: i32,

    #[schemars(transform = condition_rules)]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,

    #[x_kube(merge_strategy = ListMerge::Map(GENERATION_KEYS.map(String::from).into()))]
    #[serde(skip_serializing_if = "is_default")]
    pub generations: Vec<Generation>,

    pub ready_replicas: i32,
}

/// OpenShift's schema asks more of a condition than those of OLM's kinds do.
fn condition_rules(schema: &mut Schema) {
    let Some(condition) = schema.get_mut("items") else { return };
    *condition.slot(&["required"]) = json!(["type", "status", "lastTransitionTime"]);
    *condition.slot(&["properties", "type", "maxLength"]) = json!(316);
    *condition.slot(&["properties", "status", "enum"]) = json!(ConditionStatus::NAMES);
}

open_enum! {
    pub enum ConditionType {
        Available,
        Progressing,
        Degraded,
        Upgradeable,
        PrereqsSatisfied,
    }
}

open_enum! {
    pub enum Reason {
        AsExpected,
        /// An object that is not this Demo's has a name that the operand needs.
        NameTaken,
        NoOperand,
        NoReadyPod,
        RollingOut,
        SyncError,
        UnsupportedConfigOverrides,
    }
}

/// The fields that together name the object of a [`Generation`].
const GENERATION_KEYS: [&str; 4] = ["group", "resource", "namespace", "name"];

/// The generation of an operand's object when the controller last wrote it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = without_defaults, extend("required" = GENERATION_KEYS))]
pub struct Generation {
    #[serde(skip_serializing_if = "is_default")]
    pub last_generation: i64,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub hash: Option<String>,

    pub group: String,

    pub resource: String,

    pub namespace: String,

    pub name: String,
}
