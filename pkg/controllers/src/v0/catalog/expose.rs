//! A catalog's Service: in front of its pod, or, if it asks, in front of a gRPC port of this process.

use std::{
    collections::{HashMap, hash_map::Entry},
    net::Ipv4Addr,
    sync::Arc,
};

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use olm_api::{
    CatalogSource, Key, Meta,
    builtin::{Partial, Whole},
    json, kind, labels,
};
use olm_registry::grpc;
use olm_runtime::{Failure, serving};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::{Context, name_taken, owned_metadata};
use crate::{
    apply,
    content::{CATALOG_LABEL, Catalogs, State},
    servers::endpoint,
};

/// The service has no authentication, so it is off unless this annotation is `true`.
const SERVE_GRPC: &str = "olm.operatorframework.io/serve-grpc";
const PORT_NAME: &str = "grpc";

/// What a catalog's Service leads to. Neither kind of server asks a caller who it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exposure {
    None,
    /// The annotation asks for a Service, but the content needed a login.
    Refused,
    Pod,
    ThisProcess,
}

impl Exposure {
    pub(super) fn of(source: &CatalogSource, state: &State) -> Self {
        let is_asked = source.metadata.annotation(SERVE_GRPC) == "true";
        let is_private = if state.wants_pod { state.hides_pods_of(source) } else { state.needs_login };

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

    fn of_service(service: &Whole) -> Self {
        if service.rest["spec"]["selector"].is_object() { Self::Pod } else { Self::ThisProcess }
    }

    pub(super) fn refusal(self) -> Option<String> {
        if self != Self::Refused {
            return None;
        }
        Some(format!(
            "not served over gRPC, which has no authentication, since the image needs a login; remove {SERVE_GRPC}"
        ))
    }
}

/// The gRPC ports of this process, by catalog.
#[derive(Default)]
pub(super) struct Listeners(Mutex<HashMap<Key, Listener>>);

struct Listener {
    port: u16,
    /// The UID of the Service that has been pointed here.
    service_uid: Option<String>,
    _server: AbortOnDropHandle<olm_registry::Result<()>>,
}

impl Listener {
    fn start(catalogs: Arc<Catalogs>, catalog: Key) -> anyhow::Result<Self> {
        let socket = serving::listen(Ipv4Addr::UNSPECIFIED.into(), 0)?;
        let port = socket.local_addr()?.port();

        // Private content can be loaded before the reconcile that closes this port.
        let public_content = Arc::new(move || {
            let state = catalogs.state(&catalog);
            if state.needs_login { None } else { state.loaded.as_ref().map(|loaded| loaded.catalog.clone()) }
        });

        let server = AbortOnDropHandle::new(tokio::spawn(grpc::serve(socket, public_content)));
        Ok(Self { port, service_uid: None, _server: server })
    }
}

impl Listeners {
    /// The catalog's port, which is opened if it is not open yet.
    fn open(&self, catalogs: &Arc<Catalogs>, catalog: &Key) -> anyhow::Result<u16> {
        match self.0.lock().entry(catalog.clone()) {
            Entry::Occupied(listener) => Ok(listener.get().port),
            Entry::Vacant(slot) => Ok(slot.insert(Listener::start(catalogs.clone(), catalog.clone())?).port),
        }
    }

    pub(super) fn close(&self, catalog: &Key) {
        self.0.lock().remove(catalog);
    }

    fn is_behind(&self, catalog: &Key, service: &Meta) -> bool {
        self.0.lock().get(catalog).is_some_and(|listener| listener.service_uid.as_ref() == Some(&service.uid))
    }

    fn note_behind(&self, catalog: &Key, service: &Meta) {
        if let Some(listener) = self.0.lock().get_mut(catalog) {
            listener.service_uid = Some(service.uid.clone());
        }
    }
}

pub(super) async fn sync(context: &Context, source: &CatalogSource, exposure: Exposure) -> Result<(), Failure> {
    let catalog = source.metadata.key();
    if exposure != Exposure::ThisProcess {
        context.listeners.close(&catalog);
    }

    if let Some(live) = service(context, source)
        && Exposure::of_service(&live) != exposure
    {
        context.client.delete(&kind::SERVICE, &live.metadata).await?;
    }
    if matches!(exposure, Exposure::None | Exposure::Refused) {
        return Ok(());
    }

    // The answer to each write enters the cache at once, so each look at the Service finds what the last step did.
    if service(context, source).is_none() {
        create_service(context, source, exposure).await?;
    }
    if exposure == Exposure::ThisProcess
        && let Some(service) = service(context, source)
    {
        point_at_this_process(context, &catalog, &service.metadata).await?;
    }
    Ok(())
}

/// The catalog's own Service, if it has one.
pub(super) fn service(context: &Context, source: &CatalogSource) -> Option<Arc<Whole>> {
    context.services.get(&service_key(source)).filter(|service| service.metadata.is_owned_by(&source.metadata))
}

/// A catalog's name may have dots, and a Service's may not.
fn service_key(source: &CatalogSource) -> Key {
    Key::new(&source.metadata.namespace, &source.metadata.name.replace('.', "-"))
}

fn wanted_service(source: &CatalogSource, exposure: Exposure) -> Value {
    let port = ServicePort { name: Some(PORT_NAME.into()), port: grpc::PORT.into(), ..ServicePort::default() };
    let mut spec = ServiceSpec { ports: Some(vec![port]), ..ServiceSpec::default() };

    if exposure == Exposure::Pod {
        let mut selector = labels::managed();
        selector.insert(CATALOG_LABEL.into(), source.metadata.name.clone());
        spec.selector = Some(selector);
    }

    let service = Service { spec: Some(spec), ..Service::default() };
    olm_render::object(&kind::SERVICE, owned_metadata(source, &service_key(source).name), json::of(&service))
}

async fn create_service(context: &Context, source: &CatalogSource, exposure: Exposure) -> Result<(), Failure> {
    let stored = apply::create_or_find(&context.client, &kind::SERVICE, &wanted_service(source, exposure)).await?;

    if !Meta::of(&stored).is_owned_by(&source.metadata) {
        return Err(name_taken(&kind::SERVICE, &service_key(source)));
    }
    Ok(())
}

/// Opens the catalog's port, and gives its Service an EndpointSlice that leads there.
async fn point_at_this_process(context: &Context, catalog: &Key, service: &Meta) -> Result<(), Failure> {
    let port = context.listeners.open(&context.catalogs, catalog)?;
    if context.listeners.is_behind(catalog, service) {
        return Ok(());
    }

    // Whoever names a catalog also names its EndpointSlice, and could pick the name of another Service's.
    let key = service.key();
    let live = context.client.get::<Partial>(&kind::ENDPOINT_SLICE, &key).await?;
    if live.is_some_and(|live| !live.metadata.owners(&kind::SERVICE).contains(&key)) {
        return Err(name_taken(&kind::ENDPOINT_SLICE, &key));
    }

    let address = context.access.own_address().await?;
    context.client.apply(&kind::ENDPOINT_SLICE, &endpoint::slice(service, PORT_NAME, address, port)).await?;

    context.listeners.note_behind(catalog, service);
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn source(annotations: Value, secrets: &[&str]) -> CatalogSource {
        let metadata = json!({"name": "my.catalog", "annotations": annotations});
        json::decode(&json!({"metadata": metadata, "spec": {"secrets": secrets}})).unwrap()
    }

    #[test]
    fn content_that_may_be_private_is_never_exposed() {
        let plain = source(json!({}), &[]);
        let asking = source(json!({SERVE_GRPC: "true"}), &[]);
        let asking_with_secrets = source(json!({SERVE_GRPC: "true"}), &["login"]);

        let public = State::default();
        let private = State { needs_login: true, ..State::default() };
        let in_pod = State { wants_pod: true, ..State::default() };
        let private_in_pod = State { wants_pod: true, ..private.clone() };

        let cases = [
            (&plain, &public, Exposure::None),
            (&plain, &in_pod, Exposure::Pod),
            (&plain, &private_in_pod, Exposure::None),
            (&asking, &public, Exposure::ThisProcess),
            (&asking, &in_pod, Exposure::Pod),
            (&asking, &private, Exposure::Refused),
            (&asking_with_secrets, &public, Exposure::ThisProcess),
            (&asking_with_secrets, &in_pod, Exposure::Refused),
        ];

        for (row, (source, state, expected)) in cases.into_iter().enumerate() {
            assert_eq!(Exposure::of(source, state), expected, "row {row}");
        }
    }

    #[test]
    fn only_the_service_of_a_pod_has_a_selector() {
        let source = source(json!({}), &[]);
        let ports = json!([{"name": "grpc", "port": 50051}]);
        let selector = json!({"olm.catalogSource": "my.catalog", "olm.managed": "true"});

        let of_pod = wanted_service(&source, Exposure::Pod);
        assert_eq!(of_pod["metadata"]["name"], "my-catalog");
        assert_eq!(of_pod["spec"], json!({"ports": ports, "selector": selector}));

        assert_eq!(wanted_service(&source, Exposure::ThisProcess)["spec"], json!({"ports": ports}));
    }
}
