//! The parts of a ClusterExtension's spec that only a Helm chart has: where it is, and where its values are.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    crd::rules,
    field::{is_default, non_empty},
    open_enum,
};

/// A chart that is in no catalog.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(default = "ChartSource::default", rename_all = "camelCase")]
#[schemars(extend("required" = ["name", "repository"]))]
pub struct ChartSource {
    /// The folder of an OCI registry that holds the chart, as `oci://HOST/PATH`, or the URL of the folder that holds a
    /// repository's `index.yaml`.
    #[schemars(length(max = 1024), pattern(r"^(oci|https?)://[^\s@]+$"))]
    #[serde(skip_serializing_if = "is_default")]
    pub repository: String,

    /// The chart's name in the repository.
    #[schemars(transform = rules::subdomain)]
    #[x_kube(validation = rules::immutable("source.chart.name"))]
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    /// An exact version, or a range such as `~1.4`. With none, the newest that is no prerelease is taken.
    #[schemars(length(max = 64))]
    #[x_kube(validation = rules::version_range())]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub version: Option<String>,

    /// How often the repository is asked for new versions. The default is 60.
    #[schemars(range(min = 1))]
    #[serde(skip_serializing_if = "is_default")]
    pub poll_interval_minutes: Option<i32>,

    /// A Secret in the extension's namespace with the repository's login. It is a pull secret, or has the keys
    /// `username` and `password`.
    #[schemars(transform = rules::subdomain)]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub secret_name: Option<String>,
}

/// Values that a Secret or a ConfigMap in the extension's namespace holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["kind", "name"]))]
pub struct ValuesReference {
    /// `Secret` or `ConfigMap`.
    #[schemars(extend("enum" = ValuesKind::NAMES))]
    #[serde(skip_serializing_if = "is_default")]
    pub kind: ValuesKind,

    #[schemars(transform = rules::subdomain)]
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    /// The key that holds the values, as YAML. The default is `values.yaml`.
    #[schemars(length(max = 253))]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub key: Option<String>,

    /// Makes the key's text one value, at a path such as `auth.password`.
    #[schemars(length(max = 253))]
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub target_path: Option<String>,

    /// The object or its key may be missing.
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
}

open_enum! {
    pub enum ValuesKind {
        Secret,
        ConfigMap,
    }
}
