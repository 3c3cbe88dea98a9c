//! The roles that give users an operator's APIs, and those that give an operator its target namespaces.

use olm_api::{
    Gvk, Key, Meta, OperatorGroup, StringMap, kind, labels,
    meta::OwnerRef,
    rbac::{Binding, Role, Rule},
};
use serde_json::{Value, json};

use crate::{hash, meta, object};

const LEVELS: [(&str, &[&str]); 3] =
    [("admin", &["*"]), ("edit", &["create", "update", "patch", "delete"]), ("view", &["get", "list", "watch"])];

/// Begins the label by which a group's roles gather those of one API.
pub const AGGREGATE_PREFIX: &str = "olm.opgroup.permissions/aggregate-to-";

fn aggregate_label(api: &str, level: &str) -> (String, String) {
    (format!("{AGGREGATE_PREFIX}{}-{level}", hash::fnv(api)), "true".into())
}

/// The ClusterRoles of one API. `name` is its CRD's, or for an aggregated API its plural.
pub fn for_api(api: &Gvk, name: &str, owner: &OwnerRef) -> Vec<Value> {
    let role = |ending: &str, level: &str, rule: Rule| {
        let mut labels = labels::managed();
        labels.extend([
            aggregate_label(&api.dotted(), level),
            (format!("rbac.authorization.k8s.io/aggregate-to-{level}"), "true".into()),
        ]);
        let key = Key::cluster(&format!("{name}-{}-{ending}", api.version));
        object(
            &kind::CLUSTER_ROLE,
            Meta { owner_references: vec![owner.clone()], ..meta(key, labels) },
            json!({"rules": [rule]}),
        )
    };
    let plural = name.split('.').next().unwrap_or_default();
    let mut roles: Vec<_> =
        LEVELS.iter().map(|(level, verbs)| role(level, level, Rule::new(&api.group, plural, verbs))).collect();
    if owner.api_version == kind::CRD.api_version {
        roles.push(role("crdview", "view", Rule::new(kind::CRD.group(), &kind::CRD.plural, &["get"]).named(name)));
    }
    roles
}

/// A group's three ClusterRoles, which gather those of the APIs that it provides.
pub fn for_group(group: &OperatorGroup) -> [Value; 3] {
    let key = group.metadata.key();
    LEVELS.map(|(level, _)| {
        let mut wanted: Vec<_> = group.provided_apis().iter().map(|api| aggregate_label(api, level)).collect();
        wanted.sort();
        let selectors: Vec<_> =
            wanted.into_iter().map(|label| json!({"matchLabels": StringMap::from([label])})).collect();
        let ending = format!(".{level}-{}", hash::base62(format!("{key}/{level}").as_bytes()));
        let name = format!("{:.*}{ending}", 253 - ending.len(), format!("olm.og.{}", key.name));
        let metadata = meta(Key::cluster(&name), labels::owned_by(&kind::OPERATOR_GROUP, &key));
        let rule = (!selectors.is_empty()).then(|| json!({"clusterRoleSelectors": selectors}));
        object(&kind::CLUSTER_ROLE, metadata, json!({"aggregationRule": rule}))
    })
}

fn promoted_metadata(original: &Meta, copy: Option<&Meta>) -> Meta {
    let mut labels = original.labels.clone();
    let Some(copy) = copy else { return meta(Key::cluster(&original.name), labels) };

    labels.retain(|key, _| !key.starts_with(labels::COMPONENT_PREFIX));
    labels.extend(labels::owned_by(&kind::CSV, &copy.key()));
    labels.insert(labels::COPIED_FROM.into(), original.namespace.clone());
    Meta {
        owner_references: vec![copy.as_owner(&kind::CSV)],
        ..meta(Key::new(&copy.namespace, &original.name), labels)
    }
}

/// A CSV's namespaced rights, repeated beside a copy of the CSV, or with no copy across the cluster.
pub fn promote(role: &Role, binding: &Binding, copy: Option<&Meta>) -> (Role, Binding) {
    let mut role = Role { metadata: promoted_metadata(&role.metadata, copy), ..role.clone() };
    let mut binding = Binding { metadata: promoted_metadata(&binding.metadata, copy), ..binding.clone() };

    if copy.is_none() {
        role.rules.get_or_insert_default().push(Rule::new("", "namespaces", &["get", "list", "watch"]));
        binding.role_ref.kind = kind::CLUSTER_ROLE.kind.to_string();
    }
    (role, binding)
}

/// A Role, or with no namespace a ClusterRole.
pub fn role_object(role: &Role) -> Value {
    let kind = if role.metadata.namespace.is_empty() { kind::CLUSTER_ROLE } else { kind::ROLE };
    object(&kind, role.metadata.clone(), json!({"rules": role.rules()}))
}

/// A RoleBinding, or with no namespace a ClusterRoleBinding.
pub fn binding_object(binding: &Binding) -> Value {
    let kind = if binding.metadata.namespace.is_empty() { kind::CLUSTER_ROLE_BINDING } else { kind::ROLE_BINDING };
    object(&kind, binding.metadata.clone(), json!({"roleRef": binding.role_ref, "subjects": binding.subjects}))
}
