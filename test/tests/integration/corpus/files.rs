//! Reading the corpus. Paths are relative to the folder that `OLM_SHARED` names.

use std::path::PathBuf;

use olm_catalog::{Catalog, Content, Entry, fbc};
use olm_test::{catalog::read_tree, registry::Files};
use serde_json::Value;

pub fn shared(path: &str) -> PathBuf {
    let root = std::env::var("OLM_SHARED").expect("OLM_SHARED");
    PathBuf::from(root).join(path)
}

/// The names of the folders in a folder. Those that are versions are in the order of their versions.
pub fn subfolders(folder: &str) -> Vec<String> {
    let mut names = Vec::new();
    for entry in std::fs::read_dir(shared(folder)).unwrap() {
        let entry = entry.unwrap();
        if entry.path().is_dir() {
            names.push(entry.file_name().into_string().unwrap());
        }
    }

    names.sort_by_key(|name| (olm_catalog::lenient_version(name), name.clone()));
    names
}

pub fn load_catalog(folder: &str) -> Catalog {
    fbc::load(&shared(folder), &std::env::temp_dir()).unwrap()
}

/// The folder of each of a package's bundles, the oldest first.
pub fn bundle_folders(package: &str) -> Vec<PathBuf> {
    let versions = subfolders(&format!("corpus/bundles/{package}"));
    versions.iter().map(|version| shared(&format!("corpus/bundles/{package}/{version}"))).collect()
}

/// Every bundle of the packages that a package depends on.
pub fn provider_bundles(package: &str) -> Vec<Files> {
    let mut bundles = Vec::new();
    for provider in super::providers(package) {
        for folder in bundle_folders(provider) {
            bundles.push(read_tree(&folder));
        }
    }
    bundles
}

/// The documents of a catalog that holds only this bundle, without its requirements.
pub fn single_bundle_catalog(package: &str, content: &Content) -> [Value; 3] {
    let mut properties = Vec::from_iter(content.properties(package));
    properties.retain(|property| !property.kind.ends_with(".required"));
    let entry = Entry { name: content.name().into(), ..Default::default() };

    [
        fbc::package(package, "only"),
        fbc::channel(package, "only", &[entry]),
        fbc::bundle(package, content.name(), "", &properties, &content.manifests()),
    ]
}
