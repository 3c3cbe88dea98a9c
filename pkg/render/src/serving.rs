//! What lets the API server call an operator: Services, webhook configurations, conversion and APIServices.

use std::collections::{BTreeMap, BTreeSet};

use olm_api::{
    Csv, Json, Key, Kind, Meta, OperatorGroup,
    csv::{self, Definition, StrategyDeployment, Webhook},
    field, kind, labels,
    rbac::Rule,
};
use serde_json::{Value, json};

use crate::{beside, hash, meta, object, owned_labels, permissions::binding};

pub fn service_name(deployment: &str) -> String {
    format!("{:.55}-service", deployment.replace('.', "-"))
}

pub fn secret_name(deployment: &str) -> String {
    format!("{}-cert", service_name(deployment))
}

pub fn host_names(namespace: &str, deployment: &str) -> [String; 3] {
    [".svc", "", ".svc.cluster.local"].map(|end| format!("{}.{namespace}{end}", service_name(deployment)))
}

pub fn account(deployment: &StrategyDeployment) -> &str {
    let named = ["serviceAccountName", "serviceAccount"].map(|key| deployment.spec["template"]["spec"][key].as_str());
    named.into_iter().flatten().find(|name| !name.is_empty()).unwrap_or("default")
}

fn port(stated: i32) -> i32 {
    if stated > 0 { stated } else { 443 }
}

/// The Service ports of a Deployment, each with its target. A Deployment with none needs no certificate.
pub fn ports(spec: &csv::Spec, deployment: &str) -> BTreeMap<i32, Value> {
    let services = spec
        .apiservicedefinitions
        .owned
        .iter()
        .map(|it| (field::text(&it.deployment_name), it.container_port, &Value::Null));
    let hooks =
        spec.webhookdefinitions.iter().map(|it| (it.deployment_name.as_str(), it.container_port, &it.target_port));
    let own = services.chain(hooks).filter(|(name, ..)| *name == deployment);
    own.map(|(_, stated, target)| (port(stated), if target.is_null() { port(stated).into() } else { target.clone() }))
        .collect()
}

pub fn service(csv: &Csv, deployment: &StrategyDeployment) -> Value {
    let entry = |(port, target): (i32, Value)| json!({"name": port.to_string(), "port": port, "targetPort": target});
    let ports: Vec<_> = ports(&csv.spec, &deployment.name).into_iter().map(entry).collect();
    let spec = json!({"selector": deployment.spec["selector"]["matchLabels"], "ports": ports});
    object(&kind::SERVICE, beside(csv, &service_name(&deployment.name)), json!({"spec": spec}))
}

/// The rights that a serving pod needs. `is_taken` says whether another namespace's operator has a binding's name.
pub fn rights(csv: &Csv, deployment: &StrategyDeployment, is_taken: impl Fn(&Key) -> bool) -> [Value; 4] {
    let (namespace, secret) = (&csv.metadata.namespace, secret_name(&deployment.name));
    let (service, accounts) = (service_name(&deployment.name), [Key::new(namespace, account(deployment))]);
    let shared = |place: &str, ending: &str| {
        let usual = Key::new(place, &format!("{service}-{ending}"));
        let key = if is_taken(&usual) { Key::new(place, &format!("{service}-{namespace}-{ending}")) } else { usual };
        meta(key, owned_labels(&csv.metadata))
    };
    [
        object(
            &kind::ROLE,
            beside(csv, &secret),
            json!({"rules": [Rule::new("", "secrets", &["get"]).named(&secret)]}),
        ),
        binding(beside(csv, &secret), &kind::ROLE, &secret, &accounts),
        binding(shared("", "system:auth-delegator"), &kind::CLUSTER_ROLE, "system:auth-delegator", &accounts),
        binding(
            shared("kube-system", "auth-reader"),
            &kind::ROLE,
            "extension-apiserver-authentication-reader",
            &accounts,
        ),
    ]
}

fn client_config(csv: &Csv, hook: &Webhook, ca_bundle: &str, default_path: Option<&str>) -> Value {
    let path = hook.webhook_path.as_deref().or(default_path);
    let (name, port) = (service_name(&hook.deployment_name), port(hook.container_port));
    json!({"caBundle": ca_bundle, "service": {"namespace": csv.metadata.namespace, "name": name, "port": port, "path": path}})
}

/// The kind of a definition's configuration. A conversion webhook has none.
pub fn admission_kind(hook: &Webhook) -> Option<Kind> {
    match hook.type_ {
        csv::WebhookType::Validating => Some(kind::VALIDATING_WEBHOOK),
        csv::WebhookType::Mutating => Some(kind::MUTATING_WEBHOOK),
        _ => None,
    }
}

/// The value of a definition's name label.
pub fn webhook_label(hook: &Webhook) -> String {
    if hook.generate_name.len() > 63 {
        hash::name(&hook.generate_name, &hash::fnv(&hook.generate_name), 63)
    } else {
        hook.generate_name.clone()
    }
}

/// A webhook configuration. Its name ends in a hash of its owner, so that a repeated attempt makes no second one.
pub fn admission(kind: &Kind, csv: &Csv, group: &OperatorGroup, hook: &Webhook, ca_bundle: &str) -> Value {
    let selector = if group.spec.target_namespaces.is_empty() {
        json!(group.spec.selector.clone().unwrap_or_default())
    } else {
        json!({"matchLabels": {format!("{}{}", labels::GROUP_UID_PREFIX, group.metadata.uid): ""}})
    };

    let webhook = json!({
        "name": hook.generate_name.trim_end_matches('-'), "clientConfig": client_config(csv, hook, ca_bundle, None),
        "rules": hook.rules, "namespaceSelector": selector, "objectSelector": hook.object_selector,
        "failurePolicy": hook.failure_policy, "matchPolicy": hook.match_policy,
        "sideEffects": hook.side_effects, "timeoutSeconds": hook.timeout_seconds,
        "admissionReviewVersions": hook.admission_review_versions,
        "reinvocationPolicy": hook.reinvocation_policy.as_ref().filter(|_| *kind == kind::MUTATING_WEBHOOK),
    });
    let mut labels = labels::owned_by(&kind::CSV, &csv.metadata.key());
    labels.extend([
        (labels::WEBHOOK_NAME.into(), webhook_label(hook)),
        (labels::WEBHOOK_HASH.into(), hash::of_json(hook)),
    ]);
    let generate_name = format!("{:.240}-", hook.generate_name);
    let name = format!("{generate_name}{:.8}", hash::sha256(&csv.metadata.uid));
    object(kind, Meta { generate_name, ..meta(Key::cluster(&name), labels) }, json!({"webhooks": [webhook]}))
}

/// A CRD's `spec.conversion`.
pub fn conversion(csv: &Csv, hook: &Webhook, ca_bundle: &str) -> Value {
    let client = client_config(csv, hook, ca_bundle, Some("/"));
    json!({"strategy": "Webhook", "webhook": {"clientConfig": client, "conversionReviewVersions": hook.admission_review_versions}})
}

pub fn api_service(csv: &Csv, api: &Definition, ca_bundle: &str) -> Value {
    let (name, port) = (service_name(field::text(&api.deployment_name)), port(api.container_port));
    let spec = json!({"group": field::text(&api.group), "version": api.version, "groupPriorityMinimum": 2000, "versionPriority": 15,
        "caBundle": ca_bundle, "service": {"namespace": csv.metadata.namespace, "name": name, "port": port}});
    object(
        &kind::API_SERVICE,
        meta(Key::cluster(&api.api_service_name()), owned_labels(&csv.metadata)),
        json!({"spec": spec}),
    )
}

/// Why a CSV's webhooks may not be installed. These rules would let an operator block its own removal.
pub fn webhook_fault(spec: &csv::Spec) -> Option<&'static str> {
    let mut names = BTreeSet::new();
    if spec.webhookdefinitions.iter().any(|hook| !names.insert(&hook.generate_name)) {
        return Some("CSV contains repeated WebhookDescription name");
    }
    spec.webhookdefinitions.iter().flat_map(|hook| &hook.rules).find_map(|rule| {
        let has = |group: &str| rule.list("/apiGroups").iter().any(|it| it == group);
        let guarded =
            |resource: &str| resource.starts_with('*') || resource.to_lowercase().contains("webhookconfiguration");
        if has("*") {
            Some("webhook rules cannot include all groups")
        } else if has("operators.coreos.com") {
            Some("webhook rules cannot include the OLM group")
        } else if has("admissionregistration.k8s.io")
            && rule.list("/resources").iter().filter_map(Value::as_str).any(guarded)
        {
            Some(
                "webhook rules cannot include MutatingWebhookConfiguration or ValidatingWebhookConfiguration resources",
            )
        } else {
            None
        }
    })
}

/// Why a conversion webhook cannot be installed. A CRD is shared by the whole cluster, so its operator must be too.
pub fn conversion_fault(spec: &csv::Spec, hook: &Webhook) -> Option<String> {
    if !spec.supports(olm_api::csv::InstallModeType::AllNamespaces)
        || spec.install_modes.iter().filter(|mode| mode.supported).count() > 1
    {
        return Some("CSVs with a ConversionWebhook must support only AllNamespaces".into());
    }
    if hook.conversion_crds.is_empty() {
        return Some("conversionWebhook must have at least one CRD specified".into());
    }
    hook.conversion_crds.iter().find(|crd| !spec.owns_crd(crd)).map(|crd| format!("csv does not own CRD {crd}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_on_webhook_configurations_are_refused_by_their_real_names() {
        let fault = |group: &str, resource: &str| {
            let rule = json!({"apiGroups": [group], "resources": [resource]});
            webhook_fault(&crate::sample(json!({"webhookdefinitions": [{"rules": [rule]}]})).spec)
        };
        for resource in ["validatingwebhookconfigurations", "MutatingWebhookConfiguration", "*", "*/*"] {
            assert!(fault("admissionregistration.k8s.io", resource).is_some(), "{resource}");
        }
        assert_eq!(fault("*", "pods"), Some("webhook rules cannot include all groups"));
        assert_eq!(fault("apps", "*"), None);
    }
}
