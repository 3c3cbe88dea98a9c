//! The PackageManifest API. Every replica serves it; the leader keeps its certificate and its registration.

mod api;
mod discovery;
mod manifest;
mod watch;

use std::{net::IpAddr, sync::Arc};

use anyhow::{Result, ensure};
use base64::prelude::*;
use jiff::Timestamp;
use olm_api::{
    Key, Meta,
    builtin::{ApiService, Partial, Whole},
    kind, labels,
};
use olm_render::{meta, object};
use olm_runtime::{
    Client, Controller, Next, Store, Watch,
    manager::{Manager, Setup},
    pki::{self, Issued},
    serving::{self, Server},
};
use serde_json::{Value, json};

use crate::{Shared, apply, endpoint};

pub const ALIAS: &str = "packageserver";
pub const API_SERVICE: &str = "v1.packages.operators.coreos.com";
const GROUP: &str = "packages.operators.coreos.com";
const SERVICE: &str = "olm-packageserver";
/// Owns the APIService, so that removing the daemon leaves nothing that breaks discovery.
const CLUSTER_ROLE: &str = "olm-controller-manager";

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
    fn secret(&self) -> Key {
        Key::new(&self.namespace, &format!("{SERVICE}-cert"))
    }
}

/// Outside a pod, nothing is known to lead here unless an address is advertised.
fn is_reachable(shared: &Shared, options: &Options) -> bool {
    options.port != 0
        && (!shared.options.advertise_address.is_empty() || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some())
}

fn issued(secret: &Whole) -> Option<Issued> {
    let part = |key: &str| String::from_utf8(BASE64_STANDARD.decode(secret.rest["data"][key].as_str()?).ok()?).ok();
    Some(Issued { ca: part("ca.crt")?, certificate: part("tls.crt")?, key: part("tls.key")? })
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
    let (secrets, key) = (shared.cache.store::<Whole>(Watch::one(kind::SECRET, options.secret())), options.secret());
    let picker = move |_: Option<&str>| {
        issued(&*secrets.get(&key)?).and_then(|it| pki::certified_key(&it.certificate, &it.key).ok()).map(Arc::new)
    };
    let server = Server::bind(&manager.settings.get::<serving::Options>()?, address, options.port, Box::new(picker))?;
    let routes = api::routes(shared.catalogs(), shared.gates.enabled(crate::PACKAGE_WATCH));
    tokio::spawn(server.serve(manager.guard(Some(&shared.client)).await?.protect(routes, api::attributes)));
    Ok(())
}

struct Context {
    client: Client,
    options: Options,
    advertised: String,
    secrets: Arc<Store<Whole>>,
    services: Arc<Store<Whole>>,
    api_services: Arc<Store<ApiService>>,
    roles: Arc<Store<Partial>>,
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    fn the_one<T>(_: &T) -> Vec<Key> {
        vec![Key::cluster(API_SERVICE)]
    }
    let (options, cache) = (setup.settings.get::<Options>()?, &shared.cache);
    if !is_reachable(shared, &options) {
        return Ok(Controller::new(&setup.name, 1, Arc::new(()), |_, _| async { Ok(Next::Idle) }));
    }
    let context = Arc::new(Context {
        client: setup.client,
        advertised: shared.options.advertise_address.clone(),
        secrets: cache.store(Watch::one(kind::SECRET, options.secret())),
        services: cache.store(Watch::one(kind::SERVICE, Key::new(&options.namespace, SERVICE))),
        api_services: cache.store(Watch::one(kind::API_SERVICE, Key::cluster(API_SERVICE))),
        roles: cache.store(Watch::one(kind::CLUSTER_ROLE, Key::cluster(CLUSTER_ROLE))),
        options,
    });
    let controller = Controller::new(&setup.name, 1, context.clone(), reconcile).only_while(shared.alone());
    controller.queue.add(Key::cluster(API_SERVICE), true);
    Ok(controller
        .watches(&context.secrets, the_one)
        .watches(&context.services, the_one)
        .watches(&context.api_services, the_one)
        .watches(&context.roles, the_one))
}

/// Returns the CA bundle, and when the certificate is due.
async fn certify(context: &Context) -> Result<(String, Timestamp)> {
    let (key, name) = (context.options.secret(), format!("{SERVICE}.{}.svc", context.options.namespace));
    let due = |issued: &Issued| issued.validity(&name).map(|(_, due)| due).filter(|due| *due > Timestamp::now());
    if let Some((kept, due)) =
        context.secrets.get(&key).and_then(|it| issued(&it)).and_then(|it| Some((it.ca.clone(), due(&it)?)))
    {
        return Ok((kept, due));
    }
    let new = pki::issue_server(std::slice::from_ref(&name), 730)?;
    let [ca, certificate, private] = [&new.ca, &new.certificate, &new.key].map(|pem| BASE64_STANDARD.encode(pem));
    let fields =
        json!({"type": "kubernetes.io/tls", "data": {"ca.crt": ca, "tls.crt": certificate, "tls.key": private}});
    apply::ensure(&context.client, &context.secrets, &object(&kind::SECRET, meta(key, labels::managed()), fields))
        .await?;
    Ok((new.ca.clone(), due(&new).unwrap_or_else(Timestamp::now)))
}

/// Makes the Service lead here, and returns its port. A Deployment comes with a Service of its own.
async fn route(context: &Context) -> Result<u16> {
    let (key, port) = (Key::new(&context.options.namespace, SERVICE), context.options.port);
    if context.advertised.is_empty() {
        ensure!(
            context.services.get(&key).is_some(),
            "Service {key} is missing; create it, or give --advertise-address"
        );
        return Ok(443);
    }
    // Endpoints may not be on loopback, nor be names.
    let address = context.advertised.parse::<IpAddr>().ok().filter(|address| !address.is_loopback());
    let spec = match address {
        Some(_) => json!({"type": "ClusterIP", "ports": [{"name": "https", "port": 443, "targetPort": port}]}),
        None => json!({"type": "ExternalName", "externalName": context.advertised.replace("::1", "localhost")}),
    };
    let wanted = object(&kind::SERVICE, meta(key.clone(), labels::managed()), json!({"spec": spec}));
    if let Some(selecting) = context.services.get(&key).filter(|it| it.rest["spec"]["selector"].is_object()) {
        context.client.delete(&kind::SERVICE, &selecting.metadata).await?;
    }
    apply::ensure(&context.client, &context.services, &wanted).await?;
    let (Some(address), Some(service)) = (address, context.services.get(&key)) else { return Ok(port) };
    // API servers before 1.34 look only at Endpoints.
    let subsets = json!([{"addresses": [{"ip": address}], "ports": [{"name": "https", "port": port}]}]);
    let metadata = json!({"name": key.name, "namespace": key.namespace, "labels": {"endpointslice.kubernetes.io/skip-mirror": "true"}});
    context.client.apply(&kind::ENDPOINTS, &json!({"metadata": metadata, "subsets": subsets})).await?;
    context.client.apply(&kind::ENDPOINT_SLICE, &endpoint::slice(&service.metadata, "https", address, port)).await?;
    Ok(443)
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Next> {
    let ((ca, due), port) = (certify(&context).await?, route(&context).await?);
    let owner_references =
        Vec::from_iter(context.roles.find("", CLUSTER_ROLE).map(|role| role.metadata.as_owner(&kind::CLUSTER_ROLE)));
    let spec = json!({"group": GROUP, "version": "v1", "groupPriorityMinimum": 2000, "versionPriority": 15,
        "caBundle": BASE64_STANDARD.encode(ca), "service": {"namespace": context.options.namespace, "name": SERVICE, "port": port}});
    // Upstream's labels would take the APIService along when its CSV `packageserver` is deleted.
    if context.api_services.get(&key).is_some_and(|it| !it.metadata.label(labels::OWNER).is_empty()) {
        let labels: Value = json!({labels::OWNER: null, labels::OWNER_KIND: null, labels::OWNER_NAMESPACE: null});
        context.client.patch(&kind::API_SERVICE, &key, &json!({"metadata": {"labels": labels}})).await?;
    }
    let metadata = Meta { owner_references, ..meta(key, labels::managed()) };
    apply::ensure(&context.client, &context.api_services, &object(&kind::API_SERVICE, metadata, json!({"spec": spec})))
        .await?;
    Ok(Next::After(Timestamp::now().duration_until(due).unsigned_abs()))
}
