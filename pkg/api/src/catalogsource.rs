//! CatalogSource: where the packages of OLM v0 come from.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Condition, Meta, StringMap, Verification,
    crd::Derived,
    field::{is_default, non_empty},
    impl_resource, open_enum, time,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CatalogSource {
    pub metadata: Meta,

    pub spec: Spec,

    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
}

impl_resource!(CatalogSource, Status);

pub(crate) fn crd() -> Value {
    Derived::of::<KubeResource>().finish()
}

/// A catalog in an image, in a ConfigMap, or behind a gRPC address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[serde(default, rename_all = "camelCase")]
#[kube(group = "operators.coreos.com", version = "v1alpha1", kind = "CatalogSource", namespaced)]
#[kube(root = "KubeResource", status = "Status", shortname = "catsrc", category = "olm")]
#[kube(doc = "A catalog of operators that Subscriptions can install.")]
#[kube(printcolumn(name = "Display", type_ = "string", json_path = ".spec.displayName"))]
#[kube(printcolumn(name = "Type", type_ = "string", json_path = ".spec.sourceType"))]
#[kube(printcolumn(name = "Publisher", type_ = "string", json_path = ".spec.publisher"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
#[schemars(extend("required" = ["sourceType"]))]
pub struct Spec {
    /// `grpc` for an image or address; `configmap` or `internal` for a ConfigMap.
    #[serde(skip_serializing_if = "is_default")]
    pub source_type: SourceType,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub image: Option<String>,

    /// `host:port` of a registry server. It wins over `image`.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub address: Option<String>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub config_map: Option<String>,

    /// Dependencies are taken from catalogs of higher priority first.
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i64,

    /// Pull secrets in this namespace, for the catalog and its bundles.
    #[serde(skip_serializing_if = "is_default")]
    pub secrets: Vec<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub update_strategy: Option<UpdateStrategy>,

    #[serde(skip_serializing_if = "is_default")]
    pub grpc_pod_config: Option<PodConfig>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub display_name: Option<String>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub description: Option<String>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub publisher: Option<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub icon: Value,

    #[serde(skip_serializing_if = "is_default")]
    pub run_as_root: bool,
}

open_enum! {
    pub enum SourceType {
        Grpc = "grpc",
        ConfigMap = "configmap",
        /// An older name for `configmap`.
        Internal = "internal",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateStrategy {
    #[serde(skip_serializing_if = "is_default")]
    pub registry_poll: Option<Poll>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Poll {
    /// How often to look for a new image, such as `45m`.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub interval: Option<String>,
}

/// Settings of the catalog's pod, where it has one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PodConfig {
    #[serde(skip_serializing_if = "is_default")]
    pub node_selector: Option<StringMap>,

    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Vec<Value>,

    #[serde(skip_serializing_if = "is_default")]
    pub affinity: Value,

    #[serde(skip_serializing_if = "is_default")]
    pub priority_class_name: Option<String>,

    /// `legacy` or `restricted`.
    #[schemars(extend("enum" = SecurityContextConfig::NAMES))]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub security_context_config: Option<SecurityContextConfig>,

    #[serde(skip_serializing_if = "is_default")]
    pub memory_target: Value,

    #[serde(skip_serializing_if = "is_default")]
    pub extract_content: Option<ExtractContent>,
}

open_enum! {
    pub enum SecurityContextConfig {
        Legacy = "legacy",
        Restricted = "restricted",
    }
}

/// Treats the image as data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ExtractContent {
    /// The folder of the file-based catalog.
    #[serde(skip_serializing_if = "is_default")]
    pub catalog_dir: String,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub cache_dir: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub reason: Option<Reason>,

    #[serde(skip_serializing_if = "is_default")]
    pub message: String,

    #[serde(skip_serializing_if = "is_default")]
    pub connection_state: Option<Connection>,

    #[serde(skip_serializing_if = "is_default")]
    pub registry_service: Option<RegistryService>,

    #[serde(skip_serializing_if = "is_default")]
    pub config_map_reference: Option<ConfigMapRef>,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub latest_image_registry_poll: Option<Timestamp>,

    /// How the content that is served met the signature policy.
    #[serde(skip_serializing_if = "is_default")]
    pub verification: Option<Verification>,

    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,

    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

open_enum! {
    /// A CatalogSource also has the conditions of [`crate::Readiness`].
    pub enum ConditionType {
        Serving,
        /// Whether every variable in the annotation that is a template for the image is known.
        TemplatesHaveResolved,
        /// Its message is the image that the template gives.
        ResolvedImage,
    }
}

open_enum! {
    /// The reason of the status, or of a condition.
    pub enum Reason {
        SpecInvalidError,
        ConfigMapError,
        RegistryServerError,
        InvalidIntervalError,
        /// The signature policy does not accept the catalog.
        SignatureRefused,
        Loading,
        Loaded,
        /// Parts of the catalog are invalid, and are left out.
        PartlyLoaded,
        /// The source cannot be read, so an earlier copy is served.
        Stale,
        Serving,
        AllTemplatesResolved,
        UnableToResolve,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Connection {
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub address: Option<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub last_observed_state: ConnectionState,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub last_connect: Option<Timestamp>,
}

open_enum! {
    /// The states of a gRPC connection, in which clients of upstream expect a catalog's state.
    pub enum ConnectionState {
        Connecting = "CONNECTING",
        Ready = "READY",
        TransientFailure = "TRANSIENT_FAILURE",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RegistryService {
    #[serde(skip_serializing_if = "is_default")]
    pub protocol: String,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub service_name: Option<String>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub service_namespace: Option<String>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub port: Option<String>,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub created_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfigMapRef {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,

    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,

    #[serde(skip_serializing_if = "is_default")]
    pub resource_version: String,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub last_update_time: Option<Timestamp>,
}

impl Status {
    /// The state that was last observed, if one has been.
    pub fn state(&self) -> Option<&ConnectionState> {
        let state = &self.connection_state.as_ref()?.last_observed_state;
        if is_default(state) { None } else { Some(state) }
    }
}
