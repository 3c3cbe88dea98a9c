//! Unpacks chosen paths of an image's layers.
//!
//! Only folders and regular files are made, and paths are normalized first, so nothing can lead out of the target.
//! Layers are read from the top down, so that a file which an upper layer replaced or deleted is never written.

use std::{
    cell::Cell,
    collections::HashSet,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Component, Path, PathBuf},
};

use crate::{Fault, Result};

/// Sizes are in MiB.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub download: u64,
    pub expanded: u64,
    pub files: usize,
}

/// The most that the headers of one entry may take. The tar crate reads long names into memory.
const MAX_HEADERS: u64 = 256 << 10;
const MAX_PATH: usize = 512;

struct Metered<'a>(Box<dyn Read>, &'a Cell<u64>);

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if olm_catalog::interrupt::is_raised() {
            return Err(io::Error::other(olm_catalog::budget::Exceeded::Interrupted));
        }

        let count = self.0.read(buffer)?;
        self.1.set(
            self.1
                .get()
                .checked_sub(count as u64)
                .ok_or_else(|| io::Error::other("an entry's headers are too large"))?,
        );
        Ok(count)
    }
}

/// A path relative to the image's root. As in a container, `..` stops at the root.
pub(crate) fn normalize(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut clean, part| {
        match part {
            Component::Normal(name) => clean.push(name),
            Component::ParentDir => drop(clean.pop()),
            _ => {}
        }
        clean
    })
}

fn decompress(layer: impl Read + 'static) -> io::Result<Box<dyn Read>> {
    let mut reader = BufReader::with_capacity(64 << 10, layer);
    Ok(match reader.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(BufReader::with_capacity(64 << 10, flate2::bufread::MultiGzDecoder::new(reader))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(reader)?),
        _ => Box::new(reader),
    })
}

struct Unpacker<'a> {
    wanted: &'a [PathBuf],
    target: &'a Path,
    limits: Limits,
    /// Paths at and below which lower layers do not show.
    covered: HashSet<PathBuf>,
    bytes: u64,
    entries: usize,
}

impl Unpacker<'_> {
    fn count(&mut self, size: u64) -> Result<()> {
        (self.bytes, self.entries) = (self.bytes.saturating_add(size), self.entries + 1);
        let Limits { expanded, files, .. } = self.limits;
        if self.bytes > expanded << 20 || self.entries > files {
            return Err(
                Fault::Invalid.because(format!("it unpacks to more than the limit of {expanded} MiB or {files} files"))
            );
        }
        Ok(())
    }

    fn layer(&mut self, layer: impl Read + 'static) -> Result<()> {
        let (budget, mut covers) = (Cell::new(MAX_HEADERS), Vec::new());
        for entry in tar::Archive::new(Metered(decompress(layer)?, &budget)).entries()? {
            let mut entry = match entry {
                // umoci ends a layer right after its last file, with no padding.
                Err(error) if error.to_string().contains("EOF during skip") => break,
                other => other?,
            };
            self.count(entry.size().saturating_add(MAX_HEADERS - budget.get().min(MAX_HEADERS)))?;
            budget.set(entry.size());
            let (path, kind) = (normalize(&entry.path()?), entry.header().entry_type());
            let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
            let removed = name
                .strip_prefix(".wh.")
                .map(|name| normalize(&path.with_file_name(if name == ".wh..opq" { "" } else { name })));
            let subject = removed.as_ref().unwrap_or(&path);
            let inside = self.wanted.iter().any(|wanted| subject.starts_with(wanted));
            if (inside || self.wanted.iter().any(|wanted| wanted.starts_with(subject)))
                && path.as_os_str().len() > MAX_PATH
            {
                return Err(Fault::Invalid.because(format!("a path is longer than the limit of {MAX_PATH} bytes")));
            }
            let destination = self.target.join(&path);
            if inside
                && removed.is_none()
                && !path.ancestors().any(|it| self.covered.contains(it))
                && !destination.is_dir()
            {
                fs::create_dir_all(destination.parent().filter(|_| !kind.is_dir()).unwrap_or(&destination))?;
                if kind.is_file() {
                    io::copy(&mut entry, &mut File::create(&destination)?)?;
                } else if let Some(original) = entry.link_name()?.filter(|_| kind.is_hard_link()) {
                    // A link to a file that was not unpacked is left out, as symbolic links are.
                    if let Ok(size) = fs::metadata(self.target.join(normalize(&original))).map(|it| it.len()) {
                        self.count(size)?;
                        fs::hard_link(self.target.join(normalize(&original)), &destination)?;
                    }
                }
            }
            if !kind.is_dir() && (inside || self.wanted.iter().any(|wanted| wanted.starts_with(subject))) {
                covers.push(subject.clone());
            }
            io::copy(&mut entry, &mut io::sink())?;
            if budget.get() > 0 && kind.is_file() {
                return Err(Fault::Invalid.because(format!("a layer ends in the middle of {}", path.display())));
            }
            budget.set(MAX_HEADERS);
        }
        self.covered.extend(covers);
        Ok(())
    }
}

/// `layers` are in the manifest's order, the lowest first.
pub(crate) fn unpack(
    layers: Vec<impl Read + 'static>,
    wanted: &[PathBuf],
    target: &Path,
    limits: Limits,
) -> Result<()> {
    let mut unpacker = Unpacker { wanted, target, limits, covered: HashSet::new(), bytes: 0, entries: 0 };
    layers.into_iter().rev().try_for_each(|layer| unpacker.layer(layer))
}

#[cfg(test)]
mod tests {
    use tar::EntryType;

    use super::*;

    const LIMITS: Limits = Limits { download: 1, expanded: 1, files: 20 };

    /// Text that starts with `->` makes a symbolic link, and `=>` a hard one.
    fn layer(entries: &[(&str, &str)]) -> io::Cursor<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, text) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            let link = [("->", EntryType::Symlink), ("=>", EntryType::Link)]
                .into_iter()
                .find(|(mark, _)| text.starts_with(mark));
            if let Some((_, kind)) = link {
                header.set_entry_type(kind);
                header.set_link_name(&text[2..]).unwrap();
            }
            let data = if link.is_some() { "" } else { text };
            header.set_size(data.len() as u64);
            header.set_cksum();
            archive.append(&header, data.as_bytes()).unwrap();
        }
        io::Cursor::new(archive.into_inner().unwrap())
    }

    fn tree(folder: &Path) -> Vec<String> {
        let describe = |path: PathBuf| match fs::read_to_string(&path) {
            Ok(text) => vec![format!("{}={text}", path.file_name().unwrap().display())],
            Err(_) => tree(&path),
        };
        let mut all: Vec<_> = fs::read_dir(folder).unwrap().flat_map(|entry| describe(entry.unwrap().path())).collect();
        all.sort();
        all
    }

    #[test]
    fn upper_layers_replace_and_delete() {
        let lower = layer(&[("c/a", "old"), ("c/gone", "1"), ("c/d/hidden", "1"), ("c/kept", "1"), ("other/x", "1")]);
        let upper = layer(&[
            ("./c/a", "new"),
            ("c/.wh.gone", ""),
            ("c/d/fresh", "2"),
            ("c/d/.wh..wh..opq", ""),
            ("c/twin", "=>c/a"),
        ]);
        let folder = tempfile::tempdir().unwrap();
        unpack(vec![lower, upper], &["c".into()], folder.path(), LIMITS).unwrap();
        assert_eq!(tree(folder.path()), ["a=new", "fresh=2", "kept=1", "twin=new"]);
    }

    #[test]
    fn no_path_or_link_leads_out() {
        let outer = tempfile::tempdir().unwrap();
        let target = outer.path().join("target");
        fs::write(outer.path().join("secret"), "s").unwrap();
        let hostile = layer(&[
            ("c/up", "->../.."),
            ("c/up/x", "1"),
            ("c/../../c/y", "2"),
            ("c/h", "=>../secret"),
            ("c/s", "->../../secret"),
        ]);
        unpack(vec![hostile], &["c".into()], &target, LIMITS).unwrap();
        assert_eq!(tree(&target), ["x=1", "y=2"]);
        assert_eq!(fs::read_dir(outer.path()).unwrap().count(), 2);
    }

    #[test]
    fn a_layer_may_lack_its_padding_but_not_its_data() {
        let (whole, folder) = (layer(&[("c/a", "text")]).into_inner(), tempfile::tempdir().unwrap());
        let cut = |length: usize| {
            unpack(vec![io::Cursor::new(whole[..length].to_vec())], &["c".into()], folder.path(), LIMITS)
        };
        assert_eq!(cut(515).unwrap_err().message, "a layer ends in the middle of c/a");
        cut(516).unwrap();
        assert_eq!(tree(folder.path()), ["a=text"]);
    }

    #[test]
    fn limits_count_what_is_skipped_too() {
        let refusal = |layer| {
            unpack(vec![layer], &["c".into()], tempfile::tempdir().unwrap().path(), LIMITS).unwrap_err().message
        };
        assert!(refusal(layer(&[("x", ""); 21])).contains("20 files"));
        assert!(refusal(layer(&[("x", &"0".repeat(2 << 20))])).contains("1 MiB"));
        let mut long = tar::Builder::new(Vec::new());
        long.append_data(&mut tar::Header::new_gnu(), "n".repeat(1 << 19), io::empty()).unwrap();
        assert!(refusal(io::Cursor::new(long.into_inner().unwrap())).contains("headers are too large"));
    }
}
