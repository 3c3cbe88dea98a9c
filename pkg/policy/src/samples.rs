//! Small installs and objects for the tables of cases.

use std::sync::Arc;

use olm_api::{ClusterExtension, Csv, Key, Meta, json, kind, labels};
use serde_json::{Value, json};

use crate::census::{Census, Claimant};

pub const CRD_NAME: &str = "widgets.example.com";

/// The CSV `<package>.v<version>`, which provides the sample CRD.
pub fn csv(namespace: &str, package: &str, version: &str) -> Csv {
    let package_property = json!({"type": "olm.package", "value": {"packageName": package, "version": version}});
    let properties = json!({"properties": [package_property]}).to_string();
    let name = format!("{package}.v{version}");

    let csv = json!({
        "metadata": {"namespace": namespace, "name": name, "uid": name, "annotations": {labels::PROPERTIES: properties}},
        "spec": {
            "version": version,
            "install": {"strategy": "deployment"},
            "installModes": [{"type": "OwnNamespace", "supported": true}],
            "customresourcedefinitions": {"owned": [{"name": CRD_NAME, "version": "v1", "kind": "Widget"}]},
        },
        "status": {"phase": "Succeeded"},
    });
    json::decode(&csv).unwrap()
}

pub fn replacing(mut csv: Csv, predecessor: &Csv) -> Csv {
    csv.spec.replaces = Some(predecessor.metadata.name.clone());
    csv
}

pub fn extension(name: &str) -> ClusterExtension {
    let spec = json!({"namespace": "home", "source": {"catalog": {"packageName": name}}});
    json::decode(&json!({"metadata": {"name": name}, "spec": spec})).unwrap()
}

pub fn extension_claimant(extension: &ClusterExtension) -> Claimant {
    Claimant::of_extension(extension, "bundle", "1.0.0")
}

pub fn census(csvs: &[&Csv], extensions: &[&ClusterExtension]) -> Census {
    Census {
        csvs: csvs.iter().map(|&csv| Arc::new(csv.clone())).collect(),
        extensions: extensions.iter().map(|&extension| Arc::new(extension.clone())).collect(),
    }
}

/// The metadata that says that these CSVs' bundles brought an object.
pub fn brought_by(csvs: &[&Csv]) -> Value {
    let annotations = csvs.iter().map(|csv| olm_render::crd::alongside(&csv.metadata.key())).collect();
    json::of(&Meta { annotations, labels: labels::managed(), ..Meta::default() })
}

pub fn labelled_for_csv(csv: &Csv) -> Value {
    json!({"labels": labels::owned_by(&kind::CSV, &csv.metadata.key())})
}

pub fn labelled_for_extension(extension: &ClusterExtension) -> Value {
    json!({"labels": extension.owner_labels()})
}

pub fn with_metadata(mut object: Value, metadata: &Value) -> Value {
    json::merge(&mut object, &json!({"metadata": metadata}));
    object
}

/// The sample CRD, serving these versions, each with these fields in its `spec`.
pub fn crd(versions: &[&str], fields: &[&str]) -> Value {
    let properties: Value = fields.iter().map(|&field| (field, json!({"type": "string"}))).collect();
    let schema = json!({"openAPIV3Schema": {"properties": {"spec": {"properties": properties}}}});
    let version =
        |name: &&str| json!({"name": name, "served": true, "storage": *name == versions[0], "schema": schema});

    let spec = json!({
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": versions.iter().map(version).collect::<Vec<_>>(),
    });
    olm_render::object(&kind::CRD, olm_render::meta(Key::cluster(CRD_NAME), Default::default()), json!({"spec": spec}))
}
