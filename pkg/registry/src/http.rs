//! Sends one HTTP request, and checks each redirect with the [`guard`] before it is followed.

use std::{error::Error as _, sync::Arc, time::Duration};

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{
    Client, ClientBuilder, Method, Response, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    header::{AUTHORIZATION, CONTENT_LENGTH, HeaderMap, LOCATION, RETRY_AFTER},
    redirect,
};
use rustls::{ClientConfig, RootCertStore, crypto::CryptoProvider};
use serde_json::Value;

use crate::{
    Config, Error, Fault, Result,
    error::root_cause,
    guard::{self, Allowed},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_READ_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;
/// How often one request waits after the answer "too many requests".
const MAX_WAITS: u32 = 3;
const MAX_WAIT_SECONDS: u64 = 60;
/// The most that the values of a manifest, a config or a token server's answer may take in memory.
const MAX_JSON_MEMORY: usize = 16 << 20;

#[derive(Clone)]
pub(crate) struct Request<'a> {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    /// It is not sent with `GET` or `HEAD`.
    pub body: &'a [u8],
}

pub(crate) struct Http {
    /// Refuses a name that resolves to a local address.
    guarded: Client,
    /// For hosts that the admin allowed, and for those that a proxy dials.
    unguarded: Client,
    proxies: Matcher,
    pub allowed: Allowed,
}

impl Http {
    pub(crate) fn new(config: &Config, allowed: Allowed) -> Result<Self> {
        let tls = tls_config(config)?;
        let guarded = client_builder(config, &tls).no_proxy().dns_resolver(Arc::new(GuardedResolver)).build()?;
        let unguarded = client_builder(config, &tls).build()?;

        Ok(Self { guarded, unguarded, proxies: Matcher::from_env(), allowed })
    }

    /// Returns the first answer that is neither a redirect nor a request to wait.
    pub(crate) async fn send(&self, mut request: Request<'_>) -> Result<Response> {
        let mut waits = 0;

        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_once(&request).await?;

            match response.status().as_u16() {
                301..=303 | 307 | 308 => redirect(&mut request, &response)?,
                429 if waits < MAX_WAITS => {
                    let seconds: u64 = header(&response, RETRY_AFTER.as_str()).parse().unwrap_or(1 << waits);
                    tokio::time::sleep(Duration::from_secs(seconds.min(MAX_WAIT_SECONDS))).await;
                    waits += 1;
                }
                _ => return Ok(response),
            }
        }
        Err(Fault::Denied.because(format!("there are more than {MAX_REDIRECTS} redirects")))
    }

    async fn send_once(&self, request: &Request<'_>) -> Result<Response> {
        let client = self.client_for(&request.url).await?;

        let mut builder = client.request(request.method.clone(), request.url.clone()).headers(request.headers.clone());
        if !matches!(request.method, Method::GET | Method::HEAD) {
            builder = builder.header(CONTENT_LENGTH, request.body.len()).body(request.body.to_vec());
        }
        Ok(builder.send().await?)
    }

    async fn client_for(&self, url: &Url) -> Result<&Client> {
        let host = url.host_str().unwrap_or_default();
        let port = url.port_or_known_default().unwrap_or(0);
        if self.allowed.has(host, port) {
            return Ok(&self.unguarded);
        }

        // A literal address never reaches the guarded resolver.
        guard::check_literal(host)?;

        let is_proxied = url.as_str().parse().is_ok_and(|uri| self.proxies.intercept(&uri).is_some());
        if !is_proxied {
            return Ok(&self.guarded);
        }

        // Behind a proxy, outside names often do not resolve here at all, so only a refusal counts.
        match guard::resolve(host, port).await {
            Err(error) if error.fault == Fault::Refused => Err(error),
            _ => Ok(&self.unguarded),
        }
    }
}

/// Points a request at the place that an answer names. A login does not follow it to another origin.
fn redirect(request: &mut Request, response: &Response) -> Result<()> {
    let location = header(response, LOCATION.as_str());
    let next = request.url.join(location).map_err(|_| Fault::Denied.because("a redirect is malformed"))?;

    if next.origin() != request.url.origin() {
        request.headers.remove(AUTHORIZATION);
    }
    request.url = next;
    Ok(())
}

fn tls_config(config: &Config) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    // The daemon's image has no CA bundle, so the public roots are compiled in. A host's own come first.
    if roots.is_empty() {
        roots.add_parsable_certificates(webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned());
    }
    roots.add_parsable_certificates(config.roots.iter().cloned());

    let provider =
        CryptoProvider::get_default().ok_or_else(|| Fault::Invalid.because("no TLS provider is installed"))?;
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| Fault::Invalid.because(error))?;

    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

fn client_builder(config: &Config, tls: &ClientConfig) -> ClientBuilder {
    let builder = Client::builder()
        .redirect(redirect::Policy::none())
        .user_agent("olm-controller-manager")
        .pool_max_idle_per_host(4)
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(config.read_timeout.unwrap_or(DEFAULT_READ_TIMEOUT));

    if config.skip_tls_verify {
        builder.tls_danger_accept_invalid_certs(true)
    } else {
        builder.tls_backend_preconfigured(tls.clone())
    }
}

struct GuardedResolver;

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            // The client puts in the URL's port.
            let addresses: Addrs = Box::new(guard::resolve(name.as_str(), 0).await?.into_iter());
            Ok(addresses)
        })
    }
}

/// The URL is left out of the message, since its query may hold a secret.
impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        // An error of the guarded resolver comes back wrapped in the client's own.
        let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
        if let Some(from_resolver) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
            return from_resolver.clone();
        }

        let authority = error.url().map(|url| url.authority().to_owned());
        let cause = root_cause(&error.without_url());
        match authority {
            Some(authority) => Fault::Unreachable.because(format!("cannot reach {authority}: {cause}")),
            None => Fault::Unreachable.because(cause),
        }
    }
}

/// A header's value, which is empty if it is absent or is not text.
pub(crate) fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Reads a whole body, unless it has more than `limit` bytes.
pub(crate) async fn body(mut response: Response, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend(chunk);
        if bytes.len() > limit {
            return Err(Fault::Invalid.because(format!("an answer is larger than the limit of {} MiB", limit >> 20)));
        }
    }
    Ok(bytes)
}

/// Parses a body, unless its values would take too much memory.
pub(crate) fn small_json(bytes: &[u8]) -> Option<Value> {
    let text = str::from_utf8(bytes).ok()?;
    if olm_catalog::budget::memory_of_json(text) > MAX_JSON_MEMORY {
        return None;
    }
    serde_json::from_str(text).ok()
}
