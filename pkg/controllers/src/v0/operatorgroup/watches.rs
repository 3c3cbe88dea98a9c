//! Which changes wake the groups of which namespaces, and which have a namespace labelled again.

use std::sync::Arc;

use olm_api::{
    Key, OperatorGroup, Resource,
    builtin::{Crd, Partial},
    labels,
    rbac::Role,
};
use olm_policy::operatorgroup::selector;
use olm_render::crd::installed_alongside;
use olm_runtime::Controller;

use super::Context;
use crate::{
    cluster::{Copy, namespace_of},
    wiring::with_context,
};

pub(super) fn add(controller: Controller, context: &Arc<Context>) -> Controller {
    let rbac = &context.rbac;

    controller
        .watches(&context.groups, namespace_of)
        .watches_when(&context.groups, |old, new| old.status.namespaces != new.status.namespaces, labels_of_targets)
        .watches(&context.namespaces, with_context(context, selecting_groups_and_labels))
        .watches(&context.csvs, namespace_of)
        .watches(&context.accounts, namespace_of)
        .watches_when(&context.copies, is_recreated, with_context(context, group_promoting_beside))
        .watches_when(&context.crds, |old, new| old.metadata.annotations != new.metadata.annotations, groups_installing)
        .watches(&rbac.roles, groups_of_owner)
        .watches(&rbac.bindings, groups_of_owner)
        .watches(&rbac.cluster_roles, with_context(context, groups_of_owner_and_providers))
        .watches(&rbac.cluster_bindings, groups_of_owner)
}

/// The key that stands for the groups of a namespace.
fn groups_in(namespace: &str) -> Key {
    Key::new(namespace, "")
}

fn labels_of_targets(group: &OperatorGroup) -> Vec<Key> {
    let targets = group.status.namespaces.iter().filter(|name| !name.is_empty());
    targets.map(|name| Key::cluster(name)).collect()
}

fn selecting_groups_and_labels(context: &Context, namespace: &Partial) -> Vec<Key> {
    let mut keys = Vec::new();

    for group in context.groups.with_selectors() {
        if selector(&group).is_some_and(|selector| selector.matches(&namespace.metadata.labels)) {
            keys.push(groups_in(&group.metadata.namespace));
        }
    }
    keys.push(namespace.metadata.key());
    keys
}

fn is_recreated(old: &Copy, new: &Copy) -> bool {
    old.metadata.uid != new.metadata.uid
}

/// Roles are promoted beside a copy, unless the group is global.
fn group_promoting_beside(context: &Context, copy: &Copy) -> Vec<Key> {
    match context.groups.of_namespace(&copy.source().namespace) {
        Ok(group) if !group.is_global() => vec![groups_in(&group.metadata.namespace)],
        _ => Vec::new(),
    }
}

/// The groups of the operators that brought a CRD.
fn groups_installing(crd: &Crd) -> Vec<Key> {
    installed_alongside(&crd.metadata.annotations).iter().map(|csv| groups_in(&csv.namespace)).collect()
}

/// The groups of the operator that a role or binding is for. In a target namespace, the owner labels name only a copy.
fn groups_of_owner<T: Resource>(object: &T) -> Vec<Key> {
    for label in [labels::COPIED_FROM, labels::OWNER_NAMESPACE] {
        let namespace = object.meta().label(label);

        if !namespace.is_empty() {
            return vec![groups_in(namespace)];
        }
    }
    Vec::new()
}

/// A user role is owned by the CRD or APIService that it is for, which leads to the operators that list that API.
fn groups_of_owner_and_providers(context: &Context, role: &Role) -> Vec<Key> {
    let mut keys = groups_of_owner(role);

    for api in &role.metadata.owner_references {
        for csv in context.csvs.keys_using_api(&api.name) {
            keys.push(groups_in(&csv.namespace));
        }
    }
    keys
}
