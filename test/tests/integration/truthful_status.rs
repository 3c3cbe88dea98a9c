//! What Subscriptions and the client say when something is wrong, and what the client's commands do when told to.

mod commands;
mod purges;

use std::path::PathBuf;

use olm_api::{Json, Key, kind::*};
use olm_test::{ControlPlane, eventually};
use serde_json::{Value, json};

use crate::support::bundles::{serving_only_v2, unpullable, versions};
use crate::support::clusters::shared_cluster;
use crate::support::objects::{current_conditions, image_of, role_ref};
use crate::support::subscriptions::{install_with_spec, offer};

/// What `why -o json` says of an operator that has its package's name for a namespace.
fn why(cluster: &ControlPlane, package: &str) -> Value {
    serde_json::from_str(&cluster.olm_ok(&format!("why {package} -n {package} -o json"))).unwrap()
}

/// The kubeconfig of someone who has the stock role `admin` in one namespace, and nothing else.
fn namespace_admin(cluster: &ControlPlane, namespace: &str) -> PathBuf {
    let subject = json!({"kind": "ServiceAccount", "name": "tenant"});
    let binding = json!({"roleRef": role_ref("ClusterRole", "admin"), "subjects": [subject]});

    cluster.apply(&SERVICE_ACCOUNT, &format!("{namespace}/tenant"), json!({}));
    cluster.apply(&ROLE_BINDING, &format!("{namespace}/tenant"), binding);
    let kubeconfig = cluster.kubeconfig_of(&Key::new(namespace, "tenant"));

    // The API server learns of a binding a moment after it is stored.
    eventually(|| match cluster.olm(&format!("list -n {namespace} --kubeconfig {}", kubeconfig.display())) {
        (0, ..) => Ok(()),
        (_, _, errors) => Err(errors),
    });
    kubeconfig
}

#[test]
fn a_new_object_says_from_its_first_moment_that_it_has_not_been_seen() {
    let cluster = shared_cluster();
    cluster.apply(&NAMESPACE, "unseen", json!({}));

    // A typed client of upstream's sends an empty status along.
    let status = json!({"lastUpdated": null});
    let spec = json!({"name": "unseen", "source": "none", "sourceNamespace": "unseen"});
    let subscription = cluster.apply(&SUBSCRIPTION, "unseen/unseen", json!({"spec": spec, "status": status}));
    let catalog = cluster.apply(&CATALOG_SOURCE, "unseen/unseen", json!({"spec": {"sourceType": "configmap"}}));

    for object in [subscription, catalog] {
        assert_eq!(object["status"], json!({"observedGeneration": 0}));
        assert_eq!(object["metadata"]["generation"], 1);
    }

    // The causes of a Subscription that cannot be resolved are typed too.
    cluster.wait(&SUBSCRIPTION, "unseen/unseen", "/status/cause/reason", "NoOperatorGroup");
    assert!(why(cluster, "unseen").text("/hint").contains("exactly one OperatorGroup"));
    cluster.delete(&CATALOG_SOURCE, "unseen/unseen");
}

#[test]
fn each_trouble_of_a_subscription_has_a_typed_reason_and_its_own_hint() {
    let cluster = shared_cluster();
    let [first, second] = versions("typed");
    let subscription = install_with_spec(cluster, &first, json!({}));

    cluster.subscribe("typed", "typed", json!({"channel": "absent"}));
    cluster.wait(&SUBSCRIPTION, &subscription, "/status/cause/reason", "Unresolvable");
    let unresolved = why(cluster, "typed");
    assert_eq!([&unresolved["status"], &unresolved["runs"]], [&json!("Blocked"), &json!(true)]);
    assert!(unresolved.text("/hint").contains("channel"), "{unresolved}");
    assert!(!unresolved.text("/cause").contains("hint"), "{unresolved}");

    cluster.subscribe("typed", "typed", json!({}));
    cluster.delete(&CRD, "widgets.typed.example.com");
    let unmet = "typed.v1.0.0 is pending: it needs CustomResourceDefinition widgets.typed.example.com";
    cluster.wait_condition(&SUBSCRIPTION, &subscription, "Reconciling", unmet);
    assert_eq!(why(cluster, "typed")["reason"], "RequirementsNotMet");

    cluster.subscribe("typed", "typed", json!({"onFailure": "Retry"}));
    cluster.registry.publish("typed", &[&first, &unpullable(second)]);
    cluster.wait(&CSV, "typed/typed.v2.0.0", "/status/cause/reason", "ImageNotPulled");
    let stuck = why(cluster, "typed");
    assert_eq!(stuck["status"], "Failing");
    assert!(stuck.text("/hint").contains("spec.config.imagePullSecrets"), "{stuck}");
}

#[test]
fn a_pinned_subscription_is_rolled_back_and_says_how_to_retry() {
    let cluster = shared_cluster();
    let [first, second] = versions("repinned");
    offer(cluster, "repinned", &[&first, &second]);
    for version in ["1.0.0", "2.0.0"] {
        cluster.subscribe("repinned", "repinned", json!({"version": version}));
        cluster.wait_condition(&SUBSCRIPTION, "repinned/repinned", "Ready", &format!("v{version} is running"));
    }
    cluster.wait_packages();

    let (code, _, errors) = cluster.olm("rollback repinned -n repinned -y");

    let retry = "`kubectl olm upgrade repinned -n repinned --retry`";
    assert_eq!(code, 0, "{errors}");
    assert!(errors.contains("repinned.v2.0.0 is rejected") && errors.contains(retry), "{errors}");
    assert!(!errors.contains("revision record") && !errors.contains("no upgrade path"), "{errors}");
    assert_eq!(image_of(cluster, "repinned/repinned"), "example.com/repinned:1.0.0");

    let stall = cluster.wait_condition(&SUBSCRIPTION, "repinned/repinned", "Stalled", "repinned.v2.0.0 is rejected");
    assert!(stall.contains(retry), "{stall}");

    let explained = why(cluster, "repinned");
    assert_eq!([&explained["status"], &explained["available"]], ["Rolled back", ""]);
    assert!(explained.text("/hint").contains(retry), "{explained}");
    assert!(cluster.olm_ok("list -n repinned").contains("none (2.0.0 rejected)"));
    assert_eq!(cluster.olm_ok("list -n repinned --upgradable -o name"), "");

    cluster.olm_ok("upgrade repinned -n repinned --retry -y");
    assert_eq!(image_of(cluster, "repinned/repinned"), "example.com/repinned:2.0.0");
}

#[test]
fn a_refused_rollback_leaves_a_healthy_operator_ready() {
    let cluster = shared_cluster();
    let [first, second] = versions("noway");
    let second = serving_only_v2(second);
    let subscription = install_with_spec(cluster, &first, json!({}));
    cluster.registry.publish("noway", &[&first, &second]);
    cluster.wait_condition(&SUBSCRIPTION, &subscription, "Ready", "noway.v2.0.0 is running");

    let (code, _, errors) = cluster.olm("rollback noway -n noway -y");

    assert_eq!(code, 5, "{errors}");
    assert!(errors.contains("cannot be rolled back") && errors.contains("no longer served"), "{errors}");
    assert!(cluster.get(&SUBSCRIPTION, &subscription)["spec"]["rejectedCSVs"].is_null());

    cluster.wait_until(&SUBSCRIPTION, &subscription, |subscription| {
        current_conditions(subscription).any(|condition| condition["reason"] == "Installed")
    });

    // A rejection that comes from Git stays.
    cluster.patch(&SUBSCRIPTION, &subscription, json!({"spec": {"rejectedCSVs": [second.name()]}}));
    cluster.wait_condition(&SUBSCRIPTION, &subscription, "Ready", "cannot be rolled back");

    // The first request's record may be pruned only now, and is then fetched again.
    let explained = eventually(|| {
        let explained = why(cluster, "noway");
        if explained["status"] == "Ready" { Ok(explained) } else { Err(explained.to_string()) }
    });
    assert!(explained.text("/refusal").contains("no longer served"), "{explained}");
}
