//! A real Kubernetes control plane on loopback, with a simulated node and an image registry.
//!
//! The integration tests use this crate directly. The demo and the tests in other languages use it through the
//! program `olm-local-cluster`.
//!
//! Every call blocks, and a failure panics with its cause, so that a test reads as a script.

mod api;
pub mod catalog;
pub mod chart;
mod client;
mod control_plane;
mod daemon;
mod distribution;
mod node;
mod process;
pub mod proxy;
pub mod registry;
pub mod sample;
mod waiting;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use olm_runtime::pki;
use tokio::runtime::Runtime;

pub use api::Api;
pub use control_plane::{ControlPlane, QUICKSTART};
pub use daemon::{Daemon, program};
pub use distribution::Distribution;
pub use process::{beside, free_port};
pub use registry::Registry;
pub use waiting::{eventually, within};

/// Runs the requests of all tests, and the servers that stay in the background.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    pki::install_provider();
    Runtime::new().expect("a runtime")
});

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// An HTTPS client that trusts one CA, and finds the daemon's Services on loopback.
pub fn https(ca: &str) -> reqwest::Client {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(pki::certificates(ca).unwrap_or_default());

    let tls = rustls::ClientConfig::builder_with_provider(pki::provider().into())
        .with_safe_default_protocol_versions()
        .expect("TLS")
        .with_root_certificates(roots)
        .with_no_client_auth();

    // Port 0 leaves the choice of port to each URL.
    let loopback = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));

    reqwest::Client::builder()
        .no_proxy()
        .resolve("catalogd-service.olm.svc", loopback)
        .resolve("metrics.olm-controller-manager.internal", loopback)
        .tls_backend_preconfigured(tls)
        .build()
        .expect("a client")
}

/// Listens on a free loopback port.
pub fn listen() -> (tokio::net::TcpListener, SocketAddr) {
    let listener = block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).expect("a port");
    let address = listener.local_addr().expect("an address");

    (listener, address)
}

/// Serves HTTP in the background, until the process ends.
pub fn serve(listener: tokio::net::TcpListener, router: axum::Router) {
    RUNTIME.spawn(axum::serve(listener, router).into_future());
}
