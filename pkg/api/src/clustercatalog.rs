//! ClusterCatalog: where the packages of OLM v1 come from.

use jiff::Timestamp;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    CatalogSource, Condition, Meta, Verification, catalogsource,
    crd::{Derived, rules},
    field::{self, is_default, non_empty},
    impl_resource, kind, open_enum, time,
};

/// Selectors rely on every catalog having this label.
pub const NAME_LABEL: &str = "olm.operatorframework.io/metadata.name";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterCatalog {
    pub metadata: Meta,

    pub spec: Spec,

    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
}

impl_resource!(ClusterCatalog, Status);

pub(crate) fn crd() -> Value {
    Derived::of::<KubeResource>().finish()
}

/// A file-based catalog in an image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[serde(default, rename_all = "camelCase")]
#[kube(group = "olm.operatorframework.io", version = "v1", kind = "ClusterCatalog")]
#[kube(root = "KubeResource", status = "Status")]
#[kube(doc = "A catalog of packages that ClusterExtensions can install.")]
#[kube(printcolumn(name = "LastUnpacked", type_ = "date", json_path = ".status.lastUnpacked"))]
#[kube(printcolumn(
    name = "Serving",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Serving")].status"#
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#))]
#[schemars(extend("required" = ["source"]))]
pub struct Spec {
    #[serde(skip_serializing_if = "is_default")]
    pub source: Source,

    /// Of two catalogs that offer a package, the higher wins.
    #[schemars(extend("default" = 0))]
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i32,

    /// `Available`, or `Unavailable` to stop serving it.
    #[schemars(extend("enum" = AvailabilityMode::NAMES, "default" = AvailabilityMode::Available))]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub availability_mode: Option<AvailabilityMode>,
}

open_enum! {
    pub enum AvailabilityMode {
        Available,
        Unavailable,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["image", "type"]))]
pub struct Source {
    /// Always `Image`.
    #[schemars(extend("enum" = SourceType::NAMES))]
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub type_: SourceType,

    #[serde(skip_serializing_if = "is_default")]
    pub image: Image,
}

open_enum! {
    pub enum SourceType {
        Image,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(default = "Image::default", rename_all = "camelCase")]
#[schemars(extend("required" = ["ref"]))]
#[x_kube(validation = digest_is_not_polled())]
pub struct Image {
    /// With a tag or a digest.
    #[schemars(length(max = 1000))]
    #[x_kube(validation = full_image_reference())]
    #[serde(rename = "ref", skip_serializing_if = "is_default")]
    pub reference: String,

    /// How often to look for a new image. Unset means never.
    #[schemars(range(min = 1))]
    #[serde(skip_serializing_if = "is_default")]
    pub poll_interval_minutes: Option<i32>,

    /// Pull secrets for the catalog and its bundles. They are in the daemon's catalog namespace, usually `olm`.
    #[schemars(transform = rules::subdomains)]
    #[serde(skip_serializing_if = "is_default")]
    pub pull_secrets: Vec<String>,
}

fn digest_is_not_polled() -> kube::core::Rule {
    kube::core::Rule::new("!has(self.pollIntervalMinutes) || !self.ref.contains('@')")
        .message("cannot specify pollIntervalMinutes while using digest-based image")
}

fn full_image_reference() -> kube::core::Rule {
    let host = "[a-zA-Z0-9][a-zA-Z0-9.-]*(:[0-9]+)?";
    let path = "(/[a-z0-9][a-z0-9._-]*)+";
    let tag = ":[A-Za-z0-9_][A-Za-z0-9_.-]{0,126}";
    let digest = "(:[A-Za-z0-9_.-]+)?@[A-Za-z][A-Za-z0-9+._-]*:[0-9A-Fa-f]{32,}";

    kube::core::Rule::new(format!("self.matches(r'^{host}{path}({tag}|{digest})$')"))
        .message("must have a host, a path, and a tag or digest, such as quay.io/operatorhubio/catalog:latest")
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(default = "Status::default", rename_all = "camelCase")]
pub struct Status {
    #[schemars(transform = rules::conditions_have_types)]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,

    #[serde(skip_serializing_if = "is_default")]
    pub resolved_source: Option<ResolvedSource>,

    /// How the content that is served met the signature policy.
    #[serde(skip_serializing_if = "is_default")]
    pub verification: Option<Verification>,

    #[serde(skip_serializing_if = "is_default")]
    pub urls: Option<Urls>,

    #[serde(with = "time::optional", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub last_unpacked: Option<Timestamp>,

    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
}

open_enum! {
    /// A ClusterCatalog also has the conditions of [`crate::Readiness`].
    pub enum ConditionType {
        Progressing,
        Serving,
    }
}

open_enum! {
    pub enum Reason {
        Succeeded,
        Retrying,
        Blocked,
        Available,
        Unavailable,
        UserSpecifiedUnavailable,
        Loading,
        Serving,
        /// Parts of the catalog are invalid, and are left out.
        PartlyLoaded,
        /// The image cannot be read, so an earlier copy is served.
        Stale,
        /// The signature policy does not accept the image.
        SignatureRefused,
    }
}

/// The content that is served.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ResolvedSource {
    /// Always `Image`.
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub type_: SourceType,

    #[serde(skip_serializing_if = "is_default")]
    pub image: ResolvedImage,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ResolvedImage {
    /// With a digest.
    #[serde(rename = "ref", skip_serializing_if = "is_default")]
    pub reference: String,

    /// Never set.
    #[serde(skip_serializing_if = "is_default")]
    pub poll_interval_minutes: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Urls {
    /// `/api/v1/all` and `/api/v1/metas` follow this.
    #[serde(skip_serializing_if = "is_default")]
    pub base: String,
}

impl ClusterCatalog {
    pub fn is_available(&self) -> bool {
        self.spec.availability_mode != Some(AvailabilityMode::Unavailable) && !self.metadata.is_deleting()
    }

    /// A CatalogSource of the same content. It has no namespace and no UID, because it is not a stored object.
    /// Its owner is this catalog.
    pub fn as_source(&self) -> CatalogSource {
        let image = &self.spec.source.image;
        let registry_poll = match image.poll_interval_minutes {
            Some(minutes) if minutes > 0 => Some(catalogsource::Poll { interval: Some(format!("{minutes}m")) }),
            _ => None,
        };

        let owner_references = vec![self.metadata.as_controller(&kind::CLUSTER_CATALOG)];

        CatalogSource {
            metadata: Meta { name: self.metadata.name.clone(), owner_references, ..Meta::default() },
            spec: catalogsource::Spec {
                source_type: catalogsource::SourceType::Grpc,
                image: field::optional(&image.reference),
                secrets: image.pull_secrets.clone(),
                update_strategy: Some(catalogsource::UpdateStrategy { registry_poll }),
                ..catalogsource::Spec::default()
            },
            status: catalogsource::Status::default(),
        }
    }
}
