//! The rights that a bundle asks for, in words.

use olm_api::{Csv, Json, installplan::Change, json, rbac::Rule};
use olm_catalog::Content;
use serde_json::Value;

use super::{CLUSTER_RIGHTS, RIGHTS, change};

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

/// The rules of a new CSV that those of the old one do not cover.
pub(super) fn gained(new: &Csv, old: Option<&Csv>, is_global: bool) -> Vec<Change> {
    // A cluster-wide rule also covers a namespaced one, but not the other way round.
    let mut held_everywhere = Vec::new();
    let mut held_in_namespace = Vec::new();
    for (is_cluster_wide, rule) in old.map(|old| rules(old, is_global)).unwrap_or_default() {
        held_in_namespace.push(rule);
        if is_cluster_wide {
            held_everywhere.push(rule);
        }
    }

    let mut changes = Vec::new();
    for (is_cluster_wide, rule) in rules(new, is_global) {
        if is_cluster_wide && !rule.is_granted_by(&held_everywhere) {
            changes.push(change(CLUSTER_RIGHTS, describe_rule(rule)));
        }
        if !is_cluster_wide && !rule.is_granted_by(&held_in_namespace) {
            changes.push(change(RIGHTS, describe_rule(rule)));
        }
    }
    changes
}

/// A binding that a bundle ships, with the rules of its role if the bundle ships that too.
pub(super) fn describe_binding(binding: &Value, bundle: &Content) -> String {
    let role_ref = &binding["roleRef"];
    let subjects: Vec<&str> = binding.list("/subjects").iter().map(|subject| subject.text("/name")).collect();
    let mut text = format!("binds {} {} to {}", role_ref.text("/kind"), role_ref.text("/name"), subjects.join(", "));

    let is_the_role =
        |object: &&Value| object["kind"] == role_ref["kind"] && object["metadata"]["name"] == role_ref["name"];
    if let Some(role) = bundle.objects.iter().find(is_the_role) {
        for rule in json::decode::<Vec<Rule>>(&role["rules"]).unwrap_or_default() {
            text.push_str(&format!("; {}", describe_rule(&rule)));
        }
    }
    text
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
            [change(CLUSTER_RIGHTS, "get on pods (core)".into())]
        );
        assert_eq!(gained(&namespaced, Some(&cluster_wide), false), []);
    }
}
