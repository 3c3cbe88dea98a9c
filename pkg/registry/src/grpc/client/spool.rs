//! The scratch file in which a server's catalog collects, and the limits on how large it may grow.

use std::{
    fs::File,
    io::{BufWriter, Seek, Write},
    path::Path,
    sync::Arc,
};

use olm_catalog::{Builder, Format, document};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{Fault, Loaded, Result, blocking};

const MAX_WRITTEN: usize = 4 << 30;
/// The most that packages and channel entries may take while they wait in memory.
const MAX_INDEX: usize = 64 << 20;

/// A document that is ready to be written. Making one is the costly part, and can be done on another thread.
pub(super) struct Line {
    text: String,
    hash: [u8; 32],
}

impl Line {
    pub(super) fn of(document: &Value) -> Self {
        let text = document.to_string();
        Self { hash: Sha256::digest(&text).into(), text }
    }
}

pub(super) struct Spool {
    file: BufWriter<File>,
    /// The XOR of the documents' hashes, since the order of a stream is unspecified.
    combined_hash: [u8; 32],
    written: usize,
    index_size: usize,
}

impl Spool {
    pub(super) fn new(scratch: &Path) -> Result<Self> {
        let file = BufWriter::new(tempfile::tempfile_in(scratch)?);
        Ok(Self { file, combined_hash: [0; 32], written: 0, index_size: 0 })
    }

    /// Counts memory that is held until the last bundle has come.
    pub(super) fn charge_index(&mut self, bytes: usize) -> Result<()> {
        self.index_size += bytes;
        self.check_limits()
    }

    pub(super) fn write(&mut self, line: &Line) -> Result<()> {
        self.written += line.text.len();
        self.check_limits()?;

        for (combined, byte) in self.combined_hash.iter_mut().zip(line.hash) {
            *combined ^= byte;
        }
        Ok(writeln!(self.file, "{}", line.text)?)
    }

    fn check_limits(&self) -> Result<()> {
        if self.written > MAX_WRITTEN || self.index_size > MAX_INDEX {
            return Err(Fault::Invalid.because(format!(
                "it is past the limit of {} MiB, or {} MiB of index",
                MAX_WRITTEN >> 20,
                MAX_INDEX >> 20
            )));
        }
        Ok(())
    }

    pub(super) async fn load(self, scratch: &Path) -> Result<Loaded> {
        let mut file = self.file.into_inner().map_err(|error| error.into_error())?;
        let scratch = scratch.to_owned();

        let catalog = blocking(move || {
            let mut builder = Builder::new(&scratch, Format::Converted)?;
            file.rewind()?;
            document::each("gRPC", file, &mut |document| builder.add(document))?;
            Ok(builder.finish()?)
        })
        .await?;

        Ok(Loaded { digest: crate::digest(self.combined_hash), catalog: Arc::new(catalog), verification: None })
    }
}
