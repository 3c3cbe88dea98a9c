//! `make test-cross` runs this with each platform's daemon under qemu.

use olm_api::kind::*;
use serde_json::json;

use crate::support::bundles::versions;
use crate::support::clusters::spare_cluster;
use crate::support::subscriptions::install;

#[test]
#[ignore = "for a cross-built daemon: make test-cross"]
fn takes_the_lease_reconciles_a_demo_and_installs_and_upgrades_an_operator() {
    let cluster = spare_cluster();
    let [first, second] = versions("foreign");

    let mut daemon = cluster.daemon(&[]);
    daemon.wait_log("Successfully acquired lease");

    cluster.apply(&DEMO, "default/demo", json!({"spec": {}}));
    cluster.wait_condition(&DEMO, "default/demo", "Available", "");

    install(&cluster, &[&first, &second]);
    cluster.wait_succeeded("foreign/foreign.v2.0.0");

    assert_eq!(daemon.terminate(), Some(0));
}
