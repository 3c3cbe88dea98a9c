//! Keeps the bulk of a catalog in a file with no name, which goes away with the last user of the catalog.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

/// Where one piece of text is in a [`Spill`].
///
/// It has no padding, which brings a [`Bundle`](crate::Bundle) into a smaller size class of the allocator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, packed(4))]
pub(crate) struct Span {
    offset: u64,
    length: u32,
}

impl Span {
    pub(crate) fn length(self) -> usize {
        self.length as usize
    }
}

/// The default one has no file, and is for a catalog that has no documents.
#[derive(Debug, Default)]
pub(crate) struct Spill {
    file: Option<File>,
    end: u64,
}

impl Spill {
    pub(crate) fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self { file: Some(tempfile::tempfile_in(folder)?), end: 0 })
    }

    pub(crate) fn append(&mut self, text: &str) -> io::Result<Span> {
        let length = u32::try_from(text.len()).map_err(io::Error::other)?;
        let span = Span { offset: self.end, length };

        self.file()?.write_all_at(text.as_bytes(), self.end)?;
        self.end += text.len() as u64;
        Ok(span)
    }

    pub(crate) fn read(&self, span: Span) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; span.length()];

        self.file()?.read_exact_at(&mut bytes, span.offset)?;
        Ok(bytes)
    }

    fn file(&self) -> io::Result<&File> {
        self.file.as_ref().ok_or_else(|| io::Error::other("the catalog has no documents"))
    }
}
