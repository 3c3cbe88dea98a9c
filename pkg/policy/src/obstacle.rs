//! What can stand in the way of an install or an upgrade.

use olm_api::{Gvk, Key, labels};

use crate::ownership::Holder;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("{kind} \"{key}\" already exists and belongs to {holder}{}", way_out(.holder))]
    Conflict { kind: String, key: Key, holder: Holder },

    #[error("{bundle} cannot run here: {cause}")]
    Unfit { bundle: String, cause: Unfitness },

    #[error(
        "it needs version {version} of CRD {crd}, which is no longer served, and a CRD that {user} uses is never moved back"
    )]
    CrdIsNewer { crd: String, version: String, user: String },

    #[error(
        "CRD {crd} is not this install's alone, so changing it takes the right to update it, which its account lacks"
    )]
    CrdIsShared { crd: String },

    #[error(
        "a conversion webhook sees every resource of CRD {crd}, so it takes the right to list them in all namespaces, \
         which this install's account lacks"
    )]
    ConversionSeesAll { crd: String },

    #[error(
        "the new CRD {crd} would drop values that are set: {resources}; remove them, or accept the loss with the \
         annotation {}: {bundle}",
        labels::ACCEPT_DATA_LOSS
    )]
    DataLoss { crd: String, bundle: String, resources: String },

    #[error("a bundle may not replace {crd}, which is OLM's own")]
    CrdIsOlms { crd: String },

    #[error(
        "risk of data loss updating {crd:?}: new CRD removes version {version} that is listed as a stored version on \
         the existing CRD"
    )]
    StoredVersionRemoved { crd: String, version: String },

    #[error("the new CRD {crd:?} does not serve version {version}, which {user} requires")]
    RequiredVersionRemoved { crd: String, version: String, user: Key },

    #[error("error validating existing CRs against new CRD's schema for {crd:?}: {cause}")]
    InvalidResource { crd: String, cause: String },

    /// From OLM v1's comparison of schemas.
    #[error("{0}")]
    UnprovenSchemaChange(String),
}

/// Why a bundle cannot run in a cluster, or in an OperatorGroup.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unfitness {
    #[error("its minKubeVersion is {needed}, and this is Kubernetes {actual}")]
    KubernetesTooOld { needed: String, actual: String },

    #[error("it needs {0}, which the cluster does not serve")]
    MissingApi(Gvk),

    /// The bundle is at fault, and would run nowhere.
    #[error("{0}")]
    Malformed(String),

    /// Its install modes do not suit the group's targets.
    #[error("{0}")]
    InstallModes(String),

    /// A group that has a namespace in common with its own provides one of its APIs.
    #[error("{0}")]
    ApisTaken(String),

    /// The group may not change the APIs that it provides.
    #[error("{0}")]
    StaticApis(String),

    #[error("conflicting CRD owner in namespace: {owner} owns {crd}")]
    CrdOwned { owner: String, crd: String },
}

fn way_out(holder: &Holder) -> String {
    match holder {
        Holder::Nobody => format!("; delete it, or annotate it {}=true to have it replaced", labels::REPLACEABLE),
        Holder::Csv(_) | Holder::Extension(_) => String::new(),
    }
}

impl Obstacle {
    /// Whether an InstallPlan waits for this obstacle to go, however long that takes. The others fail a plan in the
    /// end, as they do under upstream OLM.
    pub fn holds_a_plan(&self) -> bool {
        match self {
            Self::Conflict { .. }
            | Self::Unfit { .. }
            | Self::CrdIsNewer { .. }
            | Self::CrdIsShared { .. }
            | Self::ConversionSeesAll { .. }
            | Self::DataLoss { .. } => true,
            Self::CrdIsOlms { .. }
            | Self::StoredVersionRemoved { .. }
            | Self::RequiredVersionRemoved { .. }
            | Self::InvalidResource { .. }
            | Self::UnprovenSchemaChange(_) => false,
        }
    }
}
