//! The worked example: a Demo runs a small web server that answers with its own configuration.
//!
//! A controller is three things. [`Options`] become flags. [`build`] says which changes wake which Demo. [`reconcile`]
//! reads the cache, writes what differs, and reports. What to write is worked out in `operand`, with no I/O.

mod operand;
mod registration;
mod webhook;

use std::sync::Arc;

use anyhow::Result;
use olm_api::{
    Condition, Conditions, Demo, Key, Meta, Resource,
    builtin::{Deployment, Whole},
    demo::{Generation, Status, verbosity},
    field, kind, labels,
};
use olm_runtime::{Client, Controller, Recorder, Requeue, Store, Watch, manager::Setup};
pub use operand::PORT;
use registration::Registration;
pub use registration::{configurations, withdraw};
pub use webhook::serve;

pub const ALIAS: &str = "demo";

use crate::{Shared, apply};

olm_runtime::options! {
    struct Options("demoController", "Demo controller") {
        /// How many Demos are reconciled at once.
        "concurrent-demo-syncs" concurrent_syncs: usize = 2,
        /// The HTTPS port of Demo's webhooks. 0, or the variable ENABLE_WEBHOOKS=false, turns them off.
        "webhook-port" webhook_port: u16 = 9443,
        /// The IP address that they listen on.
        "webhook-bind-address" webhook_bind_address: String = "0.0.0.0".into(),
        /// A folder with tls.crt and tls.key. Without those, the daemon is its own CA and registers the webhooks.
        "webhook-cert-dir" webhook_cert_dir: String = olm_render::deployment::WEBHOOK_CERTS.into(),
    }
}

struct Context {
    client: Client,
    recorder: Recorder,
    image: String,
    demos: Arc<Store<Demo>>,
    deployments: Arc<Store<Deployment>>,
    services: Arc<Store<Whole>>,
    config_maps: Arc<Store<Whole>>,
    registration: Option<Registration>,
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    fn owner<T: Resource>(object: &T) -> Vec<Key> {
        object.meta().owners(&kind::DEMO)
    }
    let options = setup.settings.get::<Options>()?;
    let context = Arc::new(Context {
        registration: Registration::new(shared, options.webhook_port),
        client: setup.client,
        recorder: setup.recorder,
        image: shared.options.self_image.clone(),
        demos: shared.cache.store(Watch::all(kind::DEMO)),
        deployments: shared.cache.store(Watch::labelled(kind::DEPLOYMENT, operand::LABEL)),
        services: shared.cache.store(Watch::labelled(kind::SERVICE, operand::LABEL)),
        config_maps: shared.cache.store(Watch::labelled(kind::CONFIG_MAP, operand::LABEL)),
    });
    let controller = Controller::new(setup.queue, options.concurrent_syncs, context.clone(), reconcile)
        .reconciles(&context.demos)
        .watches(&context.deployments, owner)
        .watches(&context.services, owner)
        .watches(&context.config_maps, owner);
    Ok(context.registration.iter().fold(controller, |controller, it| it.wakes(controller)))
}

/// The prerequisite of managing an operand is that its name is not taken by something else.
async fn obstacle<T: Resource>(context: &Context, store: &Store<T>, demo: &Demo) -> Result<Option<String>> {
    let key = operand::key(demo);
    let live = match store.get(&key) {
        Some(cached) => Some(cached.meta().clone()),
        None => context.client.get::<Whole>(&store.kind, &key).await?.map(|it| it.metadata),
    };
    let foreign = live.is_some_and(|live| !live.is_owned_by(&demo.metadata));
    Ok(foreign
        .then(|| format!("{} {key} is not this Demo's; delete it, or set managementState to Force", store.kind.kind)))
}

async fn remove<T: Resource>(context: &Context, store: &Store<T>, demo: &Demo) -> Result<()> {
    if let Some(own) = store.get(&operand::key(demo)).filter(|it| it.meta().is_owned_by(&demo.metadata)) {
        context.client.delete(&store.kind, own.meta()).await?;
    }
    Ok(())
}

async fn manage(context: &Context, demo: &Demo, status: &mut Status) -> Result<()> {
    let obstacles = [
        obstacle(context, &context.config_maps, demo).await?,
        obstacle(context, &context.services, demo).await?,
        obstacle(context, &context.deployments, demo).await?,
    ];
    let obstacle = obstacles.into_iter().flatten().next();
    let reason = if obstacle.is_some() { "NameTaken" } else { "AsExpected" };
    status.conditions.set(Condition::new(
        "PrereqsSatisfied",
        obstacle.is_none(),
        reason,
        obstacle.clone().unwrap_or_default(),
    ));
    if let Some(obstacle) =
        obstacle.filter(|_| demo.spec.management_state != Some(olm_api::demo::ManagementState::Force))
    {
        anyhow::bail!(obstacle);
    }
    let [config_map, service, deployment] = operand::render(demo, &context.image);
    apply::ensure(&context.client, &context.config_maps, &config_map).await?;
    apply::ensure(&context.client, &context.services, &service).await?;
    Ok(apply::ensure(&context.client, &context.deployments, &deployment).await?)
}

fn report(deployment: Option<&Deployment>, failure: Option<&str>, status: &mut Status) {
    let waiting = deployment.and_then(Deployment::waiting_for);
    status.ready_replicas = deployment.map_or(0, |it| it.status.ready_replicas);
    let reason = |good: bool, otherwise| if good { "AsExpected" } else { otherwise };
    let (available, stuck) = (
        status.ready_replicas > 0,
        waiting.as_deref().filter(|_| deployment.is_some_and(Deployment::is_past_deadline)),
    );
    let absence = if deployment.is_some() { "NoReadyPod" } else { "NoOperand" };
    status.conditions.set(Condition::new("Available", available, reason(available, absence), ""));
    status.conditions.set(Condition::new(
        "Progressing",
        waiting.is_some(),
        reason(waiting.is_none(), "RollingOut"),
        waiting.clone().unwrap_or_default(),
    ));
    let trouble = failure.or(stuck);
    status.conditions.set(Condition::new(
        "Degraded",
        trouble.is_some(),
        reason(trouble.is_none(), "SyncError"),
        trouble.unwrap_or_default(),
    ));
    status.generations = Vec::from_iter(deployment.map(|Deployment { metadata, .. }| {
        let (Meta { namespace, name, generation, .. }, hash) =
            (metadata.clone(), metadata.annotation(labels::FINGERPRINT));
        Generation {
            group: "apps".into(),
            resource: "deployments".into(),
            namespace,
            name,
            last_generation: generation,
            hash: field::optional(hash),
        }
    }));
    if let Some(deployment) = deployment.filter(|_| waiting.is_none()) {
        let revision = deployment.metadata.annotation("deployment.kubernetes.io/revision").parse().unwrap_or(0);
        status.latest_available_revision = status.latest_available_revision.max(revision);
        status.version = Some(env!("CARGO_PKG_VERSION").into());
    }
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue> {
    if let Some(registration) = context.registration.as_ref().filter(|_| key == Registration::key()) {
        return registration.keep(&context.client).await;
    }
    // The operand of a deleted Demo is garbage-collected through its owner reference.
    let Some(demo) = context.demos.get(&key).filter(|demo| !demo.metadata.is_deleting()) else {
        return Ok(Requeue::OnChange);
    };
    let (state, mut status) = (field::text(&demo.spec.management_state), demo.status.clone());
    if verbosity(demo.spec.operator_log_level.as_ref()) >= 4 {
        let config =
            (verbosity(demo.spec.operator_log_level.as_ref()) >= 6).then(|| operand::config(&demo).to_string());
        tracing::info!(demo = %key, state, config, "Reconciling a Demo");
    }
    let outcome = match state {
        "Unmanaged" => return Ok(Requeue::OnChange),
        "Removed" => {
            remove(&context, &context.deployments, &demo).await?;
            remove(&context, &context.services, &demo).await?;
            remove(&context, &context.config_maps, &demo).await
        }
        _ => manage(&context, &demo, &mut status).await,
    };
    let failure = match outcome {
        Err(error) if error.downcast_ref().is_some_and(olm_runtime::ApiError::is_conflict) => return Err(error),
        other => other.err().map(|error| format!("{error:#}")),
    };
    let deployment = context.deployments.get(&operand::key(&demo)).filter(|it| it.metadata.is_owned_by(&demo.metadata));
    report(deployment.as_deref(), failure.as_deref(), &mut status);
    let supported = demo.spec.unsupported_config_overrides.as_object().is_none_or(|overrides| overrides.is_empty());
    status.conditions.set(Condition::new(
        "Upgradeable",
        supported,
        if supported { "AsExpected" } else { "UnsupportedConfigOverrides" },
        "",
    ));
    status.observed_generation = demo.metadata.generation;
    if context.client.set_status(&kind::DEMO, &demo, &status).await?
        && let Some(failure) = &failure
    {
        context.recorder.warning(&kind::DEMO, &demo.metadata, "SyncError", failure);
    }
    Ok(if failure.is_some() { Requeue::WithBackoff } else { Requeue::OnChange })
}
