//! ChartPreview: asks the daemon what a Helm chart is, and what it would install.
//!
//! It is a kind of the package server, and has no CRD. Like an access review, it can only be created, the answer is the
//! `status` of the response, and nothing is stored.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ClusterExtension, Verification, open_enum};

pub const KIND: &str = "ChartPreview";
pub const PLURAL: &str = "chartpreviews";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ChartPreview {
    pub spec: Spec,
    pub status: Status,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// The extension as it would be created, or as the one of its name would be changed. It needs no name if the chart
    /// is only described.
    pub extension: ClusterExtension,
    /// For a chart of a catalog, the ClusterCatalog that offers it.
    pub catalog: Option<String>,
    /// The exact version. A chart of a catalog needs one. For another, the default is the one that the daemon would take.
    pub version: Option<String>,
    /// Whether to render the chart. Otherwise it is only described.
    pub render: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// It is absent if the chart could not be fetched.
    pub chart: Option<Chart>,
    /// The versions of a chart that is in no catalog, the newest first.
    pub versions: Vec<String>,
    pub rendering: Option<Rendering>,
    pub failure: Option<Failure>,
}

/// What one version of a chart says of itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Chart {
    /// Its name in an extension's status, approvals and rejections.
    pub bundle: String,
    pub version: String,
    /// Its `Chart.yaml`.
    pub metadata: Value,
    pub readme: String,
    /// The text of its `values.yaml`, with the comments.
    pub default_values: String,
    /// Its `values.schema.json`, or `null`.
    pub values_schema: Value,
    /// How it met the signature policy, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Verification>,
}

/// What a chart renders to. The values of each Secret are empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rendering {
    pub objects: Vec<Value>,
    pub hooks: Vec<Value>,
    /// The objects that the extension's chart has rendered so far.
    pub present: Vec<Present>,
    /// What the chart asked for with `lookup`, whether or not it exists.
    pub lookups: Vec<Lookup>,
}

/// What one `lookup` asked for, in the terms of an RBAC rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lookup {
    pub group: String,
    pub resource: String,
    /// Empty for the whole cluster.
    pub namespace: String,
    /// Empty for a list.
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Present {
    pub api_version: String,
    pub kind: String,
    /// As the chart states it, so it may be empty for an object of the extension's own namespace.
    pub namespace: String,
    pub name: String,
    pub fate: Fate,
}

open_enum! {
    /// What a new rendering does to an object of the one before.
    pub enum Fate {
        Unchanged,
        Changed,
        Removed,
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub reason: Reason,
    pub message: String,
}

open_enum! {
    pub enum Reason {
        /// The repository has no such chart or version.
        NotFound,
        /// The repository cannot be read, or refuses the login.
        Unreachable,
        /// The chart does not render with these values.
        Invalid,
        /// The chart needs an object that the caller or the extension's account may not read.
        Forbidden,
        /// The daemon does not install charts.
        TurnedOff,
        /// The signature policy does not accept the chart.
        SignatureRefused,
    }
}
