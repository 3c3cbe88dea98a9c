//! The test registry's answers: the OCI distribution API, and the misbehaviour that a repository's name asks for.

use std::io;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use futures::{StreamExt, stream};
use olm_oci::{digest, media_type};
use olm_registry::manifest::Manifest;
use serde_json::{Value, json};

use super::{Registry, Storage, uploads};

/// `user:secret`.
const LOGIN: &str = "Basic dXNlcjpzZWNyZXQ=";

/// The body of each refusal. Tests check that it never reaches an object's status.
const PRIVATE_BODY: &str = "a body that must stay private";

pub async fn answer(State(registry): State<Registry>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let path = head.uri.path();

    let mut storage = registry.storage.lock();
    storage.requests.push(format!("{} {path} {}", head.method, header(&head, "range")));

    if let Some(response) = authenticate(&head, &registry.host) {
        return response;
    }
    if let Some(response) = misbehave(&head, &storage) {
        return response;
    }

    if let Some((repository, _session)) = path.rsplit_once("/blobs/uploads/") {
        uploads::blob(&head, repository, &body, &mut storage)
    } else if head.method == Method::PUT {
        uploads::manifest(path, &body, &mut storage).into_response()
    } else if let Some((repository, subject)) = path.rsplit_once("/referrers/sha256:") {
        list_referrers(&head, repository, &format!("sha256:{subject}"), &storage)
    } else if let Some(repository) = path.strip_suffix("/tags/list") {
        list_tags(&head, repository, &storage)
    } else {
        download(&head, &storage)
    }
}

/// Hands out a token, or asks for a login that is missing. Returns nothing if the request may go on.
fn authenticate(head: &Parts, host: &str) -> Option<Response> {
    let path = head.uri.path();
    let authorization = header(head, "authorization");

    if path == "/token" && authorization == LOGIN {
        return Some(r#"{"token": "granted"}"#.into_response());
    }

    let challenge = if path.starts_with("/v2/private/") && authorization != "Bearer granted" {
        format!(r#"Bearer realm="http://{host}/token",service="test""#)
    } else if (path.starts_with("/v2/basic/") || path.starts_with("/helm/basic/")) && authorization != LOGIN {
        r#"Basic realm="test""#.into()
    } else {
        return None;
    };

    Some((StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)], PRIVATE_BODY).into_response())
}

/// Throttles, stalls or redirects a request. Returns nothing if the request may go on.
fn misbehave(head: &Parts, storage: &Storage) -> Option<Response> {
    let path = head.uri.path();

    // The request in hand has been recorded already.
    let is_first_request = |text: &str| storage.requests_with(text).count() == 1;

    if path.starts_with("/v2/rough/") && is_first_request(path) {
        return Some((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]).into_response());
    }
    if path.starts_with("/v2/flaky/") && is_first_request(&format!("{} {path} ", head.method)) {
        // To a client, a refused upload looks like a token that has expired on the way.
        let is_upload = head.method == Method::PUT && path.contains("/blobs/");
        return Some(if is_upload { StatusCode::UNAUTHORIZED } else { StatusCode::BAD_GATEWAY }.into_response());
    }
    if path.starts_with("/v2/stalling/") && is_first_request("/stalling/") {
        return Some(Body::from_stream(stream::pending::<io::Result<Bytes>>()).into_response());
    }

    let (root, moved) = path.split_once("/moved/").filter(|(root, _)| matches!(*root, "/v2" | "/helm"))?;
    let (port, rest) = moved.split_once('/')?;
    Some(Redirect::temporary(&format!("http://localhost:{port}{root}/{rest}")).into_response())
}

fn list_tags(head: &Parts, repository: &str, storage: &Storage) -> Response {
    let manifests = format!("{repository}/manifests/");
    let last = head.uri.query().and_then(|query| query.strip_prefix("last=")).unwrap_or_default();

    let targets = storage.contents.keys().filter_map(|path| path.strip_prefix(&manifests));
    let mut tags: Vec<&str> = targets.filter(|target| !target.contains(':') && *target > last).collect();
    tags.sort_unstable();

    let page = |tags: &[&str]| json!({"tags": tags}).to_string();
    match tags[..] {
        [] => (StatusCode::NOT_FOUND, PRIVATE_BODY).into_response(),
        [first, second, _, ..] => {
            let link = format!("<{}?last={second}>; rel=\"next\"", head.uri.path());
            ([("link", link)], page(&[first, second])).into_response()
        }
        _ => page(&tags).into_response(),
    }
}

/// Lists one referrer to a page, in a repository that has the API.
fn list_referrers(head: &Parts, repository: &str, subject: &str, storage: &Storage) -> Response {
    if !repository.trim_start_matches("/v2/").split('/').take(2).any(|part| part == "referrers") {
        return (StatusCode::NOT_FOUND, PRIVATE_BODY).into_response();
    }

    let by_digest = format!("{repository}/manifests/sha256:");
    let last = uploads::parameter(head, "last").unwrap_or_default();

    let stored = storage.contents.iter().filter(|(path, _)| path.starts_with(&by_digest));
    let manifests = stored.filter_map(|(_, content)| Manifest::parse(content.clone()).ok());
    let mut referrers: Vec<_> = manifests
        .filter(|manifest| subject.parse().is_ok_and(|subject| manifest.refers_to(&subject)))
        .map(|manifest| manifest.descriptor())
        .filter(|referrer| referrer.digest.as_str() > last.as_str())
        .collect();
    referrers.sort_by_key(|referrer| referrer.digest.clone());

    let mut headers = vec![("content-type", media_type::INDEX.to_owned())];
    if let [first, _, ..] = &referrers[..] {
        headers.push(("link", format!("<{}?last={}>; rel=\"next\"", head.uri.path(), first.digest)));
    }
    referrers.truncate(1);

    let index = json!({"schemaVersion": 2, "mediaType": media_type::INDEX, "manifests": referrers});
    (AppendHeaders(headers), Body::from(index.to_string())).into_response()
}

fn download(head: &Parts, storage: &Storage) -> Response {
    let path = head.uri.path();
    let Some(content) = storage.contents.get(path) else {
        return (StatusCode::NOT_FOUND, PRIVATE_BODY).into_response();
    };

    if let Some(start) = range_start(head) {
        return (StatusCode::PARTIAL_CONTENT, content[start..].to_vec()).into_response();
    }
    if path.starts_with("/v2/rough") && path.contains("/blobs/") {
        return broken_halfway(content).into_response();
    }

    let etag = format!("\"{}\"", digest(content));
    if header(head, "if-none-match") == etag {
        return StatusCode::NOT_MODIFIED.into_response();
    }

    let mut headers = vec![("docker-content-digest", digest(content)), ("etag", etag)];
    if path.contains("/manifests/") {
        // Helm's own client goes by the type.
        let manifest: Value = serde_json::from_slice(content).unwrap_or_default();
        headers.extend(manifest["mediaType"].as_str().map(|media_type| ("content-type", media_type.into())));
    }
    (AppendHeaders(headers), Body::from(content.clone())).into_response()
}

/// Where a request with the header `Range: bytes=START-` resumes.
fn range_start(head: &Parts) -> Option<usize> {
    header(head, "range").strip_prefix("bytes=")?.strip_suffix('-')?.parse().ok()
}

fn broken_halfway(content: &[u8]) -> Body {
    let first_half = stream::iter([Ok(content[..content.len() / 2].to_vec())]);
    let failure = stream::once(async {
        // This lets the server send the first half before the connection breaks.
        tokio::task::yield_now().await;
        Err("broken")
    });

    Body::from_stream(first_half.chain(failure))
}

/// A header's text, which is empty if the header is missing.
fn header<'a>(head: &'a Parts, name: &str) -> &'a str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
