//! An extension that names no namespace.

use olm_api::{Json, Key, extension::PURGE, kind::*};
use olm_test::block_on;
use serde_json::json;

use super::{ready_message, wait_state};
use crate::support::bundles::versions;
use crate::support::clusters::shared_cluster;
use crate::support::extensions::{self, publish, uninstall};
use crate::support::objects::{image_of, widget_kind};

#[test]
fn the_suggested_namespace_is_made_once_and_outlives_the_extension() {
    let cluster = shared_cluster();
    let [mut first, mut second] = versions("xhome");
    let template = json!({"metadata": {"name": "xhome-system", "labels": {"tier": "operators"}}});
    first.csv["metadata"]["annotations"]["operatorframework.io/suggested-namespace-template"] =
        template.to_string().into();
    second.csv["metadata"]["annotations"]["operatorframework.io/suggested-namespace"] = "xhome-elsewhere".into();
    let apply =
        |version: &str| extensions::apply(cluster, "xhome", json!({"version": version}), json!({"namespace": null}));
    publish(cluster, "xhome", &[&first, &second]);

    apply("1.x");
    let extension = wait_state(cluster, "xhome", "Ready", "Installed");
    assert_eq!(extension.text("/spec/namespace"), "xhome-system");
    assert_eq!(cluster.get(&NAMESPACE, "xhome-system").text("/metadata/labels/tier"), "operators");

    // The manifest is applied again without a namespace, as from Git, and the next version suggests another.
    apply("2.x");
    extensions::wait_installed(cluster, "xhome", "2.0.0");
    assert_eq!(image_of(cluster, "xhome-system/xhome"), "example.com/xhome:2.0.0");
    assert!(cluster.get(&NAMESPACE, "xhome-elsewhere").is_null());

    let removal = json!({"spec": {"namespace": null}});
    let refusal = block_on(cluster.0.patch(&CLUSTER_EXTENSION, &Key::cluster("xhome"), &removal)).unwrap_err();
    assert!(refusal.to_string().contains("cannot be removed"), "{refusal}");

    let users_own = cluster.apply(&CONFIG_MAP, "xhome-system/notes", json!({}));
    cluster.patch(&NAMESPACE, "xhome-system", json!({"metadata": {"labels": {"tier": "edited"}}}));
    uninstall(cluster, "xhome");
    assert_eq!(cluster.get(&CONFIG_MAP, "xhome-system/notes"), users_own);

    // The namespace that was made for the package is used again, as it is.
    apply("1.x");
    wait_state(cluster, "xhome", "Ready", "Installed");
    assert_eq!(cluster.get(&NAMESPACE, "xhome-system").text("/metadata/labels/tier"), "edited");

    // Not even a purge takes the namespace. While it waits, the extension says for what.
    let widgets = widget_kind(cluster, "xhome");
    cluster.apply(&widgets, "xhome-system/one", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    cluster.patch(&CLUSTER_EXTENSION, "xhome", json!({"metadata": {"annotations": {PURGE: "true"}}}));
    cluster.delete(&CLUSTER_EXTENSION, "xhome");
    let removing = wait_state(cluster, "xhome", "Reconciling", "Removing");
    assert!(ready_message(&removing).contains("widgets.xhome.example.com"), "{removing}");

    cluster.patch(&widgets, "xhome-system/one", json!({"metadata": {"finalizers": null}}));
    cluster.wait_gone(&CLUSTER_EXTENSION, "xhome");
    assert_eq!(cluster.get(&CONFIG_MAP, "xhome-system/notes"), users_own);
}

#[test]
fn a_namespace_of_someone_else_is_used_only_if_it_is_named() {
    let cluster = shared_cluster();
    let [first] = versions("xsquat");
    publish(cluster, "xsquat", &[&first]);
    cluster.apply(&NAMESPACE, "xsquat", json!({}));

    extensions::apply(cluster, "xsquat", json!({}), json!({"namespace": null}));
    let held = wait_state(cluster, "xsquat", "Stalled", "InvalidConfiguration");
    assert!(ready_message(&held).contains("was not made for it"), "{held}");
    assert!(cluster.get(&DEPLOYMENT, "xsquat/xsquat").is_null());

    cluster.patch(&CLUSTER_EXTENSION, "xsquat", json!({"spec": {"namespace": "xsquat"}}));
    extensions::wait_installed(cluster, "xsquat", "1.0.0");
}

#[test]
fn a_service_account_needs_a_namespace() {
    let extension = json!({
        "apiVersion": CLUSTER_EXTENSION.api_version,
        "kind": CLUSTER_EXTENSION.kind,
        "metadata": {"name": "xaccount"},
        "spec": {
            "serviceAccount": {"name": "installer"},
            "source": {"sourceType": "Catalog", "catalog": {"packageName": "xaccount"}},
        },
    });

    let refusal = block_on(shared_cluster().0.create(&CLUSTER_EXTENSION, &extension)).unwrap_err();

    assert!(refusal.to_string().contains("serviceAccount needs namespace"), "{refusal}");
}
