//! Tokens that expire, refusals, and slow uploads.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{
    Json, Router,
    extract::Request,
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use olm_oci::{Blob, Image, ImageConfig, Layer};
use olm_registry::{Config, Credentials, Fault};
use olm_test::{block_on, listen, serve};
use serde_json::json;

use super::{LOGIN, Puller, gated_registry};

const READ_TIMEOUT: Duration = Duration::from_secs(2);
const SLOW_LINK_BYTES_PER_SECOND: f64 = 262_144.0;

fn registry_error(status: StatusCode, code: &str, message: &str) -> Response {
    (status, Json(json!({"errors": [{"code": code, "message": message}]}))).into_response()
}

#[test]
fn a_token_that_is_refused_without_a_challenge_is_replaced() {
    for status in [StatusCode::BAD_REQUEST, StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN] {
        let current_token = Arc::new(AtomicUsize::new(1));
        let host = gated_registry({
            let current_token = current_token.clone();

            move |seen| {
                let token = format!("token-{}", current_token.load(SeqCst));

                match seen.authorization.as_str() {
                    _ if seen.path == "/token" => Some(Json(json!({"token": token})).into_response()),
                    "" => Some(seen.challenge()),
                    given if given == format!("Bearer {token}") => None,
                    _ => Some(registry_error(status, "DENIED", "Your authorization token has expired")),
                }
            }
        });
        let image = format!("{host}/sample/catalog:latest");
        let puller = Puller::personal();
        let loaded = puller.catalog(&image, None).unwrap();

        current_token.store(2, SeqCst);

        assert_eq!(puller.catalog(&image, Some(&loaded)).err(), None, "{status}");
    }
}

#[test]
fn a_token_is_used_for_the_life_that_it_states() {
    for (expires_in, tokens_for_a_poll) in [(3600, 0), (0, 1)] {
        let issued = Arc::new(AtomicUsize::new(0));
        let host = gated_registry({
            let issued = issued.clone();

            move |seen| {
                if seen.path == "/token" {
                    issued.fetch_add(1, SeqCst);
                    return Some(Json(json!({"token": "granted", "expires_in": expires_in})).into_response());
                }
                seen.authorization.is_empty().then(|| seen.challenge())
            }
        });
        let image = format!("{host}/sample/catalog:latest");
        let puller = Puller::personal();
        let loaded = puller.catalog(&image, None).unwrap();

        issued.store(0, SeqCst);
        puller.catalog(&image, Some(&loaded)).unwrap();

        assert_eq!(issued.load(SeqCst), tokens_for_a_poll, "expires_in {expires_in}");
    }
}

#[test]
fn an_error_says_what_the_registry_said_to_a_good_login() {
    let host = gated_registry(|seen| match (seen.path.as_str(), seen.authorization.as_str()) {
        ("/token", LOGIN) => Some(Json(json!({"token": "granted"})).into_response()),
        ("/token", _) => Some(Json(json!({"token": "anonymous"})).into_response()),
        (_, "" | "Bearer anonymous") => Some(seen.challenge()),
        ("/v2/sample/catalog/manifests/typo", _) => {
            Some(registry_error(StatusCode::NOT_FOUND, "MANIFEST_UNKNOWN", "manifest unknown"))
        }
        ("/v2/sample/catalog/manifests/costly", _) => {
            Some(registry_error(StatusCode::FORBIDDEN, "DENIED", "the quota is used up"))
        }
        ("/v2/sample/catalog/manifests/echoed", given) => Some(registry_error(StatusCode::GONE, "DENIED", given)),
        _ => None,
    });
    let puller = Puller::personal();
    let loaded = puller.catalog(&format!("{host}/sample/catalog:latest"), None).unwrap();

    let cases = [
        ("typo", "404 Not Found (manifest unknown); check the name and tag"),
        ("costly", "403 Forbidden (the quota is used up); check the name, and log in with docker or podman"),
        ("echoed", "410 Gone"),
    ];
    for (tag, answer) in cases {
        let image = format!("{host}/sample/catalog:{tag}");
        let expected = Some(Fault::Denied.because(format!("{host} answered {answer}")));

        assert_eq!(Puller::personal().catalog(&image, None).err(), expected, "a first pull");
        assert_eq!(puller.catalog(&image, Some(&loaded)).err(), expected, "a poll");
    }
}

#[test]
fn a_token_server_that_is_down_is_not_taken_for_a_wrong_login() {
    let host = gated_registry(|seen| match seen.path.as_str() {
        "/token" => Some(StatusCode::SERVICE_UNAVAILABLE.into_response()),
        _ => Some(seen.challenge()),
    });

    let error = Puller::personal().catalog(&format!("{host}/sample/catalog:latest"), None).err().unwrap();

    assert_eq!(error.message, format!("the token server {host} answered 503 Service Unavailable"));
}

/// Takes longer than [`READ_TIMEOUT`] over a large upload, and never answers for the repository `silent`.
async fn answer_slowly(request: Request) -> Response {
    if request.uri().path().starts_with("/v2/silent/") {
        return std::future::pending().await;
    }

    match *request.method() {
        Method::HEAD => StatusCode::NOT_FOUND.into_response(),
        Method::POST => (StatusCode::ACCEPTED, [("location", "/upload")]).into_response(),
        _ => {
            let mut body = request.into_body().into_data_stream();

            while let Some(Ok(piece)) = body.next().await {
                tokio::time::sleep(Duration::from_secs_f64(piece.len() as f64 / SLOW_LINK_BYTES_PER_SECOND)).await;
            }
            StatusCode::CREATED.into_response()
        }
    }
}

#[test]
fn a_slow_upload_outlasts_the_timeout_that_ends_a_silent_request() {
    let (listener, host) = listen();
    serve(listener, Router::new().fallback(answer_slowly));
    let puller = Puller::new(Config { personal: true, read_timeout: Some(READ_TIMEOUT), ..Config::default() });

    let blob = Blob::new("application/vnd.oci.image.layer.v1.tar", vec![0; 1 << 20]);
    let image = Image::new(&ImageConfig::default(), vec![Layer { diff_id: blob.digest(), blob }]);
    let name = format!("{host}/large:1").parse().unwrap();
    assert_eq!(block_on(puller.images.push(&name, &Credentials::default(), &image)), Ok(image.digest()));

    let error = puller.catalog(&format!("{host}/silent/catalog:1"), None).err().unwrap();
    assert!(error.message.ends_with(&format!("cannot reach {host}: operation timed out")), "{error}");
}
