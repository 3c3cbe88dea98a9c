//! The distribution protocol for one repository: logging in, manifests and blobs.
//!
//! Crates for this protocol dial whatever a registry tells them to, so none of them can honour [`crate::guard`].

mod auth;
mod download;
mod upload;

pub(crate) use auth::Tokens;
pub(crate) use download::{Descriptor, has_digest};
use reqwest::{
    Method, Response, StatusCode, Url,
    header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderValue},
};

use crate::{
    Error, Fault, Reference, Result,
    credentials::Login,
    guard::Allowed,
    http::{self, Http, Request},
    reference::DOCKER_HUB,
};

pub(crate) const MAX_MANIFEST: usize = 4 << 20;
const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

#[derive(Clone, Copy)]
pub(crate) enum Scheme {
    Http,
    Https,
}

impl Scheme {
    fn as_str(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
        }
    }
}

/// What a token is asked for.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    Pull,
    Push,
}

/// One place that may have an image, and the way to reach it.
pub(crate) struct Repository<'a> {
    pub http: &'a Http,
    pub tokens: &'a Tokens,
    pub image: Reference,
    pub scheme: Scheme,
    pub access: Access,
    /// In the order in which they are tried.
    pub logins: Vec<&'a Login>,
}

impl Repository<'_> {
    /// Names who is asking whom. Whatever is cached under this name came from this registry with these logins.
    ///
    /// It is part of the keys of the store, so a change to what is hashed empties the cache.
    pub(crate) fn scope(&self) -> String {
        let logins: Vec<_> = self.logins.iter().map(|login| (&login.user, &login.password)).collect();
        crate::digest(format!("{:?}", (&self.image.host, logins)))
    }

    /// What the registry says that the tag points at now, with no download. Some registries say nothing.
    pub(crate) async fn current_digest(&self) -> Result<String> {
        let response = self.request_manifest(Method::HEAD, &self.image.target).await?;
        Ok(http::header(&response, "docker-content-digest").into())
    }

    /// `target` is a tag or a digest.
    pub(crate) async fn manifest(&self, target: &str) -> Result<Vec<u8>> {
        let response = self.request_manifest(Method::GET, target).await?;
        http::body(response, MAX_MANIFEST).await
    }

    async fn request_manifest(&self, method: Method, target: &str) -> Result<Response> {
        let mut request = self.request(method, &format!("manifests/{target}"))?;
        request.headers.insert(ACCEPT, HeaderValue::from_static(MANIFEST_TYPES));
        self.send(request).await
    }

    fn base_url(&self) -> Result<Url> {
        let server = if self.image.host == DOCKER_HUB { "registry-1.docker.io" } else { &self.image.host };
        let url = format!("{}://{server}/v2/{}/", self.scheme.as_str(), self.image.repository);
        Url::parse(&url).map_err(|error| Fault::Invalid.because(error))
    }

    /// A request with no headers and no body. `path` is relative to the repository, or is a whole URL.
    fn request(&self, method: Method, path: &str) -> Result<Request<'static>> {
        let url = self.base_url()?.join(path).map_err(|error| Fault::Invalid.because(error))?;
        Ok(Request { method, url, headers: HeaderMap::new(), body: &[] })
    }

    /// Sends a request, and logs in if the registry asks for that. Any answer but a success is an error.
    async fn send(&self, mut request: Request<'_>) -> Result<Response> {
        let registry = self.base_url()?.origin();

        // Another host, which an upload may be sent to, gets no login.
        let is_to_registry = request.url.origin() == registry;
        if is_to_registry && let Some(authorization) = self.remembered_authorization() {
            request.headers.insert(AUTHORIZATION, authorization);
        }
        let mut response = self.http.send(request.clone()).await?;

        // Nor can another host get one by a redirect, whether that leads to it or from it.
        let is_from_registry = response.url().origin() == registry;
        if response.status() == StatusCode::UNAUTHORIZED && is_to_registry && is_from_registry {
            response = self.retry_with_logins(request, response).await?;
        }

        if response.status().is_success() { Ok(response) } else { Err(self.error_for(response.status())) }
    }

    fn error_for(&self, status: StatusCode) -> Error {
        let is_users_own_client = matches!(self.http.allowed, Allowed::Any);
        let hint = match status.as_u16() {
            401 | 403 if is_users_own_client => "; check the name, and log in with docker or podman",
            401 | 403 => "; check the name, and the CatalogSource's spec.secrets",
            404 => "; check the name and tag",
            _ => "",
        };

        // This is how a TLS server answers plain HTTP, so HTTPS is still worth a try.
        let fault = if status == StatusCode::BAD_REQUEST { Fault::Unreachable } else { Fault::Denied };
        fault.because(format!("{} answered {status}{hint}", self.image.host))
    }
}
