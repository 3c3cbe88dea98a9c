//! Lists and opens the files of a catalog or a bundle.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use ignore::{DirEntry, WalkBuilder};

use crate::{Error, Result};

const IGNORE_FILE: &str = ".indexignore";
/// The most bytes that all ignore files may have together, as their patterns are compiled and tried on every path.
const MAX_IGNORE_BYTES: u64 = 64 << 10;

/// The files at or below a path, leaving out hidden ones.
pub fn visible_files(root: &Path) -> Result<Vec<PathBuf>> {
    list(root, sorted_walk(root).hidden(true))
}

/// The files of one folder, leaving out hidden ones and those of its subfolders.
pub(crate) fn directly_in(folder: &Path) -> Result<Vec<PathBuf>> {
    list(folder, sorted_walk(folder).hidden(true).max_depth(Some(1)))
}

/// The files of a file-based catalog: all that no `.indexignore` excludes.
pub(crate) fn of_catalog(root: &Path) -> Result<Vec<PathBuf>> {
    if ignore_file_bytes(root) > MAX_IGNORE_BYTES {
        let cause = format!("these files are past the limit of {} KiB", MAX_IGNORE_BYTES >> 10);
        return Err(Error::new(IGNORE_FILE, cause));
    }

    let mut files = list(root, sorted_walk(root).add_custom_ignore_filename(IGNORE_FILE))?;
    files.retain(|path| !path.ends_with(IGNORE_FILE));
    Ok(files)
}

fn ignore_file_bytes(root: &Path) -> u64 {
    let mut bytes = 0;

    for entry in WalkBuilder::new(root).standard_filters(false).build().flatten() {
        if entry.file_name() == IGNORE_FILE
            && let Ok(metadata) = entry.path().metadata()
        {
            bytes += metadata.len();
        }
    }
    bytes
}

fn sorted_walk(root: &Path) -> WalkBuilder {
    let mut walk = WalkBuilder::new(root);

    walk.standard_filters(false);
    walk.filter_entry(|entry| !is_config_map_storage(entry));
    walk.sort_by_file_name(Ord::cmp);
    walk
}

/// A mounted ConfigMap keeps its files in folders such as `..data`, and links to them. Each would be read twice.
fn is_config_map_storage(entry: &DirEntry) -> bool {
    entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b"..")
}

fn list(root: &Path, walk: &WalkBuilder) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();

    for entry in walk.build() {
        match entry {
            Ok(entry) if is_file(&entry) => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) if root.exists() => return Err(Error::new(root.display(), error)),
            Err(_) => return Err(Error::new(root.display(), "it does not exist")),
        }
    }
    Ok(files)
}

/// A link to a file counts. That lets no image point outside its folder, because unpacking one makes no links.
fn is_file(entry: &DirEntry) -> bool {
    let Some(file_type) = entry.file_type() else { return false };
    file_type.is_file() || (file_type.is_symlink() && entry.path().is_file())
}

/// A file's path below `root`, as errors show it.
pub(crate) fn relative_name(root: &Path, path: &Path) -> String {
    path.strip_prefix(root).unwrap_or(path).display().to_string()
}

pub(crate) fn open(root: &Path, path: &Path) -> Result<File> {
    File::open(path).map_err(|error| Error::new(relative_name(root, path), error))
}
