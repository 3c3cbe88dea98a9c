//! Records the problems of one manifest, each at the line of the field that it is about.

use olm_catalog::{Problem, document};
use serde_json::Value;

use super::Report;
use crate::files::Manifest;

pub(super) struct Findings<'a> {
    manifest: &'a Manifest,
    report: &'a mut Report,
}

impl<'a> Findings<'a> {
    pub(super) fn new(manifest: &'a Manifest, report: &'a mut Report) -> Self {
        Self { manifest, report }
    }

    /// The object that is being checked.
    pub(super) fn object(&self) -> &'a Value {
        &self.manifest.value
    }

    /// `pointer` is a JSON pointer to the field, which need not exist.
    pub(super) fn error(&mut self, pointer: &str, cause: impl Into<String>, fix: &str) {
        let problem = self.problem(pointer, cause.into(), fix);
        self.report.errors.push(problem);
    }

    pub(super) fn warn(&mut self, pointer: &str, cause: impl Into<String>, fix: &str) {
        let problem = self.problem(pointer, cause.into(), fix);
        self.report.warnings.push(problem);
    }

    fn problem(&self, pointer: &str, cause: String, fix: &str) -> Problem {
        let file = &self.manifest.file;
        let text = document::text(file.as_ref()).unwrap_or_default();
        let line = line_of(&text, self.manifest.line, pointer);

        Problem::new(format!("{file}:{line}"), cause, fix)
    }
}

/// Where a key was found.
#[derive(Clone, Copy)]
struct KeyLine {
    /// Counted from 0.
    index: usize,
    indent: usize,
}

/// The line of the deepest key of a JSON pointer that the document at `first_line` has. Lines are counted from 1.
///
/// Parsed values keep no positions, so this goes by indentation. Positions in lists are passed over.
fn line_of(text: &str, first_line: usize, pointer: &str) -> usize {
    let lines: Vec<&str> = text.lines().collect();
    let keys = pointer.split('/').filter(|part| !part.is_empty() && part.parse::<usize>().is_err());

    let mut deepest: Option<KeyLine> = None;
    for key in keys {
        let start = deepest.map_or(first_line.saturating_sub(1), |parent| parent.index + 1);
        let Some(found) = find_key(&lines, start, deepest.map(|parent| parent.indent), key) else {
            break;
        };
        deepest = Some(found);
    }
    deepest.map_or(first_line, |key| key.index + 1)
}

/// The first of the least indented lines that have a key, within the block of its parent.
fn find_key(lines: &[&str], start: usize, parent_indent: Option<usize>, key: &str) -> Option<KeyLine> {
    let mut best: Option<KeyLine> = None;

    for (index, line) in lines.iter().enumerate().skip(start) {
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            continue;
        }

        let content = line.trim_start_matches([' ', '\t', '-']);
        let indent = line.len() - content.len();
        if parent_indent.is_some_and(|parent_indent| indent <= parent_indent) {
            break;
        }

        if starts_with_key(content, key) && best.is_none_or(|best| indent < best.indent) {
            best = Some(KeyLine { index, indent });
        }
    }
    best
}

fn starts_with_key(content: &str, key: &str) -> bool {
    const QUOTES: [char; 2] = ['"', '\''];

    let after_key = content.trim_start_matches(QUOTES).strip_prefix(key);
    after_key.is_some_and(|rest| rest.trim_start_matches(QUOTES).starts_with(':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "\
metadata:
  name: a
spec:
  owned:
  - version: v1

# A comment does not end the block.
  'version': 1.0.0
";

    #[test]
    fn a_pointer_leads_to_its_deepest_key_that_exists() {
        let cases =
            [("", 1), ("/metadata/name", 2), ("/spec/version", 8), ("/spec/owned/0/version", 5), ("/spec/name", 3)];

        for (pointer, line) in cases {
            assert_eq!(line_of(TEXT, 1, pointer), line, "{pointer}");
        }
    }
}
