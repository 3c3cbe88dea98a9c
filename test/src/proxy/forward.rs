//! Passes requests and watch events between the daemon and the API server, with the faults that the ledger chooses.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tokio::sync::MutexGuard;

use super::ledger::{EventFate, RequestClass, RequestFate};
use super::{Fault, Proxy};

/// A request with one of these in its URL is [`RequestClass::Housekeeping`].
const HOUSEKEEPING: [&str; 6] = ["/leases", "/events", "/token", "reviews", "/kube-system/serviceaccounts", "dryRun"];

const HANG_TIME: Duration = Duration::from_millis(1500);

/// What the daemon gets in the place of a reply that is lost.
const NO_REPLY: StatusCode = StatusCode::BAD_GATEWAY;

pub async fn forward(State(proxy): State<Proxy>, request: Request) -> Result<Response, StatusCode> {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.map_err(|_| StatusCode::BAD_REQUEST)?;

    let summary = format!("{} {}", head.method, head.uri.path());
    let class = classify(&head);
    let is_watch = head.uri.to_string().contains("watch=true");

    if !is_watch {
        proxy.ledger.lock().requests.push(summary.clone());
    }

    let fate = proxy.ledger.lock().request_fate(class);
    match fate {
        RequestFate::Refuse(code) => return Ok(proxy.injected_error(code)),
        RequestFate::Hang => {
            tokio::time::sleep(HANG_TIME).await;
            return Ok(proxy.injected_error(StatusCode::GATEWAY_TIMEOUT));
        }
        RequestFate::Pass | RequestFate::LoseReply => {}
    }

    let mut _turn = None;
    if class == RequestClass::Write {
        _turn = proxy.take_write_turn().await?;
        proxy.ledger.lock().writes.push(summary.clone());
    }

    let response = proxy.send(head, body).await?;
    let code = response.status();
    if is_watch && code.is_success() {
        let watch = WatchRelay { proxy: proxy.clone(), response, unread: Vec::new(), is_expired: false };
        return Ok(watch.into_body().into_response());
    }

    let reply = response.bytes().await.map_err(|_| NO_REPLY)?;
    if class == RequestClass::Write && code.is_success() {
        let is_delivered = proxy.ledger.lock().record_stored(&summary, &reply);
        if !is_delivered {
            return Err(NO_REPLY);
        }
    }
    if fate == RequestFate::LoseReply {
        return Ok(proxy.injected_error(StatusCode::GATEWAY_TIMEOUT));
    }

    Ok((code, [("content-type", "application/json")], reply).into_response())
}

fn classify(head: &Parts) -> RequestClass {
    let url = head.uri.to_string();

    if HOUSEKEEPING.iter().any(|part| url.contains(part)) {
        RequestClass::Housekeeping
    } else if head.method == Method::GET {
        RequestClass::Read
    } else {
        RequestClass::Write
    }
}

impl Proxy {
    fn injected_error(&self, code: StatusCode) -> Response {
        self.ledger.lock().injected += 1;
        olm_runtime::serving::status(code, "injected")
    }

    /// Under [`Fault::Kill`], waits until no other write is in flight. Fails if the sender has been killed by then.
    async fn take_write_turn(&self) -> Result<Option<MutexGuard<'_, ()>>, StatusCode> {
        if !matches!(self.ledger.lock().fault, Fault::Kill(_)) {
            return Ok(None);
        }

        let sender = self.ledger.lock().victim;
        let turn = self.write_turn.lock().await;
        if sender.is_none() || sender != self.ledger.lock().victim {
            return Err(NO_REPLY);
        }

        Ok(Some(turn))
    }

    async fn send(&self, head: Parts, body: Bytes) -> Result<reqwest::Response, StatusCode> {
        let url = format!("{}{}", self.server_url, head.uri);
        let mut headers = head.headers;
        headers.remove("host");
        let request = self.http.request(head.method, url).headers(headers).body(body);

        // It has a task of its own, so that it is carried out even if the daemon hangs up.
        match tokio::spawn(request.send()).await {
            Ok(Ok(response)) => Ok(response),
            _ => Err(NO_REPLY),
        }
    }
}

/// Passes on the events of one watch, which are a line each.
struct WatchRelay {
    proxy: Proxy,
    response: reqwest::Response,
    /// What has come from the API server and has not been passed on.
    unread: Vec<u8>,
    is_expired: bool,
}

impl WatchRelay {
    fn into_body(self) -> Body {
        Body::from_stream(futures::stream::unfold(self, |mut relay| async move {
            let event = relay.next_event().await?;
            Some((Ok::<_, Infallible>(event), relay))
        }))
    }

    /// Returns nothing once the watch has ended.
    async fn next_event(&mut self) -> Option<Vec<u8>> {
        if self.is_expired {
            return None;
        }

        let event = self.read_line().await?;
        self.wait_while_held_back().await?;

        let fate = self.proxy.ledger.lock().event_fate();
        match fate {
            EventFate::Pass => Some(event),
            EventFate::Delay(delay) => {
                tokio::time::sleep(delay).await;
                Some(event)
            }
            EventFate::Expire => {
                self.is_expired = true;
                Some(expired_event())
            }
        }
    }

    async fn read_line(&mut self) -> Option<Vec<u8>> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                return Some(self.unread.drain(..=end).collect());
            }

            let chunk = self.response.chunk().await.ok()??;
            self.unread.extend(chunk);
        }
    }

    async fn wait_while_held_back(&mut self) -> Option<()> {
        let path = self.response.url().path();
        let may_flow = |held_back: &Option<String>| held_back.as_ref().is_none_or(|suffix| !path.ends_with(suffix));
        self.proxy.held_back.subscribe().wait_for(may_flow).await.ok()?;

        Some(())
    }
}

fn expired_event() -> Vec<u8> {
    let status = json!({
        "kind": "Status",
        "status": "Failure",
        "reason": "Expired",
        "message": "too old resource version",
        "code": 410,
    });

    format!("{}\n", json!({"type": "ERROR", "object": status})).into()
}
