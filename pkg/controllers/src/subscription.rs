//! Turns the Subscriptions of a namespace into InstallPlans. A namespace is resolved as a whole, so it is the key.

mod plan;
mod resolve;
mod status;

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use olm_api::{Csv, InstallPlan, Key, OperatorGroup, Subscription, kind, meta::now};
use olm_runtime::{Controller, Next, manager::Setup, queue::Queue};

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
    queue: Arc<OnceLock<Arc<Queue>>>,
}

type Context = cluster::Context<Own>;

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let (workers, cluster, catalogs) =
        (setup.settings.get::<Options>()?.concurrent_syncs, shared.cluster(), shared.catalogs());
    let queue = Arc::<OnceLock<_>>::default();
    let own = Own { catalogs: catalogs.clone(), bundles: shared.bundles(), queue: queue.clone() };
    let controller = Context::controller(shared, setup, workers, own, reconcile)
        .reads(&catalogs.sources)
        .watches(&cluster.subscriptions, namespace_of)
        .watches(&cluster.plans, namespace_of)
        .watches(&cluster.csvs, namespace_of)
        .watches(&cluster.groups, namespace_of);
    let (queue, global) =
        (queue.get_or_init(|| controller.queue.clone()).clone(), shared.options.catalog_namespace.clone());
    catalogs.on_change(move |catalog| {
        let seeing = cluster
            .subscriptions
            .keys()
            .into_iter()
            .filter(|it| catalog.namespace == global || catalog.namespace == it.namespace);
        seeing.for_each(|it| queue.add(Key::new(&it.namespace, ""), true));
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
}

impl Namespace {
    fn csv(&self, name: &str) -> Option<&Arc<Csv>> {
        self.csvs.iter().find(|csv| csv.metadata.name == name)
    }

    fn plan_of(&self, subscription: &Subscription) -> Option<&Arc<InstallPlan>> {
        let wanted = subscription.status.install_plan_ref.as_ref()?;
        self.plans.iter().find(|plan| plan.metadata.name == wanted.name)
    }

    fn fails_forward(&self) -> bool {
        self.group.as_ref().is_ok_and(|group| group.fails_forward())
    }
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Next> {
    let name = key.namespace.clone();
    let stored: Vec<_> =
        context.subscriptions.within(&name).into_iter().filter(|it| !it.metadata.is_deleting()).collect();
    if stored.is_empty() || context.namespaces.find("", &name).is_some_and(|it| it.metadata.is_deleting()) {
        return Ok(Next::Idle);
    }
    let mut namespace = Namespace {
        subscriptions: stored.iter().map(|it| Subscription::clone(it)).collect(),
        // Plans are read first: a plan that is complete then has its CSVs in the list below.
        plans: context.plans.within(&name),
        csvs: context.operators(&name),
        group: context.group(&name).map_err(|(_, message)| message),
        name,
    };
    status::follow(&mut namespace);
    let outcome = resolve::advance(&context, &key, &mut namespace).await?;
    if let resolve::Outcome::Soon(delay) = outcome {
        return Ok(Next::After(delay));
    }
    status::describe(&context.own.catalogs, &mut namespace);
    for (old, new) in stored.iter().zip(&mut namespace.subscriptions) {
        metrics::SYNCS.add(&metrics::sync_labels(old), 1);
        if new.status != old.status {
            new.status.last_updated = now();
            context.client.set_status(&kind::SUBSCRIPTION, old, &new.status).await?;
            status::announce(&context, old, new);
        }
    }
    plan::prune(&context, &namespace).await?;
    Ok(if outcome == resolve::Outcome::Retry { Next::Retry } else { Next::Idle })
}
