//! The roles that give users an operator's APIs, and those that give an operator its target namespaces.

use k8s_openapi::{api::rbac::v1::AggregationRule, apimachinery::pkg::apis::meta::v1::LabelSelector};
use olm_api::{
    Gvk, Key, Meta, OperatorGroup, StringMap, kind, labels,
    meta::OwnerRef,
    rbac::{Binding, Role, Rule},
};
use serde_json::{Value, json};

use crate::{hash, meta, object};

/// Begins the label by which a group's roles gather those of one API.
pub const AGGREGATE_PREFIX: &str = "olm.opgroup.permissions/aggregate-to-";
const MAX_NAME: usize = 253;

/// One of Kubernetes' user-facing roles, and the verbs that an API adds to it.
struct Level {
    name: &'static str,
    verbs: &'static [&'static str],
}

const ADMIN: Level = Level { name: "admin", verbs: &["*"] };
const EDIT: Level = Level { name: "edit", verbs: &["create", "update", "patch", "delete"] };
const VIEW: Level = Level { name: "view", verbs: &["get", "list", "watch"] };
const LEVELS: [Level; 3] = [ADMIN, EDIT, VIEW];

/// The key of the label by which a group's role of this level gathers the role of this API.
fn aggregate_label(api: &str, level: &Level) -> String {
    format!("{AGGREGATE_PREFIX}{}-{}", hash::fnv(api), level.name)
}

/// The ClusterRoles of one API. `name` is its CRD's, or for an aggregated API its plural.
pub fn for_api(api: &Gvk, name: &str, owner: &OwnerRef) -> Vec<Value> {
    let cluster_role = |suffix: &str, level: &Level, rule: Rule| {
        let mut labels = labels::managed();
        labels.insert(aggregate_label(&api.dotted(), level), "true".into());
        labels.insert(format!("rbac.authorization.k8s.io/aggregate-to-{}", level.name), "true".into());

        let key = Key::cluster(&format!("{name}-{}-{suffix}", api.version));
        let metadata = Meta { owner_references: vec![owner.clone()], ..meta(key, labels) };
        object(&kind::CLUSTER_ROLE, metadata, json!({"rules": [rule]}))
    };

    let plural = name.split('.').next().unwrap_or_default();
    let mut roles = Vec::new();
    for level in &LEVELS {
        roles.push(cluster_role(level.name, level, Rule::new(&api.group, plural, level.verbs)));
    }

    // Whoever may view the resources may also read their CRD.
    if owner.api_version == kind::CRD.api_version {
        let read_crd = Rule::new(kind::CRD.group(), &kind::CRD.plural, &["get"]).named(name);
        roles.push(cluster_role("crdview", &VIEW, read_crd));
    }
    roles
}

/// A group's three ClusterRoles, which gather those of the APIs that it provides.
pub fn for_group(group: &OperatorGroup) -> [Value; 3] {
    let key = group.metadata.key();

    LEVELS.map(|level| {
        let name = group_role_name(&key, &level);
        let metadata = meta(Key::cluster(&name), labels::owned_by(&kind::OPERATOR_GROUP, &key));

        object(&kind::CLUSTER_ROLE, metadata, json!({"aggregationRule": aggregation_rule(group, &level)}))
    })
}

fn group_role_name(group: &Key, level: &Level) -> String {
    let prefix = format!("olm.og.{}", group.name);
    let hash = hash::base62(format!("{group}/{}", level.name).as_bytes());
    let suffix = format!(".{}-{hash}", level.name);

    let room = MAX_NAME - suffix.len();
    format!("{prefix:.room$}{suffix}")
}

/// `None` for a group that provides no API, since the API server refuses a rule without selectors.
fn aggregation_rule(group: &OperatorGroup, level: &Level) -> Option<AggregationRule> {
    let mut labels: Vec<String> = group.provided_apis().iter().map(|api| aggregate_label(api, level)).collect();
    if labels.is_empty() {
        return None;
    }
    labels.sort();

    let selector = |label: String| LabelSelector {
        match_labels: Some(StringMap::from([(label, "true".into())])),
        match_expressions: None,
    };
    Some(AggregationRule { cluster_role_selectors: Some(labels.into_iter().map(selector).collect()) })
}

/// The rule that an operator gains when its namespaced rights are widened to the whole cluster.
pub(crate) fn read_namespaces() -> Rule {
    Rule::new("", "namespaces", &["get", "list", "watch"])
}

/// A CSV's namespaced rights, repeated in the namespace of a copy of the CSV, or with no copy across the cluster.
pub fn promote(role: &Role, binding: &Binding, copy: Option<&Meta>) -> (Role, Binding) {
    let mut role = Role { metadata: promoted_metadata(&role.metadata, copy), ..role.clone() };
    let mut binding = Binding { metadata: promoted_metadata(&binding.metadata, copy), ..binding.clone() };

    if copy.is_none() {
        role.rules.get_or_insert_default().push(read_namespaces());
        binding.role_ref.kind = kind::CLUSTER_ROLE.kind.to_string();
    }
    (role, binding)
}

fn promoted_metadata(original: &Meta, copy: Option<&Meta>) -> Meta {
    let mut labels = original.labels.clone();
    let Some(copy) = copy else {
        return meta(Key::cluster(&original.name), labels);
    };

    labels.retain(|key, _| !key.starts_with(labels::COMPONENT_PREFIX));
    labels.extend(labels::owned_by(&kind::CSV, &copy.key()));
    labels.insert(labels::COPIED_FROM.into(), original.namespace.clone());

    let owner_references = vec![copy.as_owner(&kind::CSV)];
    Meta { owner_references, ..meta(Key::new(&copy.namespace, &original.name), labels) }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_groups_role_has_upstreams_name_and_gathers_its_apis() {
        let mut group = OperatorGroup {
            metadata: meta(Key::new("operator-ns", "operator-group-1"), StringMap::new()),
            ..Default::default()
        };
        let [admin, ..] = for_group(&group);
        assert_eq!(admin["metadata"]["name"], "olm.og.operator-group-1.admin-8rdAjL0E35JMMAkOqYmoorzjpIIihfnj3DcgDU");
        assert_eq!(admin.get("aggregationRule"), None);

        group.metadata.annotations.insert(labels::PROVIDED_APIS.into(), "Widget.v1.easel.example.com".into());
        let [admin, ..] = for_group(&group);
        let selector = json!({"matchLabels": {"olm.opgroup.permissions/aggregate-to-ba368e6abbd1755f-admin": "true"}});
        assert_eq!(admin["aggregationRule"], json!({"clusterRoleSelectors": [selector]}));
    }
}
