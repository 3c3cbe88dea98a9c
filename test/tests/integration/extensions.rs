//! OLM v1: the life of a ClusterExtension.

mod catalog_api;
mod charts;
mod rendering;

use olm_api::{Json, Key, kind::*};
use olm_test::block_on;
use serde_json::{Value, json};

use crate::support::bundles::{deployment_spec, unpullable, versions, widget_schema, with_config_map, with_webhook};
use crate::support::clusters::shared_cluster;
use crate::support::extensions::{self, OWNER_LABEL, publish, uninstall, wait_installed, wait_progressing};
use crate::support::objects::{NOT_COPIED, image_of, role_ref, widget_kind};
use crate::support::subscriptions::{install, offer};

/// The label selector for the objects of an extension.
fn owned_by(extension: &str) -> String {
    format!("{OWNER_LABEL}={extension}")
}

/// The `spec.config` of an extension.
fn inline_config(values: Value) -> Value {
    json!({"configType": "Inline", "inline": values})
}

#[test]
fn installs_upgrades_edge_by_edge_repairs_drift_and_goes_back_on_request() {
    let cluster = shared_cluster();
    let [first, second, mut third] = versions("vone").map(with_webhook);
    let first = first.shipping("v1", "ConfigMap", "early", json!({}));
    widget_schema(&mut third)["properties"]["added"] = json!({"type": "string"});
    publish(cluster, "vone", &[&first, &second, &third]);

    extensions::apply(cluster, "vone", json!({"version": "1.x"}), json!({}));
    wait_installed(cluster, "vone", "1.0.0");

    let webhook = cluster.list(&VALIDATING_WEBHOOK, "", &owned_by("vone")).remove(0);
    let certificate = cluster.get(&SECRET, "vone/vone-service-cert");
    assert_eq!(webhook["webhooks"][0]["clientConfig"]["caBundle"], certificate["data"]["olmCAKey"]);
    assert!(cluster.list(&CSV, "vone", NOT_COPIED).is_empty());
    cluster.wait(&ROLE_BINDING, "vone/vone.v1.0.0", "/subjects/0/name", "vone");

    // No edge leads straight to the third version.
    extensions::apply(cluster, "vone", json!({"version": "3.x"}), json!({}));
    let no_edge = concat!(
        r#"error upgrading from currently installed version "1.0.0": "#,
        r#"no bundles found for package "vone" matching version "3.x""#,
    );
    wait_progressing(cluster, "vone", "Retrying", no_edge);

    // Drift is repaired even while the upgrade is stuck.
    cluster.patch(&DEPLOYMENT, "vone/vone", json!({"spec": {"template": {"spec": {"serviceAccountName": "default"}}}}));
    cluster.delete(&CONFIG_MAP, "vone/early");
    cluster.wait(&DEPLOYMENT, "vone/vone", "/spec/template/spec/serviceAccountName", "vone");
    cluster.wait_until(&CONFIG_MAP, "vone/early", Value::is_object);

    extensions::apply(cluster, "vone", json!({}), json!({}));
    wait_installed(cluster, "vone", "3.0.0");

    assert!(cluster.get(&CONFIG_MAP, "vone/early").is_null());
    assert_eq!(cluster.list(&CLUSTER_ROLE, "", &owned_by("vone")).len(), 1);
    assert_eq!(cluster.get(&CLUSTER_EXTENSION, "vone").text("/status/install/previous/version"), "2.0.0");

    // A rollback needs no catalog entry, and leaves the newer CRD in place.
    publish(cluster, "vone", &[&third]);
    cluster.olm_ok("rollback vone -y");

    assert_eq!(image_of(cluster, "vone/vone"), "example.com/vone:2.0.0");
    assert!(cluster.get(&CRD, "widgets.vone.example.com").to_string().contains("added"));

    uninstall(cluster, "vone");

    for kind in [CRD, CLUSTER_ROLE, DEPLOYMENT, VALIDATING_WEBHOOK, SECRET] {
        assert!(cluster.list(&kind, "", &owned_by("vone")).is_empty(), "a {} is left", kind.kind);
    }
    assert!(cluster.get(&CRD, "widgets.vone.example.com").is_null());
    let revision_records = json!(cluster.list(&SECRET, "olm", ""));
    assert!(!revision_records.to_string().contains("ClusterExtension/vone"));
}

/// ConfigMap data of nearly a megabyte, which compresses badly.
fn large_data(seed: &str) -> Value {
    let text: String = (0..13_000).map(|number| olm_registry::digest(format!("{seed}{number}"))).collect();
    json!({"text": text})
}

#[test]
fn data_outlives_an_extension_unless_it_is_purged() {
    let cluster = shared_cluster();
    let [sample] = versions("vdata");
    let sample = with_config_map(sample, "a", large_data(""));
    let sample = with_config_map(sample, "b", large_data("+"));
    publish(cluster, "vdata", &[&sample]);

    // The revision's record is too large for one Secret.
    extensions::apply(cluster, "vdata", json!({}), json!({}));
    wait_installed(cluster, "vdata", "1.0.0");
    assert!(!cluster.list(&SECRET, "olm", "olm.operatorframework.io/revision-chunk=1").is_empty());

    let widgets = widget_kind(cluster, "vdata");
    let widget = cluster.apply(&widgets, "vdata/one", json!({}));
    uninstall(cluster, "vdata");

    assert_eq!(cluster.get(&widgets, "vdata/one"), widget);
    assert!(cluster.get(&DEPLOYMENT, "vdata/vdata").is_null());

    extensions::apply(cluster, "vdata", json!({}), json!({}));
    wait_installed(cluster, "vdata", "1.0.0");
    let purge = json!({"metadata": {"annotations": {"olm.operatorframework.io/purge": "true"}}});
    cluster.patch(&CLUSTER_EXTENSION, "vdata", purge);
    uninstall(cluster, "vdata");

    assert!(cluster.get(&CRD, "widgets.vdata.example.com").is_null());
}

#[test]
fn an_unsafe_crd_a_busy_operator_and_a_dead_pod_each_hold_an_upgrade() {
    let cluster = shared_cluster();
    let [first, mut second] = versions("vheld");
    widget_schema(&mut second)["required"] = json!(["size"]);
    let second = with_webhook(unpullable(second));
    let set_upgradeable = |status: &str| {
        let condition = json!({"type": "Upgradeable", "status": status, "reason": "Busy", "message": "migrating"});
        cluster.patch(&OPERATOR_CONDITION, "vheld/vheld.v1.0.0", json!({"spec": {"conditions": [condition]}}));
    };
    publish(cluster, "vheld", &[&first]);
    extensions::apply(cluster, "vheld", json!({}), json!({}));
    wait_installed(cluster, "vheld", "1.0.0");

    // First the operator says that it is busy.
    set_upgradeable("False");
    cluster.wait(&OPERATOR_CONDITION, "vheld/vheld.v1.0.0", "/status/conditions/0/status", "False");
    publish(cluster, "vheld", &[&first, &second]);
    wait_progressing(cluster, "vheld", "Retrying", "not upgradeable: migrating");

    // Then the CRD's new schema is in the way.
    set_upgradeable("True");
    let unsafe_schema = concat!(
        r#"error for resolved bundle "vheld.v2.0.0" with version "2.0.0": "#,
        r#"validating upgrade for CRD "widgets.vheld.example.com": v1 ^.spec: newly requires size"#,
    );
    wait_progressing(cluster, "vheld", "Retrying", unsafe_schema);
    assert_eq!(image_of(cluster, "vheld/vheld"), "example.com/vheld:1.0.0");

    // Then the new pod does not start, so its webhook is never registered.
    let no_crd_check = json!({"install": {"preflight": {"crdUpgradeSafety": {"enforcement": "None"}}}});
    extensions::apply(cluster, "vheld", json!({}), no_crd_check.clone());
    let rolling_out = wait_progressing(cluster, "vheld", "RollingOut", "phase deploy: ");
    assert_eq!(rolling_out.text("/status/install/bundle/version"), "1.0.0");
    assert!(cluster.list(&VALIDATING_WEBHOOK, "", &owned_by("vheld")).is_empty());

    extensions::apply(cluster, "vheld", json!({"version": "1.0.0"}), no_crd_check);
    wait_installed(cluster, "vheld", "1.0.0");
    assert_eq!(image_of(cluster, "vheld/vheld"), "example.com/vheld:1.0.0");
}

#[test]
fn configuration_is_checked_and_a_service_account_is_honoured() {
    let cluster = shared_cluster();
    let [sample] = versions("vscoped");
    publish(cluster, "vscoped", &[&sample]);
    let configure = |values: Value| {
        let spec = json!({"serviceAccount": {"name": "installer"}, "config": inline_config(values)});
        extensions::apply(cluster, "vscoped", json!({}), spec);
    };

    configure(json!({"watch": "default"}));
    wait_progressing(cluster, "vscoped", "InvalidConfiguration", "unknown field `watch`");

    configure(json!({
        "watchNamespaces": ["default", "kube-public"],
        "deploymentConfig": {"env": [{"name": "A", "value": "1"}]},
    }));
    wait_progressing(cluster, "vscoped", "Retrying", r#"service account "installer" is not found"#);

    cluster.apply(&SERVICE_ACCOUNT, "vscoped/installer", json!({}));
    wait_progressing(cluster, "vscoped", "Retrying", r#"User "system:serviceaccount:vscoped:installer" cannot create"#);

    let binding = json!({
        "roleRef": role_ref("ClusterRole", "cluster-admin"),
        "subjects": [{"kind": "ServiceAccount", "namespace": "vscoped", "name": "installer"}],
    });
    cluster.apply(&CLUSTER_ROLE_BINDING, "vscoped", binding);
    wait_installed(cluster, "vscoped", "1.0.0");

    let pod = cluster.get(&DEPLOYMENT, "vscoped/vscoped")["spec"]["template"].take();
    assert_eq!(pod.text("/metadata/annotations/olm.targetNamespaces"), "default,kube-public");
    assert_eq!(pod.text("/spec/containers/0/env/0/name"), "A");
    let roles = cluster.list(&ROLE, "", &owned_by("vscoped"));
    let role_namespaces: Vec<_> = roles.iter().map(|role| role.text("/metadata/namespace")).collect();
    assert_eq!(role_namespaces, ["default", "kube-public", "vscoped"]);

    let invalid_specs = [
        json!({"namespace": "other"}),
        json!({"source": {"catalog": {"version": "1 - 2"}}}),
        json!({"progressDeadlineMinutes": 1}),
    ];
    for spec in invalid_specs {
        let patch = json!({"spec": spec});
        let refusal = block_on(cluster.0.patch(&CLUSTER_EXTENSION, &Key::cluster("vscoped"), &patch)).unwrap_err();
        assert!(refusal.is_invalid(), "{refusal}");
    }
}

#[test]
fn dependencies_are_met_through_either_api_and_installed_on_request() {
    let cluster = shared_cluster();
    let below_2 = |package: &str| json!({"packageName": package, "version": "<2.0.0"});
    let [subscribed] = versions("vclassic");
    let [needed_1, needed_2] = versions("vneeded");
    let [needy] = versions("vneedy");
    let needy = needy.needing("olm.package", below_2("vneeded")).needing("olm.package", below_2("vclassic"));
    publish(cluster, "vneedy", &[&needed_1, &needed_2, &needy]);

    extensions::apply(cluster, "vneedy", json!({}), json!({}));
    wait_progressing(cluster, "vneedy", "Retrying", "package: vclassic");

    // A Subscription meets one of the two dependencies.
    install(cluster, &[&subscribed]);
    let unmet = "it requires an operator with package: vneeded and with version in range: <2.0.0; install that";
    wait_progressing(cluster, "vneedy", "Retrying", unmet);

    extensions::apply(cluster, "vneedy", json!({}), json!({"install": {"dependencies": "Install"}}));
    wait_installed(cluster, "vneedy", "1.0.0");

    // The dependency may not leave the range that its user needs.
    let upgrade = json!({"metadata": {"annotations": null}, "spec": {"source": {"catalog": {"version": "2.0.0"}}}});
    cluster.patch(&CLUSTER_EXTENSION, "vneeded", upgrade);
    wait_progressing(cluster, "vneeded", "Retrying", "that vneedy.v1.0.0 can use");

    // An extension meets a Subscription's dependency too, so no second Subscription is made.
    let [latecomer] = versions("vlate");
    install(cluster, &[&latecomer.needing("olm.package", below_2("vneeded"))]);
    assert_eq!(cluster.list(&SUBSCRIPTION, "vlate", "").len(), 1);
}

#[test]
fn what_one_owner_installed_is_a_named_conflict_for_another() {
    let cluster = shared_cluster();
    let [subscribed] = versions("vfirst");
    let [extended] = versions("vsecond");

    // A Subscription has the package.
    install(cluster, &[&subscribed]);
    publish(cluster, "vfirst", &[&subscribed]);
    extensions::apply(cluster, "vfirst", json!({}), json!({}));
    wait_progressing(cluster, "vfirst", "Retrying", r#"package "vfirst" is installed by Subscription vfirst/vfirst"#);

    // An admin has a Deployment of the operator's name.
    publish(cluster, "vsecond", &[&extended]);
    cluster.apply(&DEPLOYMENT, "vsecond/vsecond", json!({"spec": deployment_spec(&extended)}));
    extensions::apply(cluster, "vsecond", json!({}), json!({}));
    let name_taken = r#"Deployment "vsecond/vsecond" already exists and belongs to something else"#;
    wait_progressing(cluster, "vsecond", "Retrying", name_taken);
    assert!(cluster.get(&CRD, "widgets.vsecond.example.com").is_null());

    cluster.delete(&DEPLOYMENT, "vsecond/vsecond");
    wait_installed(cluster, "vsecond", "1.0.0");

    // An extension has the package.
    offer(cluster, "vsecond-b", &[&extended]);
    cluster.subscribe("vsecond-b", "vsecond", json!({}));
    let package_taken = "installed by ClusterExtension vsecond";
    cluster.wait_condition(&SUBSCRIPTION, "vsecond-b/vsecond", "ResolutionFailed", package_taken);

    uninstall(cluster, "vsecond");
    cluster.wait_succeeded("vsecond-b/vsecond.v1.0.0");
}
