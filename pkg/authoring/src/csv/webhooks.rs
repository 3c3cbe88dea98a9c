//! A CSV's webhook definitions, from the configurations and CRDs that point at a project's Services.

use anyhow::{Context as _, Result};
use olm_api::{
    Json,
    csv::{StrategyDeployment, WebhookType},
    json,
};
use olm_catalog::bundle::is_crd;
use olm_render::deployment::WEBHOOK_CERTS;
use serde_json::{Value, json};

use super::{name, of_kind};

pub(super) struct Webhooks<'a> {
    pub definitions: Vec<Value>,
    /// The configurations and Services, which OLM makes anew from the definitions.
    pub absorbed: Vec<&'a Value>,
}

impl<'a> Webhooks<'a> {
    /// Also takes the project's own certificate out of each Deployment that serves a webhook.
    pub(super) fn find(objects: &'a [Value], deployments: &mut [StrategyDeployment]) -> Result<Self> {
        let mut definitions = Vec::new();
        let mut absorbed = Vec::new();

        let admission = [
            ("MutatingWebhookConfiguration", WebhookType::Mutating),
            ("ValidatingWebhookConfiguration", WebhookType::Validating),
        ];
        for (kind, webhook_type) in admission {
            for configuration in of_kind(objects, kind) {
                for webhook in configuration.list("/webhooks") {
                    definitions.push(admission_definition(webhook, webhook_type.as_str()));
                }
                absorbed.push(configuration);
            }
        }

        for object in objects {
            if is_crd(object) && object["spec"]["conversion"]["strategy"] == "Webhook" {
                definitions.push(conversion_definition(object));
            }
        }

        for definition in &mut definitions {
            let service = point_at_deployment(definition, objects, deployments)?;
            absorbed.push(service);
        }
        Ok(Self { definitions, absorbed })
    }

    pub(super) fn has_conversion(&self) -> bool {
        self.definitions.iter().any(|definition| definition["type"] == WebhookType::Conversion.as_str())
    }
}

fn admission_definition(webhook: &Value, webhook_type: &str) -> Value {
    let mut definition = webhook.clone();
    let name = definition.unset("name");
    json::merge(&mut definition, &json!({"type": webhook_type, "generateName": name}));

    // A CSV has no place for these.
    definition.unset("namespaceSelector");
    definition.unset("matchConditions");
    definition
}

fn conversion_definition(crd: &Value) -> Value {
    let webhook = &crd["spec"]["conversion"]["webhook"];
    json!({
        "type": WebhookType::Conversion,
        "generateName": format!("c{}", name(crd)),
        "sideEffects": "None",
        "admissionReviewVersions": webhook["conversionReviewVersions"],
        "conversionCRDs": [name(crd)],
        "clientConfig": webhook["clientConfig"],
    })
}

/// Replaces a definition's `clientConfig` by the Deployment behind its Service. Returns that Service.
fn point_at_deployment<'a>(
    definition: &mut Value,
    objects: &'a [Value],
    deployments: &mut [StrategyDeployment],
) -> Result<&'a Value> {
    let client_config = definition.unset("clientConfig").unwrap_or_default();
    let webhook = definition.text("/generateName");
    let service_name = client_config.text("/service/name");

    let service = of_kind(objects, "Service").find(|service| name(service) == service_name).with_context(|| {
        format!("webhook {webhook} points at Service {service_name:?}, which is not among the manifests")
    })?;
    let deployment = deployments
        .iter_mut()
        .find(|deployment| selects(service, deployment))
        .with_context(|| format!("Service {service_name} of webhook {webhook} selects no Deployment's pods"))?;

    let port = client_config["service"]["port"].as_i64().unwrap_or(443);
    let service_port = service.list("/spec/ports").iter().find(|service_port| service_port["port"] == port);
    let target = json!({
        "deploymentName": deployment.name,
        "containerPort": port,
        "targetPort": service_port.map(|service_port| &service_port["targetPort"]),
        "webhookPath": client_config["service"]["path"],
    });
    json::merge(definition, &target);

    remove_certificate_volume(deployment);
    Ok(service)
}

fn selects(service: &Value, deployment: &StrategyDeployment) -> bool {
    json::covers(&deployment.spec["template"]["metadata"]["labels"], &service["spec"]["selector"])
}

/// OLM mounts its own certificate at this path, and the Secret of the project's volume would never come.
fn remove_certificate_volume(deployment: &mut StrategyDeployment) {
    let pod = deployment.spec.slot(&["template", "spec"]);
    let is_certificate = |mount: &mut Value| mount.text("/mountPath").trim_end_matches('/') == WEBHOOK_CERTS;

    let mut volume_names = Vec::new();
    for container in pod.each_mut("/containers") {
        if let Some(mounts) = container.get_mut("volumeMounts") {
            for removed in mounts.items().extract_if(.., is_certificate) {
                volume_names.push(removed["name"].clone());
            }
        }
    }

    if let Some(volumes) = pod.get_mut("volumes") {
        volumes.items().retain(|volume| !volume_names.contains(&volume["name"]));
    }
}
