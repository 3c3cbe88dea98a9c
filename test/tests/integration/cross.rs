//! `make test-cross` runs this with each platform's daemon under qemu.

use olm_api::kind::*;
use serde_json::json;

use crate::{install, spare, versions};

#[test]
#[ignore = "for a cross-built daemon: make test-cross"]
fn takes_the_lease_reconciles_a_demo_and_installs_and_upgrades_an_operator() {
    let (it, [a, b]) = (spare(), versions("foreign"));
    let mut daemon = it.daemon(&[]);
    daemon.wait_log("Successfully acquired lease");
    it.apply(&DEMO, "default/demo", json!({"spec": {}}));
    it.wait_condition(&DEMO, "default/demo", "Available", "");
    install(&it, &[&a, &b]);
    it.wait_succeeded("foreign/foreign.v2.0.0");
    assert_eq!(daemon.terminate(), Some(0));
}
