//! Unpacks chosen paths of an image's layers.
//!
//! Only folders and regular files are made, and paths are normalized first, so nothing can lead out of the target.
//! Layers are read from the top down, so that a file which an upper layer replaced or deleted is never written.

#[cfg(test)]
mod tests;

use std::{
    cell::Cell,
    collections::HashSet,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Component, Path, PathBuf},
};

use flate2::bufread::MultiGzDecoder;
use olm_catalog::{budget::Exceeded, interrupt};
use tar::{Archive, Entry};

use crate::{Fault, Result};

/// The most that the headers of one entry may take. The tar crate reads long names into memory.
const MAX_HEADERS: u64 = 256 << 10;
const MAX_PATH: usize = 512;
const BUFFER_SIZE: usize = 64 << 10;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

/// The most that one image may take, counting the files that are not wanted too.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub download_mib: u64,
    pub expanded_mib: u64,
    pub files: usize,
}

/// `layers` are in the manifest's order, the lowest first.
pub(crate) fn unpack(
    layers: Vec<impl Read + 'static>,
    wanted: &[PathBuf],
    target: &Path,
    limits: Limits,
) -> Result<()> {
    let mut unpacker = Unpacker { wanted, target, limits, hidden: HashSet::new(), bytes: 0, entries: 0 };
    for layer in layers.into_iter().rev() {
        unpacker.unpack_layer(layer)?;
    }
    Ok(())
}

/// A path relative to the image's root. As in a container, `..` stops at the root.
pub(crate) fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => normal.push(name),
            Component::ParentDir => {
                normal.pop();
            }
            Component::RootDir | Component::CurDir | Component::Prefix(_) => {}
        }
    }
    normal
}

struct Unpacker<'a> {
    wanted: &'a [PathBuf],
    target: &'a Path,
    limits: Limits,
    /// The paths at and below which the layers read so far hide the lower ones.
    hidden: HashSet<PathBuf>,
    bytes: u64,
    entries: usize,
}

impl Unpacker<'_> {
    fn unpack_layer(&mut self, layer: impl Read + 'static) -> Result<()> {
        // This is set in turn to the limit for an entry's headers, and to the size of its data.
        let allowance = Cell::new(MAX_HEADERS);
        let mut archive = Archive::new(Metered { reader: decompress(layer)?, allowance: &allowance });
        let mut newly_hidden = Vec::new();

        for entry in archive.entries()? {
            let mut entry = match entry {
                Err(error) if is_missing_padding(&error) => break,
                other => other?,
            };
            let header_size = MAX_HEADERS.saturating_sub(allowance.get());
            self.count(entry.size().saturating_add(header_size))?;

            allowance.set(entry.size());
            let path = normalize(&entry.path()?);
            if let Some(hidden) = self.unpack_entry(&mut entry, &path)? {
                newly_hidden.push(hidden);
            }

            // Data that was not wanted is read now, so that it does not count as the next entry's headers.
            io::copy(&mut entry, &mut io::sink())?;
            if allowance.get() > 0 && entry.header().entry_type().is_file() {
                return Err(Fault::Invalid.because(format!("a layer ends in the middle of {}", path.display())));
            }
            allowance.set(MAX_HEADERS);
        }

        // A layer hides nothing of its own.
        self.hidden.extend(newly_hidden);
        Ok(())
    }

    /// Writes an entry if it is wanted and visible. Returns the path that it hides in lower layers, if that matters.
    fn unpack_entry(&mut self, entry: &mut Entry<impl Read>, path: &Path) -> Result<Option<PathBuf>> {
        let deleted = whiteout_target(path);
        let subject = deleted.as_deref().unwrap_or(path);

        let is_wanted = self.wanted.iter().any(|wanted| subject.starts_with(wanted));
        let is_above_wanted = self.wanted.iter().any(|wanted| wanted.starts_with(subject));
        if !is_wanted && !is_above_wanted {
            return Ok(None);
        }
        if path.as_os_str().len() > MAX_PATH {
            return Err(Fault::Invalid.because(format!("a path is longer than the limit of {MAX_PATH} bytes")));
        }

        let destination = self.target.join(path);
        if is_wanted && deleted.is_none() && !self.is_hidden(path) && !destination.is_dir() {
            self.write(entry, &destination)?;
        }

        // A folder merges with those of lower layers. Anything else takes their place.
        if entry.header().entry_type().is_dir() { Ok(None) } else { Ok(Some(subject.to_owned())) }
    }

    fn is_hidden(&self, path: &Path) -> bool {
        path.ancestors().any(|ancestor| self.hidden.contains(ancestor))
    }

    /// Symbolic links and devices are left out.
    fn write(&mut self, entry: &mut Entry<impl Read>, destination: &Path) -> Result<()> {
        let entry_type = entry.header().entry_type();
        if entry_type.is_dir() {
            return Ok(fs::create_dir_all(destination)?);
        }

        fs::create_dir_all(destination.parent().unwrap_or(destination))?;
        if entry_type.is_file() {
            io::copy(entry, &mut File::create(destination)?)?;
        } else if entry_type.is_hard_link()
            && let Some(original) = entry.link_name()?
        {
            self.hard_link(&original, destination)?;
        }
        Ok(())
    }

    fn hard_link(&mut self, original: &Path, destination: &Path) -> Result<()> {
        let original = self.target.join(normalize(original));

        // A link to a file that was not unpacked is left out.
        let Ok(metadata) = fs::metadata(&original) else {
            return Ok(());
        };

        // The content will be read once for each of its names.
        self.count(metadata.len())?;
        Ok(fs::hard_link(original, destination)?)
    }

    /// Charges one entry of this size to the limits.
    fn count(&mut self, size: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(size);
        self.entries += 1;

        let Limits { expanded_mib, files, .. } = self.limits;
        if self.bytes > expanded_mib << 20 || self.entries > files {
            let message = format!("it unpacks to more than the limit of {expanded_mib} MiB or {files} files");
            return Err(Fault::Invalid.because(message));
        }
        Ok(())
    }
}

/// What an entry deletes from lower layers: `.wh.NAME` deletes NAME, and `.wh..wh..opq` all that its folder holds.
fn whiteout_target(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?.strip_prefix(".wh.")?;
    let deleted = if name == ".wh..opq" { "" } else { name };
    Some(normalize(&path.with_file_name(deleted)))
}

/// umoci ends a layer right after its last file, with no padding. The tar crate tells that apart only in words.
fn is_missing_padding(error: &io::Error) -> bool {
    error.to_string().contains("EOF during skip")
}

fn decompress(layer: impl Read + 'static) -> io::Result<Box<dyn Read>> {
    let mut reader = BufReader::with_capacity(BUFFER_SIZE, layer);
    let start = reader.fill_buf()?;

    if start.starts_with(GZIP_MAGIC) {
        Ok(Box::new(BufReader::with_capacity(BUFFER_SIZE, MultiGzDecoder::new(reader))))
    } else if start.starts_with(ZSTD_MAGIC) {
        Ok(Box::new(zstd::Decoder::with_buffer(reader)?))
    } else {
        Ok(Box::new(reader))
    }
}

/// Fails when more than the allowance is read, or when nobody waits for the work any longer.
struct Metered<'a> {
    reader: Box<dyn Read>,
    allowance: &'a Cell<u64>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if interrupt::is_raised() {
            return Err(io::Error::other(Exceeded::Interrupted));
        }

        let count = self.reader.read(buffer)?;
        let Some(left) = self.allowance.get().checked_sub(count as u64) else {
            return Err(io::Error::other("an entry's headers are too large"));
        };
        self.allowance.set(left);
        Ok(count)
    }
}
