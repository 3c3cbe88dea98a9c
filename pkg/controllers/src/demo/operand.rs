//! The objects that a Demo stands for.

use k8s_openapi::{
    api::core::v1::{ConfigMapVolumeSource, Container, HTTPGetAction, PodSpec, Probe, Volume, VolumeMount},
    apimachinery::pkg::util::intstr::IntOrString,
};
use olm_api::{Demo, Key, Meta, demo::verbosity, json, kind, labels};
use olm_render::{hash, meta, object};
use serde_json::{Value, json};

use crate::pod;

/// Its value is the Demo's name.
pub const LABEL: &str = "operator.cloud.com/demo";
pub const PORT: u16 = 8080;

pub fn key(demo: &Demo) -> Key {
    Key::new(&demo.metadata.namespace, &format!("{}-operand", demo.metadata.name))
}

/// The defaults, then the observed configuration, then the overrides.
pub fn config(demo: &Demo) -> Value {
    let mut config = json!({"greeting": "Hello from a Demo"});
    let layers = [&demo.spec.observed_config, &demo.spec.unsupported_config_overrides];
    layers.into_iter().filter(|layer| layer.is_object()).for_each(|layer| json::merge(&mut config, layer));
    config
}

/// The ConfigMap, the Service and the Deployment.
pub fn render(demo: &Demo, image: &str) -> [Value; 3] {
    let (key, config, selector) = (key(demo), config(demo).to_string(), json!({LABEL: demo.metadata.name}));
    let owner_references = vec![demo.metadata.as_controller(&kind::DEMO)];
    let mut metadata =
        Meta { owner_references, ..meta(key.clone(), [(LABEL.into(), demo.metadata.name.clone())].into()) };
    // In the pod template, this restarts the pods when their configuration changes.
    metadata.annotations.insert(labels::FINGERPRINT.into(), hash::sha256(&config));
    let get_root = HTTPGetAction { path: Some("/".into()), port: IntOrString::Int(PORT.into()), ..Default::default() };
    let container = Container {
        name: "operand".into(),
        image: Some(image.into()),
        image_pull_policy: Some("IfNotPresent".into()),
        command: Some(vec![
            pod::PROGRAM.into(),
            "demo-operand".into(),
            "--file=/etc/demo/config.json".into(),
            format!("-v={}", verbosity(demo.spec.log_level.as_ref())),
        ]),
        readiness_probe: Some(Probe { http_get: Some(get_root), period_seconds: Some(2), ..Default::default() }),
        volume_mounts: Some(vec![VolumeMount {
            name: "config".into(),
            mount_path: "/etc/demo".into(),
            ..Default::default()
        }]),
        ..Default::default()
    };
    let config_map = ConfigMapVolumeSource { name: key.name, ..Default::default() };
    let mut pod = PodSpec {
        containers: vec![container],
        volumes: Some(vec![Volume { name: "config".into(), config_map: Some(config_map), ..Default::default() }]),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        ..Default::default()
    };
    pod::restrict(&mut pod, 65532);
    let template = json!({"metadata": {"labels": selector, "annotations": metadata.annotations}, "spec": pod});
    [
        object(&kind::CONFIG_MAP, metadata.clone(), json!({"data": {"config.json": config}})),
        object(
            &kind::SERVICE,
            metadata.clone(),
            json!({"spec": {"selector": selector, "ports": [{"name": "http", "port": 80, "targetPort": PORT}]}}),
        ),
        object(
            &kind::DEPLOYMENT,
            metadata,
            json!({"spec": {"replicas": 1, "selector": {"matchLabels": selector}, "template": template}}),
        ),
    ]
}
