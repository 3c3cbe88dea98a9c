//! A Subscription's `spec.config`. A ClusterExtension takes the same settings as its `deploymentConfig`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    StringMap,
    crd::rules,
    field::{is_default, non_empty},
};

/// Overrides for all of the operator's Deployments.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// Accepted, and without effect.
    #[serde(skip_serializing_if = "is_default")]
    pub selector: Value,

    /// Replaces the pods' node selector.
    #[serde(skip_serializing_if = "is_default")]
    pub node_selector: Option<StringMap>,

    /// Added to the pods' tolerations.
    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Vec<Value>,

    /// Replaces the resources of each container.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Value,

    /// Added to each container.
    #[serde(skip_serializing_if = "is_default")]
    pub env_from: Vec<Value>,

    /// Added to each container, replacing a variable of the same name.
    #[serde(skip_serializing_if = "is_default")]
    pub env: Vec<Value>,

    /// Added to the pods, replacing a volume of the same name.
    #[serde(skip_serializing_if = "is_default")]
    pub volumes: Vec<Value>,

    /// Added to each container, replacing a mount of the same name.
    #[serde(skip_serializing_if = "is_default")]
    pub volume_mounts: Vec<Value>,

    /// Replaces each kind of affinity that it has. An empty one removes it.
    #[serde(skip_serializing_if = "is_default")]
    pub affinity: Value,

    /// Added to the Deployments and pods. Existing keys win.
    #[serde(skip_serializing_if = "is_default")]
    pub annotations: StringMap,

    /// Replaces each Deployment's number of pods.
    #[schemars(range(min = 0))]
    #[serde(skip_serializing_if = "is_default")]
    pub replicas: Option<i32>,

    /// Added to the arguments of each pod's `manager` container, or else its first. `--a=b` replaces `--a=c`.
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,

    #[schemars(transform = rules::subdomain)]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub priority_class_name: Option<String>,

    /// Added to the pods' pull secrets.
    #[serde(skip_serializing_if = "is_default")]
    pub image_pull_secrets: Vec<SecretRef>,

    /// Rewrites the pods' images by the daemon's `--registries-conf`.
    #[serde(skip_serializing_if = "is_default")]
    pub mirror_images: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub struct SecretRef {
    #[schemars(transform = rules::subdomain)]
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
}

impl Config {
    /// Whether a key is that of one of the fields.
    pub fn has_field(key: &str) -> bool {
        schemars::schema_for!(Self).as_value()["properties"].get(key).is_some()
    }
}
