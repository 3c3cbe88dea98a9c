//! The rights that a ServiceAccount needs in order to write some objects.
//!
//! Kubernetes lets an account create a role only if it has the role's rights itself, or has `escalate`. A POST names no
//! object, so `escalate` cannot be limited to one role, and it would let the account become anyone. The account is
//! therefore given the operator's own rights.

use std::collections::{BTreeMap, BTreeSet};

use olm_api::{
    Json, Key, Kind, json, kind,
    rbac::{RoleRef, Rule},
};

use super::{Actor, Method, Via, writes::Write};
use crate::crd;

/// The scope of the rights that hold in all namespaces, and outside them.
pub(super) const CLUSTER: &str = "";

/// How much of an operator's life the rights are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    /// To install one version and keep it: to repair it, change its settings and renew its certificates.
    OneVersion,
    /// Also to move between versions, in either direction.
    Upgrade,
}

/// A resource, or one object of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Target {
    group: String,
    resource: String,
    name: Option<String>,
}

#[derive(Debug, Default)]
struct Scope {
    /// What the installer asks of the API server.
    requests: BTreeMap<Target, BTreeSet<&'static str>>,
    /// The rules of the roles that it writes.
    granted: Vec<Rule>,
}

#[derive(Debug, Default)]
pub struct Needs {
    /// By namespace.
    scopes: BTreeMap<String, Scope>,
    /// The ClusterRoles that gather the rules of others. Only `escalate` allows writing one.
    pub aggregated_roles: BTreeSet<String>,
}

impl Needs {
    /// Adds what it takes to write the objects of one version.
    pub fn add(&mut self, via: Via, span: Span, writes: &[Write]) {
        for write in writes {
            if via.writer(&write.kind) == Actor::Account {
                self.add_requests(via, span, write);
            } else if crd::has_conversion_webhook(&write.object) {
                // A conversion webhook sees the resources of all namespaces, so the account must be able to as well.
                let group = write.object.text("/spec/group");
                self.allow(CLUSTER, group, write.object.text("/spec/names/plural"), "", &["list"]);
            }

            if is_role(&write.kind) {
                self.add_role(write);
            } else if write.kind == kind::ROLE_BINDING || write.kind == kind::CLUSTER_ROLE_BINDING {
                self.add_binding(write, writes);
            }
        }

        // No Role can be put into a namespace that the install has yet to create.
        for namespace in writes.iter().filter(|write| write.kind == kind::NAMESPACE) {
            self.widen(&namespace.key.name);
        }
    }

    /// Allows some verbs. An empty namespace means the whole cluster, and an empty name any object.
    pub fn allow(&mut self, namespace: &str, group: &str, resource: &str, name: &str, verbs: &[&'static str]) {
        let target = Target { group: group.into(), resource: resource.into(), name: olm_api::field::optional(name) };

        self.scope(namespace).requests.entry(target).or_default().extend(verbs);
    }

    pub fn allow_on(&mut self, kind: &Kind, key: &Key, verbs: &[&'static str]) {
        self.allow(&key.namespace, kind.group(), &kind.plural, &key.name, verbs);
    }

    fn scope(&mut self, namespace: &str) -> &mut Scope {
        self.scopes.entry(namespace.into()).or_default()
    }

    fn add_requests(&mut self, via: Via, span: Span, write: &Write) {
        let Write { kind, key, .. } = write;
        let method = Method::of(kind, write.origin);

        // The API server authorizes a POST before it reads the body, so it does not know the name.
        let is_posted = method == Method::Replace || write.is_hook;
        self.allow_on(kind, &Key::new(&key.namespace, if is_posted { "" } else { &key.name }), &["create"]);

        if write.is_hook {
            return self.allow_on(kind, key, &["patch", "delete"]);
        }
        if via.reader(kind) == Actor::Account {
            self.allow_on(kind, key, &["get"]);
        }

        // A plan only ever creates these. A rollback labels the CSV that it takes back.
        if via == Via::Plan && (*kind == kind::CSV || *kind == kind::SUBSCRIPTION) {
            if span == Span::Upgrade && *kind == kind::CSV {
                self.allow_on(kind, key, &["patch"]);
            }
            return;
        }
        self.allow_on(kind, key, &[if method == Method::Apply { "patch" } else { "update" }]);

        // An object whose immutable part differs in another version is made anew. Webhook configurations have no such part.
        let may_be_remade = span == Span::Upgrade && method == Method::Replace && *kind != kind::CRD;
        if may_be_remade && !key.name.is_empty() {
            self.allow_on(kind, key, &["delete"]);
        }
    }

    fn add_role(&mut self, role: &Write) {
        if is_aggregated(role) {
            self.allow_on(&kind::CLUSTER_ROLE, &Key::default(), &["escalate"]);
            self.aggregated_roles.insert(role.key.name.clone());
        }

        let rules = role.object.list("/rules").iter().filter_map(|rule| json::decode::<Rule>(rule).ok());
        self.scope(&role.key.namespace).granted.extend(rules.filter(|rule| rule.validation_error().is_none()));
    }

    /// Whoever has a role's rights may bind it. Any other role takes `bind`.
    fn add_binding(&mut self, binding: &Write, writes: &[Write]) {
        let RoleRef { kind: role_kind, name, .. } = json::decode(&binding.object["roleRef"]).unwrap_or_default();
        let namespace = &binding.key.namespace;

        let role_kind = if role_kind == kind::ROLE.kind { kind::ROLE } else { kind::CLUSTER_ROLE };
        let role_key = Key::new(if role_kind.namespaced { namespace } else { CLUSTER }, &name);
        let is_held = writes.iter().any(|role| role.kind == role_kind && role.key == role_key && !is_aggregated(role));

        // Hooks are made in the order of their weights and names, so the role may not be there yet.
        if (!is_held || binding.is_hook) && !name.is_empty() {
            self.allow_on(&role_kind, &Key::new(namespace, &name), &["bind"]);
        }
    }

    fn widen(&mut self, namespace: &str) {
        let Some(narrow) = self.scopes.remove(namespace) else { return };
        let cluster = self.scope(CLUSTER);

        cluster.granted.extend(narrow.granted);
        for (target, verbs) in narrow.requests {
            cluster.requests.entry(target).or_default().extend(verbs);
        }
    }

    /// The rules by namespace, with those of the whole cluster under an empty name. No rule is implied by the others.
    pub fn rules(&self) -> BTreeMap<&str, Vec<Rule>> {
        let cluster_wide =
            self.scopes.get(CLUSTER).map(|scope| without_implied(scope.rules(), &[])).unwrap_or_default();

        let mut by_namespace = BTreeMap::new();
        for (namespace, scope) in self.scopes.iter().filter(|(namespace, _)| *namespace != CLUSTER) {
            by_namespace.insert(namespace.as_str(), without_implied(scope.rules(), &cluster_wide));
        }

        by_namespace.insert(CLUSTER, cluster_wide);
        by_namespace.retain(|_, rules| !rules.is_empty());
        by_namespace
    }
}

impl Scope {
    /// The objects of one resource that take the same verbs share a rule.
    fn rules(&self) -> Vec<Rule> {
        let mut rules: Vec<Rule> = Vec::new();

        for (Target { group, resource, name }, verbs) in &self.requests {
            let rule = Rule::new(group, resource, &Vec::from_iter(verbs.iter().copied()));
            let Some(name) = name else {
                rules.push(rule);
                continue;
            };

            let is_alike = |other: &&mut Rule| {
                let is_same_request = other.verbs == rule.verbs
                    && other.api_groups == rule.api_groups
                    && other.resources == rule.resources;
                is_same_request && !other.resource_names.is_empty()
            };
            match rules.iter_mut().find(is_alike) {
                Some(alike) => alike.resource_names.push(name.clone()),
                None => rules.push(rule.named(name)),
            }
        }

        rules.extend_from_slice(&self.granted);
        rules
    }
}

fn without_implied(mut rules: Vec<Rule>, held: &[Rule]) -> Vec<Rule> {
    for index in (0..rules.len()).rev() {
        let rule = rules.remove(index);

        if !rule.is_granted_by(&Vec::from_iter(rules.iter().chain(held))) {
            rules.insert(index, rule);
        }
    }
    rules
}

fn is_role(kind: &Kind) -> bool {
    *kind == kind::ROLE || *kind == kind::CLUSTER_ROLE
}

fn is_aggregated(role: &Write) -> bool {
    role.kind == kind::CLUSTER_ROLE && !role.object.list("/aggregationRule/clusterRoleSelectors").is_empty()
}
