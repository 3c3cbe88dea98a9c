//! A project's manifests, with the namespace and the ServiceAccounts that are its own.
//!
//! A bundle is installed into any one namespace, so nothing in it may name the project's.

use std::collections::BTreeSet;

use olm_api::{Json, csv::StrategyDeployment};
use olm_render::serving;
use serde_json::Value;

use super::{name, of_kind};

/// Every namespace has an account of this name.
const DEFAULT_ACCOUNT: &str = "default";

pub(super) struct Project<'a> {
    pub objects: &'a [Value],
    /// Those of its Deployments, and those that the author names. The CSV stands for them.
    pub operator_accounts: BTreeSet<String>,
    /// Those that its Deployments state.
    namespaces: BTreeSet<&'a str>,
}

impl<'a> Project<'a> {
    pub(super) fn new(objects: &'a [Value], deployments: &[StrategyDeployment], extra_accounts: &[String]) -> Self {
        let mut operator_accounts: BTreeSet<String> = extra_accounts.iter().cloned().collect();
        operator_accounts.extend(deployments.iter().map(|deployment| serving::account(deployment).to_owned()));

        let mut namespaces: BTreeSet<&str> = of_kind(objects, "Deployment").map(namespace).collect();
        namespaces.remove("");

        Self { objects, operator_accounts, namespaces }
    }

    pub(super) fn find(&self, kind: &str, wanted: &str) -> Option<&'a Value> {
        let is_wanted = |object: &&Value| object["kind"] == kind && name(object) == wanted;
        self.objects.iter().filter(is_wanted).min_by_key(|object| self.is_elsewhere(object))
    }

    pub(super) fn has_namespace(&self, namespace: &str) -> bool {
        self.namespaces.contains(namespace)
    }

    /// Whether an object is meant for another namespace than the operator's.
    pub(super) fn is_elsewhere(&self, object: &Value) -> bool {
        let stated = namespace(object);
        if stated.is_empty() || is_cluster_scoped(object.text("/kind")) {
            return false;
        }

        // Where the Deployments state none, any namespace but Kubernetes' own may be a placeholder for the operator's.
        if self.namespaces.is_empty() { stated.starts_with("kube-") } else { !self.has_namespace(stated) }
    }

    /// The account that a binding's subject names, if it is in the operator's namespace.
    pub(super) fn own_account<'s>(&self, subject: &'s Value) -> Option<&'s str> {
        if subject["kind"] != "ServiceAccount" {
            return None;
        }
        let account = subject.text("/name");
        let stated = subject.text("/namespace");

        // A subject must state a namespace, so plain manifests often have a placeholder there.
        let is_declared = self.find("ServiceAccount", account).is_some_and(|found| !self.is_elsewhere(found));
        let is_known = is_declared || self.operator_accounts.contains(account);
        let is_unmistakable = account != DEFAULT_ACCOUNT || self.namespaces.is_empty();

        let is_own = stated.is_empty() || self.has_namespace(stated) || (is_known && is_unmistakable);
        is_own.then_some(account)
    }
}

pub(super) fn namespace(object: &Value) -> &str {
    object.text("/metadata/namespace")
}

/// Of the kinds that a bundle may hold.
fn is_cluster_scoped(kind: &str) -> bool {
    kind.starts_with("Cluster")
        || kind.starts_with("Console")
        || matches!(kind, "CustomResourceDefinition" | "PriorityClass")
}
