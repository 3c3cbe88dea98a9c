//! The flags of leader election, and client-go's rules for how their durations must relate.

use anyhow::{Result, ensure};

use super::JITTER_FACTOR;
use crate::GoDuration;

crate::options! {
    /// The manager makes the program's own name the default of `resource_name`.
    struct Options("leaderElection", "Leader election") {
        /// Run controllers only while holding the Lease.
        "leader-elect" leader_elect: bool = true,
        /// How long a standby waits after the last renewal that it saw before it takes over.
        "leader-elect-lease-duration" lease_duration: GoDuration = GoDuration::secs(15),
        /// How long the leader tries to renew before it exits.
        "leader-elect-renew-deadline" renew_deadline: GoDuration = GoDuration::secs(10),
        /// The time between attempts to take or renew the Lease.
        "leader-elect-retry-period" retry_period: GoDuration = GoDuration::secs(2),
        /// The kind of lock. Only leases is known.
        "leader-elect-resource-lock" resource_lock: String = "leases".into(),
        /// The namespace of the Lease. Without it, the leader holds one in the program's own namespace and one in
        /// kube-system, and does without the one that it may not write.
        "leader-elect-resource-namespace" resource_namespace: String = String::new(),
        /// The name of the Lease.
        "leader-elect-resource-name" resource_name: String = String::new(),
    }
}

impl Options {
    pub(super) fn validate(&self) -> Result<()> {
        let Self { lease_duration, renew_deadline, retry_period, resource_lock, .. } = self;

        ensure!(
            resource_lock == "leases",
            "--leader-elect-resource-lock {resource_lock:?} is not supported; the only value is \"leases\""
        );
        ensure!(!retry_period.0.is_zero(), "--leader-elect-retry-period must be greater than zero");
        ensure!(
            lease_duration > renew_deadline,
            "--leader-elect-lease-duration ({lease_duration}) must be greater than the renew deadline \
             ({renew_deadline})"
        );
        ensure!(
            renew_deadline.0 > retry_period.0.mul_f64(JITTER_FACTOR),
            "--leader-elect-renew-deadline ({renew_deadline}) must be greater than {JITTER_FACTOR} times the retry \
             period ({retry_period})"
        );
        ensure!(!self.resource_name.is_empty(), "the Lease needs a name");

        Ok(())
    }
}
