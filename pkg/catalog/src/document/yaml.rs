//! Splits a YAML file at its `---` lines, and parses one document at a time within a budget.

use std::{
    cell::Cell,
    io::{BufRead, Read},
    rc::Rc,
};

use serde_json::Value;
use serde_saphyr::{
    budget::BudgetReport,
    options::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Options},
};

use super::{Document, MAX_DEPTH, MAX_DOCUMENT, VisitAt, count_lines, too_large};
use crate::{
    Error, Result,
    budget::{self, Budget, Exceeded},
    error::without_position,
};

/// The most keys and values in a document, which bounds its memory before that can be measured.
const MAX_NODES: usize = 500_000;
/// About how many bytes a key or a value takes, beside its text.
const NODE_BYTES: usize = 64;
/// How many bytes of memory a byte of text may become before aliases are blamed for the rest.
const BYTES_PER_TEXT_BYTE: usize = 8;

pub(super) fn split(budget: &Budget, name: &str, reader: &mut dyn BufRead, visit: &mut VisitAt) -> Result<()> {
    let mut text = Vec::new();
    let mut first_line = 1;

    loop {
        let line_start = text.len();
        let room = (MAX_DOCUMENT + 1 - line_start) as u64;
        let count = reader.take(room).read_until(b'\n', &mut text).map_err(|error| Error::new(name, error))?;
        if text.len() > MAX_DOCUMENT {
            return Err(too_large(name, first_line));
        }

        let (document, line) = text.split_at(line_start);
        let is_end_of_file = count == 0;
        // A directive belongs to the document that follows it.
        let is_end_of_document = is_end_of_file || (is_separator(line) && !has_only_directives(document));
        if !is_end_of_document {
            continue;
        }

        for value in parse(budget, name, first_line, document)? {
            if !value.is_null() {
                visit(Document::Yaml(value), first_line).map_err(|cause| Error::at_line(name, first_line, cause))?;
            }
        }
        if is_end_of_file {
            return Ok(());
        }

        first_line += count_lines(document);
        text.drain(..line_start);
    }
}

fn is_separator(line: &[u8]) -> bool {
    let Some(rest) = line.strip_prefix(b"---") else { return false };
    rest.first().is_none_or(u8::is_ascii_whitespace)
}

/// Whether each line is a directive such as `%YAML 1.1`, a comment, or empty.
fn has_only_directives(text: &[u8]) -> bool {
    let mut lines = text.split(|byte| *byte == b'\n');
    lines.all(|line| matches!(line.first(), None | Some(b'%' | b'#' | b'\r')))
}

/// Parses the text between two separators. It holds several documents if its lines end in a lone CR.
fn parse(budget: &Budget, name: &str, first_line: usize, bytes: &[u8]) -> Result<Vec<Value>> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let line = first_line + count_lines(&bytes[..error.valid_up_to()]);
        Error::at_line(name, line, "the text is not UTF-8; save it as UTF-8")
    })?;

    let report_slot = Rc::new(Cell::default());
    let parsed = serde_saphyr::from_multiple_with_options::<Value>(text, options(report_slot.clone()));

    // A document that failed has had its cost too, so this comes before its error.
    charge(budget, &report_slot.take(), text).map_err(|cause| Error::at_line(name, first_line, cause))?;

    let values = parsed.map_err(|error| {
        let lines_before = error.location().map_or(0, |location| location.line().saturating_sub(1) as usize);
        Error::at_line(name, first_line + lines_before, without_position(&error))
    })?;

    let memory: usize = values.iter().map(budget::memory).sum();
    if memory > budget::MAX_VALUES {
        return Err(Error::at_line(name, first_line, Exceeded::Document));
    }
    Ok(values)
}

/// Makes the parser read as Go does, and leave a report of what it counted in `report_slot`.
fn options(report_slot: Rc<Cell<BudgetReport>>) -> Options {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_total_scalar_bytes: MAX_DOCUMENT,
            enforce_alias_anchor_ratio: false,
        },
    };

    options.with_budget_report(move |report| report_slot.set(report))
}

fn charge(budget: &Budget, report: &BudgetReport, text: &str) -> Result<(), String> {
    budget.expand_aliases(added_by_aliases(report, text))?;

    if report.nodes > MAX_NODES {
        return Err(format!("a document has more than the limit of {MAX_NODES} keys and values"));
    }
    Ok(())
}

/// About how much memory a parse took beyond what its text could have taken without aliases.
fn added_by_aliases(report: &BudgetReport, text: &str) -> usize {
    if report.aliases == 0 {
        return 0;
    }

    let memory = report.total_scalar_bytes + NODE_BYTES * report.nodes;
    memory.saturating_sub(BYTES_PER_TEXT_BYTE * text.len())
}
