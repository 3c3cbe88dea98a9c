//! Opens connections to the API server: TCP, then a proxy's tunnel if there is one, then TLS.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, Result, anyhow, bail};
use http::Uri;
use hyper_rustls::{
    DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, MaybeHttpsStream, ResolveServerName,
};
use hyper_util::{
    client::{
        legacy::connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use kube::client::ConfigExt;
use rustls::{ClientConfig, client::Resumption};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, util::BoxCloneSyncService};

use crate::connect::Credentials;

/// For all the steps together, since a proxy may accept a connection and then say nothing.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// The kernel closes a connection whose peer has vanished after this time and three unanswered probes.
const KEEPALIVE_TIME: Duration = Duration::from_secs(30);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
const KEEPALIVE_PROBES: u32 = 3;

const DEFAULT_SOCKS_PORT: u16 = 1080;

/// A connection to the API server or to its proxy. That to a proxy may have TLS of its own.
type Hop = MaybeHttpsStream<TokioIo<TcpStream>>;
type Route = BoxCloneSyncService<Uri, Hop, BoxError>;

pub(super) type Connect = BoxCloneSyncService<Uri, MaybeHttpsStream<Hop>, BoxError>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Http1,
    /// HTTP/2, or HTTP/1.1 with a server that lacks it.
    PreferHttp2,
}

pub(super) struct Dialer {
    route: Route,
    tls: ClientConfig,
    server_name: Arc<dyn ResolveServerName + Send + Sync>,
}

impl Dialer {
    pub fn new(config: &kube::Config, credentials: Arc<Credentials>) -> Result<Self> {
        // With a user, kube would run the credential plugin again.
        let mut anonymous = config.clone();
        anonymous.auth_info = Default::default();
        let mut tls = anonymous.rustls_client_config().map_err(|error| anyhow!("{error}"))?;

        let route = match &config.proxy_url {
            Some(url) => through_proxy(url, &config.cluster_url, &tls)?,
            None => Route::new(tcp().map_response(MaybeHttpsStream::Http).map_err(BoxError::from)),
        };

        tls.client_auth_cert_resolver = credentials;
        if config.auth_info.exec.is_some() {
            // A resumed session keeps its client certificate, which the plugin may have replaced.
            tls.resumption = Resumption::disabled();
        }

        let server_name: Arc<dyn ResolveServerName + Send + Sync> = match config.tls_server_name.as_deref() {
            None | Some("") => Arc::new(DefaultServerNameResolver::default()),
            Some(name) => {
                let parsed = name.to_owned().try_into();
                Arc::new(FixedServerNameResolver::new(parsed.with_context(|| format!("bad tls-server-name {name:?}"))?))
            }
        };

        Ok(Self { route, tls, server_name })
    }

    pub fn connector(&self, protocol: Protocol) -> Connect {
        let mut tls = self.tls.clone();
        if protocol == Protocol::PreferHttp2 {
            tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        }
        let https = HttpsConnector::new(self.route.clone(), tls, false, self.server_name.clone());

        Connect::new(https.map_future(|connecting| async {
            let outcome = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await;
            outcome.unwrap_or_else(|_| Err(format!("no connection within {CONNECT_TIMEOUT:?}").into()))
        }))
    }
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // This is divided among a name's addresses, so one that is silent leaves time for the others.
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));

    tcp.set_keepalive(Some(KEEPALIVE_TIME));
    tcp.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));
    tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));
    tcp
}

/// Errors name the proxy without its URL's password.
fn through_proxy(url: &Uri, server: &Uri, tls: &ClientConfig) -> Result<Route> {
    const SCHEMES: &str = "the proxy's URL must begin with http://, https:// or socks5://";

    // The matcher only serves to take the login out of the URL, and to decode it.
    let proxy = Matcher::builder().all(url.to_string()).build().intercept(server).context(SCHEMES)?;
    let route = match proxy.uri().scheme_str() {
        Some("http" | "https") => http_tunnel(&proxy, tls),
        Some("socks5" | "socks5h") => socks_tunnel(&proxy)?,
        _ => bail!(SCHEMES),
    };

    let address = proxy.uri().clone();
    Ok(Route::new(
        route.map_err(move |error| anyhow::Error::from_boxed(error).context(format!("proxy {address}")).into()),
    ))
}

fn http_tunnel(proxy: &Intercept, tls: &ClientConfig) -> Route {
    // As in client-go, the cluster's CA also vouches for the proxy.
    let to_proxy = HttpsConnector::from((tcp(), tls.clone()));

    let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
    if let Some(login) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    Route::new(tunnel.map_err(BoxError::from))
}

fn socks_tunnel(proxy: &Intercept) -> Result<Route> {
    let host = proxy.uri().host().unwrap_or_default();
    let port = proxy.uri().port_u16().unwrap_or(DEFAULT_SOCKS_PORT);

    let mut tunnel = SocksV5::new(format!("socks5://{host}:{port}").parse()?, tcp());
    if let Some((user, password)) = proxy.raw_auth() {
        tunnel = tunnel.with_auth(user.into(), password.into());
    }

    // Unlike a direct connection, this one does not know the schemes' usual ports.
    let tunnel = tunnel.map_request(with_port);
    Ok(Route::new(tunnel.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)))
}

fn with_port(server: Uri) -> Uri {
    let usual_port = if server.scheme_str() == Some("http") { 80 } else { 443 };
    let authority = format!("{}:{}", server.host().unwrap_or_default(), server.port_u16().unwrap_or(usual_port));

    authority.parse().unwrap_or(server)
}
