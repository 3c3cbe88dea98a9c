//! One round of resolution: the question that the resolver is asked, and the Subscriptions that are left out of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use anyhow::Result;
use olm_api::{
    Cause, ClusterExtension, Condition, Csv, Key, OperatorGroup, Subscription,
    cause::CauseReason,
    labels,
    subscription::{ConditionType, Reason},
};
use olm_policy::{
    census::Census,
    plans::Namespace,
    providers, resolution,
    subscriptions::hold::{self, Surroundings, Unread},
};
use olm_resolver::{Budget, Choice, Input, Installed, Settlement, Source, Stranding};
use olm_runtime::Queue;

use super::{Context, namespace_key};
use crate::{
    cluster::{Subscriptions, yields},
    content::Catalogs,
    metrics::{self, Resolution},
    solver::Solver,
};

#[derive(Default)]
pub(super) struct Round {
    pub input: Input,
    /// Why each Subscription was set aside, by name, where that is worth saying.
    pub conditions: BTreeMap<String, Condition>,
    /// Why the resolver found nothing for a Subscription, by name, with its advice apart.
    pub causes: BTreeMap<String, Cause>,
    /// The upgrade that each Subscription is denied for the sake of an operator elsewhere, by name.
    pub held_back: BTreeMap<String, Stranding>,
    /// The Subscriptions that are set aside for the moment. The round says nothing of what they should get.
    pub undecided: BTreeSet<String>,
    /// The visible catalogs that have no content.
    unread_catalogs: BTreeMap<Key, Unread>,
}

impl Round {
    /// The round in which every Subscription that nothing holds is free to move.
    pub fn new(context: &Context, namespace: &Namespace, group: &OperatorGroup) -> Self {
        let census = surrounding_operators(context, group);

        let mut round = Self { input: resolution::input(namespace, group, &census), ..Self::default() };
        round.add_catalogs(&context.catalogs, group);

        for subscription in &namespace.subscriptions {
            round.set_aside_if_held(context, namespace, subscription, &census.extensions);
        }
        round
    }

    fn add_catalogs(&mut self, catalogs: &Catalogs, group: &OperatorGroup) {
        let namespace = &group.metadata.namespace;

        let mut visible = catalogs.visible(namespace);
        if resolution::hides_global_catalogs(group) {
            visible.retain(|source| source.metadata.namespace == *namespace);
        }

        for source in visible {
            let key = source.metadata.key();
            let state = catalogs.state(&key);

            if let Some(loaded) = &state.loaded {
                self.input.sources.push(Source {
                    key,
                    priority: source.spec.priority,
                    catalog: loaded.catalog.clone(),
                });
            } else if let Some(cause) = &state.failure {
                self.unread_catalogs.insert(key, Unread::Failed(format!("{cause:.2000}")));
            } else {
                self.unread_catalogs.insert(key, Unread::Loading);
            }
        }
    }

    fn set_aside_if_held(
        &mut self,
        context: &Context,
        namespace: &Namespace,
        subscription: &Subscription,
        extensions: &[Arc<ClusterExtension>],
    ) {
        let rival = extensions.iter().find(|extension| yields(subscription, extension));
        let surroundings = Surroundings {
            rival_extension: rival.map(|extension| extension.metadata.name.as_str()),
            unread_catalog: self.unread_catalogs.get(&subscription.spec.catalog()),
            record: context.record_of(subscription),
        };
        let Some(hold) = hold::why_held(namespace, subscription, &surroundings) else {
            return;
        };

        let name = &subscription.metadata.name;
        self.set_aside(name, hold.condition());
        if hold.is_temporary() {
            self.undecided.insert(name.clone());
        }
    }

    /// Keeps a Subscription where it is. The first cause that is given stands. Returns false if nothing changes.
    pub fn set_aside(&mut self, name: &str, cause: Option<Condition>) -> bool {
        if let Some(cause) = cause {
            self.conditions.entry(name.into()).or_insert(cause);
        }
        self.input.set_aside(name)
    }

    /// Rules out versions that failed or are held. With `onFailure`, what follows them can be taken in their place.
    pub fn pass_over(&mut self, subscription: &Subscription, versions: &[String]) {
        resolution::pass_over(&mut self.input, subscription, versions);
    }

    /// Rules out every version of a package that is not installed yet.
    pub fn exclude_package(&mut self, name: &str) {
        for source in &self.input.sources {
            if let Some(package) = source.catalog.packages.get(name) {
                self.input.excluded.extend(package.bundles.iter().map(|bundle| bundle.name.clone()));
            }
        }
    }

    /// The names of the Subscriptions that are not set aside.
    pub fn movable(&self) -> Vec<String> {
        self.input.requests.iter().filter(|request| !request.hold).map(|request| request.name.clone()).collect()
    }

    pub fn has_catalog(&self, catalog: &Key) -> bool {
        self.input.sources.iter().any(|source| source.key == *catalog)
    }

    /// Whether a visible catalog is still on its first reading.
    pub fn is_loading(&self) -> bool {
        self.unread_catalogs.values().any(|unread| *unread == Unread::Loading)
    }

    /// Whether a catalog that is still loading might offer a better dependency than one of these choices.
    pub fn is_unsure_of(&self, choices: &[Choice]) -> bool {
        self.is_loading() && choices.iter().any(|choice| choice.request.is_none())
    }

    /// Resolves, and sets aside the Subscriptions that cannot be satisfied.
    ///
    /// Returns `None` while that goes on in the background. The namespace is then queued when it ends.
    pub async fn resolve(&mut self, solver: &Solver<Settlement>, queue: &Arc<Queue>) -> Result<Option<Vec<Choice>>> {
        let key = namespace_key(&self.input.namespace);
        let Some(settlement) = solver.answer(&key, queue, self.input.clone(), settle_and_count).await? else {
            return Ok(None);
        };

        self.held_back.extend(settlement.held_back);

        for (name, failure) in settlement.set_aside {
            let cause = Cause { reason: CauseReason::Unresolvable, message: failure.cause, hint: failure.hint };
            self.causes.insert(name.clone(), cause);

            let reason = match failure.reason {
                olm_resolver::Reason::Unsatisfiable => Reason::ConstraintsNotSatisfiable,
                olm_resolver::Reason::OverBudget => {
                    self.undecided.insert(name.clone());
                    Reason::ErrorPreventedResolution
                }
            };
            self.set_aside(&name, Some(Condition::new(ConditionType::ResolutionFailed, true, reason, failure.message)));
        }
        Ok(Some(settlement.choices))
    }
}

/// The operators that may serve a group's namespace, or be served by its operators.
fn surrounding_operators(context: &Context, group: &OperatorGroup) -> Census {
    let csvs = if group.is_global() {
        context.csvs.all()
    } else {
        let namespaces = linked_namespaces(context, group);
        namespaces.iter().flat_map(|namespace| context.csvs.operators(namespace)).collect()
    };

    Census { csvs, extensions: context.extensions.all() }
}

/// The other namespaces that a group serves by name, or whose groups serve its own.
fn linked_namespaces(context: &Context, group: &OperatorGroup) -> BTreeSet<String> {
    let serving = context.groups.targeting(&group.metadata.namespace);

    let mut namespaces: BTreeSet<String> = serving.iter().map(|other| other.metadata.namespace.clone()).collect();
    namespaces.extend(group.status.namespaces.iter().filter(|name| !name.is_empty()).cloned());
    namespaces.remove(&group.metadata.namespace);
    namespaces
}

/// A CSV can meet a dependency in the namespaces that it serves, and hold back an upgrade in those that serve its own.
pub(super) fn watch_other_namespaces(context: &Context) {
    let queue = context.queue.clone();
    let subscriptions = context.subscriptions.clone();
    let groups = context.groups.clone();
    let csvs = context.csvs.clone();

    context.csvs.on_change(move |change| {
        if let (Some(old), Some(new)) = (change.old, change.new)
            && !providers::changes_others(old, new)
        {
            return;
        }

        let mut namespaces = BTreeSet::new();
        for csv in change.objects() {
            namespaces.extend(served_namespaces(csv, &subscriptions));

            // Only an operator with dependencies holds anything back, and it ceases to once it has a successor.
            let predecessor = csvs.predecessor(csv);
            if has_dependencies(csv) || predecessor.is_some_and(|predecessor| has_dependencies(&predecessor)) {
                let serving = groups.targeting(&csv.metadata.namespace);
                namespaces.extend(serving.iter().map(|group| group.metadata.namespace.clone()));
            }
        }
        for namespace in namespaces {
            queue.add(namespace_key(&namespace), change.priority());
        }
    });
}

fn has_dependencies(csv: &Csv) -> bool {
    Installed::of(csv, None).has_dependencies()
}

/// For a CSV that serves all namespaces, these are the ones that have a Subscription.
fn served_namespaces(csv: &Csv, subscriptions: &Subscriptions) -> Vec<String> {
    match csv.metadata.annotations.get(labels::TARGETS).map(String::as_str) {
        None => Vec::new(),
        Some("") => subscriptions.keys().into_iter().map(|key| key.namespace).collect(),
        Some(targets) => targets.split(',').map(String::from).collect(),
    }
}

fn settle_and_count(input: &Input, budget: &Budget) -> Settlement {
    let started = Instant::now();
    let settlement = olm_resolver::settle(input, budget);

    let outcome = if settlement.set_aside.is_empty() { Resolution::Succeeded } else { Resolution::Failed };
    metrics::resolved(outcome, started.elapsed());
    settlement
}
