//! The PackageManifest API, an aggregated API that shows the packages of CatalogSources and ClusterCatalogs.
//!
//! Every replica serves it. The controller in this file runs on the leader, and keeps its certificate, its Service and
//! its APIService.
//!
//! | Module | What it does |
//! |---|---|
//! | `api` | The routes, and the handlers of `get` and `list`. |
//! | `access` | Says what a request asks for, in the terms of RBAC. |
//! | `request` | Reads a request's selectors, and the format that it wants. |
//! | `listing` | One loaded catalog, and its resource version. |
//! | `manifest`, `graph`, `icon`, `table` | The forms in which a package is served. |
//! | `catalogs` | Which catalogs serve a namespace. |
//! | `previews` | Describes and renders a Helm chart for a client. |
//! | `watch`, `discovery` | The verb `watch`, and the documents that describe the API. |

mod access;
mod api;
mod catalogs;
mod discovery;
mod graph;
mod icon;
mod listing;
mod manifest;
mod previews;
mod request;
mod table;
mod watch;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::{APIService, APIServiceSpec, ServiceReference};
pub use olm_api::takeover::API_SERVICE;
use olm_api::{Key, builtin::ApiService, json, kind, labels};
use olm_runtime::{
    Client, Controller, Failure, Requeue, Store, Watch,
    manager::{Manager, Setup},
    serving::Site,
};
use serde_json::{Value, json};

use super::{
    PACKAGE_SERVER_SERVICE, attribution,
    front::{self, Front, Reach},
};
use crate::{Shared, apply};

pub const ALIAS: &str = "packageserver";

const GROUP: &str = "packages.operators.coreos.com";
const VERSION: &str = "v1";
const API_VERSION: &str = "packages.operators.coreos.com/v1";
const KIND: &str = "PackageManifest";
const CLUSTER_KIND: &str = "ClusterPackageManifest";
const CATALOG_KIND: &str = "PackageCatalog";

/// What the server must know of the program that it is part of.
#[derive(Clone, Copy)]
pub struct Daemon {
    pub version: &'static str,
    /// Whether the controller of ClusterCatalogs is turned on. If it is not, they are not watched.
    pub runs_cluster_catalogs: bool,
}

olm_runtime::options! {
    struct Options("packageServer", "PackageManifest server") {
        /// The HTTPS port of the PackageManifest API. It may equal --webhook-port. 0 turns it off.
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

fn is_served(shared: &Shared, options: &Options) -> bool {
    options.port != 0 && shared.is_reachable()
}

/// Starts serving, and with that loading catalogs, whether or not this replica leads.
pub async fn serve(manager: &Manager, shared: &Shared, daemon: Daemon) -> Result<()> {
    let options: Options = manager.settings.get()?;
    let stated = &options.bind_address;
    let address =
        stated.parse().map_err(|_| anyhow!("--package-server-bind-address {stated:?} is not an IP address"))?;

    if !is_served(shared, &options) {
        tracing::info!(
            "Not serving PackageManifests: outside a pod that takes --advertise-address, and a --package-server-port"
        );
        return Ok(());
    }

    let picker = front::picker(shared, &options.service());
    let guard = manager.guard(Some(&shared.client)).await?;
    let packages = guard.clone().protect(api::routes(shared, daemon), access::describe);
    let router = attribution::routes(shared, guard).merge(packages);

    manager.ports.serve(address, options.port, Site { service: None, picker, router })
}

struct Context {
    client: Client,
    front: Front,
    /// Holds only the APIService of PackageManifests.
    api_services: Arc<Store<ApiService>>,
    attribution: attribution::Registration,
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let options: Options = setup.settings.get()?;
    if !is_served(shared, &options) {
        return Ok(Controller::new(setup.queue, 1, Arc::new(()), do_nothing));
    }

    let key = Key::cluster(API_SERVICE);
    let context = Arc::new(Context {
        client: setup.client,
        front: Front::new(shared, options.service(), options.port),
        api_services: shared.cache.store(Watch::one(kind::API_SERVICE, key.clone())),
        attribution: attribution::Registration::new(shared),
    });

    let controller = Controller::new(setup.queue, 1, context.clone(), reconcile)
        .only_while(shared.upstream_v0_absent())
        .reconciles(&context.api_services);
    let controller = context.attribution.wakes(controller, key.clone());
    Ok(context.front.wakes(controller, key))
}

async fn do_nothing(_: Arc<()>, _: Key) -> Result<Requeue, Failure> {
    Ok(Requeue::OnChange)
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue, Failure> {
    if context.front.is_closing() {
        return unregister(&context, &key).await;
    }

    let reach = context.front.keep(&context.client).await?;

    // With upstream's labels, the APIService would be deleted along with upstream's CSV `packageserver`.
    if let Some(live) = context.api_services.get(&key)
        && !live.metadata.label(labels::OWNER).is_empty()
    {
        let removed = json!({labels::OWNER: null, labels::OWNER_KIND: null, labels::OWNER_NAMESPACE: null});
        let patch = json!({"metadata": {"labels": removed}});
        apply::amend(&context.client, &kind::API_SERVICE, &live.metadata, patch, apply::Precondition::None).await?;
    }

    apply::ensure(&context.client, &context.api_services, &api_service(&context.front, &reach)).await?;
    context.attribution.keep(&context.client, &context.front).await?;
    Ok(Requeue::After(reach.life))
}

/// An APIService with no server behind it would keep every namespace of the cluster from being deleted.
async fn unregister(context: &Context, key: &Key) -> Result<Requeue, Failure> {
    let service = &context.front.service;

    if let Some(live) = context.api_services.get(key)
        && live.spec["service"]["namespace"] == service.namespace
        && live.spec["service"]["name"] == service.name
    {
        context.client.delete(&kind::API_SERVICE, &live.metadata).await?;
    }
    context.attribution.withdraw(&context.client).await?;

    tracing::warn!(namespace = service.namespace, "Not registering PackageManifests: the namespace is deleted");
    Ok(Requeue::OnChange)
}

fn api_service(front: &Front, reach: &Reach) -> Value {
    let service = ServiceReference {
        namespace: Some(front.service.namespace.clone()),
        name: Some(front.service.name.clone()),
        port: Some(reach.port.into()),
    };
    let spec = APIServiceSpec {
        group: Some(GROUP.into()),
        version: Some(VERSION.into()),
        group_priority_minimum: 2000,
        version_priority: 15,
        ca_bundle: Some(reach.ca_bundle.clone()),
        service: Some(service),
        ..APIServiceSpec::default()
    };
    let api_service = APIService { spec: Some(spec), ..APIService::default() };

    olm_render::object(&kind::API_SERVICE, front.registration(API_SERVICE), json::of(&api_service))
}
