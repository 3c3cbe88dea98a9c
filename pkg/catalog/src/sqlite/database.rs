//! Queries a database that nobody vouches for. Its schema could make any query as costly as it likes.

use std::{collections::BTreeSet, path::Path, rc::Rc};

use rusqlite::{Connection, OpenFlags, limits::Limit, types::ValueRef};

use crate::{budget::Budget, document::MAX_DOCUMENT};

/// SQLite's work is charged as text: this many instructions count as so many bytes.
const INSTRUCTIONS_PER_CHARGE: i32 = 1000;
const BYTES_PER_CHARGE: usize = 8000;
/// The longest statement, those of the schema included.
const MAX_STATEMENT: i32 = 64 << 10;
const MAX_COLUMNS: i32 = 64;
/// About what a row takes in memory for each column, beside the text.
const COLUMN_BYTES: usize = 48;

/// The tables that a catalog is read from.
const TABLES: [&str; 8] = [
    "package",
    "channel",
    "channel_entry",
    "operatorbundle",
    "properties",
    "dependencies",
    "api_provider",
    "api_requirer",
];

/// Columns by name. One that is absent or NULL reads as empty.
pub(super) struct Row {
    columns: Rc<[String]>,
    values: Vec<String>,
}

impl Row {
    pub(super) fn get(&self, column: &str) -> &str {
        self.columns.iter().position(|name| name == column).map_or("", |position| &self.values[position])
    }
}

fn text(value: ValueRef) -> String {
    match value {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        ValueRef::Integer(number) => number.to_string(),
        _ => String::new(),
    }
}

fn connect(file: &Path, budget: &Budget) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_DOCUMENT as i32)?;
    connection.set_limit(Limit::SQLITE_LIMIT_SQL_LENGTH, MAX_STATEMENT)?;
    connection.set_limit(Limit::SQLITE_LIMIT_COLUMN, MAX_COLUMNS)?;

    let budget = budget.clone();
    connection.progress_handler(INSTRUCTIONS_PER_CHARGE, Some(move || budget.read(BYTES_PER_CHARGE).is_err()))?;

    connection.execute_batch("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON")?;
    Ok(connection)
}

pub(super) struct Database {
    connection: Connection,
    budget: Budget,
    /// Views are left out: one could run for ever.
    tables: BTreeSet<&'static str>,
}

impl Database {
    pub(super) fn open(file: &Path, budget: &Budget) -> Result<Self, String> {
        let connection = connect(file, budget).map_err(|error| error.to_string())?;
        let mut database = Self { connection, budget: budget.clone(), tables: BTreeSet::new() };

        for table in TABLES {
            let listed = "SELECT name FROM sqlite_master WHERE type = 'table' AND name = ?";
            if database.query(budget, listed, &[table])?.is_empty() {
                continue;
            }

            for column in database.query(budget, "SELECT name, hidden FROM pragma_table_xinfo(?)", &[table])? {
                // One instruction of a computed column can take any time, and a virtual table can read from a view.
                if column.get("hidden") != "0" {
                    return Err(format!("table {table} has a computed or hidden column"));
                }
                // rusqlite panics at a name that is not UTF-8.
                if !column.get("name").is_ascii() {
                    return Err(format!("table {table} has a column whose name is not ASCII"));
                }
            }
            database.tables.insert(table);
        }
        Ok(database)
    }

    pub(super) fn has(&self, table: &str) -> bool {
        self.tables.contains(table)
    }

    /// `held` is charged for the memory of the rows.
    fn query(&self, held: &Budget, sql: &str, parameters: &[&str]) -> Result<Vec<Row>, String> {
        // SQLite only says that it was interrupted.
        let failed = |error: rusqlite::Error| self.budget.check().map_or_else(String::from, |()| error.to_string());

        let mut statement = self.connection.prepare(sql).map_err(failed)?;
        let columns: Rc<[String]> = statement.column_names().map(str::to_lowercase).collect();
        let mut found = statement.query(rusqlite::params_from_iter(parameters)).map_err(failed)?;

        let mut rows = Vec::new();
        while let Some(row) = found.next().map_err(failed)? {
            let mut values = Vec::with_capacity(columns.len());
            for position in 0..columns.len() {
                let value = text(row.get_ref(position).map_err(failed)?);
                self.budget.read(value.len())?;
                held.hold(COLUMN_BYTES + value.len())?;
                values.push(value);
            }
            rows.push(Row { columns: columns.clone(), values });
        }
        Ok(rows)
    }

    /// Every row of a table, or none if the database lacks it.
    pub(super) fn table(&self, table: &str) -> Result<Vec<Row>, String> {
        if !self.has(table) {
            return Ok(Vec::new());
        }
        self.query(&self.budget, &format!("SELECT * FROM {table}"), &[])
    }

    /// A row of `operatorbundle`. These are large, and only one is held at a time.
    pub(super) fn bundle(&self, name: &str) -> Result<Option<Row>, String> {
        Ok(self.query(&Budget::bundle(), "SELECT * FROM operatorbundle WHERE name = ?", &[name])?.pop())
    }
}
