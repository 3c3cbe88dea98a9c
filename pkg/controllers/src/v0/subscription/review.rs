//! Keeps each waiting plan true: withdraws one that would no longer be made, and starts one that has been approved.
//!
//! Both happen here, in this order, so that an approval can never start a plan that is about to be withdrawn.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use olm_api::{
    InstallPlan, Meta,
    installplan::{Approval, Phase, Status},
    json, kind, labels,
    subscription::State,
};
use olm_policy::plans::{
    Namespace,
    approval::{self, Say},
    held::HeldPlans,
    holds::{self, Effect, NewRights},
    review::{self, Bundle, Objection, Scope, Verdict},
};
use olm_resolver::Installed;
use serde_json::json;

use super::{
    Context,
    holds::{Admit, Restraints},
    round::Round,
};

/// Returns `None` while a resolution goes on in the background, which wakes the namespace when it ends.
pub(super) async fn review_plans(
    context: &Context,
    namespace: &mut Namespace,
    restraints: &Restraints,
) -> Result<Option<HeldPlans>> {
    let mut held_plans = HeldPlans::default();

    for plan in namespace.plans.clone() {
        if !namespace.is_for_subscription(&plan) {
            continue;
        }

        // What resolution chooses for the plan now. It stays empty if that was not asked, or cannot be told.
        let mut chosen = Vec::new();

        match review::verdict(namespace, &plan) {
            Verdict::Stands => {}
            Verdict::Later => continue,
            Verdict::Withdraw(objection) => {
                withdraw(context, namespace, &plan, &objection).await?;
                continue;
            }
            Verdict::Detach(csv_names) => {
                detach(context, namespace, &plan, &csv_names).await?;
                continue;
            }
            Verdict::ResolveAgain(outstanding) => {
                match resolve_again(context, namespace, restraints, &plan, &outstanding).await? {
                    Resolved::Solving => return Ok(None),
                    Resolved::Unknown => {}
                    Resolved::AsPlanned(bundles) => chosen = bundles,
                    Resolved::Otherwise(objection) => {
                        withdraw(context, namespace, &plan, &objection).await?;
                        continue;
                    }
                }
            }
        }

        match holds::effect(namespace, &plan, |subscription| restraints.is_held(subscription)) {
            Effect::Free => {}
            Effect::Waits if plan.spec.approved => continue,
            Effect::Waits => {}
            // The upgrades that are free keep their approval.
            Effect::Divided(held_csvs) if plan.spec.approved => {
                detach(context, namespace, &plan, &held_csvs).await?;
                continue;
            }
            Effect::Divided(_) => {
                withdraw(context, namespace, &plan, &Objection::PartlyHeld).await?;
                continue;
            }
        }

        if plan.status.phase == Some(Phase::RequiresApproval) {
            if plan.spec.approved {
                start(context, namespace, &plan, &chosen).await?;
            } else {
                approve_if_automatic(context, namespace, restraints, &plan).await?;
            }
            context.reload_plan(namespace, &plan.metadata.key());
        } else if plan.is_held() {
            held_plans.add(namespace, &plan, &chosen);
        }
    }
    Ok(Some(held_plans))
}

/// What resolution would choose now in the place of a waiting plan.
enum Resolved {
    AsPlanned(Vec<Installed>),
    Otherwise(Objection),
    /// A catalog is down or loading, or a Subscription is busy. None of these says anything against the plan.
    Unknown,
    /// The answer is being worked out in the background.
    Solving,
}

/// Resolves for the Subscriptions of one plan, with the others kept where they are. The plan is then judged by what it
/// would do if it ran now, whatever becomes of its neighbours' plans.
async fn resolve_again(
    context: &Context,
    namespace: &Namespace,
    restraints: &Restraints,
    plan: &InstallPlan,
    outstanding: &[Bundle],
) -> Result<Resolved> {
    let Some(group) = &namespace.group else {
        return Ok(Resolved::Unknown);
    };

    let mut round = Round::new(context, namespace, group);
    if !outstanding.iter().filter_map(|bundle| bundle.catalog.as_ref()).all(|catalog| round.has_catalog(catalog)) {
        return Ok(Resolved::Unknown);
    }

    let mut own_subscriptions = Vec::new();
    let mut scope = Scope::OnlyThePlan;

    for subscription in &namespace.subscriptions {
        let status = &subscription.status;
        let is_own = outstanding.iter().any(|bundle| status.current_csv.as_ref() == Some(&bundle.name));
        let is_on_its_way = status.state == Some(State::UpgradePending)
            && namespace.plan_of(subscription).is_some_and(|its_plan| !its_plan.is_held());

        restraints.exclude(&mut round.input, subscription, Admit::Soonest);
        if is_own {
            round.pass_over(subscription, &plan.passed_over_csvs());
            own_subscriptions.push(&subscription.metadata.name);
        } else if context.has_independent_plans && is_on_its_way {
            // Independent plans come from one resolution, in which one operator may have given up an API to another.
            scope = Scope::WithNeighbours;
        } else {
            round.set_aside(&subscription.metadata.name, None);
        }
    }

    let Some(choices) = round.resolve(&context.review_solver, &context.queue).await? else {
        return Ok(Resolved::Solving);
    };
    if round.is_unsure_of(&choices) || own_subscriptions.into_iter().any(|name| round.undecided.contains(name)) {
        return Ok(Resolved::Unknown);
    }

    let chosen: Vec<_> = choices.iter().map(Bundle::of_choice).collect();
    if let Some(objection) = review::compare(outstanding, &chosen, scope) {
        return Ok(Resolved::Otherwise(objection));
    }
    Ok(Resolved::AsPlanned(choices.iter().map(|choice| Installed::from_bundle(&choice.bundle)).collect()))
}

async fn withdraw(
    context: &Context,
    namespace: &mut Namespace,
    plan: &InstallPlan,
    objection: &Objection,
) -> Result<()> {
    context.client.delete(&kind::INSTALL_PLAN, &plan.metadata).await?;

    let message = format!("InstallPlan {} was withdrawn, because {objection}", plan.metadata.name);
    for subscription in namespace.subscriptions_to(&plan.spec.cluster_service_version_names) {
        context.recorder.normal(&kind::SUBSCRIPTION, &subscription.metadata, "InstallPlanWithdrawn", &message);
    }

    context.reload_plan(namespace, &plan.metadata.key());
    Ok(())
}

/// Takes bundles out of a plan. Their Subscriptions are then planned anew.
///
/// The spec goes first. After a crash in between, the steps that are left say what there is still to do.
async fn detach(
    context: &Context,
    namespace: &mut Namespace,
    plan: &InstallPlan,
    csv_names: &BTreeSet<String>,
) -> Result<()> {
    let mut kept_csvs = plan.spec.cluster_service_version_names.clone();
    kept_csvs.retain(|name| !csv_names.contains(name));

    let mut csvs_by_subscription = plan.csvs_by_subscription();
    csvs_by_subscription.retain(|_, name| !csv_names.contains(name));

    let patch = json!({
        "metadata": {"annotations": {labels::SUBSCRIPTIONS: json::of(&csvs_by_subscription).to_string()}},
        "spec": {"clusterServiceVersionNames": kept_csvs},
    });
    let stored = context.client.patch_seen(&kind::INSTALL_PLAN, &plan.metadata, patch).await?;
    let patched = InstallPlan { metadata: Meta::of(&stored), ..plan.clone() };

    let mut status = plan.status.clone();
    status.plan.retain(|step| !csv_names.contains(&step.resolving));
    status.bundle_lookups.retain(|lookup| !csv_names.contains(&lookup.identifier));
    context.client.set_status(&kind::INSTALL_PLAN, &patched, &status).await?;

    context.reload_plan(namespace, &plan.metadata.key());
    Ok(())
}

/// Approves a plan that still stands, if nothing asks for an approval any more.
async fn approve_if_automatic(
    context: &Context,
    namespace: &mut Namespace,
    restraints: &Restraints,
    plan: &InstallPlan,
) -> Result<()> {
    let say = if context.has_independent_plans { Say::Owners } else { Say::WholeNamespace };
    if !approval::has_become_automatic(namespace, plan, say) {
        return Ok(());
    }

    match holds::new_rights(namespace, plan, |subscription| restraints.holds_new_rights(subscription)) {
        NewRights::Held => {}
        NewRights::Unchecked => withdraw(context, namespace, plan, &Objection::RightsUnchecked).await?,
        NewRights::NotHeld => {
            if is_snapshot_current(context, namespace).await? {
                let patch = json!({"spec": {"approval": Approval::Automatic, "approved": true}});
                context.client.patch_seen(&kind::INSTALL_PLAN, &plan.metadata, patch).await?;
            }
        }
    }
    Ok(())
}

/// Starts an approved plan that still stands.
async fn start(context: &Context, namespace: &Namespace, plan: &InstallPlan, chosen: &[Installed]) -> Result<()> {
    if !approval::awaits_rollback(namespace, chosen) && is_snapshot_current(context, namespace).await? {
        let status = Status { phase: Some(Phase::Installing), ..plan.status.clone() };
        context.client.set_status(&kind::INSTALL_PLAN, plan, &status).await?;
    }
    Ok(())
}

/// Whether the API server has the same specs of Subscriptions as the snapshot. Subscriptions and plans come by
/// different watches, so an approval can be seen before a rejection that was written earlier.
async fn is_snapshot_current(context: &Context, namespace: &Namespace) -> Result<bool> {
    let listed = context.client.list(&kind::SUBSCRIPTION, &namespace.name, "").await?;
    let live: Vec<_> = listed.iter().map(Meta::of).filter(|metadata| !metadata.is_deleting()).collect();
    let seen = namespace.subscriptions.iter().map(|subscription| &subscription.metadata);

    Ok(generations_by_uid(&live) == generations_by_uid(seen))
}

fn generations_by_uid<'a>(objects: impl IntoIterator<Item = &'a Meta>) -> BTreeMap<&'a str, i64> {
    objects.into_iter().map(|metadata| (metadata.uid.as_str(), metadata.generation)).collect()
}
