//! How long to pause before content is read again after a failure.

use std::time::Duration;

use olm_registry::Fault;

const BASE_PAUSE: Duration = Duration::from_millis(125);
/// Broken content is followed by a pause this many times as long as it took to read.
const REST_FACTOR: u32 = 5;
const LONGEST_REST: Duration = Duration::from_secs(300);

/// The pause after some failures in a row. It doubles with each, up to `limit`.
///
/// Content that is broken, or past a limit, is parsed again at each attempt. Its pause is therefore also long enough
/// that the attempts take only a small part of the time, even if that is more than `limit`.
pub(super) fn pause(fault: Fault, failures: u32, attempt_took: Duration, limit: Duration) -> Duration {
    let backoff = (BASE_PAUSE * 2_u32.pow(failures.min(16))).min(limit);

    if fault != Fault::Invalid {
        return backoff;
    }
    let rest = (attempt_took * REST_FACTOR).min(LONGEST_REST);
    backoff.max(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_and_is_longer_after_costly_broken_content() {
        let limit = Duration::from_secs(30);
        let cases = [
            // The fault, the failures in a row, the seconds that the attempt took, and the pause in milliseconds.
            (Fault::Unreachable, 1, 10, 250),
            (Fault::Unreachable, 3, 10, 1_000),
            (Fault::Unreachable, 1000, 10, 30_000),
            (Fault::Invalid, 3, 0, 1_000),
            (Fault::Invalid, 1, 10, 50_000),
            (Fault::Invalid, 1, 100, 300_000),
        ];

        for (fault, failures, took, expected) in cases {
            assert_eq!(pause(fault, failures, Duration::from_secs(took), limit), Duration::from_millis(expected));
        }
    }
}
