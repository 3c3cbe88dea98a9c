//! Each way by which content reaches the daemon, under a policy that rejects what it does not list.

use std::process::Command;

use olm_api::{Json, Kind, kind::*};
use olm_catalog::{Property, fbc};
use olm_test::{ControlPlane, Daemon, catalog::write_tree, chart::TestChart, eventually, free_port, sample::Sample};
use serde_json::{Value, json};

use super::{Format, Publisher, anything, signed};
use crate::support::bundles::{package_manifest, versions, with_config_map};
use crate::support::clusters::{client_errors, spare_cluster};
use crate::support::extensions::{self, apply_catalog, apply_chart, uninstall, wait_installed};
use crate::support::subscriptions::{approve, manual_approval};
use crate::support::waits::wait_for_any;

const ADVERTISE: &str = "--advertise-address=127.0.0.1";
const REFUSED: &str = "SignatureRefused";

fn start(cluster: &ControlPlane, publisher: &Publisher, scopes: Value) -> Daemon {
    cluster.daemon(&[ADVERTISE, &format!("--signature-policy={}", publisher.policy(scopes).display())])
}

/// Waits until `Ready` has this status and is about a refusal, with these words. Returns the object.
#[track_caller]
fn wait_refusal(cluster: &ControlPlane, kind: &Kind, name: &str, ready: &str, words: &str) -> Value {
    cluster.wait_until(kind, name, |object| {
        object.list("/status/conditions").iter().any(|condition| {
            let is_refusal = condition["type"] == "Ready" && condition["reason"] == REFUSED;
            is_refusal && condition["status"] == ready && condition.text("/message").contains(words)
        })
    })
}

fn bundle_image(cluster: &ControlPlane, package: &str, version: &str) -> String {
    format!("{}/{package}/{package}:v{version}", cluster.registry.host)
}

/// Publishes bundles under the name of their package, with a signed catalog. Returns the catalog's image.
fn publish(cluster: &ControlPlane, publisher: &Publisher, samples: &[&Sample]) -> String {
    let image = cluster.registry.publish(&samples[0].package, samples);
    publisher.sign(&image);
    image
}

fn with_settings(package: &str) -> [Sample; 2] {
    versions(package).map(|sample| with_config_map(sample, "settings", json!({"level": "info"})))
}

#[test]
fn a_new_policy_leaves_running_operators_alone_and_holds_back_what_is_new() {
    let cluster = spare_cluster();
    let publisher = Publisher::new();
    let [old_v0, new_v0] = with_settings("sealed");
    let [old_v1, new_v1] = with_settings("stamped");

    // With no policy, one operator is installed through each API, a plan waits, and a catalog needs a pod.
    let mut daemon = cluster.daemon(&[ADVERTISE]);
    cluster.namespace("sealed", &["sealed"]);
    cluster.catalog("sealed", &cluster.registry.publish("sealed", &[&old_v0]));
    cluster.subscribe(
        "sealed",
        "sealed",
        json!({"drift": "Repair", "onFailure": "Rollback", "rollback": {"stabilityPeriod": "1s"}}),
    );

    cluster.apply(&NAMESPACE, "stamped", json!({}));
    apply_catalog(&cluster, "stamped", &cluster.registry.publish("stamped", &[&old_v1, &new_v1]));
    extensions::apply(&cluster, "stamped", json!({"version": "1.0.0"}), json!({}));

    let waiting = Sample::new("waiting", "1.0.0");
    let data = json!({
        "packages": json!([package_manifest(&waiting)]).to_string(),
        "clusterServiceVersions": json!([waiting.csv]).to_string(),
        "customResourceDefinitions": json!(waiting.objects).to_string(),
    });
    cluster.namespace("unsealed", &["unsealed"]);
    cluster.apply(&CONFIG_MAP, "unsealed/map", json!({"data": data}));
    cluster.apply(
        &CATALOG_SOURCE,
        "unsealed/catalog",
        json!({"spec": {"sourceType": "configmap", "configMap": "map"}}),
    );
    cluster.subscribe("unsealed", "waiting", manual_approval());
    let plan = wait_for_any(&cluster, &INSTALL_PLAN, "unsealed", "");
    let plan = format!("unsealed/{}", plan.text("/metadata/name"));
    cluster.wait(&INSTALL_PLAN, &plan, "/status/phase", "RequiresApproval");

    let opaque = cluster.registry.push("opaque/catalog:latest", &waiting.files(), json!({}));
    cluster.apply(&CATALOG_SOURCE, "unsealed/opaque", json!({"spec": {"sourceType": "grpc", "image": opaque}}));
    let pod = wait_for_any(&cluster, &POD, "unsealed", "olm.catalogSource=opaque");

    // With no policy, the name of an image that only a pod runs is the node's business.
    let spec = json!({"sourceType": "grpc", "address": format!("127.0.0.1:{}", free_port()), "image": "odd/Catalog:1"});
    cluster.apply(&CATALOG_SOURCE, "unsealed/odd", json!({"spec": spec}));
    wait_for_any(&cluster, &POD, "unsealed", "olm.catalogSource=odd");

    cluster.wait_condition(&SUBSCRIPTION, "sealed/sealed", "Ready", "sealed.v1.0.0 is running");
    wait_installed(&cluster, "stamped", "1.0.0");
    for (kind, name) in
        [(CATALOG_SOURCE, "sealed/catalog"), (SUBSCRIPTION, "sealed/sealed"), (CLUSTER_EXTENSION, "stamped")]
    {
        assert!(!cluster.get(&kind, name)["status"].to_string().contains("verification"));
    }

    daemon.terminate();
    let _daemon = start(&cluster, &publisher, json!({&cluster.registry.host: signed()}));

    // The catalogs in the store are no longer served, and no pod serves in their place.
    wait_refusal(&cluster, &CATALOG_SOURCE, "sealed/catalog", "False", "it has no signature");
    wait_refusal(&cluster, &CLUSTER_CATALOG, "stamped", "False", "it has no signature");
    wait_refusal(&cluster, &CATALOG_SOURCE, "unsealed/catalog", "False", "olm.invalid/configmap/unsealed/map");
    cluster.wait_event("sealed", REFUSED, "it has no signature");
    cluster.wait_until(&POD, &format!("unsealed/{}", pod.text("/metadata/name")), |pod| {
        pod.is_null() || pod["metadata"]["deletionTimestamp"].is_string()
    });

    // Even if it is started, the plan that holds a copy of a bundle from that ConfigMap writes nothing.
    approve(&cluster, &plan);
    cluster.patch_status(&INSTALL_PLAN, &plan, json!({"phase": "Installing"}));
    cluster.wait(&INSTALL_PLAN, &plan, "/status/conditions/0/reason", REFUSED);
    assert!(cluster.get(&CSV, "unsealed/waiting.v1.0.0").is_null());

    // The catalogs are signed, but the upgrades in them are not.
    publish(&cluster, &publisher, &[&old_v0, &new_v0]);
    publish(&cluster, &publisher, &[&old_v1, &new_v1]);

    // An edit ends the pause before the ClusterCatalog's next attempt.
    cluster.patch(&CLUSTER_CATALOG, "stamped", json!({"spec": {"source": {"image": {"pollIntervalMinutes": 1}}}}));
    extensions::apply(&cluster, "stamped", json!({"version": ">=1.0.0"}), json!({}));
    wait_refusal(&cluster, &SUBSCRIPTION, "sealed/sealed", "True", "sealed.v1.0.0 is running, but");
    wait_refusal(&cluster, &CLUSTER_EXTENSION, "stamped", "True", "stamped.v1.0.0 is running, but");

    let is_subscriptions_refusal =
        |event: &Value| event["reason"] == REFUSED && event["involvedObject"]["kind"] == "Subscription";
    eventually(|| match cluster.list(&EVENT, "sealed", "").iter().find(|event| is_subscriptions_refusal(event)) {
        Some(_) => Ok(()),
        None => Err("the Subscription has no Event of the refusal".to_owned()),
    });

    cluster.wait_packages();
    for package in ["sealed", "stamped"] {
        let errors = client_errors(&cluster, &format!("upgrade {package} -n {package} --version=2.0.0 -y"));
        assert!(errors.contains("it has no signature"), "{errors}");
        assert!(cluster.olm_ok(&format!("list -n {package}")).contains("Ready, upgrade refused"));
    }

    for settings in ["sealed/settings", "stamped/settings"] {
        cluster.delete(&CONFIG_MAP, settings);
        cluster.wait(&CONFIG_MAP, settings, "/data/level", "info");
    }

    publisher.sign(&bundle_image(&cluster, "sealed", "2.0.0"));
    publisher.sign(&bundle_image(&cluster, "stamped", "2.0.0"));
    cluster.wait(&SUBSCRIPTION, "sealed/sealed", "/status/verification/keys", publisher.keys());
    cluster.wait(&CLUSTER_EXTENSION, "stamped", "/status/install/verification/keys", publisher.keys());
    cluster.wait(&CATALOG_SOURCE, "sealed/catalog", "/status/verification/keys", publisher.keys());
    cluster.wait(&CLUSTER_CATALOG, "stamped", "/status/verification/keys", publisher.keys());

    // What ran before the policy can be gone back to, and is not said to be verified.
    cluster.wait_succeeded("sealed/sealed.v2.0.0");
    cluster.patch(&SUBSCRIPTION, "sealed/sealed", json!({"spec": {"rejectedCSVs": ["sealed.v2.0.0"]}}));
    cluster.patch(&CLUSTER_EXTENSION, "stamped", json!({"spec": {"rejectedCSVs": ["stamped.v2.0.0"]}}));

    let subscription = cluster.wait(&SUBSCRIPTION, "sealed/sealed", "/status/installedCSV", "sealed.v1.0.0");
    assert!(subscription["status"]["verification"].is_null());
    let extension = cluster.wait(&CLUSTER_EXTENSION, "stamped", "/status/install/bundle/version", "1.0.0");
    assert!(extension["status"]["install"]["verification"].is_null());

    uninstall(&cluster, "stamped");
    cluster.delete(&CLUSTER_CATALOG, "stamped");
    cluster.delete(&SUBSCRIPTION, "sealed/sealed");
    cluster.delete(&SUBSCRIPTION, "unsealed/waiting");
    cluster.delete(&INSTALL_PLAN, &plan);
}

#[test]
fn every_way_in_is_under_the_policy() {
    let cluster = spare_cluster();
    let publisher = Publisher::new();
    let host = &cluster.registry.host;
    let node_host = format!("localhost:{}", free_port());

    let exact = json!([{"type": "sigstoreSigned", "keyPath": "cosign.pub", "signedIdentity": {"type": "matchExact"}}]);
    let scopes = json!({
        host: signed(),
        &node_host: signed(),
        format!("{host}/exact"): exact,
        format!("{host}/helm/trusted"): anything(),
    });
    let _daemon = start(&cluster, &publisher, scopes);
    cluster.wait_packages();

    catalogs_that_cannot_be_checked_get_no_pod(&cluster, &publisher, &node_host);
    a_catalogs_signature_covers_the_bundles_that_it_holds(&cluster, &publisher);
    the_client_tells_of_a_bundles_signature(&cluster, &publisher);
    a_bundle_in_no_catalog_is_taken_from_its_image(&cluster, &publisher);
    charts_need_a_signature_or_a_scope(&cluster, &publisher);
    a_helm_release_needs_a_scope_of_its_own(&cluster);
}

fn catalogs_that_cannot_be_checked_get_no_pod(cluster: &ControlPlane, publisher: &Publisher, node_host: &str) {
    cluster.namespace("detours", &["detours"]);
    let apply = |name: &str, spec: Value| {
        let mut source = json!({"spec": spec});
        source["spec"]["sourceType"] = "grpc".into();
        cluster.apply(&CATALOG_SOURCE, &format!("detours/{name}"), source);
    };

    let opaque = cluster.registry.push("detours/opaque:latest", &Sample::new("detour", "1.0.0").files(), json!({}));
    publisher.sign(&opaque);

    let unlisted = format!("127.0.0.1:{}", free_port());
    apply("unlisted", json!({"image": format!("{unlisted}/catalog:latest")}));
    apply("address", json!({"address": unlisted, "image": opaque}));
    apply("on-node", json!({"image": format!("{node_host}/catalog:latest")}));
    apply("denied", json!({"image": format!("{}/private/detour:latest", cluster.registry.host)}));
    apply("opaque", json!({"image": opaque}));

    wait_refusal(cluster, &CATALOG_SOURCE, "detours/unlisted", "False", "rejected");
    wait_refusal(cluster, &CATALOG_SOURCE, "detours/address", "False", "a catalog at a gRPC address cannot be signed");
    wait_refusal(cluster, &CATALOG_SOURCE, "detours/on-node", "False", "the daemon cannot check its signature");
    cluster.wait_condition(&CATALOG_SOURCE, "detours/denied", "Reconciling", "never left to a pod");
    cluster.wait_condition(&CATALOG_SOURCE, "detours/opaque", "Reconciling", "never left to a pod");
    assert_eq!(cluster.list(&POD, "detours", ""), [Value::Null; 0]);
}

fn a_catalogs_signature_covers_the_bundles_that_it_holds(cluster: &ControlPlane, publisher: &Publisher) {
    let sample = Sample::new("held-inline", "1.0.0");
    let manifests = [vec![sample.csv.clone()], sample.objects.clone()].concat();
    let documents = [
        fbc::package("held-inline", "stable"),
        json!({"schema": "olm.channel", "package": "held-inline", "name": "stable", "entries": [{"name": sample.name()}]}),
        fbc::bundle("held-inline", sample.name(), "", &[Property::package("held-inline", "1.0.0")], &manifests),
    ];
    let image = cluster.registry.push_catalog("held-inline", &documents);
    publisher.sign_as(&image, &image, Format::Referrer);

    cluster.namespace("held-inline", &["held-inline"]);
    cluster.catalog("held-inline", &image);
    cluster.subscribe("held-inline", "held-inline", json!({}));

    let subscription = cluster.wait(&SUBSCRIPTION, "held-inline/held-inline", "/status/verification/verified", true);
    assert!(subscription.text("/status/verification/image").starts_with(&image.replace(":latest", "@sha256:")));
}

/// The policy wants this bundle's signature to name its tag, although its plan names it by digest.
fn the_client_tells_of_a_bundles_signature(cluster: &ControlPlane, publisher: &Publisher) {
    cluster.namespace("exact", &["exact"]);
    cluster.catalog("exact", &publish(cluster, publisher, &[&Sample::new("exact", "1.0.0")]));
    cluster.wait_condition(&CATALOG_SOURCE, "exact/catalog", "Ready", "1 package");

    let errors = client_errors(cluster, "install exact -n exact -y");
    assert!(errors.contains("it has no signature"), "{errors}");
    assert!(cluster.get(&SUBSCRIPTION, "exact/exact").is_null());

    let info = || serde_json::from_str::<Value>(&cluster.olm_ok("info exact -n exact -o json")).unwrap();
    assert_eq!(info()["catalogVerification"]["keys"], publisher.keys());
    assert!(info().text("/refusal").contains("it has no signature"));

    publisher.sign(&bundle_image(cluster, "exact", "1.0.0"));
    cluster.subscribe("exact", "exact", json!({}));
    cluster.wait_succeeded("exact/exact.v1.0.0");

    let plan = wait_for_any(cluster, &INSTALL_PLAN, "exact", "");
    assert_eq!(plan["status"]["verifications"]["exact.v1.0.0"]["keys"], publisher.keys());

    let text = cluster.olm_ok("info exact -n exact");
    assert_eq!(text.matches("verified with cosign.pub (sha256:").count(), 2, "{text}");
}

fn a_bundle_in_no_catalog_is_taken_from_its_image(cluster: &ControlPlane, publisher: &Publisher) {
    let sample = Sample::new("uncatalogued", "1.0.0");
    let wait_for_plan = |words: &str| cluster.wait_event("uncatalogued", REFUSED, words);
    let start_install = |source: &str| cluster.olm_ok(&format!("install {source} -n uncatalogued -y --timeout=0"));
    cluster.namespace("uncatalogued", &["uncatalogued"]);

    let folder = write_tree(&sample.files());
    start_install(&folder.path().display().to_string());
    wait_for_plan("olm.invalid/installplan/uncatalogued");

    let image = cluster.registry.push("uncatalogued/bundle:v1", &sample.files(), json!({}));
    start_install(&image);
    wait_for_plan("it has no signature");
    assert!(cluster.get(&CSV, "uncatalogued/uncatalogued.v1.0.0").is_null());

    // The plan's own copy is not what gets installed.
    let plan = wait_for_any(cluster, &INSTALL_PLAN, "uncatalogued", "");
    let steps = plan["status"]["plan"].to_string().replace(r#"\"displayName\":\""#, r#"\"displayName\":\"Edited "#);
    assert!(steps.contains("Edited"));
    let edited = json!({"plan": serde_json::from_str::<Value>(&steps).unwrap()});
    cluster.patch_status(&INSTALL_PLAN, &format!("uncatalogued/{}", plan.text("/metadata/name")), edited);

    publisher.sign(&image);
    let csv = cluster.wait_succeeded("uncatalogued/uncatalogued.v1.0.0");
    assert_eq!(csv["spec"]["displayName"], sample.csv["spec"]["displayName"]);

    // A folder with the same name is refused too, so the client leaves the CSV as it is.
    let edited = write_tree(&sample.clone().with(json!({"displayName": "Edited"})).files());
    let errors = client_errors(cluster, &format!("install {} -n uncatalogued -y", edited.path().display()));
    assert!(errors.contains("the edit is not rolled out"), "{errors}");
    assert_eq!(cluster.get(&CSV, "uncatalogued/uncatalogued.v1.0.0")["spec"], csv["spec"]);
}

fn charts_need_a_signature_or_a_scope(cluster: &ControlPlane, publisher: &Publisher) {
    const VERIFICATION: &str = "/status/install/verification";

    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: chart}}";
    let chart = TestChart::new("charted", "1.0.0").with("templates/map.yaml", template);
    let apply = |repository: String| {
        apply_chart(cluster, "charted", json!({"repository": repository, "name": "charted"}), json!({}));
    };
    cluster.apply(&NAMESPACE, "charted", json!({}));

    apply(cluster.registry.index_chart("untrusted", &chart));
    wait_refusal(cluster, &CLUSTER_EXTENSION, "charted", "False", "a chart of an index.yaml cannot be signed");
    apply(cluster.registry.index_chart("trusted", &chart));
    cluster.wait(&CLUSTER_EXTENSION, "charted", VERIFICATION, json!({"verified": false}));
    uninstall(cluster, "charted");

    let repository = cluster.registry.push_chart("signed-charts", &chart);
    let errors = client_errors(cluster, &format!("info {repository}/charted"));
    assert!(errors.contains("it has no signature"), "{errors}");

    apply(repository.clone());
    wait_refusal(cluster, &CLUSTER_EXTENSION, "charted", "False", "it has no signature");
    publisher.sign(&format!("{}/signed-charts/charted:1.0.0", cluster.registry.host));
    cluster.wait(&CLUSTER_EXTENSION, "charted", &format!("{VERIFICATION}/keys"), publisher.keys());

    assert!(cluster.olm_ok(&format!("info {repository}/charted")).contains("verified with cosign.pub"));
    uninstall(cluster, "charted");
}

/// The policy accepts the chart, but that says nothing of what Helm has stored.
fn a_helm_release_needs_a_scope_of_its_own(cluster: &ControlPlane) {
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: chart}}";
    let chart = TestChart::new("helmed", "1.0.0").with("templates/map.yaml", template);
    let repository = cluster.registry.index_chart("trusted", &chart);
    cluster.apply(&NAMESPACE, "helmed", json!({}));

    let home = tempfile::tempdir().unwrap();
    let mut helm = Command::new("helm");
    helm.args(["install", "helmed", "helmed", "--namespace", "helmed", "--repo", &repository]);
    helm.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    helm.env("HOME", home.path()).env("KUBECONFIG", &cluster.kubeconfig);

    let output = helm.output().expect("helm");
    assert!(output.status.success(), "{output:?}");

    let errors = client_errors(cluster, &format!("adopt helmed -n helmed --chart helmed --repo {repository} --yes"));
    assert!(errors.contains("olm.invalid/helmrelease/helmed/helmed"), "{errors}");
    assert!(cluster.get(&CLUSTER_EXTENSION, "helmed").is_null());
}
