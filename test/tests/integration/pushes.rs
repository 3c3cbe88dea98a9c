//! What a push tells hosts other than its registry.

use std::sync::Arc;

use axum::{
    Router,
    extract::Request,
    http::{Method, StatusCode, header},
    response::{IntoResponse, Redirect},
};
use olm_oci::{Image, ImageConfig};
use olm_registry::{Config, Credentials, Images, store::Store};
use olm_test::{block_on, listen, serve};
use parking_lot::Mutex;
use serde_json::json;

#[test]
fn an_upload_host_that_redirects_to_the_registry_is_sent_no_login() {
    let (registry_listener, registry) = listen();
    let (upload_listener, upload_host) = listen();

    // The registry sends uploads to the other host, and asks for a login for anything else.
    let answer_as_registry = async move |method: Method| match method {
        Method::POST => (StatusCode::ACCEPTED, [(header::LOCATION, format!("http://{upload_host}/"))]).into_response(),
        _ => (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic")]).into_response(),
    };
    serve(registry_listener, Router::new().fallback(answer_as_registry));

    let authorizations = Arc::new(Mutex::new(Vec::new()));
    let recorded = authorizations.clone();
    let answer_as_upload_host = move |request: Request| {
        recorded.lock().push(request.headers().get(header::AUTHORIZATION).cloned());
        std::future::ready(Redirect::temporary(&format!("http://{registry}/back")))
    };
    serve(upload_listener, Router::new().fallback(answer_as_upload_host));

    let logins = json!({"auths": {registry.to_string(): {"username": "user", "password": "secret"}}});
    let mut credentials = Credentials::default();
    credentials.add(logins.to_string().as_bytes()).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), 0).unwrap();
    let images = Images::new(store.into(), Config { personal: true, ..Config::default() }).unwrap();

    let name = format!("{registry}/operator:1").parse().unwrap();
    let outcome = block_on(images.push(&name, &credentials, &Image::new(&ImageConfig::default(), Vec::new())));

    assert!(outcome.is_err());
    assert_eq!(*authorizations.lock(), [None]);
}
