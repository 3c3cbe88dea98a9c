//! Where an operator goes: its namespace, the namespaces that it watches, and the OperatorGroup that says so.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use olm_api::{
    Key, OperatorGroup,
    builtin::Partial,
    csv::{self, InstallModeType},
    kind,
    meta::is_dns_label,
};
use olm_render::group::mode_fault;
use serde_json::{Value, json};

use super::Transaction;
use crate::{Session, manifest};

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

impl Transaction {
    /// The OperatorGroup that the install will run under.
    pub(crate) fn group(&self) -> OperatorGroup {
        group_with_targets(&self.namespace, &self.watch)
    }
}

/// The namespaces that a group targets, by its spec if the daemon has not seen it yet. None means all.
fn targets_of(group: &OperatorGroup) -> BTreeSet<String> {
    let has_status = !group.status.namespaces.is_empty();
    let names = if has_status { &group.status.namespaces } else { &group.spec.target_namespaces };

    names.iter().filter(|name| !name.is_empty()).cloned().collect()
}

/// The namespaces that an operator is to watch, in order. None means all.
fn choose_targets(
    namespace: &str,
    requested: Option<&[String]>,
    groups: &[OperatorGroup],
    spec: &csv::Spec,
) -> Result<Vec<String>> {
    let existing = match groups {
        [] => None,
        [group] => Some(targets_of(group)),
        _ => bail!("namespace {namespace} has {} OperatorGroups, and must have one; delete the others", groups.len()),
    };

    let targets = match (requested, &existing) {
        (Some(requested), _) => requested.iter().cloned().collect(),
        (None, Some(existing)) => existing.clone(),
        (None, None) if spec.install_modes.is_empty() || spec.supports(InstallModeType::AllNamespaces) => {
            BTreeSet::new()
        }
        (None, None) => BTreeSet::from([namespace.to_owned()]),
    };
    ensure!(
        existing.is_none_or(|existing| existing == targets),
        "the OperatorGroup of namespace {namespace} watches other namespaces; \
         install into another, or leave out the namespaces to watch"
    );

    let targets: Vec<String> = targets.into_iter().collect();
    check_install_modes(spec, &group_with_targets(namespace, &targets))?;
    Ok(targets)
}

/// Fails if a CSV states its install modes, and none of them fits the group.
fn check_install_modes(spec: &csv::Spec, group: &OperatorGroup) -> Result<()> {
    if spec.install_modes.is_empty() {
        return Ok(());
    }
    let Some((_, fault)) = mode_fault(spec, group) else { return Ok(()) };

    let supported = spec.install_modes.iter().filter(|mode| mode.supported);
    let supported: Vec<&str> = supported.map(|mode| mode.type_.as_str()).collect();
    bail!("{fault}; it supports {}, so choose another namespace or other namespaces to watch", supported.join(", "))
}

fn check_namespace_name(name: &str) -> Result<()> {
    ensure!(is_dns_label(name), "{name:?} is no namespace name; use lower-case letters, digits and inner dashes");
    Ok(())
}

impl Session {
    /// Starts a transaction with the namespaces and the OperatorGroup that a CSV needs.
    pub(crate) async fn plan_placement(
        &self,
        namespace: &str,
        requested: Option<&[String]>,
        spec: &csv::Spec,
    ) -> Result<Transaction> {
        for name in requested.unwrap_or_default() {
            check_namespace_name(name)?;
        }
        check_namespace_name(namespace)?;

        let groups: Vec<OperatorGroup> = self.list(&kind::OPERATOR_GROUP, namespace, "").await?;
        let watch = choose_targets(namespace, requested, &groups, spec)?;

        let mut needed: BTreeSet<&str> = watch.iter().map(String::as_str).collect();
        needed.insert(namespace);

        let mut manifests = Vec::new();
        for key in needed.into_iter().map(Key::cluster) {
            // An error is passed over, since a user who may not read namespaces may not make them either.
            if let Ok(None) = self.client.get::<Partial>(&kind::NAMESPACE, &key).await {
                manifests.push(manifest(&kind::NAMESPACE, key, Value::Null));
            }
        }

        if groups.is_empty() {
            let spec = if watch.is_empty() { json!({}) } else { json!({"targetNamespaces": watch}) };
            manifests.push(manifest(&kind::OPERATOR_GROUP, Key::new(namespace, namespace), spec));
        }
        Ok(Transaction { namespace: namespace.into(), watch, manifests, ..Transaction::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object;

    const ALL: &str = "AllNamespaces";
    const OWN: &str = "OwnNamespace";

    /// The targets for an install into `home`, joined by commas, or the refusal.
    fn targets(modes: &[&str], requested: Value, groups: Value) -> String {
        let modes: Vec<Value> = modes.iter().map(|mode| json!({"type": mode, "supported": true})).collect();
        let spec: csv::Spec = object(json!({"installModes": modes}));
        let requested: Option<Vec<String>> = object(requested);
        let groups: Vec<OperatorGroup> = object(groups);

        match choose_targets("home", requested.as_deref(), &groups, &spec) {
            Ok(targets) => targets.join(","),
            Err(refusal) => refusal.to_string(),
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
        let cases: [(&[&str], Value, Value, &str); 7] = [
            (&[], json!(null), json!([]), ""),
            (&[OWN, ALL], json!(null), json!([]), ""),
            (&[OWN], json!(null), json!([]), "home"),
            (&[OWN, ALL], json!(null), json!([{"spec": {"targetNamespaces": ["home"]}}]), "home"),
            (&[], json!(null), json!([{"status": {"namespaces": ["selected"]}}]), "selected"),
            (&[ALL], json!([]), json!([{"status": {"namespaces": [""]}}]), ""),
            (&[], json!(["west", "east", "west"]), json!([]), "east,west"),
        ];

        for (row, (modes, requested, groups, expected)) in cases.into_iter().enumerate() {
            assert_eq!(targets(modes, requested, groups), expected, "row {row}");
        }
    }

    #[test]
    fn targets_that_the_group_or_the_operator_cannot_have_are_refused() {
        let cases = [
            (json!(null), json!([{}, {}]), "has 2 OperatorGroups"),
            (json!(["home"]), json!([{}]), "watches other namespaces; install into another"),
            (json!([]), json!([]), "it supports OwnNamespace, so choose"),
        ];

        for (requested, groups, expected) in cases {
            let refusal = targets(&[OWN], requested, groups);
            assert!(refusal.contains(expected), "{refusal}");
        }
    }
}
