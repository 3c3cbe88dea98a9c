//! The manager's own HTTPS port: health, `/metrics` and `/configz`. A standby serves it too.

use anyhow::{Context, Result, ensure};
use axum::{
    Json, Router,
    response::{IntoResponse, Response},
    routing::get,
};
use http::{StatusCode, header};
use serde_json::json;

use super::Manager;
use crate::{
    auth, metrics,
    serving::{Options, Server},
    tls::{self, Picker, SelfSigned},
};

pub(super) async fn serve(manager: &Manager) -> Result<()> {
    let options: Options = manager.settings.get()?;
    let Options { bind_address, secure_port, port, .. } = &options;

    ensure!(*port == 0, "--port={port} is not supported: there is no plain HTTP port; use --secure-port");
    let address =
        bind_address.parse().with_context(|| format!("--bind-address {bind_address:?} is not an IP address"))?;
    if *secure_port == 0 {
        return Ok(());
    }

    let guard = manager.guard(None).await?;
    let server = Server::bind(&options, address, *secure_port, picker(manager, &options)?)?;

    tracing::info!(address = bind_address, port = secure_port, "Serving securely");
    tokio::spawn(server.serve(guard.protect(routes(manager), auth::non_resource)));
    Ok(())
}

fn picker(manager: &Manager, options: &Options) -> Result<Picker> {
    let self_signed = SelfSigned { ca_prefix: manager.identity.ca_name_prefix, file_stem: manager.identity.component };
    let from_flags = tls::from_flags(options, &self_signed)?;
    let preferred = manager.preferred_certificate.clone();

    Ok(Box::new(move |server_name| {
        let certificate = preferred.get().and_then(|preferred| preferred(server_name));
        certificate.or_else(|| from_flags(server_name))
    }))
}

fn routes(manager: &Manager) -> Router {
    let config = json!({manager.identity.config_group: manager.settings.effective});

    manager.health.routes().route("/metrics", get(scrape)).route("/configz", get(|| async { Json(config) }))
}

async fn scrape() -> Response {
    match metrics::render() {
        Ok(text) => ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
