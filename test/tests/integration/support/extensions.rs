//! Installing through OLM v1. A ClusterExtension has the name of its package, its namespace and its ClusterCatalog.

use olm_api::{Json, json, kind};
use olm_catalog::{Property, fbc};
use olm_test::{ControlPlane, registry::Files, sample::Sample};
use serde_json::{Value, json};

use super::bundles::deployment_spec;
use super::objects::current_conditions;

/// The label that names the extension which owns an object.
pub const OWNER_LABEL: &str = "olm.operatorframework.io/owner-name";

/// Makes or changes a ClusterCatalog, without waiting for it.
pub fn apply_catalog(cluster: &ControlPlane, name: &str, image: &str) {
    let source = json!({"type": "Image", "image": {"ref": image}});
    cluster.apply(&kind::CLUSTER_CATALOG, name, json!({"spec": {"source": source}}));
}

/// Points a ClusterCatalog at new content, and waits until that is served.
pub fn serve(cluster: &ControlPlane, name: &str, documents: &[Value]) {
    // Each content has a repository of its own, so that the status shows which one is served.
    let digest = olm_registry::digest(json!(documents).to_string());
    let repository = format!("{name}/{:.8}", digest.trim_start_matches("sha256:"));
    let image = cluster.registry.push_catalog(&repository, documents);

    apply_catalog(cluster, name, &image);

    let resolved = image.replace(":latest", "@sha256:");
    cluster.wait_until(&kind::CLUSTER_CATALOG, name, |catalog| {
        catalog.text("/status/resolvedSource/image/ref").starts_with(&resolved)
    });
}

/// Makes an extension's namespace, and serves a catalog of these bundles.
pub fn publish(cluster: &ControlPlane, name: &str, samples: &[&Sample]) {
    cluster.apply(&kind::NAMESPACE, name, json!({}));

    let bundles: Vec<Files> = samples.iter().map(|sample| sample.files()).collect();
    let documents = cluster.registry.push_bundles(name, &bundles);
    serve(cluster, name, &documents);
}

/// Does what an admin must before migrating from a namespace's own catalog: makes a ClusterCatalog of its image.
pub fn trust_catalog(cluster: &ControlPlane, namespace: &str) {
    let source = cluster.get(&kind::CATALOG_SOURCE, &format!("{namespace}/catalog"));

    apply_catalog(cluster, namespace, source.text("/spec/image"));
    cluster.wait_condition(&kind::CLUSTER_CATALOG, namespace, "Serving", "");
}

/// Makes or changes an extension. `filter` is merged into `spec.source.catalog`, and `more_spec` into `spec`.
pub fn apply(cluster: &ControlPlane, name: &str, filter: Value, more_spec: Value) {
    let mut catalog = json!({
        "packageName": name,
        "selector": {"matchLabels": {"olm.operatorframework.io/metadata.name": name}},
    });
    json::merge(&mut catalog, &filter);

    let mut spec = json!({"namespace": name, "source": {"sourceType": "Catalog", "catalog": catalog}});
    json::merge(&mut spec, &more_spec);

    cluster.apply(&kind::CLUSTER_EXTENSION, name, json!({"spec": spec}));
}

/// Makes or changes an extension whose `spec.source.chart` is `chart`. `more_spec` is merged into `spec`.
pub fn apply_chart(cluster: &ControlPlane, name: &str, chart: Value, more_spec: Value) {
    let mut spec = json!({"namespace": name, "source": {"sourceType": "Chart", "chart": chart}});
    json::merge(&mut spec, &more_spec);

    cluster.apply(&kind::CLUSTER_EXTENSION, name, json!({"spec": spec}));
}

/// Waits until `Progressing` has this reason and these words for the present generation, and returns the extension.
#[track_caller]
pub fn wait_progressing(cluster: &ControlPlane, name: &str, reason: &str, words: &str) -> Value {
    let is_awaited = |condition: &Value| {
        condition["type"] == "Progressing"
            && condition["reason"] == reason
            && condition.text("/message").contains(words)
    };
    cluster.wait_until(&kind::CLUSTER_EXTENSION, name, |extension| current_conditions(extension).any(is_awaited))
}

#[track_caller]
pub fn wait_installed(cluster: &ControlPlane, name: &str, version: &str) {
    cluster.wait(&kind::CLUSTER_EXTENSION, name, "/status/install/bundle/version", version);
    wait_progressing(cluster, name, "Succeeded", "Desired state reached");
}

#[track_caller]
pub fn uninstall(cluster: &ControlPlane, name: &str) {
    cluster.delete(&kind::CLUSTER_EXTENSION, name);
    cluster.wait_gone(&kind::CLUSTER_EXTENSION, name);
}

/// Pushes a version of the Helm chart `vchart`, and returns its document for a catalog.
///
/// Besides a Deployment, the chart renders three ConfigMaps: `values` with a greeting and a random value, `hook`,
/// which is a Helm hook, and `only-<version>`.
pub fn push_chart(cluster: &ControlPlane, version: &str) -> Value {
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "vchart"},
        "spec": deployment_spec(&Sample::new("vchart", "{{ .Chart.Version }}")),
    });
    let values = concat!(
        "data:\n",
        "  greeting: {{ required \"a greeting is needed\" .Values.greeting }}\n",
        "  random: x{{ randAlpha 20 }}\n",
    );
    let config_map =
        |name: &str, rest: &str| format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n{rest}");

    let texts = [
        ("Chart.yaml", format!("apiVersion: v2\nname: vchart\nversion: {version}\n")),
        ("values.yaml", "greeting: hello\n".into()),
        ("templates/account.yaml", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: vchart}}".into()),
        ("templates/deployment.yaml", deployment.to_string()),
        ("templates/map.yaml", config_map("values", values)),
        ("templates/hook.yaml", config_map("hook", "  annotations: {helm.sh/hook: pre-install}\n")),
        ("templates/own.yaml", config_map(&format!("only-{version}"), "")),
    ];
    let files = Files::from(texts.map(|(path, text)| (format!("vchart/{path}"), text.into())));

    let image = cluster.registry.push(&format!("charts/vchart:{version}"), &files, json!({}));
    fbc::bundle("vchart", version, &image, &[Property::package("vchart", version)], &[])
}
