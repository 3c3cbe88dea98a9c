//! Which file of a bundle holds which object.
//!
//! An object stays in the file that has it, whichever tool wrote that. A new file is named as operator-sdk names it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use olm_api::{Json, json, kind};
use olm_catalog::{
    bundle::{is_crd, is_csv},
    document,
};
use serde_json::Value;

use crate::files::{self, Output};

const CREATED_AT: &str = "/metadata/annotations/createdAt";

/// Annotations that say when and by what a CSV was written.
const STAMPS: [&str; 3] =
    ["createdAt", "operators.operatorframework.io/builder", "operators.operatorframework.io/project_layout"];

/// Fields that Go writes even when they are empty, and that then mean nothing.
const PADDING: [&str; 12] = [
    "annotations",
    "apiservicedefinitions",
    "customresourcedefinitions",
    "metadata",
    "mountPath",
    "provider",
    "resources",
    "spec",
    "storage",
    "strategy",
    "volumeMounts",
    "volumes",
];

struct ManifestFile {
    path: PathBuf,
    /// Null unless the file has exactly one object. Any other file is never written over.
    object: Value,
}

pub(super) struct Layout<'a> {
    folder: PathBuf,
    package: &'a str,
    files: Vec<ManifestFile>,
}

impl<'a> Layout<'a> {
    /// Fails on a manifest that cannot be read, since it may hold its author's edits.
    pub(super) fn read(root: &Path, package: &'a str) -> Result<Self> {
        let folder = root.join("manifests");

        let mut files = Vec::new();
        for path in document::visible_files(&folder).unwrap_or_default() {
            let mut manifests = Vec::new();
            if files::is_manifest(&path) && path.parent() == Some(folder.as_path()) {
                files::read_into(&path.display().to_string(), fs::File::open(&path)?, &mut manifests)?;
            }

            let object = if manifests.len() == 1 { manifests.remove(0).value } else { Value::Null };
            files.push(ManifestFile { path, object });
        }
        Ok(Self { folder, package, files })
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|file| file.path.as_path())
    }

    /// The bundle's CSV, or null.
    pub(super) fn csv(&self) -> Value {
        let holder = self.holder(&serde_json::json!({"kind": kind::CSV.kind}));
        holder.map(|file| file.object.clone()).unwrap_or_default()
    }

    pub(super) fn place(&self, object: &Value, output: &mut Output) -> Result<()> {
        if let Some(file) = self.holder(object) {
            return update(file.path.clone(), object, output);
        }

        let name = self.file_name(object);
        let mut path = self.folder.join(&name);
        let mut attempt = 0;
        while path.exists() || output.get(&path).is_some() {
            path = self.folder.join(format!("dup{attempt}_{name}"));
            attempt += 1;
        }
        output.add_yaml(path, object)
    }

    /// Where an object is there twice, this is the file with the usual name.
    fn holder(&self, object: &Value) -> Option<&ManifestFile> {
        let holds_it = |file: &&ManifestFile| {
            let has_its_name = file.object.text("/metadata/name") == object.text("/metadata/name");
            file.object["kind"] == object["kind"] && (has_its_name || is_csv(object))
        };

        let usual_name = self.file_name(object);
        self.files.iter().filter(holds_it).min_by_key(|file| !file.path.ends_with(&usual_name))
    }

    fn file_name(&self, object: &Value) -> String {
        let kind = object.text("/kind").to_lowercase();
        let (group, version) = kind::split_api_version(object.text("/apiVersion"));

        let stem = if is_csv(object) {
            format!("{}.{kind}", self.package)
        } else if is_crd(object) {
            format!("{}_{}", object.text("/spec/group"), object.text("/spec/names/plural"))
        } else {
            let mut parts = vec![object.text("/metadata/name"), group, version, &kind];
            parts.retain(|part| !part.is_empty());
            parts.join("_")
        };

        // A file that starts with a dot would be hidden, and so not be read.
        let is_safe = |character: char| character.is_ascii_alphanumeric() || "-.:".contains(character);
        format!("{}.yaml", stem.replace(|character| !is_safe(character), "_").trim_start_matches('.'))
    }
}

/// A file that already says the same keeps its bytes, so that a diff of the bundle shows only real changes.
pub(super) fn update(path: PathBuf, object: &Value, output: &mut Output) -> Result<()> {
    let before = files::existing(&path)?;
    let lacks_date = before.pointer(CREATED_AT).is_none() && object.pointer(CREATED_AT).is_some();

    if meaning(&before) == meaning(object) && !lacks_date {
        let bytes = fs::read(&path)?;
        output.add(path, bytes);
    } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        output.add(path, format!("{object:#}\n"));
    } else {
        output.add_yaml(path, object)?;
    }
    Ok(())
}

/// An object without what differs between two tools that write the same thing.
fn meaning(object: &Value) -> Value {
    let mut object = object.clone();
    object.unset("status");
    json::drop_nulls(&mut object);

    if is_csv(&object) {
        let annotations = object.slot(&["metadata", "annotations"]);
        for stamp in STAMPS {
            annotations.unset(stamp);
        }

        // Go escapes more characters in JSON.
        if let Ok(examples) = serde_json::from_str::<Value>(annotations.text("/alm-examples")) {
            *annotations.slot(&["alm-examples"]) = examples;
        }
    }

    // In a CRD's schema those names are the author's own.
    if !is_crd(&object) {
        drop_padding(&mut object);
    }
    object
}

fn drop_padding(value: &mut Value) {
    let is_empty = |field: &Value| match field {
        Value::Object(fields) => fields.is_empty(),
        Value::Array(items) => items.is_empty(),
        _ => false,
    };

    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_padding),
        Value::Object(fields) => {
            fields.values_mut().for_each(drop_padding);
            fields.retain(|key, field| !(PADDING.contains(&key.as_str()) && is_empty(field)));
        }
        _ => {}
    }
}
