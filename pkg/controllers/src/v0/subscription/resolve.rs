//! Decides what a namespace should install next. A Subscription that cannot go on is set aside with its cause, and
//! the others are resolved without it.

use std::time::Duration;

use anyhow::{Context as _, Result};
use olm_api::{Condition, Conditions, InstallPlan, Key, OperatorGroup, Subscription, field, subscription};
use olm_catalog::budget::{self, MAX_PLAN};
use olm_policy::plans::Bundle;
use olm_resolver::{Choice, Installed, Source};

use super::{
    Context, Namespace, pin,
    plan::{self, Item},
    round::Round,
    status::{RESOLUTION_FAILED, UNPACK_FAILED, UNPACKING},
    waiting::Holds,
};
use crate::{content::Fetching, solver};

/// A fetch that ends within this is not worth a status write.
const QUIET: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Settled,
    Retry,
    /// Nothing need be written before then.
    Soon(Duration),
    /// The resolution goes on in the background, and wakes the namespace when it ends.
    Solving,
}

/// What resolution would choose now in place of a waiting plan.
pub(super) enum Reconsidered {
    Chosen {
        choices: Vec<Choice>,
        includes_neighbours: bool,
    },
    /// A catalog is down or loading, or a Subscription is busy. None of these says anything against the plan.
    Unknown,
    Solving,
}

/// Resolves for the Subscriptions of one plan, with the others kept where they are. The plan is then judged by what it
/// would do if it ran now, whatever becomes of its neighbours' plans.
pub(super) async fn reconsider(
    context: &Context,
    key: &Key,
    namespace: &Namespace,
    plan: &InstallPlan,
    outstanding: &[Bundle],
) -> Result<Reconsidered> {
    let Ok(group) = &namespace.group else { return Ok(Reconsidered::Unknown) };
    let mut round = Round::new(context, namespace, group);

    let is_loaded = |catalog: &Key| round.input.sources.iter().any(|source| source.key == *catalog);
    if !outstanding.iter().flat_map(|bundle| &bundle.catalog).all(is_loaded) {
        return Ok(Reconsidered::Unknown);
    }

    let mut own = Vec::new();
    let mut includes_neighbours = false;
    for subscription in &namespace.subscriptions {
        let status = &subscription.status;
        let is_on_its_way = status.state == Some(subscription::State::UpgradePending)
            && namespace.plan_of(subscription).is_some_and(|plan| !plan.is_held());

        if outstanding.iter().any(|bundle| bundle.name == field::text(&status.current_csv)) {
            round.pass_over(subscription, &plan.passed_over_csvs());
            own.push(&subscription.metadata.name);
        } else if context.own.independent_plans && is_on_its_way {
            // Independent plans come from one resolution, in which one operator may have given up an API to another.
            includes_neighbours = true;
        } else {
            round.set_aside(&subscription.metadata.name, None);
        }
    }

    let Some(choices) = round.choices(context, &context.own.reviewer, key).await? else {
        return Ok(Reconsidered::Solving);
    };
    if round.is_unsure(&choices) || own.into_iter().any(|name| round.undecided.contains(name)) {
        return Ok(Reconsidered::Unknown);
    }
    Ok(Reconsidered::Chosen { choices, includes_neighbours })
}

/// The round from which the next plan is made.
fn next_round(context: &Context, namespace: &Namespace, group: &OperatorGroup, holds: &Holds) -> Round {
    let mut round = Round::new(context, namespace, group);
    let mut held_packages = holds.packages.clone();

    for subscription in &namespace.subscriptions {
        let name = &subscription.metadata.name;
        round.pass_over(subscription, &plan::passed_over(namespace, subscription));

        // Only a newer version takes the place of a first install that failed or is held.
        let gives_up = plan::gives_up(namespace, subscription);
        let is_first_install = namespace.csv(field::text(&subscription.status.installed_csv)).is_none();
        let has_only_older = gives_up
            && is_first_install
            && subscription.spec.has_failure_policy()
            && !pin::has_newer(&context.own.catalogs, subscription);

        if has_only_older || (holds.subscriptions.contains(name) && !gives_up) {
            round.set_aside(name, None);
        } else if gives_up {
            held_packages.remove(&subscription.spec.name);
        }
    }

    for package in &held_packages {
        round.exclude_package(package);
    }
    round
}

fn fetch(context: &Context, key: &Key, choice: &Choice, sources: &[Source]) -> Result<Result<Item, Fetching>> {
    let item = |content, pinned| Item { choice: choice.clone(), content, pinned };
    if choice.bundle.image.is_empty() {
        let source = sources.iter().find(|source| source.key == choice.catalog).context("the catalog is gone")?;
        return Ok(source
            .catalog
            .content(&choice.bundle)
            .map(|it| item(it, None))
            .map_err(|error| Fetching::Failed(error.to_string())));
    }
    let source = context.own.catalogs.sources.get(&choice.catalog).context("the catalog is gone")?;
    let fetched = context.own.bundles.get(&source, &choice.bundle.image, context.queue(), key);
    Ok(fetched.and_then(|it| match it.content.name() {
        name if name == choice.bundle.name => Ok(item(it.content, Some(it.pinned))),
        other => Err(Fetching::Failed(format!("{} holds {other}, not {}", choice.bundle.image, choice.bundle.name))),
    }))
}

#[derive(Default)]
struct Fetched<'a> {
    items: Vec<Item>,
    late: Vec<(&'a Choice, Fetching)>,
}

/// Reads the chosen bundles, up to the first that does not fit in memory beside the others.
fn fetch_all<'a>(context: &Context, key: &Key, choices: &'a [Choice], sources: &[Source]) -> Result<Fetched<'a>> {
    let mut fetched = Fetched::default();
    let mut memory = 0;

    for choice in choices {
        match fetch(context, key, choice, sources)? {
            Ok(item) => {
                memory += item.content.memory();
                fetched.items.push(item);
            }
            Err(fetching) => {
                // A bundle that the catalog holds may have been read up to its budget before it failed.
                memory += if choice.bundle.image.is_empty() { budget::MAX_VALUES } else { 0 };
                fetched.late.push((choice, fetching));
            }
        }

        if memory > MAX_PLAN {
            let cause = format!("the bundles of one plan are past the limit of {} MiB in memory", MAX_PLAN >> 20);
            fetched.late.push((choice, Fetching::Failed(cause)));
            break;
        }
    }
    Ok(fetched)
}

/// Sets aside the Subscriptions that wait for a bundle. Returns false if that changes nothing.
fn set_aside_waiting(round: &mut Round, choices: &[Choice], late: &Choice, fetching: &Fetching) -> bool {
    let condition = match fetching {
        Fetching::Since(_) => {
            Condition::new(UNPACKING, true, "UnpackingInProgress", format!("pulling {}", late.bundle.image))
        }
        Fetching::Failed(cause) => {
            Condition::new(UNPACK_FAILED, true, UNPACK_FAILED, format!("bundle unpacking failed: {cause:.2000}"))
        }
    };

    // A dependency is laid at the door of those that need any.
    let mut waiting = Vec::from_iter(late.request.clone());
    if waiting.is_empty() {
        let needy = choices.iter().filter(|choice| Installed::from_bundle(&choice.bundle).has_dependencies());
        waiting.extend(needy.filter_map(|choice| choice.request.clone()));
    }
    if waiting.is_empty() {
        waiting = round.movable();
    }

    let mut is_changed = false;
    for name in waiting {
        is_changed |= round.set_aside(&name, Some(condition.clone()));
    }
    is_changed
}

/// The bundles of the next plan, which is none unless some Subscription moves.
async fn decide(
    context: &Context,
    key: &Key,
    namespace: &Namespace,
    round: &mut Round,
) -> Result<(Vec<Item>, Outcome)> {
    let mut outcome = Outcome::Settled;

    for _ in 0..solver::MAX_QUESTIONS {
        let Some(choices) = round.choices(context, &context.own.solver, key).await? else {
            return Ok((Vec::new(), Outcome::Solving));
        };
        let moves = |choice: &Choice| {
            namespace.subscriptions.iter().any(|subscription| plan::moves(namespace, choice, subscription))
        };
        if round.is_unsure(&choices) || !choices.iter().any(moves) {
            break;
        }

        let Fetched { items, mut late } =
            tokio::task::block_in_place(|| fetch_all(context, key, &choices, &round.input.sources))?;
        if late.is_empty() {
            return Ok((items, outcome));
        }
        if late.iter().any(|(_, fetching)| matches!(fetching, Fetching::Since(start) if start.elapsed() < QUIET)) {
            return Ok((Vec::new(), Outcome::Soon(QUIET)));
        }

        // Subscriptions' own bundles come first. Without those that are late, a late dependency may not be needed.
        let own = late.iter().take_while(|(choice, _)| choice.request.is_some()).count();
        late.truncate(own.max(1));

        outcome = Outcome::Retry;
        let mut is_changed = false;
        for (choice, fetching) in &late {
            is_changed |= set_aside_waiting(round, &choices, choice, fetching);
        }
        if !is_changed {
            break;
        }
    }
    Ok((Vec::new(), outcome))
}

fn show(subscriptions: &mut [Subscription], condition_of: impl Fn(&str) -> Option<Condition>) {
    for it in subscriptions {
        let condition = condition_of(&it.metadata.name);
        for kind in [RESOLUTION_FAILED, UNPACKING, UNPACK_FAILED] {
            it.status.conditions.set_or_unset(kind, condition.clone().filter(|condition| condition.type_ == kind));
        }
    }
}

pub(super) async fn advance(context: &Context, key: &Key, namespace: &mut Namespace, holds: &Holds) -> Result<Outcome> {
    let group = match &namespace.group {
        Ok(group) => group.clone(),
        Err(cause) => {
            let message =
                format!("waiting for namespace {} to have exactly one OperatorGroup: {cause}", namespace.name);
            show(&mut namespace.subscriptions, |_| {
                Some(Condition::new(RESOLUTION_FAILED, true, "ErrorPreventedResolution", &message))
            });
            return Ok(Outcome::Settled);
        }
    };

    let is_pending =
        |subscription: &Subscription| subscription.status.state == Some(subscription::State::UpgradePending);
    let has_held_plan = namespace.plans.iter().any(|plan| plan.is_held());
    let all_pending = !has_held_plan && namespace.subscriptions.iter().all(is_pending);
    if all_pending {
        // Each has its plan, whatever upstream, or an earlier round, said on the way there.
        show(&mut namespace.subscriptions, |_| None);
    }
    if all_pending || namespace.plans.iter().any(|plan| crate::cluster::plans::is_starting(plan)) {
        return Ok(Outcome::Settled);
    }

    let mut round = next_round(context, namespace, &group, holds);
    let (items, mut outcome) = decide(context, key, namespace, &mut round).await?;
    if outcome == Outcome::Solving {
        return Ok(outcome);
    }
    if !items.is_empty() {
        if let Err(error) = plan::create_all(context, namespace, &items, &round.input.installed).await {
            let condition = Condition::new(UNPACK_FAILED, true, "EnsureInstallPlanFailed", format!("{error:#}"));
            round
                .conditions
                .extend(items.iter().filter_map(|it| Some((it.choice.request.clone()?, condition.clone()))));
            outcome = Outcome::Retry;
        }
        namespace.refresh(context);
    }
    namespace.resolved = !round.loading
        || namespace.subscriptions.iter().all(|it| !context.own.catalogs.state(&it.spec.catalog()).is_loading());
    // What a catalog that is still loading might mend is not yet a failure, nor yet mended.
    if !round.loading || !items.is_empty() {
        show(&mut namespace.subscriptions, |name| round.conditions.get(name).cloned());
    }
    Ok(outcome)
}
