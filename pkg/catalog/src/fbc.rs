//! File-based catalogs.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{
    Builder, Catalog, Entry, Error, Property, Result,
    budget::{self, Budget},
    document, legacy,
};

/// The schemas of documents that stand for others, and that only the client expands.
pub const TEMPLATES: [&str; 2] = ["olm.semver", "olm.template.basic"];

const IGNORE_FILE: &str = ".indexignore";
/// The most bytes that all ignore files may have together, as their patterns are compiled and tried on every path.
const MAX_IGNORED: u64 = 64 << 10;

/// The files of a catalog's folder.
pub(crate) fn files(root: &Path) -> Result<Vec<PathBuf>> {
    let ignore_files = ignore::WalkBuilder::new(root).standard_filters(false).build().flatten();
    let ignore_files = ignore_files.filter(|entry| entry.file_name() == IGNORE_FILE);
    let size: u64 = ignore_files.filter_map(|entry| entry.path().metadata().ok()).map(|file| file.len()).sum();
    if size > MAX_IGNORED {
        return Err(Error::new(IGNORE_FILE, format!("these files are past the limit of {} KiB", MAX_IGNORED >> 10)));
    }

    let mut all = document::files(root, |walk| {
        walk.add_custom_ignore_filename(IGNORE_FILE);
    })?;
    all.retain(|path| !path.ends_with(IGNORE_FILE));
    Ok(all)
}

/// A folder's documents as they are, unchecked. `None` if it holds package manifests.
pub fn documents(root: &Path) -> Result<Option<Vec<Value>>> {
    let (mut all, mut fault) = (Vec::new(), None);
    let mut saw_csv = false;
    let budget = Budget::edited_catalog();
    for path in files(root)? {
        let mut is_legacy = false;
        let outcome = document::each_within(
            &budget,
            &path.display().to_string(),
            document::open(root, &path)?,
            &mut |found, _| {
                let value = found.into_value()?;
                budget.hold(budget::memory(&value))?;
                let has = |name: &str| {
                    value.as_object().is_some_and(|it| it.keys().any(|key| key.eq_ignore_ascii_case(name)))
                };
                saw_csv |= crate::bundle::is_csv(&value);
                is_legacy |= has("packageName") && !has("schema");
                has("schema").then(|| all.push(value)).ok_or(crate::builder::NO_SCHEMA.into())
            },
        );
        if is_legacy {
            return Ok(None);
        }
        fault = fault.or(outcome.err());
    }

    // These are package manifests too, though the package's own file is broken or missing.
    if saw_csv && all.is_empty() {
        return Ok(None);
    }
    fault.map_or(Ok(Some(all)), Err)
}

/// Reads a folder that holds a file-based catalog, or else package manifests.
pub fn load(root: &Path, scratch: &Path) -> Result<Catalog> {
    let budget = Budget::catalog();
    let mut builder = Builder::within(&budget, scratch, crate::Format::FileBased)?;
    for path in &files(root)? {
        let name = document::shown(root, path);
        match document::open(root, path)
            .and_then(|file| document::each_within(&budget, &name, file, &mut |document, _| builder.add(document)))
        {
            Ok(()) => builder.touched.clear(),
            Err(problem) => builder.reject(problem),
        }
        builder.check()?;
    }
    let is_legacy = builder.saw_package_manifest || (builder.saw_csv && builder.drafts.is_empty());
    builder.finish().or_else(|problem| if is_legacy { legacy::load_directory(root, scratch) } else { Err(problem) })
}

pub fn package(name: &str, default_channel: &str) -> Value {
    json!({"schema": "olm.package", "name": name, "defaultChannel": default_channel})
}

pub fn channel(package: &str, name: &str, entries: &[Entry]) -> Value {
    json!({"schema": "olm.channel", "package": package, "name": name, "entries": entries})
}

/// A bundle's document, with `objects` inline.
pub fn bundle(package: &str, name: &str, image: &str, properties: &[Property], objects: &[Value]) -> Value {
    use base64::prelude::*;
    let inline = |object: &Value| json!({"type": crate::property::OBJECT, "value": {"data": BASE64_STANDARD.encode(object.to_string())}});
    let properties: Vec<_> = properties.iter().map(Property::to_json).chain(objects.iter().map(inline)).collect();
    json!({"schema": "olm.bundle", "package": package, "name": name, "image": image, "properties": properties})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(name: &str, entries: Value) -> String {
        let entries: Vec<Entry> = serde_json::from_value(entries).unwrap();
        let bundles = entries.iter().enumerate().map(|(index, entry)| {
            bundle(name, &entry.name, "example.com/a:b", &[Property::package(name, &format!("1.{index}.0"))], &[])
        });
        bundles
            .chain([package(name, "stable"), channel(name, "stable", &entries)])
            .map(|it| format!("{it}\n"))
            .collect()
    }

    fn load_files(files: &[(&str, &str)]) -> Result<Catalog> {
        let root = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(root.path().join(name), text).unwrap());
        load(root.path(), root.path())
    }

    #[test]
    fn a_channel_runs_from_its_head_and_leaves_out_what_is_skipped() {
        let entries =
            json!([{"name": "a"}, {"name": "bad", "replaces": "a"}, {"name": "c", "replaces": "a", "skips": ["bad"]}]);
        let catalog = load_files(&[("p.json", &text("p", entries).replace("\"schema\"", "\"Schema\""))]).unwrap();
        let channel = &catalog.packages["p"].channels[0];
        assert_eq!(channel.chain().iter().map(|entry| &entry.name).collect::<Vec<_>>(), ["c", "a"]);
        assert_eq!(channel.entries.len(), 3);
    }

    #[test]
    fn a_broken_package_manifest_is_blamed_and_not_the_csv_beside_it() {
        let with_package = |text| load_files(&[("csv.yaml", "kind: ClusterServiceVersion"), ("package.yaml", text)]);

        assert_eq!(with_package("packageName: p\nchannels: \"\\q\"").unwrap_err().place, "package.yaml:2");
        for text in ["", "packageName:", "channels: []"] {
            assert!(with_package(text).unwrap_err().cause.contains("no file has a packageName"), "{text}");
        }
    }

    #[test]
    fn a_fault_costs_only_its_package_and_is_reported() {
        let one = || json!([{"name": "a"}]);
        let catalog = load_files(&[
            (".indexignore", "NOTES*"),
            ("NOTES.txt", "- ["),
            ("README.md", "# Catalog\n\nSome words.\n"),
            ("cut.json", &format!("{}{{\"schema\": ", text("cut", one()))),
            ("good.json", &text("good", one())),
            ("heads.json", &text("heads", json!([{"name": "a"}, {"name": "b"}]))),
        ])
        .unwrap();
        assert_eq!(catalog.packages.keys().collect::<Vec<_>>(), ["good"]);
        assert_eq!(
            catalog.problems.iter().map(|it| &it.place).collect::<Vec<_>>(),
            ["README.md:1", "cut.json:4", "package heads"]
        );
        assert_eq!(catalog.problems[2].cause, "channel stable: it has several heads: a, b");
        assert_eq!(load_files(&[("a.yaml", "schema: olm.channel\nname: 4.1")]).unwrap_err().place, "a.yaml:1");
    }
}
