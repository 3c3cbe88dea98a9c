//! Requests to the API server, on untyped objects.
//!
//! Every write's answer goes into the shared cache before the call returns, so no controller reads a copy older than
//! its own last write.

mod error;

use std::{sync::Arc, time::Duration};

use olm_objects::{HasStatus, Json, Key, Kind, Meta, json, kind};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{sync::Semaphore, time::Instant};

use crate::{
    cache::Sinks,
    connect::{Limiter, Token},
    metrics,
};

pub use error::{ApiError, Result, found};

/// The list to which a client adds the warnings that the server sends with its answers.
pub type Warnings = Arc<Mutex<Vec<String>>>;

/// One page of a list.
pub struct Page {
    pub items: Vec<Value>,
    /// The token that asks for the next page, unless this is the last.
    pub next: Option<String>,
}

/// When the right to write ends, unless the Lease is renewed. A process that was frozen past that has yet to find out
/// that another leads.
pub(crate) type Fence = Arc<Mutex<Option<Instant>>>;

/// kube's pool keeps every connection that a burst opened, with its buffers. So requests take turns on this many.
pub(crate) const LANES: usize = 16;
/// After this, a request gets a connection that closes behind it, so that those which hang hold up no other.
const LANE_WAIT: Duration = Duration::from_secs(1);
const JSON: &str = "application/json";
const MERGE: &str = "application/merge-patch+json";

#[derive(Clone)]
pub struct Client {
    pub(crate) kube: kube::Client,
    pub(crate) host: Arc<str>,
    pub(crate) field_manager: &'static str,
    pub(crate) timeout: Duration,
    pub(crate) limiter: Option<Arc<Limiter>>,
    /// One for each connection that requests may keep open.
    pub(crate) lanes: Arc<Semaphore>,
    pub(crate) token: Option<Arc<Token>>,
    pub(crate) sinks: Arc<Sinks>,
    pub(crate) fence: Fence,
    pub(crate) version: Arc<Mutex<Option<(String, Instant)>>>,
    pub(crate) user: Option<String>,
    pub(crate) dry: bool,
    pub(crate) known_kinds: &'static [Kind],
    pub(crate) warnings: Option<Arc<Mutex<Vec<String>>>>,
}

/// Escapes one part of a URL, so that a name from a catalog cannot address anything else.
pub fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

/// The path of an object, or of a collection if the key has no name.
pub fn path(kind: &Kind, key: &Key) -> String {
    let mut path = kind::discovery_path(&kind.api_version);
    if kind.namespaced && !key.namespace.is_empty() {
        path += &format!("/namespaces/{}", escape(&key.namespace));
    }
    path += &format!("/{}", kind.plural);
    if key.name.is_empty() { path } else { format!("{path}/{}", escape(&key.name)) }
}

/// The path of one object. Without this check, a missing name would address the whole collection.
fn object_path(kind: &Kind, key: &Key) -> Result<String> {
    if matches!(key.name.as_str(), "" | "." | "..") {
        let message = format!("{:?} is not a valid name for a {}", key.name, kind.kind);
        return Err(ApiError::bad_request(&message));
    }
    Ok(path(kind, key))
}

fn decode<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).or_else(|_| json::decode(&serde_json::from_str(text)?)).map_err(ApiError::unanswered)
}

impl Client {
    /// The API server's host and port.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The API server's version as three numbers, without a vendor's suffix. It is asked again after ten minutes.
    pub async fn server_version(&self) -> Result<String> {
        if let Some((version, _)) = self.version.lock().clone().filter(|(_, asked)| asked.elapsed().as_secs() < 600) {
            return Ok(version);
        }
        let answer: Value = self.get_path("/version").await?;
        let version = answer.text("/gitVersion").trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
        Ok(self.version.lock().insert((version.into(), Instant::now())).0.clone())
    }

    /// The same client, with only the rights of `user`.
    pub fn impersonating(&self, user: String) -> Self {
        Self { user: Some(user), ..self.clone() }
    }

    /// The same client, which takes these kinds as served and asks discovery nothing about them.
    pub fn with_known_kinds(self, known_kinds: &'static [Kind]) -> Self {
        Self { known_kinds, ..self }
    }

    /// The same client, whose writes the server checks and then forgets.
    pub fn dry_run(&self) -> Self {
        Self { dry: true, sinks: Arc::default(), ..self.clone() }
    }

    /// The same client, and the list to which it adds the server's warnings.
    pub fn with_warnings(&self, warnings: Warnings) -> Self {
        Self { warnings: Some(warnings), ..self.clone() }
    }

    /// Sends one request and returns the body of a successful answer. It waits out a few 429s.
    pub async fn send(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> Result<String> {
        let attempts = async {
            for pause in [50, 250, 1000, 1000] {
                match self.send_once(method, path, body).await {
                    Err(error) if error.code == 429 => tokio::time::sleep(Duration::from_millis(pause)).await,
                    other => return other,
                }
            }
            self.send_once(method, path, body).await
        };
        let late = |_| ApiError::unanswered(anyhow::anyhow!("{method} {path}: no answer within {:?}", self.timeout));
        // Boxed, so that the futures of callers stay small.
        tokio::time::timeout(self.timeout, Box::pin(attempts)).await.map_err(late)?
    }

    async fn send_once(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> Result<String> {
        let (head, body) = self.exchange(method, path, body).await?.into_parts();
        let text =
            String::from_utf8(body).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        if head.status.is_success() {
            return Ok(text);
        }
        if let (401, Some(token)) = (head.status.as_u16(), &self.token) {
            token.forget().await;
        }
        Err(ApiError::from_response(method, path, head.status, &text))
    }

    /// One request, and whatever the server answers. There is no deadline.
    pub async fn exchange(
        &self,
        method: &str,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<http::Response<Vec<u8>>> {
        let queued = Instant::now();
        if let Some(limiter) = &self.limiter {
            limiter.wait().await;
        }
        metrics::LIMITER_TIME.observe(&[method, &self.host], queued.elapsed());
        let mut request = http::Request::builder().method(method).uri(path);
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {}", token.get().await?));
        }
        let lane = tokio::time::timeout(LANE_WAIT, self.lanes.acquire()).await;
        if lane.is_err() {
            request = request.header("Connection", "close");
        }
        if let Some(user) = &self.user {
            request = request.header("Impersonate-User", user);
        }
        if let Some((content_type, _)) = body {
            request = request.header("Content-Type", content_type);
        }
        let bytes = body.map(|(_, value)| value.to_string().into_bytes()).unwrap_or_default();
        let is_review = path.ends_with("reviews");
        if method != "GET" && !is_review && self.fence.lock().is_some_and(|end| Instant::now() >= end) {
            return Err(ApiError::unanswered(anyhow::anyhow!("the Lease has not been renewed, so nothing is written")));
        }
        let (request, started) = (request.body(bytes.into()).map_err(ApiError::unanswered)?, Instant::now());
        let response = self.kube.send(request).await;
        let code = response.as_ref().map_or("<error>".into(), |response| response.status().as_u16().to_string());
        metrics::REQUESTS.add(&[&code, method, &self.host], 1);
        metrics::REQUEST_TIME.observe(&[method, &self.host], started.elapsed());
        tracing::trace!(method, path, code, "Request");
        let (head, body) = response.map_err(ApiError::unanswered)?.into_parts();
        if let Some(warnings) = &self.warnings {
            let texts = head.headers.get_all("Warning").into_iter().filter_map(|value| value.to_str().ok());
            warnings.lock().extend(texts.map(|text| {
                serde_json::from_str(text.trim_start_matches("299 - ")).unwrap_or_else(|_| text.to_owned())
            }));
        }
        Ok(http::Response::from_parts(head, body.collect_bytes().await.map_err(ApiError::unanswered)?.into()))
    }

    pub async fn get_path<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        decode(&self.send("GET", path, None).await?)
    }

    pub async fn post_path(&self, path: &str, body: &Value) -> Result<Value> {
        decode(&self.send("POST", path, Some((JSON, body))).await?)
    }

    pub async fn get<T: DeserializeOwned>(&self, kind: &Kind, key: &Key) -> Result<Option<T>> {
        found(self.get_path(&object_path(kind, key)?).await)
    }

    /// As [`Self::get`], and the cache takes the object in. A write whose reply was lost has not reached it.
    pub async fn refresh(&self, kind: &Kind, key: &Key) -> Result<Option<Value>> {
        let text = found(self.send("GET", &object_path(kind, key)?, None).await)?;
        text.inspect(|text| self.sinks.written(kind, text)).as_deref().map(decode).transpose()
    }

    pub async fn page(&self, kind: &Kind, namespace: &str, labels: &str, token: Option<&str>) -> Result<Page> {
        let query =
            format!("limit=250&labelSelector={}&continue={}", escape(labels), escape(token.unwrap_or_default()));
        let mut page: Value = self.get_path(&format!("{}?{query}", path(kind, &Key::new(namespace, "")))).await?;
        let next = Some(page.text("/metadata/continue").to_owned()).filter(|token| !token.is_empty());
        Ok(Page { items: std::mem::take(page.slot(&["items"]).items()), next })
    }

    pub async fn list(&self, kind: &Kind, namespace: &str, labels: &str) -> Result<Vec<Value>> {
        let Page { mut items, mut next } = self.page(kind, namespace, labels, None).await?;
        while let Some(token) = next {
            let page = self.page(kind, namespace, labels, Some(&token)).await?;
            items.extend(page.items);
            next = page.next;
        }
        Ok(items)
    }

    async fn write(&self, kind: &Kind, method: &str, path: &str, content_type: &str, body: &Value) -> Result<Value> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let path = format!(
            "{path}{separator}fieldManager={}{}",
            self.field_manager,
            if self.dry { "&dryRun=All" } else { "" }
        );
        let text = self.send(method, &path, Some((content_type, body))).await?;
        self.sinks.written(kind, &text);
        decode(&text)
    }

    /// Writes to an object by its name. `suffix` is a subresource or a query.
    async fn update(&self, kind: &Kind, key: &Key, method: &str, suffix: &str, body: (&str, &Value)) -> Result<Value> {
        let outcome = self.write(kind, method, &format!("{}{suffix}", object_path(kind, key)?), body.0, body.1).await;
        if outcome.as_ref().is_err_and(|error| error.is_unanswered() || error.code >= 500) {
            self.sinks.doubt(kind, key);
        }
        outcome
    }

    pub async fn create(&self, kind: &Kind, object: &impl Serialize) -> Result<Value> {
        let object = &typed(kind, object);
        let collection = path(kind, &Key::new(object.text("/metadata/namespace"), ""));
        self.write(kind, "POST", &collection, JSON, object).await
    }

    /// Replaces a whole object, guarded by its `resourceVersion` if it has one.
    pub async fn replace(&self, kind: &Kind, object: &impl Serialize) -> Result<Value> {
        let object = &typed(kind, object);
        self.update(kind, &Key::of(object), "PUT", "", (JSON, object)).await
    }

    /// Server-side apply, taking over conflicting fields.
    pub async fn apply(&self, kind: &Kind, object: &impl Serialize) -> Result<Value> {
        let object = &typed(kind, object);
        let body = ("application/apply-patch+yaml", object);
        self.update(kind, &Key::of(object), "PATCH", "?force=true", body).await
    }

    /// A JSON merge patch.
    pub async fn patch(&self, kind: &Kind, key: &Key, patch: &Value) -> Result<Value> {
        self.update(kind, key, "PATCH", "", (MERGE, patch)).await
    }

    /// A merge patch that fails with a conflict if the object has changed since `seen`.
    pub async fn patch_seen(&self, kind: &Kind, seen: &Meta, mut patch: Value) -> Result<Value> {
        *patch.slot(&["metadata", "resourceVersion"]) = seen.resource_version.as_str().into();
        self.patch(kind, &seen.key(), &patch).await
    }

    pub async fn patch_status(&self, kind: &Kind, key: &Key, patch: &Value) -> Result<Value> {
        self.update(kind, key, "PATCH", "/status", (MERGE, patch)).await
    }

    /// Replaces a custom resource's status, which costs the server less than a patch. It conflicts if the object has
    /// changed since `seen`.
    pub async fn replace_status(&self, kind: &Kind, seen: &Meta, status: Value) -> Result<Value> {
        let object = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": seen, "status": status});
        self.update(kind, &seen.key(), "PUT", "/status", (JSON, &object)).await
    }

    /// Writes a status if it differs, and returns whether it did. It conflicts if the object has changed since.
    pub async fn set_status<T: HasStatus>(&self, kind: &Kind, seen: &T, status: &T::Status) -> Result<bool> {
        if seen.status() == status {
            return Ok(false);
        }
        let mut whole = json::of(status);
        json::drop_nulls(&mut whole);
        let mut changes = json::diff(&json::of(seen.status()), &whole);
        // A zero that is always written is absent from a new object, yet no difference between the two structs.
        if *seen.status() == T::Status::default() {
            changes = whole;
        }
        let patch = json!({"metadata": {"resourceVersion": seen.meta().resource_version}, "status": changes});
        Ok(found(self.patch_status(kind, &seen.meta().key(), &patch).await)?.is_some())
    }

    /// Deletes an object, unless it is gone or its name now belongs to another.
    pub async fn delete(&self, kind: &Kind, seen: &Meta) -> Result<()> {
        let uid = Some(&seen.uid).filter(|uid| !uid.is_empty());
        let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}, "dryRun": self.dry.then_some(["All"])});
        match self.send("DELETE", &object_path(kind, &seen.key())?, Some((JSON, &options))).await {
            Err(error) if error.is_not_found() || error.is_uid_mismatch() => {}
            Err(error) => return Err(error),
            Ok(text) if !decode::<Value>(&text)?.text("/metadata/deletionTimestamp").is_empty() => {
                self.sinks.written(kind, &text);
                return Ok(());
            }
            Ok(_) => {}
        }
        self.sinks.deleted(kind, seen);
        Ok(())
    }

    /// Finds where the server keeps a kind, if it serves it.
    pub async fn discover(&self, api_version: &str, name: &str) -> Result<Option<Kind>> {
        let given = self.known_kinds.iter().find(|known| known.api_version == api_version && known.kind == name);
        if let Some(known) = given.or_else(|| Kind::built_in(api_version, name)) {
            return Ok(Some(known.clone()));
        }
        let safe = |part: &str| !part.starts_with('.') && !part.is_empty() && escape(part) == part;
        if !api_version.splitn(2, '/').all(safe) {
            return Ok(None);
        }
        let document: Value = found(self.get_path(&kind::discovery_path(api_version)).await)?.unwrap_or_default();
        let resource = document.list("/resources").iter().find(|r| r["kind"] == name && !r.text("/name").contains('/'));
        Ok(resource.map(|resource| Kind {
            api_version: api_version.to_owned().into(),
            kind: name.to_owned().into(),
            plural: resource.text("/name").to_owned().into(),
            namespaced: resource["namespaced"] == true,
        }))
    }
}

fn typed(kind: &Kind, object: &impl Serialize) -> Value {
    let mut object = json::of(object);
    *object.slot(&["apiVersion"]) = kind.api_version.as_ref().into();
    *object.slot(&["kind"]) = kind.kind.as_ref().into();
    object
}
