//! Each operator is held by itself, though it may share a namespace or a plan with others, or depend on one.

use olm_api::{Json, kind};
use olm_test::{ControlPlane, sample::Sample};
use serde_json::{Value, json};

use super::operator::{Api, Operator, condition};
use crate::support::{
    bundles::{versions, with_webhook},
    clusters::shared_cluster,
    extensions,
    objects::role_ref,
    subscriptions::{approve, offer},
};

struct Namespace<'a> {
    cluster: &'a ControlPlane,
    name: &'a str,
}

impl Namespace<'_> {
    fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.name)
    }

    fn install(&self, operators: &[(&Sample, Value)]) {
        offer(self.cluster, self.name, &operators.iter().map(|(sample, _)| *sample).collect::<Vec<_>>());

        for (sample, spec) in operators {
            self.cluster.subscribe(self.name, &sample.package, spec.clone());
            self.wait_running(sample);
        }
    }

    fn set(&self, sample: &Sample, spec: Value) {
        self.cluster.patch(&kind::SUBSCRIPTION, &self.key(&sample.package), json!({"spec": spec}));
    }

    #[track_caller]
    fn wait_running(&self, sample: &Sample) {
        self.cluster.wait_succeeded(&self.key(sample.name()));
    }

    fn has(&self, sample: &Sample) -> bool {
        !self.cluster.get(&kind::CSV, &self.key(sample.name())).is_null()
    }

    /// Waits until a Subscription has a plan for exactly these CSVs, and returns the plan's `namespace/name`.
    #[track_caller]
    fn wait_plan(&self, owner: &Sample, planned: &[&Sample]) -> String {
        let plan_of = |subscription: &Value| self.key(subscription.text("/status/installPlanRef/name"));
        let names: Vec<_> = planned.iter().map(|sample| sample.name()).collect();

        plan_of(&self.cluster.wait_until(&kind::SUBSCRIPTION, &self.key(&owner.package), |subscription| {
            subscription["status"]["installPlanRef"].is_object()
                && self.cluster.get(&kind::INSTALL_PLAN, &plan_of(subscription))["spec"]["clusterServiceVersionNames"]
                    == json!(names)
        }))
    }
}

#[test]
fn a_held_operator_is_not_dragged_along_and_holds_only_what_needs_it() {
    let namespace = Namespace { cluster: shared_cluster(), name: "hneighbours" };
    let [db_1, db_2] = versions("hndb");
    let [app_1, app_2] = versions("hnapp");
    let [hook_1, hook_2] = versions("hnhook");
    let app_2 = app_2.needing("olm.package", json!({"packageName": "hndb", "version": ">=2.0.0"}));
    let hook_2 = with_webhook(hook_2);

    // Both versions ship this binding, so it is no new right.
    let binding =
        json!({"roleRef": role_ref("ClusterRole", "view"), "subjects": [{"kind": "ServiceAccount", "name": "hnweb"}]});
    let [web_1, web_2] = versions("hnweb")
        .map(|sample| sample.shipping("rbac.authorization.k8s.io/v1", "RoleBinding", "viewer", binding.clone()));

    let careful = json!({"upgrades": {"holdNewRights": true}});
    namespace.install(&[
        (&db_1, json!({"suspend": true})),
        (&app_1, json!({})),
        (&hook_1, careful.clone()),
        (&web_1, careful),
    ]);
    namespace
        .cluster
        .registry
        .publish(namespace.name, &[&db_1, &db_2, &app_1, &app_2, &hook_1, &hook_2, &web_1, &web_2]);

    namespace.wait_running(&web_2);
    let plan = namespace.wait_plan(&hook_2, &[&hook_2]);
    assert!(![&db_2, &app_2, &hook_2].iter().any(|sample| namespace.has(sample)));

    namespace.set(&db_1, json!({"suspend": false}));
    namespace.wait_running(&db_2);
    namespace.wait_running(&app_2);
    assert!(!namespace.has(&hook_2));

    approve(namespace.cluster, &plan);
    namespace.wait_running(&hook_2);
}

#[test]
fn a_shared_plan_is_divided_when_one_of_its_upgrades_is_held() {
    let namespace = Namespace { cluster: shared_cluster(), name: "hdivided" };
    let [app_1, app_2] = versions("hdapp");
    let [db_1, db_2] = versions("hddb");

    namespace.install(&[(&app_1, json!({})), (&db_1, json!({}))]);
    namespace.set(&db_1, json!({"installPlanApproval": "Manual"}));
    namespace.cluster.registry.publish(namespace.name, &[&app_1, &app_2, &db_1, &db_2]);
    namespace.wait_plan(&db_2, &[&app_2, &db_2]);

    namespace.set(&db_1, json!({"suspend": true}));
    approve(namespace.cluster, &namespace.wait_plan(&db_2, &[&db_2]));
    approve(namespace.cluster, &namespace.wait_plan(&app_2, &[&app_2]));
    namespace.wait_running(&app_2);
    assert!(!namespace.has(&db_2));

    namespace.set(&db_1, json!({"suspend": false}));
    namespace.wait_running(&db_2);
}

#[test]
fn an_extension_stays_ready_while_its_upgrade_waits_for_a_held_dependency() {
    let cluster = shared_cluster();
    let db = Operator::new(cluster, Api::Extension, "hxdb");
    let app = Operator::new(cluster, Api::Extension, "hxapp");
    let [db_1, db_2] = versions(&db.name);
    let [app_1, app_2] = versions(&app.name);
    let app_2 = app_2.needing("olm.package", json!({"packageName": db.name, "version": ">=2.0.0"}));

    db.install(&db_1, json!({"suspend": true}));
    app.install(&app_1, json!({}));
    db.offer(&[&db_1, &db_2]);
    extensions::publish(cluster, &app.name, &[&app_1, &app_2, &db_1, &db_2]);

    let waiting = app.wait_until(|extension| condition(extension, "Ready")["reason"] == "UpgradeHeld");
    assert_eq!(condition(&waiting, "Ready")["status"], "True");
    assert!(waiting.text("/status/waiting/message").contains("hxdbv1.v2.0.0 is held by spec.suspend"), "{waiting}");

    db.set(json!({"suspend": false}));
    app.wait_running("2.0.0");
}
