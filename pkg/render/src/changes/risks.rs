//! The rights with which an operator could take over more than its own resources.

use std::collections::BTreeSet;

use olm_api::rbac::Rule;
use serde::Serialize;

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Risk {
    Wildcard,
    Secrets,
    Exec,
    Rbac,
}

impl Risk {
    /// One word, to mark a rule with.
    pub fn name(self) -> &'static str {
        match self {
            Self::Wildcard => "wildcard",
            Self::Secrets => "Secrets",
            Self::Exec => "exec",
            Self::Rbac => "RBAC",
        }
    }

    /// Completes "it may …".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Wildcard => "use resources by wildcard",
            Self::Secrets => "read Secrets",
            Self::Exec => "run commands in pods",
            Self::Rbac => "grant or assume RBAC rights",
        }
    }

    /// A wildcard within the API groups that the operator itself provides is no risk.
    pub(super) fn of_rule(rule: &Rule, own_groups: &BTreeSet<String>) -> BTreeSet<Self> {
        let grants = |group: &str, resources: &[&str], verbs: &[&str]| {
            let is_granted = |resource: &str, verb: &str| Rule::new(group, resource, &[verb]).is_granted_by(&[rule]);
            resources.iter().any(|resource| verbs.iter().any(|verb| is_granted(resource, verb)))
        };
        let mut risks = BTreeSet::new();

        let has_every_group = rule.api_groups.iter().any(|group| group == "*");
        let has_every_resource = rule.resources.iter().any(|resource| resource == "*");
        let is_within_own_groups = rule.api_groups.iter().all(|group| own_groups.contains(group));
        if has_every_group || (has_every_resource && !is_within_own_groups) {
            risks.insert(Self::Wildcard);
        }

        if grants("", &["secrets"], &["get", "list", "watch"]) {
            risks.insert(Self::Secrets);
        }
        if grants("", &["pods/exec", "pods/attach", "nodes/proxy"], &["create", "get"]) {
            risks.insert(Self::Exec);
        }

        let rbac = ["roles", "rolebindings", "clusterroles", "clusterrolebindings"];
        if grants(RBAC_GROUP, &rbac, &["create", "update", "patch", "bind", "escalate"])
            || grants("", &["users", "groups", "serviceaccounts"], &["impersonate"])
        {
            risks.insert(Self::Rbac);
        }
        risks
    }

    /// The risks of the ClusterRoles that every cluster has. A bundle can bind them without shipping them.
    pub(super) fn of_stock_role(name: &str) -> BTreeSet<Self> {
        match name {
            "cluster-admin" => [Self::Wildcard, Self::Secrets, Self::Exec, Self::Rbac].into(),
            "admin" => [Self::Secrets, Self::Exec, Self::Rbac].into(),
            "edit" => [Self::Secrets, Self::Exec].into(),
            _ => BTreeSet::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use Risk::{Exec, Rbac, Secrets, Wildcard};

    use super::*;

    #[test]
    fn a_rule_is_marked_by_all_that_it_allows() {
        let own_groups = BTreeSet::from(["example.com".to_owned()]);
        let cases = [
            (Rule::new("", "pods", &["*"]), vec![]),
            (Rule::new("", "secrets", &["list"]), vec![Secrets]),
            (Rule::new("", "secrets", &["get"]).named("own-certificate"), vec![]),
            (Rule::new("", "pods/exec", &["create"]), vec![Exec]),
            (Rule::new(RBAC_GROUP, "roles", &["get"]), vec![]),
            (Rule::new(RBAC_GROUP, "rolebindings", &["create"]), vec![Rbac]),
            (Rule::new("", "serviceaccounts", &["impersonate"]), vec![Rbac]),
            (Rule::new("example.com", "*", &["*"]), vec![]),
            (Rule::new("apps", "*", &["get"]), vec![Wildcard]),
            (Rule::new("*", "*", &["*"]), vec![Wildcard, Secrets, Exec, Rbac]),
        ];

        for (rule, expected) in cases {
            assert_eq!(Vec::from_iter(Risk::of_rule(&rule, &own_groups)), expected, "{rule:?}");
        }
    }
}
