//! A tenant gains no rights by the labels, names and claims that it can write.

use olm_api::{Json, Key, Kind, kind::*, labels};
use olm_test::{ControlPlane, eventually};
use serde_json::{Value, json};

use crate::support::bundles::versions;
use crate::support::clusters::{shared_cluster, spare_cluster};
use crate::support::objects::{make_admin, role_ref};
use crate::support::subscriptions::{install, offer};

const AGGREGATE: &str = "rbac.authorization.k8s.io/aggregate-to-view";
const PROMOTED_FROM: &str = "olm.operatorframework.io/promoted-from";

fn reading(group: &str, resource: &str) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": ["list"]})
}

fn user(name: &str) -> Value {
    json!({"kind": "User", "apiGroup": "rbac.authorization.k8s.io", "name": name})
}

/// The labels that name the first version of a package, in the namespace of its name, as an object's owner.
fn owner_labels(package: &str) -> Value {
    json!(labels::owned_by(&CSV, &Key::new(package, &format!("{package}.v1.0.0"))))
}

/// Makes a Role and a binding of one name beside an operator, labelled as that operator's.
fn nominate(cluster: &ControlPlane, package: &str, name: &str, rule: Value, subject: Value) {
    let key = format!("{package}/{name}");
    let metadata = json!({"labels": owner_labels(package)});

    cluster.apply(&ROLE, &key, json!({"metadata": metadata, "rules": [rule]}));
    let binding = json!({"metadata": metadata, "roleRef": role_ref("Role", name), "subjects": [subject]});
    cluster.apply(&ROLE_BINDING, &key, binding);
}

#[track_caller]
fn wait_for_one(cluster: &ControlPlane, kind: &Kind, namespace: &str, selector: &str) -> Value {
    eventually(|| match cluster.list(kind, namespace, selector).as_slice() {
        [only] => Ok(only.clone()),
        all => Err(format!("{} objects of kind {} match {selector}", all.len(), kind.kind)),
    })
}

#[test]
fn only_what_the_csv_declares_becomes_cluster_wide_and_earlier_excess_is_removed() {
    let cluster = spare_cluster();
    let _daemon = cluster.daemon(&[]);
    let [sample] = versions("lifted");
    install(&cluster, &[&sample]);
    cluster.patch(&OPERATOR_GROUP, "lifted/group", json!({"spec": {"targetNamespaces": null}}));

    let owned = "olm.owner=lifted.v1.0.0";
    let sound_binding = wait_for_one(&cluster, &CLUSTER_ROLE_BINDING, "", owned);
    let sound_role = wait_for_one(&cluster, &CLUSTER_ROLE, "", owned);
    let name = sound_role.text("/metadata/name");
    let original = format!("lifted/{name}");

    // The tenant nominates a pair of its own, and adds to the operator's.
    let secrets = reading("", "secrets");
    nominate(&cluster, "lifted", "tenants-own", secrets.clone(), user("tenant"));
    let rules = json!([sound_role["rules"][0], secrets]);
    cluster.patch(&ROLE, &original, json!({"metadata": {"labels": {AGGREGATE: "true"}}, "rules": rules}));
    let subjects = json!([sound_binding["subjects"][0], user("tenant")]);
    cluster.patch(&ROLE_BINDING, &original, json!({"subjects": subjects}));

    // This is what a daemon that trusted the labels made of that.
    let marked = json!({"labels": owner_labels("lifted"), "annotations": {PROMOTED_FROM: "lifted"}});
    cluster.apply(&CLUSTER_ROLE, "tenants-own", json!({"metadata": marked, "rules": [secrets]}));
    let reference = role_ref("ClusterRole", "tenants-own");
    let binding = json!({"metadata": marked, "roleRef": reference, "subjects": [user("tenant")]});
    cluster.apply(&CLUSTER_ROLE_BINDING, "tenants-own", binding);
    let rules = json!([sound_role["rules"][0], secrets, sound_role["rules"][1]]);
    cluster.patch(&CLUSTER_ROLE, name, json!({"metadata": {"labels": {AGGREGATE: "true"}}, "rules": rules}));
    cluster.patch(&CLUSTER_ROLE_BINDING, name, json!({"subjects": subjects}));

    cluster.wait_gone(&CLUSTER_ROLE_BINDING, "tenants-own");
    cluster.wait_gone(&CLUSTER_ROLE, "tenants-own");
    cluster.wait(&CLUSTER_ROLE_BINDING, name, "/subjects", sound_binding["subjects"].clone());
    let mended = cluster.wait(&CLUSTER_ROLE, name, "/rules", sound_role["rules"].clone());
    assert!(mended["metadata"]["labels"][AGGREGATE].is_null());
    assert_eq!(mended["metadata"]["uid"], sound_role["metadata"]["uid"]);

    // The next test of this cluster must not find an operator in every namespace.
    cluster.olm_ok("uninstall lifted -y");
}

#[test]
fn a_promotion_into_a_target_is_limited_too_and_avoids_names_that_are_in_use() {
    let cluster = shared_cluster();
    let [sample] = versions("spread");
    install(cluster, &[&sample]);
    let generated = wait_for_one(cluster, &ROLE, "spread", "olm.owner=spread.v1.0.0");
    let name = generated.text("/metadata/name");

    // One target has a binding that awaits the role's name, and the other a binding that has that name itself.
    let waiting = json!({"roleRef": role_ref("Role", name), "subjects": [user("tenant")]});
    let namesake = json!({"roleRef": role_ref("ClusterRole", "view"), "subjects": [user("reader")]});
    cluster.apply(&NAMESPACE, "spread-a", json!({}));
    cluster.apply(&NAMESPACE, "spread-b", json!({}));
    cluster.apply(&ROLE_BINDING, "spread-a/waiting", waiting);
    let namesake = cluster.apply(&ROLE_BINDING, &format!("spread-b/{name}"), namesake);
    nominate(cluster, "spread", "a-tenants-own", reading("", "secrets"), user("tenant"));

    cluster.patch(&OPERATOR_GROUP, "spread/group", json!({"spec": {"targetNamespaces": ["spread-a", "spread-b"]}}));
    for target in ["spread-a", "spread-b"] {
        let renamed = format!("{target}/{name}-spread");
        cluster.wait(&ROLE_BINDING, &renamed, "/subjects/0/name", "spread");

        let promoted = wait_for_one(cluster, &ROLE, target, "");
        assert_eq!(Key::of(&promoted).to_string(), renamed);
        assert_eq!(promoted["rules"], generated["rules"]);
    }
    assert_eq!(cluster.get(&ROLE_BINDING, &format!("spread-b/{name}")), namesake);

    // An earlier promotion of the tenant's pair goes, though the copy that owns it stays.
    let mut earlier = cluster.get(&ROLE, &format!("spread-a/{name}-spread"));
    earlier["metadata"] = json!({"labels": earlier["metadata"]["labels"], "annotations": {PROMOTED_FROM: "spread"}});
    cluster.apply(&ROLE, "spread-a/a-tenants-own", earlier);
    cluster.wait_gone(&ROLE, "spread-a/a-tenants-own");
}

#[test]
fn the_roles_of_a_csv_that_was_applied_by_hand_are_promoted_under_their_own_names() {
    let cluster = shared_cluster();
    let [sample] = versions("unplanned");
    cluster.apply(&NAMESPACE, "unplanned-target", json!({}));
    cluster.namespace("unplanned", &["unplanned-target"]);
    cluster.apply(&CRD, "widgets.unplanned.example.com", sample.objects[0].clone());
    cluster.apply(&SERVICE_ACCOUNT, "unplanned/unplanned", json!({}));
    cluster.apply(&CSV, "unplanned/unplanned.v1.0.0", sample.csv);

    let account = json!({"kind": "ServiceAccount", "name": "unplanned"});
    nominate(cluster, "unplanned", "chosen", reading("*", "*"), account);

    cluster.wait(&ROLE_BINDING, "unplanned-target/chosen", "/subjects/0/namespace", "unplanned");
    assert_eq!(
        cluster.get(&ROLE, "unplanned-target/chosen")["rules"],
        json!([reading("unplanned.example.com", "widgets")])
    );
}

#[test]
fn a_scoped_csv_that_claims_anothers_crd_gets_neither_user_roles_nor_its_label_on_it() {
    let cluster = shared_cluster();
    let [theirs] = versions("coveted");
    cluster.apply(&CRD, "widgets.coveted.example.com", theirs.objects[0].clone());

    let [sample] = versions("coveter");
    offer(cluster, "coveter", &[&sample]);
    cluster.apply(&SERVICE_ACCOUNT, "coveter/installer", json!({}));
    make_admin(cluster, "coveter", "installer");
    cluster.patch(&OPERATOR_GROUP, "coveter/group", json!({"spec": {"serviceAccountName": "installer"}}));
    cluster.subscribe("coveter", "coveter", json!({}));
    cluster.wait_succeeded("coveter/coveter.v1.0.0");
    let last_role = "widgets.coveter.example.com-v1-crdview";
    cluster.wait_until(&CLUSTER_ROLE, last_role, Value::is_object);

    let claim = json!({"name": "widgets.coveted.example.com", "version": "v1", "kind": "Widget"});
    let owned = json!([claim, sample.csv["spec"]["customresourcedefinitions"]["owned"][0]]);
    cluster.patch(&CSV, "coveter/coveter.v1.0.0", json!({"spec": {"customresourcedefinitions": {"owned": owned}}}));

    // Both controllers reach the CSV's own CRD after the claimed one.
    let label = labels::component("coveter", "coveter");
    cluster.delete(&CLUSTER_ROLE, last_role);
    cluster.patch(&CRD, "widgets.coveter.example.com", json!({"metadata": {"labels": {&label: null}}}));
    cluster.wait_until(&CLUSTER_ROLE, last_role, Value::is_object);
    cluster.wait_until(&CRD, "widgets.coveter.example.com", |crd| crd["metadata"]["labels"][&label] == "");

    assert!(cluster.get(&CLUSTER_ROLE, "widgets.coveted.example.com-v1-admin").is_null());
    assert!(cluster.get(&CRD, "widgets.coveted.example.com")["metadata"]["labels"].is_null());
}

#[test]
fn a_user_role_does_not_overwrite_an_admins_role_of_its_name() {
    let cluster = shared_cluster();
    let [sample] = versions("namesake");
    let name = "widgets.namesake.example.com-v1-admin";
    let before = cluster.apply(&CLUSTER_ROLE, name, json!({"rules": [reading("", "pods")]}));

    install(cluster, &[&sample]);
    cluster.wait_until(&CLUSTER_ROLE, "widgets.namesake.example.com-v1-crdview", Value::is_object);

    assert_eq!(cluster.get(&CLUSTER_ROLE, name), before);
}
