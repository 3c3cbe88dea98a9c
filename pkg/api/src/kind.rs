//! The kinds that OLM serves, together with the built-in ones.

use std::borrow::Cow::Borrowed;

pub use olm_objects::kind::*;

pub const CATALOG_SOURCE: Kind = Kind {
    api_version: Borrowed("operators.coreos.com/v1alpha1"),
    kind: Borrowed("CatalogSource"),
    plural: Borrowed("catalogsources"),
    namespaced: true,
};

pub const CLUSTER_CATALOG: Kind = Kind {
    api_version: Borrowed("olm.operatorframework.io/v1"),
    kind: Borrowed("ClusterCatalog"),
    plural: Borrowed("clustercatalogs"),
    namespaced: false,
};

pub const CLUSTER_EXTENSION: Kind = Kind {
    api_version: Borrowed("olm.operatorframework.io/v1"),
    kind: Borrowed("ClusterExtension"),
    plural: Borrowed("clusterextensions"),
    namespaced: false,
};

pub const CSV: Kind = Kind {
    api_version: Borrowed("operators.coreos.com/v1alpha1"),
    kind: Borrowed("ClusterServiceVersion"),
    plural: Borrowed("clusterserviceversions"),
    namespaced: true,
};

pub const DEMO: Kind = Kind {
    api_version: Borrowed("operator.cloud.com/v1"),
    kind: Borrowed("Demo"),
    plural: Borrowed("demoes"),
    namespaced: true,
};

pub const INSTALL_PLAN: Kind = Kind {
    api_version: Borrowed("operators.coreos.com/v1alpha1"),
    kind: Borrowed("InstallPlan"),
    plural: Borrowed("installplans"),
    namespaced: true,
};

pub const OLM_CONFIG: Kind = Kind {
    api_version: Borrowed("operators.coreos.com/v1"),
    kind: Borrowed("OLMConfig"),
    plural: Borrowed("olmconfigs"),
    namespaced: false,
};

pub const OPERATOR: Kind = Kind {
    api_version: Borrowed("operators.coreos.com/v1"),
    kind: Borrowed("Operator"),
    plural: Borrowed("operators"),
    namespaced: false,
};

pub const OPERATOR_CONDITION: Kind = Kind {
    api_version: Borrowed("operators.coreos.com/v2"),
    kind: Borrowed("OperatorCondition"),
    plural: Borrowed("operatorconditions"),
    namespaced: true,
};

pub const OPERATOR_GROUP: Kind = Kind {
    api_version: Borrowed("operators.coreos.com/v1"),
    kind: Borrowed("OperatorGroup"),
    plural: Borrowed("operatorgroups"),
    namespaced: true,
};

pub const SUBSCRIPTION: Kind = Kind {
    api_version: Borrowed("operators.coreos.com/v1alpha1"),
    kind: Borrowed("Subscription"),
    plural: Borrowed("subscriptions"),
    namespaced: true,
};

/// The kinds that the daemon serves.
pub static SERVED: &[Kind] = &[
    CATALOG_SOURCE,
    CLUSTER_CATALOG,
    CLUSTER_EXTENSION,
    CSV,
    DEMO,
    INSTALL_PLAN,
    OLM_CONFIG,
    OPERATOR,
    OPERATOR_CONDITION,
    OPERATOR_GROUP,
    SUBSCRIPTION,
];

/// Finds a built-in or served kind, neither of which needs discovery.
pub fn known(api_version: &str, kind: &str) -> Option<&'static Kind> {
    let served = SERVED.iter().find(|served| served.api_version == api_version && served.kind == kind);
    served.or_else(|| Kind::built_in(api_version, kind))
}

/// Whether an API group is that of OLM v0 or v1.
pub fn is_olm_group(group: &str) -> bool {
    group == CSV.group() || group == CLUSTER_EXTENSION.group()
}

/// The API groups that are built into Kubernetes and that a CRD can have too, without their suffix `.k8s.io`.
const BUILT_IN_GROUPS: &[&str] = &[
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
    "storagemigration",
];

/// Whether an API group is OLM's or is built into Kubernetes. Owning a CRD in such a group must gain nobody any rights.
pub fn is_reserved_group(group: &str) -> bool {
    is_olm_group(group) || group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN_GROUPS.contains(&name))
}
