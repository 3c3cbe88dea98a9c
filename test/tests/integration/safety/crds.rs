//! A change of a CRD never drops a stored value.

use olm_api::{Json, kind::*};
use olm_test::{ControlPlane, sample::Sample};
use serde_json::{Value, json};

use super::{Api, Operator, through_both_apis, with_fields};
use crate::support::bundles::webhook_definition;
use crate::support::extensions;
use crate::support::objects::NOT_COPIED;
use crate::support::subscriptions::offer;

fn integer() -> Value {
    json!({"type": "integer"})
}

through_both_apis!(an_upgrade_that_would_prune_a_value_waits_until_it_is_mended_or_accepted);
fn an_upgrade_that_would_prune_a_value_waits_until_it_is_mended_or_accepted(api: Api) {
    let operator = Operator::new(api, "pruning");
    let cluster = operator.cluster;
    let defaulted = json!({"type": "integer", "default": 1});

    let first = with_fields(operator.bundle(1), json!({"size": integer(), "colour": integer(), "level": defaulted}));
    let second = with_fields(operator.bundle(2), json!({"size": integer()}));
    let third = with_fields(operator.bundle(3), json!({"other": integer()}));

    operator.install(&first, "Ignore");
    let widgets = operator.widgets();
    let widget = operator.own("one");
    cluster.apply(&widgets, &widget, json!({"spec": {"size": 9, "colour": 7}}));

    operator.offer(&[&first, &second]);
    operator.wait_held(&format!("{widget} (spec.colour);"));
    assert_eq!(cluster.get(&widgets, &widget)["spec"]["colour"], 7);
    assert_eq!(operator.crd_generation(), 1);
    assert!(operator.image().ends_with(":1.0.0"));

    cluster.patch(&widgets, &widget, json!({"spec": {"colour": null}}));
    operator.wait_running(&second);

    // Consent for one version is none for the next.
    operator.annotate("olm.operatorframework.io/accept-data-loss", second.name());
    operator.offer(&[&first, &second, &third]);
    operator.wait_held(&format!("{widget} (spec.size);"));

    operator.annotate("olm.operatorframework.io/accept-data-loss", third.name());
    operator.wait_running(&third);
}

/// Subscribes to a bundle in another namespace, which watches only itself, and returns the Subscription's name.
fn subscribe_elsewhere(operator: &Operator, suffix: &str, bundle: &Sample) -> String {
    let namespace = format!("{}-{suffix}", operator.name);

    offer(operator.cluster, &namespace, &[bundle]);
    operator.cluster.subscribe(&namespace, &operator.name, json!({}));
    format!("{namespace}/{}", operator.name)
}

#[test]
fn an_older_operator_runs_on_the_newer_crd_if_its_versions_are_served() {
    let operator = Operator::new(Api::V0, "newer-crd");
    let cluster = operator.cluster;

    operator.install(&with_fields(operator.bundle(3), json!({"metricsConfig": integer()})), "Ignore");
    let widget = cluster.apply(&operator.widgets(), &operator.own("bridge"), json!({"spec": {"metricsConfig": 1}}));

    let older = subscribe_elsewhere(&operator, "older", &operator.bundle(2));
    cluster.wait_condition(&SUBSCRIPTION, &older, "Ready", "is running");

    let mut oldest = operator.bundle(1);
    oldest.objects[0]["spec"]["versions"][0]["name"] = "v1alpha1".into();
    oldest.csv["spec"]["customresourcedefinitions"]["owned"][0]["version"] = "v1alpha1".into();
    let oldest = subscribe_elsewhere(&operator, "oldest", &oldest);
    cluster.wait_condition(&SUBSCRIPTION, &oldest, "InstallPlanPending", "is never moved back");

    assert_eq!(operator.crd_generation(), 1);
    assert_eq!(cluster.get(&operator.widgets(), &operator.own("bridge")), widget);
}

#[test]
fn an_install_that_its_group_is_bound_to_refuse_changes_no_crd() {
    let operator = Operator::new(Api::V0, "second-copy");
    let cluster = operator.cluster;
    operator.install(&operator.bundle(1), "Ignore");

    let newer = with_fields(operator.bundle(2), json!({"size": integer(), "colour": integer()}));
    offer(cluster, "second-copy-rival", &[&newer]);
    cluster.namespace("second-copy-rival", &[&operator.name]);
    cluster.wait(&OPERATOR_GROUP, "second-copy-rival/group", "/status/namespaces/0", operator.name.as_str());
    cluster.subscribe("second-copy-rival", &operator.name, json!({}));

    let subscription = format!("second-copy-rival/{}", operator.name);
    cluster.wait_condition(&SUBSCRIPTION, &subscription, "InstallPlanPending", "intersecting operatorgroups");
    assert_eq!(operator.crd_generation(), 1);
}

through_both_apis!(an_upgrade_that_cannot_run_is_not_started);
fn an_upgrade_that_cannot_run_is_not_started(api: Api) {
    let only_all_namespaces = json!({"installModes": [{"type": "AllNamespaces", "supported": true}]});
    let cases = [
        ("too-new", json!({"minKubeVersion": "99.0.0"}), "minKubeVersion is 99.0.0"),
        ("wrong-mode", only_all_namespaces, "OwnNamespace InstallModeType not supported"),
    ];

    for (stem, spec, cause) in cases {
        let operator = Operator::new(api, stem);
        let first = operator.bundle(1);
        let second = with_fields(operator.bundle(2), json!({"size": integer(), "colour": integer()})).with(spec);

        operator.install(&first, "Ignore");
        operator.offer(&[&first, &second]);

        let (kind, name) = operator.request();
        let names_the_cause = |request: &Value| request["status"]["conditions"].to_string().contains(cause);
        operator.cluster.wait_until(&kind, &name, names_the_cause);

        assert_eq!(operator.crd_generation(), 1);
        assert!(operator.image().ends_with(":1.0.0"));

        let csvs = operator.cluster.list(&CSV, &operator.name, NOT_COPIED);
        let phases: Vec<_> = csvs.iter().map(|csv| csv.text("/status/phase")).collect();
        assert_eq!(phases, if api == Api::V0 { vec!["Succeeded"] } else { vec![] });
    }
}

/// Moves the Widget API to a stored version `v2` with another field, and to a webhook that converts between the two.
fn with_conversion(operator: &Operator, mut bundle: Sample) -> Sample {
    let mut old_version = bundle.objects[0]["spec"]["versions"][0].take();
    let mut new_version = old_version.clone();
    old_version["storage"] = false.into();
    new_version["name"] = "v2".into();
    new_version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"] = json!({"replicas": integer()});
    bundle.objects[0]["spec"]["versions"] = json!([old_version, new_version]);

    let mut webhook = webhook_definition(&bundle, "ConversionWebhook");
    webhook["conversionCRDs"] = json!([operator.crd()]);
    bundle.with(json!({"webhookdefinitions": [webhook]}))
}

through_both_apis!(a_new_stored_version_is_never_without_its_conversion_webhook);
fn a_new_stored_version_is_never_without_its_conversion_webhook(api: Api) {
    // A conversion webhook is only for an operator that watches all namespaces, and this one can never answer. Garbage
    // collection would wait for it, so the test has a cluster of its own.
    let cluster = &ControlPlane::start();
    let _daemon = cluster.daemon(&[]);
    let operator = Operator { cluster, api, name: "converted".into() };
    let all_namespaces = json!({"installModes": [{"type": "AllNamespaces", "supported": true}]});
    let first = with_fields(operator.bundle(1), json!({"size": integer()})).with(all_namespaces.clone());
    let second = with_fields(operator.bundle(2), json!({"size": integer()})).with(all_namespaces);
    let second = with_conversion(&operator, second);

    cluster.namespace("converted", &[]);
    operator.offer(&[&first]);
    match api {
        Api::V0 => cluster.subscribe("converted", "converted", json!({})),
        Api::V1 => extensions::apply(cluster, "converted", json!({}), json!({})),
    }
    operator.wait_running(&first);

    operator.offer(&[&first, &second]);
    let stores_v2 = |crd: &Value| crd["spec"]["versions"][1]["storage"] == true;
    let upgraded = cluster.wait_until(&CRD, &operator.crd(), stores_v2);
    assert_eq!(upgraded["spec"]["conversion"]["strategy"], "Webhook");
    operator.wait_running(&second);

    let (kind, name) = operator.request();
    cluster.patch(&kind, &name, json!({"spec": {"rejectedCSVs": [second.name()]}}));
    let is_refused = |request: &Value| request["status"].to_string().contains("without its conversion webhook");
    cluster.wait_until(&kind, &name, is_refused);
    assert_eq!(cluster.get(&CRD, &operator.crd())["spec"]["conversion"]["strategy"], "Webhook");
}

#[test]
fn an_extension_goes_back_from_a_crd_that_the_api_server_refused() {
    let operator = Operator::new(Api::V1, "invalid-crd");
    let first = with_fields(operator.bundle(1), json!({"size": integer()}));
    let invalid = json!({"type": "integer", "default": "no number"});
    let second = with_fields(operator.bundle(2), json!({"size": integer(), "level": invalid}));

    operator.install(&first, "Ignore");
    operator.offer(&[&first, &second]);
    operator.wait_held("is invalid");

    operator.olm("rollback", "-y");
    operator.wait_held("Desired state reached");
    assert_eq!(operator.crd_generation(), 1);
}
