//! What plans write, refuse to write, and leave behind.

use std::collections::BTreeSet;

use olm_api::{Json, json, kind::*};
use olm_test::{eventually, sample::Sample};
use serde_json::json;

use crate::support::bundles::{
    RBAC_V1, deployment_spec, package_manifest_folder, serving_only_v2, versions, widget_schema, with_cluster_rules,
    with_config_map, with_webhook,
};
use crate::support::clusters::shared_cluster;
use crate::support::objects::{NOT_COPIED, image_of, make_admin, widget_kind};
use crate::support::subscriptions::{install, offer};

#[test]
fn an_upgrade_may_change_the_selector_and_stop_serving_a_version() {
    let cluster = shared_cluster();
    let [first, second] = versions("shift");
    let labels = json!({"app": "other"});
    let new_selector = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    let second = serving_only_v2(second.running(new_selector));

    install(cluster, &[&first, &second]);

    cluster.wait_succeeded("shift/shift.v2.0.0");
    cluster.wait_gone(&CSV, "shift/shift.v1.0.0");
    assert_eq!(cluster.get(&DEPLOYMENT, "shift/shift")["spec"]["selector"]["matchLabels"], labels);
}

#[test]
fn a_schema_that_existing_resources_break_fails_the_plan_and_leaves_the_operator() {
    let cluster = shared_cluster();
    let [first, mut second] = versions("strict");
    widget_schema(&mut second)["properties"]["size"]["maximum"] = 5.into();
    install(cluster, &[&first]);
    cluster.apply(&widget_kind(cluster, "strict"), "strict/big", json!({"spec": {"size": 9}}));

    cluster.registry.publish("strict", &[&first, &second]);

    let refusal = "error validating existing CRs against new CRD's schema";
    let message = cluster.wait_condition(&SUBSCRIPTION, "strict/strict", "InstallPlanFailed", refusal);
    assert!(message.contains("strict/big"), "{message}");
    assert!(message.contains("spec.size"), "{message}");

    assert!(cluster.get(&CSV, "strict/strict.v2.0.0").is_null());
    assert_eq!(cluster.get(&CSV, "strict/strict.v1.0.0")["status"]["phase"], "Succeeded");
    assert_eq!(image_of(cluster, "strict/strict"), "example.com/strict:1.0.0");
    assert_eq!(cluster.get(&CRD, "widgets.strict.example.com")["metadata"]["generation"], 1);
}

#[test]
fn uninstalling_leaves_only_the_crd_and_what_the_admin_made() {
    let cluster = shared_cluster();
    let rules = json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}]);
    let reader_role = json!({"metadata": {"labels": {"tidy": "part"}}, "rules": rules});
    let aggregated_role = json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"tidy": "part"}}]}});
    let sample = with_cluster_rules(with_webhook(Sample::new("tidy", "1.0.0")), rules.clone())
        .shipping(RBAC_V1, "ClusterRole", "tidy-reader", reader_role)
        .shipping(RBAC_V1, "ClusterRole", "tidy-whole", aggregated_role)
        .shipping("scheduling.k8s.io/v1", "PriorityClass", "tidy", json!({"value": 1}));

    cluster.apply(&NAMESPACE, "tidy", json!({}));
    cluster.apply(&SERVICE_ACCOUNT, "tidy/tidy", json!({"imagePullSecrets": [{"name": "mine"}]}));
    install(cluster, &[&sample]);

    // These are outside the operator's namespace, where garbage collection does not follow the CSV.
    let count_outside_namespace = || {
        let kinds = [CLUSTER_ROLE, CLUSTER_ROLE_BINDING, PRIORITY_CLASS, VALIDATING_WEBHOOK, ROLE_BINDING];
        kinds.map(|kind| cluster.list(&kind, "kube-system", "olm.owner=tidy.v1.0.0").len())
    };
    assert_eq!(count_outside_namespace(), [3, 2, 1, 1, 1]);
    cluster.wait(&CLUSTER_ROLE, "tidy-whole", "/rules", rules);

    cluster.delete(&SUBSCRIPTION, "tidy/tidy");
    cluster.delete(&CSV, "tidy/tidy.v1.0.0");

    cluster.wait_gone(&CSV, "tidy/tidy.v1.0.0");
    assert_eq!(count_outside_namespace(), [0; 5]);
    cluster.wait_gone(&DEPLOYMENT, "tidy/tidy");
    assert!(cluster.get(&CLUSTER_ROLE, "tidy-whole").is_null());
    assert_eq!(cluster.get(&SERVICE_ACCOUNT, "tidy/tidy")["imagePullSecrets"], json!([{"name": "mine"}]));
    assert!(cluster.get(&CRD, "widgets.tidy.example.com").is_object());
}

#[test]
fn an_object_of_a_missing_optional_api_is_made_when_the_api_arrives() {
    let cluster = shared_cluster();
    let sample =
        Sample::new("watched", "1.0.0").shipping("monitoring.coreos.com/v1", "ServiceMonitor", "own", json!({}));
    install(cluster, &[&sample]);
    cluster.wait_event("watched", "OptionalAPIMissing", "ServiceMonitor own");

    let mut crd = Sample::new("x", "1.0.0").objects.remove(0);
    let names = json!({"kind": "ServiceMonitor", "plural": "servicemonitors"});
    json::merge(&mut crd["spec"], &json!({"group": "monitoring.coreos.com", "names": names}));
    cluster.apply(&CRD, "servicemonitors.monitoring.coreos.com", crd);

    let service_monitors = cluster.kind("monitoring.coreos.com/v1", "ServiceMonitor");
    cluster.wait(&service_monitors, "watched/own", "/metadata/ownerReferences/0/name", "watched.v1.0.0");
}

#[test]
fn a_kind_that_bundles_may_not_ship_fails_the_plan_before_anything_is_written() {
    let cluster = shared_cluster();
    let sample = Sample::new("greedy", "1.0.0").shipping("v1", "Namespace", "taken", json!({}));

    offer(cluster, "greedy", &[&sample]);
    cluster.subscribe("greedy", "greedy", json!({}));

    cluster.wait_condition(&SUBSCRIPTION, "greedy/greedy", "InstallPlanFailed", "may not hold a Namespace");
    assert!(cluster.list(&CSV, "greedy", NOT_COPIED).is_empty());
    assert!(cluster.get(&CRD, "widgets.greedy.example.com").is_null());
}

#[test]
fn a_crd_whose_names_are_taken_fails_the_plan() {
    let cluster = shared_cluster();
    let mut sample = Sample::new("homonym", "1.0.0");
    sample.objects[0]["spec"]["names"]["shortNames"] = json!(["homonym"]);

    let mut holder = sample.objects[0].clone();
    json::merge(&mut holder["spec"]["names"], &json!({"kind": "Gadget", "plural": "gadgets"}));
    cluster.apply(&CRD, "gadgets.homonym.example.com", holder);
    cluster.wait(&CRD, "gadgets.homonym.example.com", "/status/acceptedNames/shortNames/0", "homonym");

    offer(cluster, "homonym", &[&sample]);
    cluster.subscribe("homonym", "homonym", json!({}));

    cluster.wait_condition(&SUBSCRIPTION, "homonym/homonym", "InstallPlanFailed", "does not accept its names");
}

#[test]
fn a_bundle_larger_than_etcds_limit_installs_from_a_catalog_that_holds_it() {
    let cluster = shared_cluster();
    let data = json!({"text": "x".repeat(900_000)});
    let sample = with_config_map(Sample::new("large", "1.0.0"), "a", data.clone());
    let sample = with_config_map(sample, "b", data);

    cluster.namespace("large", &["large"]);
    cluster.catalog("large", &cluster.registry.push_folder("large", package_manifest_folder(&sample)));
    cluster.subscribe("large", "large", json!({}));

    cluster.wait_succeeded("large/large.v1.0.0");
    assert_eq!(cluster.get(&CONFIG_MAP, "large/b").text("/data/text").len(), 900_000);
}

#[test]
fn a_v1beta1_crd_is_converted_and_keeps_unknown_fields() {
    let cluster = shared_cluster();
    let [mut sample] = versions("aged");
    let schema = json!({"properties": {"spec": {"type": "object", "properties": {"known": {"type": "array"}}}}});
    let as_v1beta1 = json!({
        "apiVersion": "apiextensions.k8s.io/v1beta1",
        "spec": {"versions": null, "version": "v1", "validation": {"openAPIV3Schema": schema}},
    });
    json::merge(&mut sample.objects[0], &as_v1beta1);

    install(cluster, &[&sample]);

    cluster.wait_event("aged", "ManifestConverted", "widgets.aged.example.com");
    let spec = json!({"known": [{"deep": 1}], "unknown": {"a": 1}});
    let stored = cluster.apply(&widget_kind(cluster, "aged"), "aged/one", json!({"spec": spec}));
    assert_eq!(stored["spec"], spec);
}

#[test]
fn a_csv_applied_by_hand_waits_for_what_a_plan_would_have_made() {
    let cluster = shared_cluster();
    let [sample] = versions("byhand");
    let csv = "byhand/byhand.v1.0.0";
    cluster.apply(&NAMESPACE, "byhand", json!({}));

    cluster.apply(&CSV, csv, sample.csv.clone());
    cluster.wait(&CSV, csv, "/status/reason", "NoOperatorGroup");

    cluster.namespace("byhand", &["byhand"]);
    let pending = cluster.wait(&CSV, csv, "/status/reason", "RequirementsNotMet");
    let requirements = pending.list("/status/requirementStatus");
    let statuses: Vec<_> = requirements.iter().map(|requirement| requirement.text("/status")).collect();
    assert_eq!(statuses, ["NotPresent"; 2]);

    cluster.apply(&CRD, "widgets.byhand.example.com", sample.objects[0].clone());
    cluster.apply(&SERVICE_ACCOUNT, "byhand/byhand", json!({}));
    cluster.wait(&CSV, csv, "/status/requirementStatus/1/dependents/0/status", "NotSatisfied");

    make_admin(cluster, "byhand", "byhand");
    cluster.wait_succeeded(csv);

    let deleted = cluster.get(&DEPLOYMENT, "byhand/byhand");
    cluster.delete(&DEPLOYMENT, "byhand/byhand");
    cluster.wait_until(&DEPLOYMENT, "byhand/byhand", |deployment| {
        deployment.is_object() && deployment["metadata"]["uid"] != deleted["metadata"]["uid"]
    });
}

#[test]
fn labels_alone_make_nothing_an_operators_to_delete() {
    let cluster = shared_cluster();
    let [mut sample] = versions("sly");
    let owner_labels = json!({
        "olm.managed": "true",
        "olm.owner": sample.name(),
        "olm.owner.kind": "ClusterServiceVersion",
        "olm.owner.namespace": "sly",
    });
    sample.csv["metadata"]["labels"] = json!({"ships.olm.operatorframework.io/CustomResourceDefinition": ""});
    sample.objects[0]["metadata"]["labels"] = owner_labels.clone();

    let mut spec = deployment_spec(&sample);
    spec["replicas"] = 0.into();
    cluster.apply(&DEPLOYMENT, "default/sly-clone", json!({"metadata": {"labels": owner_labels}, "spec": spec}));
    install(cluster, &[&sample]);

    cluster.delete(&CSV, "sly/sly.v1.0.0");

    cluster.wait_gone(&CSV, "sly/sly.v1.0.0");
    assert!(cluster.get(&DEPLOYMENT, "default/sly-clone").is_object());
    assert_eq!(cluster.get(&CRD, "widgets.sly.example.com").text("/metadata/name"), "widgets.sly.example.com");
}

#[test]
fn a_csv_applied_after_its_successor_gives_way_without_installing() {
    let cluster = shared_cluster();
    let no_requirements = json!({"customresourcedefinitions": null, "install": {"spec": {"permissions": null}}});
    let [first, second] = versions("unpullable-pair").map(|sample| sample.with(no_requirements.clone()));
    let second = second.with(json!({"replaces": first.name()}));
    cluster.namespace("pair", &["pair"]);

    cluster.apply(&CSV, "pair/unpullable-pair.v2.0.0", second.csv.clone());
    cluster.wait(&CSV, "pair/unpullable-pair.v2.0.0", "/status/phase", "Installing");
    cluster.apply(&CSV, "pair/unpullable-pair.v1.0.0", first.csv);

    cluster.wait(&CSV, "pair/unpullable-pair.v1.0.0", "/status/phase", "Replacing");
    assert_eq!(cluster.get(&DEPLOYMENT, "pair/unpullable-pair").text("/metadata/labels/olm.owner"), second.name());
}

#[test]
fn a_namespace_keeps_its_five_newest_plans() {
    let cluster = shared_cluster();
    let samples = versions::<7>("pruned");

    offer(cluster, "pruned", &samples.each_ref());
    cluster.subscribe("pruned", "pruned", json!({"startingCSV": samples[0].name()}));
    cluster.wait_succeeded("pruned/pruned.v7.0.0");

    eventually(|| {
        let plans = cluster.list(&INSTALL_PLAN, "pruned", "");
        let generations: BTreeSet<_> = plans.iter().filter_map(|plan| plan["spec"]["generation"].as_i64()).collect();
        if generations == BTreeSet::from([3, 4, 5, 6, 7]) { Ok(()) } else { Err(format!("{generations:?}")) }
    });
}

#[test]
fn the_api_servers_warnings_about_a_step_become_an_event() {
    let cluster = shared_cluster();
    let [sample] = versions("warned");

    install(cluster, &[&sample.shipping("v1", "ConfigMap", "odd", json!({"misspelt": true}))]);

    cluster.wait_event("warned", "AppliedWithWarnings", "unknown field \"misspelt\"");
}

#[test]
fn a_csv_waits_for_its_kubernetes_and_its_crd_and_comes_back_when_its_successor_goes() {
    let cluster = shared_cluster();
    let [first, second] = versions("alone");
    let second = second.with(json!({"install": {"spec": {"permissions": null}}, "minKubeVersion": "99.0.0"}));
    install(cluster, &[&first]);
    cluster.delete(&SUBSCRIPTION, "alone/alone");

    cluster.apply(&CSV, "alone/alone.v2.0.0", second.csv);
    cluster.wait(&CSV, "alone/alone.v2.0.0", "/status/requirementStatus/0/status", "PresentNotSatisfied");

    // It does not replace the first version, which therefore keeps the CRD.
    cluster.patch(&CSV, "alone/alone.v2.0.0", json!({"spec": {"minKubeVersion": "1.0.0"}}));
    cluster.wait(&CSV, "alone/alone.v2.0.0", "/status/reason", "OwnerConflict");

    cluster.patch(&CSV, "alone/alone.v2.0.0", json!({"spec": {"replaces": first.name(), "minKubeVersion": "99.0.0"}}));
    cluster.wait(&CSV, "alone/alone.v1.0.0", "/status/phase", "Replacing");

    cluster.delete(&CSV, "alone/alone.v2.0.0");
    cluster.wait_succeeded("alone/alone.v1.0.0");
}
