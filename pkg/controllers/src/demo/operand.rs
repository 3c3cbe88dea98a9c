//! Builds a Demo's operand: a ConfigMap with its configuration, a Deployment that serves it, and a Service.

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        core::v1::{
            ConfigMap, ConfigMapVolumeSource, Container, HTTPGetAction, PodSpec, PodTemplateSpec, Probe, Service,
            ServicePort, ServiceSpec, Volume, VolumeMount,
        },
    },
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, ObjectMeta},
        util::intstr::IntOrString,
    },
};
use olm_api::{Demo, Key, Meta, StringMap, demo::verbosity, json, kind, labels};
use olm_render::{hash, object};
use serde_json::{Value, json};

use crate::pod;

/// Every object of an operand has this label. Its value is the Demo's name.
pub const LABEL: &str = "operator.cloud.com/demo";
/// The port on which an operand listens.
pub const PORT: u16 = 8080;

const CONFIG_VOLUME: &str = "config";
const CONFIG_FOLDER: &str = "/etc/demo";
const CONFIG_FILE: &str = "config.json";
const NON_ROOT_USER: i64 = 65532;

/// The objects of an operand, ready to be sent.
pub struct Operand {
    pub config_map: Value,
    pub service: Value,
    pub deployment: Value,
}

impl Operand {
    pub fn new(demo: &Demo, image: &str) -> Self {
        let config = config_text(demo);
        let metadata = Meta {
            owner_references: vec![demo.metadata.as_controller(&kind::DEMO)],
            annotations: StringMap::from([(labels::FINGERPRINT.into(), hash::sha256(&config))]),
            ..olm_render::meta(key(demo), StringMap::from([(LABEL.into(), demo.metadata.name.clone())]))
        };

        let config_map = config_map(config);
        let service = service(&metadata);
        let deployment = deployment(&metadata, container(demo, image));

        Self {
            config_map: object(&kind::CONFIG_MAP, metadata.clone(), json::of(&config_map)),
            service: object(&kind::SERVICE, metadata.clone(), json::of(&service)),
            deployment: object(&kind::DEPLOYMENT, metadata, json::of(&deployment)),
        }
    }
}

/// The namespace and name that all three objects have.
pub fn key(demo: &Demo) -> Key {
    Key::new(&demo.metadata.namespace, &format!("{}-operand", demo.metadata.name))
}

/// The configuration as JSON: the defaults, then the observed configuration over those, then the overrides.
pub fn config_text(demo: &Demo) -> String {
    let mut config = json!({"greeting": "Hello from a Demo"});

    for layer in [&demo.spec.observed_config, &demo.spec.unsupported_config_overrides] {
        if layer.is_object() {
            json::merge(&mut config, layer);
        }
    }
    config.to_string()
}

fn config_map(config: String) -> ConfigMap {
    ConfigMap { data: Some(StringMap::from([(CONFIG_FILE.into(), config)])), ..ConfigMap::default() }
}

fn service(metadata: &Meta) -> Service {
    let port = ServicePort {
        name: Some("http".into()),
        port: 80,
        target_port: Some(IntOrString::Int(PORT.into())),
        ..ServicePort::default()
    };
    let spec = ServiceSpec { selector: Some(metadata.labels.clone()), ports: Some(vec![port]), ..Default::default() };

    Service { spec: Some(spec), ..Service::default() }
}

fn deployment(metadata: &Meta, container: Container) -> Deployment {
    // The annotations hold a hash of the configuration, so the pods restart when that changes.
    let pod_metadata = ObjectMeta {
        labels: Some(metadata.labels.clone()),
        annotations: Some(metadata.annotations.clone()),
        ..ObjectMeta::default()
    };
    let spec = DeploymentSpec {
        replicas: Some(1),
        selector: LabelSelector { match_labels: Some(metadata.labels.clone()), ..LabelSelector::default() },
        template: PodTemplateSpec { metadata: Some(pod_metadata), spec: Some(pod_spec(&metadata.name, container)) },
        ..DeploymentSpec::default()
    };

    Deployment { spec: Some(spec), ..Deployment::default() }
}

fn pod_spec(config_map_name: &str, container: Container) -> PodSpec {
    let source = ConfigMapVolumeSource { name: config_map_name.into(), ..Default::default() };
    let volume = Volume { name: CONFIG_VOLUME.into(), config_map: Some(source), ..Volume::default() };

    let mut spec = PodSpec {
        containers: vec![container],
        volumes: Some(vec![volume]),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        ..PodSpec::default()
    };
    pod::restrict(&mut spec, NON_ROOT_USER);
    spec
}

fn container(demo: &Demo, image: &str) -> Container {
    let command = vec![
        pod::PROGRAM.into(),
        "demo-operand".into(),
        format!("--file={CONFIG_FOLDER}/{CONFIG_FILE}"),
        format!("-v={}", verbosity(demo.spec.log_level.as_ref())),
    ];
    let get_root = HTTPGetAction { path: Some("/".into()), port: IntOrString::Int(PORT.into()), ..Default::default() };
    let mount = VolumeMount { name: CONFIG_VOLUME.into(), mount_path: CONFIG_FOLDER.into(), ..Default::default() };

    Container {
        name: "operand".into(),
        image: Some(image.into()),
        image_pull_policy: Some("IfNotPresent".into()),
        command: Some(command),
        readiness_probe: Some(Probe { http_get: Some(get_root), period_seconds: Some(2), ..Probe::default() }),
        volume_mounts: Some(vec![mount]),
        ..Container::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::demo::sample;

    #[test]
    fn overrides_win_over_the_observed_configuration() {
        let demo = sample(json!({"observedConfig": {"a": 1, "b": 1}, "unsupportedConfigOverrides": {"b": 2}}));

        let operand = Operand::new(&demo, "image");

        assert_eq!(
            operand.config_map["data"],
            json!({"config.json": r#"{"a":1,"b":2,"greeting":"Hello from a Demo"}"#})
        );
    }

    #[test]
    fn the_service_selects_the_pods_of_the_deployment() {
        let operand = Operand::new(&sample(json!({})), "image");

        let selector = json!({LABEL: "web"});
        let ports = json!([{"name": "http", "port": 80, "targetPort": 8080}]);
        assert_eq!(operand.service["spec"], json!({"selector": selector, "ports": ports}));
        assert_eq!(operand.deployment["spec"]["selector"], json!({"matchLabels": selector}));
        assert_eq!(operand.deployment["spec"]["template"]["metadata"]["labels"], selector);
    }

    #[test]
    fn a_new_configuration_restarts_the_pods() {
        let template = |spec| Operand::new(&sample(spec), "image").deployment["spec"]["template"].take();

        assert_ne!(template(json!({})), template(json!({"observedConfig": {"a": 1}})));
    }
}
