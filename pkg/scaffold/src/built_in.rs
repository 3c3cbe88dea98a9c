//! Kubernetes' own kinds, for which a project can have controllers and webhooks.

use crate::Resource;

struct Group {
    /// What `--group` takes, and the module of k8s-openapi.
    short_name: &'static str,
    name: &'static str,
    version: &'static str,
    kinds: &'static [&'static str],
}

#[rustfmt::skip]
const GROUPS: [Group; 15] = [
    Group { short_name: "core", name: "", version: "v1", kinds: &[
        "ConfigMap", "Endpoints", "Event", "LimitRange", "Namespace", "Node", "PersistentVolume",
        "PersistentVolumeClaim", "Pod", "PodTemplate", "ReplicationController", "ResourceQuota", "Secret", "Service",
        "ServiceAccount",
    ] },
    Group { short_name: "admissionregistration", name: "admissionregistration.k8s.io", version: "v1", kinds: &[
        "MutatingWebhookConfiguration", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
        "ValidatingWebhookConfiguration",
    ] },
    Group { short_name: "apps", name: "apps", version: "v1", kinds: &[
        "ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet",
    ] },
    Group { short_name: "autoscaling", name: "autoscaling", version: "v2", kinds: &["HorizontalPodAutoscaler"] },
    Group { short_name: "batch", name: "batch", version: "v1", kinds: &["CronJob", "Job"] },
    Group { short_name: "certificates", name: "certificates.k8s.io", version: "v1", kinds: &["CertificateSigningRequest"] },
    Group { short_name: "coordination", name: "coordination.k8s.io", version: "v1", kinds: &["Lease"] },
    Group { short_name: "discovery", name: "discovery.k8s.io", version: "v1", kinds: &["EndpointSlice"] },
    Group { short_name: "events", name: "events.k8s.io", version: "v1", kinds: &["Event"] },
    Group { short_name: "networking", name: "networking.k8s.io", version: "v1", kinds: &[
        "Ingress", "IngressClass", "NetworkPolicy",
    ] },
    Group { short_name: "node", name: "node.k8s.io", version: "v1", kinds: &["RuntimeClass"] },
    Group { short_name: "policy", name: "policy", version: "v1", kinds: &["PodDisruptionBudget"] },
    Group { short_name: "rbac", name: "rbac.authorization.k8s.io", version: "v1", kinds: &[
        "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding",
    ] },
    Group { short_name: "scheduling", name: "scheduling.k8s.io", version: "v1", kinds: &["PriorityClass"] },
    Group { short_name: "storage", name: "storage.k8s.io", version: "v1", kinds: &[
        "CSIDriver", "CSINode", "CSIStorageCapacity", "StorageClass", "VolumeAttachment",
    ] },
];

/// A group is known by its short name, by its whole name, and by that without `.k8s.io`.
fn group(text: &str) -> Option<&'static Group> {
    GROUPS.iter().find(|group| [group.short_name, group.name, group.name.trim_end_matches(".k8s.io")].contains(&text))
}

/// The resource as a project records it, if it is one of Kubernetes' own.
pub(crate) fn find(resource: &Resource) -> Option<Resource> {
    let group = group(&resource.group)?;
    if group.version != resource.version || !group.kinds.contains(&resource.kind.as_str()) {
        return None;
    }

    let plural = crate::plural::of(&resource.kind);
    Some(Resource { group: group.short_name.into(), plural, built_in: true, ..resource.clone() })
}

/// The name of a group in the API, which is empty for `core`.
pub(crate) fn api_group(short_name: &str) -> &'static str {
    group(short_name).map_or("", |group| group.name)
}

/// The end of a refusal, for somebody who may have meant one of Kubernetes' own kinds.
pub(crate) fn advice(resource: &Resource) -> String {
    match group(&resource.group) {
        Some(Group { version, kinds, .. }) => {
            format!(". Kubernetes' own kinds in that group are in {version}: {}", kinds.join(", "))
        }
        None => String::new(),
    }
}
