//! The web console: its files, a small API over `olm-client`, and a way through to the API server.
//!
//! It listens on loopback and acts with its user's credentials, so each request must prove that it is that user's.

mod api;
mod guard;

use std::{path::Path, sync::Arc};

use anyhow::Result;
use axum::{
    Router, extract,
    http::StatusCode,
    middleware,
    response::{IntoResponse, Response},
    routing::get,
};
use include_dir::{Dir, include_dir};
use olm_client::Session;

static ASSETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/assets");

/// In a debug build, `OLM_CONSOLE_ASSETS` names a folder to serve from, so that an edit needs no rebuild.
fn asset_from_disk(name: &str) -> Option<Vec<u8>> {
    let leaves_the_folder = name.contains("..") || name.starts_with('/');
    if !cfg!(debug_assertions) || leaves_the_folder {
        return None;
    }

    let folder = std::env::var_os("OLM_CONSOLE_ASSETS")?;
    std::fs::read(Path::new(&folder).join(name)).ok()
}

fn content_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    }
}

fn asset(name: &str) -> Response {
    let built_in = || ASSETS.get_file(name).map(|file| file.contents().to_vec());

    match asset_from_disk(name).or_else(built_in) {
        Some(bytes) => ([("content-type", content_type(name))], bytes).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

/// Returns the address to open, and the server. Port 0 takes any that is free.
pub fn start(session: Session, port: u16) -> Result<(String, impl Future<Output = std::io::Result<()>>)> {
    let listener = olm_runtime::serving::listen(std::net::Ipv4Addr::LOCALHOST.into(), port)?;
    let socket = listener.local_addr()?;

    let guard = Arc::new(guard::Guard::new(socket.port())?);
    let address = format!("http://{socket}/#token={}", guard.token);

    let routes = Router::new()
        .route("/", get(|| async { asset("index.html") }))
        .route("/assets/{*name}", get(|extract::Path(name): extract::Path<String>| async move { asset(&name) }))
        .merge(api::routes(session))
        .layer(middleware::from_fn_with_state(guard, guard::check));

    Ok((address, axum::serve(listener, routes).into_future()))
}
