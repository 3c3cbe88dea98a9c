//! Stops the writes of a leader whose Lease may have expired.
//!
//! A process that was frozen for longer than the Lease lasts has yet to find out that another leads. Its workers would
//! wake up and write first. So each write checks the clock just before it is sent.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// When the right to write ends. There is no end until the process has held the Lease.
#[derive(Clone, Default)]
pub(crate) struct Fence(Arc<Mutex<Option<Instant>>>);

impl Fence {
    pub(crate) fn allow_writes_until(&self, end: Instant) {
        *self.0.lock() = Some(end);
    }

    /// Ends the right to write, if the Lease gave it.
    pub(crate) fn revoke(&self, at: Instant) {
        if let Some(end) = self.0.lock().as_mut() {
            *end = at;
        }
    }

    /// For how long the right to write has been over.
    pub(crate) fn closed_for(&self) -> Duration {
        self.0.lock().map_or(Duration::ZERO, |end| end.elapsed())
    }

    pub(super) fn blocks(&self, method: &str, path: &str) -> bool {
        // A review stores nothing, and is needed to go on serving. With another method, the path ends in the name of
        // an object, which may be anything.
        let is_review = method == "POST" && path.ends_with("reviews");
        if method == "GET" || is_review {
            return false;
        }

        self.0.lock().is_some_and(|end| Instant::now() >= end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POD: &str = "/api/v1/namespaces/shop/pods/web";

    #[tokio::test(start_paused = true)]
    async fn only_writes_stop_when_the_lease_runs_out() {
        let fence = Fence::default();
        fence.allow_writes_until(Instant::now() + Duration::from_secs(15));
        assert!(!fence.blocks("DELETE", POD));

        tokio::time::advance(Duration::from_secs(15)).await;

        assert!(fence.blocks("DELETE", POD));
        assert!(!fence.blocks("GET", POD));
        assert!(!fence.blocks("POST", "/apis/authentication.k8s.io/v1/tokenreviews"));
    }

    #[test]
    fn an_object_that_is_named_like_a_review_is_fenced_too() {
        let fence = Fence::default();
        fence.allow_writes_until(Instant::now());

        assert!(fence.blocks("DELETE", "/apis/apps/v1/namespaces/shop/deployments/reviews"));
    }

    #[test]
    fn a_process_that_never_led_is_not_fenced() {
        let fence = Fence::default();
        fence.revoke(Instant::now());

        assert!(!fence.blocks("DELETE", POD));
    }
}
