//! An install that is bound to fail is refused with the way out, and nothing is written.

use olm_api::kind::*;
use olm_test::sample::Sample;
use serde_json::{Value, json};

use super::{needing_package, offer_without_group, shows};
use crate::support::bundles::versions;
use crate::support::clusters::shared_cluster;

fn only_mode(mode: &str) -> Value {
    json!({"installModes": [{"type": mode, "supported": true}]})
}

#[test]
fn each_obstacle_is_named_with_its_way_out() {
    let cluster = shared_cluster();
    let sample = |package: &str| Sample::new(package, "1.0.0");
    let route = json!({"group": "route.openshift.io", "version": "v1", "kind": "Route"});
    let unshipped = json!([{"name": "gadgets.bound.example.com", "version": "v1", "kind": "Gadget"}]);
    let [narrow, wide] = versions("bound-modes");

    let samples = [
        sample("bound-future").with(json!({"minKubeVersion": "99.0.0"})),
        sample("bound-native").with(json!({"nativeAPIs": [route]})),
        sample("bound-kind").shipping("v1", "Pod", "stowaway", json!({})),
        sample("bound-crd").with(json!({"customresourcedefinitions": {"required": unshipped}})),
        sample("bound-global").with(only_mode("AllNamespaces")),
        needing_package(sample("bound-user"), "bound-global", ">=1.0.0"),
        sample("bound-fine"),
        narrow.with(only_mode("OwnNamespace")),
        wide,
    ];
    offer_without_group(cluster, "bound", &Vec::from_iter(&samples));

    let cases = [
        ("bound-future", "its minKubeVersion is 99.0.0", "Hint: upgrade Kubernetes"),
        ("bound-native", "it needs Route (route.openshift.io/v1)", "Hint: first install what serves that API"),
        ("bound-kind", "a bundle may not hold a Pod (stowaway)", "Hint: choose another version"),
        ("bound-crd", "Gadget", "Hint: add a catalog that has the missing operator"),
        ("bound-global", "OwnNamespace InstallModeType not supported", "it can watch all namespaces (--watch all)"),
        ("bound-user", "bound-global.v1.0.0 cannot run here", "it can watch all namespaces (--watch all)"),
        ("bound-fine --version 4.0.0", "channel stable has no version 4.0.0", "the newest of this channel are 1.0.0"),
    ];
    for (target, cause, hint) in cases {
        let shown = shows(cluster, &format!("install {target} -n bound --watch bound -y"), 1, &[cause, hint]);
        assert!(!shown.contains("its dependency"), "{shown}");
    }

    // The head of the channel can watch all namespaces, and the pinned version cannot.
    shows(cluster, "install bound-modes -n bound --dry-run", 0, &["watching all namespaces"]);
    shows(cluster, "install bound-modes -n bound --version 1.0.0 --dry-run", 0, &["watching bound:"]);
    shows(cluster, "install bound-modes -n bound --version 1.0.0 --watch all -y", 1, &["(--watch bound)"]);
    assert!(cluster.list(&OPERATOR_GROUP, "bound", "").is_empty());

    let selector = json!({"matchLabels": {"team": "nobody"}});
    cluster.apply(&OPERATOR_GROUP, "bound/group", json!({"spec": {"selector": selector}}));
    shows(cluster, "install bound-fine -n bound -y", 1, &["OperatorGroup bound/group selects no namespace", "Hint:"]);

    assert!(cluster.list(&SUBSCRIPTION, "bound", "").is_empty());
}
