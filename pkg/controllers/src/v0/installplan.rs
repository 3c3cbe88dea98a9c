//! Carries out the steps of InstallPlans. Every step can be repeated, so a plan resumes after any crash.
//!
//! One reconcile is one [`attempt`]. It loads the steps' objects ([`manifest`]), checks all of them before anything is
//! written ([`preflight`]), and then writes them ([`step`]). `olm_policy::plans::attempt` gives the verdict, and
//! [`report`] puts that into the plan's status.

mod attempt;
mod holds;
mod manifest;
mod preflight;
mod report;
mod run;
mod step;

use std::{collections::HashMap, sync::Arc, time::Duration};

use olm_api::{
    InstallPlan, Key, OlmConfig, Resource, Subscription,
    builtin::{Crd, Partial},
    installplan::{Phase, Status, Step},
    kind,
    rbac::Binding,
};
use olm_policy::plans::{self, approval, attempt::History};
use olm_runtime::{Client, Controller, Failure, GoDuration, Queue, Recorder, Requeue, Store, manager::Setup};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    Shared,
    cluster::{self, Config, Csvs, Extensions, Groups, Subscriptions},
    content::Manifests,
    install::{BundleObjects, Installers, Shipped},
    wiring::{Wiring, with_context},
};

olm_runtime::options! {
    struct Options("installPlanController", "InstallPlan controller") {
        /// How many plans run at once.
        "concurrent-installplan-syncs" concurrent_syncs: usize = 5,
        /// How long a plan retries an error before it fails for good. Missing rights and slow CRDs have no limit.
        "install-plan-retry-timeout" retry_timeout: GoDuration = GoDuration::secs(60),
    }
}

/// All that a reconcile can read or write with.
struct Context {
    client: Client,
    recorder: Recorder,
    queue: Arc<Queue>,
    installers: Installers,
    manifests: Manifests,
    objects: BundleObjects,

    plans: Arc<Store<InstallPlan>>,
    subscriptions: Subscriptions,
    csvs: Csvs,
    groups: Groups,
    extensions: Extensions,
    crds: Arc<Store<Crd>>,
    /// Is signalled after each change to `crds`.
    crd_changes: watch::Receiver<()>,
    accounts: Arc<Store<Partial>>,
    config: Config,

    retry_timeout: Duration,
    /// What is remembered of the plans that have work left.
    histories: Mutex<HashMap<Key, History>>,
}

pub fn build(shared: &Shared, setup: Setup) -> anyhow::Result<Controller> {
    let options: Options = setup.settings.get()?;

    let wiring = Wiring::new(shared, &setup);
    let stores = wiring.stores();
    let rbac = stores.rbac();
    let context = Arc::new(Context {
        client: wiring.client(),
        recorder: wiring.recorder(),
        queue: wiring.queue(),
        installers: wiring.installers(),
        manifests: wiring.manifests(),
        objects: wiring.bundle_objects(),
        plans: stores.plans(),
        subscriptions: stores.subscriptions(),
        csvs: stores.csvs(),
        groups: stores.groups(),
        extensions: stores.extensions(),
        crds: stores.crds(),
        crd_changes: changes_to(&stores.crds()),
        accounts: stores.accounts(),
        config: stores.config(),
        retry_timeout: options.retry_timeout.0,
        histories: Mutex::default(),
    });

    let controller = wiring
        .controller(options.concurrent_syncs, context.clone(), reconcile)
        .watches_when(&context.subscriptions, affects_plan, plan_of)
        .watches_when(&context.plans, calls_for_attempt, |plan| vec![plan.metadata.key()])
        .watches_when(&context.config, Config::changes_holds, with_context(&context, unfinished))
        .watches(&context.crds, with_context(&context, waiting_for_crd))
        .watches(&context.groups, with_context(&context, stuck_beside))
        .watches(&rbac.roles, with_context(&context, stuck_beside))
        .watches(&rbac.bindings, with_context(&context, stuck_under_binding))
        .watches(&rbac.cluster_bindings, with_context(&context, stuck_under_binding));
    Ok(controller)
}

fn changes_to(crds: &Store<Crd>) -> watch::Receiver<()> {
    let (sender, receiver) = watch::channel(());

    crds.on_change(move |_| sender.send_replace(()));
    receiver
}

/// A Subscription's spec says whether its plan is retried, and an annotation may accept a loss of data.
fn affects_plan(old: &Subscription, new: &Subscription) -> bool {
    old.spec != new.spec || old.metadata.annotations != new.metadata.annotations
}

fn plan_of(subscription: &Subscription) -> Vec<Key> {
    match &subscription.status.install_plan_ref {
        Some(plan) => vec![Key::new(&subscription.metadata.namespace, &plan.name)],
        None => Vec::new(),
    }
}

/// A plan's own reports of an error must not wake it, or there would be no backoff.
fn calls_for_attempt(old: &InstallPlan, new: &InstallPlan) -> bool {
    old.spec != new.spec
        || old.metadata.annotations != new.metadata.annotations
        || old.status.phase != new.status.phase
        || new.status.message.is_empty()
}

/// The plans that the cluster's holds may have stopped.
fn unfinished(context: &Context, _: &OlmConfig) -> Vec<Key> {
    let mut plans = cluster::plans::incomplete(&context.plans);
    plans.retain(|plan| matches!(plan.status.phase, Some(Phase::Installing | Phase::Failed)));

    plans.iter().map(|plan| plan.metadata.key()).collect()
}

fn waiting_for_crd(context: &Context, crd: &Crd) -> Vec<Key> {
    cluster::plans::waiting_for(&context.plans, crd)
}

/// An OperatorGroup or a Role may be what the plans of its namespace lack.
fn stuck_beside<T: Resource>(context: &Context, object: &T) -> Vec<Key> {
    cluster::plans::stuck_in(&context.plans, &object.meta().namespace)
}

fn stuck_under_binding(context: &Context, binding: &Binding) -> Vec<Key> {
    let namespaces = cluster::bound_namespaces(binding, &context.groups);
    namespaces.iter().flat_map(|namespace| cluster::plans::stuck_in(&context.plans, namespace)).collect()
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue, Failure> {
    let history = context.histories.lock().remove(&key).unwrap_or_default();

    let Some(plan) = context.plans.get(&key).filter(|plan| !plan.metadata.is_deleting()) else {
        return Ok(Requeue::OnChange);
    };
    if plan.status.phase == Some(Phase::RequiresApproval) && plan.spec.approved {
        start_approved(&context, &plan).await?;
        return Ok(Requeue::OnChange);
    }
    if !has_work(&context, &plan) {
        return Ok(Requeue::OnChange);
    }

    context.extensions.wait_if_served().await;
    let mut outcome = attempt::attempt(&context, &plan, history).await;
    let stored = store_status(&context, &plan, &outcome.status).await;

    // What is remembered about rights must be true of the status that is stored.
    if !matches!(stored, Ok(true)) {
        outcome.history.rights = history.rights;
    }
    context.histories.lock().insert(key, outcome.history);

    stored?;
    Ok(outcome.requeue)
}

/// Starts an approved plan, unless the Subscription controller is to review it first.
async fn start_approved(context: &Context, plan: &InstallPlan) -> Result<(), Failure> {
    if approval::needs_review(plan, &context.subscriptions.within(&plan.metadata.namespace)) {
        return Ok(());
    }

    let status = Status { phase: Some(Phase::Installing), ..plan.status.clone() };
    context.client.set_status(&kind::INSTALL_PLAN, plan, &status).await?;
    Ok(())
}

fn has_work(context: &Context, plan: &InstallPlan) -> bool {
    let namespace = &plan.metadata.namespace;

    match plan.status.phase {
        Some(Phase::Installing) => plans::has_content(plan),
        Some(Phase::Complete) => plan.status.plan.iter().any(|step| can_catch_up(context, namespace, step)),
        Some(Phase::Failed) => {
            plans::is_retried(plan, &context.subscriptions.within(namespace), &context.plans.within(namespace))
        }
        _ => false,
    }
}

/// Whether the API of a deferred step has arrived while its operator is still installed.
fn can_catch_up(context: &Context, namespace: &str, step: &Step) -> bool {
    plans::is_deferred(step)
        && context.objects.is_served(Shipped::of_step(step))
        && context.csvs.find(namespace, &step.resolving).is_some()
}

/// Returns false, and writes nothing, if the plan was deleted or given another status during the attempt.
async fn store_status(context: &Context, attempted: &InstallPlan, status: &Status) -> Result<bool, Failure> {
    // A label or an owner may have changed meanwhile, which is no reason to run the steps again.
    let Some(latest) = context.plans.get(&attempted.metadata.key()) else {
        return Ok(false);
    };
    if latest.metadata.uid != attempted.metadata.uid || latest.status != attempted.status {
        return Ok(false);
    }

    context.client.set_status(&kind::INSTALL_PLAN, &latest, status).await?;
    Ok(true)
}
