//! Shows on each CatalogSource how its loading went, and gives it a pod or a gRPC port where it needs one.
//!
//! The loading itself is done by [`Catalogs`], on every replica. It wakes this controller when a catalog's state changes.

mod expose;
mod isolation;
mod pods;
mod status;
mod template;

use std::sync::Arc;

use olm_api::{
    CatalogSource, Conditions, Key, Kind, Meta,
    builtin::Whole,
    catalogsource::{ConditionType, Status},
    kind, labels,
};
use olm_runtime::{Client, Controller, Failure, Priority, Reason, Recorder, Requeue, Store, Watch, manager::Setup};

use self::{
    expose::{Exposure, Listeners},
    template::Expansion,
};
use crate::{
    Shared,
    cluster::MANAGED,
    content::{Access, Catalogs, State},
    wiring::Wiring,
};

olm_runtime::options! {
    struct Options("catalogController", "Catalog controller") {
        /// How many CatalogSources are reconciled at once. Loading is not counted.
        "concurrent-catalog-syncs" concurrent_syncs: usize = 2,
    }
}

/// All that a reconcile can read or write with.
struct Context {
    client: Client,
    recorder: Recorder,
    catalogs: Arc<Catalogs>,
    services: Arc<Store<Whole>>,
    network_policies: Arc<Store<Whole>>,
    /// Knows the daemon's own image and address.
    access: Arc<Access>,
    listeners: Listeners,
}

pub fn build(shared: &Shared, setup: Setup) -> anyhow::Result<Controller> {
    let options: Options = setup.settings.get()?;

    let wiring = Wiring::new(shared, &setup);
    let stores = wiring.stores();
    let context = Arc::new(Context {
        client: wiring.client(),
        recorder: wiring.recorder(),
        catalogs: wiring.catalogs(),
        services: stores.services(),
        network_policies: stores.watch(Watch::labelled(kind::NETWORK_POLICY, MANAGED)),
        access: shared.access.clone(),
        listeners: Listeners::default(),
    });

    let queue = wiring.queue();
    context.catalogs.on_change(move |key| queue.add(key.clone(), Priority::High));

    let controller = wiring
        .controller(options.concurrent_syncs, context.clone(), reconcile)
        .reconciles(&context.catalogs.sources)
        .watches(&context.catalogs.pods, |pod| pod.metadata.owners(&kind::CATALOG_SOURCE))
        .watches(&context.network_policies, |policy| policy.metadata.owners(&kind::CATALOG_SOURCE))
        .watches(&context.services, |service| service.metadata.owners(&kind::CATALOG_SOURCE));
    Ok(controller)
}

/// How a catalog's pods, Service and NetworkPolicy are doing.
struct Objects {
    requeue: Requeue,
    problems: Vec<String>,
}

impl Objects {
    fn failed(failure: Failure) -> Self {
        Self { requeue: failure.requeue(), problems: vec![failure.message] }
    }

    fn add_failure(&mut self, failure: Failure) {
        self.requeue = failure.requeue();
        self.problems.push(failure.message);
    }
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue, Failure> {
    let Some(source) = context.catalogs.sources.get(&key).filter(|source| !source.metadata.is_deleting()) else {
        context.listeners.close(&key);
        return Ok(Requeue::OnChange);
    };
    let state = context.catalogs.state_of(&source);
    let mut status = source.status.clone();

    if template::expand(&context.client, &source, &mut status).await? == Expansion::ImageRewritten {
        return Ok(Requeue::OnChange);
    }

    // Until the first reading ends, it is not known whether the objects that are there are still needed.
    let mut objects = Objects { requeue: Requeue::OnChange, problems: Vec::new() };
    if !state.is_loading() {
        objects = sync_objects(&context, &source, &state, &mut status).await;
    }

    let service = expose::service(&context, &source);
    let service_name = service.as_ref().map(|service| service.metadata.name.as_str());
    status::update(&mut status, &source, &state, service_name, &objects.problems);

    if context.client.set_status(&kind::CATALOG_SOURCE, &source, &status).await? {
        warn_of_new_message(&context, &source, &status);
    }
    Ok(objects.requeue)
}

async fn sync_objects(context: &Context, source: &CatalogSource, state: &State, status: &mut Status) -> Objects {
    // The pod is looked after even if the Service cannot be, since the daemon reads the pod directly.
    let exposure = Exposure::of(source, state);
    let exposed = expose::sync(context, source, exposure).await;

    let mut objects = sync_pods(context, source, state, status).await.unwrap_or_else(Objects::failed);
    if let Err(failure) = exposed {
        objects.add_failure(failure);
    }

    objects.problems.extend(exposure.refusal());
    objects
}

async fn sync_pods(
    context: &Context,
    source: &CatalogSource,
    state: &State,
    status: &mut Status,
) -> Result<Objects, Failure> {
    isolation::shield(context, source, state).await?;
    let mut objects = pods::sync(context, source, state, status).await?;

    if let Err(failure) = isolation::open_or_remove(context, source, state).await {
        objects.add_failure(failure);
    }
    Ok(objects)
}

fn warn_of_new_message(context: &Context, source: &CatalogSource, status: &Status) {
    if status.message.is_empty() || status.message == source.status.message {
        return;
    }

    // A catalog that is only partly loaded has a message, but no reason of its own.
    let reason = match &status.reason {
        Some(reason) => reason.as_str(),
        None => status.conditions.find(ConditionType::Serving).map_or("", |serving| &serving.reason),
    };
    context.recorder.warning(&kind::CATALOG_SOURCE, &source.metadata, reason, &status.message);
}

/// The metadata of an object that goes when its catalog does.
fn owned_metadata(source: &CatalogSource, name: &str) -> Meta {
    let owner_references = vec![source.metadata.as_controller(&kind::CATALOG_SOURCE)];
    Meta { owner_references, ..olm_render::meta(Key::new(&source.metadata.namespace, name), labels::managed()) }
}

/// The failure when something else has the name of an object that a catalog needs. No watch reports when that goes.
fn name_taken(kind: &Kind, key: &Key) -> Failure {
    Failure::retry(Reason::new("NameTaken"), format!("{} {key} belongs to something else", kind.kind))
}
