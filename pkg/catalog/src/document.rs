//! Reads files of JSON or YAML documents. All YAML but a chart repository's index comes in here, as JSON
//! values, the way Go reads it.
//!
//! Only one document is in memory at a time. An input of several files passes one [`Budget`] to the functions whose
//! names end in `_within`; the others give a file a budget of its own. Errors call the file by its `name`.

mod json;
#[cfg(test)]
mod tests;
mod yaml;

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;

pub use crate::files::visible_files;
use crate::{
    Error, Result,
    budget::{self, Budget},
    files,
};

/// The largest document, in bytes. The largest published ones are under 10 MiB.
pub const MAX_DOCUMENT: usize = 64 << 20;
/// How deeply a YAML document may nest.
pub const MAX_DEPTH: usize = 100;

pub enum Document<'a> {
    /// JSON stays text, so that a reader can parse only the fields that it needs.
    Json(&'a str),
    Yaml(Value),
}

impl Document<'_> {
    pub fn into_value(self) -> Result<Value, String> {
        match self {
            Self::Json(text) => {
                budget::check_json(text)?;
                serde_json::from_str(text).map_err(|error| error.to_string())
            }
            Self::Yaml(value) => Ok(value),
        }
    }
}

/// Takes a document. An error says what is wrong with it, and ends the reading.
pub type Visit<'a> = dyn FnMut(Document) -> Result<(), String> + 'a;

/// Also takes the line at which the document starts.
pub type VisitAt<'a> = dyn FnMut(Document, usize) -> Result<(), String> + 'a;

/// Visits each document that is not empty.
pub fn each(name: &str, reader: impl Read, visit: &mut Visit) -> Result<()> {
    each_within(&Budget::catalog(), name, reader, &mut |document, _line| visit(document))
}

pub fn each_within(budget: &Budget, name: &str, reader: impl Read, visit: &mut VisitAt) -> Result<()> {
    let mut reader = ChargedReader { reader: as_utf8(reader), budget };

    json::split(budget, name, &mut reader, visit)
}

/// Every document of a small input.
pub fn all(name: &str, reader: impl Read) -> Result<Vec<Value>> {
    all_within(&Budget::bundle(), name, reader)
}

/// Charges the budget for holding the documents, as well as for reading them.
pub fn all_within(budget: &Budget, name: &str, reader: impl Read) -> Result<Vec<Value>> {
    let mut values = Vec::new();

    each_within(budget, name, reader, &mut |document, _line| {
        let value = document.into_value()?;
        budget.hold(budget::memory(&value))?;
        values.push(value);
        Ok(())
    })?;
    Ok(values)
}

/// The first document of a file, or null. What follows it is not judged. Errors give the path below `root`.
pub fn first(root: &Path, path: &Path) -> Result<Value> {
    let file = files::open(root, path)?;
    first_within(&Budget::bundle(), &files::relative_name(root, path), file)
}

/// Charges the budget for reading the document, and not for holding it.
pub fn first_within(budget: &Budget, name: &str, reader: impl Read) -> Result<Value> {
    let mut first = None;
    let outcome = each_within(budget, name, reader, &mut |document, _line| {
        first = Some(document.into_value()?);
        // Only an error ends the reading. Nobody sees this one.
        Err(String::new())
    });

    if first.is_none() {
        outcome?;
    }
    Ok(first.unwrap_or_default())
}

/// A small text file, whatever its encoding and line ends.
pub fn text(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| Error::new(&name, error))?;

    let limited = as_utf8(file).take(MAX_DOCUMENT as u64 + 1);
    let text = io::read_to_string(limited).map_err(|error| Error::new(&name, error))?;
    if text.len() > MAX_DOCUMENT {
        return Err(too_large(&name, 1));
    }

    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

pub fn to_yaml(value: &Value) -> Result<String> {
    serde_saphyr::to_string(value).map_err(|error| Error::new("YAML", error))
}

/// Puts an object's own keys in lower case. Go matches field names whatever their case, and catalogs rely on that.
pub(crate) fn lower_keys(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key.to_lowercase(), field)).collect(),
        other => other,
    }
}

/// Drops a byte order mark, and converts UTF-16. Other bytes pass as they are, so that an error can name their line.
pub(crate) fn as_utf8(reader: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader)
}

/// Charges a budget for what is read.
pub(crate) struct ChargedReader<'a, R> {
    pub reader: R,
    pub budget: &'a Budget,
}

impl<R: Read> Read for ChargedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;

        self.budget.read(count).map_err(io::Error::other)?;
        Ok(count)
    }
}

fn too_large(name: &str, line: usize) -> Error {
    Error::at_line(name, line, format!("a document is larger than the limit of {} MiB", MAX_DOCUMENT >> 20))
}

fn count_lines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}
