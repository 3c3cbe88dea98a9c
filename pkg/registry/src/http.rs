//! One HTTP request, with each redirect checked before it is followed.

use std::{error::Error as _, sync::Arc, time::Duration};

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{
    Client, Method, Response, Url,
    dns::{Name, Resolve, Resolving},
    header::{AUTHORIZATION, HeaderMap, LOCATION, RETRY_AFTER},
};
use rustls::pki_types::CertificateDer;

use crate::{
    Error, Fault, Result,
    guard::{self, Allowed},
};

const MAX_REDIRECTS: usize = 10;
const MAX_RETRY_AFTER: u64 = 60;

struct Guarded;

impl Resolve for Guarded {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(guard::resolve(name.as_str(), 0, false).await?.into_iter()) as _) })
    }
}

pub(crate) struct Http {
    guarded: Client,
    /// For hosts that the admin allowed, and for those that a proxy dials.
    open: Client,
    proxies: Matcher,
    pub allowed: Allowed,
}

/// The innermost cause, which is the one that says what happened.
pub(crate) fn failure(error: reqwest::Error) -> Error {
    let host = error.url().map(|url| format!("cannot reach {}: ", url.authority())).unwrap_or_default();
    let error = error.without_url();
    let causes: Vec<_> = std::iter::successors(error.source(), |cause| (*cause).source()).collect();
    let ours = causes.iter().find_map(|cause| cause.downcast_ref::<Error>()).cloned();
    ours.unwrap_or_else(|| {
        Fault::Unreachable.because(format!("{host}{}", causes.last().map_or(error.to_string(), ToString::to_string)))
    })
}

pub(crate) fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub(crate) async fn body(mut response: Response, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failure)? {
        bytes.extend(chunk);
        if bytes.len() > limit {
            return Err(Fault::Invalid.because(format!("an answer is larger than the limit of {} MiB", limit >> 20)));
        }
    }
    Ok(bytes)
}

impl Http {
    pub(crate) fn new(
        allowed: Allowed,
        extra_roots: Vec<CertificateDer<'static>>,
        skip_verify: bool,
        read_timeout: Option<Duration>,
    ) -> Result<Self> {
        let mut roots = rustls::RootCertStore::empty();
        // The image has no CA bundle, so the public roots are compiled in. A host's own come first.
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if roots.is_empty() {
            roots.add_parsable_certificates(webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned());
        }
        roots.add_parsable_certificates(extra_roots);
        let provider = rustls::crypto::CryptoProvider::get_default()
            .ok_or_else(|| Fault::Invalid.because("no TLS provider is installed"))?;
        let tls = rustls::ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
        let tls =
            tls.map_err(|error| Fault::Invalid.because(error))?.with_root_certificates(roots).with_no_client_auth();
        let builder = || {
            let builder = Client::builder().redirect(reqwest::redirect::Policy::none());
            let builder = if skip_verify {
                builder.tls_danger_accept_invalid_certs(true)
            } else {
                builder.tls_backend_preconfigured(tls.clone())
            };
            builder
                .user_agent("olm-controller-manager")
                .pool_max_idle_per_host(4)
                .connect_timeout(Duration::from_secs(10))
                .read_timeout(read_timeout.unwrap_or(Duration::from_secs(30)))
        };
        let guarded = builder().no_proxy().dns_resolver(Arc::new(Guarded)).build().map_err(failure)?;
        Ok(Self { guarded, open: builder().build().map_err(failure)?, proxies: Matcher::from_env(), allowed })
    }

    async fn client(&self, url: &Url) -> Result<&Client> {
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0));
        if self.allowed.has(host, port) {
            return Ok(&self.open);
        }
        // A literal address never reaches the resolver.
        if host.trim_matches(['[', ']']).parse().is_ok_and(guard::is_local) {
            return Err(guard::refusal(host));
        }
        if url.as_str().parse().is_ok_and(|uri| self.proxies.intercept(&uri).is_some()) {
            // Behind a proxy, outside names often do not resolve here at all.
            return match guard::resolve(host, port, false).await {
                Err(error) if error.fault == Fault::Refused => Err(error),
                _ => Ok(&self.open),
            };
        }
        Ok(&self.guarded)
    }

    /// Returns the first answer that is neither a redirect nor a request to wait.
    pub(crate) async fn send(
        &self,
        method: Method,
        mut url: Url,
        mut headers: HeaderMap,
        body: &[u8],
    ) -> Result<Response> {
        let mut waits = 0;
        for _ in 0..=MAX_REDIRECTS {
            let request = self.client(&url).await?.request(method.clone(), url.clone()).headers(headers.clone());
            let request = match method {
                Method::GET | Method::HEAD => request,
                _ => request.header("content-length", body.len()).body(body.to_vec()),
            };
            let response = request.send().await.map_err(failure)?;
            let pause = header(&response, RETRY_AFTER.as_str()).parse().unwrap_or(1 << waits);
            match response.status().as_u16() {
                301..=303 | 307 | 308 => {
                    let next = url
                        .join(header(&response, LOCATION.as_str()))
                        .map_err(|_| Fault::Denied.because("a redirect is malformed"))?;
                    if next.origin() != url.origin() {
                        headers.remove(AUTHORIZATION);
                    }
                    url = next;
                }
                429 if waits < 3 => {
                    waits += 1;
                    tokio::time::sleep(Duration::from_secs(pause.min(MAX_RETRY_AFTER))).await;
                }
                _ => return Ok(response),
            }
        }
        Err(Fault::Denied.because(format!("there are more than {MAX_REDIRECTS} redirects")))
    }
}
