//! The spec of a ClusterExtension: what to install, where, and with which checks.

use kube::{CustomResource, KubeSchema, core::Rule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ChartSource, Status, ValuesReference};
use crate::{
    crd::rules,
    field::{is_default, non_empty},
    installplan::Approval,
    open_enum,
    selector::Selector,
    subscription::{Drift, OnFailure, Rollback},
    upgrades::Upgrades,
};

/// The package to install, and where.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema, CustomResource)]
#[serde(default = "Spec::default", rename_all = "camelCase")]
#[kube(group = "olm.operatorframework.io", version = "v1", kind = "ClusterExtension")]
#[kube(root = "KubeResource", status = "Status")]
#[kube(doc = "Installs a package from the ClusterCatalogs, and keeps it up to date.")]
#[kube(printcolumn(name = "Installed Bundle", type_ = "string", json_path = ".status.install.bundle.name"))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".status.install.bundle.version"))]
#[kube(printcolumn(
    name = "Installed",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Installed")].status"#
))]
#[kube(printcolumn(
    name = "Progressing",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Progressing")].status"#
))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Namespace", type_ = "string", priority = 1, json_path = ".spec.namespace"))]
#[kube(printcolumn(name = "Waiting", type_ = "string", priority = 1, json_path = ".status.waiting.bundle.name"))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    priority = 1,
    json_path = r#".status.conditions[?(@.type=="Ready")].message"#
))]
#[schemars(extend("required" = ["source"]))]
#[x_kube(validation = namespace_stays(), validation = account_has_namespace(), validation = release_name_stays())]
pub struct Spec {
    /// Where the operator runs. A namespace that is named must exist. If none is, the daemon makes the one that the
    /// bundle suggests, and writes its name here.
    #[schemars(pattern("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"), length(max = 63))]
    #[x_kube(validation = rules::immutable("namespace"))]
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,

    /// The extension is installed with this account's rights. Without one, the daemon's own are used.
    #[serde(skip_serializing_if = "is_default")]
    pub service_account: Option<Account>,

    #[serde(skip_serializing_if = "is_default")]
    pub source: Source,

    #[serde(skip_serializing_if = "is_default")]
    pub install: Option<Install>,

    #[serde(skip_serializing_if = "is_default")]
    pub config: Option<Config>,

    /// For a chart, the name of its release. The default is the extension's own name.
    #[schemars(pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"), length(max = 53))]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub release_name: Option<String>,

    /// A rollout that takes longer is reported as failed.
    #[schemars(range(min = 10, max = 720))]
    #[serde(skip_serializing_if = "is_default")]
    pub progress_deadline_minutes: Option<i32>,

    /// `Automatic` (the default) or `Manual`, with which a bundle is installed only once `approvedCSVs` lists it.
    #[schemars(extend("enum" = Approval::NAMES))]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub approval: Option<Approval>,

    /// The bundles that may be installed under Manual approval. `status.waiting` names the one that is next.
    #[serde(rename = "approvedCSVs", skip_serializing_if = "is_default")]
    pub approved_csvs: Vec<String>,

    /// `Retry` (the default), or `Rollback` to go back from an upgrade that does not become stable.
    #[schemars(extend("enum" = OnFailure::NAMES))]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub on_failure: Option<OnFailure>,

    #[serde(skip_serializing_if = "is_default")]
    pub rollback: Option<Rollback>,

    /// Bundles that must not run. If the current one is listed, the extension goes back to the last that ran.
    #[serde(rename = "rejectedCSVs", skip_serializing_if = "is_default")]
    pub rejected_csvs: Vec<String>,

    /// `Repair` (the default) puts back bundle objects that are edited or deleted. `Ignore` leaves them.
    #[schemars(extend("enum" = Drift::NAMES))]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub drift: Option<Drift>,

    /// Holds every upgrade until it is unset.
    #[serde(skip_serializing_if = "is_default")]
    pub suspend: bool,

    #[serde(skip_serializing_if = "is_default")]
    pub upgrades: Option<Upgrades>,
}

/// The field's own rule applies only while it is there. CEL reserves the word `namespace`, so it has to be escaped.
fn namespace_stays() -> Rule {
    Rule::new("has(self.__namespace__) || !has(oldSelf.__namespace__)")
        .message("namespace is immutable, and cannot be removed once it is set")
}

/// A namespace that the daemon has yet to make has no accounts, and the account's rights would not cover making it.
fn account_has_namespace() -> Rule {
    Rule::new("has(self.__namespace__) || !has(self.serviceAccount)")
        .message("serviceAccount needs namespace, which says where the account is")
}

/// A chart makes its objects' names from it.
fn release_name_stays() -> Rule {
    Rule::new("has(self.releaseName) ? has(oldSelf.releaseName) && self.releaseName == oldSelf.releaseName : !has(oldSelf.releaseName)")
        .message("releaseName is immutable")
}

impl Spec {
    pub fn is_manual(&self) -> bool {
        self.approval == Some(Approval::Manual)
    }

    pub fn rolls_back(&self) -> bool {
        self.on_failure == Some(OnFailure::Rollback)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(default = "Account::default", rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub struct Account {
    #[schemars(transform = rules::subdomain)]
    #[x_kube(validation = rules::immutable("serviceAccount.name"))]
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(default = "Source::default", rename_all = "camelCase")]
#[schemars(extend("required" = ["sourceType"]))]
#[x_kube(validation = source_fits_its_type(), validation = source_type_stays())]
pub struct Source {
    /// `Catalog` or `Chart`.
    #[schemars(extend("enum" = SourceType::NAMES))]
    #[serde(skip_serializing_if = "is_default")]
    pub source_type: SourceType,

    #[serde(skip_serializing_if = "is_default")]
    pub catalog: CatalogFilter,

    #[serde(skip_serializing_if = "is_default")]
    pub chart: Option<ChartSource>,
}

fn source_fits_its_type() -> Rule {
    Rule::new("has(self.catalog) == (self.sourceType == 'Catalog') && has(self.chart) == (self.sourceType == 'Chart')")
        .message("sourceType Catalog needs catalog, sourceType Chart needs chart, and neither takes the other")
}

/// Otherwise an extension could change its package, whose name is immutable within each kind of source.
fn source_type_stays() -> Rule {
    Rule::new("self.sourceType == oldSelf.sourceType").message("source.sourceType is immutable")
}

open_enum! {
    pub enum SourceType {
        Catalog,
        Chart,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(default = "CatalogFilter::default", rename_all = "camelCase")]
#[schemars(extend("required" = ["packageName"]))]
pub struct CatalogFilter {
    #[schemars(transform = rules::subdomain)]
    #[x_kube(validation = rules::immutable("source.catalog.packageName"))]
    #[serde(skip_serializing_if = "is_default")]
    pub package_name: String,

    /// An exact version, or a range such as `~1.4`.
    #[schemars(length(max = 64))]
    #[x_kube(validation = rules::version_range())]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub version: Option<String>,

    /// With none, every channel counts.
    #[schemars(length(max = 256), transform = rules::subdomains)]
    #[serde(skip_serializing_if = "is_default")]
    pub channels: Vec<String>,

    /// Selects ClusterCatalogs. With none, all count.
    #[serde(skip_serializing_if = "is_default")]
    pub selector: Option<Selector>,

    /// `CatalogProvided` follows the catalog's edges. `SelfCertified` goes straight to any version, even down.
    #[schemars(extend("enum" = UpgradeConstraintPolicy::NAMES, "default" = UpgradeConstraintPolicy::CatalogProvided))]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub upgrade_constraint_policy: Option<UpgradeConstraintPolicy>,
}

open_enum! {
    pub enum UpgradeConstraintPolicy {
        CatalogProvided,
        SelfCertified,
    }
}

impl CatalogFilter {
    pub fn is_self_certified(&self) -> bool {
        self.upgrade_constraint_policy == Some(UpgradeConstraintPolicy::SelfCertified)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Install {
    #[serde(skip_serializing_if = "is_default")]
    pub preflight: Option<Preflight>,

    /// `Require` (the default) waits for dependencies. `Install` makes a ClusterExtension for each that is missing.
    #[schemars(extend("enum" = Dependencies::NAMES))]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub dependencies: Option<Dependencies>,
}

open_enum! {
    pub enum Dependencies {
        Require,
        Install,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["crdUpgradeSafety"]))]
pub struct Preflight {
    #[serde(skip_serializing_if = "is_default")]
    pub crd_upgrade_safety: CrdUpgradeSafety,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["enforcement"]))]
pub struct CrdUpgradeSafety {
    /// `Strict` or `None`.
    #[schemars(extend("enum" = Enforcement::NAMES))]
    #[serde(skip_serializing_if = "is_default")]
    pub enforcement: Enforcement,
}

open_enum! {
    pub enum Enforcement {
        Strict,
        None,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["configType"]))]
pub struct Config {
    /// Always `Inline`.
    #[schemars(extend("enum" = ConfigType::NAMES))]
    #[serde(skip_serializing_if = "is_default")]
    pub config_type: ConfigType,

    /// For a bundle: `watchNamespace` or `watchNamespaces`, and `deploymentConfig`. For a chart: its values.
    #[schemars(transform = rules::free_form_object, extend("minProperties" = 1))]
    #[serde(skip_serializing_if = "is_default")]
    pub inline: Value,

    /// For a chart: values that are kept elsewhere. Each is merged over those before it, and `inline` over them all.
    #[schemars(length(max = 16))]
    #[serde(skip_serializing_if = "is_default")]
    pub values_from: Vec<ValuesReference>,

    /// For a chart: overrides of its Deployments, with the fields of a bundle's `inline.deploymentConfig`.
    #[schemars(transform = rules::free_form_object)]
    #[serde(skip_serializing_if = "is_default")]
    pub deployment_config: Value,
}

open_enum! {
    pub enum ConfigType {
        Inline,
    }
}
