//! Sends one HTTP request, and checks each redirect with the [`guard`] before it is followed.

mod progress;
mod proxy;
mod tls;

use std::{collections::HashSet, error::Error as _, sync::Arc, time::Duration};

use hyper::body::Bytes;
use parking_lot::Mutex;
pub(crate) use progress::Pieces;
use progress::Progress;
use proxy::Proxies;
use reqwest::{
    Body, Client, ClientBuilder, Method, RequestBuilder, Response, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    header::{AUTHORIZATION, CONTENT_LENGTH, HeaderMap, LOCATION, RETRY_AFTER},
    redirect,
};
use serde_json::Value;

use crate::{
    Config, Error, Fault, Result,
    error::root_cause,
    guard::{self, Allowed},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_READ_TIMEOUT: Duration = Duration::from_secs(30);
/// An upload may stand still this many times as long as other requests. Its last megabytes wait unseen in buffers, and
/// the registry answers only when it has stored the whole.
const UPLOAD_PATIENCE: u32 = 10;
/// A resolver that is out of order cannot be told from a name that does not exist, so it is asked again after this.
const SECOND_LOOK_UP_PAUSE: Duration = Duration::from_secs(3);
const MAX_REDIRECTS: usize = 10;
/// How often one request waits after the answer "too many requests".
const MAX_WAITS: u32 = 3;
const MAX_WAIT_SECONDS: u64 = 60;
/// The most that the values of a manifest, a config or a token server's answer may take in memory.
const MAX_JSON_MEMORY: usize = 16 << 20;

/// Whether a server's certificate is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trust {
    Verified,
    Unverified,
}

#[derive(Clone)]
pub(crate) struct Request<'a> {
    pub method: Method,
    pub url: Url,
    pub trust: Trust,
    pub headers: HeaderMap,
    /// It is not sent with `GET` or `HEAD`.
    pub body: &'a [u8],
    pub has_login_in_body: bool,
}

impl Request<'_> {
    /// A request with no headers and no body.
    pub(crate) fn new(method: Method, url: Url, trust: Trust) -> Self {
        Self { method, url, trust, headers: HeaderMap::new(), body: &[], has_login_in_body: false }
    }
}

/// A client for each way in which a host is reached.
struct Clients {
    /// Refuses a name that resolves to a local address.
    guarded: Client,
    /// For hosts that the admin allowed.
    unguarded: Client,
    proxied: Client,
}

impl Clients {
    fn new(with_tls: impl Fn(ClientBuilder) -> ClientBuilder) -> Result<Self> {
        let builder = || {
            with_tls(Client::builder())
                .redirect(redirect::Policy::none())
                .user_agent("olm-controller-manager")
                .pool_max_idle_per_host(4)
                .connect_timeout(CONNECT_TIMEOUT)
        };

        Ok(Self {
            guarded: builder().no_proxy().dns_resolver(Arc::new(GuardedResolver)).build()?,
            unguarded: builder().no_proxy().build()?,
            proxied: builder().build()?,
        })
    }
}

pub(crate) struct Http {
    verified: Clients,
    unverified: Clients,
    proxies: Proxies,
    read_timeout: Duration,
    pub allowed: Allowed,
    /// The hosts that have answered. Only a personal client notes them, since a daemon's memory must not grow.
    reached_hosts: Mutex<HashSet<String>>,
}

impl Http {
    pub(crate) fn new(config: &Config, allowed: Allowed) -> Result<Self> {
        let tls = tls::config(&config.roots)?;

        Ok(Self {
            verified: Clients::new(|builder| builder.tls_backend_preconfigured(tls.clone()))?,
            unverified: Clients::new(|builder| builder.tls_danger_accept_invalid_certs(true))?,
            proxies: Proxies::from_env(),
            read_timeout: config.read_timeout.unwrap_or(DEFAULT_READ_TIMEOUT),
            allowed,
            reached_hosts: Mutex::default(),
        })
    }

    /// Whether this client acts for its own user, and not for whoever made a catalog.
    pub(crate) fn is_personal(&self) -> bool {
        matches!(self.allowed, Allowed::Any)
    }

    pub(crate) fn has_reached(&self, url: &Url) -> bool {
        url.host_str().is_some_and(|host| self.reached_hosts.lock().contains(host))
    }

    /// Whether no host has the name in a URL. Behind a proxy that cannot be told, as outside names may not resolve here.
    pub(crate) async fn is_unknown_host(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        if self.has_reached(url) || self.proxies.intercepts(url) || guard::resolve_unchecked(host, 0).await.is_ok() {
            return false;
        }

        tokio::time::sleep(SECOND_LOOK_UP_PAUSE).await;
        guard::resolve_unchecked(host, 0).await.is_err()
    }

    /// Returns the first answer that is neither a redirect nor a request to wait.
    pub(crate) async fn send(&self, mut request: Request<'_>) -> Result<Response> {
        let mut waits = 0;

        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_once(&request).await?;
            if self.is_personal() {
                self.reached_hosts.lock().extend(request.url.host_str().map(str::to_owned));
            }

            match response.status().as_u16() {
                301..=303 | 307 | 308 => redirect(&mut request, &response)?,
                429 if waits < MAX_WAITS => {
                    tokio::time::sleep(retry_after(&response).unwrap_or(Duration::from_secs(1 << waits))).await;
                    waits += 1;
                }
                _ => return Ok(response),
            }
        }
        Err(Fault::Denied.because(format!("there are more than {MAX_REDIRECTS} redirects")))
    }

    /// Sends a request whose body is `size` bytes that are still to come. It is sent once, whatever the answer.
    pub(crate) async fn send_stream(&self, request: &Request<'_>, size: u64, pieces: Pieces) -> Result<Response> {
        let progress = Progress::start();
        let builder =
            self.builder(request).await?.header(CONTENT_LENGTH, size).body(Body::wrap(progress.stream(pieces)));

        match progress.watch(builder.send(), self.read_timeout * UPLOAD_PATIENCE).await {
            Some(response) => Ok(response?),
            None => Err(timed_out(&request.url)),
        }
    }

    /// The next part of a body, or `None` at its end.
    pub(crate) async fn chunk(&self, response: &mut Response) -> Result<Option<Bytes>> {
        match tokio::time::timeout(self.read_timeout, response.chunk()).await {
            Ok(chunk) => Ok(chunk?),
            Err(_) => Err(timed_out(response.url())),
        }
    }

    /// Reads a whole body, unless it has more than `limit` bytes.
    pub(crate) async fn body(&self, mut response: Response, limit: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();

        while let Some(chunk) = self.chunk(&mut response).await? {
            bytes.extend(chunk);
            if bytes.len() > limit {
                let message = format!("an answer is larger than the limit of {} MiB", limit >> 20);
                return Err(Fault::Invalid.because(message));
            }
        }
        Ok(bytes)
    }

    async fn send_once(&self, request: &Request<'_>) -> Result<Response> {
        let mut builder = self.builder(request).await?;
        let progress = Progress::start();

        if !matches!(request.method, Method::GET | Method::HEAD) {
            builder = builder.header(CONTENT_LENGTH, request.body.len()).body(Body::wrap(progress.body(request.body)));
        }

        let is_upload = request.body.len() > progress::PIECE;
        let patience = if is_upload { self.read_timeout * UPLOAD_PATIENCE } else { self.read_timeout };
        match progress.watch(builder.send(), patience).await {
            Some(response) => Ok(response?),
            None => Err(timed_out(&request.url)),
        }
    }

    async fn builder(&self, request: &Request<'_>) -> Result<RequestBuilder> {
        let client = self.client_for(request).await?;
        Ok(client.request(request.method.clone(), request.url.clone()).headers(request.headers.clone()))
    }

    async fn client_for(&self, request: &Request<'_>) -> Result<&Client> {
        let clients = match request.trust {
            Trust::Verified => &self.verified,
            Trust::Unverified => &self.unverified,
        };
        let host = request.url.host_str().unwrap_or_default();
        let port = request.url.port_or_known_default().unwrap_or(0);

        // No proxy can reach a registry on the user's own machine.
        let is_users_own = self.is_personal() && guard::is_loopback(host);
        let is_proxied = !is_users_own && self.proxies.intercepts(&request.url);

        if self.allowed.has(host, port) {
            return Ok(if is_proxied { &clients.proxied } else { &clients.unguarded });
        }

        // A literal address never reaches the guarded resolver.
        guard::check_literal(host)?;
        if !is_proxied {
            return Ok(&clients.guarded);
        }

        // Behind a proxy, outside names often do not resolve here at all, so only a refusal counts.
        match guard::resolve(host, port).await {
            Err(error) if error.fault == Fault::Refused => Err(error),
            _ => Ok(&clients.proxied),
        }
    }
}

/// Points a request at the place that an answer names. A login does not follow it to another origin.
fn redirect(request: &mut Request, response: &Response) -> Result<()> {
    let location = header(response, LOCATION.as_str());
    let next = request.url.join(location).map_err(|_| Fault::Denied.because("a redirect is malformed"))?;

    if next.origin() != request.url.origin() {
        if request.has_login_in_body {
            return Err(Fault::Denied.because("the token server redirects a login to another host"));
        }
        request.headers.remove(AUTHORIZATION);
    }
    request.url = next;
    Ok(())
}

/// How long an answer asks to be left alone, up to a minute.
pub(crate) fn retry_after(response: &Response) -> Option<Duration> {
    let seconds: u64 = header(response, RETRY_AFTER.as_str()).parse().ok()?;
    Some(Duration::from_secs(seconds.min(MAX_WAIT_SECONDS)))
}

fn timed_out(url: &Url) -> Error {
    Fault::Unreachable.because(format!("cannot reach {}: operation timed out", server(url)))
}

/// The host and port of a URL. The rest of it may hold a secret.
pub(crate) fn server(url: &Url) -> &str {
    url.authority().rsplit('@').next().unwrap_or_default()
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

        let authority = error.url().map(|url| server(url).to_owned());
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

/// Parses a body, unless its values would take too much memory.
pub(crate) fn small_json(bytes: &[u8]) -> Option<Value> {
    let text = str::from_utf8(bytes).ok()?;
    if olm_catalog::budget::memory_of_json(text) > MAX_JSON_MEMORY {
        return None;
    }
    serde_json::from_str(text).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_host_that_has_answered_or_is_behind_a_proxy_is_not_unknown() {
        // This fails only if another test has installed it.
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds statically for every platform")]
        let _ = rustls::crypto::ring::default_provider().install_default();

        let url: Url = "https://registry.invalid/v2/".parse().unwrap();
        let client = || Http::new(&Config::default(), Allowed::Any).unwrap();

        let proxied = Http { proxies: Proxies::for_all_hosts(), ..client() };
        assert!(!proxied.is_unknown_host(&url).await);

        let direct = client();
        direct.reached_hosts.lock().insert("registry.invalid".into());
        assert!(!direct.is_unknown_host(&url).await);
    }
}
