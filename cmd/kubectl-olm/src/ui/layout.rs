//! Tables and titled lists.

use std::{fmt::Display, io::Write};

use anyhow::Result;
use olm_api::{Json, Key};
use serde::Serialize;
use serde_json::Value;
use tabwriter::TabWriter;

use super::{line, say, structured};
use crate::cli::{Format, Global};

/// The heading of a table's column, and when the column is shown.
#[derive(Clone, Copy)]
pub enum Column {
    Plain(&'static str),
    /// It is shown only with `-o wide`.
    Wide(&'static str),
    /// It is all that `-o name` shows.
    Name(&'static str),
}

impl Column {
    fn heading(self) -> String {
        let (Self::Plain(heading) | Self::Wide(heading) | Self::Name(heading)) = self;
        heading.into()
    }

    fn is_shown(self, output: Option<Format>) -> bool {
        match self {
            Self::Plain(_) => output != Some(Format::Name),
            Self::Wide(_) => output == Some(Format::Wide),
            Self::Name(_) => true,
        }
    }
}

/// Prints items in the form that `--output` asks for. An empty table has no headings.
pub fn table<T: Serialize, const N: usize>(
    global: &Global,
    items: &[T],
    headings: [Column; N],
    cells: impl Fn(&T) -> [String; N],
) -> Result<()> {
    if structured(global, &items)? || items.is_empty() {
        return Ok(());
    }

    let mut rows = Vec::new();
    if global.output != Some(Format::Name) {
        rows.push(headings.map(Column::heading));
    }
    rows.extend(items.iter().map(cells));

    let shown_cells = |row: [String; N]| {
        let shown = row.into_iter().zip(headings).filter(|(_, column)| column.is_shown(global.output));
        shown.map(|(cell, _)| cell).collect()
    };
    say(columns(rows.into_iter().map(shown_cells)))
}

/// Aligns the cells of rows. Writing to memory cannot fail, so no error is returned.
pub fn columns(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut writer = TabWriter::new(Vec::new()).padding(3);
    for row in rows {
        let cells: Vec<String> = row.iter().map(line).collect();
        let _ = writeln!(writer, "{}", cells.join("\t"));
    }

    let text = String::from_utf8(writer.into_inner().unwrap_or_default()).unwrap_or_default();
    text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}

/// A title, then an indented line for each item. It is empty if there are none.
pub fn section(title: &str, items: impl IntoIterator<Item = impl Display>) -> String {
    let lines: String = items.into_iter().map(|item| format!("  {}\n", line(item))).collect();
    if lines.is_empty() { lines } else { format!("{title}:\n{lines}") }
}

/// The section that names the objects that a command will create.
pub fn creations(objects: &[Value]) -> String {
    section("Creates", objects.iter().map(|object| format!("{} {}", object.text("/kind"), Key::of(object))))
}
