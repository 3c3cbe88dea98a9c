//! A catalog's Service: in front of its pod, or, if it asks, in front of a gRPC port of this process.

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::{Result, ensure};
use olm_api::{CatalogSource, Key, builtin::Whole, kind, labels};
use olm_registry::grpc;
use olm_render::object;
use olm_runtime::serving;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::{Context, beside};
use crate::{apply, content::CATALOG_LABEL, endpoint};

/// The service has no authentication, so it is off unless this annotation is `true`.
const ASK: &str = "olm.operatorframework.io/serve-grpc";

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
        let socket = serving::listen(Ipv4Addr::UNSPECIFIED.into(), 0, false)?;
        let (port, catalogs, key) = (socket.local_addr()?.port(), context.catalogs.clone(), catalog.clone());
        let current = Arc::new(move || catalogs.state(&key).loaded.as_ref().map(|loaded| loaded.catalog.clone()));
        let task = AbortOnDropHandle::new(tokio::spawn(grpc::serve(socket, current)));
        listeners.insert(catalog.clone(), Listener { port, announced: String::new(), _task: task });
    }
    Ok((listeners[catalog].port, listeners[catalog].announced.clone()))
}

pub(super) async fn sync(context: &Context, source: &CatalogSource, has_pod: bool) -> Result<()> {
    let (client, catalog, key) = (&context.client, source.metadata.key(), key(source));
    let served_here = !has_pod && source.metadata.annotation(ASK) == "true";
    if !served_here {
        context.listeners.lock().remove(&catalog);
    }
    if let Some(old) = service(context, source)
        .filter(|old| !(has_pod || served_here) || old.rest["spec"]["selector"].is_object() != has_pod)
    {
        client.delete(&kind::SERVICE, &old.metadata).await?;
    }
    if (has_pod || served_here) && service(context, source).is_none() {
        let selector = has_pod.then(|| json!({CATALOG_LABEL: catalog.name, labels::MANAGED: "true"}));
        let spec = json!({"selector": selector, "ports": [{"name": "grpc", "port": grpc::PORT}]});
        let other = apply::create_or_get(
            client,
            &kind::SERVICE,
            &object(&kind::SERVICE, beside(source, &key.name), json!({"spec": spec})),
            false,
        )
        .await?;
        ensure!(
            other.is_none_or(|it| apply::meta_of(&it).is_owned_by(&source.metadata)),
            "Service {key} belongs to something else"
        );
    }
    if let Some(service) = service(context, source).filter(|_| served_here) {
        let (port, announced) = listen(context, &catalog)?;
        if announced != service.metadata.uid {
            let address = endpoint::own_address(&context.common.advertise_address, &context.server).await?;
            client.apply(&kind::ENDPOINT_SLICE, &endpoint::slice(&service.metadata, "grpc", address, port)).await?;
            context
                .listeners
                .lock()
                .entry(catalog)
                .and_modify(|listener| listener.announced.clone_from(&service.metadata.uid));
        }
    }
    Ok(())
}
