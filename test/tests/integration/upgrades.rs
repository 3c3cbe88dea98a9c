//! Pins, preflight, retries, rollback, `Ready`, independent plans, overrides and drift repair.

use crate::webhooks::hooked;
use crate::{cluster, offer, spare, versions};
use olm_api::Json;
use olm_api::Key;
use olm_api::kind::*;
use olm_test::ControlPlane;
use olm_test::block_on;
use olm_test::eventually;
use olm_test::sample::Sample;
use serde_json::Value;
use serde_json::json;

pub const IMAGE: &str = "/spec/template/spec/containers/0/image";

pub fn brisk_rollback() -> Value {
    json!({"onFailure": "Rollback", "rollback": {"stabilityPeriod": "1s", "deadline": "8s"}})
}

pub fn unpullable(mut sample: Sample) -> Sample {
    sample.csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"]["containers"][0]["image"] =
        "unpullable".into();
    sample
}

/// Installs the first of these bundles with a Subscription's spec, and waits until it is Ready.
fn start(it: &ControlPlane, first: &Sample, spec: Value) -> String {
    let name = &first.package;
    offer(it, name, &[first]);
    it.subscribe(name, name, spec);
    it.wait_condition(&SUBSCRIPTION, &format!("{name}/{name}"), "Ready", "is running");
    format!("{name}/{name}")
}

#[test]
fn a_pin_holds_at_its_edge_walks_up_when_raised_and_never_goes_down() {
    let (it, all) =
        (cluster(), ["1.4.0", "1.4.1", "1.5.0", "2.0.0", "3.0.0"].map(|version| Sample::new("pinned", version)));
    offer(it, "pinned", &all.each_ref());
    let pin = |version: &str, condition: &str, words: &str| {
        it.subscribe("pinned", "pinned", json!({"version": version}));
        it.wait_condition(&SUBSCRIPTION, "pinned/pinned", condition, words);
    };
    pin("~1.4", "Ready", "pinned.v1.4.1 is running");
    it.wait_condition(&SUBSCRIPTION, "pinned/pinned", "UpgradeHeld", "version 3.0.0 is held back");
    pin("2.0.0", "Ready", "pinned.v2.0.0 is running");
    pin("1.5.0", "Stalled", "below the installed pinned.v2.0.0");
    pin("2.5", "PinNotSatisfiable", "no upgrade path");
    assert_eq!(
        (it.list(&INSTALL_PLAN, "pinned", "").len(), it.get(&DEPLOYMENT, "pinned/pinned").text(IMAGE)),
        (3, "example.com/pinned:2.0.0")
    );
    for wrong in [
        json!({"version": "one"}),
        json!({"config": {"replicas": -1}}),
        json!({"onFailure": "Panic"}),
        json!({"rollback": {"deadline": "5s"}}),
    ] {
        let refusal =
            block_on(it.0.patch(&SUBSCRIPTION, &Key::new("pinned", "pinned"), &json!({"spec": wrong}))).unwrap_err();
        assert!(refusal.is_invalid(), "{refusal}");
    }
}

#[test]
fn preflight_lists_every_obstacle_changes_nothing_and_retries_when_they_are_gone() {
    let (it, [a, mut b]) = (cluster(), versions("checked"));
    let (name, widget) = (start(it, &a, json!({"onFailure": "Retry"})), it.kind("checked.example.com/v1", "Widget"));
    it.apply(&widget, "checked/big", json!({"spec": {"size": 9}}));
    b.objects[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["size"]["maximum"] =
        5.into();
    it.apply(&CONFIG_MAP, "checked/frozen", json!({"immutable": true, "data": {"a": "1"}}));
    it.registry.publish("checked", &[&a, &b.shipping("v1", "ConfigMap", "frozen", json!({"data": {"a": "2"}}))]);
    let message = it.wait_condition(&SUBSCRIPTION, &name, "InstallPlanFailed", "2 obstacle(s)");
    assert!(message.contains("checked/big") && message.contains(r#"ConfigMap "checked/frozen""#), "{message}");
    assert_eq!(
        (
            it.list(&CSV, "checked", "!olm.copiedFrom").len(),
            &it.get(&CRD, "widgets.checked.example.com")["metadata"]["generation"]
        ),
        (1, &json!(1))
    );
    it.delete(&widget, "checked/big");
    it.delete(&CONFIG_MAP, "checked/frozen");
    it.wait_condition(&SUBSCRIPTION, &name, "Ready", "checked.v2.0.0 is running");
}

#[test]
fn a_newer_version_is_taken_past_one_that_failed_its_check_or_its_start() {
    let (it, [a, b, c, d]) = (cluster(), versions("mended"));
    let (name, b, c) =
        (start(it, &a, json!({"onFailure": "Retry"})), b.running(json!({"replicas": -1})), unpullable(c));
    it.registry.publish("mended", &[&a, &b]);
    it.wait_condition(&SUBSCRIPTION, &name, "InstallPlanFailed", "spec.replicas");
    it.registry.publish("mended", &[&a, &b, &c]);
    it.wait_condition(&SUBSCRIPTION, &name, "OperatorUnhealthy", "mended.v3.0.0");
    it.registry.publish("mended", &[&a, &b, &c, &d]);
    it.wait_condition(&SUBSCRIPTION, &name, "Ready", "mended.v4.0.0 is running");
}

#[test]
fn a_manual_plan_says_what_it_changes_with_new_rights_first() {
    let (it, [a, b]) = (cluster(), versions("told"));
    let name = start(it, &a, json!({}));
    it.subscribe("told", "told", json!({"installPlanApproval": "Manual"}));
    let rules = json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"]}]);
    it.registry.publish(
        "told",
        &[
            &a,
            &b.with(
                json!({"install": {"spec": {"clusterPermissions": [{"serviceAccountName": "told", "rules": rules}]}}}),
            ),
        ],
    );
    it.wait_condition(&SUBSCRIPTION, &name, "Ready", "awaits approval");
    let plan =
        it.get(&INSTALL_PLAN, &format!("told/{}", it.get(&SUBSCRIPTION, &name).text("/status/installPlanRef/name")));
    let lines: Vec<_> =
        plan.list("/status/summary").iter().map(|it| format!("{}: {}", it.text("/topic"), it.text("/text"))).collect();
    assert_eq!(
        lines,
        [
            "Cluster-wide rights: everything on secrets (core)",
            "CRDs: updates widgets.told.example.com",
            "Images: example.com/told:1.0.0 -> example.com/told:2.0.0"
        ]
    );
}

#[test]
fn a_rollback_restores_rights_and_webhooks_with_the_bundle_gone_and_the_disk_wiped() {
    let (it, [a, b]) = (spare(), versions("back"));
    let mut daemon = it.daemon(&[]);
    let a = hooked(a).shipping("v1", "ConfigMap", "own", json!({"data": {"version": "1"}}));
    let b = unpullable(b).with(json!({"replaces": a.name()})).shipping(
        "v1",
        "ConfigMap",
        "own",
        json!({"data": {"version": "2"}}),
    );
    let (name, widget) = (start(&it, &a, brisk_rollback()), it.kind("back.example.com/v1", "Widget"));
    let (data, account) =
        (it.apply(&widget, "back/one", json!({"spec": {"size": 1}})), it.get(&SERVICE_ACCOUNT, "back/back"));
    daemon.terminate();
    it.registry.edit("/back/back/", |_| false);
    it.registry.publish("back", &[&b]);
    std::fs::remove_dir_all(it.kubeconfig.with_file_name("store")).unwrap();
    let _daemon = it.daemon(&[]);
    it.wait_condition(
        &SUBSCRIPTION,
        &name,
        "Stalled",
        "back.v1.0.0 is running, because back.v2.0.0 did not stay available",
    );
    it.wait_gone(&CSV, "back/back.v2.0.0");
    assert_eq!(
        (it.get(&DEPLOYMENT, &name).text(IMAGE), it.get(&CONFIG_MAP, "back/own").text("/data/version")),
        ("example.com/back:1.0.0", "1")
    );
    assert_eq!(
        (it.get(&widget, "back/one"), &it.get(&SERVICE_ACCOUNT, &name)["metadata"]["uid"]),
        (data, &account["metadata"]["uid"])
    );
    let owned = |kind, csv: &str| it.list(kind, "back", &format!("olm.owner={csv}")).len();
    assert_eq!((owned(&VALIDATING_WEBHOOK, a.name()), owned(&ROLE, a.name())), (1, 1));
    eventually(|| (owned(&ROLE, b.name()) == 0).then_some(()).ok_or("the failed version's role is left".into()));
    assert_eq!(
        (it.list(&INSTALL_PLAN, "back", "").len(), &it.get(&SUBSCRIPTION, &name)["status"]["rejectedCSVs"]),
        (3, &json!([b.name()]))
    );
    it.patch(&SUBSCRIPTION, &name, json!({"metadata": {"annotations": {"olm.operatorframework.io/retry": "1"}}}));
    it.wait(&SUBSCRIPTION, &name, "/status/installPlanGeneration", 4);
}

#[test]
fn a_rollback_is_refused_when_the_old_api_is_no_longer_served() {
    let (it, [a, mut b]) = (cluster(), versions("onlyup"));
    let (name, schema) = (start(it, &a, brisk_rollback()), json!({"openAPIV3Schema": {"type": "object"}}));
    b.csv["spec"]["customresourcedefinitions"]["owned"][0]["version"] = "v2".into();
    b.objects[0]["spec"]["versions"] = json!([{"name": "v1", "served": false, "storage": false, "schema": schema}, {"name": "v2", "served": true, "storage": true, "schema": schema}]);
    it.registry.publish("onlyup", &[&a, &unpullable(b)]);
    it.wait_condition(
        &SUBSCRIPTION,
        &name,
        "RollbackRefused",
        "version v1 of CRD widgets.onlyup.example.com, which is no longer served",
    );
    assert_eq!(it.get(&DEPLOYMENT, &name).text(IMAGE), "unpullable");
}

#[test]
fn ready_follows_the_generation_and_the_operators_health() {
    let (it, [a]) = (cluster(), versions("truthful"));
    let name = start(it, &a, json!({}));
    let ready = |kind: &olm_api::Kind, name: &str, wanted: &str| {
        let is_it = |it: &Value, condition: &Value| {
            condition["type"] == "Ready"
                && condition["status"] == wanted
                && condition["observedGeneration"] == it["metadata"]["generation"]
        };
        it.wait_until(kind, name, |it| {
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
                && it.list("/status/conditions").iter().any(|condition| is_it(it, condition))
        });
    };
    ready(&CATALOG_SOURCE, "truthful/catalog", "True");
    it.subscribe("truthful", "truthful", json!({"channel": "absent"}));
    ready(&SUBSCRIPTION, &name, "False");
    it.subscribe("truthful", "truthful", json!({}));
    ready(&SUBSCRIPTION, &name, "True");
    it.delete(&CRD, "widgets.truthful.example.com");
    ready(&SUBSCRIPTION, &name, "False");
    it.catalog("truthful", &format!("{}/truthful/absent:1", it.registry.host));
    ready(&CATALOG_SOURCE, "truthful/catalog", "False");
}

#[test]
fn a_manual_subscription_freezes_its_namespace_unless_plans_are_independent() {
    let (it, [frozen], [free]) = (spare(), versions("frozen"), versions("free"));
    for (namespace, is_independent) in [("apart", true), ("together", false)] {
        offer(&it, namespace, &[&frozen, &free]);
        it.subscribe(namespace, "frozen", json!({"installPlanApproval": "Manual"}));
        it.subscribe(namespace, "free", json!({}));
        let mut daemon = it.daemon(&[&format!("--feature-gates=IndependentInstallPlans={is_independent}")]);
        it.wait_condition(&SUBSCRIPTION, &format!("{namespace}/frozen"), "Stalled", "awaits approval");
        if is_independent {
            it.wait_succeeded("apart/free.v1.0.0");
            assert!(it.get(&CSV, "apart/frozen.v1.0.0").is_null());
            it.subscribe(namespace, "frozen", json!({"installPlanApproval": "Automatic"}));
            it.wait_succeeded("apart/frozen.v1.0.0");
        } else {
            it.wait_condition(&SUBSCRIPTION, "together/free", "Stalled", "awaits approval");
        }
        daemon.terminate();
    }
}

#[test]
fn overrides_survive_an_upgrade() {
    let (it, [a, b]) = (spare(), versions("overridden"));
    let mirrors = it.kubeconfig.with_file_name("mirror.conf");
    std::fs::write(&mirrors, "[[registry]]\nprefix = 'example.com'\nlocation = 'mirror.test/copies'\n").unwrap();
    let _daemon = it.daemon(&[&format!("--registries-conf={}", mirrors.display())]);
    let config = json!({"replicas": 2, "args": ["--level=2"], "priorityClassName": "system-cluster-critical", "imagePullSecrets": [{"name": "login"}], "mirrorImages": true});
    let name = start(&it, &a, json!({"config": config}));
    let manager = json!({"name": "manager", "image": "example.com/overridden:2", "args": ["--level=1", "--other"]});
    it.registry.publish("overridden", &[&a, &b.running(json!({"template": {"spec": {"containers": [manager]}}}))]);
    let spec = &it.wait(&DEPLOYMENT, &name, IMAGE, "mirror.test/copies/overridden:2")["spec"];
    let pod = json!({"priorityClassName": "system-cluster-critical", "imagePullSecrets": [{"name": "login"}], "containers": [{"args": ["--other", "--level=2"]}]});
    assert!(olm_api::json::covers(spec, &json!({"replicas": 2, "template": {"spec": pod}})), "{spec}");
}

#[test]
fn drift_is_repaired_by_choice() {
    let (it, [a]) = (cluster(), versions("drifting"));
    let a = a.shipping("v1", "Service", "metrics", json!({"spec": {"ports": [{"port": 80}]}})).shipping(
        "v1",
        "ConfigMap",
        "own",
        json!({"data": {"a": "1"}}),
    );
    let name = start(it, &a, json!({}));
    let role = Key::of(&it.list(&ROLE, "drifting", "olm.owner=drifting.v1.0.0")[0]).to_string();
    it.patch(&ROLE, &role, json!({"rules": []}));
    it.wait_condition(&SUBSCRIPTION, &name, "Reconciling", "");
    it.subscribe("drifting", "drifting", json!({"drift": "Repair"}));
    it.wait_condition(&SUBSCRIPTION, &name, "Ready", "");
    it.delete(&SERVICE, "drifting/metrics");
    it.patch(&CONFIG_MAP, "drifting/own", json!({"data": {"a": "2"}}));
    it.wait(&SERVICE, "drifting/metrics", "/metadata/ownerReferences/0/name", a.name());
    it.wait(&CONFIG_MAP, "drifting/own", "/data/a", "1");
    it.wait_event("drifting", "DriftRepaired", "Service metrics");
}
