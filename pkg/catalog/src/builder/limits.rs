//! How large the part of a catalog that stays in memory may grow.

use crate::{Error, Result};

/// The most packages, channel entries and bundles, together. The largest published catalogs have under 50,000.
const MAX_ITEMS: usize = 1_000_000;
/// The most that the index may hold in memory, in bytes of names and properties.
const MAX_INDEX: usize = 256 << 20;
/// The most memory that one package's entries and properties may take as values, which is how they are served.
pub(super) const MAX_PACKAGE: usize = 256 << 20;
/// The longest name or version. Each is copied into many messages and lists.
const MAX_NAME: usize = 1024;

/// About what the index needs for a package, a problem or a bundle, beside its text.
pub(super) const ITEM_BYTES: usize = 128;
/// The same for a property.
pub(super) const PROPERTY_BYTES: usize = 64;

/// `what` says which kind of name this is.
pub(super) fn check_length(what: &str, name: &str) -> Result<(), String> {
    if name.len() > MAX_NAME {
        return Err(format!("the {what} {name:.40}… is longer than the limit of {MAX_NAME} bytes"));
    }
    Ok(())
}

/// Counts what the index holds. Once the catalog has failed, every later charge fails too.
#[derive(Default)]
pub(super) struct IndexMeter {
    items: usize,
    bytes: usize,
    /// A limit or the disk, either of which fails the whole catalog.
    failure: Option<Error>,
}

impl IndexMeter {
    pub(super) fn charge(&mut self, items: usize, bytes: usize) -> Result<(), String> {
        self.items += items;
        self.bytes += bytes;

        if self.items > MAX_ITEMS || self.bytes > MAX_INDEX {
            let cause = format!("it is past the limit of {MAX_ITEMS} entries or {} MiB of index", MAX_INDEX >> 20);
            return Err(self.fail(Error::new("catalog", cause)));
        }
        self.check().map_err(|failure| failure.cause)
    }

    pub(super) fn charge_bytes(&mut self, bytes: usize) -> Result<(), String> {
        self.charge(0, bytes)
    }

    /// Fails the whole catalog. Returns the cause, with which to refuse the document at hand.
    pub(super) fn fail(&mut self, failure: Error) -> String {
        let cause = failure.cause.clone();
        self.failure = Some(failure);
        cause
    }

    pub(super) fn check(&self) -> Result<()> {
        match &self.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(()),
        }
    }
}
