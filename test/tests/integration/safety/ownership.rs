//! What is not the operator's is never overwritten or deleted.

use olm_api::{Json, Kind, kind::*};
use serde_json::{Value, json};

use super::{Api, Operator, through_both_apis};
use crate::support::bundles::{RBAC_V1, deployment_spec, with_config_map, with_webhook};
use crate::support::objects::NOT_COPIED;

fn rules(resource: &str) -> Value {
    json!({"rules": [{"apiGroups": [""], "resources": [resource], "verbs": ["get"]}]})
}

through_both_apis!(a_users_object_is_a_named_conflict_until_it_goes_or_is_given_away);
fn a_users_object_is_a_named_conflict_until_it_goes_or_is_given_away(api: Api) {
    let operator = Operator::new(api, "in-the-way");
    let cluster = operator.cluster;
    let name = &operator.name;

    let bundle = with_config_map(with_webhook(operator.bundle(1)), "manager-config", json!({"key": "shipped"}))
        .shipping("v1", "Secret", "login", json!({"stringData": {"password": "changeme"}}))
        .shipping("v1", "Service", "metrics", json!({"spec": {"ports": [{"port": 80}]}}))
        .shipping(RBAC_V1, "ClusterRole", name, rules("nodes"));

    let mut idle_deployment = deployment_spec(&bundle);
    idle_deployment["replicas"] = 0.into();
    let mine = json!({"stringData": {"password": "mine"}});

    // In the order in which an extension writes them, which is the order in which it names them.
    let users_objects: [(Kind, String, Value); 6] = [
        (CONFIG_MAP, operator.own("manager-config"), json!({"data": {"key": "mine"}})),
        (SECRET, operator.own(&format!("{name}-service-cert")), mine.clone()),
        (SECRET, operator.own("login"), mine),
        (CLUSTER_ROLE, name.clone(), rules("pods")),
        (SERVICE, operator.own("metrics"), json!({"spec": {"ports": [{"port": 9}]}})),
        (DEPLOYMENT, operator.own(name), json!({"spec": idle_deployment})),
    ];
    for (kind, object, fields) in &users_objects {
        cluster.apply(kind, object, fields.clone());
    }

    operator.offer(&[&bundle]);
    operator.ask("Ignore");

    for (kind, object, _) in &users_objects {
        operator.wait_held(&format!("{} \"{object}\" already exists", kind.kind));

        assert!(cluster.get(kind, object)["metadata"]["labels"].is_null(), "{object} was written");
        assert!(cluster.get(&CRD, &operator.crd()).is_null());
        assert!(cluster.list(&CSV, name, NOT_COPIED).is_empty());

        if *kind == CONFIG_MAP || *kind == DEPLOYMENT {
            let replaceable = json!({"annotations": {"olm.operatorframework.io/replaceable": "true"}});
            cluster.patch(kind, object, json!({"metadata": replaceable}));
        } else {
            cluster.delete(kind, object);
        }

        // A changed annotation spares the test the wait for the next retry.
        operator.annotate("example.com/nudge", object);
    }

    operator.wait_running(&bundle);
    assert_eq!(cluster.get(&CONFIG_MAP, &operator.own("manager-config"))["data"], json!({"key": "shipped"}));
}

through_both_apis!(an_account_and_an_object_that_is_as_shipped_are_used_and_stay);
fn an_account_and_an_object_that_is_as_shipped_are_used_and_stay(api: Api) {
    let operator = Operator::new(api, "as-shipped");
    let cluster = operator.cluster;
    let name = &operator.name;

    let bundle = with_config_map(operator.bundle(1), "settings", json!({"key": "same"}))
        .shipping("v1", "ConfigMap", "own", json!({}))
        .shipping(RBAC_V1, "ClusterRole", name, rules("nodes"));

    let users_objects = [
        (SERVICE_ACCOUNT, operator.own(name), json!({"imagePullSecrets": [{"name": "mine"}]})),
        (CONFIG_MAP, operator.own("settings"), json!({"data": {"key": "same"}})),
        (CLUSTER_ROLE, name.clone(), rules("nodes")),
    ];
    let before = users_objects.clone().map(|(kind, object, fields)| cluster.apply(&kind, &object, fields));

    operator.install(&bundle, "Repair");
    operator.uninstall();
    cluster.wait_gone(&CONFIG_MAP, &operator.own("own"));

    assert_eq!(users_objects.map(|(kind, object, _)| cluster.get(&kind, &object)), before);
}

through_both_apis!(an_upgrade_that_would_overwrite_a_users_object_is_not_started);
fn an_upgrade_that_would_overwrite_a_users_object_is_not_started(api: Api) {
    let operator = Operator::new(api, "late-conflict");
    let first = operator.bundle(1);
    let second = with_config_map(operator.bundle(2), "settings", json!({"key": "shipped"}));

    operator.install(&first, "Ignore");
    let mine = operator.cluster.apply(&CONFIG_MAP, &operator.own("settings"), json!({"data": {"key": "mine"}}));
    operator.offer(&[&first, &second]);

    operator.wait_held("annotate it olm.operatorframework.io/replaceable=true");
    assert_eq!(operator.cluster.get(&CONFIG_MAP, &operator.own("settings")), mine);
    assert!(operator.image().ends_with(":1.0.0"));

    operator.cluster.delete(&CONFIG_MAP, &operator.own("settings"));
    operator.wait_running(&second);
}

through_both_apis!(an_object_that_two_operators_ship_lasts_as_long_as_either);
fn an_object_that_two_operators_ship_lasts_as_long_as_either(api: Api) {
    let first = Operator::new(api, "ships-first");
    let second = Operator::new(Api::V0, &format!("after-{}", first.name));
    let cluster = first.cluster;
    let role = &first.name;

    for operator in [&first, &second] {
        operator.install(&operator.bundle(1).shipping(RBAC_V1, "ClusterRole", role, rules("nodes")), "Ignore");
    }
    let uid = cluster.get(&CLUSTER_ROLE, role)["metadata"]["uid"].take();

    first.uninstall();
    assert_eq!(cluster.get(&CLUSTER_ROLE, role)["metadata"]["uid"], uid);

    second.uninstall();
    cluster.wait_gone(&CLUSTER_ROLE, role);
}

#[test]
fn the_preview_refuses_a_conflict_and_writes_nothing() {
    let operator = Operator::new(Api::V0, "foreseen");
    let cluster = operator.cluster;

    cluster.apply(&CONFIG_MAP, &operator.own("settings"), json!({"data": {"key": "mine"}}));
    operator.offer(&[&with_config_map(operator.bundle(1), "settings", json!({"key": "shipped"}))]);
    cluster.wait_condition(&CATALOG_SOURCE, &operator.own("catalog"), "Ready", "");
    cluster.wait_packages();

    let (code, _, errors) = cluster.olm(&format!("install {0} -n {0} -y", operator.name));

    assert_eq!(code, 1, "{errors}");
    assert!(errors.contains(r#"ConfigMap "foreseen-v0/settings" already exists"#), "{errors}");
    assert!(cluster.list(&SUBSCRIPTION, &operator.name, "").is_empty());
}

#[test]
fn a_csv_applied_by_hand_leaves_a_users_deployment_alone() {
    let operator = Operator::new(Api::V0, "hand-made");
    let cluster = operator.cluster;

    let bare = json!({"customresourcedefinitions": null, "install": {"spec": {"permissions": null}}});
    let bundle = operator.bundle(1).with(bare);
    let spec = deployment_spec(&bundle);
    let csv = operator.own(bundle.name());

    cluster.apply(&DEPLOYMENT, &operator.own(&operator.name), json!({"spec": spec}));
    cluster.apply(&CSV, &csv, bundle.csv.clone());

    cluster.wait_until(&CSV, &csv, |csv| csv.text("/status/message").contains("already exists"));
    assert_eq!(cluster.get(&DEPLOYMENT, &operator.own(&operator.name))["metadata"]["generation"], 1);
}

#[test]
fn an_extension_makes_again_what_it_only_used_once_that_has_gone() {
    let operator = Operator::new(Api::V1, "borrower");
    let cluster = operator.cluster;
    let settings = operator.own("settings");
    let data = json!({"key": "shipped"});

    cluster.apply(&CONFIG_MAP, &settings, json!({"data": data}));
    operator.install(&with_config_map(operator.bundle(1), "settings", data.clone()), "Ignore");

    cluster.delete(&CONFIG_MAP, &settings);
    cluster.wait(&CONFIG_MAP, &settings, "/data", data);
}
