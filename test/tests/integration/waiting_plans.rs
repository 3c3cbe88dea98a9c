//! A plan that waits follows what is now true, and a confirmation applies only to what was shown.

use std::time::Duration;

use olm_api::{Json, Key, kind::*};
use olm_client::Session;
use olm_test::{ControlPlane, block_on, eventually, proxy::Proxy, sample::Sample};
use serde_json::{Value, json};

use crate::support::bundles::{unpullable, versions};
use crate::support::clusters::{shared_cluster, spare_cluster};
use crate::support::subscriptions::{approve, manual_approval, offer, quick_rollback};
use crate::support::waits::wait_until;

/// Installs these bundles, each with a Subscription named as its package, which is then given `spec`.
fn start(cluster: &ControlPlane, namespace: &str, samples: &[&Sample], spec: Value) {
    offer(cluster, namespace, samples);
    for sample in samples {
        cluster.subscribe(namespace, &sample.package, json!({}));
        wait_running(cluster, namespace, sample);
    }
    for sample in samples {
        cluster.subscribe(namespace, &sample.package, spec.clone());
    }
}

#[track_caller]
fn wait_running(cluster: &ControlPlane, namespace: &str, sample: &Sample) {
    let subscription = format!("{namespace}/{}", sample.package);
    cluster.wait(&SUBSCRIPTION, &subscription, "/status/installedCSV", sample.name());
    cluster.wait_succeeded(&format!("{namespace}/{}", sample.name()));
    cluster.wait_until(&SUBSCRIPTION, &subscription, |object| {
        let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        object.list("/status/conditions").iter().any(is_ready)
    });
}

/// Waits for an unfinished plan of exactly these bundles, and returns its name.
#[track_caller]
fn wait_plan(cluster: &ControlPlane, namespace: &str, samples: &[&Sample]) -> String {
    let is_wanted = |plan: &&Value| {
        let names = plan.list("/spec/clusterServiceVersionNames");
        ["RequiresApproval", "Installing"].contains(&plan.text("/status/phase"))
            && names.len() == samples.len()
            && samples.iter().all(|sample| names.contains(&json!(sample.name())))
    };

    eventually(|| {
        let plans = cluster.list(&INSTALL_PLAN, namespace, "");
        let specs: Vec<_> = plans.iter().map(|plan| &plan["spec"]).collect();
        plans.iter().find(is_wanted).map(|plan| Key::of(plan).to_string()).ok_or(json!(specs).to_string())
    })
}

fn has_csv(cluster: &ControlPlane, namespace: &str, sample: &Sample) -> bool {
    cluster.get(&CSV, &format!("{namespace}/{}", sample.name())).is_object()
}

#[test]
fn a_neighbours_plan_does_not_bring_back_a_rejected_version() {
    let cluster = shared_cluster();
    let [left_1, left_2] = versions("nleft");
    let [right_1, right_2] = versions("nright");
    start(cluster, "neighbours", &[&left_1, &right_1], manual_approval());
    cluster.registry.publish("neighbours", &[&left_1, &left_2, &right_1]);
    let own_plan = wait_plan(cluster, "neighbours", &[&left_2]);
    cluster.registry.publish("neighbours", &[&left_1, &left_2, &right_1, &right_2]);
    let shared_plan = wait_plan(cluster, "neighbours", &[&left_2, &right_2]);
    approve(cluster, &own_plan);
    wait_running(cluster, "neighbours", &left_2);

    cluster.olm_ok("rollback nleft -n neighbours -y");

    cluster.wait_gone(&INSTALL_PLAN, &shared_plan);
    cluster.wait_event("neighbours", "InstallPlanWithdrawn", "nleft.v2.0.0 is rejected");
    approve(cluster, &wait_plan(cluster, "neighbours", &[&right_2]));
    wait_running(cluster, "neighbours", &right_2);
    wait_running(cluster, "neighbours", &left_1);
}

#[test]
fn a_plan_is_withdrawn_when_the_version_that_it_needs_is_rolled_back() {
    let cluster = shared_cluster();
    let [base_1, base_2] = versions("nbase");
    let [user_1, user_2] = versions("nuser");
    let user_2 = user_2.needing("olm.package", json!({"packageName": "nbase", "version": ">=2.0.0"}));
    start(cluster, "needs", &[&base_1, &user_1], json!({}));
    cluster.registry.publish("needs", &[&base_1, &base_2, &user_1]);
    wait_running(cluster, "needs", &base_2);
    cluster.subscribe("needs", "nuser", manual_approval());
    cluster.registry.publish("needs", &[&base_1, &base_2, &user_1, &user_2]);
    let plan = wait_plan(cluster, "needs", &[&user_2]);

    cluster.patch(&SUBSCRIPTION, "needs/nbase", json!({"spec": {"rejectedCSVs": [base_2.name()]}}));

    cluster.wait_gone(&INSTALL_PLAN, &plan);
    cluster.wait(&SUBSCRIPTION, "needs/nuser", "/status/currentCSV", user_1.name());
}

#[test]
fn a_waiting_plan_follows_the_catalog_and_the_channel_but_outlasts_an_outage() {
    let cluster = shared_cluster();
    let [first, second, third] = versions("follows");
    start(cluster, "follows", &[&first], manual_approval());
    cluster.registry.publish("follows", &[&first, &second]);
    let withdrawn = wait_plan(cluster, "follows", &[&second]);

    let image = cluster.registry.publish("follows", &[&first, &third]);
    cluster.wait_gone(&INSTALL_PLAN, &withdrawn);
    let plan = wait_plan(cluster, "follows", &[&third]);

    cluster.delete(&CATALOG_SOURCE, "follows/catalog");
    cluster.wait_condition(&SUBSCRIPTION, "follows/follows", "CatalogSourcesUnhealthy", "");
    cluster.catalog("follows", &format!("{}/follows/absent:1", cluster.registry.host));
    cluster.wait_condition(&SUBSCRIPTION, "follows/follows", "CatalogSourcesUnhealthy", "catalog unhealthy");
    cluster.catalog("follows", &image);
    cluster.wait(&SUBSCRIPTION, "follows/follows", "/status/catalogHealth/0/healthy", true);
    assert!(cluster.get(&INSTALL_PLAN, &plan).is_object());

    cluster.patch(&SUBSCRIPTION, "follows/follows", json!({"spec": {"channel": "other"}}));
    cluster.wait_gone(&INSTALL_PLAN, &plan);
}

#[test]
fn an_approval_that_is_seen_before_a_rejection_installs_nothing() {
    let cluster = spare_cluster();
    let proxy = Proxy::start(&cluster);
    let _daemon = cluster.daemon(&[&proxy.flag()]);
    let [first, second] = versions("raced");
    start(&cluster, "raced", &[&first], manual_approval());
    cluster.registry.publish("raced", &[&first, &second]);
    let plan = wait_plan(&cluster, "raced", &[&second]);
    cluster.wait_condition(&SUBSCRIPTION, "raced/raced", "Ready", "awaits approval");

    proxy.holding_back(&SUBSCRIPTION, || {
        cluster.patch(&SUBSCRIPTION, "raced/raced", json!({"spec": {"rejectedCSVs": [second.name()]}}));
        let earlier = proxy.writes().len();
        approve(&cluster, &plan);

        // The daemon reports the approval on the Subscription after it has decided what to do about it.
        wait_until("the daemon sees the approval", || {
            proxy.writes()[earlier..].iter().any(|write| write.ends_with("/raced/status"))
        });
        assert_eq!(cluster.get(&INSTALL_PLAN, &plan)["status"]["phase"], "RequiresApproval");
    });

    cluster.wait_gone(&INSTALL_PLAN, &plan);
    assert!(!has_csv(&cluster, "raced", &second));
}

#[test]
fn a_subscription_restored_without_its_status_remembers_what_failed() {
    let cluster = shared_cluster();
    let [first, second] = versions("recalls");
    let second = unpullable(second);
    start(cluster, "recalls", &[&first], quick_rollback());
    cluster.registry.publish("recalls", &[&first, &second]);
    cluster.wait_condition(&SUBSCRIPTION, "recalls/recalls", "Stalled", "recalls.v1.0.0 is running, because");

    let backup = cluster.get(&SUBSCRIPTION, "recalls/recalls");
    cluster.delete(&SUBSCRIPTION, "recalls/recalls");
    let restored = json!({"metadata": {"annotations": backup["metadata"]["annotations"]}, "spec": backup["spec"]});
    cluster.apply(&SUBSCRIPTION, "recalls/recalls", restored);

    let settled = cluster.wait(&SUBSCRIPTION, "recalls/recalls", "/status/observedGeneration", 1);
    assert_eq!(settled["status"]["rejectedCSVs"], json!([second.name()]));
    cluster.wait_condition(&SUBSCRIPTION, "recalls/recalls", "Stalled", "recalls.v1.0.0 is running, because");

    let retry = json!({"metadata": {"annotations": {olm_api::labels::RETRY: "1"}}});
    cluster.patch(&SUBSCRIPTION, "recalls/recalls", retry);
    cluster.wait(&SUBSCRIPTION, "recalls/recalls", "/status/currentCSV", second.name());
}

#[test]
fn a_plan_that_waits_for_rights_outlasts_later_plans() {
    let cluster = shared_cluster();
    let [scoped] = versions("unprivileged");
    offer(cluster, "rights", &[&scoped]);
    cluster.apply(&SERVICE_ACCOUNT, "rights/installer", json!({}));
    cluster.patch(&OPERATOR_GROUP, "rights/group", json!({"spec": {"serviceAccountName": "installer"}}));
    let only_csvs = json!({"apiGroups": ["operators.coreos.com"], "resources": ["*"], "verbs": ["*"]});
    cluster.apply(&ROLE, "rights/installer", json!({"rules": [only_csvs]}));
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "installer"});
    let account = json!({"kind": "ServiceAccount", "name": "installer", "namespace": "rights"});
    cluster.apply(&ROLE_BINDING, "rights/installer", json!({"roleRef": role, "subjects": [account]}));
    cluster.subscribe("rights", "unprivileged", json!({}));
    cluster.wait_condition(&SUBSCRIPTION, "rights/unprivileged", "InstallPlanPending", "forbidden");
    let plan = wait_plan(cluster, "rights", &[&scoped]);

    for generation in 2..=7 {
        let spec = json!({
            "approval": "Automatic",
            "approved": true,
            "clusterServiceVersionNames": [],
            "generation": generation,
        });
        cluster.apply(&INSTALL_PLAN, &format!("rights/later-{generation}"), json!({"spec": spec}));
    }

    cluster.wait_gone(&INSTALL_PLAN, "rights/later-2");
    assert!(cluster.get(&INSTALL_PLAN, &plan).is_object());
}

#[test]
fn a_confirmation_of_something_that_has_changed_is_refused() {
    let cluster = shared_cluster();
    let [first, second, third, fourth] = versions("shown");
    let session = Session {
        client: cluster.0.clone(),
        context: String::new(),
        namespace: "shown".into(),
        timeout: Duration::ZERO,
    };
    let look = || block_on(session.find("shown", "shown")).unwrap();
    start(cluster, "shown", &[&first], json!({}));
    cluster.registry.publish("shown", &[&first, &second]);
    wait_running(cluster, "shown", &second);

    let shown = look();
    cluster.registry.publish("shown", &[&first, &second, &third]);
    wait_running(cluster, "shown", &third);
    let refusal = block_on(session.roll_back(shown.api, &shown.key(), &shown.rollback.clone().unwrap())).unwrap_err();
    assert!(refusal.to_string().contains("now go from shown.v3.0.0 to shown.v2.0.0"), "{refusal}");
    assert_eq!(cluster.get(&SUBSCRIPTION, "shown/shown")["spec"]["rejectedCSVs"], Value::Null);

    cluster.subscribe("shown", "shown", manual_approval());
    cluster.registry.publish("shown", &[&first, &second, &third, &fourth]);
    let pending = eventually(|| look().pending.ok_or("no plan awaits approval".into()));
    let plan = Key::new("shown", &pending.plan);
    let mut steps = cluster.get(&INSTALL_PLAN, &plan.to_string())["status"]["plan"].clone();
    steps.items().pop();
    cluster.patch_status(&INSTALL_PLAN, &plan.to_string(), json!({"plan": steps}));
    let refusal = block_on(session.approve(&plan, &pending.fingerprint)).unwrap_err();
    assert!(refusal.to_string().contains("no longer as it was shown"), "{refusal}");
    assert_eq!(cluster.get(&INSTALL_PLAN, &plan.to_string())["spec"]["approved"], false);
}

const UNFIT: &str = "99.0.0";

/// A bundle that needs a newer Kubernetes than there is, so that its plan is held.
fn unfit(sample: Sample) -> Sample {
    sample.with(json!({"minKubeVersion": UNFIT}))
}

#[test]
fn a_held_plan_says_why_lets_its_neighbour_go_on_and_gives_way_to_a_pin() {
    let cluster = shared_cluster();
    let [unfit_1, unfit_2] = versions("hunfit");
    let unfit_2 = unfit(unfit_2);
    let [fit_1, fit_2] = versions("hfit");
    start(cluster, "hshared", &[&unfit_1, &fit_1], json!({}));

    cluster.registry.publish("hshared", &[&unfit_1, &unfit_2, &fit_1, &fit_2]);

    wait_running(cluster, "hshared", &fit_2);
    let held = wait_plan(cluster, "hshared", &[&unfit_2, &fit_2]);
    cluster.wait_condition(&SUBSCRIPTION, "hshared/hunfit", "Stalled", UNFIT);
    let (code, _, errors) = cluster.olm("upgrade hunfit -n hshared");
    assert!(code == 5 && errors.contains(UNFIT), "{code}: {errors}");

    cluster.patch(&SUBSCRIPTION, "hshared/hunfit", json!({"spec": {"version": "1.0.0"}}));
    cluster.wait_gone(&INSTALL_PLAN, &held);
    wait_running(cluster, "hshared", &unfit_1);
}

#[test]
fn with_on_failure_a_newer_version_is_taken_past_a_held_one() {
    let cluster = shared_cluster();
    let [first, second, third, fourth] = versions("hpast");
    let second = unfit(second);
    let third = unfit(third);
    start(cluster, "hpast", &[&first], json!({"onFailure": "Retry"}));

    // The plan for the third version stands, although resolving from scratch would choose the second.
    cluster.registry.publish("hpast", &[&first, &second, &third]);
    cluster.wait(&SUBSCRIPTION, "hpast/hpast", "/status/currentCSV", third.name());
    cluster.wait_condition(&SUBSCRIPTION, "hpast/hpast", "InstallPlanFailed", UNFIT);

    cluster.registry.publish("hpast", &[&first, &second, &third, &fourth]);
    wait_running(cluster, "hpast", &fourth);
    assert_eq!(cluster.get(&SUBSCRIPTION, "hpast/hpast")["status"]["installPlanGeneration"], 4);
}

#[test]
fn a_rollback_gives_up_a_held_upgrade_and_leaves_the_version_that_runs() {
    let cluster = shared_cluster();
    let [first, second, third] = versions("hgivenup");
    let third = unfit(third);
    start(cluster, "hgivenup", &[&first], json!({}));
    cluster.registry.publish("hgivenup", &[&first, &second, &third]);
    cluster.wait_condition(&SUBSCRIPTION, "hgivenup/hgivenup", "Stalled", UNFIT);
    let held = wait_plan(cluster, "hgivenup", &[&third]);

    cluster.olm_ok("rollback hgivenup -n hgivenup -y");

    cluster.wait_gone(&INSTALL_PLAN, &held);
    wait_running(cluster, "hgivenup", &second);
}

#[test]
fn a_first_install_that_is_held_with_its_csv_lets_go_of_its_neighbour() {
    let cluster = shared_cluster();
    let [held] = versions("bunfit").map(unfit);
    let [fit] = versions("bfit");
    cluster.namespace("begun", &["begun"]);
    for package in ["bunfit", "bfit"] {
        cluster.subscribe("begun", package, json!({}));
        cluster.wait_condition(&SUBSCRIPTION, &format!("begun/{package}"), "CatalogSourcesUnhealthy", "");
    }

    offer(cluster, "begun", &[&held, &fit]);

    wait_running(cluster, "begun", &fit);
    cluster.wait_condition(&SUBSCRIPTION, "begun/bunfit", "Stalled", UNFIT);
    let plan = cluster.get(&INSTALL_PLAN, &wait_plan(cluster, "begun", &[&held]));
    assert!(plan.list("/status/plan").iter().all(|step| step["resolving"] == held.name()), "{plan}");
}
