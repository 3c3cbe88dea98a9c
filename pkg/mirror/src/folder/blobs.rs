//! The files below `blobs/`: checks them against their names, reads them, and adds to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
};

use futures::{StreamExt, stream};
use olm_registry::manifest::{self, Digest, Manifest};
use tokio::io::{AsyncWriteExt, BufWriter};

use super::{BLOBS, Damage, Entry, Error, Folder, PARTIAL, Result, files};
use crate::transfer::{Hasher, PIECE, Progress};

/// More would make a spinning disk or a stick slower.
const PARALLEL_CHECKS: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    Intact,
    Missing,
    /// With what is wrong, as the rest of a sentence about the file.
    Broken(String),
}

impl Condition {
    fn mismatch() -> Self {
        Self::Broken("does not match its digest".into())
    }

    fn damage(&self, digest: &Digest) -> Option<Damage> {
        let problem = match self {
            Self::Intact => return None,
            Self::Missing => "is missing".into(),
            Self::Broken(problem) => problem.clone(),
        };
        Some(Damage { file: Path::new(BLOBS).join(digest.hex()), problem, image: None })
    }
}

impl Folder {
    /// Hashes those of these files that have not been hashed yet.
    pub(crate) async fn check(&self, digests: BTreeSet<&Digest>, progress: &Progress) {
        let unknown = digests.into_iter().filter(|digest| !self.conditions.lock().contains_key(digest));

        let check = async |digest: &Digest| {
            let (path, expected, progress) = (self.blob_path(digest), digest.clone(), progress.clone());
            let checking = tokio::task::spawn_blocking(move || condition_of(&path, &expected, &progress));

            let condition =
                checking.await.unwrap_or_else(|error| Condition::Broken(format!("cannot be read: {error}")));
            self.conditions.lock().insert(digest.clone(), condition);
        };
        stream::iter(unknown).for_each_concurrent(PARALLEL_CHECKS, check).await;
    }

    /// What [`Self::check`] has found.
    pub(crate) fn condition(&self, digest: &Digest) -> Condition {
        self.conditions.lock().get(digest).cloned().unwrap_or(Condition::Missing)
    }

    /// Checks every file of every image. Returns the images that are not whole, with what is wrong.
    pub(crate) async fn damaged_images(&self, progress: &Progress) -> Vec<(Entry, Vec<Damage>)> {
        let entries = self.entries();
        self.check(entries.iter().flat_map(|entry| entry.manifests.union(&entry.blobs)).collect(), progress).await;

        let mut damaged = Vec::new();
        for entry in entries {
            let needed = entry.blobs.iter().filter(|blob| entry.is_built || !self.is_left_to_earlier(blob));
            let damage =
                entry.manifests.iter().chain(needed).filter_map(|digest| self.condition(digest).damage(digest));
            let damage: Vec<_> = damage.map(|file| Damage { image: Some(entry.name.clone()), ..file }).collect();

            if !damage.is_empty() {
                damaged.push((entry, damage));
            }
        }
        damaged
    }

    /// Fails unless every image is whole.
    pub(crate) async fn verify(&self, progress: &Progress) -> Result<()> {
        let damage = self.damaged_images(progress).await.into_iter().flat_map(|(_, damage)| damage);
        let by_file: BTreeMap<_, _> = damage.map(|damage| (damage.file.clone(), damage)).collect();

        if by_file.is_empty() {
            return Ok(());
        }
        Err(Error::Damaged { root: self.root.clone(), damage: by_file.into_values().collect() })
    }

    /// Whether a blob is not here because an earlier transfer carried it.
    pub(crate) fn is_left_to_earlier(&self, blob: &Digest) -> bool {
        self.condition(blob) == Condition::Missing && !self.earlier_carriers(blob).is_empty()
    }

    pub(crate) fn read_manifest(&self, digest: &Digest) -> Result<Manifest> {
        let bytes = self.read_blob(digest, manifest::MAX_SIZE)?;
        Manifest::parse(bytes).map_err(|error| Error::Read { path: self.blob_path(digest), cause: error.message })
    }

    pub(super) fn read_blob(&self, digest: &Digest, limit: usize) -> Result<Vec<u8>> {
        match files::read(&self.blob_path(digest), limit as u64)? {
            Some(bytes) if Digest::of(&bytes) == *digest => Ok(bytes),
            Some(_) => Err(self.damaged(digest, &Condition::mismatch())),
            None => Err(self.damaged(digest, &Condition::Missing)),
        }
    }

    pub(crate) fn open_blob(&self, digest: &Digest) -> Result<File> {
        files::open(&self.blob_path(digest))?.ok_or_else(|| self.damaged(digest, &Condition::Missing))
    }

    pub(crate) fn blob_path(&self, digest: &Digest) -> PathBuf {
        self.root.join(BLOBS).join(digest.hex())
    }

    fn damaged(&self, digest: &Digest, condition: &Condition) -> Error {
        Error::Damaged { root: self.root.clone(), damage: condition.damage(digest).into_iter().collect() }
    }

    /// Opens the partial file of a blob. The hasher has had what an interrupted run left in it.
    pub(crate) async fn resume<'a>(&'a self, digest: &'a Digest) -> Result<(Partial<'a>, Hasher)> {
        let path = self.partial_path(digest);
        let file = files::open_to_append(&path)?;

        let hashing = tokio::task::spawn_blocking(move || hash(&file, |_| {}).map(|hasher| (file, hasher)));
        let (file, hasher) = hashing.await.map_err(io::Error::from).flatten().map_err(Error::reading(&path))?;

        let file = BufWriter::with_capacity(PIECE, file.into());
        Ok((Partial { folder: self, digest, path, file }, hasher))
    }

    pub(crate) fn has_partial(&self, digest: &Digest) -> bool {
        self.partial_path(digest).is_file()
    }

    pub(crate) fn discard_partial(&self, digest: &Digest) -> Result<()> {
        files::remove(&self.partial_path(digest))
    }

    pub(crate) fn remove_blob(&self, digest: &Digest) -> Result<()> {
        files::remove(&self.blob_path(digest))?;
        self.conditions.lock().insert(digest.clone(), Condition::Missing);
        Ok(())
    }

    fn partial_path(&self, digest: &Digest) -> PathBuf {
        self.root.join(PARTIAL).join(digest.hex())
    }
}

/// A blob that is being written.
pub(crate) struct Partial<'a> {
    folder: &'a Folder,
    digest: &'a Digest,
    path: PathBuf,
    file: BufWriter<tokio::fs::File>,
}

impl Partial<'_> {
    pub(crate) async fn write(&mut self, piece: &[u8]) -> Result<()> {
        self.file.write_all(piece).await.map_err(Error::writing(&self.path))
    }

    /// Keeps what has come, for a later run to go on from.
    pub(crate) async fn suspend(mut self) -> Result<()> {
        self.file.flush().await.map_err(Error::writing(&self.path))
    }

    /// Moves the file to its place. The caller has checked its digest.
    pub(crate) async fn complete(mut self) -> Result<()> {
        self.file.flush().await.map_err(Error::writing(&self.path))?;
        self.file.get_ref().sync_all().await.map_err(Error::writing(&self.path))?;

        let place = self.folder.blob_path(self.digest);
        tokio::fs::rename(&self.path, &place).await.map_err(Error::writing(&place))?;

        self.folder.conditions.lock().insert(self.digest.clone(), Condition::Intact);
        Ok(())
    }
}

fn condition_of(path: &Path, expected: &Digest, progress: &Progress) -> Condition {
    let file = match files::open(path) {
        Ok(Some(file)) => file,
        Ok(None) => return Condition::Missing,
        Err(Error::NotPlain(_)) => return Condition::Broken("is a link or a special file".into()),
        Err(error) => return Condition::Broken(format!("is out of reach: {error}")),
    };

    match hash(&file, |length| progress.update(|counts| counts.checked_bytes += length)) {
        Ok(hasher) if hasher.matches(expected) => Condition::Intact,
        Ok(_) => Condition::mismatch(),
        Err(error) => Condition::Broken(format!("cannot be read: {error}")),
    }
}

/// `count` is told the length of each piece.
fn hash(file: &File, count: impl Fn(u64)) -> io::Result<Hasher> {
    let mut hasher = Hasher::default();
    let mut reader = BufReader::with_capacity(PIECE, file);

    loop {
        let piece = reader.fill_buf()?;
        if piece.is_empty() {
            return Ok(hasher);
        }

        let length = piece.len();
        hasher.update(piece);
        reader.consume(length);
        count(length as u64);
    }
}
