//! The bundle of a small made-up operator, which tests install as it is or vary.

use olm_api::{Json, json};
use serde_json::{Value, json};

use crate::registry::Files;

#[derive(Clone)]
pub struct Sample {
    pub package: String,
    pub csv: Value,
    /// The bundle's other manifests. The first is the CRD.
    pub objects: Vec<Value>,
    pub dependencies: Vec<Value>,
}

impl Sample {
    /// An operator that owns `widgets.<package>.example.com`. Its Deployment and ServiceAccount are named as the package.
    pub fn new(package: &str, version: &str) -> Self {
        let group = format!("{package}.example.com");

        Self {
            package: package.into(),
            csv: csv(package, version, &group),
            objects: vec![widget_crd(&group)],
            dependencies: Vec::new(),
        }
    }

    /// Merges fields into the CSV's spec.
    pub fn with(mut self, spec: Value) -> Self {
        json::merge(&mut self.csv["spec"], &spec);
        self
    }

    /// Merges fields into the Deployment's spec.
    pub fn running(mut self, spec: Value) -> Self {
        json::merge(&mut self.csv["spec"]["install"]["spec"]["deployments"][0]["spec"], &spec);
        self
    }

    /// Adds a manifest to the bundle.
    pub fn shipping(mut self, api_version: &str, kind: &str, name: &str, mut fields: Value) -> Self {
        json::merge(&mut fields, &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}));
        self.objects.push(fields);
        self
    }

    /// Adds a dependency of a type such as `olm.package` or `olm.gvk`.
    pub fn needing(mut self, dependency_type: &str, value: Value) -> Self {
        self.dependencies.push(json!({"type": dependency_type, "value": value}));
        self
    }

    /// The name of the CSV.
    pub fn name(&self) -> &str {
        self.csv.text("/metadata/name")
    }

    /// The files of the bundle, in the `registry+v1` format.
    pub fn files(&self) -> Files {
        let mut files = Files::new();
        let mut add = |path: &str, document: &Value| files.insert(path.into(), document.to_string().into());

        add("manifests/0.yaml", &self.csv);
        for (index, object) in self.objects.iter().enumerate() {
            add(&format!("manifests/{}.yaml", index + 1), object);
        }

        let annotations = json!({
            "operators.operatorframework.io.bundle.package.v1": self.package,
            "operators.operatorframework.io.bundle.channels.v1": "stable",
        });
        add("metadata/annotations.yaml", &json!({"annotations": annotations}));
        add("metadata/dependencies.yaml", &json!({"dependencies": self.dependencies}));

        files
    }
}

fn csv(package: &str, version: &str, group: &str) -> Value {
    let install_modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"]
        .map(|mode| json!({"type": mode, "supported": true}));
    let permission = json!({
        "serviceAccountName": package,
        "rules": [{"apiGroups": [group], "resources": ["widgets"], "verbs": ["list"]}],
    });

    json!({
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "ClusterServiceVersion",
        "metadata": {"name": format!("{package}.v{version}")},
        "spec": {
            "displayName": package,
            "version": version,
            "provider": {"name": "Example"},
            "installModes": install_modes,
            "customresourcedefinitions": {
                "owned": [{"name": format!("widgets.{group}"), "version": "v1", "kind": "Widget"}],
            },
            "install": {
                "strategy": "deployment",
                "spec": {"deployments": [deployment(package, version)], "permissions": [permission]},
            },
        },
    })
}

fn deployment(package: &str, version: &str) -> Value {
    let labels = json!({"app": package});
    let container = json!({"name": "manager", "image": format!("example.com/{package}:{version}")});

    json!({
        "name": package,
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"serviceAccountName": package, "containers": [container]},
            },
        },
    })
}

fn widget_crd(group: &str) -> Value {
    let schema = json!({
        "type": "object",
        "properties": {
            "spec": {"type": "object", "properties": {"size": {"type": "integer"}}},
        },
    });

    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}
