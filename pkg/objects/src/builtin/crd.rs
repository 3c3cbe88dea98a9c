//! A view of a CustomResourceDefinition, without its schemas, which are most of its size.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Condition, Conditions, Kind, Meta, field::is_default, impl_resource, kind, open_enum};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Crd {
    pub metadata: Meta,

    pub spec: Spec,

    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
}

impl_resource!(Crd);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    #[serde(skip_serializing_if = "is_default")]
    pub group: String,

    #[serde(skip_serializing_if = "is_default")]
    pub scope: Scope,

    #[serde(skip_serializing_if = "is_default")]
    pub names: Names,

    #[serde(skip_serializing_if = "is_default")]
    pub versions: Vec<Version>,

    #[serde(skip_serializing_if = "is_default")]
    pub conversion: Value,

    #[serde(skip_serializing_if = "is_default")]
    pub preserve_unknown_fields: bool,
}

open_enum! {
    pub enum Scope {
        Cluster,
        Namespaced,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Names {
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,

    #[serde(skip_serializing_if = "is_default")]
    pub plural: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Version {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    #[serde(skip_serializing_if = "is_default")]
    pub served: bool,

    #[serde(skip_serializing_if = "is_default")]
    pub storage: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The API server writes `null` for a CRD that is new.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Option<Vec<Condition>>,

    #[serde(skip_serializing_if = "is_default")]
    pub stored_versions: Vec<String>,
}

impl Crd {
    /// Whether the API server serves its resources.
    pub fn is_established(&self) -> bool {
        let Some(conditions) = &self.status.conditions else { return false };
        conditions.is_true("Established") && conditions.is_true("NamesAccepted")
    }

    /// The kind of its resources. The version is the stored one if that is served, as it needs no conversion.
    pub fn stored_kind(&self) -> Kind {
        let served = || self.spec.versions.iter().filter(|version| version.served);
        let version = served().find(|version| version.storage).or_else(|| served().next());
        let version_name = version.map_or("", |version| &version.name);

        Kind {
            api_version: kind::api_version(&self.spec.group, version_name).into(),
            kind: self.spec.names.kind.clone().into(),
            plural: self.spec.names.plural.clone().into(),
            namespaced: self.spec.scope != Scope::Cluster,
        }
    }

    pub fn serves(&self, version: &str) -> bool {
        self.spec.versions.iter().any(|candidate| candidate.name == version && candidate.served)
    }
}
