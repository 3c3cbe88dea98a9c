//! The client-side rate limit of `--kube-api-qps` and `--kube-api-burst`.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A lower rate is raised to this, so that the interval cannot overflow.
const MIN_QPS: f64 = 0.001;

/// A token bucket, kept as the time at which it would be full again.
pub(crate) struct Limiter {
    /// The time in which one token comes back.
    interval: Duration,
    /// The time in which an empty bucket fills.
    capacity: Duration,
    full_at: Mutex<Instant>,
}

impl Limiter {
    pub(crate) fn new(qps: f64, burst: u32) -> Self {
        let interval = Duration::from_secs_f64(1.0 / qps.max(MIN_QPS));
        let capacity = interval.saturating_mul(burst.max(1));

        Self { interval, capacity, full_at: Mutex::new(Instant::now()) }
    }

    /// Waits for the turn of one request.
    pub(super) async fn wait(&self) {
        let time_to_fill = self.take_token();
        tokio::time::sleep(time_to_fill.saturating_sub(self.capacity)).await;
    }

    /// Takes a token, on credit if there is none. Returns how long the bucket then needs to fill.
    fn take_token(&self) -> Duration {
        let now = Instant::now();
        let mut full_at = self.full_at.lock();

        *full_at = now.max(*full_at) + self.interval;
        *full_at - now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let limiter = Limiter::new(2.0, 3);
        let start = Instant::now();

        for expected_millis in [0, 0, 0, 500, 1000] {
            limiter.wait().await;
            assert_eq!(start.elapsed().as_millis(), expected_millis);
        }
    }
}
