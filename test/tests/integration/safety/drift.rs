//! Repair and upgrade are complete: they also take away.

use olm_api::{Json, Kind, kind::*};
use serde_json::{Value, json};

use super::{Api, Operator, through_both_apis};
use crate::support::bundles::{RBAC_V1, with_config_map};
use crate::support::objects::role_ref;

const NETWORKING: &str = "networking.k8s.io/v1";
const CONTAINER: &str = "/spec/template/spec/containers/0";

through_both_apis!(repair_takes_away_what_was_added);
fn repair_takes_away_what_was_added(api: Api) {
    let operator = Operator::new(api, "additions");
    let cluster = operator.cluster;

    let deny_all = json!({"spec": {"podSelector": {}, "policyTypes": ["Ingress"]}});
    let view = json!({"roleRef": role_ref("ClusterRole", "view")});
    let bundle = operator.bundle(1).shipping(NETWORKING, "NetworkPolicy", "deny", deny_all);
    let bundle = bundle.shipping(RBAC_V1, "RoleBinding", "view", view);
    operator.install(&bundle, "Repair");

    let deployment = operator.own(&operator.name);
    let mut container = cluster.get(&DEPLOYMENT, &deployment).pointer(CONTAINER).unwrap().clone();
    container["securityContext"] = json!({"privileged": true});

    let assert_taken_away = |kind: &Kind, name: &str, patch: Value, added: &str| {
        cluster.patch(kind, name, patch);
        cluster.wait_until(kind, name, |object| object.is_object() && object.pointer(added).is_none());
    };

    let policies = cluster.kind(NETWORKING, "NetworkPolicy");
    let allow_all = json!({"spec": {"ingress": [{}]}});
    assert_taken_away(&policies, &operator.own("deny"), allow_all, "/spec/ingress");

    let intruder = json!({"subjects": [{"kind": "User", "name": "intruder"}]});
    assert_taken_away(&ROLE_BINDING, &operator.own("view"), intruder, "/subjects");

    let privileged = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
    assert_taken_away(&DEPLOYMENT, &deployment, privileged, &format!("{CONTAINER}/securityContext"));
}

through_both_apis!(repair_undoes_neither_a_restart_nor_an_autoscaler);
fn repair_undoes_neither_a_restart_nor_an_autoscaler(api: Api) {
    let operator = Operator::new(api, "restarted");
    let cluster = operator.cluster;
    let deployment = operator.own(&operator.name);
    operator.install(&operator.bundle(1), "Repair");

    let restarted = json!({"annotations": {"kubectl.kubernetes.io/restartedAt": "2000-01-01T00:00:00Z"}});
    let edit = json!({"replicas": 2, "template": {"metadata": restarted, "spec": {"hostPID": true}}});
    cluster.patch(&DEPLOYMENT, &deployment, json!({"spec": edit}));

    let repaired =
        cluster.wait_until(&DEPLOYMENT, &deployment, |live| live["spec"]["template"]["spec"]["hostPID"].is_null());
    assert_eq!(repaired["spec"]["replicas"], 2);
    assert!(olm_api::json::covers(&repaired["spec"]["template"]["metadata"], &restarted));
}

through_both_apis!(a_label_that_an_upgrade_drops_goes_and_an_admins_stays);
fn a_label_that_an_upgrade_drops_goes_and_an_admins_stays(api: Api) {
    const AGGREGATE: &str = "rbac.authorization.k8s.io/aggregate-to-view";

    let operator = Operator::new(api, "dropped-label");
    let role = &operator.name;
    let first =
        operator.bundle(1).shipping(RBAC_V1, "ClusterRole", role, json!({"metadata": {"labels": {AGGREGATE: "true"}}}));
    let second = operator.bundle(2).shipping(RBAC_V1, "ClusterRole", role, json!({}));

    operator.install(&first, "Ignore");
    operator.cluster.patch(&CLUSTER_ROLE, role, json!({"metadata": {"labels": {"team": "mine"}}}));
    operator.offer(&[&first, &second]);
    operator.wait_running(&second);

    let labels = &operator.cluster.get(&CLUSTER_ROLE, role)["metadata"]["labels"];
    assert!(labels[AGGREGATE].is_null(), "{labels}");
    assert_eq!(labels["team"], "mine", "{labels}");
}

through_both_apis!(where_drift_is_ignored_only_a_deleted_account_is_made_again);
fn where_drift_is_ignored_only_a_deleted_account_is_made_again(api: Api) {
    let operator = Operator::new(api, "ignored-drift");
    let cluster = operator.cluster;
    let account = operator.own(&operator.name);

    let bundle = with_config_map(operator.bundle(1), "edited", json!({"key": "shipped"}))
        .shipping("v1", "ConfigMap", "deleted", json!({}))
        .shipping("v1", "ServiceAccount", &operator.name, json!({"imagePullSecrets": [{"name": "shipped"}]}));
    operator.install(&bundle, "Ignore");

    cluster.patch(&CONFIG_MAP, &operator.own("edited"), json!({"data": {"key": "mine"}}));
    cluster.delete(&CONFIG_MAP, &operator.own("deleted"));

    // The second round begins after the first one has been through every object.
    for _ in 0..2 {
        cluster.delete(&SERVICE_ACCOUNT, &account);
        cluster.wait(&SERVICE_ACCOUNT, &account, "/imagePullSecrets/0/name", "shipped");
    }
    operator.wait_running(&bundle);

    assert_eq!(cluster.get(&CONFIG_MAP, &operator.own("edited")).text("/data/key"), "mine");
    assert!(cluster.get(&CONFIG_MAP, &operator.own("deleted")).is_null());
}

through_both_apis!(an_account_that_an_admin_made_is_made_again_when_it_is_deleted);
fn an_account_that_an_admin_made_is_made_again_when_it_is_deleted(api: Api) {
    let operator = Operator::new(api, "admins-account");
    let account = operator.own(&operator.name);

    operator.cluster.apply(&SERVICE_ACCOUNT, &account, json!({}));
    operator.install(&operator.bundle(1), "Repair");

    operator.cluster.delete(&SERVICE_ACCOUNT, &account);
    operator.cluster.wait_until(&SERVICE_ACCOUNT, &account, Value::is_object);
}
