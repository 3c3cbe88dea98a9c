//! Reading a project's manifests, and writing files whole or not at all.

mod kustomize;
mod output;

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use olm_api::Json;
use olm_catalog::{
    budget::{self, Budget},
    document,
};
use olm_render::steps;
pub use output::{Draft, Output, WRITING};
use serde_json::Value;

use crate::bundle::is_bundle;

/// A document, and the line at which it starts.
pub struct Manifest {
    pub file: String,
    pub line: usize,
    pub value: Value,
}

impl Manifest {
    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }
}

/// Adds every document of a file, or its items if it is a list. What was read before an error is kept.
pub fn read_into(file: &str, reader: impl Read, manifests: &mut Vec<Manifest>) -> olm_catalog::Result<()> {
    let budget = Budget::edited_catalog();

    document::each_within(&budget, file, reader, &mut |document, line| {
        let value = document.into_value()?;
        budget.hold(budget::memory(&value))?;

        let is_list = value.text("/kind").ends_with("List") && value["items"].is_array();
        let values = if is_list { value.list("/items").to_vec() } else { vec![value] };
        for value in values {
            manifests.push(Manifest { file: file.into(), line, value });
        }
        Ok(())
    })
}

pub fn is_manifest(path: &Path) -> bool {
    let Some(extension) = path.extension() else {
        return false;
    };
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// The first document of a file, or null if there is no such file.
pub fn existing(path: &Path) -> Result<Value> {
    if !path.exists() {
        return Ok(Value::Null);
    }
    Ok(document::first(Path::new(""), path)?)
}

/// The Kubernetes objects in a file, below a folder, or on standard input for `-`.
///
/// What earlier runs wrote is not read: anything below `output`, bundles, and package manifests.
pub fn objects(root: &Path, output: &Path) -> Result<Vec<Value>> {
    let mut manifests = Vec::new();
    let mut faults = Vec::new();

    if root == Path::new("-") {
        read_into("standard input", std::io::stdin().lock(), &mut manifests)?;
    } else {
        for path in source_files(root, output)? {
            let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
            if let Err(error) = read_into(&path.display().to_string(), file, &mut manifests) {
                faults.push(error.to_string());
            }
        }
    }

    faults.extend(naming_faults(&manifests));
    ensure!(faults.is_empty(), "{}", faults.join("\n"));

    let values = manifests.into_iter().map(|manifest| manifest.value);
    let mut objects = Vec::new();
    for value in values.filter(|value| value["kind"].is_string()) {
        if !objects.contains(&value) {
            objects.push(value);
        }
    }
    Ok(objects)
}

/// Removes the objects that the author names, each as `KIND` or `KIND/NAME`.
pub fn leave_out(objects: &mut Vec<Value>, unwanted: &[String]) {
    objects.retain(|object| {
        let kind = object.text("/kind");
        let kind_and_name = format!("{kind}/{}", object.text("/metadata/name"));
        !unwanted.iter().any(|named| named.eq_ignore_ascii_case(kind) || named.eq_ignore_ascii_case(&kind_and_name))
    });
}

fn source_files(root: &Path, output: &Path) -> Result<Vec<PathBuf>> {
    ensure!(root.exists(), "{} does not exist; name the folder of the project's manifests", root.display());
    kustomize::ensure_plain(root)?;

    let root = std::path::absolute(root)?;
    let output = std::path::absolute(output)?;

    let mut paths = document::visible_files(&root)?;
    paths.retain(|path| is_manifest(path) && !is_generated(path, &root));

    // If the manifests are themselves within the output folder, this would leave nothing.
    if !root.starts_with(&output) {
        paths.retain(|path| !path.starts_with(&output));
    }
    Ok(paths)
}

fn is_generated(path: &Path, root: &Path) -> bool {
    let mut below_root = path.ancestors().take_while(|ancestor| *ancestor != root);
    below_root.any(|folder| folder.ends_with("olm-catalog") || is_bundle(folder))
}

/// Finds objects with no name, and those that are there twice, of which a bundle would keep one.
fn naming_faults(manifests: &[Manifest]) -> Vec<String> {
    let mut faults = Vec::new();
    let mut seen = BTreeMap::new();

    for manifest in manifests {
        let kind = manifest.value.text("/kind");
        let name = manifest.value.text("/metadata/name");
        let namespace = manifest.value.text("/metadata/namespace");
        let place = manifest.place();
        if kind != "Deployment" && steps::allowed(kind).is_none() {
            continue;
        }

        // A CSV knows these by their names alone. An exact copy of any other kind loses nothing.
        let must_be_single = matches!(kind, "Deployment" | "CustomResourceDefinition");
        let identity = (kind, name, if must_be_single { "" } else { namespace });

        if name.is_empty() {
            faults.push(format!("{place}: this {kind} has no name; set metadata.name"));
        } else if let Some(earlier) = seen.insert(identity, manifest)
            && (must_be_single || earlier.value != manifest.value)
        {
            let fix = "remove one, or pipe `kustomize build` to --deploy-dir -";
            faults.push(format!("{place}: {kind} {name} is also at {}; {fix}", earlier.place()));
        }
    }
    faults
}
