//! Keeps other sites and other users of the machine out.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderValue, StatusCode},
    middleware::Next,
    response::{IntoResponse, Response},
};
use ring::digest::{SHA256, digest};
use serde_json::json;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// A response that sets one of these itself keeps its own.
const DEFAULT_HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(crate) struct Guard {
    pub token: String,
    /// The values of `Host` by which the console is reached.
    hosts: [String; 2],
}

impl Guard {
    pub fn new(port: u16) -> Result<Self> {
        let random = ring::rand::generate::<[u8; 24]>(&ring::rand::SystemRandom::new())
            .map_err(|_| anyhow!("the system gives no random numbers"))?;

        Ok(Self {
            token: random.expose().iter().map(|byte| format!("{byte:02x}")).collect(),
            hosts: [format!("127.0.0.1:{port}"), format!("localhost:{port}")],
        })
    }

    /// Another site's page has another `Origin`, or another `Host` if it has pointed its own name at loopback.
    fn is_from_own_page(&self, request: &Request) -> bool {
        let host = header(request, "host").unwrap_or_default();
        let is_own_host = self.hosts.iter().any(|own| own == host);

        is_own_host && header(request, "origin").is_none_or(|origin| origin == format!("http://{host}"))
    }

    /// Digests are compared, so that the time taken says nothing about the token.
    fn has_token(&self, request: &Request) -> bool {
        let given = given_token(request).unwrap_or_default();
        digest(&SHA256, given.as_bytes()).as_ref() == digest(&SHA256, self.token.as_bytes()).as_ref()
    }
}

/// A header that is not text counts as present and empty.
fn header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

fn given_token(request: &Request) -> Option<&str> {
    if let Some(token) = header(request, "x-console-token") {
        return Some(token);
    }

    // A picture cannot send a header, so an icon's address alone may hold the token.
    if request.uri().path() != "/api/icon" {
        return None;
    }
    request.uri().query()?.split('&').find_map(|parameter| parameter.strip_prefix("token="))
}

/// The console's own files need no token, since it is their script that sends it.
fn is_public(request: &Request) -> bool {
    let path = request.uri().path();
    path == "/" || path.starts_with("/assets/")
}

fn refusal(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({"message": message}))).into_response()
}

pub(crate) async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = if !guard.is_from_own_page(&request) {
        refusal(StatusCode::FORBIDDEN, "the console answers only its own pages")
    } else if !is_public(&request) && !guard.has_token(&request) {
        refusal(StatusCode::UNAUTHORIZED, "open the address that `kubectl olm console` printed")
    } else {
        next.run(request).await
    };

    for (name, value) in DEFAULT_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
