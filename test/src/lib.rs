//! A real control plane on loopback, with a simulated node and a registry, for the demo and the tests.
//!
//! Calls block, and a failure panics with its cause, so that tests read as scripts.

mod api;
pub mod catalog;
mod client;
mod control_plane;
mod daemon;
mod node;
mod process;
pub mod proxy;
pub mod registry;
pub mod sample;

use anyhow::Result;
use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

pub use api::Api;
pub use control_plane::{ControlPlane, QUICKSTART};
pub use daemon::{Daemon, beside, program};
pub use process::free_port;
pub use registry::Registry;

static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    olm_runtime::pki::install_provider();
    tokio::runtime::Runtime::new().expect("a runtime")
});

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// A client that trusts one CA, and finds the daemon's Services on loopback.
pub fn https(ca: &str) -> reqwest::Client {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(olm_runtime::pki::certificates(ca).unwrap_or_default());
    let tls = rustls::ClientConfig::builder_with_provider(olm_runtime::pki::provider().into())
        .with_safe_default_protocol_versions()
        .expect("TLS");
    let builder = reqwest::Client::builder().no_proxy().resolve("catalogd-service.olm.svc", ([127, 0, 0, 1], 0).into());
    builder
        .resolve("metrics.olm-controller-manager.internal", ([127, 0, 0, 1], 0).into())
        .tls_backend_preconfigured(tls.with_root_certificates(roots).with_no_client_auth())
        .build()
        .expect("a client")
}

/// Repeats a check until it passes, or else returns what it last said.
pub fn within<T>(patience: Duration, mut check: impl FnMut() -> Result<T, String>) -> Result<T, String> {
    let started = Instant::now();
    loop {
        match check() {
            Err(_) if started.elapsed() < patience => std::thread::sleep(
                (started.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(500)),
            ),
            outcome => return outcome,
        }
    }
}

thread_local! {
    static PATIENCE_FACTOR: std::cell::Cell<u32> = const { std::cell::Cell::new(1) };
}

/// Runs `work` with each wait on this thread five times as long.
fn patiently<T>(work: impl FnOnce() -> T) -> T {
    let before = PATIENCE_FACTOR.replace(5);
    let outcome = work();
    PATIENCE_FACTOR.set(before);
    outcome
}

/// How long a wait may take: two minutes, or `OLM_TEST_PATIENCE` seconds.
fn patience() -> Duration {
    let seconds = std::env::var("OLM_TEST_PATIENCE").ok().and_then(|it| it.parse().ok()).unwrap_or(120);
    Duration::from_secs(seconds) * PATIENCE_FACTOR.get()
}

/// Waits for a check to pass.
#[track_caller]
pub fn eventually<T>(check: impl FnMut() -> Result<T, String>) -> T {
    match within(patience(), check) {
        Ok(value) => value,
        Err(last) => panic!("gave up waiting: {last:.6000}"),
    }
}
