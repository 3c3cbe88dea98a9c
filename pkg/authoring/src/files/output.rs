//! Files to write. All are staged before any is put in place, so a failure or a signal leaves none half-written.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context as _, Result};
use serde_json::Value;
use tempfile::TempPath;

/// Held while files are put in place, so that a signal ends the program before or after.
pub static WRITING: Mutex<()> = Mutex::new(());

/// What a command would write, and what its user should be warned of.
#[derive(Default)]
pub struct Draft {
    pub files: Output,
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub struct Output {
    contents: BTreeMap<PathBuf, Vec<u8>>,
}

impl Output {
    pub fn add(&mut self, path: PathBuf, bytes: impl Into<Vec<u8>>) {
        self.contents.insert(path, bytes.into());
    }

    /// A long value stays on its key's line, since Makefiles edit images and icons with `sed`.
    pub fn add_yaml(&mut self, path: PathBuf, value: &Value) -> Result<()> {
        let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
        self.add(path, serde_saphyr::to_string_with_options(value, options)?);
        Ok(())
    }

    pub fn get(&self, path: &Path) -> Option<&[u8]> {
        self.contents.get(path).map(Vec::as_slice)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.contents.keys().map(PathBuf::as_path)
    }

    pub fn write(&self) -> Result<()> {
        let _writing = WRITING.lock();
        let unwritable = |path: &Path| format!("cannot write {}", path.display());

        let mut staged_files = Vec::new();
        for (path, bytes) in &self.contents {
            staged_files.push(stage(path, bytes).with_context(|| unwritable(path))?);
        }

        for (staged, path) in staged_files.into_iter().zip(self.paths()) {
            staged.persist(path).with_context(|| unwritable(path))?;
        }
        Ok(())
    }
}

/// Writes a temporary file in the folder of `path`, from where a rename can put it in place.
fn stage(path: &Path, bytes: &[u8]) -> io::Result<TempPath> {
    let folder = std::path::absolute(path)?.with_file_name("");
    fs::create_dir_all(&folder)?;

    let permissions = match fs::metadata(path) {
        Ok(existing) => existing.permissions(),
        Err(_) if bytes.starts_with(b"#!") => Permissions::from_mode(0o777),
        Err(_) => Permissions::from_mode(0o666),
    };

    let mut staged = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    staged.write_all(bytes)?;
    Ok(staged.into_temp_path())
}
