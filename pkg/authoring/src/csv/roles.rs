//! The rules that a binding gives, as far as they can be known without a cluster.

use std::collections::BTreeSet;

use olm_api::{Json, StringMap, json, selector::Selector};
use serde_json::{Value, json};

use super::{Losses, Project, name, of_kind};

const SELECTORS: &str = "/aggregationRule/clusterRoleSelectors";
/// Labels that start like this add a ClusterRole to `view`, `edit` or `admin`.
const AGGREGATES_TO_BUILT_IN: &str = "rbac.authorization.k8s.io/aggregate-to-";

/// A role's rules. Those of an aggregated ClusterRole are the rules of the project's roles that it selects.
pub(super) fn rules(project: &Project, role: &Value, losses: &mut Losses) -> Vec<Value> {
    if role.list(SELECTORS).is_empty() {
        return role.list("/rules").to_vec();
    }

    let mut rules = Vec::new();
    let mut seen = BTreeSet::from([name(role)]);
    let mut aggregates = vec![role];
    while let Some(aggregate) = aggregates.pop() {
        for part in of_kind(project.objects, "ClusterRole") {
            if !selects(aggregate, part) || !seen.insert(name(part)) {
                continue;
            }

            if part.list(SELECTORS).is_empty() {
                rules.extend_from_slice(part.list("/rules"));
            } else {
                aggregates.push(part);
            }
        }
    }

    let role = name(role);
    if rules.is_empty() {
        let cause = format!("ClusterRole {role} aggregates no role of these manifests, and a CSV lists fixed rules");
        losses.refuse(cause, "add the roles that it selects, or write its rules out");
    } else {
        losses.warn(format!(
            "ClusterRole {role} is aggregated; the CSV has the rules of the roles in these manifests, \
             and will not gain those of roles that a cluster adds"
        ));
    }
    rules
}

/// Whether a ClusterRole's rules also reach others, by aggregation.
pub(super) fn is_aggregated_into_another(project: &Project, role: &Value) -> bool {
    labels(role).keys().any(|key| key.starts_with(AGGREGATES_TO_BUILT_IN))
        || of_kind(project.objects, "ClusterRole").any(|aggregate| selects(aggregate, role))
}

fn selects(aggregate: &Value, part: &Value) -> bool {
    let labels = labels(part);
    let mut selectors = aggregate.list(SELECTORS).iter().filter_map(|selector| json::decode::<Selector>(selector).ok());
    selectors.any(|selector| selector.matches(&labels))
}

fn labels(role: &Value) -> StringMap {
    json::decode(&role["metadata"]["labels"]).unwrap_or_default()
}

/// The rules of a ClusterRole that clusters come with, if they are the same on all of them.
pub(super) fn built_in_rules(cluster_role: &str) -> Option<Vec<Value>> {
    if let Some(constraints) = cluster_role.strip_prefix("system:openshift:scc:") {
        let mut may_use = rule("security.openshift.io", "securitycontextconstraints", &["use"]);
        may_use["resourceNames"] = json!([constraints]);
        return Some(vec![may_use]);
    }

    match cluster_role {
        "system:auth-delegator" => Some(vec![
            rule("authentication.k8s.io", "tokenreviews", &["create"]),
            rule("authorization.k8s.io", "subjectaccessreviews", &["create"]),
        ]),
        "cluster-admin" => Some(vec![rule("*", "*", &["*"]), json!({"nonResourceURLs": ["*"], "verbs": ["*"]})]),
        _ => None,
    }
}

/// The one right in `kube-system` that servers commonly need: to read how the API server proves who it is.
pub(super) fn authentication_reader_rules(binding: &Value) -> Option<Vec<Value>> {
    if binding["roleRef"]["name"] != "extension-apiserver-authentication-reader" {
        return None;
    }

    let mut may_read = rule("", "configmaps", &["get", "list", "watch"]);
    may_read["resourceNames"] = json!(["extension-apiserver-authentication"]);
    Some(vec![may_read])
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}
