//! A CSV's permissions, from the roles that a project binds to its Deployments' ServiceAccounts.

use std::collections::{BTreeMap, BTreeSet};

use olm_api::Json;
use serde_json::{Value, json};

use super::{name, of_kind};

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
struct Grantee<'a> {
    scope: Scope,
    account: &'a str,
}

/// Adds the rights of these ServiceAccounts to an install strategy, and returns the objects that it absorbs.
pub(super) fn add_to<'a>(strategy: &mut Value, objects: &'a [Value], accounts: &BTreeSet<&str>) -> Vec<&'a Value> {
    let bindings: Vec<&Value> = of_kind(objects, "RoleBinding").chain(of_kind(objects, "ClusterRoleBinding")).collect();
    let mut rules: BTreeMap<Grantee, Vec<Value>> = BTreeMap::new();
    let mut absorbed = Vec::new();

    for role in of_kind(objects, "Role").chain(of_kind(objects, "ClusterRole")) {
        let mut grantees = Vec::new();
        for &binding in &bindings {
            for account in accounts_bound_to(role, binding, accounts) {
                grantees.push(Grantee { scope: Scope::of(binding), account });
                absorbed.push(binding);
            }
        }

        // A project with no bindings at all means its roles for its operator.
        if bindings.is_empty() {
            grantees.extend(accounts.iter().map(|account| Grantee { scope: Scope::of(role), account }));
        }

        for grantee in grantees {
            rules.entry(grantee).or_default().extend_from_slice(role.list("/rules"));
            absorbed.push(role);
        }
    }

    for (grantee, rules) in rules {
        let permissions = strategy.slot(&[grantee.scope.strategy_field()]).items();
        permissions.push(json!({"serviceAccountName": grantee.account, "rules": rules}));
    }

    absorbed.extend(of_kind(objects, "ServiceAccount").filter(|account| accounts.contains(name(account))));
    absorbed
}

/// Those of `accounts` to which a binding gives this role.
fn accounts_bound_to<'a>(role: &Value, binding: &Value, accounts: &BTreeSet<&'a str>) -> Vec<&'a str> {
    let role_ref = &binding["roleRef"];
    if role_ref["kind"] != role["kind"] || role_ref["name"] != name(role) {
        return Vec::new();
    }

    let subjects = binding.list("/subjects").iter().filter(|subject| subject["kind"] == "ServiceAccount");
    subjects.filter_map(|subject| accounts.get(subject.text("/name")).copied()).collect()
}
