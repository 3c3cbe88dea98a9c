//! Publishes bundles, and catalogs of them, in the test registry.

use std::collections::BTreeMap;
use std::path::Path;

use olm_api::Json;
use olm_catalog::bundle::Directory;
use olm_catalog::{Entry, fbc};
use serde_json::{Value, json};

use crate::Registry;
use crate::registry::Files;
use crate::sample::Sample;

/// Reads every file below a folder.
pub fn read_tree(root: &Path) -> Files {
    let mut files = Files::new();

    for entry in std::fs::read_dir(root).expect("a folder") {
        let path = entry.expect("an entry").path();
        let name = path.file_name().expect("a name").to_string_lossy();

        if path.is_dir() {
            for (inner_path, content) in read_tree(&path) {
                files.insert(format!("{name}/{inner_path}"), content);
            }
        } else {
            files.insert(name.into(), std::fs::read(&path).expect("a file"));
        }
    }

    files
}

/// Writes files into a new temporary folder.
pub fn write_tree(files: &Files) -> tempfile::TempDir {
    let root = tempfile::tempdir().expect("a folder");

    for (name, content) in files {
        let path = root.path().join(name);
        std::fs::create_dir_all(path.parent().expect("a parent")).expect("a folder");
        std::fs::write(path, content).expect("a file");
    }

    root
}

impl Registry {
    /// Pushes these samples, oldest first, and a catalog of them. Returns the catalog's image.
    pub fn publish(&self, prefix: &str, samples: &[&Sample]) -> String {
        let bundles: Vec<Files> = samples.iter().map(|sample| sample.files()).collect();
        let documents = self.push_bundles(prefix, &bundles);

        self.push_catalog(prefix, &documents)
    }

    /// Pushes bundles, oldest first, under a repository prefix. Returns the documents of a catalog of them.
    pub fn push_bundles(&self, prefix: &str, bundles: &[Files]) -> Vec<Value> {
        let mut documents = Vec::new();
        let mut channels = Channels::default();

        for files in bundles {
            let bundle = Directory::read(write_tree(files).path()).expect("a bundle");

            // A tag cannot hold the `+` of a version's build metadata.
            let tag = format!("v{}", bundle.content.version().replace('+', "_"));
            let image = self.push(&format!("{prefix}/{}:{tag}", bundle.package), files, json!({}));

            documents.push(bundle_document(&bundle, &image));
            channels.add(&bundle);
        }

        documents.extend(channels.documents());
        documents
    }

    /// Pushes `<prefix>/catalog:latest`, with these documents as its catalog. Returns the image.
    pub fn push_catalog(&self, prefix: &str, documents: &[Value]) -> String {
        let text: String = documents.iter().map(|document| format!("{document}\n")).collect();

        self.push_folder(prefix, Files::from([("catalog.json".into(), text.into())]))
    }

    /// Pushes `<prefix>/catalog:latest`, with these files as its catalog folder. Returns the image.
    pub fn push_folder(&self, prefix: &str, files: Files) -> String {
        let files = files.into_iter().map(|(path, content)| (format!("configs/{path}"), content)).collect();
        let config = json!({"Labels": {"operators.operatorframework.io.index.configs.v1": "/configs"}});

        self.push(&format!("{prefix}/catalog:latest"), &files, config)
    }
}

/// A bundle's `olm.bundle` document, with as much metadata as a listing shows.
fn bundle_document(bundle: &Directory, image: &str) -> Value {
    let spec = json!(bundle.content.csv.spec);
    let metadata = json!({
        "displayName": spec["displayName"],
        "provider": spec["provider"],
        "crdDescriptions": spec["customresourcedefinitions"],
        "installModes": spec["installModes"],
    });

    let mut document = fbc::bundle(&bundle.package, bundle.content.name(), image, &bundle.properties, &[]);
    document["properties"].items().push(json!({"type": "olm.csv.metadata", "value": metadata}));

    document
}

/// The channels of the bundles so far, by package.
#[derive(Default)]
struct Channels {
    entries: BTreeMap<String, BTreeMap<String, Vec<Entry>>>,
    /// A package's default is the last channel of its newest bundle.
    defaults: BTreeMap<String, String>,
}

impl Channels {
    /// Makes a bundle the head of its channels. If it has no edge to the head before it, it is made to replace that.
    fn add(&mut self, bundle: &Directory) {
        let package_channels = self.entries.entry(bundle.package.clone()).or_default();

        for channel in &bundle.channels {
            let entries = package_channels.entry(channel.clone()).or_default();
            let mut entry = bundle.content.entry();
            if let Some(head) = entries.last()
                && !entry.replaces_or_skips(&head.name)
            {
                entry.replaces = head.name.clone();
            }

            entries.push(entry);
            self.defaults.insert(bundle.package.clone(), channel.clone());
        }
    }

    /// The `olm.package` documents, and then the `olm.channel` documents.
    fn documents(&self) -> Vec<Value> {
        let mut documents = Vec::new();

        for (package, default_channel) in &self.defaults {
            documents.push(fbc::package(package, default_channel));
        }
        for (package, channels) in &self.entries {
            for (channel, entries) in channels {
                documents.push(fbc::channel(package, channel, entries));
            }
        }

        documents
    }
}
