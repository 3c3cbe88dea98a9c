//! Kinds of object, where the API server keeps each, and constants for the built-in ones.

use std::{
    borrow::Cow::{self, Borrowed},
    fmt,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::field::without_defaults;

/// A kind at one version, with all that is needed to build the URL of its objects.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

/// Splits an `apiVersion` into its group, which is empty for the core, and version.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// Joins a group and a version into an `apiVersion`.
pub fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
}

/// The path of the discovery document of a group version.
pub fn discovery_path(api_version: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    format!("/{root}/{api_version}")
}

impl Kind {
    pub fn group(&self) -> &str {
        split_api_version(&self.api_version).0
    }

    pub fn version(&self) -> &str {
        split_api_version(&self.api_version).1
    }

    /// The name of the CRD that would define this kind.
    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.group())
    }

    /// Finds one of the kinds of this module, which need no discovery.
    pub fn built_in(api_version: &str, kind: &str) -> Option<&'static Kind> {
        BUILT_IN.iter().find(|known| known.api_version == api_version && known.kind == kind)
    }
}

pub const API_SERVICE: Kind = Kind {
    api_version: Borrowed("apiregistration.k8s.io/v1"),
    kind: Borrowed("APIService"),
    plural: Borrowed("apiservices"),
    namespaced: false,
};

pub const CLUSTER_ROLE: Kind = Kind {
    api_version: Borrowed("rbac.authorization.k8s.io/v1"),
    kind: Borrowed("ClusterRole"),
    plural: Borrowed("clusterroles"),
    namespaced: false,
};

pub const CLUSTER_ROLE_BINDING: Kind = Kind {
    api_version: Borrowed("rbac.authorization.k8s.io/v1"),
    kind: Borrowed("ClusterRoleBinding"),
    plural: Borrowed("clusterrolebindings"),
    namespaced: false,
};

pub const CONFIG_MAP: Kind =
    Kind { api_version: Borrowed("v1"), kind: Borrowed("ConfigMap"), plural: Borrowed("configmaps"), namespaced: true };

pub const CRD: Kind = Kind {
    api_version: Borrowed("apiextensions.k8s.io/v1"),
    kind: Borrowed("CustomResourceDefinition"),
    plural: Borrowed("customresourcedefinitions"),
    namespaced: false,
};

pub const DEPLOYMENT: Kind = Kind {
    api_version: Borrowed("apps/v1"),
    kind: Borrowed("Deployment"),
    plural: Borrowed("deployments"),
    namespaced: true,
};

pub const ENDPOINTS: Kind =
    Kind { api_version: Borrowed("v1"), kind: Borrowed("Endpoints"), plural: Borrowed("endpoints"), namespaced: true };

pub const ENDPOINT_SLICE: Kind = Kind {
    api_version: Borrowed("discovery.k8s.io/v1"),
    kind: Borrowed("EndpointSlice"),
    plural: Borrowed("endpointslices"),
    namespaced: true,
};

pub const EVENT: Kind =
    Kind { api_version: Borrowed("v1"), kind: Borrowed("Event"), plural: Borrowed("events"), namespaced: true };

pub const LEASE: Kind = Kind {
    api_version: Borrowed("coordination.k8s.io/v1"),
    kind: Borrowed("Lease"),
    plural: Borrowed("leases"),
    namespaced: true,
};

pub const MUTATING_WEBHOOK: Kind = Kind {
    api_version: Borrowed("admissionregistration.k8s.io/v1"),
    kind: Borrowed("MutatingWebhookConfiguration"),
    plural: Borrowed("mutatingwebhookconfigurations"),
    namespaced: false,
};

pub const NAMESPACE: Kind = Kind {
    api_version: Borrowed("v1"),
    kind: Borrowed("Namespace"),
    plural: Borrowed("namespaces"),
    namespaced: false,
};

pub const NETWORK_POLICY: Kind = Kind {
    api_version: Borrowed("networking.k8s.io/v1"),
    kind: Borrowed("NetworkPolicy"),
    plural: Borrowed("networkpolicies"),
    namespaced: true,
};

pub const POD: Kind =
    Kind { api_version: Borrowed("v1"), kind: Borrowed("Pod"), plural: Borrowed("pods"), namespaced: true };

pub const PRIORITY_CLASS: Kind = Kind {
    api_version: Borrowed("scheduling.k8s.io/v1"),
    kind: Borrowed("PriorityClass"),
    plural: Borrowed("priorityclasses"),
    namespaced: false,
};

pub const ROLE: Kind = Kind {
    api_version: Borrowed("rbac.authorization.k8s.io/v1"),
    kind: Borrowed("Role"),
    plural: Borrowed("roles"),
    namespaced: true,
};

pub const ROLE_BINDING: Kind = Kind {
    api_version: Borrowed("rbac.authorization.k8s.io/v1"),
    kind: Borrowed("RoleBinding"),
    plural: Borrowed("rolebindings"),
    namespaced: true,
};

pub const SECRET: Kind =
    Kind { api_version: Borrowed("v1"), kind: Borrowed("Secret"), plural: Borrowed("secrets"), namespaced: true };

pub const SERVICE: Kind =
    Kind { api_version: Borrowed("v1"), kind: Borrowed("Service"), plural: Borrowed("services"), namespaced: true };

pub const SERVICE_ACCOUNT: Kind = Kind {
    api_version: Borrowed("v1"),
    kind: Borrowed("ServiceAccount"),
    plural: Borrowed("serviceaccounts"),
    namespaced: true,
};

pub const VALIDATING_WEBHOOK: Kind = Kind {
    api_version: Borrowed("admissionregistration.k8s.io/v1"),
    kind: Borrowed("ValidatingWebhookConfiguration"),
    plural: Borrowed("validatingwebhookconfigurations"),
    namespaced: false,
};

static BUILT_IN: &[Kind] = &[
    API_SERVICE,
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    ENDPOINTS,
    ENDPOINT_SLICE,
    EVENT,
    LEASE,
    MUTATING_WEBHOOK,
    NAMESPACE,
    NETWORK_POLICY,
    POD,
    PRIORITY_CLASS,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    VALIDATING_WEBHOOK,
];

/// The group, version and kind of an API.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = without_defaults)]
pub struct Gvk {
    pub group: String,
    pub kind: String,
    pub version: String,
}

impl Gvk {
    pub fn new(group: &str, version: &str, kind: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), version: version.into() }
    }

    /// `Kind.version.group`.
    pub fn dotted(&self) -> String {
        format!("{}.{}.{}", self.kind, self.version, self.group)
    }
}

impl fmt::Display for Gvk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({})", self.kind, api_version(&self.group, &self.version))
    }
}
