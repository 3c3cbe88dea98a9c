//! Versions, ranges, bundles, the catalog model and its file formats.
//!
//! Every format is read into the documents of a file-based catalog, which one [`Builder`] checks and indexes.

pub mod budget;
mod builder;
pub mod bundle;
pub mod check;
pub mod document;
pub mod fbc;
pub mod interrupt;
pub mod legacy;
mod model;
pub mod property;
pub mod range;
mod spill;
pub mod sqlite;
mod validate;

pub use builder::Builder;
pub use bundle::Content;
pub use check::Problem;
pub use model::{Bundle, Catalog, Channel, Detail, Entry, Filter, Format, Package};
pub use property::Property;
pub use range::Range;
pub use semver::Version;

/// A fault in catalog content.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct Error {
    /// A file and line, or a package.
    pub place: String,
    pub cause: String,
}

/// An error may quote the content, of which there can be any amount.
fn shortened(mut text: String) -> String {
    const MAX_LENGTH: usize = 4096;

    if text.len() > MAX_LENGTH {
        text.truncate(text.floor_char_boundary(MAX_LENGTH));
        text.push('…');
        text.shrink_to_fit();
    }
    text
}

impl Error {
    pub fn new(place: impl ToString, cause: impl ToString) -> Self {
        Self { place: shortened(place.to_string()), cause: shortened(cause.to_string()) }
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Reads a version as people write it: `v1.2` is 1.2.0.
pub fn lenient_version(text: &str) -> Option<Version> {
    let text = text.trim().trim_start_matches('v');
    let (core, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let parts =
        core.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<u64>>>().filter(|parts| parts.len() <= 3)?;
    let part = |index: usize| parts.get(index).copied().unwrap_or(0);
    format!("{}.{}.{}{rest}", part(0), part(1), part(2)).parse().ok()
}
