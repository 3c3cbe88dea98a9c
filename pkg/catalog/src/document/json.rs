//! Splits a file of concatenated JSON objects, a chunk at a time.
//!
//! Only the content tells JSON from YAML, and YAML may start with `{` too. The rule is that a file is YAML if its first
//! or second object is not JSON. So nothing is visited until two objects have been seen, or the file has ended.

use std::io::{self, BufReader, Read};

use serde_json::value::RawValue;

use super::{Document, MAX_DOCUMENT, VisitAt, count_lines, too_large, yaml};
use crate::{Error, Result, budget::Budget, error::without_position};

const MIN_CHUNK: usize = 256 << 10;
const MAX_CHUNK: usize = MAX_DOCUMENT / 4;

/// Visits each JSON document, or hands the file to the YAML reader.
pub(super) fn split(budget: &Budget, name: &str, reader: &mut dyn Read, visit: &mut VisitAt) -> Result<()> {
    let mut buffer = Buffer { bytes: Vec::new(), first_line: 1, has_end_of_file: false };
    let mut is_surely_json = false;

    loop {
        buffer.fill(reader).map_err(|error| Error::new(name, error))?;
        let scan = buffer.scan();

        is_surely_json |= scan.documents.len() >= 2;
        if buffer.opens_as_yaml() || (scan.syntax_error.is_some() && !is_surely_json) {
            let mut whole_file = BufReader::new(buffer.bytes.as_slice().chain(reader));
            return yaml::split(budget, name, &mut whole_file, visit);
        }

        let may_visit = is_surely_json || buffer.has_end_of_file;
        let documents = if may_visit { scan.documents.as_slice() } else { &[] };
        let visited = buffer.visit(documents, name, visit)?;

        if let Some(error) = scan.syntax_error {
            let line = buffer.first_line + error.line() - 1;
            return Err(Error::at_line(name, line, without_position(&error)));
        }
        if buffer.has_end_of_file {
            return Ok(());
        }

        buffer.discard_up_to(visited);
        if buffer.bytes.len() > MAX_DOCUMENT {
            return Err(too_large(name, buffer.first_line));
        }
    }
}

/// The part of a file that has been read and not yet visited.
struct Buffer {
    bytes: Vec<u8>,
    first_line: usize,
    has_end_of_file: bool,
}

/// What a buffer holds.
struct Scan<'a> {
    documents: Vec<RawDocument<'a>>,
    /// What is wrong with the text after the last document.
    syntax_error: Option<serde_json::Error>,
}

struct RawDocument<'a> {
    offset: usize,
    text: &'a str,
}

/// An offset into the buffer, and its line in the file.
struct Position {
    offset: usize,
    line: usize,
}

impl Buffer {
    /// A long document is scanned from its start after each read. Doubling the buffer keeps those scans few.
    fn fill(&mut self, reader: &mut dyn Read) -> io::Result<()> {
        let wanted = self.bytes.len().clamp(MIN_CHUNK, MAX_CHUNK);
        let count = reader.take(wanted as u64).read_to_end(&mut self.bytes)?;

        self.has_end_of_file = count < wanted;
        Ok(())
    }

    fn opens_as_yaml(&self) -> bool {
        let first_byte = self.bytes.trim_ascii_start().first();
        self.first_line == 1 && first_byte.is_some_and(|byte| *byte != b'{')
    }

    fn scan(&self) -> Scan<'_> {
        let mut stream = serde_json::Deserializer::from_slice(&self.bytes).into_iter::<&RawValue>();
        let mut documents = Vec::new();

        let syntax_error = loop {
            match stream.next() {
                Some(Ok(raw)) => {
                    let text = raw.get();
                    documents.push(RawDocument { offset: stream.byte_offset() - text.len(), text });
                }
                // The rest of this document has yet to be read.
                Some(Err(error)) if error.is_eof() && !self.has_end_of_file => break None,
                Some(Err(error)) => break Some(error),
                None => break None,
            }
        };
        Scan { documents, syntax_error }
    }

    /// Returns where the last of the documents ends.
    fn visit(&self, documents: &[RawDocument], name: &str, visit: &mut VisitAt) -> Result<Position> {
        let mut visited = Position { offset: 0, line: self.first_line };

        for &RawDocument { offset, text } in documents {
            let line = visited.line + count_lines(&self.bytes[visited.offset..offset]);
            if text.len() > MAX_DOCUMENT {
                return Err(too_large(name, line));
            }

            visit(Document::Json(text), line).map_err(|cause| Error::at_line(name, line, cause))?;
            visited = Position { offset: offset + text.len(), line: line + count_lines(text.as_bytes()) };
        }
        Ok(visited)
    }

    fn discard_up_to(&mut self, position: Position) {
        self.bytes.drain(..position.offset);
        self.first_line = position.line;
    }
}
