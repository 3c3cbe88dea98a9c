//! Subscription: a standing request for a package, kept up to date along a channel.

mod config;
mod status;

pub use config::*;
use kube::{CustomResource, KubeSchema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use status::*;

use crate::{
    Conditions, Key, Meta,
    crd::{Derived, rules},
    field::{is_default, non_empty},
    impl_resource,
    installplan::Approval,
    open_enum,
    upgrades::Upgrades,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subscription {
    pub metadata: Meta,

    pub spec: Spec,

    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
}

impl_resource!(Subscription, Status);

pub(crate) fn crd() -> Value {
    Derived::of::<KubeResource>().finish()
}

/// The package to install, and where its upgrades come from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema, CustomResource)]
#[serde(default = "Spec::default", rename_all = "camelCase")]
#[kube(group = "operators.coreos.com", version = "v1alpha1", kind = "Subscription", namespaced)]
#[kube(root = "KubeResource", status = "Status", shortname = "sub", shortname = "subs", category = "olm")]
#[kube(doc = "Installs a package from a CatalogSource, and keeps it up to date.")]
#[kube(printcolumn(name = "Package", type_ = "string", json_path = ".spec.name"))]
#[kube(printcolumn(name = "Source", type_ = "string", json_path = ".spec.source"))]
#[kube(printcolumn(name = "Channel", type_ = "string", json_path = ".spec.channel"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
#[schemars(extend("required" = ["name", "source", "sourceNamespace"]))]
pub struct Spec {
    /// The package.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    /// The CatalogSource that has the package.
    #[serde(skip_serializing_if = "is_default")]
    pub source: String,

    /// The namespace of that CatalogSource: this one, or the global catalog namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub source_namespace: String,

    /// The channel to follow. Empty means all channels, the default one first.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub channel: Option<String>,

    /// The version to install first, in place of the channel's head.
    #[serde(rename = "startingCSV", deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub starting_csv: Option<String>,

    /// `Automatic` (the default) or `Manual`.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub install_plan_approval: Option<Approval>,

    #[serde(skip_serializing_if = "is_default")]
    pub config: Option<Config>,

    /// An exact version, or a range such as `~1.4` or `>=1.2 <2`. Upgrades stop at its edge.
    #[schemars(length(max = 64))]
    #[x_kube(validation = rules::version_range())]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub version: Option<String>,

    /// `Retry` or `Rollback`. With either, a plan is checked whole before it changes anything.
    #[schemars(extend("enum" = OnFailure::NAMES))]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub on_failure: Option<OnFailure>,

    #[serde(skip_serializing_if = "is_default")]
    pub rollback: Option<Rollback>,

    /// Versions that must not run. If the installed one is listed, the operator goes back to the one before it.
    #[serde(rename = "rejectedCSVs", skip_serializing_if = "is_default")]
    pub rejected_csvs: Vec<String>,

    /// `Ignore` (the default), or `Repair` to put back bundle objects that are edited or deleted.
    #[schemars(extend("enum" = Drift::NAMES))]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub drift: Option<Drift>,

    /// Holds every upgrade until it is unset.
    #[serde(skip_serializing_if = "is_default")]
    pub suspend: bool,

    #[serde(skip_serializing_if = "is_default")]
    pub upgrades: Option<Upgrades>,
}

open_enum! {
    /// What follows an install or upgrade that fails.
    pub enum OnFailure {
        Retry,
        Rollback,
    }
}

open_enum! {
    /// What becomes of a bundle's object that somebody edits or deletes.
    pub enum Drift {
        Ignore,
        Repair,
    }
}

/// When `onFailure: Rollback` gives up on an upgrade.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(default = "Rollback::default", rename_all = "camelCase")]
#[x_kube(validation = period_ends_before_deadline())]
pub struct Rollback {
    /// How long a new version must stay available. The default is `1m`.
    #[schemars(transform = rules::duration)]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub stability_period: Option<String>,

    /// By when it must have done so. The default is `5m`.
    #[schemars(transform = rules::duration)]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub deadline: Option<String>,
}

fn period_ends_before_deadline() -> kube::core::Rule {
    let period = "duration(has(self.stabilityPeriod) ? self.stabilityPeriod : '1m')";
    let deadline = "duration(has(self.deadline) ? self.deadline : '5m')";

    kube::core::Rule::new(format!("{period} < {deadline}"))
        .message("stabilityPeriod (default 1m) must be shorter than deadline (default 5m)")
}

impl Spec {
    /// The key of its CatalogSource.
    pub fn catalog(&self) -> Key {
        Key::new(&self.source_namespace, &self.source)
    }

    /// Whether `onFailure` is set, so that its plans are checked first, and retried.
    pub fn has_failure_policy(&self) -> bool {
        self.on_failure.is_some()
    }

    pub fn rolls_back(&self) -> bool {
        self.on_failure == Some(OnFailure::Rollback)
    }

    pub fn repairs_drift(&self) -> bool {
        self.drift == Some(Drift::Repair)
    }

    pub fn is_manual(&self) -> bool {
        self.install_plan_approval == Some(Approval::Manual)
    }
}

impl Subscription {
    /// The versions that must not run: those that an admin listed, and those that were rolled back for failing.
    pub fn rejected_csvs(&self) -> impl Iterator<Item = &String> {
        self.spec.rejected_csvs.iter().chain(&self.status.rejected_csvs)
    }

    /// Whether this is one of [`Self::rejected_csvs`].
    pub fn rejects(&self, csv_name: &str) -> bool {
        self.rejected_csvs().any(|rejected| rejected == csv_name)
    }

    /// Whether the installed version is rejected, and going back from it has not been refused.
    pub fn is_rolling_back(&self) -> bool {
        let is_rejected = self.status.installed_csv.as_ref().is_some_and(|installed| self.rejects(installed));
        is_rejected && !self.status.conditions.is_true(ConditionType::RollbackRefused)
    }
}
