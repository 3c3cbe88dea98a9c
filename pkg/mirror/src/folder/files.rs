//! Opens, locks and replaces files, and follows no link in doing so.
//!
//! Only what FAT and exFAT have is used: no links, no modes, and no names with a colon.

use std::{
    fs::{self, File, Metadata, TryLockError},
    io::{ErrorKind, Read, Write},
    path::Path,
};

use super::{Error, Result};

/// What is at a path itself, and not at the end of a link. `None` if nothing is.
fn inspect(path: &Path) -> Result<Option<Metadata>> {
    match fs::symlink_metadata(path) {
        Ok(metadata) => Ok(Some(metadata)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::reading(path)(error)),
    }
}

/// A real folder passes, and so does nothing at all.
pub(super) fn check_folder(path: &Path) -> Result<()> {
    match inspect(path)? {
        Some(metadata) if !metadata.is_dir() => Err(Error::NotPlain(path.into())),
        _ => Ok(()),
    }
}

/// Whether there is a plain file. Anything else is refused before it is opened, since opening a pipe never returns.
fn has_plain_file(path: &Path) -> Result<bool> {
    match inspect(path)? {
        Some(metadata) if !metadata.is_file() => Err(Error::NotPlain(path.into())),
        found => Ok(found.is_some()),
    }
}

pub(super) fn open(path: &Path) -> Result<Option<File>> {
    if !has_plain_file(path)? {
        return Ok(None);
    }
    File::open(path).map(Some).map_err(Error::reading(path))
}

/// Opens a file to read it from its start and then add to it. It is made if there is none.
pub(super) fn open_to_append(path: &Path) -> Result<File> {
    has_plain_file(path)?;
    File::options().create(true).read(true).append(true).open(path).map_err(Error::writing(path))
}

pub(super) fn read(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    let Some(file) = open(path)? else {
        return Ok(None);
    };
    if file.metadata().map_err(Error::reading(path))?.len() > limit {
        return Err(Error::Read { path: path.into(), cause: format!("it is larger than {} MiB", limit >> 20) });
    }

    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes).map_err(Error::reading(path))?;
    Ok(Some(bytes))
}

/// Removes a file or a link, if there is one.
pub(super) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::writing(path)(error)),
        _ => Ok(()),
    }
}

/// Writes a file by way of `staging`, so that it is always whole, old or new.
pub(super) fn replace(path: &Path, staging: &Path, bytes: &[u8]) -> Result<()> {
    remove(staging)?;

    let mut file = File::create_new(staging).map_err(Error::writing(staging))?;
    file.write_all(bytes).and_then(|()| file.sync_all()).map_err(Error::writing(path))?;

    fs::rename(staging, path).map_err(Error::writing(path))
}

/// Stores the names in a folder. Not every file system can be asked to.
pub(super) fn flush_folder(path: &Path) {
    let _ = File::open(path).and_then(|folder| folder.sync_all());
}

pub(super) fn lock_shared(path: &Path) -> Result<Option<File>> {
    let Some(file) = open(path)? else {
        return Ok(None);
    };

    check_lock(path, file.try_lock_shared())?;
    Ok(Some(file))
}

/// The file is given its content in place, since a file that replaced it would not have its lock.
pub(super) fn lock_exclusive(path: &Path, content: &[u8]) -> Result<File> {
    let mut file = open_to_append(path)?;
    check_lock(path, file.try_lock())?;

    file.set_len(0)
        .and_then(|()| file.write_all(content))
        .and_then(|()| file.sync_all())
        .map_err(Error::writing(path))?;
    Ok(file)
}

fn check_lock(path: &Path, outcome: Result<(), TryLockError>) -> Result<()> {
    match outcome {
        Err(TryLockError::WouldBlock) => Err(Error::InUse(path.parent().unwrap_or(path).into())),
        // Some network file systems have no locks, and are still good for one run at a time.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(()),
    }
}
