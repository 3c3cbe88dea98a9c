//! Pods that serve a catalog or a bundle over gRPC, for content that this process cannot read itself.
//!
//! A catalog's pod is labelled with a hash of its spec's JSON. Any change to that JSON, even an empty list that is left
//! out, replaces every such pod when the daemon is upgraded.

use std::{collections::BTreeMap, net::SocketAddr};

use k8s_openapi::{
    api::core::v1::{
        Capabilities, Container, ContainerPort, EmptyDirVolumeSource, EnvVar, LocalObjectReference, PodSecurityContext,
        PodSpec, Probe, ResourceRequirements, SeccompProfile, SecurityContext, TCPSocketAction, Volume, VolumeMount,
    },
    apimachinery::pkg::{api::resource::Quantity, util::intstr::IntOrString},
};
use olm_api::{
    CatalogSource, Conditions,
    builtin::{Pod, pod},
    catalogsource::PodConfig,
    field, json,
};
use olm_registry::grpc::PORT;
use olm_render::hash;
use serde_json::Value;

/// Where this program is in its own image.
pub const PROGRAM: &str = "/usr/local/bin/olm-controller-manager";
/// The user that catalog images run as.
pub const CATALOG_USER: i64 = 1001;
/// A label on a catalog's pod: the hash of its [`Template`].
pub const SPEC_HASH: &str = "olm.pod-spec-hash";
/// A label on a catalog's pod, and an annotation on its NetworkPolicy: whether the content took a login to get.
pub const PRIVATE_CATALOG: &str = "olm.operatorframework.io/private-catalog";

/// The volume that this program is copied into, and where that is mounted.
const STAGING_VOLUME: &str = "olm";
const STAGING_FOLDER: &str = "/.olm";
/// An annotation of a CatalogSource, which outranks `spec.grpcPodConfig.priorityClassName`.
const PRIORITY_CLASS: &str = "operatorframework.io/priorityclass";

/// The image of this program.
pub struct SelfImage {
    pub name: String,
    /// A pod can name only Secrets of its own namespace. It passes over those that are not there.
    pub pull_secrets: Vec<String>,
}

/// The spec of a pod that serves an image's content.
#[derive(Clone)]
pub struct Server {
    pub spec: PodSpec,
    config: PodConfig,
}

impl Server {
    /// Runs an image's own command, on the nodes that its catalog asks for.
    pub fn new(source: &CatalogSource, image: &str) -> Self {
        let config = source.spec.grpc_pod_config.clone().unwrap_or_default();

        let any_linux_node = || BTreeMap::from([("kubernetes.io/os".into(), "linux".into())]);
        let priority_class = source.metadata.annotations.get(PRIORITY_CLASS).or(config.priority_class_name.as_ref());
        let secret_names = source.spec.secrets.iter().filter(|name| !name.is_empty());

        let spec = PodSpec {
            containers: vec![server_container(image, &config)],
            node_selector: Some(config.node_selector.clone().unwrap_or_else(any_linux_node)),
            priority_class_name: priority_class.cloned(),
            image_pull_secrets: Some(secret_names.map(|name| LocalObjectReference { name: name.clone() }).collect()),
            automount_service_account_token: Some(false),
            enable_service_links: Some(false),
            termination_grace_period_seconds: Some(1),
            ..PodSpec::default()
        };
        Self { spec, config }
    }

    /// Treats the image as data. This program is copied in from `self_image`, and serves what `argument` names.
    pub fn serve_as_data(&mut self, self_image: &SelfImage, argument: &str) {
        let pull_secrets = self.spec.image_pull_secrets.get_or_insert_default();
        for name in &self_image.pull_secrets {
            if pull_secrets.iter().all(|known| known.name != *name) {
                pull_secrets.push(LocalObjectReference { name: name.clone() });
            }
        }

        let mount =
            VolumeMount { name: STAGING_VOLUME.into(), mount_path: STAGING_FOLDER.into(), ..VolumeMount::default() };

        self.spec.volumes = Some(vec![Volume {
            name: STAGING_VOLUME.into(),
            empty_dir: Some(EmptyDirVolumeSource::default()),
            ..Volume::default()
        }]);

        self.spec.init_containers = Some(vec![Container {
            name: "extract-utilities".into(),
            image: Some(self_image.name.clone()),
            image_pull_policy: Some("IfNotPresent".into()),
            command: Some(vec![PROGRAM.into(), "stage".into(), format!("--output={STAGING_FOLDER}")]),
            volume_mounts: Some(vec![mount.clone()]),
            resources: Some(requests("16Mi")),
            ..Container::default()
        }]);

        for container in &mut self.spec.containers {
            container.volume_mounts = Some(vec![mount.clone()]);
            container.command = Some(vec![
                format!("{STAGING_FOLDER}/olm-controller-manager"),
                "serve".into(),
                argument.into(),
                format!("--scratch={STAGING_FOLDER}"),
            ]);
        }
    }

    /// The spec to send, and to hash.
    pub fn to_json(&self) -> Value {
        let mut spec = json::of(&self.spec);

        // The user's own values go in as they were written. Our types would drop a field that is newer than they are,
        // and would turn a memory size that is a number into text.
        spec["tolerations"] = json::of(&self.config.tolerations);
        spec["affinity"] = json::of(&self.config.affinity);
        let memory_target = json::of(&self.config.memory_target);
        if !memory_target.is_null() {
            spec["containers"][0]["resources"]["requests"]["memory"] = memory_target;
        }

        json::drop_nulls(&mut spec);
        spec
    }
}

/// What a CatalogSource's lasting pods are made from.
pub struct Template {
    pub server: Server,
    /// A pod with another hash is replaced, so the input of this must not change between releases.
    pub hash: String,
}

impl Template {
    pub fn of(source: &CatalogSource, self_image: &SelfImage) -> Self {
        let config = source.spec.grpc_pod_config.as_ref();

        let mut server = Server::new(source, field::text(&source.spec.image));
        server.spec.service_account_name = Some(source.metadata.name.clone());
        if let Some(extract) = config.and_then(|config| config.extract_content.as_ref()) {
            server.serve_as_data(self_image, &format!("--catalog={}", extract.catalog_dir));
        }

        let security_context = config.map(|config| field::text(&config.security_context_config));
        let hash = hash::of_json(&(server.to_json(), security_context));
        Self { server, hash }
    }

    pub fn has_made(&self, pod: &Pod) -> bool {
        pod.metadata.label(SPEC_HASH) == self.hash
    }
}

fn server_container(image: &str, config: &PodConfig) -> Container {
    let is_pinned = image.contains('@');
    let port = ContainerPort { name: Some("grpc".into()), container_port: PORT.into(), ..ContainerPort::default() };

    let memory_limit = go_memory_limit(&json::scalar_text(&json::of(&config.memory_target)));
    let env =
        memory_limit.map(|limit| vec![EnvVar { name: "GOMEMLIMIT".into(), value: Some(limit), value_from: None }]);

    Container {
        name: "registry-server".into(),
        image: Some(image.into()),
        image_pull_policy: Some(if is_pinned { "IfNotPresent" } else { "Always" }.into()),
        ports: Some(vec![port]),
        env,
        resources: Some(requests("50Mi")),
        // A large catalog can take minutes to load.
        startup_probe: Some(Probe { failure_threshold: Some(600), period_seconds: Some(1), ..port_probe() }),
        liveness_probe: Some(Probe { failure_threshold: Some(3), period_seconds: Some(10), ..port_probe() }),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..Container::default()
    }
}

fn port_probe() -> Probe {
    Probe { tcp_socket: Some(TCPSocketAction { port: IntOrString::Int(PORT.into()), host: None }), ..Probe::default() }
}

fn requests(memory: &str) -> ResourceRequirements {
    let requests = [("cpu".into(), Quantity("10m".into())), ("memory".into(), Quantity(memory.into()))];
    ResourceRequirements { requests: Some(requests.into()), ..ResourceRequirements::default() }
}

/// A Kubernetes quantity as `GOMEMLIMIT` takes it. Go calls `Mi` `MiB`, and refuses to start on a unit such as `M`.
fn go_memory_limit(quantity: &str) -> Option<String> {
    match quantity.chars().last()? {
        'i' => Some(format!("{quantity}B")),
        'B' | '0'..='9' => Some(quantity.into()),
        _ => None,
    }
}

/// Makes a pod meet the `restricted` pod security level.
pub fn restrict(spec: &mut PodSpec, user: i64) {
    spec.security_context = Some(PodSecurityContext {
        run_as_non_root: Some(true),
        run_as_user: Some(user),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
        ..PodSecurityContext::default()
    });

    let init_containers = spec.init_containers.iter_mut().flatten();
    for container in init_containers.chain(&mut spec.containers) {
        container.security_context = Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
            ..SecurityContext::default()
        });
    }
}

/// The address at which a pod serves, if it is ready.
pub fn address(pod: &Pod) -> Option<String> {
    if !pod.status.conditions.is_true(pod::ConditionType::Ready) || pod.metadata.is_deleting() {
        return None;
    }

    let ip = pod.status.pod_ip.as_ref()?.parse().ok()?;
    Some(SocketAddr::new(ip, PORT).to_string())
}

/// Whether a pod was made for content that needed a login. A restarted daemon may not be able to ask the registry.
pub fn is_private(pod: &Pod) -> bool {
    pod.metadata.label(PRIVATE_CATALOG) == "true"
}

/// The digest of the image that a pod runs, as its node reports it.
pub fn image_digest(pod: &Pod) -> Option<&str> {
    let container = pod.status.container_statuses.first()?;
    let (_repository, digest) = container.image_id.split_once('@')?;
    Some(digest)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn source(spec: Value) -> CatalogSource {
        serde_json::from_value(json!({"metadata": {"name": "community"}, "spec": spec})).unwrap()
    }

    #[test]
    fn the_default_spec_keeps_the_json_that_running_pods_were_hashed_from() {
        let expected = json!({
            "containers": [{
                "name": "registry-server",
                "image": "example.com/catalog:v1",
                "imagePullPolicy": "Always",
                "ports": [{"name": "grpc", "containerPort": 50051}],
                "resources": {"requests": {"cpu": "10m", "memory": "50Mi"}},
                "startupProbe": {"tcpSocket": {"port": 50051}, "failureThreshold": 600, "periodSeconds": 1},
                "livenessProbe": {"tcpSocket": {"port": 50051}, "failureThreshold": 3, "periodSeconds": 10},
                "terminationMessagePolicy": "FallbackToLogsOnError",
            }],
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "tolerations": [],
            "imagePullSecrets": [],
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 1,
        });

        assert_eq!(Server::new(&source(json!({})), "example.com/catalog:v1").to_json(), expected);
    }

    #[test]
    fn the_users_settings_are_passed_on_as_written() {
        let config = json!({
            "nodeSelector": {},
            "tolerations": [{"key": "dedicated", "newerField": true}],
            "affinity": {"nodeAffinity": {}},
            "priorityClassName": "high",
            "memoryTarget": 1000000,
        });
        let source = source(json!({"secrets": ["", "login"], "grpcPodConfig": config}));

        let spec = Server::new(&source, "example.com/catalog@sha256:00").to_json();

        for field in ["nodeSelector", "tolerations", "affinity", "priorityClassName"] {
            assert_eq!(spec[field], config[field], "{field}");
        }
        assert_eq!(spec["imagePullSecrets"], json!([{"name": "login"}]));

        let container = &spec["containers"][0];
        assert_eq!(container["imagePullPolicy"], "IfNotPresent");
        assert_eq!(container["resources"]["requests"]["memory"], 1000000);
        assert_eq!(container["env"], json!([{"name": "GOMEMLIMIT", "value": "1000000"}]));
    }

    #[test]
    fn a_restricted_pod_that_serves_data_stages_this_program() {
        let self_image =
            SelfImage { name: "example.com/olm:v1".into(), pull_secrets: vec!["olm".into(), "both".into()] };
        let mut server = Server::new(&source(json!({"secrets": ["both"]})), "example.com/bundle:v1");
        server.serve_as_data(&self_image, "--bundle=/");
        restrict(&mut server.spec, CATALOG_USER);

        let spec = server.to_json();

        let mounts = json!([{"name": "olm", "mountPath": "/.olm"}]);
        let unprivileged = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        let staging = json!({
            "name": "extract-utilities",
            "image": "example.com/olm:v1",
            "imagePullPolicy": "IfNotPresent",
            "command": ["/usr/local/bin/olm-controller-manager", "stage", "--output=/.olm"],
            "volumeMounts": mounts,
            "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
            "securityContext": unprivileged,
        });
        assert_eq!(spec["initContainers"], json!([staging]));
        assert_eq!(spec["imagePullSecrets"], json!([{"name": "both"}, {"name": "olm"}]));
        assert_eq!(spec["volumes"], json!([{"name": "olm", "emptyDir": {}}]));
        assert_eq!(
            spec["securityContext"],
            json!({"runAsNonRoot": true, "runAsUser": 1001, "seccompProfile": {"type": "RuntimeDefault"}})
        );

        let serving = &spec["containers"][0];
        assert_eq!(
            serving["command"],
            json!(["/.olm/olm-controller-manager", "serve", "--bundle=/", "--scratch=/.olm"])
        );
        assert_eq!(serving["volumeMounts"], mounts);
        assert_eq!(serving["securityContext"], unprivileged);
    }

    #[test]
    fn only_a_quantity_that_go_can_read_becomes_its_memory_limit() {
        let cases =
            [("64Mi", Some("64MiB")), ("1000", Some("1000")), ("64MiB", Some("64MiB")), ("64M", None), ("", None)];

        for (quantity, limit) in cases {
            assert_eq!(go_memory_limit(quantity).as_deref(), limit, "{quantity}");
        }
    }
}
