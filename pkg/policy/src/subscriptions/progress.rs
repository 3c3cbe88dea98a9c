//! Works out each Subscription's plan, CSVs and state from the plans and CSVs around it.
//!
//! A plan names the Subscriptions that it was made for, so a crash between making a plan and saying so in their
//! statuses loses nothing.

use olm_api::{
    Conditions, InstallPlan, Subscription,
    condition::ReadinessType,
    field,
    installplan::Phase,
    kind, labels,
    subscription::{PlanRef, Reason, State},
};
use olm_resolver::Installed;

use crate::plans::{Namespace, is_starting};

/// Brings the status of every Subscription up to date.
pub fn follow(namespace: &mut Namespace) {
    // One at a time, so that each sees the CSVs that those before it have claimed.
    for index in 0..namespace.subscriptions.len() {
        let mut subscription = namespace.subscriptions[index].clone();

        link_newest_plan(namespace, &mut subscription);
        if namespace.current_csv(&subscription).is_none() && !has_usable_plan(namespace, &subscription) {
            fall_back_to_running_csv(namespace, &mut subscription);
        }
        set_state(namespace, &mut subscription);

        namespace.subscriptions[index] = subscription;
    }
}

/// Whether a Subscription's new status will be out of date in moments, and misleads nobody by waiting for that.
///
/// That is so while the plan of a first install is on its first attempt. An upgrade is shown at once, since the stored
/// status says that the Subscription is ready, and so is the end of a stall.
pub fn is_passing(namespace: &Namespace, stored: &Subscription, new: &Subscription) -> bool {
    let is_first_install = stored.status.installed_csv.is_none();
    let is_stalled = stored.status.conditions.find(ReadinessType::Stalled).is_some();
    let has_starting_plan = namespace.plan_of(new).is_some_and(|plan| is_starting(plan));

    new.status != stored.status && is_first_install && !is_stalled && has_starting_plan
}

/// Whether a Subscription is new, or is installing a version with nothing in its way.
pub fn is_installing(subscription: &Subscription) -> bool {
    let ready = subscription.status.conditions.find(ReadinessType::Ready);

    ready.is_none_or(|ready| ready.reason == Reason::Installing)
}

fn link_newest_plan(namespace: &Namespace, subscription: &mut Subscription) {
    for plan in &namespace.plans {
        // A plan gets its status in a second write, and does not count until then.
        if plan.status.phase.is_none() || plan.spec.generation <= subscription.status.install_plan_generation {
            continue;
        }

        if let Some(csv_name) = plan.csvs_by_subscription().remove(&subscription.metadata.uid) {
            link(subscription, plan, field::optional(csv_name));
        } else if is_new_dependency_of(subscription, plan) {
            link(subscription, plan, subscription.spec.starting_csv.clone());
        }
    }
}

/// Whether the plan created this Subscription for a dependency. It could not name it, as there was no UID yet.
fn is_new_dependency_of(subscription: &Subscription, plan: &InstallPlan) -> bool {
    subscription.status.install_plan_ref.is_none()
        && subscription.metadata.annotation(labels::GENERATED_BY) == plan.metadata.name
}

fn link(subscription: &mut Subscription, plan: &InstallPlan, csv_name: Option<String>) {
    let status = &mut subscription.status;

    if plan.rolled_back_csv().is_some() {
        status.previous_csv = None;
        status.trial_csv = None;
    } else if status.installed_csv.is_some() && subscription.spec.rolls_back() {
        status.trial_csv.clone_from(&csv_name);
    }

    let reference = plan.metadata.reference(&kind::INSTALL_PLAN);
    status.installplan = Some(PlanRef {
        api_version: reference.api_version.clone(),
        kind: reference.kind.clone(),
        name: reference.name.clone(),
        uuid: reference.uid.clone(),
    });
    status.install_plan_ref = Some(reference);
    status.install_plan_generation = plan.spec.generation;
    status.current_csv = csv_name;
}

/// Whether a Subscription's plan exists, and still stands for its current CSV.
fn has_usable_plan(namespace: &Namespace, subscription: &Subscription) -> bool {
    let Some(plan) = namespace.plan_of(subscription) else {
        return false;
    };

    let current_csv = subscription.status.current_csv.as_ref();
    let is_planned = current_csv.is_some_and(|name| plan.spec.cluster_service_version_names.contains(name));
    let is_detached = plan.metadata.annotations.contains_key(labels::SUBSCRIPTIONS) && !is_planned;

    // A failed plan is not retried once a later one has taken part of its work, so the rest is planned anew.
    let is_given_up = plan.status.phase == Some(Phase::Failed)
        && namespace.subscriptions.iter().any(|other| other.spec.has_failure_policy())
        && plan.is_superseded(&namespace.plans);

    !is_detached && !is_given_up
}

fn fall_back_to_running_csv(namespace: &Namespace, subscription: &mut Subscription) {
    let running_csv = match namespace.installed_csv(subscription) {
        Some(installed) => Some(installed.metadata.name.clone()),
        None => unclaimed_csv(namespace, &subscription.spec.name),
    };

    subscription.status.install_plan_ref = None;
    subscription.status.installplan = None;
    subscription.status.current_csv = running_csv;
}

/// The newest CSV of a package whose CSVs no Subscription claims, as after a Subscription is made anew.
fn unclaimed_csv(namespace: &Namespace, package: &str) -> Option<String> {
    let csvs: Vec<_> = namespace
        .csvs
        .iter()
        .filter(|csv| !csv.metadata.is_deleting() && Installed::of(csv, None).package == package)
        .collect();

    if csvs.iter().any(|csv| is_claimed(namespace, &csv.metadata.name)) {
        return None;
    }

    let mut names = csvs.iter().map(|csv| &csv.metadata.name);
    names.find(|name| !csvs.iter().any(|other| other.spec.replaces_name(name))).cloned()
}

fn is_claimed(namespace: &Namespace, csv_name: &str) -> bool {
    namespace.subscriptions.iter().any(|subscription| {
        let status = &subscription.status;
        status.installed_csv.as_deref() == Some(csv_name) || status.current_csv.as_deref() == Some(csv_name)
    })
}

fn set_state(namespace: &Namespace, subscription: &mut Subscription) {
    // As under upstream OLM, a CSV counts as installed once it exists, in whatever phase.
    if let Some(current) = namespace.current_csv(subscription) {
        let status = &mut subscription.status;

        if status.installed_csv.is_some() && current.spec.replaces == status.installed_csv {
            status.previous_csv.clone_from(&status.installed_csv);
        }
        status.installed_csv.clone_from(&status.current_csv);
        status.state = Some(State::AtLatestKnown);
        return;
    }

    let may_skip_failure = namespace.fails_forward() || subscription.spec.has_failure_policy();

    subscription.status.state = if subscription.status.current_csv.is_none() {
        None
    } else if may_skip_failure && namespace.has_failed_plan(subscription) {
        Some(State::UpgradeFailed)
    } else {
        Some(State::UpgradePending)
    };
}

#[cfg(test)]
mod tests;
