//! An OIDC issuer with a public client, whose refresh token works once.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{
    Json, Router,
    http::StatusCode,
    routing::{get, post},
};
use serde_json::json;

pub const CLIENT: &str = "kubernetes";
pub const FIRST_REFRESH_TOKEN: &str = "first-refresh";
pub const SECOND_REFRESH_TOKEN: &str = "second-refresh";

/// Returns the issuer's URL.
pub fn start(id_token: &str) -> String {
    let (listener, address) = olm_test::listen();
    let discovery = json!({"token_endpoint": format!("http://{address}/token")});
    let tokens = json!({"id_token": id_token, "refresh_token": SECOND_REFRESH_TOKEN});
    let is_spent = Arc::new(AtomicBool::new(false));

    let refresh = move |form: String| async move {
        if form != format!("grant_type=refresh_token&refresh_token={FIRST_REFRESH_TOKEN}&client_id={CLIENT}") {
            return (StatusCode::UNAUTHORIZED, Json(json!({"error": "invalid_client"})));
        }
        if is_spent.swap(true, Ordering::Relaxed) {
            return (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant", "error_description": form})));
        }
        (StatusCode::OK, Json(tokens))
    };

    let router = Router::new()
        .route("/.well-known/openid-configuration", get(|| async { Json(discovery) }))
        .route("/token", post(refresh));
    olm_test::serve(listener, router);

    format!("http://{address}")
}
