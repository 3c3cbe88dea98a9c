//! What lets the cluster call one of the daemon's own HTTPS ports: a certificate that replicas share, and a Service.
//!
//! A daemon in a Deployment is installed with its Services. One that runs elsewhere, such as in a static pod, is given
//! `--advertise-address`, and makes Services that lead to that address.

use std::{net::IpAddr, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use k8s_openapi::{
    ByteString,
    api::core::v1::{Service, ServicePort, ServiceSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};
use olm_api::{
    Key, Kind, Meta,
    builtin::{Partial, Whole},
    json, kind, labels,
};
use olm_runtime::{Client, Controller, Priority, Store, Watch, tls::Picker};
use serde_json::Value;

use crate::{Shared, apply, install::certificate, servers::endpoint};

/// The port of a Service that has a cluster IP.
pub const SERVICE_PORT: u16 = 443;
const PORT_NAME: &str = "https";
/// Owns what registers the daemon with the API server, so that removing the daemon leaves nothing that points at it.
const CLUSTER_ROLE: &str = "olm-controller-manager";

fn secret_key(service: &Key) -> Key {
    Key::new(&service.namespace, &format!("{}-cert", service.name))
}

/// Answers handshakes on any replica, with the certificate that the leader keeps.
pub fn picker(shared: &Shared, service: &Key) -> Picker {
    certificate::picker(&shared.cache, secret_key(service))
}

/// The certificate and the Service in front of one port.
pub struct Front {
    pub service: Key,
    /// The port on which this process listens.
    port: u16,
    advertised_address: String,
    secrets: Arc<Store<Whole>>,
    services: Arc<Store<Whole>>,
    cluster_roles: Arc<Store<Partial>>,
    /// Holds only the Service's namespace.
    namespaces: Arc<Store<Partial>>,
}

/// How to call a [`Front`].
pub struct Reach {
    /// The CAs to trust, as PEM.
    pub ca_bundle: ByteString,
    /// The port to ask the Service for.
    pub port: u16,
    /// The time until the certificate is due for renewal.
    pub life: Duration,
}

impl Front {
    pub fn new(shared: &Shared, service: Key, port: u16) -> Self {
        Self {
            secrets: shared.cache.store(Watch::one(kind::SECRET, secret_key(&service))),
            services: shared.cache.store(Watch::one(kind::SERVICE, service.clone())),
            cluster_roles: shared.cache.store(Watch::one(kind::CLUSTER_ROLE, Key::cluster(CLUSTER_ROLE))),
            namespaces: shared.cache.store(Watch::one(kind::NAMESPACE, Key::cluster(&service.namespace))),
            advertised_address: shared.options.advertise_address.clone(),
            service,
            port,
        }
    }

    /// Has a controller reconcile `key` now, and whenever a part of this front changes.
    pub fn wakes(&self, controller: Controller, key: Key) -> Controller {
        controller.queue.add(key.clone(), Priority::High);

        controller
            .watches(&self.secrets, always(key.clone()))
            .watches(&self.services, always(key.clone()))
            .watches(&self.cluster_roles, always(key.clone()))
            .watches(&self.namespaces, always(key))
    }

    /// Whether the Service's namespace is being deleted, or is gone. What points at the Service must then be deleted.
    ///
    /// Owner references cannot do that: a namespace is not gone until discovery works, which a dead APIService
    /// prevents. Kubernetes waits five seconds before it empties a namespace, so a daemon that runs in it has the time.
    pub fn is_closing(&self) -> bool {
        let namespace = self.namespaces.get(&Key::cluster(&self.service.namespace));
        namespace.is_none_or(|namespace| namespace.metadata.is_deleting())
    }

    /// The metadata of a cluster-scoped object that is deleted when the daemon is uninstalled.
    pub fn registration(&self, name: &str) -> Meta {
        let mut metadata = olm_render::meta(Key::cluster(name), labels::managed());

        if let Some(role) = self.cluster_roles.get(&Key::cluster(CLUSTER_ROLE)) {
            metadata.owner_references.push(role.metadata.as_owner(&kind::CLUSTER_ROLE));
        }
        metadata
    }

    /// Issues or renews the certificate, and makes the Service lead here.
    pub async fn keep(&self, client: &Client) -> Result<Reach> {
        let host = format!("{}.{}.svc", self.service.name, self.service.namespace);
        let host_names = [host.clone(), format!("{host}.cluster.local")];

        let kept = certificate::keep(client, &self.secrets, secret_key(&self.service), &host_names).await?;
        let port = self.keep_service(client).await?;

        Ok(Reach {
            ca_bundle: ByteString(kept.ca_bundle.into()),
            port,
            life: Timestamp::now().duration_until(kept.renew_at).unsigned_abs(),
        })
    }

    /// Makes the Service lead here, and returns the port to ask it for.
    async fn keep_service(&self, client: &Client) -> Result<u16> {
        let key = &self.service;

        if self.advertised_address.is_empty() {
            let exists = self.services.get(key).is_some();
            ensure!(exists, "Service {key} is missing; create it, or give --advertise-address");
            return Ok(SERVICE_PORT);
        }

        // A Service with a selector leads to a Deployment's pods, and Kubernetes writes its endpoints.
        if let Some(live) = self.services.get(key)
            && live.rest["spec"]["selector"].is_object()
        {
            client.delete(&kind::SERVICE, &live.metadata).await?;
        }

        let route = Route::to(&self.advertised_address);
        let metadata = olm_render::meta(key.clone(), labels::managed());
        let wanted = olm_render::object(&kind::SERVICE, metadata, json::of(&route.service(self.port)));
        apply::ensure(client, &self.services, &wanted).await?;

        if let Route::Endpoint(address) = route
            && let Some(service) = self.services.get(key)
        {
            let endpoints = endpoint::legacy_endpoints(key, PORT_NAME, address, self.port);
            apply_if_different(client, &kind::ENDPOINTS, &endpoints).await?;

            let slice = endpoint::slice(&service.metadata, PORT_NAME, address, self.port);
            apply_if_different(client, &kind::ENDPOINT_SLICE, &slice).await?;
            return Ok(SERVICE_PORT);
        }

        // An ExternalName maps no ports, so callers ask for the one on which this process listens.
        Ok(self.port)
    }
}

/// Maps every object to one key.
pub fn always<T>(key: Key) -> impl Fn(&T) -> Vec<Key> {
    move |_| vec![key.clone()]
}

/// Applies an object of a kind that is not cached.
async fn apply_if_different(client: &Client, kind: &Kind, wanted: &Value) -> Result<()> {
    let live = client.get::<Value>(kind, &Key::of(wanted)).await?;

    if !live.is_some_and(|live| json::covers(&live, wanted)) {
        client.apply(kind, wanted).await?;
    }
    Ok(())
}

/// How a Service leads to the advertised address.
#[derive(Debug, PartialEq)]
enum Route {
    Endpoint(IpAddr),
    /// An endpoint may be neither a host name nor on loopback.
    ExternalName(String),
}

impl Route {
    fn to(advertised: &str) -> Self {
        match advertised.parse::<IpAddr>() {
            Ok(address) if !address.is_loopback() => Self::Endpoint(address),
            _ => Self::ExternalName(advertised.replace("::1", "localhost")),
        }
    }

    fn service(&self, target_port: u16) -> Service {
        let mut spec = ServiceSpec::default();

        match self {
            Self::Endpoint(_) => {
                spec.type_ = Some("ClusterIP".into());
                spec.ports = Some(vec![ServicePort {
                    name: Some(PORT_NAME.into()),
                    port: SERVICE_PORT.into(),
                    target_port: Some(IntOrString::Int(target_port.into())),
                    ..ServicePort::default()
                }]);
            }
            Self::ExternalName(name) => {
                spec.type_ = Some("ExternalName".into());
                spec.external_name = Some(name.clone());
            }
        }
        Service { spec: Some(spec), ..Service::default() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_address_off_loopback_gets_a_cluster_ip() {
        let external = |name: &str| json!({"type": "ExternalName", "externalName": name});
        let cases = [
            ("192.0.2.1", json!({"type": "ClusterIP", "ports": [{"name": "https", "port": 443, "targetPort": 5443}]})),
            ("127.0.0.1", external("127.0.0.1")),
            ("::1", external("localhost")),
            ("olm.example.com", external("olm.example.com")),
        ];

        for (advertised, expected) in cases {
            assert_eq!(json::of(&Route::to(advertised).service(5443).spec), expected, "{advertised}");
        }
    }
}
