//! OperatorGroup: the namespaces that the operators of one namespace serve.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Condition, Meta, ObjectRef,
    crd::Derived,
    field::{is_default, non_empty},
    impl_resource, labels, open_enum,
    selector::Selector,
    time,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OperatorGroup {
    pub metadata: Meta,

    pub spec: Spec,

    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
}

impl_resource!(OperatorGroup, Status);

pub(crate) fn crd() -> Value {
    Derived::of::<KubeResource>().with_optional_spec().with_older_version("v1alpha2").finish()
}

/// With neither target namespaces nor a selector, the group serves all namespaces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[serde(default, rename_all = "camelCase")]
#[kube(group = "operators.coreos.com", version = "v1", kind = "OperatorGroup", namespaced)]
#[kube(root = "KubeResource", status = "Status", shortname = "og", category = "olm")]
#[kube(doc = "Says which namespaces the operators of its namespace serve.")]
#[schemars(extend("default" = {"upgradeStrategy": UpgradeStrategy::Default}))]
pub struct Spec {
    #[serde(skip_serializing_if = "is_default")]
    pub target_namespaces: Vec<String>,

    /// Selects target namespaces, unless they are listed.
    #[serde(skip_serializing_if = "is_default")]
    pub selector: Option<Selector>,

    /// Operators are installed with this account's rights.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub service_account_name: Option<String>,

    /// Keeps the annotation `olm.providedAPIs` as it is written.
    #[serde(rename = "staticProvidedAPIs", skip_serializing_if = "is_default")]
    pub static_provided_apis: bool,

    /// `Default`, or `TechPreviewUnsafeFailForward` to let an upgrade replace a failed version.
    #[schemars(extend("enum" = UpgradeStrategy::NAMES, "default" = UpgradeStrategy::Default))]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub upgrade_strategy: Option<UpgradeStrategy>,
}

open_enum! {
    pub enum UpgradeStrategy {
        Default,
        TechPreviewUnsafeFailForward,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The target namespaces; one empty string means all.
    #[serde(skip_serializing_if = "is_default")]
    pub namespaces: Vec<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub service_account_ref: Option<ObjectRef>,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub last_updated: Option<Timestamp>,

    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

open_enum! {
    /// Each is present only while something is wrong.
    pub enum ConditionType {
        MultipleOperatorGroup,
        OperatorGroupServiceAccount,
        InvalidTargetNamespaces,
    }
}

open_enum! {
    pub enum Reason {
        MultipleOperatorGroupsFound,
        ServiceAccountNotFound,
        EmptyName,
    }
}

impl OperatorGroup {
    /// Whether it serves all namespaces.
    pub fn is_global(&self) -> bool {
        self.status.namespaces == [""]
    }

    pub fn targets(&self, namespace: &str) -> bool {
        self.is_global() || self.status.namespaces.iter().any(|target| target == namespace)
    }

    /// Whether an upgrade may replace a version that has failed.
    pub fn fails_forward(&self) -> bool {
        self.spec.upgrade_strategy == Some(UpgradeStrategy::TechPreviewUnsafeFailForward)
    }

    /// The APIs that its operators provide, each as `Kind.version.group`.
    pub fn provided_apis(&self) -> BTreeSet<String> {
        let listed = self.metadata.annotation(labels::PROVIDED_APIS).split(',').map(str::trim);
        listed.filter(|api| !api.is_empty()).map(String::from).collect()
    }

    /// Whether the two groups' targets, each with the group's own namespace, overlap.
    pub fn intersects(&self, other: &Self) -> bool {
        let is_shared = |namespace: &String| other.targets(namespace) || *namespace == other.metadata.namespace;
        self.is_global() || is_shared(&self.metadata.namespace) || self.status.namespaces.iter().any(is_shared)
    }
}
