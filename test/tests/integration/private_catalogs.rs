//! What a login unlocked, or what one namespace keeps for itself, does not reach everyone.

use base64::prelude::*;
use olm_api::{Json, Key, kind::*};
use olm_test::{ControlPlane, Registry, block_on, eventually};
use serde_json::{Value, json};

use crate::support::bundles::versions;
use crate::support::clusters::{shared_cluster, shared_daemon, spare_cluster};
use crate::support::extensions::{apply_catalog, trust_catalog};
use crate::support::objects::{add_pull_secret, current_conditions, role_ref};
use crate::support::subscriptions::install;
use crate::support::waits::wait_for_any;

const SERVE_GRPC: &str = "olm.operatorframework.io/serve-grpc";

/// The token of a new account, which is bound to a ClusterRole if one is given.
fn token(cluster: &ControlPlane, name: &str, role: Option<&str>) -> String {
    cluster.apply(&SERVICE_ACCOUNT, &format!("default/{name}"), json!({}));
    if let Some(role) = role {
        let reference = role_ref("ClusterRole", role);
        let subject = json!({"kind": "ServiceAccount", "namespace": "default", "name": name});
        cluster.apply(&CLUSTER_ROLE_BINDING, name, json!({"roleRef": reference, "subjects": [subject]}));
    }
    cluster.token(&Key::new("default", name))
}

/// The status and body of a GET, from a client that trusts only the CA in one key of a Secret.
fn fetch(cluster: &ControlPlane, secret: &str, ca_key: &str, url: &str, token: Option<&str>) -> (u16, String) {
    let secret = cluster.wait_until(&SECRET, secret, Value::is_object);
    let ca = BASE64_STANDARD.decode(secret["data"][ca_key].text("")).unwrap();
    let client = olm_test::https(str::from_utf8(&ca).unwrap());

    // The server may not have seen the Secret yet.
    let response = eventually(|| {
        let mut request = client.get(url);
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        block_on(async { request.send().await }).map_err(|error| format!("{error:?}"))
    });
    (response.status().as_u16(), block_on(response.text()).unwrap())
}

#[test]
fn the_catalog_port_gives_what_needed_a_login_only_to_callers_whom_rbac_allows() {
    let cluster = spare_cluster();
    add_pull_secret(&cluster, "olm/global-login", &cluster.registry.host);
    let daemon = cluster.daemon(&[
        "--controllers=clustercatalog",
        "--advertise-address=127.0.0.1",
        "--global-pull-secret=olm/global-login",
    ]);

    // The login fits both images, and only one needs it.
    let [sample] = versions("guarded");
    for (name, repository) in [("guarded", "private/guarded"), ("unguarded", "unguarded")] {
        let image = cluster.registry.publish(repository, &[&sample]);
        apply_catalog(&cluster, name, &image);
        cluster.wait_condition(&CLUSTER_CATALOG, name, "Serving", "");
    }
    let reader = token(&cluster, "catalog-reader", Some("olm-controller-manager:catalog-reader"));
    let bystander = token(&cluster, "catalog-bystander", None);

    let cases = [
        ("unguarded", None, 200),
        ("guarded", None, 403),
        ("guarded", Some("not-a-token"), 401),
        ("guarded", Some(bystander.as_str()), 403),
        ("guarded", Some(reader.as_str()), 200),
    ];
    for (catalog, token, expected) in cases {
        for path in ["all", "metas?schema=olm.bundle"] {
            let port = daemon.catalog_port;
            let url = format!("https://catalogd-service.olm.svc:{port}/catalogs/{catalog}/api/v1/{path}");

            let (status, body) = fetch(&cluster, "olm/catalogd-service-cert", "ca.crt", &url, token);
            assert_eq!(status, expected, "{url}: {body}");
            assert_eq!(body.contains("guarded.v1.0.0"), expected == 200, "{url}: {body}");
        }
    }

    cluster.delete(&CLUSTER_CATALOG, "guarded");
    cluster.delete(&CLUSTER_CATALOG, "unguarded");
}

#[test]
fn a_catalog_that_needed_a_login_is_not_served_over_grpc() {
    let cluster = shared_cluster();
    let [sample] = versions("unspoken");
    cluster.apply(&NAMESPACE, "unspoken", json!({}));
    add_pull_secret(cluster, "unspoken/login", &cluster.registry.host);

    let image = cluster.registry.publish("private/unspoken", &[&sample]);
    let spec = json!({"sourceType": "grpc", "image": image, "secrets": ["login"]});
    let source = json!({"metadata": {"annotations": {SERVE_GRPC: "true"}}, "spec": spec});
    cluster.apply(&CATALOG_SOURCE, "unspoken/catalog", source);

    let source =
        cluster.wait(&CATALOG_SOURCE, "unspoken/catalog", "/status/connectionState/lastObservedState", "READY");
    assert!(source.text("/status/message").contains("needs a login"), "{}", source["status"]);
    assert!(cluster.get(&SERVICE, "unspoken/catalog").is_null());

    let public = cluster.registry.publish("unspoken", &[&sample]);
    cluster.patch(&CATALOG_SOURCE, "unspoken/catalog", json!({"spec": {"image": public}}));
    cluster.wait_until(&SERVICE, "unspoken/catalog", Value::is_object);
    cluster.delete(&CATALOG_SOURCE, "unspoken/catalog");
}

#[test]
fn the_pod_of_a_catalog_that_needs_a_login_has_no_service_and_admits_only_the_daemon() {
    let cluster = shared_cluster();
    let [sample] = versions("shielded");
    cluster.apply(&NAMESPACE, "shielded", json!({}));

    // The daemon has no login, so only a node could pull this.
    cluster.catalog("shielded", &cluster.registry.publish("private/shielded", &[&sample]));
    let pod = wait_for_any(cluster, &POD, "shielded", "olm.catalogSource=catalog");

    assert!(cluster.get(&SERVICE, "shielded/catalog").is_null());
    let policy = cluster.get(&NETWORK_POLICY, "shielded/catalog-grpc-server");
    assert_eq!(policy["spec"]["podSelector"]["matchExpressions"][0]["values"], json!(["catalog", ""]));
    let callers = policy.list("/spec/ingress/0/from");
    assert_eq!(callers[0]["podSelector"]["matchLabels"]["app.kubernetes.io/name"], "olm-controller-manager");
    assert_eq!(callers[1..], [json!({"ipBlock": {"cidr": "127.0.0.1/32"}})]);

    // A public image opens the policy, but only once the private pod is gone.
    let pod = Key::of(&pod).to_string();
    cluster.patch(&POD, &pod, json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    let on_node = Registry::start().host.replace("127.0.0.1", "localhost");
    cluster.catalog("shielded", &format!("{on_node}/public:1"));
    cluster.wait_condition(&CATALOG_SOURCE, "shielded/catalog", "Reconciling", "only a node can pull");
    assert_eq!(cluster.get(&NETWORK_POLICY, "shielded/catalog-grpc-server")["spec"], policy["spec"]);

    cluster.patch(&POD, &pod, json!({"metadata": {"finalizers": null}}));
    let is_open = |policy: &Value| policy.is_object() && policy["spec"]["ingress"][0]["from"].is_null();
    cluster.wait_until(&NETWORK_POLICY, "shielded/catalog-grpc-server", is_open);

    cluster.catalog("shielded", &cluster.registry.publish("shielded", &[&sample]));
    cluster.wait_gone(&NETWORK_POLICY, "shielded/catalog-grpc-server");
}

#[test]
fn the_daemon_does_not_read_a_private_catalogs_pod_for_another_namespace() {
    let pod_socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = pod_socket.local_addr().unwrap().to_string();
    let cluster = spare_cluster();
    let _daemon = cluster.daemon(&["--controllers=catalog", &format!("--allow-local-addresses={address}")]);

    let [sample] = versions("relayed");
    cluster.apply(&NAMESPACE, "relayed", json!({}));
    cluster.catalog("relayed", &cluster.registry.publish("private/relayed", &[&sample]));
    let pod = wait_for_any(&cluster, &POD, "relayed", "olm.catalogSource=catalog");

    // The daemon reports the pod's message, which shows that it has seen the address too.
    let pod = Key::of(&pod).to_string();
    let reported = cluster.wait(&POD, &pod, "/status/containerStatuses/0/ready", false);
    let mut containers = reported["status"]["containerStatuses"].clone();
    containers[0]["state"]["waiting"]["message"] = "has an address".into();
    let status = json!({"podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}], "containerStatuses": containers});
    cluster.patch_status(&POD, &pod, status);
    cluster.wait_until(&CATALOG_SOURCE, "relayed/catalog", |source| {
        source.text("/status/message").contains("has an address")
    });

    cluster.apply(&CATALOG_SOURCE, "default/relay", json!({"spec": {"sourceType": "grpc", "address": address}}));
    let refusal = format!("{address}: it is a pod of another namespace's private catalog");
    cluster.wait(&CATALOG_SOURCE, "default/relay", "/status/message", refusal);

    // A later test's own server has this pod's address.
    cluster.delete(&CATALOG_SOURCE, "relayed/catalog");
}

#[test]
fn a_catalog_does_not_take_the_endpoint_slice_of_another_service() {
    let cluster = shared_cluster();
    let [sample] = versions("sliced");
    cluster.apply(&NAMESPACE, "sliced", json!({}));
    let labels = json!({"kubernetes.io/service-name": "shop"});
    let slice = json!({"metadata": {"labels": labels}, "addressType": "IPv4", "endpoints": []});
    let before = cluster.apply(&ENDPOINT_SLICE, "sliced/shop-abcde", slice);

    let spec = json!({"sourceType": "grpc", "image": cluster.registry.publish("sliced", &[&sample])});
    let source = json!({"metadata": {"annotations": {SERVE_GRPC: "true"}}, "spec": spec});
    cluster.apply(&CATALOG_SOURCE, "sliced/shop-abcde", source);

    let refusal = "EndpointSlice sliced/shop-abcde belongs to something else";
    cluster.wait(&CATALOG_SOURCE, "sliced/shop-abcde", "/status/message", refusal);
    assert_eq!(cluster.get(&ENDPOINT_SLICE, "sliced/shop-abcde"), before);
    cluster.delete(&CATALOG_SOURCE, "sliced/shop-abcde");
}

#[test]
fn the_shipped_service_monitor_verifies_the_daemon_before_it_sends_a_token() {
    let cluster = shared_cluster();
    let manifests = include_bytes!("../../../deploy/kustomize/prometheus/prometheus.yaml");
    let objects = olm_catalog::document::all("manifests", &manifests[..]).unwrap();
    let monitor = objects.iter().find(|object| object["kind"] == "ServiceMonitor").unwrap();
    let tls = &monitor["spec"]["endpoints"][0]["tlsConfig"];
    assert!(tls["insecureSkipVerify"].is_null());

    let scraper = token(cluster, "scraper", Some("olm-controller-manager:metrics-reader"));
    let secret = format!("{}/{}", monitor.text("/metadata/namespace"), tls.text("/ca/secret/name"));
    assert_eq!(tls["serverName"], "metrics.olm-controller-manager.internal", "the name that leads to loopback");
    let url = format!("https://{}:{}/metrics", tls.text("/serverName"), shared_daemon().port);

    let (status, body) = fetch(cluster, &secret, tls.text("/ca/secret/key"), &url, Some(&scraper));
    assert_eq!(status, 200, "{body}");
    assert!(body.contains("leader_election_master_status"));
}

#[test]
fn migrating_makes_no_cluster_catalog_of_a_namespaces_own_catalog() {
    let cluster = shared_cluster();
    let [sample] = versions("homely");
    install(cluster, &[&sample]);
    cluster.wait_condition(&SUBSCRIPTION, "homely/homely", "Ready", "");
    cluster.wait_packages();

    let (code, _, errors) = cluster.olm("migrate homely -y");
    assert!(code != 0 && errors.contains("catalog homely/catalog serves only its own namespace"), "{errors}");
    assert!(cluster.get(&CLUSTER_EXTENSION, "homely").is_null());
    let has_its_image = |catalog: &Value| catalog.text("/spec/source/image/ref").contains("/homely");
    assert!(!cluster.list(&CLUSTER_CATALOG, "", "").iter().any(has_its_image));

    trust_catalog(cluster, "homely");
    let planned = cluster.olm_ok("migrate homely --dry-run");
    assert!(planned.contains("kind: ClusterExtension") && !planned.contains("kind: ClusterCatalog"), "{planned}");
}

#[test]
fn a_global_catalog_becomes_a_cluster_catalog_and_the_drift_choice_moves_both_ways() {
    let cluster = ControlPlane::start();
    let _daemon = cluster.daemon(&["--advertise-address=127.0.0.1", "--catalog-namespace=worldly"]);
    let [sample] = versions("worldly");
    install(&cluster, &[&sample]);
    cluster.wait_condition(&SUBSCRIPTION, "worldly/worldly", "Ready", "");
    cluster.wait_packages();

    // Each time, the admin changes the choice on the extension, and it comes back with the Subscription.
    for (migrated, chosen, reverted) in [("Ignore", "Repair", json!("Repair")), ("Repair", "Ignore", json!(null))] {
        cluster.olm_ok("migrate worldly -y");
        assert!(cluster.get(&CLUSTER_CATALOG, "catalog").is_object());
        assert_eq!(cluster.get(&CLUSTER_EXTENSION, "worldly")["spec"]["drift"], migrated);

        cluster.patch(&CLUSTER_EXTENSION, "worldly", json!({"spec": {"drift": chosen}}));
        cluster.wait_until(&CLUSTER_EXTENSION, "worldly", |extension| {
            current_conditions(extension)
                .any(|condition| condition["type"] == "Available" && condition["status"] == "True")
        });
        cluster.olm_ok("migrate worldly --revert -y");
        assert_eq!(cluster.get(&SUBSCRIPTION, "worldly/worldly")["spec"]["drift"], reverted);
    }
}
