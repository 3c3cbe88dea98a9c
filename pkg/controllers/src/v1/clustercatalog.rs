//! Shows on each ClusterCatalog how its loading went. Every replica loads them, and serves their content over HTTPS.

use crate::Shared;
use crate::content::{Catalogs, State};
use crate::servers::catalogapi;
use crate::servers::front::{self, Front};
use anyhow::Context as _;
use anyhow::Result;
use olm_api::ClusterCatalog;
use olm_api::Condition;
use olm_api::Conditions;
use olm_api::Key;
use olm_api::clustercatalog::{NAME_LABEL, ResolvedImage, ResolvedSource, SourceType, Status, Urls};
use olm_api::kind;
use olm_api::time;
use olm_runtime::Client;
use olm_runtime::Controller;
use olm_runtime::Priority;
use olm_runtime::Requeue;
use olm_runtime::Store;
use olm_runtime::manager::Manager;
use olm_runtime::manager::Setup;
use olm_runtime::serving::{self, Server};
use serde_json::json;
use std::sync::Arc;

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

fn service(shared: &Shared) -> Key {
    Key::new(&shared.options.catalog_namespace, "catalogd-service")
}

/// Starts serving, whether or not this replica leads.
pub async fn serve(manager: &Manager, shared: &Shared) -> Result<()> {
    let options: Options = manager.settings.get()?;
    let address = options.server_bind_address.parse().with_context(|| {
        format!("--catalog-server-bind-address {:?} is not an IP address", options.server_bind_address)
    })?;
    if options.server_port == 0 || !shared.is_reachable() {
        return Ok(());
    }
    shared.cluster_catalogs();
    // On a node's own network the port may be taken, and extensions install without it.
    match Server::bind(
        &manager.settings.get::<serving::Options>()?,
        address,
        options.server_port,
        front::picker(shared, &service(shared)),
    ) {
        Ok(server) => {
            let guard = manager.guard(Some(&shared.client)).await?;
            let with_metas = shared.gates.enabled(crate::METAS);
            tokio::spawn(server.serve(catalogapi::routes(
                shared.catalogs(),
                guard,
                shared.scratch().into(),
                with_metas,
            )));
            shared.catalog_port.get_or_init(|| options.server_port);
        }
        Err(error) => tracing::warn!(
            err = format!("{error:#}"),
            "Not serving the content of ClusterCatalogs; change --catalog-server-port"
        ),
    }
    Ok(())
}

struct Context {
    client: Client,
    catalogs: Arc<Catalogs>,
    objects: Arc<Store<ClusterCatalog>>,
    front: Option<Front>,
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let front = shared.catalog_port.get().map(|port| Front::new(shared, service(shared), *port));
    let context = Arc::new(Context {
        client: setup.client,
        catalogs: shared.catalogs(),
        objects: shared.cluster_catalogs(),
        front,
    });
    let workers = setup.settings.get::<Options>()?.concurrent_syncs;
    let controller = Controller::new(setup.queue, workers, context.clone(), reconcile)
        .only_while(shared.upstream_v1_absent())
        .reconciles(&context.objects);
    let queue = controller.queue.clone();
    context.catalogs.on_change(move |key| {
        if key.namespace.is_empty() { queue.add(key.clone(), Priority::High) } else { Default::default() }
    });
    Ok(context.front.iter().fold(controller, |controller, front| front.wakes(controller, front.service.clone())))
}

fn describe(it: &ClusterCatalog, state: &State, service: Option<&Key>) -> Status {
    let mut status = it.status.clone();
    let mut say = |kind, holds, reason, message: &str| {
        status.conditions.set(Condition {
            observed_generation: it.metadata.generation,
            ..Condition::new(kind, holds, reason, format!("{message:.8000}"))
        });
    };
    if !it.is_available() {
        say("Progressing", true, "Succeeded", "Catalog availability mode is set to Unavailable");
        say("Serving", false, "UserSpecifiedUnavailable", "Catalog availability mode is set to Unavailable");
        return Status { conditions: status.conditions, ..Status::default() };
    }
    let reference = it.spec.source.image.reference.parse::<olm_registry::Reference>();
    match (&state.failure, &state.loaded) {
        (Some(error), _)
            if reference.is_err()
                || (error.fault == olm_registry::Fault::Opaque
                    && reference.as_ref().is_ok_and(|it| it.is_pinned())) =>
        {
            say("Progressing", false, "Blocked", &error.message)
        }
        (Some(error), _) => say("Progressing", true, "Retrying", &error.message),
        (None, Some(loaded)) => say(
            "Progressing",
            true,
            "Succeeded",
            &crate::content::left_out(loaded)
                .unwrap_or("Successfully unpacked and stored content from resolved source".into()),
        ),
        (None, None) => {}
    }
    let (Some(loaded), Ok(reference)) = (&state.loaded, reference) else {
        if state.failure.is_some() && it.status.conditions.is_true("Serving") {
            say("Serving", false, "Unavailable", "there is no copy of this image");
        }
        return status;
    };
    say("Serving", true, "Available", "Serving desired content from resolved source");
    let resolved = Some(ResolvedSource {
        type_: SourceType::Image,
        image: ResolvedImage { reference: reference.pinned(&loaded.digest).to_string(), ..ResolvedImage::default() },
    });
    if status.resolved_source != resolved {
        (status.resolved_source, status.last_unpacked) = (resolved, Some(time::now()));
    }
    status.urls = service
        .map(|key| Urls { base: format!("https://{}.{}.svc/catalogs/{}", key.name, key.namespace, it.metadata.name) });
    status
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue> {
    if let Some(front) = context.front.as_ref().filter(|it| it.service == key) {
        return Ok(Requeue::After(front.keep(&context.client).await?.life));
    }
    let Some(it) = context.objects.get(&key).filter(|it| !it.metadata.is_deleting()) else {
        return Ok(Requeue::OnChange);
    };
    let label = format!("{:.63}", key.name).trim_end_matches(['.', '-']).to_owned();
    if it.metadata.label(NAME_LABEL) != label {
        context
            .client
            .patch(&kind::CLUSTER_CATALOG, &key, &json!({"metadata": {"labels": {NAME_LABEL: label}}}))
            .await?;
        return Ok(Requeue::OnChange);
    }
    let status = describe(&it, &context.catalogs.state(&key), context.front.as_ref().map(|it| &it.service));
    context.client.set_status(&kind::CLUSTER_CATALOG, &it, &status).await?;
    Ok(Requeue::OnChange)
}
