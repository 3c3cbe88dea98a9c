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

fn aggregate_label(api: &str, level: &str) -> (String, String) {
    (format!("olm.opgroup.permissions/aggregate-to-{}-{level}", hash::fnv(api)), "true".into())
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

/// Where a CSV's namespaced rights are repeated: across the cluster, or beside a copy of the CSV.
pub fn promote(role: &Role, binding: &Binding, copy: Option<&Meta>) -> [Value; 2] {
    let place = |original: &Meta| {
        let Some(copy) = copy else { return meta(Key::cluster(&original.name), original.labels.clone()) };
        let mut labels = original.labels.clone();
        labels.retain(|key, _| !key.starts_with(labels::COMPONENT_PREFIX));
        labels.extend(labels::owned_by(&kind::CSV, &copy.key()));
        labels.insert(labels::COPIED_FROM.into(), original.namespace.clone());
        Meta {
            owner_references: vec![copy.as_owner(&kind::CSV)],
            ..meta(Key::new(&copy.namespace, &original.name), labels)
        }
    };
    let (mut rules, mut role_ref, mut subjects) =
        (role.rules().to_vec(), binding.role_ref.clone(), binding.subjects.clone());
    for subject in subjects.iter_mut().filter(|it| it.kind == "ServiceAccount" && it.namespace.is_empty()) {
        subject.namespace.clone_from(&binding.metadata.namespace);
    }
    let (role_kind, binding_kind) = if copy.is_some() {
        (kind::ROLE, kind::ROLE_BINDING)
    } else {
        rules.push(Rule::new("", "namespaces", &["get", "list", "watch"]));
        (kind::CLUSTER_ROLE, kind::CLUSTER_ROLE_BINDING)
    };
    role_ref.kind = role_kind.kind.to_string();
    [
        object(&role_kind, place(&role.metadata), json!({"rules": rules})),
        object(&binding_kind, place(&binding.metadata), json!({"roleRef": role_ref, "subjects": subjects})),
    ]
}
