//! Package manifests, in a folder or a ConfigMap: a package names each channel's head, and CSVs carry the edges.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use olm_api::{Json, StringMap, json::scalar_text};
use serde_json::Value;

use crate::{
    Builder, Catalog, Content, Entry, Error, Problem, Result,
    budget::{self, Budget},
    builder::Sink,
    bundle::{crd_versions, is_crd, is_csv},
    document, fbc,
};

/// Finds a bundle by its CSV's name.
type Lookup<'a> = dyn Fn(&str) -> Result<Option<Content>, String> + 'a;

/// Turns one package into the documents of a file-based catalog. It goes on past each fault, as far as the edges lead.
struct Converter<'a, 'b> {
    package: String,
    lookup: &'a Lookup<'a>,
    sink: &'a mut Sink<'b>,
    /// The edges of each CSV that was looked up, or `None` if it is missing.
    known: BTreeMap<String, Option<Entry>>,
    faults: Vec<String>,
}

impl Converter<'_, '_> {
    /// A CSV's edges. Its bundle goes to the sink the first time.
    fn entry(&mut self, csv: &str) -> Result<Option<Entry>, String> {
        if let Some(known) = self.known.get(csv) {
            return Ok(known.clone());
        }

        let entry = match (self.lookup)(csv) {
            Ok(Some(content)) => {
                self.faults.extend(content.check_owned_crds().err());
                let properties = Vec::from_iter(content.properties(&self.package));
                (self.sink)(fbc::bundle(&self.package, csv, "", &properties, &content.manifests()))?;
                Some(content.entry())
            }
            Ok(None) => None,
            Err(fault) => {
                self.faults.push(format!("{fault:.4096}"));
                Some(Entry { name: csv.into(), ..Entry::default() })
            }
        };
        self.known.insert(csv.into(), entry.clone());
        Ok(entry)
    }

    fn channel(&mut self, channel: &Value) -> Result<(), String> {
        let name = scalar_text(&channel["name"]);
        let mut next = scalar_text(&channel["currentCSV"]);
        if name.is_empty() || next.is_empty() {
            self.faults.push("a channel has no name or no currentCSV".into());
        }

        let mut entries = Vec::new();
        let mut listed = BTreeSet::new();
        while !next.is_empty() {
            if !listed.insert(next.clone()) {
                self.faults.push(format!("channel {name}: its replaces chain has a cycle at {next}"));
                break;
            }
            let Some(entry) = self.entry(&next)? else {
                self.faults.push(format!("channel {name} needs ClusterServiceVersion {next}, which is missing"));
                break;
            };
            next = entry.replaces.clone();
            entries.push(entry);
        }

        let skips: Vec<_> = entries.iter().flat_map(|entry| entry.skips.clone()).collect();
        for skipped in skips {
            if listed.insert(skipped.clone()) && self.entry(&skipped)?.is_some() {
                entries.push(Entry { name: skipped, ..Entry::default() });
            }
        }
        (self.sink)(fbc::channel(&self.package, &name, &entries))
    }

    fn package(&mut self, manifest: &Value) -> Result<(), String> {
        let channels = manifest.list("/channels");
        let default = scalar_text(if let [only] = channels { &only["name"] } else { &manifest["defaultChannel"] });

        (self.sink)(fbc::package(&self.package, &default))?;
        channels.iter().try_for_each(|channel| self.channel(channel))
    }
}

/// Gives a package's documents to `sink`, and returns its faults. One from the sink is the last.
fn convert(manifest: &Value, lookup: &Lookup, sink: &mut Sink) -> Vec<String> {
    let package = scalar_text(&manifest["packageName"]);
    let mut converter = Converter { package, lookup, sink, known: BTreeMap::new(), faults: Vec::new() };

    let refusal = converter.package(manifest).err();
    converter.faults.extend(refusal);
    converter.faults
}

fn add_package(builder: &mut Builder, manifest: &Value, lookup: &Lookup) -> Result<()> {
    builder.add_converted(&scalar_text(&manifest["packageName"]), |sink| {
        convert(manifest, lookup, sink).into_iter().next().map_or(Ok(()), Err)
    });
    builder.check()
}

/// A tree in the flat or the nested layout. Only paths are kept, so that memory holds one bundle at a time.
struct Tree {
    budget: Budget,
    /// What errors leave out of a path.
    base: PathBuf,
    packages: Vec<(PathBuf, Value)>,
    csvs: BTreeMap<String, Vec<PathBuf>>,
    /// By folder.
    others: BTreeMap<PathBuf, Vec<PathBuf>>,
    unreadable: Vec<Error>,
}

impl Tree {
    fn read(root: &Path, base: &Path) -> Result<Self> {
        let mut tree = Self {
            budget: Budget::catalog(),
            base: base.into(),
            packages: Vec::new(),
            csvs: BTreeMap::new(),
            others: BTreeMap::new(),
            unreadable: Vec::new(),
        };

        for path in document::visible_files(root)? {
            let outcome = tree.first(&path);
            let kept = match &outcome {
                Ok(value) if value.get("packageName").is_some() => budget::memory(value),
                Ok(value) => value.text("/metadata/name").len(),
                Err(problem) => problem.cause.len(),
            };
            tree.budget.hold(kept).map_err(|exceeded| Error::new(document::shown(base, &path), exceeded))?;

            match outcome {
                Ok(value) if !scalar_text(&value["packageName"]).is_empty() => tree.packages.push((path, value)),
                Ok(value) if is_csv(&value) => {
                    tree.csvs.entry(value.text("/metadata/name").into()).or_default().push(path)
                }
                Ok(value) if value["kind"].is_string() => {
                    tree.others.entry(path.with_file_name("")).or_default().push(path)
                }
                Err(problem) if path.extension().is_none_or(|it| it != "md" && it != "txt") => {
                    tree.others.entry(path.with_file_name("")).or_default().push(path);
                    tree.unreadable.push(problem);
                }
                _ => {}
            }
        }
        Ok(tree)
    }

    fn first(&self, path: &Path) -> Result<Value> {
        // Opening a file takes time however short it is, and a folder's files are read again for each CSV in it.
        const BYTES_PER_OPENING: usize = 1024;

        let name = document::shown(&self.base, path);
        self.budget.read(BYTES_PER_OPENING).map_err(|exceeded| Error::new(&name, exceeded))?;
        document::first_within(&self.budget, &name, document::open(&self.base, path)?)
    }

    /// A bundle is a CSV and the other objects of its own folder.
    fn bundle(&self, name: &str) -> Result<Option<Content>, String> {
        match self.csvs.get(name).map(Vec::as_slice) {
            None => Ok(None),
            Some([csv]) => {
                let paths = [csv].into_iter().chain(self.others.get(&csv.with_file_name("")).into_iter().flatten());
                let held = Budget::bundle();
                let mut objects = Vec::new();
                for path in paths {
                    let object = self.first(path).map_err(|error| error.to_string())?;
                    held.hold(budget::memory(&object))?;
                    objects.push(object);
                }
                Content::new(objects).map(Some)
            }
            Some(_) => Err(format!("ClusterServiceVersion {name} is defined twice")),
        }
    }
}

pub fn load_directory(root: &Path, scratch: &Path) -> Result<Catalog> {
    let tree = Tree::read(root, root)?;
    if !tree.csvs.is_empty() && tree.packages.is_empty() && tree.unreadable.is_empty() {
        return Err(Error::new("package manifests", "there are ClusterServiceVersions, but no file has a packageName"));
    }

    let mut builder = Builder::within(&tree.budget, scratch, crate::Format::Converted)?;
    for problem in &tree.unreadable {
        builder.reject(problem.clone());
    }
    for (_, package) in &tree.packages {
        add_package(&mut builder, package, &|name| tree.bundle(name))?;
    }
    builder.finish()
}

/// Every file of a tree that cannot be read, and every fault of its channels and bundles.
pub fn problems(root: &Path) -> Result<Vec<Problem>> {
    let tree = Tree::read(root, "".as_ref())?;
    let mut all: Vec<_> =
        tree.unreadable.iter().map(|it| Problem::new(&it.place, &it.cause, "mend the syntax there")).collect();
    for (path, package) in &tree.packages {
        let faults = convert(package, &|name| tree.bundle(name), &mut |document| Ok(tree.budget.copy(&document)?));
        for fault in faults.iter().filter(|fault| tree.unreadable.iter().all(|it| it.to_string() != **fault)) {
            let of_csv = tree
                .csvs
                .iter()
                .find(|(name, _)| fault.starts_with(&format!("{name} ")))
                .and_then(|(_, paths)| paths.first());
            let fix = if of_csv.is_some() {
                "put the CRD beside it, or stop owning it"
            } else {
                "correct name, currentCSV or replaces, or have each CSV in one file"
            };
            all.push(Problem::new(format!("{}:1", of_csv.unwrap_or(path).display()), fault, fix));
        }
    }
    Ok(all)
}

/// The objects under one key of a ConfigMap, if it has that key.
fn list(budget: &Budget, data: &StringMap, key: &str) -> Result<Option<Vec<Value>>> {
    let Some(text) = data.get(key) else { return Ok(None) };

    match document::all_within(budget, key, text.as_bytes())?.into_iter().next() {
        Some(Value::Array(items)) if items.iter().all(Value::is_object) => Ok(Some(items)),
        None => Ok(Some(Vec::new())),
        Some(_) => Err(Error::new(key, "it must be a YAML list of objects")),
    }
}

fn required_list(budget: &Budget, data: &StringMap, key: &str) -> Result<Vec<Value>> {
    list(budget, data, key)?.ok_or_else(|| Error::new(key, "the ConfigMap has no such key"))
}

/// Reads a ConfigMap's data. A bundle is a CSV and the CRDs that it owns.
pub fn load_config_map(data: &StringMap, scratch: &Path) -> Result<Catalog> {
    let budget = Budget::bundle();
    let mut crds = list(&budget, data, "customResourceDefinitions")?.unwrap_or_default();
    let mut csvs = required_list(&budget, data, "clusterServiceVersions")?;
    let packages = required_list(&budget, data, "packages")?;

    for csv in &mut csvs {
        csv["kind"] = "ClusterServiceVersion".into();
    }
    for crd in crds.iter_mut().filter(|crd| !is_crd(crd) || crd.text("/apiVersion").is_empty()) {
        crd["kind"] = "CustomResourceDefinition".into();
        crd["apiVersion"] = "apiextensions.k8s.io/v1beta1".into();
    }

    // In reverse, so that the first of a name counts.
    let csvs: BTreeMap<_, _> = csvs.iter().rev().map(|csv| (csv.text("/metadata/name"), csv)).collect();
    let mut definitions = BTreeMap::<&str, BTreeMap<&str, &Value>>::new();
    for crd in crds.iter().rev() {
        let by_version = definitions.entry(crd.text("/metadata/name")).or_default();
        by_version.extend(crd_versions(crd).into_iter().map(|version| (version, crd)));
    }

    let lookup = |name: &str| {
        let Some(&csv) = csvs.get(name) else { return Ok(None) };
        let mut objects = vec![csv];
        let mut included = BTreeSet::new();
        for owned in csv.list("/spec/customresourcedefinitions/owned") {
            if let Some(&crd) = definitions.get(owned.text("/name")).and_then(|crds| crds.get(owned.text("/version")))
                && included.insert(owned.text("/name"))
            {
                objects.push(crd);
            }
        }

        for object in &objects {
            budget.copy(object)?;
        }
        Content::new(objects.into_iter().cloned().collect()).map(Some)
    };

    let mut builder = Builder::within(&budget, scratch, crate::Format::Converted)?;
    for package in &packages {
        add_package(&mut builder, package, &lookup)?;
    }
    builder.finish()
}
