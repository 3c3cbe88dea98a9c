//! The question that the resolver is asked about a namespace, and the Subscriptions that are left out of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::Result;
use olm_api::{Condition, Csv, Key, OperatorGroup, Subscription, csv, field, installplan, subscription};
use olm_resolver::{Budget, Choice, Input, Installed, Reason, Request, Settlement, Source};

use super::{Context, Namespace, rollback, status::RESOLUTION_FAILED};
use crate::{metrics, solver::Solver};

const HIDE_GLOBAL: &str = "olm.operatorframework.io/exclude-global-namespace-resolution";

#[derive(Default)]
pub(super) struct Round {
    pub input: Input,
    /// Why each Subscription was set aside, by name, where that is worth saying.
    pub conditions: BTreeMap<String, Condition>,
    /// Whether a catalog that might offer a better dependency is still on its first reading.
    pub loading: bool,
    /// The Subscriptions that are set aside for the moment. The round says nothing of what they should get.
    pub undecided: BTreeSet<String>,
    /// The catalogs that have no content, each with its failure unless it is still loading.
    unread: BTreeMap<Key, Option<String>>,
}

fn has_failed_plan(namespace: &Namespace, subscription: &Subscription) -> bool {
    namespace.plan_of(subscription).is_some_and(|plan| plan.status.phase == Some(installplan::Phase::Failed))
}

/// Whether an upgrade to this CSV has gone wrong in a way that a newer version may mend.
fn is_stuck(namespace: &Namespace, subscription: &Subscription, csv: &Csv) -> bool {
    let has_failed = csv.status.phase == Some(csv::Phase::Failed);
    if subscription.spec.has_failure_policy() {
        olm_policy::csv::Trouble::of(&csv.status).is_some() || has_failed_plan(namespace, subscription)
    } else {
        has_failed && namespace.fails_forward()
    }
}

/// Whether a Subscription must finish what it is doing before it may move.
fn is_busy(context: &Context, namespace: &Namespace, subscription: &Subscription) -> bool {
    if let Some(csv) = namespace.csv(field::text(&subscription.status.installed_csv)) {
        let is_upgrading = context.predecessor(csv).is_some() && !is_stuck(namespace, subscription, csv);
        if is_upgrading || csv.metadata.is_deleting() || csv.is_adopted() {
            return true;
        }
    }

    let is_pending = subscription.status.state == Some(subscription::State::UpgradePending);
    (is_pending && has_failed_plan(namespace, subscription)) || rollback::holds(context, namespace, subscription)
}

impl Round {
    pub fn new(context: &Context, namespace: &Namespace, group: &OperatorGroup) -> Self {
        let mut round = Self::default();
        round.input.namespace.clone_from(&namespace.name);

        round.add_catalogs(context, namespace, group);
        round.add_installed(context, namespace);
        for subscription in &namespace.subscriptions {
            round.add_request(context, namespace, subscription);
        }
        round
    }

    fn add_catalogs(&mut self, context: &Context, namespace: &Namespace, group: &OperatorGroup) {
        let catalogs = &context.own.catalogs;
        let hides_global = group.metadata.annotation(HIDE_GLOBAL) == "true";

        for source in catalogs.visible(&namespace.name) {
            if hides_global && source.metadata.namespace != namespace.name {
                continue;
            }

            let key = source.metadata.key();
            let state = catalogs.state(&key);
            self.loading |= state.is_loading();
            if let Some(loaded) = &state.loaded {
                let catalog = loaded.catalog.clone();
                self.input.sources.push(Source { key, priority: source.spec.priority, catalog });
            } else {
                self.unread.insert(key, state.failure.as_ref().map(|cause| format!("{cause:.2000}")));
            }
        }
    }

    fn add_installed(&mut self, context: &Context, namespace: &Namespace) {
        let subscriptions = &namespace.subscriptions;

        // A CSV on its way out gives its place to its successor.
        for csv in namespace.csvs.iter().filter(|csv| context.successors(csv).is_empty()) {
            let owner =
                subscriptions.iter().find(|owner| field::text(&owner.status.installed_csv) == csv.metadata.name);
            self.input.installed.push(Installed::of(csv, owner.map(|owner| owner.spec.name.as_str())));
        }

        for extension in context.extensions.all() {
            let is_subscribed = subscriptions.iter().any(|subscription| {
                subscription.spec.name == extension.package() && subscription.status.current_csv.is_some()
            });
            if is_subscribed || extension.hands_over() || extension.metadata.is_deleting() {
                continue;
            }

            if let Some(provider) = Installed::of_extension(&extension, &namespace.name)
                && self.input.installed.iter().all(|installed| installed.package != provider.package)
            {
                self.input.installed.push(provider);
            }
        }
    }

    fn add_request(&mut self, context: &Context, namespace: &Namespace, subscription: &Subscription) {
        let name = &subscription.metadata.name;
        let installed = namespace.csv(field::text(&subscription.status.installed_csv));
        let is_replaced = installed.is_some_and(|csv| !context.successors(csv).is_empty());
        if !is_replaced {
            self.input.requests.push(Request::of(subscription, installed.map(|csv| csv.metadata.name.clone())));
        }

        // A rejected version must not come back as the starting version, or as a dependency.
        self.input.excluded.extend(subscription.rejected_csvs().cloned());

        let catalog = subscription.spec.catalog();
        let extensions = context.extensions.all();
        if let Some(rival) = extensions.iter().find(|extension| crate::cluster::yields(subscription, extension)) {
            let message = format!(
                "package {} is installed by ClusterExtension {}; uninstall one of the two",
                subscription.spec.name, rival.metadata.name
            );
            self.set_aside(name, Some(Condition::new(RESOLUTION_FAILED, true, "ConstraintsNotSatisfiable", message)));
        } else if let Some(failure) = self.unread.get(&catalog) {
            let condition = failure.as_ref().map(|cause| {
                let message = format!("catalog {catalog} cannot be read: {cause}");
                Condition::new(RESOLUTION_FAILED, true, "ErrorPreventedResolution", message)
            });
            self.set_aside(name, condition);
            self.undecided.insert(name.clone());
        } else if is_replaced || is_busy(context, namespace, subscription) {
            self.set_aside(name, None);
            self.undecided.insert(name.clone());
        }
    }

    /// Keeps a Subscription where it is. Returns false if that changes nothing.
    pub fn set_aside(&mut self, name: &str, condition: Option<Condition>) -> bool {
        if let Some(condition) = condition {
            self.conditions.entry(name.into()).or_insert(condition);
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
            request.failed.extend(versions.iter().cloned());
        }
    }

    /// Rules out every version of a package that is not installed yet.
    pub fn exclude_package(&mut self, package: &str) {
        for package in self.input.sources.iter().filter_map(|source| source.catalog.packages.get(package)) {
            self.input.excluded.extend(package.bundles.iter().map(|bundle| bundle.name.clone()));
        }
    }

    pub fn movable(&self) -> Vec<String> {
        self.input.requests.iter().filter(|request| !request.hold).map(|request| request.name.clone()).collect()
    }

    /// Resolves, setting aside what is in the way. `None` while that goes on in the background.
    pub async fn choices(
        &mut self,
        context: &Context,
        solver: &Solver<Settlement>,
        key: &Key,
    ) -> Result<Option<Vec<Choice>>> {
        let settle = |input: &Input, budget: &Budget| {
            let started = Instant::now();
            let settlement = olm_resolver::settle(input, budget);
            let outcome = if settlement.set_aside.is_empty() {
                metrics::Resolution::Succeeded
            } else {
                metrics::Resolution::Failed
            };
            metrics::resolved(outcome, started.elapsed());
            settlement
        };
        let Some(settlement) = solver.answer(key, context.queue(), self.input.clone(), settle).await? else {
            return Ok(None);
        };

        for (name, failure) in settlement.set_aside {
            let reason = match failure.reason {
                Reason::Unsatisfiable => "ConstraintsNotSatisfiable",
                Reason::OverBudget => {
                    self.undecided.insert(name.clone());
                    "ErrorPreventedResolution"
                }
            };
            self.set_aside(&name, Some(Condition::new(RESOLUTION_FAILED, true, reason, failure.message)));
        }
        Ok(Some(settlement.choices))
    }

    /// Whether a catalog that is still loading might change these choices.
    pub fn is_unsure(&self, choices: &[Choice]) -> bool {
        self.loading && choices.iter().any(|choice| choice.request.is_none())
    }
}
