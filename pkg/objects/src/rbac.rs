//! RBAC rules, and whether some grant what another asks.

use crate::{Meta, Resource};

model! {
    /// The field order is Go's, because names are hashed from this JSON.
    struct Rule {
        verbs: Vec<String>,
        api_groups: Vec<String>,
        resources: Vec<String>,
        resource_names: Vec<String>,
        #[serde(rename = "nonResourceURLs")]
        non_resource_urls: Vec<String>,
    }

    /// A Role or a ClusterRole.
    struct Role {
        metadata: Meta,
        rules: Option<Vec<Rule>>,
        aggregation_rule: serde_json::Value,
    }

    /// A RoleBinding or a ClusterRoleBinding.
    struct Binding {
        metadata: Meta,
        role_ref: RoleRef,
        subjects: Vec<Subject>,
    }

    struct RoleRef {
        api_group: String,
        kind: String,
        name: String,
    }

    struct Subject {
        kind: String,
        api_group: String,
        name: String,
        namespace: String,
    }
}

impl Resource for Role {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl Resource for Binding {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl Role {
    pub fn rules(&self) -> &[Rule] {
        self.rules.as_deref().unwrap_or_default()
    }
}

impl Binding {
    /// The users and groups that it binds, as [`identities`] writes them.
    pub fn identities(&self) -> Vec<String> {
        let identity = |subject: &Subject| match (subject.kind.as_str(), subject.namespace.as_str()) {
            ("ServiceAccount", "") => account_user(&self.metadata.namespace, &subject.name),
            ("ServiceAccount", namespace) => account_user(namespace, &subject.name),
            ("Group", _) => format!("group:{}", subject.name),
            _ => subject.name.clone(),
        };
        self.subjects.iter().map(identity).collect()
    }
}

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

    pub fn named(self, name: &str) -> Self {
        Self { resource_names: vec![name.into()], ..self }
    }

    /// Why the API server would refuse this rule.
    pub fn fault(&self) -> Option<&'static str> {
        if self.verbs.is_empty() {
            Some("a rule has no verbs")
        } else if self.non_resource_urls.is_empty() && (self.api_groups.is_empty() || self.resources.is_empty()) {
            Some("a rule needs apiGroups and resources, or nonResourceURLs")
        } else {
            None
        }
    }

    /// Whether `held`, taken together, allow everything that this rule does.
    pub fn is_granted_by(&self, held: &[&Rule]) -> bool {
        let has = |list: &[String], item: &str| list.iter().any(|entry| entry == "*" || entry == item);
        let names: Vec<_> = self.resource_names.iter().map(Some).collect();
        let names = if names.is_empty() { vec![None] } else { names };
        held.contains(&self)
            || self.verbs.iter().all(|verb| {
                let held: Vec<_> = held.iter().filter(|rule| has(&rule.verbs, verb)).collect();
                let url = |url: &String| {
                    let mut patterns = held.iter().flat_map(|rule| &rule.non_resource_urls);
                    patterns.any(|p| p == url || p.strip_suffix('*').is_some_and(|prefix| url.starts_with(prefix)))
                };
                let resource = |group: &str, resource: &str, name: Option<&String>| {
                    let any_parent = resource.split_once('/').map(|(_, sub)| format!("*/{sub}"));
                    held.iter().any(|rule| {
                        has(&rule.api_groups, group)
                            && (has(&rule.resources, resource) || any_parent.iter().any(|p| rule.resources.contains(p)))
                            && (rule.resource_names.is_empty() || name.is_some_and(|n| rule.resource_names.contains(n)))
                    })
                };
                self.non_resource_urls.iter().all(url)
                    && self.api_groups.iter().all(|group| {
                        self.resources.iter().all(|wanted| names.iter().all(|name| resource(group, wanted, *name)))
                    })
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_combine_and_names_narrow() {
        let (get, list) = (Rule::new("", "pods", &["get"]), Rule::new("*", "*", &["list"]));
        let both = Rule::new("", "pods", &["get", "list"]);
        assert!(both.is_granted_by(&[&get, &list]));
        assert!(!both.is_granted_by(&[&get]));
        assert!(get.clone().named("a").is_granted_by(&[&get]));
        assert!(!get.is_granted_by(&[&get.clone().named("a")]));
        assert!(!Rule::new("", "*", &["get"]).is_granted_by(&[&get]));
    }
}
