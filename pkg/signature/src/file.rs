//! Reads policies and keys from disk. This is the crate's only I/O.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

/// As much as a ConfigMap holds.
const MAX_BYTES: u64 = 1 << 20;

pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;

    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    Ok(bytes)
}
