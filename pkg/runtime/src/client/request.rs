//! Sends one request: the rate limit, credentials, the Lease's fence, the deadline and the metrics.

use std::time::Duration;

use anyhow::anyhow;
use http::{HeaderMap, header};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::Instant;

use super::{ApiError, Client, Result, decode_answer, escape};
use crate::{auth::User, metrics};

/// The pool keeps every connection that a burst opened, with its buffers. So requests take turns on this many.
pub(super) const MAX_KEPT_CONNECTIONS: usize = 16;
/// After this, a request gets a connection that closes behind it, so that those which hang hold up no other.
const CONNECTION_WAIT: Duration = Duration::from_secs(1);
/// The pause after each "429 Too Many Requests", before the request is sent again.
const THROTTLE_PAUSES_MILLIS: [u64; 4] = [50, 250, 1000, 1000];

/// What a request carries.
#[derive(Clone, Copy)]
pub struct Body<'a> {
    pub content_type: &'a str,
    pub value: &'a Value,
}

impl<'a> Body<'a> {
    pub fn json(value: &'a Value) -> Self {
        Self { content_type: "application/json", value }
    }
}

impl Client {
    pub async fn get_path<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        decode_answer(&self.send("GET", path, None).await?)
    }

    pub async fn post_path(&self, path: &str, body: &Value) -> Result<Value> {
        decode_answer(&self.send("POST", path, Some(Body::json(body))).await?)
    }

    /// Sends a review, such as a TokenReview, and returns it with the status that the server filled in.
    pub(crate) async fn review<T>(&self, review: &T) -> Result<T>
    where
        T: k8s_openapi::Resource + Serialize + DeserializeOwned,
    {
        let path = format!("/apis/{}/{}", T::API_VERSION, T::URL_PATH_SEGMENT);
        let review = olm_objects::json::of(review);

        decode_answer(&self.send("POST", &path, Some(Body::json(&review))).await?)
    }

    /// Sends a request and returns the body of a successful answer. It waits out a few 429s.
    pub async fn send(&self, method: &str, path: &str, body: Option<Body<'_>>) -> Result<String> {
        // Boxed, so that the futures of callers stay small.
        let attempts = Box::pin(self.send_until_not_throttled(method, path, body));

        match tokio::time::timeout(self.timeout, attempts).await {
            Ok(answer) => answer,
            Err(_) => Err(ApiError::unanswered(self.transport.silence(self.timeout))),
        }
    }

    async fn send_until_not_throttled(&self, method: &str, path: &str, body: Option<Body<'_>>) -> Result<String> {
        for pause in THROTTLE_PAUSES_MILLIS {
            match self.send_once(method, path, body).await {
                Err(error) if error.is_throttled() => tokio::time::sleep(Duration::from_millis(pause)).await,
                answer => return answer,
            }
        }

        self.send_once(method, path, body).await
    }

    async fn send_once(&self, method: &str, path: &str, body: Option<Body<'_>>) -> Result<String> {
        let response = self.exchange(method, path, body).await?;
        let code = response.status();
        let text = into_text(response.into_body());
        if code.is_success() {
            return Ok(text);
        }

        let error = ApiError::from_response(method, path, code, &text);
        if error.is_unauthorized()
            && let Some(token) = &self.token
        {
            token.forget().await;
        }

        Err(error)
    }

    /// One request, and whatever the server answers.
    pub async fn exchange(&self, method: &str, path: &str, body: Option<Body<'_>>) -> Result<http::Response<Vec<u8>>> {
        if let Some(reader) = &self.reader {
            if method != "GET" {
                return Err(ApiError::unanswered(anyhow!("nothing is written on behalf of {}", reader.name)));
            }

            let answer = self.exchange_as(Some(reader), method, path, None).await?;
            if !answer.status().is_success() {
                return Ok(answer);
            }
        }

        self.exchange_as(self.impersonated_user.as_deref(), method, path, body).await
    }

    async fn exchange_as(
        &self,
        user: Option<&User>,
        method: &str,
        path: &str,
        body: Option<Body<'_>>,
    ) -> Result<http::Response<Vec<u8>>> {
        self.await_rate_limit(method).await;

        let mut request = self.add_credentials(http::Request::builder().method(method).uri(path)).await?;
        if let Some(user) = user {
            request = impersonate(request, user);
        }
        if let Some(media_types) = self.accepted_media_types {
            request = request.header(header::ACCEPT, media_types);
        }

        // The permit is held until the whole answer has been read.
        let permit = tokio::time::timeout(CONNECTION_WAIT, self.connections.acquire()).await;
        if permit.is_err() {
            request = request.header(header::CONNECTION, "close");
        }

        let mut bytes = Vec::new();
        if let Some(body) = body {
            request = request.header(header::CONTENT_TYPE, body.content_type);
            bytes = body.value.to_string().into_bytes();
        }

        // This comes after every wait, since the Lease may have run out during one.
        if self.common.fence.blocks(method, path) {
            return Err(ApiError::unanswered(anyhow!("the Lease has not been renewed, so nothing is written")));
        }

        let request = request.body(bytes).map_err(ApiError::unanswered)?;
        let started = Instant::now();
        let response = self.transport.send(request).await;
        self.record_request(method, path, response.as_ref().ok().map(http::Response::status), started);

        let response = response.map_err(ApiError::unanswered)?;
        self.collect_warnings(response.headers());
        Ok(response)
    }

    async fn await_rate_limit(&self, method: &str) {
        let queued = Instant::now();
        if let Some(limiter) = &self.limiter {
            limiter.wait().await;
        }

        metrics::LIMITER_TIME.observe(&[method, self.host()], queued.elapsed());
    }

    /// The kubeconfig's own credentials are added further down, by the transport.
    async fn add_credentials(&self, mut request: http::request::Builder) -> Result<http::request::Builder> {
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", token.get().await?));
        }

        Ok(request)
    }

    fn record_request(&self, method: &str, path: &str, code: Option<http::StatusCode>, started: Instant) {
        let code = code.as_ref().map_or("<error>", http::StatusCode::as_str);

        metrics::REQUESTS.add(&[code, method, self.host()], 1);
        metrics::REQUEST_TIME.observe(&[method, self.host()], started.elapsed());
        tracing::trace!(method, path, code, "Request");
    }

    fn collect_warnings(&self, headers: &HeaderMap) {
        let Some(warnings) = &self.warnings else {
            return;
        };

        let values = headers.get_all(header::WARNING).into_iter().filter_map(|value| value.to_str().ok());
        warnings.lock().extend(values.map(warning_text));
    }
}

fn impersonate(mut request: http::request::Builder, user: &User) -> http::request::Builder {
    request = request.header("Impersonate-User", &user.name);

    if let Some(uid) = user.uid.as_ref().filter(|uid| !uid.is_empty()) {
        request = request.header("Impersonate-Uid", uid);
    }
    for group in &user.groups {
        request = request.header("Impersonate-Group", group);
    }
    for (key, values) in &user.extra {
        for value in values {
            request = request.header(format!("Impersonate-Extra-{}", escape(key)), value);
        }
    }

    request
}

/// Copies the bytes only if they are not UTF-8.
fn into_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

/// The server writes a warning as `299 - "text"`.
fn warning_text(header: &str) -> String {
    serde_json::from_str(header.trim_start_matches("299 - ")).unwrap_or_else(|_| header.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_loses_its_code_and_quotes() {
        assert_eq!(warning_text(r#"299 - "unknown field \"size\"""#), r#"unknown field "size""#);
        assert_eq!(warning_text("199 proxy stale"), "199 proxy stale");
    }
}
