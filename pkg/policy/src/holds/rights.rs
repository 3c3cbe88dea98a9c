//! Which rights and webhooks an upgrade gains.
//!
//! Both versions are given as objects: a bundle's CSV and manifests, or what a chart rendered to. What counts is what
//! they allow, so renaming a role or a ServiceAccount, or regrouping rules, gains nothing.

use olm_api::{
    Json,
    installplan::Change,
    json,
    rbac::{Binding, Role, Rule},
};
use olm_catalog::bundle::{csv_among, is_crd};
use olm_render::changes::{self, CLUSTER_RIGHTS, RIGHTS, WEBHOOKS, describe_rule};
use serde_json::Value;

/// Where an operator is installed.
#[derive(Clone, Copy)]
pub struct Home<'a> {
    pub namespace: &'a str,
    /// Whether it watches all namespaces, so that its CSV's namespaced rules hold everywhere.
    pub is_global: bool,
}

/// What `new` has that `old` lacks, in the words of an approver's summary.
pub fn gained(old: &[Value], new: &[Value], home: Home) -> Vec<Change> {
    let old_rights = rights(old, home);
    let old_webhooks = webhooks(old);
    let mut gains = Vec::new();

    for right in rights(new, home) {
        if !right.is_among(&old_rights) {
            gains.push(right.describe(home));
        }
    }
    for webhook in webhooks(new) {
        gains.extend(webhook.gain_over(&old_webhooks));
    }
    changes::arrange(gains)
}

struct Right {
    /// A user or a group. `None` is the operator, whichever of its ServiceAccounts it uses.
    holder: Option<String>,
    /// `None` is the whole cluster.
    namespace: Option<String>,
    grant: Grant,
}

#[derive(Clone, PartialEq)]
enum Grant {
    Rule(Rule),
    /// Describes roles that are not among the objects, and whose rules are thus unknown.
    Roles(String),
}

impl Right {
    fn is_among(&self, held: &[Self]) -> bool {
        let reaches = |other: &&Self| {
            other.holder == self.holder && (other.namespace.is_none() || other.namespace == self.namespace)
        };
        let mut grants = held.iter().filter(reaches).map(|other| &other.grant);

        match &self.grant {
            Grant::Rule(rule) => rule.is_granted_by(&Vec::from_iter(grants.filter_map(Grant::rule))),
            Grant::Roles(_) => grants.any(|grant| *grant == self.grant),
        }
    }

    fn describe(&self, home: Home) -> Change {
        let mut text = match &self.grant {
            Grant::Rule(rule) => describe_rule(rule),
            Grant::Roles(roles) => format!("the rights of {roles}"),
        };

        if let Some(namespace) = self.namespace.as_ref().filter(|namespace| *namespace != home.namespace) {
            text += &format!(" in namespace {namespace}");
        }
        if let Some(holder) = &self.holder {
            text += &format!(" for {holder}");
        }

        let topic = if self.namespace.is_some() { RIGHTS } else { CLUSTER_RIGHTS };
        Change { topic: topic.into(), text }
    }
}

impl Grant {
    fn rule(&self) -> Option<&Rule> {
        match self {
            Self::Rule(rule) => Some(rule),
            Self::Roles(_) => None,
        }
    }
}

fn rights(objects: &[Value], home: Home) -> Vec<Right> {
    let mut rights = Vec::new();

    if let Some(csv) = csv_among(objects) {
        for (is_cluster_wide, rule) in changes::rules(&csv, home.is_global) {
            let namespace = if is_cluster_wide { None } else { Some(home.namespace.into()) };
            rights.push(Right { holder: None, namespace, grant: Grant::Rule(rule.clone()) });
        }
    }

    for object in objects {
        let namespace = match object.text("/kind") {
            "ClusterRoleBinding" => None,
            "RoleBinding" => Some(namespace_of(object, home)),
            _ => continue,
        };
        rights.extend(rights_of_binding(object, namespace, objects, home));
    }
    rights
}

fn namespace_of<'a>(object: &'a Value, home: Home<'a>) -> &'a str {
    match object.text("/metadata/namespace") {
        "" => home.namespace,
        namespace => namespace,
    }
}

/// A binding that cannot be read gives none, as the API server will refuse it.
fn rights_of_binding(object: &Value, namespace: Option<&str>, objects: &[Value], home: Home) -> Vec<Right> {
    let binding: Binding = json::decode(object).unwrap_or_default();
    let role_ref = &binding.role_ref;

    let is_the_role = |role: &&Value| {
        let is_in_reach = role_ref.kind == "ClusterRole" || Some(namespace_of(role, home)) == namespace;
        role.text("/kind") == role_ref.kind && role.text("/metadata/name") == role_ref.name && is_in_reach
    };
    let mut grants: Vec<Grant> = objects.iter().filter(is_the_role).flat_map(|role| grants_of(role, objects)).collect();
    if !objects.iter().any(|role| is_the_role(&role)) {
        grants.push(Grant::Roles(format!("{} {}", role_ref.kind, role_ref.name)));
    }

    let mut rights = Vec::new();
    for subject in &binding.subjects {
        let holder =
            if subject.kind == "ServiceAccount" { None } else { Some(format!("{} {}", subject.kind, subject.name)) };

        for grant in &grants {
            rights.push(Right { holder: holder.clone(), namespace: namespace.map(String::from), grant: grant.clone() });
        }
    }
    rights
}

fn grants_of(object: &Value, objects: &[Value]) -> Vec<Grant> {
    let rules_of = |role: &Value| json::decode::<Role>(role).unwrap_or_default().rules.unwrap_or_default();
    let mut grants: Vec<Grant> = rules_of(object).into_iter().map(Grant::Rule).collect();

    // An aggregated role gathers the rules of others, and those may be any of the ClusterRoles that come with it.
    let selectors = object.list("/aggregationRule/clusterRoleSelectors");
    if !selectors.is_empty() {
        let cluster_roles = objects.iter().filter(|role| role["kind"] == "ClusterRole");

        grants.extend(cluster_roles.flat_map(rules_of).map(Grant::Rule));
        grants.extend(selectors.iter().map(|selector| Grant::Roles(format!("the ClusterRoles that match {selector}"))));
    }
    grants
}

struct Webhook {
    /// Its type and its name.
    title: String,
    /// The requests that it is called for, with their operations as verbs.
    rules: Vec<Rule>,
}

impl Webhook {
    fn new(type_: &str, name: &str, rules: &[Value]) -> Self {
        let texts = |list: &Value| json::decode::<Vec<String>>(list).unwrap_or_default();
        let as_rule = |rule: &Value| Rule {
            verbs: texts(&rule["operations"]),
            api_groups: texts(&rule["apiGroups"]),
            resources: texts(&rule["resources"]),
            ..Rule::default()
        };

        Self { title: format!("{type_} {name}"), rules: rules.iter().map(as_rule).collect() }
    }

    /// A webhook that is called for more than before is a gain too.
    fn gain_over(&self, old: &[Self]) -> Option<Change> {
        let namesakes: Vec<&Self> = old.iter().filter(|old| old.title == self.title).collect();
        let old_rules: Vec<&Rule> = namesakes.iter().flat_map(|old| &old.rules).collect();

        let text = if namesakes.is_empty() {
            format!("adds {}", self.title)
        } else {
            let wider = self.rules.iter().find(|rule| !rule.is_granted_by(&old_rules))?;
            format!("widens {} to {}", self.title, describe_rule(wider))
        };
        Some(Change { topic: WEBHOOKS.into(), text })
    }
}

fn webhooks(objects: &[Value]) -> Vec<Webhook> {
    let mut webhooks = Vec::new();

    // A bundle declares all its webhooks in its CSV, also those that convert.
    if let Some(csv) = csv_among(objects) {
        for webhook in &csv.spec.webhookdefinitions {
            webhooks.push(Webhook::new(webhook.type_.as_str(), &webhook.generate_name, &webhook.rules));
        }
        return webhooks;
    }

    for object in objects {
        if is_crd(object) && object.text("/spec/conversion/strategy") == "Webhook" {
            webhooks.push(Webhook::new("ConversionWebhook", object.text("/metadata/name"), &[]));
        }

        let type_ = match object.text("/kind") {
            "ValidatingWebhookConfiguration" => "ValidatingAdmissionWebhook",
            "MutatingWebhookConfiguration" => "MutatingAdmissionWebhook",
            _ => continue,
        };
        for webhook in object.list("/webhooks") {
            webhooks.push(Webhook::new(type_, webhook.text("/name"), webhook.list("/rules")));
        }
    }
    webhooks
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn on_pods(verbs: &[&str]) -> Value {
        json!([Rule::new("", "pods", verbs)])
    }

    fn csv(field: &str, verbs: &[&str]) -> Value {
        json!({"kind": "ClusterServiceVersion", "spec": {"install": {"spec": {field: [{"rules": on_pods(verbs)}]}}}})
    }

    fn role(name: &str, verbs: &[&str]) -> Value {
        json!({"kind": "ClusterRole", "metadata": {"name": name}, "rules": on_pods(verbs)})
    }

    fn binding(kind: &str, role: &str, subject_kind: &str) -> Value {
        let subjects = json!([{"kind": subject_kind, "name": role}]);
        json!({"kind": kind, "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": subjects})
    }

    fn bound(role: &str) -> Value {
        binding("ClusterRoleBinding", role, "ServiceAccount")
    }

    fn mutating(resource: &str) -> Value {
        let rules = json!([{"operations": ["CREATE"], "apiGroups": [""], "resources": [resource]}]);
        json!({"kind": "MutatingWebhookConfiguration", "webhooks": [{"name": "inject", "rules": rules}]})
    }

    #[test]
    fn only_what_was_not_allowed_before_is_a_gain() {
        let local = binding("RoleBinding", "view", "ServiceAccount");
        let mut elsewhere = local.clone();
        elsewhere["metadata"] = json!({"namespace": "kube-system"});

        let mut gathering = role("all", &[]);
        gathering["aggregationRule"] = json!({"clusterRoleSelectors": [{"matchLabels": {"part": "true"}}]});

        let mut with_webhook = csv("permissions", &["get"]);
        with_webhook["spec"]["webhookdefinitions"] = json!([{"type": "ConversionWebhook", "generateName": "convert"}]);

        let cases = [
            (vec![csv("permissions", &["get", "list"])], vec![csv("permissions", &["get"])], ""),
            (vec![csv("permissions", &["get"])], vec![csv("permissions", &["list"])], "list on pods (core)"),
            (vec![csv("clusterPermissions", &["*"])], vec![csv("permissions", &["get"])], ""),
            (vec![csv("permissions", &["get"])], vec![csv("clusterPermissions", &["get"])], "get on pods (core)"),
            (vec![role("a", &["get"]), bound("a")], vec![role("b", &["get"]), bound("b")], ""),
            (vec![role("a", &["get"]), bound("a")], vec![role("a", &["list"]), bound("a")], "list on pods (core)"),
            (vec![], vec![role("unbound", &["get"])], ""),
            (vec![bound("view")], vec![bound("view"), local.clone()], ""),
            (vec![bound("view")], vec![bound("admin")], "the rights of ClusterRole admin"),
            (vec![local], vec![elsewhere], "the rights of ClusterRole view in namespace kube-system"),
            (
                vec![bound("view")],
                vec![binding("ClusterRoleBinding", "view", "Group")],
                "the rights of ClusterRole view for Group view",
            ),
            (
                vec![gathering.clone(), bound("all")],
                vec![gathering, bound("all"), role("part", &["get"])],
                "get on pods (core)",
            ),
            (vec![csv("permissions", &["get"])], vec![with_webhook], "adds ConversionWebhook convert"),
            (vec![], vec![mutating("pods")], "adds MutatingAdmissionWebhook inject"),
            (vec![mutating("*")], vec![mutating("pods")], ""),
            (
                vec![mutating("pods")],
                vec![mutating("secrets")],
                "widens MutatingAdmissionWebhook inject to CREATE on secrets (core)",
            ),
        ];

        for (row, (old, new, expected)) in cases.into_iter().enumerate() {
            let gains = gained(&old, &new, Home { namespace: "team", is_global: false });
            let texts: Vec<_> = gains.into_iter().map(|gain| gain.text).collect();

            assert_eq!(texts.join("; "), expected, "row {row}");
        }
    }
}
