//! An operator's Deployments, from the install strategy of its CSV.

use k8s_openapi::api::core::v1::{EnvVar, KeyToPath, SecretVolumeSource, Volume, VolumeMount};
use olm_api::{
    Csv, Json, Meta, builtin::Deployment, csv::StrategyDeployment, json, kind, labels, subscription::Config,
};
use serde_json::{Value, json};

use crate::{beside, config, hash, object, owned_labels, serving};

/// Where webhook servers look for their certificate.
pub const WEBHOOK_CERTS: &str = "/tmp/k8s-webhook-server/serving-certs";

/// What an operator's Deployment has yet to reach. One that `kubectl olm dev` stands in for is not judged.
pub fn waiting_for(deployment: &Deployment) -> Option<String> {
    if deployment.metadata.annotations.contains_key(labels::REDIRECTED) {
        return None;
    }

    // A new Deployment gets the words that Kubernetes gives it a moment later, so that a status which quotes them is
    // written once and not twice.
    let is_new = deployment.metadata.generation == 1 && deployment.status.observed_generation == 0;
    if is_new {
        let name = &deployment.metadata.name;
        return Some(format!("deployment {name:?} not available: Deployment does not have minimum availability."));
    }
    deployment.waiting_for()
}

/// One place in a pod where its serving certificate appears.
struct CertificateMount {
    volume: &'static str,
    folder: &'static str,
    /// The name of the certificate's and the key's files, before `.crt` and `.key`.
    file_stem: &'static str,
}

/// A Deployment that serves gets both, whether it has aggregated APIs or webhooks.
const CERTIFICATE_MOUNTS: [CertificateMount; 2] = [
    CertificateMount {
        volume: "apiservice-cert",
        folder: "/apiserver.local.config/certificates",
        file_stem: "apiserver",
    },
    CertificateMount { volume: "webhook-cert", folder: WEBHOOK_CERTS, file_stem: "tls" },
];

/// `ca` is the authority of the Deployment's serving certificate, if it has one.
pub fn render(csv: &Csv, deployment: &StrategyDeployment, ca: Option<&str>, config: Option<&Config>) -> Value {
    let mut labels = deployment.label.clone();
    labels.extend(labels::owned_by(&kind::CSV, &csv.metadata.key()));
    let metadata = Meta { labels, ..beside(csv, &deployment.name) };

    let mut rendered = object(&kind::DEPLOYMENT, metadata, json!({"spec": spec(csv, deployment, ca)}));
    if let Some(config) = config {
        config::apply(&mut rendered, config);
    }
    name_operator_condition(&mut rendered, csv);

    let fingerprint = hash::of_json(&rendered);
    let spec_hash = hash::of_json(&rendered["spec"]);
    *rendered.slot(&["metadata", "annotations", labels::FINGERPRINT]) = fingerprint.into();
    *rendered.slot(&["metadata", "labels", labels::DEPLOYMENT_HASH]) = spec_hash.into();

    // The Operator's label can arrive at any time and is no reason to reinstall, so it is added after the hashes.
    json::merge(rendered.slot(&["metadata", "labels"]), &json::of(&owned_labels(&csv.metadata)));
    rendered
}

fn spec(csv: &Csv, deployment: &StrategyDeployment, ca: Option<&str>) -> Value {
    let mut spec = deployment.spec.clone();
    *spec.slot(&["revisionHistoryLimit"]) = 1.into();

    let template = spec.slot(&["template"]);
    quote_scalars(template);
    if let Some(ca) = ca {
        mount_certificate(template, deployment, ca);
    }

    // Operators read their target namespaces from these annotations, through the downward API.
    json::merge(template.slot(&["metadata", "annotations"]), &json::of(&csv.metadata.annotations));
    spec
}

/// YAML turns `value: 8080` into a number, which the API server refuses where it wants a string.
fn quote_scalars(template: &mut Value) {
    for pointer in ["/metadata/labels", "/metadata/annotations", "/spec/nodeSelector"] {
        if let Some(Value::Object(map)) = template.pointer_mut(pointer) {
            for value in map.values_mut() {
                quote(value);
            }
        }
    }

    for pointer in ["/spec/containers", "/spec/initContainers"] {
        for container in template.each_mut(pointer) {
            for variable in container.each_mut("/env") {
                if let Some(value) = variable.get_mut("value") {
                    quote(value);
                }
            }
        }
    }
}

fn quote(value: &mut Value) {
    *value = json::scalar_text(value).into();
}

fn mount_certificate(template: &mut Value, deployment: &StrategyDeployment, ca: &str) {
    // A new CA changes this annotation, which restarts the pods with the new certificate.
    *template.slot(&["metadata", "annotations", labels::CA_HASH]) = hash::sha256(ca).into();

    let pod = template.slot(&["spec"]);
    *pod.slot(&["serviceAccountName"]) = serving::account(deployment).into();

    for mount in &CERTIFICATE_MOUNTS {
        let volume = mount.volume_of(serving::secret_name(&deployment.name));
        config::by_name(pod, "volumes", &[json::of(&volume)]);

        for container in pod.each_mut("/containers") {
            mount.add_to(container);
        }
    }
}

impl CertificateMount {
    fn volume_of(&self, secret_name: String) -> Volume {
        let file = |extension: &str| KeyToPath {
            key: format!("tls.{extension}"),
            path: format!("{}.{extension}", self.file_stem),
            ..KeyToPath::default()
        };
        let secret = SecretVolumeSource {
            secret_name: Some(secret_name),
            items: Some(vec![file("crt"), file("key")]),
            ..SecretVolumeSource::default()
        };

        Volume { name: self.volume.into(), secret: Some(secret), ..Volume::default() }
    }

    /// A container that mounts this volume already is left alone. Another volume at the same folder gives way.
    fn add_to(&self, container: &mut Value) {
        let mounts = container.slot(&["volumeMounts"]).items();
        if mounts.iter().any(|mount| mount["name"] == self.volume) {
            return;
        }

        let wanted = VolumeMount { name: self.volume.into(), mount_path: self.folder.into(), ..Default::default() };
        match mounts.iter_mut().find(|mount| mount.text("/mountPath").trim_end_matches('/') == self.folder) {
            Some(mount) => *mount = json::of(&wanted),
            None => mounts.push(json::of(&wanted)),
        }
    }
}

/// Tells each container which OperatorCondition is its own.
fn name_operator_condition(deployment: &mut Value, csv: &Csv) {
    let variable = json::of(&EnvVar {
        name: "OPERATOR_CONDITION_NAME".into(),
        value: Some(csv.metadata.name.clone()),
        ..EnvVar::default()
    });

    for container in deployment.each_mut("/spec/template/spec/containers") {
        config::by_name(container, "env", std::slice::from_ref(&variable));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod_with(container: Value, ca: Option<&str>) -> Value {
        let spec = json!({"template": {"spec": {"containers": [container]}}});
        let deployment = StrategyDeployment { name: "easel".into(), spec, ..Default::default() };

        render(&crate::sample(json!({})), &deployment, ca, None)["spec"]["template"]["spec"].take()
    }

    #[test]
    fn a_mount_at_a_certificate_path_gives_way() {
        let own_mount = json!({"name": "own", "mountPath": "/tmp/k8s-webhook-server/serving-certs/"});

        let pod = pod_with(json!({"volumeMounts": [own_mount]}), Some("ca"));

        let mounts = json!([
            {"name": "webhook-cert", "mountPath": "/tmp/k8s-webhook-server/serving-certs"},
            {"name": "apiservice-cert", "mountPath": "/apiserver.local.config/certificates"},
        ]);
        assert_eq!(pod["containers"][0]["volumeMounts"], mounts);

        let files = json!([{"key": "tls.crt", "path": "apiserver.crt"}, {"key": "tls.key", "path": "apiserver.key"}]);
        let secret = json!({"secretName": "easel-service-cert", "items": files});
        assert_eq!(pod["volumes"][0], json!({"name": "apiservice-cert", "secret": secret}));
    }

    #[test]
    fn numbers_are_quoted_and_the_condition_is_named() {
        let pod = pod_with(json!({"env": [{"name": "PORT", "value": 8080}]}), None);

        assert_eq!(
            pod["containers"][0]["env"],
            json!([{"name": "PORT", "value": "8080"}, {"name": "OPERATOR_CONDITION_NAME", "value": "easel.v1.0.0"}])
        );
    }
}
