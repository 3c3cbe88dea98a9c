//! The worked example: a Demo runs a small web server, its operand, that answers with its own configuration.
//!
//! A controller is three things. [`Options`] become its flags. [`build`] says which changes wake which Demo.
//! `reconcile` observes the cluster, decides what to do, applies that, and reports in the Demo's status.
//!
//! | Module | What it does | I/O |
//! |---|---|---|
//! | `decision` | Decides whether to write the operand, to delete it, or to wait. | no |
//! | `operand` | Builds the ConfigMap, the Service and the Deployment. | no |
//! | `status` | Works out the next status. | no |
//! | `webhook` | Serves the admission and conversion webhooks, on every replica. | yes |
//! | `registration` | A second loop, which tells the API server of those webhooks. | yes |
//!
//! A controller without webhooks needs only this file and the first three.

mod decision;
mod operand;
mod registration;
mod status;
mod webhook;

use std::sync::Arc;

use olm_api::{
    Condition, Demo, Key, Resource,
    builtin::{Deployment, Partial, Whole},
    demo::{self, ManagementState},
    field, kind, time,
};
use olm_runtime::{Client, Controller, Failure, Reason, Recorder, Requeue, Store, Watch, manager::Setup};

use self::{
    decision::{Action, Existing},
    operand::Operand,
};
pub use self::{
    operand::PORT,
    registration::{configurations, withdraw},
    webhook::serve,
};
use crate::{Shared, apply};

/// The controller's name in `--controllers`.
pub const ALIAS: &str = "demo";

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

/// All that a reconcile can read or write with.
struct Context {
    client: Client,
    recorder: Recorder,
    /// The image that operands run, which is the daemon's own.
    image: String,
    demos: Arc<Store<Demo>>,
    config_maps: Arc<Store<Whole>>,
    services: Arc<Store<Whole>>,
    deployments: Arc<Store<Deployment>>,
}

pub fn build(shared: &Shared, setup: Setup) -> anyhow::Result<Controller> {
    let options: Options = setup.settings.get()?;

    // Only objects with the operands' label are cached, so memory does not grow with the rest of the cluster.
    let context = Arc::new(Context {
        client: setup.client.clone(),
        recorder: setup.recorder,
        image: shared.options.self_image.clone(),
        demos: shared.cache.store(Watch::all(kind::DEMO)),
        config_maps: shared.cache.store(Watch::labelled(kind::CONFIG_MAP, operand::LABEL)),
        services: shared.cache.store(Watch::labelled(kind::SERVICE, operand::LABEL)),
        deployments: shared.cache.store(Watch::labelled(kind::DEPLOYMENT, operand::LABEL)),
    });

    // The controller waits until each store that is named here has synced.
    let mut controller = Controller::new(setup.queue, options.concurrent_syncs, context.clone(), reconcile)
        .reconciles(&context.demos)
        .watches(&context.config_maps, owning_demos)
        .watches(&context.services, owning_demos)
        .watches(&context.deployments, owning_demos);

    if let Some(registration) = registration::build(shared, setup.client, options.webhook_port) {
        controller = controller.with_companion(registration);
    }
    Ok(controller)
}

fn owning_demos<T: Resource>(object: &T) -> Vec<Key> {
    object.meta().owners(&kind::DEMO)
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue, Failure> {
    // No finalizer is needed: the garbage collector deletes the operand of a deleted Demo, by its owner references.
    let Some(demo) = context.demos.get(&key) else {
        return Ok(Requeue::OnChange);
    };
    if demo.metadata.is_deleting() {
        return Ok(Requeue::OnChange);
    }

    log_reconcile(&demo);
    if demo.spec.management_state == Some(ManagementState::Unmanaged) {
        return Ok(Requeue::OnChange);
    }

    let existing = match context.observe(&demo).await {
        Ok(existing) => existing,
        Err(failure) => return context.report(&demo, None, Err(failure)).await,
    };
    let decision = decision::decide(&demo, existing);
    let outcome = context.apply(&demo, decision.action).await;

    context.report(&demo, decision.prerequisites, outcome).await
}

/// Logs as much as the Demo's own `operatorLogLevel` asks for, whatever the daemon's `-v` is.
fn log_reconcile(demo: &Demo) {
    let verbosity = demo::verbosity(demo.spec.operator_log_level.as_ref());
    if verbosity < 4 {
        return;
    }

    let state = field::text(&demo.spec.management_state);
    let config = if verbosity >= 6 { Some(operand::config_text(demo)) } else { None };
    tracing::info!(demo = %demo.metadata.key(), state, config, "Reconciling a Demo");
}

impl Context {
    /// The objects that have the operand's name, in the order in which an operand is written.
    async fn observe(&self, demo: &Demo) -> Result<Vec<Existing>, Failure> {
        let config_map = self.find(&self.config_maps, demo).await?;
        let service = self.find(&self.services, demo).await?;
        let deployment = self.find(&self.deployments, demo).await?;

        Ok([config_map, service, deployment].into_iter().flatten().collect())
    }

    async fn find<T: Resource>(&self, store: &Store<T>, demo: &Demo) -> Result<Option<Existing>, Failure> {
        let key = operand::key(demo);
        let kind = store.kind.clone();

        if let Some(cached) = store.get(&key) {
            return Ok(Some(Existing { kind, metadata: cached.meta().clone() }));
        }

        // Somebody else's object lacks our label, so only the API server knows of it. A removal need not ask.
        if demo.spec.management_state == Some(ManagementState::Removed) {
            return Ok(None);
        }
        let live = self.client.get::<Partial>(&kind, &key).await?;
        Ok(live.map(|live| Existing { kind, metadata: live.metadata }))
    }

    /// Carries out a decision. It sends no request for an object that is already as wanted.
    async fn apply(&self, demo: &Demo, action: Action) -> Result<(), Failure> {
        match action {
            Action::Write => {
                let operand = Operand::new(demo, &self.image);
                apply::ensure(&self.client, &self.config_maps, &operand.config_map).await?;
                apply::ensure(&self.client, &self.services, &operand.service).await?;
                apply::ensure(&self.client, &self.deployments, &operand.deployment).await?;
            }
            Action::Delete(objects) => {
                for object in objects {
                    self.client.delete(&object.kind, &object.metadata).await?;
                }
            }
            Action::WaitForName { message } => {
                // No watch of ours will see the other object go, so this has to poll.
                return Err(Failure::wait(Requeue::WithBackoff, Reason::of(demo::Reason::NameTaken), message));
            }
        }
        Ok(())
    }

    /// Shows the outcome in the Demo's status, and says when to reconcile it again.
    async fn report(
        &self,
        demo: &Demo,
        prerequisites: Option<Condition>,
        outcome: Result<(), Failure>,
    ) -> Result<Requeue, Failure> {
        // A conflict only means that the cache was a moment behind. It is retried, and shown to nobody.
        let failure = match outcome {
            Err(failure) if failure.is_conflict() => return Err(failure),
            other => other.err(),
        };

        // The answer to a write enters the cache at once, so this finds a Deployment that was created just now.
        let deployment = self.deployments.get(&operand::key(demo));
        let findings = status::Findings {
            prerequisites,
            deployment: deployment.as_deref(),
            failure: failure.as_ref().map(|failure| failure.message.as_str()),
        };
        let status = status::next(demo, findings, time::now());
        let has_changed = self.client.set_status(&kind::DEMO, demo, &status).await?;

        let Some(failure) = failure else {
            return Ok(Requeue::OnChange);
        };

        // A failure that lasts gets one Event, and not one for each attempt.
        if has_changed {
            self.recorder.warning(&kind::DEMO, &demo.metadata, demo::Reason::SyncError.as_str(), &failure.message);
        }
        Ok(failure.requeue())
    }
}

/// The Demo `default/web` with a spec, for the tests of this folder.
#[cfg(test)]
fn sample(spec: serde_json::Value) -> Demo {
    let metadata = serde_json::json!({"namespace": "default", "name": "web", "uid": "web-uid", "generation": 3});
    olm_api::json::decode(&serde_json::json!({"metadata": metadata, "spec": spec})).unwrap()
}
