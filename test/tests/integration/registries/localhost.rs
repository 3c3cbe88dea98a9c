//! Images on the node's `localhost`, as in a kind cluster, and the NetworkPolicies of the pods that read them.
//!
//! The simulated node runs nothing, so the test runs each pod's server itself, on a loopback address of its own.

use std::process::{Child, Stdio};

use olm_api::{Json, Key, kind::*};
use olm_test::{ControlPlane, Registry, catalog::write_tree, eventually, free_port, registry::Files, sample::Sample};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::bundles::versions;
use crate::support::clusters::spare_cluster;
use crate::support::extensions::{self, apply_catalog};

const CONNECTION_STATE: &str = "/status/connectionState/lastObservedState";

/// Plays the node's part for the daemon's pods.
struct Node {
    /// The daemon's own `localhost` at the port of the node's registry. It must never be asked.
    decoy: Registry,
    free_addresses: Vec<String>,
    servers: Vec<Server>,
}

struct Server {
    process: Child,
    _content: TempDir,
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Node {
    fn new() -> Self {
        // A pod's port is fixed, so it is the address that keeps tests apart.
        let [high, low] = free_port().to_be_bytes();
        let free_addresses = (1..=2).map(|host| format!("127.{high}.{low}.{host}")).collect();

        Self { decoy: Registry::start(), free_addresses, servers: Vec::new() }
    }

    /// Real pods have addresses that the daemon may dial without being told.
    fn daemon_flag(&self) -> String {
        let sockets: Vec<_> = self.free_addresses.iter().map(|address| format!("{address}:50051")).collect();
        format!("--allow-local-addresses={}", sockets.join(","))
    }

    fn image(&self, name: &str) -> String {
        format!("{}/{name}", self.decoy.host.replace("127.0.0.1", "localhost"))
    }

    /// The files of a catalog whose one bundle is on `localhost` too.
    fn catalog_files(&self, sample: &Sample) -> Files {
        let documents = self.decoy.push_bundles("kind", &[sample.files()]);
        let text: String = documents.iter().map(Value::to_string).collect();

        Files::from([("catalog.json".into(), text.replace("127.0.0.1", "localhost").into())])
    }

    /// Serves these files as a `catalog` or a `bundle`, and reports the pod as ready.
    fn run(&mut self, cluster: &ControlPlane, pod: &Value, payload: &str, files: &Files) {
        let address = self.free_addresses.pop().unwrap();
        let content = write_tree(files);

        let mut command = olm_test::program();
        command.args(["serve", &format!("--{payload}")]).arg(content.path()).arg(format!("--bind-address={address}"));
        self.servers.push(Server { process: command.stderr(Stdio::null()).spawn().unwrap(), _content: content });
        eventually(|| std::net::TcpStream::connect((address.as_str(), 50051)).map_err(|error| error.to_string()));

        let mut containers = pod["status"]["containerStatuses"].clone();
        containers[0]["imageID"] = format!("image@{}", olm_registry::digest(payload)).into();
        containers[0]["state"] = json!({"running": {}});

        let status = json!({
            "podIP": address,
            "podIPs": [{"ip": address}],
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": containers,
        });
        cluster.patch_status(&POD, &name(pod), status);
    }
}

fn name(object: &Value) -> String {
    Key::of(object).to_string()
}

/// Waits for a pod of an image, which the simulated node has by then reported as unpullable.
fn wait_for_pod(cluster: &ControlPlane, namespace: &str, image: &str) -> Value {
    eventually(|| {
        let runs_image = |pod: &Value| pod.text("/spec/containers/0/image") == image;
        let mut pods = cluster.list(&POD, namespace, "").into_iter().filter(runs_image);

        pods.find(|pod| pod["status"]["containerStatuses"].is_array()).ok_or(format!("no pod runs {image}"))
    })
}

/// Waits for a pod's policy, and checks that it comes back when it is deleted or opened up. Returns its one rule.
fn check_policy(cluster: &ControlPlane, policy: &str, pod: &Value) -> Value {
    let spec = cluster.wait_until(&NETWORK_POLICY, policy, Value::is_object)["spec"].clone();
    assert_eq!(spec["policyTypes"], json!(["Ingress", "Egress"]));
    assert_eq!(spec["ingress"][0]["ports"], json!([{"protocol": "TCP", "port": 50051}]));

    for (label, value) in spec["podSelector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(pod["metadata"]["labels"][label], *value);
    }

    cluster.delete(&NETWORK_POLICY, policy);
    cluster.wait(&NETWORK_POLICY, policy, "/spec", spec.clone());
    cluster.patch(&NETWORK_POLICY, policy, json!({"spec": {"ingress": [{}]}}));
    cluster.wait(&NETWORK_POLICY, policy, "/spec", spec.clone());

    spec["ingress"][0].clone()
}

#[test]
fn a_subscription_installs_from_the_nodes_localhost_through_pods_that_have_policies() {
    let cluster = spare_cluster();
    let mut node = Node::new();
    let _daemon = cluster.daemon(&[&node.daemon_flag(), "--self-image-pull-secrets=for-olm"]);
    let [sample] = versions("kindly");

    let image = node.image("kind/catalog:latest");
    cluster.namespace("kindly", &["kindly"]);
    cluster.apply(&CATALOG_SOURCE, "kindly/catalog", json!({"spec": {"sourceType": "grpc", "image": image}}));

    // The catalog fails only while its pod has a problem.
    let pod = wait_for_pod(&cluster, "kindly", &image);
    cluster.wait_condition(&CATALOG_SOURCE, "kindly/catalog", "Reconciling", "ImagePullBackOff");
    let mut containers = pod["status"]["containerStatuses"].clone();
    containers[0]["state"] = json!({"waiting": {"reason": "ContainerCreating"}});
    cluster.patch_status(&POD, &name(&pod), json!({"containerStatuses": containers}));
    cluster.wait(&CATALOG_SOURCE, "kindly/catalog", CONNECTION_STATE, "CONNECTING");

    assert!(check_policy(&cluster, "kindly/catalog-grpc-server", &pod)["from"].is_null());
    node.run(&cluster, &pod, "catalog", &node.catalog_files(&sample));
    cluster.wait(&CATALOG_SOURCE, "kindly/catalog", CONNECTION_STATE, "READY");

    cluster.subscribe("kindly", "kindly", json!({}));
    let unpacker = wait_for_pod(&cluster, "kindly", &node.image("kind/kindly:v1.0.0"));
    assert_eq!(unpacker["spec"]["imagePullSecrets"], json!([{"name": "for-olm"}]));
    assert_eq!(check_policy(&cluster, &name(&unpacker), &unpacker)["from"][1]["ipBlock"]["cidr"], "127.0.0.1/32");

    node.run(&cluster, &unpacker, "bundle", &sample.files());
    cluster.wait_succeeded("kindly/kindly.v1.0.0");
    cluster.wait_gone(&NETWORK_POLICY, &name(&unpacker));

    // The pod of the old image must not pass for the new one.
    let newer = node.image("kind/catalog:newer");
    cluster.patch(&CATALOG_SOURCE, "kindly/catalog", json!({"spec": {"image": newer}}));
    cluster.wait_condition(&CATALOG_SOURCE, "kindly/catalog", "Reconciling", &newer);

    assert!(node.decoy.requests("").is_empty());
    cluster.delete(&SUBSCRIPTION, "kindly/kindly");
}

#[test]
fn an_extension_installs_from_the_nodes_localhost_and_leaves_no_pod() {
    let cluster = spare_cluster();
    let mut node = Node::new();
    let _daemon = cluster.daemon(&[&node.daemon_flag()]);
    let [sample] = versions("kindred");

    // The pod for a mistyped name is left behind, and goes when it has ended.
    let mistyped = node.image("kind/catalog:typo");
    apply_catalog(&cluster, "kindred", &mistyped);
    let stray = wait_for_pod(&cluster, "olm", &mistyped);
    cluster.wait_condition(&CLUSTER_CATALOG, "kindred", "Reconciling", "ImagePullBackOff");

    let image = node.image("kind/catalog:latest");
    apply_catalog(&cluster, "kindred", &image);
    let reader = wait_for_pod(&cluster, "olm", &image);
    cluster.patch_status(&POD, &name(&stray), json!({"phase": "Failed"}));

    node.run(&cluster, &reader, "catalog", &node.catalog_files(&sample));
    cluster.wait_condition(&CLUSTER_CATALOG, "kindred", "Ready", &olm_registry::digest("catalog"));

    cluster.apply(&NAMESPACE, "kindred", json!({}));
    extensions::apply(&cluster, "kindred", json!({}), json!({}));
    let unpacker = wait_for_pod(&cluster, "olm", &node.image("kind/kindred:v1.0.0"));
    node.run(&cluster, &unpacker, "bundle", &sample.files());
    extensions::wait_installed(&cluster, "kindred", "1.0.0");

    for pod in [stray, reader, unpacker] {
        cluster.wait_gone(&POD, &name(&pod));
    }
    assert!(node.decoy.requests("").is_empty());

    extensions::uninstall(&cluster, "kindred");
    cluster.delete(&CLUSTER_CATALOG, "kindred");
}

#[test]
fn the_daemons_own_localhost_is_dialled_only_if_it_is_listed() {
    let cluster = spare_cluster();
    let [sample] = versions("listed");
    let listed_host = cluster.registry.host.replace("127.0.0.1", "localhost");
    let _daemon = cluster.daemon(&[&format!("--insecure-registries={listed_host}"), "--catalog-pods=never"]);
    cluster.apply(&NAMESPACE, "listed", json!({}));

    let node = Node::new();
    cluster.catalog("listed", &node.image("kind/catalog:latest"));
    cluster.wait_condition(&CATALOG_SOURCE, "listed/catalog", "Reconciling", "--catalog-pods is never");
    assert!(node.decoy.requests("").is_empty());

    cluster.catalog("listed", &cluster.registry.publish("listed", &[&sample]).replace("127.0.0.1", "localhost"));
    cluster.wait(&CATALOG_SOURCE, "listed/catalog", CONNECTION_STATE, "READY");
}
