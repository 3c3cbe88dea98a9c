//! How the test registry takes blobs and manifests.

use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use olm_oci::digest;
use olm_registry::manifest::Manifest;

use super::Storage;

/// Answers each step of an upload. `repository` is the path of its URL.
pub fn blob(head: &Parts, repository: &str, body: &[u8], storage: &mut Storage) -> Response {
    if head.method == Method::POST {
        return start(head, repository, storage);
    }

    // A client must keep the query, as real registries hold an upload's state there.
    if parameter(head, "state").as_deref() != Some("1") {
        return StatusCode::BAD_REQUEST.into_response();
    }

    let mut content = storage.uploads.remove(head.uri.path()).unwrap_or_default();
    content.extend(body);
    if head.method == Method::PATCH {
        storage.uploads.insert(head.uri.path().into(), content);
        return (StatusCode::ACCEPTED, [("location", head.uri.to_string())]).into_response();
    }

    let digest = digest(&content);
    if parameter(head, "digest").as_ref() != Some(&digest) {
        return StatusCode::BAD_REQUEST.into_response();
    }
    storage.contents.insert(format!("{repository}/blobs/{digest}"), content);
    StatusCode::CREATED.into_response()
}

fn start(head: &Parts, repository: &str, storage: &mut Storage) -> Response {
    if !repository.starts_with("/v2/apart/")
        && let Some(digest) = parameter(head, "mount")
        && let Some(holder) = parameter(head, "from")
        && let Some(content) = storage.contents.get(&format!("/v2/{holder}/blobs/{digest}")).cloned()
    {
        let path = format!("{repository}/blobs/{digest}");
        storage.contents.insert(path.clone(), content);
        return (StatusCode::CREATED, [("location", path)]).into_response();
    }

    // A repository that fails the first request for each path would never take an upload under a new one.
    let is_rough = repository.starts_with("/v2/rough/") || repository.starts_with("/v2/flaky/");
    let session = if is_rough { 0 } else { storage.requests.len() };
    (StatusCode::ACCEPTED, [("location", format!("{repository}/blobs/uploads/session{session}?state=1"))])
        .into_response()
}

/// Stores a manifest under its tag and its digest. As real registries do, it wants all that the manifest names first.
pub fn manifest(path: &str, body: &[u8], storage: &mut Storage) -> StatusCode {
    let Some((repository, _target)) = path.rsplit_once("/manifests/") else {
        return StatusCode::NOT_FOUND;
    };

    if let Ok(manifest) = Manifest::parse(body.to_vec()) {
        let own_blobs = manifest.blobs().filter(|blob| blob.urls.is_empty());
        let blobs = own_blobs.map(|blob| format!("{repository}/blobs/{}", blob.digest));
        let children = manifest.children.iter().map(|child| format!("{repository}/manifests/{}", child.digest));

        if blobs.chain(children).any(|path| !storage.contents.contains_key(&path)) {
            return StatusCode::BAD_REQUEST;
        }
    }

    storage.contents.insert(format!("{repository}/manifests/{}", digest(body)), body.to_vec());
    storage.contents.insert(path.into(), body.to_vec());
    StatusCode::CREATED
}

/// The decoded value of a parameter of the query.
pub fn parameter(head: &Parts, name: &str) -> Option<String> {
    let mut parameters = form_urlencoded::parse(head.uri.query()?.as_bytes());
    parameters.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
