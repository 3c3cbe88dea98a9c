//! The ServiceAccounts, roles and bindings that a CSV's permissions ask for, under upstream's names.

use std::collections::BTreeSet;

use olm_api::{
    Csv, Key, Kind, Meta,
    csv::Permission,
    kind, labels,
    rbac::{RoleRef, Subject},
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{hash, meta, object};

/// Every namespace has this ServiceAccount, so it is never created.
pub(crate) const DEFAULT_ACCOUNT: &str = "default";
pub(crate) const MAX_ROLE_NAME: usize = 63;

/// What the name of a role is a hash of. The order of the fields is part of the hash.
#[derive(Serialize)]
struct NameSeed<'a> {
    name: &'a str,
    /// Only a ClusterRole has this. It keeps apart the installs of one CSV in several namespaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<&'a str>,
    permission: &'a Permission,
}

/// The content of a binding. The order of the fields and their capitals are part of its hash.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Grant {
    role_ref: RoleRef,
    subjects: Vec<Subject>,
}

impl Grant {
    fn new(role_kind: &Kind, role: &str, accounts: &[Key]) -> Self {
        let role_ref =
            RoleRef { api_group: role_kind.group().into(), kind: role_kind.kind.to_string(), name: role.into() };

        Self { role_ref, subjects: accounts.iter().map(subject).collect() }
    }
}

fn subject(account: &Key) -> Subject {
    Subject {
        kind: "ServiceAccount".into(),
        name: account.name.clone(),
        namespace: account.namespace.clone(),
        ..Subject::default()
    }
}

/// A binding of ServiceAccounts. It is a ClusterRoleBinding if its metadata has no namespace.
pub fn binding(metadata: Meta, role_kind: &Kind, role: &str, accounts: &[Key]) -> Value {
    let grant = Grant::new(role_kind, role, accounts);
    let kind = if metadata.namespace.is_empty() { kind::CLUSTER_ROLE_BINDING } else { kind::ROLE_BINDING };

    object(&kind, metadata, json!({"roleRef": grant.role_ref, "subjects": grant.subjects}))
}

/// The account that a permission names.
pub fn account(permission: &Permission) -> &str {
    if permission.service_account_name.is_empty() { DEFAULT_ACCOUNT } else { &permission.service_account_name }
}

/// The ServiceAccounts, then a role and a binding for each permission, then the same for each cluster permission.
pub fn render(csv: &Csv, namespace: &str) -> Vec<Value> {
    let strategy = &csv.spec.install.spec;
    let owner = Key::new(namespace, &csv.metadata.name);
    let mut objects = Vec::new();

    let accounts: BTreeSet<&str> =
        strategy.permissions.iter().chain(&strategy.cluster_permissions).map(account).collect();
    for name in accounts {
        if name != DEFAULT_ACCOUNT {
            objects.push(object(&kind::SERVICE_ACCOUNT, meta(Key::new(namespace, name), labels::managed()), json!({})));
        }
    }

    for permission in &strategy.permissions {
        objects.extend(role_and_binding(&owner, permission, &kind::ROLE, role_key(&owner, permission)));
    }
    for permission in &strategy.cluster_permissions {
        objects.extend(role_and_binding(&owner, permission, &kind::CLUSTER_ROLE, cluster_role_key(&owner, permission)));
    }
    objects
}

fn role_key(csv: &Key, permission: &Permission) -> Key {
    let prefix = format!("{}-{}", csv.name, permission.service_account_name);
    let suffix = hash::of_json(&NameSeed { name: &csv.name, namespace: None, permission });

    Key::new(&csv.namespace, &hash::name(&prefix, &suffix, MAX_ROLE_NAME))
}

fn cluster_role_key(csv: &Key, permission: &Permission) -> Key {
    let suffix = hash::of_json(&NameSeed { name: &csv.name, namespace: Some(&csv.namespace), permission });

    Key::cluster(&hash::name(&csv.name, &suffix, MAX_ROLE_NAME))
}

/// The binding has the name of its role.
fn role_and_binding(csv: &Key, permission: &Permission, role_kind: &Kind, key: Key) -> [Value; 2] {
    let accounts = [Key::new(&csv.namespace, account(permission))];
    let role_metadata = hashed_metadata(csv, &key, &permission.rules);
    let binding_metadata = hashed_metadata(csv, &key, &Grant::new(role_kind, &key.name, &accounts));

    [
        object(role_kind, role_metadata, json!({"rules": permission.rules})),
        binding(binding_metadata, role_kind, &key.name, &accounts),
    ]
}

/// Metadata with the labels of the CSV, and one that holds a hash of the object's content.
fn hashed_metadata(csv: &Key, key: &Key, content: &impl Serialize) -> Meta {
    let mut labels = labels::owned_by(&kind::CSV, csv);
    labels.insert(labels::PERMISSIONS_HASH.into(), hash::base62(hash::go_json(content).as_bytes()));

    meta(key.clone(), labels)
}

/// The spec of a CSV's OperatorCondition: its Deployments, and the accounts that may write the condition.
pub fn condition_spec(csv: &Csv) -> Value {
    let strategy = &csv.spec.install.spec;
    let deployments: Vec<_> = strategy.deployments.iter().map(|deployment| &deployment.name).collect();

    let mut accounts: Vec<_> = strategy.cluster_permissions.iter().chain(&strategy.permissions).map(account).collect();
    if accounts.is_empty() {
        accounts.push(DEFAULT_ACCOUNT);
    }

    json!({"deployments": deployments, "serviceAccounts": accounts})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_hashes_equal_upstreams() {
        let rules = json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}]);
        let permissions = json!([{"serviceAccountName": "easel-operator", "rules": rules}]);
        let csv = crate::sample(json!({"install": {"spec": {"clusterPermissions": permissions}}}));

        let objects: Vec<Meta> = render(&csv, "hooks").iter().map(Meta::of).collect();

        let names: Vec<_> = objects.iter().map(|object| object.name.as_str()).collect();
        let role_name = "easel.v1.0.0-6wCiyeQnMq1rgMPfRuLDQSXjII5zQDBrTRkVN2";
        assert_eq!(names, ["easel-operator", role_name, role_name]);

        let hashes: Vec<_> = objects.iter().map(|object| object.label("olm.permissions.hash")).collect();
        assert_eq!(hashes, ["", "cqYze7eExwUiQoQsqaYVUb3aGi28gWLwt9EO6D", "aBy4I1dRCNX92BBNyzv8ogujbWeBzZrNm22gK6"]);
    }
}
