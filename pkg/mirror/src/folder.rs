//! The folder that carries images across an air gap: an OCI image layout, and a list of what is in it.
//!
//! | Path                | Holds                                                                |
//! |---------------------|----------------------------------------------------------------------|
//! | `olm-images.json`   | the images, their signatures, and what earlier transfers carried     |
//! | `index.json`        | the same images for other tools. It is written, but never read       |
//! | `oci-layout`        | the layout's version. Runs keep apart by locking it                  |
//! | `blobs/sha256/HEX`  | each manifest, config and layer. A file is moved here when whole     |
//! | `partial/`          | files that are being written, from which an interrupted run resumes  |
//!
//! A folder comes from outside, so nothing in it is trusted. It is never listed, which makes stray files harmless.
//! Every path is made of a constant or a checked digest, and links and special files are refused.

mod blobs;
mod contents;
mod error;
mod files;

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    path::{Path, PathBuf},
};

pub(crate) use blobs::Condition;
use contents::Contents;
pub(crate) use contents::{Attachment, Entry};
pub use error::{Damage, Error, Result};
use olm_oci::Image;
use olm_registry::{Reference, manifest::Digest};
use parking_lot::Mutex;

/// The file that lists a folder's images.
pub const LIST: &str = "olm-images.json";
const INDEX: &str = "index.json";
const LAYOUT: &str = "oci-layout";
const PARTIAL: &str = "partial";
const BLOBS: &str = "blobs/sha256";
/// Parents come first.
const SUBFOLDERS: [&str; 3] = [PARTIAL, "blobs", BLOBS];

const LAYOUT_VERSION: &[u8] = br#"{"imageLayoutVersion":"1.0.0"}"#;
const MAX_LIST_SIZE: u64 = 256 << 20;
/// The most that a blob may have if it is read into memory.
pub(crate) const MAX_SMALL_BLOB: usize = 1 << 30;

pub struct Folder {
    root: PathBuf,
    /// The lock lasts for as long as this is open.
    _locked: Option<File>,
    contents: Mutex<Contents>,
    was_reset: bool,
    /// The blobs that this run leaves out.
    omitted: BTreeSet<Digest>,
    /// What is known of blobs' files, so that none is hashed twice.
    conditions: Mutex<HashMap<Digest, Condition>>,
}

impl Folder {
    /// Opens a folder to read. It may be on a medium that cannot be written.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let root = path.as_ref();
        check_subfolders(root)?;

        let locked = files::lock_shared(&root.join(LAYOUT))?;
        let contents = read_list(&root.join(LIST))?.ok_or_else(|| Error::NoList(root.into()))?;
        Ok(Self::new(root, locked, contents))
    }

    /// Makes a folder, or opens one to add to it. No other run can use it until this is dropped.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let root = path.as_ref();
        check_subfolders(root)?;
        check_not_foreign(root)?;

        std::fs::create_dir_all(root).map_err(Error::writing(root))?;
        let locked = files::lock_exclusive(&root.join(LAYOUT), LAYOUT_VERSION)?;
        let folder = Self::with_salvaged_list(root, Some(locked))?;

        for subfolder in SUBFOLDERS {
            let path = root.join(subfolder);
            std::fs::create_dir_all(&path).map_err(Error::writing(&path))?;
        }
        folder.save()?;
        Ok(folder)
    }

    /// The folder as [`Self::create`] would find it, for a dry run. It need not exist.
    pub fn preview(path: impl AsRef<Path>) -> Result<Self> {
        let root = path.as_ref();
        check_subfolders(root)?;
        check_not_foreign(root)?;

        Self::with_salvaged_list(root, files::lock_shared(&root.join(LAYOUT))?)
    }

    /// A damaged list is begun anew. The blobs are still there, so that costs no download.
    fn with_salvaged_list(root: &Path, locked: Option<File>) -> Result<Self> {
        match read_list(&root.join(LIST)) {
            Ok(contents) => Ok(Self::new(root, locked, contents.unwrap_or_default())),
            Err(Error::DamagedList { .. }) => {
                Ok(Self { was_reset: true, ..Self::new(root, locked, Contents::default()) })
            }
            Err(error) => Err(error),
        }
    }

    fn new(root: &Path, locked: Option<File>, contents: Contents) -> Self {
        Self {
            root: root.into(),
            _locked: locked,
            contents: Mutex::new(contents),
            was_reset: false,
            omitted: BTreeSet::new(),
            conditions: Mutex::default(),
        }
    }

    /// Leaves out the blobs that an earlier folder carried, and those that it left out itself.
    ///
    /// Only its [`LIST`] is read, and the path may be that of this file.
    pub fn omit_carried_by(&mut self, earlier: impl AsRef<Path>) -> Result<()> {
        let earlier = earlier.as_ref();
        let list = if earlier.is_dir() { earlier.join(LIST) } else { earlier.into() };
        let carried = read_list(&list)?.ok_or_else(|| Error::NoList(earlier.into()))?.into_carried();

        for image in carried {
            self.omitted.extend(image.blobs.iter().cloned());
            self.contents.get_mut().add_earlier(image);
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.root
    }

    /// Whether the list of images was damaged, so that the folder will hold only what this run puts into it.
    pub fn was_reset(&self) -> bool {
        self.was_reset
    }

    /// The images by their original names, each with its digest.
    pub fn images(&self) -> Vec<(Reference, Digest)> {
        self.entries().into_iter().map(|entry| (entry.name, entry.manifest.digest)).collect()
    }

    /// Reads a small image of one platform into memory, and checks its digests.
    pub fn read_image(&self, name: &Reference) -> Result<Option<Image>> {
        let Some(entry) = self.entry(name) else {
            return Ok(None);
        };
        let manifest = self.read_manifest(&entry.manifest.digest)?;

        let contents = manifest.blobs().map(|blob| self.read_blob(&blob.digest, MAX_SMALL_BLOB));
        let contents = contents.collect::<Result<_>>()?;
        Ok(Some(manifest.into_image(contents)))
    }

    pub(crate) fn entries(&self) -> Vec<Entry> {
        self.contents.lock().images.clone()
    }

    pub(crate) fn entry(&self, name: &Reference) -> Option<Entry> {
        self.contents.lock().images.iter().find(|entry| entry.name == *name).cloned()
    }

    /// Lists an image whose files have all been written. It is not stored until [`Self::save`].
    pub(crate) fn record(&self, entry: Entry) {
        self.contents.lock().add(entry);
    }

    pub(crate) fn forget(&self, name: &Reference) {
        self.contents.lock().images.retain(|entry| entry.name != *name);
    }

    pub(crate) fn omits(&self, blob: &Digest) -> bool {
        self.omitted.contains(blob)
    }

    /// The images of earlier transfers that had this blob.
    pub(crate) fn earlier_carriers(&self, blob: &Digest) -> Vec<Reference> {
        let contents = self.contents.lock();
        let carriers = contents.earlier.iter().filter(|image| image.blobs.contains(blob));

        carriers.map(|image| image.name.clone()).collect()
    }

    pub(crate) fn save(&self) -> Result<()> {
        // A stick may be pulled out at any time, and the list must never name a file that is not on it yet.
        files::flush_folder(&self.root.join(BLOBS));

        let contents = self.contents.lock();
        for (name, bytes) in [(INDEX, contents.to_index()), (LIST, contents.to_list())] {
            files::replace(&self.root.join(name), &self.root.join(PARTIAL).join(name), &bytes)?;
        }

        files::flush_folder(&self.root);
        Ok(())
    }
}

fn read_list(path: &Path) -> Result<Option<Contents>> {
    files::read(path, MAX_LIST_SIZE)?.map(|bytes| Contents::parse(&bytes, path)).transpose()
}

fn check_subfolders(root: &Path) -> Result<()> {
    SUBFOLDERS.iter().try_for_each(|subfolder| files::check_folder(&root.join(subfolder)))
}

/// Writing into another tool's layout would replace its index, and so lose its images.
fn check_not_foreign(root: &Path) -> Result<()> {
    if root.join(LIST).exists() {
        return Ok(());
    }

    match files::read(&root.join(INDEX), MAX_LIST_SIZE)? {
        Some(index) if !contents::is_our_index(&index) => Err(Error::Foreign(root.into())),
        _ => Ok(()),
    }
}
