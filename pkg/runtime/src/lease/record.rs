//! What a Lease's record says, and how taking, renewing and releasing change it. Nothing here does I/O.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use tokio::time::Instant;

/// The Lease as last read or written.
pub(super) struct Observed {
    pub lease: Lease,
    /// When this process first saw the present record.
    pub changed_at: Instant,
}

impl Observed {
    pub fn nothing() -> Self {
        Self { lease: Lease::default(), changed_at: Instant::now() }
    }

    pub fn update(&mut self, lease: Lease) {
        if lease.spec != self.lease.spec {
            self.changed_at = Instant::now();
        }
        self.lease = lease;
    }

    /// Whether the Lease is free, has expired, or is this process's already.
    pub fn is_available_to(&self, identity: &str) -> bool {
        match holder(&self.lease) {
            Some(holder) if holder != identity => self.changed_at.elapsed() >= duration(&self.lease),
            _ => true,
        }
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// The duration that the holder stated, which may differ from ours.
fn duration(lease: &Lease) -> Duration {
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(0);
    Duration::from_secs(seconds.try_into().unwrap_or(0))
}

pub(super) fn is_held_by(lease: &Lease, identity: &str) -> bool {
    holder(lease) == Some(identity)
}

/// The Lease as taken or renewed by `identity`.
pub(super) fn claim(mut lease: Lease, identity: &str, duration: Duration, now: Timestamp) -> Lease {
    let is_renewal = is_held_by(&lease, identity);
    let spec = lease.spec.get_or_insert_default();

    if !is_renewal {
        spec.acquire_time = Some(MicroTime(now));
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
    }
    spec.holder_identity = Some(identity.to_owned());
    spec.lease_duration_seconds = Some(duration.as_secs_f64().ceil() as i32);
    spec.renew_time = Some(MicroTime(now));

    lease
}

/// The Lease as given up by its holder.
pub(super) fn release(mut lease: Lease, now: Timestamp) -> Lease {
    let spec = lease.spec.get_or_insert_default();

    spec.holder_identity = Some(String::new());
    spec.lease_duration_seconds = Some(1);
    spec.renew_time = Some(MicroTime(now));

    lease
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const DURATION: Duration = Duration::from_millis(14_500);

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn only_a_new_holder_counts_as_a_transition() {
        let created = claim(Lease::default(), "first", DURATION, at(1));
        let taken = claim(created, "second", DURATION, at(2));
        let renewed = claim(taken, "second", DURATION, at(3));

        let expected = json!({
            "holderIdentity": "second",
            "leaseDurationSeconds": 15,
            "leaseTransitions": 1,
            "acquireTime": "1970-01-01T00:00:02.000000Z",
            "renewTime": "1970-01-01T00:00:03.000000Z",
        });
        assert_eq!(json!(renewed.spec), expected);
    }

    #[tokio::test(start_paused = true)]
    async fn a_record_expires_by_our_own_clock() {
        // By the times in it, this record expired decades ago.
        let lease = claim(Lease::default(), "leader", DURATION, at(1));
        let mut observed = Observed::nothing();
        observed.update(lease.clone());

        tokio::time::advance(Duration::from_secs(14)).await;
        observed.update(lease);
        assert!(observed.is_available_to("leader"));
        assert!(!observed.is_available_to("standby"));

        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(observed.is_available_to("standby"));
    }

    #[test]
    fn a_released_lease_is_available_at_once() {
        let mut observed = Observed::nothing();
        observed.update(release(claim(Lease::default(), "leader", DURATION, at(1)), at(2)));

        assert!(observed.is_available_to("standby"));
    }
}
