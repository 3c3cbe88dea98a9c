//! The rules that a CSV's webhook definitions must meet.

use std::collections::BTreeSet;

use olm_api::{
    Json,
    csv::{self, InstallModeType, Webhook},
};
use serde_json::Value;

/// Why a CSV's webhooks may not be installed.
pub fn webhook_fault(spec: &csv::Spec) -> Option<&'static str> {
    let mut names = BTreeSet::new();
    for webhook in &spec.webhookdefinitions {
        if !names.insert(&webhook.generate_name) {
            return Some("CSV contains repeated WebhookDescription name");
        }
    }

    spec.webhookdefinitions.iter().flat_map(|webhook| &webhook.rules).find_map(rule_fault)
}

/// Refuses a rule with which an operator could block its own removal.
fn rule_fault(rule: &Value) -> Option<&'static str> {
    if names_group(rule, "*") {
        return Some("webhook rules cannot include all groups");
    }
    if names_group(rule, "operators.coreos.com") {
        return Some("webhook rules cannot include the OLM group");
    }

    let mut resources = rule.list("/resources").iter().filter_map(Value::as_str);
    if names_group(rule, "admissionregistration.k8s.io") && resources.any(covers_webhook_configurations) {
        return Some(
            "webhook rules cannot include MutatingWebhookConfiguration or ValidatingWebhookConfiguration resources",
        );
    }
    None
}

/// Whether a webhook's rule lists an API group.
pub(crate) fn names_group(rule: &Value, group: &str) -> bool {
    rule.list("/apiGroups").iter().any(|listed| listed == group)
}

fn covers_webhook_configurations(resource: &str) -> bool {
    resource.starts_with('*') || resource.to_lowercase().contains("webhookconfiguration")
}

/// Why a conversion webhook cannot be installed.
pub fn conversion_fault(spec: &csv::Spec, webhook: &Webhook) -> Option<String> {
    // A CRD is shared by the whole cluster, so its operator must be too.
    let supported_modes = spec.install_modes.iter().filter(|mode| mode.supported).count();
    if !spec.supports(InstallModeType::AllNamespaces) || supported_modes > 1 {
        return Some("CSVs with a ConversionWebhook must support only AllNamespaces".into());
    }

    if webhook.conversion_crds.is_empty() {
        return Some("conversionWebhook must have at least one CRD specified".into());
    }

    let unowned = webhook.conversion_crds.iter().find(|crd| !spec.owns_crd(crd))?;
    Some(format!("csv does not own CRD {unowned}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rules_that_could_block_an_operators_removal_are_refused() {
        let on_configurations = Some(
            "webhook rules cannot include MutatingWebhookConfiguration or ValidatingWebhookConfiguration resources",
        );
        let cases = [
            ("admissionregistration.k8s.io", "validatingwebhookconfigurations", on_configurations),
            ("admissionregistration.k8s.io", "MutatingWebhookConfiguration", on_configurations),
            ("admissionregistration.k8s.io", "*", on_configurations),
            ("admissionregistration.k8s.io", "*/*", on_configurations),
            ("operators.coreos.com", "subscriptions", Some("webhook rules cannot include the OLM group")),
            ("*", "pods", Some("webhook rules cannot include all groups")),
            ("apps", "*", None),
        ];

        for (group, resource, expected) in cases {
            let rule = json!({"apiGroups": [group], "resources": [resource]});
            let csv = crate::sample(json!({"webhookdefinitions": [{"rules": [rule]}]}));

            assert_eq!(webhook_fault(&csv.spec), expected, "{resource} of {group}");
        }
    }
}
