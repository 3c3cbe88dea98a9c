//! Waiting for a controller to act, by repeating a check.

use std::cell::Cell;
use std::time::{Duration, Instant};

const DEFAULT_PATIENCE_SECONDS: u64 = 120;
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

thread_local! {
    static PATIENCE_FACTOR: Cell<u32> = const { Cell::new(1) };
}

/// Waits for a check to pass. If it never does, this panics with the check's last error.
#[track_caller]
pub fn eventually<T>(check: impl FnMut() -> Result<T, String>) -> T {
    match within(patience(), check) {
        Ok(value) => value,
        Err(last_error) => panic!("gave up waiting: {last_error:.6000}"),
    }
}

/// Repeats a check until it passes or the time is up, and returns its last result.
pub fn within<T>(patience: Duration, mut check: impl FnMut() -> Result<T, String>) -> Result<T, String> {
    let started = Instant::now();

    loop {
        let result = check();
        if result.is_ok() || started.elapsed() >= patience {
            return result;
        }

        // A short wait ends promptly, and a long one does not load the API server.
        let pause = started.elapsed() / 10;
        std::thread::sleep(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
}

/// How long a wait may take: two minutes, or `OLM_TEST_PATIENCE` seconds.
pub(crate) fn patience() -> Duration {
    let setting = std::env::var("OLM_TEST_PATIENCE").unwrap_or_default();
    let seconds = setting.parse().unwrap_or(DEFAULT_PATIENCE_SECONDS);

    Duration::from_secs(seconds) * PATIENCE_FACTOR.get()
}

/// Runs `work`, and lets each wait on this thread take five times as long.
pub(crate) fn patiently<T>(work: impl FnOnce() -> T) -> T {
    let usual_factor = PATIENCE_FACTOR.replace(5);
    let outcome = work();
    PATIENCE_FACTOR.set(usual_factor);

    outcome
}
