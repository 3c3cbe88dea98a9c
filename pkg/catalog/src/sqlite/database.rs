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
        match self.columns.iter().position(|name| name == column) {
            Some(position) => &self.values[position],
            None => "",
        }
    }
}

fn as_text(value: ValueRef) -> String {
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
    let should_interrupt = move || budget.read(BYTES_PER_CHARGE).is_err();
    connection.progress_handler(INSTRUCTIONS_PER_CHARGE, Some(should_interrupt))?;

    connection.execute_batch("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON")?;
    Ok(connection)
}

pub(super) struct Database {
    connection: Connection,
    budget: Budget,
    /// Those of [`TABLES`] that it has. A view does not count, since it could run for ever.
    tables: BTreeSet<&'static str>,
}

impl Database {
    pub(super) fn open(file: &Path, budget: &Budget) -> Result<Self, String> {
        let connection = connect(file, budget).map_err(|error| error.to_string())?;
        let mut database = Self { connection, budget: budget.clone(), tables: BTreeSet::new() };

        for table in TABLES {
            let find_table = "SELECT name FROM sqlite_master WHERE type = 'table' AND name = ?";
            let exists = !database.query(budget, find_table, &[table])?.is_empty();

            if exists {
                database.check_columns(table)?;
                database.tables.insert(table);
            }
        }
        Ok(database)
    }

    fn check_columns(&self, table: &str) -> Result<(), String> {
        for column in self.query(&self.budget, "SELECT name, hidden FROM pragma_table_xinfo(?)", &[table])? {
            // One instruction of a computed column can take any time, and a virtual table can read from a view.
            if column.get("hidden") != "0" {
                return Err(format!("table {table} has a computed or hidden column"));
            }
            // rusqlite panics at a name that is not UTF-8.
            if !column.get("name").is_ascii() {
                return Err(format!("table {table} has a column whose name is not ASCII"));
            }
        }
        Ok(())
    }

    pub(super) fn has(&self, table: &str) -> bool {
        self.tables.contains(table)
    }

    /// `memory_budget` is charged for holding the rows, and the database's own budget for reading them.
    fn query(&self, memory_budget: &Budget, sql: &str, parameters: &[&str]) -> Result<Vec<Row>, String> {
        let explain = |error| self.explain(error);

        let mut statement = self.connection.prepare(sql).map_err(explain)?;
        let columns: Rc<[String]> = statement.column_names().map(str::to_lowercase).collect();
        let mut cursor = statement.query(rusqlite::params_from_iter(parameters)).map_err(explain)?;

        let mut rows = Vec::new();
        while let Some(row) = cursor.next().map_err(explain)? {
            let mut values = Vec::with_capacity(columns.len());
            for position in 0..columns.len() {
                let value = as_text(row.get_ref(position).map_err(explain)?);
                self.budget.read(value.len())?;
                memory_budget.hold(COLUMN_BYTES + value.len())?;
                values.push(value);
            }
            rows.push(Row { columns: columns.clone(), values });
        }
        Ok(rows)
    }

    /// When the budget stops a query, SQLite only says that it was interrupted.
    fn explain(&self, error: rusqlite::Error) -> String {
        match self.budget.check() {
            Ok(()) => error.to_string(),
            Err(exceeded) => exceeded.to_string(),
        }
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
        let mut rows = self.query(&Budget::bundle(), "SELECT * FROM operatorbundle WHERE name = ?", &[name])?;
        Ok(rows.pop())
    }
}
