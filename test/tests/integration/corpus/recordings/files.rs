//! Reading the recordings.
//!
//! Each case is a folder. Its `input/` holds numbered manifests, and the catalog and bundles that they refer to. Its
//! `objects/` holds numbered stages, each a list of the objects that upstream had made by then.

use olm_api::Json;
use olm_test::{ControlPlane, catalog::read_tree, registry::Files};
use serde_json::{Value, json};

use crate::corpus::files::{shared, subfolders};

pub fn inputs(case: &str) -> Files {
    read_tree(&shared(&format!("recordings/{case}/input")))
}

pub fn stages(case: &str) -> Files {
    read_tree(&shared(&format!("recordings/{case}/objects")))
}

/// The content of the file whose name starts with this number.
pub fn numbered<'a>(files: &'a Files, number: &str) -> &'a [u8] {
    let (_, content) = files.iter().find(|(name, _)| name.starts_with(number)).unwrap();
    content
}

pub fn first_manifest(yaml: &[u8]) -> Value {
    olm_catalog::document::all("input", yaml).unwrap().remove(0)
}

/// The objects of a stage, which is either a Kubernetes List or a plain array.
pub fn objects_in(stage: &[u8]) -> Vec<Value> {
    let stage: Value = serde_json::from_slice(stage).unwrap();
    stage.get("items").unwrap_or(&stage).list("").to_vec()
}

pub fn read_stage(case: &str, stage: &str) -> Vec<Value> {
    objects_in(&read(&format!("{case}/objects/{stage}.json")))
}

pub fn read_json(path: &str) -> Value {
    serde_json::from_slice(&read(path)).unwrap()
}

fn read(path: &str) -> Vec<u8> {
    std::fs::read(shared(&format!("recordings/{path}"))).unwrap()
}

/// Pushes a case's catalog and bundles under the names that its inputs use, if it has any.
pub fn publish_images(cluster: &ControlPlane, case: &str) {
    let input = format!("recordings/{case}/input");
    let catalog_folder = shared(&input).join("catalog");
    if !catalog_folder.exists() {
        return;
    }

    let mut catalog = Files::new();
    for (path, content) in read_tree(&catalog_folder) {
        catalog.insert(format!("configs/{path}"), content);
    }
    let config = json!({"Labels": {"operators.operatorframework.io.index.configs.v1": "/configs"}});
    cluster.registry.push(&format!("recordings/catalog:{case}"), &catalog, config);

    for package in subfolders(&format!("{input}/bundles")) {
        for version in subfolders(&format!("{input}/bundles/{package}")) {
            let bundle = read_tree(&shared(&format!("{input}/bundles/{package}/{version}")));
            cluster.registry.push(&format!("recordings/{package}-bundle:v{version}"), &bundle, json!({}));
        }
    }
}

/// The flag that has a daemon find the recordings' images in the local registry.
pub fn mirror_flag(cluster: &ControlPlane) -> String {
    let path = cluster.kubeconfig.with_file_name("registries.conf");
    let host = &cluster.registry.host;
    let mirror = format!("[[registry]]\nprefix = 'example.com'\nlocation = '{host}'\ninsecure = true\n");
    std::fs::write(&path, mirror).unwrap();

    format!("--registries-conf={}", path.display())
}
