//! `install` and `upgrade` for packages that only a ClusterCatalog has.

use olm_api::kind::*;
use olm_test::{ControlPlane, eventually, registry::Files, sample::Sample};
use serde_json::json;

use super::{needing_package, shows, wait_listed};
use crate::support::bundles::{versions, widget_schema, with_cluster_rules};
use crate::support::clusters::shared_cluster;
use crate::support::extensions::serve;
use crate::support::objects::NOT_COPIED;
use crate::support::subscriptions::offer;

/// Serves a ClusterCatalog that is named as its first package, and waits until the client finds that.
fn offer_through_v1(cluster: &ControlPlane, samples: &[&Sample]) {
    let name = &samples[0].package;
    let bundles: Vec<Files> = samples.iter().map(|sample| sample.files()).collect();
    serve(cluster, name, &cluster.registry.push_bundles(name, &bundles));

    eventually(|| match cluster.olm(&format!("info {name} --api v1")) {
        (0, _, _) => Ok(()),
        (_, _, errors) => Err(errors),
    });
}

#[test]
fn a_package_of_a_cluster_catalog_is_previewed_installed_and_upgraded_as_an_extension() {
    let cluster = shared_cluster();
    let [keel] = versions("keel");
    let [first, second, mut third] = versions("hull").map(|hull| needing_package(hull, "keel", ">=1.0.0"));
    let exec = json!([{"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create"]}]);
    let second = with_cluster_rules(second, exec);
    widget_schema(&mut third)["properties"] = json!({});
    let unfit = Sample::new("rudder", "1.0.0").with(json!({"minKubeVersion": "99.0.0"}));
    offer_through_v1(cluster, &[&first, &second, &third, &keel, &unfit]);

    shows(cluster, "install hull --api v0 -y", 3, &["hull"]);
    shows(cluster, "install rudder -y", 1, &["its minKubeVersion is 99.0.0", "Hint: upgrade Kubernetes"]);
    assert!(cluster.get(&CLUSTER_EXTENSION, "rudder").is_null());

    let install = "install hull --version 1.0.0 --approval Manual";
    let manifests = cluster.olm_ok(&format!("{install} -o yaml"));
    let expected = [
        "Installing into namespace hull, watching all namespaces",
        "keel 1.0.0 stable hull (dependency)",
        "Creates ClusterExtension hull.",
        "2 new CRDs",
        "keel 1.0.0 Ready",
        "Done: hull 1.0.0 in hull",
    ];
    shows(cluster, &format!("{install} -y"), 0, &expected);
    shows(cluster, &format!("{install} -y"), 0, &["hull/hull is there already"]);
    assert_eq!(cluster.olm_ok(&format!("{install} -o yaml")), manifests);

    let expected = ["hull 1.0.0 -> 2.0.0", "Uses keel 1.0.0 in hull.", "! run commands in pods", "Done: hull 2.0.0"];
    shows(cluster, "upgrade hull --version 2.0.0 -y", 0, &expected);

    shows(cluster, "upgrade hull --version 3.0.0 -y", 1, &["spec.size: the field is removed", "crdUpgradeSafety"]);
    assert_eq!(cluster.get(&CLUSTER_EXTENSION, "hull")["spec"]["source"]["catalog"]["version"], "2.0.0");

    // The extension also meets the dependency of a Subscription, which cannot install its package again.
    let [mast] = versions("mast");
    offer(cluster, "mast", &[&needing_package(mast, "keel", ">=1.0.0"), &keel]);
    wait_listed(cluster, "mast");

    shows(cluster, "install keel -n mast -y", 1, &["ClusterExtension keel installs it already"]);
    shows(cluster, "install mast -n mast -y", 0, &["Uses keel 1.0.0 in hull."]);
    assert_eq!(cluster.list(&CSV, "mast", NOT_COPIED).len(), 1);
}
