//! Operators that serve a namespace from another, for a cluster admin and for the admin of that namespace alone.

use olm_api::{Json, Key, kind::*};
use olm_test::{ControlPlane, eventually};
use serde_json::json;

use super::{needing_package, offer_without_group, shows, wait_listed};
use crate::support::bundles::versions;
use crate::support::clusters::shared_cluster;
use crate::support::objects::{NOT_COPIED, role_ref};
use crate::support::subscriptions::offer;

fn operators_of(cluster: &ControlPlane, namespace: &str) -> Vec<String> {
    let csvs = cluster.list(&CSV, namespace, NOT_COPIED);

    csvs.iter().map(|csv| csv.text("/metadata/name").to_owned()).collect()
}

/// Makes an admin of one namespace, and returns the flags by which the client acts as that user.
fn admin_of(cluster: &ControlPlane, namespace: &str) -> String {
    let account = Key::new(namespace, "tenant");
    let binding = json!({
        "roleRef": role_ref("ClusterRole", "admin"),
        "subjects": [{"kind": "ServiceAccount", "name": account.name}],
    });
    cluster.apply(&SERVICE_ACCOUNT, &account.to_string(), json!({}));
    cluster.apply(&ROLE_BINDING, &account.to_string(), binding);

    let flags = format!("-n {namespace} --kubeconfig={}", cluster.kubeconfig_of(&account).display());
    eventually(|| match cluster.olm(&format!("list --available {flags}")) {
        (0, _, _) => Ok(()),
        (_, _, errors) => Err(errors),
    });
    flags
}

#[test]
fn an_operator_that_serves_a_namespace_meets_its_dependencies_and_is_kept_fit_for_them() {
    let cluster = shared_cluster();
    let [well, deeper_well] = versions("well");
    let [garden] = versions("garden");
    let garden = needing_package(garden, "well", "<2.0.0");

    offer(cluster, "garden", &[&garden, &well]);
    offer_without_group(cluster, "well", &[&well]);
    wait_listed(cluster, "garden");
    cluster.olm_ok("install well -n well --watch well,garden -y");

    let second_copy = ["well.v1.0.0 in namespace well serves namespace garden already", "uninstall well -n well"];
    shows(cluster, "install well -n garden -y", 1, &second_copy);

    let shown = shows(cluster, "install garden -n garden -y", 0, &["Uses well 1.0.0 in well.", "well 1.0.0 Ready"]);
    assert!(!shown.contains("(dependency)"), "{shown}");
    assert_eq!(operators_of(cluster, "garden"), ["garden.v1.0.0"]);

    cluster.registry.publish("well", &[&well, &deeper_well]);
    cluster.wait_condition(&SUBSCRIPTION, "well/well", "UpgradeHeld", "garden.v1.0.0 in namespace garden depends on");
    shows(cluster, "upgrade well -n well --version 2.0.0 -y", 1, &["upgrade or uninstall garden.v1.0.0 first"]);
    shows(cluster, "uninstall well -n well -y", 4, &["garden"]);
    assert_eq!(operators_of(cluster, "well"), ["well.v1.0.0"]);

    cluster.olm_ok("uninstall garden -n garden -y");
    cluster.wait_succeeded("well/well.v2.0.0");
}

#[test]
fn a_plan_that_a_second_copy_would_hold_gives_way_when_the_first_copy_comes() {
    let cluster = shared_cluster();
    let [spring] = versions("spring");
    let [orchard] = versions("orchard");

    offer(cluster, "orchard", &[&needing_package(orchard, "spring", ">=1.0.0"), &spring]);
    cluster.subscribe("orchard", "orchard", json!({"installPlanApproval": "Manual"}));
    cluster.wait_condition(&SUBSCRIPTION, "orchard/orchard", "Stalled", "");

    offer_without_group(cluster, "spring", &[&spring]);
    cluster.olm_ok("install spring -n spring --watch spring,orchard -y");

    eventually(|| match cluster.list(&INSTALL_PLAN, "orchard", "").as_slice() {
        [plan] if plan["spec"]["clusterServiceVersionNames"] == json!(["orchard.v1.0.0"]) => Ok(()),
        plans => Err(format!("{plans:?}")),
    });
}

#[test]
fn the_admin_of_one_namespace_keeps_a_pin_and_is_told_what_was_not_checked() {
    let cluster = shared_cluster();
    let [mains] = versions("mains");
    let [first, second] = versions("lodger").map(|lodger| needing_package(lodger, "mains", ">=1.0.0"));

    offer_without_group(cluster, "lodger", &[&first, &second, &mains]);
    let tenant = admin_of(cluster, "lodger");
    let install = format!("install lodger --version 1.0.0 --watch lodger -y {tenant}");

    shows(cluster, &install, 1, &["it takes OperatorGroup lodger/lodger, which you may not create"]);
    assert!(cluster.list(&SUBSCRIPTION, "lodger", "").is_empty());

    cluster.namespace("lodger", &["lodger"]);
    offer_without_group(cluster, "mains", &[&mains]);
    cluster.olm_ok("install mains -n mains --watch mains,lodger -y");
    cluster.wait_succeeded("lodger/mains.v1.0.0");

    let expected = [
        "Uses mains 1.0.0 in mains.",
        "conflicts with the operators of other namespaces and ClusterExtensions are not checked",
        "conflicts with existing CustomResourceDefinitions are not checked",
        "Done: lodger 1.0.0",
    ];
    let shown = shows(cluster, &install, 0, &expected);

    assert!(!shown.contains("upstream"), "{shown}");
    assert_eq!(cluster.get(&SUBSCRIPTION, "lodger/lodger")["spec"]["version"], "1.0.0");
}
