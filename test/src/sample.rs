//! A small operator, to install as it is or to vary.

use olm_api::{Json, json};
use serde_json::{Value, json};

use crate::registry::Files;

#[derive(Clone)]
pub struct Sample {
    pub package: String,
    pub csv: Value,
    /// The CRD first.
    pub objects: Vec<Value>,
    pub dependencies: Vec<Value>,
}

impl Sample {
    /// Owns `widgets.<package>.example.com`, and runs a Deployment and ServiceAccount named as the package.
    pub fn new(package: &str, version: &str) -> Self {
        let (group, labels) = (format!("{package}.example.com"), json!({"app": package}));
        let grant = |group: &str, resource: &str| json!([{"serviceAccountName": package, "rules": [{"apiGroups": [group], "resources": [resource], "verbs": ["list"]}]}]);
        let pod = json!({"serviceAccountName": package, "containers": [{"name": "manager", "image": format!("example.com/{package}:{version}")}]});
        let deployment = json!({"name": package, "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}});
        let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"]
            .map(|mode| json!({"type": mode, "supported": true}));
        let csv = json!({
            "apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion", "metadata": {"name": format!("{package}.v{version}")},
            "spec": {"displayName": package, "version": version, "provider": {"name": "Example"}, "installModes": modes,
                "customresourcedefinitions": {"owned": [{"name": format!("widgets.{group}"), "version": "v1", "kind": "Widget"}]},
                "install": {"strategy": "deployment", "spec": {"deployments": [deployment], "permissions": grant(&group, "widgets")}}},
        });
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": {"size": {"type": "integer"}}}}});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("widgets.{group}")},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]},
        });
        Self { package: package.into(), csv, objects: vec![crd], dependencies: Vec::new() }
    }

    /// Merges into the CSV's spec.
    pub fn with(mut self, spec: Value) -> Self {
        json::merge(&mut self.csv["spec"], &spec);
        self
    }

    /// Merges into the Deployment's spec.
    pub fn running(mut self, spec: Value) -> Self {
        json::merge(&mut self.csv["spec"]["install"]["spec"]["deployments"][0]["spec"], &spec);
        self
    }

    pub fn shipping(mut self, api_version: &str, kind: &str, name: &str, mut fields: Value) -> Self {
        json::merge(&mut fields, &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}));
        self.objects.push(fields);
        self
    }

    pub fn needing(mut self, kind: &str, value: Value) -> Self {
        self.dependencies.push(json!({"type": kind, "value": value}));
        self
    }

    pub fn name(&self) -> &str {
        self.csv.text("/metadata/name")
    }

    pub fn files(&self) -> Files {
        let prefix = "operators.operatorframework.io.bundle";
        let annotations = json!({"annotations": {format!("{prefix}.package.v1"): self.package, format!("{prefix}.channels.v1"): "stable"}});
        let manifests = [&self.csv]
            .into_iter()
            .chain(&self.objects)
            .enumerate()
            .map(|(index, it)| (format!("manifests/{index}.yaml"), it.clone()));
        let metadata = [
            ("metadata/annotations.yaml".into(), annotations),
            ("metadata/dependencies.yaml".into(), json!({"dependencies": self.dependencies})),
        ];
        manifests.chain(metadata).map(|(path, document)| (path, document.to_string().into())).collect()
    }
}
