//! One round of resolution: the question that the resolver is asked, and the Subscriptions that are left out of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use anyhow::Result;
use olm_api::{
    ClusterExtension, Condition, Key, OperatorGroup, Subscription,
    subscription::{ConditionType, Reason},
};
use olm_policy::{
    plans::Namespace,
    subscriptions::hold::{self, Surroundings, Unread},
};
use olm_resolver::{Budget, Choice, Input, Installed, Request, Settlement, Source};
use olm_runtime::Queue;

use super::{Context, namespace_key};
use crate::{
    cluster::yields,
    content::Catalogs,
    metrics::{self, Resolution},
    solver::Solver,
};

/// The annotation by which an OperatorGroup hides the global catalogs from its namespace.
const HIDE_GLOBAL_CATALOGS: &str = "olm.operatorframework.io/exclude-global-namespace-resolution";

#[derive(Default)]
pub(super) struct Round {
    pub input: Input,
    /// Why each Subscription was set aside, by name, where that is worth saying.
    pub conditions: BTreeMap<String, Condition>,
    /// The Subscriptions that are set aside for the moment. The round says nothing of what they should get.
    pub undecided: BTreeSet<String>,
    /// The visible catalogs that have no content.
    unread_catalogs: BTreeMap<Key, Unread>,
}

impl Round {
    /// The round in which every Subscription that nothing holds is free to move.
    pub fn new(context: &Context, namespace: &Namespace, group: &OperatorGroup) -> Self {
        let extensions = context.extensions.all();

        let mut round = Self::default();
        round.input.namespace.clone_from(&namespace.name);

        round.add_catalogs(&context.catalogs, group);
        round.add_csvs(namespace);
        round.add_extensions(namespace, &extensions);

        for subscription in &namespace.subscriptions {
            round.add_request(namespace, subscription);
            round.set_aside_if_held(context, namespace, subscription, &extensions);
        }
        round
    }

    fn add_catalogs(&mut self, catalogs: &Catalogs, group: &OperatorGroup) {
        let namespace = &group.metadata.namespace;

        let mut visible = catalogs.visible(namespace);
        if group.metadata.annotation(HIDE_GLOBAL_CATALOGS) == "true" {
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

    fn add_csvs(&mut self, namespace: &Namespace) {
        for csv in &namespace.csvs {
            // A CSV on its way out gives its place to its successor.
            if namespace.has_successor(csv) {
                continue;
            }

            let mut subscriptions = namespace.subscriptions.iter();
            let owner = subscriptions.find(|owner| owner.status.installed_csv.as_ref() == Some(&csv.metadata.name));
            self.input.installed.push(Installed::of(csv, owner.map(|owner| owner.spec.name.as_str())));
        }
    }

    /// A ClusterExtension that serves the namespace meets dependencies as a CSV does.
    fn add_extensions(&mut self, namespace: &Namespace, extensions: &[Arc<ClusterExtension>]) {
        for extension in extensions {
            let is_subscribed = namespace.subscriptions.iter().any(|subscription| {
                subscription.spec.name == extension.package() && subscription.status.current_csv.is_some()
            });
            if is_subscribed || extension.hands_over() || extension.metadata.is_deleting() {
                continue;
            }

            if let Some(provider) = Installed::of_extension(extension, &namespace.name)
                && self.input.installed.iter().all(|installed| installed.package != provider.package)
            {
                self.input.installed.push(provider);
            }
        }
    }

    fn add_request(&mut self, namespace: &Namespace, subscription: &Subscription) {
        // A rejected version must not come back as the starting version, or as a dependency.
        self.input.excluded.extend(subscription.rejected_csvs().cloned());

        // A CSV that has a successor is not among the installed, so no request can start from it.
        let installed = namespace.installed_csv(subscription);
        if installed.is_some_and(|csv| namespace.has_successor(csv)) {
            return;
        }
        self.input.requests.push(Request::of(subscription, installed.map(|csv| csv.metadata.name.clone())));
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
        self.input.excluded.extend(versions.iter().cloned());

        let request = self.input.requests.iter_mut().find(|request| request.name == subscription.metadata.name);
        if let Some(request) = request
            && subscription.spec.has_failure_policy()
        {
            request.failed.extend_from_slice(versions);
        }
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

        for (name, failure) in settlement.set_aside {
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

fn settle_and_count(input: &Input, budget: &Budget) -> Settlement {
    let started = Instant::now();
    let settlement = olm_resolver::settle(input, budget);

    let outcome = if settlement.set_aside.is_empty() { Resolution::Succeeded } else { Resolution::Failed };
    metrics::resolved(outcome, started.elapsed());
    settlement
}
