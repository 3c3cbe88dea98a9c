//! The distribution protocol for one repository: logging in, manifests and blobs.
//!
//! Crates for this protocol dial whatever a registry tells them to, so none of them can honour [`crate::guard`].

mod auth;
mod download;
mod manifests;
mod rejection;
mod tags;
mod tokens;
mod upload;

use std::sync::atomic::AtomicBool;

pub(crate) use auth::basic_authorization;
pub(crate) use download::{Descriptor, has_digest};
pub(crate) use manifests::Lookup;
pub(crate) use rejection::login_hint;
use reqwest::{
    Method, Response, StatusCode, Url,
    header::{ACCEPT, HeaderValue},
};
pub(crate) use tokens::Tokens;

use crate::{
    Fault, Reference, Result,
    credentials::{Login, LoginKind},
    http::{self, Http, Request, Trust},
    reference::DOCKER_HUB,
};

pub(crate) const MAX_MANIFEST: usize = 4 << 20;
const LOCALHOST: &str = "localhost";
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
    /// A pull of a chart that is in no catalog. No pod can make it in this process's place.
    PullChart,
    Push,
    /// A pull from a repository that a later run will push to, and that may not exist yet.
    Preview,
}

/// One place that may have an image, and the way to reach it.
pub(crate) struct Repository<'a> {
    pub http: &'a Http,
    pub tokens: &'a Tokens,
    pub image: Reference,
    pub scheme: Scheme,
    pub trust: Trust,
    /// Set once the registry has answered by the other scheme, so that this one is not waited for again.
    pub has_wrong_scheme: AtomicBool,
    pub access: Access,
    /// In the order in which they are tried.
    pub logins: Vec<Login>,
}

impl Repository<'_> {
    /// Names who is asking whom. Whatever is cached under this name came from this registry with these logins.
    ///
    /// It is part of the keys of the store, so a change to what is hashed empties the cache.
    pub(crate) fn scope(&self) -> String {
        // A lent login changes every few hours, so the store knows it by its lender instead.
        let own_logins = self.logins.iter().filter(|login| login.kind != LoginKind::Lent);
        let logins: Vec<_> = own_logins.map(|login| (&login.user, &login.password)).collect();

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
        self.http.body(response, MAX_MANIFEST).await
    }

    async fn request_manifest(&self, method: Method, target: &str) -> Result<Response> {
        self.send(self.manifest_request(method, target)?).await
    }

    fn manifest_request(&self, method: Method, target: &str) -> Result<Request<'static>> {
        let mut request = self.request(method, &format!("manifests/{target}"))?;
        request.headers.insert(ACCEPT, HeaderValue::from_static(MANIFEST_TYPES));
        Ok(request)
    }

    /// Whether the registry answers by this scheme. It is asked with no login, so a refusal is an answer too.
    pub(crate) async fn ping(&self) -> Result<()> {
        self.check_not_on_node()?;
        let response = self.http.send(self.request(Method::GET, "/v2/")?).await?;

        // This is how a TLS server answers plain HTTP.
        if response.status() == StatusCode::BAD_REQUEST {
            return Err(Fault::Unreachable.because(format!("{} answered {}", self.image.host, response.status())));
        }
        Ok(())
    }

    pub(crate) fn base_url(&self) -> Result<Url> {
        let server = if self.image.host == DOCKER_HUB { "registry-1.docker.io" } else { &self.image.host };
        let url = format!("{}://{server}/v2/{}/", self.scheme.as_str(), self.image.repository);
        Url::parse(&url).map_err(|error| Fault::Invalid.because(error))
    }

    /// A request with no headers and no body. `path` is relative to the repository, or is a whole URL.
    fn request(&self, method: Method, path: &str) -> Result<Request<'static>> {
        let url = self.base_url()?.join(path).map_err(|error| Fault::Invalid.because(error))?;
        Ok(Request::new(method, url, self.trust))
    }

    /// An image's `localhost` is the node's, which may stand for any host, as it does in a kind cluster. The daemon's
    /// own `localhost` is another one, and is meant only if the admin has listed it.
    fn check_not_on_node(&self) -> Result<()> {
        let url = self.base_url()?;
        let port = url.port_or_known_default().unwrap_or_default();

        let may_be_nodes = url.host_str() == Some(LOCALHOST) && !matches!(self.access, Access::PullChart);
        if may_be_nodes && !self.http.allowed.has(LOCALHOST, port) {
            return Err(Fault::LeftToNode.because(format!("only a node can pull from {}", self.image.host)));
        }
        Ok(())
    }
}
