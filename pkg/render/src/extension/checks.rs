//! Why a bundle cannot be installed as a ClusterExtension, whatever its settings.

use olm_api::{
    Json,
    csv::{self, WebhookType},
    field, kind,
};
use olm_catalog::Content;
use serde_json::Value;

use crate::{serving, steps};

/// The error is the message of the first fault.
pub fn check(content: &Content) -> Result<(), String> {
    let spec = &content.csv.spec;

    check_kinds(&content.objects)?;
    if let Some(message) = spec.strategy_error() {
        return Err(message);
    }
    check_webhook_rules(spec)?;
    check_serving_deployments(spec)?;
    check_conversions(spec)
}

/// An extension may ship what a v0 bundle may, except for a Subscription.
fn check_kinds(manifests: &[Value]) -> Result<(), String> {
    for manifest in manifests {
        let kind = manifest.text("/kind");

        if steps::allowed(kind).is_none() || kind == kind::SUBSCRIPTION.kind {
            return Err(format!("a bundle may not hold a {kind} ({})", manifest.text("/metadata/name")));
        }
    }
    Ok(())
}

fn check_webhook_rules(spec: &csv::Spec) -> Result<(), String> {
    if let Some(message) = serving::webhook_fault(spec) {
        return Err(message.into());
    }

    // With a rule on v1's own group, an operator could block the deletion of its extension.
    let mut rules = spec.webhookdefinitions.iter().flat_map(|webhook| &webhook.rules);
    if rules.any(|rule| serving::names_group(rule, kind::CLUSTER_EXTENSION.group())) {
        return Err("webhook rules cannot include the OLM group".into());
    }
    Ok(())
}

/// Each webhook and aggregated API must name one of the CSV's Deployments.
fn check_serving_deployments(spec: &csv::Spec) -> Result<(), String> {
    let of_webhooks = spec.webhookdefinitions.iter().map(|webhook| webhook.deployment_name.as_str());
    let of_apis = spec.apiservicedefinitions.owned.iter().map(|api| field::text(&api.deployment_name));

    for name in of_webhooks.chain(of_apis) {
        if !spec.install.spec.deployments.iter().any(|deployment| deployment.name == name) {
            return Err(format!("the CSV has no deployment {name:?}"));
        }
    }
    Ok(())
}

fn check_conversions(spec: &csv::Spec) -> Result<(), String> {
    for webhook in &spec.webhookdefinitions {
        if webhook.type_ == WebhookType::Conversion
            && let Some(message) = serving::conversion_fault(spec, webhook)
        {
            return Err(message);
        }
    }
    Ok(())
}
