//! OLMConfig: settings for the whole cluster.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Condition, Meta,
    crd::Derived,
    field::{is_default, non_empty},
    impl_resource, open_enum,
    upgrades::Upgrades,
};

/// The name of the only OLMConfig that is read.
pub const NAME: &str = "cluster";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OlmConfig {
    pub metadata: Meta,

    pub spec: Spec,

    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
}

impl_resource!(OlmConfig, Status);

pub(crate) fn crd() -> Value {
    Derived::of::<KubeResource>().with_optional_spec().finish()
}

/// Settings for the whole cluster. Only the OLMConfig named `cluster` is read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[serde(default, rename_all = "camelCase")]
#[kube(group = "operators.coreos.com", version = "v1", kind = "OLMConfig")]
#[kube(root = "KubeResource", status = "Status", category = "olm")]
#[kube(doc = "Configures OLM.")]
pub struct Spec {
    #[serde(skip_serializing_if = "is_default")]
    pub features: Option<Features>,

    /// Holds every upgrade in the cluster until it is unset.
    #[serde(skip_serializing_if = "is_default")]
    pub suspend: bool,

    /// Deny windows here hold every operator. The rest are defaults, for operators that do not set their own.
    #[serde(skip_serializing_if = "is_default")]
    pub upgrades: Option<Upgrades>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Features {
    /// Stops copying the ClusterServiceVersions of all-namespace operators.
    #[serde(rename = "disableCopiedCSVs", skip_serializing_if = "is_default")]
    pub disable_copied_csvs: Option<bool>,

    /// Accepted, and without effect: packages are listed as soon as their catalog changes.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub package_server_sync_interval: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

open_enum! {
    pub enum ConditionType {
        /// True once copies are disabled and none remains.
        DisabledCopiedCsvs = "DisabledCopiedCSVs",
    }
}

open_enum! {
    pub enum Reason {
        CopiedCsvsEnabled = "CopiedCSVsEnabled",
        CopiedCsvsDisabled = "CopiedCSVsDisabled",
    }
}

impl OlmConfig {
    pub fn disables_copies(&self) -> bool {
        self.spec.features.as_ref().is_some_and(|features| features.disable_copied_csvs == Some(true))
    }
}
