//! The APIs that Kubernetes has stopped serving, or has said that it will.
//!
//! The releases are those of Kubernetes' deprecation guide, and of the lifecycle marks in its API types. A stable API is
//! never removed, so the table has only prereleases.

use olm_api::kind;

/// One version of an API, for one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Removal {
    pub api_version: &'static str,
    pub kind: &'static str,
    /// The minor version of the first Kubernetes 1 that does not serve it.
    pub minor: u64,
}

/// The minor version of Kubernetes 1, the API version that it removes, and the kinds for which it does.
const REMOVALS: &[(u64, &str, &[&str])] = &[
    (16, "apps/v1beta1", &["ControllerRevision", "Deployment", "StatefulSet"]),
    (16, "apps/v1beta2", &["ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"]),
    (16, "extensions/v1beta1", &["DaemonSet", "Deployment", "NetworkPolicy", "PodSecurityPolicy", "ReplicaSet"]),
    (22, "admissionregistration.k8s.io/v1beta1", &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]),
    (22, "apiextensions.k8s.io/v1beta1", &["CustomResourceDefinition"]),
    (22, "apiregistration.k8s.io/v1beta1", &["APIService"]),
    (22, "authentication.k8s.io/v1beta1", &["TokenReview"]),
    (22, "authorization.k8s.io/v1beta1", ACCESS_REVIEWS),
    (22, "certificates.k8s.io/v1beta1", &["CertificateSigningRequest"]),
    (22, "coordination.k8s.io/v1beta1", &["Lease"]),
    (22, "extensions/v1beta1", &["Ingress"]),
    (22, "networking.k8s.io/v1beta1", &["Ingress", "IngressClass"]),
    (22, "rbac.authorization.k8s.io/v1beta1", RBAC),
    (22, "scheduling.k8s.io/v1beta1", &["PriorityClass"]),
    (22, "storage.k8s.io/v1beta1", &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment"]),
    (23, "rbac.authorization.k8s.io/v1alpha1", RBAC),
    (23, "scheduling.k8s.io/v1alpha1", &["PriorityClass"]),
    (25, "autoscaling/v2beta1", &["HorizontalPodAutoscaler"]),
    (25, "batch/v1beta1", &["CronJob"]),
    (25, "discovery.k8s.io/v1beta1", &["EndpointSlice"]),
    (25, "events.k8s.io/v1beta1", &["Event"]),
    (25, "node.k8s.io/v1beta1", &["RuntimeClass"]),
    (25, "policy/v1beta1", &["PodDisruptionBudget", "PodSecurityPolicy"]),
    (26, "autoscaling/v2beta2", &["HorizontalPodAutoscaler"]),
    (26, "flowcontrol.apiserver.k8s.io/v1beta1", FLOW_CONTROL),
    (27, "storage.k8s.io/v1beta1", &["CSIStorageCapacity"]),
    (29, "flowcontrol.apiserver.k8s.io/v1beta2", FLOW_CONTROL),
    (32, "flowcontrol.apiserver.k8s.io/v1beta3", FLOW_CONTROL),
    (33, "authentication.k8s.io/v1beta1", &["SelfSubjectReview"]),
    (34, "admissionregistration.k8s.io/v1beta1", &["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"]),
    (37, "networking.k8s.io/v1beta1", &["IPAddress", "ServiceCIDR"]),
    (37, "storage.k8s.io/v1beta1", &["VolumeAttributesClass"]),
    (38, "resource.k8s.io/v1beta1", DEVICES),
    (39, "coordination.k8s.io/v1beta1", &["LeaseCandidate"]),
    (39, "resource.k8s.io/v1beta2", DEVICES),
    (40, "admissionregistration.k8s.io/v1beta1", &["MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"]),
    (40, "certificates.k8s.io/v1beta1", &["ClusterTrustBundle", "PodCertificateRequest"]),
    (40, "storagemigration.k8s.io/v1beta1", &["StorageVersionMigration"]),
];

const ACCESS_REVIEWS: &[&str] =
    &["LocalSubjectAccessReview", "SelfSubjectAccessReview", "SelfSubjectRulesReview", "SubjectAccessReview"];
const DEVICES: &[&str] = &["DeviceClass", "ResourceClaim", "ResourceClaimTemplate", "ResourceSlice"];
const FLOW_CONTROL: &[&str] = &["FlowSchema", "PriorityLevelConfiguration"];
const RBAC: &[&str] = &["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"];

pub fn all() -> impl Iterator<Item = Removal> {
    REMOVALS
        .iter()
        .flat_map(|&(minor, api_version, kinds)| kinds.iter().map(move |&kind| Removal { api_version, kind, minor }))
}

pub fn find(api_version: &str, kind: &str) -> Option<Removal> {
    all().find(|removal| removal.api_version == api_version && removal.kind == kind)
}

/// Whether an API version is an alpha or a beta of one of Kubernetes' own groups, and so will be removed some day.
pub fn is_built_in_prerelease(api_version: &str) -> bool {
    let (group, version) = kind::split_api_version(api_version);

    // The group of a CRD must have a dot.
    let is_built_in = !group.contains('.') || (kind::is_reserved_group(group) && !kind::is_olm_group(group));
    is_built_in && (version.contains("alpha") || version.contains("beta"))
}

impl Removal {
    pub fn group(&self) -> &'static str {
        kind::split_api_version(self.api_version).0
    }

    /// The name by which rules refer to the kind.
    pub fn resource(&self) -> String {
        let singular = self.kind.to_lowercase();

        match singular.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None if singular.ends_with('s') => format!("{singular}es"),
            None => format!("{singular}s"),
        }
    }

    /// Whether the group is left with no version of the kind at all.
    pub fn is_last_version(&self) -> bool {
        self.group() == "extensions" || self.kind == "PodSecurityPolicy"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kinds_of_one_api_version_may_go_at_different_times() {
        let minor = |kind| find("storage.k8s.io/v1beta1", kind).map(|removal| removal.minor);

        assert_eq!(minor("StorageClass"), Some(22));
        assert_eq!(minor("CSIStorageCapacity"), Some(27));
        assert_eq!(minor("Widget"), None);
    }

    #[test]
    fn resources_are_spelt_as_in_rules() {
        let resources: Vec<String> = all().map(|removal| removal.resource()).collect();

        for expected in ["ingresses", "podsecuritypolicies", "cronjobs", "csistoragecapacities", "ipaddresses"] {
            assert!(resources.contains(&expected.into()), "{expected}");
        }
    }

    #[test]
    fn only_kubernetes_own_prereleases_count() {
        assert!(all().all(|removal| is_built_in_prerelease(removal.api_version)));

        for other in ["apps/v1", "operators.coreos.com/v1alpha1", "gateway.networking.k8s.io/v1beta1"] {
            assert!(!is_built_in_prerelease(other), "{other}");
        }
    }
}
