//! Where an image's blobs are read from, and the check of their digests on the way.

use std::{collections::HashMap, io::SeekFrom, path::PathBuf};

use bytes::{Bytes, BytesMut};
use olm_registry::{
    Remote,
    manifest::{Descriptor, Digest, Manifest},
    remote::Download,
};
use ring::digest::{Context, SHA256};
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use super::{Error, Result};
use crate::folder::{self, Folder};

/// How much of a file is read or written at a time.
pub(crate) const PIECE: usize = 256 << 10;

pub(super) enum Origin<'a> {
    Registry(Remote<'a>),
    Folder(&'a Folder),
    /// Manifests and blobs alike.
    Memory(HashMap<Digest, Bytes>),
}

impl Origin<'_> {
    pub(super) async fn manifest(&self, digest: &Digest) -> Result<Manifest> {
        match self {
            Self::Registry(remote) => {
                remote.manifest(digest.as_str()).await.map_err(|error| Error::Source(error.within(digest)))
            }
            Self::Folder(folder) => Ok(folder.read_manifest(digest)?),
            Self::Memory(parts) => Manifest::parse(part(parts, digest)?).map_err(|error| Error::Unfit(error.message)),
        }
    }

    /// Reads the rest of a blob, whose start the hasher has had.
    pub(super) async fn read<'a>(&'a self, blob: &'a Descriptor, hasher: Hasher) -> Result<Reader<'a>> {
        let offset = hasher.length;

        let pieces = match self {
            Self::Registry(remote) => Pieces::Download(Box::new(remote.download(blob, offset)), Error::Source),
            Self::Folder(folder) => {
                let path = folder.blob_path(&blob.digest);
                let mut file = tokio::fs::File::from(folder.open_blob(&blob.digest)?);

                file.seek(SeekFrom::Start(offset)).await.map_err(folder::Error::reading(&path))?;
                Pieces::File(file, path)
            }
            Self::Memory(parts) => {
                let whole = part(parts, &blob.digest)?;
                Pieces::Memory(whole.slice(whole.len().min(offset as usize)..))
            }
        };
        Ok(Reader { blob, pieces, hasher })
    }
}

fn part(parts: &HashMap<Digest, Bytes>, digest: &Digest) -> Result<Bytes> {
    parts.get(digest).cloned().ok_or_else(|| Error::Unfit(format!("it lacks its part {digest}")))
}

/// A blob in pieces. The last is given out only if the whole matches its digest.
pub(super) struct Reader<'a> {
    blob: &'a Descriptor,
    pieces: Pieces<'a>,
    hasher: Hasher,
}

enum Pieces<'a> {
    /// With the error that says on which side the registry is.
    Download(Box<Download<'a>>, fn(olm_registry::Error) -> Error),
    File(tokio::fs::File, PathBuf),
    Memory(Bytes),
}

impl<'a> Reader<'a> {
    /// Reads a blob from a repository of the destination.
    pub(super) fn of_destination(holder: &'a Remote<'a>, blob: &'a Descriptor) -> Self {
        let pieces = Pieces::Download(Box::new(holder.download(blob, 0)), Error::Destination);
        Self { blob, pieces, hasher: Hasher::default() }
    }

    pub(super) fn position(&self) -> u64 {
        self.hasher.length
    }

    /// The next piece, or `None` at the end.
    pub(super) async fn next(&mut self) -> Result<Option<Bytes>> {
        let piece = self.pieces.next().await?;
        self.hasher.update(&piece);

        let is_at_end = piece.is_empty() || self.position() >= self.blob.size;
        if is_at_end && (self.position() != self.blob.size || !self.hasher.matches(&self.blob.digest)) {
            return Err(Error::Mismatch(self.blob.digest.clone()));
        }
        Ok((!piece.is_empty()).then_some(piece))
    }
}

impl Pieces<'_> {
    /// An empty piece is the end.
    async fn next(&mut self) -> Result<Bytes> {
        match self {
            Self::Download(download, blame) => Ok(download.next().await.map_err(*blame)?.unwrap_or_default()),
            Self::File(file, path) => {
                let mut piece = BytesMut::with_capacity(PIECE);
                file.read_buf(&mut piece).await.map_err(folder::Error::reading(path))?;
                Ok(piece.freeze())
            }
            Self::Memory(rest) => Ok(rest.split_to(rest.len().min(PIECE))),
        }
    }
}

/// SHA-256 by `ring`, which has fast code for every processor, so that hashing keeps up with the network.
pub(crate) struct Hasher {
    context: Context,
    length: u64,
}

impl Default for Hasher {
    fn default() -> Self {
        Self { context: Context::new(&SHA256), length: 0 }
    }
}

impl Hasher {
    pub(crate) fn update(&mut self, bytes: &[u8]) {
        self.context.update(bytes);
        self.length += bytes.len() as u64;
    }

    pub(crate) fn matches(&self, expected: &Digest) -> bool {
        let hash = self.context.clone().finish();
        let hex: String = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();

        hex == expected.hex()
    }
}
