//! Where an operator goes: its namespace, the namespaces that it watches, and the OperatorGroup that says so.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Result, bail};
use olm_api::{
    Conditions, Key, OperatorGroup,
    builtin::Partial,
    csv::{self, InstallModeType},
    kind,
    meta::is_dns_label,
    operatorgroup::ConditionType,
};
use olm_policy::operatorgroup;
use olm_render::group::mode_fault;
use serde_json::{Value, json};

use super::{Declaration, Order};
use crate::{GLOBAL_NAMESPACE, Session, manifest, obstacles::for_install_modes, preview::Refused};

/// The stock namespace whose OperatorGroup targets all namespaces.
const OPERATORS_NAMESPACE: &str = "operators";

/// The namespaces that come with OLM itself, each with an OperatorGroup.
const STOCK_NAMESPACES: [&str; 2] = [GLOBAL_NAMESPACE, OPERATORS_NAMESPACE];

pub(crate) struct Placement {
    /// An empty list means all namespaces.
    pub watch: Vec<String>,
    /// The group that the operator will run under, with its targets in its status.
    pub group: Arc<OperatorGroup>,
    /// The namespaces and the group, where they are missing.
    pub manifests: Vec<Value>,
}

/// The namespace that a package suggests, or else one that is named as the package.
pub(crate) fn default_namespace(package: &str, suggested: &str) -> String {
    if is_dns_label(suggested) { suggested.into() } else { package.replace('.', "-") }
}

/// An OperatorGroup as the daemon would leave it. No targets means all namespaces.
fn group_with_targets(namespace: &str, targets: &[String]) -> OperatorGroup {
    let mut group = OperatorGroup::default();
    group.metadata.namespace = namespace.into();
    group.status.namespaces = if targets.is_empty() { vec![String::new()] } else { targets.to_vec() };
    group
}

fn group_manifest(namespace: &str, watch: &[String]) -> Value {
    let spec = if watch.is_empty() { json!({}) } else { json!({"targetNamespaces": watch}) };

    manifest(&kind::OPERATOR_GROUP, Key::new(namespace, namespace), spec)
}

/// The namespaces that an operator is to watch, in order. An empty list means all. `group` has its targets in its status.
pub(super) fn choose_targets(
    namespace: &str,
    requested: Option<&[String]>,
    group: Option<&OperatorGroup>,
    spec: &csv::Spec,
) -> Result<Vec<String>, Refused> {
    check_namespace_name(namespace)?;
    for name in requested.unwrap_or_default() {
        check_namespace_name(name)?;
    }

    let existing = group.map(targets_of).transpose()?;
    let targets = match (requested, &existing) {
        (Some(requested), _) => requested.iter().cloned().collect(),
        (None, Some(existing)) => existing.clone(),
        (None, None) if spec.install_modes.is_empty() || spec.supports(InstallModeType::AllNamespaces) => {
            BTreeSet::new()
        }
        (None, None) => BTreeSet::from([namespace.to_owned()]),
    };
    if existing.is_some_and(|existing| existing != targets) {
        return Err(Refused::new(
            format!("the OperatorGroup of namespace {namespace} watches other namespaces"),
            "install into another namespace (-n), or leave out the namespaces to watch",
        ));
    }

    let targets = Vec::from_iter(targets);
    if !spec.install_modes.is_empty()
        && let Some((_, fault)) = mode_fault(spec, &group_with_targets(namespace, &targets))
    {
        return Err(Refused::new(fault, for_install_modes(spec, namespace)));
    }
    Ok(targets)
}

/// The namespaces that a group targets, of which none means all. It fails for a group that no operator can use.
fn targets_of(group: &OperatorGroup) -> Result<BTreeSet<String>, Refused> {
    let key = group.metadata.key();

    if group.status.namespaces.is_empty() {
        return Err(Refused::new(
            format!("OperatorGroup {key} selects no namespace"),
            "label a namespace to match it, correct the group, or install into another namespace (-n)",
        ));
    }
    if let Some(condition) = group.status.conditions.find(ConditionType::OperatorGroupServiceAccount) {
        let cause = format!("OperatorGroup {key} cannot install anything: {}", condition.message);
        return Err(Refused::new(cause, "create that ServiceAccount, or correct the group"));
    }

    Ok(group.status.namespaces.iter().filter(|name| !name.is_empty()).cloned().collect())
}

fn check_namespace_name(name: &str) -> Result<(), Refused> {
    if is_dns_label(name) {
        return Ok(());
    }
    Err(Refused::new(format!("{name:?} is no namespace name"), "use lower-case letters, digits and inner dashes"))
}

pub(crate) fn is_stock_namespace(name: &str) -> bool {
    STOCK_NAMESPACES.contains(&name)
}

/// Names an account in the OperatorGroup among these manifests. Returns false if there is none.
pub(super) fn name_account(manifests: &mut [Value], account: &str) -> bool {
    let group = manifests.iter_mut().find(|manifest| manifest["kind"] == *kind::OPERATOR_GROUP.kind);

    group.map(|group| group["spec"]["serviceAccountName"] = account.into()).is_some()
}

/// An OperatorGroup that exists is for all of its namespace's operators, so one install does not change it.
pub(super) fn other_account(namespace: &str, account: &str) -> Refused {
    Refused::new(
        format!("the OperatorGroup of namespace {namespace} does not install as ServiceAccount {account}"),
        "set its spec.serviceAccountName, or install into another namespace (-n)",
    )
}

/// The manifest of a namespace, unless it is one of OLM's own.
pub(super) fn declared_namespace(name: &str) -> Option<Value> {
    if is_stock_namespace(name) { None } else { Some(manifest(&kind::NAMESPACE, Key::cluster(name), Value::Null)) }
}

/// The namespace and the group of an install. The groups that exist change only the warnings.
pub(super) fn declare(
    namespace: &str,
    requested: Option<&[String]>,
    spec: &csv::Spec,
    existing: &[OperatorGroup],
) -> Result<Declaration, Refused> {
    let stock_group = if namespace == OPERATORS_NAMESPACE { Some(group_with_targets(namespace, &[])) } else { None };
    let watch = choose_targets(namespace, requested, stock_group.as_ref(), spec)?;

    let mut declaration = Declaration { manifests: Vec::new(), warnings: Vec::new() };
    let Some(namespace_manifest) = declared_namespace(namespace) else {
        return Ok(declaration);
    };

    declaration.manifests = vec![namespace_manifest, group_manifest(namespace, &watch)];
    for group in existing {
        let is_same = group.metadata.name == namespace
            && group.spec.selector.is_none()
            && BTreeSet::from_iter(&group.spec.target_namespaces) == BTreeSet::from_iter(&watch);

        if !is_same {
            declaration.warnings.push(format!(
                "this cluster has the different OperatorGroup {}, and a namespace must have exactly one; \
                 leave the printed group out when you apply this here",
                group.metadata.key()
            ));
        }
    }
    Ok(declaration)
}

impl Session {
    /// The namespace that an order names, or else the only one that the user has, or else the suggested one.
    pub(crate) async fn namespace_for(&self, order: &Order, suggested: String) -> Result<String> {
        let namespace = match &order.namespace {
            Some(namespace) => namespace.clone(),
            None => self.reach().await?.namespace().map_or(suggested, String::from),
        };

        check_namespace_name(&namespace)?;
        Ok(namespace)
    }

    /// The namespaces and the OperatorGroup that a CSV needs.
    pub(crate) async fn plan_placement(
        &self,
        namespace: &str,
        requested: Option<&[String]>,
        spec: &csv::Spec,
    ) -> Result<Placement> {
        check_namespace_name(namespace)?;
        let existing = self.group_of(namespace).await?;
        let watch = choose_targets(namespace, requested, existing.as_ref(), spec)?;

        // The targets of a group that exists are its maker's concern.
        let mut needed = if existing.is_none() { watch.clone() } else { Vec::new() };
        needed.push(namespace.into());
        let mut manifests = self.missing_namespaces(&needed).await?;

        let group = existing.unwrap_or_else(|| {
            manifests.push(group_manifest(namespace, &watch));
            group_with_targets(namespace, &watch)
        });
        Ok(Placement { watch, group: Arc::new(group), manifests })
    }

    /// Has a placement's group install with the account that an order names, if it names one.
    pub(crate) async fn scope(&self, mut placement: Placement, order: &Order) -> Result<Placement> {
        let Some(account) = &order.service_account else {
            return Ok(placement);
        };
        let group = Arc::make_mut(&mut placement.group);
        let key = Key::new(&group.metadata.namespace, account);

        if name_account(&mut placement.manifests, account) {
            group.spec.service_account_name = Some(account.clone());
        } else if group.spec.service_account_name.as_ref() != Some(account) {
            bail!(other_account(&key.namespace, account));
        }

        if let Ok(None) = self.client.get::<Partial>(&kind::SERVICE_ACCOUNT, &key).await {
            let hint = "run the same command with `-o rbac`, and apply what it prints";
            bail!(Refused::new(format!("ServiceAccount {key} does not exist"), hint));
        }
        Ok(placement)
    }

    /// The one group of a namespace, with its targets even if the daemon has not seen it yet.
    async fn group_of(&self, namespace: &str) -> Result<Option<OperatorGroup>> {
        let mut groups: Vec<OperatorGroup> = self.list(&kind::OPERATOR_GROUP, namespace, "").await?;
        if groups.len() > 1 {
            let cause = format!("namespace {namespace} has {} OperatorGroups, and must have one", groups.len());
            bail!(Refused::new(cause, "delete the others"));
        }

        let Some(mut group) = groups.pop() else { return Ok(None) };
        if group.status.namespaces.is_empty() {
            let mut namespaces = Vec::new();
            if operatorgroup::selector(&group).is_some() {
                let listed: Vec<Partial> = self.list_if_allowed(&kind::NAMESPACE, "", "").await?;
                namespaces.extend(listed.into_iter().map(Arc::new));
            }
            group.status.namespaces = operatorgroup::targets(&group, &namespaces);
        }
        Ok(Some(group))
    }

    /// The manifests of those namespaces that do not exist. It fails for one that is being deleted.
    pub(crate) async fn missing_namespaces(&self, names: &[String]) -> Result<Vec<Value>> {
        let mut manifests = Vec::new();

        for name in BTreeSet::from_iter(names) {
            let key = Key::cluster(name);

            match self.client.get::<Partial>(&kind::NAMESPACE, &key).await {
                Ok(None) => manifests.push(manifest(&kind::NAMESPACE, key, Value::Null)),
                Ok(Some(namespace)) if namespace.metadata.is_deleting() => {
                    let cause = format!("namespace {name} is being deleted");
                    bail!(Refused::new(cause, "wait until it has gone, or choose another namespace"));
                }
                Ok(Some(_)) => {}
                // A user who may not read namespaces may not make them either.
                Err(error) if error.is_forbidden() => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(manifests)
    }
}

#[cfg(test)]
mod tests {
    use olm_api::Json;

    use super::*;
    use crate::object;

    const ALL: &str = "AllNamespaces";
    const OWN: &str = "OwnNamespace";

    /// The targets for an install into `home`, joined by commas, or the refusal. `group` is a group's status.
    fn targets(modes: &[&str], requested: Value, group: Value) -> String {
        let modes: Vec<Value> = modes.iter().map(|mode| json!({"type": mode, "supported": true})).collect();
        let spec: csv::Spec = object(json!({"installModes": modes}));
        let requested: Option<Vec<String>> = object(requested);
        let group: Option<OperatorGroup> = if group.is_null() { None } else { object(json!({"status": group})) };

        match choose_targets("home", requested.as_deref(), group.as_ref(), &spec) {
            Ok(targets) => targets.join(","),
            Err(refused) => refused.to_string(),
        }
    }

    #[test]
    fn the_default_namespace_is_the_suggested_one_if_that_is_a_name() {
        for (suggested, expected) in [("databases", "databases"), ("", "db-io"), ("Not A Name", "db-io")] {
            assert_eq!(default_namespace("db.io", suggested), expected);
        }
    }

    #[test]
    fn targets_come_from_the_user_then_the_group_then_the_install_modes() {
        let cases: [(&[&str], Value, Value, &str); 6] = [
            (&[], json!(null), json!(null), ""),
            (&[OWN, ALL], json!(null), json!(null), ""),
            (&[OWN], json!(null), json!(null), "home"),
            (&[OWN, ALL], json!(null), json!({"namespaces": ["home"]}), "home"),
            (&[ALL], json!([]), json!({"namespaces": [""]}), ""),
            (&[], json!(["west", "east", "west"]), json!(null), "east,west"),
        ];

        for (row, (modes, requested, group, expected)) in cases.into_iter().enumerate() {
            assert_eq!(targets(modes, requested, group), expected, "row {row}");
        }
    }

    #[test]
    fn targets_that_the_group_or_the_operator_cannot_have_are_refused() {
        let no_account = json!({"type": "OperatorGroupServiceAccount", "status": "True", "message": "it is missing"});
        let cases = [
            (json!(null), json!({}), "selects no namespace"),
            (json!(null), json!({"namespaces": ["home"], "conditions": [no_account]}), "it is missing; create that"),
            (json!(["home"]), json!({"namespaces": [""]}), "watches other namespaces; install into another"),
            (json!([]), json!(null), "it can watch its own namespace (--watch home)"),
            (json!(["Not A Name"]), json!(null), "is no namespace name"),
        ];

        for (requested, group, expected) in cases {
            let refusal = targets(&[OWN], requested, group);
            assert!(refusal.contains(expected), "{refusal}");
        }
    }

    #[test]
    fn a_declaration_leaves_out_what_olm_ships_and_warns_of_another_group() {
        let group = |name: &str| json!([{"metadata": {"name": name}}]);
        let cases = [
            ("home", json!([]), "Namespace OperatorGroup", 0),
            ("home", group("home"), "Namespace OperatorGroup", 0),
            ("home", group("other"), "Namespace OperatorGroup", 1),
            ("operators", group("global-operators"), "", 0),
        ];

        for (namespace, existing, kinds, warnings) in cases {
            let existing: Vec<OperatorGroup> = object(existing);
            let declaration = declare(namespace, None, &csv::Spec::default(), &existing).unwrap();

            let declared: Vec<&str> = declaration.manifests.iter().map(|manifest| manifest.text("/kind")).collect();
            assert_eq!(declared.join(" "), kinds);
            assert_eq!(declaration.warnings.len(), warnings);
        }
    }
}
