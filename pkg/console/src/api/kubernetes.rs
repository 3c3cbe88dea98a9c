//! Forwards a page's request under `/k8s` to the API server, with the user's credentials.

use std::time::Duration;

use anyhow::Context as _;
use axum::{
    extract::State,
    http::{HeaderMap, Method, Uri},
    response::IntoResponse,
};
use olm_runtime::client::Body;
use serde_json::Value;

use super::{Answer, Shared, relayed_status};

const TIMEOUT: Duration = Duration::from_secs(60);
const JSON: &str = "application/json";

pub(super) async fn forward(
    State(console): Shared,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    text: String,
) -> Answer {
    let path = uri.path_and_query().map_or("", |path| path.as_str()).trim_start_matches("/k8s");
    let content_type = headers.get("content-type").and_then(|value| value.to_str().ok()).unwrap_or(JSON);

    let value: Option<Value> = if text.is_empty() { None } else { Some(serde_json::from_str(&text)?) };
    let body = value.as_ref().map(|value| Body { content_type, value });

    let exchange = console.session.client.exchange(method.as_str(), path, body);
    let answer = tokio::time::timeout(TIMEOUT, exchange).await.context("the API server did not answer")??;

    Ok((relayed_status(answer.status()), [("content-type", JSON)], answer.into_body()).into_response())
}
