//! What any controller manager needs. It knows nothing of OLM.

pub mod auth;
pub mod cache;
pub mod client;
pub mod connect;
pub mod controller;
pub mod duration;
pub mod events;
pub mod failure;
pub mod flags;
pub mod gates;
pub mod health;
pub mod lease;
pub mod logging;
pub mod manager;
pub mod metrics;
pub mod pki;
pub mod queue;
mod reload;
pub mod selection;
pub mod serving;
pub mod tls;
mod transport;

pub use cache::{Cache, Store, Watch};
pub use client::{ApiError, Client};
pub use controller::{Controller, Requeue};
pub use duration::GoDuration;
pub use events::Recorder;
pub use failure::{Class, Failure, Reason};
pub use queue::{Priority, Queue};

/// Bytes from the system's random source.
fn random<const N: usize>() -> [u8; N] {
    use ring::rand::SecureRandom;
    let mut bytes = [0; N];
    // The source does not fail on Linux once the kernel has booted; zeros would only remove jitter.
    let _ = ring::rand::SystemRandom::new().fill(&mut bytes);
    bytes
}

/// Between `base` and `base` × (1 + `factor`).
fn jitter(base: std::time::Duration, factor: f64) -> std::time::Duration {
    base.mul_f64(1.0 + factor * f64::from(u16::from_le_bytes(random())) / f64::from(u16::MAX))
}

/// ` (did you mean "x"?)` for the nearest of `known`, or nothing if none is near.
pub fn suggest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let scored =
        known.into_iter().map(|name| (strsim::jaro_winkler(&wrong.to_lowercase(), &name.to_lowercase()), name));
    let best = scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| format!(" (did you mean {name:?}?)")).unwrap_or_default()
}

/// For the `options!` macro.
#[doc(hidden)]
pub use olm_objects::json::of as __json_of;
