//! What lets the API server call an operator: Services, APIServices and the rights of a serving pod.
//!
//! `webhooks` has the webhook configurations and CRD conversions, and `checks` has the rules that they must meet.

mod checks;
mod webhooks;

use std::collections::BTreeMap;

use olm_api::{
    Csv, Key, Kind,
    csv::{self, Definition, StrategyDeployment},
    field, kind,
    rbac::Rule,
};
use serde_json::{Value, json};

pub(crate) use self::checks::names_group;
pub use self::{
    checks::{conversion_fault, webhook_fault},
    webhooks::{admission, admission_kind, conversion, webhook_label},
};
use crate::{beside, meta, object, owned_labels, permissions::binding};

const DEFAULT_PORT: i32 = 443;
/// The ClusterRole that lets a server ask the API server who a caller is, and what it may do.
const AUTH_DELEGATOR: &str = "system:auth-delegator";
/// The Role in `kube-system` that lets a server read the CA of the API server's client certificate.
const AUTH_READER: &str = "extension-apiserver-authentication-reader";
const AUTH_READER_NAMESPACE: &str = "kube-system";
/// How the name of a binding of that Role ends.
const AUTH_READER_SUFFIX: &str = "auth-reader";

/// The name of a Deployment's Service, which may have no dot and at most 63 characters.
pub fn service_name(deployment: &str) -> String {
    format!("{:.55}-service", deployment.replace('.', "-"))
}

/// The name of the Secret with a Deployment's serving certificate.
pub fn secret_name(deployment: &str) -> String {
    format!("{}-cert", service_name(deployment))
}

/// The names for which a Deployment's certificate is valid. The API server asks for the first.
pub fn host_names(namespace: &str, deployment: &str) -> [String; 3] {
    let host = format!("{}.{namespace}", service_name(deployment));
    [format!("{host}.svc"), host.clone(), format!("{host}.svc.cluster.local")]
}

/// The ServiceAccount of a Deployment's pods.
pub fn account(deployment: &StrategyDeployment) -> &str {
    let pod = &deployment.spec["template"]["spec"];

    // The second field is a deprecated spelling of the first.
    for field in ["serviceAccountName", "serviceAccount"] {
        if let Some(name) = pod[field].as_str()
            && !name.is_empty()
        {
            return name;
        }
    }
    "default"
}

fn port_or_default(stated: i32) -> i32 {
    if stated > 0 { stated } else { DEFAULT_PORT }
}

/// The Service ports of a Deployment, each with its target. A Deployment with none needs no certificate.
pub fn ports(spec: &csv::Spec, deployment: &str) -> BTreeMap<i32, Value> {
    let mut targets = BTreeMap::new();

    for api in &spec.apiservicedefinitions.owned {
        if field::text(&api.deployment_name) == deployment {
            let port = port_or_default(api.container_port);
            targets.insert(port, port.into());
        }
    }

    // Where two definitions have one port, the later one decides its target.
    for webhook in &spec.webhookdefinitions {
        if webhook.deployment_name == deployment {
            let port = port_or_default(webhook.container_port);
            let target = if webhook.target_port.is_null() { port.into() } else { webhook.target_port.clone() };
            targets.insert(port, target);
        }
    }
    targets
}

/// The Service in front of a Deployment's webhooks and aggregated APIs.
pub fn service(csv: &Csv, deployment: &StrategyDeployment) -> Value {
    let mut service_ports = Vec::new();
    for (port, target) in ports(&csv.spec, &deployment.name) {
        service_ports.push(json!({"name": port.to_string(), "port": port, "targetPort": target}));
    }

    let spec = json!({"selector": deployment.spec["selector"]["matchLabels"], "ports": service_ports});
    object(&kind::SERVICE, beside(csv, &service_name(&deployment.name)), json!({"spec": spec}))
}

/// The rights that a serving pod needs. `is_taken` says whether another namespace's operator has a binding's name.
pub fn rights(csv: &Csv, deployment: &StrategyDeployment, is_taken: impl Fn(&Key) -> bool) -> [Value; 4] {
    let own_namespace = &csv.metadata.namespace;
    let service = service_name(&deployment.name);
    let secret = secret_name(&deployment.name);
    let accounts = [Key::new(own_namespace, account(deployment))];

    // Outside the CSV's namespace, operators of all namespaces compete for one name. A later one adds its namespace.
    let metadata_in = |namespace: &str, suffix: &str| {
        let mut key = Key::new(namespace, &format!("{service}-{suffix}"));
        if is_taken(&key) {
            key.name = format!("{service}-{own_namespace}-{suffix}");
        }
        meta(key, owned_labels(&csv.metadata))
    };

    let read_secret = Rule::new("", "secrets", &["get"]).named(&secret);
    [
        object(&kind::ROLE, beside(csv, &secret), json!({"rules": [read_secret]})),
        binding(beside(csv, &secret), &kind::ROLE, &secret, &accounts),
        binding(metadata_in("", AUTH_DELEGATOR), &kind::CLUSTER_ROLE, AUTH_DELEGATOR, &accounts),
        binding(metadata_in(AUTH_READER_NAMESPACE, AUTH_READER_SUFFIX), &kind::ROLE, AUTH_READER, &accounts),
    ]
}

/// Whether an object is the last of a serving pod's [`rights`], which is in `kube-system`.
pub fn is_auth_reader(kind: &Kind, key: &Key) -> bool {
    *kind == kind::ROLE_BINDING && key.namespace == AUTH_READER_NAMESPACE && key.name.ends_with(AUTH_READER_SUFFIX)
}

/// The APIService of an aggregated API that a CSV owns. `ca_bundle` is in base64.
pub fn api_service(csv: &Csv, api: &Definition, ca_bundle: &str) -> Value {
    let spec = json!({
        "group": field::text(&api.group),
        "version": api.version,
        "groupPriorityMinimum": 2000,
        "versionPriority": 15,
        "caBundle": ca_bundle,
        "service": {
            "namespace": csv.metadata.namespace,
            "name": service_name(field::text(&api.deployment_name)),
            "port": port_or_default(api.container_port),
        },
    });
    let metadata = meta(Key::cluster(&api.api_service_name()), owned_labels(&csv.metadata));

    object(&kind::API_SERVICE, metadata, json!({"spec": spec}))
}
