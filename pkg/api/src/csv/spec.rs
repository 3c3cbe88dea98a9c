//! The spec of a ClusterServiceVersion, which the author of an operator writes.
//!
//! Role names, webhook labels and fingerprints are hashes of this JSON, so the order of the fields must stay.

use std::collections::BTreeSet;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Status;
use crate::{
    Gvk, StringMap,
    field::{self, is_default, non_empty, without_defaults},
    json::Fields,
    open_enum,
    rbac::Rule,
};

/// How to run one version of an operator, and what it provides and needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[serde(default, rename_all = "camelCase")]
#[kube(group = "operators.coreos.com", version = "v1alpha1", kind = "ClusterServiceVersion", namespaced)]
#[kube(root = "KubeResource", status = "Status", shortname = "csv", shortname = "csvs", category = "olm")]
#[kube(doc = "One version of an operator that is installed in a namespace.")]
#[kube(printcolumn(name = "Display", type_ = "string", json_path = ".spec.displayName"))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".spec.version"))]
#[kube(printcolumn(name = "Release", type_ = "string", json_path = ".spec.release"))]
#[kube(printcolumn(name = "Replaces", type_ = "string", json_path = ".spec.replaces"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[schemars(extend("required" = ["install"]))]
pub struct Spec {
    /// The operator's semantic version.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub version: Option<String>,

    /// The name of the ClusterServiceVersion that this one takes over from.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub replaces: Option<String>,

    /// Versions that can upgrade straight to this one, and are never installed on the way.
    #[serde(skip_serializing_if = "is_default")]
    pub skips: Vec<String>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub display_name: Option<String>,

    /// The lowest Kubernetes version that the operator runs on.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub min_kube_version: Option<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub install: Install,

    /// Which sets of target namespaces the operator can serve.
    #[serde(skip_serializing_if = "is_default")]
    pub install_modes: Vec<InstallMode>,

    #[serde(skip_serializing_if = "is_default")]
    pub customresourcedefinitions: Definitions,

    #[serde(skip_serializing_if = "is_default")]
    pub apiservicedefinitions: Definitions,

    #[serde(skip_serializing_if = "is_default")]
    pub webhookdefinitions: Vec<Webhook>,

    /// Built-in APIs that the cluster must serve.
    #[serde(rename = "nativeAPIs", skip_serializing_if = "is_default")]
    pub native_apis: Vec<Gvk>,

    // The fields that only describe the operator, such as its icon and its maintainers.
    #[serde(flatten)]
    pub rest: Fields,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["strategy"]))]
pub struct Install {
    /// Only `deployment` is known.
    #[serde(skip_serializing_if = "is_default")]
    pub strategy: StrategyName,

    #[serde(skip_serializing_if = "is_default")]
    pub spec: Strategy,
}

open_enum! {
    pub enum StrategyName {
        Deployment = "deployment",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    #[serde(skip_serializing_if = "is_default")]
    pub deployments: Vec<StrategyDeployment>,

    /// Rights in the operator's own and target namespaces.
    #[serde(skip_serializing_if = "is_default")]
    pub permissions: Vec<Permission>,

    /// Rights across the cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster_permissions: Vec<Permission>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StrategyDeployment {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    /// Labels for the Deployment.
    #[serde(skip_serializing_if = "is_default")]
    pub label: StringMap,

    /// A Deployment's spec.
    #[serde(skip_serializing_if = "is_default")]
    pub spec: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = without_defaults)]
pub struct Permission {
    pub service_account_name: String,

    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = without_defaults)]
pub struct InstallMode {
    /// `OwnNamespace`, `SingleNamespace`, `MultiNamespace` or `AllNamespaces`.
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub type_: InstallModeType,

    pub supported: bool,
}

open_enum! {
    /// A set of namespaces that an operator may be asked to serve.
    pub enum InstallModeType {
        /// The namespace that it runs in.
        OwnNamespace,
        /// One other namespace.
        SingleNamespace,
        MultiNamespace,
        AllNamespaces,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Definitions {
    #[serde(skip_serializing_if = "is_default")]
    pub owned: Vec<Definition>,

    #[serde(skip_serializing_if = "is_default")]
    pub required: Vec<Definition>,
}

/// An API served by a CRD, or by an APIService of one of the operator's Deployments.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Definition {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub group: Option<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub version: String,

    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub deployment_name: Option<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub container_port: i32,

    #[serde(flatten)]
    pub rest: Fields,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    #[serde(skip_serializing_if = "is_default")]
    pub generate_name: String,

    /// `ValidatingAdmissionWebhook`, `MutatingAdmissionWebhook` or `ConversionWebhook`.
    #[schemars(extend("enum" = WebhookType::NAMES))]
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub type_: WebhookType,

    #[serde(skip_serializing_if = "is_default")]
    pub deployment_name: String,

    #[schemars(range(min = 1, max = 65535), extend("default" = 443))]
    #[serde(skip_serializing_if = "is_default")]
    pub container_port: i32,

    #[serde(skip_serializing_if = "is_default")]
    pub target_port: Value,

    #[serde(skip_serializing_if = "is_default")]
    pub rules: Vec<Value>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub failure_policy: Option<String>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub match_policy: Option<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub object_selector: Value,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub side_effects: Option<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub timeout_seconds: Option<i32>,

    #[serde(skip_serializing_if = "is_default")]
    pub admission_review_versions: Vec<String>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub reinvocation_policy: Option<String>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub webhook_path: Option<String>,

    #[serde(rename = "conversionCRDs", skip_serializing_if = "is_default")]
    pub conversion_crds: Vec<String>,
}

open_enum! {
    pub enum WebhookType {
        Validating = "ValidatingAdmissionWebhook",
        Mutating = "MutatingAdmissionWebhook",
        Conversion = "ConversionWebhook",
    }
}

impl Definition {
    /// An APIService states its group. That of a CRD is what follows the plural in its name.
    pub fn gvk(&self) -> Gvk {
        let group = match &self.group {
            Some(group) => group,
            None => self.name.split_once('.').map_or("", |(_plural, group)| group),
        };
        Gvk::new(group, &self.version, &self.kind)
    }

    pub fn api_service_name(&self) -> String {
        format!("{}.{}", self.version, field::text(&self.group))
    }
}

impl Spec {
    /// The APIs that the operator serves, through CRDs or APIServices.
    pub fn provided(&self) -> BTreeSet<Gvk> {
        let crds = &self.customresourcedefinitions.owned;
        let api_services = &self.apiservicedefinitions.owned;
        crds.iter().chain(api_services).map(Definition::gvk).collect()
    }

    /// The APIs that the operator needs from other operators.
    pub fn required(&self) -> BTreeSet<Gvk> {
        let crds = &self.customresourcedefinitions.required;
        let api_services = &self.apiservicedefinitions.required;
        crds.iter().chain(api_services).map(Definition::gvk).collect()
    }

    /// Why the install strategy cannot be carried out.
    pub fn strategy_error(&self) -> Option<String> {
        if self.install.strategy != StrategyName::Deployment {
            return Some(format!("unrecognized install strategy {:?}", self.install.strategy.as_str()));
        }

        let strategy = &self.install.spec;
        let permissions = strategy.permissions.iter().chain(&strategy.cluster_permissions);
        let mut rules = permissions.flat_map(|permission| &permission.rules);
        rules.find_map(Rule::validation_error).map(String::from)
    }

    /// Whether `replaces` is this name. [`super::Csv::replaces`] also takes rollbacks into account.
    pub fn replaces_name(&self, name: &str) -> bool {
        self.replaces.as_deref() == Some(name)
    }

    pub fn owns_crd(&self, name: &str) -> bool {
        self.customresourcedefinitions.owned.iter().any(|crd| crd.name == name)
    }

    /// The names of the CRDs that its webhooks convert.
    pub fn converted_crds(&self) -> impl Iterator<Item = &String> {
        self.webhookdefinitions.iter().flat_map(|webhook| &webhook.conversion_crds)
    }

    pub fn supports(&self, mode: InstallModeType) -> bool {
        self.install_modes.iter().any(|candidate| candidate.type_ == mode && candidate.supported)
    }
}
