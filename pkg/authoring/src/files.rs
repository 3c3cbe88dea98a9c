//! Reading a project's manifests, and writing files whole or not at all.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use olm_api::Json;
use olm_catalog::document;
use serde_json::Value;

/// A document, and the `file:line` at which it starts.
pub struct Manifest {
    pub place: String,
    pub value: Value,
}

/// Every document of a reader, with lists flattened. What was read before an error is kept.
pub fn read_into(name: &str, reader: impl std::io::Read, all: &mut Vec<Manifest>) -> olm_catalog::Result<()> {
    let budget = olm_catalog::budget::Budget::edited_catalog();
    document::each_within(&budget, name, reader, &mut |found, line| {
        let value = found.into_value()?;
        budget.hold(olm_catalog::budget::memory(&value))?;
        let is_list = value.text("/kind").ends_with("List") && value["items"].is_array();
        let values = if is_list { value.list("/items").to_vec() } else { vec![value] };
        all.extend(values.into_iter().map(|value| Manifest { place: format!("{name}:{line}"), value }));
        Ok(())
    })
}

pub fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|it| ["yaml", "yml", "json"].iter().any(|known| it.eq_ignore_ascii_case(known)))
}

/// The Kubernetes objects in a file, below a folder, or on standard input for `-`. Nothing below `except` is read, nor
/// any bundle or package manifests.
pub fn objects(root: &Path, except: &Path) -> Result<Vec<Value>> {
    let (mut all, mut faults) = (Vec::new(), Vec::new());
    if root == Path::new("-") {
        read_into("standard input", std::io::stdin().lock(), &mut all)?;
    } else {
        ensure!(root.exists(), "{} does not exist; name the folder of the project's manifests", root.display());
        let (root, except) = (std::path::absolute(root)?, std::path::absolute(except)?);
        let is_output = |path: &Path| path.starts_with(&except) && !root.starts_with(&except);
        let is_generated = |path: &Path| {
            path.ancestors()
                .take_while(|it| *it != root)
                .any(|it| it.ends_with("olm-catalog") || crate::bundle::is_bundle(it))
        };
        for path in
            document::visible_files(&root)?.iter().filter(|it| is_manifest(it) && !is_output(it) && !is_generated(it))
        {
            let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
            faults.extend(read_into(&path.display().to_string(), file, &mut all).err().map(|it| it.to_string()));
        }
    }
    let mut seen = BTreeMap::new();
    for Manifest { place, value } in &all {
        match (value.text("/kind"), value.text("/metadata/name")) {
            (kind, "") if kind == "Deployment" || olm_render::steps::allowed(kind).is_some() => {
                faults.push(format!("{place}: this {kind} has no name; set metadata.name"))
            }
            (kind @ ("Deployment" | "CustomResourceDefinition"), name) => {
                let fix = "remove one, or pipe `kustomize build` to --deploy-dir -";
                faults.extend(
                    seen.insert((kind, name), place)
                        .map(|first| format!("{place}: {kind} {name} is also at {first}; {fix}")),
                );
            }
            _ => {}
        }
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(all.into_iter().map(|it| it.value).filter(|it| it["kind"].is_string()).collect())
}

/// The first document of a file, or null if there is no such file.
pub fn existing(path: &Path) -> Result<Value> {
    Ok(if path.exists() { document::first(Path::new(""), path)? } else { Value::Null })
}

/// Held while files are put in place, so that a signal ends the program before or after.
pub static WRITING: std::sync::Mutex<()> = std::sync::Mutex::new(());

/// Files to write. All are staged before any is put in place, so a failure or a signal leaves none half-written.
#[derive(Default)]
pub struct Output(pub BTreeMap<PathBuf, Vec<u8>>);

impl Output {
    pub fn add(&mut self, path: PathBuf, bytes: impl Into<Vec<u8>>) {
        self.0.insert(path, bytes.into());
    }

    pub fn yaml(&mut self, path: PathBuf, value: &Value) -> Result<()> {
        self.add(path, document::to_yaml(value)?);
        Ok(())
    }

    pub fn write(&self) -> Result<()> {
        let _whole = WRITING.lock();
        let stage = |path: &PathBuf, bytes: &[u8]| -> std::io::Result<_> {
            let folder = std::path::absolute(path)?.with_file_name("");
            std::fs::create_dir_all(&folder)?;
            let usual = std::fs::Permissions::from_mode(if bytes.starts_with(b"#!") { 0o777 } else { 0o666 });
            let mode = std::fs::metadata(path).map_or(usual, |it| it.permissions());
            let mut staged = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
            staged.write_all(bytes)?;
            Ok(staged.into_temp_path())
        };
        let unwritable = |path: &Path| format!("cannot write {}", path.display());
        let staged = self.0.iter().map(|(path, bytes)| stage(path, bytes).with_context(|| unwritable(path)));
        for (staged, path) in staged.collect::<Result<Vec<_>>>()?.into_iter().zip(self.0.keys()) {
            staged.persist(path).with_context(|| unwritable(path))?;
        }
        Ok(())
    }
}
