//! A view of a CustomResourceDefinition, without its schemas, which are most of its size.
//!
//! Only the fields that this project reads are kept, so a [`Crd`] cannot be written back as a whole CRD.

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

    /// How resources are converted between versions, such as by a webhook.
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

    /// Whether resources are written to etcd in this version. Exactly one version of a CRD has this.
    #[serde(skip_serializing_if = "is_default")]
    pub storage: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// This is an `Option` because the API server writes `null` for a CRD that is new.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Option<Vec<Condition>>,

    /// The versions in which etcd may still hold resources: the storage version, and earlier ones.
    #[serde(skip_serializing_if = "is_default")]
    pub stored_versions: Vec<String>,
}

impl Crd {
    /// Whether the API server has accepted the CRD's names, and has begun to serve its resources.
    pub fn is_established(&self) -> bool {
        let Some(conditions) = &self.status.conditions else { return false };
        conditions.is_true("Established") && conditions.is_true("NamesAccepted")
    }

    /// The kind by which to request the CRD's resources.
    ///
    /// It has the storage version if that is served, since resources stored in it can be read while the conversion
    /// webhook is down. Otherwise it has the first served version, or an empty version if none is served.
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
