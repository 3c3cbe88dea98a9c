//! The kinds that the daemon addresses, and where the API server keeps them.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};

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

pub fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
}

/// The path of the discovery document of a group version.
pub fn discovery_path(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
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

    /// One of the kinds below, so that it needs no discovery.
    pub fn known(api_version: &str, kind: &str) -> Option<&'static Kind> {
        KNOWN.iter().find(|known| known.api_version == api_version && known.kind == kind)
    }
}

macro_rules! kinds {
    ($($constant:ident $api_version:literal $kind:literal $plural:literal $namespaced:literal;)*) => {
        $(pub const $constant: Kind = Kind {
            api_version: Cow::Borrowed($api_version),
            kind: Cow::Borrowed($kind),
            plural: Cow::Borrowed($plural),
            namespaced: $namespaced,
        };)*
        static KNOWN: &[Kind] = &[$($constant),*];
    };
}

kinds! {
    API_SERVICE "apiregistration.k8s.io/v1" "APIService" "apiservices" false;
    CATALOG_SOURCE "operators.coreos.com/v1alpha1" "CatalogSource" "catalogsources" true;
    CLUSTER_CATALOG "olm.operatorframework.io/v1" "ClusterCatalog" "clustercatalogs" false;
    CLUSTER_EXTENSION "olm.operatorframework.io/v1" "ClusterExtension" "clusterextensions" false;
    CLUSTER_ROLE "rbac.authorization.k8s.io/v1" "ClusterRole" "clusterroles" false;
    CLUSTER_ROLE_BINDING "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "clusterrolebindings" false;
    CONFIG_MAP "v1" "ConfigMap" "configmaps" true;
    CRD "apiextensions.k8s.io/v1" "CustomResourceDefinition" "customresourcedefinitions" false;
    CSV "operators.coreos.com/v1alpha1" "ClusterServiceVersion" "clusterserviceversions" true;
    DEMO "operator.cloud.com/v1" "Demo" "demoes" true;
    DEPLOYMENT "apps/v1" "Deployment" "deployments" true;
    ENDPOINTS "v1" "Endpoints" "endpoints" true;
    ENDPOINT_SLICE "discovery.k8s.io/v1" "EndpointSlice" "endpointslices" true;
    EVENT "v1" "Event" "events" true;
    INSTALL_PLAN "operators.coreos.com/v1alpha1" "InstallPlan" "installplans" true;
    LEASE "coordination.k8s.io/v1" "Lease" "leases" true;
    MUTATING_WEBHOOK "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "mutatingwebhookconfigurations" false;
    NAMESPACE "v1" "Namespace" "namespaces" false;
    NETWORK_POLICY "networking.k8s.io/v1" "NetworkPolicy" "networkpolicies" true;
    OLM_CONFIG "operators.coreos.com/v1" "OLMConfig" "olmconfigs" false;
    OPERATOR "operators.coreos.com/v1" "Operator" "operators" false;
    OPERATOR_CONDITION "operators.coreos.com/v2" "OperatorCondition" "operatorconditions" true;
    OPERATOR_GROUP "operators.coreos.com/v1" "OperatorGroup" "operatorgroups" true;
    POD "v1" "Pod" "pods" true;
    PRIORITY_CLASS "scheduling.k8s.io/v1" "PriorityClass" "priorityclasses" false;
    ROLE "rbac.authorization.k8s.io/v1" "Role" "roles" true;
    ROLE_BINDING "rbac.authorization.k8s.io/v1" "RoleBinding" "rolebindings" true;
    SECRET "v1" "Secret" "secrets" true;
    SERVICE "v1" "Service" "services" true;
    SERVICE_ACCOUNT "v1" "ServiceAccount" "serviceaccounts" true;
    SUBSCRIPTION "operators.coreos.com/v1alpha1" "Subscription" "subscriptions" true;
    VALIDATING_WEBHOOK "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "validatingwebhookconfigurations" false;
}

/// An API that an operator provides or requires.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Gvk {
    pub group: String,
    pub kind: String,
    pub version: String,
}

impl Gvk {
    pub fn new(group: &str, version: &str, kind: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), version: version.into() }
    }

    /// `Kind.version.group`, as in the annotation `olm.providedAPIs`.
    pub fn dotted(&self) -> String {
        format!("{}.{}.{}", self.kind, self.version, self.group)
    }
}

impl fmt::Display for Gvk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.kind, api_version(&self.group, &self.version))
    }
}

/// Whether an API group is that of OLM v0 or v1.
pub fn is_olms(group: &str) -> bool {
    [CSV.group(), CLUSTER_EXTENSION.group()].contains(&group)
}

/// Whether an API group is OLM's or is built into Kubernetes. A CRD can be made in either, yet must gain nobody rights.
pub fn is_reserved(group: &str) -> bool {
    const BUILT_IN: &str = "admissionregistration apiextensions apiregistration authentication authorization certificates \
        coordination discovery events flowcontrol.apiserver internal.apiserver networking node rbac.authorization resource \
        scheduling storage storagemigration";
    is_olms(group) || group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN.split(' ').any(|it| it == name))
}
