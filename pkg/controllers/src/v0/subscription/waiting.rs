//! Keeps each waiting plan true: withdraws one that would no longer be made, and starts one that has been approved.
//!
//! Both happen here, in this order, so that an approval can never start a plan that is about to be withdrawn.

use std::collections::BTreeSet;

use anyhow::Result;
use olm_api::{InstallPlan, Key, Meta, field, installplan, kind, labels};
use olm_policy::plans::{self, Bundle, Chosen, Objection};
use olm_resolver::{Choice, Installed};
use serde_json::json;

use super::resolve::{self, Reconsidered};
use super::{Context, Namespace};
use crate::cluster::plans::is_starting;

/// What the held plans of a namespace mean for its next plan.
#[derive(Default)]
pub(super) struct Holds {
    /// The Subscriptions, by name, that must wait with a held plan.
    pub subscriptions: BTreeSet<String>,
    /// The packages that no other plan may install meanwhile.
    pub packages: BTreeSet<String>,
}

/// The packages of a held plan that have an obstacle, or that dependencies link to one that has.
/// `None` if the plan does not say where its obstacles are.
fn obstructed_packages(plan: &InstallPlan, choices: &[Choice]) -> Option<BTreeSet<String>> {
    let bundles: Vec<_> = choices.iter().map(|choice| Installed::from_bundle(&choice.bundle)).collect();
    let mut packages = BTreeSet::new();

    for set in olm_resolver::linked_sets(&bundles) {
        if set.iter().any(|bundle| plans::is_obstructed(plan, &bundle.name)) {
            packages.extend(set.iter().map(|bundle| bundle.package.clone()));
        }
    }
    (!packages.is_empty()).then_some(packages)
}

/// Sorts the Subscriptions of a held plan into those that wait with it, and those that get a plan of their own.
fn note_hold(namespace: &mut Namespace, plan: &InstallPlan, choices: &[Choice], holds: &mut Holds) {
    // A first install whose CSV exists can be upgraded like any other, which may well be what mends it.
    let names: Vec<_> = namespace.facts().outstanding(plan).into_iter().map(|bundle| bundle.name).collect();

    let obstructed = obstructed_packages(plan, choices);
    for subscription in namespace
        .subscriptions
        .iter()
        .filter(|other| names.iter().any(|name| name == field::text(&other.status.current_csv)))
    {
        let name = subscription.metadata.name.clone();
        let package = &subscription.spec.name;
        let is_own_plan = namespace.plan_of(subscription).is_some_and(|own| own.metadata.uid == plan.metadata.uid);

        if obstructed.as_ref().is_none_or(|obstructed| obstructed.contains(package)) {
            holds.subscriptions.insert(name);
            holds.packages.insert(package.clone());
        } else if is_own_plan {
            namespace.bystanders.insert(name);
        }
    }
    holds.packages.extend(obstructed.into_iter().flatten());
}

async fn withdraw(context: &Context, namespace: &Namespace, plan: &InstallPlan, objection: &Objection) -> Result<()> {
    context.client.delete(&kind::INSTALL_PLAN, &plan.metadata).await?;

    let message = format!("InstallPlan {} was withdrawn, because {objection}", plan.metadata.name);
    let names = &plan.spec.cluster_service_version_names;
    for subscription in namespace
        .subscriptions
        .iter()
        .filter(|other| names.iter().any(|name| name == field::text(&other.status.current_csv)))
    {
        context.recorder.normal(&kind::SUBSCRIPTION, &subscription.metadata, "InstallPlanWithdrawn", &message);
    }
    Ok(())
}

/// Takes bundles out of a plan. Their Subscriptions are then planned anew.
///
/// The spec goes first. After a crash in between, the steps that are left say what there is still to do.
async fn detach(context: &Context, plan: &InstallPlan, names: &BTreeSet<String>) -> Result<()> {
    let mut kept = plan.spec.cluster_service_version_names.clone();
    kept.retain(|name| !names.contains(name));
    let mut made_for = plan.csvs_by_subscription();
    made_for.retain(|_, name| !names.contains(name));

    let patch = json!({
        "metadata": {"annotations": {labels::SUBSCRIPTIONS: json!(made_for).to_string()}},
        "spec": {"clusterServiceVersionNames": kept},
    });
    let stored = context.client.patch_seen(&kind::INSTALL_PLAN, &plan.metadata, patch).await?;
    let plan = InstallPlan { metadata: Meta::of(&stored), ..plan.clone() };

    let mut status = plan.status.clone();
    status.plan.retain(|step| !names.contains(&step.resolving));
    status.bundle_lookups.retain(|lookup| !names.contains(&lookup.identifier));
    context.client.set_status(&kind::INSTALL_PLAN, &plan, &status).await?;
    Ok(())
}

/// Whether the API server has the same specs as the cache. Subscriptions and plans come by different watches, so an
/// approval can be seen before a rejection that was written earlier.
async fn is_cache_current(context: &Context, namespace: &Namespace) -> Result<bool> {
    let version = |metadata: &Meta| (metadata.uid.clone(), metadata.generation);

    let listed = context.client.list(&kind::SUBSCRIPTION, &namespace.name, "").await?;
    let live = listed.iter().map(Meta::of).filter(|metadata| !metadata.is_deleting());
    let live: BTreeSet<_> = live.map(|metadata| version(&metadata)).collect();

    Ok(live == namespace.subscriptions.iter().map(|subscription| version(&subscription.metadata)).collect())
}

/// Whether dependencies link the chosen bundles to a version that is being rolled back. Whether they can do with the
/// earlier version is known once that is back.
fn awaits_rollback(namespace: &Namespace, choices: &[Choice]) -> bool {
    let leaving = namespace.leaving();
    let mut operators: Vec<_> = choices.iter().map(|choice| Installed::from_bundle(&choice.bundle)).collect();
    operators.extend(leaving.iter().filter_map(|name| namespace.csv(name)).map(|csv| Installed::of(csv, None)));

    let is_leaving = |operator: &&Installed| leaving.contains(&operator.name);
    let is_mixed = |set: &Vec<&Installed>| set.iter().any(is_leaving) && !set.iter().all(is_leaving);
    !leaving.is_empty() && olm_resolver::linked_sets(&operators).iter().any(is_mixed)
}

/// With independent plans, a plan needs no approval once none of its Subscriptions is Manual.
fn needs_no_approval(context: &Context, namespace: &Namespace, plan: &InstallPlan) -> bool {
    let subscriptions = &namespace.subscriptions;
    let mut current_plans = subscriptions.iter().filter_map(|subscription| namespace.plan_of(subscription));
    let mut owners = subscriptions.iter().filter(|subscription| plan.metadata.is_owned_by(&subscription.metadata));

    context.own.independent_plans
        && current_plans.any(|current| current.metadata.uid == plan.metadata.uid)
        && owners.all(|owner| !owner.spec.is_manual())
}

/// Moves on a plan in phase `RequiresApproval` that still stands.
async fn release(context: &Context, namespace: &Namespace, plan: &InstallPlan, choices: &[Choice]) -> Result<()> {
    if !plan.spec.approved {
        if needs_no_approval(context, namespace, plan) {
            let patch = json!({"spec": {"approval": "Automatic", "approved": true}});
            context.client.patch_seen(&kind::INSTALL_PLAN, &plan.metadata, patch).await?;
        }
        return Ok(());
    }

    if !awaits_rollback(namespace, choices) && is_cache_current(context, namespace).await? {
        let status = installplan::Status { phase: Some(installplan::Phase::Installing), ..plan.status.clone() };
        context.client.set_status(&kind::INSTALL_PLAN, plan, &status).await?;
    }
    Ok(())
}

fn as_bundle(choice: &Choice) -> Bundle {
    Bundle {
        name: choice.bundle.name.clone(),
        catalog: Some(choice.catalog.clone()),
        replaces: choice.replaces.clone(),
    }
}

enum Verdict {
    Withdraw(Objection),
    /// These bundles are better off in another plan.
    Detach(BTreeSet<String>),
    /// With what resolution chooses for the plan, or nothing if that cannot be told.
    Stands(Vec<Choice>),
    /// Another plan is creating its CSVs, and wakes the namespace when it has.
    Later,
    Solving,
}

async fn judge(context: &Context, key: &Key, namespace: &Namespace, plan: &InstallPlan) -> Result<Verdict> {
    let facts = namespace.facts();
    if let Some(objection) = facts.abandoned(plan) {
        return Ok(Verdict::Withdraw(objection));
    }

    let detachable = facts.detachable(plan);
    if !detachable.is_empty() {
        return Ok(Verdict::Detach(detachable));
    }

    if !facts.is_waiting(plan) {
        return Ok(Verdict::Stands(Vec::new()));
    }
    if let Some(objection) = facts.objection(plan) {
        return Ok(Verdict::Withdraw(objection));
    }
    if namespace.plans.iter().any(|other| is_starting(other)) {
        return Ok(Verdict::Later);
    }

    let outstanding = facts.outstanding(plan);
    if outstanding.is_empty() || plan.rolled_back_csv().is_some() {
        return Ok(Verdict::Stands(Vec::new()));
    }

    Ok(match resolve::reconsider(context, key, namespace, plan, &outstanding).await? {
        Reconsidered::Solving => Verdict::Solving,
        Reconsidered::Unknown => Verdict::Stands(Vec::new()),
        Reconsidered::Chosen { choices, includes_neighbours } => {
            let chosen = Chosen { bundles: choices.iter().map(as_bundle).collect(), includes_neighbours };
            plans::compare(&outstanding, &chosen).map_or(Verdict::Stands(choices), Verdict::Withdraw)
        }
    })
}

/// Returns `None` while a resolution goes on in the background, which wakes the namespace when it ends.
pub(super) async fn review(context: &Context, key: &Key, namespace: &mut Namespace) -> Result<Option<Holds>> {
    let mut holds = Holds::default();

    for plan in namespace.plans.clone() {
        if !namespace.subscriptions.iter().any(|subscription| plans::is_for(&plan, subscription)) {
            continue;
        }

        match judge(context, key, namespace, &plan).await? {
            Verdict::Solving => return Ok(None),
            Verdict::Withdraw(objection) => {
                withdraw(context, namespace, &plan, &objection).await?;
                namespace.take_in(context, &plan.metadata.key());
            }
            Verdict::Detach(names) => {
                detach(context, &plan, &names).await?;
                namespace.take_in(context, &plan.metadata.key());
            }
            Verdict::Stands(choices) if plan.status.phase == Some(installplan::Phase::RequiresApproval) => {
                release(context, namespace, &plan, &choices).await?;
                namespace.take_in(context, &plan.metadata.key());
            }
            Verdict::Stands(choices) if plan.is_held() => note_hold(namespace, &plan, &choices, &mut holds),
            Verdict::Stands(_) | Verdict::Later => {}
        }
    }
    Ok(Some(holds))
}
