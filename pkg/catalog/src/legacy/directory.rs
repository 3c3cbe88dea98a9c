//! Package manifests in a folder, in the flat or the nested layout.
//!
//! A bundle is a CSV and the other objects of its own folder. The files are first sorted by what they hold, and read
//! again when a channel needs them, so that memory holds one bundle at a time.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use olm_api::Json;
use serde_json::Value;

use super::convert::{self, Fault};
use crate::{
    Builder, Catalog, Content, Error, Format, Problem, Result,
    budget::{self, Budget},
    bundle::is_csv,
    document, files,
};

/// Opening a file takes time however short it is, and a folder's files are read again for each CSV in it.
const BYTES_PER_OPENING: usize = 1024;

pub fn load_directory(root: &Path, scratch: &Path) -> Result<Catalog> {
    let tree = Tree::read(root, root)?;
    if !tree.csvs.is_empty() && tree.packages.is_empty() && tree.unreadable.is_empty() {
        return Err(Error::new("package manifests", "there are ClusterServiceVersions, but no file has a packageName"));
    }

    let mut builder = Builder::within(&tree.budget, scratch, Format::Converted)?;
    for error in &tree.unreadable {
        builder.reject(error.clone());
    }
    for package in &tree.packages {
        convert::add_package(&mut builder, &package.manifest, &|csv| tree.bundle(csv))?;
    }
    builder.finish()
}

/// Every file of a tree that cannot be read, and every fault of its channels and bundles.
pub fn problems(root: &Path) -> Result<Vec<Problem>> {
    let tree = Tree::read(root, Path::new(""))?;

    let mut problems = Vec::new();
    for error in &tree.unreadable {
        problems.push(Problem::new(&error.place, &error.cause, "mend the syntax there"));
    }

    // The documents are thrown away, but making them takes time.
    let mut discard = |document: Value| tree.budget.copy(&document).map_err(String::from);
    for package in &tree.packages {
        let faults = convert::convert(&package.manifest, &|csv| tree.bundle(csv), &mut discard);
        problems.extend(faults.iter().filter_map(|fault| tree.problem(package, fault)));
    }
    Ok(problems)
}

struct PackageFile {
    path: PathBuf,
    manifest: Value,
}

/// The files below a folder, sorted by what they hold.
struct Tree {
    budget: Budget,
    /// What errors leave out of a path.
    base: PathBuf,
    packages: Vec<PackageFile>,
    /// The files that define each CSV, by its name. There should be one.
    csvs: BTreeMap<String, Vec<PathBuf>>,
    /// The files of all other objects, by folder.
    objects: BTreeMap<PathBuf, Vec<PathBuf>>,
    unreadable: Vec<Error>,
}

impl Tree {
    fn read(root: &Path, base: &Path) -> Result<Self> {
        let mut tree = Self {
            budget: Budget::catalog(),
            base: base.into(),
            packages: Vec::new(),
            csvs: BTreeMap::new(),
            objects: BTreeMap::new(),
            unreadable: Vec::new(),
        };

        for path in files::visible_files(root)? {
            tree.add_file(path)?;
        }
        Ok(tree)
    }

    fn add_file(&mut self, path: PathBuf) -> Result<()> {
        let outcome = self.first_document(&path);

        let bytes_kept = match &outcome {
            Ok(document) if document.get("packageName").is_some() => budget::memory(document),
            Ok(document) => document.text("/metadata/name").len(),
            Err(error) => error.cause.len(),
        };
        self.budget.hold(bytes_kept).map_err(|exceeded| Error::new(self.name_of(&path), exceeded))?;

        match outcome {
            Ok(document) => self.add_document(path, document),
            Err(_) if is_prose(&path) => {}
            Err(error) => {
                // It may be one of a bundle's objects, and then that bundle must fail too.
                self.add_object(path);
                self.unreadable.push(error);
            }
        }
        Ok(())
    }

    fn add_document(&mut self, path: PathBuf, document: Value) {
        if !convert::package_name(&document).is_empty() {
            self.packages.push(PackageFile { path, manifest: document });
        } else if is_csv(&document) {
            self.csvs.entry(document.text("/metadata/name").into()).or_default().push(path);
        } else if document["kind"].is_string() {
            self.add_object(path);
        }
    }

    fn add_object(&mut self, path: PathBuf) {
        self.objects.entry(folder_of(&path)).or_default().push(path);
    }

    fn name_of(&self, path: &Path) -> String {
        files::relative_name(&self.base, path)
    }

    fn first_document(&self, path: &Path) -> Result<Value> {
        let name = self.name_of(path);
        self.budget.read(BYTES_PER_OPENING).map_err(|exceeded| Error::new(&name, exceeded))?;

        document::first_within(&self.budget, &name, files::open(&self.base, path)?)
    }

    fn bundle(&self, csv: &str) -> Result<Option<Content>, Fault> {
        let Some(definitions) = self.csvs.get(csv) else { return Ok(None) };
        let [csv_path] = definitions.as_slice() else {
            return Err(Fault::invalid_bundle(format!("ClusterServiceVersion {csv} is defined twice")));
        };

        let mut paths = vec![csv_path];
        if let Some(neighbours) = self.objects.get(&folder_of(csv_path)) {
            paths.extend(neighbours);
        }

        let bundle_budget = Budget::bundle();
        let mut objects = Vec::new();
        for path in paths {
            let object = self.first_document(path).map_err(Fault::UnreadableFile)?;
            bundle_budget.hold(budget::memory(&object)).map_err(Fault::invalid_bundle)?;
            objects.push(object);
        }
        Content::new(objects).map(Some).map_err(Fault::invalid_bundle)
    }

    /// Where and how to mend a fault of a package. `None` if it is already reported as an unreadable file.
    fn problem(&self, package: &PackageFile, fault: &Fault) -> Option<Problem> {
        let in_file = |path: &Path, fix| Problem::new(format!("{}:1", path.display()), fault, fix);

        match fault {
            Fault::UnreadableFile(error) if self.unreadable.contains(error) => None,
            Fault::MissingCrd { csv, .. } => {
                let csv_path = self.csvs.get(csv).and_then(|paths| paths.first());
                Some(in_file(csv_path.unwrap_or(&package.path), "put the CRD beside it, or stop owning it"))
            }
            _ => Some(in_file(&package.path, "correct name, currentCSV or replaces, or have each CSV in one file")),
        }
    }
}

fn folder_of(file: &Path) -> PathBuf {
    file.with_file_name("")
}

/// A README or a licence is not expected to parse.
fn is_prose(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md" || extension == "txt")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;

    #[test]
    fn each_problem_is_reported_once_in_the_file_that_has_it() {
        let owned = json!({"name": "widgets.example.com", "version": "v1", "kind": "Widget"});
        let new_csv = json!({
            "kind": "ClusterServiceVersion",
            "metadata": {"name": "p.v2"},
            "spec": {"replaces": "p.v1", "customresourcedefinitions": {"owned": [owned]}},
        });
        let old_csv = json!({"kind": "ClusterServiceVersion", "metadata": {"name": "p.v1"}});
        let package = json!({
            "packageName": "p",
            "channels": [{"name": "stable", "currentCSV": "p.v2"}, {"name": "beta", "currentCSV": "p.v3"}],
        });

        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        fs::create_dir(root.join("old")).unwrap();
        fs::write(root.join("package.yaml"), package.to_string()).unwrap();
        fs::write(root.join("csv.yaml"), new_csv.to_string()).unwrap();
        fs::write(root.join("README.md"), "- [").unwrap();
        fs::write(root.join("old/csv.yaml"), old_csv.to_string()).unwrap();
        fs::write(root.join("old/crd.yaml"), "kind: \"\\q\"").unwrap();

        let problems = problems(root).unwrap();
        let places: Vec<_> =
            problems.iter().map(|problem| files::relative_name(root, problem.place.as_ref())).collect();
        assert_eq!(places, ["old/crd.yaml:1", "csv.yaml:1", "package.yaml:1"]);
        assert_eq!(problems[1].cause, "p.v2 owns CRD widgets.example.com, which is not among its manifests");
        assert_eq!(problems[2].cause, "channel beta needs ClusterServiceVersion p.v3, which is missing");
    }
}
