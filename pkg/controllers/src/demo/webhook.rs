//! Serves Demo's admission and conversion webhooks. They do only what a schema, CEL or an admission policy cannot.

mod admission;
mod conversion;

use std::{net::IpAddr, path::Path};

use anyhow::{Context as _, Result};
use axum::{
    Router,
    extract::{DefaultBodyLimit, rejection::JsonRejection},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use olm_api::demo;
use olm_runtime::{
    Client,
    manager::Manager,
    serving::{self, Ports, Site},
    tls,
};

use super::Options;
use crate::{Shared, servers::front, shared::Registrar};

pub(super) const MUTATE_PATH: &str = "/mutate-operator-cloud-com-v1-demo";
pub(super) const VALIDATE_PATH: &str = "/validate-operator-cloud-com-v1-demo";

/// An AdmissionReview holds two objects of at most 3 MiB each.
const MAX_ADMISSION_BYTES: usize = 7 << 20;
/// A ConversionReview holds a whole list.
const MAX_CONVERSION_BYTES: usize = 64 << 20;

/// Starts serving, whether or not this replica leads, and notes who registers the webhooks.
pub fn serve(manager: &Manager, shared: &Shared) -> Result<()> {
    let registrar = Listener::new(manager, shared)?.start()?;

    shared.webhooks.get_or_init(|| registrar);
    Ok(())
}

/// What it takes to open the webhooks' port.
struct Listener<'a> {
    shared: &'a Shared,
    options: Options,
    ports: &'a Ports,
    address: IpAddr,
}

impl<'a> Listener<'a> {
    fn new(manager: &'a Manager, shared: &'a Shared) -> Result<Self> {
        let options: Options = manager.settings.get()?;

        let stated = &options.webhook_bind_address;
        let address =
            stated.parse().with_context(|| format!("--webhook-bind-address {stated:?} is not an IP address"))?;

        Ok(Self { shared, options, ports: &manager.ports, address })
    }

    fn is_enabled(&self) -> bool {
        let is_turned_off = std::env::var("ENABLE_WEBHOOKS").is_ok_and(|value| value == "false");
        self.options.webhook_port != 0 && !is_turned_off
    }

    fn start(&self) -> Result<Registrar> {
        let certificate_file = format!("{}/tls.crt", self.options.webhook_cert_dir);
        let key_file = format!("{}/tls.key", self.options.webhook_cert_dir);

        // Whoever supplies a certificate also registers the webhooks.
        if Path::new(&certificate_file).exists() {
            if self.is_enabled() {
                self.listen(tls::from_files(&certificate_file, &key_file)?)?;
            }
            return Ok(Registrar::Other);
        }

        if !self.shared.is_reachable() {
            return Ok(Registrar::Other);
        }
        if !self.is_enabled() {
            return Ok(Registrar::Withdrawn);
        }

        match self.listen(front::picker(self.shared, &demo::webhook_service())) {
            Ok(()) => Ok(Registrar::Daemon),
            Err(error) => {
                // An example is no reason for the daemon not to start.
                tracing::warn!("{error:#}");
                Ok(Registrar::Withdrawn)
            }
        }
    }

    fn listen(&self, picker: tls::Picker) -> Result<()> {
        let port = self.options.webhook_port;
        let router = routes(self.shared.client.clone());
        let site = Site { service: Some(demo::webhook_service().name), picker, router };

        self.ports
            .serve(self.address, port, site)
            .context("cannot serve Demo's webhooks; change --webhook-port, or set ENABLE_WEBHOOKS=false")?;

        tracing::info!(port, "Serving webhooks");
        Ok(())
    }
}

fn routes(client: Client) -> Router {
    Router::new()
        .route(MUTATE_PATH, post(admission::mutate).layer(DefaultBodyLimit::max(MAX_ADMISSION_BYTES)))
        .route(VALIDATE_PATH, post(admission::validate).layer(DefaultBodyLimit::max(MAX_ADMISSION_BYTES)))
        .route(demo::CONVERT, post(conversion::convert).layer(DefaultBodyLimit::max(MAX_CONVERSION_BYTES)))
        .with_state(client)
}

/// An HTTP request that holds no review, and so cannot be answered with one.
#[derive(Debug)]
struct BadRequest {
    code: StatusCode,
    message: String,
}

impl BadRequest {
    fn no_review(kind: &str) -> Self {
        Self { code: StatusCode::BAD_REQUEST, message: format!("the body is no {kind} with a request.uid") }
    }

    fn rejected(rejection: JsonRejection, kind: &str) -> Self {
        match rejection {
            JsonRejection::JsonDataError(_) => Self::no_review(kind),
            other => Self { code: other.status(), message: other.body_text() },
        }
    }
}

impl IntoResponse for BadRequest {
    fn into_response(self) -> Response {
        serving::status(self.code, self.message)
    }
}
