//! When to look at a CSV again, for the things that no watch reports.

use std::time::Duration;

use olm_runtime::Requeue;

/// Gathers the wishes of one reconcile's steps. Backoff outranks any delay, and the shortest delay outranks the others.
pub(super) struct Recheck(Requeue);

impl Default for Recheck {
    fn default() -> Self {
        Self(Requeue::OnChange)
    }
}

impl Recheck {
    pub(super) fn within(&mut self, delay: Duration) {
        self.0 = match self.0 {
            Requeue::OnChange => Requeue::After(delay),
            Requeue::After(other) => Requeue::After(other.min(delay)),
            Requeue::WithBackoff => Requeue::WithBackoff,
        };
    }

    pub(super) fn with_backoff(&mut self) {
        self.0 = Requeue::WithBackoff;
    }

    pub(super) fn requeue(&self) -> Requeue {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortest_delay_counts_until_backoff_is_asked_for() {
        let mut recheck = Recheck::default();
        assert_eq!(recheck.requeue(), Requeue::OnChange);

        for seconds in [60, 5, 600] {
            recheck.within(Duration::from_secs(seconds));
        }
        assert_eq!(recheck.requeue(), Requeue::After(Duration::from_secs(5)));

        recheck.with_backoff();
        recheck.within(Duration::from_secs(1));
        assert_eq!(recheck.requeue(), Requeue::WithBackoff);
    }
}
