//! Trees of files, and the layers that they are packed into.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    path::{Path, PathBuf},
};

pub use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{EntryType, Header};

use crate::{Blob, digest, media_type};

/// What is at one path of a [`Tree`]. It belongs to root.
#[derive(Clone, Debug)]
pub enum Node {
    File(Vec<u8>),
    /// A file that anyone may run.
    Program(Vec<u8>),
    Symlink(PathBuf),
    /// A folder that anyone may write to, such as `/tmp`.
    WritableFolder,
}

/// Files by their relative paths. The folders above them are implied.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    nodes: BTreeMap<PathBuf, Node>,
    /// The time of every file, in seconds since 1970.
    modified: u64,
}

impl Tree {
    /// An empty tree whose files will have this time. Those of the default tree have the time 0.
    pub fn modified_at(seconds: u64) -> Self {
        Self { nodes: BTreeMap::new(), modified: seconds }
    }

    pub fn insert(&mut self, path: impl Into<PathBuf>, node: Node) {
        self.nodes.insert(path.into(), node);
    }

    /// A tar archive in the order of the paths, with each folder before its contents.
    pub fn to_tar(&self) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        let mut written = BTreeSet::from([Path::new("")]);

        for (path, node) in &self.nodes {
            let parents: Vec<&Path> = path.ancestors().skip(1).collect();
            for parent in parents.into_iter().rev() {
                if written.insert(parent) {
                    archive.append_data(&mut self.header(EntryType::Directory, 0o755, 0), parent, io::empty())?;
                }
            }

            self.append(&mut archive, path, node)?;
            written.insert(path);
        }
        archive.into_inner()
    }

    fn append(&self, archive: &mut tar::Builder<Vec<u8>>, path: &Path, node: &Node) -> io::Result<()> {
        match node {
            Node::File(bytes) => {
                archive.append_data(&mut self.header(EntryType::Regular, 0o644, bytes.len()), path, bytes.as_slice())
            }
            Node::Program(bytes) => {
                archive.append_data(&mut self.header(EntryType::Regular, 0o755, bytes.len()), path, bytes.as_slice())
            }
            Node::Symlink(target) => archive.append_link(&mut self.header(EntryType::Symlink, 0o777, 0), path, target),
            Node::WritableFolder => {
                archive.append_data(&mut self.header(EntryType::Directory, 0o1777, 0), path, io::empty())
            }
        }
    }

    fn header(&self, entry_type: EntryType, mode: u32, size: usize) -> Header {
        let mut header = Header::new_gnu();
        header.set_entry_type(entry_type);
        header.set_mode(mode);
        header.set_size(size as u64);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(self.modified);
        header
    }
}

/// A packed tree.
#[derive(Clone, Debug)]
pub struct Layer {
    pub blob: Blob,
    /// The digest of the tar archive before it was compressed.
    pub diff_id: String,
}

impl Layer {
    pub fn gzip(tree: &Tree, level: Compression) -> io::Result<Self> {
        let tar = tree.to_tar()?;

        let mut encoder = GzEncoder::new(Vec::new(), level);
        encoder.write_all(&tar)?;

        Ok(Self { blob: Blob::new(media_type::GZIP_LAYER, encoder.finish()?), diff_id: digest(&tar) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_folder_is_written_once_and_before_its_contents() {
        let mut tree = Tree::modified_at(7);
        tree.insert("usr/bin/tool", Node::Program(b"code".to_vec()));
        tree.insert("usr/bin/alias", Node::Symlink("tool".into()));
        tree.insert("tmp/note", Node::File(b"text".to_vec()));
        tree.insert("tmp", Node::WritableFolder);
        let tar = tree.to_tar().unwrap();

        let mut listing = Vec::new();
        for entry in tar::Archive::new(tar.as_slice()).entries().unwrap() {
            let header = entry.unwrap().header().clone();
            assert_eq!(header.mtime().unwrap(), 7);
            listing.push(format!("{:o} {}", header.mode().unwrap(), header.path().unwrap().display()));
        }

        let expected = ["1777 tmp", "644 tmp/note", "755 usr", "755 usr/bin", "777 usr/bin/alias", "755 usr/bin/tool"];
        assert_eq!(listing, expected);
    }
}
