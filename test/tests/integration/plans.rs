//! What plans write, refuse to write, and leave behind.

use olm_api::{Json, kind::*};
use olm_test::eventually;
use olm_test::sample::Sample;
use serde_json::json;
use std::collections::BTreeSet;

use crate::{cluster, install, offer, versions};

#[test]
fn an_upgrade_may_change_the_selector_and_stop_serving_a_version() {
    let (it, [a, b]) = (cluster(), versions("shift"));
    let labels = json!({"app": "other"});
    let mut b = b.running(json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}));
    b.csv["spec"]["customresourcedefinitions"]["owned"][0]["version"] = "v2".into();
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    b.objects[0]["spec"]["versions"] = json!([{"name": "v1", "served": false, "storage": false, "schema": schema}, {"name": "v2", "served": true, "storage": true, "schema": schema}]);
    install(it, &[&a, &b]);
    it.wait_succeeded("shift/shift.v2.0.0");
    it.wait_gone(&CSV, "shift/shift.v1.0.0");
    assert_eq!(it.get(&DEPLOYMENT, "shift/shift")["spec"]["selector"]["matchLabels"], labels);
}

#[test]
fn a_schema_that_existing_resources_break_fails_the_plan_and_leaves_the_operator() {
    let (it, [a, mut b]) = (cluster(), versions("strict"));
    install(it, &[&a]);
    it.apply(&it.kind("strict.example.com/v1", "Widget"), "strict/big", json!({"spec": {"size": 9}}));
    b.objects[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["size"]["maximum"] =
        5.into();
    it.registry.publish("strict", &[&a, &b]);
    let message = it.wait_condition(
        &SUBSCRIPTION,
        "strict/strict",
        "InstallPlanFailed",
        "error validating existing CRs against new CRD's schema",
    );
    assert!(message.contains("strict/big") && message.contains("spec.size"), "{message}");
    assert!(it.get(&CSV, "strict/strict.v2.0.0").is_null());
    assert_eq!(it.get(&CSV, "strict/strict.v1.0.0")["status"]["phase"], "Succeeded");
    assert_eq!(
        it.get(&DEPLOYMENT, "strict/strict").text("/spec/template/spec/containers/0/image"),
        "example.com/strict:1.0.0"
    );
    assert_eq!(it.get(&CRD, "widgets.strict.example.com")["metadata"]["generation"], 1);
}

#[test]
fn uninstalling_leaves_only_the_crd_and_what_the_admin_made() {
    let (it, rules) = (cluster(), json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}]));
    let sample = crate::webhooks::hooked(Sample::new("tidy", "1.0.0"))
        .with(json!({"install": {"spec": {"clusterPermissions": [{"serviceAccountName": "tidy", "rules": rules}]}}}))
        .shipping(
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            "tidy-reader",
            json!({"metadata": {"labels": {"tidy": "part"}}, "rules": rules}),
        )
        .shipping(
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            "tidy-whole",
            json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"tidy": "part"}}]}}),
        )
        .shipping("scheduling.k8s.io/v1", "PriorityClass", "tidy", json!({"value": 1}));
    it.apply(&NAMESPACE, "tidy", json!({}));
    it.apply(&SERVICE_ACCOUNT, "tidy/tidy", json!({"imagePullSecrets": [{"name": "mine"}]}));
    install(it, &[&sample]);
    let kinds = [CLUSTER_ROLE, CLUSTER_ROLE_BINDING, PRIORITY_CLASS, VALIDATING_WEBHOOK, ROLE_BINDING];
    let left = || kinds.clone().map(|kind| it.list(&kind, "kube-system", "olm.owner=tidy.v1.0.0").len());
    assert_eq!(left(), [3, 2, 1, 1, 1]);
    it.wait(&CLUSTER_ROLE, "tidy-whole", "/rules", rules);
    it.delete(&SUBSCRIPTION, "tidy/tidy");
    it.delete(&CSV, "tidy/tidy.v1.0.0");
    it.wait_gone(&CSV, "tidy/tidy.v1.0.0");
    assert_eq!(left(), [0; 5]);
    it.wait_gone(&DEPLOYMENT, "tidy/tidy");
    assert!(it.get(&CLUSTER_ROLE, "tidy-whole").is_null());
    assert_eq!(it.get(&SERVICE_ACCOUNT, "tidy/tidy")["imagePullSecrets"], json!([{"name": "mine"}]));
    assert!(it.get(&CRD, "widgets.tidy.example.com").is_object());
}

#[test]
fn an_object_of_a_missing_optional_api_is_made_when_the_api_arrives() {
    let it = cluster();
    install(
        it,
        &[&Sample::new("watched", "1.0.0").shipping("monitoring.coreos.com/v1", "ServiceMonitor", "own", json!({}))],
    );
    it.wait_event("watched", "OptionalAPIMissing", "ServiceMonitor own");
    let mut crd = Sample::new("x", "1.0.0").objects.remove(0);
    olm_api::json::merge(
        &mut crd["spec"],
        &json!({"group": "monitoring.coreos.com", "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"}}),
    );
    it.apply(&CRD, "servicemonitors.monitoring.coreos.com", crd);
    it.wait(
        &it.kind("monitoring.coreos.com/v1", "ServiceMonitor"),
        "watched/own",
        "/metadata/ownerReferences/0/name",
        "watched.v1.0.0",
    );
}

#[test]
fn a_kind_that_bundles_may_not_ship_fails_the_plan_before_anything_is_written() {
    let it = cluster();
    offer(it, "greedy", &[&Sample::new("greedy", "1.0.0").shipping("v1", "Namespace", "taken", json!({}))]);
    it.subscribe("greedy", "greedy", json!({}));
    it.wait_condition(&SUBSCRIPTION, "greedy/greedy", "InstallPlanFailed", "may not hold a Namespace");
    assert!(it.list(&CSV, "greedy", "").is_empty() && it.get(&CRD, "widgets.greedy.example.com").is_null());
}

#[test]
fn a_bundle_larger_than_etcds_limit_installs_from_a_catalog_that_holds_it() {
    let (it, data) = (cluster(), json!({"data": {"text": "x".repeat(900_000)}}));
    let sample = Sample::new("large", "1.0.0").shipping("v1", "ConfigMap", "a", data.clone()).shipping(
        "v1",
        "ConfigMap",
        "b",
        data,
    );
    let mut files = sample.files();
    files.insert(
        "package.yaml".into(),
        json!({"packageName": "large", "channels": [{"name": "stable", "currentCSV": sample.name()}]})
            .to_string()
            .into(),
    );
    it.namespace("large", &["large"]);
    it.catalog("large", &it.registry.push_folder("large", files));
    it.subscribe("large", "large", json!({}));
    it.wait_succeeded("large/large.v1.0.0");
    assert_eq!(it.get(&CONFIG_MAP, "large/b").text("/data/text").len(), 900_000);
}

#[test]
fn a_v1beta1_crd_is_converted_and_keeps_unknown_fields() {
    let (it, [mut a]) = (cluster(), versions("aged"));
    let validation = json!({"openAPIV3Schema": {"properties": {"spec": {"type": "object", "properties": {"known": {"type": "array"}}}}}});
    let spec = json!({"versions": null, "version": "v1", "validation": validation});
    olm_api::json::merge(&mut a.objects[0], &json!({"apiVersion": "apiextensions.k8s.io/v1beta1", "spec": spec}));
    install(it, &[&a]);
    it.wait_event("aged", "ManifestConverted", "widgets.aged.example.com");
    let spec = json!({"known": [{"deep": 1}], "unknown": {"a": 1}});
    assert_eq!(it.apply(&it.kind("aged.example.com/v1", "Widget"), "aged/one", json!({"spec": spec}))["spec"], spec);
}

#[test]
fn a_csv_applied_by_hand_waits_for_what_a_plan_would_have_made() {
    let (it, [a]) = (cluster(), versions("byhand"));
    it.apply(&NAMESPACE, "byhand", json!({}));
    it.apply(&CSV, "byhand/byhand.v1.0.0", a.csv.clone());
    it.wait(&CSV, "byhand/byhand.v1.0.0", "/status/reason", "NoOperatorGroup");
    it.namespace("byhand", &["byhand"]);
    let pending = it.wait(&CSV, "byhand/byhand.v1.0.0", "/status/reason", "RequirementsNotMet");
    assert_eq!(
        pending.list("/status/requirementStatus").iter().map(|it| it.text("/status")).collect::<Vec<_>>(),
        ["NotPresent"; 2]
    );
    it.apply(&CRD, "widgets.byhand.example.com", a.objects[0].clone());
    it.apply(&SERVICE_ACCOUNT, "byhand/byhand", json!({}));
    it.wait(&CSV, "byhand/byhand.v1.0.0", "/status/requirementStatus/1/dependents/0/status", "NotSatisfied");
    crate::groups::make_admin(it, "byhand", "byhand");
    it.wait_succeeded("byhand/byhand.v1.0.0");
    let uid = it.get(&DEPLOYMENT, "byhand/byhand")["metadata"]["uid"].clone();
    it.delete(&DEPLOYMENT, "byhand/byhand");
    it.wait_until(&DEPLOYMENT, "byhand/byhand", |it| it.is_object() && it["metadata"]["uid"] != uid);
}

#[test]
fn labels_alone_make_nothing_an_operators_to_delete() {
    let (it, [mut a]) = (cluster(), versions("sly"));
    let labels = json!({"olm.managed": "true", "olm.owner": a.name(), "olm.owner.kind": "ClusterServiceVersion", "olm.owner.namespace": "sly"});
    a.csv["metadata"]["labels"] = json!({"ships.olm.operatorframework.io/CustomResourceDefinition": ""});
    a.objects[0]["metadata"]["labels"] = labels.clone();
    let mut spec = a.csv["spec"]["install"]["spec"]["deployments"][0]["spec"].clone();
    spec["replicas"] = 0.into();
    it.apply(&DEPLOYMENT, "default/sly-clone", json!({"metadata": {"labels": labels}, "spec": spec}));
    install(it, &[&a]);
    it.delete(&CSV, "sly/sly.v1.0.0");
    it.wait_gone(&CSV, "sly/sly.v1.0.0");
    assert!(it.get(&DEPLOYMENT, "default/sly-clone").is_object());
    assert_eq!(it.get(&CRD, "widgets.sly.example.com").text("/metadata/name"), "widgets.sly.example.com");
}

#[test]
fn a_csv_applied_after_its_successor_gives_way_without_installing() {
    let (it, [a, b]) = (cluster(), versions("unpullable-pair"));
    let bare = json!({"customresourcedefinitions": null, "install": {"spec": {"permissions": null}}});
    let (a, b) = (a.with(bare.clone()), b.with(bare).with(json!({"replaces": "unpullable-pair.v1.0.0"})));
    it.namespace("pair", &["pair"]);
    it.apply(&CSV, &format!("pair/{}", b.name()), b.csv.clone());
    it.wait(&CSV, &format!("pair/{}", b.name()), "/status/phase", "Installing");
    it.apply(&CSV, &format!("pair/{}", a.name()), a.csv.clone());
    it.wait(&CSV, &format!("pair/{}", a.name()), "/status/phase", "Replacing");
    assert_eq!(it.get(&DEPLOYMENT, "pair/unpullable-pair").text("/metadata/labels/olm.owner"), b.name());
}

#[test]
fn a_namespace_keeps_its_five_newest_plans() {
    let (it, all) = (cluster(), versions::<7>("pruned"));
    offer(it, "pruned", &all.each_ref());
    it.subscribe("pruned", "pruned", json!({"startingCSV": all[0].name()}));
    it.wait_succeeded("pruned/pruned.v7.0.0");
    let generations = || {
        it.list(&INSTALL_PLAN, "pruned", "")
            .iter()
            .filter_map(|it| it["spec"]["generation"].as_i64())
            .collect::<BTreeSet<_>>()
    };
    eventually(|| generations().into_iter().eq(3..=7).then_some(()).ok_or_else(|| format!("{:?}", generations())));
}

#[test]
fn the_api_servers_warnings_about_a_step_become_an_event() {
    let (it, [a]) = (cluster(), versions("warned"));
    install(it, &[&a.shipping("v1", "ConfigMap", "odd", json!({"misspelt": true}))]);
    it.wait_event("warned", "AppliedWithWarnings", "unknown field \"misspelt\"");
}

#[test]
fn a_csv_waits_for_its_kubernetes_and_its_crd_and_comes_back_when_its_successor_goes() {
    let (it, [a, b]) = (cluster(), versions("alone"));
    install(it, &[&a]);
    it.delete(&SUBSCRIPTION, "alone/alone");
    let bare = json!({"install": {"spec": {"permissions": null}}});
    it.apply(&CSV, "alone/alone.v2.0.0", b.clone().with(bare.clone()).with(json!({"minKubeVersion": "99.0.0"})).csv);
    it.wait(&CSV, "alone/alone.v2.0.0", "/status/requirementStatus/0/status", "PresentNotSatisfied");
    it.patch(&CSV, "alone/alone.v2.0.0", json!({"spec": {"minKubeVersion": "1.0.0"}}));
    it.wait(&CSV, "alone/alone.v2.0.0", "/status/reason", "OwnerConflict");
    it.patch(&CSV, "alone/alone.v2.0.0", json!({"spec": {"replaces": a.name(), "minKubeVersion": "99.0.0"}}));
    it.wait(&CSV, "alone/alone.v1.0.0", "/status/phase", "Replacing");
    it.delete(&CSV, "alone/alone.v2.0.0");
    it.wait_succeeded("alone/alone.v1.0.0");
}
