//! Who approved or rolled back what, through both APIs, and that nobody can put another's name there.

use olm_api::{Json, Kind, kind::*, labels::ATTRIBUTIONS};
use olm_test::{ControlPlane, block_on, eventually};
use serde_json::{Value, json};

use crate::packages::kubectl;
use crate::support::bundles::versions;
use crate::support::clusters::shared_cluster;
use crate::support::extensions;
use crate::support::subscriptions::offer;

const WEBHOOK_PATH: &str = "/apis/packages.operators.coreos.com/v1/attributions";

/// Makes an admin of this name, and returns the user's name.
fn add_admin(cluster: &ControlPlane, name: &str) -> String {
    let user = format!("{name}@example.com");
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": user}],
    });

    cluster.apply(&CLUSTER_ROLE_BINDING, name, binding);
    user
}

/// Waits until the API server calls the webhook, which it does a moment after the daemon has registered it.
fn wait_for_webhook(cluster: &ControlPlane) {
    let source = json!({"sourceType": "Catalog", "catalog": {"packageName": "probe"}});
    let extension = json!({
        "apiVersion": CLUSTER_EXTENSION.api_version,
        "kind": CLUSTER_EXTENSION.kind,
        "metadata": {"name": "probe"},
        "spec": {"source": source, "approvedCSVs": ["probe.v1"]},
    });

    eventually(|| {
        let path = "/apis/olm.operatorframework.io/v1/clusterextensions?dryRun=All";
        let admitted = block_on(cluster.0.post_path(path, &extension)).map_err(|error| error.to_string())?;
        admitted["metadata"]["annotations"][ATTRIBUTIONS].as_str().map(drop).ok_or(admitted.to_string())
    });
}

/// The rows of `kubectl olm history`, as `BUNDLE OUTCOME USER`, once there are these.
#[track_caller]
fn wait_history(cluster: &ControlPlane, arguments: &str, expected: &[String]) {
    eventually(|| {
        let entries: Vec<Value> =
            serde_json::from_str(&cluster.olm_ok(&format!("history {arguments} -o json"))).unwrap();
        let show = |entry: &Value| ["/bundles/0", "/outcome", "/approvedBy"].map(|field| entry.text(field)).join(" ");
        let rows: Vec<String> = entries.iter().map(show).collect();

        if rows == expected { Ok(()) } else { Err(format!("{rows:#?}")) }
    });
}

fn writers_of(cluster: &ControlPlane, kind: &Kind, name: &str) -> Vec<String> {
    let object = cluster.get(kind, name);

    object.list("/metadata/managedFields").iter().map(|writer| writer.text("/manager").into()).collect()
}

#[test]
fn a_subscriptions_history_names_who_approved_and_outlives_its_plans() {
    let cluster = shared_cluster();
    let [first, second] = versions("audited");
    let ann = add_admin(cluster, "ann");
    let bob = add_admin(cluster, "bob");
    wait_for_webhook(cluster);

    offer(cluster, "audited", &[&first, &second]);
    cluster.subscribe("audited", "audited", json!({"installPlanApproval": "Manual", "startingCSV": first.name()}));
    let has_plan = |subscription: &Value| subscription["status"]["installPlanRef"].is_object();
    let waiting = cluster.wait_until(&SUBSCRIPTION, "audited/audited", has_plan);
    let plan = waiting.text("/status/installPlanRef/name");

    // Ann approves with kubectl, and tries to pass for Bob in each way that a write allows.
    let forged = json!({"attributions": [{"decision": {"approved": first.name()}, "user": bob}]}).to_string();
    let patch = json!({"metadata": {"annotations": {ATTRIBUTIONS: forged}}, "spec": {"approved": true}}).to_string();
    let patch_plan = format!("patch -n audited installplan {plan} --type=merge -p {patch}");
    kubectl(cluster, &format!("{patch_plan} --as {ann} --field-manager {bob}")).unwrap();

    cluster.wait_condition(&SUBSCRIPTION, "audited/audited", "Ready", second.name());
    cluster.olm_ok(&format!("upgrade audited -n audited --yes --as {bob}"));
    cluster.olm_ok(&format!("rollback audited -n audited --yes --as {ann}"));
    assert!(writers_of(cluster, &SUBSCRIPTION, "audited/audited").contains(&"kubectl-olm".into()));

    let expected = [
        format!("audited.v1.0.0 Complete {ann}"),
        format!("audited.v2.0.0 Rolled back {bob}"),
        format!("audited.v1.0.0 Complete {ann}"),
    ];
    wait_history(cluster, "audited -n audited", &expected);

    kubectl(cluster, "delete -n audited installplans --all").unwrap();
    wait_history(cluster, "-n audited", &expected);
    assert!(cluster.olm_ok("history audited -n audited").contains(&bob));
}

#[test]
fn an_extensions_history_names_who_approved_whoever_writes_later() {
    let cluster = shared_cluster();
    let [first, second] = versions("xaudited");
    let cat = add_admin(cluster, "cat");
    let dan = add_admin(cluster, "dan");
    let patch_as = |user: &str, patch: Value| {
        kubectl(cluster, &format!("patch clusterextension xaudited --type=merge -p {patch} --as {user}")).unwrap();
    };
    wait_for_webhook(cluster);

    extensions::publish(cluster, "xaudited", &[&first]);
    extensions::apply(cluster, "xaudited", json!({}), json!({"approval": "Manual"}));
    patch_as(&cat, json!({"spec": {"approvedCSVs": [first.name()]}}));
    extensions::wait_installed(cluster, "xaudited", "1.0.0");

    // Dan approves a version that is not on offer yet. Then Cat removes the annotation, and changes the spec.
    patch_as(&dan, json!({"spec": {"approvedCSVs": [first.name(), second.name()]}}));
    patch_as(&cat, json!({"metadata": {"annotations": null}}));
    patch_as(&cat, json!({"spec": {"progressDeadlineMinutes": 30}}));
    extensions::publish(cluster, "xaudited", &[&first, &second]);
    extensions::wait_installed(cluster, "xaudited", "2.0.0");

    patch_as(&cat, json!({"spec": {"rejectedCSVs": [second.name()]}}));

    let expected = [
        format!("xaudited.v1.0.0 Complete {cat}"),
        format!("xaudited.v2.0.0 Rolled back {dan}"),
        format!("xaudited.v1.0.0 Complete {cat}"),
    ];
    wait_history(cluster, "xaudited", &expected);
    extensions::uninstall(cluster, "xaudited");
}

#[test]
fn only_who_may_act_as_any_user_can_have_a_name_sealed() {
    let cluster = shared_cluster();
    wait_for_webhook(cluster);

    let everything = json!([{"apiGroups": ["packages.operators.coreos.com"], "resources": ["*"], "verbs": ["*"]}]);
    cluster.apply(&CLUSTER_ROLE, "eve", json!({"rules": everything}));
    kubectl(cluster, "create clusterrolebinding eve --clusterrole=eve --user=eve").unwrap();

    eventually(|| {
        let refusal = kubectl(cluster, &format!("create --raw {WEBHOOK_PATH} -f /dev/null --as=eve")).unwrap_err();
        if refusal.contains("cannot impersonate") { Ok(()) } else { Err(refusal) }
    });
}
