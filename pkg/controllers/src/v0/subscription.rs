//! Turns the Subscriptions of a namespace into InstallPlans. A namespace is resolved as a whole, so it is the key.

mod pin;
mod plan;
mod readiness;
mod rejections;
mod resolve;
mod rollback;
mod round;
mod status;
mod waiting;

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use jiff::Timestamp;
use olm_api::{Csv, InstallPlan, Key, OperatorGroup, Subscription, field, kind, time::now};
use olm_policy::plans::Facts;
use olm_runtime::{Controller, Priority, Requeue, manager::Setup};

use crate::wiring::Wiring;
use crate::{
    Shared,
    cluster::{self, namespace_of},
    content::{Bundles, Catalogs},
    metrics,
};

olm_runtime::options! {
    struct Options("subscriptionController", "Subscription controller") {
        /// How many namespaces are resolved at once.
        "concurrent-subscription-syncs" concurrent_syncs: usize = 5,
    }
}

struct Own {
    catalogs: Arc<Catalogs>,
    bundles: Arc<Bundles>,
    revisions: crate::content::Revisions,
    solver: crate::solver::Solver<olm_resolver::Settlement>,
    /// Resolves again for each waiting plan. It is a solver apart, so that its answers do not push out the other's.
    reviewer: crate::solver::Solver<olm_resolver::Settlement>,
    independent_plans: bool,
    /// Time before this, when nothing was being installed, does not count against an upgrade.
    started: Timestamp,
}

type Context = cluster::Context<Own>;

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let wiring = Wiring::new(shared, &setup);
    let (workers, cluster, catalogs) =
        (setup.settings.get::<Options>()?.concurrent_syncs, shared.cluster(), wiring.catalogs());
    let (revisions, independent_plans) = (wiring.revisions(), shared.gates.enabled(crate::INDEPENDENT_PLANS));
    let heads = revisions.heads.clone();
    let own = Own {
        catalogs: catalogs.clone(),
        bundles: shared.bundles(),
        revisions,
        solver: Default::default(),
        reviewer: Default::default(),
        independent_plans,
        started: Timestamp::now(),
    };
    let controller = Context::controller(wiring, workers, own, reconcile)
        .watches(&cluster.subscriptions, namespace_of)
        .watches(&cluster.plans, namespace_of)
        .watches(&cluster.csvs, namespace_of)
        .watches(&cluster.groups, namespace_of)
        .watches(&heads, |it| {
            Vec::from_iter(crate::content::owning_subscription(it).map(|it| Key::new(&it.namespace, "")))
        });
    let (queue, global) = (controller.queue.clone(), shared.options.catalog_namespace.clone());
    let (woken, subscriptions) = (queue.clone(), cluster.subscriptions.clone());
    cluster.extensions.on_change(move |change| {
        if change
            .old
            .zip(change.new)
            .is_none_or(|(old, new)| old.status.install != new.status.install || old.hands_over() != new.hands_over())
        {
            subscriptions.keys().into_iter().for_each(|it| woken.add(Key::new(&it.namespace, ""), change.priority()));
        }
    });
    catalogs.on_change(move |catalog| {
        let seeing = cluster
            .subscriptions
            .keys()
            .into_iter()
            .filter(|it| catalog.namespace == global || catalog.namespace == it.namespace);
        seeing.for_each(|it| queue.add(Key::new(&it.namespace, ""), Priority::High));
    });
    Ok(controller)
}

/// One namespace, with the statuses that its Subscriptions are to get.
struct Namespace {
    name: String,
    subscriptions: Vec<Subscription>,
    csvs: Vec<Arc<Csv>>,
    plans: Vec<Arc<InstallPlan>>,
    group: Result<Arc<OperatorGroup>, String>,
    /// Whether the catalogs were consulted, so that no upgrade can be due that is not planned.
    resolved: bool,
    /// The Subscriptions, by name, whose plan is held for a neighbour's sake. They get a plan of their own.
    bystanders: BTreeSet<String>,
}

impl Namespace {
    fn csv(&self, name: &str) -> Option<&Arc<Csv>> {
        self.csvs.iter().find(|csv| csv.metadata.name == name)
    }

    fn plan_of(&self, subscription: &Subscription) -> Option<&Arc<InstallPlan>> {
        let wanted = subscription.status.install_plan_ref.as_ref()?;
        self.plans.iter().find(|plan| plan.metadata.name == wanted.name)
    }

    /// Takes in the plans that were just written.
    fn refresh(&mut self, context: &Context) {
        self.plans = context.plans.within(&self.name);
        status::follow(self);
    }

    /// Takes in one plan that may just have been written or deleted.
    fn take_in(&mut self, context: &Context, key: &Key) {
        self.plans.retain(|plan| plan.metadata.name != key.name);
        self.plans.extend(context.plans.get(key));
        status::follow(self);
    }

    /// The installed CSVs that are being rolled back.
    fn leaving(&self) -> Vec<String> {
        let leaving = self.subscriptions.iter().filter(|subscription| rollback::is_leaving(subscription));
        leaving.map(|subscription| field::text(&subscription.status.installed_csv).to_owned()).collect()
    }

    fn facts(&self) -> Facts<'_> {
        Facts { subscriptions: &self.subscriptions, csvs: &self.csvs, plans: &self.plans, leaving: self.leaving() }
    }

    fn fails_forward(&self) -> bool {
        self.group.as_ref().is_ok_and(|group| group.fails_forward())
    }
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue> {
    let name = key.namespace.clone();
    let stored: Vec<_> =
        context.subscriptions.within(&name).into_iter().filter(|it| !it.metadata.is_deleting()).collect();
    if stored.is_empty() || context.namespaces.find("", &name).is_some_and(|it| it.metadata.is_deleting()) {
        context.own.solver.forget(&key);
        context.own.reviewer.forget(&key);
        return Ok(Requeue::OnChange);
    }
    context.await_extensions().await;
    let mut namespace = Namespace {
        subscriptions: stored.iter().map(|it| Subscription::clone(it)).collect(),
        // Plans are read first: a plan that is complete then has its CSVs in the list below.
        plans: context.plans.within(&name),
        csvs: context.operators(&name),
        group: context.group(&name).map_err(|(_, message)| message),
        name,
        resolved: false,
        bystanders: BTreeSet::new(),
    };
    namespace.subscriptions.iter_mut().for_each(rejections::restore);
    status::follow(&mut namespace);

    let wake = rollback::advance(&context, &mut namespace).await?;
    let outcome = match waiting::review(&context, &key, &mut namespace).await? {
        Some(holds) => resolve::advance(&context, &key, &mut namespace, &holds).await?,
        None => resolve::Outcome::Solving,
    };
    if let resolve::Outcome::Soon(delay) = outcome {
        return Ok(Requeue::After(delay));
    }
    status::describe(&context.own.catalogs, &mut namespace);
    readiness::describe(&context, &mut namespace);
    wake.into_iter().for_each(|delay| context.queue().add_after(key.clone(), delay));
    for (old, new) in stored.iter().zip(&mut namespace.subscriptions) {
        metrics::synced(&context.subscriptions, old);
        let metadata = rejections::save(&context, new).await?;
        if new.status != old.status {
            new.status.last_updated = Some(now());
            let seen = Subscription { metadata, ..Subscription::clone(old) };
            context.client.set_status(&kind::SUBSCRIPTION, &seen, &new.status).await?;
            status::announce(&context, old, new);
        }
    }
    plan::prune(&context, &namespace).await?;
    Ok(if outcome == resolve::Outcome::Retry { Requeue::WithBackoff } else { Requeue::OnChange })
}
