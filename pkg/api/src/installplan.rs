//! InstallPlan: the objects that one resolution of a namespace asks for.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Cause, Condition, Conditions, Meta, ObjectRef, StringMap, Verification,
    crd::Derived,
    field::{is_default, non_empty, without_defaults},
    impl_resource, labels, open_enum, time,
};

/// The catalog of a bundle that a client installs by itself. No object can have this name.
pub const NO_CATALOG: &str = "(none)";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InstallPlan {
    pub metadata: Meta,

    pub spec: Spec,

    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
}

impl_resource!(InstallPlan, Status);

pub(crate) fn crd() -> Value {
    Derived::of::<KubeResource>().finish()
}

/// The versions to install, and whether that is allowed yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[serde(default, rename_all = "camelCase")]
#[kube(group = "operators.coreos.com", version = "v1alpha1", kind = "InstallPlan", namespaced)]
#[kube(root = "KubeResource", status = "Status", shortname = "ip", category = "olm")]
#[kube(doc = "The objects to write in order to install or upgrade the operators of a namespace.")]
#[kube(printcolumn(name = "CSV", type_ = "string", json_path = ".spec.clusterServiceVersionNames[0]"))]
#[kube(printcolumn(name = "Approval", type_ = "string", json_path = ".spec.approval"))]
#[kube(printcolumn(name = "Approved", type_ = "boolean", json_path = ".spec.approved"))]
#[schemars(transform = without_defaults, extend("required" = ["approval", "approved", "clusterServiceVersionNames"]))]
pub struct Spec {
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub source: Option<String>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub source_namespace: Option<String>,

    /// Counts the plans of a namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub generation: i64,

    pub cluster_service_version_names: Vec<String>,

    /// `Automatic` or `Manual`.
    pub approval: Approval,

    /// Set to true to start a Manual plan.
    pub approved: bool,
}

open_enum! {
    pub enum Approval {
        Automatic,
        Manual,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub phase: Option<Phase>,

    #[serde(skip_serializing_if = "is_default")]
    pub catalog_sources: Option<Vec<String>>,

    #[serde(skip_serializing_if = "is_default")]
    pub plan: Vec<Step>,

    #[serde(skip_serializing_if = "is_default")]
    pub bundle_lookups: Vec<BundleLookup>,

    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,

    #[serde(skip_serializing_if = "is_default")]
    pub message: String,

    /// Why the last attempt failed, if a person can mend that.
    #[serde(skip_serializing_if = "is_default")]
    pub cause: Option<Cause>,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub start_time: Option<Timestamp>,

    #[serde(skip_serializing_if = "is_default")]
    pub attenuated_service_account_ref: Option<ObjectRef>,

    /// What a Manual plan changes, new rights first.
    #[serde(skip_serializing_if = "is_default")]
    pub summary: Vec<Change>,

    /// How each bundle met the signature policy, by the name of its ClusterServiceVersion.
    #[serde(skip_serializing_if = "is_default")]
    pub verifications: BTreeMap<String, Verification>,
}

open_enum! {
    pub enum Phase {
        RequiresApproval,
        Installing,
        Complete,
        Failed,
    }
}

open_enum! {
    pub enum ConditionType {
        Installed,
    }
}

open_enum! {
    /// Why `Installed` is false.
    pub enum Reason {
        /// An obstacle keeps the plan from starting.
        Held,
        InstallCheckFailed,
        InstallComponentFailed,
        PreflightFailed,
        /// The signature policy does not accept one of its bundles.
        SignatureRefused,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = without_defaults)]
pub struct Change {
    pub topic: String,

    pub text: String,
}

/// One object to write.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = without_defaults)]
pub struct Step {
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,

    /// The ClusterServiceVersion that the step belongs to.
    pub resolving: String,

    pub resource: StepResource,

    pub status: StepStatus,
}

open_enum! {
    pub enum StepStatus {
        /// The step has not been carried out.
        Unknown,
        Created,
        /// The object existed already.
        Present,
        /// The step's CRD is written, but not served yet.
        WaitingForApi,
        /// An optional object that waits for the cluster to serve its API.
NotCreated,
/// Upstream writes this on a step that is yet to be carried out.
NotPresent,
        UnsupportedResource,
        /// On the step of a CSV: its bundle has an obstacle.
        Held,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = without_defaults)]
pub struct StepResource {
    /// The object as JSON, or a reference to it by digest.
    #[serde(skip_serializing_if = "is_default")]
    pub manifest: String,

    pub group: String,

    pub version: String,

    pub kind: String,

    pub name: String,

    pub source_name: String,

    pub source_namespace: String,
}

/// A bundle that is yet to be unpacked into steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = without_defaults)]
pub struct BundleLookup {
    #[serde(skip_serializing_if = "is_default")]
    pub properties: String,

    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,

    pub path: String,

    pub identifier: String,

    pub replaces: String,

    pub catalog_source_ref: ObjectRef,
}

impl InstallPlan {
    /// Whether the plan is approved, and waits for an obstacle to go.
    pub fn is_held(&self) -> bool {
        let Some(installed) = self.status.conditions.find(ConditionType::Installed) else { return false };
        self.status.phase == Some(Phase::Installing) && !installed.is_true() && installed.reason == Reason::Held
    }

    /// The new CSV of each Subscription that the plan moves, by the Subscription's UID.
    pub fn csvs_by_subscription(&self) -> StringMap {
        serde_json::from_str(self.metadata.annotation(labels::SUBSCRIPTIONS)).unwrap_or_default()
    }

    /// The failed or held CSVs that the plan takes a newer version in place of.
    pub fn passed_over_csvs(&self) -> Vec<String> {
        serde_json::from_str(self.metadata.annotation(labels::PASSES_OVER)).unwrap_or_default()
    }

    /// The CSVs for whose new rights the plan needs approval.
    pub fn csvs_with_new_rights(&self) -> Vec<String> {
        serde_json::from_str(self.metadata.annotation(labels::NEW_RIGHTS)).unwrap_or_default()
    }

    /// The CSV that the plan takes back, if it is a rollback.
    pub fn rolled_back_csv(&self) -> Option<&str> {
        let name = self.metadata.annotation(labels::ROLLS_BACK);
        if name.is_empty() { None } else { Some(name) }
    }

    /// Whether a later one of `plans` has taken over one of its Subscriptions.
    pub fn is_superseded(&self, plans: &[Arc<Self>]) -> bool {
        let subscriptions = self.csvs_by_subscription();
        let mut later_plans = plans.iter().filter(|plan| plan.spec.generation > self.spec.generation);
        later_plans.any(|plan| plan.csvs_by_subscription().keys().any(|uid| subscriptions.contains_key(uid)))
    }
}
