//! What a ServiceAccount may do, from the cached roles and bindings.

use olm_api::labels;
use olm_runtime::Client;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use std::time::Instant;

use olm_api::{
    kind,
    rbac::{self, Binding, Role, Rule},
};

use super::Cluster;

/// The term for the bindings of a role.
pub fn refers_to(role: &str) -> String {
    format!("role:{role}")
}

pub struct Rights(pub Vec<Arc<Role>>);

impl Rights {
    pub fn allow(&self, wanted: &[Rule]) -> bool {
        let held: Vec<_> = self.0.iter().flat_map(|role| role.rules()).collect();
        wanted.iter().all(|rule| rule.is_granted_by(&held))
    }
}

impl Cluster {
    /// An account's rights within a namespace, or across the cluster if `within` is empty.
    pub fn rights(&self, namespace: &str, account: &str, within: &str) -> Rights {
        let identities = rbac::identities(namespace, account);
        let local = self
            .bindings
            .within(within)
            .into_iter()
            .filter(|it| it.identities().iter().any(|bound| identities.contains(bound)));
        let role = |binding: Arc<Binding>| match &binding.role_ref {
            role if role.kind == kind::ROLE.kind => self.roles.find(&binding.metadata.namespace, &role.name),
            role => self.cluster_roles.find("", &role.name),
        };
        Rights(
            identities
                .iter()
                .flat_map(|identity| self.cluster_bindings.indexed(identity))
                .chain(local)
                .filter_map(role)
                .collect(),
        )
    }

    /// Whether a ClusterRole gathers others. It must be deleted before those, or Kubernetes, in applying its new rules,
    /// can make it again with no labels.
    pub fn aggregates(&self, role: &str) -> bool {
        self.cluster_roles.find("", role).is_some_and(|it| it.aggregation_rule.is_object())
    }

    /// Deletes again each aggregating role of ours that comes back all the same, because another owner's part went just
    /// before it.
    pub(super) fn delete_revived(&self, client: Client) {
        let deleted = Mutex::new(HashMap::<String, Instant>::new());
        self.cluster_roles.on_change(move |change| {
            let mut deleted = deleted.lock();
            let is_gone = |old: &&Role| change.new.is_none_or(|new| new.metadata.uid != old.metadata.uid);
            let is_ours =
                |old: &&Role| old.aggregation_rule.is_object() && old.metadata.label(labels::MANAGED) == "true";
            deleted.retain(|_, when| when.elapsed() < Duration::from_secs(60));
            deleted.extend(
                change.old.filter(is_gone).filter(is_ours).map(|it| (it.metadata.name.clone(), Instant::now())),
            );
            let is_bare = |new: &&Role| {
                new.metadata.labels.is_empty() && new.metadata.annotations.is_empty() && new.aggregation_rule.is_null()
            };
            let revived = change.new.filter(|new| deleted.remove(&new.metadata.name).is_some()).filter(is_bare);
            if let Some((client, role)) = revived.map(|it| (client.clone(), it.metadata.clone())) {
                tokio::spawn(async move {
                    while client.delete(&kind::CLUSTER_ROLE, &role).await.is_err_and(|it| it.is_transient()) {
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                });
            }
        });
    }

    /// The namespaces whose ServiceAccounts a binding may concern.
    pub fn bound_namespaces(&self, binding: &Binding) -> Vec<String> {
        let of_subject = |identity: String| match identity.split(':').collect::<Vec<_>>()[..] {
            ["system", "serviceaccount", namespace, _] | ["group", "system", "serviceaccounts", namespace] => {
                vec![namespace.into()]
            }
            ["group", "system", "serviceaccounts" | "authenticated"] => {
                self.groups.keys().into_iter().map(|it| it.namespace).collect()
            }
            _ => Vec::new(),
        };
        binding.identities().into_iter().flat_map(of_subject).collect()
    }

    /// The same for every binding of a ClusterRole.
    pub fn namespaces_using(&self, role: &Role) -> Vec<String> {
        let term = refers_to(&role.metadata.name);
        self.cluster_bindings
            .indexed(&term)
            .iter()
            .chain(&self.bindings.indexed(&term))
            .flat_map(|it| self.bound_namespaces(it))
            .collect()
    }
}
