//! A certificate for the metrics port that Prometheus can check before it sends its token.
//!
//! The port's usual certificate is made anew by each process. This one is kept in a Secret, which the replicas share
//! and from which the shipped ServiceMonitor takes the CA.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use olm_api::{
    Key,
    builtin::{Partial, Whole},
    kind,
};
use olm_runtime::{
    Client, Controller, Failure, Requeue, Store, Watch,
    manager::{Manager, Setup},
};

use crate::{Shared, install::certificate};

pub const ALIAS: &str = "metricscertificate";
const SERVICE: &str = "olm-controller-manager-metrics";
/// Only a client that asks for this name gets the certificate. It is not the Service's own name, because the
/// certificate of `--tls-cert-file` may be for that one.
const SERVER_NAME: &str = "metrics.olm-controller-manager.internal";

olm_runtime::options! {
    struct Options("metricsCertificateController", "Metrics certificate controller") {
        /// The namespace of Service olm-controller-manager-metrics, and of the Secret with its certificate.
        "metrics-service-namespace" namespace: String = "olm".into(),
    }
}

impl Options {
    fn secret(&self) -> Key {
        Key::new(&self.namespace, &format!("{SERVICE}-cert"))
    }
}

/// Starts answering with the certificate, whether or not this replica leads.
pub fn serve(manager: &Manager) -> Result<()> {
    let options: Options = manager.settings.get()?;
    let shared_certificate = certificate::picker(&manager.cache, options.secret());

    manager.prefer_certificate(Box::new(move |server_name| match server_name {
        Some(SERVER_NAME) => shared_certificate(server_name),
        _ => None,
    }));
    Ok(())
}

struct Context {
    client: Client,
    service: Key,
    services: Arc<Store<Partial>>,
    secrets: Arc<Store<Whole>>,
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let options: Options = setup.settings.get()?;
    let service = Key::new(&options.namespace, SERVICE);
    let context = Arc::new(Context {
        client: setup.client,
        services: shared.cache.store(Watch::one(kind::SERVICE, service.clone())),
        secrets: shared.cache.store(Watch::one(kind::SECRET, options.secret())),
        service,
    });

    let controller = Controller::new(setup.queue, 1, context.clone(), reconcile)
        .reconciles(&context.secrets)
        .watches(&context.services, move |_| vec![options.secret()]);
    Ok(controller)
}

async fn reconcile(context: Arc<Context>, secret: Key) -> Result<Requeue, Failure> {
    // A static pod has no such Service, and so no ServiceMonitor.
    if context.services.get(&context.service).is_none() {
        return Ok(Requeue::OnChange);
    }

    let kept = certificate::keep(&context.client, &context.secrets, secret, &[SERVER_NAME.into()]).await?;
    let until_renewal = Timestamp::now().duration_until(kept.renew_at).unsigned_abs();

    Ok(Requeue::After(until_renewal))
}
