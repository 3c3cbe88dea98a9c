//! The disk cache. Deleting it loses nothing. When it is over its size, the least recently used files go.

use std::{
    fs::{self, DirBuilder, DirEntry, File},
    io::{self, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::turns::{Turn, Turns};

/// An older scratch file was left by a killed process. A newer one may belong to a live one that shares the folder.
const MAX_SCRATCH_AGE: Duration = Duration::from_secs(600);

pub struct Store {
    content: PathBuf,
    scratch: PathBuf,
    limit: u64,
    /// Never less than the real size, so that the folder is listed only when it may be too large.
    estimated_size: Mutex<u64>,
    downloads: Turns,
}

/// Sorts with the least recently used first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct StoredFile {
    last_used: SystemTime,
    size: u64,
    path: PathBuf,
}

impl StoredFile {
    fn of(entry: DirEntry) -> io::Result<Self> {
        let metadata = entry.metadata()?;
        Ok(Self { last_used: metadata.modified()?, size: metadata.len(), path: entry.path() })
    }
}

impl Store {
    /// `limit` is in bytes.
    pub fn open(root: &Path, limit: u64) -> io::Result<Self> {
        let store = Self {
            content: root.join("content"),
            scratch: root.join("scratch"),
            limit,
            estimated_size: Mutex::new(0),
            downloads: Turns::default(),
        };
        store.make_folders()?;

        // A folder that cannot be written should fail now, and not at the first pull.
        tempfile::tempfile_in(&store.scratch)?;
        store.remove_abandoned_scratch()?;

        *store.estimated_size.lock() = store.evict();
        Ok(store)
    }

    /// A folder for temporary files, on the same file system as the content.
    pub fn scratch(&self) -> &Path {
        self.restore_folders();
        &self.scratch
    }

    /// What was written, unless it has been damaged since.
    pub fn read(&self, key: &str) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file(key)?.read_to_end(&mut bytes).ok()?;

        let length = bytes.len().checked_sub(Sha256::output_size())?;
        let checksum = bytes.split_off(length);
        if Sha256::digest(&bytes)[..] == checksum { Some(bytes) } else { None }
    }

    /// Writes the bytes and then their checksum. A reader sees the whole of the old value or of the new.
    pub fn write(&self, key: &str, bytes: &[u8]) -> io::Result<()> {
        let mut staged = NamedTempFile::new_in(self.scratch())?;
        staged.write_all(bytes)?;
        staged.write_all(&Sha256::digest(bytes))?;
        staged.persist(self.path(key))?;

        self.account_for((bytes.len() + Sha256::output_size()) as u64);
        Ok(())
    }

    /// Opens a file and marks it as used. It stays readable if it is evicted.
    pub(crate) fn file(&self, key: &str) -> Option<File> {
        let file = File::open(self.path(key)).ok()?;
        let _ = file.set_modified(SystemTime::now());
        Some(file)
    }

    /// Waits until no other task is downloading this key.
    pub(crate) async fn turn(&self, key: &str) -> Turn {
        self.downloads.wait_for(key).await
    }

    /// Where a download collects. It outlives a failed attempt, so that the next one resumes.
    pub(crate) fn partial(&self, key: &str) -> PathBuf {
        self.restore_folders();
        self.path(key).with_extension("partial")
    }

    /// Puts a finished download in its place, and opens it.
    pub(crate) fn complete(&self, key: &str) -> io::Result<File> {
        fs::rename(self.partial(key), self.path(key))?;
        File::open(self.path(key))
    }

    /// Counts bytes that were added, and evicts files if the store may now be too large.
    pub(crate) fn account_for(&self, bytes: u64) {
        let mut size = self.estimated_size.lock();
        *size += bytes;

        if *size > self.limit {
            *size = self.evict();
        }
    }

    /// Returns the size of what is left.
    fn evict(&self) -> u64 {
        let Ok(entries) = fs::read_dir(&self.content) else {
            return 0;
        };
        let mut files: Vec<StoredFile> = entries.filter_map(|entry| entry.and_then(StoredFile::of).ok()).collect();
        files.sort();

        // A tenth is left to spare, so that the next writes need not list the folder again.
        let goal = self.limit - self.limit / 10;
        let mut size: u64 = files.iter().map(|file| file.size).sum();
        for file in files {
            if size > goal && fs::remove_file(&file.path).is_ok() {
                size -= file.size;
            }
        }
        size
    }

    /// Keys are hashed, so that no key can name a path.
    fn path(&self, key: &str) -> PathBuf {
        self.content.join(crate::digest(key).replace(':', "-"))
    }

    fn make_folders(&self) -> io::Result<()> {
        for folder in [&self.content, &self.scratch] {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        Ok(())
    }

    /// Makes the folders anew if they were deleted. A failure shows when they are used.
    fn restore_folders(&self) {
        let _ = self.make_folders();
    }

    fn remove_abandoned_scratch(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.scratch)?.flatten() {
            let metadata = entry.metadata()?;
            let is_abandoned = metadata.modified()?.elapsed().is_ok_and(|age| age > MAX_SCRATCH_AGE);
            if is_abandoned {
                let _ =
                    if metadata.is_dir() { fs::remove_dir_all(entry.path()) } else { fs::remove_file(entry.path()) };
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write_with_age(store: &Store, key: &str, seconds: u64) {
        store.write(key, &[0; 10]).unwrap();
        store.file(key).unwrap().set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
    }

    #[test]
    fn the_least_recently_used_file_goes_first() {
        let folder = tempfile::tempdir().unwrap();
        // With their checksums, two values fit.
        let store = Store::open(folder.path(), 100).unwrap();
        write_with_age(&store, "used", 20);
        write_with_age(&store, "../unused", 10);

        store.read("used").unwrap();
        store.write("new", &[0; 10]).unwrap();

        assert!(store.read("used").is_some());
        assert!(store.read("new").is_some());
        assert!(store.read("../unused").is_none());
    }
}
