//! Registries as people really have them, each imitated on loopback.
//!
//! What needs no cluster is tested through the library that both programs pull with.

mod answers;
mod charts;
mod cloud_logins;
mod cluster_catalogs;
mod localhost;
mod sharing;
mod tls;
mod user_logins;

use std::sync::Arc;

use axum::{
    Router,
    extract::Request,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use olm_registry::{Config, Credentials, Images, Loaded, Reference, store::Store};
use olm_test::{Registry, block_on, listen, sample::Sample, serve};
use serde_json::json;
use tempfile::TempDir;

/// `user:secret`, which is the login that every imitation accepts.
const LOGIN: &str = "Basic dXNlcjpzZWNyZXQ=";

/// Pulls images into a store of its own.
struct Puller {
    images: Images,
    _store: TempDir,
}

impl Puller {
    fn new(config: Config) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), 1 << 30).unwrap();

        // The tests' runtime installs the TLS provider.
        let images = block_on(async { Images::new(store.into(), config) }).unwrap();
        Self { images, _store: folder }
    }

    /// Reaches loopback as the client does.
    fn personal() -> Self {
        Self::new(Config { personal: true, ..Config::default() })
    }

    /// Reads a catalog, with the login `user:secret` for its registry. With a `known` one, this is a poll.
    fn catalog(&self, image: &str, known: Option<&Loaded>) -> olm_registry::Result<Loaded> {
        let image: Reference = image.parse().unwrap();
        let logins = json!({"auths": {&image.host: {"username": "user", "password": "secret"}}});

        let mut credentials = Credentials::default();
        credentials.add(logins.to_string().as_bytes()).unwrap();
        block_on(self.images.catalog(&image, "", &credentials, known))
    }
}

/// A registry that has a catalog of the package `sample` as `sample/catalog:latest`.
fn stocked_registry() -> Registry {
    let registry = Registry::start();
    registry.publish("sample", &[&Sample::new("sample", "1.0.0")]);
    registry
}

/// Starts a registry with the content of [`stocked_registry`], and returns its host. `gate` sees each request first,
/// and may answer it.
fn gated_registry(gate: impl Fn(&Seen) -> Option<Response> + Send + Sync + 'static) -> String {
    let storage = stocked_registry().host;
    let (listener, address) = listen();
    let gate = Arc::new(gate);

    let answer = move |request: Request| async move {
        let seen = Seen::of(request).await;
        let to_storage = || Redirect::temporary(&format!("http://{storage}{}", seen.path)).into_response();

        gate(&seen).unwrap_or_else(to_storage)
    };
    serve(listener, Router::new().fallback(answer));

    address.to_string()
}

/// What an imitation needs to know of a request.
struct Seen {
    host: String,
    path: String,
    /// Empty if there is none.
    authorization: String,
    body: String,
}

impl Seen {
    async fn of(request: Request) -> Self {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        let header = |name: &str| head.headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned();

        Self {
            host: header("host"),
            path: head.uri.path().into(),
            authorization: header("authorization"),
            body: String::from_utf8(body.into()).unwrap(),
        }
    }

    /// The answer that sends a client to `/token`.
    fn challenge(&self) -> Response {
        let challenge = format!(r#"Bearer realm="http://{}/token",service="test""#, self.host);

        (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response()
    }
}
