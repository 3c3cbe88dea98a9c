//! The ServiceAccounts, roles and bindings of an extension, under the names that upstream's OLM v1 gives them.

use std::collections::BTreeSet;

use olm_api::{Csv, Key, StringMap, csv::Permission, kind};
use serde_json::{Value, json};

use crate::{
    hash, meta, object,
    permissions::{self, DEFAULT_ACCOUNT, MAX_ROLE_NAME},
    roles,
};

/// Where a permission is granted.
enum Scope<'a> {
    Cluster,
    Namespace(&'a str),
}

/// An empty `watched` means all namespaces. A ServiceAccount is repeated for each of its roles.
pub fn render(csv: &Csv, watched: &[String]) -> Vec<Value> {
    let strategy = &csv.spec.install.spec;
    let mut objects = Vec::new();

    for permission in &strategy.cluster_permissions {
        objects.extend(grant(csv, permission, Scope::Cluster));
    }

    if watched.is_empty() {
        for mut permission in strategy.permissions.iter().cloned() {
            permission.rules.push(roles::read_namespaces());
            objects.extend(grant(csv, &permission, Scope::Cluster));
        }
        return objects;
    }

    // An operator keeps its Lease in its own namespace, whatever it watches.
    let mut namespaces = BTreeSet::from_iter(watched);
    namespaces.insert(&csv.metadata.namespace);

    for permission in &strategy.permissions {
        for namespace in &namespaces {
            objects.extend(grant(csv, permission, Scope::Namespace(namespace)));
        }
    }
    objects
}

/// The ServiceAccount, the role and the binding of one permission.
fn grant(csv: &Csv, permission: &Permission, scope: Scope) -> Vec<Value> {
    let account = Key::new(&csv.metadata.namespace, permissions::account(permission));
    let prefix = format!("{}-{}", csv.metadata.name, account.name);
    let name = hash::name(&prefix, &hash::base36_of_json(permission), MAX_ROLE_NAME);

    let key = match scope {
        Scope::Cluster => Key::cluster(&name),
        Scope::Namespace(namespace) => Key::new(namespace, &name),
    };
    let role_kind = if key.namespace.is_empty() { kind::CLUSTER_ROLE } else { kind::ROLE };
    let metadata = meta(key, StringMap::new());

    let mut objects = Vec::new();
    if account.name != DEFAULT_ACCOUNT {
        objects.push(object(&kind::SERVICE_ACCOUNT, meta(account.clone(), StringMap::new()), json!({})));
    }
    objects.push(object(&role_kind, metadata.clone(), json!({"rules": permission.rules})));
    objects.push(permissions::binding(metadata, &role_kind, &name, &[account]));
    objects
}

#[cfg(test)]
mod tests {
    use super::*;

    fn role_keys(watched: &[String]) -> Vec<String> {
        let rules = json!([{"verbs": ["get"], "apiGroups": [""], "resources": ["pods"]}]);
        let csv =
            crate::sample(json!({"install": {"spec": {"permissions": [{"serviceAccountName": "a", "rules": rules}]}}}));

        let roles = render(&csv, watched).into_iter().filter(|object| object["rules"].is_array());
        roles.map(|role| Key::of(&role).to_string()).collect()
    }

    #[test]
    fn roles_have_upstreams_names_in_each_watched_namespace_and_the_operators_own() {
        let name = "easel.v1.0.0-a-qioy038t12yn7dofkbdotd4f9p5s5lz51exbnuhm8uu";

        assert_eq!(role_keys(&["other".into()]), [format!("hooks/{name}"), format!("other/{name}")]);
    }

    #[test]
    fn an_operator_for_all_namespaces_gets_a_cluster_role() {
        assert_eq!(role_keys(&[]), ["easel.v1.0.0-a-2pled5upzsy9lelhz3nzhzemjivlw9do544j31dky5j5"]);
    }
}
