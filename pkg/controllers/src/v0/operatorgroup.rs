//! Works out each OperatorGroup's targets, and keeps what follows from them.
//!
//! A key with only a namespace stands for that namespace's groups. A key with only a name stands for the labels of the
//! Namespace of that name.

mod promotion;
mod roles;

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use olm_api::{
    Condition, Conditions, Key, OperatorGroup, Resource, StringMap, builtin::Partial, field, json, kind, labels,
    time::now,
};
use olm_render::group;
use olm_runtime::{Controller, Requeue, client::found, manager::Setup};
use serde_json::json;

use crate::wiring::Wiring;
use crate::{
    Shared,
    cluster::{Cluster, Context, Copy, keys, namespace_of},
};

olm_runtime::options! {
    struct Options("operatorGroupController", "OperatorGroup controller") {
        /// How many namespaces' groups are reconciled at once.
        "concurrent-operatorgroup-syncs" concurrent_syncs: usize = 3,
    }
}

fn selector(group: &OperatorGroup) -> Option<&olm_api::selector::Selector> {
    group.spec.selector.as_ref().filter(|selector| !selector.is_empty() && group.spec.target_namespaces.is_empty())
}

fn owner_namespace<T: Resource>(object: &T) -> Vec<Key> {
    let named = [labels::COPIED_FROM, labels::OWNER_NAMESPACE].map(|label| object.meta().label(label));
    named.into_iter().find(|it| !it.is_empty()).map(|namespace| Key::new(namespace, "")).into_iter().collect()
}

/// Roles are promoted beside a copy, unless the group is global.
fn awaiting_copy(cluster: &Cluster, copy: &Copy) -> Vec<Key> {
    cluster
        .group(&copy.source().namespace)
        .iter()
        .filter(|group| !group.is_global())
        .flat_map(|group| namespace_of(&**group))
        .collect()
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let wiring = Wiring::new(shared, &setup);
    let (workers, it) = (setup.settings.get::<Options>()?.concurrent_syncs, shared.cluster());
    let targets = |group: &OperatorGroup| {
        group.status.namespaces.iter().filter(|it| !it.is_empty()).map(|it| Key::cluster(it)).collect()
    };
    let selecting = |it: &Cluster, namespace: &Partial| {
        let groups = it
            .groups_with_selectors()
            .into_iter()
            .filter(|group| selector(group).is_some_and(|it| it.matches(&namespace.metadata.labels)));
        groups.flat_map(|group| namespace_of(&*group)).chain([namespace.metadata.key()]).collect()
    };
    Ok(Context::controller(wiring, workers, (), reconcile)
        .watches(&it.groups, namespace_of)
        .watches_when(&it.groups, |old, new| old.status.namespaces != new.status.namespaces, targets)
        .watches(&it.namespaces, keys(shared, selecting))
        .watches(&it.csvs, namespace_of)
        .watches(&it.accounts, namespace_of)
        .watches_when(&it.copies, |old, new| old.metadata.uid != new.metadata.uid, keys(shared, awaiting_copy))
        .watches_when(&it.crds, |old, new| old.metadata.annotations != new.metadata.annotations, roles::installers)
        .watches(&it.roles, owner_namespace)
        .watches(&it.bindings, owner_namespace)
        .watches(
            &it.cluster_roles,
            keys(shared, |it, role| [owner_namespace(role), roles::providers(it, role)].concat()),
        )
        .watches(&it.cluster_bindings, owner_namespace))
}

/// Webhooks select a group's targets by these labels.
async fn label_namespace(context: &Context, key: &Key) -> Result<()> {
    let Some(namespace) = context.namespaces.get(key).filter(|it| !it.metadata.is_deleting()) else { return Ok(()) };
    let mut has = namespace.metadata.labels.clone();
    has.retain(|label, _| label.starts_with(labels::GROUP_UID_PREFIX));
    let groups = context.groups_targeting(&key.name).into_iter().filter(|group| !group.is_global());
    let wanted: StringMap =
        groups.map(|group| (format!("{}{}", labels::GROUP_UID_PREFIX, group.metadata.uid), String::new())).collect();
    if has != wanted {
        let patch = json!({"metadata": {"labels": json::diff(&json::of(&has), &json::of(&wanted))}});
        found(context.client.patch(&kind::NAMESPACE, key, &patch).await)?;
    }
    Ok(())
}

fn targets(context: &Context, group: &OperatorGroup) -> Vec<String> {
    let listed: BTreeSet<_> = group.spec.target_namespaces.iter().filter(|it| !it.is_empty()).cloned().collect();
    match selector(group) {
        Some(selector) => context
            .namespaces
            .all()
            .iter()
            .filter(|it| selector.matches(&it.metadata.labels))
            .map(|it| it.metadata.name.clone())
            .collect(),
        None if group.spec.target_namespaces.is_empty() => vec![String::new()],
        None => listed.into_iter().collect(),
    }
}

async fn write_status(context: &Context, group: &OperatorGroup, alone: bool) -> Result<()> {
    let (mut status, account_name) = (group.status.clone(), field::text(&group.spec.service_account_name));
    let (mut known, found) = (status.namespaces.clone(), targets(context, group));
    known.sort();
    if known != found {
        status.namespaces = found;
    }
    let account = context.accounts.find(&group.metadata.namespace, account_name);
    status.service_account_ref = account.as_ref().map(|it| it.metadata.reference(&kind::SERVICE_ACCOUNT));
    let conditions = [
        (
            !alone,
            "MultipleOperatorGroup",
            "MultipleOperatorGroupsFound",
            "Multiple OperatorGroup found in the same namespace".into(),
        ),
        (
            account.is_none() && !account_name.is_empty(),
            "OperatorGroupServiceAccount",
            "ServiceAccountNotFound",
            format!("ServiceAccount {account_name} not found"),
        ),
        (
            group.spec.target_namespaces.contains(&String::new()),
            "InvalidTargetNamespaces",
            "EmptyName",
            "an empty name is ignored; list none to target all".into(),
        ),
    ];
    for (holds, kind, reason, message) in conditions {
        status.conditions.set_or_unset(kind, holds.then(|| Condition::new(kind, true, reason, message)));
    }
    if status != group.status || status.last_updated.is_none() {
        status.last_updated = Some(now());
        context.client.set_status(&kind::OPERATOR_GROUP, group, &status).await?;
    }
    if let Some(account) = account.filter(|it| it.metadata.label(labels::MANAGED) != "true") {
        context
            .client
            .patch(&kind::SERVICE_ACCOUNT, &account.metadata.key(), &json!({"metadata": {"labels": labels::managed()}}))
            .await?;
    }
    Ok(())
}

/// The CSV controller adds to a group's provided APIs; those that no member provides any more go here.
async fn prune_apis(context: &Context, group: &OperatorGroup) -> Result<()> {
    let members = context.operators(&group.metadata.namespace).into_iter().filter(|csv| !csv.metadata.is_deleting());
    let (listed, provided) = (group.provided_apis(), members.flat_map(|csv| group::provided(&csv.spec)).collect());
    if !group.spec.static_provided_apis && !listed.is_subset(&provided) {
        let patch = json!({"metadata": {"annotations": {labels::PROVIDED_APIS: Vec::from_iter(&listed & &provided).join(",")}}});
        context.client.patch_seen(&kind::OPERATOR_GROUP, &group.metadata, patch).await?;
    }
    Ok(())
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue> {
    if key.namespace.is_empty() {
        return label_namespace(&context, &key).await.map(|()| Requeue::OnChange);
    }
    let groups = context.groups.within(&key.namespace);
    for group in &groups {
        write_status(&context, group, groups.len() == 1).await?;
    }
    for group in context.groups.within(&key.namespace) {
        prune_apis(&context, &group).await?;
    }
    let promoted = promotion::sync(&context, &key.namespace).await;
    roles::sync(&context, &key.namespace).await.and(promoted).map(|()| Requeue::OnChange)
}
