//! What the commands print for their user.

use std::io::{ErrorKind, Write};

use anyhow::Result;

/// Writes to stdout. A reader that stops early, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
