//! The PackageManifest API. Every replica serves it; the leader keeps its certificate and its registration.

mod api;
mod discovery;
mod manifest;
mod watch;

use super::PACKAGE_SERVER_SERVICE;
use crate::servers::front::{self, Front};
use std::sync::Arc;

use anyhow::Result;
use olm_api::{Key, builtin::ApiService, kind, labels};
use olm_render::object;
use olm_runtime::{
    Client, Controller, Requeue, Store, Watch,
    manager::{Manager, Setup},
    serving::{self, Server},
};
use serde_json::{Value, json};

use crate::{Shared, apply};

pub const ALIAS: &str = "packageserver";
pub use olm_api::takeover::API_SERVICE;
const GROUP: &str = "packages.operators.coreos.com";

olm_runtime::options! {
    struct Options("packageServer", "PackageManifest server") {
        /// The HTTPS port of the PackageManifest API. 0 turns it off.
        "package-server-port" port: u16 = 5443,
        /// The IP address that it listens on.
        "package-server-bind-address" bind_address: String = "0.0.0.0".into(),
        /// The namespace of its Service and of the Secret that replicas share.
        "package-server-namespace" namespace: String = "olm".into(),
    }
}

impl Options {
    fn service(&self) -> Key {
        Key::new(&self.namespace, PACKAGE_SERVER_SERVICE)
    }
}

fn is_reachable(shared: &Shared, options: &Options) -> bool {
    options.port != 0 && shared.is_reachable()
}

/// Starts serving, and with that loading catalogs, whether or not this replica leads.
pub async fn serve(manager: &Manager, shared: &Shared) -> Result<()> {
    let options: Options = manager.settings.get()?;
    let address = options.bind_address.parse().map_err(|_| {
        anyhow::anyhow!("--package-server-bind-address {:?} is not an IP address", options.bind_address)
    })?;
    if !is_reachable(shared, &options) {
        tracing::info!(
            "Not serving PackageManifests: outside a pod that takes --advertise-address, and a --package-server-port"
        );
        return Ok(());
    }
    let picker = front::picker(shared, &options.service());
    let server = Server::bind(&manager.settings.get::<serving::Options>()?, address, options.port, picker)?;
    let routes = api::routes(shared.catalogs(), shared.bundles(), shared.gates.enabled(crate::PACKAGE_WATCH));
    tokio::spawn(server.serve(manager.guard(Some(&shared.client)).await?.protect(routes, api::attributes)));
    Ok(())
}

struct Context {
    client: Client,
    front: Front,
    api_services: Arc<Store<ApiService>>,
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let (options, key) = (setup.settings.get::<Options>()?, Key::cluster(API_SERVICE));
    if !is_reachable(shared, &options) {
        return Ok(Controller::new(setup.queue, 1, Arc::new(()), |_, _| async { anyhow::Ok(Requeue::OnChange) }));
    }
    let (front, api_services) = (
        Front::new(shared, options.service(), options.port),
        shared.cache.store(Watch::one(kind::API_SERVICE, key.clone())),
    );
    let context = Arc::new(Context { client: setup.client, front, api_services });
    let controller =
        Controller::new(setup.queue, 1, context.clone(), reconcile).only_while(shared.upstream_v0_absent());
    Ok(context.front.wakes(controller.reconciles(&context.api_services), key))
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue> {
    let reach = context.front.keep(&context.client).await?;
    let spec = json!({"group": GROUP, "version": "v1", "groupPriorityMinimum": 2000, "versionPriority": 15, "caBundle": reach.ca_bundle,
        "service": {"namespace": context.front.service.namespace, "name": PACKAGE_SERVER_SERVICE, "port": reach.port}});
    // Upstream's labels would take the APIService along when its CSV `packageserver` is deleted.
    if context.api_services.get(&key).is_some_and(|it| !it.metadata.label(labels::OWNER).is_empty()) {
        let labels: Value = json!({labels::OWNER: null, labels::OWNER_KIND: null, labels::OWNER_NAMESPACE: null});
        context.client.patch(&kind::API_SERVICE, &key, &json!({"metadata": {"labels": labels}})).await?;
    }
    let wanted = object(&kind::API_SERVICE, context.front.registration(API_SERVICE), json!({"spec": spec}));
    apply::ensure(&context.client, &context.api_services, &wanted).await?;
    Ok(Requeue::After(reach.life))
}
