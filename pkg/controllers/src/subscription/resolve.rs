//! Decides what a namespace should install next. A Subscription that cannot go on is set aside with its cause, and
//! the others are resolved without it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use olm_api::{Condition, Conditions, Key, Subscription, csv, installplan, subscription};
use olm_catalog::budget::{self, MAX_PLAN};
use olm_resolver::{Budget, Choice, Input, Installed, Reason, Request, Source};

use super::{
    Context, Namespace,
    plan::{self, Item},
    status::{RESOLUTION_FAILED, UNPACK_FAILED, UNPACKING},
};
use crate::{content::Fetching, metrics, solver};

/// A fetch that ends within this is not worth a status write.
const QUIET: Duration = Duration::from_secs(1);
const HIDE_GLOBAL: &str = "olm.operatorframework.io/exclude-global-namespace-resolution";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Settled,
    Retry,
    /// Nothing need be written before then.
    Soon(Duration),
    /// The resolution goes on in the background, and wakes the namespace when it ends.
    Solving,
}

struct Round {
    input: Input,
    conditions: BTreeMap<String, Condition>,
    /// Whether a catalog that might offer a better dependency is still on its first reading.
    loading: bool,
}

impl Round {
    /// Keeps a Subscription where it is. Returns false if that changes nothing.
    fn set_aside(&mut self, name: &str, condition: Option<Condition>) -> bool {
        condition.map(|condition| self.conditions.entry(name.into()).or_insert(condition));
        self.input.set_aside(name)
    }

    fn movable(&self) -> Vec<String> {
        self.input.requests.iter().filter(|it| !it.hold).map(|it| it.name.clone()).collect()
    }

    fn new(context: &Context, namespace: &Namespace, hide_global: bool) -> Self {
        let input = Input { namespace: namespace.name.clone(), ..Input::default() };
        let (catalogs, mut round) =
            (&context.own.catalogs, Self { input, conditions: BTreeMap::new(), loading: false });
        let mut unread = BTreeMap::new();
        for source in catalogs
            .visible(&namespace.name)
            .iter()
            .filter(|it| !hide_global || it.metadata.namespace == namespace.name)
        {
            let (key, state) = (source.metadata.key(), catalogs.state(&source.metadata.key()));
            round.loading |= state.is_loading();
            match &state.loaded {
                Some(loaded) => round.input.sources.push(Source {
                    key,
                    priority: source.spec.priority,
                    catalog: loaded.catalog.clone(),
                }),
                None => drop(unread.insert(key, state.failure.clone())),
            }
        }
        // A CSV on its way out gives its place to its successor.
        for csv in namespace.csvs.iter().filter(|csv| context.successors(csv).is_empty()) {
            let owner = namespace.subscriptions.iter().find(|it| it.status.installed_csv == csv.metadata.name);
            round.input.installed.push(Installed::of(csv, owner.map(|it| it.spec.name.as_str())));
        }
        let extensions = context.extensions.all();
        let is_own = |package: &str| {
            namespace.subscriptions.iter().any(|it| it.spec.name == package && !it.status.current_csv.is_empty())
        };
        let providers =
            extensions.iter().filter(|it| !it.hands_over() && !it.metadata.is_deleting() && !is_own(it.package()));
        for provider in providers.filter_map(|it| Installed::of_extension(it, &namespace.name)) {
            if round.input.installed.iter().all(|it| it.package != provider.package) {
                round.input.installed.push(provider);
            }
        }
        for it in &namespace.subscriptions {
            let (name, installed) = (&it.metadata.name, namespace.csv(&it.status.installed_csv));
            let replaced = installed.is_some_and(|csv| !context.successors(csv).is_empty());
            if !replaced {
                round.input.requests.push(Request::of(it, installed.map(|csv| csv.metadata.name.clone())));
            }
            let plan_failed = namespace.plan_of(it).is_some_and(|plan| plan.status.phase == installplan::FAILED);
            let stuck = |csv: &olm_api::Csv| match it.spec.is_guarded() {
                true => {
                    plan_failed || csv.status.phase == csv::FAILED || csv.status.message.contains(crate::csv::CAUSE)
                }
                false => namespace.fails_forward() && csv.status.phase == csv::FAILED,
            };
            let mid_upgrade = installed.is_some_and(|csv| {
                csv.metadata.is_deleting() || csv.is_adopted() || (context.predecessor(csv).is_some() && !stuck(csv))
            });
            if it.status.state == subscription::UPGRADE_FAILED {
                round.input.excluded.insert(it.status.current_csv.clone());
                let own =
                    round.input.requests.iter_mut().filter(|request| request.name == *name && it.spec.is_guarded());
                own.for_each(|request| request.failed.push(it.status.current_csv.clone()));
            }
            let awaits_rollback = super::rollback::holds(context, namespace, it);
            let first_failed = installed.is_none() && it.spec.is_guarded() && plan_failed;
            // Only a newer version takes the place of a first install that failed.
            let only_older = first_failed && !super::pin::has_newer(&context.own.catalogs, it);
            if let Some(rival) = extensions.iter().find(|other| crate::cluster::yields(it, other)) {
                let message = format!(
                    "package {} is installed by ClusterExtension {}; uninstall one of the two",
                    it.spec.name, rival.metadata.name
                );
                round.set_aside(
                    name,
                    Some(Condition::new(RESOLUTION_FAILED, true, "ConstraintsNotSatisfiable", message)),
                );
            } else if let Some(failure) = unread.get(&it.spec.catalog()) {
                let message = failure
                    .as_ref()
                    .map(|cause| format!("catalog {} cannot be read: {cause:.2000}", it.spec.catalog()));
                round.set_aside(
                    name,
                    message.map(|message| Condition::new(RESOLUTION_FAILED, true, "ErrorPreventedResolution", message)),
                );
            } else if mid_upgrade
                || awaits_rollback
                || only_older
                || (plan_failed && it.status.state == subscription::UPGRADE_PENDING)
            {
                round.set_aside(name, None);
            }
        }
        round
    }

    /// Resolves, setting aside what is in the way. `None` while that goes on in the background.
    async fn choices(&mut self, context: &Context, key: &Key) -> Result<Option<Vec<Choice>>> {
        let settle = |input: &Input, budget: &Budget| {
            let started = Instant::now();
            let settlement = olm_resolver::settle(input, budget);
            metrics::resolved(settlement.set_aside.is_empty(), started.elapsed());
            settlement
        };
        let Some(settlement) = context.own.solver.answer(key, context.queue(), self.input.clone(), settle).await?
        else {
            return Ok(None);
        };

        for (name, failure) in settlement.set_aside {
            let reason = match failure.reason {
                Reason::Unsatisfiable => "ConstraintsNotSatisfiable",
                Reason::OverBudget => "ErrorPreventedResolution",
            };
            self.set_aside(&name, Some(Condition::new(RESOLUTION_FAILED, true, reason, failure.message)));
        }
        Ok(Some(settlement.choices))
    }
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
        let Some(choices) = round.choices(context, key).await? else {
            return Ok((Vec::new(), Outcome::Solving));
        };
        let moves =
            |choice: &Choice| namespace.subscriptions.iter().any(|subscription| plan::moves(choice, subscription));
        let unsure = round.loading && choices.iter().any(|choice| choice.request.is_none());
        if unsure || !choices.iter().any(moves) {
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
            it.status.conditions.put(kind, condition.clone().filter(|condition| condition.kind == kind));
        }
    }
}

pub(super) async fn advance(context: &Context, key: &Key, namespace: &mut Namespace) -> Result<Outcome> {
    let hide_global = match &namespace.group {
        Ok(group) => group.metadata.annotation(HIDE_GLOBAL) == "true",
        Err(cause) => {
            let message =
                format!("waiting for namespace {} to have exactly one OperatorGroup: {cause}", namespace.name);
            show(&mut namespace.subscriptions, |_| {
                Some(Condition::new(RESOLUTION_FAILED, true, "ErrorPreventedResolution", &message))
            });
            return Ok(Outcome::Settled);
        }
    };
    let all_pending = namespace.subscriptions.iter().all(|it| it.status.state == subscription::UPGRADE_PENDING);
    if all_pending {
        // Each has its plan, whatever upstream, or an earlier round, said on the way there.
        show(&mut namespace.subscriptions, |_| None);
    }
    if all_pending || namespace.plans.iter().any(|plan| crate::installplan::is_starting(plan)) {
        return Ok(Outcome::Settled);
    }
    let mut round = Round::new(context, namespace, hide_global);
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
