//! Reading and making the Kubernetes objects around an operator.

use olm_api::{Json, Key, Kind, kind};
use olm_test::ControlPlane;
use serde_json::{Value, json};

/// The JSON pointer to a Deployment's first image.
pub const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// The JSON pointer to a Deployment's revision, which counts its rollouts.
pub const REVISION: &str = "/metadata/annotations/deployment.kubernetes.io~1revision";

/// A label selector that leaves out the copies of other tests' CSVs.
pub const NOT_COPIED: &str = "!olm.copiedFrom";

/// A time that is older than any timeout.
pub const LONG_AGO: &str = "2000-01-01T00:00:00Z";

/// The `namespace/name` by which the harness addresses an object.
pub fn name_of(object: &Value) -> String {
    Key::of(object).to_string()
}

/// The kind that a sample package owns. This waits until it is served.
pub fn widget_kind(cluster: &ControlPlane, package: &str) -> Kind {
    cluster.kind(&format!("{package}.example.com/v1"), "Widget")
}

/// The image that a Deployment asks for.
#[track_caller]
pub fn image_of(cluster: &ControlPlane, deployment: &str) -> String {
    cluster.get(&kind::DEPLOYMENT, deployment).text(IMAGE).to_owned()
}

/// The conditions of an object that describe its present generation.
pub fn current_conditions(object: &Value) -> impl Iterator<Item = &Value> {
    let generation = &object["metadata"]["generation"];
    object.list("/status/conditions").iter().filter(move |condition| condition["observedGeneration"] == *generation)
}

/// The name and UID of each object of these kinds in a namespace. A pod that is being replaced shows as two.
pub fn identities(cluster: &ControlPlane, namespace: &str, kinds: &[Kind]) -> Vec<String> {
    let mut identities = Vec::new();
    for kind in kinds {
        for object in cluster.list(kind, namespace, "") {
            identities.push(format!("{} {}", object.text("/metadata/name"), object.text("/metadata/uid")));
        }
    }
    identities
}

/// Removes the addresses that a cluster gave to a Service, so that another cluster accepts it.
pub fn forget_cluster_ips(object: &mut Value) {
    if let Some(spec) = object.get_mut("spec") {
        spec.fields().retain(|field, _| !field.starts_with("clusterIP"));
    }
}

/// The `roleRef` of a binding.
pub fn role_ref(kind: &str, name: &str) -> Value {
    json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name})
}

/// Lets a ServiceAccount do anything within its namespace.
pub fn make_admin(cluster: &ControlPlane, namespace: &str, account: &str) {
    let binding = json!({
        "roleRef": role_ref("ClusterRole", "cluster-admin"),
        "subjects": [{"kind": "ServiceAccount", "name": account}],
    });
    cluster.apply(&kind::ROLE_BINDING, &format!("{namespace}/admin-{account}"), binding);
}

/// Makes a pull Secret with the login that the test registry accepts, for one host.
pub fn add_pull_secret(cluster: &ControlPlane, secret: &str, host: &str) {
    let config = json!({"auths": {host: {"username": "user", "password": "secret"}}});
    cluster.apply(&kind::SECRET, secret, json!({"stringData": {".dockerconfigjson": config.to_string()}}));
}
