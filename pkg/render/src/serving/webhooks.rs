//! The webhook configurations and CRD conversions that a CSV's webhook definitions ask for.
//!
//! Every `ca_bundle` here is in base64.

use olm_api::{
    Csv, Key, Kind, Meta, OperatorGroup,
    csv::{Webhook, WebhookType},
    kind, labels,
};
use serde_json::{Value, json};

use super::{port_or_default, service_name};
use crate::{hash, meta, object};

const MAX_LABEL_VALUE: usize = 63;

/// The kind of a definition's configuration. A conversion webhook has none.
pub fn admission_kind(webhook: &Webhook) -> Option<Kind> {
    match webhook.type_ {
        WebhookType::Validating => Some(kind::VALIDATING_WEBHOOK),
        WebhookType::Mutating => Some(kind::MUTATING_WEBHOOK),
        _ => None,
    }
}

/// The value of the label by which a definition's configuration is found.
pub fn webhook_label(webhook: &Webhook) -> String {
    let name = &webhook.generate_name;

    if name.len() > MAX_LABEL_VALUE { hash::name(name, &hash::fnv(name), MAX_LABEL_VALUE) } else { name.clone() }
}

/// The configuration of an admission webhook, for the namespaces that a group targets.
pub fn admission(kind: &Kind, csv: &Csv, group: &OperatorGroup, webhook: &Webhook, ca_bundle: &str) -> Value {
    let mut entry = json!({
        "name": webhook.generate_name.trim_end_matches('-'),
        "clientConfig": client_config(csv, webhook, ca_bundle, webhook.webhook_path.as_deref()),
        "rules": webhook.rules,
        "namespaceSelector": namespace_selector(group),
        "objectSelector": webhook.object_selector,
        "failurePolicy": webhook.failure_policy,
        "matchPolicy": webhook.match_policy,
        "sideEffects": webhook.side_effects,
        "timeoutSeconds": webhook.timeout_seconds,
        "admissionReviewVersions": webhook.admission_review_versions,
    });
    if *kind == kind::MUTATING_WEBHOOK {
        entry["reinvocationPolicy"] = json!(webhook.reinvocation_policy);
    }

    object(kind, configuration_metadata(csv, webhook), json!({"webhooks": [entry]}))
}

fn namespace_selector(group: &OperatorGroup) -> Value {
    if group.spec.target_namespaces.is_empty() {
        return json!(group.spec.selector.clone().unwrap_or_default());
    }

    // Each namespace that a group names carries this label.
    let label = format!("{}{}", labels::GROUP_UID_PREFIX, group.metadata.uid);
    json!({"matchLabels": {label: ""}})
}

fn configuration_metadata(csv: &Csv, webhook: &Webhook) -> Meta {
    let mut labels = labels::owned_by(&kind::CSV, &csv.metadata.key());
    labels.insert(labels::WEBHOOK_NAME.into(), webhook_label(webhook));
    labels.insert(labels::WEBHOOK_HASH.into(), hash::of_json(webhook));

    // The name ends in a hash of its owner and not at random, so that a repeated attempt makes no second object.
    let generate_name = format!("{:.240}-", webhook.generate_name);
    let name = format!("{generate_name}{:.8}", hash::sha256(&csv.metadata.uid));

    Meta { generate_name, ..meta(Key::cluster(&name), labels) }
}

/// A CRD's `spec.conversion`.
pub fn conversion(csv: &Csv, webhook: &Webhook, ca_bundle: &str) -> Value {
    let path = webhook.webhook_path.as_deref().unwrap_or("/");

    json!({
        "strategy": "Webhook",
        "webhook": {
            "clientConfig": client_config(csv, webhook, ca_bundle, Some(path)),
            "conversionReviewVersions": webhook.admission_review_versions,
        },
    })
}

fn client_config(csv: &Csv, webhook: &Webhook, ca_bundle: &str, path: Option<&str>) -> Value {
    json!({
        "caBundle": ca_bundle,
        "service": {
            "namespace": csv.metadata.namespace,
            "name": service_name(&webhook.deployment_name),
            "port": port_or_default(webhook.container_port),
            "path": path,
        },
    })
}
