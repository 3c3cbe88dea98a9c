//! Reads whatever columns a database has, and takes the rest from each bundle's CSV.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use olm_api::Gvk;
use rusqlite::{Connection, OpenFlags, types::ValueRef};
use serde_json::Value;

use crate::{Builder, Catalog, Content, Entry, Error, Property, Result, document, fbc, lenient_version, property};

const MAX_ROWS: usize = 2_000_000;

/// Columns by name. One that is absent or NULL reads as empty.
struct Row(BTreeMap<String, String>);

impl Row {
    fn get(&self, column: &str) -> &str {
        self.0.get(column).map_or("", String::as_str)
    }
}

struct Database {
    connection: Connection,
    /// Views are left out: one could run for ever.
    tables: BTreeSet<String>,
}

impl Database {
    fn query(&self, sql: &str, parameters: &[&str]) -> Result<Vec<Row>, String> {
        let run = || -> rusqlite::Result<Vec<Row>> {
            let mut statement = self.connection.prepare(sql)?;
            let names: Vec<_> = statement.column_names().map(str::to_lowercase).collect();
            let text = |value: ValueRef| match value {
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into_owned(),
                ValueRef::Integer(number) => number.to_string(),
                _ => String::new(),
            };
            let read = |row: &rusqlite::Row| {
                names.iter().enumerate().map(|(at, name)| Ok((name.clone(), text(row.get_ref(at)?)))).collect()
            };
            statement
                .query_map(rusqlite::params_from_iter(parameters), read)?
                .take(MAX_ROWS + 1)
                .map(|row| row.map(Row))
                .collect()
        };
        Some(run().map_err(|error| error.to_string())?)
            .filter(|rows| rows.len() <= MAX_ROWS)
            .ok_or(format!("a table has over {MAX_ROWS} rows"))
    }

    /// A table's rows, grouped by one column.
    fn grouped(&self, table: &str, column: &str) -> Result<Grouped, String> {
        let mut groups = Grouped::new();
        if self.tables.contains(table) {
            for row in self.query(&format!("SELECT * FROM {table}"), &[])? {
                groups.entry(row.get(column).into()).or_default().push(row);
            }
        }
        Ok(groups)
    }
}

type Grouped = BTreeMap<String, Vec<Row>>;

fn rows<'a>(grouped: &'a Grouped, key: &str) -> &'a [Row] {
    grouped.get(key).map_or(&[], Vec::as_slice)
}

/// The properties that the tables hold for each bundle.
fn declared(database: &Database) -> Result<BTreeMap<String, BTreeSet<Property>>, String> {
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    for table in ["properties", "dependencies", "api_provider", "api_requirer"] {
        for (bundle, rows) in database.grouped(table, "operatorbundle_name")? {
            all.entry(bundle).or_default().extend(rows.iter().map(|row| {
                let value: Value = serde_json::from_str(row.get("value")).unwrap_or_default();
                let gvk = Gvk::new(row.get("group_name"), row.get("version"), row.get("kind"));
                match table {
                    "properties" => Property::new(row.get("type"), &value),
                    "dependencies" => Property::from_dependency(row.get("type"), &value),
                    "api_provider" => Property::gvk(property::GVK, &gvk),
                    _ => Property::gvk(property::GVK_REQUIRED, &gvk),
                }
            }));
        }
    }
    Ok(all)
}

/// The chain from the head gives `replaces`; every other edge is a skip.
fn edges(rows: &[&Row], head: &str) -> BTreeMap<String, Entry> {
    let by_id: BTreeMap<_, _> = rows.iter().map(|row| (row.get("entry_id"), *row)).collect();
    let name = |row: &Row| row.get("operatorbundle_name").to_owned();
    let mut entries: BTreeMap<_, _> =
        rows.iter().map(|row| (name(row), Entry { name: name(row), ..Entry::default() })).collect();
    let depth = |row: &&Row| row.get("depth").parse::<i64>().unwrap_or(i64::MAX);
    let (mut chain, mut next) =
        (BTreeSet::new(), rows.iter().copied().filter(|row| name(row) == head).min_by_key(depth));
    while let Some(row) = next.filter(|row| chain.insert(row.get("entry_id"))) {
        next = by_id.get(row.get("replaces")).copied();
    }
    for row in rows {
        if let (Some(entry), Some(target)) = (entries.get_mut(&name(row)), by_id.get(row.get("replaces"))) {
            if chain.contains(row.get("entry_id")) {
                entry.replaces = name(target);
            } else if !entry.skips.contains(&name(target)) {
                entry.skips.push(name(target));
            }
        }
    }
    entries
}

struct Reader {
    database: Database,
    channels: Grouped,
    entries: Grouped,
    declared: BTreeMap<String, BTreeSet<Property>>,
}

impl Reader {
    /// A bundle's document and `skipRange`.
    fn bundle(&self, package: &str, name: &str) -> Result<Option<(Value, String)>, String> {
        let Some(row) = self.database.query("SELECT * FROM operatorbundle WHERE name = ?", &[name])?.pop() else {
            return Ok(None);
        };
        let text = if row.get("bundle").is_empty() { row.get("csv") } else { row.get("bundle") };
        let objects = document::all(name, text.as_bytes()).map_err(|error| error.to_string())?;
        let content = (!objects.is_empty()).then(|| Content::new(objects)).transpose()?;
        let mut properties = self.declared.get(name).cloned().unwrap_or_default();
        properties.extend(content.iter().flat_map(|content| content.properties(package)));
        properties.retain(|it| &*it.kind != property::PACKAGE);
        let version =
            lenient_version(row.get("version")).map(|it| it.to_string()).or(content.as_ref().map(Content::version));
        properties.insert(Property::package(package, version.as_deref().unwrap_or("0.0.0")));
        let stated = Some(row.get("skiprange").to_owned()).filter(|range| !range.is_empty());
        let range = stated.or(content.as_ref().map(|content| content.entry().skip_range)).unwrap_or_default();
        let manifests = content.as_ref().map(Content::manifests).unwrap_or_default();
        Ok(Some((fbc::bundle(package, name, row.get("bundlepath"), &Vec::from_iter(properties), &manifests), range)))
    }

    fn package(&self, name: &str, default_channel: &str) -> Result<Vec<Value>, String> {
        let (mut out, mut ranges) = (vec![fbc::package(name, default_channel)], BTreeMap::new());
        for bundle in
            rows(&self.entries, name).iter().map(|row| row.get("operatorbundle_name")).collect::<BTreeSet<_>>()
        {
            if let Some((document, range)) = self.bundle(name, bundle)? {
                out.push(document);
                ranges.insert(bundle, range);
            }
        }
        for channel in rows(&self.channels, name) {
            let own: Vec<_> =
                rows(&self.entries, name).iter().filter(|row| row.get("channel_name") == channel.get("name")).collect();
            let entries = edges(&own, channel.get("head_operatorbundle_name")).into_values();
            let entries = entries
                .filter_map(|entry| Some(Entry { skip_range: ranges.get(entry.name.as_str())?.clone(), ..entry }));
            out.push(fbc::channel(name, channel.get("name"), &entries.collect::<Vec<_>>()));
        }
        Ok(out)
    }
}

pub fn load(file: &Path, scratch: &Path) -> Result<Catalog> {
    let mut builder = Builder::new(scratch, false)?;
    let mut read = || -> Result<(), String> {
        let connection =
            Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(|error| error.to_string())?;
        connection
            .execute_batch("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON")
            .map_err(|error| error.to_string())?;
        let mut database = Database { connection, tables: BTreeSet::new() };
        let tables = database.query("SELECT name FROM sqlite_master WHERE type = 'table'", &[])?;
        database.tables = tables.iter().map(|row| row.get("name").into()).collect();
        if let Some(missing) =
            ["package", "channel", "channel_entry", "operatorbundle"].iter().find(|it| !database.tables.contains(**it))
        {
            return Err(format!("it has no table {missing}"));
        }
        let (channels, entries) =
            (database.grouped("channel", "package_name")?, database.grouped("channel_entry", "package_name")?);
        let reader = Reader { channels, entries, declared: declared(&database)?, database };
        for package in reader.database.query("SELECT * FROM package", &[])? {
            builder
                .add_package(package.get("name"), reader.package(package.get("name"), package.get("default_channel")));
        }
        Ok(())
    };
    read().map_err(|cause| Error::new(file.file_name().unwrap_or_default().display(), cause))?;
    builder.finish()
}
