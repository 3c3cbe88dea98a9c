//! A daemon that has nothing to do but wait leaves the API server alone.

use std::time::Duration;

use olm_test::ControlPlane;

use crate::holds::restarts::hold_restart_and_release;

#[test]
#[ignore = "takes minutes: make test-faults"]
fn an_idle_minute_with_held_upgrades_sends_no_request() {
    hold_restart_and_release(&ControlPlane::start(), Duration::from_secs(60), |_| true);
}
