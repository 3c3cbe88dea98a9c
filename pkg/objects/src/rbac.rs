//! Views of roles and bindings, and whether the rules that somebody holds grant what another rule asks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Meta, field::is_default, impl_resource};

// The order of the fields is Go's, because the names of roles are hashed from this JSON.
/// Verbs that are allowed on some resources or URLs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    #[serde(skip_serializing_if = "is_default")]
    pub verbs: Vec<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub api_groups: Vec<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub resources: Vec<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub resource_names: Vec<String>,

    #[serde(rename = "nonResourceURLs", skip_serializing_if = "is_default")]
    pub non_resource_urls: Vec<String>,
}

/// A Role or a ClusterRole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Role {
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: Meta,

    /// The API server writes `null` for a role without rules.
    #[serde(skip_serializing_if = "is_default")]
    pub rules: Option<Vec<Rule>>,

    #[serde(skip_serializing_if = "is_default")]
    pub aggregation_rule: Value,
}

impl_resource!(Role);

/// A RoleBinding or a ClusterRoleBinding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Binding {
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: Meta,

    #[serde(skip_serializing_if = "is_default")]
    pub role_ref: RoleRef,

    #[serde(skip_serializing_if = "is_default")]
    pub subjects: Vec<Subject>,
}

impl_resource!(Binding);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RoleRef {
    #[serde(skip_serializing_if = "is_default")]
    pub api_group: String,

    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,

    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subject {
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,

    #[serde(skip_serializing_if = "is_default")]
    pub api_group: String,

    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
}

impl Role {
    pub fn rules(&self) -> &[Rule] {
        self.rules.as_deref().unwrap_or_default()
    }
}

impl Binding {
    /// The users and groups that it binds, as [`identities`] writes them.
    pub fn identities(&self) -> Vec<String> {
        self.subjects.iter().map(|subject| self.identity(subject)).collect()
    }

    fn identity(&self, subject: &Subject) -> String {
        match subject.kind.as_str() {
            "ServiceAccount" if subject.namespace.is_empty() => account_user(&self.metadata.namespace, &subject.name),
            "ServiceAccount" => account_user(&subject.namespace, &subject.name),
            "Group" => format!("group:{}", subject.name),
            _ => subject.name.clone(),
        }
    }
}

/// The user that a ServiceAccount authenticates as.
pub fn account_user(namespace: &str, name: &str) -> String {
    format!("system:serviceaccount:{namespace}:{name}")
}

/// The user and groups that a ServiceAccount authenticates as.
pub fn identities(namespace: &str, name: &str) -> [String; 4] {
    [
        account_user(namespace, name),
        format!("group:system:serviceaccounts:{namespace}"),
        "group:system:serviceaccounts".into(),
        "group:system:authenticated".into(),
    ]
}

impl Rule {
    pub fn new(group: &str, resource: &str, verbs: &[&str]) -> Self {
        let verbs = verbs.iter().map(|verb| (*verb).into()).collect();
        Self { verbs, api_groups: vec![group.into()], resources: vec![resource.into()], ..Self::default() }
    }

    /// The same rule, for only the object of this name.
    pub fn named(self, name: &str) -> Self {
        Self { resource_names: vec![name.into()], ..self }
    }

    /// Why the API server would refuse this rule.
    pub fn validation_error(&self) -> Option<&'static str> {
        if self.verbs.is_empty() {
            return Some("a rule has no verbs");
        }
        if self.non_resource_urls.is_empty() && (self.api_groups.is_empty() || self.resources.is_empty()) {
            return Some("a rule needs apiGroups and resources, or nonResourceURLs");
        }
        None
    }

    /// Whether the `held` rules, taken together, allow everything that this rule does.
    pub fn is_granted_by(&self, held: &[&Rule]) -> bool {
        if held.contains(&self) {
            return true;
        }

        self.verbs.iter().all(|verb| {
            let with_verb: Vec<&Rule> = held.iter().copied().filter(|rule| includes(&rule.verbs, verb)).collect();
            self.urls_are_covered_by(&with_verb) && self.resources_are_covered_by(&with_verb)
        })
    }

    fn urls_are_covered_by(&self, held: &[&Rule]) -> bool {
        self.non_resource_urls.iter().all(|url| held.iter().any(|rule| rule.covers_url(url)))
    }

    fn resources_are_covered_by(&self, held: &[&Rule]) -> bool {
        for group in &self.api_groups {
            for resource in &self.resources {
                let covering = || held.iter().filter(|rule| rule.covers_resource(group, resource));
                if covering().any(|rule| rule.resource_names.is_empty()) {
                    continue;
                }

                // What is left are rules for objects of certain names, and those cannot grant a rule for all objects.
                let is_named = |name| covering().any(|rule| rule.resource_names.contains(name));
                if self.resource_names.is_empty() || !self.resource_names.iter().all(is_named) {
                    return false;
                }
            }
        }
        true
    }

    fn covers_url(&self, url: &str) -> bool {
        self.non_resource_urls.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => url.starts_with(prefix),
            None => pattern == url,
        })
    }

    fn covers_resource(&self, group: &str, resource: &str) -> bool {
        if !includes(&self.api_groups, group) {
            return false;
        }
        if includes(&self.resources, resource) {
            return true;
        }

        // `*/scale` covers that subresource of every resource.
        let Some((_, subresource)) = resource.split_once('/') else { return false };
        self.resources.iter().any(|pattern| pattern.strip_prefix("*/") == Some(subresource))
    }
}

/// Whether a list of a rule has an item, or the wildcard.
fn includes(list: &[String], item: &str) -> bool {
    list.iter().any(|entry| entry == "*" || entry == item)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get(resource: &str) -> Rule {
        Rule::new("", resource, &["get"])
    }

    fn get_url(url: &str) -> Rule {
        Rule { verbs: vec!["get".into()], non_resource_urls: vec![url.into()], ..Rule::default() }
    }

    #[test]
    fn rules_combine_and_names_narrow() {
        let get_and_list = Rule::new("", "pods", &["get", "list"]);
        let list_all = Rule::new("*", "*", &["list"]);
        let two_pods = Rule { resource_names: vec!["web".into(), "db".into()], ..get("pods") };
        let cases = [
            ("two rules give a verb each", get_and_list.clone(), vec![get("pods"), list_all], true),
            ("a verb is missing", get_and_list, vec![get("pods")], false),
            ("all pods include one", get("pods").named("web"), vec![get("pods")], true),
            ("one pod is not all", get("pods"), vec![get("pods").named("web")], false),
            ("each name has a rule", two_pods.clone(), vec![get("pods").named("web"), get("pods").named("db")], true),
            ("a name is missing", two_pods, vec![get("pods").named("web")], false),
            ("one resource is not all", get("*"), vec![get("pods")], false),
            ("a subresource of anything", get("pods/log"), vec![get("*/log")], true),
            ("a resource is not its subresource", get("pods/log"), vec![get("pods")], false),
            ("a URL under a prefix", get_url("/healthz/ping"), vec![get_url("/healthz/*")], true),
            ("a URL under another", get_url("/healthz/ping"), vec![get_url("/healthz")], false),
        ];

        for (case, wanted, held, is_granted) in cases {
            let held: Vec<&Rule> = held.iter().collect();
            assert_eq!(wanted.is_granted_by(&held), is_granted, "{case}");
        }
    }
}
