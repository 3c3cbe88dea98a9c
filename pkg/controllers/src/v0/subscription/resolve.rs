//! Decides what a namespace should install next, and has that planned.
//!
//! A Subscription that cannot go on is set aside with its cause, and the others are resolved without it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use olm_api::{
    Condition, OperatorGroup, Subscription,
    subscription::{ConditionType, Reason, State},
};
use olm_policy::{
    plans::{Namespace, held::HeldPlans},
    subscriptions::next_plan,
};
use olm_resolver::{Choice, Installed, Stranding};

use super::{
    Context,
    fetch::{self, Bundle, Fetched, Missing},
    holds::{Admit, Restraints},
    namespace_key, pin, plan,
    round::Round,
    status,
};
use crate::{cluster::NoUsableGroup, content::Fetching, holds, solver};

/// A pull that ends within this is not worth a status write.
const QUIET_PERIOD: Duration = Duration::from_secs(1);

/// The types of the conditions that say why a Subscription was set aside.
const RESOLUTION_TYPES: &[ConditionType] =
    &[ConditionType::ResolutionFailed, ConditionType::BundleUnpacking, ConditionType::BundleUnpackFailed];

pub(super) struct Outcome {
    pub next: Next,
    /// Whether the catalogs were consulted, so that no upgrade can be due that is not planned.
    pub is_resolved: bool,
    /// The upgrade that each Subscription is denied for the sake of an operator elsewhere, by name.
    pub held_back: BTreeMap<String, Stranding>,
}

impl Outcome {
    /// There was nothing to resolve, or no way to.
    const SKIPPED: Self = Self { next: Next::OnChange, is_resolved: false, held_back: BTreeMap::new() };

    /// A resolution goes on in the background, and wakes the namespace when it ends.
    pub const SOLVING: Self = Self::SKIPPED;
}

/// When to look at the namespace again.
#[derive(Clone, Copy)]
pub(super) enum Next {
    OnChange,
    /// A bundle could not be had, or a plan could not be written.
    Retry,
    /// After this long, and with no status written before then.
    Quietly(Duration),
}

/// The bundles of the next plan. There are none unless some Subscription moves.
pub(super) struct Decision {
    pub bundles: Vec<Bundle>,
    next: Next,
}

impl Decision {
    fn no_plan(next: Next) -> Self {
        Self { bundles: Vec::new(), next }
    }
}

/// All that the rounds of one reconcile are made from.
pub(super) struct Resolver<'a> {
    pub context: &'a Context,
    pub namespace: &'a Namespace,
    group: &'a OperatorGroup,
    pub held_plans: &'a HeldPlans,
    pub restraints: &'a Restraints,
}

pub(super) async fn advance(
    context: &Context,
    namespace: &mut Namespace,
    group: Result<Arc<OperatorGroup>, NoUsableGroup>,
    held_plans: &HeldPlans,
    restraints: &Restraints,
) -> Result<Outcome> {
    let group = match group {
        Ok(group) => group,
        Err(cause) => {
            show_lack_of_group(namespace, cause);
            return Ok(Outcome::SKIPPED);
        }
    };

    if is_fully_planned(namespace) {
        // Each has its plan, whatever upstream, or an earlier round, said on the way there.
        show_causes(namespace, &BTreeMap::new());
        return Ok(Outcome::SKIPPED);
    }
    if namespace.has_starting_plan() {
        return Ok(Outcome::SKIPPED);
    }

    let resolver = Resolver { context, namespace, group: &group, held_plans, restraints };
    let mut round = resolver.round(None);
    let Some(whole) = resolver.decide(&mut round).await? else {
        return Ok(Outcome::SOLVING);
    };

    let mut next = whole.next;
    let Some(Decision { bundles, .. }) = resolver.first_part(whole).await? else {
        return Ok(Outcome::SOLVING);
    };

    if !bundles.is_empty() {
        let gains = resolver.gains(&bundles);

        if let Err(error) = resolver.planner(&gains).create_all(&bundles, &round.input.installed).await {
            note_unwritten_plan(&mut round, &bundles, &error);
            next = Next::Retry;
        }
        context.reload_plans(namespace);
    } else if resolver.plan_ahead().await? {
        context.reload_plans(namespace);
    }

    // What a catalog that is still loading might mend is not yet a failure, nor yet mended.
    if !round.is_loading() || !bundles.is_empty() {
        show_causes(namespace, &round.conditions);

        for subscription in &mut namespace.subscriptions {
            subscription.status.cause = round.causes.get(&subscription.metadata.name).cloned();
        }
    }

    let awaits_catalog =
        |subscription: &Subscription| context.catalogs.state(&subscription.spec.catalog()).is_loading();
    let is_resolved = !round.is_loading() || !namespace.subscriptions.iter().any(awaits_catalog);
    Ok(Outcome { next, is_resolved, held_back: round.held_back })
}

/// Whether every Subscription waits for a plan, and no plan is held.
fn is_fully_planned(namespace: &Namespace) -> bool {
    let is_pending = |subscription: &Subscription| subscription.status.state == Some(State::UpgradePending);

    namespace.subscriptions.iter().all(is_pending) && !namespace.plans.iter().any(|plan| plan.is_held())
}

fn show_lack_of_group(namespace: &mut Namespace, cause: NoUsableGroup) {
    let message = format!("waiting for namespace {} to have exactly one OperatorGroup: {cause}", namespace.name);
    let condition = Condition::new(ConditionType::ResolutionFailed, true, Reason::ErrorPreventedResolution, message);

    for subscription in &mut namespace.subscriptions {
        status::show_one_of(subscription, RESOLUTION_TYPES, Some(&condition));
    }
}

/// Shows why each Subscription was set aside. `causes` is by name, and one that has none loses its old cause.
fn show_causes(namespace: &mut Namespace, causes: &BTreeMap<String, Condition>) {
    for subscription in &mut namespace.subscriptions {
        let cause = causes.get(&subscription.metadata.name);
        status::show_one_of(subscription, RESOLUTION_TYPES, cause);
    }
}

fn note_unwritten_plan(round: &mut Round, bundles: &[Bundle], error: &anyhow::Error) {
    let message = format!("{error:#}");
    let condition = Condition::new(ConditionType::BundleUnpackFailed, true, Reason::EnsureInstallPlanFailed, message);

    for bundle in bundles {
        if let Some(name) = &bundle.choice.request {
            round.conditions.insert(name.clone(), condition.clone());
        }
    }
}

impl Resolver<'_> {
    /// The round from which the next plan is made. It leaves out what has failed, what must wait with a held plan, and
    /// the held versions of every Subscription but the one that is `planned_ahead`.
    pub fn round(&self, planned_ahead: Option<&Subscription>) -> Round {
        let Self { context, namespace, group, held_plans, restraints } = *self;

        let mut round = Round::new(context, namespace, group);
        let mut held_packages = held_plans.packages.clone();

        for subscription in &namespace.subscriptions {
            let name = &subscription.metadata.name;
            round.pass_over(subscription, &next_plan::passed_over(namespace, subscription));

            if planned_ahead.is_none_or(|ahead| ahead.metadata.name != *name) {
                restraints.exclude(&mut round.input, subscription, Admit::Free);
            }

            if !next_plan::gives_up(namespace, subscription) {
                if held_plans.waiting.contains(name) {
                    round.set_aside(name, None);
                }
            } else if would_start_from_older(context, namespace, subscription) {
                round.set_aside(name, None);
            } else {
                held_packages.remove(&subscription.spec.name);
            }
        }

        for package in &held_packages {
            round.exclude_package(package);
        }
        round
    }

    /// Resolves until every chosen bundle can be had. `None` while a resolution goes on in the background.
    pub async fn decide(&self, round: &mut Round) -> Result<Option<Decision>> {
        let Self { context, namespace, held_plans, .. } = *self;
        let key = namespace_key(&namespace.name);
        let mut next = Next::OnChange;

        for _ in 0..solver::MAX_QUESTIONS {
            let Some(choices) = round.resolve(&context.solver, &context.queue).await? else {
                return Ok(None);
            };
            if round.is_unsure_of(&choices) || !moves_any(namespace, &choices, held_plans) {
                break;
            }

            let Fetched { bundles, missing } =
                tokio::task::block_in_place(|| fetch::fetch_all(context, &key, &choices, &round.input.sources))?;
            if bundles.iter().any(|bundle| self.has_moved(bundle)) {
                // The next reconcile sees the new digest, and starts the bundle's age again.
                return Ok(Some(Decision::no_plan(Next::Quietly(QUIET_PERIOD))));
            }
            if missing.is_empty() {
                return Ok(Some(Decision { bundles, next }));
            }
            if missing.iter().any(has_just_begun) {
                return Ok(Some(Decision::no_plan(Next::Quietly(QUIET_PERIOD))));
            }

            next = Next::Retry;
            if !set_aside_waiting(round, &choices, &missing) {
                break;
            }
        }
        Ok(Some(Decision::no_plan(next)))
    }

    fn has_moved(&self, bundle: &Bundle) -> bool {
        let owner = self.namespace.subscriptions.iter().find(|owner| plan::is_for(&bundle.choice, owner));
        let holds =
            owner.filter(|owner| !self.restraints.is_held(owner)).and_then(|owner| self.restraints.holds(owner));

        holds.is_some_and(|holds| holds::has_moved(holds, &bundle.choice.bundle, &bundle.content))
    }
}

/// Under `onFailure`, only a newer version takes the place of a first install that failed or is held.
fn would_start_from_older(context: &Context, namespace: &Namespace, subscription: &Subscription) -> bool {
    namespace.installed_csv(subscription).is_none()
        && subscription.spec.has_failure_policy()
        && !pin::has_newer_start(&context.catalogs, subscription)
}

fn moves_any(namespace: &Namespace, choices: &[Choice], held_plans: &HeldPlans) -> bool {
    choices.iter().any(|choice| {
        let owner = namespace.subscriptions.iter().find(|subscription| plan::is_for(choice, subscription));
        owner.is_some_and(|owner| next_plan::moves(owner, &choice.bundle.name, held_plans))
    })
}

fn has_just_begun(missing: &Missing) -> bool {
    matches!(missing.fetching, Fetching::Since(start) if start.elapsed() < QUIET_PERIOD)
}

/// Sets aside the Subscriptions that wait for a bundle. Returns false if that changes nothing.
fn set_aside_waiting(round: &mut Round, choices: &[Choice], missing: &[Missing]) -> bool {
    // Subscriptions' own bundles come first. Without those that are missing, a missing dependency may not be needed.
    let subscribed = missing.iter().take_while(|bundle| bundle.choice.request.is_some()).count();
    let mut is_changed = false;

    for bundle in missing.iter().take(subscribed.max(1)) {
        let cause = unpacking_condition(bundle);

        for name in waiting_for(bundle.choice, choices, round) {
            is_changed |= round.set_aside(&name, Some(cause.clone()));
        }
    }
    is_changed
}

/// The names of the Subscriptions that cannot move without this choice.
fn waiting_for(missing: &Choice, choices: &[Choice], round: &Round) -> Vec<String> {
    if let Some(name) = &missing.request {
        return vec![name.clone()];
    }

    // It is a dependency. The resolver does not say whose, so it counts for all that have any.
    let dependents = choices.iter().filter(|choice| Installed::from_bundle(&choice.bundle).has_dependencies());
    let names: Vec<_> = dependents.filter_map(|choice| choice.request.clone()).collect();

    if names.is_empty() { round.movable() } else { names }
}

fn unpacking_condition(missing: &Missing) -> Condition {
    match &missing.fetching {
        Fetching::Since(_) => {
            let message = format!("pulling {}", missing.choice.bundle.image);
            Condition::new(ConditionType::BundleUnpacking, true, Reason::UnpackingInProgress, message)
        }
        Fetching::Failed(cause) => {
            let message = format!("bundle unpacking failed: {cause:.2000}");
            Condition::new(ConditionType::BundleUnpackFailed, true, Reason::BundleUnpackFailed, message)
        }
        Fetching::Refused(cause) => {
            Condition::new(ConditionType::BundleUnpackFailed, true, Reason::SignatureRefused, format!("{cause:.2000}"))
        }
    }
}
