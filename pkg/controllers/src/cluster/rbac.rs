//! The cached roles and bindings, and what they let a ServiceAccount do.

use std::sync::Arc;

use olm_api::{
    Json, kind,
    rbac::{self, Binding, Role, Rule},
};
use olm_runtime::Store;

use super::{Groups, index};

/// The four stores that decide what an account may do.
#[derive(Clone)]
pub struct Rbac {
    pub roles: Arc<Store<Role>>,
    pub cluster_roles: Arc<Store<Role>>,
    pub bindings: Arc<Store<Binding>>,
    pub cluster_bindings: Arc<Store<Binding>>,
}

/// The roles that an account is bound to.
pub struct Rights {
    pub roles: Vec<Arc<Role>>,
}

impl Rights {
    /// Whether the roles together grant every one of these rules.
    pub fn allow(&self, wanted: &[Rule]) -> bool {
        let held: Vec<_> = self.roles.iter().flat_map(|role| role.rules()).collect();
        wanted.iter().all(|rule| rule.is_granted_by(&held))
    }
}

fn role_key(role: &str) -> String {
    format!("role:{role}")
}

fn aggregation_key(label: &str) -> String {
    format!("aggregates-by:{label}")
}

/// A ClusterRole is also found by each label that its aggregation rule mentions.
pub(super) fn cluster_role_index_keys(role: &Role) -> Vec<String> {
    let mut keys = index::common_keys(role);

    for selector in role.aggregation_rule.list("/clusterRoleSelectors") {
        if let Some(labels) = selector["matchLabels"].as_object() {
            keys.extend(labels.keys().map(|label| aggregation_key(label)));
        }
        for expression in selector.list("/matchExpressions") {
            keys.push(aggregation_key(expression.text("/key")));
        }
    }
    keys
}

/// A binding is also found by each user or group that it binds, and by the name of its role.
pub(super) fn binding_index_keys(binding: &Binding) -> Vec<String> {
    let mut keys = index::common_keys(binding);
    keys.extend(binding.identities());
    keys.push(role_key(&binding.role_ref.name));
    keys
}

impl Rbac {
    /// The rights of the ServiceAccount `namespace/account` in the namespace `within`, or across the cluster if that is
    /// empty.
    pub fn rights(&self, namespace: &str, account: &str, within: &str) -> Rights {
        let identities = rbac::identities(namespace, account);
        let mut bindings = Vec::new();

        for identity in &identities {
            bindings.extend(self.cluster_bindings.indexed(identity));
        }
        for binding in self.bindings.within(within) {
            if binding.identities().iter().any(|bound| identities.contains(bound)) {
                bindings.push(binding);
            }
        }

        Rights { roles: bindings.iter().filter_map(|binding| self.role_of(binding)).collect() }
    }

    fn role_of(&self, binding: &Binding) -> Option<Arc<Role>> {
        let role = &binding.role_ref;

        if role.kind == kind::ROLE.kind {
            self.roles.find(&binding.metadata.namespace, &role.name)
        } else {
            self.cluster_roles.find("", &role.name)
        }
    }

    /// The ClusterRoleBindings, and then the RoleBindings, that refer to a role of this name.
    pub fn bindings_of_role(&self, role: &str) -> Vec<Arc<Binding>> {
        let key = role_key(role);

        let mut bindings = self.cluster_bindings.indexed(&key);
        bindings.extend(self.bindings.indexed(&key));
        bindings
    }

    /// Whether a ClusterRole gathers the rules of others. It must be deleted before those. Otherwise Kubernetes, in
    /// applying its new rules, can create it again with no labels.
    pub fn aggregates(&self, role: &str) -> bool {
        self.cluster_roles.find("", role).is_some_and(|role| role.aggregation_rule.is_object())
    }

    /// Whether the aggregation rule of any ClusterRole mentions a label.
    pub fn is_aggregated_by(&self, label: &str) -> bool {
        !self.cluster_roles.indexed_keys(&aggregation_key(label)).is_empty()
    }

    /// The namespaces whose operators a change to a ClusterRole may concern.
    pub fn namespaces_using(&self, role: &Role, groups: &Groups) -> Vec<String> {
        let bindings = self.bindings_of_role(&role.metadata.name);
        bindings.iter().flat_map(|binding| bound_namespaces(binding, groups)).collect()
    }
}

/// The namespaces whose operators a change to a binding may concern.
pub fn bound_namespaces(binding: &Binding, groups: &Groups) -> Vec<String> {
    let mut namespaces = Vec::new();

    for identity in binding.identities() {
        let parts: Vec<&str> = identity.split(':').collect();

        match parts[..] {
            ["system", "serviceaccount", namespace, _] | ["group", "system", "serviceaccounts", namespace] => {
                namespaces.push(namespace.to_owned());
            }
            // Every ServiceAccount is bound, and operators run wherever there is an OperatorGroup.
            ["group", "system", "serviceaccounts" | "authenticated"] => {
                namespaces.extend(groups.keys().into_iter().map(|group| group.namespace));
            }
            _ => {}
        }
    }
    namespaces
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_cluster_role_is_found_by_the_labels_that_it_aggregates_by() {
        let selectors = json!([{"matchLabels": {"team": "red"}}, {"matchExpressions": [{"key": "tier"}]}]);
        let role = Role { aggregation_rule: json!({"clusterRoleSelectors": selectors}), ..Role::default() };

        assert_eq!(cluster_role_index_keys(&role), [aggregation_key("team"), aggregation_key("tier")]);
    }
}
