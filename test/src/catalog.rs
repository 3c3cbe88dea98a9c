//! Publishes bundle folders, and a catalog of them.

use std::{collections::BTreeMap, path::Path};

use olm_catalog::{Entry, bundle::Directory, fbc};
use serde_json::{Value, json};

use crate::{Registry, registry::Files};

pub fn read_tree(root: &Path) -> Files {
    let mut files = Files::new();
    for path in std::fs::read_dir(root).expect("a folder").map(|entry| entry.expect("an entry").path()) {
        let name = path.file_name().expect("a name").to_string_lossy();
        match std::fs::read(&path) {
            Ok(bytes) => drop(files.insert(name.into(), bytes)),
            Err(_) => {
                files.extend(read_tree(&path).into_iter().map(|(below, bytes)| (format!("{name}/{below}"), bytes)))
            }
        }
    }
    files
}

pub fn write_tree(files: &Files) -> tempfile::TempDir {
    let root = tempfile::tempdir().expect("a folder");
    for (path, bytes) in files.iter().map(|(path, bytes)| (root.path().join(path), bytes)) {
        std::fs::create_dir_all(path.parent().expect("a parent"))
            .and_then(|()| std::fs::write(path, bytes))
            .expect("a file");
    }
    root
}

impl Registry {
    /// Pushes bundles, oldest first, under a repository prefix, and returns the documents of their catalog. A bundle
    /// with no edge to the one before it in a channel is made to replace it.
    pub fn push_bundles(&self, prefix: &str, bundles: &[Files]) -> Vec<Value> {
        let (mut documents, mut channels, mut defaults) =
            (Vec::new(), BTreeMap::<_, Vec<Entry>>::new(), BTreeMap::new());
        for files in bundles {
            let Directory { content, package, channels: names, properties, .. } =
                Directory::read(write_tree(files).path()).expect("a bundle");
            let image =
                self.push(&format!("{prefix}/{package}:v{}", content.version().replace('+', "_")), files, json!({}));
            let mut document = fbc::bundle(&package, content.name(), &image, &properties, &[]);
            let shown = json!({"type": "olm.csv.metadata", "value": {"displayName": content.csv.spec.display_name, "provider": content.csv.spec.rest.get("provider"),
                "crdDescriptions": content.csv.spec.customresourcedefinitions, "installModes": content.csv.spec.install_modes}});
            olm_api::Json::items(&mut document["properties"]).push(shown);
            documents.push(document);
            for name in names {
                let (entries, mut entry) =
                    (channels.entry((package.clone(), name.clone())).or_default(), content.entry());
                entries
                    .last()
                    .filter(|last| !entry.replaces_or_skips(&last.name))
                    .into_iter()
                    .for_each(|last| entry.replaces.clone_from(&last.name));
                entries.push(entry);
                defaults.insert(package.clone(), name);
            }
        }
        documents.extend(defaults.iter().map(|(package, channel)| fbc::package(package, channel)));
        documents.extend(channels.iter().map(|((package, name), entries)| fbc::channel(package, name, entries)));
        documents
    }

    pub fn push_catalog(&self, prefix: &str, documents: &[Value]) -> String {
        let text: String = documents.iter().map(|document| format!("{document}\n")).collect();
        self.push_folder(prefix, [("catalog.json".into(), text.into())].into())
    }

    /// Pushes `<prefix>/catalog:latest`, with these files as its catalog folder.
    pub fn push_folder(&self, prefix: &str, files: Files) -> String {
        let files = files.into_iter().map(|(path, bytes)| (format!("configs/{path}"), bytes)).collect();
        self.push(
            &format!("{prefix}/catalog:latest"),
            &files,
            json!({"Labels": {"operators.operatorframework.io.index.configs.v1": "/configs"}}),
        )
    }

    pub fn publish(&self, prefix: &str, samples: &[&crate::sample::Sample]) -> String {
        self.push_catalog(prefix, &self.push_bundles(prefix, &samples.iter().map(|it| it.files()).collect::<Vec<_>>()))
    }
}
