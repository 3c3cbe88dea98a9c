//! A CSV's webhook definitions, from the configurations and CRDs that point at a project's Services.

use anyhow::{Context as _, Result, ensure};
use olm_api::{
    Json,
    csv::{StrategyDeployment, WebhookType},
    json,
};
use olm_catalog::bundle::is_crd;
use olm_render::serving;
use serde_json::{Value, json};

use super::{Losses, Project, Reach, certificates, name, of_kind};

pub(super) struct Webhooks<'a> {
    pub definitions: Vec<Value>,
    /// The configurations, and any Service that OLM makes under the same name.
    pub absorbed: Vec<&'a Value>,
}

impl<'a> Webhooks<'a> {
    /// Also takes the project's own certificate out of each Deployment that serves a webhook.
    pub(super) fn find(
        project: &Project<'a>,
        deployments: &mut [StrategyDeployment],
        losses: &mut Losses,
    ) -> Result<Self> {
        let mut definitions = Vec::new();
        let mut absorbed = Vec::new();

        let admission = [
            ("MutatingWebhookConfiguration", WebhookType::Mutating),
            ("ValidatingWebhookConfiguration", WebhookType::Validating),
        ];
        for (kind, webhook_type) in admission {
            for configuration in of_kind(project.objects, kind) {
                for webhook in configuration.list("/webhooks") {
                    definitions.push(admission_definition(webhook, webhook_type.as_str(), losses));
                }
                absorbed.push(configuration);
            }
        }
        definitions.extend(conversion_definitions(project.objects));
        definitions.sort_by(|left, right| left.text("/generateName").cmp(right.text("/generateName")));

        for definition in &mut definitions {
            point_at_deployment(definition, project, deployments)?;
        }
        for deployment in deployments.iter() {
            absorbed.extend(replaced_service(project, deployment, &definitions, losses));
        }
        Ok(Self { definitions, absorbed })
    }

    /// OLM accepts a conversion webhook only from an operator that watches all namespaces.
    pub(super) fn reach(&self) -> Reach {
        let converts = self.definitions.iter().any(|definition| definition["type"] == WebhookType::Conversion.as_str());
        if converts { Reach::WholeCluster } else { Reach::OneNamespaceOrAll }
    }
}

fn admission_definition(webhook: &Value, webhook_type: &str, losses: &mut Losses) -> Value {
    let mut definition = webhook.clone();
    let name = definition.unset("name");
    json::merge(&mut definition, &json!({"type": webhook_type, "generateName": name}));

    let selector = definition.unset("namespaceSelector").unwrap_or_default();
    let has_labels = selector["matchLabels"].as_object().is_some_and(|labels| !labels.is_empty());
    if has_labels || !selector.list("/matchExpressions").is_empty() {
        let fix = "remove it, and use an objectSelector, or let the OperatorGroup's targets choose the namespaces";
        losses.refuse(lost_filter(webhook, "namespaceSelector"), fix);
    }

    let conditions = definition.unset("matchConditions").unwrap_or_default();
    if !conditions.list("").is_empty() {
        let fix = "remove them, and use an objectSelector, or have the webhook allow those requests itself";
        losses.refuse(lost_filter(webhook, "matchConditions"), fix);
    }
    definition
}

fn lost_filter(webhook: &Value, field: &str) -> String {
    let name = webhook.text("/name");
    format!("a CSV has no place for the {field} of webhook {name}, which would get requests that it now does not")
}

/// CRDs that are converted at the same address share a definition, which is named as operator-sdk names it.
fn conversion_definitions(objects: &[Value]) -> Vec<Value> {
    let mut converted: Vec<&Value> = objects.iter().filter(|object| is_crd(object)).collect();
    converted.retain(|crd| crd["spec"]["conversion"]["strategy"] == "Webhook");
    converted.sort_by(|left, right| name(left).cmp(name(right)));

    let mut definitions = Vec::new();
    while let Some(first) = converted.first() {
        let webhook = conversion_webhook(first);
        let crds: Vec<&str> = converted.extract_if(.., |crd| conversion_webhook(crd) == webhook).map(name).collect();
        let plurals: String = crds.iter().filter_map(|crd| crd.split('.').next()).collect();

        let mut definition = webhook;
        let named = json!({
            "type": WebhookType::Conversion,
            "generateName": format!("c{plurals}.kb.io"),
            "sideEffects": "None",
            "conversionCRDs": crds,
        });
        json::merge(&mut definition, &named);
        definitions.push(definition);
    }
    definitions
}

fn conversion_webhook(crd: &Value) -> Value {
    let webhook = &crd["spec"]["conversion"]["webhook"];
    json!({
        "admissionReviewVersions": webhook["conversionReviewVersions"],
        "clientConfig": {"service": webhook["clientConfig"]["service"]},
    })
}

/// Replaces a definition's `clientConfig` by the Deployment behind its Service.
fn point_at_deployment(
    definition: &mut Value,
    project: &Project,
    deployments: &mut [StrategyDeployment],
) -> Result<()> {
    let client_config = definition.unset("clientConfig").unwrap_or_default();
    let webhook = definition.text("/generateName");
    let service_name = client_config.text("/service/name");
    ensure!(
        !service_name.is_empty(),
        "webhook {webhook} names no Service, and a CSV cannot give a URL; point it at a Service of the operator"
    );

    let service = project.find("Service", service_name).with_context(|| {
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

    certificates::remove_webhook_volume(project, deployment);
    Ok(())
}

fn selects(service: &Value, deployment: &StrategyDeployment) -> bool {
    json::covers(&deployment.spec["template"]["metadata"]["labels"], &service["spec"]["selector"])
}

/// The project's Service that has the name of the one that OLM makes for a Deployment's webhooks.
fn replaced_service<'a>(
    project: &Project<'a>,
    deployment: &StrategyDeployment,
    definitions: &[Value],
    losses: &mut Losses,
) -> Option<&'a Value> {
    let served = definitions.iter().filter(|definition| definition["deploymentName"] == deployment.name);
    let webhook_ports: Vec<&Value> = served.map(|definition| &definition["containerPort"]).collect();
    if webhook_ports.is_empty() {
        return None;
    }

    let service = project.find("Service", &serving::service_name(&deployment.name))?;
    if service.list("/spec/ports").iter().any(|port| !webhook_ports.contains(&&port["port"])) {
        let cause = format!("OLM replaces Service {} by one that has only the webhooks' ports", name(service));
        losses.refuse(cause, "give the Service another name");
    }
    Some(service)
}
