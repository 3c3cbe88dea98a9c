//! Whether a CSV's ServiceAccounts exist, and have the rights that it asks for.

use std::collections::BTreeMap;

use olm_api::{
    Csv,
    csv::{Dependent, DependentStatus, Permission, Requirement, RequirementStatus},
    kind, labels,
    rbac::{Role, Rule},
};
use olm_render::{hash, permissions};

use super::{Context, requirement};

/// Where a permission applies.
#[derive(Clone, Copy)]
enum Scope {
    Namespaced,
    Cluster,
}

/// One requirement for each ServiceAccount that there is something to say about, in the order of their names.
pub(super) fn check(context: &Context, csv: &Csv) -> Vec<Requirement> {
    let strategy = &csv.spec.install.spec;
    let mut by_account = BTreeMap::new();

    for permission in &strategy.permissions {
        check_permission(context, csv, permission, Scope::Namespaced, &mut by_account);
    }
    for permission in &strategy.cluster_permissions {
        check_permission(context, csv, permission, Scope::Cluster, &mut by_account);
    }
    by_account.into_values().collect()
}

fn check_permission<'a>(
    context: &Context,
    csv: &Csv,
    permission: &'a Permission,
    scope: Scope,
    by_account: &mut BTreeMap<&'a str, Requirement>,
) {
    let name = permissions::account(permission);

    let account = check_account(context, csv, name);
    if !account.is_met() {
        by_account.entry(name).or_insert(account);
        return;
    }

    let namespace = &csv.metadata.namespace;
    let rights = match scope {
        Scope::Namespaced => context.rbac.rights(namespace, name, namespace),
        Scope::Cluster => context.rbac.rights(namespace, name, ""),
    };

    // Upstream does not list the rules that the Role from the CSV's own plan grants.
    if rights.roles.iter().any(|role| is_own_role(csv, role) && role.rules() == permission.rules) {
        return;
    }

    let account = by_account.entry(name).or_insert(account);
    for rule in &permission.rules {
        if rights.allow(std::slice::from_ref(rule)) {
            account.dependents.push(dependent(rule, scope, DependentStatus::Satisfied));
        } else {
            account.dependents.push(dependent(rule, scope, DependentStatus::NotSatisfied));
            account.status = RequirementStatus::PresentNotSatisfied;
            account.message = "Policy rule not satisfied for service account".into();
        }
    }
}

fn check_account(context: &Context, csv: &Csv, name: &str) -> Requirement {
    let finding = |status, message: &str| requirement(&kind::SERVICE_ACCOUNT, name, status, message);

    let Some(account) = context.accounts.find(&csv.metadata.namespace, name) else {
        return finding(RequirementStatus::NotPresent, "Service account does not exist");
    };

    let owners = account.metadata.owners(&kind::CSV);
    if !owners.is_empty() && !owners.contains(&csv.metadata.key()) {
        let message = "Service account is owned by another ClusterServiceVersion";
        return finding(RequirementStatus::PresentNotSatisfied, message);
    }
    finding(RequirementStatus::Present, "")
}

fn is_own_role(csv: &Csv, role: &Role) -> bool {
    let is_namespaced = !role.metadata.namespace.is_empty();
    is_namespaced && labels::owner(&role.metadata, &kind::CSV) == Some(csv.metadata.key())
}

fn dependent(rule: &Rule, scope: Scope, status: DependentStatus) -> Dependent {
    let scope = match scope {
        Scope::Namespaced => "namespaced",
        Scope::Cluster => "cluster",
    };

    Dependent {
        group: kind::ROLE.group().into(),
        version: "v1".into(),
        kind: "PolicyRule".into(),
        status,
        message: format!("{scope} rule:{}", hash::go_json(rule)),
        uuid: None,
    }
}
