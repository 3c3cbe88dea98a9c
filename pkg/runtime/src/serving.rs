//! An HTTPS listener that hands each request its client's certificates.

mod ports;

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{
    Extension, Json, Router,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
    service::TowerToHyperService,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
pub use ports::{Ports, Site};
use rustls::pki_types::CertificateDer;
use tokio::net::{TcpListener, TcpSocket, TcpStream, UdpSocket, lookup_host};
use tokio_rustls::{Accept, TlsAcceptor};
use tower::Layer;

use crate::tls;

const BACKLOG: u32 = 1024;
const DEFAULT_MAX_STREAMS: u32 = 250;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
const PING_INTERVAL: Duration = Duration::from_secs(300);

crate::options! {
    /// The manager makes the program's own port the default of `secure_port`.
    struct Options("serving", "Secure serving") {
        /// The IP address to serve health and metrics on. 0.0.0.0 and :: mean every address of both families.
        "bind-address" bind_address: String = "0.0.0.0".into(),
        /// The HTTPS port for health and metrics. 0 turns it off.
        "secure-port" secure_port: u16 = 0,
        /// Only 0 is accepted: there is no plain HTTP port.
        "port" port: u16 = 0,
        /// Where to keep the self-signed certificate. Without it, the certificate lives in memory.
        "cert-dir" cert_dir: String = String::new(),
        /// The serving certificate and its chain, reloaded when it changes.
        "tls-cert-file" tls_cert_file: String = String::new(),
        /// The key of --tls-cert-file.
        "tls-private-key-file" tls_private_key_file: String = String::new(),
        /// VersionTLS12 or VersionTLS13.
        "tls-min-version" tls_min_version: String = "VersionTLS12".into(),
        /// The TLS 1.2 suites to allow, by IANA name. Only ECDHE with AES-GCM or ChaCha20 is available.
        "tls-cipher-suites" tls_cipher_suites: Vec<String> = Vec::new(),
        /// A further certificate, as cert,key or cert,key:name,name. Repeatable.
        "tls-sni-cert-key" tls_sni_cert_key: Box<[String]> = Box::default(),
        /// Serve HTTP/1.1 only.
        "disable-http2-serving" disable_http2_serving: bool = false,
        /// The most streams on one HTTP/2 connection. 0 means 250.
        "http2-max-streams-per-connection" http2_max_streams_per_connection: u32 = 0,
        /// Bind with SO_REUSEPORT, so that several processes can share the port.
        "permit-port-sharing" permit_port_sharing: bool = false,
        /// Bind with SO_REUSEADDR. As in Go, listeners always do.
        "permit-address-sharing" permit_address_sharing: bool = false,
    }
}

/// The certificates that the client presented, its own first. They are not yet verified.
#[derive(Clone, Default)]
pub struct Peer(pub Arc<Vec<CertificateDer<'static>>>);

/// Chooses the routes for the name that a client asked for in its handshake.
type Routers = Arc<dyn Fn(Option<&str>) -> Option<Router> + Send + Sync>;

pub struct Server {
    listener: TcpListener,
    acceptor: TlsAcceptor,
    max_streams: u32,
}

impl Server {
    pub fn bind(options: &Options, address: IpAddr, port: u16, picker: tls::Picker) -> Result<Self> {
        let acceptor = TlsAcceptor::from(tls::config(options, picker)?);
        let port_use = if options.permit_port_sharing { PortUse::Shared } else { PortUse::Exclusive };
        let max_streams = match options.http2_max_streams_per_connection {
            0 => DEFAULT_MAX_STREAMS,
            stated => stated,
        };

        Ok(Self { listener: open_listener(address, port, port_use)?, acceptor, max_streams })
    }

    /// Serves until the future is dropped.
    pub async fn serve(self, router: Router) {
        // This builds each route once, and not for every request.
        let router = router.with_state::<()>(());

        self.serve_by_name(Arc::new(move |_| Some(router.clone()))).await;
    }

    async fn serve_by_name(self, routers: Routers) {
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
        http.http2()
            .timer(TokioTimer::new())
            .max_concurrent_streams(self.max_streams)
            .keep_alive_interval(PING_INTERVAL);

        loop {
            let Ok((stream, _)) = self.listener.accept().await else {
                // The process is most likely out of file descriptors.
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };

            let _ = stream.set_nodelay(true);
            tokio::spawn(serve_connection(self.acceptor.accept(stream), http.clone(), routers.clone()));
        }
    }
}

/// A failed handshake or connection is the client's business, and is not logged.
async fn serve_connection(handshake: Accept<TcpStream>, http: auto::Builder<TokioExecutor>, routers: Routers) {
    let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await else {
        return;
    };

    let (_, session) = stream.get_ref();
    let Some(router) = routers(session.server_name()) else {
        return;
    };

    let peer = Peer(Arc::new(session.peer_certificates().unwrap_or_default().to_vec()));
    let service = TowerToHyperService::new(Extension(peer).layer(router));

    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}

/// Whether other processes may listen on the same port.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PortUse {
    Exclusive,
    Shared,
}

/// Listens on an address. An unspecified one means both families where the host has IPv6.
pub fn listen(address: IpAddr, port: u16) -> Result<TcpListener> {
    open_listener(address, port, PortUse::Exclusive)
}

fn open_listener(address: IpAddr, port: u16, port_use: PortUse) -> Result<TcpListener> {
    let bind_to = |address: IpAddr| bind_socket(SocketAddr::new(address, port), port_use);

    let listener = if address.is_unspecified() {
        bind_to(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| bind_to(Ipv4Addr::UNSPECIFIED.into()))
    } else {
        bind_to(address)
    };
    listener.with_context(|| format!("cannot listen on {}", SocketAddr::new(address, port)))
}

fn bind_socket(address: SocketAddr, port_use: PortUse) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };

    socket.set_reuseaddr(true)?;
    socket.set_reuseport(port_use == PortUse::Shared)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// An error as Kubernetes words it.
pub fn status(code: StatusCode, message: impl Into<String>) -> Response {
    let status = Status {
        status: Some("Failure".into()),
        code: Some(code.as_u16().into()),
        reason: Some(code.canonical_reason().unwrap_or_default().replace(' ', "")),
        message: Some(message.into()),
        ..Status::default()
    };

    (code, Json(status)).into_response()
}

/// The address from which this machine reaches a server, given as `HOST` or `HOST:PORT`.
pub async fn address_towards(server: &str) -> Result<IpAddr> {
    let server_address = match lookup_host(server).await {
        Ok(mut addresses) => addresses.next(),
        Err(_) => lookup_host((server, 443)).await?.next(),
    };
    let server_address = server_address.context("the API server has no address")?;

    // Connecting a UDP socket sends nothing; it only picks a route.
    let socket = UdpSocket::bind(if server_address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).await?;
    socket.connect(server_address).await?;
    Ok(socket.local_addr()?.ip())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[tokio::test]
    async fn an_error_is_a_status_object() {
        let body = axum::body::to_bytes(status(StatusCode::NOT_FOUND, "gone").into_body(), 1024).await.unwrap();

        let expected = json!({
            "apiVersion": "v1",
            "kind": "Status",
            "metadata": {},
            "status": "Failure",
            "code": 404,
            "reason": "NotFound",
            "message": "gone",
        });
        assert_eq!(serde_json::from_slice::<Value>(&body).unwrap(), expected);
    }
}
