//! Gives each of a project's ServiceAccounts the rights that it has there, in whichever namespace it is installed.
//!
//! A ClusterRoleBinding must name its subject's namespace, so its rules move into the CSV. A RoleBinding need not, so
//! one that the CSV does not stand for is shipped without it.

use std::collections::BTreeMap;

use olm_api::Json;
use serde_json::{Value, json};

use super::{Losses, Project, name, of_kind, roles};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    Cluster,
    Namespace,
}

impl Scope {
    /// The scope of a role or a binding.
    fn of(object: &Value) -> Self {
        if object.text("/kind").starts_with("Cluster") { Self::Cluster } else { Self::Namespace }
    }

    fn strategy_field(self) -> &'static str {
        match self {
            Self::Cluster => "clusterPermissions",
            Self::Namespace => "permissions",
        }
    }
}

/// Who gets a role's rules, and where.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Grantee {
    scope: Scope,
    account: String,
}

#[derive(Default)]
pub(super) struct Permissions<'a> {
    rules: BTreeMap<Grantee, Vec<Value>>,
    pub absorbed: Vec<&'a Value>,
    /// The bindings to ship, with the subjects that the CSV does not stand for.
    pub bindings: Vec<Value>,
}

impl<'a> Permissions<'a> {
    pub(super) fn find(project: &Project<'a>, losses: &mut Losses) -> Self {
        let objects = project.objects;
        let bindings: Vec<&Value> =
            of_kind(objects, "RoleBinding").chain(of_kind(objects, "ClusterRoleBinding")).collect();

        let mut permissions = Self::default();
        for &binding in &bindings {
            permissions.carry_over(project, binding, losses);
        }

        for role in of_kind(objects, "Role").chain(of_kind(objects, "ClusterRole")) {
            if bindings.is_empty() {
                // A project with no bindings at all means its roles for its operator.
                for account in &project.operator_accounts {
                    permissions.grant(Scope::of(role), account, roles::rules(project, role, losses));
                }
                permissions.absorbed.push(role);
            } else if is_only_the_operators(project, role, &bindings) {
                permissions.absorbed.push(role);
            }
        }

        // OLM creates only the accounts that the permissions name.
        for account in &project.operator_accounts {
            let is_named = permissions.rules.keys().any(|grantee| grantee.account == *account);
            if !is_named && project.find("ServiceAccount", account).is_some() {
                permissions.grant(Scope::Namespace, account, Vec::new());
            }
        }
        permissions
    }

    pub(super) fn add_to(&self, strategy: &mut Value) {
        for (grantee, rules) in &self.rules {
            let permissions = strategy.slot(&[grantee.scope.strategy_field()]).items();
            permissions.push(json!({"serviceAccountName": grantee.account, "rules": rules}));
        }
    }

    fn grant(&mut self, scope: Scope, account: &str, rules: Vec<Value>) {
        self.rules.entry(Grantee { scope, account: account.into() }).or_default().extend(rules);
    }

    fn carry_over(&mut self, project: &Project, binding: &'a Value, losses: &mut Losses) {
        let mut remaining = Vec::new();

        for subject in binding.list("/subjects") {
            let Some(account) = project.own_account(subject) else {
                check_group(project, binding, subject, losses);
                remaining.push(subject.clone());
                continue;
            };

            if Scope::of(binding) == Scope::Cluster {
                self.grant(Scope::Cluster, account, cluster_rules(project, binding, losses));
            } else if let Some(rules) = roles::authentication_reader_rules(binding) {
                self.grant(Scope::Cluster, account, rules);
            } else if let Some(role) = bound_role(project, binding)
                && project.operator_accounts.contains(account)
                && !project.is_elsewhere(binding)
            {
                self.grant(Scope::Namespace, account, roles::rules(project, role, losses));
            } else {
                remaining.push(json!({"kind": "ServiceAccount", "name": account}));
            }
        }

        self.absorbed.push(binding);
        if !remaining.is_empty() {
            let mut shipped = binding.clone();
            *shipped.slot(&["subjects"]) = remaining.into();
            self.bindings.push(shipped);
        }
    }
}

/// `None` if the role is not among the manifests.
fn bound_role<'a>(project: &Project<'a>, binding: &Value) -> Option<&'a Value> {
    project.find(binding.text("/roleRef/kind"), binding.text("/roleRef/name"))
}

fn cluster_rules(project: &Project, binding: &Value, losses: &mut Losses) -> Vec<Value> {
    if let Some(role) = bound_role(project, binding) {
        return roles::rules(project, role, losses);
    }

    let role = binding.text("/roleRef/name");
    roles::built_in_rules(role).unwrap_or_else(|| {
        let cause = format!(
            "ClusterRoleBinding {} gives ClusterRole {role}, whose rules a CSV must list and the manifests do not",
            name(binding)
        );
        losses.refuse(cause, "bind a ClusterRole of the project's own, with the rules that are needed");
        Vec::new()
    })
}

/// The group of all accounts of a namespace has that namespace in its name.
fn check_group(project: &Project, binding: &Value, subject: &Value, losses: &mut Losses) {
    if let Some(namespace) = subject.text("/name").strip_prefix("system:serviceaccounts:")
        && project.has_namespace(namespace)
    {
        let cause = format!(
            "{} {} is for all accounts of namespace {namespace}, and a bundle may be installed into any namespace",
            binding.text("/kind"),
            name(binding)
        );
        losses.refuse(cause, "list the ServiceAccounts as its subjects");
    }
}

/// Whether the CSV stands for all that a role does. Any other role is shipped.
fn is_only_the_operators(project: &Project, role: &Value, bindings: &[&Value]) -> bool {
    let mut subjects = Vec::new();
    for binding in bindings {
        if bound_role(project, binding) == Some(role) {
            subjects.extend(binding.list("/subjects"));
        }
    }

    let is_operator = |subject: &&Value| {
        project.own_account(subject).is_some_and(|account| project.operator_accounts.contains(account))
    };
    !subjects.is_empty() && subjects.iter().all(is_operator) && !roles::is_aggregated_into_another(project, role)
}
