//! Which changes wake which CSVs.

use std::sync::Arc;

use olm_api::{
    Csv, InstallPlan, Key, OperatorGroup, Resource, Subscription,
    csv::Reason,
    rbac::{Binding, Role},
};
use olm_policy::plans::is_starting;
use olm_runtime::Controller;

use super::Context;
use crate::{
    cluster::{bound_namespaces, owning_csvs},
    wiring::with_context,
};

pub(super) fn add(controller: Controller, context: &Arc<Context>) -> Controller {
    let rbac = &context.rbac;

    controller
        .reconciles(&context.csvs)
        // What decides whether a CSV is installed, and how.
        .watches_when(&context.csvs, csv_affects_others, with_context(context, in_same_namespace))
        .watches(&context.groups, with_context(context, members_and_rivals))
        .watches_when(&context.subscriptions, subscription_affects_csvs, with_context(context, in_same_namespace))
        .watches_when(&context.plans, plan_affects_csvs, with_context(context, in_same_namespace))
        .watches(&context.conditions, with_context(context, in_same_namespace))
        // What a CSV requires.
        .watches(&context.accounts, with_context(context, in_same_namespace))
        .watches(&rbac.roles, with_context(context, in_same_namespace))
        .watches(&rbac.cluster_roles, with_context(context, using_role))
        .watches(&rbac.bindings, with_context(context, using_binding))
        .watches(&rbac.cluster_bindings, with_context(context, using_binding))
        .watches(&context.crds, with_context(context, using_api))
        .watches(&context.api_services, with_context(context, using_api))
        // What a CSV owns.
        .watches(&rbac.cluster_roles, owners)
        .watches(&rbac.cluster_bindings, owners)
        .watches(&context.deployments, owners)
        .watches(&context.services, owners)
        .watches(&context.secrets, owners)
        .watches(&context.validating_webhooks, owners)
        .watches(&context.mutating_webhooks, owners)
}

/// A CSV's predecessor, successors and rivals look at its phase, and at what it replaces and owns.
fn csv_affects_others(old: &Csv, new: &Csv) -> bool {
    old.status.phase != new.status.phase || old.spec != new.spec || old.is_rolled_back() != new.is_rolled_back()
}

/// A Subscription's settings go into the Deployments of the CSV that it installed.
fn subscription_affects_csvs(old: &Subscription, new: &Subscription) -> bool {
    old.spec != new.spec || old.status.installed_csv != new.status.installed_csv
}

/// A new CSV waits for its plan's first pass, and one that is rolled back waits for the end of that plan.
fn plan_affects_csvs(old: &InstallPlan, new: &InstallPlan) -> bool {
    let rollback_has_moved = new.rolled_back_csv().is_some() && old.status.phase != new.status.phase;

    is_starting(old) != is_starting(new) || rollback_has_moved
}

fn in_same_namespace<T: Resource>(context: &Context, object: &T) -> Vec<Key> {
    context.csvs.keys_within(&object.meta().namespace)
}

fn in_namespaces(context: &Context, namespaces: &[String]) -> Vec<Key> {
    namespaces.iter().flat_map(|namespace| context.csvs.keys_within(namespace)).collect()
}

/// A group may have let go of an API that a CSV of any other namespace was refused.
fn members_and_rivals(context: &Context, group: &OperatorGroup) -> Vec<Key> {
    let mut keys = in_same_namespace(context, group);

    for reason in [Reason::InterOperatorGroupOwnerConflict, Reason::CannotModifyStaticOperatorGroupProvidedApis] {
        keys.extend(context.csvs.keys_with_reason(reason.as_str()));
    }
    keys
}

fn using_role(context: &Context, role: &Role) -> Vec<Key> {
    in_namespaces(context, &context.rbac.namespaces_using(role, &context.groups))
}

fn using_binding(context: &Context, binding: &Binding) -> Vec<Key> {
    in_namespaces(context, &bound_namespaces(binding, &context.groups))
}

/// The CSVs that list a CRD or an APIService, and those that it names as its owners.
fn using_api<T: Resource>(context: &Context, api: &T) -> Vec<Key> {
    let mut keys = context.csvs.keys_using_api(&api.meta().name);
    keys.extend(owners(api));
    keys
}

fn owners<T: Resource>(object: &T) -> Vec<Key> {
    owning_csvs(object.meta())
}
