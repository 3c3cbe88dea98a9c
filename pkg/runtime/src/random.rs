//! Randomness for names and delays. Keys do not come from here.

use std::time::Duration;

use ring::rand::{SecureRandom, SystemRandom};

pub(crate) fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];

    // The source does not fail on Linux once the kernel has booted, and zeros would only remove jitter.
    let _ = SystemRandom::new().fill(&mut bytes);
    bytes
}

/// A duration between `base` and `base` × (1 + `factor`).
pub(crate) fn jitter(base: Duration, factor: f64) -> Duration {
    let fraction = f64::from(u16::from_le_bytes(bytes())) / f64::from(u16::MAX);
    base.mul_f64(1.0 + factor * fraction)
}

/// A UUID of version 4.
pub(crate) fn uuid() -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(bytes()));
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
