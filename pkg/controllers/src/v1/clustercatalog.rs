//! Shows on each ClusterCatalog how its loading went. Every replica loads them, and serves their content over HTTPS.

use std::sync::Arc;

use anyhow::Context as _;
use jiff::Timestamp;
use olm_api::{
    ClusterCatalog, Key, Meta,
    clustercatalog::{NAME_LABEL, Status},
    kind, labels,
};
use olm_policy::clustercatalog::{self, Content, LoadFailure, Loading, News};
use olm_registry::{Fault, Reference};
use olm_runtime::{
    Client, Controller, Failure, Priority, Recorder, Requeue, Store,
    manager::{Manager, Setup},
    serving::{self, Server},
};
use serde_json::json;

use crate::{
    Shared,
    apply::{self, Precondition},
    content::{Catalogs, State, left_out},
    servers::{
        catalogapi,
        front::{self, Front},
    },
};

pub const ALIAS: &str = "clustercatalog";

olm_runtime::options! {
    struct Options("clusterCatalogController", "ClusterCatalog controller") {
        /// How many ClusterCatalogs are reconciled at once. Loading is not counted.
        "concurrent-clustercatalog-syncs" concurrent_syncs: usize = 1,
        /// The HTTPS port for the content of ClusterCatalogs. What needed a login goes only to callers whom RBAC
        /// allows, and the rest to anyone. 0 turns it off.
        "catalog-server-port" server_port: u16 = 8443,
        /// The IP address that it listens on.
        "catalog-server-bind-address" server_bind_address: String = "0.0.0.0".into(),
    }
}

/// The Service through which clients reach the content.
fn service(shared: &Shared) -> Key {
    Key::new(&shared.options.catalog_namespace, "catalogd-service")
}

/// Starts serving, whether or not this replica leads.
pub async fn serve(manager: &Manager, shared: &Shared) -> anyhow::Result<()> {
    let options: Options = manager.settings.get()?;
    let address = &options.server_bind_address;
    let address =
        address.parse().with_context(|| format!("--catalog-server-bind-address {address:?} is not an IP address"))?;

    if options.server_port == 0 || !shared.is_reachable() {
        return Ok(());
    }

    // Asking for the ClusterCatalogs starts loading them.
    shared.cluster_catalogs();

    let serving_options: serving::Options = manager.settings.get()?;
    let certificate = front::picker(shared, &service(shared));
    let server = match Server::bind(&serving_options, address, options.server_port, certificate) {
        Ok(server) => server,
        // On a node's own network the port may be taken, and extensions install without it.
        Err(error) => {
            let err = format!("{error:#}");
            tracing::warn!(err, "Not serving the content of ClusterCatalogs; change --catalog-server-port");
            return Ok(());
        }
    };

    let guard = manager.guard(Some(&shared.client)).await?;
    let with_metas = shared.gates.enabled(crate::METAS);
    let routes = catalogapi::routes(shared.catalogs(), guard, shared.scratch().into(), with_metas);

    tokio::spawn(server.serve(routes));
    shared.catalog_port.get_or_init(|| options.server_port);
    Ok(())
}

/// All that a reconcile can read or write with.
struct Context {
    client: Client,
    recorder: Recorder,
    cluster_catalogs: Arc<Store<ClusterCatalog>>,
    contents: Arc<Catalogs>,
    /// `None` if the content is not being served.
    front: Option<Front>,
}

pub fn build(shared: &Shared, setup: Setup) -> anyhow::Result<Controller> {
    let options: Options = setup.settings.get()?;
    let context = Arc::new(Context {
        client: setup.client,
        recorder: setup.recorder,
        contents: shared.catalogs(),
        cluster_catalogs: shared.cluster_catalogs(),
        front: shared.catalog_port.get().map(|port| Front::new(shared, service(shared), *port)),
    });

    let queue = setup.queue.clone();
    context.contents.on_change(move |catalog| {
        // The others are CatalogSources.
        if catalog.namespace.is_empty() {
            queue.add(catalog.clone(), Priority::High);
        }
    });

    let controller = Controller::new(setup.queue, options.concurrent_syncs, context.clone(), reconcile)
        .only_while(shared.upstream_v1_absent())
        .reconciles(&context.cluster_catalogs);

    Ok(match &context.front {
        Some(front) => front.wakes(controller, front.service.clone()),
        None => controller,
    })
}

/// The key is that of a ClusterCatalog, or of the Service.
async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue, Failure> {
    if let Some(front) = &context.front
        && front.service == key
    {
        let reach = front.keep(&context.client).await?;
        return Ok(Requeue::After(reach.life));
    }

    let Some(catalog) = context.cluster_catalogs.get(&key).filter(|catalog| !catalog.metadata.is_deleting()) else {
        return Ok(Requeue::OnChange);
    };

    let label = labels::shortened(&key.name);
    if catalog.metadata.label(NAME_LABEL) != label {
        let patch = json!({"metadata": {"labels": {NAME_LABEL: label}}});
        let patched =
            apply::amend(&context.client, &kind::CLUSTER_CATALOG, &catalog.metadata, patch, Precondition::None).await?;

        // A patch that was stored wakes this controller again, which then writes the status.
        if patched.is_some_and(|stored| Meta::of(&stored).label(NAME_LABEL) == label) {
            return Ok(Requeue::OnChange);
        }
    }

    let loading = observe(&catalog, &context.contents.state_of(&catalog.as_source()));
    let service = context.front.as_ref().map(|front| &front.service);
    let status = clustercatalog::status(&catalog, &loading, service, Timestamp::now());

    if context.client.set_status(&kind::CLUSTER_CATALOG, &catalog, &status).await? {
        record_event(&context.recorder, &catalog, &status);
    }
    Ok(Requeue::OnChange)
}

fn record_event(recorder: &Recorder, catalog: &ClusterCatalog, status: &Status) {
    match clustercatalog::news(&catalog.status, status) {
        Some(News::Good(ready)) => {
            recorder.normal(&kind::CLUSTER_CATALOG, &catalog.metadata, &ready.reason, &ready.message);
        }
        Some(News::Bad(ready)) => {
            recorder.warning(&kind::CLUSTER_CATALOG, &catalog.metadata, &ready.reason, &ready.message);
        }
        None => {}
    }
}

fn observe(catalog: &ClusterCatalog, state: &State) -> Loading {
    let reference = catalog.spec.source.image.reference.parse::<Reference>().ok();
    let mut loading = Loading::default();

    if let (Some(loaded), Some(reference)) = (&state.loaded, &reference) {
        let image = reference.pinned(&loaded.digest).to_string();
        loading.content =
            Some(Content { image, left_out: left_out(loaded), verification: loaded.verification.clone() });
    }

    if let Some(error) = &state.failure {
        // An image that holds no catalog may be mended, unless it is named by its digest.
        let is_final = reference.is_none_or(|reference| error.fault == Fault::Opaque && reference.is_pinned());
        let message = error.message.clone();

        loading.failure = Some(match error.fault {
            _ if is_final => LoadFailure::Blocked(message),
            Fault::Untrusted => LoadFailure::Untrusted(message),
            _ => LoadFailure::Retrying(message),
        });
    }
    loading
}
