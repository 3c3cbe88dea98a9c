//! Pods that serve a catalog or a bundle over gRPC, for content that this process cannot read itself.

use olm_api::{CatalogSource, Conditions, Json, builtin::Pod, catalogsource::PodConfig, json};
use olm_registry::grpc::PORT;
use serde_json::{Value, json};

/// Where this program is in its own image.
pub const PROGRAM: &str = "/usr/local/bin/olm-controller-manager";
const STAGED: &str = "/.olm";

/// Meets the `restricted` pod security level.
pub fn restrict(spec: &mut Value, user: u32) {
    let context = json!({"runAsNonRoot": true, "runAsUser": user, "seccompProfile": {"type": "RuntimeDefault"}});
    *spec.slot(&["securityContext"]) = context;
    for list in ["/initContainers", "/containers"] {
        for container in spec.each_mut(list) {
            *container.slot(&["securityContext"]) =
                json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        }
    }
}

/// Runs an image's own command, on the nodes that its catalog asks for.
pub fn server(source: &CatalogSource, image: &str) -> Value {
    let config = source.spec.grpc_pod_config.clone().unwrap_or_default();
    let PodConfig { node_selector, tolerations, affinity, priority_class_name, memory_target, .. } = config;
    let probe = |failures: u32, period: u32| json!({"tcpSocket": {"port": PORT}, "failureThreshold": failures, "periodSeconds": period});
    let priority =
        source.metadata.annotations.get("operatorframework.io/priorityclass").cloned().or(priority_class_name);
    // Go knows Mi as MiB.
    let limit = Some(json::scalar_text(&memory_target))
        .filter(|it| !it.is_empty())
        .map(|it| if it.ends_with('i') { it + "B" } else { it });
    let limit = limit.filter(|it| it.ends_with(|c: char| c == 'B' || c.is_ascii_digit()));
    let secrets: Vec<_> =
        source.spec.secrets.iter().filter(|name| !name.is_empty()).map(|name| json!({"name": name})).collect();
    let mut spec = json!({
        "containers": [{
            "name": "registry-server", "image": image, "ports": [{"name": "grpc", "containerPort": PORT}],
            "imagePullPolicy": if image.contains('@') { "IfNotPresent" } else { "Always" },
            "env": limit.map(|limit| json!([{"name": "GOMEMLIMIT", "value": limit}])),
            "resources": {"requests": {"cpu": "10m", "memory": if memory_target.is_null() { "50Mi".into() } else { memory_target }}},
            "startupProbe": probe(600, 1), "livenessProbe": probe(3, 10), "terminationMessagePolicy": "FallbackToLogsOnError",
        }],
        "nodeSelector": node_selector.unwrap_or([("kubernetes.io/os".into(), "linux".into())].into()),
        "tolerations": tolerations, "affinity": affinity, "priorityClassName": priority, "imagePullSecrets": secrets,
        "automountServiceAccountToken": false, "enableServiceLinks": false, "terminationGracePeriodSeconds": 1,
    });
    json::drop_nulls(&mut spec);
    spec
}

/// Makes such a pod treat its image as data: this program is copied in, and serves it with these arguments.
pub fn serve_as_data(spec: &mut Value, self_image: &str, argument: &str) {
    let mounts = json!([{"name": "olm", "mountPath": STAGED}]);
    let stage = json!({"name": "extract-utilities", "image": self_image, "imagePullPolicy": "IfNotPresent",
        "command": [PROGRAM, "stage", format!("--output={STAGED}")], "volumeMounts": mounts,
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}}});
    json::merge(spec, &json!({"initContainers": [stage], "volumes": [{"name": "olm", "emptyDir": {}}]}));
    let command = json!([format!("{STAGED}/olm-controller-manager"), "serve", argument, format!("--scratch={STAGED}")]);
    spec.each_mut("/containers")
        .iter_mut()
        .for_each(|it| json::merge(it, &json!({"command": command, "volumeMounts": mounts})));
}

/// Where a ready pod serves.
pub fn address(pod: &Pod) -> Option<String> {
    let ready = pod.status.conditions.holds("Ready") && !pod.metadata.is_deleting();
    pod.status.pod_ip.parse().ok().filter(|_| ready).map(|ip| std::net::SocketAddr::new(ip, PORT).to_string())
}

/// The digest of the image that a pod runs, as its node reports it.
pub fn image_digest(pod: &Pod) -> Option<&str> {
    pod.status.container_statuses.first()?.image_id.split_once('@').map(|(_, digest)| digest)
}
