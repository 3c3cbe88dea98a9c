//! The rights that a bundle asks for, in words.

use std::collections::BTreeSet;

use olm_api::{Csv, Json, json, rbac::Rule};
use olm_catalog::Content;
use serde_json::Value;

use super::{CLUSTER_RIGHTS, RIGHTS, Risk};

/// A rule of a CSV, or a binding that its bundle ships.
#[derive(Debug, PartialEq)]
pub struct Grant {
    pub is_cluster_wide: bool,
    pub text: String,
    pub risks: BTreeSet<Risk>,
}

impl Grant {
    pub fn topic(&self) -> &'static str {
        if self.is_cluster_wide { CLUSTER_RIGHTS } else { RIGHTS }
    }
}

/// A rule as a phrase, such as `get, list on pods (core) named web`.
pub fn describe_rule(rule: &Rule) -> String {
    let verbs = list_or_all(&rule.verbs, "everything");
    let targets = [rule.resources.as_slice(), &rule.non_resource_urls].concat();
    let mut text = format!("{verbs} on {}", list_or_all(&targets, "all resources"));

    if !rule.api_groups.is_empty() {
        let name = |group: &String| if group.is_empty() { "core".into() } else { group.clone() };
        let groups: Vec<String> = rule.api_groups.iter().map(name).collect();
        text.push_str(&format!(" ({})", list_or_all(&groups, "all groups")));
    }
    if !rule.resource_names.is_empty() {
        text.push_str(&format!(" named {}", rule.resource_names.join(", ")));
    }
    text
}

/// The items with commas between them, or `all` if one of them is the wildcard.
fn list_or_all(items: &[String], all: &str) -> String {
    if items.iter().any(|item| item == "*") { all.into() } else { items.join(", ") }
}

/// A CSV's rules, each with whether it holds across the cluster. An operator for all namespaces gets them all there.
pub fn rules(csv: &Csv, is_global: bool) -> Vec<(bool, &Rule)> {
    let strategy = &csv.spec.install.spec;
    let mut rules = Vec::new();

    for permission in &strategy.cluster_permissions {
        rules.extend(permission.rules.iter().map(|rule| (true, rule)));
    }
    for permission in &strategy.permissions {
        rules.extend(permission.rules.iter().map(|rule| (is_global, rule)));
    }
    rules
}

/// The rights that a bundle gains over the CSV that it replaces, followed by the bindings that it ships.
pub fn grants(new: &Content, old: Option<&Csv>, is_global: bool) -> Vec<Grant> {
    let mut grants = gained(&new.csv, old, is_global);

    let is_binding = |object: &&Value| matches!(object.text("/kind"), "ClusterRoleBinding" | "RoleBinding");
    grants.extend(new.objects.iter().filter(is_binding).map(|binding| of_binding(binding, new)));
    grants
}

fn own_groups(csv: &Csv) -> BTreeSet<String> {
    csv.spec.provided().into_iter().map(|api| api.group).collect()
}

/// The rules of a new CSV that those of the old one do not cover.
fn gained(new: &Csv, old: Option<&Csv>, is_global: bool) -> Vec<Grant> {
    // A cluster-wide rule also covers a namespaced one, but not the other way round.
    let mut held_everywhere = Vec::new();
    let mut held_in_namespace = Vec::new();
    for (is_cluster_wide, rule) in old.map(|old| rules(old, is_global)).unwrap_or_default() {
        held_in_namespace.push(rule);
        if is_cluster_wide {
            held_everywhere.push(rule);
        }
    }

    let own_groups = own_groups(new);
    let mut grants = Vec::new();
    for (is_cluster_wide, rule) in rules(new, is_global) {
        let held = if is_cluster_wide { &held_everywhere } else { &held_in_namespace };

        if !rule.is_granted_by(held) {
            grants.push(Grant { is_cluster_wide, text: describe_rule(rule), risks: Risk::of_rule(rule, &own_groups) });
        }
    }
    grants
}

/// A binding that a bundle ships, with the rules of its role if the bundle ships that too.
fn of_binding(binding: &Value, bundle: &Content) -> Grant {
    let role_ref = &binding["roleRef"];
    let role_name = role_ref.text("/name");
    let subjects: Vec<&str> = binding.list("/subjects").iter().map(|subject| subject.text("/name")).collect();

    let mut grant = Grant {
        is_cluster_wide: binding["kind"] == "ClusterRoleBinding",
        text: format!("binds {} {role_name} to {}", role_ref.text("/kind"), subjects.join(", ")),
        risks: if role_ref["kind"] == "ClusterRole" { Risk::of_stock_role(role_name) } else { BTreeSet::new() },
    };

    let is_the_role = |object: &&Value| object["kind"] == role_ref["kind"] && object["metadata"]["name"] == role_name;
    if let Some(role) = bundle.objects.iter().find(is_the_role) {
        let own_groups = own_groups(&bundle.csv);

        for rule in json::decode::<Vec<Rule>>(&role["rules"]).unwrap_or_default() {
            grant.text.push_str(&format!("; {}", describe_rule(&rule)));
            grant.risks.extend(Risk::of_rule(&rule, &own_groups));
        }
    }
    grant
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_reads_as_a_phrase() {
        let cases = [
            (Rule::new("", "pods", &["get", "list"]).named("web"), "get, list on pods (core) named web"),
            (Rule::new("*", "*", &["*"]), "everything on all resources (all groups)"),
        ];

        for (rule, expected) in cases {
            assert_eq!(describe_rule(&rule), expected);
        }
    }

    #[test]
    fn a_right_is_new_when_it_widens_to_the_cluster_and_not_when_it_narrows() {
        let permissions = json!([{"rules": [Rule::new("", "pods", &["get"])]}]);
        let namespaced = crate::sample(json!({"install": {"spec": {"permissions": permissions}}}));
        let cluster_wide = crate::sample(json!({"install": {"spec": {"clusterPermissions": permissions}}}));

        assert_eq!(
            gained(&cluster_wide, Some(&namespaced), false),
            [Grant { is_cluster_wide: true, text: "get on pods (core)".into(), risks: BTreeSet::new() }]
        );
        assert_eq!(gained(&namespaced, Some(&cluster_wide), false), []);
    }
}
