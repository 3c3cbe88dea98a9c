//! An adoption and its revert, by a daemon that is killed after each of its writes.

use olm_api::kind::CLUSTER_EXTENSION;
use olm_test::proxy::{Fault, Proxy};
use serde_json::json;

use super::Release;
use crate::support::clusters::spare_cluster;
use crate::support::extensions::wait_installed;

#[test]
#[ignore = "long: make test-faults"]
fn both_ways_survive_a_kill_after_every_write() {
    let cluster = spare_cluster();
    let release = Release::new(&cluster, "killed");
    release.helm_upgrade("--version 1.0.0 --set greeting=hi").unwrap();
    let under_helm = release.running();

    // The preview needs a daemon that stays up, so the extension is written as it would be from Git.
    let chart = json!({"repository": release.repository, "name": "killed", "version": "1.0.0"});
    let extension = json!({
        "metadata": {"annotations": {"olm.operatorframework.io/adopts-release": "1"}},
        "spec": {
            "namespace": "killed",
            "source": {"sourceType": "Chart", "chart": chart},
            "config": {"configType": "Inline", "inline": {"greeting": "hi"}},
        },
    });

    let proxy = Proxy::start(&cluster);
    proxy.inject(Fault::Kill(1), 0);
    proxy.supervise(&cluster, &["--controllers=clusterextension"], || {
        cluster.apply(&CLUSTER_EXTENSION, "killed", extension);
        wait_installed(&cluster, "killed", "1.0.0");
        assert_eq!(release.running(), under_helm);

        cluster.patch(&CLUSTER_EXTENSION, "killed", json!({"spec": {"config": {"inline": {"greeting": "bye"}}}}));
        wait_installed(&cluster, "killed", "1.0.0");
        let changed = release.running();

        release.revert();
        assert_eq!(release.running(), changed);
    });

    release.assert_nothing_is_an_extensions();
    assert_eq!(release.history(), ["1 superseded killed-1.0.0", "2 deployed killed-1.0.0"]);
    assert_eq!(release.helm_json("get values killed"), json!({"greeting": "bye"}));
}
