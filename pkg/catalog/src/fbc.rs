//! File-based catalogs: folders of JSON or YAML documents, each with a `schema`.
//!
//! This reads such a folder, and makes the documents into which the other formats are converted.

use std::path::Path;

use base64::prelude::*;
use serde_json::{Value, json};

use crate::{
    Builder, Catalog, Entry, Format, Property, Result,
    budget::{self, Budget},
    builder::{LegacySigns, Refusal},
    bundle::is_csv,
    document::{self, Document},
    files, legacy, property,
};

/// The schemas of documents that stand for others, and that only the client expands.
pub const TEMPLATES: [&str; 2] = ["olm.semver", "olm.template.basic"];

/// Reads a folder that holds a file-based catalog, or else package manifests.
pub fn load(root: &Path, scratch: &Path) -> Result<Catalog> {
    let mut builder = Builder::new(scratch, Format::FileBased)?;

    for path in files::of_catalog(root)? {
        match add_file(&mut builder, root, &path) {
            Ok(()) => builder.commit(),
            Err(problem) => builder.reject(problem),
        }
        builder.check()?;
    }

    let signs = builder.legacy_signs;
    let is_legacy = signs.has_package_manifest || (signs.has_csv && builder.drafts.is_empty());
    match builder.finish() {
        Err(_) if is_legacy => legacy::load_directory(root, scratch),
        outcome => outcome,
    }
}

fn add_file(builder: &mut Builder, root: &Path, path: &Path) -> Result<()> {
    let name = files::relative_name(root, path);
    let file = files::open(root, path)?;
    let budget = builder.budget.clone();

    document::each_within(&budget, &name, file, &mut |document, _line| builder.add(document))
}

/// A folder's documents as they are, unchecked. `None` if it holds package manifests.
pub fn documents(root: &Path) -> Result<Option<Vec<Value>>> {
    let budget = Budget::edited_catalog();
    let mut collected = Collected::default();
    let mut first_error = None;

    // An error does not end this, because a later file may show that the folder is no file-based catalog at all.
    for path in files::of_catalog(root)? {
        let name = path.display().to_string();
        let file = files::open(root, &path)?;
        let outcome = document::each_within(&budget, &name, file, &mut |document, _| collected.add(document, &budget));

        if collected.legacy_signs.has_package_manifest {
            return Ok(None);
        }
        first_error = first_error.or(outcome.err());
    }

    // These are package manifests too, though the package's own file is broken or missing.
    if collected.legacy_signs.has_csv && collected.documents.is_empty() {
        return Ok(None);
    }
    match first_error {
        Some(error) => Err(error),
        None => Ok(Some(collected.documents)),
    }
}

#[derive(Default)]
struct Collected {
    documents: Vec<Value>,
    legacy_signs: LegacySigns,
}

impl Collected {
    fn add(&mut self, document: Document, budget: &Budget) -> Result<(), String> {
        let document = document.into_value()?;
        budget.hold(budget::memory(&document))?;

        if !has_field(&document, "schema") {
            self.legacy_signs.has_package_manifest |= has_field(&document, "packageName");
            self.legacy_signs.has_csv |= is_csv(&document);
            return Err(Refusal::no_schema().into());
        }

        self.documents.push(document);
        Ok(())
    }
}

fn has_field(document: &Value, name: &str) -> bool {
    let Some(fields) = document.as_object() else { return false };
    fields.keys().any(|key| key.eq_ignore_ascii_case(name))
}

/// An `olm.package` document.
pub fn package(name: &str, default_channel: &str) -> Value {
    json!({"schema": "olm.package", "name": name, "defaultChannel": default_channel})
}

/// An `olm.channel` document.
pub fn channel(package: &str, name: &str, entries: &[Entry]) -> Value {
    json!({"schema": "olm.channel", "package": package, "name": name, "entries": entries})
}

/// An `olm.bundle` document, with `objects` inline.
pub fn bundle(package: &str, name: &str, image: &str, properties: &[Property], objects: &[Value]) -> Value {
    let mut properties: Vec<_> = properties.iter().map(Property::to_json).collect();
    for object in objects {
        let data = BASE64_STANDARD.encode(object.to_string());
        properties.push(json!({"type": property::OBJECT, "value": {"data": data}}));
    }

    json!({"schema": "olm.bundle", "package": package, "name": name, "image": image, "properties": properties})
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file with one line for each bundle, then the package, then its channel `stable`.
    fn package_file(name: &str, entries: Value) -> String {
        let entries: Vec<Entry> = serde_json::from_value(entries).unwrap();

        let mut documents = Vec::new();
        for (minor, entry) in entries.iter().enumerate() {
            let identity = Property::package(name, &format!("1.{minor}.0"));
            documents.push(bundle(name, &entry.name, "example.com/a:b", &[identity], &[]));
        }
        documents.push(package(name, "stable"));
        documents.push(channel(name, "stable", &entries));

        documents.iter().map(|document| format!("{document}\n")).collect()
    }

    fn load_files(files: &[(&str, &str)]) -> Result<Catalog> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::write(root.path().join(name), text).unwrap();
        }
        load(root.path(), root.path())
    }

    #[test]
    fn a_channel_runs_from_its_head_and_keeps_what_is_skipped_apart() {
        let entries = json!([
            {"name": "a"},
            {"name": "bad", "replaces": "a"},
            {"name": "c", "replaces": "a", "skips": ["bad"]},
        ]);
        let catalog = load_files(&[("p.json", &package_file("p", entries))]).unwrap();

        let names = |entries: &[Entry]| entries.iter().map(|entry| entry.name.clone()).collect::<Vec<_>>();
        let channel = &catalog.packages["p"].channels[0];
        assert_eq!(names(channel.chain()), ["c", "a"]);
        assert_eq!(names(channel.skipped()), ["bad"]);
    }

    #[test]
    fn bundles_share_the_text_of_a_property() {
        let file = package_file("p", json!([{"name": "a"}, {"name": "b", "replaces": "a"}]));
        let file = file.replace(r#""properties":["#, r#""properties":[{"type":"olm.label","value":{"label":"x"}},"#);
        let catalog = load_files(&[("p.json", &file)]).unwrap();

        let label_of = |bundle: usize| &catalog.packages["p"].bundles[bundle].properties[0];
        assert_eq!(&*label_of(0).text, r#"{"label":"x"}"#);
        assert!(std::sync::Arc::ptr_eq(&label_of(0).text, &label_of(1).text));
    }

    #[test]
    fn field_names_match_whatever_their_case() {
        let file = package_file("p", json!([{"name": "a"}])).replace("\"schema\"", "\"Schema\"");
        let catalog = load_files(&[("p.json", &file)]).unwrap();

        assert_eq!(catalog.packages["p"].channels[0].head(), "a");
    }

    #[test]
    fn a_broken_package_manifest_is_blamed_and_not_the_csv_beside_it() {
        let error_with = |manifest| {
            load_files(&[("csv.yaml", "kind: ClusterServiceVersion"), ("package.yaml", manifest)]).unwrap_err()
        };

        assert_eq!(error_with("packageName: p\nchannels: \"\\q\"").place, "package.yaml:2");
        for manifest in ["", "packageName:", "channels: []"] {
            assert!(error_with(manifest).cause.contains("no file has a packageName"), "{manifest}");
        }
    }

    #[test]
    fn a_fault_costs_only_its_package_and_is_reported() {
        let cut_short = package_file("cut", json!([{"name": "a"}])) + "{\"schema\": ";
        let catalog = load_files(&[
            (".indexignore", "NOTES*"),
            ("NOTES.txt", "- ["),
            ("README.md", "# Catalog\n\nSome words.\n"),
            ("cut.json", &cut_short),
            ("good.json", &package_file("good", json!([{"name": "a"}]))),
            ("heads.json", &package_file("heads", json!([{"name": "a"}, {"name": "b"}]))),
        ])
        .unwrap();

        let packages: Vec<_> = catalog.packages.keys().collect();
        let places: Vec<_> = catalog.problems.iter().map(|problem| &problem.place).collect();
        assert_eq!(packages, ["good"]);
        assert_eq!(places, ["README.md:1", "cut.json:4", "package heads"]);
        assert_eq!(catalog.why_left_out("heads").unwrap().cause, "channel stable: it has several heads: a, b");
    }

    #[test]
    fn a_catalog_with_nothing_but_faults_is_an_error() {
        let error = load_files(&[("a.yaml", "schema: olm.channel\nname: 4.1")]).unwrap_err();

        assert_eq!(error.place, "a.yaml:1");
    }
}
