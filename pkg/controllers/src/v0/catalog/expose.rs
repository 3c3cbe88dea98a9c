//! A catalog's Service: in front of its pod, or, if it asks, in front of a gRPC port of this process.

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::{Result, ensure};
use olm_api::{
    CatalogSource, Key, Meta,
    builtin::{Partial, Whole},
    kind, labels,
};
use olm_registry::grpc;
use olm_render::object;
use olm_runtime::serving;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::{Context, beside};
use crate::{
    apply,
    content::{CATALOG_LABEL, State},
    servers::endpoint,
};

/// The service has no authentication, so it is off unless this annotation is `true`.
const ASK: &str = "olm.operatorframework.io/serve-grpc";

/// What a catalog's Service leads to. Neither kind of server asks a caller who it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Exposure {
    None,
    /// The annotation asks for a Service, but the content needed a login.
    Refused,
    Pod,
    ThisProcess,
}

impl Exposure {
    pub(super) fn of(source: &CatalogSource, state: &State, pods_are_private: bool) -> Self {
        let is_asked = source.metadata.annotation(ASK) == "true";
        let is_private = if state.wants_pod { pods_are_private } else { state.needs_login };

        if is_private {
            if is_asked { Self::Refused } else { Self::None }
        } else if state.wants_pod {
            Self::Pod
        } else if is_asked {
            Self::ThisProcess
        } else {
            Self::None
        }
    }

    pub(super) fn refusal(self) -> Option<String> {
        (self == Self::Refused).then(|| {
            format!("not served over gRPC, which has no authentication, since the image needs a login; remove {ASK}")
        })
    }
}

pub(super) struct Listener {
    port: u16,
    /// The UID of the Service that points here.
    announced: String,
    _task: AbortOnDropHandle<olm_registry::Result<()>>,
}

fn key(source: &CatalogSource) -> Key {
    Key::new(&source.metadata.namespace, &source.metadata.name.replace('.', "-"))
}

pub(super) fn service(context: &Context, source: &CatalogSource) -> Option<Arc<Whole>> {
    context.services.get(&key(source)).filter(|service| service.metadata.is_owned_by(&source.metadata))
}

fn listen(context: &Context, catalog: &Key) -> Result<(u16, String)> {
    let mut listeners = context.listeners.lock();
    if !listeners.contains_key(catalog) {
        let socket = serving::listen(Ipv4Addr::UNSPECIFIED.into(), 0)?;
        let (port, catalogs, key) = (socket.local_addr()?.port(), context.catalogs.clone(), catalog.clone());
        // Private content can be loaded before the reconcile that closes this port.
        let current = Arc::new(move || {
            let state = catalogs.state(&key);
            if state.needs_login { None } else { state.loaded.as_ref().map(|loaded| loaded.catalog.clone()) }
        });
        let task = AbortOnDropHandle::new(tokio::spawn(grpc::serve(socket, current)));
        listeners.insert(catalog.clone(), Listener { port, announced: String::new(), _task: task });
    }
    Ok((listeners[catalog].port, listeners[catalog].announced.clone()))
}

async fn create_service(context: &Context, source: &CatalogSource, exposure: Exposure) -> Result<()> {
    let key = key(source);
    let selector =
        (exposure == Exposure::Pod).then(|| json!({CATALOG_LABEL: source.metadata.name, labels::MANAGED: "true"}));
    let spec = json!({"selector": selector, "ports": [{"name": "grpc", "port": grpc::PORT}]});
    let wanted = object(&kind::SERVICE, beside(source, &key.name), json!({"spec": spec}));

    let stored = apply::create_or_find(&context.client, &kind::SERVICE, &wanted).await?;
    ensure!(Meta::of(&stored).is_owned_by(&source.metadata), "Service {key} belongs to something else");
    Ok(())
}

/// Opens the catalog's port, and points its Service there.
async fn announce(context: &Context, catalog: Key, service: &Meta) -> Result<()> {
    let (port, announced) = listen(context, &catalog)?;
    if announced == service.uid {
        return Ok(());
    }

    // Whoever names a catalog also names its EndpointSlice, and could pick the name of another Service's.
    let key = service.key();
    if let Some(live) = context.client.get::<Partial>(&kind::ENDPOINT_SLICE, &key).await? {
        let is_ours = live.metadata.owners(&kind::SERVICE).contains(&key);
        ensure!(is_ours, "EndpointSlice {key} belongs to something else");
    }

    let address = endpoint::own_address(&context.common.advertise_address, &context.server).await?;
    context.client.apply(&kind::ENDPOINT_SLICE, &endpoint::slice(service, "grpc", address, port)).await?;
    if let Some(listener) = context.listeners.lock().get_mut(&catalog) {
        listener.announced.clone_from(&service.uid);
    }
    Ok(())
}

pub(super) async fn sync(context: &Context, source: &CatalogSource, exposure: Exposure) -> Result<()> {
    let catalog = source.metadata.key();
    if exposure != Exposure::ThisProcess {
        context.listeners.lock().remove(&catalog);
    }

    if let Some(old) = service(context, source) {
        let leads_to = if old.rest["spec"]["selector"].is_object() { Exposure::Pod } else { Exposure::ThisProcess };
        if leads_to != exposure {
            context.client.delete(&kind::SERVICE, &old.metadata).await?;
        }
    }
    if matches!(exposure, Exposure::None | Exposure::Refused) {
        return Ok(());
    }

    if service(context, source).is_none() {
        create_service(context, source, exposure).await?;
    }
    if exposure == Exposure::ThisProcess
        && let Some(service) = service(context, source)
    {
        announce(context, catalog, &service.metadata).await?;
    }
    Ok(())
}
