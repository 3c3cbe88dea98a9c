//! OperatorGroups, and the copies and rights that follow from them.

use olm_api::{Json, kind::*};
use serde_json::{Value, json};

use crate::support::bundles::versions;
use crate::support::clusters::{shared_cluster, shared_daemon, spare_cluster};
use crate::support::objects::{LONG_AGO, make_admin, name_of};
use crate::support::subscriptions::{install, offer};
use crate::support::waits::{wait_for_any, wait_until};

#[test]
fn copies_and_rights_follow_a_selector_and_edits_to_a_copy_are_undone() {
    let cluster = shared_cluster();
    let [sample] = versions("chosen");
    let copy = "chosen-a/chosen.v1.0.0";
    let copied_bindings = || cluster.list(&ROLE_BINDING, "chosen-a", "olm.copiedFrom=chosen");
    install(cluster, &[&sample]);

    let by_label = json!({"targetNamespaces": null, "selector": {"matchLabels": {"team": "chosen"}}});
    cluster.patch(&OPERATOR_GROUP, "chosen/group", json!({"spec": by_label}));
    cluster.apply(&NAMESPACE, "chosen-a", json!({"metadata": {"labels": {"team": "chosen"}}}));

    assert_eq!(cluster.wait_succeeded(copy)["status"]["reason"], "Copied");
    cluster.wait(&DEPLOYMENT, "chosen/chosen", "/spec/template/metadata/annotations/olm.targetNamespaces", "chosen-a");
    wait_until("the target has one binding", || copied_bindings().len() == 1);

    for display_name in [json!("edited"), json!(null)] {
        cluster.patch(&CSV, copy, json!({"spec": {"displayName": display_name}}));
        cluster.wait(&CSV, copy, "/spec/displayName", "chosen");
    }
    cluster.patch_status(&CSV, copy, json!({"phase": "Failed"}));
    cluster.wait_succeeded(copy);

    cluster.patch(&NAMESPACE, "chosen-a", json!({"metadata": {"labels": {"team": null}}}));

    cluster.wait_gone(&CSV, copy);
    wait_until("the former target has no binding", || copied_bindings().is_empty());
}

#[test]
fn the_second_group_to_provide_an_api_to_a_namespace_is_refused_until_the_first_goes() {
    let cluster = shared_cluster();
    let [sample] = versions("rival");
    install(cluster, &[&sample]);

    offer(cluster, "rival-b", &[&sample]);
    cluster.namespace("rival-b", &["rival"]);
    cluster.subscribe("rival-b", "rival", json!({}));
    cluster.wait(&CSV, "rival-b/rival.v1.0.0", "/status/reason", "InterOperatorGroupOwnerConflict");

    cluster.delete(&CSV, "rival/rival.v1.0.0");
    cluster.wait_succeeded("rival-b/rival.v1.0.0");
}

#[test]
fn a_scoped_install_waits_for_rights_and_gains_none_in_other_namespaces() {
    let cluster = shared_cluster();
    let [sample] = versions("scoped");
    offer(cluster, "scoped", &[&sample]);
    cluster.apply(&SERVICE_ACCOUNT, "scoped/installer", json!({}));
    cluster.patch(&OPERATOR_GROUP, "scoped/group", json!({"spec": {"serviceAccountName": "installer"}}));

    cluster.subscribe("scoped", "scoped", json!({}));
    cluster.wait_condition(&SUBSCRIPTION, "scoped/scoped", "InstallPlanPending", "forbidden");
    assert!(cluster.get(&CRD, "widgets.scoped.example.com").is_null());

    // The plan goes on when the rights arrive, however long it has waited.
    let plan = name_of(&cluster.list(&INSTALL_PLAN, "scoped", "")[0]);
    cluster.patch_status(&INSTALL_PLAN, &plan, json!({"startTime": LONG_AGO}));
    make_admin(cluster, "scoped", "installer");
    cluster.wait(&INSTALL_PLAN, &plan, "/status/phase", "Complete");
    cluster.wait_succeeded("scoped/scoped.v1.0.0");

    cluster.apply(&NAMESPACE, "scoped-other", json!({}));
    cluster.patch(&OPERATOR_GROUP, "scoped/group", json!({"spec": {"targetNamespaces": ["scoped-other"]}}));
    shared_daemon().wait_log(r#"in the namespace \"scoped-other\""#);
    assert!(cluster.list(&ROLE_BINDING, "scoped-other", "").is_empty());
}

#[test]
fn failing_forward_replaces_a_failed_version() {
    let cluster = shared_cluster();
    let [first, second, third] = versions("onward");
    let invalid_second = second.running(json!({"replicas": -1}));
    install(cluster, &[&first]);
    let fail_forward = json!({"spec": {"upgradeStrategy": "TechPreviewUnsafeFailForward"}});
    cluster.patch(&OPERATOR_GROUP, "onward/group", fail_forward);

    cluster.registry.publish("onward", &[&first, &invalid_second]);
    cluster.wait(&CSV, "onward/onward.v2.0.0", "/status/reason", "InstallComponentFailed");

    cluster.registry.publish("onward", &[&first, &invalid_second, &third]);
    cluster.wait_succeeded("onward/onward.v3.0.0");
    cluster.wait_gone(&CSV, "onward/onward.v2.0.0");
}

#[test]
fn an_all_namespace_operator_is_promoted_and_copied_until_olmconfig_says_not_to() {
    let cluster = spare_cluster();
    let [sample] = versions("wide");
    let _daemon = cluster.daemon(&[]);

    cluster.catalog("olm", &cluster.registry.publish("wide", &[&sample]));
    cluster.subscribe("operators", "wide", json!({"sourceNamespace": "olm"}));
    cluster.wait_succeeded("default/wide.v1.0.0");

    cluster.apply(&NAMESPACE, "wide-later", json!({}));
    cluster.wait_succeeded("wide-later/wide.v1.0.0");

    let promoted_role = wait_for_any(&cluster, &CLUSTER_ROLE, "", "olm.owner=wide.v1.0.0");
    assert_eq!(promoted_role.text("/rules/1/resources/0"), "namespaces");

    cluster.patch(&OLM_CONFIG, "cluster", json!({"spec": {"features": {"disableCopiedCSVs": true}}}));

    cluster.wait_condition(&OLM_CONFIG, "cluster", "DisabledCopiedCSVs", "");
    assert!(cluster.list(&CSV, "", "olm.copiedFrom=operators").is_empty());
    cluster.wait_event("operators", "DisabledCopiedCSVs", "operators/wide.v1.0.0");
}

#[test]
fn claiming_a_kind_of_olm_or_kubernetes_gives_users_no_rights_on_it() {
    let cluster = shared_cluster();
    let [mut sample] = versions("claim");

    let mut kubernetes_crd = sample.objects[0].clone();
    kubernetes_crd["metadata"] = json!({"annotations": {"api-approved.kubernetes.io": "unapproved"}});
    kubernetes_crd["spec"]["group"] = "node.k8s.io".into();
    cluster.apply(&CRD, "widgets.node.k8s.io", kubernetes_crd);

    // The claims come before the operator's own CRD, so its roles show that they have been dealt with.
    let claims = [
        json!({"name": "operatorgroups.operators.coreos.com", "version": "v1", "kind": "OperatorGroup"}),
        json!({"name": "clusterextensions.olm.operatorframework.io", "version": "v1", "kind": "ClusterExtension"}),
        json!({"name": "widgets.node.k8s.io", "version": "v1", "kind": "Widget"}),
    ];
    sample.csv["spec"]["customresourcedefinitions"]["owned"].items().splice(..0, claims.clone());
    let sample = sample
        .with(json!({"install": {"spec": {"permissions": null}}}))
        .running(json!({"template": {"spec": {"serviceAccountName": null}}}));

    cluster.namespace("claim", &["claim"]);
    cluster.apply(&CRD, "widgets.claim.example.com", sample.objects[0].clone());
    cluster.apply(&CSV, "claim/claim.v1.0.0", sample.csv);

    cluster.wait_until(&CLUSTER_ROLE, "widgets.claim.example.com-v1-crdview", Value::is_object);
    for claim in claims {
        let admin_role = format!("{}-v1-admin", claim.text("/name"));
        assert!(cluster.get(&CLUSTER_ROLE, &admin_role).is_null(), "{admin_role}");
    }
}

#[test]
fn a_groups_user_roles_gather_its_apis_and_a_static_group_takes_no_new_one() {
    let cluster = shared_cluster();
    let [gathered] = versions("gathered");
    let [unlisted] = versions("unlisted");

    install(cluster, &[&gathered]);

    let lets_users_view_the_api = |role: &Value| {
        role.text("/metadata/name").contains(".view-")
            && role.text("/rules/0/apiGroups/0") == "apiextensions.k8s.io"
            && role.text("/rules/1/apiGroups/0") == "gathered.example.com"
    };
    wait_until("the group's view role gathers the API", || {
        cluster.list(&CLUSTER_ROLE, "", "olm.owner.namespace=gathered").iter().any(lets_users_view_the_api)
    });

    cluster.patch(&OPERATOR_GROUP, "gathered/group", json!({"spec": {"staticProvidedAPIs": true}}));
    cluster.registry.publish("gathered", &[&gathered, &unlisted]);
    cluster.subscribe("gathered", "unlisted", json!({}));

    cluster.wait(&CSV, "gathered/unlisted.v1.0.0", "/status/reason", "CannotModifyStaticOperatorGroupProvidedAPIs");
    let provided_apis = "/metadata/annotations/olm.providedAPIs";
    cluster.wait(&OPERATOR_GROUP, "gathered/group", provided_apis, "Widget.v1.gathered.example.com");
}
