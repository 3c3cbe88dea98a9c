//! A chart's hooks: which of them run at an event and in what order, and what stays of them afterwards.
//!
//! A hook is an object with the annotation `helm.sh/hook`. It is made when its event comes, and is never repaired. The
//! annotations are read as Helm reads them. [`step`] decides what a hook needs next, and
//! [`HookRun`](super::state::HookRun) records how far the hooks have come.

pub mod step;
#[cfg(test)]
mod tests;

use olm_api::{Json, Meta, extension::HOOK_RUN, kind, open_enum};
use serde_json::Value;

const EVENTS: &str = "helm.sh/hook";
const WEIGHT: &str = "helm.sh/hook-weight";
const DELETE_POLICIES: &str = "helm.sh/hook-delete-policy";

/// The order in which Helm installs kinds. Any other kind comes after these.
const INSTALL_ORDER: [&str; 33] = [
    "PriorityClass",
    "Namespace",
    "NetworkPolicy",
    "ResourceQuota",
    "LimitRange",
    "PodSecurityPolicy",
    "PodDisruptionBudget",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "Service",
    "DaemonSet",
    "Pod",
    "ReplicationController",
    "ReplicaSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "StatefulSet",
    "Job",
    "CronJob",
    "IngressClass",
    "Ingress",
    "APIService",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

/// The kinds that hold nobody's data. Charts make hooks of others, such as Secrets, so that those outlive the release.
const DISPOSABLE_KINDS: [&str; 8] =
    ["Job", "Pod", "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding", "NetworkPolicy"];

open_enum! {
    pub enum Event {
        PreInstall = "pre-install",
        PostInstall = "post-install",
        PreUpgrade = "pre-upgrade",
        PostUpgrade = "post-upgrade",
        PreRollback = "pre-rollback",
        PostRollback = "post-rollback",
        PreDelete = "pre-delete",
        PostDelete = "post-delete",
    }
}

open_enum! {
    /// When a hook's object is deleted.
    pub enum DeletePolicy {
        BeforeCreation = "before-hook-creation",
        Succeeded = "hook-succeeded",
        Failed = "hook-failed",
    }
}

/// One of a chart's hooks, as it was rendered.
#[derive(Clone, Debug)]
pub struct Hook<'a> {
    pub object: &'a Value,
    pub events: Vec<Event>,
    pub weight: i64,
    pub delete_policies: Vec<DeletePolicy>,
}

impl<'a> Hook<'a> {
    /// `None` if the object is no hook. Helm also drops one that names an event which it does not know.
    pub fn of(object: &'a Value) -> Option<Self> {
        let annotations = &object["metadata"]["annotations"];

        let mut events = Vec::new();
        for name in words(annotations[EVENTS].as_str()?) {
            if Event::NAMES.contains(&name.as_str()) {
                events.push(Event::from(name.as_str()));
            } else if name != "test" && name != "test-success" {
                return None;
            }
        }

        let delete_policies = match annotations[DELETE_POLICIES].as_str() {
            Some(stated) => words(stated).map(|name| DeletePolicy::from(name.as_str())).collect(),
            None => vec![DeletePolicy::BeforeCreation],
        };
        let weight = annotations[WEIGHT].text("").parse().unwrap_or(0);

        Some(Self { object, events, weight, delete_policies })
    }

    pub fn kind(&self) -> &str {
        self.object.text("/kind")
    }

    /// Empty if the hook has only a `generateName`.
    pub fn name(&self) -> &str {
        self.object.text("/metadata/name")
    }

    /// Whether it is waited for until it ends. A hook of any other kind has succeeded once it exists.
    pub fn runs_to_completion(&self) -> bool {
        matches!((self.object.text("/apiVersion"), self.kind()), ("batch/v1", "Job") | ("v1", "Pod"))
    }

    /// No policy deletes a CRD or a Namespace, since everything in it would go too.
    pub fn is_deleted_by(&self, policy: &DeletePolicy) -> bool {
        let holds_objects = self.kind() == kind::CRD.kind || self.kind() == kind::NAMESPACE.kind;

        !holds_objects && self.delete_policies.contains(policy)
    }

    fn rank_of_kind(&self) -> usize {
        INSTALL_ORDER.iter().position(|kind| *kind == self.kind()).unwrap_or(INSTALL_ORDER.len())
    }
}

fn words(list: &str) -> impl Iterator<Item = String> {
    list.split(',').map(|word| word.trim().to_lowercase())
}

/// The hooks of an event, in the order in which Helm runs them: by weight, then by name, and then by kind.
pub fn at<'a>(objects: &'a [Value], event: &Event) -> Vec<Hook<'a>> {
    let mut hooks: Vec<_> = objects.iter().filter_map(Hook::of).filter(|hook| hook.events.contains(event)).collect();

    hooks.sort_by_cached_key(|hook| (hook.weight, hook.name().to_owned(), hook.rank_of_kind(), hook.kind().to_owned()));
    hooks
}

/// Whether a live object was made as a hook, by the daemon or by Helm.
pub fn is_hook(object: &Meta) -> bool {
    object.annotations.contains_key(EVENTS) || object.annotations.contains_key(HOOK_RUN)
}

/// Whether an object of this kind that a hook has left behind goes with its extension.
pub fn is_disposable(kind: &str) -> bool {
    DISPOSABLE_KINDS.contains(&kind)
}
