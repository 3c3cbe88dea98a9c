//! What lets the cluster call one of the daemon's own HTTPS ports: a certificate that replicas share, and a Service.

use crate::{Shared, apply, install::certificate, servers::endpoint};
use anyhow::Result;
use anyhow::ensure;
use base64::prelude::*;
use jiff::Timestamp;
use olm_api::Key;
use olm_api::Meta;
use olm_api::builtin::Partial;
use olm_api::builtin::Whole;
use olm_api::json;
use olm_api::kind;
use olm_api::labels;
use olm_render::{meta, object};
use olm_runtime::Client;
use olm_runtime::Controller;
use olm_runtime::Priority;
use olm_runtime::Store;
use olm_runtime::Watch;
use olm_runtime::tls::Picker;
use serde_json::json;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

/// Owns what registers the daemon with the API server, so that removing the daemon leaves nothing that points at it.
const CLUSTER_ROLE: &str = "olm-controller-manager";

fn secret(service: &Key) -> Key {
    Key::new(&service.namespace, &format!("{}-cert", service.name))
}

/// Answers handshakes on any replica, with what the leader keeps.
pub fn picker(shared: &Shared, service: &Key) -> Picker {
    certificate::picker(&shared.cache, secret(service))
}

pub struct Front {
    pub service: Key,
    port: u16,
    advertised: String,
    secrets: Arc<Store<Whole>>,
    services: Arc<Store<Whole>>,
    roles: Arc<Store<Partial>>,
}

/// How to call a [`Front`].
pub struct Reach {
    pub ca_bundle: String,
    pub port: u16,
    /// The time until its certificate is due.
    pub life: Duration,
}

impl Front {
    pub fn new(Shared { cache, options, .. }: &Shared, service: Key, port: u16) -> Self {
        Self {
            secrets: cache.store(Watch::one(kind::SECRET, secret(&service))),
            services: cache.store(Watch::one(kind::SERVICE, service.clone())),
            roles: cache.store(Watch::one(kind::CLUSTER_ROLE, Key::cluster(CLUSTER_ROLE))),
            advertised: options.advertise_address.clone(),
            service,
            port,
        }
    }

    /// Has a controller reconcile `key` now, and whenever a part of this changes.
    pub fn wakes(&self, controller: Controller, key: Key) -> Controller {
        controller.queue.add(key.clone(), Priority::High);
        let [a, b, c] = [(); 3].map(|()| key.clone());
        controller
            .watches(&self.secrets, move |_| vec![a.clone()])
            .watches(&self.services, move |_| vec![b.clone()])
            .watches(&self.roles, move |_| vec![c.clone()])
    }

    /// Metadata of a cluster-scoped object that goes when the daemon does.
    pub fn registration(&self, name: &str) -> Meta {
        let owner_references =
            Vec::from_iter(self.roles.find("", CLUSTER_ROLE).map(|role| role.metadata.as_owner(&kind::CLUSTER_ROLE)));
        Meta { owner_references, ..meta(Key::cluster(name), labels::managed()) }
    }

    /// Makes the Service lead here, and returns its port. A Deployment comes with a Service of its own.
    async fn route(&self, client: &Client) -> Result<u16> {
        let (key, port) = (&self.service, self.port);
        if self.advertised.is_empty() {
            ensure!(
                self.services.get(key).is_some(),
                "Service {key} is missing; create it, or give --advertise-address"
            );
            return Ok(443);
        }
        // Endpoints may not be on loopback, nor be names.
        let address = self.advertised.parse::<IpAddr>().ok().filter(|address| !address.is_loopback());
        let spec = match address {
            Some(_) => json!({"type": "ClusterIP", "ports": [{"name": "https", "port": 443, "targetPort": port}]}),
            None => json!({"type": "ExternalName", "externalName": self.advertised.replace("::1", "localhost")}),
        };
        if let Some(selecting) = self.services.get(key).filter(|it| it.rest["spec"]["selector"].is_object()) {
            client.delete(&kind::SERVICE, &selecting.metadata).await?;
        }
        apply::ensure(
            client,
            &self.services,
            &object(&kind::SERVICE, meta(key.clone(), labels::managed()), json!({"spec": spec})),
        )
        .await?;
        let (Some(address), Some(service)) = (address, self.services.get(key)) else { return Ok(port) };
        // API servers before 1.34 look only at Endpoints.
        let subsets = json!([{"addresses": [{"ip": address}], "ports": [{"name": "https", "port": port}]}]);
        let metadata = json!({"name": key.name, "namespace": key.namespace, "labels": {"endpointslice.kubernetes.io/skip-mirror": "true"}});
        let endpoints = json!({"metadata": metadata, "subsets": subsets});
        for (kind, wanted) in [
            (kind::ENDPOINTS, endpoints),
            (kind::ENDPOINT_SLICE, endpoint::slice(&service.metadata, "https", address, port)),
        ] {
            if !client.get(&kind, key).await?.is_some_and(|live| json::covers(&live, &wanted)) {
                client.apply(&kind, &wanted).await?;
            }
        }
        Ok(443)
    }

    pub async fn keep(&self, client: &Client) -> Result<Reach> {
        let names =
            [".svc", ".svc.cluster.local"].map(|end| format!("{}.{}{end}", self.service.name, self.service.namespace));
        let certificate::Kept { ca_bundle: ca, renew_at: due } =
            certificate::keep(client, &self.secrets, secret(&self.service), &names).await?;
        Ok(Reach {
            ca_bundle: BASE64_STANDARD.encode(ca),
            port: self.route(client).await?,
            life: Timestamp::now().duration_until(due).unsigned_abs(),
        })
    }
}
