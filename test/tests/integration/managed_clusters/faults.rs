//! An API server that vanishes with no reset, as one does behind a load balancer.

use olm_api::kind::*;
use olm_test::free_port;
use serde_json::json;

use super::relay::Relay;
use crate::support::bundles::versions;
use crate::support::clusters::spare_cluster;
use crate::support::subscriptions::{install, offer};
use crate::support::waits::wait_until;

#[test]
#[ignore = "waits out timeouts: make test-faults"]
fn a_silent_api_server_is_named_and_outlasted() {
    let cluster = spare_cluster();
    let [before] = versions("before-silence");
    let [during] = versions("during-silence");
    let port = free_port();
    let relay = Relay::start(port, cluster.0.host().parse().unwrap());
    let daemon = cluster.daemon(&[&format!("--master=https://127.0.0.1:{port}"), "--leader-elect=false"]);
    install(&cluster, &[&before]);

    let kubeconfig = cluster.kubeconfig.with_file_name("relayed.kubeconfig");
    let direct = std::fs::read_to_string(&cluster.kubeconfig).unwrap();
    std::fs::write(&kubeconfig, direct.replace(cluster.0.host(), &format!("127.0.0.1:{port}"))).unwrap();

    relay.go_silent();
    offer(&cluster, "during-silence", &[&during]);
    cluster.subscribe("during-silence", "during-silence", json!({}));

    let cause = format!("cannot reach the API server at 127.0.0.1:{port}: no connection within 15s");
    let (code, _, errors) = cluster.olm(&format!("status --kubeconfig={}", kubeconfig.display()));
    assert_eq!(code, 1);
    assert!(errors.split_whitespace().collect::<Vec<_>>().join(" ").contains(&cause), "{errors}");

    // Only a ping can have told the watches, since they end by themselves after five minutes.
    daemon.wait_log("Watch failed");
    daemon.wait_log(&cause);
    wait_until("the daemon is unhealthy", || daemon.get("/livez", None).1.contains("[-]apiServer failed"));

    relay.recover();

    cluster.wait_condition(&SUBSCRIPTION, "during-silence/during-silence", "Ready", "is running");
    assert_eq!(daemon.get("/livez", None).0, 200);
}
