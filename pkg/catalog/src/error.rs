//! What is wrong with catalog content, and where.

use std::fmt::Display;

/// An error may quote the content, of which there can be any amount. Only this many bytes of it are kept.
const MAX_LENGTH: usize = 4096;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in catalog content.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct Error {
    /// A file and line, or a package.
    pub place: String,
    pub cause: String,
}

impl Error {
    pub fn new(place: impl ToString, cause: impl ToString) -> Self {
        Self { place: shortened(place.to_string()), cause: shortened(cause.to_string()) }
    }

    pub(crate) fn at_line(file: &str, line: usize, cause: impl ToString) -> Self {
        Self::new(format!("{file}:{line}"), cause)
    }

    pub(crate) fn in_package(package: &str, cause: impl ToString) -> Self {
        Self::new(package_place(package), cause)
    }

    pub(crate) fn is_in_package(&self, package: &str) -> bool {
        self.place == package_place(package)
    }
}

fn package_place(package: &str) -> String {
    format!("package {package}")
}

fn shortened(mut text: String) -> String {
    if text.len() > MAX_LENGTH {
        text.truncate(text.floor_char_boundary(MAX_LENGTH));
        text.push('…');
        text.shrink_to_fit();
    }
    text
}

/// A JSON or YAML parser's message without the "at line 1 column 2" that ends it.
///
/// The parsers see only a piece of a file, so their positions would mislead, and they give the message only as text.
pub(crate) fn without_position(parse_error: &impl Display) -> String {
    let message = parse_error.to_string();

    match message.split_once(" at line ") {
        Some((cause, _position)) => cause.into(),
        None => message,
    }
}
