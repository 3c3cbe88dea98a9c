//! Turns the Subscriptions of a namespace into InstallPlans. A namespace is resolved as a whole, so it is the key.
//!
//! A reconcile takes a snapshot of the namespace, and then goes through these steps. The decisions in them are those of
//! `olm_policy::subscriptions` and `olm_policy::plans`.
//!
//! 1. [`rollback`] judges the upgrades that are on trial, and plans the way back from rejected versions.
//! 2. [`holds`] finds the upgrades that may not begin now.
//! 3. [`review`] withdraws the waiting plans that no longer stand, and starts those that have been approved.
//! 4. [`resolve`] chooses what to install next, and [`plan`] writes that down.
//! 5. [`status`] says where each Subscription stands.
//! 6. Old plans are deleted.

mod apart;
mod draft;
mod fetch;
mod holds;
mod pin;
mod plan;
mod rejections;
mod resolve;
mod review;
mod rights;
mod rollback;
mod round;
mod status;

use std::sync::Arc;

use jiff::Timestamp;
use olm_api::{
    ClusterExtension, InstallPlan, Key, OlmConfig, OperatorGroup, Subscription,
    builtin::{Crd, Deployment, Partial},
    kind,
};
use olm_policy::{
    plans::{Namespace, pruning},
    subscriptions::{hold::Record, progress},
};
use olm_resolver::Settlement;
use olm_runtime::{Client, Controller, Failure, Priority, Queue, Recorder, Requeue, Store, manager::Setup};

use self::resolve::{Next, Outcome};
use crate::{
    Shared,
    cluster::{Config, Csvs, Extensions, Groups, Rbac, Subscriptions, namespace_of},
    content::{Bundles, Catalogs, Revisions, owning_subscription, subscription_owner},
    notary::Notary,
    postponement::Postponements,
    solver::Solver,
    wiring::{Wiring, with_context},
};

olm_runtime::options! {
    struct Options("subscriptionController", "Subscription controller") {
        /// How many namespaces are resolved at once.
        "concurrent-subscription-syncs" concurrent_syncs: usize = 5,
    }
}

/// All that a reconcile can read or write with.
struct Context {
    client: Client,
    recorder: Recorder,
    queue: Arc<Queue>,
    catalogs: Arc<Catalogs>,
    bundles: Arc<Bundles>,
    revisions: Revisions,
    notary: Notary,

    subscriptions: Subscriptions,
    plans: Arc<Store<InstallPlan>>,
    csvs: Csvs,
    groups: Groups,
    extensions: Extensions,
    namespaces: Arc<Store<Partial>>,
    crds: Arc<Store<Crd>>,
    deployments: Arc<Store<Deployment>>,
    rbac: Rbac,
    config: Config,

    solver: Solver<Settlement>,
    /// Resolves again for each waiting plan. It is a solver apart, so that its answers do not push out the other's.
    review_solver: Solver<Settlement>,
    /// Whether each set of operators that dependencies link gets a plan of its own.
    has_independent_plans: bool,
    started: Timestamp,
    /// The namespaces in which a status waits for a plan's first attempt.
    postponements: Postponements,
}

pub fn build(shared: &Shared, setup: Setup) -> anyhow::Result<Controller> {
    let options: Options = setup.settings.get()?;

    let wiring = Wiring::new(shared, &setup);
    let stores = wiring.stores();
    let context = Arc::new(Context {
        client: wiring.client(),
        recorder: wiring.recorder(),
        queue: wiring.queue(),
        catalogs: wiring.catalogs(),
        bundles: shared.bundles(),
        revisions: wiring.revisions(),
        notary: wiring.notary(),
        subscriptions: stores.subscriptions(),
        plans: stores.plans(),
        csvs: stores.csvs(),
        groups: stores.groups(),
        extensions: stores.extensions(),
        namespaces: stores.namespaces(),
        crds: stores.crds(),
        deployments: stores.deployments(),
        rbac: stores.rbac(),
        config: stores.config(),
        solver: Solver::default(),
        review_solver: Solver::default(),
        has_independent_plans: shared.gates.enabled(crate::INDEPENDENT_PLANS),
        started: Timestamp::now(),
        postponements: Postponements::new(status::FIRST_ATTEMPT_WAIT),
    });

    let controller = wiring
        .controller(options.concurrent_syncs, context.clone(), reconcile)
        .watches(&context.subscriptions, namespace_of)
        .watches(&context.plans, namespace_of)
        .watches(&context.csvs, namespace_of)
        .watches(&context.groups, namespace_of)
        .watches_when(&context.config, Config::changes_holds, with_context(&context, subscribed_namespaces))
        .watches(&context.revisions.heads, namespace_of_record);

    watch_extensions(&context);
    round::watch_other_namespaces(&context);
    watch_catalogs(&context, shared.options.catalog_namespace.clone());
    Ok(controller)
}

/// The key under which a namespace is reconciled.
fn namespace_key(namespace: &str) -> Key {
    Key::new(namespace, "")
}

fn subscribed_namespaces(context: &Context, _: &OlmConfig) -> Vec<Key> {
    context.subscriptions.keys().iter().map(|subscription| namespace_key(&subscription.namespace)).collect()
}

/// An upgrade under `onFailure: Rollback` waits for the record of the installed version.
fn namespace_of_record(chunk: &Partial) -> Vec<Key> {
    match owning_subscription(chunk) {
        Some(subscription) => vec![namespace_key(&subscription.namespace)],
        None => Vec::new(),
    }
}

/// A ClusterExtension can meet a dependency, or take a package, in any namespace.
fn watch_extensions(context: &Context) {
    let queue = context.queue.clone();
    let subscriptions = context.subscriptions.clone();

    context.extensions.on_change(move |change| {
        if let (Some(old), Some(new)) = (change.old, change.new)
            && !affects_resolution(old, new)
        {
            return;
        }

        for subscription in subscriptions.keys() {
            queue.add(namespace_key(&subscription.namespace), change.priority());
        }
    });
}

fn affects_resolution(old: &ClusterExtension, new: &ClusterExtension) -> bool {
    old.status.install != new.status.install || old.hands_over() != new.hands_over()
}

/// New content in a catalog concerns every namespace that can see the catalog.
fn watch_catalogs(context: &Context, global_namespace: String) {
    let queue = context.queue.clone();
    let subscriptions = context.subscriptions.clone();

    context.catalogs.on_change(move |catalog| {
        for subscription in subscriptions.keys() {
            if catalog.namespace == global_namespace || catalog.namespace == subscription.namespace {
                queue.add(namespace_key(&subscription.namespace), Priority::High);
            }
        }
    });
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue, Failure> {
    let mut stored = context.subscriptions.within(&key.namespace);
    stored.retain(|subscription| !subscription.metadata.is_deleting());

    let is_terminating = context.namespaces.find("", &key.namespace).is_some_and(|home| home.metadata.is_deleting());
    if stored.is_empty() || is_terminating {
        context.solver.forget(&key);
        context.review_solver.forget(&key);
        context.postponements.forget(&key);
        return Ok(Requeue::OnChange);
    }

    context.extensions.wait_if_served().await;
    let group = context.groups.of_namespace(&key.namespace);
    let mut namespace = observe(&context, &key.namespace, &stored, group.clone().ok());

    let next_trial_verdict = rollback::advance(&context, &mut namespace).await?;
    let restraints = holds::observe(&context, &mut namespace).await?;

    let outcome = match review::review_plans(&context, &mut namespace, &restraints).await? {
        Some(held_plans) => resolve::advance(&context, &mut namespace, group, &held_plans, &restraints).await?,
        None => Outcome::SOLVING,
    };
    let requeue = match outcome.next {
        Next::OnChange => Requeue::OnChange,
        Next::Retry => Requeue::WithBackoff,
        Next::Quietly(delay) => return Ok(Requeue::After(delay)),
    };

    status::describe(&context, &mut namespace, &outcome, &restraints);
    if let Some(delay) = next_trial_verdict {
        context.queue.add_after(key, delay);
    }
    status::store_all(&context, &stored, &namespace).await?;

    for plan in pruning::prunable(&namespace) {
        context.client.delete(&kind::INSTALL_PLAN, &plan.metadata).await?;
    }
    Ok(requeue)
}

/// Takes the snapshot, in which each Subscription's status has caught up with its plans and CSVs.
fn observe(
    context: &Context,
    name: &str,
    stored: &[Arc<Subscription>],
    group: Option<Arc<OperatorGroup>>,
) -> Namespace {
    let mut subscriptions: Vec<_> = stored.iter().map(|subscription| Subscription::clone(subscription)).collect();
    for subscription in &mut subscriptions {
        rejections::restore(subscription);
    }

    // Plans are read first, so that a plan which is complete has its CSVs in the snapshot.
    let plans = context.plans.within(name);
    let csvs = context.csvs.operators(name);

    let mut namespace = Namespace { name: name.into(), subscriptions, csvs, plans, group };
    progress::follow(&mut namespace);
    namespace
}

impl Context {
    /// Brings the plans that were just written into a snapshot.
    fn reload_plans(&self, namespace: &mut Namespace) {
        namespace.plans = self.plans.within(&namespace.name);
        progress::follow(namespace);
    }

    /// Brings one plan, which may just have been written or deleted, into a snapshot.
    fn reload_plan(&self, namespace: &mut Namespace, key: &Key) {
        namespace.plans.retain(|plan| plan.metadata.name != key.name);
        namespace.plans.extend(self.plans.get(key));
        progress::follow(namespace);
    }

    /// Whether the revision controller has recorded the version that a Subscription has installed.
    fn record_of(&self, subscription: &Subscription) -> Record {
        let owner = subscription_owner(&subscription.metadata.key());

        match &subscription.status.installed_csv {
            Some(installed) if self.revisions.has(&owner, installed) => Record::Kept,
            _ => Record::Missing,
        }
    }
}
