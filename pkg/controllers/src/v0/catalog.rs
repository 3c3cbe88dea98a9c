//! Shows on each CatalogSource how its loading went, and gives it a pod or a gRPC port where it needs one.

mod expose;
mod isolation;
mod pods;
mod status;
mod template;

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use olm_api::{CatalogSource, Conditions, Key, Meta, builtin::Whole, catalogsource::Status, field, kind, labels};
use olm_runtime::{Client, Controller, Priority, Recorder, Requeue, Store, Watch, manager::Setup};
use parking_lot::Mutex;

use self::expose::Exposure;
use crate::{
    Shared, cluster,
    content::{Catalogs, State},
};

olm_runtime::options! {
    struct Options("catalogController", "Catalog controller") {
        /// How many CatalogSources are reconciled at once. Loading is not counted.
        "concurrent-catalog-syncs" concurrent_syncs: usize = 2,
    }
}

struct Context {
    client: Client,
    recorder: Recorder,
    catalogs: Arc<Catalogs>,
    services: Arc<Store<Whole>>,
    policies: Arc<Store<Whole>>,
    common: crate::shared::Options,
    server: String,
    listeners: Mutex<HashMap<Key, expose::Listener>>,
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let (options, catalogs) = (setup.settings.get::<Options>()?, shared.catalogs());
    let services = shared.cache.indexed(Watch::labelled(kind::SERVICE, cluster::MANAGED), cluster::index::common_keys);
    let policies = shared.cache.store::<Whole>(Watch::labelled(kind::NETWORK_POLICY, cluster::MANAGED));
    let context = Context {
        server: setup.client.host().into(),
        client: setup.client,
        recorder: setup.recorder,
        catalogs: catalogs.clone(),
        services: services.clone(),
        policies: policies.clone(),
        common: shared.options.clone(),
        listeners: Mutex::default(),
    };
    let controller = Controller::new(setup.queue, options.concurrent_syncs, context.into(), reconcile)
        .only_while(shared.upstream_v0_absent())
        .reconciles(&catalogs.sources)
        .watches(&catalogs.pods, |pod| pod.metadata.owners(&kind::CATALOG_SOURCE))
        .watches(&policies, |policy| policy.metadata.owners(&kind::CATALOG_SOURCE))
        .watches(&services, |service| service.metadata.owners(&kind::CATALOG_SOURCE));
    let queue = controller.queue.clone();
    catalogs.on_change(move |key| queue.add(key.clone(), Priority::High));
    Ok(controller)
}

/// Metadata of an object that goes when its catalog does.
fn beside(source: &CatalogSource, name: &str) -> Meta {
    let owner_references = vec![source.metadata.as_controller(&kind::CATALOG_SOURCE)];
    Meta { owner_references, ..olm_render::meta(Key::new(&source.metadata.namespace, name), labels::managed()) }
}

/// Keeps the catalog's NetworkPolicy, pods and Service. Returns when to look again, and what is wrong with them.
async fn sync_objects(
    context: &Context,
    source: &CatalogSource,
    state: &State,
    status: &mut Status,
) -> Result<(Requeue, Option<String>)> {
    let pods_are_private = state.hides_pods_of(source);
    let exposure = Exposure::of(source, state, pods_are_private);
    let exposed = expose::sync(context, source, exposure).await;

    // A private pod must not start before the policy that shields it.
    isolation::sync(context, source, pods_are_private, state.wants_pod).await?;
    let (next, trouble) = pods::sync(context, source, state.wants_pod, status).await?;

    exposed?;
    Ok((next, trouble.or(exposure.refusal())))
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue> {
    let Some(source) = context.catalogs.sources.get(&key).filter(|source| !source.metadata.is_deleting()) else {
        context.listeners.lock().remove(&key);
        return Ok(Requeue::OnChange);
    };
    let (state, mut status) = (context.catalogs.state(&key), source.status.clone());
    if template::expand(&context.client, &source, &mut status).await? {
        return Ok(Requeue::OnChange);
    }
    let (mut next, mut trouble) = (Requeue::OnChange, None);
    // Until the first reading ends, it is not known whether what is there is still needed.
    if !state.is_loading() {
        let synced = sync_objects(&context, &source, &state, &mut status).await;
        (next, trouble) = synced.unwrap_or_else(|error| (Requeue::WithBackoff, Some(format!("{error:#}"))));
    }
    status::describe(
        &source,
        &state,
        expose::service(&context, &source).map(|it| it.metadata.name.clone()),
        trouble,
        &mut status,
    );
    if context.client.set_status(&kind::CATALOG_SOURCE, &source, &status).await?
        && status.message != source.status.message
    {
        let reason =
            status.conditions.find(status::SERVING).map(|it| it.reason.as_str()).filter(|_| status.reason.is_none());
        if !status.message.is_empty() {
            context.recorder.warning(
                &kind::CATALOG_SOURCE,
                &source.metadata,
                reason.unwrap_or(field::text(&status.reason)),
                &status.message,
            );
        }
    }
    Ok(next)
}
