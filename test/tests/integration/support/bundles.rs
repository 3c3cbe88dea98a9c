//! Variations on the harness's [`Sample`] bundle.

use olm_test::{registry::Files, sample::Sample};
use serde_json::{Value, json};

pub const RBAC_V1: &str = "rbac.authorization.k8s.io/v1";

/// Versions 1.0.0, 2.0.0 and so on of a package, as many as the caller binds.
pub fn versions<const N: usize>(package: &str) -> [Sample; N] {
    std::array::from_fn(|index| Sample::new(package, &format!("{}.0.0", index + 1)))
}

/// The spec of the operator's Deployment, within its CSV.
pub fn deployment_spec(sample: &Sample) -> Value {
    sample.csv["spec"]["install"]["spec"]["deployments"][0]["spec"].clone()
}

/// The schema of a Widget's `spec`, to be edited.
pub fn widget_schema(sample: &mut Sample) -> &mut Value {
    let crd = &mut sample.objects[0];
    &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
}

/// Gives the operator an image that the simulated node cannot pull, so that it never becomes available.
pub fn unpullable(mut sample: Sample) -> Sample {
    let deployment = &mut sample.csv["spec"]["install"]["spec"]["deployments"][0];
    deployment["spec"]["template"]["spec"]["containers"][0]["image"] = "unpullable".into();
    sample
}

/// An entry for a CSV's `webhookdefinitions`. It has no rules, so the API server never calls it.
pub fn webhook_definition(sample: &Sample, webhook_type: &str) -> Value {
    json!({
        "type": webhook_type,
        "generateName": format!("{}.{}.example.com", webhook_type.to_lowercase(), sample.package),
        "deploymentName": sample.package,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "targetPort": 9443,
    })
}

/// Adds a validating webhook.
pub fn with_webhook(sample: Sample) -> Sample {
    let webhook = webhook_definition(&sample, "ValidatingAdmissionWebhook");
    sample.with(json!({"webhookdefinitions": [webhook]}))
}

/// Asks for cluster-wide rights for the operator's ServiceAccount.
pub fn with_cluster_rules(sample: Sample, rules: Value) -> Sample {
    let permission = json!({"serviceAccountName": sample.package, "rules": rules});
    sample.with(json!({"install": {"spec": {"clusterPermissions": [permission]}}}))
}

/// Ships a ConfigMap with this data.
pub fn with_config_map(sample: Sample, name: &str, data: Value) -> Sample {
    sample.shipping("v1", "ConfigMap", name, json!({"data": data}))
}

/// Moves the Widget API to `v2`, and stops serving `v1`.
pub fn serving_only_v2(mut sample: Sample) -> Sample {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});

    sample.csv["spec"]["customresourcedefinitions"]["owned"][0]["version"] = "v2".into();
    sample.objects[0]["spec"]["versions"] = json!([
        {"name": "v1", "served": false, "storage": false, "schema": schema},
        {"name": "v2", "served": true, "storage": true, "schema": schema},
    ]);
    sample
}

/// A package in the old package-manifest format, whose one channel has this bundle as its head.
pub fn package_manifest(head: &Sample) -> Value {
    json!({"packageName": head.package, "channels": [{"name": "stable", "currentCSV": head.name()}]})
}

/// A catalog in the old package-manifest format, which holds the bundle's manifests itself.
pub fn package_manifest_folder(sample: &Sample) -> Files {
    let mut files = sample.files();
    files.insert("package.yaml".into(), package_manifest(sample).to_string().into());
    files
}
